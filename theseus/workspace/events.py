"""Queries on the event history, and its read cursors."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, Unpack

from theseus.workspace.context import WorkspaceContext
from theseus.workspace.model import CursorPage, StoredEvent, build_cursor_page
lazy from theseus.workspace.model import EventFilter


def iter_events(
    workspace: WorkspaceContext, limit: int | None = None, **event_filter: Unpack[EventFilter]
) -> Iterable[StoredEvent]:
    """Return the events that match `event_filter`, oldest first.

    `limit` keeps the newest events, or with the filter `after` the oldest ones.
    """
    if (store := workspace.get_existing_store()) is None:
        return []
    if limit is None:
        return store.events.stream(**event_filter)
    # A client that follows the `after` cursor must not skip an event.
    events = store.events.list_page(
        limit=limit, newest_first=event_filter.get("after") is None, **event_filter
    )
    return sorted(events, key=lambda event: event.id)


def get_event_page(
    workspace: WorkspaceContext, limit: int, **event_filter: Unpack[EventFilter]
) -> CursorPage[StoredEvent]:
    """Return up to `limit` matching events: newest first, or with the filter `after`, oldest first."""
    if (store := workspace.get_existing_store()) is None:
        return CursorPage([], None)
    newest_first = event_filter.get("after") is None
    events = store.events.list_page(limit=limit + 1, newest_first=newest_first, **event_filter)
    return build_cursor_page(events, limit)


def list_latest_events(
    workspace: WorkspaceContext, agents: Collection[str], limit_per_agent: int
) -> list[StoredEvent]:
    """Return the latest events of each of `agents`, reported or not, oldest first, in one query."""
    store = workspace.get_existing_store()
    return store.events.list_latest(agents, limit_per_agent) if store else []


def count_events(workspace: WorkspaceContext, **event_filter: Unpack[EventFilter]) -> int:
    store = workspace.get_existing_store()
    return store.events.count(**event_filter) if store else 0


def find_event(workspace: WorkspaceContext, event_id: int) -> StoredEvent | None:
    store = workspace.get_existing_store()
    return store.events.get(event_id) if store else None


def get_last_event_id(workspace: WorkspaceContext) -> int:
    """Return an id that is lower than the id of every future event."""
    store = workspace.get_existing_store()
    return store.events.get_last_id() if store else 0


def get_event_namespace(workspace: WorkspaceContext) -> str:
    """Return a permanent identifier of the store. With an event id, it identifies an event globally."""
    return workspace.store.identity


def find_proposed_repair(workspace: WorkspaceContext, agent: str) -> dict[str, Any] | None:
    """Return the settings that the latest `failing` event of `agent` proposed, unless it has recovered."""
    for event in iter_events(workspace, 1, agents=[agent], kinds=["failing", "recovered"]):
        return (event.record or {}).get("repair") or None
    return None


def list_noise_rules(event: StoredEvent) -> list[str]:
    """Return the `always_report` entries that would overrule the suppressed hunks of `event`."""
    return list(dict.fromkeys(hunk["rule"] for hunk in event.diff or () if hunk.get("rule")))


def get_unread_counts(workspace: WorkspaceContext, limit: int | None = None) -> dict[str, int]:
    """Return the number of unread events of each agent that has any, or of the `limit` with the most."""
    store = workspace.get_existing_store()
    return store.events.get_unread_counts(limit) if store else {}


def select_unread_ids(workspace: WorkspaceContext, events: Sequence[StoredEvent]) -> set[int]:
    """Return the ids of the reported events in `events` that are past their agent's read cursor."""
    cursors = workspace.store.events.get_read_cursors({event.agent for event in events}) if events else {}
    return {event.id for event in events if event.reported and event.id > cursors[event.agent]}


def is_oldest_unread(workspace: WorkspaceContext, event: StoredEvent) -> bool:
    """Return whether the agent's read cursor can advance to `event` without skipping an unread event."""
    oldest = workspace.store.events.list_page(limit=1, agents=[event.agent], unread=True)
    return bool(oldest) and oldest[0].id == event.id


def mark_events_read(workspace: WorkspaceContext, agent: str | None, through_id: int | None) -> None:
    """Advance the read cursor of `agent`, or of all agents, to `through_id` or else to the last event."""
    if store := workspace.get_existing_store():
        store.events.mark_read(agent, through_id)
