"""Runs the agents that are due together."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import ExitStack

from theseus.agents.loader import Agent
from theseus.errors import TheseusError
from theseus.fetch import RequestCoalescer
from theseus.operators.bounded_calls import isolation_callback
from theseus.runner.agent_profiles import sync_profiles
from theseus.runner.agent_run import AgentRun, CheckBatch, get_host
from theseus.runner.commit import LOGIN_STATE_BLOB
from theseus.runner.host_queue import HostQueue
from theseus.runner.report import AgentRunResult
from theseus.runner.resources import SharedResources
from theseus.store import Store, StoreWriter
from theseus.store.model import RunSummary, StartUrlState

MAX_CONCURRENT_AGENTS = 256
MAX_FAILURES_IN_SUMMARY = 5
_HOST_PAUSES_SETTING = "host pauses"

ProgressCallback = Callable[[int], None]
BatchExecutor = Callable[[CheckBatch, ProgressCallback], Awaitable[AgentRunResult]]
"""Checks a batch's start URLs elsewhere, and calls the callback with each count of finished ones."""


class AgentRunner:
    def __init__(self, shared: SharedResources, writer: StoreWriter) -> None:
        self._shared = shared
        self._writer = writer

    async def run_agents(
        self,
        agents: Sequence[Agent],
        *,
        progress: Callable[[int, int], None] | None = None,
        finished: Callable[[RunSummary], None] | None = None,
        executor: BatchExecutor | None = None,
        serial: bool = False,
    ) -> list[AgentRunResult]:
        """Check every start URL of every agent once, in this process unless there is an `executor`."""
        shared, store = self._shared, self._writer.store
        batches, pauses = await shared.threads.call(_load_batches, store, agents)
        shared.fetcher.restore_pauses(pauses)
        for agent in agents:
            shared.fetcher.register_limits(agent.access)
        coalescer = create_coalescer(batches)
        finished_count, total_count = 0, sum(len(agent.start_urls) for agent in agents)

        def report_progress(count: int) -> None:
            nonlocal finished_count
            finished_count += count
            if progress:
                progress(finished_count, total_count)

        async def run_batch(batch: CheckBatch) -> AgentRunResult:
            if executor:
                result = await executor(batch, report_progress)
            else:
                result = await AgentRun(batch, shared, coalescer, report_progress, serial).run_checks()
            await self._store_summary(result, pauses)
            if finished:
                finished(result.run)
            return result

        if executor is None and len(batches) > 1:
            return await _run_per_host(batches, run_batch)
        # A cluster groups its batches and enforces the host limits itself.
        return await _gather_tasks([asyncio.create_task(run_batch(batch)) for batch in batches])

    async def _store_summary(self, result: AgentRunResult, stored_pauses: dict[str, float]) -> None:
        for url, cause in list(result.failures.items())[:MAX_FAILURES_IN_SUMMARY]:
            result.add_warning(f"Failed: {url}: {cause}")
        try:
            pauses = self._shared.fetcher.get_pauses() if result.run.failed else {}
            if not pauses.items() <= stored_pauses.items():
                stored_pauses.update(pauses)
                await self._writer.call(self._writer.store.set_setting, _HOST_PAUSES_SETTING, pauses)
            await self._writer.add_run(result.run)
        except TheseusError as error:
            # The checks are committed or counted as failed; only their summary is lost.
            result.add_warning(f"This run could not be recorded: {error}")


async def _run_per_host(
    batches: Sequence[CheckBatch], run_batch: Callable[[CheckBatch], Awaitable[AgentRunResult]]
) -> list[AgentRunResult]:
    """Run a bounded number of batches at a time. Sorting by URL lets those with one start page coalesce."""
    first_urls = sorted(
        (next(iter(batch.agent.start_urls.values())), index) for index, batch in enumerate(batches)
    )
    per_host = max(batch.agent.access.per_host or 4 for batch in batches)
    queue = HostQueue(((get_host(url) or str(index), index) for url, index in first_urls), per_host)
    semaphore = asyncio.Semaphore(MAX_CONCURRENT_AGENTS)
    tasks: dict[int, asyncio.Task[AgentRunResult]] = {}

    async def run_and_release(host: str, index: int) -> AgentRunResult:
        with ExitStack() as slots:
            slots.callback(queue.release_slot, host)
            slots.callback(semaphore.release)
            # An agent that waits for a worker process gives its slots to another.
            isolation_callback.set(slots.close)
            return await run_batch(batches[index])

    try:
        while queue:
            await semaphore.acquire()
            host, index = await queue.acquire_item()
            tasks[index] = asyncio.create_task(run_and_release(host, index))
    except asyncio.CancelledError:
        await _cancel_tasks(tasks.values())
        raise
    return await _gather_tasks([tasks[index] for index in range(len(batches))])


async def _gather_tasks(tasks: list[asyncio.Task[AgentRunResult]]) -> list[AgentRunResult]:
    try:
        return await asyncio.gather(*tasks)
    finally:
        await _cancel_tasks(tasks)


async def _cancel_tasks(tasks: Iterable[asyncio.Task[AgentRunResult]]) -> None:
    if unfinished := [task for task in tasks if task.cancel()]:
        await asyncio.wait(unfinished)


def create_coalescer(batches: Sequence[CheckBatch]) -> RequestCoalescer | None:
    """Return a coalescer through which agents with the same start request share their fetches."""
    if len(batches) < 2:
        return None
    return RequestCoalescer(
        batch.agent.build_request(start.url) for batch in batches for start in batch.start_states
    )


def _load_batches(store: Store, agents: Sequence[Agent]) -> tuple[list[CheckBatch], dict[str, float]]:
    """Return a batch for each agent, and the stored host pauses. Deletes start URLs that are gone."""
    agent_ids = sync_profiles(store, agents)
    states_by_agent = store.get_start_url_states(list(agent_ids.values()))
    batches = []
    for agent in agents:
        agent_id = agent_ids[agent.name]
        stored = states_by_agent[agent_id]
        if not stored.keys() <= agent.start_urls.keys():
            store.retain_start_urls(agent_id, agent.start_urls)
        states = [stored.get(url) or StartUrlState(url) for url in agent.start_urls]
        login_urls = [state.url for state in states if state.run_number] if agent.access.login else []
        sessions = {url: store.load_state_blob(agent_id, url, LOGIN_STATE_BLOB) for url in login_urls}
        batches.append(CheckBatch(agent, agent_id, states, sessions))
    return batches, store.get_setting(_HOST_PAUSES_SETTING) or {}
