"""Endpoints for an agent's current records."""

import io
from typing import Any
from urllib.parse import quote

from aiohttp import web
from msgspec import Struct

from theseus.formatting import write_csv
from theseus.web.api.agents import require_agent
from theseus.web.routing import Limit, Offset, RequestContext, RouteTable
from theseus.workspace.model import RecordEntry, format_timestamp
from theseus.workspace.records import get_record_page, iter_records

routes = RouteTable()


class RecordInfo(Struct):
    key: str
    url: str
    """The start URL from which the record was extracted."""
    fields: dict[str, Any]
    wanted: bool
    """True if the record passes `where` and is still within the agent's window."""
    first_seen: str
    last_changed: str

    @classmethod
    def from_entry(cls, record: RecordEntry) -> RecordInfo:
        return cls(
            key=record.key,
            url=record.url,
            fields=record.fields,
            wanted=record.matches_filter and record.present,
            first_seen=format_timestamp(record.first_seen),
            last_changed=format_timestamp(record.last_changed),
        )


class RecordList(Struct):
    records: list[RecordInfo]
    total: int
    next: str | None
    """The URL of the next page."""


@routes("GET /api/agents/{name}/records")
def list_records(
    ctx: RequestContext,
    name: str,
    q: str = "",
    sort: str | None = None,
    descending: bool = False,
    everything: bool = False,
    offset: Offset = 0,
    limit: Limit = 100,
) -> RecordList:
    """List current records in the order in which they were first seen, or sorted by the field `sort`.

    `q` matches text in any value. `everything` includes the records that `where` excludes. For a record's
    history, request /api/events with `agent`, `key` and `everything`.
    """
    require_agent(ctx, name)
    records, total_count = get_record_page(
        ctx.reader,
        name,
        search_text=q,
        sort_field=sort,
        descending=descending,
        include_filtered=everything,
        offset=offset,
        limit=limit,
    )
    next_link = ctx.build_offset_link(offset + limit, total_count)
    return RecordList([RecordInfo.from_entry(record) for record in records], total_count, next_link)


@routes("GET /api/agents/{name}/records.csv", media_type="text/csv")
def export_records(ctx: RequestContext, name: str, everything: bool = False) -> web.Response:
    """Return all current records as CSV."""
    require_agent(ctx, name)
    buffer = io.StringIO(newline="")
    write_csv(list(iter_records(ctx.reader, name, include_filtered=everything)), buffer)
    return web.Response(
        body=buffer.getvalue().encode("utf-8-sig"),
        content_type="text/csv",
        charset="utf-8",
        headers={"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}.csv"},
    )
