"""The result rows of a run, and the report of what reuse saved."""

import weakref
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import IO, Any

import msgspec

from theseus.extraction.locality import SEGMENTATIONS, BoundedLocality
from theseus.extraction.reuse.costs import CostModel
from theseus.extraction.reuse.metrics import MetricsByUnit, UnitMetrics
from theseus.extraction.reuse.plan import ReusePlan
from theseus.extraction.xlog.units import Unit


@dataclass(frozen=True)
class UnitReport:
    name: str
    line: int
    input: str
    """The names of the units whose mentions it reads, or "page"."""
    locality: str
    selections: list[str]
    matcher: str
    cached: bool
    """Whether it used the segment cache."""
    estimated_seconds: float | None
    seconds: float
    """The measured time, summed over all processes."""
    characters: int
    """The number of characters that it would read without reuse, on all pages."""
    read: int
    """The number of characters that its extractor read, including the audit."""
    reused: float
    """The fraction of `characters` that it did not have to read."""


def build_unit_reports(
    units: list[Unit],
    *,
    plan: ReusePlan,
    model: CostModel | None,
    metrics: MetricsByUnit,
    sizes: Mapping[str, int],
) -> list[UnitReport]:
    reports = []
    for unit in units:
        unit_metrics, size = metrics.get(unit.key, UnitMetrics()), sizes.get(unit.key, 0)
        estimate = model.estimate_unit_seconds(unit, plan.assignment) if model and model.metrics else None
        reports.append(
            UnitReport(
                name=unit.blackbox.name,
                line=unit.line,
                input=", ".join(dict.fromkeys(parent.blackbox.name for parent in unit.parents)) or "page",
                locality=_describe_locality(unit, plan),
                selections=list(map(str, unit.selections)),
                matcher=plan.get_matcher_name(unit.key),
                cached=unit.key in plan.cached_units,
                estimated_seconds=estimate,
                seconds=unit_metrics.seconds,
                characters=size,
                read=round(unit_metrics.extracted_characters + unit_metrics.audited_characters),
                reused=_count_reused_characters(size, unit_metrics) / size if size else 0.0,
            )
        )
    return reports


def _count_reused_characters(size: int, metrics: UnitMetrics) -> float:
    return max(0.0, size - (metrics.characters - metrics.reused_characters + metrics.audited_characters))


def compute_savings(
    sizes: Mapping[str, int], metrics: MetricsByUnit, historical_metrics: MetricsByUnit
) -> dict[str, float]:
    """Return the characters and seconds that reuse saved, as totals that can be summed over pages.

    `historical_metrics` supplies each unit's extraction time per character.
    """
    reused = {
        key: _count_reused_characters(size, metrics.get(key, UnitMetrics())) for key, size in sizes.items()
    }
    seconds_per_character = {
        key: unit_metrics.extract_seconds / unit_metrics.extracted_characters
        for key, unit_metrics in historical_metrics.items()
        if unit_metrics.extracted_characters
    }
    return {
        "characters": sum(sizes.values()),
        "reused": round(sum(reused.values())),
        "seconds": sum(unit_metrics.seconds for unit_metrics in metrics.values()),
        "seconds_saved": sum(count * seconds_per_character.get(key, 0) for key, count in reused.items()),
    }


def _describe_locality(unit: Unit, plan: ReusePlan) -> str:
    extractor = unit.blackbox.extractor
    if extractor is None:
        return "depends on arguments"
    if extractor.locality is None or unit.blackbox.key in plan.nonlocal_blackboxes:
        return "unbounded"
    if isinstance(extractor.locality, BoundedLocality):
        return f"scope {extractor.locality.scope}, context {extractor.locality.context}"
    return next(
        (f"per {per}" for per, locality in SEGMENTATIONS.items() if locality == extractor.locality), "custom"
    )


@dataclass(frozen=True)
class ExtractionReport:
    pages: int
    identical: int
    """The number of pages that were unchanged since the previous snapshot, and whose rows were reused."""
    units: list[UnitReport]
    notes: list[str]
    """Warnings about extractors whose declared scope or context is wrong."""
    seconds: float

    @property
    def reused(self) -> float:
        """The fraction of all units' input characters that did not have to be read."""
        characters = sum(unit.characters for unit in self.units)
        return sum(unit.reused * unit.characters for unit in self.units) / characters if characters else 0.0


class Extraction:
    """The rows of a program's last rule, in page order. Large results are backed by a temporary file.

    Each row is a dict keyed by the head's variables. A document is its path, and a span is
    `{"text", "start", "end"}`.
    """

    def __init__(
        self, columns: tuple[str, ...], rows_file: IO[bytes], row_count: int, report: ExtractionReport
    ) -> None:
        self.columns = columns
        self.report = report
        self._rows_file = rows_file
        self._row_count = row_count
        weakref.finalize(self, rows_file.close)

    def __len__(self) -> int:
        return self._row_count

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(msgspec.json.decode, self.iter_json_lines())

    def iter_json_lines(self) -> Iterator[bytes]:
        """Yield each row as JSON, without a trailing newline."""
        offset = 0
        while True:
            self._rows_file.seek(offset)
            lines = self._rows_file.readlines(1 << 16)
            if not lines:
                return
            offset = self._rows_file.tell()
            yield from (line[:-1] for line in lines)
