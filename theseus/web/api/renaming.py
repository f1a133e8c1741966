"""The endpoint that renames an agent."""

import asyncio

from theseus.web.api.agents import OkResponse, get_registry_entry
from theseus.web.routing import RequestContext, RouteTable
from theseus.workspace import renaming

routes = RouteTable()


@routes("POST /api/agents/{name}/rename")
async def rename_agent(ctx: RequestContext, name: str, new_name: str) -> OkResponse:
    """Rename an agent's file, and keep its history and pending alerts."""
    async with ctx.state.file_lock:
        get_registry_entry(ctx, name)
        for path in await asyncio.to_thread(renaming.rename_agent, ctx.reader, name, new_name):
            await ctx.service.reload_file(path)
    return OkResponse()
