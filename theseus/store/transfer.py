"""Copying a workspace to another store, and backing it up to a new SQLite file."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from sqlalchemy import Table, literal

from theseus.errors import InputError
from theseus.store import schema
from theseus.store.errors import StoreError, StoreUnavailableError
from theseus.store.integrity import verify
from theseus.store.paths import get_default_store_path
from theseus.store.store import Store
from theseus.store.transaction import AnyRow, Transaction

_COPIED_TABLES = [table for table in schema.WORKSPACE_TABLES if table is not schema.leases]
_HISTORY_TABLES = (schema.sources, schema.events, schema.versions, schema.outbox)

ProgressCallback = Callable[[int, int], object]


def copy_store(
    source: Store, target: Store, *, replace: bool = False, progress: ProgressCallback | None = None
) -> None:
    """Copy a snapshot of `source` to `target` in one transaction, preserving ids. `source` may be in use.

    `progress` is called with the copied and total row counts. Raises InputError if both are the same store,
    or if `target` has a history and `replace` is false.
    """
    if source.identity == target.identity:
        raise InputError(f"{target.label} is this same store, or a copy of its file. Name another target")
    # The copy may diverge from the source, so a new identity invalidates data derived from either history.
    identity = uuid4().hex

    def write_target(tx: Transaction) -> None:
        if not replace and any(
            tx.fetch_rows(tx.select(table, literal(1)).limit(1)) for table in _HISTORY_TABLES
        ):
            raise InputError(
                f"{target.label} already has a history of this workspace. --replace discards that"
            )
        for table in _COPIED_TABLES:
            tx.execute(tx.delete(table))
        for table, rows in _stream_snapshot(source, progress):
            tx.insert(table, rows)
        tx.execute(schema.workspaces.update().filter_by(id=tx.workspace).values(identity=identity))

    target.database.write(write_target)
    target.database.identity = identity


def _stream_snapshot(
    source: Store, progress: ProgressCallback | None
) -> Iterator[tuple[Table, Sequence[AnyRow]]]:
    database = source.database
    with database.open_transaction(database.backend.begin_read_sql) as tx:
        copied_count, total_count = (
            0,
            sum(tx.count_rows(table) for table in _COPIED_TABLES) if progress else 0,
        )
        for table in _COPIED_TABLES:
            for rows in tx.stream_rows(tx.select(table, *list(table.c)[1:])):
                yield table, rows
                copied_count += len(rows)
                if progress:
                    progress(copied_count, total_count)


def backup(store: Store, path: Path, progress: ProgressCallback | None = None) -> None:
    """Verify `store`, and copy its workspace to a new SQLite file at `path`, which appears atomically.

    Raises InputError if `path` exists, and StoreError if verification fails or the file cannot be written.
    """
    if path.exists():
        raise InputError(f"{path} already exists. Name a new file")
    if errors := verify(store):
        raise StoreError(f"no backup was made, because the store is corrupt: {'; '.join(errors)}")
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".theseus-backup-", dir=path.parent) as temporary_directory:
            # Write it as a workspace's default store, so that it works in any `.theseus/` directory.
            with Store(None, Path(temporary_directory), name=store.name) as target:
                copy_store(store, target, progress=progress)
            get_default_store_path(Path(temporary_directory)).rename(path)
    except OSError as error:
        raise StoreUnavailableError(f"cannot write {path}: {error.strerror}") from None
