import shutil
import sqlite3
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Barrier

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import event as engine_event

from tests.support.commits import (
    generate_text,
    make_next_commit,
    make_stored_event,
    make_stored_record,
    write_commit,
)
from tests.support.postgres import PASSWORD, find_free_port
from theseus.errors import InputError
from theseus.store import Store, StoreUnavailableError, migrate, schema, verify
from theseus.store.model import PageVersion


def test_the_migrations_build_the_schema(empty_location, tmp_path):
    with Store(empty_location, tmp_path) as store, store.database.connect() as connection:
        schema.metadata.drop_all(connection)
        schema.revision.drop(connection)
        config = migrate.build_alembic_config(connection)
        command.upgrade(config, "head")
        context = MigrationContext.configure(connection, opts={"version_table": schema.revision.name})
        assert compare_metadata(context, schema.metadata) == []
        assert ScriptDirectory.from_config(config).get_current_head() == schema.REVISION
        assert migrate.get_revision(connection) == schema.REVISION


@pytest.mark.parametrize("fails", [False, True])
def test_migration_is_atomic(empty_location, tmp_path, monkeypatch, fails):
    with Store(empty_location, tmp_path) as store:
        write_commit(store, events=[make_stored_event()])
    shutil.copytree(migrate.MIGRATIONS_DIRECTORY, tmp_path / "migrations")
    (tmp_path / "migrations/versions/9999_later.py").write_text(
        f"from alembic import op\nrevision, down_revision = '9999', '{schema.REVISION}'\n"
        f"def upgrade():\n    op.execute('CREATE TABLE later (a integer)')\n    assert not {fails}\n",
        encoding="utf-8",
    )
    with monkeypatch.context() as later_release:
        later_release.setattr(migrate, "MIGRATIONS_DIRECTORY", tmp_path / "migrations")
        later_release.setattr(schema, "REVISION", "9999")
        if fails:
            # If the first attempt left the table behind, the second would fail with another error.
            for _ in range(2):
                with pytest.raises(AssertionError):
                    Store(empty_location, tmp_path)
            return
        with Store(empty_location, tmp_path) as store:
            assert store.events.count() == 1
    with pytest.raises(StoreUnavailableError, match=r"newer release.*Upgrade"):
        Store(empty_location, tmp_path)


def test_concurrent_creation_yields_one_store(empty_location, tmp_path):
    barrier = Barrier(4)

    def open_store(number):
        barrier.wait()
        with Store(empty_location, tmp_path / str(number % 2)) as store:
            return store.identity, store.register_agents(["houses"])["houses"]

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(open_store, range(4)))
    assert results[:2] == results[2:]
    assert results[0] != results[1]


def test_opening_sqlite_imports_neither_alembic_nor_psycopg(tmp_path):
    script = (
        "import sys, pathlib, theseus.store as s\n"
        "for _ in range(2): s.Store(None, pathlib.Path()).close()\n"
        "print(*[m for m in ('alembic', 'psycopg', 'sqlalchemy.dialects.postgresql') if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).strip() == ""


def test_workspaces_in_a_shared_store_are_isolated(location, tmp_path):
    with Store(location, tmp_path / "a") as first_store, Store(location, tmp_path / "b") as second_store:
        write_commit(first_store, upserted_records=[make_stored_record("1")], events=[make_stored_event("1")])
        write_commit(
            second_store, upserted_records=[make_stored_record("2")], events=[make_stored_event("2")]
        )
        assert [(item.id, item.key) for item in second_store.events.list_page()] == [(1, "2")]
        assert [item.key for item in first_store.records.list_page("houses")] == ["1"]


def test_workspace_name_lets_two_directories_share_a_history(location, tmp_path, monkeypatch):
    monkeypatch.setenv("THESEUS_WORKSPACE", f"named {tmp_path.name}")
    with Store(location, tmp_path / "a") as first_store, Store(location, tmp_path / "b") as second_store:
        assert first_store.identity == second_store.identity


def test_a_workspace_keeps_its_history_when_it_or_its_store_is_moved(tmp_path):
    with Store(None, tmp_path / "old") as store, Store(store.path, tmp_path / "guest") as guest:
        write_commit(store, events=[make_stored_event()])
        assert guest.events.count() == 0
    (tmp_path / "old").rename(tmp_path / "new")
    with Store(None, tmp_path / "new") as store:
        assert store.events.count() == 1
    with Store(store.path.rename(tmp_path / "elsewhere.db"), tmp_path / "new") as store:
        assert store.events.count() == 1


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no file modes")
def test_only_the_owner_can_read_the_files(tmp_path):
    with Store(None, tmp_path) as store:
        write_commit(store)
        paths = [store.path.parent, *store.path.parent.glob("store.db*")]
        assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o700, 0o600, 0o600, 0o600]


