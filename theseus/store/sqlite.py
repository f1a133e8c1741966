"""The SQLite backend: one file in WAL mode, readable only by its owner."""

import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from msgspec import json
from sqlalchemy import URL, ColumnElement, Connection, Table, create_engine, func, select

from theseus.store.backend import (
    DatabaseBackend,
    Diagnosis,
    RowValues,
    build_conflict_clause,
    build_insert_clause,
    split_into_chunks,
)
from theseus.store.errors import StoreUnavailableError

_ROWS_PER_STATEMENT = 500

_BUSY_TIMEOUT = 1.0
"""Seconds that one attempt waits for a lock. `Database` retries, and can be interrupted between attempts."""

_ERROR_MESSAGES = {
    sqlite3.SQLITE_BUSY: "is locked by another program. Close that program's transaction and try again",
    sqlite3.SQLITE_FULL: "cannot grow: the disk is full. Free some space, or run: theseus prune",
    sqlite3.SQLITE_IOERR: "cannot be read or written. Check that its disk is neither full nor failing",
    sqlite3.SQLITE_CORRUPT: "is corrupt. Restore a backup, or move the file away to start a new store",
    sqlite3.SQLITE_NOTADB: "is corrupt, or is not a SQLite file. Restore a backup, or name another file",
    sqlite3.SQLITE_READONLY: "is read-only. Run as its owner, with write access to its directory",
    sqlite3.SQLITE_CANTOPEN: "cannot be opened. It must be a file that this user can read and write",
}


def create_private_file(path: Path) -> None:
    """Create an empty owner-only file at `path` unless it exists. SQLite's WAL files inherit the mode."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Never open an existing file here: closing it would drop this process's SQLite locks.
        with suppress(FileExistsError):
            path.touch(mode=0o600, exist_ok=False)
    except OSError as error:
        raise StoreUnavailableError(f"cannot create {path}: {error.strerror} ({error.filename})") from None


class SQLiteBackend(DatabaseBackend):
    begin_read_sql = "BEGIN"

    def __init__(self, path: Path, timeout: float) -> None:
        create_private_file(path)
        self.path = path
        self.label = str(path)
        self._busy_timeout = min(timeout, _BUSY_TIMEOUT)
        self.engine = create_engine(
            URL.create("sqlite", database=str(path)),
            creator=self._connect,
            max_overflow=-1,
            hide_parameters=True,
        )

    def _connect(self) -> sqlite3.Connection:
        # Cache few statements, because each retains the values that were last bound to it.
        connection = sqlite3.connect(
            self.label,
            timeout=self._busy_timeout,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=8,
        )
        # FULL, because an alert may be sent right after its commit, which must survive power loss.
        connection.executescript(
            "PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 4194304;"
            "PRAGMA cache_size = -8192; PRAGMA temp_store = MEMORY"
        )
        return connection

    def build_begin_write_sql(self, workspace: int) -> str:
        # A deferred transaction that upgrades to a write fails immediately instead of waiting for the lock.
        return "BEGIN IMMEDIATE"

    def prepare_database(self, connection: Connection) -> None:
        connection.exec_driver_sql("PRAGMA auto_vacuum = INCREMENTAL").close()
        connection.exec_driver_sql("PRAGMA journal_mode = WAL").close()

    def insert_rows(self, connection: Connection, table: Table, workspace: int, rows: RowValues) -> None:
        _insert_rows(connection, table, workspace, rows, "")

    def upsert_rows(
        self,
        connection: Connection,
        table: Table,
        workspace: int,
        rows: RowValues,
        updated_columns: Sequence[str],
    ) -> None:
        _insert_rows(connection, table, workspace, rows, build_conflict_clause(table, updated_columns))

    def build_in_condition(self, column: ColumnElement[Any], values: Sequence[Any]) -> ColumnElement[bool]:
        if len(values) > _ROWS_PER_STATEMENT and type(values[0]) is int:
            # One JSON parameter binds much faster than thousands, and avoids the parameter limit.
            return column.in_(select(func.json_each(json.encode(values).decode()).table_valued("value")))
        return column.in_(values)

    def extract_json_field(self, column: ColumnElement[str], name: str) -> ColumnElement[Any]:
        if name.isidentifier():
            return func.json_extract(column, f"$.{name}")
        # Slower, but a JSON path cannot express every name.
        members = func.json_each(column).table_valued("key", "value")
        return select(members.c.value).where(members.c.key == name).scalar_subquery()

    def diagnose_error(self, error: BaseException) -> Diagnosis | None:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code not in _ERROR_MESSAGES:
            return None
        return Diagnosis(_ERROR_MESSAGES[code], is_transient=code == sqlite3.SQLITE_BUSY)

    def check_integrity(self, connection: Connection) -> list[str]:
        return [
            line for line in connection.exec_driver_sql("PRAGMA integrity_check").scalars() if line != "ok"
        ]

    def reclaim_space(self, connection: Connection) -> None:
        # Use executescript, because each step of the statement frees only one page.
        connection.connection.cursor().executescript(
            "PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)"
        )

    def erase_free_space(self, connection: Connection) -> None:
        # VACUUM builds a copy of the database, which may not fit in memory.
        connection.connection.cursor().executescript(
            "PRAGMA temp_store = FILE; VACUUM; PRAGMA temp_store = MEMORY; PRAGMA wal_checkpoint(TRUNCATE)"
        )

    def get_size(self, connection: Connection) -> int:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return int(connection.exec_driver_sql(query).scalar_one())


def _insert_rows(
    connection: Connection, table: Table, workspace: int, rows: RowValues, conflict_clause: str
) -> None:
    # Avoid executemany: it releases the GIL for every row, then waits for a busy event loop to yield it.
    placeholders = f"({workspace}{', ?' * (len(table.c) - 1)})"
    for chunk in split_into_chunks(rows, _ROWS_PER_STATEMENT):
        statement = (
            f"{build_insert_clause(table)} VALUES {', '.join([placeholders] * len(chunk))} {conflict_clause}"
        )
        connection.exec_driver_sql(statement, tuple(chain.from_iterable(chunk)))
