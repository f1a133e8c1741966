"""Update an index. Until `commit`, readers see no change and no existing file is modified."""

from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from theseus.index.arrays import compute_prefix_sums, expand_ranges, find_intervals
from theseus.index.catalog import CATALOG_FILE, CHECKPOINT_FILE, CatalogContents, DocumentKey, write_catalog
from theseus.index.language.tokens import SENTINEL, sanitize_text, slice_text
from theseus.index.merging import MAX_GARBAGE_RATIO, find_live_ranges, find_merge_start, merge_segments
from theseus.index.revision import Extent, Revision, build_revision, find_chunk_bounds
from theseus.index.segments.signatures import SignatureScheme
from theseus.index.segments.token_store import BuildLimits, TokenStore, TokenWriter
from theseus.index.snapshot import IndexSnapshot

# Once a document's extent lists outweigh its text at this rate, the text is stored again in one extent.
_CHARACTERS_PER_EXTENT = 4


class _PendingVersion(NamedTuple):
    document: int
    time: float
    label: int
    extents: list[Extent]


class _LatestRevision(NamedTuple):
    key: DocumentKey
    revision: Revision
    extents_since_full_copy: int


class IndexWriter:
    """Created by `Index.update`. Each version has a time and a label, an integer chosen by the caller."""

    def __init__(
        self, directory: Path, snapshot: IndexSnapshot | None, scheme: SignatureScheme, limits: BuildLimits
    ) -> None:
        self.metadata: dict[str, Any] = dict(snapshot.catalog.metadata) if snapshot else {}
        """Small JSON values that are committed with the changes."""
        self._directory, self._scheme, self._limits = directory, scheme, limits
        self._max_garbage_ratio = MAX_GARBAGE_RATIO
        self._reset_state(
            snapshot.catalog.load_contents() if snapshot else CatalogContents(),
            snapshot.token_store if snapshot else TokenStore([]),
        )

    def _reset_state(self, contents: CatalogContents, token_store: TokenStore) -> None:
        self._contents, self._token_store = contents, token_store
        self._first_extents = compute_prefix_sums(contents.extent_counts)
        self._is_retained = np.ones(len(contents.documents), bool)
        self._document_ids = {key: document for document, key in enumerate(contents.keys)}
        self._pending_versions: list[_PendingVersion] = []
        self._pending_keys: set[DocumentKey] = set()
        self._latest: _LatestRevision | None = None
        self._token_writer = TokenWriter(token_store, self._directory, self._scheme, self._limits)

    def get_labels(self, source: str) -> dict[str, int]:
        """Return the label of the last committed version of each document in `source`, by name."""
        contents = self._contents
        latest = dict(
            zip(
                contents.documents[self._is_retained].tolist(),
                contents.labels[self._is_retained].tolist(),
                strict=True,
            )
        )
        keys = contents.keys
        return {
            keys[document].name: label
            for document, label in latest.items()
            if keys[document].source == source
        }

    def put_document(self, key: DocumentKey, parts: Iterable[str], time: float, label: int) -> None:
        """Replace all versions of `key` with the concatenated `parts`. If `parts` raises, they are kept."""
        start = self._append_text(SENTINEL)
        try:
            for part in parts:
                self._append_text(sanitize_text(part))
        finally:
            self._append_text(SENTINEL)
        self.remove_document(key)
        self._queue_version(key, time, label, [Extent(start, self._token_writer.character_count - start)])

    def add_version(self, key: DocumentKey, text: str, time: float, label: int) -> None:
        """Append `text` as a version of `key`. Adding a document's versions consecutively is fastest."""
        if self._latest is None or self._latest.key != key:
            if key in self._pending_keys:
                self._flush_pending()
            self._latest = self._load_latest_revision(key)
        _, previous, extents_since_full_copy = self._latest
        if extents_since_full_copy * _CHARACTERS_PER_EXTENT > len(text):
            previous, extents_since_full_copy = Revision([], []), 0
        revision = build_revision(previous, SENTINEL + sanitize_text(text) + SENTINEL, self._append_text)
        extents = list(revision.iter_extents())
        self._latest = _LatestRevision(
            key, revision, extents_since_full_copy + len(extents) - 1 if len(extents) > 1 else 0
        )
        self._queue_version(key, time, label, extents)

    def remove_document(self, key: DocumentKey) -> None:
        """Remove `key` with all of its versions."""
        self._is_retained[self._find_stored_versions(key)] = False
        if key in self._pending_keys:
            self._pending_versions = [
                version for version in self._pending_versions if version.document != self._document_ids[key]
            ]
            self._pending_keys.remove(key)
        self._latest = None

    def retain_labels(self, labels: Sequence[int]) -> None:
        """Remove the versions from before this update whose label is not in `labels`."""
        self._is_retained &= np.isin(self._contents.labels, labels)

    def retain_sources(self, sources: Container[str]) -> None:
        """Remove the versions from before this update whose source is not in `sources`."""
        is_retained = np.array([key.source in sources for key in self._contents.keys], bool)
        self._is_retained &= is_retained[self._contents.documents]

    def clear(self) -> None:
        """Remove all documents and metadata."""
        self.metadata = {}
        self._reset_state(CatalogContents(), TokenStore([]))

    def request_purge(self) -> None:
        """Make `commit` rewrite every segment that still contains text of a removed version."""
        self._max_garbage_ratio = 0.0

    def is_checkpoint_due(self) -> bool:
        """Return whether about one segment of text has been added since the last checkpoint."""
        return (
            len(self._token_writer.segments) > len(self._token_store.segments)
            or self._token_writer.is_nearly_full()
        )

    def write_checkpoint(self) -> None:
        """Save progress so that the next writer can resume after a crash. Readers do not see it."""
        self._flush_pending()
        write_catalog(self._directory / CHECKPOINT_FILE, self._contents, self._token_store, self.metadata)

    def commit(self) -> None:
        """Publish all changes atomically, and delete unreferenced files."""
        self.write_checkpoint()
        (self._directory / CHECKPOINT_FILE).replace(self._directory / CATALOG_FILE)
        # Delete merged segments and the temporary files of interrupted updates.
        referenced_paths = {segment.file.path for segment in self._token_store.segments}
        for path in {*self._directory.glob("*.segment"), *self._directory.glob("*.draft")} - referenced_paths:
            # Windows cannot delete a file that a reader has mapped; a later commit retries.
            with suppress(PermissionError):
                path.unlink()

    def _flush_pending(self) -> None:
        """Write pending text to segments and pending versions to the contents, merging segments if due."""
        token_store = self._token_writer.finish()
        contents = self._contents.select_versions(np.flatnonzero(self._is_retained)).concatenate(
            self._build_pending_contents(token_store)
        )
        live_ranges = find_live_ranges(contents)
        if (
            merge_start := find_merge_start(token_store, live_ranges, self._limits, self._max_garbage_ratio)
        ) is not None:
            token_writer = TokenWriter(
                TokenStore(token_store.segments[:merge_start]), self._directory, self._scheme, self._limits
            )
            token_store, contents = merge_segments(token_store, live_ranges, contents, token_writer)
        self._reset_state(contents.sort_by_key(), token_store)

    def _append_text(self, text: str) -> int:
        offset = self._token_writer.character_count
        self._token_writer.append_text(text)
        return offset

    def _queue_version(self, key: DocumentKey, time: float, label: int, extents: list[Extent]) -> None:
        document = self._document_ids.setdefault(key, len(self._document_ids))
        self._pending_versions.append(_PendingVersion(document, time, label, extents))
        self._pending_keys.add(key)

    def _build_pending_contents(self, token_store: TokenStore) -> CatalogContents:
        """Return the pending versions, with their extents converted from characters to tokens."""
        extents = [
            value for version in self._pending_versions for extent in version.extents for value in extent
        ]
        offsets, lengths = np.array(extents, np.int64).reshape(-1, 2).T
        counts = np.array([len(version.extents) for version in self._pending_versions], np.int64)
        sums = compute_prefix_sums(lengths)[:-1]
        token_offsets = token_store.to_token_offsets(offsets)
        return CatalogContents(
            keys=list(self._document_ids),
            documents=np.array([version.document for version in self._pending_versions], np.int64),
            times=np.array([version.time for version in self._pending_versions], np.float64),
            labels=np.array([version.label for version in self._pending_versions], np.int64),
            extent_counts=counts,
            token_offsets=token_offsets,
            lengths=token_store.to_token_offsets(offsets + lengths) - token_offsets,
            shifts=sums - sums[compute_prefix_sums(counts)[:-1]].repeat(counts) - offsets,
        )

    def _find_stored_versions(self, key: DocumentKey) -> slice:
        document = self._document_ids.get(key)
        if document is None:
            return slice(0)
        return slice(*self._contents.documents.searchsorted((document, document + 1)))

    def _load_latest_revision(self, key: DocumentKey) -> _LatestRevision:
        contents, stored = self._contents, self._find_stored_versions(key)
        versions = np.flatnonzero(self._is_retained[stored]) + (stored.start or 0)
        if not len(versions):
            return _LatestRevision(key, Revision([], []), 0)
        extents = slice(*self._first_extents[versions[-1] : versions[-1] + 2])
        lengths = contents.lengths[extents]
        text, starts, _ = self._token_store.read_text(expand_ranges(contents.token_offsets[extents], lengths))
        bounds = find_chunk_bounds(text)
        shifts = contents.shifts[extents][
            find_intervals(starts[compute_prefix_sums(lengths)[:-1]], bounds[:-1])
        ]
        revision = Revision(slice_text(text, bounds[:-1], bounds[1:]), (bounds[:-1] - shifts).tolist())
        extra_extents = contents.extent_counts[versions] - 1
        return _LatestRevision(
            key, revision, int(extra_extents[np.flatnonzero(extra_extents == 0).max(initial=0) :].sum())
        )
