"""Reads what the last check of a start URL stored."""

import asyncio

from msgspec import json
from xxhash import xxh3_64_intdigest

from theseus.agents.loader import Agent
from theseus.changes.state import EXTRACTION_VERSION, CheckState, ComparisonState, PreviousState
from theseus.fetch import Request
from theseus.runner.resources import SharedResources
from theseus.store.model import StartUrlState

_decode_check_state = json.Decoder(CheckState).decode
_decode_comparison_state = json.Decoder(ComparisonState).decode


class StoredCheck:
    """A read-only snapshot. The small `state` is decoded at once, and the records only on demand."""

    def __init__(self, agent: Agent, agent_id: int, start: StartUrlState, shared: SharedResources) -> None:
        self.agent = agent
        self.agent_id = agent_id
        self.start = start
        self.shared = shared
        self.start_time = shared.clock.now()
        encoded = start.state
        self.state = (
            _decode_check_state(agent.mask.restore_from_markers(encoded)) if encoded else CheckState()
        )
        self.page_states = {page.id: page for page in self.state.pages}
        self.has_current_settings = (
            self.state.settings_hash == agent.compiled.settings_hash
            and self.state.extraction_version == EXTRACTION_VERSION
        )
        """The stored hashes and validators of pages are valid under the present settings and code."""
        due_time = self.state.next_due_at
        self.is_idle = self.has_current_settings and (due_time is None or self.start_time < due_time)
        """No work is due, so unchanged pages leave nothing to do."""
        self._loading: asyncio.Future[PreviousState] | None = None

    def hash_request(self, request: Request) -> int:
        """Return a hash of `request` that stays the same when a secret in it is renewed."""
        mask = self.agent.mask
        return xxh3_64_intdigest(
            json.encode((request.method, mask.redact_url(request.url), mask.redact(request.body or b"")))
        )

    async def load_previous_state(self) -> PreviousState:
        if not self.start.run_number:
            return PreviousState()
        if self._loading is None:
            self._loading = asyncio.ensure_future(self.shared.threads.call(self._read_previous_state))
        return await asyncio.shield(self._loading)

    def _read_previous_state(self) -> PreviousState:
        records, encoded = self.shared.store.load_records(self.agent_id, self.start.url)
        if not encoded:
            return PreviousState(records, pages=self.page_states)
        comparison = _decode_comparison_state(self.agent.mask.restore_from_markers(encoded))
        return PreviousState(records, comparison, self.page_states)
