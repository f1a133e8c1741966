"""Matchers find the text that two versions of a page share. They trade completeness for speed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate, islice

lazy import numpy as np
lazy from pydivsufsort import divsufsort, dll

TextMatch = tuple[int, int, int]
"""`(old_start, new_start, length)` of equal text in both versions. Matches may overlap, in any order."""

DN = "DN"
"""The matcher that finds nothing, so that the unit extracts from scratch."""
RU = "RU"
"""The matcher that recycles the matches which other units found on the page."""


@dataclass(frozen=True)
class Matcher:
    """A named function `match(old, new)`. `seconds_per_character` estimates its cost until it is measured."""

    name: str
    match: Callable[[str, str], list[TextMatch]]
    seconds_per_character: float = 1e-7


_MIN_ANCHOR_LENGTH = 12
_STRIDE = 12
_NEARBY_SEARCH_LENGTH = 4000
_LONG_MATCH_LENGTH = 200
_SEARCHES_PER_SORT = 400
"""This many searches of the old text cost about as much as building its suffix array."""
_IMPORT_COST_CHARACTERS = 30_000_000
"""Searching this many characters costs about as much as importing NumPy and pydivsufsort."""


def find_line_matches(old: str, new: str) -> list[TextMatch]:
    """UD: extend a match from each line in both `old` and `new`, like patience diff. Blocks may move."""
    old_lines = old.split("\n")
    line_starts = accumulate(map(len, old_lines), _get_next_line_offset, initial=0)
    offsets_by_line = dict(zip(old_lines, line_starts, strict=False))
    matches = [(0, 0, _measure_common_prefix(old, 0, new, 0))]
    start = expected_offset = matches[0][2]
    while start := new.find("\n", start) + 1:
        end = new.find("\n", start)
        line = new[start : end if end >= 0 else len(new)]
        if len(line) < _MIN_ANCHOR_LENGTH or line not in offsets_by_line:
            continue
        # For a repeated line, the best occurrence is usually the one just after the last long match.
        nearby_offset = old.find(line, expected_offset, expected_offset + len(line) + _NEARBY_SEARCH_LENGTH)
        offsets = {offsets_by_line[line], nearby_offset} - {-1}
        candidates = [_extend_match(old, offset, new, start, matches[-1][1]) for offset in offsets]
        matches.append(max(candidates, key=_get_match_length))
        old_start, new_start, length = matches[-1]
        start = new_start + length
        if length > _LONG_MATCH_LENGTH:
            expected_offset = old_start + length
    matches.append(_extend_match(old, len(old), new, len(new), matches[-1][1]))
    return [match for match in matches if match[2]]


def _get_match_length(match: TextMatch) -> int:
    return match[2]


def _get_next_line_offset(offset: int, line_length: int) -> int:
    return offset + line_length + 1


def find_longest_matches(old: str, new: str) -> list[TextMatch]:
    """ST: cover `new` greedily with the longest matches anywhere in `old`.

    Substring search is faster for a few edits, so a suffix array is built only after the
    searches have cost as much as building it.
    """
    remaining_searches = _SEARCHES_PER_SORT + _IMPORT_COST_CHARACTERS // (len(old) + 1)
    suffix_array: _SuffixArray | None = None
    matches: list[TextMatch] = []
    start = 0
    while old and start < len(new):
        anchor = new[start : start + _MIN_ANCHOR_LENGTH]
        if suffix_array:
            offsets = [
                offset for offset in suffix_array.get_neighbors(start) if old.startswith(anchor, offset)
            ]
        else:
            offsets = list(islice(_find_longer_matches(old, new, start, anchor), remaining_searches))
            remaining_searches -= len(offsets) + 1
            if remaining_searches < 0:
                suffix_array = _SuffixArray(old, new)
                continue
            offsets = offsets[-1:]
        if not offsets:
            start += _STRIDE
            continue
        min_new_start = matches[-1][1] if matches else 0
        candidates = [_extend_match(old, offset, new, start, min_new_start) for offset in offsets]
        matches.append(max(candidates, key=_get_match_length))
        start = matches[-1][1] + matches[-1][2]
    return matches


def _find_longer_matches(old: str, new: str, start: int, prefix: str) -> Iterator[int]:
    """Yield offsets of `prefix` in `old`, each with a longer match for `new[start:]` than the last."""
    offset = -1
    while (offset := old.find(prefix, offset + 1)) >= 0:
        yield offset
        end = start + _measure_common_prefix(old, offset, new, start)
        if end == len(new):
            return
        prefix = new[start : end + 1]


class _SuffixArray:
    def __init__(self, old: str, new: str) -> None:
        # Pages already occupy all cores, so waiting for OpenMP threads would take far longer than the sort.
        if set_thread_count := getattr(dll.libdivsufsort, "omp_set_num_threads", None):
            set_thread_count(1)
        # Hashing each character to one byte preserves offsets. Matches are verified on the text itself.
        code_points = np.frombuffer((old + new).encode("utf-32-le", "surrogatepass"), np.uint32)
        suffixes = divsufsort((code_points ^ (code_points >> 8)).astype(np.uint8))
        is_old = suffixes < len(old)
        ranks = np.empty(len(suffixes), suffixes.dtype)
        ranks[suffixes] = np.cumsum(is_old, dtype=suffixes.dtype)
        self._old_suffixes, self._ranks = suffixes[is_old], ranks[len(old) :]

    def get_neighbors(self, start: int) -> list[int]:
        """Return the offsets of the two old suffixes that sort next to `new[start:]`. One matches best."""
        rank = int(self._ranks[start])
        return list(self._old_suffixes[max(0, rank - 1) : rank + 1].tolist())


def _extend_match(old: str, old_offset: int, new: str, new_offset: int, min_new_start: int) -> TextMatch:
    """Return the longest match that aligns the two offsets and starts at `min_new_start` or later."""

    def is_chunk_equal(length: int, size: int) -> bool:
        return old.startswith(
            new[new_offset - length - size : new_offset - length], old_offset - length - size
        )

    backward = _measure_equal_length(is_chunk_equal, min(old_offset, new_offset - min_new_start))
    forward = _measure_common_prefix(old, old_offset, new, new_offset)
    return old_offset - backward, new_offset - backward, backward + forward


def _measure_common_prefix(old: str, old_offset: int, new: str, new_offset: int) -> int:
    def is_chunk_equal(length: int, size: int) -> bool:
        return old.startswith(new[new_offset + length : new_offset + length + size], old_offset + length)

    return _measure_equal_length(is_chunk_equal, min(len(old) - old_offset, len(new) - new_offset))


def _measure_equal_length(is_chunk_equal: Callable[[int, int], bool], limit: int) -> int:
    """Return the number of equal characters, up to `limit`, by exponential and then binary search.

    `is_chunk_equal(length, size)` compares the `size` characters after the first `length`.
    """
    length, size = 0, 64
    while (size := min(size, limit - length)) and is_chunk_equal(length, size):
        length, size = length + size, size * 4
    while size > 1:
        half = size // 2
        length, size = (length + half, size - half) if is_chunk_equal(length, half) else (length, half)
    return length


MATCHERS = (Matcher("UD", find_line_matches, 1e-8), Matcher("ST", find_longest_matches, 1e-7))
