"""Deleting old history. Pruning never deletes current records or events with undelivered alerts.

It uses many short transactions, so that checks can commit in between.
"""

from collections.abc import Collection, Iterable, Mapping
from functools import partial

from sqlalchemy import Table, func

from theseus.store import agents, blobs, schema
from theseus.store.backend import split_into_chunks
from theseus.store.codec import compute_hash_id
from theseus.store.database import Database
from theseus.store.events import recount_suppressed, recount_unread
from theseus.store.query_results import PruneResult
from theseus.store.schema import events, outbox, segments, sources, versions
from theseus.store.store import Store, delete_sources
from theseus.store.transaction import AnyRow, Transaction
from theseus.store.versions import DELETION_COUNTER

_ROW_CHUNK_SIZE = 20_000
_CHAIN_CHUNK_SIZE = 50


def prune_history(store: Store, cutoffs: Mapping[str, float], *, dry_run: bool = False) -> PruneResult:
    """Delete the events and page versions from before `cutoffs`, which maps agent names to times.

    The version of each page that was current at the cutoff is kept, so every later change has a diff. With
    `dry_run`, only count.
    """
    database = store.database
    if not cutoffs:
        return PruneResult()
    event_ids, version_ids, agent_ids = database.read(partial(_find_expired, cutoffs))
    is_stale = segments.c.at < min(cutoffs.values())
    result = PruneResult(len(event_ids), len(version_ids))
    result.segments = database.read(
        lambda tx: tx.fetch_scalar(tx.select(segments, func.count()).where(is_stale))
    )
    if dry_run or result == PruneResult():
        return result
    for table, ids in ((events, event_ids), (versions, version_ids)):
        for chunk in split_into_chunks(ids, _ROW_CHUNK_SIZE):
            database.write(partial(_delete_rows, table, chunk))
    database.write(lambda tx: recount_unread(tx, agent_ids))
    database.write(lambda tx: recount_suppressed(tx, agent_ids))
    database.write(lambda tx: tx.execute(tx.delete(segments).where(is_stale)))
    collect_unreferenced_blobs(database)
    return result


def delete_agent_data(store: Store, names: Collection[str], *, dry_run: bool = False) -> PruneResult:
    """Delete the records, history and tables of the agents in `names`, except undelivered events."""

    def delete_data(tx: Transaction) -> PruneResult:
        agent_ids = agents.find_agent_ids(tx, names).values()
        event_ids = _exclude_undelivered(
            tx, tx.fetch_rows_in(tx.select(events, "id"), events.c.agent, agent_ids)
        )
        version_ids = [
            row[0] for row in tx.fetch_rows_in(tx.select(versions, "id"), versions.c.agent, agent_ids)
        ]
        result = PruneResult(len(event_ids), len(version_ids))
        if dry_run:
            return result
        delete_sources(tx, tx.fetch_mapping(tx.select(sources, "id", "agent"), sources.c.agent, agent_ids))
        _delete_rows(events, event_ids, tx)
        _delete_rows(versions, version_ids, tx)
        for table in (schema.table_rows, schema.runs, schema.figures):
            tx.execute_in(tx.delete(table), table.c.agent, agent_ids)
        # Reset the agent rows instead of deleting them, because a running server may have cached their ids.
        reset_statement = tx.update(schema.agents).values(paused=False, last_run=0, last_event_at=None)
        tx.execute_in(reset_statement, schema.agents.c.id, agent_ids)
        recount_unread(tx, agent_ids)
        recount_suppressed(tx, agent_ids)
        return result

    result = store.database.write(delete_data)
    if not dry_run:
        collect_unreferenced_blobs(store.database)
    return result


def reclaim_space(store: Store) -> None:
    """Return unused space to the file system. This blocks other users of `store` until it finishes."""
    collect_unreferenced_blobs(store.database)
    store.database.run_maintenance(store.database.backend.reclaim_space)


