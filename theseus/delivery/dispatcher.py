"""Delivers the outbox with one worker per destination, so that an unresponsive one delays no other."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from math import inf

from theseus.clock import Clock
from theseus.config.destination_references import is_reference, to_stored_key
from theseus.config.secrets import Secrets
from theseus.delivery.backlog import (
    DestinationsByAgent,
    apply_destination_edits,
    discard_failed_alerts,
    requeue_alerts,
)
from theseus.delivery.destination import NO_DESTINATION, decode_endpoint, get_stored_channel_name
from theseus.delivery.destination_worker import DestinationWorker
from theseus.delivery.outcome import DeliveryFailure, DeliveryResult
from theseus.delivery.sender import WEBHOOK_BATCH_SIZE, open_sender
from theseus.errors import TheseusError
from theseus.store.outbox_model import OutboxBacklog

# Imports SQLAlchemy.
lazy from theseus.store import Store, StoreWriter

MAX_WORKERS = 100
"""Each running worker uses a connection, and possibly a thread."""
POLL_INTERVAL = 5.0
"""The maximum number of seconds before `deliver_forever` sees alerts that another process added."""
_UNRESOLVED_CAUSE = (
    "the agent's file is missing, unreadable or no longer has this destination, whose URL is not stored"
)

log = logging.getLogger(__name__)


class OutboxDispatcher:
    """Sends the outbox's alerts, either once (`deliver`) or continuously (`deliver_forever`).

    Passing `destinations_by_agent` to a method reroutes the alerts of destinations that were edited.
    `load_destinations` returns the destination keys in the file of any other agent, to resolve references.
    """

    def __init__(
        self,
        store: Store,
        writer: StoreWriter,
        secrets: Secrets,
        clock: Clock,
        load_destinations: Callable[[str], Sequence[str]] = lambda agent: (),
    ) -> None:
        self.dashboard_url: str | None = None
        """If set, each alert links to its event on this dashboard."""
        self._load_destinations = load_destinations
        self._keys_by_stored_key: dict[str, str] = {}
        self._store = store
        self._writer = writer
        self._secrets = secrets
        self._clock = clock
        self._unapplied_destinations: dict[str, Sequence[str]] = {}
        self._destination_locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._worker_semaphore = asyncio.Semaphore(MAX_WORKERS)
        self._wake_event: asyncio.Event | None = None

    def wake(self, destinations_by_agent: DestinationsByAgent | None = None) -> None:
        """Make `deliver_forever` read the outbox now, or as soon as it starts."""
        self._unapplied_destinations |= self._register_destinations(destinations_by_agent or {})
        if self._wake_event:
            self._wake_event.set()

    async def deliver(
        self, destinations_by_agent: DestinationsByAgent | None = None, *, failed_keys: set[str] | None = None
    ) -> DeliveryResult:
        """Attempt delivery to every destination that has due alerts, ignoring backoffs.

        The backoffs of the destinations in `failed_keys` do apply, and each that fails is added to it.
        If `deliver_forever` is running, this only wakes it and returns an empty result.
        """
        self.wake(destinations_by_agent)
        result = DeliveryResult()
        if self._wake_event:
            return result
        try:
            backlogs = await self._load_backlogs()
        except TheseusError as error:
            return DeliveryResult(problems=[DeliveryFailure("the outbox", str(error))])
        now = self._clock.now()
        due_keys = dict.fromkeys(backlog.destination for backlog in backlogs if _has_due_alerts(backlog, now))
        async with asyncio.TaskGroup() as workers:
            for destination_key in due_keys:
                workers.create_task(
                    self._run_worker(destination_key, result, set() if failed_keys is None else failed_keys)
                )
        return result

    async def deliver_forever(self) -> None:
        """Deliver until cancelled: new alerts immediately, digests when due, retries after their backoff."""
        self._wake_event = wake_event = asyncio.Event()
        active_keys: set[str] = set()
        cooldown_start_times: dict[str, float] = {}

        async def serve_destination(destination_key: str) -> None:
            await self._run_worker(destination_key, result := DeliveryResult(), None)
            for failure in result.problems:
                log.warning("could not deliver to %s: %s", failure.channel, failure.cause)
            # Prevents a busy loop: no backoff is stored after a store error or a lost claim.
            if not result.sent or not result.ok:
                cooldown_start_times[destination_key] = self._clock.now()
            active_keys.remove(destination_key)
            wake_event.set()

        try:
            async with asyncio.TaskGroup() as workers:
                while True:
                    wake_event.clear()
                    attempt_times = await self._compute_attempt_times()
                    now, timeout = self._clock.now(), POLL_INTERVAL
                    for key in attempt_times.keys() - active_keys:
                        # `elapsed` is negative if the clock has been set back, which ends the cooldown.
                        elapsed = now - cooldown_start_times.get(key, -inf)
                        cooldown = POLL_INTERVAL - elapsed if elapsed >= 0 else 0
                        if (delay := max(attempt_times[key] - now, cooldown)) > 0:
                            timeout = min(timeout, delay)
                        else:
                            active_keys.add(key)
                            workers.create_task(serve_destination(key))
                    await self._wait_for_event(wake_event, timeout)
        finally:
            self._wake_event = None

    async def retry_alerts(self, destinations_by_agent: DestinationsByAgent) -> DeliveryResult:
        """Requeue the agents' rejected alerts and those without a destination, then call `deliver`."""
        stored_keys_by_agent = self._register_destinations(destinations_by_agent)
        self._unapplied_destinations |= stored_keys_by_agent
        await self._load_backlogs()
        await self._writer.call(requeue_alerts, self._store, stored_keys_by_agent)
        return await self.deliver()

    async def discard_alerts(self, agents: Collection[str]) -> int:
        """Delete the alerts of `agents` that could not be delivered, and return their count."""
        return await self._writer.call(discard_failed_alerts, self._store, agents)

    def _register_destinations(self, destinations_by_agent: DestinationsByAgent) -> DestinationsByAgent:
        """Return `destinations_by_agent` with stored keys, which can be resolved from now on."""
        for keys in destinations_by_agent.values():
            self._keys_by_stored_key |= {to_stored_key(key): key for key in keys}
        return {agent: list(map(to_stored_key, keys)) for agent, keys in destinations_by_agent.items()}

    async def _run_worker(
        self, stored_key: str, result: DeliveryResult, failed_keys: set[str] | None
    ) -> None:
        """Send to one destination. Its backoff applies if `failed_keys` is None or contains it."""
        try:
            async with self._destination_locks[stored_key], self._worker_semaphore:
                ignore_backoff = failed_keys is not None and stored_key not in failed_keys
                if (key := await self._resolve_reference(stored_key)) is None:
                    await self._writer.call(self._hold_alerts, stored_key)
                    return
                endpoint = decode_endpoint(key)
                async with open_sender(endpoint, self._secrets, self._clock, self.dashboard_url) as sender:
                    worker = DestinationWorker(
                        stored_key, sender, store=self._store, writer=self._writer, clock=self._clock
                    )
                    await worker.send_due_batches(result, ignore_backoff=ignore_backoff)
                if worker.has_temporary_failure and failed_keys is not None:
                    failed_keys.add(stored_key)
        except TheseusError as error:
            result.problems.append(
                DeliveryFailure(get_stored_channel_name(stored_key), self._secrets.redact(str(error)))
            )

    async def _resolve_reference(self, stored_key: str) -> str | None:
        """Return the destination key for `stored_key`, or None if none of its agents has that key."""
        if not is_reference(stored_key):
            return stored_key
        if stored_key not in self._keys_by_stored_key:
            backlogs = await self._writer.call(self._store.outbox.list_backlogs)
            for agent in {backlog.agent for backlog in backlogs if backlog.destination == stored_key}:
                self._register_destinations({agent: await asyncio.to_thread(self._load_destinations, agent)})
                if stored_key in self._keys_by_stored_key:
                    break
        return self._keys_by_stored_key.get(stored_key)

    def _hold_alerts(self, stored_key: str) -> None:
        """Record that `stored_key` is unresolved, and raise TheseusError unless that was already recorded."""
        outbox, now = self._store.outbox, self._clock.now()
        outbox.create_batches(stored_key, now, WEBHOOK_BATCH_SIZE)
        for batch in outbox.list_batches(stored_key, 1):
            if batch.error != _UNRESOLVED_CAUSE:
                # No backoff, since another process may have the agent's file.
                outbox.postpone_batch(batch.id, now, 0, _UNRESOLVED_CAUSE, batch.recipients)
                raise TheseusError(_UNRESOLVED_CAUSE)

    async def _load_backlogs(self) -> list[OutboxBacklog]:
        """Apply pending destination edits, and return the backlogs that have a destination."""
        backlogs = await self._writer.call(self._store.outbox.list_backlogs, self._clock.now())
        # Defer these agents' edits: a running attempt would record its outcome on rerouted batches.
        busy_agents = {
            backlog.agent for backlog in backlogs if self._destination_locks[backlog.destination].locked()
        }
        # Apply each list only once, since another process may later load a newer agent file.
        destinations_by_agent = {
            agent: self._unapplied_destinations.pop(agent)
            for agent in self._unapplied_destinations.keys() - busy_agents
        }
        if backlogs and destinations_by_agent:
            has_rerouted = await self._writer.call(
                apply_destination_edits, self._store, backlogs, destinations_by_agent
            )
            if has_rerouted:
                backlogs = await self._writer.call(self._store.outbox.list_backlogs, self._clock.now())
        return [backlog for backlog in backlogs if backlog.destination != NO_DESTINATION]

    async def _compute_attempt_times(self) -> dict[str, float]:
        """Return the time of the next delivery attempt, by destination key."""
        try:
            backlogs = await self._load_backlogs()
        except TheseusError as error:
            log.warning("could not read the outbox: %s", error)
            return {}
        attempt_times: dict[str, float] = {}
        for backlog in backlogs:
            times = (attempt_times.get(backlog.destination, inf), backlog.retry_at, backlog.due)
            attempt_times[backlog.destination] = min(time for time in times if time is not None)
        # A batch that no recipient accepted blocks the whole destination, whichever agent it belongs to.
        for backlog in backlogs:
            if backlog.attempts:
                attempt_times[backlog.destination] = max(
                    attempt_times[backlog.destination], backlog.retry_at or 0
                )
        return attempt_times

    async def _wait_for_event(self, event: asyncio.Event, timeout: float) -> None:
        """Wait until `event` is set or `timeout` seconds have passed on the injected clock."""
        tasks = [asyncio.ensure_future(self._clock.sleep(timeout)), asyncio.ensure_future(event.wait())]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()


def _has_due_alerts(backlog: OutboxBacklog, now: float) -> bool:
    return backlog.retry_at is not None or (backlog.due is not None and backlog.due <= now)
