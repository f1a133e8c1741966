"""Filters that select from or rewrite a page's text before it is compared."""

import json
import re
from collections.abc import Callable, Iterable

lazy import regex

from theseus.config.regex import compile_pattern
from theseus.documents.json import parse_json
from theseus.documents.patterns import limit_pattern_time
from theseus.documents.settings import Filter, FilterEntry
from theseus.errors import InputError
lazy from theseus.documents.source import select_source, validate_source_selectors


def _strip_tags(text: str) -> str:
    # Stop at the last ">": after it, every "<" would scan to the end of the text, in quadratic time.
    end = text.rfind(">") + 1
    lines = (re.sub(r"<[^>]*>", "", text[:end]) + text[end:]).split("\n")
    return "\n".join(line.rstrip() for line in lines if line.strip())


def _indent_json(text: str) -> str:
    return json.dumps(parse_json(text.encode()), ensure_ascii=False, sort_keys=True, indent=4)


_TEXT_FILTERS: dict[str, Callable[[str], str]] = {
    "trim": lambda text: "\n".join(line.strip() for line in text.split("\n")),
    "strip_tags": _strip_tags,
    "indent_json": _indent_json,
}
_LIST_FILTERS: dict[str, Callable[[list[str]], Iterable[str]]] = {
    "sort": lambda items: sorted(items, key=lambda item: (item.casefold(), item)),
    "unique": dict.fromkeys,
    "reverse": reversed,
}
_ACTIONS = ("keep", "drop", "substitute", "extract", "select", *_LIST_FILTERS)


def validate_filter(entry: FilterEntry) -> None:
    """Raise InputError if `entry` is not a valid filter."""
    if isinstance(entry, str):
        if entry not in (names := [*_LIST_FILTERS, *_TEXT_FILTERS]):
            raise InputError(f'"{entry}" is not a filter. Filters without a value: {", ".join(names)}.')
        return
    action, value = _get_action(entry)
    if entry.replacement is not None and action not in ("substitute", "extract"):
        raise InputError(f'"with" has no effect on {action}. Remove it, or use substitute.')
    if entry.ignore and action != "select":
        raise InputError(f'"ignore" has no effect on {action}. Remove it, or use select.')
    if action == "select":
        validate_source_selectors(value, _get_ignore_selectors(entry))
    elif action not in _LIST_FILTERS:
        _validate_pattern(value, entry.replacement)
    elif not value:
        raise InputError(f'the separator of {action} is empty. Set one, or write only "{action}" for lines.')


def requires_source(entry: FilterEntry) -> bool:
    """Return whether `entry` operates on markup or JSON source, which requires `format: text`."""
    return entry.select is not None if isinstance(entry, Filter) else entry in ("strip_tags", "indent_json")


def apply_filters(text: str, filters: Iterable[FilterEntry]) -> str:
    """Return `text` after applying `filters` in order."""
    for entry in filters:
        if isinstance(entry, Filter):
            text = _apply_filter(entry, text)
        elif entry in _LIST_FILTERS:
            text = "\n".join(_LIST_FILTERS[entry](text.split("\n")))
        else:
            text = _TEXT_FILTERS[entry](text)
    return text


def _validate_pattern(pattern: str, replacement: str | None) -> None:
    compiled = compile_pattern(pattern)
    if replacement is None:
        return
    # regex validates a replacement only on a match, so apply it to a pattern with the same groups, all empty.
    group_names = {number: name for name, number in compiled.groupindex.items()}
    groups = "".join(
        f"(?P<{group_names[number]}>)" if number in group_names else "()"
        for number in range(1, compiled.groups + 1)
    )
    try:
        regex.sub(groups, replacement, "")
    except (regex.error, IndexError) as error:
        raise InputError(
            f'"{replacement}" is not a valid replacement for the pattern "{pattern}" ({error}). '
            "Refer to groups as \\1, \\2 and so on."
        ) from None


def _get_action(entry: Filter) -> tuple[str, str]:
    """Return the name and value of the one action that `entry` sets. Raises InputError otherwise."""
    actions = [(action, value) for action in _ACTIONS if (value := getattr(entry, action)) is not None]
    if len(actions) != 1:
        raise InputError(
            f"a filter must have exactly one of {', '.join(_ACTIONS)}, got {len(actions)}. "
            "Write each filter as a separate list item."
        )
    return actions[0]


def _get_ignore_selectors(entry: Filter) -> tuple[str, ...]:
    return (entry.ignore,) if isinstance(entry.ignore, str) else entry.ignore


def _apply_filter(entry: Filter, text: str) -> str:
    action, value = _get_action(entry)
    if action in _LIST_FILTERS:
        return value.join(_LIST_FILTERS[action](text.split(value)))
    if action == "select":
        return select_source(text, value, _get_ignore_selectors(entry))
    with limit_pattern_time(value, len(text)) as pattern:
        if action == "substitute":
            return pattern.substitute(entry.replacement or "", text)
        if action == "extract":
            return "\n".join(match.expand(entry.replacement or r"\g<0>") for match in pattern.find_all(text))
        return "\n".join(
            line for line in text.split("\n") if bool(pattern.search(line)) == (action == "keep")
        )
