"""The resources that all checks of a workspace share."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Protocol

from theseus.clock import Clock
from theseus.config.secrets import Secrets
from theseus.dataflow import ThreadPool
from theseus.fetch import Fetcher
from theseus.operators.resources import SearchIndex
from theseus.store import Store, StoreWriter


class WorkspaceAccess(Protocol):
    """The part of a workspace that checks use."""

    clock: Clock
    secrets: Secrets
    root: Path

    @property
    def store(self) -> Store: ...
    @property
    def find(self) -> Callable[..., Sequence[Any]]: ...


@dataclass(frozen=True, kw_only=True)
class SharedResources:
    workspace: WorkspaceAccess
    clock: Clock
    secrets: Secrets
    fetcher: Fetcher
    threads: ThreadPool
    writer: StoreWriter | None
    """None in a dry run, which neither reads nor writes the store."""

    @classmethod
    @asynccontextmanager
    async def open(
        cls, workspace: WorkspaceAccess, writer: StoreWriter | None
    ) -> AsyncIterator[SharedResources]:
        async with ThreadPool() as threads, Fetcher(workspace.clock) as fetcher:
            yield cls(
                workspace=workspace,
                clock=workspace.clock,
                secrets=workspace.secrets,
                fetcher=fetcher,
                threads=threads,
                writer=writer,
            )

    @property
    def store(self) -> Store:
        return self.workspace.store

    @cached_property
    def search_index(self) -> SearchIndex:
        return WorkspaceSearchIndex(self.workspace, self.threads)


class WorkspaceSearchIndex(SearchIndex):
    def __init__(self, workspace: WorkspaceAccess, threads: ThreadPool) -> None:
        self._workspace = workspace
        self._threads = threads

    async def find_matches(self, query: str, **filters: Any) -> Sequence[Any]:
        return await self._threads.call(partial(self._workspace.find, query, **filters))
