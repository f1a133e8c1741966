"""Run a query and build its `Matches`. Processing is columnar; only the last step creates objects."""

from collections.abc import Container, Iterator
from math import inf
from typing import NamedTuple

import numpy as np

from theseus.errors import InputError
from theseus.index.arrays import Array, Ranges, compute_prefix_sums, expand_ranges
from theseus.index.history import join_by_location, join_by_values
from theseus.index.language.matching import compute_token_ranges, match_pattern
from theseus.index.language.pattern import QueryPattern
from theseus.index.language.tokens import slice_text
from theseus.index.lookup import IndexLookup
from theseus.index.matches import ExcerptPart, Match, Matches
from theseus.index.snapshot import IndexSnapshot

# Reading text takes a few hundred bytes of temporary memory per token.
_READ_BATCH_TOKENS = 1 << 18
# Overlapping matches with long Finds could otherwise return text quadratic in the document size.
MAX_TOKENS_RETURNED = 50_000_000


class SearchFilter(NamedTuple):
    sources: Container[str] | None = None
    since: float | None = None
    """Keep the matches that were in their document at or after this time."""
    until: float | None = None
    """Keep the matches that were in their document at or before this time."""


class _ResultRows(NamedTuple):
    """One row per result. Column 0 of `starts` and `ends` is the match's position; the rest, captures'."""

    starts: Array
    ends: Array
    first_versions: Array
    last_versions: Array

    def select_rows(self, selection: Array | slice) -> _ResultRows:
        return _ResultRows(*(column[selection] for column in self))


def search_snapshot(
    snapshot: IndexSnapshot,
    pattern: QueryPattern,
    search_filter: SearchFilter,
    limit: int | None,
    context: int | None,
) -> Matches:
    """Return the first `limit` matches of `pattern` that pass `search_filter`, with `context` tokens."""
    catalog = snapshot.catalog
    if not catalog.token_count:
        return Matches()
    lookup, group_rows = IndexLookup(snapshot, search_filter.sources), []
    for group in catalog.document_groups:
        lookup.document_range = group
        starts, ends = compute_token_ranges(pattern, match_pattern(pattern, lookup))
        versions = catalog.find_versions(starts[:, 0])
        rows = _ResultRows(starts, ends, versions, versions)
        group_rows.append(
            _join_across_versions(snapshot, rows) if catalog.has_history and len(starts) else rows
        )
    rows = (
        group_rows[0]
        if len(group_rows) == 1
        else _ResultRows(*map(np.concatenate, zip(*group_rows, strict=True)))
    )
    if search_filter.until is not None:
        rows = rows.select_rows(catalog.times[rows.first_versions] <= search_filter.until)
    if search_filter.since is not None:
        rows = rows.select_rows(catalog.replaced_at[rows.last_versions] > search_filter.since)
    total = len(rows.starts)
    if limit is not None:
        rows = rows.select_rows(slice(limit))
    return Matches(_build_matches(snapshot, rows, context) if len(rows.starts) else (), total)


def _join_across_versions(snapshot: IndexSnapshot, rows: _ResultRows) -> _ResultRows:
    versions = rows.last_versions
    intervals = join_by_location(snapshot.catalog, rows.starts[:, 0], rows.ends[:, 0], versions)
    rows = rows.select_rows(intervals.last_rows)
    final_rows, first_versions = join_by_values(
        snapshot.catalog, intervals, versions, _read_values(snapshot, rows)
    )
    return rows.select_rows(final_rows)._replace(first_versions=first_versions)


def _build_matches(snapshot: IndexSnapshot, rows: _ResultRows, context: int | None) -> Iterator[Match]:
    catalog = snapshot.catalog
    starts, ends = _to_character_ranges(snapshot, rows.starts, rows.ends)
    documents = catalog.version_documents[rows.last_versions]
    captures = [
        zip(*pair, strict=True) for pair in zip(starts.T[1:].tolist(), ends.T[1:].tolist(), strict=True)
    ]
    columns = [
        map(catalog.sources.__getitem__, catalog.document_sources[documents].tolist()),
        catalog.document_names[documents].tolist(),
        _read_values(snapshot, rows),
        starts[:, 0].tolist(),
        ends[:, 0].tolist(),
        zip(*captures, strict=True) if captures else [()] * len(starts),
        catalog.times[rows.first_versions].tolist(),
        catalog.times[rows.last_versions].tolist(),
        [None if time == inf else time for time in catalog.replaced_at[rows.last_versions].tolist()],
    ]
    if context is not None:
        columns.append(_build_excerpts(snapshot, rows, (starts, ends), context))
    return map(Match, *columns, strict=False)


