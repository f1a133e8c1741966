"""The block inverted index: for each term, the blocks that may contain it.

A posting list stores the gaps between block ids, in one byte each for a frequent term and two for a rare one.
A larger gap is split into several steps. The intermediate blocks are ordinary false positives, so decoding a
list is a single cumulative sum.
"""

import numpy as np

from theseus.index.arrays import Array, compute_prefix_sums, mark_run_starts, narrow_dtype

# One-byte gaps are smaller for a term that occurs in at least one of this many blocks.
_DENSE_TERM_BLOCKS = 200
_BATCH_ENTRIES = 1 << 18


def build_postings(terms: Array, blocks: Array, term_count: int) -> dict[str, Array]:
    """Return the posting arrays for `blocks`, whose rows are form ids that `terms` maps to term ids."""
    pairs = (terms.astype(np.int64) << 32)[blocks]
    pairs |= np.arange(len(blocks))[:, None]
    pairs = pairs.ravel()
    pairs.sort()
    sizes, has_wide_gaps = np.zeros(term_count, np.int64), np.zeros(term_count + 1, bool)
    encoded_lists = []
    # Encode in batches of complete terms to bound memory use.
    batch_starts = np.unique(pairs.searchsorted(pairs[::_BATCH_ENTRIES] >> 32 << 32))
    for batch in np.split(pairs, batch_starts[1:]):
        encoded_lists.append(
            _encode_postings(batch[mark_run_starts(batch)], len(blocks), sizes, has_wide_gaps)
        )
    return {
        "gaps": np.concatenate(encoded_lists),
        "lists": narrow_dtype(compute_prefix_sums(sizes) << 1 | has_wide_gaps),
    }


def _encode_postings(pairs: Array, block_count: int, sizes: Array, has_wide_gaps: Array) -> Array:
    """Encode the sorted (term, block) `pairs`, and fill in `sizes` and `has_wide_gaps` for their terms."""
    terms, blocks = pairs >> 32, pairs & 0xFFFFFFFF
    list_starts = np.flatnonzero(mark_run_starts(terms))
    counts = np.diff(list_starts, append=len(pairs))
    has_wide_gaps[terms[list_starts]] = counts * _DENSE_TERM_BLOCKS < block_count
    gaps = np.diff(blocks, prepend=0)
    gaps[list_starts] = blocks[list_starts] + 1
    is_wide = has_wide_gaps[terms]
    steps, remainders = np.divmod(gaps - 1, np.where(is_wide, 0xFFFF, 0xFF))
    ends = ((steps + 1) << is_wide).cumsum()
    sizes[terms[list_starts]] = np.diff(ends[list_starts + counts - 1], prepend=0)
    encoded = np.full(ends[-1], 0xFF, np.uint8)
    encoded[ends - 1] = (remainders + 1) >> 8
    encoded[ends - 1 - is_wide] = remainders + 1
    return encoded


class Postings:
    def __init__(self, arrays: dict[str, Array]) -> None:
        self._gaps = arrays["gaps"]
        # Each list's byte offset shifted left by one; the low bit is set if its gaps are two bytes wide.
        self._lists = arrays["lists"].data

    def count_blocks(self, term_id: int) -> int:
        start, end = self._lists[term_id], self._lists[term_id + 1]
        return ((end >> 1) - (start >> 1)) >> (start & 1)

    def get_blocks(self, term_id: int) -> Array:
        start, end = self._lists[term_id], self._lists[term_id + 1]
        gaps = self._gaps[start >> 1 : end >> 1]
        blocks: Array = np.add.accumulate(gaps.view("<u2") if start & 1 else gaps, dtype=np.int64)
        blocks -= 1
        return blocks
