"""Running a program over one snapshot of a corpus, reusing the results of the previous run."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from tempfile import SpooledTemporaryFile
from time import perf_counter
from typing import get_args

from xxhash import xxh3_128_digest

from theseus.errors import InputError, TheseusError
from theseus.extraction import corpus
from theseus.extraction.cyclex import merge_into_single_blackbox
from theseus.extraction.dispatch import PartitionDispatcher
from theseus.extraction.fingerprints import compute_fingerprint
from theseus.extraction.load import load_program
from theseus.extraction.partition import PageTask, Partition
from theseus.extraction.planner import ReuseMode, ReusePlanner, ReuseStrategy
from theseus.extraction.program import Program
from theseus.extraction.report import Extraction, ExtractionReport, build_unit_reports
from theseus.extraction.reuse.audit import Auditor, LocalityViolationError
from theseus.extraction.reuse.blackboxes import BlackboxRunner
from theseus.extraction.reuse.capture_file import (
    CaptureReader,
    CaptureRecord,
    CaptureTrailer,
    CaptureWriter,
    read_capture,
    write_capture,
)
from theseus.extraction.reuse.matchers import MATCHERS, Matcher
from theseus.extraction.reuse.statistics import CostStatistics
from theseus.extraction.rows import iter_result_lines
from theseus.extraction.workers import Workers
from theseus.store.segment_cache import SegmentCache

_MAX_BUFFERED_BYTES = 1 << 20
"""The memory limit for result rows, and for the records of one batch."""
_RECORD_OVERHEAD_BYTES = 1000


def extract(
    program: Program | str | PathLike[str],
    directory: str | PathLike[str],
    *,
    reuse: ReuseMode = "auto",
    workers: Workers | int | None = None,
    progress: Callable[[int, int], None] | None = None,
    matchers: Sequence[Matcher] = MATCHERS,
    assign: Sequence[str] | None = None,
) -> Extraction:
    """Run `program` (compiled, or the path of an xlog file) over the files in `directory`.

    Every `reuse` mode returns the same rows. `workers` is a number of processes or a cluster; by default
    all cores are used once that saves time. `progress` is called with the finished and the total page
    count. The optimizer chooses among `matchers`, DN and RU, unless `assign` names one for each unit.
    """
    start_time = perf_counter()
    if reuse not in get_args(ReuseMode):
        raise InputError(f"reuse must be one of {', '.join(get_args(ReuseMode))}, got {reuse!r}.")
    program = program if isinstance(program, Program) else load_program(program)
    state_directory = program.root / ".theseus" / "extraction"
    # Each mode has its own capture file, so that running one mode does not overwrite the others' state.
    capture_name = f"{program.path.stem[:60]}-{compute_fingerprint(_get_program_name(program))[:8]}.{reuse}"
    capture_path = None if reuse == "none" else state_directory / capture_name
    if reuse == "whole":
        merged_program = merge_into_single_blackbox(program)
        program, reuse = (merged_program, reuse) if merged_program else (program, "page")
    run = _SnapshotRun(
        program=program,
        directory=Path(directory),
        strategy=ReuseStrategy(reuse, matchers, assign),
        workers=workers,
        progress=progress,
        start_time=start_time,
    )
    try:
        if capture_path:
            state_directory.parent.mkdir(mode=0o700, exist_ok=True)
            state_directory.mkdir(mode=0o700, exist_ok=True)
        with closing(SegmentCache(state_directory / "segments.db" if reuse == "auto" else None)) as cache:
            return run.extract_with_retries(capture_path, cache)
    except OSError as error:
        path = error.filename or state_directory
        raise TheseusError(f"{path} cannot be written: {error.strerror}.") from None


def _get_program_name(program: Program) -> str:
    is_in_workspace = program.path.is_relative_to(program.root)
    return (program.path.relative_to(program.root) if is_in_workspace else program.path).as_posix()


@dataclass(kw_only=True)
class _SnapshotRun:
    program: Program
    directory: Path
    strategy: ReuseStrategy
    workers: Workers | int | None
    progress: Callable[[int, int], None] | None
    start_time: float

    def extract_with_retries(self, capture_path: Path | None, cache: SegmentCache) -> Extraction:
        """Extract the snapshot. After a locality violation, restart without region reuse for its unit."""
        violations: list[LocalityViolationError] = []
        while True:
            with ExitStack() as stack:
                reader = stack.enter_context(read_capture(capture_path))
                writer = stack.enter_context(write_capture(capture_path)) if capture_path else None
                statistics = reader.trailer.statistics.restrict_to(self.program)
                for violation in violations:
                    statistics.record_violation(violation)
                try:
                    snapshot_pass = _SnapshotPass(self, statistics, reader=reader, writer=writer, cache=cache)
                    return snapshot_pass.extract_rows()
                except LocalityViolationError as violation:
                    violations.append(violation)


@dataclass
class _PageBatch:
    """Consecutive pages. The partition made from `tasks` fills in `changed_records`."""

    records: list[CaptureRecord] = field(default_factory=list)
    changed_records: list[CaptureRecord] = field(default_factory=list)
    tasks: list[PageTask] = field(default_factory=list)
    changed_bytes: int = 0
    buffered_bytes: int = 0


class _SnapshotPass:
    """One attempt to extract all pages of the snapshot."""

    def __init__(
        self,
        run: _SnapshotRun,
        statistics: CostStatistics,
        *,
        reader: CaptureReader,
        writer: CaptureWriter | None,
        cache: SegmentCache,
    ) -> None:
        self._run = run
        self._reader = reader
        self._writer = writer
        self._cache = cache
        self._rows_key = run.program.compute_rows_key(statistics.violations)
        self._total_page_count = total_bytes = 0
        for file in corpus.iter_files(run.directory):
            self._total_page_count += 1
            total_bytes += file.size
        self._planner = ReusePlanner(run.program, run.strategy, statistics, total_bytes)
        self._auditor = Auditor.for_size(total_bytes)
        self._dispatcher = PartitionDispatcher[_PageBatch](run.program, cache, run.workers)
        self._sizes_by_unit: Counter[str] = Counter()
        self._finished_page_count = self._identical_page_count = 0

    def extract_rows(self) -> Extraction:
        program, runner, row_count = self._run.program, BlackboxRunner(self._cache.get_segments), 0
        with self._dispatcher, ExitStack() as cleanup_on_error:
            rows_file = cleanup_on_error.enter_context(SpooledTemporaryFile(_MAX_BUFFERED_BYTES))
            try:
                for lines in iter_result_lines(program, self._iter_page_rows(), runner):
                    rows_file.write(lines)
                    row_count += lines.count(b"\n")
            finally:
                self._cache.add_segments(runner.new_segments)
            statistics = self._planner.get_statistics()
            if self._writer:
                self._writer.commit(CaptureTrailer(self._rows_key, statistics))
            cleanup_on_error.pop_all()
        return Extraction(program.columns, rows_file, row_count, self._build_report(statistics))

    def _build_report(self, statistics: CostStatistics) -> ExtractionReport:
        program, planner = self._run.program, self._planner
        unit_reports = build_unit_reports(
            program.units,
            plan=planner.plan,
            model=planner.get_cost_model(),
            metrics=planner.metrics,
            sizes=self._sizes_by_unit,
        )
        return ExtractionReport(
            pages=self._finished_page_count,
            identical=self._identical_page_count,
            units=unit_reports,
            notes=statistics.format_warnings(program),
            seconds=perf_counter() - self._run.start_time,
        )

    def _iter_page_rows(self) -> Iterator[tuple[str, bytes]]:
        for batch in self._iter_batches():
            self._dispatcher.start_workers_if_worthwhile(self._planner.remaining_seconds)
            plan = self._planner.plan_partition(batch.changed_bytes)
            self._dispatcher.submit_partition(batch, Partition(plan, batch.tasks))
            yield from self._drain_finished(wait_for_all=False)
        yield from self._drain_finished(wait_for_all=True)

    def _iter_batches(self) -> Iterator[_PageBatch]:
        batch, are_stored_rows_valid = _PageBatch(), self._reader.trailer.rows_key == self._rows_key
        for file in corpus.iter_files(self._run.directory):
            content, old_record = file.read_bytes(), self._reader.seek_record(file.name)
            digest = xxh3_128_digest(content) if self._writer else b""
            if old_record and are_stored_rows_valid and old_record.digest == digest:
                self._planner.record_page(len(content), is_changed=False)
                self._identical_page_count += 1
                batch.records.append(old_record)
                batch.buffered_bytes += (
                    len(old_record.rows) + len(old_record.capture) + _RECORD_OVERHEAD_BYTES
                )
            else:
                previous_capture = old_record.capture if old_record else b""
                self._planner.record_page(len(content), is_changed=True, has_capture=bool(previous_capture))
                audit_depth = self._auditor.choose_depth(len(content)) if previous_capture else "none"
                record = CaptureRecord(file.name, digest, rows=b"", sizes={}, capture=b"")
                batch.tasks.append(PageTask(file.name, content, previous_capture, audit_depth))
                batch.changed_records.append(record)
                batch.records.append(record)
                batch.changed_bytes += len(content)
                batch.buffered_bytes += 2 * _RECORD_OVERHEAD_BYTES
            if (
                batch.changed_bytes >= self._planner.partition_size
                or batch.buffered_bytes >= _MAX_BUFFERED_BYTES
            ):
                yield batch
                batch = _PageBatch()
        yield batch

    def _drain_finished(self, *, wait_for_all: bool) -> Iterator[tuple[str, bytes]]:
        """Write the pages of finished batches to the capture file, and yield each page's name and rows."""
        for batch, partition in self._dispatcher.iter_finished(wait_for_all=wait_for_all):
            self._planner.record_partition(partition, batch.changed_bytes)
            for record, result in zip(batch.changed_records, partition.results, strict=True):
                record.rows, record.sizes, record.capture = result
                if partition.refused_texts:
                    # The next run extracts the page again, and so requests the refused texts again.
                    record.digest = record.capture = b""
            for record in batch.records:
                self._sizes_by_unit.update(record.sizes)
                if self._writer:
                    self._writer.write_frame(record)
                yield record.name, record.rows
            self._finished_page_count += len(batch.records)
            if self._run.progress:
                self._run.progress(self._finished_page_count, self._total_page_count)
