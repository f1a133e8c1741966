"""Statistics from a program's previous runs: the inputs of the cost model, and locality violations."""

from collections.abc import Sequence
from dataclasses import replace

from msgspec import Struct, field

from theseus.extraction.program import Program
from theseus.extraction.reuse.audit import LocalityViolationError
from theseus.extraction.reuse.costs import CostModel
from theseus.extraction.reuse.matchers import MATCHERS, Matcher
from theseus.extraction.reuse.metrics import MetricsByUnit, add_metrics
from theseus.extraction.reuse.optimizer import optimize_plan
from theseus.extraction.reuse.plan import ReusePlan

_DECAY = 0.5
"""The weight of earlier runs when a run is merged. The last three runs therefore dominate the metrics."""


class CostStatistics(Struct):
    """Stored by field name: a renamed field needs `field(name=...)`."""

    metrics: MetricsByUnit = field(default_factory=dict, name="figures")
    size: float = 0
    """The bytes of changed pages that `metrics` covers."""
    seconds: float = 0
    """The total time for those pages, including parsing and joins."""
    violations: dict[str, str] = field(default_factory=dict, name="distrusted")
    """The reason for each locality violation, by blackbox key."""

    def restrict_to(self, program: Program) -> CostStatistics:
        """Return the statistics of the units of `program`. If any unit is new, the metrics are reset."""
        unit_keys = {unit.key for unit in program.units}
        blackbox_keys = {unit.blackbox.key for unit in program.units}
        metrics = {key: unit_metrics for key, unit_metrics in self.metrics.items() if key in unit_keys}
        violations = {key: reason for key, reason in self.violations.items() if key in blackbox_keys}
        if metrics.keys() != unit_keys:
            return CostStatistics(violations=violations)
        return CostStatistics(metrics, self.size, self.seconds, violations)

    def merge_run(self, metrics: MetricsByUnit, size: float, seconds: float) -> CostStatistics:
        """Return these statistics, decayed, plus a (possibly partial) run over `size` changed bytes."""
        if not size:
            return self
        return CostStatistics(
            metrics=add_metrics(add_metrics({}, self.metrics, _DECAY), metrics),
            size=_DECAY * self.size + size,
            seconds=_DECAY * self.seconds + seconds,
            violations=self.violations,
        )

    def record_violation(self, violation: LocalityViolationError) -> None:
        self.violations[violation.blackbox_key] = violation.reason

    def build_cost_model(
        self, program: Program, size: float, matchers: Sequence[Matcher] = MATCHERS, *, use_cache: bool = True
    ) -> CostModel:
        """Return the cost model for a run over `size` bytes of changed pages."""
        return CostModel(
            program.units, self.metrics, matchers, scale=size / (self.size or 1), use_cache=use_cache
        )

    def choose_plan(self, model: CostModel) -> ReusePlan:
        return replace(optimize_plan(model), nonlocal_blackboxes=frozenset(self.violations))

    def format_warnings(self, program: Program) -> list[str]:
        names = {unit.blackbox.key: unit.blackbox.name for unit in program.units}
        return [
            f'The declared scope or context of "{names[key]}" is wrong: {reason}. It now reads each changed '
            "text in full, so the results are correct. Fix the declaration to restore region reuse."
            for key, reason in self.violations.items()
        ]
