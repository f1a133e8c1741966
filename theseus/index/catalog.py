"""The catalog: the documents, their versions, and the extents of the token store that form each version.

A version shares extents with earlier ones, so unchanged text is stored once. A *token offset* locates a token
in the token store. A *position* locates it in the concatenation of all versions, so one token offset may
occur at many positions. Replacing the catalog file commits an update.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from theseus.index import arrayfile
from theseus.index.arrays import (
    EMPTY_ARRAY,
    Array,
    Ranges,
    compute_prefix_sums,
    expand_ranges,
    find_intervals,
    mark_run_starts,
    narrow_dtype,
)
from theseus.index.segments.token_store import TokenStore

CATALOG_FILE = "catalog"
CHECKPOINT_FILE = "progress"
"""The catalog of an unfinished update, from which the next update resumes. Readers ignore it."""

# Decompressing larger arrays would slow down opening the index.
_MAX_COMPRESSED_BYTES = 2 << 20
_POSITIONS_PER_GROUP = 1 << 25


class DocumentKey(NamedTuple):
    """Identifies a document by its `source` (an agent or directory) and `name` (a URL or path)."""

    source: str
    name: str


class CatalogContents(NamedTuple):
    """An editable, columnar form of the catalog, with one row per version and one row per extent."""

    keys: Sequence[DocumentKey] = ()
    documents: Array = EMPTY_ARRAY
    """Each version's index into `keys`. The versions of a document are in order."""
    times: Array = EMPTY_ARRAY
    labels: Array = EMPTY_ARRAY
    extent_counts: Array = EMPTY_ARRAY
    token_offsets: Array = EMPTY_ARRAY
    lengths: Array = EMPTY_ARRAY
    shifts: Array = EMPTY_ARRAY
    """Each extent's character offset in its version, minus its character offset in the token store."""

    def select_versions(self, versions: Array) -> CatalogContents:
        """Return the rows at the indexes `versions`, with their extents."""
        counts = self.extent_counts[versions]
        extents = expand_ranges(compute_prefix_sums(self.extent_counts)[versions], counts)
        return CatalogContents(
            keys=self.keys,
            documents=self.documents[versions],
            times=self.times[versions],
            labels=self.labels[versions],
            extent_counts=counts,
            token_offsets=self.token_offsets[extents],
            lengths=self.lengths[extents],
            shifts=self.shifts[extents],
        )

    def concatenate(self, other: CatalogContents) -> CatalogContents:
        """Return these rows followed by those of `other`, whose `keys` must start with `self.keys`."""
        return CatalogContents(other.keys, *map(np.concatenate, zip(self[1:], other[1:], strict=True)))

    def sort_by_key(self) -> CatalogContents:
        """Return the contents sorted by key, dropping keys that have no version."""
        used_documents = sorted(
            np.flatnonzero(np.bincount(self.documents)).tolist(), key=self.keys.__getitem__
        )
        ranks = np.zeros(len(self.keys), np.int64)
        ranks[used_documents] = np.arange(len(used_documents))
        documents = ranks[self.documents]
        ranked = self._replace(keys=[self.keys[document] for document in used_documents], documents=documents)
        return ranked.select_versions(documents.argsort(kind="stable"))


def write_catalog(
    path: Path, contents: CatalogContents, token_store: TokenStore, metadata: Mapping[str, Any]
) -> None:
    """Write a catalog file to `path`. `contents` must be sorted by `sort_by_key`."""
    sources = sorted({key.source for key in contents.keys})
    source_ids = {source: source_id for source_id, source in enumerate(sources)}
    names = "\0".join([key.name for key in contents.keys]).encode(errors="surrogatepass")
    positions, first_extents = (
        compute_prefix_sums(contents.lengths),
        compute_prefix_sums(contents.extent_counts),
    )
    storage_order = contents.token_offsets.argsort()
    extent_documents = contents.documents.repeat(contents.extent_counts)[storage_order]
    # The keys are part of the file format. "extents" holds the token offsets at which the document
    # changes, "extent_documents" those documents, and "seams" the extent boundaries.
    columns = {
        "first_versions": compute_prefix_sums(np.bincount(contents.documents)),
        "first_pieces": first_extents,
        "positions": positions,
        "addresses": contents.token_offsets,
        "shifts": contents.shifts,
        "extents": contents.token_offsets[storage_order][mark_run_starts(extent_documents)],
        "extent_documents": extent_documents[mark_run_starts(extent_documents)],
        "seams": _find_extent_boundaries(contents, first_extents),
    }
    max_value = max(
        token_store.character_count, *(int(abs(column).max(initial=0)) for column in columns.values())
    )
    arrays = {name: column.astype("<i4" if max_value < 2**30 else "<i8") for name, column in columns.items()}
    arrays |= {
        "names": np.frombuffer(names, np.uint8),
        "sources": narrow_dtype(np.array([source_ids[key.source] for key in contents.keys], np.int64)),
        "times": contents.times.astype(np.float64),
        "labels": contents.labels,
    }
    file_metadata = {
        "segments": [segment.file.path.name for segment in token_store.segments],
        "sources": sources,
        "notes": metadata,
    }
    compressed_names = [name for name, array in arrays.items() if array.nbytes <= _MAX_COMPRESSED_BYTES]
    arrayfile.write_arrays(path, file_metadata, arrays, compress=compressed_names)


