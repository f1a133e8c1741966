"""Operators on tables: the agent's own, or those of an external database.

An agent's own tables change with the check's commit, or not at all. An external database is
written when the step fires, in a transaction of its own, so a check that is repeated writes again.
"""

import re
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

from theseus.config.secrets import Secrets
from theseus.dataflow import Input, Lineage, Record, Relation, Resource, ThreadPool, Unexpanded, operator
from theseus.dataflow.tokens import describe_token, to_hashable
from theseus.errors import InputError, TheseusError
from theseus.operators.resources import CheckLog, CheckTransaction
from theseus.store.model import TableWrite
lazy from theseus.store.external_database import ExternalDatabase

KeyFields = str | Sequence[str] | None


class ExternalDatabases:
    """The external databases that a run has opened."""

    def __init__(self) -> None:
        self._connections: dict[str | Path, ExternalDatabase] = {}

    @classmethod
    @asynccontextmanager
    async def for_run(cls) -> AsyncIterator[Self]:
        databases = cls()
        try:
            yield databases
        finally:
            for database in databases._connections.values():
                database.close()

    def get_database(self, step: DbRetrieve | _TableWriter, secrets: Secrets) -> ExternalDatabase | None:
        """Return the database that `step` names, or None if its table is one of the agent's own."""
        location = secrets.expand_url(step.url) if step.url else step.file
        if location is None:
            return None
        if location not in self._connections:
            self._connections[location] = ExternalDatabase(location)
        return self._connections[location]


@operator(effects=False)
class DbRetrieve:
    """Read a table, or its rows that have the values in `match`. One that does not exist yet is empty.

    The table is the agent's own, as it was when the check began, unless `url` (any SQLAlchemy URL)
    or `file` (a SQLite file) names an external database.
    """

    table: str
    match: Input[Mapping[str, Any] | None] = None
    url: Unexpanded[str | None] = None
    file: Path | None = None

    def __post_init__(self) -> None:
        _validate_table(self)

    async def fire(
        self,
        match: Mapping[str, Any] | None,
        transaction: Resource[CheckTransaction],
        databases: Resource[ExternalDatabases],
        threads: Resource[ThreadPool],
        log: Resource[CheckLog],
    ) -> Relation[Record]:
        match = match or {}
        if (database := databases.get_database(self, transaction.secrets)) is None:
            expected = {field: to_hashable(value) for field, value in match.items()}.items()
            stored_rows = await transaction.read_table(self.table)
            return Relation(
                row
                for row in stored_rows
                if all(to_hashable(row.get(name)) == value for name, value in expected)
            )
        rows = await threads.call(database.read_rows, self.table, match)
        if rows is None:
            log.add_warning(f'{database.label} has no table "{self.table}" yet, so it reads as empty')
        return Relation(rows or [])


@dataclass(frozen=True)
class _TableWriter:
    rows: Input[Relation[Record]]
    table: str
    key: KeyFields = None
    url: Unexpanded[str | None] = None
    file: Path | None = None

    def __post_init__(self) -> None:
        _validate_table(self)

    async def _insert_rows(
        self,
        rows: Sequence[Record],
        key: Sequence[str],
        transaction: CheckTransaction,
        databases: ExternalDatabases,
        threads: ThreadPool,
        *,
        replace: bool = False,
    ) -> None:
        rows = list(
            {to_hashable([row[field] for field in key]): row for row in rows}.values() if key else rows
        )
        if (database := databases.get_database(self, transaction.secrets)) is None:
            if key and not replace:
                transaction.write_table(TableWrite(self.table, "delete", _project_rows(rows, key)))
            transaction.write_table(TableWrite(self.table, "replace" if replace else "insert", rows))
        elif not transaction.is_dry_run:
            await threads.call(partial(database.insert_rows, self.table, rows, key, replace=replace))


@operator
class DbStore(_TableWriter):
    """Make `rows` the whole content of a table, and pass them on. `url` and `file` are as in DbRetrieve.

    An incomplete relation removes nothing: its rows are inserted, each replacing the row with the same
    `key`, which by default is all of its fields.
    """

    async def fire(
        self,
        rows: Relation[Record],
        transaction: Resource[CheckTransaction],
        databases: Resource[ExternalDatabases],
        threads: Resource[ThreadPool],
        log: Resource[CheckLog],
        lineage: Resource[Lineage],
    ) -> Relation[Record]:
        if log.reject_invalid_input(lineage, f'a write to "{self.table}"'):
            return rows
        key = _get_key_fields(rows, self.key)
        if rows.complete:
            await self._insert_rows(rows, key, transaction, databases, threads, replace=True)
        else:
            log.add_warning(
                f'nothing was removed from "{self.table}", since rows may be missing: {rows.gaps[0]}'
            )
            common_fields = [
                field for field in (rows[0] if rows else ()) if all(field in row for row in rows)
            ]
            await self._insert_rows(rows, key or common_fields, transaction, databases, threads)
        return rows


