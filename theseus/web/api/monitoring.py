"""Endpoints that report on the service itself: the summary, the health check and Prometheus metrics."""

from aiohttp import web
from msgspec import Struct
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from theseus.service.metrics import ServiceCollector
from theseus.web.api.agents import OkResponse
from theseus.web.routing import RequestContext, RouteTable
from theseus.workspace.status import summarize_workspace

routes = RouteTable()

_PEER_REFRESH_SECONDS = 10


class SummaryInfo(Struct):
    agents: int
    unread: int
    failing: int
    """The number of agents whose state is `failing` or `broken`."""
    undelivered: int
    servers: list[str]
    """The ids of the servers that share the workspace."""
    revision: str
    """An opaque value that changes whenever the data in the API may have changed."""


@routes("GET /api/summary")
def get_summary(ctx: RequestContext) -> SummaryInfo:
    """Return the workspace's counts of agents, unread events, failing agents and undelivered alerts."""
    entries, servers = ctx.service.registry.entries, list(ctx.service.shard.holders)
    summary = summarize_workspace(ctx.reader, entries)
    # Another server's runs without events change none of the counters, so expire the revision periodically.
    time_bucket = ctx.service.clock.now() // _PEER_REFRESH_SECONDS if len(servers) > 1 else 0
    counters = summary.last_event_id, summary.unread_count, summary.undelivered_count, summary.paused_count
    return SummaryInfo(
        agents=len(entries),
        unread=summary.unread_count,
        failing=summary.failing_count,
        undelivered=summary.undelivered_count,
        servers=servers,
        revision=".".join(map(str, (*counters, *ctx.activity_counters, time_bucket))),
    )


@routes("GET /healthz")
async def check_health(ctx: RequestContext) -> OkResponse:
    """Return status 200 while agents are being scheduled, else 503. No token is required."""
    if stall_reason := ctx.service.get_stall_reason():
        raise web.HTTPServiceUnavailable(text=stall_reason)
    return OkResponse()


@routes("GET /metrics", media_type="text/plain")
def get_metrics(ctx: RequestContext) -> web.Response:
    """Return the service's metrics in the Prometheus text format."""
    body = generate_latest(ServiceCollector(ctx.service))
    return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})
