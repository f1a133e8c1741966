import pytest
import sqlalchemy as sa

from tests.support.postgres import PASSWORD, find_free_port
from theseus.store import StoreError
from theseus.store.codec import sanitize_text
from theseus.store.external_database import ExternalDatabase


@pytest.fixture
def url(empty_location):
    return empty_location if isinstance(empty_location, str) else f"sqlite:///{empty_location}"


@pytest.fixture
def external_database(url):
    database = ExternalDatabase(url)
    yield database
    database.close()


def execute_sql(url, statement):
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        connection.exec_driver_sql(statement)


def sort_by_id(rows):
    return sorted(rows, key=lambda row: str(row["id"]))


def test_values_round_trip_and_columns_are_added_on_first_value(external_database):
    assert external_database.read_rows("houses", {}) is None
    first = {"id": 2**60 + 1, "price": 5, "sold": False, "tags": ["a"], "zip": "01234", "rooms": None}
    second = {"id": 3, "price": 4.123456789012, "sold": None, "tags": None, "zip": None, "rooms": 2}
    external_database.insert_rows("houses", [first], ["id"])
    external_database.insert_rows("houses", [second], ["id"])
    assert sort_by_id(external_database.read_rows("houses", {})) == [first, second]
    assert external_database.read_rows("houses", {"rooms": None, "zip": "01234"}) == [first]


def test_names_are_quoted_and_values_are_bound(external_database):
    name, field = 'a"; DROP TABLE b; --', 'c") 100% :x (%s)'
    rows = [{"id": "'); DROP TABLE b; --", field: "?"}]
    external_database.insert_rows(name, [{"id": rows[0]["id"]}], ["id"])
    external_database.insert_rows(name, rows, ["id"])
    assert external_database.read_rows(name, {field: "?"}) == rows
    external_database.delete_rows(name, rows)
    assert external_database.read_rows(name, {}) == []


def test_insert_with_key_is_idempotent_and_preserves_other_columns(external_database, url):
    execute_sql(url, "CREATE TABLE houses (id integer, price numeric, listed date, note text DEFAULT 'mine')")
    rows = [{"id": "1", "price": 5, "listed": "2027-01-02"}, {"id": None, "price": 6, "listed": None}]
    external_database.insert_rows("houses", rows, ["id"])
    external_database.insert_rows("houses", [{**row, "price": 4.5} for row in rows], ["id"])
    external_database.insert_rows("houses", [{"id": None, "price": 7}], ["id"])
    assert sort_by_id(external_database.read_rows("houses", {})) == [
        {"id": 1, "price": 4.5, "listed": "2027-01-02", "note": "mine"},
        {"id": None, "price": 7, "listed": None, "note": "mine"},
    ]


def test_replace_and_delete(external_database):
    external_database.delete_rows("houses", [{"id": 1}])
    external_database.insert_rows("houses", [{"id": 0}], [])
    external_database.insert_rows(
        "houses", [{"id": 1, "a": "x"}, {"id": 2, "a": None}, {"id": 3, "a": "x"}], [], replace=True
    )
    external_database.delete_rows("houses", [{}, {"id": 1, "a": "y"}, {"id": 3}, {"a": None}])
    assert external_database.read_rows("houses", {}) == [{"id": 1, "a": "x"}]
    with pytest.raises(StoreError, match='no column "idd"'):
        external_database.delete_rows("houses", [{"idd": 1}])
    external_database.insert_rows("houses", [], [], replace=True)
    assert external_database.read_rows("houses", {}) == []


def test_unconvertible_value_rolls_back_the_insert(external_database, url):
    execute_sql(url, "CREATE TABLE houses (id integer)")
    external_database.insert_rows("houses", [{"id": 1}], [])
    with pytest.raises(StoreError, match='column "id" of "houses" cannot take'):
        external_database.insert_rows("houses", [{"id": 2, "new": "x"}, {"id": 2.5}], [], replace=True)
    assert external_database.read_rows("houses", {}) == [{"id": 1}]


@pytest.mark.parametrize(
    ("scheme", "expected_message"), [("postgresql", "onnection"), ("nosuchdb", "needs a driver")]
)
def test_errors_hide_the_password(postgres, scheme, expected_message):
    with pytest.raises(StoreError, match=expected_message) as raised:
        ExternalDatabase(f"{scheme}://me:{PASSWORD}@127.0.0.1:{find_free_port()}/houses").read_rows(
            "houses", {}
        )
    assert PASSWORD not in str(raised.value)


def test_long_names_and_nested_nul_are_stored(external_database):
    name, key, first, second = ("ц" * 40 + suffix for suffix in ("table", "key", "first", "second"))
    external_database.insert_rows(name, [{key: 1, first: 2}], [key])
    external_database.insert_rows(name, [{key: 1, first: 3, second: [{"a\0": "b\0"}]}], [key])
    [row] = external_database.read_rows(name, {first: 3})
    assert row == {key: 1, first: 3, second: [{sanitize_text("a\0"): sanitize_text("b\0")}]}
    external_database.delete_rows(name, [{key: 1}])
    assert external_database.read_rows(name, {}) == []
