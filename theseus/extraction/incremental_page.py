"""Incremental extraction from one page across an agent's checks. The caller stores the reuse state."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct, field
from xxhash import xxh3_128_digest

from theseus.extraction.extractors import ExtractorError
from theseus.extraction.fingerprints import FORMAT_VERSION
from theseus.extraction.partition import PageResult, PageTask, Partition
from theseus.extraction.program import Program
from theseus.extraction.report import compute_savings
from theseus.extraction.reuse.audit import Auditor, LocalityViolationError
from theseus.extraction.reuse.blackboxes import BlackboxRunner, describe_refusal
from theseus.extraction.reuse.metrics import MetricsByUnit
from theseus.extraction.reuse.optimizer import add_matcher_trials
from theseus.extraction.reuse.statistics import CostStatistics
from theseus.extraction.rows import iter_result_lines
from theseus.extraction.spans import TextDocument

_MATCHER_TRIAL_INTERVAL = 8
"""The number of page versions between two measurements of the matchers."""


class _ReuseState(Struct):
    """Stored by field name: a renamed field needs `field(name=...)`."""

    format_version: int = field(name="format")
    statistics: CostStatistics = field(name="history")
    auditor: Auditor
    digest: bytes = b""
    """A digest of the text and of everything else that `result` depends on."""
    result: PageResult = PageResult(b"", {}, b"")


class IncrementalPage:
    """One version of a page, with the `stored_state` that `serialize_state` returned for the previous one.

    Until `is_up_to_date`, run the result of `create_partition` and pass it to `apply_result`.
    """

    def __init__(self, program: Program, page: TextDocument, stored_state: bytes | None) -> None:
        self._program = program
        self._page = page
        self._state = _deserialize_state(stored_state) or _ReuseState(
            FORMAT_VERSION, CostStatistics(), Auditor.for_size(len(page.text))
        )
        self._state.statistics = self._state.statistics.restrict_to(program)
        self._metrics: MetricsByUnit = {}

    @property
    def is_up_to_date(self) -> bool:
        return self._state.digest == self._compute_digest()

    @property
    def scratch_seconds(self) -> float | None:
        """The estimated time to extract the page without reuse, or None if nothing was measured yet."""
        statistics = self._state.statistics
        if not statistics.size:
            return None
        model = statistics.build_cost_model(self._program, len(self._page.text), use_cache=False)
        return max(model.estimate_total_seconds({}), model.scale * statistics.seconds)

    def create_partition(self, budget_used: Mapping[str, int]) -> Partition:
        state, size = self._state, len(self._page.text)
        model = state.statistics.build_cost_model(self._program, size)
        plan, previous_capture = state.statistics.choose_plan(model), state.result.capture
        if state.auditor.changed_page_count % _MATCHER_TRIAL_INTERVAL == 0:
            plan = add_matcher_trials(model, plan)
        audit_depth = state.auditor.choose_depth(size) if previous_capture else "none"
        task = PageTask(self._page.name, self._page, previous_capture, audit_depth)
        return Partition(plan, [task], budget_used)

    def apply_result(self, partition: Partition) -> None:
        """Update the state from a finished `partition`, or raise its error.

        A locality violation is recorded instead of raised, and the page then needs another partition.
        """
        state = self._state
        if isinstance(partition.error, LocalityViolationError):
            state.statistics.record_violation(partition.error)
            return
        if partition.error:
            raise partition.error
        self._metrics = partition.metrics
        state.statistics = state.statistics.merge_run(
            partition.metrics, len(self._page.text), partition.seconds
        )
        state.digest, state.result = self._compute_digest(), partition.results[0]

    def get_encoded_rows(self) -> tuple[str, bytes]:
        """Return the page's name and rows, as `combine_page_rows` takes them."""
        return self._page.name, self._state.result.rows

    def get_savings(self) -> dict[str, float]:
        return compute_savings(self._state.result.sizes, self._metrics, self._state.statistics.metrics)

    def get_warnings(self) -> list[str]:
        return self._state.statistics.format_warnings(self._program)

    def serialize_state(self) -> bytes:
        return msgspec.msgpack.encode(self._state)

    def _compute_digest(self) -> bytes:
        rows_key = self._program.compute_rows_key(self._state.statistics.violations)
        return xxh3_128_digest(f"{rows_key}{self._page.name}\0{self._page.text}".encode())


def combine_page_rows(program: Program, pages: Sequence[tuple[str, bytes]]) -> list[dict[str, Any]]:
    """Return the result of `program` for `pages`, after evaluating its rules that join across them."""
    runner = BlackboxRunner()
    lines = b"".join(iter_result_lines(program, pages, runner))
    if runner.refused_texts:
        raise ExtractorError(describe_refusal(runner.refused_texts[0]))
    return msgspec.json.Decoder().decode_lines(lines)


def _deserialize_state(stored_state: bytes | None) -> _ReuseState | None:
    """Return None if `stored_state` is missing, corrupt or of another format version."""
    try:
        state = msgspec.msgpack.decode(stored_state or b"", type=_ReuseState)
    except msgspec.DecodeError:
        return None
    return state if state.format_version == FORMAT_VERSION else None
