"""Classifies a failure as temporary or permanent from a notification service's HTTP or SMTP response."""

import re
from collections.abc import Sequence
from typing import Any

import requests
from multidict import CIMultiDict

from theseus.delivery.outcome import PERMANENT_FAILURE_STATUSES, DeliveryError
from theseus.fetch.messages import MAX_HOST_PAUSE, Response

HttpResponses = Sequence[requests.Response | None]
"""None stands for a request that got no response."""

PERMANENT_SMTP_CODES = frozenset({501, 550, 551, 552, 553, 554, 556})
"""Other 5xx codes, such as 530 and 535, concern the login or the connection, which the user can correct."""
# Slack's API reports these with HTTP 200 and {"ok": false}.
_PERMANENT_ERROR_NAMES = (
    *("msg_too_long", "msg_blocks_too_long", "no_text"),
    *("invalid_blocks", "invalid_blocks_format", "is_archived"),
)


def list_failed_responses(responses: HttpResponses) -> HttpResponses:
    return [
        response
        for response in responses
        if response is None or response.status_code >= 300 or _decode_body(response).get("ok") is False
    ]


def classify_responses(responses: HttpResponses, description: str, now: float) -> DeliveryError:
    """Return the error for a message that failed with `responses`. `description` is only for display."""
    failures = list_failed_responses(responses)
    received = [response for response in failures if response is not None]
    status = received[-1].status_code if received else None
    if status and status >= 300 and not re.search(rf"\b{status}\b", description):
        description = f"HTTP {status}: {description}" if description else f"HTTP {status}"
    return DeliveryError(
        description or "the service did not accept the message",
        is_permanent=bool(failures) and all(map(_is_permanent, failures)),
        retry_after=max((_get_retry_after(response, now) for response in received), default=None),
        http_status=status,
    )


def _is_permanent(response: requests.Response | None) -> bool:
    return response is not None and (
        response.status_code in PERMANENT_FAILURE_STATUSES
        or _decode_body(response).get("error") in _PERMANENT_ERROR_NAMES
    )


def _get_retry_after(response: requests.Response, now: float) -> float:
    """Return the delay in seconds from the header, or from the body of Discord, Telegram or Matrix."""
    header_delay = Response(response.status_code, CIMultiDict(response.headers), b"").get_retry_after(now)
    if header_delay is not None or response.status_code != 429:
        return header_delay or 0.0
    match _decode_body(response):
        case {"retry_after": int() | float() as delay} | {"parameters": {"retry_after": int() as delay}}:
            return min(MAX_HOST_PAUSE, delay)
        case {"retry_after_ms": int(milliseconds)}:
            return min(MAX_HOST_PAUSE, milliseconds / 1000)
    return 0.0


def _decode_body(response: requests.Response) -> dict[str, Any]:
    try:
        body = response.json()
    except ValueError, RuntimeError:  # RuntimeError: the plugin has consumed a streamed body.
        return {}
    return body if isinstance(body, dict) else {}
