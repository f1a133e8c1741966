"""Observes the HTTP and SMTP responses that Apprise's plugins receive, since they return only a boolean.

Importing this module wraps three functions. Outside `observe_transport`, each behaves as before.
"""

import smtplib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, Protocol

import requests
from apprise.plugins.email import base as email_plugin

SmtpReplies = Mapping[str, tuple[int, bytes]]
"""The reply code and text for each refused address."""


class TransportObserver(Protocol):
    text_body: str | None
    """The plain-text part of an HTML mail. Apprise would derive one without the marks of a diff."""

    def record_response(self, response: requests.Response | None) -> None:
        """Called after each HTTP request. `response` is None if there was none."""

    def send_mail(self, addresses: Sequence[str], send: Callable[[list[str]], SmtpReplies]) -> None:
        """Called instead of each SMTP transaction, which `send` performs for a list of addresses."""


_observer: ContextVar[TransportObserver | None] = ContextVar("transport_observer", default=None)


@contextmanager
def observe_transport(observer: TransportObserver) -> Iterator[None]:
    with _observer.set(observer):
        yield


def _send_request(session: requests.Session, request: Any, **options: Any) -> requests.Response:
    response = None
    try:
        response = _original_send_request(session, request, **options)
        return response
    finally:
        if observer := _observer.get():
            observer.record_response(response)


def _send_mail(
    connection: smtplib.SMTP, from_addr: str, to_addrs: Any, msg: Any, *options: Any, **named_options: Any
) -> SmtpReplies:
    if (observer := _observer.get()) is None:
        return _original_send_mail(connection, from_addr, to_addrs, msg, *options, **named_options)
    observer.send_mail(to_addrs, partial(_original_send_mail, connection, from_addr, msg=msg))
    return {}


def _convert_mail_body(*arguments: Any, **options: Any) -> Any:
    observer = _observer.get()
    return (observer and observer.text_body) or _original_convert_mail_body(*arguments, **options)


_original_send_request = requests.Session.send
_original_send_mail = smtplib.SMTP.sendmail
_original_convert_mail_body: Callable[..., Any] = vars(email_plugin)["convert_between"]
requests.Session.send = _send_request  # type: ignore[assignment]
smtplib.SMTP.sendmail = _send_mail  # type: ignore[assignment]
vars(email_plugin)["convert_between"] = _convert_mail_body
