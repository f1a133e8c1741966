"""Evaluating a program on several pages in lockstep, so that each unit processes its regions as one batch."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from time import perf_counter
from typing import NamedTuple

from theseus.errors import InputError
from theseus.extraction.extractors import Extractor, ExtractorError, Mention, get_mention_start
from theseus.extraction.locality import SEGMENTATIONS, BoundedLocality, Locality, Range
from theseus.extraction.patterns import match_whole_text, remove_overlaps
from theseus.extraction.reuse.audit import (
    AuditDepth,
    LocalityViolationError,
    choose_audit_ranges,
    find_length_violation,
)
from theseus.extraction.reuse.blackboxes import BatchItemError, BlackboxRunner
from theseus.extraction.reuse.capture import CapturedRegion
from theseus.extraction.reuse.matchers import DN
from theseus.extraction.reuse.metrics import MatcherTrial, MetricsByUnit, UnitMetrics, add_metrics
from theseus.extraction.reuse.plan import ReusePlan
from theseus.extraction.reuse.regions import RegionTask
from theseus.extraction.reuse.versions import PageVersions
from theseus.extraction.spans import Row, Span
from theseus.extraction.xlog.evaluate import Evaluation, ExtractionRequest
from theseus.extraction.xlog.steps import format_exception_cause
from theseus.extraction.xlog.units import Unit

ExtractionResponse = list[list[Mention]]
"""The mentions in each region of an `ExtractionRequest`."""


class RecordedResponse(NamedTuple):
    """The response to one request of an evaluation, with the regions to capture."""

    unit_key: str
    character_count: int
    captured_regions: list[CapturedRegion]
    mentions: ExtractionResponse


@dataclass(eq=False)
class EvaluationTask:
    """An evaluation in progress, and the responses that it has received."""

    evaluation: Evaluation
    versions: PageVersions | None = None
    audit_depth: AuditDepth = "none"
    responses: list[RecordedResponse] = field(default_factory=list)


_Window = tuple[RegionTask, Span, int, int, int, int]
"""`(region, span, start, end, owned_start, owned_end)`: extract from `region.text[start:end]`, and keep
the mentions that start in `[owned_start, owned_end)`. A plain tuple, because there is one for each line."""


class ReuseEngine:
    def __init__(self, units: Sequence[Unit], plan: ReusePlan, runner: BlackboxRunner) -> None:
        self._units = units
        self.plan = plan
        self._runner = runner
        self._bound_extractors: dict[tuple[Unit, Row], Extractor] = {}
        self.metrics: MetricsByUnit = {}

    def run_tasks(self, tasks: Sequence[EvaluationTask]) -> None:
        """Run each evaluation to completion, first replaying the responses that its task already has."""
        for unit in self._units:
            start_time = perf_counter()
            for task in tasks:
                if task.versions:
                    task.versions.match_page(unit)
            add_metrics(self.metrics, {unit.key: UnitMetrics(seconds=perf_counter() - start_time)})
        pending = {task: request for task in tasks if (request := _replay_responses(task))}
        while pending:
            unit = min({request.unit for request in pending.values()}, key=self._units.index)
            batch = {task: request for task, request in pending.items() if request.unit is unit}
            self._serve_requests(unit, batch)
            for task in batch:
                del pending[task]
                if request := _send_response(task.evaluation, task.responses[-1].mentions):
                    pending[task] = request

    def _serve_requests(self, unit: Unit, batch: Mapping[EvaluationTask, ExtractionRequest]) -> None:
        """Copy the reusable mentions, extract the rest, and append a response to each task in `batch`."""
        start_time, metrics = perf_counter(), UnitMetrics()
        regions_by_task = {
            task: self._create_region_tasks(unit, request.regions) for task, request in batch.items()
        }
        trial_seconds = sum(
            self._reuse_mentions(unit, task, regions_by_task[task], metrics) for task in batch
        )
        extraction_start_time = perf_counter()
        windows_by_extractor: dict[Extractor, list[_Window]] = {}
        for task, request in batch.items():
            for region, (span, _) in zip(regions_by_task[task], request.regions, strict=True):
                if region.gaps:
                    windows_by_extractor.setdefault(region.extractor, []).extend(
                        [(region, span, *bounds) for bounds in region.list_windows()]
                    )
        gap_characters = sum(
            end - start
            for regions in regions_by_task.values()
            for region in regions
            for start, end in region.gaps
        )
        metrics.unmatched_characters = window_characters = sum(
            map(_count_characters, windows_by_extractor.values())
        )
        for extractor, windows in windows_by_extractor.items():
            self._extract_windows(unit, extractor, windows, metrics)
        metrics.window_seconds = perf_counter() - extraction_start_time - metrics.extract_seconds
        for task, request in batch.items():
            self._record_response(unit, task, regions_by_task[task], request, metrics)
        # Unmatched text counts as reused in proportion to the segment cache's hit rate.
        unreused_characters = (
            max(gap_characters, window_characters) * metrics.extracted_characters / window_characters
            if window_characters
            else 0
        )
        metrics.reused_characters = max(0, metrics.characters - unreused_characters)
        metrics.seconds = perf_counter() - start_time - trial_seconds
        add_metrics(self.metrics, {unit.key: metrics})

    def _create_region_tasks(self, unit: Unit, inputs: Sequence[tuple[Span, Row]]) -> list[RegionTask]:
        regions, page, bound_parameters = [], None, None
        for span, parameters in inputs:
            if span.page is not page or parameters != bound_parameters:
                page, bound_parameters = span.page, parameters
                extractor = self._bind_extractor(unit, parameters)
                locality = self._get_locality(unit, extractor, page.has_block_lines)
            text = page.text[span.start : span.end]
            regions.append(
                RegionTask(
                    start=span.start,
                    end=span.end,
                    text=text,
                    parameters=parameters,
                    extractor=extractor,
                    locality=locality,
                    mentions=[],
                    gaps=[(0, len(text))],
                )
            )
        return regions

    def _bind_extractor(self, unit: Unit, parameters: Row) -> Extractor:
        if (unit, parameters) not in self._bound_extractors:
            try:
                self._bound_extractors[unit, parameters] = unit.blackbox.bind_parameters(parameters)
            except InputError as error:
                raise ExtractorError(f"{unit}: {error}") from None
        return self._bound_extractors[unit, parameters]

    def _get_locality(self, unit: Unit, extractor: Extractor, has_block_lines: bool) -> Locality | None:
        if has_block_lines and extractor.locality == SEGMENTATIONS["paragraph"]:
            return SEGMENTATIONS["line"]
        return None if unit.blackbox.key in self.plan.nonlocal_blackboxes else extractor.locality

    def _reuse_mentions(
        self, unit: Unit, task: EvaluationTask, regions: Sequence[RegionTask], metrics: UnitMetrics
    ) -> float:
        """Copy old mentions into `regions`. Return the seconds spent on matcher trials."""
        if task.versions is None:
            return 0
        start_time = perf_counter()
        for matcher_name in self.plan.trials.get(unit.key, ()):
            trial = task.versions.measure_matcher(unit, regions, matcher_name)
            metrics.trials.setdefault(matcher_name, MatcherTrial()).add(trial)
        trial_seconds = perf_counter() - start_time
        if self.plan.get_matcher_name(unit.key) != DN:
            task.versions.reuse_mentions(unit, regions)
        return trial_seconds

    def _extract_windows(
        self, unit: Unit, extractor: Extractor, windows: list[_Window], metrics: UnitMetrics
    ) -> None:
        if extractor.function is match_whole_text and not unit.selections:
            for region, _, start, end, _, _ in windows:
                region.mentions.append((start, end, None))
            metrics.extracted_characters += _count_characters(windows)
            return
        use_cache = unit.key in self.plan.cached_units
        results = self._iter_window_mentions(unit, extractor, windows, metrics, use_cache=use_cache)
        for window, mentions in zip(windows, results, strict=True):
            window[0].mentions += mentions

    def _iter_window_mentions(
        self,
        unit: Unit,
        extractor: Extractor,
        windows: Sequence[_Window],
        metrics: UnitMetrics,
        *,
        use_cache: bool,
    ) -> Iterator[Sequence[Mention]]:
        """Yield the mentions that each of `windows` owns, with offsets relative to its region."""
        texts = [region.text[start:end] for region, _, start, end, _, _ in windows]
        is_captured = unit.key in self.plan.captured_units
        extract_texts = self._runner.extract_cached if use_cache else self._runner.extract_uncached
        try:
            results = list(extract_texts(extractor, texts, is_captured, metrics))
        except BatchItemError as error:
            assert error.__cause__
            raise _make_extractor_error(unit, windows[error.index][1], error.__cause__) from error.__cause__
        for window, text, mentions in zip(windows, texts, results, strict=True):
            if not mentions:
                yield ()
                continue
            region, span, shift, _, owned_start, owned_end = window
            if (
                is_captured
                and (locality := _get_declared_locality(region))
                and (reason := find_length_violation(mentions, locality))
            ):
                raise LocalityViolationError(unit.blackbox.key, f"on {span.page.name}, {reason}")
            try:
                mentions = unit.filter_mentions(extractor, text, mentions)
            except ExtractorError as error:
                raise _make_extractor_error(unit, span, error) from None
            yield [
                (start + shift, end + shift, outputs)
                for start, end, outputs in mentions
                if owned_start <= start + shift < owned_end
            ]

    def _record_response(
        self,
        unit: Unit,
        task: EvaluationTask,
        regions: Sequence[RegionTask],
        request: ExtractionRequest,
        metrics: UnitMetrics,
    ) -> None:
        response, character_count = [], 0
        for region, (span, _) in zip(regions, request.regions, strict=True):
            character_count += len(region.text)
            # Only a region with both copied and extracted mentions needs sorting and auditing.
            if region.gaps and region.gaps != [(0, len(region.text))]:
                region.mentions.sort(key=get_mention_start)
                if task.audit_depth != "none" and (locality := _get_declared_locality(region)):
                    ranges = choose_audit_ranges(region, locality, task.audit_depth)
                    metrics.audited_characters += self._audit_region(unit, region, span, ranges)
            response.append(
                remove_overlaps(region.mentions) if region.extractor.find_candidates else region.mentions
            )
        captured_regions = [
            CapturedRegion(region.start, region.end, region.parameters, region.mentions)
            for region in (regions if unit.key in self.plan.captured_units else ())
        ]
        task.responses.append(RecordedResponse(unit.key, character_count, captured_regions, response))
        metrics.characters += character_count
        metrics.region_count += len(regions)
        metrics.mention_count += sum(map(len, response))

    def _audit_region(self, unit: Unit, region: RegionTask, span: Span, ranges: Sequence[Range]) -> float:
        """Extract the mentions that start in `ranges` again, and return the number of characters read.

        Raises `LocalityViolationError` if they differ from those in `region`.
        """
        assert region.locality
        windows = [
            (region, span, *bounds, *owned_range)
            for owned_range in ranges
            for bounds in region.locality.get_windows(region.text, *owned_range)
        ]
        audit_metrics = UnitMetrics()
        results = self._iter_window_mentions(unit, region.extractor, windows, audit_metrics, use_cache=False)
        for (*_, owned_start, owned_end), actual in zip(windows, results, strict=True):
            expected = {mention for mention in region.mentions if owned_start <= mention[0] < owned_end}
            if difference := set(actual) ^ expected:
                offset = span.start + min(map(get_mention_start, difference))
                reason = "its mentions depend on text beyond its scope and context"
                raise LocalityViolationError(
                    unit.blackbox.key, f"at character {offset} of {span.page.name}, {reason}"
                )
        return audit_metrics.extracted_characters


def _count_characters(windows: Sequence[_Window]) -> int:
    return sum(end - start for _, _, start, end, _, _ in windows)


def _get_declared_locality(region: RegionTask) -> BoundedLocality | None:
    """Return the scope and context of the extractor if the user declared them, and so they may be wrong."""
    if isinstance(region.locality, BoundedLocality) and not region.extractor.is_locality_derived:
        return region.locality
    return None


def _make_extractor_error(unit: Unit, span: Span, error: BaseException) -> ExtractorError:
    return ExtractorError(f"{unit} failed on {span.page.name}: {format_exception_cause(error)}")


def _replay_responses(task: EvaluationTask) -> ExtractionRequest | None:
    """Start the evaluation of `task`, send it the recorded responses, and return its next request."""
    request = next(task.evaluation, None)
    for response in task.responses:
        request = _send_response(task.evaluation, response.mentions)
    return request


def _send_response(evaluation: Evaluation, response: ExtractionResponse) -> ExtractionRequest | None:
    try:
        return evaluation.send(response)
    except StopIteration:
        return None
