"""Integrity checks of a store's data."""

from collections.abc import Iterator

import msgspec
from sqlalchemy import Column, Table, func

from theseus.store import blobs, schema
from theseus.store.backend import split_into_chunks
from theseus.store.codec import decode_json
from theseus.store.errors import CorruptDataError
from theseus.store.schema import agents, batches, events, kept, outbox, records, routes, sources, versions
from theseus.store.store import Store
from theseus.store.transaction import Transaction

_BLOB_CHUNK_SIZE = 50

_REFERENCES = [
    (sources.c.agent, agents),
    (events.c.agent, agents),
    (versions.c.agent, agents),
    (routes.c.agent, agents),
    (records.c.source, sources),
    (kept.c.source, sources),
    (outbox.c.event, events),
    (outbox.c.route, routes),
    (outbox.c.batch, batches),
    (batches.c.route, routes),
]

_JSON_COLUMNS = [
    records.c.fields,
    events.c.record,
    events.c.previous,
    events.c.diff,
    outbox.c.payload,
    schema.table_rows.c.fields,
]


def verify(store: Store) -> list[str]:
    """Read all of the workspace's data in `store`, and return a message for each inconsistency."""
    return store.database.read(
        lambda tx: tx.backend.check_integrity(tx.connection) or list(_find_integrity_errors(tx))
    )


def _find_integrity_errors(tx: Transaction) -> Iterator[str]:
    for column, referenced_table in _REFERENCES:
        exists = tx.select(referenced_table, "id", id=column).exists()
        if count := tx.fetch_scalar(tx.select(column.table, func.count()).where(column != 0, ~exists)):
            yield f"{_get_table_label(column.table)}: {count} with a missing {column.name}"
    for table in (agents, events, versions, outbox, batches):
        if (tx.fetch_scalar(tx.select(table, func.max(table.c.id))) or 0) > tx.get_last_id(table):
            yield f"{_get_table_label(table)}: the id counter is below the highest id, so ids would be reused"
    item_count = tx.select(outbox, func.count(), batch=batches.c.id).scalar_subquery()
    if count := tx.fetch_scalar(tx.select(batches, func.count()).where(batches.c.size != item_count)):
        yield f"batches: {count} whose size differs from their item count"
    for column in _JSON_COLUMNS:
        if count := _count_malformed_json(tx, column):
            yield f"{_get_table_label(column.table)}: {count} with unreadable JSON in {column.name}"
    if count := _count_unreadable_blobs(tx):
        yield f"pages and large records: {count} missing or corrupt"


def _get_table_label(table: Table) -> str:
    return table.name.removeprefix(schema.TABLE_PREFIX)


def _count_malformed_json(tx: Transaction, column: Column[str]) -> int:
    count = 0
    for rows in tx.stream_rows(tx.select(column.table, column).where(column.is_not(None))):
        for (text,) in rows:
            try:
                decode_json(text, type=msgspec.Raw)
            except msgspec.DecodeError:
                count += 1
    return count


def _count_unreadable_blobs(tx: Transaction) -> int:
    def count_unreadable(digests: list[bytes]) -> int:
        try:
            blobs.load_blobs(tx, digests)
        except CorruptDataError:
            return 1 if len(digests) == 1 else sum(count_unreadable([digest]) for digest in digests)
        return 0

    # Load the versions of a page together, because they share a delta chain.
    version_digests = tx.fetch_column(tx.select(versions, "blob").order_by(versions.c.page, versions.c.id))
    referenced_digests = list(dict.fromkeys([*version_digests, *blobs.find_referenced_digests(tx)]))
    return sum(
        count_unreadable(list(chunk)) for chunk in split_into_chunks(referenced_digests, _BLOB_CHUNK_SIZE)
    )
