"""Atom feeds, with one entry per event."""

import re
from uuid import NAMESPACE_URL, uuid5

from aiohttp import web

from theseus.web.api.agents import require_agent
from theseus.web.rendering import build_agent_path, templates
from theseus.web.routing import Limit, RequestContext, RouteTable
from theseus.workspace.events import get_event_namespace, get_event_page
from theseus.workspace.model import format_timestamp

routes = RouteTable()

_ATOM_MEDIA_TYPE = "application/atom+xml"
_INVALID_XML_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@routes("GET /feed.atom", media_type=_ATOM_MEDIA_TYPE)
def get_workspace_feed(ctx: RequestContext, limit: Limit = 100) -> web.Response:
    """Return the latest events of all agents. The parameter `token` accepts this feed's token."""
    return _render_feed(ctx, None, limit)


@routes("GET /agents/{name}/feed.atom", media_type=_ATOM_MEDIA_TYPE)
def get_agent_feed(ctx: RequestContext, name: str, limit: Limit = 100) -> web.Response:
    """Return an agent's latest events. The parameter `token` accepts this feed's token."""
    require_agent(ctx, name)
    return _render_feed(ctx, name, limit)


def build_feed_path(ctx: RequestContext, agent: str | None) -> str:
    """Return the URL of the feed of `agent`, or of all agents, with a token that is valid only for it."""
    prefix = build_agent_path(agent) if agent else ""
    return f"{prefix}/feed.atom?token={ctx.state.credentials.get_feed_token(agent)}"


def _render_feed(ctx: RequestContext, agent: str | None, limit: int) -> web.Response:
    events = get_event_page(ctx.reader, limit, agents=[agent] if agent else None).items
    namespace = get_event_namespace(ctx.reader)
    text = templates.get_template("feed.xml").render(
        agent=agent,
        events=events,
        origin=ctx.origin,
        updated=format_timestamp(events[0].at if events else ctx.service.clock.now()),
        # The ids do not depend on the server's URL or token, so feed readers never show an entry twice.
        build_urn=lambda name: uuid5(NAMESPACE_URL, f"{namespace}/{name}").urn,
    )
    return web.Response(text=_INVALID_XML_CHARACTER.sub("\ufffd", text), content_type=_ATOM_MEDIA_TYPE)
