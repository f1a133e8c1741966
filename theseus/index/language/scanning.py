"""A tokenized text that can be matched without an index."""

from collections import defaultdict
from functools import cached_property

import numpy as np

from theseus.index.arrays import EMPTY_ARRAY, Array, Ranges, find_intervals, mark_run_starts
from theseus.index.language.pattern import TermSequence
from theseus.index.language.tokens import normalize_tokens, sanitize_text, slice_text, tokenize


class TokenizedText:
    """Implements `Corpus` for one text.

    ASCII tokens are compared in place, because creating a string per token would dominate the scan time.
    """

    def __init__(self, text: str) -> None:
        self.text = sanitize_text(text)
        self.starts, self.ends = tokenize(self.text)
        # One byte per character: non-ASCII characters become "?", which no token contains.
        self._lowered = self.text.encode("ascii", "replace").lower()
        self._codes = np.frombuffer(self._lowered, np.uint8)
        self._positions: dict[str, Array] = {}

    @cached_property
    def words(self) -> list[str]:
        return slice_text(self.text, self.starts, self.ends)

    @cached_property
    def terms(self) -> list[str]:
        return normalize_tokens(self.words)

    def estimate_frequency(self, sequence: TermSequence) -> float:
        return len(self._find_term(sequence.literals[0][1]))

    def find_occurrences(self, sequence: TermSequence, near: Ranges | None) -> Array:
        (offset, term), *other_literals = sequence.literals
        starts = self._find_term(term) - offset
        for offset, term in other_literals:
            if not len(starts) or not len(positions := self._find_term(term)):
                return EMPTY_ARRAY
            expected = starts + offset
            starts = starts[positions.take(positions.searchsorted(expected), mode="clip") == expected]
        return starts

    def get_text_bounds(self, positions: Array) -> Ranges:
        return np.zeros_like(positions), np.full_like(positions, len(self.starts))

    def _find_term(self, term: str) -> Array:
        if term not in self._positions:
            positions = self._find_ascii_term(term.encode())
            if term in self._non_ascii_positions:
                positions = np.sort(np.append(positions, self._non_ascii_positions[term]))
            self._positions[term] = positions
        return self._positions[term]

    def _find_ascii_term(self, term: bytes) -> Array:
        if term not in self._lowered:
            return EMPTY_ARRAY
        positions = ((self._lengths == len(term)) & (self._initials == term[0])).nonzero()[0]
        candidate_bytes = self._codes[self.starts[positions, None] + np.arange(len(term))]
        matches: Array = positions[(candidate_bytes == np.frombuffer(term, np.uint8)).all(axis=1)]
        return matches

    @cached_property
    def _lengths(self) -> Array:
        lengths: Array = self.ends - self.starts
        return lengths

    @cached_property
    def _initials(self) -> Array:
        initials: Array = self._codes[self.starts]
        return initials

    @cached_property
    def _non_ascii_positions(self) -> dict[str, list[int]]:
        """The positions of the non-ASCII tokens, by term."""
        positions: dict[str, list[int]] = defaultdict(list)
        if not self.text.isascii() and len(self.starts):
            non_ascii_offsets = (self._codes == ord("?")).nonzero()[0]
            token_indexes = find_intervals(self.starts, non_ascii_offsets)
            token_indexes = token_indexes[
                (token_indexes >= 0) & (non_ascii_offsets < self.ends[token_indexes])
            ]
            token_indexes = token_indexes[mark_run_starts(token_indexes)]
            words = slice_text(self.text, self.starts[token_indexes], self.ends[token_indexes])
            for token_index, term in zip(token_indexes.tolist(), normalize_tokens(words), strict=True):
                positions[term].append(token_index)
        return positions
