"""Choosing the reuse plan for one run over a snapshot, and refining it from the first changed pages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from theseus.errors import InputError
from theseus.extraction.partition import Partition
from theseus.extraction.program import Program
from theseus.extraction.reuse.costs import CostModel
from theseus.extraction.reuse.matchers import DN, MATCHERS, RU, Matcher
from theseus.extraction.reuse.metrics import MetricsByUnit, add_metrics
from theseus.extraction.reuse.optimizer import add_matcher_trials
from theseus.extraction.reuse.plan import ReusePlan
from theseus.extraction.reuse.statistics import CostStatistics

ReuseMode = Literal["auto", "none", "page", "whole"]

# Each `_BYTES` pair is a minimum and a maximum.
_SAMPLE_SHARE = 0.015
_SAMPLE_BYTES = (24_000, 300_000)
_PARTITION_SECONDS = 0.1
_PARTITION_BYTES = (24_000, 500_000)
_MODEL_PARTITION_SECONDS, _MODEL_PARTITION_BYTES = 30.0, (24_000, 4_000_000)
"""The partition size for a model that uses all cores, which is much faster on large batches."""
_PRIOR_BYTES = 200_000
"""The weight of the prior estimate that half of the snapshot has changed."""


@dataclass(frozen=True)
class ReuseStrategy:
    mode: ReuseMode = "auto"
    matchers: Sequence[Matcher] = MATCHERS
    assign: Sequence[str] | None = None
    """A matcher name for each unit, which overrides the optimizer."""

    @property
    def uses_regions(self) -> bool:
        return self.mode in ("auto", "whole")


class ReusePlanner:
    def __init__(
        self, program: Program, strategy: ReuseStrategy, statistics: CostStatistics, total_bytes: int
    ) -> None:
        _validate_assignment(strategy, len(program.units))
        self._program = program
        self._strategy = strategy
        self._previous_statistics = self._statistics = statistics
        self._total_bytes = total_bytes
        self._seen_bytes = self._changed_bytes = self._matchable_bytes = self._processed_bytes = 0
        self._seconds = 0.0
        has_model = any(extractor.execution_mode == "all cores" for extractor in program.extractors)
        self._partition_seconds = _MODEL_PARTITION_SECONDS if has_model else _PARTITION_SECONDS
        self._partition_bytes = _MODEL_PARTITION_BYTES if has_model else _PARTITION_BYTES
        self.metrics: MetricsByUnit = {}
        self.plan = ReusePlan()
        self._remaining_sample_bytes: int | None = None if strategy.uses_regions else 0
        """None until the first changed page."""

    @property
    def partition_size(self) -> int:
        """The bytes of changed pages to put in the next partition."""
        size = self._partition_seconds * self._processed_bytes / self._seconds if self._seconds else 0
        return self._remaining_sample_bytes or _clamp_size(size, self._partition_bytes)

    @property
    def remaining_seconds(self) -> float:
        """The estimated extraction time for the rest of the snapshot."""
        size, seconds = float(self._processed_bytes), self._seconds
        # The first pages include import and trial time, so previous runs give a better estimate.
        if size < 3 * _PARTITION_BYTES[0] and seconds < 3 * _PARTITION_SECONDS:
            size, seconds = self._previous_statistics.size, self._previous_statistics.seconds
        if not (size and self._changed_bytes):
            return 0.0
        return (self._expected_changed_bytes - self._processed_bytes) * seconds / size

    def record_page(self, size: int, *, is_changed: bool, has_capture: bool = False) -> None:
        self._matchable_bytes += size * has_capture
        self._seen_bytes += size
        self._changed_bytes += size * is_changed
        if is_changed and self._remaining_sample_bytes is None:
            self._choose_plan()
            sample_bytes = _clamp_size(_SAMPLE_SHARE * self._total_bytes, _SAMPLE_BYTES)
            self._remaining_sample_bytes = sample_bytes if self._strategy.assign is None else 0

    def plan_partition(self, size: int) -> ReusePlan:
        """Return the plan for the next partition, of `size` bytes, with trials if it is in the sample.

        Does not wait for the sample: until its results arrive, the plan is based on previous runs.
        """
        if not (self._remaining_sample_bytes and size):
            return self.plan
        self._remaining_sample_bytes = max(0, self._remaining_sample_bytes - size)
        return add_matcher_trials(self._build_cost_model(self._expected_changed_bytes), self.plan)

    def record_partition(self, partition: Partition, size: int) -> None:
        add_metrics(self.metrics, partition.metrics)
        self._processed_bytes += size
        self._seconds += partition.seconds
        if partition.plan.trials:
            self._statistics = self.get_statistics()
            self._choose_plan()

    def get_statistics(self) -> CostStatistics:
        """Return the statistics of previous runs, merged with this run so far."""
        return self._previous_statistics.merge_run(self.metrics, self._processed_bytes, self._seconds)

    def get_cost_model(self) -> CostModel | None:
        """Return the model that chose the plan, scaled to the changed pages, or None without region reuse."""
        if not self._strategy.uses_regions:
            return None
        matchable_share = self._matchable_bytes / (self._changed_bytes or 1)
        return replace(self._build_cost_model(self._changed_bytes), matchable_share=matchable_share)

    @property
    def _expected_changed_bytes(self) -> float:
        changed_share = (self._changed_bytes + _PRIOR_BYTES / 2) / (self._seen_bytes + _PRIOR_BYTES)
        return self._changed_bytes + changed_share * max(0, self._total_bytes - self._seen_bytes)

    def _build_cost_model(self, size: float) -> CostModel:
        use_cache = self._strategy.mode == "auto"
        return self._statistics.build_cost_model(
            self._program, size, self._strategy.matchers, use_cache=use_cache
        )

    def _choose_plan(self) -> None:
        self.plan = self._statistics.choose_plan(self._build_cost_model(self._expected_changed_bytes))
        if (names := self._strategy.assign) is not None:
            assignment = {unit.key: name for unit, name in zip(self._program.units, names, strict=True)}
            captured_units = frozenset(key for key, name in assignment.items() if name != DN)
            self.plan = replace(self.plan, assignment=assignment, captured_units=captured_units)


def _validate_assignment(strategy: ReuseStrategy, unit_count: int) -> None:
    valid_names = [DN, RU, *(matcher.name for matcher in strategy.matchers)]
    names = strategy.assign
    if names is not None and (len(names) != unit_count or set(names) - set(valid_names)):
        raise InputError(
            f"assign must name one of {', '.join(valid_names)} for each of the {unit_count} units, "
            f"got {names!r}."
        )


def _clamp_size(size: float, limits: tuple[int, int]) -> int:
    return int(min(max(size, limits[0]), limits[1]))
