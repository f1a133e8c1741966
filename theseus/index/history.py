"""Join the occurrences of a match in consecutive versions into one result.

Two occurrences are the same match if they refer to the same stored text or, failing that, capture equal
values, in which case they are paired in order. A row that moves within a page therefore keeps its
`first_seen`, and a row that disappears and returns gives two results.
"""

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from theseus.index.arrays import Array, mark_run_starts
from theseus.index.catalog import Catalog


class MatchIntervals(NamedTuple):
    """Runs of consecutive versions that contain one match, as indexes into the matches by position."""

    first_rows: Array
    last_rows: Array


def join_by_location(catalog: Catalog, starts: Array, ends: Array, versions: Array) -> MatchIntervals:
    """Join matches in consecutive versions that occupy the same one or two ranges of the token store.

    This covers nearly all unchanged matches without reading their text.
    """
    extents, token_offsets = catalog.locate_positions(starts)
    lengths = ends - starts
    head_lengths = np.minimum(lengths, catalog.positions[extents + 1] - starts)
    tail_offsets = np.where(head_lengths < lengths, catalog.token_offsets.take(extents + 1, mode="clip"), 0)
    fits_two_extents = ends <= catalog.positions.take(extents + 2, mode="clip")
    order = token_offsets.argsort(kind="stable")
    fits_two_extents = fits_two_extents[order]
    is_continued = (np.diff(versions[order]) == 1) & fits_two_extents[1:] & fits_two_extents[:-1]
    for column in (token_offsets, lengths, head_lengths, tail_offsets):
        is_continued &= ~mark_run_starts(column[order])[1:]
    first_rows, last_rows = order[np.append(True, ~is_continued)], order[np.append(~is_continued, True)]
    by_position = last_rows.argsort()
    return MatchIntervals(first_rows[by_position], last_rows[by_position])


def join_by_values(
    catalog: Catalog, intervals: MatchIntervals, versions: Array, values: Sequence[Sequence[str]]
) -> tuple[Array, Array]:
    """Join `intervals` that are in adjacent versions and have equal `values`.

    Return the indexes of the intervals that have no successor, and the first version of each one's chain.
    """
    first, last = versions[intervals.first_rows], versions[intervals.last_rows]
    ended = np.flatnonzero(catalog.replaced_at[last] < np.inf)
    ended_by_key: dict[tuple[int | str, ...], deque[int]] = defaultdict(deque)
    for interval, version in zip(ended.tolist(), last[ended].tolist(), strict=True):
        ended_by_key[version + 1, *values[interval]].append(interval)
    started = np.flatnonzero(first > catalog.first_versions[catalog.version_documents[last]])
    started = started[intervals.first_rows[started].argsort()]
    is_final = np.ones(len(last), bool)
    for interval, version in zip(started.tolist(), first[started].tolist(), strict=True):
        if predecessors := ended_by_key.get((version, *values[interval])):
            predecessor = predecessors.popleft()
            first[interval], is_final[predecessor] = first[predecessor], False
    return np.flatnonzero(is_final), first[is_final]
