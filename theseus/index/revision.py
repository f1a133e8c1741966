"""Find the parts of a new version that the token store already has from the previous version."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from theseus.index.arrays import Array, mark_run_starts
from theseus.index.language.tokens import slice_text, to_code_points, tokenize

# Storing shorter text again takes less space than the two extents that reusing it would add.
_MIN_REUSED_CHARACTERS = 32


class Extent(NamedTuple):
    """A contiguous range of the token store, in characters."""

    offset: int
    length: int


class Revision(NamedTuple):
    """A version split into chunks, with each chunk's character offset in the token store."""

    chunks: list[str]
    offsets: list[int]

    def iter_extents(self) -> Iterator[Extent]:
        """Yield the extents of this version, merging chunks that are stored adjacently."""
        start = end = self.offsets[0]
        for offset, chunk in zip(self.offsets, self.chunks, strict=True):
            if offset != end:
                yield Extent(start, end - start)
                start = offset
            end = offset + len(chunk)
        yield Extent(start, end - start)


def find_chunk_bounds(text: str) -> Array:
    """Return the offsets that split sentinel-delimited `text` at the first token of each line and sentence.

    A chunk ends in a character that joins no tokens, so it tokenizes identically in any context.
    """
    codes = to_code_points(text)
    breaks = codes == ord("\n")
    breaks[1:] |= (codes[1:] == ord(" ")) & ((codes[:-1] == ord(".")) | (codes[:-1] == ord(";")))
    if not text.isascii():
        breaks |= codes == ord("。")
    starts = tokenize(text)[0]
    bounds = starts[starts.searchsorted(breaks.nonzero()[0])]
    return np.concatenate(([0], bounds[mark_run_starts(bounds)], [len(text)]))


def build_revision(previous: Revision, text: str, append_text: Callable[[str], int]) -> Revision:
    """Split sentinel-delimited `text` into chunks, reusing those of `previous` where possible.

    `append_text` stores a new chunk and returns its character offset.
    """
    bounds = find_chunk_bounds(text)
    chunks = slice_text(text, bounds[:-1], bounds[1:])
    pool = _ChunkPool(previous.chunks)
    offsets: list[int] = []
    expected_index = 0
    while len(offsets) < len(chunks):
        if claimed := pool.claim_chunks(chunks, len(offsets), expected_index):
            offsets += previous.offsets[claimed.start : claimed.stop]
            expected_index = claimed.stop
        else:
            offsets.append(append_text(chunks[len(offsets)]))
            expected_index += 1
    return Revision(chunks, offsets)


class _ChunkPool:
    """The previous version's chunks. Each is claimed once, so no token offset repeats in a version."""

    def __init__(self, chunks: list[str]) -> None:
        self._unclaimed: list[str | None] = [*chunks]
        self._indexes_by_chunk: dict[str, deque[int]] = defaultdict(deque)
        for index, chunk in enumerate(chunks):
            self._indexes_by_chunk[chunk].append(index)

    def claim_chunks(self, new_chunks: list[str], start: int, expected_index: int) -> range | None:
        """Claim a run of chunks equal to a prefix of `new_chunks[start:]`; return its range, or None.

        Tries `expected_index`, then the first unclaimed chunk equal to `new_chunks[start]`.
        """
        if claimed := self._claim_chunks_at(expected_index, new_chunks, start):
            return claimed
        indexes = self._indexes_by_chunk.get(new_chunks[start])
        while indexes and self._unclaimed[indexes[0]] is None:
            indexes.popleft()
        return self._claim_chunks_at(indexes[0], new_chunks, start) if indexes else None

    def _claim_chunks_at(self, index: int, new_chunks: list[str], start: int) -> range | None:
        unclaimed, count = self._unclaimed, 0
        max_count = min(len(unclaimed) - index, len(new_chunks) - start)
        while count < max_count and unclaimed[index + count] == new_chunks[start + count]:
            count += 1
        if (
            sum(map(len, new_chunks[start : start + min(count, _MIN_REUSED_CHARACTERS)]))
            < _MIN_REUSED_CHARACTERS
        ):
            return None
        unclaimed[index : index + count] = [None] * count
        return range(index, index + count)
