"""A partition: a self-contained unit of extraction work that can run in any process, and be retried."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import NamedTuple

from theseus.errors import TheseusError
from theseus.extraction.corpus import decode_page
from theseus.extraction.program import Program
from theseus.extraction.reuse.audit import AuditDepth, LocalityViolationError
from theseus.extraction.reuse.blackboxes import BlackboxRunner, SegmentLookup
from theseus.extraction.reuse.capture import CapturedRegion, PageCapture
from theseus.extraction.reuse.engine import EvaluationTask, RecordedResponse, ReuseEngine
from theseus.extraction.reuse.metrics import MatcherTrial, MetricsByUnit, UnitMetrics, add_metrics
from theseus.extraction.reuse.plan import ReusePlan
from theseus.extraction.reuse.row_cache import RowCache
from theseus.extraction.reuse.versions import MatchState, PageVersions, get_capture_key
from theseus.extraction.rows import encode_page_rows
from theseus.extraction.spans import TextDocument


@dataclass
class PageTask:
    name: str
    content: bytes | TextDocument
    """The bytes of a file, or a page that is already decoded."""
    previous_capture: bytes = b""
    """The serialized `PageCapture` of the page's previous version."""
    audit_depth: AuditDepth = "none"
    responses: list[RecordedResponse] = field(default_factory=list)
    """The progress so far, which is replayed if the partition is resubmitted."""
    match_state: MatchState = field(default_factory=MatchState)


class PageResult(NamedTuple):
    rows: bytes
    sizes: dict[str, int]
    """The number of characters in each unit's input regions, by unit key."""
    capture: bytes


class _CacheLookupNeeded(Exception):
    """The partition needs segment cache entries that the client has not supplied yet."""


@dataclass
class Partition:
    """Pages to extract under `plan`. `run` sets one of `results`, `error` or `missing_hashes`.

    Without access to the segment cache, `run` stops at the first lookup and sets `missing_hashes`.
    The client calls `supply_segments` and resubmits the partition, which resumes from there.
    """

    plan: ReusePlan
    pages: list[PageTask]
    budget_used: Mapping[str, int] = field(default_factory=dict)
    cached_segments: dict[bytes, bytes] = field(default_factory=dict)
    """The entries that the client supplied. Empty bytes mark a cache miss."""
    missing_hashes: list[bytes] = field(default_factory=list)
    new_segments: dict[bytes, bytes] = field(default_factory=dict)
    """Entries to add to the segment cache. They are valid even if the run failed."""
    results: list[PageResult] = field(default_factory=list)
    refused_texts: list[str] = field(default_factory=list)
    """The texts that an extractor declined to read. If there are any, `results` may lack rows."""
    error: TheseusError | LocalityViolationError | None = None
    metrics: MetricsByUnit = field(default_factory=dict)
    seconds: float = 0.0

    def supply_segments(self, segments: Mapping[bytes, bytes]) -> None:
        """Provide the cache entries that exist for `missing_hashes`."""
        self.cached_segments = dict.fromkeys(self.missing_hashes, b"") | dict(segments)
        self.missing_hashes = []

    def run(self, program: Program, lookup: SegmentLookup | None = None) -> Partition:
        """Evaluate `program` on the pages, reading the segment cache through `lookup`, and return self."""
        start_time = perf_counter()
        runner = BlackboxRunner(lookup or self._look_up_supplied, self.budget_used)
        self.new_segments, self.budget_used = runner.new_segments, runner.budget_used
        engine = ReuseEngine(program.units, _enable_row_cache(program, self.plan), runner)
        try:
            self.results = self._evaluate_pages(program, engine)
            self.pages, self.cached_segments = [], {}
        except _CacheLookupNeeded:
            pass
        except (TheseusError, LocalityViolationError) as error:
            self.error, self.pages = error, []
        self.refused_texts += runner.refused_texts
        add_metrics(self.metrics, engine.metrics)
        self.seconds += perf_counter() - start_time
        return self

    def _look_up_supplied(self, hashes: Collection[bytes]) -> Mapping[bytes, bytes]:
        if any(digest not in self.cached_segments for digest in hashes):
            self.missing_hashes = list({*hashes, *self.cached_segments})
            raise _CacheLookupNeeded
        return self.cached_segments

    def _evaluate_pages(self, program: Program, engine: ReuseEngine) -> list[PageResult]:
        evaluations = [_PageEvaluation(program, engine.plan, page_task) for page_task in self.pages]
        engine.run_tasks([evaluation.task for evaluation in evaluations])
        return [evaluation.build_result(engine.metrics) for evaluation in evaluations]


