"""Measurements of IE units, which are summed over pages and partitions, and decay over runs.

They are stored by field name: a renamed field needs `field(name=...)`.
"""

from collections.abc import Mapping
from typing import Self

from msgspec import Struct, field


class _AdditiveMetrics(Struct):
    def add(self, other: Self, weight: float = 1.0) -> None:
        for name in self.__struct_fields__:
            if not isinstance(value := getattr(other, name), dict):
                setattr(self, name, getattr(self, name) + weight * value)


class MatcherTrial(_AdditiveMetrics):
    """The result of running one matcher for one unit on the sample pages."""

    characters: float = 0
    unmatched_characters: float = field(default=0, name="left")
    """Characters that would still have to be extracted."""
    match_seconds: float = 0
    copy_seconds: float = 0


class UnitMetrics(_AdditiveMetrics):
    characters: float = 0
    """Characters in the unit's input regions, on changed pages."""
    reused_characters: float = field(default=0, name="reused")
    """Characters covered by copied or cached mentions."""
    unmatched_characters: float = field(default=0, name="left")
    """Characters in the extraction windows that remained after matching."""
    extracted_characters: float = field(default=0, name="extracted")
    """Characters in the windows that missed the segment cache, which the extractor read."""
    window_count: float = field(default=0, name="pieces")
    """The number of windows that the extractor read."""
    audited_characters: float = field(default=0, name="audited")
    """Additional characters that the audit read."""
    region_count: float = field(default=0, name="regions")
    mention_count: float = field(default=0, name="mentions")
    extract_seconds: float = 0
    window_seconds: float = field(default=0, name="piece_seconds")
    """Time spent on windows outside the extractor: slicing, cache lookups and shifting mentions."""
    seconds: float = 0
    trials: dict[str, MatcherTrial] = field(default_factory=dict)

    def add(self, other: Self, weight: float = 1.0) -> None:
        super().add(other, weight)
        for matcher_name, trial in other.trials.items():
            self.trials.setdefault(matcher_name, MatcherTrial()).add(trial, weight)


MetricsByUnit = dict[str, UnitMetrics]
"""Keyed by `Unit.key`."""


def add_metrics(
    total: MetricsByUnit, addend: Mapping[str, UnitMetrics], weight: float = 1.0
) -> MetricsByUnit:
    """Add `weight` times `addend` to `total` in place, and return `total`."""
    for key, metrics in addend.items():
        total.setdefault(key, UnitMetrics()).add(metrics, weight)
    return total
