"""Find the occurrences of a term sequence in a snapshot.

The rarest term of a sequence is its anchor. The block inverted index gives the anchor's blocks, the block
signatures prune most positions in them, and the low bits of the form ids prune most of the rest. The
remaining candidates are verified against the text.
"""

from collections.abc import Container

import numpy as np

from theseus.index.arrays import EMPTY_ARRAY, Array, Ranges, expand_ranges, find_intervals
from theseus.index.language.pattern import Literals, TermSequence
from theseus.index.segments.segment import IndexSegment
from theseus.index.segments.signatures import find_set_bits
from theseus.index.segments.vocabulary import TermEntry, hash_term
from theseus.index.snapshot import IndexSnapshot

# Up to this many blocks, scanning their tokens is faster than testing their signatures.
_MAX_SCANNED_BLOCKS = 1024
# Up to this many candidates, verification is faster than further pruning.
_MAX_UNPRUNED_CANDIDATES = 32
_MAX_PRUNING_TERMS = 4
# With few candidates, several literals are verified in one batch of up to this many tokens.
_VERIFICATION_BATCH_TOKENS = 2048
# The cost of probing one token near an earlier occurrence, relative to following one posting.
_PROBE_COST = 0.5
_ABSENT_ENTRY = TermEntry(0, 0, 0)


