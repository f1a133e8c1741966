"""One check of one start URL: the inputs and resources that its plan runs with."""

from typing import Any, cast

from theseus.changes.observation import Observation
from theseus.changes.previous_records import RebasedState
from theseus.changes.rule_change import RuleChange
from theseus.changes.rules import ChangeRules
from theseus.changes.state import PreviousState
from theseus.fetch import FetchSession, RequestCoalescer
from theseus.operators.page_source import PageSource
from theseus.operators.resources import CheckLog, CheckTransaction
from theseus.runner.imported_baseline import load_imported_baseline
from theseus.runner.page_cache import CachingPageSource
from theseus.runner.stored_check import StoredCheck
from theseus.runner.transaction import StoreTransaction
lazy from theseus.runner.old_pages import RecordingSession
lazy from theseus.runner.replay import Replay

CHECK_RESOURCES = (PageSource, CheckTransaction, CheckLog)


class RebasingTransaction(StoreTransaction):
    """Gives the Changes step a previous state that suits the current extraction rules."""

    def __init__(
        self, stored: StoredCheck, page_source: CachingPageSource, recording: RecordingSession | None
    ) -> None:
        super().__init__(stored)
        self.has_rebased = False
        self._page_source = page_source
        self._recording = recording

    async def load_comparison_base(self, observation: Observation, rules: ChangeRules) -> PreviousState:
        previous = await self.load_previous_state()
        if change := RuleChange.detect(previous, observation.config_hashes):
            replay = Replay(self._stored, change, self._page_source, self._recording)
            previous = await replay.build_comparison_base(observation, rules)
        elif previous.comparison.config_hashes is None:
            imported = await load_imported_baseline(self._stored, self._page_source, observation, rules)
            previous = imported or previous
        self.has_rebased = isinstance(previous, RebasedState)
        return previous


class Check:
    """The token of the run's Fork. Operators never see it, only the resources that it provides."""

    __slots__ = ("inputs", "log", "login_state", "page_source", "stored", "transaction")

    def __init__(
        self,
        stored: StoredCheck,
        session: FetchSession,
        login_state: bytes | None = None,
        transaction_class: type[RebasingTransaction] = RebasingTransaction,
    ) -> None:
        request = stored.agent.build_request(stored.start.url)
        recording = None
        if stored.start.run_number and not stored.has_current_settings:
            recording = RecordingSession(session)
            session = cast(FetchSession, recording)
        self.stored = stored
        self.login_state = login_state
        self.inputs = stored.agent.compiled.bind_start_request(request)
        self.page_source = CachingPageSource(session, stored, request)
        self.transaction = transaction_class(stored, self.page_source, recording)
        self.log = CheckLog()

    def get_resource(self, resource_type: type) -> Any:
        if resource_type is PageSource:
            return self.page_source
        return self.transaction if resource_type is CheckTransaction else self.log


def open_session(
    stored: StoredCheck, login_state: bytes | None, coalescer: RequestCoalescer | None, *, may_prefetch: bool
) -> FetchSession:
    """Open the network session of a check, which prefetches the chain of pages that the last one followed."""
    should_prefetch = may_prefetch and stored.state.should_prefetch and stored.has_current_settings
    pages = stored.state.pages if should_prefetch else ()
    chain = [(page.prefetch_request, page.validators) for page in pages if page.prefetch_request]
    return stored.shared.fetcher.visit(stored.agent.access, login_state, chain, coalescer)