@operator
class DbInsert(_TableWriter):
    """Add a record or a relation to a table, and pass it on. `url` and `file` are as in DbRetrieve.

    With a `key` (a field or a list of them), a row replaces the row with the same key.
    """

    async def fire(
        self,
        rows: Relation[Record],
        transaction: Resource[CheckTransaction],
        databases: Resource[ExternalDatabases],
        threads: Resource[ThreadPool],
        log: Resource[CheckLog],
        lineage: Resource[Lineage],
    ) -> Relation[Record]:
        if log.reject_invalid_input(lineage, f'a write to "{self.table}"'):
            return rows
        await self._insert_rows(rows, _get_key_fields(rows, self.key), transaction, databases, threads)
        return rows


@operator
class DbDelete(_TableWriter):
    """Delete from a table the rows that match one of `rows`, and pass those on.

    Rows match on `key`, by default on all fields of the input row. `url` and `file` are as in DbRetrieve.
    """

    async def fire(
        self,
        rows: Relation[Record],
        transaction: Resource[CheckTransaction],
        databases: Resource[ExternalDatabases],
        threads: Resource[ThreadPool],
        log: Resource[CheckLog],
        lineage: Resource[Lineage],
    ) -> Relation[Record]:
        if log.reject_invalid_input(lineage, f'a write to "{self.table}"'):
            return rows
        key = _get_key_fields(rows, self.key)
        patterns = _project_rows(rows, key) if key else rows.rows
        if (database := databases.get_database(self, transaction.secrets)) is None:
            transaction.write_table(TableWrite(self.table, "delete", patterns))
        elif not transaction.is_dry_run:
            await threads.call(database.delete_rows, self.table, patterns)
        return rows


@operator
class DbExport(DbInsert):
    """Write rows to a table of the external database at `url` or in `file`, and pass them on.

    The table and its columns are made as needed. With a `key`, a row that is there already is updated,
    so a repeated check leaves no duplicates; without one, rows are appended.
    """

    def __post_init__(self) -> None:
        _validate_table(self)
        if not (self.url or self.file):
            raise InputError('an export needs a database. Add "url" (a SQLAlchemy URL) or "file" (SQLite).')


def _validate_table(step: DbRetrieve | _TableWriter) -> None:
    if not step.table or not step.table.isprintable():
        raise InputError(f'"table" must be a printable name, got {step.table!r}.', key_path=("table",))
    if step.url and step.file:
        raise InputError('a table is in one database. Keep either "url" or "file".', key_path=("file",))
    if step.file and Path(step.file).suffix.lower() in (".csv", ".tsv", ".json", ".jsonl", ".xlsx"):
        raise InputError(
            "this is written as a SQLite file. For a spreadsheet: theseus records --csv", key_path=("file",)
        )
    if (step.url or step.file) and step.table.rpartition(".")[2].lower().startswith("theseus_"):
        raise InputError(
            'tables named "theseus_..." belong to the store. Choose another name.', key_path=("table",)
        )
    if step.url and not re.match(r"[\w+]+://|\$\{", step.url):
        raise InputError(
            'this is not a URL like postgresql://host/name. For SQLite, use "file".', key_path=("url",)
        )
    if step.url and re.match(r"sqlite[\w+]*:///(?!/|[A-Za-z]:|\$\{)", step.url):
        raise InputError(
            'this path would depend on the current directory. Give it as "file".', key_path=("url",)
        )


def _get_key_fields(rows: Relation[Record], key: KeyFields) -> Sequence[str]:
    """Return the fields of `key`. Raise if a row lacks one: a misspelt field would make all rows equal."""
    fields = [key] if isinstance(key, str) else key or []
    for row in rows:
        if not isinstance(row, Mapping):
            raise TheseusError(f"a table holds records, but got {describe_token(row)}")
        if missing := [field for field in fields if field not in row]:
            raise TheseusError(f'a row has no "{missing[0]}" to serve as its key. It has: {", ".join(row)}')
    return fields


def _project_rows(rows: Sequence[Record], fields: Sequence[str]) -> list[Record]:
    return [{field: row[field] for field in fields} for row in rows]
