"""Dispatching checks to a cluster. A host is in one batch at a time, so its limits hold across workers."""

import asyncio
import logging
import os
from collections import Counter
from collections.abc import AsyncIterator, Coroutine, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

from networkx.utils import UnionFind

from theseus.cluster.batch import (
    StoreReference,
    bundle_agent_code,
    check_batch,
    check_store_access,
    pack_batch,
    run_uncommitted_checks,
)
from theseus.cluster.connection import ClusterClient, ClusterError, open_cluster
from theseus.errors import InputError, TheseusError
from theseus.fetch.urls import Origin, validate_url
from theseus.runner.agent_run import CheckBatch
from theseus.runner.batch import ProgressCallback
from theseus.runner.report import AgentRunResult
from theseus.runner.resources import SharedResources
from theseus.store import Store
from theseus.store.location import resolve_location
from theseus.store.model import RunSummary, StartUrlState
from theseus.workspace.facade import AsyncWorkspace

log = logging.getLogger("theseus")


@asynccontextmanager
async def use_cluster(workspace: AsyncWorkspace, address: str) -> AsyncIterator[None]:
    """Run the checks of `workspace` on the cluster at `address` within the block. Alerts are sent locally.

    Raises InputError if the store is not on PostgreSQL, and ClusterError if the cluster or a worker is
    unusable.
    """
    url = workspace.reader.db
    if url is None or isinstance(resolve_location(url), os.PathLike):
        raise InputError(
            "a cluster needs PostgreSQL, since workers on other machines cannot share a SQLite file."
            ' Move the store with "theseus copy-store postgresql://...", then give that URL as --db.'
        )
    dispatcher = ClusterDispatcher(await asyncio.to_thread(open_cluster, address), workspace, os.fspath(url))
    try:
        await workspace.start()
        await asyncio.to_thread(
            dispatcher.cluster.check_workers, check_store_access, dispatcher.store_reference
        )
        workspace.batch_executor = dispatcher.run_checks
        yield
    finally:
        workspace.batch_executor = None
        await dispatcher.close()


@dataclass(eq=False)
class _HostTask:
    """An agent's start URLs on one origin, or a custom plan with all the origins that it names."""

    pending_run: _PendingRun
    origins: frozenset[Origin]
    start_states: list[StartUrlState]

    @property
    def hosts(self) -> set[str]:
        return {origin.host for origin in self.origins}


@dataclass(eq=False)
class _PendingRun:
    """A call of `ClusterDispatcher.run_checks`. `future` resolves once all its start URLs are checked."""

    checks: CheckBatch
    report_progress: ProgressCallback
    result: AgentRunResult
    future: asyncio.Future[None]


