"""The pages for an agent's records, one record's history, and one event."""

from aiohttp import web

from theseus.agents.config import to_list
from theseus.changes.duplicates import get_public_key
from theseus.delivery.event_formatter import describe_event, get_changed_fields
from theseus.documents import diff_words
from theseus.formatting import collect_column_names
from theseus.web.api.agents import require_agent
from theseus.web.api.events import get_stored_event
from theseus.web.api.records import RecordInfo, list_records
from theseus.web.pages.charts import build_charts, build_charts_per_record, list_chart_events
from theseus.web.pages.layout import (
    DIFF_CONTEXT_WORDS,
    PAGE_SIZE,
    build_event_list_variables,
    render_agent_page,
    render_page,
)
from theseus.web.rendering import IDENTIFIER_FIELD_PATTERN, get_safe_link, is_quantity
from theseus.web.routing import Id, NotFoundError, Offset, RequestContext, RouteTable
from theseus.workspace.agent_editing import is_text_watch
from theseus.workspace.events import is_oldest_unread
from theseus.workspace.model import Fields, StoredEvent
from theseus.workspace.records import find_record

routes = RouteTable()

_MAX_FULL_DIFF_LENGTH = 1500
"""A shorter text fits on a screen, so its diff omits nothing."""
_MAX_INLINE_VALUE_LENGTH = 80
"""A longer value is shown as a word diff instead of "old → new"."""
_MAX_READABLE_ID_LENGTH = 12
_MAX_HUNKS = 500


@routes("GET /agents/{name}")
def show_records(
    ctx: RequestContext,
    name: str,
    q: str = "",
    sort: str | None = None,
    descending: bool = False,
    everything: bool = False,
    offset: Offset = 0,
) -> web.Response:
    record_list = list_records(
        ctx,
        name,
        q=q,
        sort=sort,
        descending=descending,
        everything=everything,
        offset=offset,
        limit=PAGE_SIZE,
    )
    rows = [record.fields for record in record_list.records]
    quantity_fields = {field for row in rows for field, value in row.items() if is_quantity(field, value)}
    events = list_chart_events(ctx, name) if quantity_fields else []
    records = [(name, record) for record in record_list.records]
    return render_agent_page(
        ctx,
        name,
        "agent_records.html",
        record_list=record_list,
        columns=_order_columns(rows),
        quantity_fields=quantity_fields,
        charts=build_charts_per_record(records, events, ctx.service.clock.now()),
        has_condition=any(agent.config.where for agent in ctx.service.list_agents([name])),
        offset=offset,
        page_size=PAGE_SIZE,
    )


@routes("GET /agents/{name}/record")
def show_record_history(
    ctx: RequestContext, name: str, key: str = "", url: str | None = None, before: Id | None = None
) -> web.Response:
    require_agent(ctx, name)
    event_list = build_event_list_variables(
        ctx, agents=[name], key=get_public_key(key), url=url, everything=True, before=before
    )
    current = _find_current_record(ctx, name, key, url)
    if current is None and not event_list["events"]:
        raise NotFoundError(f'"{name}" has no record with the key "{key}".')
    fields = current.fields if current else event_list["events"][0].record or {}
    # Use the same title that an alert about this record would have.
    sample_event = StoredEvent(
        agent=name, event="new", key=get_public_key(key), url=url or "", record=fields, previous=None, at=0
    )
    return render_agent_page(
        ctx,
        name,
        "agent_record.html",
        **event_list,
        current=current,
        fields=fields,
        charts=build_charts(
            current, list_chart_events(ctx, name, get_public_key(key), url), ctx.service.clock.now()
        ),
        subject=describe_event(sample_event).subject,
    )


@routes("GET /events/{id}")
def show_event(ctx: RequestContext, id: Id, whole: bool = False) -> web.Response:
    event = get_stored_event(ctx, id)
    changed_fields = get_changed_fields(event)
    diffs = {
        field: diff_words(old, new, None if whole or len(new) < _MAX_FULL_DIFF_LENGTH else DIFF_CONTEXT_WORDS)
        for field, (old, new) in changed_fields.items()
        if isinstance(old, str)
        and isinstance(new, str)
        and (field == "text" or len(new) > _MAX_INLINE_VALUE_LENGTH)
    }
    agents = list(ctx.service.list_agents([event.agent]))
    has_quantity = any(is_quantity(field, value) for field, value in (event.record or {}).items())
    chart_events = list_chart_events(ctx, event.agent, event.key, event.url) if has_quantity else []
    current = _find_current_record(ctx, event.agent, event.key, event.url)
    return render_page(
        ctx,
        "event.html",
        event=event,
        changed_fields=changed_fields,
        diffs=diffs,
        hunks=[
            (hunk, diff_words(hunk["removed"], hunk["added"], DIFF_CONTEXT_WORDS))
            for hunk in (event.diff or [])[:_MAX_HUNKS]
        ],
        overruled_rules=[rule for agent in agents for rule in to_list(agent.config.always_report)],
        charts=build_charts(current, chart_events, ctx.service.clock.now()),
        should_mark_read=is_oldest_unread(ctx.reader, event),
        show_full_text=whole,
        can_ignore_text=any(map(is_text_watch, agents)),
    )


def _order_columns(rows: list[Fields]) -> list[str]:
    """Return the non-empty fields of `rows`, with the title or name first, and links and long ids last."""
    values_by_field = {
        name: [row[name] for row in rows if row.get(name) not in (None, "")]
        for name in collect_column_names(rows)
    }

    def get_sort_key(name: str) -> int:
        if name.lower() in ("title", "name"):
            return -1
        sample = values_by_field[name][0]
        is_long_id = IDENTIFIER_FIELD_PATTERN.search(name) and len(str(sample)) > _MAX_READABLE_ID_LENGTH
        return 1 if get_safe_link(sample) or is_long_id else 0

    return sorted((name for name, values in values_by_field.items() if values), key=get_sort_key)


def _find_current_record(ctx: RequestContext, agent: str, key: str, url: str | None) -> RecordInfo | None:
    record = find_record(ctx.reader, agent, key, url)
    return RecordInfo.from_entry(record) if record else None
