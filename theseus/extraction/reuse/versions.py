"""Matching a page against the capture of its previous version, while a program runs on it."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from time import thread_time

from theseus.extraction.reuse.capture import CapturedRegion, PageCapture
from theseus.extraction.reuse.matchers import RU, Matcher, TextMatch
from theseus.extraction.reuse.metrics import MatcherTrial
from theseus.extraction.reuse.plan import ReusePlan
from theseus.extraction.reuse.regions import (
    RegionTask,
    copy_identical_regions,
    copy_matched_mentions,
    match_regions,
)
from theseus.extraction.spans import TextDocument
from theseus.extraction.xlog.units import Unit


def get_capture_key(unit: Unit, plan: ReusePlan) -> str:
    """Return the key of the regions of `unit` in a capture.

    It changes after a locality violation, because the mentions captured before may be wrong.
    """
    return unit.key + "!" * (unit.blackbox.key in plan.nonlocal_blackboxes)


@dataclass
class MatchState:
    """The matches found on one page so far."""

    recyclable_matches: set[TextMatch] = field(default_factory=set)
    """The matches that RU uses."""
    page_matches: dict[str, tuple[list[TextMatch], float]] = field(default_factory=dict)
    """By matcher name, the matches between the two entire pages and the seconds that they took."""


class PageVersions:
    def __init__(
        self, page: TextDocument, old_capture: PageCapture | None, plan: ReusePlan, match_state: MatchState
    ) -> None:
        self._page = page
        is_comparable = old_capture and old_capture.has_block_lines == page.has_block_lines
        self._old_capture = old_capture if is_comparable else None
        self._plan = plan
        self._match_state = match_state

    def match_page(self, unit: Unit) -> None:
        """Run the matcher of `unit` if it reads the page. Call this first, so that RU works in any order."""
        matcher = self._plan.find_matcher(self._plan.get_matcher_name(unit.key))
        if matcher and unit.reads_page and self._get_old_regions(unit):
            self._match_state.recyclable_matches.update(self._get_page_matches(matcher)[0])

    def reuse_mentions(self, unit: Unit, tasks: Sequence[RegionTask]) -> None:
        """Copy old mentions into `tasks` with the matcher assigned to `unit`, and update their gaps."""
        if self._get_old_regions(unit):
            matcher_name = self._plan.get_matcher_name(unit.key)
            self._copy_mentions(unit, tasks, matcher_name, self._match_state.recyclable_matches)

    def measure_matcher(self, unit: Unit, tasks: Sequence[RegionTask], matcher_name: str) -> MatcherTrial:
        """Measure `matcher_name` on copies of `tasks`. RU is measured without other units' matches."""
        if not self._get_old_regions(unit):
            return MatcherTrial()
        if (matcher := self._plan.find_matcher(matcher_name)) and unit.reads_page:
            self._get_page_matches(matcher)
        tasks, start_time = [copy(task) for task in tasks], thread_time()
        match_seconds = self._copy_mentions(unit, tasks, matcher_name, set())
        unmatched_characters = sum(end - start for task in tasks for start, end, _, _ in task.list_windows())
        copy_seconds = thread_time() - start_time - match_seconds
        if matcher and unit.reads_page:
            match_seconds = self._get_page_matches(matcher)[1]
        return MatcherTrial(
            characters=sum(len(task.text) for task in tasks),
            unmatched_characters=unmatched_characters,
            match_seconds=match_seconds,
            copy_seconds=copy_seconds,
        )

    def _get_old_regions(self, unit: Unit) -> list[CapturedRegion]:
        if self._old_capture is None:
            return []
        return self._old_capture.regions_by_unit.get(get_capture_key(unit, self._plan), [])

    def _copy_mentions(
        self, unit: Unit, tasks: Sequence[RegionTask], matcher_name: str, recyclable_matches: set[TextMatch]
    ) -> float:
        """Match and copy mentions into `tasks`, and return the seconds spent in the matcher."""
        assert self._old_capture
        old_text, old_regions = self._old_capture.text, self._get_old_regions(unit)
        matcher = self._plan.find_matcher(matcher_name)
        identical_matches = copy_identical_regions(tasks, old_text, old_regions)
        changed_tasks = [task for task in tasks if task.gaps]
        start_time = thread_time()
        if matcher is None:
            assert matcher_name == RU
            matches = list(recyclable_matches)
        elif unit.reads_page:
            matches = self._get_page_matches(matcher)[0]
        else:
            identical_ranges = {(old_start, old_start + length) for old_start, _, length in identical_matches}
            old_ranges = [
                (region.start, region.end)
                for region in old_regions
                if (region.start, region.end) not in identical_ranges
            ]
            new_ranges = [(task.start, task.end) for task in changed_tasks]
            matches = match_regions(matcher, old_text, old_ranges, self._page.text, new_ranges)
            recyclable_matches.update(matches)
        match_seconds = thread_time() - start_time
        if matches and (local_tasks := [task for task in changed_tasks if task.locality]):
            copy_matched_mentions(local_tasks, old_regions, matches)
        return match_seconds

    def _get_page_matches(self, matcher: Matcher) -> tuple[list[TextMatch], float]:
        assert self._old_capture
        page_matches = self._match_state.page_matches
        if matcher.name not in page_matches:
            start_time = thread_time()
            matches = matcher.match(self._old_capture.text, self._page.text)
            page_matches[matcher.name] = matches, thread_time() - start_time
        return page_matches[matcher.name]
