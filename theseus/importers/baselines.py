"""Take an agent's baseline from the last page that the other monitor fetched."""

import asyncio
import dataclasses
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from msgspec import structs

from theseus.agents.loader import Agent
from theseus.documents import Document
from theseus.errors import TheseusError
from theseus.fetch import Page, Request
from theseus.importers.agent_builder import ImportedPage
from theseus.runner.history_run import Snapshot, run_snapshots
from theseus.runner.offline_session import build_page, make_not_found_error
from theseus.runner.resources import SharedResources
from theseus.store import StoreWriter
from theseus.workspace.reader import WorkspaceReader

type Baseline = tuple[Agent, float, ImportedPage]
"""An agent, and the time and content of its start page."""


def can_read_page(agent: Agent, page: ImportedPage) -> bool:
    """Return whether `agent` watches only its start page, and finds records in `page`."""
    wrapper = agent.compiled.wrapper
    if wrapper is None or wrapper.next or len(agent.urls) > 1:
        return False
    try:
        return bool(wrapper.read(Document(page.read(), page.content_type, agent.urls[0])).records)
    except TheseusError:
        return False


def store_baselines(workspace: WorkspaceReader, baselines: Iterable[Baseline]) -> None:
    """Check each agent against its page, at that page's time. Nothing is requested or sent."""
    # The caller's thread may have a running event loop.
    with ThreadPoolExecutor(1) as executor:
        executor.submit(asyncio.run, _run_checks(workspace, baselines)).result()


async def _run_checks(workspace: WorkspaceReader, baselines: Iterable[Baseline]) -> None:
    async with StoreWriter(workspace.store) as writer, SharedResources.open(workspace, writer) as shared:
        for agent, timestamp, page in baselines:
            offline_agent = dataclasses.replace(
                agent, config=structs.replace(agent.config, language_model=None)
            )
            snapshot = Snapshot(timestamp, "import", agent.urls, partial(_find_page, agent, page))
            await run_snapshots(offline_agent, [snapshot], shared)


def _find_page(agent: Agent, page: ImportedPage, start_url: str, request: Request) -> Page:
    if request != agent.build_request(start_url):
        raise make_not_found_error(request)
    return build_page(request, page.content_type, page.read())
