"""Sends one destination's batches, in order for each recipient. A claim excludes other processes."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import groupby
from operator import attrgetter

from theseus.clock import Clock
from theseus.delivery.batch import DeliveryBatch
from theseus.delivery.outcome import DeliveryError, DeliveryFailure, DeliveryResult
from theseus.delivery.recipients import RecipientTracker
from theseus.delivery.sender import BatchSender
from theseus.errors import TheseusError
from theseus.store.outbox_model import OutboxBatch

# Imports SQLAlchemy.
lazy from theseus.store import Store, StoreWriter

CLAIM_DURATION = 3.0
"""In seconds. A running process renews its claim, so this only bounds how long a killed one blocks others."""
INITIAL_BACKOFF = 30.0
MAX_BACKOFF = 3600.0
_MAX_BATCHES_PER_QUERY = 1000
_CLAIM_POLL_COUNT = 12


class DestinationWorker:
    def __init__(
        self, destination_key: str, sender: BatchSender, *, store: Store, writer: StoreWriter, clock: Clock
    ) -> None:
        self._destination_key = destination_key
        self._sender = sender
        self._outbox = store.outbox
        self._writer = writer
        self._clock = clock
        self.has_temporary_failure = False
        self._blocked_ids: set[str] = set()
        """The recipients that have yet to accept an earlier batch, and so must not get a later one."""

    async def send_due_batches(self, result: DeliveryResult, *, ignore_backoff: bool) -> None:
        """Send batches, adding their outcomes to `result`.

        Stops when none is due, all recipients have failed temporarily, or another process holds the claim.
        """
        last_id = 0
        while due_batches := await self._writer.call(self._load_due_batches, last_id):
            last_id = due_batches[-1].id
            get_group_key = attrgetter("recipients" if self._sender.merges_batches else "id")
            for _, group in groupby(due_batches, get_group_key):
                batches = list(group)
                recipients = batches[0].recipients
                if recipients.is_blocked_by(self._blocked_ids):
                    continue
                if ignore_backoff or batches[0].retry_at <= self._clock.now():
                    should_continue = await self._attempt_delivery(batches, result)
                else:
                    self._blocked_ids |= recipients.pending
                    should_continue = recipients.is_partial
                if not should_continue:
                    return

    def _load_due_batches(self, after_id: int) -> list[OutboxBatch]:
        now = self._clock.now()
        self._outbox.create_batches(self._destination_key, now, self._sender.batch_size)
        return self._outbox.list_batches(self._destination_key, _MAX_BATCHES_PER_QUERY, after_id, now)

    async def _attempt_delivery(self, batches: Sequence[OutboxBatch], result: DeliveryResult) -> bool:
        """Send `batches` as one message. Return whether to continue with the next batch."""
        claimed_until = await self._acquire_claim(batches[0])
        if claimed_until is None:
            # The claim's owner sends until nothing is due, including the batches that this process added.
            return False
        tracker = RecipientTracker(batches[0].recipients, self._blocked_ids)
        async with self._keep_claim(batches[0], claimed_until):
            await self._sender.send_batch(await self._load_contents(batches), tracker)
        failures = (
            DeliveryFailure(self._sender.channel, str(error), error.is_permanent) for error in tracker.errors
        )
        self.has_temporary_failure |= any(not error.is_permanent for error in tracker.errors)
        result.problems += dict.fromkeys(failures)
        if tracker.has_new_delivery:
            result.sent += sum(batch.size for batch in batches)
        should_continue = await self._writer.call(self._record_outcome, batches, tracker)
        self._blocked_ids |= tracker.get_states().pending
        return should_continue

    def _record_outcome(self, batches: Sequence[OutboxBatch], tracker: RecipientTracker) -> bool:
        """Store the outcome of an attempt, and return whether any recipient can get later batches."""
        recipients = tracker.get_states()
        causes = dict.fromkeys([*map(str, tracker.errors), *recipients.rejected.values()])
        temporary_errors = [error for error in tracker.errors if not error.is_permanent]
        if not causes and not recipients.pending:
            self._outbox.mark_delivered([batch.id for batch in batches])
            return True
        cause = "; ".join(causes)
        # The first batch is last, because recording its outcome releases the claim.
        for batch in reversed(batches):
            if temporary_errors:
                backoff = _compute_backoff(batches[0].attempts, temporary_errors)
                self._outbox.postpone_batch(batch.id, self._clock.now(), backoff, cause, recipients)
            elif recipients.pending:
                self._outbox.release_batch(batch.id, recipients)
            else:
                self._outbox.reject_batch(batch.id, cause, recipients)
        return not temporary_errors or recipients.is_partial

    async def _load_contents(self, batches: Sequence[OutboxBatch]) -> DeliveryBatch:
        contents = [
            (batch.agent, await self._writer.call(self._outbox.get_batch_contents, batch.id))
            for batch in batches
        ]
        return DeliveryBatch.from_contents(batches[0].key, contents)

    async def _acquire_claim(self, batch: OutboxBatch) -> float | None:
        """Claim `batch` once any existing claim has expired, and return the new claim's expiry time.

        Return None if another process is still sending it.
        """
        # A live claim is recognised by its renewal, not by its time: either clock may have been stepped.
        for _ in range(_CLAIM_POLL_COUNT if batch.claimed_until else 0):
            await self._clock.sleep(CLAIM_DURATION / _CLAIM_POLL_COUNT)
            current = await self._writer.call(
                self._outbox.list_batches, self._destination_key, 1, batch.id - 1
            )
            if [(other.id, other.claimed_until) for other in current] != [(batch.id, batch.claimed_until)]:
                return None
        return await self._replace_claim(batch, batch.claimed_until)

    async def _replace_claim(self, batch: OutboxBatch, expected_until: float) -> float | None:
        """Compare-and-swap the claim's expiry time. Return the new time, or None if it had changed."""
        claimed_until = self._clock.now() + CLAIM_DURATION
        if claimed_until == expected_until:
            # With an unchanged value, the swap would also succeed in a second process.
            claimed_until += 0.001
        is_claimed = await self._writer.call(
            self._outbox.claim_batch, batch.id, expected_until, claimed_until, batch.recipients
        )
        return claimed_until if is_claimed else None

    @asynccontextmanager
    async def _keep_claim(self, batch: OutboxBatch, claimed_until: float) -> AsyncIterator[None]:
        """Renew the claim on `batch` in the background until the context exits."""

        async def renew_claim(current_until: float | None) -> None:
            # A store error here can at worst cause a duplicate with the same idempotency key.
            with suppress(TheseusError):
                while current_until is not None:
                    await asyncio.sleep(CLAIM_DURATION / 3)
                    current_until = await self._replace_claim(batch, current_until)

        renewal_task = asyncio.create_task(renew_claim(claimed_until))
        try:
            yield
        finally:
            renewal_task.cancel()
            await asyncio.wait([renewal_task])


def _compute_backoff(attempt_count: int, errors: Sequence[DeliveryError]) -> float:
    backoff = min(INITIAL_BACKOFF * 2.0 ** min(attempt_count, 16), MAX_BACKOFF)
    return max(backoff, *(error.retry_after or 0 for error in errors))
