"""The JSON API. The dashboard's pages call the same functions."""

from functools import cache
from typing import Any

from aiohttp import web

from theseus.web.api import (
    agents,
    deliveries,
    events,
    feeds,
    files,
    history,
    monitoring,
    previews,
    records,
    renaming,
    versions,
)
from theseus.web.api.openapi import build_agent_schema, build_openapi_document
from theseus.web.middleware import revoke_request_session
from theseus.web.routing import RequestContext, RouteTable, make_json_response

routes = RouteTable()


@routes("GET /api/openapi.json")
def get_openapi_document(ctx: RequestContext) -> dict[str, Any]:
    """Return this OpenAPI document."""
    return _get_cached_document()


@cache
def _get_cached_document() -> dict[str, Any]:
    return build_openapi_document(ENDPOINTS)


@routes("GET /api/agent.schema.json")
def get_agent_schema(ctx: RequestContext) -> dict[str, Any]:
    """Return the JSON Schema of agent files, for editors."""
    return build_agent_schema()


@routes("POST /api/sign-out")
async def sign_out(ctx: RequestContext) -> web.Response:
    """Revoke the browser's session, and delete its cookie."""
    await revoke_request_session(ctx.request)
    response = make_json_response(agents.OkResponse())
    response.del_cookie(ctx.state.credentials.cookie_name)
    return response


_MODULES = (
    renaming,
    agents,
    deliveries,
    files,
    records,
    events,
    versions,
    history,
    previews,
    feeds,
    monitoring,
)
ENDPOINTS = [*(endpoint for module in _MODULES for endpoint in module.routes), *routes]