def _enable_row_cache(program: Program, plan: ReusePlan) -> ReusePlan:
    """Return `plan` with the row cache on, if `program` has an anchor and a downstream unit is captured.

    A cached part stores the regions of every downstream unit, so all of them are then captured.
    """
    downstream_keys = program.downstream_unit_keys
    if downstream_keys.isdisjoint(plan.captured_units) or program.anchor is None:
        return plan
    rows_key = program.compute_rows_key(plan.nonlocal_blackboxes)
    return replace(plan, captured_units=plan.captured_units | downstream_keys, rows_key=rows_key)


class _PageEvaluation:
    def __init__(self, program: Program, plan: ReusePlan, page_task: PageTask) -> None:
        self._program, self._plan = program, plan
        self._page = page = decode_page(page_task.name, page_task.content)
        evaluation, self._tables = program.start_evaluation(page)
        old_capture = None
        if page_task.previous_capture and plan.captured_units:
            old_capture = PageCapture.from_bytes(page_task.previous_capture)
        self._row_cache = None
        if plan.rows_key and program.anchor:
            self._row_cache = RowCache(page, old_capture, plan.rows_key)
            evaluation = self._row_cache.filter_evaluation(evaluation, program.anchor)
        elif old_capture:
            old_capture.load_part_regions(old_capture.parts)
        versions = PageVersions(page, old_capture, plan, page_task.match_state)
        self.task = EvaluationTask(evaluation, versions, page_task.audit_depth, page_task.responses)

    def build_result(self, metrics: MetricsByUnit) -> PageResult:
        """Return the page's result, and add its row cache hits to `metrics` as identical regions."""
        capture = self._build_capture()
        sizes = self._row_cache.sum_reused_sizes() if self._row_cache else Counter[str]()
        for unit_key, size in sizes.items():
            trials = {name: MatcherTrial(size, 0) for name in self._plan.trials.get(unit_key, ())}
            add_metrics(
                metrics, {unit_key: UnitMetrics(characters=size, reused_characters=size, trials=trials)}
            )
        for response in self.task.responses:
            sizes[response.unit_key] += response.character_count
        if self._row_cache:
            self._tables[self._program.result_relation].rows += self._row_cache.iter_reused_rows()
        return PageResult(encode_page_rows(self._program, self._page, self._tables), dict(sizes), capture)

    def _build_capture(self) -> bytes:
        program, page = self._program, self._page
        capture_keys = {unit.key: get_capture_key(unit, self._plan) for unit in program.units}
        regions_by_unit: dict[str, list[CapturedRegion]] = {}
        for response in self.task.responses:
            if response.captured_regions:
                regions_by_unit.setdefault(capture_keys[response.unit_key], []).extend(
                    response.captured_regions
                )
        parts = []
        if self._row_cache:
            downstream_keys = {
                capture_key: unit_key
                for unit_key, capture_key in capture_keys.items()
                if unit_key in program.downstream_unit_keys
            }
            rows = self._tables[program.result_relation].rows
            parts = self._row_cache.capture_parts(rows, regions_by_unit, downstream_keys)
        if not (regions_by_unit or parts):
            return b""
        return PageCapture(page.text, page.has_block_lines, regions_by_unit, parts).to_bytes()
