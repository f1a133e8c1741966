"""The queue of undelivered alerts, which are sent in batches with a fixed idempotency key."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import groupby
from math import inf
from operator import itemgetter
from typing import Any
from uuid import uuid4

from msgspec import json
from sqlalchemy import bindparam, func

from theseus.store import events
from theseus.store.agents import get_agent_id, select_agent_name
from theseus.store.backend import split_into_chunks
from theseus.store.codec import compute_hash_id, decode_json, encode_json, sanitize_text
from theseus.store.database import QueryGroup, read_transaction, write_transaction
from theseus.store.model import Commit, OutboxMessage, StoredEvent
from theseus.store.outbox_model import OutboxBacklog, OutboxBatch, RecipientStates
from theseus.store.schema import batches, outbox, routes
from theseus.store.transaction import AnyRow, Transaction

_UNBATCHED = 0
_NO_RECIPIENTS = RecipientStates()
_MAX_CLOCK_SKEW = 60.0
"""A stored time that is more seconds than this in the future shows that the clock was set back."""


def enqueue_items(tx: Transaction, commits: Sequence[Commit]) -> None:
    """Insert an outbox item for each message of `commits`, and for each reported event on each route."""
    route_rows: dict[int, tuple[Any, ...]] = {}
    rows: list[tuple[Any, ...]] = []

    def register_route(agent_id: int, kind: str, destination: str) -> int:
        row = _build_route_row(agent_id, kind, destination)
        route_rows[row[0]] = row
        return row[0]

    for commit in commits:
        if commit.routes and (event_ids := [event.id for event in commit.events if event.reported]):
            for destination, due in {route.destination: route.due for route in commit.routes}.items():
                route_id = register_route(commit.agent_id, "events", destination)
                rows += [(route_id, _UNBATCHED, commit.at, due, event_id, None) for event_id in event_ids]
        for message in commit.messages:
            route_id = register_route(commit.agent_id, message.kind, message.destination)
            rows.append(
                (route_id, _UNBATCHED, commit.at, message.due, None, encode_json(message.payload).decode())
            )
    tx.upsert(routes, list(route_rows.values()))
    tx.insert_with_ids(outbox, rows)


def _build_route_row(agent_id: int, kind: str, destination: str) -> tuple[int, int, int, str, str]:
    return (
        compute_hash_id(agent_id, f"{kind} {destination}"),
        agent_id,
        _hash_destination(destination),
        kind,
        sanitize_text(destination),
    )


def _hash_destination(destination: str) -> int:
    return compute_hash_id(0, sanitize_text(destination))


def _encode_recipients(recipients: RecipientStates) -> str | None:
    return None if recipients == _NO_RECIPIENTS else json.encode(recipients, order="deterministic").decode()


def _decode_recipients(text: str | None) -> RecipientStates:
    return json.decode(text, type=RecipientStates) if text else _NO_RECIPIENTS


def _get_retry_time(batch_row: AnyRow, now: float) -> float:
    """Return the end of a batch's backoff, or 0 if the clock has been set back to before its start."""
    return 0.0 if batch_row.failed_at > now + _MAX_CLOCK_SKEW else float(batch_row.retry_at)


def _build_batch(row: AnyRow, now: float) -> OutboxBatch:
    values: list[Any] = [*row[:-3], _get_retry_time(row, now), _decode_recipients(row.recipients)]
    return OutboxBatch(*values)


