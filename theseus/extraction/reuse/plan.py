"""The reuse plan: the matcher, capture and cache settings of each unit of a program."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from theseus.extraction.reuse.matchers import DN, MATCHERS, Matcher


@dataclass(frozen=True, kw_only=True)
class ReusePlan:
    """Units are identified by their keys. The default plan extracts from scratch and stores nothing."""

    assignment: Mapping[str, str] = field(default_factory=dict)
    """The name of each unit's matcher."""
    captured_units: frozenset[str] = frozenset()
    """Units whose regions and mentions are stored for the next run, including all whose matcher is not DN."""
    cached_units: frozenset[str] = frozenset()
    """Units that look up each window in the segment cache before extracting from it."""
    trials: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The matchers to measure for each unit. Empty outside the sample."""
    nonlocal_blackboxes: frozenset[str] = frozenset()
    """The keys of the blackboxes that violated their declared scope or context."""
    rows_key: str = ""
    """If not empty, the row cache is enabled, and its entries are valid for this key."""
    matchers: tuple[Matcher, ...] = MATCHERS

    def get_matcher_name(self, unit_key: str) -> str:
        return self.assignment.get(unit_key, DN)

    def find_matcher(self, name: str) -> Matcher | None:
        """Return the matcher called `name`, or None for DN and RU, which compare no text."""
        return next((matcher for matcher in self.matchers if matcher.name == name), None)
