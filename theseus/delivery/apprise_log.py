"""Captures Apprise's log, which describes a failure for the user but also contains secrets."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from urllib.parse import unquote

from theseus.delivery.destination import Destination, get_channel_name
from theseus.delivery.spans import shorten_text

_MIN_TOKEN_LENGTH = 6
"""Shorter parts of a URL, except a password, are not redacted: they occur in ordinary text by chance."""

_captured_records: ContextVar[list[logging.LogRecord] | None] = ContextVar("captured_records", default=None)


def _filter_record(record: logging.LogRecord) -> bool:
    """Divert `record` from the log inside `capture_logs`, since it may contain a URL with a token."""
    if (records := _captured_records.get()) is not None:
        records.append(record)
        return False
    return record.levelno >= logging.getLogger().getEffectiveLevel()


# Apprise logs the cause of a failure, such as an SMTP response, only at DEBUG level.
logging.getLogger("apprise").setLevel(logging.DEBUG)
logging.getLogger("apprise").addFilter(_filter_record)
logging.getLogger("urllib3.connectionpool").addFilter(lambda record: _captured_records.get() is None)


@contextmanager
def capture_logs() -> Iterator[list[logging.LogRecord]]:
    """Yield a list that collects Apprise's log records in this context, instead of emitting them."""
    records: list[logging.LogRecord] = []
    token = _captured_records.set(records)
    try:
        yield records
    finally:
        _captured_records.reset(token)


def extract_failure_reason(records: list[logging.LogRecord], url: str, destination: Destination) -> str:
    """Return the failure messages in `records`, redacting each part of `url` that could be a secret."""
    messages = [
        record.getMessage().removeprefix("Socket Exception: ").rstrip(".")
        for record in records
        if record.levelno >= logging.WARNING or record.getMessage().startswith("Socket Exception")
    ]
    # The requests library wraps the OS error in a description of its connection pool.
    causes = (re.sub(r".*\[Errno -?\d+\] ([\w ]+).*", r"\1", message) for message in messages)
    return redact_url_parts("; ".join(dict.fromkeys(causes)), url, destination)


def redact_url_parts(text: str, url: str, destination: Destination) -> str:
    """Return the start of `text`, without each part of `url` that could be a secret."""
    tokens = {part for part in re.split(r"[:/@?&=#]", url) if len(part) >= _MIN_TOKEN_LENGTH}
    tokens -= set(re.split(r"[:/]", get_channel_name(destination)))
    tokens.update(re.findall(r":([^/@]+)@", url), re.findall(r"[?&]pass(?:word)?=([^&]+)", url))
    for token in sorted(tokens | set(map(unquote, tokens)), key=len, reverse=True):
        pattern = re.escape(token)
        text = re.sub(pattern if len(token) >= _MIN_TOKEN_LENGTH else rf"(?<!\w){pattern}(?!\w)", "…", text)
    return shorten_text(text, 300)
