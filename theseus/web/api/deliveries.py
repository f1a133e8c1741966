"""Endpoints for an agent's undelivered alerts, and for testing its destinations."""

from msgspec import Struct

from theseus.errors import TheseusError
from theseus.web.api.agents import OkResponse, get_runnable_agent, require_agent
from theseus.web.routing import RequestContext, RouteTable
from theseus.workspace.alerts import get_undelivered_by_agent, send_test_alerts
from theseus.workspace.model import format_optional_timestamp, format_timestamp

routes = RouteTable()


class DeliveryInfo(Struct):
    """The alerts that one destination has not accepted yet."""

    channel: str
    waiting: int
    refused: int
    since: str
    next_attempt: str | None
    cause: str | None


class DeliveryList(Struct):
    deliveries: list[DeliveryInfo]


@routes("GET /api/agents/{name}/deliveries")
def list_deliveries(ctx: RequestContext, name: str) -> DeliveryList:
    """List an agent's undelivered alerts, grouped by destination."""
    require_agent(ctx, name)
    return DeliveryList(
        [
            DeliveryInfo(
                channel=alerts.channel,
                waiting=alerts.waiting,
                refused=alerts.refused,
                since=format_timestamp(alerts.since),
                next_attempt=format_optional_timestamp(alerts.due),
                cause=alerts.cause,
            )
            for alerts in get_undelivered_by_agent(ctx.reader).get(name, ())
        ]
    )


@routes("POST /api/agents/{name}/deliveries/retry")
async def retry_deliveries(ctx: RequestContext, name: str) -> OkResponse:
    """Send the rejected alerts again."""
    await ctx.workspace.dispatcher.retry_alerts({name: get_runnable_agent(ctx, name).destinations})
    return OkResponse()


@routes("POST /api/agents/{name}/deliveries/discard")
async def discard_deliveries(ctx: RequestContext, name: str) -> OkResponse:
    """Discard the alerts that could not be delivered. Their events remain in the history."""
    await ctx.workspace.dispatcher.discard_alerts([name])
    return OkResponse()


@routes("POST /api/agents/{name}/deliveries/test")
async def test_deliveries(ctx: RequestContext, name: str) -> OkResponse:
    """Send a test alert to each of the agent's destinations."""
    for result in await send_test_alerts(ctx.reader, [get_runnable_agent(ctx, name)]):
        if result.error:
            raise TheseusError(f"{result.channel}: {result.error}")
    return OkResponse()
