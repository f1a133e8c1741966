"""Endpoints for the event history and its read cursors."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from msgspec import UNSET, Struct, UnsetType

from theseus.errors import InputError
from theseus.web.api.agents import OkResponse, require_agent
from theseus.web.routing import Id, IsoTime, Limit, NotFoundError, RequestContext, RouteTable
from theseus.workspace.events import find_event, get_event_page, mark_events_read
from theseus.workspace.model import EventKind, StoredEvent

routes = RouteTable()


class EventInfo(Struct):
    id: int
    agent: str
    event: EventKind
    key: str
    url: str
    """The start URL."""
    record: dict[str, Any] | None
    """The current fields; for `removed`, the last fields seen; for `failing`, the cause."""
    previous: dict[str, Any] | None
    at: str
    diff: list[dict[str, Any]] | UnsetType = UNSET
    """For a changed text: its hunks, each with `section`, `removed` and `added`."""
    suppressed: str | UnsetType = UNSET
    """Why the change was not reported."""
    summary: str | UnsetType = UNSET


class EventList(Struct):
    events: list[EventInfo]
    next: str | None
    """The URL of the next page."""


@routes("GET /api/events")
def list_events(
    ctx: RequestContext,
    agent: str | None = None,
    tag: str | None = None,
    key: str | None = None,
    kind: EventKind | None = None,
    since: IsoTime | None = None,
    until: IsoTime | None = None,
    unread: bool = False,
    everything: bool = False,
    suppressed: bool = False,
    before: Id | None = None,
    after: Id | None = None,
    limit: Limit = 100,
) -> EventList:
    """List events, newest first; with `after`, oldest first.

    To poll for events, pass the last id received as `after`, starting with 0. `everything` includes the
    changes that `where`, `alert_on` or `alert_if` did not report. `suppressed` lists only those that were
    classified as noise.
    """
    page = get_event_page(
        ctx.reader,
        limit,
        agents=resolve_agent_filter(ctx, agent=agent, tag=tag),
        key=key,
        kinds=[kind] if kind else None,
        since=parse_iso_time(since),
        until=parse_iso_time(until),
        unread=unread,
        everything=everything,
        suppressed=suppressed,
        before=before,
        after=after,
    )
    next_link = ctx.build_cursor_link(page.next_cursor, "before" if after is None else "after")
    return EventList([EventInfo(**event.to_public_dict()) for event in page.items], next_link)


@routes("GET /api/events/{id}")
def get_event(ctx: RequestContext, id: Id) -> EventInfo:
    """Return one event."""
    return EventInfo(**get_stored_event(ctx, id).to_public_dict())


@routes("POST /api/read")
def mark_read(ctx: RequestContext, agent: str | None = None, through: Id | None = None) -> OkResponse:
    """Mark the events of `agent`, or of all agents, as read, up to and including the id `through`."""
    if agent is not None:
        require_agent(ctx, agent)
    mark_events_read(ctx.reader, agent, through)
    return OkResponse()


def resolve_agent_filter(
    ctx: RequestContext, *, agent: str | None = None, tag: str | None = None
) -> Sequence[str] | None:
    """Return the names that `agent`, or else `tag`, selects. None means all agents."""
    if agent is not None:
        require_agent(ctx, agent)
        return [agent]
    return None if tag is None else ctx.service.registry.names_by_tag.get(tag, [])


def get_stored_event(ctx: RequestContext, event_id: int) -> StoredEvent:
    if event := find_event(ctx.reader, event_id):
        return event
    raise NotFoundError(f"there is no event {event_id}.")


def parse_iso_time(text: IsoTime | None) -> float | None:
    """Convert `text` to seconds since the epoch, assuming UTC if it has no time zone."""
    if text is None:
        return None
    try:
        parsed = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(
            f'"{text}" is not an ISO 8601 time. Use a form such as 2027-01-04 or 2027-01-04T09:00:00Z.'
        ) from None
    return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()
