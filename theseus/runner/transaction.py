"""The CheckTransaction of a workspace: it reads from the store, and buffers writes until the commit."""

from collections.abc import Collection, Sequence
from functools import cached_property

from msgspec.structs import replace

from theseus.changes.state import PreviousState
from theseus.config.destination_references import is_reference, to_stored_key
from theseus.dataflow import Record
from theseus.delivery import build_routes
from theseus.operators.resources import CheckTransaction
from theseus.runner.stored_check import StoredCheck
from theseus.store.model import DeliveryRoute, OutboxMessage, TableWrite


class StoreTransaction(CheckTransaction):
    def __init__(self, stored: StoredCheck) -> None:
        agent = stored.agent
        super().__init__(agent.name, stored.start.url, stored.start_time, stored.shared.secrets)
        self.config_hashes = agent.compiled.config_hashes
        self.mask = agent.mask
        self.is_dry_run = stored.shared.writer is None
        self.table_writes: list[TableWrite] = []
        self.messages: list[OutboxMessage] = []
        self.state_blobs: dict[str, bytes | None] = {}
        self.segments: dict[bytes, bytes] = {}
        self.used_blob_names: set[str] = set()
        self._stored = stored
        self._shared = stored.shared

    @cached_property
    def routes(self) -> Sequence[DeliveryRoute]:
        agent = self._stored.agent
        return build_routes(agent.notify, self.start_time, agent.config.timezone)

    @cached_property
    def _configured_destinations(self) -> frozenset[str]:
        return frozenset(self._stored.agent.destinations)

    async def read_table(self, name: str) -> list[Record]:
        if self.is_dry_run:
            return []
        return await self._shared.threads.call(self._shared.store.read_table, self._stored.agent_id, name)

    def write_table(self, write: TableWrite) -> None:
        self.table_writes.append(replace(write, rows=self.mask.redact(list(write.rows))))

    def enqueue_message(self, message: OutboxMessage) -> None:
        destination, payload = message.destination, self.mask.redact(message.payload)
        if not is_reference(destination):
            # A destination that is not in the agent's file cannot be resolved from it at delivery.
            is_configured = destination in self._configured_destinations
            destination = to_stored_key(destination) if is_configured else self.mask.redact(destination)
        self.messages.append(replace(message, destination=destination, payload=payload))

    async def load_state(self, name: str) -> bytes | None:
        self.used_blob_names.add(name)
        if not self._stored.start.run_number:
            return None
        load = self._shared.store.load_state_blob
        state = await self._shared.threads.call(load, self._stored.agent_id, self.url, name)
        return state and self.mask.unseal(state)

    def save_state(self, name: str, state: bytes | None) -> None:
        self.used_blob_names.add(name)
        self.state_blobs[name] = state and self.mask.seal(state)

    async def load_segments(self, hashes: Collection[bytes]) -> dict[bytes, bytes]:
        if self.is_dry_run:
            return {}
        segments = await self._shared.threads.call(self._shared.store.load_segments, hashes)
        return {
            digest: data
            for digest, sealed in segments.items()
            if (data := self.mask.unseal(sealed)) is not None
        }

    def save_segments(self, segments: dict[bytes, bytes]) -> None:
        self.segments.update((digest, self.mask.seal(data)) for digest, data in segments.items())

    async def load_previous_state(self) -> PreviousState:
        return await self._stored.load_previous_state()

    def is_up_to_date(self, observation_hash: int) -> bool:
        return self._stored.is_idle and self._stored.state.observation_hash == observation_hash
