"""Procedural predicates: Python functions that rules call as conditions or to compute values."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from theseus.extraction.fingerprints import compute_code_fingerprint
from theseus.extraction.locality import Range


@dataclass(frozen=True, eq=False)
class Predicate:
    """A Python function that rules can call. Create one with `@predicate`."""

    name: str
    function: Callable[..., Any]
    fingerprint: str
    is_builtin: bool = False
    """A built-in depends only on relative offsets, and cannot make a recursion infinite."""
    is_textual: bool = False
    """Whether it depends only on the text of its arguments, so an IE unit can apply it before capture."""
    requires_same_page: bool = False
    """Whether its first two arguments are spans, and it is false for spans of different pages."""
    get_search_range: Callable[..., Range] | None = None
    """Maps either span and the remaining arguments to the range that the other span must touch."""
    get_max_gap: Callable[..., float] | None = None
    """Maps the remaining arguments to the maximum number of characters between the two spans."""
    reads_page: bool = False
    """Whether it reads text outside its arguments."""
    accepts_null: bool = False

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    @property
    def arity(self) -> int:
        return len(inspect.signature(self.function).parameters)

    @property
    def is_generator(self) -> bool:
        return inspect.isgeneratorfunction(self.function)


def predicate(function: Callable[..., Any]) -> Predicate:
    """Make `function`, which takes spans and values, callable from rules.

    `f(a, b)` holds if the return value is truthy; `f(a, b) < 3` and `f(a, b, result)` use the return
    value. A generator produces a row for each value or tuple that it yields. None produces no row.
    """
    return Predicate(function.__name__, function, compute_code_fingerprint(function))
