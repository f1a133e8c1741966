"""Endpoints for agents: status, runs, and checking, pausing or resuming them."""

import os
from collections.abc import Sequence
from typing import Any, Literal

from aiohttp import web
from msgspec import Struct

from theseus.agents.loader import Agent
from theseus.dataflow.drawing import as_svg
from theseus.service.agent_registry import RegistryEntry
from theseus.web.routing import ConflictError, Id, Limit, NotFoundError, Offset, RequestContext, RouteTable
from theseus.workspace.model import RunSummary, format_optional_timestamp, format_timestamp
from theseus.workspace.runs import get_last_run_metrics, get_run_page
from theseus.workspace.status import (
    AgentFilter,
    AgentState,
    AgentStatus,
    find_matching_agents,
    get_agent_statuses,
    has_stored_state,
)

routes = RouteTable()


class RunInfo(Struct):
    id: int
    started: str
    seconds: float
    checked: int
    """The number of start URLs that were checked."""
    failed: int
    """The number of start URLs that failed."""
    records: int
    new: int
    changed: int
    removed: int
    notes: list[str]
    figures: dict[str, Any]
    """Metrics: timings per step, requests and reuse. They are stored only for an agent's latest runs."""

    @classmethod
    def from_run(cls, run: RunSummary) -> RunInfo:
        return cls(
            id=run.id,
            started=format_timestamp(run.started),
            seconds=round(run.seconds, 3),
            checked=run.checked,
            failed=run.failed,
            records=run.records,
            new=run.new,
            changed=run.changed,
            removed=run.removed,
            notes=run.notes,
            figures=run.figures,
        )


class AgentInfo(Struct):
    name: str
    title: str
    state: AgentState
    """`new` has never run, `overdue` has missed scheduled checks, `broken` has an invalid file, and
    `deleted` has history but no file."""
    problem: str | None
    url: str | None
    """The first start URL."""
    urls: int
    failing: int
    """The number of start URLs whose last check failed."""
    tags: list[str]
    schedule: str | None
    paused: bool
    checking: bool
    next_check: str | None
    """Null while the agent is paused or being checked, or if another server runs it."""
    last_run: RunInfo | None
    last_event: str | None
    records: int
    unread: int
    undelivered: int
    suppressed: int
    """How many stored changes were classified as noise."""


class AgentList(Struct):
    agents: list[AgentInfo]
    total: int
    next: str | None
    """The URL of the next page."""


class RunList(Struct):
    runs: list[RunInfo]
    next: str | None
    """The URL of the next page."""


class OkResponse(Struct):
    ok: bool = True


@routes("GET /api/agents")
def list_agents(
    ctx: RequestContext,
    q: str = "",
    tag: str = "",
    only: AgentFilter | None = None,
    offset: Offset = 0,
    limit: Limit = 100,
) -> AgentList:
    """List agents, ordered by name.

    `q` matches text in the name, title or first URL. `only=failing` includes agents with an invalid file.
    """
    entries = ctx.service.registry.entries
    names = list(ctx.service.registry.names_by_tag.get(tag, ()) if tag else entries)
    if only:
        matching_names = find_matching_agents(ctx.reader, only, entries)
        names = [name for name in names if name in matching_names]
    if search_text := q.strip().casefold():
        names = [name for name in names if search_text in _get_searchable_text(name, entries.get(name))]
    next_link = ctx.build_offset_link(offset + limit, len(names))
    return AgentList(describe_agents(ctx, names[offset : offset + limit]), len(names), next_link)


@routes("GET /api/agents/{name}")
def get_agent(ctx: RequestContext, name: str) -> AgentInfo:
    """Return the status of one agent."""
    require_agent(ctx, name)
    return describe_agents(ctx, [name])[0]


@routes("GET /api/agents/{name}/runs")
def list_runs(ctx: RequestContext, name: str, before: Id | None = None, limit: Limit = 100) -> RunList:
    """List an agent's latest runs, newest first."""
    require_agent(ctx, name)
    page = get_run_page(ctx.reader, name, before=before, limit=limit)
    return RunList([RunInfo.from_run(run) for run in page.items], ctx.build_cursor_link(page.next_cursor))


