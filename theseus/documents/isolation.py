"""Lets a parser decline, on a shared thread, a native call that may be expensive.

A thread inside Lexbor, libxml2 or PDFium cannot be interrupted. The code that is about to make such a call
estimates its cost and calls `require_isolation`. The caller then repeats the work in a killable process.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

MAX_NATIVE_STEPS = 200_000_000
"""The largest worst-case step count of one native call on a shared thread. Typical calls take far fewer."""

_is_shared_thread = ContextVar("is_shared_thread", default=False)


class IsolationRequired(BaseException):
    """The current work must be repeated in a worker process. `except Exception` does not catch it."""


@contextmanager
def mark_shared_thread() -> Iterator[None]:
    """Make `require_isolation` raise in this block."""
    token = _is_shared_thread.set(True)
    try:
        yield
    finally:
        _is_shared_thread.reset(token)


def is_shared_thread() -> bool:
    return _is_shared_thread.get()


def require_isolation() -> None:
    """Raise IsolationRequired inside `mark_shared_thread`. Do nothing elsewhere, such as in a worker."""
    if _is_shared_thread.get():
        raise IsolationRequired
