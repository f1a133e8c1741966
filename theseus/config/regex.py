"""Compilation of user-supplied regular expressions with the `regex` engine, which supports timeouts."""

import math
import re
from functools import lru_cache

lazy import regex

from theseus.errors import InputError

MAX_REPEATS = 100_000


@lru_cache(maxsize=1024)
def compile_pattern(pattern: str) -> regex.Pattern[str]:
    """Compile `pattern`. Raises InputError if it is invalid or its counted repeats exceed MAX_REPEATS."""
    # The engine unrolls counted repeats when it compiles, before any timeout applies.
    if _estimate_unrolled_size(pattern) > MAX_REPEATS:
        raise InputError(
            f'"{pattern}" repeats too many times (the limit is {MAX_REPEATS:,}). '
            "Use + or * instead of a count."
        )
    try:
        return regex.compile(pattern)
    except (regex.error, ValueError, KeyError, RecursionError) as error:
        raise InputError(
            f'"{pattern}" is not a valid regular expression ({error}). '
            "Put \\ before a literal ( [ * + ? or $."
        ) from None


def _estimate_unrolled_size(pattern: str) -> int:
    """Return an upper bound on the repetitions of one item, assuming that all groups are nested."""
    counts = [
        (bool(closing_parenthesis), int(count) or 1)
        for closing_parenthesis, count in re.findall(r"(\)\s*)?\{0*(\d{1,9})", pattern)
    ]
    group_factor = math.prod(count for is_group, count in counts if is_group)
    return group_factor * max((count for is_group, count in counts if not is_group), default=1)