@routes("GET /api/agents/{name}/plan", media_type="image/svg+xml")
def draw_plan(ctx: RequestContext, name: str) -> web.Response:
    """Draw an agent's plan, annotated with the metrics of its last run."""
    svg = as_svg(get_runnable_agent(ctx, name).plan, get_last_run_metrics(ctx.reader, name))
    return web.Response(text=svg, content_type="image/svg+xml")


@routes("POST /api/agents/{name}/check", status=202)
async def check_agent(ctx: RequestContext, name: str) -> OkResponse:
    """Check an agent now, even if it is paused. If a check is running, another one follows it."""
    return await apply_action(ctx, "check", [name])


@routes("POST /api/agents/{name}/pause")
async def pause_agent(ctx: RequestContext, name: str) -> OkResponse:
    """Stop scheduling an agent."""
    return await apply_action(ctx, "pause", [name])


@routes("POST /api/agents/{name}/resume")
async def resume_agent(ctx: RequestContext, name: str) -> OkResponse:
    """Schedule a paused agent again."""
    return await apply_action(ctx, "resume", [name])


@routes("POST /api/actions")
async def apply_action(
    ctx: RequestContext, action: Literal["check", "pause", "resume"], names: list[str]
) -> OkResponse:
    """Check, pause or resume several agents."""
    agents = [get_runnable_agent(ctx, name) for name in names]
    if action == "check":
        ctx.service.scheduler.request_checks(agents)
        return OkResponse()
    for agent in agents:
        if action == "resume" and agent.config.paused:
            raise ConflictError(
                f'"{agent.name}" has "paused: true" in its settings. Remove that to resume it.'
            )
    await ctx.service.set_paused(names, action == "pause")
    return OkResponse()


def require_agent(ctx: RequestContext, name: str) -> None:
    """Raise NotFoundError unless the agent `name` has a file or stored history."""
    if name not in ctx.service.registry.entries and not has_stored_state(ctx.reader, name):
        raise NotFoundError(f'there is no agent "{name}".')


def get_registry_entry(ctx: RequestContext, name: str) -> RegistryEntry:
    """Return the registry entry of the agent `name`. Raises NotFoundError if it has no file."""
    if entry := ctx.service.registry.entries.get(name):
        return entry
    raise NotFoundError(f'there is no agent "{name}".')


def get_runnable_agent(ctx: RequestContext, name: str) -> Agent:
    """Return the last valid version of the agent `name`. Raises ConflictError if it has none."""
    if agent := get_registry_entry(ctx, name).agent:
        return agent
    raise ConflictError(f'the file of "{name}" is invalid. Correct it first.')


def describe_agents(ctx: RequestContext, names: Sequence[str]) -> list[AgentInfo]:
    """Return the status of each agent in `names`, combined with its settings and its schedule."""
    entries = ctx.service.registry.entries
    return [
        _build_agent_info(ctx, status, entries.get(status.name))
        for status in get_agent_statuses(ctx.reader, names, entries)
    ]


def _build_agent_info(ctx: RequestContext, status: AgentStatus, entry: RegistryEntry | None) -> AgentInfo:
    agent, scheduler, problem = entry.agent if entry else None, ctx.service.scheduler, status.problem
    if problem and status.state == "broken":
        # Show file paths relative to the workspace.
        problem = problem.replace(f"{ctx.workspace.root}{os.sep}", "")
    return AgentInfo(
        name=status.name,
        title=agent.config.title if agent else "",
        state=status.state,
        problem=problem,
        url=next(iter(agent.start_urls)) if agent else None,
        urls=status.urls,
        failing=status.failing,
        tags=agent.tags if agent else [],
        schedule=str(agent.schedule) if agent else None,
        paused=status.is_paused,
        checking=scheduler.is_busy(status.name),
        next_check=format_optional_timestamp(scheduler.get_due_time(status.name)),
        last_run=RunInfo.from_run(status.last_run) if status.last_run else None,
        last_event=format_optional_timestamp(status.last_event_at),
        records=status.records,
        unread=status.unread_count,
        undelivered=status.undelivered_count,
        suppressed=status.suppressed_count,
    )


def _get_searchable_text(name: str, entry: RegistryEntry | None) -> str:
    agent = entry and entry.agent
    return (f"{name} {agent.config.title} {next(iter(agent.start_urls))}" if agent else name).casefold()
