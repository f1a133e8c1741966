"""Tables in an external database, read and written as rows of JSON values. Each call is one transaction."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError, NoSuchModuleError, SQLAlchemyError
from sqlalchemy.schema import CreateColumn, SetColumnComment

from theseus.errors import MissingExtraError
from theseus.store.codec import decode_json, encode_json
from theseus.store.database import DEFAULT_TIMEOUT
from theseus.store.errors import StoreError
from theseus.store.external_names import create_column, restore_field_name, to_identifier
from theseus.store.external_types import (
    disable_type_conversion,
    infer_column_type,
    to_column_value,
    to_json_value,
)
from theseus.store.location import parse_database_url, redact_database_url
from theseus.store.model import Fields
from theseus.store.tables import make_comparison_key


class ExternalDatabase:
    """A database given by SQLAlchemy URL or SQLite file path. Values are always bound and names quoted."""

    def __init__(self, location: str | Path) -> None:
        url = (
            sa.URL.create("sqlite", database=str(location))
            if isinstance(location, Path)
            else parse_database_url(location)
        )
        self.label = redact_database_url(url)
        self._sqlite_path = (
            Path(url.database) if url.get_backend_name() == "sqlite" and url.database else None
        )
        # Concurrent firings would otherwise race to create a table or to insert the same key.
        self._lock = threading.Lock()
        try:
            connect_args = {"timeout": DEFAULT_TIMEOUT} if self._sqlite_path else {}
            self._engine = sa.create_engine(
                url, hide_parameters=True, pool_pre_ping=True, connect_args=connect_args
            )
        except (ImportError, NoSuchModuleError) as error:
            if getattr(error, "name", None) == "psycopg":
                raise MissingExtraError("postgres") from None
            raise StoreError(f"{self.label} needs a driver that is not installed: {error}") from None

    def close(self) -> None:
        self._engine.dispose()

    def read_rows(self, name: str, match: Mapping[str, Any]) -> list[Fields] | None:
        """Return the rows of table `name` with the values in `match`, or None if the table is missing."""
        if self._sqlite_path and not self._sqlite_path.exists():
            return None
        with self._open_transaction(is_write=False) as connection:
            if (table := _reflect_table(connection, name)) is None:
                return None
            _require_columns(table, match)
            conditions = (
                table.c[field] == to_column_value(table.c[field], value) for field, value in match.items()
            )
            rows = connection.execute(table.select().where(*conditions).order_by(*table.primary_key))
            fields = list(map(str, table.c.keys()))
            return [dict(zip(fields, map(to_json_value, row), strict=True)) for row in rows]

    def insert_rows(
        self, name: str, rows: Sequence[Fields], key: Sequence[str], *, replace: bool = False
    ) -> None:
        """Insert `rows` into table `name`, updating those whose `key` columns match an existing row.

        A missing table or column is created. `replace` first deletes all existing rows.
        """
        with self._open_transaction(is_write=True) as connection:
            json_rows = decode_json(encode_json(list(rows)))
            if (table := _ensure_table(connection, name, json_rows, key)) is None:
                return
            if replace:
                connection.execute(table.delete())
            values = [_convert_row(table, row) for row in json_rows]
            if key := [field for field in key if field in table.c]:
                values = _update_existing_rows(connection, table, values, key)
            for group in _group_by_shape(values, ()):
                connection.execute(table.insert(), group)

    def delete_rows(self, name: str, patterns: Sequence[Fields]) -> None:
        """Delete the rows of table `name` that equal one of `patterns` in all of that pattern's fields."""
        with self._open_transaction(is_write=True) as connection:
            if (table := _reflect_table(connection, name)) is None:
                return
            _require_columns(
                table, {field: value for row in patterns for field, value in row.items() if value is not None}
            )
            values = [converted for row in patterns if (converted := _convert_row(table, row))]
            for group in _group_by_shape(values, table.c.keys()):
                _execute_for_rows(connection, table.delete(), table, group, list(group[0]))

    @contextmanager
    def _open_transaction(self, *, is_write: bool) -> Iterator[sa.Connection]:
        try:
            with self._lock, self._engine.begin() as connection:
                if is_write and self._sqlite_path:
                    # The driver would otherwise run the DDL and the key lookup outside the transaction.
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection
        except (SQLAlchemyError, OverflowError) as error:
            cause = str(error.orig if isinstance(error, DBAPIError) else error).partition("\n")[0]
            raise StoreError(f"{self.label}: {cause}") from None


def _reflect_table(connection: sa.Connection, name: str) -> sa.Table | None:
    schema, _, table_name = name.rpartition(".")
    table_name = to_identifier(table_name, connection.dialect)
    if not sa.inspect(connection).has_table(table_name, schema or None):
        return None
    listeners = [("column_reflect", disable_type_conversion), ("column_reflect", restore_field_name)]
    return sa.Table(
        table_name,
        sa.MetaData(),
        schema=schema or None,
        autoload_with=connection,
        resolve_fks=False,
        listeners=listeners,
    )


