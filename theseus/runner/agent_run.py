"""One run of one agent: each start URL flows through the agent's plan to a commit of its own."""

from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from time import perf_counter
from typing import Any

from theseus.agents.compiled_agent import COMPARISON_OUTPUT, CompiledAgent
from theseus.agents.loader import Agent
from theseus.changes.observation import ChangeSet
from theseus.clock import Clock
from theseus.dataflow import Failure, Fork, Null, Plan, Relation, Resource, ThreadPool, operator
from theseus.errors import TheseusError
from theseus.fetch import RequestCoalescer
from theseus.operators.changes import ComparisonResult
from theseus.operators.resources import SearchIndex
from theseus.runner.check import CHECK_RESOURCES, Check, open_session
from theseus.runner.commit import build_commit, build_failure_commit
from theseus.runner.host_queue import HostQueue
from theseus.runner.report import AgentRunResult, merge_metrics
from theseus.runner.resources import SharedResources
from theseus.runner.stored_check import StoredCheck
from theseus.store.model import Commit, RunSummary, StartUrlState

MAX_CONCURRENT_CHECKS = 256
BASELINE_SAMPLE_SIZE = 10
_FORK_STEP = "check"
_STEP_PREFIX = f"{_FORK_STEP}/"


@dataclass(frozen=True)
class CheckBatch:
    """Start URLs to check, with their state when the run began. Checking a batch twice commits once."""

    agent: Agent
    agent_id: int
    start_states: list[StartUrlState]
    sessions: Mapping[str, bytes | None] = field(default_factory=dict)
    """The stored login state, by start URL."""