class OutboxQueries(QueryGroup):
    """A digest or a retry that was scheduled at a time after `now` is due: the clock has been set back."""

    @read_transaction
    def list_backlogs(self, tx: Transaction, now: float = inf) -> list[OutboxBacklog]:
        """Return the undelivered totals per agent, destination and kind, oldest first."""
        totals = (func.count(), func.min(outbox.c.at), func.max(outbox.c.at), func.min(outbox.c.due))
        unbatched_rows = tx.fetch_rows(
            tx.select(outbox, "route", *totals, batch=_UNBATCHED).group_by(outbox.c.route)
        )
        columns = ("since", "size", "refused", "retry_at", "failed_at", "attempts", "error", "recipients")
        batch_rows = tx.fetch_rows(tx.select(batches, "route", *columns).order_by(batches.c.id))
        route_query = tx.select(routes, "id", select_agent_name(tx, routes), "destination", "kind")
        backlogs = {
            route_id: OutboxBacklog(agent, destination, kind, since=inf)
            for route_id, agent, destination, kind in tx.fetch_rows_in(
                route_query, routes.c.id, {row[0] for row in (*unbatched_rows, *batch_rows)}
            )
        }
        for route_id, count, oldest_at, newest_at, due in unbatched_rows:
            backlog = backlogs[route_id]
            backlog.pending_count, backlog.since = count, oldest_at
            backlog.due = 0.0 if newest_at > now + _MAX_CLOCK_SKEW else due
        blocked_ids = defaultdict[str, set[str]](set)
        for row in batch_rows:
            backlog = backlogs[row.route]
            _add_batch_to_backlog(backlog, row, blocked_ids[backlog.destination], now)
        return sorted(
            backlogs.values(), key=lambda backlog: (backlog.since, backlog.agent, backlog.destination)
        )

    @write_transaction
    def create_batches(self, tx: Transaction, destination: str, now: float, size: int) -> None:
        """Group the items for `destination` that are due at `now` into batches.

        A batch holds either up to `size` events of one agent, or one message.
        """
        has_destination = outbox.c.route.in_(tx.select(routes, "id", address=_hash_destination(destination)))
        query = tx.select(outbox, "route", "id", "at", "event", batch=_UNBATCHED)
        is_due = (outbox.c.due <= now) | (outbox.c.at > now + _MAX_CLOCK_SKEW)
        due_items = tx.fetch_rows(query.where(has_destination, is_due).order_by(outbox.c.route, outbox.c.id))
        groups: list[Sequence[AnyRow]] = []
        for _, route_items in groupby(due_items, itemgetter(0)):
            items = list(route_items)
            groups += split_into_chunks(items, 1 if items[0].event is None else size)
        groups.sort(key=lambda items: items[0].id)
        # attempts, retry_at, claimed_until, refused, error, failed_at, recipients
        initial_state = (0, 0.0, 0.0, False, None, 0.0, None)
        rows = [(items[0].route, str(uuid4()), len(items), items[0].at, *initial_state) for items in groups]
        batch_ids = tx.insert_with_ids(batches, rows)
        pairs = zip(batch_ids, groups, strict=True)
        if assignments := [
            {"item": item.id, "batch": batch_id} for batch_id, items in pairs for item in items
        ]:
            tx.connection.execute(tx.update(outbox, id=bindparam("item")), assignments)

    @read_transaction
    def list_batches(
        self, tx: Transaction, destination: str, limit: int, after_id: int = 0, now: float = inf
    ) -> list[OutboxBatch]:
        """Return the first `limit` batches for `destination` after `after_id`, excluding rejected ones."""
        route_columns = (select_agent_name(tx, routes), routes.c.destination, routes.c.kind)
        columns = ("size", "attempts", "claimed_until", "error", "retry_at", "failed_at", "recipients")
        query = (
            tx.select(batches, "id", "key", *route_columns, *columns)
            .join(
                routes, tx.build_condition(routes, id=batches.c.route, address=_hash_destination(destination))
            )
            .where(~batches.c.refused, batches.c.id > after_id)
        )
        return [_build_batch(row, now) for row in tx.fetch_rows(query.order_by(batches.c.id).limit(limit))]

    @read_transaction
    def get_batch_contents(self, tx: Transaction, batch_id: int) -> list[StoredEvent] | OutboxMessage:
        """Return the batch's events or its message, or an empty list if `batch_id` no longer exists."""
        items = tx.fetch_rows(tx.select(outbox, "event", "route", "payload", "due", batch=batch_id))
        if not items or items[0].event is not None:
            return events.load_events(tx, sorted(item.event for item in items))
        ((kind, destination),) = tx.fetch_rows(tx.select(routes, "kind", "destination", id=items[0].route))
        return OutboxMessage(kind, destination, decode_json(items[0].payload), items[0].due)

    @write_transaction
    def claim_batch(
        self,
        tx: Transaction,
        batch_id: int,
        expected_until: float,
        until: float,
        expected_recipients: RecipientStates = _NO_RECIPIENTS,
    ) -> bool:
        """Set the batch's `claimed_until` to `until` if its state is as expected; return whether it was."""
        recipients = _encode_recipients(expected_recipients)
        statement = tx.update(
            batches, id=batch_id, claimed_until=expected_until, refused=False, recipients=recipients
        )
        return tx.execute(statement.values(claimed_until=until)) == 1

    @write_transaction
    def mark_delivered(self, tx: Transaction, batch_ids: Collection[int]) -> None:
        """Delete the batches with `batch_ids`, and their items."""
        _delete_batches(tx, batch_ids)

    @write_transaction
    def postpone_batch(
        self,
        tx: Transaction,
        batch_id: int,
        now: float,
        backoff: float,
        error: str,
        recipients: RecipientStates = _NO_RECIPIENTS,
    ) -> None:
        """Record an attempt that failed at `now` with `error`, and retry after `backoff` seconds."""
        _record_failure(tx, batch_id, error, recipients, failed_at=now, retry_at=now + backoff)

    @write_transaction
    def reject_batch(
        self, tx: Transaction, batch_id: int, error: str, recipients: RecipientStates = _NO_RECIPIENTS
    ) -> None:
        """Record a permanent `error`. The batch stays stored, but is not retried."""
        _record_failure(tx, batch_id, error, recipients, refused=True)

    @write_transaction
    def release_batch(self, tx: Transaction, batch_id: int, recipients: RecipientStates) -> None:
        """Record an attempt without a failure, whose pending `recipients` await an earlier batch."""
        state = {"claimed_until": 0.0, "retry_at": 0.0, "recipients": _encode_recipients(recipients)}
        tx.execute(tx.update(batches, id=batch_id).values(**state))

    @write_transaction
    def change_destination(self, tx: Transaction, agent: str, old: str, new: str) -> None:
        """Move the items of `agent` from destination `old` to `new`.

        Resets the failures of each batch, but keeps its key and the recipients that have received it.
        """
        agent_id = get_agent_id(tx, agent)
        for route_id, kind in tx.fetch_rows(
            tx.select(routes, "id", "kind", agent=agent_id, address=_hash_destination(old))
        ):
            new_route = _build_route_row(agent_id, kind, new)
            tx.upsert(routes, [new_route])
            batch_query = tx.select(batches, "id", "recipients", route=route_id)
            for batch_id, text in tx.fetch_rows(batch_query.where(batches.c.recipients.is_not(None))):
                recipients = RecipientStates(delivered=_decode_recipients(text).delivered)
                tx.execute(tx.update(batches, id=batch_id).values(recipients=_encode_recipients(recipients)))
            tx.execute(tx.update(outbox, route=route_id).values(route=new_route[0]))
            initial_state = {"refused": False, "attempts": 0, "retry_at": 0.0, "error": None}
            tx.execute(tx.update(batches, route=route_id).values(route=new_route[0], **initial_state))

    @write_transaction
    def discard_items(self, tx: Transaction, agent: str, destination: str, failed_only: bool) -> int:
        """Delete the items of `agent` for `destination`, and return their count.

        With `failed_only`, keep those that are not rejected and that no recipient has failed to receive.
        """
        route_query = tx.select(
            routes, "id", agent=get_agent_id(tx, agent), address=_hash_destination(destination)
        )
        batch_query = tx.select(batches, "id").where(batches.c.route.in_(route_query))
        if failed_only:
            has_failed = batches.c.refused | batches.c.recipients.is_not(None)
            return _delete_batches(tx, tx.fetch_column(batch_query.where(has_failed)))
        batched_count = _delete_batches(tx, tx.fetch_column(batch_query))
        return batched_count + tx.execute(tx.delete(outbox).where(outbox.c.route.in_(route_query)))


