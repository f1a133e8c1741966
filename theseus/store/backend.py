"""The interface that hides the differences between SQLite and PostgreSQL."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Engine, Table

RowValues = Sequence[Sequence[Any]]
"""Rows in a table's column order, without the leading `workspace` column."""


class Diagnosis(NamedTuple):
    """A user-facing description of a failure of the database itself."""

    message: str
    is_transient: bool = False
    """Whether an immediate retry may succeed."""


class DatabaseBackend(ABC):
    """Wraps an engine in autocommit mode, so that the caller chooses each transaction's BEGIN statement."""

    engine: Engine
    label: str
    """The path or URL of the database for messages, without its password."""
    path: Path | None = None
    begin_read_sql: str
    """SQL that starts a transaction that reads one snapshot."""

    @abstractmethod
    def build_begin_write_sql(self, workspace: int) -> str:
        """Return SQL that starts a transaction and blocks until it holds the write lock of `workspace`."""

    @abstractmethod
    def prepare_database(self, connection: Connection) -> None:
        """Configure a database that has no store tables yet. `connection` must not be in a transaction."""

    @abstractmethod
    def insert_rows(self, connection: Connection, table: Table, workspace: int, rows: RowValues) -> None: ...

    @abstractmethod
    def upsert_rows(
        self,
        connection: Connection,
        table: Table,
        workspace: int,
        rows: RowValues,
        updated_columns: Sequence[str],
    ) -> None:
        """Insert `rows`; on a primary key conflict, update only `updated_columns`."""

    @abstractmethod
    def build_in_condition(
        self, column: ColumnElement[Any], values: Sequence[Any]
    ) -> ColumnElement[bool]: ...

    @abstractmethod
    def extract_json_field(self, column: ColumnElement[str], name: str) -> ColumnElement[Any]:
        """Return an expression for member `name` of the JSON in `column`, with numbers as numbers."""

    @abstractmethod
    def diagnose_error(self, error: BaseException) -> Diagnosis | None:
        """Describe a driver's `error`, or return None if the statement or its data caused it."""

    @abstractmethod
    def check_integrity(self, connection: Connection) -> list[str]:
        """Run the database's own integrity check, and return its error messages."""

    @abstractmethod
    def reclaim_space(self, connection: Connection) -> None:
        """Return the space of deleted rows to the file system. `connection` must not be in a transaction."""

    @abstractmethod
    def erase_free_space(self, connection: Connection) -> None:
        """Rewrite the store's files without old row versions. `connection` must not be in a transaction."""

    @abstractmethod
    def get_size(self, connection: Connection) -> int:
        """Return the size of the store in bytes."""


def split_into_chunks[T](items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def build_insert_clause(table: Table) -> str:
    return f"INSERT INTO {table.name} ({format_column_list(table)})"


def format_column_list(table: Table) -> str:
    return ", ".join(f'"{column.name}"' for column in table.c)


def build_conflict_clause(table: Table, updated_columns: Sequence[str]) -> str:
    key = ", ".join(f'"{column.name}"' for column in table.primary_key)
    assignments = ", ".join(f'"{name}" = excluded."{name}"' for name in updated_columns)
    return f"ON CONFLICT ({key}) DO " + (f"UPDATE SET {assignments}" if updated_columns else "NOTHING")
