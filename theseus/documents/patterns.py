"""Run user-defined regular expressions with a timeout."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

lazy from regex import Match

from theseus.config.regex import compile_pattern
from theseus.documents.limits import PATTERN_TIMEOUT_SECONDS, DocumentError

# Releasing the GIL costs more than a search of a short text, so such a search first tries without that.
_MAX_SHORT_TEXT_LENGTH = 200
_MAX_GIL_SECONDS = 0.01


class TimedPattern:
    """A pattern whose searches share one CPU time budget, which grows with `character_count`."""

    def __init__(self, pattern: str, character_count: int) -> None:
        self._compiled = compile_pattern(pattern)
        self.timeout = PATTERN_TIMEOUT_SECONDS * (1 + character_count / 2_000_000)
        self._deadline = time.thread_time() + self.timeout

    def search(self, text: str) -> Match[str] | None:
        if len(text) <= _MAX_SHORT_TEXT_LENGTH:
            with suppress(TimeoutError):
                return self._compiled.search(
                    text, timeout=min(self._get_remaining_time(), _MAX_GIL_SECONDS), concurrent=False
                )
        return self._compiled.search(text, timeout=self._get_remaining_time(), concurrent=True)

    def find_all(self, text: str) -> list[Match[str]]:
        if len(text) <= _MAX_SHORT_TEXT_LENGTH:
            with suppress(TimeoutError):
                timeout = min(self._get_remaining_time(), _MAX_GIL_SECONDS)
                return list(self._compiled.finditer(text, timeout=timeout, concurrent=False))
        return list(self._compiled.finditer(text, timeout=self._get_remaining_time(), concurrent=True))

    def substitute(self, replacement: str, text: str) -> str:
        return self._compiled.sub(replacement, text, timeout=self._get_remaining_time(), concurrent=True)

    def _get_remaining_time(self) -> float:
        remaining = self._deadline - time.thread_time()
        if remaining <= 0:
            raise TimeoutError
        return remaining


@contextmanager
def limit_pattern_time(pattern: str, character_count: int) -> Iterator[TimedPattern]:
    """Yield a `TimedPattern` for `pattern`, and raise DocumentError if it times out."""
    timed_pattern = TimedPattern(pattern, character_count)
    try:
        yield timed_pattern
    except TimeoutError:
        raise DocumentError(
            f'the pattern "{pattern}" ran for more than {timed_pattern.timeout:.0f} s, which is the limit. '
            "Avoid nested quantifiers such as (a+)+."
        ) from None


def get_captured_text(match: Match[str]) -> str:
    """Return the first group that participated in `match`, or else the entire match."""
    return next((group for group in match.groups() if group is not None), match[0])
