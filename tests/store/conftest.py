import pytest

from theseus.store import Store


@pytest.fixture(scope="session")
def shared_database(postgres):
    return postgres.create_database()


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    """A store location. On PostgreSQL all tests share one database, which also tests workspace isolation."""
    return tmp_path / "store.db" if request.param == "sqlite" else request.getfixturevalue("shared_database")


@pytest.fixture(params=["sqlite", "postgres"])
def empty_location(request, tmp_path):
    return tmp_path / "store.db" if request.param == "sqlite" else request.getfixturevalue("postgres_url")


@pytest.fixture
def store(location, tmp_path):
    with Store(location, tmp_path) as opened_store:
        yield opened_store
