"""Per-step metrics of a run, exported as JSON-compatible data for `Result.figures`."""

from collections.abc import Iterable
from time import perf_counter
from typing import Any

from theseus.dataflow.tokens import Outcome

MAX_SPANS_PER_STEP = 100


class StepMetrics:
    """The counters and timings of one step."""

    __slots__ = ("dropped_count", "max_queue_depth", "outcome_counts", "seconds", "spans")

    def __init__(self) -> None:
        self.outcome_counts = [0, 0, 0]
        self.seconds = 0.0
        self.max_queue_depth = 0
        self.dropped_count = 0
        self.spans: list[tuple[float, float, int]] = []

    def record_firing(self, outcome: int, start_time: float) -> None:
        now = perf_counter()
        self.outcome_counts[outcome] += 1
        self.seconds += now - start_time
        if len(self.spans) < MAX_SPANS_PER_STEP:
            self.spans.append((start_time, now, outcome))


def export_metrics(
    step_metrics: Iterable[tuple[str, StepMetrics]], start_time: float, end_time: float
) -> dict[str, Any]:
    """Return the firing counts, time, maximum queue depth and first spans of each step.

    A span is [start, end, outcome], with times in seconds since `start_time`.
    """
    outcome_names = [outcome.name.lower() for outcome in Outcome]
    steps = {
        name: {
            "firings": sum(metrics.outcome_counts),
            "false": metrics.outcome_counts[Outcome.FALSE],
            "errors": metrics.outcome_counts[Outcome.ERROR],
            "seconds": round(metrics.seconds, 6),
            "queue_depth": metrics.max_queue_depth,
            "dropped": metrics.dropped_count,
            "spans": [
                [round(start - start_time, 6), round(end - start_time, 6), outcome_names[outcome]]
                for start, end, outcome in metrics.spans
            ],
        }
        for name, metrics in step_metrics
    }
    return {"seconds": round(end_time - start_time, 6), "steps": steps}
