"""The service: a scheduler, and the background tasks that synchronize it with the files and the store."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Self

from theseus.agents.loader import Agent
from theseus.errors import TheseusError
from theseus.runner.agent_profiles import resolve_paused_names
from theseus.runner.agent_run import get_host
from theseus.service.agent_registry import AgentRegistry
from theseus.service.scheduler import TICK_SECONDS, AgentScheduler
from theseus.store import ShardAssignment
from theseus.workspace.facade import AsyncWorkspace
from theseus.workspace.model import RunSummary
from theseus.workspace.retention import apply_retention

LEASE_SECONDS = 10.0
STALL_SECONDS = 30.0
SHUTDOWN_TIMEOUT_SECONDS = 3.0
"""How long running checks may continue after a shutdown request."""

log = logging.getLogger("theseus")


class Service:
    """Runs a workspace's agents on their schedules.

    `server_id` distinguishes this process from others that use the same store. It must be stable across
    restarts.
    """

    def __init__(self, workspace: AsyncWorkspace, server_id: str) -> None:
        self.workspace = workspace
        self.clock = workspace.clock
        self.registry = AgentRegistry(workspace.reader)
        self.scheduler = AgentScheduler(self._check_agents, self.clock)
        self.shard = ShardAssignment(server_id, (server_id,))
        self.totals = Counter[str]()
        """Since startup: runs, checked, failed, new, changed, removed, requests, edits, index_updates."""
        self._paused_names: set[str] = set()
        self._lease_renewed_at = self.clock.now()
        self._unassigned_names: set[str] = set()
        self._active_request_count = 0
        self._is_stopping = False
        self._assignment_lock = asyncio.Lock()

    @asynccontextmanager
    async def run(self) -> AsyncIterator[Self]:
        """Run the scheduler and the background tasks for the duration of the `async with` block."""
        await self.workspace.start()
        await self.renew_lease()
        await self.rescan_files()
        scheduler_task = asyncio.create_task(
            self._run_periodically("start due agents", self._start_due_agents, TICK_SECONDS)
        )
        tasks = [scheduler_task] + [
            asyncio.create_task(self._run_periodically(description, action, interval))
            for description, action, interval in (
                ("renew the lease", self.renew_lease, LEASE_SECONDS / 5),
                ("read the agent files", self.rescan_files, 1),
                ("deliver alerts", self.workspace.dispatcher.deliver_forever, 5),
                ("update the search index", self._index_new_versions, 3),
                ("prune old history", self._prune_history, 3600),
            )
        ]
        try:
            yield self
        finally:
            self._is_stopping = True
            scheduler_task.cancel()
            await self.scheduler.wait_until_idle(SHUTDOWN_TIMEOUT_SECONDS)
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            with suppress(TheseusError):  # A lease that is not released expires.
                await self.workspace.writer.call(self.workspace.store.leases.release, self.shard.holder)

    @property
    def activity_counters(self) -> tuple[int, ...]:
        """Changes whenever this process starts or ends a check, reloads a file or updates the index."""
        totals = self.totals
        return len(self.scheduler.running_names), totals["runs"], totals["edits"], totals["index_updates"]

    @contextmanager
    def track_request(self) -> Iterator[None]:
        """Mark an HTTP request as in progress, so that checks, which compete for the GIL, are postponed."""
        self._active_request_count += 1
        try:
            yield
        finally:
            self._active_request_count -= 1

    def get_stall_reason(self) -> str | None:
        """Return why no agent has been scheduled for `STALL_SECONDS`, or None if the service is healthy."""
        now = self.clock.now()
        if now - self.scheduler.last_tick_at > STALL_SECONDS:
            return "the scheduler has stalled"
        return "the store is not responding" if now - self._lease_renewed_at > STALL_SECONDS else None

    def list_agents(self, names: Iterable[str] | None = None) -> list[Agent]:
        """Return the agents in `names`, or all agents, omitting those that have no valid version."""
        entries = self.registry.entries
        selected = entries.values() if names is None else filter(None, map(entries.get, names))
        return [entry.agent for entry in selected if entry.agent]

    async def rescan_files(self) -> float:
        """Apply edits to the agent files. Returns a delay in seconds that limits scanning to 2% of a core."""

        def scan_and_measure() -> tuple[set[str], float]:
            start_time = time.thread_time()
            return self.registry.scan_files(), time.thread_time() - start_time

        edited_names, cpu_seconds = await asyncio.to_thread(scan_and_measure)
        await self._apply_edits(edited_names)
        return min(50 * cpu_seconds, 10)

    async def reload_file(self, path: Path) -> None:
        """Apply an edit to the agent file at `path` without waiting for the next scan."""
        await asyncio.to_thread(self.registry.load_files, [path])
        await self._apply_edits({path.stem})

    async def set_paused(self, names: Collection[str], paused: bool) -> None:
        await self.workspace.writer.call(self.workspace.store.agents.set_paused, names, paused)
        await self.renew_lease()

    async def renew_lease(self) -> None:
        """Renew this server's lease, and reassign agents if the servers or the paused agents changed."""
        store, writer = self.workspace.store, self.workspace.writer
        async with self._assignment_lock:
            shard = await writer.call(store.leases.renew, self.shard.holder, self.clock.now(), LEASE_SECONDS)
            paused_names = await writer.call(store.agents.get_paused_names)
            self._lease_renewed_at = self.clock.now()
            if shard != self.shard:
                log.info("servers sharing the work: %s", ", ".join(shard.holders))
                affected_names = set(self.registry.entries)
            else:
                affected_names = paused_names ^ self._paused_names
            await self._assign_agents(affected_names, shard, paused_names)

    async def _apply_edits(self, names: set[str]) -> None:
        """Update the host limits, schedules and destinations of the edited agents in `names`."""
        if not names:
            return
        self.totals["edits"] += 1
        for name in filter(self.scheduler.__contains__, names):
            self.workspace.fetcher.unregister_limits(name)
        agents = self.list_agents(names)
        for agent in agents:
            self.workspace.fetcher.register_limits(agent.access)
        async with self._assignment_lock:
            self._unassigned_names |= names
            await self._assign_agents((), self.shard, self._paused_names)
        self.workspace.dispatcher.wake({agent.name: agent.destinations for agent in agents})

    async def _assign_agents(
        self, names: Iterable[str], shard: ShardAssignment, paused_names: set[str]
    ) -> None:
        """Schedule the agents in `names` that are in `shard` and not paused, and unschedule the others."""
        names = {*names, *self._unassigned_names}
        if names and paused_names.difference(self.registry.entries):
            paused_names = await asyncio.to_thread(
                resolve_paused_names,
                self.workspace.store,
                self.list_agents(names),
                set(self.registry.entries),
            )
        # Sharding by host sends all requests to a host from one process, which enforces its limits.
        local_agents = [
            agent
            for agent in self.list_agents(names)
            if not agent.config.paused
            and agent.name not in paused_names
            and shard.owns_key(get_host(agent.urls[0]) or agent.name)
        ]
        local_names = [agent.name for agent in local_agents]
        get_start_times = self.workspace.store.agents.get_last_start_times
        start_times = await asyncio.to_thread(get_start_times, local_names) if local_names else {}
        self.scheduler.remove_agents(names.difference(local_names))
        self.scheduler.add_agents(local_agents, start_times)
        # Update these last, so that after a store error the next renewal repeats the assignment.
        self.shard, self._paused_names = shard, paused_names
        self._unassigned_names.clear()

    async def _start_due_agents(self) -> None:
        self.scheduler.start_due_agents(yield_to_requests=self._active_request_count > 0)

    async def _check_agents(self, agents: Sequence[Agent], on_finished: Callable[[RunSummary], None]) -> None:
        def record_run(run: RunSummary) -> None:
            on_finished(run)
            counts = {"new": run.new, "changed": run.changed, "removed": run.removed, "failed": run.failed}
            self.totals.update(counts, runs=1, checked=run.checked, requests=run.figures.get("requests", 0))
            if summary := ", ".join(f"{count} {label}" for label, count in counts.items() if count):
                log.info("%s: %s", run.agent, summary)
            self.workspace.dispatcher.wake()

        await self.workspace.check(*agents, deliver=False, finished=record_run)

    async def _index_new_versions(self) -> float:
        """Index new page versions. Returns a delay in seconds that leaves most of the CPU to checks."""
        start_time = time.monotonic()
        if await asyncio.to_thread(self.workspace.reader.search.count_unindexed):
            await self._sync_index()
        return min(5 * (time.monotonic() - start_time), 30)

    async def _sync_index(self) -> None:
        await asyncio.to_thread(self.workspace.reader.search.sync_pages, progress=self._raise_if_stopping)
        self.totals["index_updates"] += 1

    def _raise_if_stopping(self, *_: object) -> None:
        """A progress callback that aborts work on a thread at shutdown, since threads cannot be cancelled."""
        if self._is_stopping:
            raise asyncio.CancelledError

    async def _prune_history(self) -> None:
        if agents := [
            agent
            for agent in self.list_agents()
            if agent.retention_seconds is not None and agent.name in self.scheduler
        ]:
            await asyncio.to_thread(apply_retention, self.workspace.store, agents, self.clock.now())
            await self._sync_index()

    async def _run_periodically(
        self, description: str, action: Callable[[], Awaitable[float | None]], interval: float
    ) -> None:
        """Call `action` until cancelled, sleeping for `interval` or the longer delay that it returns.

        Errors do not end the loop. An error that repeats is logged once.
        """
        last_error_message = None
        while True:
            try:
                delay, last_error_message = await action() or 0, None
            except Exception as error:
                if str(error) != last_error_message:
                    is_unexpected = not isinstance(error, TheseusError | OSError)
                    log.error("could not %s: %s", description, error, exc_info=is_unexpected)
                delay, last_error_message = 0, str(error)
            await self.clock.sleep(max(interval, delay))
