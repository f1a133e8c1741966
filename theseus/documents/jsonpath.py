"""JSONPath (RFC 9535) and bare dotted paths."""

import re
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any

lazy import jsonpath_rfc9535 as jsonpath
lazy from jsonpath_rfc9535.functions import Search

from theseus.documents.limits import MAX_JSON_DEPTH, DocumentError
from theseus.documents.patterns import limit_pattern_time
from theseus.errors import InputError

JsonLocation = tuple[str | int, ...]

_STEP = re.compile(r"""\.([^\s.\[\]*'"()?,:][^.\[\]*'"()?,]*)|\[(-?\d+)]|\['([^'\\]*)']|\["([^"\\]*)"]""")
_WILDCARD_END = re.compile(r"(?:\[\*]|\.\*)$")


def is_jsonpath(selector: str) -> bool:
    return selector == "$" or selector.startswith(("$.", "$["))


@lru_cache(maxsize=4096)
def compile_jsonpath(selector: str) -> Callable[[Any], list[Any]]:
    """Return a function that maps a JSON value to the matches of `selector`.

    Simple paths, the common case, are traversed directly, without the JSONPath library. Raises InputError if
    `selector` is invalid.
    """
    query = _normalize_query(selector)
    wildcard = _WILDCARD_END.search(query)
    steps = _parse_simple_path(query[1 : wildcard.start() if wildcard else None])
    if steps is None:
        return partial(_evaluate_query, selector, _compile_query(selector).findall)

    def find_matches(value: Any) -> list[Any]:
        # A key may contain dots or brackets, as a CSV heading can.
        if type(value) is dict and selector in value:
            return [value[selector]]
        for step in steps:
            if type(value) is list and type(step) is str and step.isdecimal():
                step = int(step)
            if type(value) not in (dict, list):
                return []
            try:
                value = value[step]
            except LookupError, TypeError:
                return []
        if wildcard:
            return list(value.values()) if type(value) is dict else value if type(value) is list else []
        return [value]

    return find_matches


def find_locations(selector: str, value: Any) -> list[JsonLocation]:
    """Return the key path of each match of `selector` in `value`."""
    return _evaluate_query(selector, _compile_query(selector).find, value).locations()


def selects_elements(selector: str) -> bool:
    """Return whether `selector` ends in a wildcard, filter, slice or union, so its matches are elements."""
    return re.search(r"(?:\*]?|\[\s*\?.*]|[:,][-\d\s]*])$", selector) is not None


def _normalize_query(selector: str) -> str:
    if is_jsonpath(selector):
        return selector
    if selector in (".", "@"):
        return "$"
    bare = selector[1:] if selector.startswith(("@.", "@[")) else selector
    return "$" + bare if bare.startswith((".", "[")) else "$." + bare


def _parse_simple_path(path: str) -> JsonLocation | None:
    """Return the keys and indexes of `path`, or None if it has any other kind of segment."""
    steps: list[str | int] = []
    offset = 0
    while offset < len(path):
        match = _STEP.match(path, offset)
        if match is None:
            return None
        steps.append(int(match[2]) if match[2] else match[match.lastindex or 0])
        offset = match.end()
    return tuple(steps)


@lru_cache(maxsize=1024)
def _compile_query(selector: str) -> jsonpath.JSONPathQuery:
    query = _normalize_query(selector)
    if (steps := _parse_simple_path(query[1:])) is not None:
        query = "$" + "".join(f"[{step!r}]" for step in steps)
    try:
        return _get_environment().compile(query)
    except jsonpath.JSONPathError as error:
        raise InputError(
            f'"{selector}" is not valid JSONPath ({error}). Write one such as $.items[*] or price.net.'
        ) from None


def _evaluate_query[Result](selector: str, find: Callable[[Any], Result], value: Any) -> Result:
    try:
        return find(value)
    except jsonpath.JSONPathError as error:
        raise DocumentError(f'the JSONPath "{selector}" failed on this page: {error}.') from None


@cache
def _get_environment() -> jsonpath.JSONPathEnvironment:
    """Return a JSONPath environment whose match() and search() functions have a timeout."""

    class TimedSearch(Search):
        def __init__(self, template: str) -> None:
            self._template = template

        def __call__(self, string: object, pattern: object) -> bool:
            if not (isinstance(string, str) and isinstance(pattern, str)):
                return False
            with limit_pattern_time(self._template.format(pattern), len(string)) as timed_pattern:
                return timed_pattern.search(string) is not None

    environment = jsonpath.JSONPathEnvironment(max_recursion_depth=MAX_JSON_DEPTH + 1)
    environment.functions |= {"search": TimedSearch("{}"), "match": TimedSearch(r"\A(?:{})\Z")}
    return environment