def _to_character_ranges(snapshot: IndexSnapshot, start_positions: Array, end_positions: Array) -> Ranges:
    """Convert ranges of positions to ranges of characters within their versions."""
    positions = np.concatenate((start_positions, end_positions - 1), axis=1)
    extents, token_offsets = snapshot.catalog.locate_positions(positions.ravel())
    starts, ends = snapshot.token_store.get_spans(token_offsets)
    # The leading sentinel of a version is not part of its text.
    shifts = snapshot.catalog.shifts[extents] - 1
    starts = (starts + shifts).reshape(positions.shape)[:, : start_positions.shape[1]]
    ends = (ends + shifts).reshape(positions.shape)[:, start_positions.shape[1] :]
    return starts, np.maximum(starts, ends)


def _read_values(snapshot: IndexSnapshot, rows: _ResultRows) -> list[list[str]]:
    capture_count = rows.starts.shape[1] - 1
    if not capture_count:
        return [[] for _ in range(len(rows.starts))]
    texts = _read_texts(snapshot, rows.starts[:, 1:].ravel(), rows.ends[:, 1:].ravel())
    if capture_count == 1:
        return [[text] for text in texts]
    return [texts[start : start + capture_count] for start in range(0, len(texts), capture_count)]


def _read_texts(snapshot: IndexSnapshot, start_positions: Array, end_positions: Array) -> list[str]:
    """Return the text of each range of positions, from its first token's start to its last token's end."""
    lengths = end_positions - start_positions
    bounds = compute_prefix_sums(lengths)
    if bounds[-1] > MAX_TOKENS_RETURNED:
        raise InputError(
            f"the matches contain {bounds[-1]:,} tokens; the limit is {MAX_TOKENS_RETURNED:,}. "
            "Shorten the Finds, or add a word or a focus."
        )
    if bounds[-1] > _READ_BATCH_TOKENS and (half := len(start_positions) // 2):
        return _read_texts(snapshot, start_positions[:half], end_positions[:half]) + _read_texts(
            snapshot, start_positions[half:], end_positions[half:]
        )
    if not bounds[-1]:
        return [""] * len(start_positions)
    text, starts, ends = snapshot.token_store.read_text(
        snapshot.catalog.locate_positions(expand_ranges(start_positions, lengths))[1]
    )
    starts, ends = starts.take(bounds[:-1], mode="clip"), ends[bounds[1:] - 1]
    return slice_text(text, starts, np.where(lengths, ends, starts))


def _build_excerpts(
    snapshot: IndexSnapshot, rows: _ResultRows, offsets: Ranges, context: int
) -> Iterator[list[ExcerptPart]]:
    low, high = snapshot.catalog.get_text_bounds(rows.starts[:, 0])
    start_positions = np.maximum(rows.starts[:, 0] - context, low)
    end_positions = np.minimum(rows.ends[:, 0] + context, high)
    origins = _to_character_ranges(snapshot, start_positions[:, None], end_positions[:, None])[0]
    starts, ends = (offsets[0] - origins).tolist(), (offsets[1] - origins).tolist()
    return map(
        _split_excerpt, _read_texts(snapshot, start_positions, end_positions), starts, ends, strict=False
    )


def _split_excerpt(text: str, starts: list[int], ends: list[int]) -> list[ExcerptPart]:
    parts: list[ExcerptPart] = [(text[: starts[0]], "context")]
    offset = starts[0]
    for start, end in zip(starts[1:], ends[1:], strict=True):
        parts += [(text[offset:start], "match"), (text[start:end], "value")]
        offset = end
    parts += [(text[offset : ends[0]], "match"), (text[ends[0] :], "context")]
    return [part for part in parts if part[0]]
