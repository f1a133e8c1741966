"""Queries about the event history, and each agent's read cursor."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, TypedDict, Unpack

from sqlalchemy import ColumnElement, false, func, select

from theseus.store import blobs
from theseus.store.agents import find_agent_ids, select_agent_name
from theseus.store.codec import compute_hash_id, decode_json, decode_key
from theseus.store.database import QueryGroup, read_transaction, write_transaction
from theseus.store.model import StoredEvent
from theseus.store.schema import agents, events
from theseus.store.transaction import SelectQuery, Transaction

_PAGE_SIZE = 1_000
_UNREAD_SCAN_THRESHOLD = 50_000


class EventFilter(TypedDict, total=False):
    """Conditions on events. A key that is absent or None matches every event."""

    agents: Collection[str] | None
    key: str | None
    url: str | None
    kinds: Collection[str] | None
    since: float | None
    until: float | None
    """`since` (inclusive) and `until` (exclusive) are times."""
    after: int | None
    before: int | None
    """`after` and `before` are exclusive ids. Ids become visible in ascending order, so they are cursors."""
    everything: bool
    """Include events whose `reported` is false."""
    unread: bool
    suppressed: bool
    """Match only the events that were classified as noise. Implies `everything`."""


def load_events(tx: Transaction, ids: Sequence[int]) -> list[StoredEvent]:
    """Return the events with `ids`, in that order, omitting ids that do not exist."""
    columns = ("kind", "key", "url", "at", "reported", "suppressed", "summary", "record", "previous", "diff")
    blob_columns = ("record_blob", "previous_blob", "diff_blob")
    rows = tx.fetch_rows_in(
        tx.select(events, "id", select_agent_name(tx, events), *columns, *blob_columns), events.c.id, ids
    )
    blob_contents = blobs.load_blobs(tx, {blob for row in rows for blob in row[-3:] if blob})

    def decode_value(text: str | None, blob: bytes | None) -> Any:
        encoded = blob_contents[blob] if blob else text
        return None if encoded is None else decode_json(encoded)

    events_by_id = {}
    for event_id, agent, kind, key, url, at, reported, suppressed, summary, *values in rows:
        record, previous, diff, record_blob, previous_blob, diff_blob = values
        events_by_id[event_id] = StoredEvent(
            agent=agent,
            event=kind,
            key=decode_key(key),
            url=url,
            record=decode_value(record, record_blob),
            previous=decode_value(previous, previous_blob),
            at=at,
            reported=reported,
            id=event_id,
            diff=decode_value(diff, diff_blob),
            suppressed=suppressed,
            summary=summary,
        )
    return [events_by_id[event_id] for event_id in ids if event_id in events_by_id]


def recount_unread(tx: Transaction, agent_ids: Collection[int]) -> None:
    """Recompute the `unread` column of the agents with `agent_ids` from their events."""
    unread = tx.select(events, func.count(), agent=agents.c.id, reported=True)
    unread = unread.where(events.c.id > agents.c.read_through)
    tx.execute_in(tx.update(agents).values(unread=unread.scalar_subquery()), agents.c.id, agent_ids)


def recount_suppressed(tx: Transaction, agent_ids: Collection[int]) -> None:
    """Recompute the `suppressed` column of the agents with `agent_ids` from their events."""
    count = tx.select(events, func.count(events.c.suppressed), agent=agents.c.id, reported=False)
    tx.execute_in(tx.update(agents).values(suppressed=count.scalar_subquery()), agents.c.id, agent_ids)


class EventQueries(QueryGroup):
    @read_transaction
    def list_page(
        self,
        tx: Transaction,
        *,
        limit: int | None = 100,
        newest_first: bool = False,
        **filters: Unpack[EventFilter],
    ) -> list[StoredEvent]:
        """Return up to `limit` events that match `filters`, ordered by id."""
        order = events.c.id.desc() if newest_first else events.c.id
        return load_events(
            tx, tx.fetch_column(_select_matching(tx, events.c.id, filters).order_by(order).limit(limit))
        )

    def stream(self, **filters: Unpack[EventFilter]) -> Iterator[StoredEvent]:
        """Yield all events that match `filters`, oldest first, using one transaction per page."""
        while page := self.list_page(limit=_PAGE_SIZE, **filters):
            yield from page
            filters["after"] = page[-1].id

    @read_transaction
    def count(self, tx: Transaction, **filters: Unpack[EventFilter]) -> int:
        return int(tx.fetch_scalar(_select_matching(tx, func.count(), filters)))

    @read_transaction
    def get(self, tx: Transaction, event_id: int) -> StoredEvent | None:
        return next(iter(load_events(tx, [event_id])), None)

    @read_transaction
    def get_last_id(self, tx: Transaction) -> int:
        """Return the highest event id allocated so far. Every future event has a higher one."""
        return tx.get_last_id(events)

    @read_transaction
    def list_latest(self, tx: Transaction, names: Collection[str], limit_per_agent: int) -> list[StoredEvent]:
        """Return the last `limit_per_agent` events (reported or not) of each of `names`, oldest first."""
        agent_events = events.alias()
        newest = (
            select(agent_events.c.id)
            .where(tx.build_condition(agent_events, agent=agents.c.id))
            .order_by(agent_events.c.id.desc())
        )
        cutoff = func.coalesce(newest.offset(limit_per_agent).limit(1).correlate(agents).scalar_subquery(), 0)
        join_condition = tx.build_condition(events, agent=agents.c.id) & (events.c.id > cutoff)
        # An outer join forces the query planner to iterate over agents first.
        rows = tx.fetch_rows_in(
            tx.select(agents, events.c.id).outerjoin(events, join_condition), agents.c.name, names
        )
        return load_events(tx, sorted(event_id for (event_id,) in rows if event_id))

    @read_transaction
    def get_unread_counts(self, tx: Transaction, limit: int | None = None) -> dict[str, int]:
        """Return the number of unread reported events by agent, omitting zeros.

        With `limit`, return only that many agents, highest count first.
        """
        query = tx.select(agents, "name", "unread").where(agents.c.unread > 0)
        if limit is not None:
            query = query.order_by(agents.c.unread.desc(), agents.c.name).limit(limit)
        return {row[0]: row[1] for row in tx.fetch_rows(query)}

    @read_transaction
    def get_suppressed_counts(self, tx: Transaction) -> dict[str, int]:
        """Return the number of stored suppressed events by agent, omitting zeros."""
        query = tx.select(agents, "name", "suppressed").where(agents.c.suppressed > 0)
        return {row[0]: row[1] for row in tx.fetch_rows(query)}

    @read_transaction
    def get_read_cursors(self, tx: Transaction, names: Collection[str]) -> dict[str, int]:
        """Return, for each agent in `names`, the event id up to which its events are marked read."""
        query = tx.select(agents, "name", "read_through")
        return tx.fetch_mapping(query, agents.c.name, names)

    @write_transaction
    def mark_read(self, tx: Transaction, agent: str | None = None, through_id: int | None = None) -> None:
        """Mark events as read, up to and including `through_id`. None means all agents, or all events."""
        last_id = tx.get_last_id(events)
        cursor = last_id if through_id is None else min(through_id, last_id)
        query = tx.select(agents, "id").where(agents.c.unread > 0, agents.c.read_through < cursor)
        agent_ids = tx.fetch_column(query if agent is None else query.where(agents.c.name == agent))
        tx.execute_in(tx.update(agents).values(read_through=cursor), agents.c.id, agent_ids)
        recount_unread(tx, agent_ids)


def _select_matching(tx: Transaction, column: ColumnElement[Any], filters: EventFilter) -> SelectQuery:
    query = tx.select(events, column)
    names, key = filters.get("agents"), filters.get("key")
    agent_ids = None if names is None else list(find_agent_ids(tx, names).values())
    if key is not None:
        candidates = range(1, tx.get_last_id(agents) + 1) if agent_ids is None else agent_ids
        query = query.where(
            tx.backend.build_in_condition(
                events.c.key_hash, [compute_hash_id(agent_id, key) for agent_id in candidates]
            )
        )
    elif agent_ids is not None:
        query = query.where(
            events.c.agent == agent_ids[0]
            if len(agent_ids) == 1
            else tx.backend.build_in_condition(events.c.agent, agent_ids)
        )
    if (url := filters.get("url")) is not None:
        query = query.where(events.c.url == url)
    if (kinds := filters.get("kinds")) is not None:
        query = query.where(events.c.kind.in_(kinds))
    if (since := filters.get("since")) is not None:
        query = query.where(events.c.at >= since)
    if (until := filters.get("until")) is not None:
        query = query.where(events.c.at < until)
    if (after := filters.get("after")) is not None:
        query = query.where(events.c.id > after)
    if (before := filters.get("before")) is not None:
        query = query.where(events.c.id < before)
    if filters.get("unread"):
        query = query.where(_build_unread_condition(tx))
    if filters.get("suppressed"):
        # The indexes contain `reported`, so only the rows of unreported events are read.
        return query.where(~events.c.reported, events.c.suppressed.is_not(None))
    return query if filters.get("everything") else query.where(events.c.reported)


def _build_unread_condition(tx: Transaction) -> ColumnElement[bool]:
    """Return a condition that matches unread events.

    Up to _UNREAD_SCAN_THRESHOLD unread events, it looks them up through their agents. Above that, scanning
    the events fills a page sooner.
    """
    unread_count = tx.fetch_scalar(tx.select(agents, func.sum(agents.c.unread)))
    if not unread_count:
        return false()
    if unread_count > _UNREAD_SCAN_THRESHOLD:
        return events.c.id > tx.select(agents, "read_through", id=events.c.agent).scalar_subquery()
    agent_events = events.alias()
    join_condition = tx.build_condition(agent_events, agent=agents.c.id, reported=True) & (
        agent_events.c.id > agents.c.read_through
    )
    # An outer join forces the query planner to iterate over agents first.
    return events.c.id.in_(
        tx.select(agents, agent_events.c.id)
        .outerjoin(agent_events, join_condition)
        .where(agents.c.unread > 0)
    )
