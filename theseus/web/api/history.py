"""Endpoints that run an agent over past snapshots, and that export its history."""

import asyncio
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal
from urllib.parse import quote

from aiohttp import web
from msgspec import Struct

from theseus.web.api.agents import get_runnable_agent, require_agent
from theseus.web.api.files import parse_unsaved_agent
from theseus.web.routing import Limit, RequestContext, RouteTable
from theseus.workspace.git import run_git
from theseus.workspace.history import HistoryResult, backfill_agent, backtest_agent, resolve_inner_source
from theseus.workspace.model import format_timestamp

routes = RouteTable()

_MAX_FAILURES = 20
_EXPORT_FILES = {
    "git": (".bundle", "application/octet-stream"),
    "warc": (".warc.gz", "application/gzip"),
    "csv": (".csv", "text/csv; charset=utf-8"),
}


class SnapshotFailureInfo(Struct):
    at: str
    snapshot: str
    cause: str


class HistoryInfo(Struct):
    snapshots: int
    skipped: int
    """The number of snapshots that a backfill left out, because the stored history covers their time."""
    events: list[dict[str, Any]]
    """The last `limit` events, oldest first."""
    total: int
    """The number of events, of which `events` is the end."""
    failed: int
    failures: list[SnapshotFailureInfo]
    """The first 20 failed checks."""
    notes: list[str]

    @classmethod
    def from_result(cls, result: HistoryResult, limit: int, *, everything: bool = False) -> HistoryInfo:
        events = [event for event in result.events if event.reported or everything]
        return cls(
            snapshots=result.snapshot_count,
            skipped=result.skipped_count,
            events=[event.to_public_dict() for event in events[-limit:]],
            total=len(events),
            failed=len(result.failures),
            failures=[
                SnapshotFailureInfo(format_timestamp(failure.time), failure.label, failure.cause)
                for failure in result.failures[:_MAX_FAILURES]
            ],
            notes=result.notes,
        )


@routes("POST /api/agents/{name}/backtest")
async def run_backtest(
    ctx: RequestContext,
    name: str,
    text: str | None = None,
    source: str | None = None,
    page: str | None = None,
    everything: bool = False,
    limit: Limit = 1000,
) -> HistoryInfo:
    """Return the events that an agent gives for its stored versions. Nothing is stored or sent.

    `text` is an unsaved agent file to run instead. `source` is a directory of snapshots or a git history,
    relative to the workspace, and `page` the file of the start page in it.
    """
    await asyncio.to_thread(require_agent, ctx, name)
    if text is None:
        agent = get_runnable_agent(ctx, name)
    else:
        agent = await asyncio.to_thread(parse_unsaved_agent, ctx, text, name)
    if source is None:
        result = await backtest_agent(ctx.reader, agent, page=page, history_of=name)
    else:
        path = await asyncio.to_thread(resolve_inner_source, ctx.workspace.root, source, page)
        result = await backtest_agent(ctx.reader, agent, path, page=page)
    return HistoryInfo.from_result(result, limit, everything=everything)


@routes("POST /api/agents/{name}/backfill")
async def run_backfill(
    ctx: RequestContext,
    name: str,
    source: str,
    page: str | None = None,
    replace: bool = False,
    limit: Limit = 1000,
) -> HistoryInfo:
    """Store the snapshots at `source`, relative to the workspace, as an agent's history. Nothing is sent.

    `replace` deletes the stored history first.
    """
    agent = get_runnable_agent(ctx, name)
    path = await asyncio.to_thread(resolve_inner_source, ctx.workspace.root, source, page)
    result = await backfill_agent(ctx.reader, agent, path, page=page, replace=replace)
    return HistoryInfo.from_result(result, limit)


@routes("GET /api/agents/{name}/export", media_type="application/octet-stream")
async def download_history(
    ctx: RequestContext, name: str, format: Literal["git", "warc", "csv"]
) -> web.Response:
    """Download an agent's history: a git bundle of readable text, a WARC file, or every past value as CSV."""
    await asyncio.to_thread(require_agent, ctx, name)
    suffix, content_type = _EXPORT_FILES[format]
    disposition = f"attachment; filename*=UTF-8''{quote(name, safe='')}{suffix}"
    body = await asyncio.to_thread(_build_export, ctx, name, format, suffix)
    return web.Response(body=body, headers={"Content-Type": content_type, "Content-Disposition": disposition})


def _build_export(ctx: RequestContext, name: str, format: str, suffix: str) -> bytes:
    with TemporaryDirectory(prefix="theseus-export-") as directory:
        output, repository = Path(directory, f"history{suffix}"), Path(directory, "repository")
        ctx.reader.export(name, repository if format == "git" else output, format=format)
        if format == "git":
            run_git(repository, "bundle", "create", "--quiet", str(output), "HEAD", "main")
        return output.read_bytes()
