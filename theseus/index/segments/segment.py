"""A segment: an immutable file with a range of text, its signatures and its block inverted index.

Token offsets and character offsets in this module are relative to the start of the segment.
"""

import secrets
from pathlib import Path

import numpy as np

from theseus.index import arrayfile
from theseus.index.arrays import (
    Array,
    Ranges,
    compute_prefix_sums,
    find_intervals,
    mark_run_starts,
    narrow_dtype,
)
from theseus.index.segments.postings import Postings, build_postings
from theseus.index.segments.sequence import FormSequence, pack_forms
from theseus.index.segments.signatures import Signatures, SignatureScheme, compute_signatures
from theseus.index.segments.vocabulary import FormTable, Vocabulary, compile_vocabulary, is_character_start

# Compressed tables take a few milliseconds to open, so they are used only where the vocabulary
# dominates the size: in segments with few tokens, or with too many bytes per character.
_SMALL_SEGMENT_TOKENS = 3_000_000
_MAX_BYTES_PER_CHARACTER = 1.05


class IndexSegment:
    def __init__(self, path: Path) -> None:
        self.file = arrayfile.ArrayFile(path)
        metadata, arrays = self.file.metadata, self.file.arrays
        scheme = SignatureScheme(*metadata["scheme"])
        self.token_count: int = metadata["tokens"]
        self.character_count: int = metadata["characters"]
        self.form_bytes: int = metadata["form_bytes"]
        self.has_signatures = scheme.weight > 0
        self.block_length = scheme.block_length
        self.vocabulary = Vocabulary(arrays)
        self.postings = Postings(arrays)
        self.signatures = Signatures(scheme, arrays["signatures"])
        self.sequence = FormSequence(arrays, scheme.block_length)
        self._block_offsets = arrays["block_offsets"]
        self._block_shift = scheme.block_length.bit_length() - 1

    def resolve_block_positions(self, blocks: Array, block_positions: Array) -> Array:
        """Convert `block_positions`, which index the concatenation of `blocks`, to token offsets."""
        token_offsets: Array = blocks[block_positions >> self._block_shift] << self._block_shift
        token_offsets |= block_positions & (self.block_length - 1)
        return token_offsets

    def get_spans(self, token_offsets: Array) -> Ranges:
        """Return the start and end character offsets of the tokens at `token_offsets`."""
        blocks = token_offsets >> self._block_shift
        is_new_block = mark_run_starts(blocks)
        forms = self.sequence.get_block_forms(blocks[is_new_block])
        sums = compute_prefix_sums(self.vocabulary.form_lengths.take(forms))
        block_starts = (np.add.accumulate(is_new_block, dtype=np.int64) - 1) << self._block_shift
        block_positions = block_starts | token_offsets & (self.block_length - 1)
        starts = sums[block_positions] - sums[block_starts] + self._block_offsets[blocks]
        return starts, starts + self.vocabulary.get_word_lengths(forms[block_positions])

    def to_token_offsets(self, character_offsets: Array) -> Array:
        """Return the offsets of the tokens that start at `character_offsets`."""
        blocks = find_intervals(self._block_offsets, character_offsets)
        sums = compute_prefix_sums(self.vocabulary.form_lengths.take(self.sequence.get_block_forms(blocks)))
        block_positions = sums.searchsorted(
            sums[: -1 : self.block_length] + character_offsets - self._block_offsets[blocks]
        )
        return self.resolve_block_positions(blocks, block_positions)


class SegmentBuilder:
    """Accumulates text in batches, keeping only each batch's distinct forms and their sequence."""

    def __init__(self, scheme: SignatureScheme) -> None:
        self.token_count = self.character_count = self.form_bytes = 0
        self._scheme = scheme
        self._forms: list[FormTable] = []
        self._sequences: list[Array] = []

    def add_text(self, text: str, starts: Array, ends: Array) -> None:
        """Add `text` with its token `starts` and `ends`. The first token must start at offset 0."""
        data = np.frombuffer(text.encode(), np.uint8)
        if len(data) > len(text):
            byte_offsets = np.flatnonzero(np.append(is_character_start(data), True))
            starts, ends = byte_offsets[starts], byte_offsets[ends]
        forms, sequence = FormTable(
            data, starts, np.diff(starts, append=len(data)), ends - starts
        ).deduplicate()
        self._forms.append(forms)
        self._sequences.append(sequence)
        self.token_count += len(starts)
        self.character_count += len(text)
        self.form_bytes += sum(column.nbytes for column in forms)

    def write_segment(self, directory: Path) -> IndexSegment:
        """Write the accumulated text to a new segment file in `directory`, and return it opened."""
        forms, form_ids = self._concatenate_forms().deduplicate()
        arrays, final_form_ids, terms, hashes = compile_vocabulary(forms)
        blocks = self._build_blocks(final_form_ids[form_ids])
        arrays |= build_postings(terms, blocks, len(arrays["first_forms"]) - 1)
        arrays |= pack_forms(blocks.ravel())
        arrays["signatures"] = compute_signatures(self._scheme, hashes, blocks)
        block_lengths = arrays["form_lengths"][blocks].sum(axis=1, dtype=np.int64)
        arrays["block_offsets"] = narrow_dtype(compute_prefix_sums(block_lengths))
        metadata = {
            "scheme": self._scheme,
            "tokens": self.token_count,
            "characters": self.character_count,
            "form_bytes": self.form_bytes,
        }
        path = directory / f"{secrets.token_hex(8)}.segment"
        is_oversized = (
            sum(array.nbytes for array in arrays.values()) > _MAX_BYTES_PER_CHARACTER * self.character_count
        )
        compressed_names = (
            arrays.keys() - {"low", "signatures", "gaps"}
            if self.token_count < _SMALL_SEGMENT_TOKENS or is_oversized
            else ()
        )
        arrayfile.write_arrays(path, metadata, arrays, compress=compressed_names)
        return IndexSegment(path)

    def _concatenate_forms(self) -> FormTable:
        data, _, sizes, word_sizes = map(np.concatenate, zip(*self._forms, strict=True))
        return FormTable(data, compute_prefix_sums(sizes)[:-1], sizes, word_sizes)

    def _build_blocks(self, form_ids: Array) -> Array:
        """Return the text as final form ids, one block per row, with the last row zero-padded."""
        length = self._scheme.block_length
        sequence = np.zeros(-(-self.token_count // length) * length, np.int32)
        offset = 0
        for forms, batch in zip(self._forms, self._sequences, strict=True):
            sequence[offset : offset + len(batch)] = form_ids[batch]
            offset += len(batch)
            form_ids = form_ids[len(forms.sizes) :]
        self._forms, self._sequences = [], []
        return sequence.reshape(-1, length)