def _add_batch_to_backlog(backlog: OutboxBacklog, row: AnyRow, blocked_ids: set[str], now: float) -> None:
    """Add the batch `row` to `backlog`, and its pending recipients to its destination's `blocked_ids`."""
    backlog.since = min(backlog.since, row.since)
    backlog.error = row.error or backlog.error
    if row.refused:
        backlog.rejected_count += row.size
        return
    backlog.pending_count += row.size
    recipients = _decode_recipients(row.recipients)
    if backlog.attempts or recipients.is_blocked_by(blocked_ids):
        return
    blocked_ids |= recipients.pending
    retry_at = _get_retry_time(row, now)
    if row.attempts and not recipients.is_partial:
        backlog.retry_at, backlog.attempts = retry_at, row.attempts
    elif backlog.retry_at is None or retry_at < backlog.retry_at:
        backlog.retry_at = retry_at


def _record_failure(
    tx: Transaction, batch_id: int, error: str, recipients: RecipientStates, **values: Any
) -> None:
    attempt_state = {"attempts": batches.c.attempts + 1, "claimed_until": 0.0, "error": sanitize_text(error)}
    statement = tx.update(batches, id=batch_id).values(recipients=_encode_recipients(recipients))
    tx.execute(statement.values(**attempt_state, **values))


def _delete_batches(tx: Transaction, batch_ids: Collection[int]) -> int:
    tx.execute_in(tx.delete(batches), batches.c.id, batch_ids)
    return tx.execute_in(tx.delete(outbox), outbox.c.batch, batch_ids)
