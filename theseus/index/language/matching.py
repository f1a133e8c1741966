"""Combine the occurrences of a pattern's term sequences into matches, for one text or a whole index."""

from typing import Protocol

import numpy as np

from theseus.index.arrays import EMPTY_ARRAY, Array, Ranges, merge_ranges
from theseus.index.language.pattern import Focus, QueryPattern, TermSequence


class Corpus(Protocol):
    """Concatenated texts, in which one integer position identifies any token."""

    def estimate_frequency(self, sequence: TermSequence) -> float:
        """Return the approximate number of occurrences of `sequence`."""

    def find_occurrences(self, sequence: TermSequence, near: Ranges | None) -> Array:
        """Return the sorted start positions of `sequence`. Those outside `near` may be omitted."""

    def get_text_bounds(self, positions: Array) -> Ranges:
        """Return the start and end of the text that contains each of `positions`."""


def match_pattern(pattern: QueryPattern, corpus: Corpus) -> list[Array]:
    """Return the start of each sequence of `pattern` in each match. A start yields its shortest match."""
    occurrences = _find_all_occurrences(pattern, corpus)
    if occurrences is None:
        return [EMPTY_ARRAY] * len(pattern.sequences)
    chain = _chain_sequences(pattern, occurrences[: len(pattern.sequences)])
    starts, ends = chain[0], chain[-1] + pattern.sequences[-1].length
    text_starts, text_ends = corpus.get_text_bounds(starts)
    is_valid = (starts >= text_starts) & (ends <= text_ends)
    for focus, focus_positions in zip(pattern.focuses, occurrences[len(pattern.sequences) :], strict=True):
        is_valid &= _is_in_focus(focus, focus_positions, (starts, ends), (text_starts, text_ends))
    return [positions[is_valid] for positions in chain]


def _find_all_occurrences(pattern: QueryPattern, corpus: Corpus) -> list[Array] | None:
    """Return the positions of each sequence and then each focus, or None if one does not occur.

    They are searched from rarest to most frequent, each only where the previous one allows a match.
    """
    sequences = [*pattern.sequences, *(focus.phrase for focus in pattern.focuses)]
    if len(sequences) == 1:
        positions = corpus.find_occurrences(sequences[0], None)
        return [positions] if len(positions) else None
    offsets = [*pattern.compute_offsets(), *map(_get_focus_offsets, pattern.focuses)]
    occurrences = [EMPTY_ARRAY] * len(sequences)
    feasible_ranges: Ranges | None = None
    for index in sorted(range(len(sequences)), key=lambda index: corpus.estimate_frequency(sequences[index])):
        offset = offsets[index]
        near = (
            merge_ranges(feasible_ranges[0] + offset[0], feasible_ranges[1] + offset[1])
            if feasible_ranges and offset
            else None
        )
        occurrences[index] = positions = corpus.find_occurrences(sequences[index], near)
        if not len(positions):
            return None
        feasible_ranges = (
            (positions - offset[1], positions - offset[0] + 1)
            if offset
            else corpus.get_text_bounds(positions)
        )
    return occurrences


def _get_focus_offsets(focus: Focus) -> tuple[int, int] | None:
    """Return the minimum and maximum token distance from a match's start to `focus`; None if unbounded."""
    if focus.range is None:
        return None
    before, after = focus.range
    return -after - focus.phrase.length, before


def _chain_sequences(pattern: QueryPattern, occurrences: list[Array]) -> list[Array]:
    """Link `occurrences` into matches, last sequence first, so every chosen successor completes a match."""
    chain = [occurrences[-1]]
    for index in reversed(range(len(pattern.gaps))):
        min_tokens, max_tokens = pattern.gaps[index]
        ends = occurrences[index] + pattern.sequences[index].length
        nearest = chain[0].searchsorted(ends + min_tokens)
        is_valid = nearest < chain[0].searchsorted(ends + max_tokens, "right")
        nearest = nearest[is_valid]
        chain = [occurrences[index][is_valid], *(positions[nearest] for positions in chain)]
    return chain


def _is_in_focus(focus: Focus, focus_positions: Array, matches: Ranges, bounds: Ranges) -> Array:
    earliest, latest = bounds[0], bounds[1] - focus.phrase.length
    if focus.range:
        before, after = focus.range
        earliest = np.maximum(earliest, matches[1] - after - focus.phrase.length)
        latest = np.minimum(latest, matches[0] + before)
    is_in_range: Array = focus_positions.searchsorted(earliest) < focus_positions.searchsorted(
        latest, "right"
    )
    return is_in_range


def compute_token_ranges(pattern: QueryPattern, chain: list[Array]) -> Ranges:
    """Return (starts, ends) with one row per match: the whole match in column 0, then each capture."""
    starts = [
        chain[0],
        *(chain[capture.start.sequence] + capture.start.offset for capture in pattern.captures),
    ]
    ends = [
        chain[-1] + pattern.sequences[-1].length,
        *(chain[capture.end.sequence] + capture.end.offset for capture in pattern.captures),
    ]
    return np.array(starts).T, np.array(ends).T
