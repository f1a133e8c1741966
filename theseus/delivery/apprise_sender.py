"""Delivery to e-mail, chat and push services through Apprise."""

import asyncio
import logging
import re

from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, NotifyType, OverflowMode
from apprise.plugins import N_MGR
from apprise.plugins.email import NotifyEmail

from theseus.clock import Clock
from theseus.config.secrets import Secrets
from theseus.dataflow import ThreadPool
from theseus.delivery.apprise_call import AppriseCall
from theseus.delivery.apprise_log import capture_logs, extract_failure_reason
from theseus.delivery.batch import DeliveryBatch
from theseus.delivery.destination import Destination
from theseus.delivery.markup import (
    HTML,
    MAIL_HTML,
    MARKDOWN,
    TEXT,
    MessageMarkup,
    replace_markup_characters,
    sanitize_text,
)
from theseus.delivery.message import MessageComposer
from theseus.delivery.outcome import DeliveryError
from theseus.delivery.recipients import RecipientTracker
from theseus.delivery.spans import shorten_text
from theseus.errors import InputError, format_suggestion

# Imports Jinja.
lazy from theseus.delivery.templates import MessageTemplates

# With redirects enabled, a redirected POST would count as sent. With no service timeout, Apprise runs on
# the calling thread.
_ASSET = AppriseAsset(app_id="Theseus", http_redirects=False, async_mode=False, service_timeout=0)
_MARKDOWN_ONLY_SERVICES = ("Discord", "Guilded", "Mattermost")
"""These services render plain text as Markdown too."""
_LIMITED_HTML_SERVICES = ("Matrix", "Pushover", "Telegram")
"""These services, like those without a title, render only a few HTML tags."""
_MAX_EMAIL_LENGTH = 100_000
"""Replaces Apprise's much lower default. Gmail truncates messages at about this size."""


class AppriseSender:
    """Sends batches to one Apprise destination. Apprise blocks, so it is called on `threads`."""

    def __init__(self, destination: Destination, secrets: Secrets, threads: ThreadPool, clock: Clock) -> None:
        self._destination = destination
        self._url = secrets.expand_url(destination.url.strip())
        self._threads = threads
        self._clock = clock
        self._service: NotifyBase | None = None

    async def send_batch(self, batch: DeliveryBatch, tracker: RecipientTracker) -> None:
        """Send `batch` as one message to each recipient that `tracker` does not skip."""
        # The service is reused across batches, because it rate-limits its own requests.
        service = self._service or await self._threads.call(create_service, self._url, self._destination)
        self._service = service
        # Apprise applies its timeout to each socket read, and an SMTP exchange has several per recipient.
        total_timeout = 4 * self._destination.timeout * max(len(service), 1)
        try:
            async with asyncio.timeout(total_timeout):
                await self._threads.call(self._send_blocking, service, batch, tracker)
        except TimeoutError:
            raise DeliveryError(f"no complete response within {total_timeout:g} s") from None

    def _send_blocking(self, service: NotifyBase, batch: DeliveryBatch, tracker: RecipientTracker) -> None:
        body_format, markup = _select_format(service)
        self._send_message(service, batch, tracker, body_format, markup)
        has_text_fallback = markup is not TEXT and service.service_name not in _MARKDOWN_ONLY_SERVICES
        # The markup may have caused an HTTP 400.
        if has_text_fallback and tracker.clear_errors(http_status=400):
            self._send_message(service, batch, tracker, NotifyFormat.TEXT, TEXT)

    def _send_message(
        self,
        service: NotifyBase,
        batch: DeliveryBatch,
        tracker: RecipientTracker,
        body_format: NotifyFormat,
        markup: MessageMarkup,
    ) -> None:
        title, body = _compose_message(service, self._destination, batch, markup)
        text_body = None
        if isinstance(service, NotifyEmail) and markup is not TEXT:
            text_body = _compose_message(service, self._destination, batch, TEXT)[1]
        if isinstance(headers := getattr(service, "headers", None), dict):
            headers["Idempotency-Key"] = batch.key
        has_failing_event = any(event.event == "failing" for event in batch.events)
        notify_type = NotifyType.WARNING if has_failing_event else NotifyType.INFO
        call = AppriseCall(service, self._url, self._destination, tracker, self._clock, text_body)
        call.notify_recipients(
            lambda: Apprise(service, asset=_ASSET).notify(body, title, notify_type, body_format)
        )


