"""The public facade: `AsyncWorkspace`, and `Workspace` for code without an event loop."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from contextlib import AsyncExitStack, ExitStack
from functools import partial, wraps
from pathlib import Path
from typing import Any, Concatenate, Self

from theseus.agents.paths import find_agent_file, list_agent_files
from theseus.clock import Clock
from theseus.config.secrets import Secrets
from theseus.errors import InputError
from theseus.runner.agent_run import AgentRun, CheckBatch
from theseus.store.model import RunSummary
from theseus.store.public_event import Event
from theseus.workspace.reader import WorkspaceReader
lazy from theseus.agents.loader import Agent
lazy from theseus.dataflow.background_loop import BackgroundEventLoop
lazy from theseus.delivery import OutboxDispatcher
lazy from theseus.fetch import Fetcher
lazy from theseus.runner.agent_profiles import resolve_paused_names
lazy from theseus.runner.batch import AgentRunner, BatchExecutor
lazy from theseus.runner.report import AgentRunResult, RunReport
lazy from theseus.runner.resources import SharedResources
lazy from theseus.store import Store, StoreWriter
lazy from theseus.store.model import StartUrlState
lazy from theseus.workspace.alerts import load_destinations
lazy from theseus.workspace.history import HistoryResult, backfill_agent, backtest_agent
lazy from theseus.workspace.run_delivery import RunDelivery

PathArgument = str | os.PathLike[str]

log = logging.getLogger("theseus")


def _run_on_thread[**P, R](
    method: Callable[Concatenate[WorkspaceReader, P], R],
) -> Callable[Concatenate[AsyncWorkspace, P], Coroutine[Any, Any, R]]:
    @wraps(method)
    async def call(self: AsyncWorkspace, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return await asyncio.to_thread(method, self.reader, *args, **kwargs)

    return call


class AsyncWorkspace:
    """A directory of agents and their store. Use it with `async with`."""

    resources: SharedResources
    writer: StoreWriter
    dispatcher: OutboxDispatcher
    """These three attributes are set by `start`, which every check calls."""

    def __init__(
        self,
        root: PathArgument | WorkspaceReader = ".",
        db: PathArgument | None = None,
        *,
        clock: Clock | None = None,
        secrets: Secrets | None = None,
        name: str | None = None,
    ) -> None:
        self.reader = (
            root
            if isinstance(root, WorkspaceReader)
            else WorkspaceReader(root, db, clock=clock, secrets=secrets, name=name)
        )
        self.root, self.clock, self.secrets = self.reader.root, self.reader.clock, self.reader.secrets
        self.batch_executor: BatchExecutor | None = None
        """Runs the checks elsewhere. None runs them in this process."""
        self._exit_stack = AsyncExitStack()
        self._is_started = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self._exit_stack.aclose()
        finally:
            self._is_started = False
            self.reader.close()

    @property
    def store(self) -> Store:
        return self.reader.store

    @property
    def fetcher(self) -> Fetcher:
        return self.resources.fetcher

    async def start(self) -> None:
        """Open the store, the connection pool and the threads."""
        if self._is_started:
            return
        self.writer = await self._exit_stack.enter_async_context(StoreWriter(self.store))
        self.resources = await self._exit_stack.enter_async_context(
            SharedResources.open(self.reader, self.writer)
        )
        self.dispatcher = OutboxDispatcher(
            self.store, self.writer, self.secrets, self.clock, partial(load_destinations, self.reader)
        )
        self._is_started = True

    def load_agents(self, *agents: PathArgument | Agent) -> tuple[list[Agent], list[InputError]]:
        """Load `agents`, given by name, file or directory (default: all). Also return the load errors.

        A paused agent is left out unless it is named.
        """
        loader, loaded, errors = self.reader.create_loader(), dict[str, Agent](), list[InputError]()
        explicit_names = set[str]()
        for agent, is_explicit in self._expand_directories(agents or [self.root]):
            try:
                if not isinstance(agent, Agent):
                    agent = loader.load(
                        find_agent_file(self.root, Path(agent)) if is_explicit else Path(agent)
                    )
                _require_unique_name(agent, loaded)
                if is_explicit or not agent.config.paused:
                    loaded[agent.name] = agent
                if is_explicit:
                    explicit_names.add(agent.name)
            except InputError as error:
                errors.append(error)
        if loaded.keys() - explicit_names and (store := self.reader.get_existing_store()):
            for name in resolve_paused_names(store, list(loaded.values()), loaded) - explicit_names:
                loaded.pop(name, None)
        # An error in theseus.yaml is raised for every agent, but reported once.
        return list(loaded.values()), list({str(error): error for error in errors}.values())

    def _expand_directories(
        self, agents: Iterable[PathArgument | Agent]
    ) -> Iterator[tuple[PathArgument | Agent, bool]]:
        """Yield each agent, and whether it was named explicitly instead of found in a directory."""
        for agent in agents:
            if isinstance(agent, os.PathLike) and Path(agent).is_dir():
                store = self.reader.get_existing_store()
                paused = store.agents.get_paused_names() if store else set()
                yield from (
                    (path, False) for path in list_agent_files(Path(agent)) if path.stem not in paused
                )
            else:
                yield agent, True

    async def check(
        self,
        *agents: PathArgument | Agent,
        deliver: bool = True,
        progress: Callable[[int, int], None] | None = None,
        finished: Callable[[RunSummary], None] | None = None,
        serial: bool = False,
    ) -> RunReport:
        """Check agents once, and try every pending alert. A bad, failing or slow agent delays no other.

        `progress` is called with the finished and total counts of start URLs, and `finished` with each
        agent's summary.
        `serial` allows one firing at a time, to measure what the dataflow gains.
        """
        loaded, errors = self.load_agents(*agents)
        if not loaded and self.reader.get_existing_store() is None:
            return RunReport(errors=errors)
        await self.start()
        runner = AgentRunner(self.resources, self.writer)
        async with RunDelivery(self.dispatcher, loaded) as delivery:

            def handle_finished(summary: RunSummary) -> None:
                if deliver:
                    delivery.schedule_delivery()
                if finished:
                    finished(summary)

            outcomes = await runner.run_agents(
                loaded,
                progress=progress,
                finished=handle_finished,
                executor=self.batch_executor,
                serial=serial,
            )
            return RunReport(outcomes, errors, await delivery.deliver_remaining() if deliver else None)

    async def run(self, *agents: PathArgument | Agent) -> list[Event]:
        """Check agents once, or all of them, and return the events that this reported.

        An error in a file raises InputError before any request. A failed check or delivery is logged;
        `check` returns the details.
        """
        loaded, errors = self.load_agents(*agents)
        if errors:
            raise errors[0]
        report = await self.check(*(loaded or agents))
        for outcome in report.outcomes:
            for url, cause in outcome.failures.items():
                log.warning("%s: the check of %s failed: %s", outcome.run.agent, url, cause)
        for failure in report.delivery.problems if report.delivery else ():
            log.warning("could not deliver to %s: %s", failure.channel, failure.cause)
        return report.events

    async def preview(self, agent: PathArgument | Agent, *, limit: int | None = None) -> AgentRunResult:
        """Return what a first check would find at the first `limit` start URLs. Nothing is stored or sent."""
        if not isinstance(agent, Agent):
            agent = self.reader.create_loader().load(find_agent_file(self.root, Path(agent)))
        batch = CheckBatch(agent, 0, [StartUrlState(url) for url in agent.urls[:limit]])
        async with SharedResources.open(self.reader, None) as resources:
            resources.fetcher.register_limits(agent.access)
            return await AgentRun(batch, resources).run_checks()

    async def backtest(
        self, agent: PathArgument | Agent, source: PathArgument | None = None, *, page: str | None = None
    ) -> list[Event]:
        """Return the events that `agent` reports over its stored versions, or the snapshots at `source`.

        `page` names the file of the start page in a snapshot. Nothing is stored or sent.
        """
        return _report_history(await backtest_agent(self.reader, agent, source, page=page))

    async def backfill(
        self,
        agent: PathArgument | Agent,
        source: PathArgument,
        *,
        page: str | None = None,
        replace: bool = False,
    ) -> list[Event]:
        """Store the snapshots at `source` as the history of `agent`, and return their events.

        Only snapshots that are newer than the stored history are added, unless `replace` deletes that first.
        Nothing is sent.
        """
        return _report_history(await backfill_agent(self.reader, agent, source, page=page, replace=replace))

    export = _run_on_thread(WorkspaceReader.export)
    records = _run_on_thread(WorkspaceReader.records)
    events = _run_on_thread(WorkspaceReader.events)
    versions = _run_on_thread(WorkspaceReader.versions)
    diff = _run_on_thread(WorkspaceReader.diff)
    status = _run_on_thread(WorkspaceReader.status)
    find = _run_on_thread(WorkspaceReader.find)
    rename = _run_on_thread(WorkspaceReader.rename)
    index = _run_on_thread(WorkspaceReader.index)


def _report_history(result: HistoryResult) -> list[Event]:
    for failure in result.failures:
        log.warning("%s: the check of %s failed: %s", failure.label, failure.url, failure.cause)
    return [Event.from_stored(event) for event in result.list_reported_events()]


def _require_unique_name(agent: Agent, loaded: dict[str, Agent]) -> None:
    other = loaded.get(agent.name)
    if other and other.path.resolve() != agent.path.resolve():
        raise InputError(
            f"{other.path} has the same name, and they would share one history. Rename one.", file=agent.path
        )


def _make_blocking[**P, R](
    method: Callable[Concatenate[AsyncWorkspace, P], Awaitable[R]],
) -> Callable[Concatenate[Workspace, P], R]:
    @wraps(method)
    def call(self: Workspace, /, *args: P.args, **kwargs: P.kwargs) -> R:
        loop, async_workspace = self._get_async_workspace()
        return loop.run_coroutine(method(async_workspace, *args, **kwargs))

    return call


class Workspace(WorkspaceReader):
    """A directory of agents and their store. Use it in a `with` block, or `close` it."""

    _running: tuple[BackgroundEventLoop, AsyncWorkspace, ExitStack] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._running:
            (loop, async_workspace, stack), self._running = self._running, None
            with stack:
                loop.run_coroutine(async_workspace.__aexit__())
        super().close()

    def _get_async_workspace(self) -> tuple[BackgroundEventLoop, AsyncWorkspace]:
        if self._running is None:
            stack = ExitStack()
            self._running = stack.enter_context(BackgroundEventLoop()), AsyncWorkspace(self), stack
        return self._running[:2]

    run = _make_blocking(AsyncWorkspace.run)
    check = _make_blocking(AsyncWorkspace.check)
    preview = _make_blocking(AsyncWorkspace.preview)
    backtest = _make_blocking(AsyncWorkspace.backtest)
    backfill = _make_blocking(AsyncWorkspace.backfill)