def test_reading_and_unchanged_settings_write_nothing(tmp_path):
    with Store(None, tmp_path) as store:
        write_commit(store)
        store.set_setting("pauses", {})
    with Store(None, tmp_path) as store:
        store.retain_start_urls(make_next_commit(store).agent_id, [make_next_commit(store).source.url])
        store.set_setting("pauses", {})
        store.outbox.list_backlogs()
        assert store.path.with_name("store.db-wal").stat().st_size == 0


@pytest.mark.parametrize(
    "location",
    [
        "mysql://me:{}@127.0.0.1/x",
        "postgresql://me:{}@127.0.0.1:port/x",
        "postgresql://me:a@{}@127.0.0.1/x",
        "postgresql:/me:{}@127.0.0.1/x",
        "host=127.0.0.1 password={}",
        "sqlite://",
    ],
)
def test_invalid_location_error_omits_the_password(location, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError) as raised:
        Store(location.format(PASSWORD), tmp_path)
    assert PASSWORD not in str(raised.value)
    assert list(tmp_path.iterdir()) == []


def test_invalid_store_files_are_rejected(tmp_path):
    (tmp_path / "notes.txt").write_text("my notes " * 100, encoding="utf-8")
    for name, expected_message in {
        "notes.txt": "not a SQLite file",
        ".": "must be a file",
        "notes.txt/a": "cannot create",
    }.items():
        with pytest.raises(StoreUnavailableError, match=expected_message):
            Store(tmp_path / name, tmp_path)
    assert (tmp_path / "notes.txt").read_text(encoding="utf-8") == "my notes " * 100


def test_truncated_file_is_reported_as_corrupt(tmp_path):
    with Store(None, tmp_path) as store:
        write_commit(store, upserted_records=[make_stored_record(str(number)) for number in range(3_000)])
    store.path.write_bytes(store.path.read_bytes()[:200_000])
    with pytest.raises(StoreUnavailableError, match=r"corrupt.*backup"):
        Store(None, tmp_path).records.list_page("houses")


def test_locked_store_is_readable_and_write_reports_the_lock(location, tmp_path):
    with Store(location, tmp_path, timeout=0.05) as store, Store(location, tmp_path) as second_store:
        commit = make_next_commit(store)
        with second_store.database.open_transaction(
            second_store.database.backend.build_begin_write_sql(second_store.database.workspace)
        ):
            assert store.events.count() == 0
            with pytest.raises(StoreUnavailableError, match="locked by another program"):
                store.commit([commit])
        assert store.commit([commit]) == [True]


def test_a_full_disk_loses_nothing(tmp_path):
    with Store(None, tmp_path) as store:
        write_commit(store, events=[make_stored_event("1")])
        large_commit = make_next_commit(
            store,
            events=[make_stored_event("2")],
            versions=[PageVersion("u", "", generate_text(1, 9_000).encode())],
        )
        engine = store.database.backend.engine

        def limit_page_count(connection, *_):
            connection.execute("PRAGMA max_page_count = 1")

        engine_event.listen(engine, "checkout", limit_page_count)
        with pytest.raises(StoreUnavailableError, match="disk is full"):
            store.commit([large_commit])
    with Store(None, tmp_path) as store:
        assert (verify(store), store.events.count(), store.commit([large_commit])) == ([], 1, [True])


def test_unrelated_tables_are_preserved(tmp_path):
    with closing(sqlite3.connect(tmp_path / "mine.db", isolation_level=None)) as connection:
        connection.execute("CREATE TABLE events AS SELECT 'party' AS name")
        with Store(tmp_path / "mine.db", tmp_path) as store:
            write_commit(store, events=[make_stored_event()])
        assert connection.execute("SELECT * FROM events").fetchall() == [("party",)]


def test_connection_errors_name_the_server_without_the_password(postgres, tmp_path):
    expected_messages = {
        f"postgres://theseus:{PASSWORD}@127.0.0.1:{find_free_port()}/x": "refused",
        f"postgresql://theseus@127.0.0.1:{find_free_port()}/x?password={PASSWORD}": "refused",
        postgres.url().replace(PASSWORD, PASSWORD + "x"): "authentication failed",
        postgres.url("absent"): '"absent" does not exist',
    }
    for url, expected_message in expected_messages.items():
        with pytest.raises(StoreUnavailableError, match=f"127.0.0.1.*{expected_message}") as raised:
            Store(url, tmp_path)
        assert PASSWORD not in str(raised.value)


def test_write_is_retried_while_the_server_restarts(postgres, postgres_url, tmp_path):
    with Store(postgres_url, tmp_path) as store, ThreadPoolExecutor(1) as pool:
        commit = make_next_commit(
            store, upserted_records=[make_stored_record("1")], events=[make_stored_event()]
        )
        postgres.stop()
        try:
            applied = pool.submit(store.commit, [commit])
        finally:
            postgres.start()
        assert applied.result() == [True]
        assert store.events.count() == 1
