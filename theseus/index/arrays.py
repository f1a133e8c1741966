"""Vectorised operations on integer ranges and byte strings, shared by all parts of the index."""

import secrets
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

Array = NDArray[Any]
Ranges = tuple[Array, Array]
"""Starts and ends of half-open ranges."""

EMPTY_ARRAY: Array = np.empty(0, np.int64)

_CHUNK_SIZE = 1 << 17
# Longer strings are rare, so hashing them individually is faster than one pass per eight bytes.
_MAX_VECTORIZED_BYTES = 64
_LOW_BYTE_MASKS = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)
# The seed is random so that a page cannot be crafted to collide with another page's words.
_SEED = secrets.randbits(64)


def compute_prefix_sums(lengths: Array | Sequence[int]) -> Array:
    """Return the prefix sums of `lengths`, from 0 to the total: [2, 3] gives [0, 2, 5]."""
    sums = np.zeros(len(lengths) + 1, np.int64)
    sums[1:] = lengths
    np.add.accumulate(sums, out=sums)
    return sums


def expand_ranges(starts: Array, lengths: Array) -> Array:
    """Return all integers in the ranges: `starts` [3, 10] and `lengths` [2, 1] give [3, 4, 10]."""
    if len(starts) == 1:
        start = starts.item()
        return np.arange(start, start + lengths.item())
    sums = compute_prefix_sums(lengths)
    indexes: Array = (starts - sums[:-1]).repeat(lengths)
    indexes += np.arange(len(indexes))
    return indexes


def expand_ranges_in_chunks(starts: Array, lengths: Array) -> Iterator[Array]:
    """Yield the result of `expand_ranges` in chunks of at most `_CHUNK_SIZE` integers."""
    sums = compute_prefix_sums(lengths)
    for offset in range(0, sums[-1], _CHUNK_SIZE):
        first, last = sums.searchsorted((offset + 1, offset + _CHUNK_SIZE)) - 1
        bounds = sums[first : last + 2].clip(offset, offset + _CHUNK_SIZE)
        ranges = slice(first, first + len(bounds) - 1)
        yield expand_ranges(starts[ranges] + (bounds[:-1] - sums[ranges]), np.diff(bounds))


def gather_ranges(data: Array, starts: Array, lengths: Array) -> Array:
    """Concatenate the ranges of `data`. Large inputs are chunked, as each index takes eight bytes."""
    if lengths.sum() <= _CHUNK_SIZE:
        return data.take(expand_ranges(starts, lengths))
    return np.concatenate([data.take(chunk) for chunk in expand_ranges_in_chunks(starts, lengths)])


def mark_run_starts(values: Array) -> Array:
    """Return a mask that is true for the first of `values` and each that differs from its predecessor."""
    is_run_start = np.empty(len(values), bool)
    is_run_start[:1] = True
    np.not_equal(values[1:], values[:-1], out=is_run_start[1:])
    return is_run_start


def merge_ranges(starts: Array, ends: Array) -> Ranges:
    """Merge overlapping or adjacent ranges into disjoint ones. `starts` must be sorted."""
    max_ends = np.maximum.accumulate(ends)
    has_gap = starts[1:] > max_ends[:-1]
    return np.concatenate((starts[:1], starts[1:][has_gap])), np.concatenate(
        (max_ends[:-1][has_gap], max_ends[-1:])
    )


def find_intervals(starts: Array, values: Array) -> Array:
    """Return, for each of `values`, the index of the last element of the sorted `starts` that is <= it."""
    indexes: Array = starts.searchsorted(values, "right") - 1
    return indexes


def narrow_dtype(values: Array) -> Array:
    """Cast non-negative `values` to the smallest dtype that fits. Widen them again before arithmetic."""
    return values.astype(np.min_scalar_type(int(values.max(initial=0))))


def group_equal_strings(data: Array, starts: Array, lengths: Array) -> tuple[Array, Array]:
    """Group equal byte strings. Return one string index per group, and the group id of each string."""
    order, hashes = _sort_hashes(_hash_strings(data, starts, lengths))
    is_group_start = mark_run_starts(hashes)
    groups = np.empty(len(order), np.int32)
    groups[order] = is_group_start.cumsum(dtype=np.int32) - 1
    return order[is_group_start], groups


def _sort_hashes(hashes: Array) -> tuple[Array, Array]:
    """Return the permutation that sorts `hashes`, and the sorted hashes."""
    # Sorting keys that store their index in the low bits is several times faster than `argsort`.
    index_mask = np.uint64((1 << len(hashes).bit_length()) - 1)
    keys = hashes & ~index_mask
    keys |= np.arange(len(keys), dtype=np.uint64)
    keys.sort()
    order = (keys & index_mask).view(np.int64)
    hashes = hashes[order]
    if (hashes[1:] < hashes[:-1]).any():
        # Some hashes differ only in the bits that the index replaced.
        correction = hashes.argsort(kind="stable")
        return order[correction], hashes[correction]
    return order, hashes


def _hash_strings(data: Array, starts: Array, lengths: Array) -> Array:
    # Element `i` of this view is `data[i : i + 8]` as an integer.
    windows: Array = np.ndarray(len(data) + 1, "<u8", np.append(data, np.zeros(8, np.uint8)), strides=(1,))
    hashes = _mix_bits(lengths.astype(np.uint64) ^ np.uint64(_SEED))
    hashes = _mix_bits(hashes ^ (windows[starts] & _LOW_BYTE_MASKS.take(lengths, mode="clip")))
    unfinished = np.flatnonzero(lengths > 8)
    for offset in range(8, _MAX_VECTORIZED_BYTES, 8):
        remaining_bytes = lengths[unfinished] - offset
        chunk = windows[starts[unfinished] + offset] & _LOW_BYTE_MASKS.take(remaining_bytes, mode="clip")
        hashes[unfinished] = _mix_bits(hashes[unfinished] ^ chunk)
        unfinished = unfinished[remaining_bytes > 8]
    hashes[unfinished] = [
        xxh3_64_intdigest(data.data[start : start + length], _SEED)
        for start, length in zip(starts[unfinished].tolist(), lengths[unfinished].tolist(), strict=True)
    ]
    return hashes


def _mix_bits(values: Array) -> Array:
    """Apply the SplitMix64 finaliser to `values` in place, and return them."""
    values ^= values >> 30
    values *= 0xBF58476D1CE4E5B9
    values ^= values >> 27
    values *= 0x94D049BB133111EB
    values ^= values >> 31
    return values