def _find_extent_boundaries(contents: CatalogContents, first_extents: Array) -> Array:
    """Return the sorted token offsets at which any version jumps from one extent to another."""
    is_continuation = np.ones(len(contents.token_offsets), bool)
    is_continuation[first_extents[:-1]] = False
    ends = (contents.token_offsets + contents.lengths)[:-1]
    boundaries = np.sort(np.concatenate((contents.token_offsets[is_continuation], ends[is_continuation[1:]])))
    unique: Array = boundaries[mark_run_starts(boundaries)]
    return unique


class Catalog:
    """A read-only catalog file, with conversions between positions, token offsets and documents."""

    def __init__(self, path: Path) -> None:
        self.file = arrayfile.ArrayFile(path)
        self.segment_names: list[str] = self.file.metadata["segments"]
        self.sources: list[str] = self.file.metadata["sources"]
        self.metadata: dict[str, Any] = self.file.metadata["notes"]
        # NumPy would otherwise widen narrow integers on every indexing or search operation.
        self._arrays = arrays = {
            name: array.astype(np.int64, copy=False) if array.dtype.kind == "i" else array
            for name, array in self.file.arrays.items()
        }
        self.first_versions = arrays["first_versions"]
        self.document_sources = arrays["sources"]
        self.times = arrays["times"]
        self.labels = arrays["labels"]
        self.first_extents = arrays["first_pieces"]
        self.positions = arrays["positions"]
        self.token_offsets = arrays["addresses"]
        self.shifts = arrays["shifts"]
        self.extent_boundaries = arrays["seams"]
        self.has_history = len(self.times) > len(self.document_sources)
        self.token_count = int(self.positions[-1])

    def load_contents(self) -> CatalogContents:
        sources = map(self.sources.__getitem__, self.document_sources.tolist())
        keys = list(map(DocumentKey, sources, self.document_names, strict=False))
        return CatalogContents(
            keys=keys,
            documents=self.version_documents,
            times=self.times,
            labels=self.labels,
            extent_counts=np.diff(self.first_extents),
            token_offsets=self.token_offsets,
            lengths=np.diff(self.positions),
            shifts=self.shifts,
        )

    def get_latest_token_offsets(self, key: DocumentKey) -> Array | None:
        """Return the token offsets of the latest version of `key`, or None if it is not indexed."""
        for document in np.flatnonzero(self.document_names == key.name):
            if self.sources[self.document_sources[document]] == key.source:
                end = self.first_versions[document + 1]
                return self.locate_positions(np.arange(*self._version_positions[end - 1 : end + 1]))[1]
        return None

    def locate_positions(self, positions: Array) -> tuple[Array, Array]:
        """Return the extent index and the token offset of each of `positions`."""
        extents = find_intervals(self.positions, positions)
        return extents, positions + self._extent_deltas[extents]

    def find_documents(self, token_offsets: Array) -> Array:
        """Return the sorted ids of the documents that contain any of `token_offsets`."""
        documents = self._arrays["extent_documents"][find_intervals(self._arrays["extents"], token_offsets)]
        documents.sort()
        unique: Array = documents[mark_run_starts(documents)]
        return unique

    def find_positions(self, token_offsets: Array, documents: Array) -> Array:
        """Return the sorted positions in `documents` at which the sorted `token_offsets` occur."""
        first = self._document_extents[documents]
        extents = expand_ranges(first, self._document_extents[1:][documents] - first)
        deltas = self._extent_deltas[extents]
        low = token_offsets.searchsorted(self.token_offsets[extents])
        counts = token_offsets.searchsorted(self.positions[1:][extents] + deltas) - low
        positions: Array = token_offsets[expand_ranges(low, counts)] - deltas.repeat(counts)
        return positions

    def find_versions(self, positions: Array) -> Array:
        """Return the index of the version that contains each of `positions`."""
        return find_intervals(self._version_positions, positions)

    def get_text_bounds(self, positions: Array) -> Ranges:
        """Return the range of the version that contains each of `positions`, excluding its sentinels."""
        versions = self.find_versions(positions)
        return self._version_positions[versions] + 1, self._version_positions[versions + 1] - 1

    @cached_property
    def document_groups(self) -> list[range]:
        """Ranges of document ids, small enough that the matches in all their versions fit in memory."""
        starts = self.positions[self._document_extents[:-1]] // _POSITIONS_PER_GROUP * self.has_history
        return [
            range(*pair)
            for pair in pairwise([*np.flatnonzero(mark_run_starts(starts)).tolist(), len(starts)])
        ]

    @cached_property
    def version_documents(self) -> Array:
        """The document of each version."""
        return np.arange(len(self.document_sources)).repeat(np.diff(self.first_versions))

    @cached_property
    def replaced_at(self) -> Array:
        """For each version, the time of its document's next one, or infinity."""
        times = np.roll(self.times, -1)
        times[self.first_versions[1:] - 1] = np.inf
        return times

    @cached_property
    def document_names(self) -> Array:
        """The name of each document."""
        return np.array(str(self._arrays["names"].data, "utf-8", "surrogatepass").split("\0"), object)

    @cached_property
    def _extent_deltas(self) -> Array:
        """Each extent's token offset minus its position."""
        deltas: Array = self.token_offsets - self.positions[:-1]
        return deltas

    @cached_property
    def _version_positions(self) -> Array:
        positions: Array = self.positions[self.first_extents]
        return positions

    @cached_property
    def _document_extents(self) -> Array:
        extents: Array = self.first_extents[self.first_versions]
        return extents
