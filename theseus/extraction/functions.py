"""The built-in predicates, functions and comparisons. Each function's name is its name in xlog.

After changing the results of one, change its value in `builtin_fingerprints.py`.
"""

import operator
import re
from collections.abc import Callable
from functools import partial
from typing import Any

lazy from rapidfuzz import fuzz

from theseus.extraction.builtin_fingerprints import OPERATOR_FINGERPRINT, PREDICATE_FINGERPRINTS
from theseus.extraction.locality import Range
from theseus.extraction.predicates import Predicate
from theseus.extraction.spans import Span, to_plain_value
lazy from theseus.documents.numbers import find_amounts
lazy from theseus.extraction.patterns import has_match

BUILTINS: dict[str, Predicate] = {}

_NUMBER = re.compile(r"-?(?:\d{1,3}(?:,\d{3}){1,5}|\d{1,18})(?:\.\d+)?")
_NON_WORD_RUN = re.compile(r"\W*")


def _builtin(**attributes: Any) -> Callable[[Callable[..., Any]], Predicate]:
    def register_predicate(function: Callable[..., Any]) -> Predicate:
        name = function.__name__
        BUILTINS[name] = Predicate(
            name, function, PREDICATE_FINGERPRINTS[name], is_builtin=True, **attributes
        )
        return BUILTINS[name]

    return register_predicate


def _to_text(value: Any) -> str:
    return value.text if isinstance(value, Span) else str(value)


def _widen_span(span: Span, characters: float = 0) -> Range:
    return span.start - int(characters), span.end + int(characters)


def _widen_over_non_words(span: Span) -> Range:
    text, start = span.page.text, span.start
    while start and not (text[start - 1].isalnum() or text[start - 1] == "_"):
        start -= 1
    non_words = _NON_WORD_RUN.match(text, span.end)
    return start, non_words.end() if non_words else span.end


@_builtin(requires_same_page=True)
def distance(first: Span, second: Span) -> int | None:
    if first.page is not second.page:
        return None
    return max(0, second.start - first.end, first.start - second.end)


@_builtin(requires_same_page=True, get_search_range=_widen_span, get_max_gap=float)
def near(first: Span, second: Span, characters: float) -> bool:
    return first.page is second.page and distance.function(first, second) <= characters


@_builtin(requires_same_page=True, get_search_range=_widen_span, get_max_gap=int)
def contains(outer: Span, inner: Span) -> bool:
    return outer.page is inner.page and outer.start <= inner.start and inner.end <= outer.end


@_builtin(requires_same_page=True, get_search_range=_widen_span, get_max_gap=int)
def overlaps(first: Span, second: Span) -> bool:
    return first.page is second.page and first.start < second.end and second.start < first.end


@_builtin(requires_same_page=True, get_search_range=_widen_span, get_max_gap=int)
def same(first: Span, second: Span) -> bool:
    return first.page is second.page and (first.start, first.end) == (second.start, second.end)


@_builtin(requires_same_page=True)
def before(first: Span, second: Span) -> bool:
    return first.page is second.page and first.end <= second.start


@_builtin(requires_same_page=True, get_search_range=_widen_over_non_words, reads_page=True)
def imm_before(first: Span, second: Span) -> bool:
    return before.function(first, second) and bool(
        _NON_WORD_RUN.fullmatch(first.page.text, first.end, second.start)
    )


@_builtin(requires_same_page=True, reads_page=True)
def cover(first: Span, second: Span) -> Span | None:
    if first.page is not second.page:
        return None
    return Span(first.page, min(first.start, second.start), max(first.end, second.end))


@_builtin(is_textual=True)
def has_text(value: Any, phrase: Any) -> bool:
    return _to_text(phrase) in _to_text(value)


@_builtin(is_textual=True)
def matches(value: Any, expression: Any) -> bool:
    return has_match(_to_text(expression), _to_text(value))


@_builtin(is_textual=True)
def approx_match(value: Any, phrase: Any) -> bool:
    value_text, phrase_text = _to_text(value).casefold(), _to_text(phrase).casefold()
    # A partial ratio would also accept a text that is only a substring of the phrase.
    ratio = fuzz.partial_ratio if len(value_text) > len(phrase_text) else fuzz.ratio
    return bool(ratio(value_text, phrase_text, score_cutoff=85))


@_builtin(is_textual=True)
def similarity(first: Any, second: Any) -> float:
    return fuzz.ratio(_to_text(first).casefold(), _to_text(second).casefold()) / 100


@_builtin(is_textual=True)
def text(value: Any) -> str:
    return _to_text(value)


@_builtin(is_textual=True)
def lower(value: Any) -> str:
    return _to_text(value).lower()


@_builtin(is_textual=True)
def length(value: Any) -> int:
    return value.end - value.start if isinstance(value, Span) else len(str(value))


@_builtin(is_textual=True)
def number(value: Any) -> float | None:
    if isinstance(value, int | float):
        return value
    number_text = _to_text(value)
    if not isinstance(comparable := to_comparable(number_text), str):
        return int(comparable) if comparable == int(comparable) else float(comparable)
    amounts = find_amounts(" ".join(number_text.split()))
    return amounts[0].to_number() if amounts else None


def to_comparable(value: Any) -> Any:
    """Return the form in which `value` is compared: a number if its text is numeric, else the plain value."""
    value = to_plain_value(value)
    if not (isinstance(value, str) and _NUMBER.fullmatch(value)):
        return value
    return (float if "." in value else int)(value.replace(",", ""))


def _is_equal(left: Any, right: Any) -> bool:
    left, right = to_plain_value(left), to_plain_value(right)
    if isinstance(left, str) == isinstance(right, str):
        return bool(left == right)
    return bool(to_comparable(left) == to_comparable(right))


def _is_unequal(left: Any, right: Any) -> bool:
    return not _is_equal(left, right)


def _is_ordered(compare: Callable[[Any, Any], bool], left: Any, right: Any) -> bool:
    first, second = to_comparable(left), to_comparable(right)
    if isinstance(first, str) or isinstance(second, str):
        first, second = to_plain_value(left), to_plain_value(right)
    return isinstance(first, str) == isinstance(second, str) and compare(first, second)


def _identity(value: Any) -> Any:
    return value


def _is_null(value: Any) -> bool:
    return value is None


def _cover_all(*values: Any) -> Span:
    spans = [value for value in values if isinstance(value, Span)]
    return Span(spans[0].page, min(span.start for span in spans), max(span.end for span in spans))


def _register_operator(symbol: str, function: Callable[..., Any], **attributes: Any) -> Predicate:
    BUILTINS[symbol] = Predicate(symbol, function, OPERATOR_FINGERPRINT, is_builtin=True, **attributes)
    return BUILTINS[symbol]


ASSIGN = _register_operator(":=", _identity)
IS_NULL = _register_operator("is null", _is_null, accepts_null=True)
COVER_ALL = _register_operator("cover all", _cover_all, accepts_null=True)
EQUAL = _register_operator("=", _is_equal, is_textual=True)
COMPARISONS = {
    "=": EQUAL,
    "!=": _register_operator("!=", _is_unequal, is_textual=True),
    "<": _register_operator("<", partial(_is_ordered, operator.lt), is_textual=True),
    "<=": _register_operator("<=", partial(_is_ordered, operator.le), is_textual=True),
    ">": _register_operator(">", partial(_is_ordered, operator.gt), is_textual=True),
    ">=": _register_operator(">=", partial(_is_ordered, operator.ge), is_textual=True),
}
