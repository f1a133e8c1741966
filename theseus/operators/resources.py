"""The resources through which operators reach the store, the search index and the run's summary.

These classes serve a plan that runs alone: it has no state, and its tables are empty. In a workspace, the
runner supplies subclasses.
"""

from collections.abc import AsyncIterator, Collection, Hashable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from theseus.changes.observation import Observation
from theseus.changes.rules import ChangeRules
from theseus.changes.state import ConfigHashes, PreviousState
from theseus.clock import Clock
from theseus.config.secrets import SecretMask, Secrets
from theseus.dataflow import Invocation, Lineage, Record, Resource
from theseus.errors import TheseusError
from theseus.store.model import DeliveryRoute, OutboxMessage, TableWrite


class CheckTransaction:
    """The stored data of one check. Reads see its initial state; writes commit together at its end."""

    config_hashes = ConfigHashes(0)
    mask = SecretMask({})
    is_dry_run = False
    """True under `theseus try`, when nothing outside the check may be changed."""

    def __init__(self, agent: str, url: str, start_time: float, secrets: Secrets) -> None:
        self.agent = agent
        self.url = url
        """The start URL, as it is stored and shown."""
        self.start_time = start_time
        self.secrets = secrets
        self._claimed_keys: set[Hashable] = set()

    @classmethod
    @asynccontextmanager
    async def for_run(
        cls, invocation: Resource[Invocation], clock: Resource[Clock]
    ) -> AsyncIterator[CheckTransaction]:
        yield CheckTransaction(invocation.plan.name, invocation.plan.name, clock.now(), Secrets(Path.cwd()))

    @property
    def routes(self) -> Sequence[DeliveryRoute]:
        """The destinations of the agent's alerts."""
        return ()

    def claim_key(self, key: Hashable) -> bool:
        """Return True the first time that any firing of this check claims `key`."""
        is_new = key not in self._claimed_keys
        self._claimed_keys.add(key)
        return is_new

    async def read_table(self, name: str) -> list[Record]:
        """Return the rows of the agent's table `name`."""
        return []

    def write_table(self, write: TableWrite) -> None:
        raise _make_workspace_error("An agent's own table")

    def enqueue_message(self, message: OutboxMessage) -> None:
        """Add a notification or an action's request to the outbox."""
        raise _make_workspace_error("The outbox")

    async def load_state(self, name: str) -> bytes | None:
        """Return what the last check of this start URL saved under `name`."""
        return None

    def save_state(self, name: str, state: bytes | None) -> None:
        """Save `state` for the next check, or delete it if None. A name that no step uses is deleted too."""

    async def load_segments(self, hashes: Collection[bytes]) -> dict[bytes, bytes]:
        """Return the cached extraction results for those of the content `hashes` that have one."""
        return {}

    def save_segments(self, segments: dict[bytes, bytes]) -> None:
        """Cache extraction results. They are costly, so they are committed even if the check fails."""

    async def load_previous_state(self) -> PreviousState:
        """Return the records and the comparison state that the last check left."""
        raise _make_workspace_error("Comparing with the last check")

    async def load_comparison_base(self, observation: Observation, rules: ChangeRules) -> PreviousState:
        """Return the previous state as the present extraction rules would have left it."""
        return await self.load_previous_state()

    def is_up_to_date(self, observation_hash: int) -> bool:
        """Return whether the last comparison had this input, and left no work that is due by now."""
        return False


class CheckLog:
    """Collects warnings and metrics for the summary of a run."""

    def __init__(self) -> None:
        self.warnings: list[str] = []
        self.metrics: dict[str, Any] = {}
        self.incomplete_cause: str | None = None
        """If set, the check commits but counts as failed."""

    @classmethod
    @asynccontextmanager
    async def for_run(cls) -> AsyncIterator[CheckLog]:
        yield cls()

    def reject_invalid_input(self, lineage: Lineage, effect: str) -> bool:
        """Return True, and mark the check incomplete, if `effect` would rest on rows that may be wrong."""
        reason = lineage.describe_invalid_input()
        if reason and not self.incomplete_cause:
            self.incomplete_cause = f"incomplete: {effect} was skipped, because {reason}"
        return reason is not None

    def add_warning(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)


class SearchIndex:
    """Pattern queries over the workspace's stored pages and indexed files."""

    @classmethod
    @asynccontextmanager
    async def for_run(cls) -> AsyncIterator[SearchIndex]:
        yield SearchIndex()

    async def find_matches(self, query: str, **filters: Any) -> Sequence[Any]:
        """Return the matches of `query`. `filters` are those of `Workspace.find`."""
        raise _make_workspace_error("Searching stored pages")


def _make_workspace_error(feature: str) -> TheseusError:
    return TheseusError(f'{feature} needs a workspace. Run this plan from an agent file, with "plan:".')
