"""The workspace-wide pages: the inbox, the agent list, search, and adding an agent."""

from itertools import islice
from typing import Literal

from aiohttp import web

from theseus.errors import InputError
from theseus.web.api.agents import describe_agents, list_agents
from theseus.web.api.events import resolve_agent_filter
from theseus.web.api.feeds import build_feed_path
from theseus.web.api.files import parse_unsaved_agent
from theseus.web.api.versions import find_matches
from theseus.web.pages.charts import build_price_charts
from theseus.web.pages.layout import PAGE_SIZE, build_event_list_variables, render_page
from theseus.web.routing import Id, Offset, RequestContext, RouteTable
from theseus.workspace.events import find_proposed_repair, get_last_event_id, get_unread_counts
from theseus.workspace.model import EventKind
from theseus.workspace.status import AgentFilter

routes = RouteTable()

_MAX_SIDEBAR_AGENTS = 12
_MAX_FAILING_AGENTS = 3
_MAX_TAGS = 30
_NEW_AGENT_TEXT = "url: https://example.org\n"


@routes("GET /")
def show_inbox(
    ctx: RequestContext,
    show: EventKind | Literal["unread", "suppressed"] | None = None,
    tag: str | None = None,
    before: Id | None = None,
) -> web.Response:
    # Read first, so that "Mark all as read" cannot cover an event that arrives during rendering.
    last_event_id = get_last_event_id(ctx.reader)
    event_list = build_event_list_variables(
        ctx,
        agents=resolve_agent_filter(ctx, tag=tag),
        kinds=None if show is None or show == "unread" or show == "suppressed" else [show],
        unread=show == "unread",
        suppressed=show == "suppressed",
        before=before,
    )
    failing_list = list_agents(ctx, only="failing", limit=_MAX_FAILING_AGENTS)
    return render_page(
        ctx,
        "inbox.html",
        **event_list,
        last_event_id=last_event_id,
        tags=_list_tags(ctx),
        failing_list=failing_list,
        repairable_names=[
            agent.name
            for agent in failing_list.agents
            if agent.state == "failing" and find_proposed_repair(ctx.reader, agent.name)
        ],
        sidebar_agents=describe_agents(ctx, _select_sidebar_names(ctx)),
        feed_path=build_feed_path(ctx, None),
    )


@routes("GET /agents")
def show_agents(
    ctx: RequestContext, q: str = "", tag: str = "", only: AgentFilter | None = None, offset: Offset = 0
) -> web.Response:
    agent_list = list_agents(ctx, q=q, tag=tag, only=only, offset=offset, limit=PAGE_SIZE)
    single_record_agents = ctx.service.list_agents(
        info.name for info in agent_list.agents if info.records == 1
    )
    price_agents = [
        agent.name for agent in single_record_agents if "price" in (agent.compiled.field_names or ())
    ]
    return render_page(
        ctx,
        "agents.html",
        agent_list=agent_list,
        prices=build_price_charts(ctx, price_agents),
        tags=_list_tags(ctx),
        offset=offset,
        page_size=PAGE_SIZE,
    )


@routes("GET /search")
def show_search(
    ctx: RequestContext, q: str = "", agent: str | None = None, offset: Offset = 0
) -> web.Response:
    match_list = error_message = None
    if q.strip():
        try:
            match_list = find_matches(ctx, q, agent, wait=False, offset=offset, limit=PAGE_SIZE)
        except InputError as error:
            error_message = str(error)
    return render_page(
        ctx,
        "search.html",
        match_list=match_list,
        error_message=error_message,
        agent_names=ctx.service.registry.entries.keys(),
        offset=offset,
        page_size=PAGE_SIZE,
    )


@routes("GET /add")
def show_picker(ctx: RequestContext, url: str = "") -> web.Response:
    # This labels the schedule option that writes no setting, so that the workspace's defaults apply.
    default_schedule = str(parse_unsaved_agent(ctx, _NEW_AGENT_TEXT).schedule) if url else ""
    return render_page(ctx, "add.html", url=url, default_schedule=default_schedule)


@routes("GET /new")
def show_new_agent_editor(ctx: RequestContext) -> web.Response:
    return render_page(ctx, "new.html", text=_NEW_AGENT_TEXT)


def _select_sidebar_names(ctx: RequestContext) -> list[str]:
    """Return the agents with the most unread events, padded with the first agents by name."""
    entries = ctx.service.registry.entries
    unread_names = [name for name in get_unread_counts(ctx.reader, _MAX_SIDEBAR_AGENTS) if name in entries]
    return list(dict.fromkeys([*unread_names, *islice(entries, _MAX_SIDEBAR_AGENTS)]))[:_MAX_SIDEBAR_AGENTS]


def _list_tags(ctx: RequestContext) -> list[str]:
    return sorted(ctx.service.registry.names_by_tag)[:_MAX_TAGS]