class IndexLookup:
    """Implements `Corpus` over the versions in a snapshot. Caches lookups, so create one per query."""

    def __init__(self, snapshot: IndexSnapshot, sources: Container[str] | None = None) -> None:
        self._catalog, self._token_store = snapshot.catalog, snapshot.token_store
        self._sources = (
            None if sources is None else np.array([source in sources for source in self._catalog.sources])
        )
        self.document_range = range(len(self._catalog.document_sources))
        """The ids of the documents to search."""
        self._anchors: dict[Literals, Array] = {}
        self._anchor_documents: dict[Literals, Array] = {}
        self._entries: dict[tuple[int, str], TermEntry | None] = {}
        self._frequencies: dict[str, float] = {}
        self.tokens_read = 0

    def estimate_frequency(self, sequence: TermSequence) -> float:
        return min(self._estimate_term_frequency(term) for _, term in sequence.literals)

    def get_text_bounds(self, positions: Array) -> Ranges:
        return self._catalog.get_text_bounds(positions)

    def find_occurrences(self, sequence: TermSequence, near: Ranges | None) -> Array:
        literals = self.sort_by_frequency(sequence)
        if near is not None and (near[1] - near[0]).sum() * _PROBE_COST < self.estimate_frequency(sequence):
            starts = expand_ranges(near[0], near[1] - near[0])
        else:
            token_offsets = self.find_anchors(literals)
            if literals not in self._anchor_documents:
                self._anchor_documents[literals] = self._catalog.find_documents(token_offsets)
            documents = self._anchor_documents[literals]
            if len(self.document_range) < len(self._catalog.document_sources):
                documents = documents[
                    slice(*documents.searchsorted((self.document_range.start, self.document_range.stop)))
                ]
            if self._sources is not None:
                documents = documents[self._sources[self._catalog.document_sources[documents]]]
            if not len(documents):
                return EMPTY_ARRAY
            starts = self._catalog.find_positions(token_offsets, documents) - literals[0][0]
        first, last = starts.searchsorted((0, self._catalog.token_count - sequence.length)).tolist()
        return self._verify_candidates(starts[first:last], literals)

    def sort_by_frequency(self, sequence: TermSequence) -> Literals:
        return tuple(sorted(sequence.literals, key=lambda literal: self._estimate_term_frequency(literal[1])))

    def find_anchors(self, literals: Literals) -> Array:
        """Return the candidate token offsets of `literals[0]`, pruned by the following literals."""
        if literals not in self._anchors:
            offset, anchor = literals[0]
            other_literals = [
                (other_offset - offset, term) for other_offset, term in literals[1 : 1 + _MAX_PRUNING_TERMS]
            ]
            segment_anchors = [
                self._find_segment_anchors(segment_index, anchor, other_literals)
                for segment_index in range(len(self._token_store.segments))
            ]
            self._anchors[literals] = np.concatenate(segment_anchors)
        return self._anchors[literals]

    def _estimate_term_frequency(self, term: str) -> float:
        """Estimate the count of `term` in all versions. Uses only the largest segment, for constant cost."""
        if term not in self._frequencies:
            segment = self._token_store.segments[self._token_store.largest_segment_index]
            entry = self.get_entry(self._token_store.largest_segment_index, term)
            block_count = segment.postings.count_blocks(entry.term_id) if entry else 0
            self._frequencies[term] = block_count * self._catalog.token_count / segment.token_count
        return self._frequencies[term]

    def get_entry(self, segment_index: int, term: str) -> TermEntry | None:
        """Return the entry of `term` in the segment at `segment_index`, or None if it is absent."""
        if (segment_index, term) not in self._entries:
            self._entries[segment_index, term] = self._token_store.segments[
                segment_index
            ].vocabulary.find_term(term)
        return self._entries[segment_index, term]

    def _find_segment_anchors(
        self, segment_index: int, anchor: str, other_literals: list[tuple[int, str]]
    ) -> Array:
        """Return a superset of the token offsets in one segment at which `anchor` has `other_literals`."""
        entry = self.get_entry(segment_index, anchor)
        if entry is None:
            return EMPTY_ARRAY
        segment, segment_start = (
            self._token_store.segments[segment_index],
            self._token_store.first_token_offsets[segment_index],
        )
        blocks = segment.postings.get_blocks(entry.term_id)
        if len(blocks) > _MAX_SCANNED_BLOCKS and segment.has_signatures:
            token_offsets = self._prune_by_signatures(segment, segment_start, blocks, anchor, other_literals)
            self.tokens_read += len(token_offsets)
            token_offsets = token_offsets.compress(segment.sequence.may_contain(token_offsets, entry))
        else:
            self.tokens_read += len(blocks) * segment.block_length
            is_possible = segment.sequence.blocks_may_contain(blocks, entry)
            token_offsets = segment.resolve_block_positions(blocks, is_possible.nonzero()[0])
        for distance, term in other_literals:
            if len(token_offsets) <= _MAX_UNPRUNED_CANDIDATES:
                break
            self.tokens_read += len(token_offsets)
            is_possible = self._crosses_boundary(
                segment, segment_start, token_offsets, min(distance, 0), max(distance, 0)
            )
            if other_entry := self.get_entry(segment_index, term):
                is_possible |= segment.sequence.may_contain(token_offsets + distance, other_entry)
            token_offsets = token_offsets.compress(is_possible)
        anchors: Array = token_offsets[: token_offsets.searchsorted(segment.token_count)] + segment_start
        return anchors

    def _prune_by_signatures(
        self,
        segment: IndexSegment,
        segment_start: int,
        blocks: Array,
        anchor: str,
        other_literals: list[tuple[int, str]],
    ) -> Array:
        masks = segment.signatures.match_single_block(blocks, hash_term(anchor))
        for distance, term in other_literals:
            term_masks = segment.signatures.match_multi_block(blocks, hash_term(term), distance)
            before, after = min(distance, 0), segment.block_length - 1 + max(distance, 0)
            crosses = self._crosses_boundary(
                segment, segment_start, blocks * segment.block_length, before, after
            )
            term_masks[crosses] = np.iinfo(term_masks.dtype).max
            masks &= term_masks
            remaining = masks.astype(bool).nonzero()[0]
            blocks, masks = blocks[remaining], masks[remaining]
            if len(blocks) <= _MAX_SCANNED_BLOCKS:
                break
        return segment.resolve_block_positions(blocks, find_set_bits(masks))

    def _crosses_boundary(
        self, segment: IndexSegment, segment_start: int, token_offsets: Array, before: int, after: int
    ) -> Array:
        """Return whether the window [`before`, `after`] around each sorted token offset crosses a boundary.

        Beyond a segment end or an extent boundary the text may be stored elsewhere, so such a candidate
        cannot be pruned with this segment's data.
        """
        crosses = np.zeros(len(token_offsets), bool)
        low, high = token_offsets.searchsorted((-before, segment.token_count - after)).tolist()
        crosses[:low] = crosses[high:] = True
        if len(boundaries := self._catalog.extent_boundaries):
            global_offsets = token_offsets + segment_start
            crosses |= find_intervals(boundaries, global_offsets + before) != find_intervals(
                boundaries, global_offsets + after
            )
        return crosses

    def _verify_candidates(self, starts: Array, literals: Literals) -> Array:
        """Return the positions in `starts` at which all `literals` match the stored text."""
        while literals and len(starts):
            count = max(1, _VERIFICATION_BATCH_TOKENS // len(starts))
            offsets, terms = zip(*literals[:count], strict=True)
            literals = literals[count:]
            _, token_offsets = self._catalog.locate_positions(np.add.outer(offsets, starts).ravel())
            starts = starts[self._match_terms(token_offsets, terms).reshape(len(terms), -1).all(axis=0)]
        return starts

    def _match_terms(self, token_offsets: Array, terms: tuple[str, ...]) -> Array:
        """Split `token_offsets` into one equal group per term, and return whether each has its term."""
        self.tokens_read += len(token_offsets)
        is_match = np.empty(len(token_offsets), bool)
        for segment_index, selection, local_offsets in self._token_store.split_by_segment(token_offsets):
            ranges = [(self.get_entry(segment_index, term) or _ABSENT_ENTRY)[1:] for term in terms]
            first, end = np.array(ranges).repeat(len(token_offsets) // len(terms), axis=0)[selection].T
            forms = self._token_store.segments[segment_index].sequence.get_forms(local_offsets)
            is_match[selection] = (forms >= first) & (forms < end)
        return is_match
