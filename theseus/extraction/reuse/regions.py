"""Deriving copy regions and extraction regions from matches.

A unit's input is compared with its previous input regions, never with the previous page: text that the
unit did not read has no recorded mentions, even if it contains some.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from msgspec import Struct

from theseus.extraction.extractors import Extractor, Mention, get_mention_start
from theseus.extraction.locality import BoundedLocality, Locality, Range
from theseus.extraction.reuse.capture import CapturedRegion
from theseus.extraction.reuse.matchers import Matcher, TextMatch
from theseus.extraction.spans import Row

_CopyRegion = tuple[int, int, int, CapturedRegion]
"""`(low, high, shift, old_region)`: add `shift` to the offsets of the mentions in `old_region`, and copy
those that then start in `[low, high)`."""


class RegionTask(Struct, gc=False):
    """One input region of a unit. The offsets in `mentions` and `gaps` are relative to `start`."""

    start: int
    end: int
    text: str
    parameters: Row
    extractor: Extractor
    locality: Locality | None
    mentions: list[Mention]
    gaps: list[Range]
    """The ranges of start offsets whose mentions remain to be extracted."""

    def list_windows(self) -> list[tuple[int, int, int, int]]:
        """Return each range of `text` to extract from, followed by the range of mention starts it owns."""
        if self.locality is None:
            return [(start, end, start, end + 1) for start, end in self.gaps]
        return [
            (*window, start, end + (end == len(self.text)))
            for start, end in self.gaps
            for window in self.locality.get_windows(self.text, start, end)
        ]


def copy_identical_regions(
    tasks: Sequence[RegionTask], old_text: str, old_regions: Sequence[CapturedRegion]
) -> list[TextMatch]:
    """Complete each of `tasks` whose text and parameters equal those of an old region. Return the matches."""
    regions_by_input = {
        (old_text[region.start : region.end], region.parameters): region for region in old_regions
    }
    matches = []
    for task in tasks:
        if (region := regions_by_input.get((task.text, task.parameters))) is not None:
            task.mentions, task.gaps = region.mentions, []
            matches.append((region.start, task.start, len(task.text)))
    return matches


def match_regions(
    matcher: Matcher, old_text: str, old_ranges: Sequence[Range], new_text: str, new_ranges: Sequence[Range]
) -> list[TextMatch]:
    """Match `old_ranges` against `new_ranges` with one call of `matcher`. The matches use page offsets."""
    if not old_ranges or not new_ranges:
        return []
    old, new = _JoinedRegions(old_text, old_ranges), _JoinedRegions(new_text, new_ranges)
    return [
        (old_start, new_start + old_skip, length)
        for joined_old_start, joined_new_start, joined_length in matcher.match(old.text, new.text)
        for new_start, new_skip, new_length in new.split_range(joined_new_start, joined_length)
        for old_start, old_skip, length in old.split_range(joined_old_start + new_skip, new_length)
    ]


class _JoinedRegions:
    """Regions of a page, merged where they overlap and joined by newlines into one `text`."""

    def __init__(self, text: str, regions: Sequence[Range]) -> None:
        self._regions: list[Range] = []
        for start, end in sorted(regions):
            if self._regions and start <= self._regions[-1][1]:
                start, previous_end = self._regions.pop()
                end = max(end, previous_end)
            self._regions.append((start, end))
        self._offsets = [0, *accumulate(end - start + 1 for start, end in self._regions)]
        self.text = "\n".join(text[start:end] for start, end in self._regions)

    def split_range(self, start: int, length: int) -> Iterator[tuple[int, int, int]]:
        """Yield `(page_offset, offset_from_start, length)` for each region in a range of `text`."""
        for index in range(
            bisect_right(self._offsets, start) - 1, bisect_left(self._offsets, start + length)
        ):
            offset = self._offsets[index]
            low, high = max(start, offset), min(start + length, self._offsets[index + 1] - 1)
            if low < high:
                yield self._regions[index][0] + low - offset, low - start, high - low


class _IntervalIndex:
    def __init__(self, intervals: Sequence[Range]) -> None:
        self._order = sorted(range(len(intervals)), key=intervals.__getitem__)
        self._starts = [intervals[index][0] for index in self._order]
        self._max_ends = list(accumulate((intervals[index][1] for index in self._order), max))

    def find_overlapping(self, start: int, end: int) -> list[int]:
        """Return the indexes of the intervals that overlap `[start, end)`, possibly with false positives."""
        return self._order[bisect_right(self._max_ends, start) : bisect_left(self._starts, end)]


def copy_matched_mentions(
    tasks: Sequence[RegionTask], old_regions: Sequence[CapturedRegion], matches: Sequence[TextMatch]
) -> None:
    """Copy into each of `tasks` the old mentions that `matches` prove unchanged, and update its gaps."""
    match_index = _IntervalIndex([(new_start, new_start + length) for _, new_start, length in matches])
    region_index = _IntervalIndex([(region.start, region.end) for region in old_regions])
    for task in tasks:
        copy_regions = []
        for match_number in match_index.find_overlapping(task.start, task.end):
            old_start, new_start, length = matches[match_number]
            shift = new_start - old_start
            start, end = max(new_start, task.start), min(new_start + length, task.end)
            for region_number in region_index.find_overlapping(start - shift, end - shift):
                if copy_region := _find_copy_region(task, old_regions[region_number], start, end, shift):
                    copy_regions.append(copy_region)
        if copy_regions:
            _copy_mentions(task, sorted(copy_regions, key=lambda copy_region: copy_region[:2]))


def _find_copy_region(
    task: RegionTask, old_region: CapturedRegion, start: int, end: int, shift: int
) -> _CopyRegion | None:
    """Find the start offsets of `task` whose entire window is in both the match and `old_region`.

    The match is `[start, end)` of the new page. `shift` converts old page offsets to new ones.
    """
    start, end = max(start, old_region.start + shift), min(end, old_region.end + shift)
    if task.locality is None or start >= end or old_region.parameters != task.parameters:
        return None
    low, high = task.locality.get_safe_range(task.text, start - task.start, end - task.start)
    # A window that extends past the edge of both regions is truncated identically in both.
    if start == task.start == old_region.start + shift:
        low = 0
    if end == task.end == old_region.end + shift:
        high = len(task.text)
    # A copy between two gaps adds a window, so it must be longer than that window's margins.
    min_length = 1
    if isinstance(task.locality, BoundedLocality) and low > 0 and high < len(task.text):
        min_length = task.locality.scope + 2 * task.locality.context
    return (
        (low, high, old_region.start + shift - task.start, old_region) if high - low >= min_length else None
    )


def _copy_mentions(task: RegionTask, copy_regions: Sequence[_CopyRegion]) -> None:
    """Apply the sorted `copy_regions` to `task`, trimmed so that no start offset is copied twice."""
    task.mentions, task.gaps, covered_end = [], [], 0
    for low, high, shift, old_region in copy_regions:
        if high <= covered_end:
            continue
        if low > covered_end:
            task.gaps.append((covered_end, low))
        old_mentions = old_region.mentions
        start_index = bisect_left(old_mentions, max(low, covered_end) - shift, key=get_mention_start)
        if high == len(task.text) == old_region.end - old_region.start + shift:
            # This includes an empty mention at the very end of the region.
            end_index = len(old_mentions)
        else:
            end_index = bisect_left(old_mentions, high - shift, key=get_mention_start)
        copied = old_mentions[start_index:end_index]
        task.mentions += (
            [(start + shift, end + shift, outputs) for start, end, outputs in copied] if shift else copied
        )
        covered_end = high
    if covered_end < len(task.text):
        task.gaps.append((covered_end, len(task.text)))
