"""The PostgreSQL backend, for a store that several machines share."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import (
    ARRAY,
    URL,
    ColumnElement,
    Connection,
    Double,
    Table,
    Text,
    any_,
    cast,
    create_engine,
    event,
    func,
    literal,
    select,
)
from sqlalchemy.dialects.postgresql import JSONB, REGCLASS

from theseus.errors import MissingExtraError
from theseus.store import schema
from theseus.store.backend import (
    DatabaseBackend,
    Diagnosis,
    RowValues,
    build_conflict_clause,
    build_insert_clause,
    format_column_list,
)
from theseus.store.location import redact_database_url

try:
    import psycopg
except ImportError:
    raise MissingExtraError("postgres") from None

_LOCK_NAMESPACE = 0x54686573
"""The first key of our advisory locks, to avoid collisions with those of other programs."""

_LIBPQ_DEFAULTS = {
    "application_name": "theseus",
    "client_encoding": "utf8",
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
}

_ERROR_MESSAGES = {
    "25006": "is read-only. Connect to the primary server",
    "42501": "may not be used by this role. Grant it CREATE on the schema, or make it the database's owner",
    "53100": "cannot grow: the server's disk is full. Free some space, or run: theseus prune",
    "55P03": "is locked by another program. End that program's transaction and try again",
    "XX001": "is corrupt. Restore a backup",
    "XX002": "has a corrupt index. Run REINDEX",
}


class PostgreSQLBackend(DatabaseBackend):
    begin_read_sql = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"

    def __init__(self, url: URL, timeout: float) -> None:
        self.label = redact_database_url(url)
        self._lock_timeout = timeout
        self.engine = create_engine(
            url.set(query={**_LIBPQ_DEFAULTS, **url.query}),
            isolation_level="AUTOCOMMIT",
            # Keep the pool small: the server's connection limit is shared with other processes.
            pool_size=4,
            max_overflow=4,
            pool_timeout=None,
            hide_parameters=True,
            use_native_hstore=False,
        )
        event.listen(self.engine, "connect", self._configure_connection)

    def _configure_connection(self, connection: psycopg.Connection[Any], _record: object) -> None:
        connection.execute(
            "SELECT set_config('lock_timeout', %s, false), set_config('jit', 'off', false)",
            [f"{self._lock_timeout * 1000:.0f}ms"],
        )

    def build_begin_write_sql(self, workspace: int) -> str:
        # With one writer at a time, ids become visible in order and can be used as cursors.
        # The idle timeout terminates a frozen writer, which would otherwise block all others.
        return (
            "BEGIN ISOLATION LEVEL READ COMMITTED;"
            "SET LOCAL idle_in_transaction_session_timeout = '120s';"
            f"SELECT pg_advisory_xact_lock({_LOCK_NAMESPACE}, {workspace})"
        )

    def prepare_database(self, connection: Connection) -> None:
        """Do nothing: the server's settings are left to its administrator."""

    def insert_rows(self, connection: Connection, table: Table, workspace: int, rows: RowValues) -> None:
        cursor = connection.connection.cursor()
        with cursor.copy(
            f"COPY {table.name} ({format_column_list(table)}) FROM STDIN (FORMAT BINARY)"
        ) as copy:
            copy.set_types([column.type.compile(connection.dialect).lower() for column in table.c])
            for row in rows:
                copy.write_row((workspace, *row))
        cursor.close()

    def upsert_rows(
        self,
        connection: Connection,
        table: Table,
        workspace: int,
        rows: RowValues,
        updated_columns: Sequence[str],
    ) -> None:
        columns = list(table.c)[1:]
        placeholders = ", ".join(f"%b::{column.type.compile(connection.dialect)}[]" for column in columns)
        arrays = tuple(
            _to_array_parameter(column, values)
            for column, values in zip(columns, zip(*rows, strict=True), strict=True)
        )
        select_sql = f"SELECT {workspace}, * FROM unnest({placeholders})"
        connection.exec_driver_sql(
            f"{build_insert_clause(table)} {select_sql} {build_conflict_clause(table, updated_columns)}",
            [arrays],
        )

    def build_in_condition(self, column: ColumnElement[Any], values: Sequence[Any]) -> ColumnElement[bool]:
        return column == any_(literal(list(values), ARRAY(column.type)))

    def extract_json_field(self, column: ColumnElement[str], name: str) -> ColumnElement[Any]:
        document = cast(func.replace(column, "\\u0000", "\\u0020"), JSONB)
        return func.nullif(document[name], cast(literal("null", Text), JSONB))

    def diagnose_error(self, error: BaseException) -> Diagnosis | None:
        sqlstate = getattr(error, "sqlstate", None) or "08"
        if sqlstate in _ERROR_MESSAGES:
            return Diagnosis(_ERROR_MESSAGES[sqlstate])
        # 08: connection exception; 57P: server shutdown; 25P03: idle-in-transaction timeout.
        is_disconnected = isinstance(error, psycopg.OperationalError) and sqlstate.startswith(("08", "57P"))
        if is_disconnected or sqlstate == "25P03":
            cause = " ".join(str(error).splitlines()[0].split()).rpartition(" failed: ")[2]
            return Diagnosis(
                f"cannot be reached: {cause}. Check the address and the server", is_transient=True
            )
        return None

    def check_integrity(self, connection: Connection) -> list[str]:
        return []

    def reclaim_space(self, connection: Connection) -> None:
        for table in (schema.events, schema.versions, schema.blobs, schema.segments):
            connection.exec_driver_sql(f"VACUUM (FULL, ANALYZE) {table.name}")

    def erase_free_space(self, connection: Connection) -> None:
        names = ", ".join(table.name for table in schema.WORKSPACE_TABLES)
        connection.exec_driver_sql(f"VACUUM (FULL, ANALYZE) {names}")

    def get_size(self, connection: Connection) -> int:
        sizes = (func.pg_total_relation_size(cast(table.name, REGCLASS)) for table in schema.WORKSPACE_TABLES)
        return sum(connection.execute(select(*sizes)).one())


def _to_array_parameter(column: ColumnElement[Any], values: Sequence[Any]) -> list[Any] | None:
    if all(value is None for value in values):
        # The driver cannot infer the element type, and `unnest` pads a null array with nulls.
        return None
    if isinstance(column.type, Double):
        # The driver rejects a list that mixes ints with floats.
        return [None if value is None else float(value) for value in values]
    return list(values)
