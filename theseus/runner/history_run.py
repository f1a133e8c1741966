"""Runs an agent's checks over snapshots, each at the time of its snapshot."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from theseus.agents.loader import Agent
from theseus.clock import Clock
from theseus.dataflow import Failure, Record
from theseus.fetch import Page, Request
from theseus.operators.changes import ComparisonResult
from theseus.runner.agent_run import AgentRun, CheckBatch
from theseus.runner.check import Check, RebasingTransaction
from theseus.runner.offline_session import create_offline_session
from theseus.runner.resources import SharedResources
from theseus.runner.stored_check import StoredCheck
from theseus.store.model import Commit, StartUrlState, StoredEvent


class Snapshot(NamedTuple):
    """The pages of a site at one time."""

    time: float
    label: str
    """Names the snapshot in messages: a file, a commit or a version."""
    start_urls: Collection[str]
    """The start URLs that the snapshot has a page for."""
    find_page: Callable[[str, Request], Page]
    """Takes the start URL of a check and a request. Blocks, and raises FetchError if there is no page."""
    check_count: int = 1
    """How many consecutive checks saw these pages."""


class SnapshotFailure(NamedTuple):
    time: float
    label: str
    url: str
    cause: str


@dataclass
class HistoryResult:
    """What an agent did over a series of snapshots."""

    snapshot_count: int = 0
    skipped_count: int = 0
    """The snapshots that a backfill left out, because the stored history already covers their time."""
    events: list[StoredEvent] = field(default_factory=list)
    """Includes the events that were not reported."""
    failures: list[SnapshotFailure] = field(default_factory=list)
    check_count: int = 0
    notes: list[str] = field(default_factory=list)
    """The warnings of the last check, such as events that still await confirmation."""

    def list_reported_events(self) -> list[StoredEvent]:
        return [event for event in self.events if event.reported]


class _SnapshotClock(Clock):
    def __init__(self, time: float) -> None:
        self._time = time

    def now(self) -> float:
        return self._time

    async def sleep(self, seconds: float) -> None:
        pass


class _SnapshotTransaction(RebasingTransaction):
    """A dry run for everything outside the store, such as external databases, but with stored state."""

    async def read_table(self, name: str) -> list[Record]:
        return await self._shared.threads.call(self._shared.store.read_table, self._stored.agent_id, name)

    async def load_segments(self, hashes: Collection[bytes]) -> dict[bytes, bytes]:
        return await self._shared.threads.call(self._shared.store.load_segments, hashes)


class _SnapshotRun(AgentRun):
    def __init__(self, batch: CheckBatch, shared: SharedResources, snapshot: Snapshot) -> None:
        super().__init__(batch, shared)
        self._snapshot = snapshot
        self.events: list[StoredEvent] = []

    def _create_check(self, stored: StoredCheck) -> Check:
        async def find_page(request: Request) -> Page:
            return await self._shared.threads.call(self._snapshot.find_page, stored.start.url, request)

        session = create_offline_session(self._agent.access, find_page)
        check = Check(stored, session, transaction_class=_SnapshotTransaction)
        check.transaction.is_dry_run = True
        return check

    async def _build_commit(self, check: Check, ending: ComparisonResult | Failure | None) -> Commit | None:
        commit = await super()._build_commit(check, ending)
        if commit:
            self.events += [*commit.events, *self._convert_messages(commit)]
            commit.routes, commit.messages = (), []
        return commit

    def _convert_messages(self, commit: Commit) -> list[StoredEvent]:
        """Return the rows of a plan's Notify steps as events, once for all destinations."""
        messages = [message for message in commit.messages if message.kind == "message"]
        url = commit.source.url
        return [
            StoredEvent(
                agent=self._agent.name, event="new", key=url, url=url, record=row, previous=None, at=commit.at
            )
            for message in messages
            if message.destination == messages[0].destination
            for row in message.payload["rows"]
        ]


async def run_snapshots(
    agent: Agent,
    snapshots: Iterable[Snapshot],
    shared: SharedResources,
    on_progress: Callable[[int], None] | None = None,
) -> HistoryResult:
    """Check `agent` against each of `snapshots` in turn, and commit to the store of `shared`.

    No page is requested, and nothing enters the outbox.
    """
    threads, store, history = shared.threads, shared.store, HistoryResult()
    agent_id = (await threads.call(store.register_agents, [agent.name]))[agent.name]
    remaining = iter(snapshots)
    while snapshot := await threads.call(next, remaining, None):
        resources = replace(shared, clock=_SnapshotClock(snapshot.time))
        for _ in range(snapshot.check_count):
            states = (await threads.call(store.get_start_url_states, [agent_id]))[agent_id]
            starts = [states.get(url) or StartUrlState(url) for url in snapshot.start_urls]
            run = _SnapshotRun(CheckBatch(agent, agent_id, starts), resources, snapshot)
            result = await run.run_checks()
            history.events += run.events
            history.failures += [
                SnapshotFailure(snapshot.time, snapshot.label, *failure)
                for failure in result.failures.items()
            ]
            history.check_count += len(starts)
            history.notes = result.run.notes
        history.snapshot_count += 1
        if on_progress:
            on_progress(history.snapshot_count)
    return history
