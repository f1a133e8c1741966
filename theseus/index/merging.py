"""Merge the newest segments, dropping the text that no version references."""

import numpy as np

from theseus.index.arrays import (
    Array,
    Ranges,
    compute_prefix_sums,
    expand_ranges_in_chunks,
    find_intervals,
    merge_ranges,
)
from theseus.index.catalog import CatalogContents
from theseus.index.segments.token_store import BuildLimits, TokenStore, TokenWriter

# Segments are rewritten once this fraction of their tokens is unreferenced.
MAX_GARBAGE_RATIO = 0.15


def find_live_ranges(contents: CatalogContents) -> Ranges:
    """Return the disjoint ranges of token offsets that `contents` references."""
    order = contents.token_offsets.argsort()
    return merge_ranges(contents.token_offsets[order], (contents.token_offsets + contents.lengths)[order])


def find_merge_start(
    token_store: TokenStore, live_ranges: Ranges, limits: BuildLimits, max_garbage_ratio: float
) -> int | None:
    """Return the index of the first segment to rewrite, or None if no merge is needed.

    Each segment is kept at least twice as large as all later ones, which bounds both the number of segments
    and how often a token is rewritten.
    """
    for index, segment in enumerate(token_store.segments):
        start = token_store.first_token_offsets[index]
        later_tokens = token_store.token_count - start - segment.token_count
        if (
            limits.compute_fill_ratio(segment) < 0.5
            and segment.token_count / 2 < later_tokens < limits.segment_tokens
        ):
            return index
        segment_garbage = segment.token_count - _count_live_tokens(
            live_ranges, start, start + segment.token_count
        )
        total_garbage = (
            token_store.token_count - start - _count_live_tokens(live_ranges, start, token_store.token_count)
        )
        if segment_garbage > max_garbage_ratio * segment.token_count and total_garbage > max_garbage_ratio * (
            token_store.token_count - start
        ):
            return index
    return None


def _count_live_tokens(live_ranges: Ranges, start: int, end: int) -> int:
    return int((live_ranges[1].clip(start, end) - live_ranges[0].clip(start, end)).sum())


def merge_segments(
    token_store: TokenStore, live_ranges: Ranges, contents: CatalogContents, token_writer: TokenWriter
) -> tuple[TokenStore, CatalogContents]:
    """Copy the `live_ranges` that follow the segments of `token_writer` into new segments.

    Return the new token store, and `contents` with its extents relocated.
    """
    start = sum(segment.token_count for segment in token_writer.segments)
    is_rewritten = live_ranges[1] > start
    starts, ends = np.maximum(live_ranges[0][is_rewritten], start), live_ranges[1][is_rewritten]
    old_offsets = token_store.to_character_offsets(starts)
    new_offsets = (
        token_writer.character_count
        + compute_prefix_sums(token_store.to_character_offsets(ends) - old_offsets)[:-1]
    )
    new_starts = start + compute_prefix_sums(ends - starts)[:-1]
    for token_offsets in expand_ranges_in_chunks(starts, ends - starts):
        token_writer.append_text(token_store.read_text(token_offsets)[0])

    def get_extent_deltas(range_deltas: Array) -> Array:
        """Map `range_deltas` to extents. An extent before the first range gets 0."""
        extent_deltas: Array = np.append(range_deltas, 0)[find_intervals(starts, contents.token_offsets)]
        return extent_deltas

    return token_writer.finish(), contents._replace(
        token_offsets=contents.token_offsets + get_extent_deltas(new_starts - starts),
        shifts=contents.shifts - get_extent_deltas(new_offsets - old_offsets),
    )
