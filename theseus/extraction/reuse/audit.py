"""Checking an extractor's declared scope and context against its actual results."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct, field

from theseus.extraction.extractors import Mention, get_mention_start
from theseus.extraction.locality import BoundedLocality, Range
from theseus.extraction.reuse.regions import RegionTask

AuditDepth = Literal["none", "spot_check", "full"]

_FULL_AUDIT_SHARE = 0.006
"""The fraction of changed text that is extracted again in full audits."""
_SPOT_CHECK_INTERVAL = 12
_MAX_SPOT_CHECK_WIDTH = 500
"""Spot checks are skipped as too costly if a window is wider than this and than 1/40 of its region."""


class LocalityViolationError(Exception):
    """A blackbox exceeded its declared scope or context. The run must restart without region reuse for it."""

    def __init__(self, blackbox_key: str, reason: str) -> None:
        super().__init__(blackbox_key, reason)
        self.blackbox_key = blackbox_key
        self.reason = reason


class Auditor(Struct):
    """Distributes the audit budget over the changed pages. Stored by field name."""

    credit: float
    """The number of characters that full audits may still read."""
    changed_page_count: int = field(default=0, name="changed")

    @classmethod
    def for_size(cls, character_count: int) -> Auditor:
        return cls(min(6000, max(1500, character_count // 20)))

    def choose_depth(self, page_size: int) -> AuditDepth:
        """Return the audit depth for the next changed page, and charge it to the budget."""
        self.credit += _FULL_AUDIT_SHARE * page_size
        self.changed_page_count += 1
        if page_size <= self.credit:
            self.credit -= page_size
            return "full"
        count = self.changed_page_count
        return (
            "spot_check"
            if count <= _SPOT_CHECK_INTERVAL // 2 or count % _SPOT_CHECK_INTERVAL == 0
            else "none"
        )


def find_length_violation(mentions: Sequence[Mention], locality: BoundedLocality) -> str | None:
    """Describe the first of `mentions` that is empty or longer than `locality.scope`, if there is one."""
    for start, end, _ in mentions:
        if not 0 < end - start <= locality.scope:
            return f"a mention has {end - start} characters, expected 1 to scope={locality.scope}"
    return None


def choose_audit_ranges(task: RegionTask, locality: BoundedLocality, depth: AuditDepth) -> list[Range]:
    """Return the ranges of start offsets to extract again, for a `task` that copied mentions.

    A wide range around an edit detects a mention that the edit affected from beyond its context. The
    minimal window of a copied mention detects one that needs more context, even if no edit is near it.
    """
    size = len(task.text)
    if depth == "full":
        return [(0, size)]
    window_width = locality.scope + 2 * locality.context
    if window_width > max(_MAX_SPOT_CHECK_WIDTH, size // 40):
        return []
    start, end = task.gaps[size % len(task.gaps)] if task.gaps else (0, 0)
    margin = window_width + min(400, size // 40)
    next_index = bisect_left(task.mentions, end, key=get_mention_start)
    previous_index = bisect_left(task.mentions, start, key=get_mention_start) - 1
    neighbor_starts = {
        task.mentions[index][0] for index in (previous_index, next_index) if 0 <= index < len(task.mentions)
    }
    left = max(0, start - margin), min(size, start + 1)
    right = max(0, end - 1), min(size, end + margin)
    edit_ranges = [(left[0], right[1])] if end - start <= 2 * margin else [left, right]
    return edit_ranges + [(offset, offset + 1) for offset in sorted(neighbor_starts)]
