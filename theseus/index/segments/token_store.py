"""The token store: all indexed text as one sequence of tokens, split into segments."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from theseus.index.arrays import Array, Ranges, compute_prefix_sums, gather_ranges
from theseus.index.language.tokens import tokenize
from theseus.index.segments.segment import IndexSegment, SegmentBuilder
from theseus.index.segments.signatures import SignatureScheme


class BuildLimits(NamedTuple):
    """Limits on memory use while building an index."""

    batch_characters: int = 1 << 20
    segment_tokens: int = 1 << 22
    segment_form_bytes: int = 32 << 20

    def compute_fill_ratio(self, segment: IndexSegment | SegmentBuilder) -> float:
        return max(segment.token_count / self.segment_tokens, segment.form_bytes / self.segment_form_bytes)


class TokenStore:
    """Token offsets and character offsets count from the start of the first segment."""

    def __init__(self, segments: Sequence[IndexSegment]) -> None:
        self.segments = list(segments)
        self.first_token_offsets = compute_prefix_sums([segment.token_count for segment in segments])
        self.first_character_offsets = compute_prefix_sums([segment.character_count for segment in segments])
        self.largest_segment_index = max(
            range(len(segments)), key=lambda segment_index: segments[segment_index].token_count, default=0
        )
        self.token_count = int(self.first_token_offsets[-1])
        self.character_count = int(self.first_character_offsets[-1])

    def split_by_segment(self, token_offsets: Array) -> Iterable[tuple[int, Array | slice, Array]]:
        """Return (segment index, selection of `token_offsets`, local offsets) for each segment referenced."""
        if len(self.segments) == 1:
            return [(0, slice(None), token_offsets)]
        return _split_offsets(self.first_token_offsets, token_offsets)

    def get_spans(self, token_offsets: Array) -> Ranges:
        """Return the start and end character offsets of the tokens at `token_offsets`."""
        starts, ends = np.empty((2, len(token_offsets)), np.int64)
        for segment_index, selection, local_offsets in self.split_by_segment(token_offsets):
            segment_start = self.first_character_offsets[segment_index]
            local_starts, local_ends = self.segments[segment_index].get_spans(local_offsets)
            starts[selection], ends[selection] = local_starts + segment_start, local_ends + segment_start
        return starts, ends

    def to_character_offsets(self, token_offsets: Array) -> Array:
        """Convert `token_offsets`, which may include the end of the store, to character offsets."""
        character_offsets = np.full(len(token_offsets), self.character_count)
        is_in_range = token_offsets < self.token_count
        character_offsets[is_in_range] = self.get_spans(token_offsets[is_in_range])[0]
        return character_offsets

    def to_token_offsets(self, character_offsets: Array) -> Array:
        """Convert `character_offsets` to token offsets: the inverse of `to_character_offsets`."""
        token_offsets = np.full(len(character_offsets), self.token_count)
        for segment_index, selection, local_offsets in _split_offsets(
            self.first_character_offsets, character_offsets
        ):
            if segment_index < len(self.segments):
                token_offsets[selection] = (
                    self.segments[segment_index].to_token_offsets(local_offsets)
                    + self.first_token_offsets[segment_index]
                )
        return token_offsets

    def read_text(self, token_offsets: Array) -> tuple[str, Array, Array]:
        """Return the text of `token_offsets`, with separators, and the start and end of each token in it."""
        lengths, word_lengths, starts, sizes = np.empty((4, len(token_offsets)), np.int64)
        parts: list[Array] = []
        for segment_index, selection, local_offsets in self.split_by_segment(token_offsets):
            segment = self.segments[segment_index]
            forms = segment.sequence.get_forms(local_offsets)
            lengths[selection] = segment.vocabulary.form_lengths[forms]
            word_lengths[selection] = segment.vocabulary.get_word_lengths(forms)
            data, local_sizes = segment.vocabulary.gather_utf8(forms)
            starts[selection], sizes[selection] = (
                compute_prefix_sums(local_sizes)[:-1] + sum(map(len, parts)),
                local_sizes,
            )
            parts.append(data)
        data = parts[0] if len(parts) == 1 else gather_ranges(np.concatenate(parts), starts, sizes)
        offsets = compute_prefix_sums(lengths)[:-1]
        return str(data.data, "utf-8"), offsets, offsets + word_lengths


def _split_offsets(segment_starts: Array, offsets: Array) -> Iterator[tuple[int, Array | slice, Array]]:
    segment_indexes = segment_starts[1:].searchsorted(offsets, "right")
    used_segments = np.bincount(segment_indexes).nonzero()[0].tolist()
    for segment_index in used_segments:
        selection = (
            slice(None) if len(used_segments) == 1 else (segment_indexes == segment_index).nonzero()[0]
        )
        yield segment_index, selection, offsets[selection] - segment_starts[segment_index]


class TokenWriter:
    """Appends text to a token store, writing a segment whenever one is full."""

    def __init__(
        self, token_store: TokenStore, directory: Path, scheme: SignatureScheme, limits: BuildLimits
    ) -> None:
        self.segments = list(token_store.segments)
        self.character_count = token_store.character_count
        """The character offset at which the next text will start."""
        self._directory, self._scheme, self._limits = directory, scheme, limits
        self._builder = SegmentBuilder(scheme)
        self._pending: list[str] = []
        self._batch_end = self.character_count + limits.batch_characters

    def append_text(self, text: str) -> None:
        """Append sanitized `text`. The first text, and the first after `finish`, must start with a token."""
        step = self._limits.batch_characters
        for start in range(0, len(text), step):
            self._pending.append(text[start : start + step])
            self.character_count += len(self._pending[-1])
            if self.character_count >= self._batch_end:
                self._flush_batch()

    def is_nearly_full(self) -> bool:
        return self._limits.compute_fill_ratio(self._builder) > 0.9

    def finish(self) -> TokenStore:
        """Write all pending text and return the resulting token store."""
        if text := "".join(self._pending):
            self._builder.add_text(text, *tokenize(text))
        self._pending = []
        if self._builder.token_count:
            self._write_segment()
        return TokenStore(self.segments)

    def _flush_batch(self) -> None:
        text = "".join(self._pending)
        starts, ends = tokenize(text)
        # The last token or its separator may continue in the next text.
        last_token_start = starts[-1]
        if last_token_start:
            self._builder.add_text(text[:last_token_start], starts[:-1], ends[:-1])
        self._pending = [text[last_token_start:]]
        # Doubling the batch size keeps a very long token from taking quadratic time.
        self._batch_end = self.character_count + max(
            self._limits.batch_characters, len(text) - last_token_start
        )
        if self._limits.compute_fill_ratio(self._builder) >= 1:
            self._write_segment()

    def _write_segment(self) -> None:
        self.segments.append(self._builder.write_segment(self._directory))
        self._builder = SegmentBuilder(self._scheme)
