"""The template variables that several pages share."""

from typing import Any, Unpack

from aiohttp import web

from theseus.web.api.agents import get_agent
from theseus.web.api.feeds import build_feed_path
from theseus.web.api.files import find_repair_info
from theseus.web.api.monitoring import get_summary
from theseus.web.rendering import render_template
from theseus.web.routing import RequestContext
from theseus.workspace.events import get_event_page, select_unread_ids
from theseus.workspace.model import EventFilter

PAGE_SIZE = 50
DIFF_CONTEXT_WORDS = 40
"""The number of unchanged words that a diff shows on each side of a change."""


def render_page(ctx: RequestContext, template: str, /, **variables: Any) -> web.Response:
    """Render `template`, which extends base.html."""
    credentials = ctx.state.credentials
    base_variables = {
        "summary": get_summary(ctx),
        "csrf_token": credentials.get_csrf_token(ctx.request.cookies.get(credentials.cookie_name, "")),
        "build_link": ctx.build_link,
        "query": ctx.request.query,
    }
    return render_template(ctx.request, template, base_variables | variables)


def render_agent_page(ctx: RequestContext, name: str, template: str, /, **variables: Any) -> web.Response:
    """Render `template`, which extends agent.html, for the agent `name`."""
    agent = get_agent(ctx, name)
    repair = find_repair_info(ctx, name) if agent.state == "failing" else None
    feed_path = build_feed_path(ctx, name)
    runs_plan = any(loaded.config.plan for loaded in ctx.service.list_agents([name]))
    return render_page(
        ctx, template, agent=agent, repair=repair, runs_plan=runs_plan, feed_path=feed_path, **variables
    )


def build_event_list_variables(ctx: RequestContext, **event_filter: Unpack[EventFilter]) -> dict[str, Any]:
    """Return the variables of events.html for the first page of the events that match `event_filter`."""
    page = get_event_page(ctx.reader, PAGE_SIZE, **event_filter)
    return {
        "events": page.items,
        "unread_ids": select_unread_ids(ctx.reader, page.items),
        "next_link": ctx.build_cursor_link(page.next_cursor),
    }
