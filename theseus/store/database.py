"""Opening a database, running transactions with retries, and translating driver errors."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Concatenate

from msgspec import DecodeError
from sqlalchemy import URL, Connection
from sqlalchemy.exc import DBAPIError

from theseus.store import migrate, schema
from theseus.store.backend import DatabaseBackend
from theseus.store.errors import CorruptDataError, StoreError, StoreUnavailableError
from theseus.store.transaction import Transaction
from theseus.store.workspaces import Tenant, WorkspaceRow
lazy from theseus.store.postgres import PostgreSQLBackend
lazy from theseus.store.sqlite import SQLiteBackend

DEFAULT_TIMEOUT = 30.0
"""Seconds to wait for the write lock, or for a lost server to accept connections again."""

_ALL_WORKSPACES = 0


class _TransientError(StoreUnavailableError):
    """A failure after which the same transaction may succeed if it is retried."""


class Database:
    """Thread-safe access to one workspace's rows in a database."""

    def __init__(self, location: Path | URL, tenant: Tenant, timeout: float = DEFAULT_TIMEOUT) -> None:
        self.backend = _create_backend(location, timeout)
        self._timeout = timeout
        self._write_lock = threading.Lock()
        self._failing_operations: set[str] = set()
        try:
            # Retry only SQLite: if a server fails at startup, a wrong URL is likelier than a restart.
            self.workspace, self.identity = (
                self._run_with_retries("open", lambda: self._open_workspace(tenant))
                if self.backend.path
                else self._open_workspace(tenant)
            )
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.backend.engine.dispose()

    def read[T](self, function: Callable[[Transaction], T]) -> T:
        """Call `function` in a snapshot transaction, and call it again if the connection is lost."""
        return self._run_with_retries(
            "read", lambda: self._run_transaction(self.backend.begin_read_sql, function)
        )

    def write[T](self, function: Callable[[Transaction], T]) -> T:
        """Call `function` under the workspace's write lock, and again if the connection is lost."""

        def write_once() -> T:
            # SQLite's busy handler polls, so threads of this process queue on a lock instead.
            with self._write_lock:
                return self._run_transaction(self.backend.build_begin_write_sql(self.workspace), function)

        return self._run_with_retries("write", write_once)

    def run_maintenance(self, function: Callable[[Connection], None]) -> None:
        """Call `function` outside a transaction, as statements such as VACUUM require."""

        def run_once() -> None:
            with self.connect() as connection:
                function(connection)

        self._run_with_retries("write", run_once)

    @contextmanager
    def open_transaction(self, begin_sql: str) -> Iterator[Transaction]:
        with self.connect() as connection:
            connection.exec_driver_sql(begin_sql)
            yield Transaction(self.backend, connection, self.workspace)
            connection.commit()

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        """Yield a connection that is outside any transaction, translating driver errors to StoreError."""
        engine = self.backend.engine
        try:
            with engine.connect() as connection:
                try:
                    yield connection
                except engine.dialect.loaded_dbapi.Error:
                    # The error came from a raw cursor, so SQLAlchemy cannot tell if the connection is usable.
                    connection.invalidate()
                    raise
        except DBAPIError as error:
            raise self._translate_error(error.orig or error) from None
        except (engine.dialect.loaded_dbapi.Error, OverflowError, UnicodeEncodeError) as error:
            raise self._translate_error(error) from None
        except DecodeError, UnicodeDecodeError:
            raise CorruptDataError from None

    def _translate_error(self, error: BaseException) -> StoreError:
        prefix = f"the store {self.backend.label}"
        if diagnosis := self.backend.diagnose_error(error):
            error_type = _TransientError if diagnosis.is_transient else StoreUnavailableError
            return error_type(f"{prefix} {diagnosis.message}")
        # Keep only the first line: later lines of a server's message quote the data.
        cause = str(error).partition("\n")[0]
        return StoreError(f"{prefix} rejected a statement: {cause}")

    def _run_transaction[T](self, begin_sql: str, function: Callable[[Transaction], T]) -> T:
        with self.open_transaction(begin_sql) as tx:
            return function(tx)

    def _run_with_retries[T](self, operation: str, function: Callable[[], T]) -> T:
        """Call `function`, retrying transient errors with exponential backoff until the timeout.

        After one timeout, calls with the same `operation` are not retried until one of them succeeds, so that
        an outage costs the timeout only once.
        """
        deadline = time.monotonic() + (0 if operation in self._failing_operations else self._timeout)
        delay = 0.01
        while True:
            try:
                result = function()
            except _TransientError:
                if time.monotonic() + delay > deadline:
                    self._failing_operations.add(operation)
                    raise
                time.sleep(delay)
                delay = min(2 * delay, 1.0)
            else:
                self._failing_operations.discard(operation)
                return result

    def _open_workspace(self, tenant: Tenant) -> WorkspaceRow:
        with self.connect() as connection:
            revision = migrate.get_revision(connection)
            if revision == schema.REVISION and (row := tenant.find_row(connection)):
                return row
            if revision is None:
                tenant.check_may_create(self.backend.label)
                self.backend.prepare_database(connection)
            # Another process may be initializing the store too, so check again under the write lock.
            connection.exec_driver_sql(self.backend.build_begin_write_sql(_ALL_WORKSPACES))
            migrate.upgrade_schema(connection, self.backend.label)
            row = tenant.find_row(connection) or tenant.register_workspace(connection, self.backend.label)
            connection.commit()
            return row


def _create_backend(location: Path | URL, timeout: float) -> DatabaseBackend:
    if isinstance(location, Path):
        return SQLiteBackend(location, timeout)
    return PostgreSQLBackend(location, timeout)


class QueryGroup:
    """Base class for methods decorated with `@read_transaction` or `@write_transaction`."""

    def __init__(self, database: Database) -> None:
        self.database = database


def read_transaction[Q: QueryGroup, **P, T](
    method: Callable[Concatenate[Q, Transaction, P], T],
) -> Callable[Concatenate[Q, P], T]:
    """Run `method` in `Database.read`, passing the transaction as its first argument after `self`."""

    @wraps(method)
    def wrapper(self: Q, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self.database.read(lambda tx: method(self, tx, *args, **kwargs))

    return wrapper


def write_transaction[Q: QueryGroup, **P, T](
    method: Callable[Concatenate[Q, Transaction, P], T],
) -> Callable[Concatenate[Q, P], T]:
    """Run `method` in `Database.write`, passing the transaction as its first argument after `self`."""

    @wraps(method)
    def wrapper(self: Q, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self.database.write(lambda tx: method(self, tx, *args, **kwargs))

    return wrapper