class AgentRun:
    def __init__(
        self,
        batch: CheckBatch,
        shared: SharedResources,
        coalescer: RequestCoalescer | None = None,
        on_progress: Callable[[int], None] | None = None,
        serial: bool = False,
    ) -> None:
        self._batch, self._agent, self._shared = batch, batch.agent, shared
        self._result = AgentRunResult(RunSummary(self._agent.name, shared.clock.now(), 0.0))
        self._coalescer = coalescer
        self._serial = serial
        self._on_progress = on_progress
        self._active_hosts: dict[Check, str] = {}
        starts = ((get_host(self._agent.start_urls[start.url]), start) for start in batch.start_states)
        self._queue = HostQueue(starts, self._agent.access.per_host or 4)

    async def run_checks(self) -> AgentRunResult:
        start_time, shared, compiled = perf_counter(), self._shared, self._agent.compiled
        resources = {AgentRun: self, Clock: shared.clock, SearchIndex: shared.search_index}
        if not compiled.has_blocking_steps:
            # Otherwise the run gets threads of its own, so that a slow operator delays no other agent.
            resources[ThreadPool] = shared.threads
        try:
            result = await _build_run_plan(compiled).run_async(resources=resources, serial=self._serial)
        finally:
            for check in self._active_hosts:
                await check.page_source.session.close()
        summary = self._result.run
        summary.figures["steps"] = {
            name.removeprefix(_STEP_PREFIX): metrics
            for name, metrics in result.figures["steps"].items()
            if name.startswith(_STEP_PREFIX)
        }
        summary.figures["seconds"] = result.figures["seconds"]
        summary.seconds = perf_counter() - start_time
        for gap in () if summary.failed else result.gaps:
            if self._is_named_step(gap.step):
                self._result.add_warning(self._redact(f"Partial: {gap}".replace(_STEP_PREFIX, "", 1)))
        return self._result

    async def iter_checks(self) -> AsyncIterator[Check]:
        """Yield a check for each start URL, as its host has a free slot."""
        while self._queue:
            host, start = await self._queue.acquire_item()
            check = self._create_check(StoredCheck(self._agent, self._batch.agent_id, start, self._shared))
            self._active_hosts[check] = host
            yield check

    def _create_check(self, stored: StoredCheck) -> Check:
        login_state = self._batch.sessions.get(stored.start.url)
        session = open_session(stored, login_state, self._coalescer, may_prefetch=not self._serial)
        return Check(stored, session, login_state)

    async def _build_commit(self, check: Check, ending: ComparisonResult | Failure | None) -> Commit | None:
        if isinstance(ending, Failure):
            return await build_failure_commit(check, ending.error, self._describe_failure(ending))
        commit = await build_commit(check, ending)
        if commit and check.transaction.has_rebased:
            # The records may now come from parts of the pages that no stored version has.
            commit.versions = [*commit.versions, *check.page_source.take_versions()]
        return commit

    async def finish_check(self, check: Check, ending: ComparisonResult | Failure | None) -> None:
        """Commit `check`, and add it to the result of the run."""
        self._queue.release_slot(self._active_hosts.pop(check))
        writer, summary, page_source = self._shared.writer, self._result.run, check.page_source
        try:
            await page_source.session.close()
            commit = await self._build_commit(check, ending)
            if commit is None or writer is None or await writer.commit(commit):
                change_set = ending.change_set if isinstance(ending, ComparisonResult) else None
                self._count_check(check, commit, change_set if isinstance(change_set, ChangeSet) else None)
            else:
                summary.records += check.stored.start.record_count
                self._add_warning(check, "Another run checked this at the same time, and its result stands.")
        except TheseusError as error:
            self._count_failure(check, self._redact(str(error)))
        summary.checked += 1
        metrics = summary.figures
        metrics["requests"] = metrics.get("requests", 0) + page_source.session.request_count
        if page_source.parsed_count:
            metrics["parsed"] = metrics.get("parsed", 0) + page_source.parsed_count
        merge_metrics(metrics, check.log.metrics)
        if self._on_progress:
            self._on_progress(1)

    def _count_check(self, check: Check, commit: Commit | None, change_set: ChangeSet | None) -> None:
        result, summary = self._result, self._result.run
        start = commit.source if commit else check.stored.start
        summary.records += start.record_count
        if commit and (message_count := len(commit.messages)):
            summary.figures["messages"] = summary.figures.get("messages", 0) + message_count
        if start.cause:
            self._count_failure(check, start.cause)
        for warning in dict.fromkeys([*check.log.warnings, *(change_set.warnings if change_set else ())]):
            self._add_warning(check, self._redact(warning))
        for event in commit.events if commit else ():
            if event.reported:
                result.events.append(event)
                if event.event in ("new", "changed", "removed"):
                    setattr(summary, event.event, getattr(summary, event.event) + 1)
        if change_set and change_set.is_baseline:
            summary.baselines += 1
            limit = None if check.transaction.is_dry_run else max(0, BASELINE_SAMPLE_SIZE - len(result.found))
            records = change_set.upserted_records
            result.found += [record.fields for record in records if record.matches_filter][:limit]

    def _count_failure(self, check: Check, cause: str) -> None:
        self._result.run.failed += 1
        self._result.failures[check.stored.start.url] = cause

    def _add_warning(self, check: Check, text: str) -> None:
        has_several_urls = len(self._agent.start_urls) > 1
        self._result.add_warning(f"{check.stored.start.url}: {text}" if has_several_urls else text)

    def _describe_failure(self, failure: Failure) -> str:
        """Name the step if the user named it, or if the error is a bug."""
        if self._is_named_step(failure.step) or not isinstance(failure.error, TheseusError):
            return self._redact(str(failure).replace(f'"{_STEP_PREFIX}', '"', 1))
        return self._redact(failure.cause)

    def _is_named_step(self, step: str) -> bool:
        return step.removeprefix(_STEP_PREFIX).partition("/")[0] in self._agent.compiled.user_step_names

    def _redact(self, text: str) -> str:
        return self._shared.secrets.redact(text)


def get_host(url: str) -> str:
    return url.partition("//")[2].partition("/")[0]


@operator(time_limit=None)
async def start_checks(run: Resource[AgentRun]) -> AsyncIterator[Check]:
    async for check in run.iter_checks():
        yield check


@operator(time_limit=None, concurrency=MAX_CONCURRENT_CHECKS)
async def commit_check(check: Check, ending: Any, run: Resource[AgentRun]) -> None:
    """Store the comparison that the check's plan produced, or its failure."""
    if isinstance(ending, Relation):  # A Changes step inside a stream has a gathered output.
        ending = ending[0] if ending else None
    await run.finish_check(check, ending if isinstance(ending, ComparisonResult | Failure) else None)


@lru_cache(maxsize=256)
def _build_run_plan(compiled: CompiledAgent) -> Plan:
    plan, check_plan = Plan("run"), compiled.check_plan
    check: Any = plan.step("checks", start_checks())
    inputs = {name: check["inputs"][name] for name in check_plan.inputs}
    fork = Fork(check, check_plan, inputs, provides=CHECK_RESOURCES)
    result = plan.step(_FORK_STEP, fork, concurrency=MAX_CONCURRENT_CHECKS)
    # A Fork gives a record of its outputs only if it has several.
    comparison = result[COMPARISON_OUTPUT] if len(check_plan.outputs) > 1 else result
    plan.step(
        "commit", commit_check(check, plan.step("ending", Null([comparison, result.false, result.error])))
    )
    return plan
