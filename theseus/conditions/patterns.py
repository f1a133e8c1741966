"""Searches for the pattern of a `matches` test within a budget of CPU time."""

import time

from theseus.conditions.values import ConditionError
from theseus.config.regex import compile_pattern

PATTERN_TIMEOUT_SECONDS = 1.0
_SECONDS_PER_VALUE = 2e-4
_SECONDS_PER_CHARACTER = 1e-6
_IDLE_REFILL_RATE = 0.1


class PatternTimeoutError(ConditionError):
    """A pattern has used up its CPU time."""


class BudgetedPattern:
    """A pattern whose searches draw on one budget, so that their total time is linear in their input.

    Each value refills the budget a little. So does idle time, since a condition outlives its check.
    """

    def __init__(self, pattern: str) -> None:
        self._compiled = compile_pattern(pattern)
        self._remaining_seconds = PATTERN_TIMEOUT_SECONDS
        self._idle_since = time.monotonic()

    def occurs_in(self, text: str) -> bool:
        """Return whether the pattern occurs in `text`. Raises PatternTimeoutError past the budget."""
        refill = _IDLE_REFILL_RATE * (time.monotonic() - self._idle_since) + _SECONDS_PER_VALUE
        allowance = _SECONDS_PER_CHARACTER * len(text)
        budget = min(PATTERN_TIMEOUT_SECONDS, self._remaining_seconds + refill) + allowance
        start_time = time.thread_time()
        try:
            match = self._compiled.search(text, timeout=PATTERN_TIMEOUT_SECONDS + allowance)
            budget -= time.thread_time() - start_time
        except TimeoutError:
            match, budget = None, -1
        self._remaining_seconds = PATTERN_TIMEOUT_SECONDS if budget < 0 else budget
        self._idle_since = time.monotonic()
        if budget < 0:
            raise PatternTimeoutError(
                f"the pattern `{self._compiled.pattern}` took over {PATTERN_TIMEOUT_SECONDS:g} s, "
                "which is the limit. Simplify the pattern."
            )
        return match is not None
