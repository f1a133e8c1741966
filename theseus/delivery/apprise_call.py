"""Sends one message through an Apprise plugin, and attributes each response to its recipient.

A plugin calls `is_delivered(key)` before it sends to a target and `mark_delivered(key)` after a success, for
Apprise's own retries. Replacing those two methods extends that record across attempts and processes.
"""

import smtplib
from collections import defaultdict
from collections.abc import Callable, Sequence
from email.utils import parseaddr
from typing import Any
from urllib.parse import unquote

import requests
from apprise import AppriseResult, AppriseResultStatus, NotifyBase
from apprise.plugins.email import NotifyEmail

from theseus.clock import Clock
from theseus.config.destination_references import hash_without_passwords
from theseus.delivery.apprise_hooks import SmtpReplies, observe_transport
from theseus.delivery.apprise_log import capture_logs, extract_failure_reason, redact_url_parts
from theseus.delivery.destination import Destination
from theseus.delivery.outcome import DeliveryError
from theseus.delivery.recipients import RecipientTracker
from theseus.delivery.service_responses import (
    PERMANENT_SMTP_CODES,
    classify_responses,
    list_failed_responses,
)

_UNIDENTIFIED_RECIPIENT = "unidentified"
"""Stands for a target that failed before its plugin named it, such as a room that cannot be joined."""


class AppriseCall:
    def __init__(
        self,
        service: NotifyBase,
        url: str,
        destination: Destination,
        tracker: RecipientTracker,
        clock: Clock,
        text_body: str | None,
    ) -> None:
        self.text_body = text_body
        self._service = service
        self._url = url
        self._destination = destination
        self._tracker = tracker
        self._clock = clock
        self._has_recipients = False
        self._responses: list[requests.Response | None] = []
        self._start_indexes_by_id = defaultdict[str, list[int]](list)
        """For each unconfirmed recipient, the length of `_responses` whenever the plugin asked about it."""
        self._boundaries: set[int] = set()
        # Mail is tracked per address in `send_mail`: the plugin's keys do not cover `cc` and `bcc`.
        if not isinstance(service, NotifyEmail):
            vars(service).update(is_delivered=self._is_delivered, mark_delivered=self._mark_delivered)

    def notify_recipients(self, notify: Callable[[], AppriseResult]) -> None:
        """Call `notify` until each recipient has an outcome: some plugins stop at the first that fails."""
        is_first_call = True
        while self._call_plugin(notify, is_first_call):
            is_first_call = False

    def record_response(self, response: requests.Response | None) -> None:
        self._responses.append(response)

    def send_mail(self, addresses: Sequence[str], send: Callable[[list[str]], SmtpReplies]) -> None:
        mailboxes = {parseaddr(address)[1] or address: address for address in addresses}
        ids = {mailbox: hash_without_passwords(mailbox.lower()) for mailbox in mailboxes}
        selected = {name: mailboxes[name] for name in mailboxes if self._tracker.begin_recipient(ids[name])}
        try:
            refusals = send(list(selected.values())) if selected else {}
        except smtplib.SMTPRecipientsRefused as error:
            # After a 421 the connection is closed, so no address has received the mail.
            refusals = dict.fromkeys(selected.values(), (421, b"connection closed")) | error.recipients
        except smtplib.SMTPResponseException as error:
            text = error.smtp_error if isinstance(error.smtp_error, bytes) else error.smtp_error.encode()
            refusals = dict.fromkeys(selected.values(), (error.smtp_code, text))
        for mailbox, address in selected.items():
            if address not in refusals:
                self._tracker.record_success(ids[mailbox])
                continue
            code, text = refusals[address]
            reply = redact_url_parts(text.decode(errors="replace"), self._url, self._destination)
            # An address that is not in the agent's file is part of a variable, which may be a secret.
            prefix = f"{mailbox}: " if mailbox in unquote(self._destination.url) else ""
            failure = DeliveryError(f"{prefix}SMTP {code} {reply}", is_permanent=code in PERMANENT_SMTP_CODES)
            self._tracker.record_failure(ids[mailbox], failure)

    def _call_plugin(self, notify: Callable[[], AppriseResult], is_first_call: bool) -> bool:
        """Call `notify` once and record its outcome. Return whether a further recipient has failed."""
        self._has_recipients, self._responses, self._boundaries = False, [], set()
        self._start_indexes_by_id.clear()
        with capture_logs() as records, observe_transport(self):
            is_success = notify().status == AppriseResultStatus.SUCCESS
        if is_success:
            return False
        reason, now = extract_failure_reason(records, self._url, self._destination), self._clock.now()
        for recipient_id in self._start_indexes_by_id:
            error = classify_responses(self._get_responses(recipient_id), reason, now)
            self._tracker.record_failure(recipient_id, error)
        if not self._start_indexes_by_id and (is_first_call or list_failed_responses(self._responses)):
            error = classify_responses(self._responses, reason, now)
            if self._has_recipients:
                self._tracker.record_failure(_UNIDENTIFIED_RECIPIENT, error)
            else:
                self._tracker.destination_error = error
        return bool(self._start_indexes_by_id)

    def _get_responses(self, recipient_id: str) -> list[requests.Response | None]:
        """Return the responses between the plugin's last question about `recipient_id` and its next one."""
        response_count = len(self._responses)
        starts = [index for index in self._start_indexes_by_id[recipient_id] if index < response_count]
        start = max(starts, default=response_count)
        end = min((index for index in self._boundaries if index > start), default=response_count)
        return self._responses[start:end]

    def _is_delivered(self, key: Any, per_message: bool = False) -> bool:
        if _is_whole_message(key):
            return False
        self._has_recipients = True
        self._boundaries.add(len(self._responses))
        recipient_id = self._get_recipient_id(key)
        if not self._tracker.begin_recipient(recipient_id):
            return True
        self._start_indexes_by_id[recipient_id].append(len(self._responses))
        return False

    def _mark_delivered(self, key: Any, per_message: bool = False) -> None:
        if _is_whole_message(key):
            return
        recipient_id = self._get_recipient_id(key)
        if self._tracker.begin_recipient(recipient_id):
            self._start_indexes_by_id.pop(recipient_id, None)
            self._tracker.record_success(recipient_id)

    def _get_recipient_id(self, key: Any) -> str:
        """A target that the URL names keeps its id when the URL is edited. An index into a list must not."""
        service = self._service
        is_named = isinstance(key, str) and key in unquote(self._url)
        scope = (service.service_name, service.host, service.port, service.user) if is_named else self._url
        return hash_without_passwords(f"{key!r} {scope}")


def _is_whole_message(key: Any) -> bool:
    """Return whether `key` is the sentinel with which Apprise tracks a message instead of a target."""
    return type(key) is object
