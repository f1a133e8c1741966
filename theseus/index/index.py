"""An index in a directory, with any number of readers and one writer at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

lazy from filelock import FileLock, Timeout

from theseus.index.arrayfile import CorruptIndexError
from theseus.index.catalog import CATALOG_FILE, CHECKPOINT_FILE, Catalog, DocumentKey
from theseus.index.language.query import Query
from theseus.index.language.tokens import SENTINEL
from theseus.index.matches import Matches
from theseus.index.results import SearchFilter, search_snapshot
from theseus.index.segments.signatures import SignatureScheme
from theseus.index.segments.token_store import BuildLimits
from theseus.index.snapshot import IndexSnapshot
from theseus.index.writer import IndexWriter

_LOCK_FILE = "lock"


class Index:
    """Documents and their versions, searchable by pattern. Safe to share between threads and processes."""

    def __init__(
        self,
        directory: Path,
        scheme: SignatureScheme = SignatureScheme(),  # noqa: B008
        limits: BuildLimits = BuildLimits(),  # noqa: B008
    ) -> None:
        self.directory = directory
        self._scheme, self._limits = scheme, limits
        self._snapshot: IndexSnapshot | None = None

    def find(
        self,
        query: Query | str,
        search_filter: SearchFilter = SearchFilter(),  # noqa: B008
        *,
        limit: int | None = None,
        context: int | None = None,
    ) -> Matches:
        """Return the committed matches of `query`, each with `context` tokens on both sides if that is given.

        Raises `CorruptIndexError` if the index is missing or corrupt; the next update then starts empty.
        """
        query = Query(query) if isinstance(query, str) else query
        return search_snapshot(self.get_snapshot(), query.pattern, search_filter, limit, context)

    def get_text(self, key: DocumentKey) -> str | None:
        """Return the text of the latest version of `key`, or None if it is not indexed."""
        snapshot = self.get_snapshot()
        token_offsets = snapshot.catalog.get_latest_token_offsets(key)
        return (
            None
            if token_offsets is None
            else snapshot.token_store.read_text(token_offsets)[0].strip(SENTINEL)
        )

    def get_metadata(self) -> dict[str, Any] | None:
        """Return the metadata of the last update, or None if the index is missing or corrupt."""
        snapshot = self._get_valid_snapshot()
        return snapshot.catalog.metadata if snapshot else None

    @contextmanager
    def update(self) -> Iterator[IndexWriter]:
        """Acquire the write lock, yield a writer, and commit unless the block raises."""
        # The index may contain private pages, and `mkdir(parents=True)` applies `mode` to the leaf only.
        for directory in reversed(
            [path for path in (self.directory, *self.directory.parents) if not path.exists()]
        ):
            directory.mkdir(mode=0o700, exist_ok=True)
        with FileLock(self.directory / _LOCK_FILE):
            writer = IndexWriter(self.directory, self._load_checkpoint(), self._scheme, self._limits)
            yield writer
            writer.commit()

    def is_being_updated(self) -> bool:
        try:
            with FileLock(self.directory / _LOCK_FILE, blocking=False):
                return False
        except Timeout:
            return True

    def get_snapshot(self) -> IndexSnapshot:
        """Return the last committed snapshot. Raises `CorruptIndexError` if it cannot be opened."""
        snapshot = self._snapshot
        while snapshot is None or not snapshot.is_current():
            catalog = Catalog(self.directory / CATALOG_FILE)
            try:
                self._snapshot = snapshot = IndexSnapshot(catalog, snapshot)
                break
            except CorruptIndexError:
                # If the catalog was replaced, a writer has merged one of its segments: retry.
                if catalog.file.is_current():
                    raise
        return snapshot

    def _load_checkpoint(self) -> IndexSnapshot | None:
        """Return the checkpoint of an interrupted update if there is one, or else the committed snapshot."""
        committed = self._get_valid_snapshot()
        try:
            return IndexSnapshot(Catalog(self.directory / CHECKPOINT_FILE), committed)
        except CorruptIndexError:
            return committed

    def _get_valid_snapshot(self) -> IndexSnapshot | None:
        try:
            return self.get_snapshot()
        except CorruptIndexError:
            return None