def _require_columns(table: sa.Table, fields: Mapping[str, Any]) -> None:
    for field in fields:
        if field not in table.c:
            raise StoreError(
                f'the table "{table.name}" has no column "{field}". It has: {", ".join(table.c.keys())}'
            )


def _ensure_table(
    connection: sa.Connection, name: str, rows: Sequence[Fields], key: Sequence[str]
) -> sa.Table | None:
    """Create or extend table `name` with a column for each field of `rows`, and return it.

    A field whose values are all None gets no column, because its type is unknown. Returns None if the table
    does not exist and no field has a value.
    """
    values_by_field: dict[str, list[Any]] = {}
    for row in rows:
        for field, value in row.items():
            values_by_field.setdefault(field, []).extend(() if value is None else (value,))
    table = _reflect_table(connection, name)
    missing_columns = [
        create_column(field, infer_column_type(values), connection.dialect)
        for field, values in values_by_field.items()
        if values and (table is None or field not in table.c)
    ]
    if not missing_columns:
        return table
    if table is None:
        _create_table(connection, name, missing_columns, key)
    else:
        quoted_name = connection.dialect.identifier_preparer.format_table(table)
        for column in missing_columns:
            table.append_column(column)
            connection.exec_driver_sql(
                f"ALTER TABLE {quoted_name} ADD {CreateColumn(column).compile(connection)}"
            )
            if column.comment:
                connection.execute(SetColumnComment(column))
    return _reflect_table(connection, name)


def _create_table(
    connection: sa.Connection, name: str, columns: Sequence[sa.Column[Any]], key: Sequence[str]
) -> None:
    schema, _, table_name = name.rpartition(".")
    table_name = to_identifier(table_name, connection.dialect)
    table = sa.Table(table_name, sa.MetaData(), *columns, schema=schema or None)
    key_columns = [column for column in columns if column.key in key]
    # Other databases cannot index text of unlimited length.
    if key_columns and connection.dialect.name in ("sqlite", "postgresql"):
        index_name = to_identifier(f"ix_{table_name}_{key_columns[0].name}", connection.dialect)
        sa.Index(index_name, *key_columns)
    table.create(connection)


def _convert_row(table: sa.Table, row: Fields) -> Fields:
    return {field: to_column_value(table.c[field], value) for field, value in row.items() if field in table.c}


def _update_existing_rows(
    connection: sa.Connection, table: sa.Table, rows: Sequence[Fields], key: Sequence[str]
) -> list[Fields]:
    """Update the `rows` whose `key` exists in `table`, and return the rest. Omitted columns are kept."""

    def get_key(row: Mapping[str, Any]) -> tuple[object, ...]:
        return make_comparison_key({field: to_json_value(row[field]) for field in key}, key)

    rows_by_key = {get_key(row): row for row in rows}
    query = sa.select(*(table.c[field] for field in key))
    if len(rows_by_key) == 1:
        query = query.where(*(table.c[field] == rows[0][field] for field in key))
    existing_keys = {get_key(dict(zip(key, row, strict=True))) for row in connection.execute(query)}
    for group in _group_by_shape(
        [row for row_key, row in rows_by_key.items() if row_key in existing_keys], key
    ):
        _execute_for_rows(connection, table.update(), table, group, key)
    return [row for row_key, row in rows_by_key.items() if row_key not in existing_keys]


def _group_by_shape(rows: Sequence[Fields], match_fields: Sequence[str]) -> list[list[Fields]]:
    """Group `rows` that can share a statement: the same fields, and None in the same `match_fields`."""
    groups: dict[tuple[object, ...], list[Fields]] = {}
    for row in rows:
        groups.setdefault((frozenset(row), *(row.get(field) is None for field in match_fields)), []).append(
            row
        )
    return list(groups.values())


def _execute_for_rows(
    connection: sa.Connection,
    statement: sa.Update | sa.Delete,
    table: sa.Table,
    group: Sequence[Fields],
    match_fields: Sequence[str],
) -> None:
    """Execute `statement` for each row of `group`, on the table rows that equal it in `match_fields`."""
    fields_by_parameter = {
        f"theseus_{index}": field for index, field in enumerate(match_fields) if group[0][field] is not None
    }
    statement = statement.where(
        *(table.c[field] == sa.bindparam(parameter) for parameter, field in fields_by_parameter.items()),
        *(table.c[field].is_(None) for field in match_fields if group[0][field] is None),
    )
    is_update = isinstance(statement, sa.Update)
    connection.execute(
        statement,
        [
            {
                **(row if is_update else {}),
                **{parameter: row[field] for parameter, field in fields_by_parameter.items()},
            }
            for row in group
        ],
    )