def _delete_rows(table: Table, ids: Collection[int], tx: Transaction) -> None:
    row_count = tx.execute_in(tx.delete(table), table.c.id, ids)
    if table is versions:
        tx.increment_counter(DELETION_COUNTER, row_count)


def _exclude_undelivered(tx: Transaction, rows: Iterable[AnyRow]) -> list[int]:
    """Return the sorted event ids in `rows` that no outbox item refers to."""
    undelivered_ids = set(tx.fetch_column(tx.select(outbox, "event")))
    return sorted(row[0] for row in rows if row[0] not in undelivered_ids)


def _find_expired(
    cutoffs: Mapping[str, float], tx: Transaction
) -> tuple[list[int], list[int], Collection[int]]:
    """Return the ids of the expired events, of the expired page versions, and of the agents in `cutoffs`."""
    agent_ids_by_cutoff: dict[float, list[int]] = {}
    ids_by_name = agents.find_agent_ids(tx, cutoffs)
    for name, agent_id in ids_by_name.items():
        agent_ids_by_cutoff.setdefault(cutoffs[name], []).append(agent_id)
    event_rows: list[AnyRow] = []
    version_ids: list[int] = []
    for cutoff, agent_ids in agent_ids_by_cutoff.items():
        query = tx.select(events, "id").where(events.c.at < cutoff)
        event_rows += tx.fetch_rows_in(query, events.c.agent, agent_ids)
        version_ids += _find_superseded_versions(tx, agent_ids, cutoff)
    return _exclude_undelivered(tx, event_rows), sorted(version_ids), ids_by_name.values()


def _find_superseded_versions(tx: Transaction, agent_ids: Collection[int], cutoff: float) -> set[int]:
    """Return the version ids from before `cutoff`, except the last of each page of a current start URL."""
    query = tx.select(versions, "id", "page", "agent", "source_url").where(versions.c.at < cutoff)
    rows = sorted(tuple(row) for row in tx.fetch_rows_in(query, versions.c.agent, agent_ids))
    source_ids = tx.fetch_mapping(tx.select(sources, "id", "agent"), sources.c.agent, agent_ids)
    last_version_ids = {
        page: version_id
        for version_id, page, agent_id, url in rows
        if compute_hash_id(agent_id, url) in source_ids
    }
    return {row[0] for row in rows} - set(last_version_ids.values())


def collect_unreferenced_blobs(database: Database) -> None:
    """Delete the blobs that no row refers to, after rebasing the referenced blobs that depend on them."""
    for groups in split_into_chunks(database.read(_find_orphaned_chains), _CHAIN_CHUNK_SIZE):
        database.write(partial(blobs.rebase_blobs, groups=groups))
    database.write(_sweep_blobs)


def _load_blob_graph(tx: Transaction) -> tuple[dict[bytes, bytes | None], set[bytes]]:
    """Return the base digest of each blob, and the set of digests that rows refer to."""
    bases = {row[0]: row[1] for row in tx.fetch_rows(tx.select(schema.blobs, "digest", "base"))}
    return bases, blobs.find_referenced_digests(tx)


def _find_orphaned_chains(tx: Transaction) -> list[list[bytes]]:
    """Return the referenced blobs whose base is unreferenced, grouped by the root of their chain."""
    bases, referenced = _load_blob_graph(tx)
    groups: dict[bytes, list[bytes]] = {}
    for digest, root in bases.items():
        if digest in referenced and root is not None and root not in referenced:
            while base := bases.get(root):
                root = base
            groups.setdefault(root, []).append(digest)
    return list(groups.values())


def _sweep_blobs(tx: Transaction) -> None:
    # Follow bases again: a commit since `_find_orphaned_chains` may have referenced an old blob.
    bases, frontier = _load_blob_graph(tx)
    reachable: set[bytes] = set()
    while frontier:
        reachable |= frontier
        frontier = {base for digest in frontier if (base := bases.get(digest))} - reachable
    tx.execute_in(tx.delete(schema.blobs), schema.blobs.c.digest, bases.keys() - reachable)
