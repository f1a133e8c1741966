"""Search a workspace: every stored version of every page, and the indexed directories.

Checks never write to the index. A search first syncs it with the versions committed to the store.
"""

import math
import sys
from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from xxhash import xxh3_64_hexdigest

from theseus.errors import InputError, format_suggestion
from theseus.index import DirectoryUpdate, DocumentKey, Index, Match, Matches, Query, SearchFilter
from theseus.index.matches import ProgressCallback
from theseus.store.model import format_timestamp
from theseus.store.paths import STATE_DIRECTORY, get_default_store_path
from theseus.workspace.search_files import IndexedDirectories
from theseus.workspace.search_pages import (
    count_unindexed_versions,
    is_subset_of_store,
    is_synced_with_file,
    sync_page_index,
)
lazy from theseus.index.examples import QueryProposal, build_containment_query, propose_queries
lazy from theseus.store import Store

Time = float | datetime

_MAX_SAMPLES = 4
# Many matches share the times of a few versions.
_format_timestamp = lru_cache(format_timestamp)


class WorkspaceSearch:
    """Thread-safe search over one workspace. Cheap to create; reuse an instance to keep the index open.

    `get_store` returns the workspace's store, or None if it has none yet. With `is_default_store` (the SQLite
    file in the state directory), it is called only when the index is out of date.
    """

    def __init__(
        self, root: Path, get_store: Callable[[], Store | None], *, is_default_store: bool = False
    ) -> None:
        self._root = root
        self._get_store = get_store
        state_directory = root / STATE_DIRECTORY
        self._page_index = Index(state_directory / "index" / "pages") if is_default_store else None
        self._may_probe = is_default_store
        self.directories = IndexedDirectories(
            root, state_directory / "indexed-folders", Index(state_directory / "index" / "files")
        )

    def find(
        self,
        query: str | Query,
        *,
        agent: str | Collection[str] | None = None,
        since: Time | None = None,
        until: Time | None = None,
        limit: int | None = None,
        context: int | None = None,
        progress: ProgressCallback | None = None,
        wait: bool = True,
    ) -> Matches:
        """Return the matches in stored pages, then in indexed files; with `agent`, only in its pages.

        `since` and `until` keep the matches that were present at some time in that interval. With `context`,
        each match has an `excerpt` with that many tokens on both sides. `progress` is called while the index
        is synced. With `wait=False` it is not synced, and unindexed versions are omitted.

        Raises `InputError` for an invalid query, limit, context or interval, or an unknown agent.
        """
        query = Query(query) if isinstance(query, str) else query
        if (limit or 0) < 0 or (context or 0) < 0:
            raise InputError(f'"limit" and "context" must not be negative, got {limit} and {context}.')
        search_filter = SearchFilter(
            self._validate_agents(agent), _to_epoch_seconds(since), _to_epoch_seconds(until)
        )
        if (
            search_filter.since is not None
            and search_filter.until is not None
            and search_filter.since > search_filter.until
        ):
            raise InputError(
                f'"since" ({_format_timestamp(search_filter.since)}) is later than '
                f'"until" ({_format_timestamp(search_filter.until)}). Swap them.'
            )
        matches = Matches()
        for index in self._get_indexes(
            include_files=search_filter.sources is None, progress=progress, wait=wait
        ):
            index_matches = index.find(
                query, search_filter, limit=None if limit is None else limit - len(matches), context=context
            )
            matches += index_matches
            matches.total += index_matches.total
        return matches

    def index(
        self, *directories: str | Path, progress: ProgressCallback | None = None, rebuild: bool = False
    ) -> list[DirectoryUpdate]:
        """Index the changed files in `directories`; by default, in all indexed directories and pages."""
        updates = self.directories.update_directories(
            [Path(directory) for directory in directories], progress, rebuild=rebuild
        )
        if not directories:
            self.sync_pages(progress=progress, rebuild=rebuild)
        return updates

    def sync_pages(self, *, progress: ProgressCallback | None = None, rebuild: bool = False) -> None:
        """Index the page versions stored since the last sync, and purge the text of pruned versions."""
        if store := self._get_store():
            sync_page_index(self._get_page_index(store), store, progress, rebuild=rebuild, purge=True)

    def count_unindexed(self) -> int:
        """Return the number of stored versions that the next sync has to read."""
        store = self._get_store()
        return count_unindexed_versions(self._get_page_index(store), store) if store else 0

    def is_empty(self) -> bool:
        return not any(index.get_snapshot().catalog.token_count for index in self._get_indexes())

    def propose(self, values: Sequence[str], sample: str | None = None) -> list[QueryProposal]:
        """Return queries that capture `values` in the text `sample`, best first.

        Without `sample`, use the latest versions of a few documents that contain all `values`.
        """
        indexes = self._get_indexes()

        def search_indexes(query: Query, limit: int, context: int) -> Matches:
            results = [index.find(query, limit=limit, context=context) for index in indexes]
            return Matches(
                (match for matches in results for match in matches), sum(matches.total for matches in results)
            )

        return propose_queries(
            self._select_samples(values) if sample is None else [sample], values, search_indexes
        )

    def get_text(self, document: str, source: str | None = None) -> str | None:
        """Return the indexed text of the latest version of `document`, or None. Match offsets refer to it."""
        for index in self._get_indexes():
            for source_name in [source] if source else index.get_snapshot().catalog.sources:
                if (text := index.get_text(DocumentKey(source_name, document))) is not None:
                    return text
        return None

    def _select_samples(self, values: Sequence[str]) -> list[str]:
        current_matches = self.find(build_containment_query(values), since=sys.float_info.max)
        documents = list(dict.fromkeys((match.document, match.source) for match in current_matches))
        if not documents:
            raise InputError(
                f"no current page or indexed file contains all of {list(values)!r}. Name a sample."
            )
        # Adjacent documents tend to be similar, so the samples are evenly spaced.
        return [
            self.get_text(*document) or ""
            for document in documents[:: math.ceil(len(documents) / _MAX_SAMPLES)]
        ]

    def _get_indexes(
        self, *, include_files: bool = True, progress: ProgressCallback | None = None, wait: bool = True
    ) -> list[Index]:
        """Return the page index and the file index, omitting any that is unavailable."""
        indexes = []
        if page_index := self._probe_page_index():
            indexes.append(page_index)
        elif store := self._get_store():
            page_index = self._get_page_index(store)
            if wait:
                sync_page_index(page_index, store, progress)
            if wait or is_subset_of_store(page_index, store):
                indexes.append(page_index)
        if include_files and (index := self.directories.prepare_index(progress)):
            indexes.append(index)
        return indexes

    def _probe_page_index(self) -> Index | None:
        """Return the page index if a probe shows that it is up to date without opening the store."""
        if (
            self._may_probe
            and self._page_index
            and is_synced_with_file(self._page_index, get_default_store_path(self._root))
        ):
            return self._page_index
        # The caller now opens the store, and querying an open store is faster than probing.
        self._may_probe = False
        return None

    def _get_page_index(self, store: Store) -> Index:
        if self._page_index is None:
            # `--db` can select several stores for one workspace, so each has its own index. The default
            # store's index has no suffix, so it stays valid when the workspace is moved.
            is_default_store = store.path == get_default_store_path(self._root).resolve()
            suffix = (
                "" if is_default_store else "-" + xxh3_64_hexdigest(ascii((store.label, store.name)).encode())
            )
            self._page_index = Index(self._root / STATE_DIRECTORY / "index" / f"pages{suffix}")
        return self._page_index

    def _validate_agents(self, agent: str | Collection[str] | None) -> set[str] | None:
        """Return `agent` as a set of names, or None for all. Raises `InputError` for an unknown name."""
        if not agent:
            return None
        names = {agent} if isinstance(agent, str) else set(agent)
        if (page_index := self._probe_page_index()) and names.issubset(
            page_index.get_snapshot().catalog.sources
        ):
            return names
        stored_names = store.agents.list_names() if (store := self._get_store()) else []
        for name in sorted(names.difference(stored_names)):
            raise InputError(f'no agent named "{name}" has run here.{format_suggestion(name, stored_names)}')
        return names


def serialize_match(match: Match) -> dict[str, Any]:
    """Return `match` in the format shared by `--json` and the HTTP API."""
    return {
        "document": match.document,
        "values": match.values,
        "start": match.start,
        "end": match.end,
        "first_seen": _format_timestamp(match.first_seen),
        "last_seen": _format_timestamp(match.last_seen),
    }


def _to_epoch_seconds(time: Time | None) -> float | None:
    return time.timestamp() if isinstance(time, datetime) else time