def create_service(url: str, destination: Destination) -> NotifyBase:
    """Return the Apprise plugin for `url`, whose secrets are expanded. Raises InputError if it is invalid."""
    with capture_logs() as records:
        service = Apprise.instantiate(url, asset=_ASSET)
    if service is None:
        raise InputError(_explain_invalid_url(url, destination, records))
    # With Apprise's default of 4 s, a slow success would count as a failure and be sent again.
    if "cto=" not in url:
        service.socket_connect_timeout = destination.timeout
    if "rto=" not in url:
        service.socket_read_timeout = destination.timeout
    # With ?optional=yes, Apprise would report every failure as a success.
    service.optional = False
    # Messages are fitted to the limit, and recipients are tracked per message, not per piece.
    if service.overflow_mode == OverflowMode.SPLIT:
        service.overflow_mode = OverflowMode.UPSTREAM
    return service


def _compose_message(
    service: NotifyBase, destination: Destination, batch: DeliveryBatch, markup: MessageMarkup
) -> tuple[str, str]:
    """Return the title and body for `batch`, within the length limits of `service`."""
    templates = MessageTemplates(destination) if destination.title or destination.template else None
    measure_length = _count_utf8_bytes if service.maxlen_in_bytes else _count_utf16_units
    escape_title = sanitize_text if isinstance(service, NotifyEmail) else replace_markup_characters
    composer = MessageComposer(markup, measure_length, templates, escape_title)
    max_length = _MAX_EMAIL_LENGTH if service.service_name == "E-Mail" else service.body_maxlen
    max_title_length = service.title_maxlen if service.title_maxlen > 0 else max_length // 4
    title = shorten_text(composer.compose_title(batch), max_title_length)
    # Some services count the title too, and Apprise adds markup when it joins the title to the body.
    title_overhead = 2 if markup is TEXT else 24
    return title, composer.compose_body(batch, max_length - measure_length(title) - title_overhead)


def _select_format(service: NotifyBase) -> tuple[NotifyFormat, MessageMarkup]:
    """Return the body format that Apprise passes to `service` unconverted, and the markup to generate."""
    if service.resolve_format() == NotifyFormat.HTML:
        is_mail = service.title_maxlen > 0 and service.service_name not in _LIMITED_HTML_SERVICES
        return NotifyFormat.HTML, MAIL_HTML if is_mail else HTML
    body_format = service.resolve_format(NotifyFormat.TEXT)
    is_markdown = body_format == NotifyFormat.MARKDOWN or service.service_name in _MARKDOWN_ONLY_SERVICES
    return body_format, MARKDOWN if is_markdown else TEXT


def _explain_invalid_url(url: str, destination: Destination, records: list[logging.LogRecord]) -> str:
    """Return the error message for a `url` that Apprise rejected. It includes only the scheme of `url`."""
    scheme, separator, _ = url.partition("://")
    if not separator or not re.fullmatch(r"[\w+.-]{1,30}", scheme):
        example = "mailto://me:${MAIL_PASSWORD}@example.org or https://example.org/hook"
        return f"the destination is not a notification URL. Use one such as {example}."
    if scheme.lower() not in N_MGR:
        valid_schemes = ("http", "https", *N_MGR.schemas())  # type: ignore[no-untyped-call]
        hint = format_suggestion(scheme, valid_schemes) or " Apprise's documentation lists the services."
        return f"no notification service has the scheme {scheme}://.{hint}"
    plugin = N_MGR[scheme.lower()]
    if not plugin.enabled:
        return f"{scheme}:// is unavailable on this machine. See {plugin.setup_url} for its requirements."
    warnings = [record for record in records if record.levelno == logging.WARNING]
    reason = extract_failure_reason(warnings, url, destination)
    suffix = f": {reason}" if reason else ""
    return f"the destination is not a valid {plugin.service_name} URL{suffix}. See {plugin.setup_url}"


def _count_utf8_bytes(text: str) -> int:
    return len(text.encode(errors="replace"))


def _count_utf16_units(text: str) -> int:
    """Return the length of `text` as Telegram and SMS measure it, where an emoji counts as 2."""
    return len(text.encode("utf-16-le", "replace")) // 2
