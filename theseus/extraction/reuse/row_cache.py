"""Reusing result rows, so that rules, like extractors, are evaluated only on changed text.

If a program has an anchor, each page divides into parts: the anchor's mentions, merged where they touch.
A part's rows depend on no text outside it, so an unchanged part skips all downstream units and joins.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Raw, msgpack
from xxhash import xxh3_64_intdigest

from theseus.extraction.extractors import Mention, get_mention_start
from theseus.extraction.reuse.capture import CapturedRegion, PageCapture, PagePart
from theseus.extraction.spans import DocumentSpan, Row, Span, TextDocument
from theseus.extraction.xlog.evaluate import Evaluation
from theseus.extraction.xlog.units import Unit

_encode = msgpack.Encoder().encode
_NO_REGIONS = Raw(_encode({}))


class RowCache:
    """The parts of one page, looked up in the capture of its previous version."""

    def __init__(self, page: TextDocument, old_capture: PageCapture | None, rows_key: str) -> None:
        self._page = page
        self._old_capture = old_capture
        self._seed = xxh3_64_intdigest(f"{rows_key}{page.has_block_lines}".encode())
        self._reused_parts: list[PagePart] = []
        """The unchanged parts, at their new offsets."""
        self._new_parts: list[PagePart] = []

    def filter_evaluation(self, evaluation: Evaluation, anchor: Unit) -> Evaluation:
        """Wrap `evaluation` so that it receives only the mentions of `anchor` that are in new parts."""
        request = next(evaluation, None)
        while request is not None:
            response = yield request
            try:
                request = evaluation.send(
                    [self._filter_mentions(response[0])] if request.unit is anchor else response
                )
            except StopIteration:
                return

    def _filter_mentions(self, mentions: Sequence[Mention]) -> list[Mention]:
        old_capture = self._old_capture
        old_parts = {part.digest: part for part in old_capture.parts} if old_capture else {}
        text, new_mentions = self._page.text, list[Mention]()
        for start, end, group in _group_touching_mentions(mentions):
            relative_mentions = (
                group[0][2]
                if len(group) == 1
                else [(low - start, high - start, outputs) for low, high, outputs in group]
            )
            digest = xxh3_64_intdigest(_encode((text[start:end], len(group), relative_mentions)), self._seed)
            if part := old_parts.get(digest):
                self._reused_parts.append(
                    PagePart(start, digest, sizes=part.sizes, rows=part.rows, regions=part.regions)
                )
            else:
                self._new_parts.append(PagePart(start, digest, sizes={}, rows=[], regions=_NO_REGIONS))
                new_mentions += group
        if old_capture:
            # A new part may be an edit of a removed one, so the removed parts' regions are matched against.
            reused_digests = {part.digest for part in self._reused_parts}
            old_capture.load_part_regions(
                part for part in old_capture.parts if part.digest not in reused_digests
            )
        return new_mentions

    def iter_reused_rows(self) -> Iterator[Row]:
        page, document = self._page, DocumentSpan(self._page, 0, len(self._page.text))
        for part in self._reused_parts:
            start = part.start
            for row in part.rows:
                yield tuple(
                    [
                        (Span(page, start + value[0], start + value[1]) if value else document)
                        if type(value) is tuple
                        else value
                        for value in row
                    ]
                )

    def sum_reused_sizes(self) -> Counter[str]:
        """Return the number of input characters in the reused parts, by unit key."""
        sizes: Counter[str] = Counter()
        for part in self._reused_parts:
            for unit_key, size in part.sizes.items():
                sizes[unit_key] += size
        return sizes

    def capture_parts(
        self,
        rows: Sequence[Row],
        regions_by_unit: dict[str, list[CapturedRegion]],
        downstream_keys: dict[str, str],
    ) -> list[PagePart]:
        """Distribute `rows` and the downstream units' regions over the new parts, and return all parts.

        Those regions are removed from `regions_by_unit`. `downstream_keys` maps each downstream unit's
        capture key to its unit key.
        """
        row_offsets = [next((value.start for value in row if type(value) is Span), None) for row in rows]
        if None in row_offsets:
            # A row without a span cannot be attributed to a part.
            return self._reused_parts
        part_starts = [part.start for part in self._new_parts]
        for offset, row in zip(row_offsets, rows, strict=True):
            part = self._new_parts[bisect_right(part_starts, offset or 0) - 1]
            part.rows.append(tuple([_make_relative(value, part.start) for value in row]))
        regions_by_part: list[dict[str, list[CapturedRegion]]] = [{} for _ in part_starts]
        for capture_key, unit_key in downstream_keys.items():
            for region in regions_by_unit.pop(capture_key, ()):
                index = bisect_right(part_starts, region.start) - 1
                regions_by_part[index].setdefault(capture_key, []).append(
                    region.shift_by(-part_starts[index])
                )
                sizes = self._new_parts[index].sizes
                sizes[unit_key] = sizes.get(unit_key, 0) + region.end - region.start
        for part, regions in zip(self._new_parts, regions_by_part, strict=True):
            part.regions = Raw(_encode(regions))
        return self._reused_parts + self._new_parts


def _group_touching_mentions(mentions: Sequence[Mention]) -> Iterator[tuple[int, int, list[Mention]]]:
    """Yield the start, end and members of each maximal group of overlapping or adjacent `mentions`."""
    start, end, group = 0, -1, list[Mention]()
    for mention in sorted(mentions, key=get_mention_start):
        if mention[0] > end:
            if group:
                yield start, end, group
            start, end, group = mention[0], mention[1], [mention]
        else:
            end = max(end, mention[1])
            group.append(mention)
    if group:
        yield start, end, group


def _make_relative(value: Any, start: int) -> Any:
    if isinstance(value, Span):
        return () if type(value) is DocumentSpan else (value.start - start, value.end - start)
    return value