class ClusterDispatcher:
    """Queues checks by host, and submits them to `cluster` in batches as their hosts become idle."""

    def __init__(self, cluster: ClusterClient, workspace: AsyncWorkspace, url: str) -> None:
        self.cluster = cluster
        self._workspace = workspace
        self._url = url
        self._queued: list[_HostTask] = []
        self._busy_hosts: set[str] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._last_logged_error = ""
        self._reconnect_task: asyncio.Task[None] | None = None

    @property
    def store_reference(self) -> StoreReference:
        return StoreReference(self._url, self._workspace.store.name, self._workspace.store.identity)

    async def close(self) -> None:
        self._queued.clear()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await asyncio.to_thread(self.cluster.close)

    async def run_checks(self, checks: CheckBatch, report_progress: ProgressCallback) -> AgentRunResult:
        start_time, loop = perf_counter(), asyncio.get_running_loop()
        result = AgentRunResult(RunSummary(checks.agent.name, self._workspace.clock.now(), 0.0))
        pending_run = _PendingRun(checks, report_progress, result, loop.create_future())
        self._queued += _split_by_host(pending_run)
        # Yield to the event loop, so that agents that are due together are queued before batching.
        await asyncio.sleep(0)
        self._dispatch_ready_tasks()
        await pending_run.future
        result.run.seconds = perf_counter() - start_time
        return result

    def _dispatch_ready_tasks(self) -> None:
        unfinished = [task for task in self._queued if not task.pending_run.future.done()]
        ready = [task for task in unfinished if self._busy_hosts.isdisjoint(task.hosts)]
        dispatched = set(ready)
        self._queued = [task for task in unfinished if task not in dispatched]
        for host_tasks in _partition_tasks(ready, self.cluster.worker_count):
            hosts = {host for host_task in host_tasks for host in host_task.hosts}
            self._busy_hosts |= hosts
            self._start_task(self._run_batch(host_tasks, hosts))

    def _start_task(self, coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _run_batch(self, host_tasks: Sequence[_HostTask], hosts: set[str]) -> None:
        states_by_run: dict[_PendingRun, list[StartUrlState]] = {}
        for host_task in host_tasks:
            states_by_run.setdefault(host_task.pending_run, []).extend(host_task.start_states)
        check_batches = [
            replace(pending_run.checks, start_states=start_states)
            for pending_run, start_states in states_by_run.items()
        ]
        try:
            results = await self._check_with_fallback(
                check_batches, {origin for host_task in host_tasks for origin in host_task.origins}
            )
        except Exception as error:  # Raised in the runs that await this batch.
            for pending_run in states_by_run:
                if not pending_run.future.done():
                    pending_run.future.set_exception(error)
        else:
            for pending_run, result in zip(states_by_run, results, strict=True):
                pending_run.result.merge(result)
                pending_run.report_progress(result.run.checked)
                if (
                    pending_run.result.run.checked == len(pending_run.checks.start_states)
                    and not pending_run.future.done()
                ):
                    pending_run.future.set_result(None)
        finally:
            self._busy_hosts -= hosts
        self._dispatch_ready_tasks()

    async def _check_with_fallback(
        self, check_batches: Sequence[CheckBatch], origins: set[Origin]
    ) -> list[AgentRunResult]:
        """Run `check_batches` on a worker, then run locally those that the worker could not."""
        resources = self._workspace.resources
        last_event_id = await resources.threads.call(resources.store.events.get_last_id)
        worker_results = await self._check_on_worker(check_batches, origins, resources)
        local_batches = [
            checks
            for checks, worker_result in zip(check_batches, worker_results, strict=True)
            if isinstance(worker_result, str)
        ]
        local_results = iter(await run_uncommitted_checks(local_batches, resources) if local_batches else ())
        results = [
            next(local_results) if isinstance(worker_result, str) else worker_result
            for worker_result in worker_results
        ]
        for result, worker_result in zip(results, worker_results, strict=True):
            if isinstance(worker_result, str):
                result.add_warning(f"Checked here instead of on the cluster: {worker_result}")
        await resources.threads.call(
            _update_results_from_store, results, check_batches, resources.store, last_event_id
        )
        return results

    async def _check_on_worker(
        self, check_batches: Sequence[CheckBatch], origins: set[Origin], resources: SharedResources
    ) -> Sequence[AgentRunResult | str]:
        """Return, for each of `check_batches`, its result or the reason why it did not run on a worker."""
        if self.cluster.connection_error and (self._reconnect_task is None or self._reconnect_task.done()):
            self._reconnect_task = self._start_task(self._reconnect())
        try:
            agents = [checks.agent for checks in check_batches]
            bundle = await resources.threads.call(bundle_agent_code, agents, self._workspace.root)
            batch = pack_batch(check_batches, origins, bundle, self.store_reference, resources)
            batch_result = await asyncio.wrap_future(self.cluster.submit(bundle, check_batch, batch))
        except TheseusError as error:
            if str(error) != self._last_logged_error:
                self._last_logged_error = str(error)
                log.warning("checking here instead of on the cluster: %s", error)
            return [str(error)] * len(check_batches)
        self._last_logged_error = ""
        resources.fetcher.restore_pauses(batch_result.pauses)
        return batch_result.results

    async def _reconnect(self) -> None:
        old_cluster = self.cluster
        try:
            self.cluster = await asyncio.to_thread(open_cluster, old_cluster.address)
        except ClusterError as error:
            log.warning("%s", error)
        else:
            await asyncio.to_thread(old_cluster.close)


def _split_by_host(pending_run: _PendingRun) -> list[_HostTask]:
    agent, start_states = pending_run.checks.agent, pending_run.checks.start_states
    if agent.config.plan:
        return [_HostTask(pending_run, frozenset(map(validate_url, agent.access.origins)), start_states)]
    states_by_origin: dict[Origin, list[StartUrlState]] = {}
    for state in start_states:
        states_by_origin.setdefault(validate_url(agent.start_urls[state.url]), []).append(state)
    return [
        _HostTask(pending_run, frozenset([origin]), states) for origin, states in states_by_origin.items()
    ]


def _partition_tasks(host_tasks: Sequence[_HostTask], worker_count: int) -> list[list[_HostTask]]:
    """Split `host_tasks` into `worker_count` batches of similar size, each host in one batch.

    Hosts that failed their last check are likely to time out, so they get separate batches.
    """
    components: UnionFind[_HostTask | str] = UnionFind()
    for host_task in host_tasks:
        components.union(host_task, *host_task.hosts)
    groups: dict[object, list[_HostTask]] = {}
    for host_task in host_tasks:
        groups.setdefault(components[host_task], []).append(host_task)
    batches: dict[tuple[bool, int], list[_HostTask]] = {}
    sizes: Counter[tuple[bool, int]] = Counter()
    for group in sorted(groups.values(), key=_count_start_urls, reverse=True):
        is_failing = all(state.failure_count for host_task in group for state in host_task.start_states)
        batch_key = min(((is_failing, index) for index in range(worker_count)), key=sizes.__getitem__)
        batches.setdefault(batch_key, []).extend(group)
        sizes[batch_key] += _count_start_urls(group)
    return list(batches.values())


def _count_start_urls(host_tasks: Sequence[_HostTask]) -> int:
    return sum(len(host_task.start_states) for host_task in host_tasks)


def _update_results_from_store(
    results: Sequence[AgentRunResult], check_batches: Sequence[CheckBatch], store: Store, last_event_id: int
) -> None:
    """Set the events, failures and counts of `results` from `store`, reading events after `last_event_id`.

    The store also has what a killed worker committed but never reported.
    """
    stored_states = store.get_start_url_states([checks.agent_id for checks in check_batches])
    results_by_url: dict[tuple[str, str], AgentRunResult] = {}
    for result, checks in zip(results, check_batches, strict=True):
        start_states = [stored_states[checks.agent_id].get(state.url, state) for state in checks.start_states]
        result.failures = {state.url: state.cause for state in start_states if state.cause} | result.failures
        run = result.run
        run.checked, run.failed = len(start_states), len(result.failures)
        run.records = sum(state.record_count for state in start_states)
        results_by_url |= {(checks.agent.name, state.url): result for state in start_states}
    for event in store.events.stream(after=last_event_id):
        if matching_result := results_by_url.get((event.agent, event.url)):
            matching_result.events.append(event)
    for result in results:
        kind_counts, run = Counter(event.event for event in result.events), result.run
        run.new, run.changed, run.removed = kind_counts["new"], kind_counts["changed"], kind_counts["removed"]
