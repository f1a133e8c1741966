"""After an edit or an upgrade, runs the current plan over the old pages, and compares with that result."""

from dataclasses import replace

from theseus.agents.compiled_agent import COMPARISON_OUTPUT
from theseus.changes.detection import detect_changes
from theseus.changes.masked_conditions import reveal_for_conditions
from theseus.changes.observation import ChangeSet, Observation
from theseus.changes.parsed_page import ParsedPage, list_pages
from theseus.changes.rebase import rebase_state
from theseus.changes.record_matching import DryBaseline, RecordSets
from theseus.changes.rule_change import RuleChange
from theseus.changes.rules import ChangeRules
from theseus.changes.state import PreviousState
from theseus.clock import Clock
from theseus.dataflow import Plan, Relation, ThreadPool
from theseus.documents import Wrapper
from theseus.errors import TheseusError
from theseus.fetch import Page, Request
from theseus.operators.changes import ComparisonResult
from theseus.operators.page_source import NextPageRequest, PageSource, compute_page_id, to_request
from theseus.operators.resources import CheckLog, CheckTransaction, SearchIndex
from theseus.runner.offline_session import create_offline_session
from theseus.runner.old_pages import OldPages, RecordingSession
from theseus.runner.page_cache import CachingPageSource
from theseus.runner.replay_plan import build_replay_plan, depends_only_on_pages
from theseus.runner.stored_check import StoredCheck
from theseus.runner.transaction import StoreTransaction
from theseus.store.model import StartUrlState


class Replay:
    """Rebases the previous state of one check, once `live_source` has read the live pages."""

    def __init__(
        self,
        stored: StoredCheck,
        change: RuleChange,
        live_source: CachingPageSource,
        recording: RecordingSession | None,
    ) -> None:
        self._stored, self._change, self._recording = stored, change, recording
        self._live_states = list(live_source.page_states.values())

    async def build_comparison_base(self, observation: Observation, rules: ChangeRules) -> PreviousState:
        stored, threads = self._stored, self._stored.shared.threads
        previous = await stored.load_previous_state()
        if self._is_request_edited():
            return previous
        try:
            live = DryBaseline(await threads.call(detect_changes, PreviousState(), observation, rules))
        except TheseusError:
            return previous  # The comparison fails in the same way, and the stored state stays.
        plan = build_replay_plan(stored.agent.compiled)
        if self._can_use_live_result(live, rules, is_replayable=plan is not None):
            replayed: DryBaseline | None = live
            has_old_pages = True
        else:
            replayed, has_old_pages = await self._run_plan(plan)
        confirmed = None
        if (pending := previous.comparison.unconfirmed_events) and previous.records:
            # The pages of an unconfirmed event are stored, but its record still has the earlier values.
            records = [previous.records[key] for key in pending if key in previous.records]
            until = max(record.last_changed for record in records or previous.records.values())
            confirmed, _ = await self._run_plan(plan, until)
        sets = RecordSets(
            previous=previous,
            change=self._change,
            rules=reveal_for_conditions(rules, observation.mask),
            live_pages=list_pages(observation.rows.provenance),
            live=live,
            replayed=replayed,
            confirmed=confirmed,
            has_old_pages=has_old_pages,
            was_failing=stored.start.failure_count > 0,
        )
        return await threads.call(rebase_state, sets)

    def _is_request_edited(self) -> bool:
        """The answer to another form or URL says nothing about how the old one has changed."""
        old_hashes = {state.request_hash for state in self._stored.state.pages} - {0}
        live_hashes = {state.request_hash for state in self._live_states}
        return self._change.is_selection_edited and bool(old_hashes) and old_hashes.isdisjoint(live_hashes)

    def _can_use_live_result(self, live: DryBaseline, rules: ChangeRules, *, is_replayable: bool) -> bool:
        """Return whether the live pages are all the pages of the last check, unchanged."""
        old_hashes = {state.body_hash for state in self._stored.state.pages}
        if not old_hashes or old_hashes != {state.body_hash for state in self._live_states}:
            return False
        if live.change_set.incomplete_cause or rules.detail_pages or self._recording is None:
            return False
        parsed_hashes = {state.request_hash for state in self._live_states}
        requests = (page.request for page in self._recording.iter_metadata())
        if not parsed_hashes.issuperset(map(self._stored.hash_request, requests)):
            return False
        # An operator with effects may read more than the pages, which only an edit justifies ignoring.
        compiled = self._stored.agent.compiled
        return is_replayable or (self._change.is_selection_edited and depends_only_on_pages(compiled))

    async def _run_plan(
        self, plan: Plan | None, until: float | None = None
    ) -> tuple[DryBaseline | None, bool]:
        """Return the dry baseline of the old pages if they give one, and whether any was available."""
        stored = self._stored
        if plan is None or self._recording is None:
            return None, False
        parsed_hashes = {state.request_hash for state in self._live_states}
        old_pages = OldPages(stored, self._recording, parsed_hashes, until)
        shared = replace(stored.shared, writer=None)
        first_check = StoredCheck(stored.agent, stored.agent_id, StartUrlState(stored.start.url), shared)
        first_check.start_time = stored.start_time
        request = stored.agent.build_request(stored.start.url)
        is_edited = bool(self._change.list_edits())
        known_ids = None if is_edited else set(stored.page_states)
        resources = {
            PageSource: _ReplayPageSource(first_check, request, old_pages, known_ids),
            CheckTransaction: StoreTransaction(first_check),
            CheckLog: CheckLog(),
            Clock: shared.clock,
            SearchIndex: SearchIndex(),
        }
        if not stored.agent.compiled.has_blocking_steps:
            resources[ThreadPool] = shared.threads
        try:
            result = await plan.run_async(
                stored.agent.compiled.bind_start_request(request), resources=resources
            )
        except TheseusError:
            return None, old_pages.has_old_pages
        comparison = result[COMPARISON_OUTPUT]
        if isinstance(comparison, Relation):  # A Changes step inside a stream has a gathered output.
            comparison = comparison[0] if comparison else None
        change_set = comparison.change_set if isinstance(comparison, ComparisonResult) else None
        if not (isinstance(change_set, ChangeSet) and old_pages.has_old_pages):
            return None, old_pages.has_old_pages
        covers_last_check = old_pages.covers_last_check and not change_set.incomplete_cause
        return DryBaseline(change_set, covers_last_check, old_pages.is_exact), True


class _ReplayPageSource(CachingPageSource):
    def __init__(
        self, stored: StoredCheck, start_request: Request, old_pages: OldPages, known_ids: set[int] | None
    ) -> None:
        """`known_ids` are the page ids of the last check, unless an edit has made them incomparable."""

        async def find_page(request: Request) -> Page:
            return await stored.shared.threads.call(old_pages.find_page, request)

        super().__init__(create_offline_session(stored.agent.access, find_page), stored, start_request)
        self._old_pages, self._known_ids = old_pages, known_ids

    async def read_page(self, target: Request | str, wrapper: Wrapper, *, links: bool = False) -> ParsedPage:
        request = to_request(target)
        if links or (isinstance(target, NextPageRequest) and "{page}" in (wrapper.next or "")):
            self._old_pages.optional_urls.add(request.url)
        if self._known_ids is not None and compute_page_id(request, wrapper) not in self._known_ids:
            self._old_pages.new_requests.add(request)
        page = await super().read_page(target, wrapper, links=links)
        self.take_versions()  # Nothing stores them, so they would only accumulate.
        return page
