"""A transaction whose statements are restricted to one workspace's rows."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Delete,
    Executable,
    FromClause,
    Row,
    Select,
    Table,
    Update,
    and_,
    func,
    select,
)

from theseus.store import schema
from theseus.store.backend import DatabaseBackend, RowValues, split_into_chunks

_MAX_IN_LIST_SIZE = 5_000
"""The most values in one IN list. SQLite binds at most 32,766 parameters per statement."""

_STREAM_CHUNK_SIZE = 500

AnyRow = Row[*tuple[Any, ...]]
SelectQuery = Select[*tuple[Any, ...]]


class Transaction:
    """Builds and executes statements. The builders' keyword arguments are `column == value` conditions."""

    def __init__(self, backend: DatabaseBackend, connection: Connection, workspace: int) -> None:
        self.backend = backend
        self.connection = connection
        self.workspace = workspace

    def build_condition(self, table: FromClause, **column_values: Any) -> ColumnElement[bool]:
        return and_(
            table.c.workspace == self.workspace,
            *(table.c[name] == value for name, value in column_values.items()),
        )

    def select(
        self, table: Table, /, *columns: str | ColumnElement[Any], **column_values: Any
    ) -> SelectQuery:
        selected = (table.c[column] if isinstance(column, str) else column for column in columns)
        return select(*selected).select_from(table).where(self.build_condition(table, **column_values))

    def update(self, table: Table, /, **column_values: Any) -> Update:
        return table.update().where(self.build_condition(table, **column_values))

    def delete(self, table: Table, /, **column_values: Any) -> Delete:
        return table.delete().where(self.build_condition(table, **column_values))

    def fetch_rows(self, query: SelectQuery) -> Sequence[AnyRow]:
        return self.connection.execute(query).all()

    def fetch_mapping(
        self, query: SelectQuery, column: ColumnElement[Any], values: Collection[Any]
    ) -> dict[Any, Any]:
        """Like `fetch_rows_in`, but return a dict from the first of two columns to the second."""
        return {row[0]: row[1] for row in self.fetch_rows_in(query, column, values)}

    def fetch_column(self, query: SelectQuery) -> Sequence[Any]:
        return self.connection.scalars(query).all()

    def stream_rows(self, query: SelectQuery) -> Iterator[Sequence[AnyRow]]:
        """Yield the rows of `query` in chunks, without loading all of them into memory."""
        with self.connection.execute(query, execution_options={"yield_per": _STREAM_CHUNK_SIZE}) as result:
            yield from result.partitions()

    def count_rows(self, table: Table) -> int:
        return int(self.fetch_scalar(self.select(table, func.count())))

    def fetch_scalar(self, query: SelectQuery) -> Any:
        return self.connection.scalar(query)

    def execute(self, statement: Executable) -> int:
        """Execute `statement`, and return the number of affected rows."""
        return self.connection.execute(statement).rowcount

    def fetch_rows_in(
        self, query: SelectQuery, column: ColumnElement[Any], values: Collection[Any]
    ) -> list[AnyRow]:
        """Return the rows of `query` whose `column` is in `values`, which may be of any length."""
        return [
            row
            for condition in self.build_in_conditions(column, values)
            for row in self.fetch_rows(query.where(condition))
        ]

    def execute_in(
        self, statement: Update | Delete, column: ColumnElement[Any], values: Collection[Any]
    ) -> int:
        """Execute `statement` on the rows whose `column` is in `values`; return the row count."""
        return sum(
            self.execute(statement.where(condition)) for condition in self.build_in_conditions(column, values)
        )

    def build_in_conditions(
        self, column: ColumnElement[Any], values: Collection[Any]
    ) -> Iterator[ColumnElement[bool]]:
        return (
            self.backend.build_in_condition(column, chunk)
            for chunk in split_into_chunks(list(values), _MAX_IN_LIST_SIZE)
        )

    def insert(self, table: Table, rows: RowValues) -> None:
        if rows:
            self.backend.insert_rows(self.connection, table, self.workspace, rows)

    def upsert(self, table: Table, rows: RowValues, *, immutable_columns: Collection[str] = ()) -> None:
        """Insert `rows`, whose keys must be unique. On a conflict, update all but `immutable_columns`."""
        if rows:
            updated_columns = [
                column.name
                for column in table.c
                if not column.primary_key and column.name not in immutable_columns
            ]
            self.backend.upsert_rows(self.connection, table, self.workspace, rows, updated_columns)

    def get_counter(self, name: str) -> int:
        return int(self.fetch_scalar(self.select(schema.counters, "value", name=name)) or 0)

    def increment_counter(self, name: str, count: int) -> range:
        """Add `count` to the counter `name`, and return the new values. Requires a write transaction."""
        if not count:
            return range(0)
        last_value = self.get_counter(name)
        self.upsert(schema.counters, [(name, last_value + count)])
        return range(last_value + 1, last_value + count + 1)

    def get_last_id(self, table: Table) -> int:
        return self.get_counter(table.name)

    def allocate_ids(self, table: Table, count: int) -> range:
        """Return `count` new ids for `table`. Ids are never reused."""
        return self.increment_counter(table.name, count)

    def insert_with_ids(self, table: Table, rows: RowValues) -> range:
        """Insert `rows`, which omit the leading id column, and return the ids allocated to them."""
        ids = self.allocate_ids(table, len(rows))
        self.insert(table, [(row_id, *row) for row_id, row in zip(ids, rows, strict=True)])
        return ids
