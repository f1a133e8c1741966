"""The query methods of the public Python API. None of them sends a request."""

import os
from collections.abc import Collection
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from theseus.store.public_event import Event
from theseus.workspace.context import WorkspaceContext
from theseus.workspace.events import iter_events
from theseus.workspace.model import Fields, VersionMetadata
from theseus.workspace.records import iter_records
from theseus.workspace.versions import list_versions
lazy from theseus.index import DirectoryUpdate, Matches
lazy from theseus.workspace.export import export_history
lazy from theseus.workspace.renaming import rename_agent
lazy from theseus.workspace.search import WorkspaceSearch
lazy from theseus.workspace.status import AgentHealth, get_agent_health
lazy from theseus.workspace.version_diff import VersionDiff, diff_versions


class WorkspaceReader(WorkspaceContext):
    """Queries a workspace. Methods that take an agent raise InputError if there is no such agent."""

    def records(self, agent: str, *, everything: bool = False) -> list[Fields]:
        """Return the current records of `agent`.

        `everything` includes the records that `where` or a window excludes.
        """
        return list(iter_records(self, self.resolve_agent_name(agent), include_filtered=everything))

    def events(
        self,
        agent: str | None = None,
        *,
        key: str | None = None,
        kinds: Collection[str] | None = None,
        since: datetime | float | None = None,
        after: int | None = None,
        everything: bool = False,
        limit: int | None = None,
    ) -> list[Event]:
        """Return the reported events of `agent`, or of all agents, oldest first.

        `after` is an event id. `limit` keeps the newest events, or with `after` the oldest ones.
        `everything` includes the changes that the agent's conditions did not report.
        """
        events = iter_events(
            self,
            limit,
            agents=None if agent is None else [self.resolve_agent_name(agent)],
            key=key,
            kinds=kinds,
            since=since.timestamp() if isinstance(since, datetime) else since,
            after=after,
            everything=everything,
        )
        return [Event.from_stored(event) for event in events]

    def versions(self, agent: str, url: str | None = None) -> list[VersionMetadata]:
        """Return the stored versions of all pages of `agent`, or of its page at `url`, oldest first."""
        return list_versions(self, self.resolve_agent_name(agent), url)

    def diff(
        self,
        agent: str,
        old: int | None = None,
        new: int | None = None,
        *,
        url: str | None = None,
        context: int | None = None,
    ) -> VersionDiff:
        """Return a word diff of the versions with the ids `old` and `new`.

        They default to the last two versions of the page at `url`, or of the page that changed last.
        `context` limits the number of unchanged words around each change.
        """
        return diff_versions(self, self.resolve_agent_name(agent), old, new, url=url, context_words=context)

    def export(self, agent: str, output: str | os.PathLike[str], *, format: str) -> int:
        """Write the stored history of `agent` to the path `output`, as "git", "warc" or "csv".

        Returns the number of commits, page versions or rows.
        """
        return export_history(self, self.resolve_agent_name(agent), format, Path(output))

    def status(self, *agents: str) -> list[AgentHealth]:
        """Return the status of each of `agents`, or of all agents if none is given."""
        return get_agent_health(self, [self.resolve_agent_name(agent) for agent in agents])

    def rename(self, old: str, new: str) -> None:
        """Rename the agent `old` to `new`: its file, its history and its pending alerts."""
        rename_agent(self, old, new)

    @cached_property
    def search(self) -> WorkspaceSearch:
        return WorkspaceSearch(self.root, self.get_existing_store, is_default_store=self.db is None)

    def find(self, /, query: str, **filters: Any) -> Matches:
        """Match `query` against indexed files and every stored page version.

        `filters` may be `agent`, `since`, `until`, `limit` and `context`.
        """
        return self.search.find(query, **filters)

    def index(self, *directories: str | os.PathLike[str]) -> list[DirectoryUpdate]:
        """Add the files in `directories` to the search index, or update their entries."""
        return self.search.index(*map(Path, directories))
