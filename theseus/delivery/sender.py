"""Selects the transport for an endpoint, and converts its exceptions to errors without secrets."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from uuid import uuid4

from msgspec.structs import replace

from theseus.clock import Clock
from theseus.config.secrets import Secrets
from theseus.dataflow import ThreadPool
from theseus.delivery.batch import DeliveryBatch
from theseus.delivery.destination import Destination, Endpoint, get_channel_name, is_http_url
from theseus.delivery.outcome import DeliveryError
from theseus.delivery.recipients import RecipientTracker
from theseus.errors import InputError, TheseusError

# These import Apprise or aiohttp.
lazy from theseus.delivery.apprise_sender import AppriseSender
lazy from theseus.delivery.webhook import WebhookSender
lazy from theseus.fetch import HttpClient

WEBHOOK_BATCH_SIZE = 500
"""The maximum number of events per POST. Many servers reject bodies over 1 MB."""
MESSAGE_BATCH_SIZE = 10_000
"""The maximum number of events per Apprise message, which lists those that fit and counts the rest."""


@dataclass(frozen=True, kw_only=True)
class BatchSender:
    channel: str
    transport: Callable[[DeliveryBatch, RecipientTracker], Awaitable[None]]
    secrets: Secrets
    batch_size: int
    merges_batches: bool = False
    """True for a digest, which sends the batches of all agents as one message."""
    dashboard_url: str | None = None

    async def send_batch(self, batch: DeliveryBatch, tracker: RecipientTracker) -> None:
        """Send `batch`, and record the outcome in `tracker`, with secrets redacted from its errors."""
        try:
            if batch.events:
                await self.transport(replace(batch, dashboard_url=self.dashboard_url), tracker)
        except DeliveryError as error:
            tracker.destination_error = error
        except TheseusError as error:
            tracker.destination_error = DeliveryError(str(error))
        except Exception as error:
            # The exception's message may contain a URL with a literal password.
            tracker.destination_error = DeliveryError(f"sending failed with {type(error).__name__}")
        for failure in tracker.errors:
            failure.args = (self.secrets.redact(str(failure)),)


@asynccontextmanager
async def open_sender(
    endpoint: Endpoint, secrets: Secrets, clock: Clock, dashboard_url: str | None = None
) -> AsyncIterator[BatchSender]:
    """Yield a sender for `endpoint`, using HTTP for webhooks and actions, and Apprise otherwise."""
    create_sender = partial(
        BatchSender, channel=get_channel_name(endpoint), secrets=secrets, dashboard_url=dashboard_url
    )
    if isinstance(endpoint, Destination) and not _is_webhook(endpoint, secrets):
        async with ThreadPool(1) as threads:
            yield create_sender(
                transport=AppriseSender(endpoint, secrets, threads, clock).send_batch,
                batch_size=MESSAGE_BATCH_SIZE,
                merges_batches=bool(endpoint.digest),
            )
    else:
        async with HttpClient() as client:
            yield create_sender(
                transport=WebhookSender(endpoint, secrets, client, clock).send_batch,
                batch_size=WEBHOOK_BATCH_SIZE,
            )


async def send_test_alert(destination: Destination, agent: str, secrets: Secrets, clock: Clock) -> str | None:
    """Send a sample alert now, bypassing the outbox and any digest. Return the error message, or None."""
    tracker = RecipientTracker()
    async with open_sender(destination, secrets, clock) as sender:
        await sender.send_batch(DeliveryBatch.create_sample(str(uuid4()), agent, clock.now()), tracker)
    return "; ".join(dict.fromkeys(map(str, tracker.errors))) or None


def _is_webhook(destination: Destination, secrets: Secrets) -> bool:
    try:
        return is_http_url(secrets.expand_url(destination.url.strip()))
    except InputError:
        # A variable is unset, which the attempt will report. The smaller batch size suits both transports.
        return True
