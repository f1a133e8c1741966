"""Record keys, and the equality of field values and texts."""

from collections.abc import Callable, Collection, Container
from itertools import takewhile
from operator import eq
from typing import Any

from msgspec import json

from theseus.documents import mask_relative_times
from theseus.documents.relative_times import AGE_MASK, has_age_keyword, is_aged_text
from theseus.store.model import Fields


def build_key(record: Fields, names: Collection[str], *, mask_ages: bool = False) -> str | None:
    """Join the values of the fields `names` into one string. Return None if all are empty.

    A chosen key is taken literally. In a key of all fields, which `mask_ages` also declares, ages are masked
    so that the record keeps its key as they advance, unless nothing else would be left of it.
    """
    values = [record.get(name) for name in names]
    parts = [_format_key_part(value) for value in values]
    if (mask_ages or len(names) >= len(record)) and any(map(has_age_keyword, parts)):
        masked_parts = [_format_key_part(_map_values(value, mask_relative_times)) for value in values]
        parts = masked_parts if set(masked_parts) - {"", AGE_MASK} else parts
    if len(parts) == 1:
        return parts[0] or None
    return " | ".join([part.replace("|", "\\|") for part in parts]) if any(parts) else None


def is_identical(old: Fields, new: Fields) -> bool:
    """Compare as JSON does. Python's `==` alone would equate false and 0."""
    return old == new and json.encode(old) == json.encode(new)


def has_changed(old: Fields, new: Fields, ignored: Container[str]) -> bool:
    """Return whether any field outside `ignored` differs, apart from ages that have advanced.

    A missing field equals null.
    """
    return not all(
        name in ignored or _is_equivalent(old.get(name), new.get(name)) for name in old.keys() | new.keys()
    )


def _strip_common_lines(old: str, new: str) -> tuple[str, str]:
    """Strip the common leading and trailing lines from `old` and `new`, keeping one line of context.

    Searching a whole page for relative times would be slow.
    """
    if "\n" not in old:
        return old, new
    old_lines, new_lines = old.split("\n"), new.split("\n")
    start = max(0, _count_common_prefix(old_lines, new_lines) - 1)
    old_lines, new_lines = old_lines[start:], new_lines[start:]
    end = max(0, _count_common_prefix(old_lines[::-1], new_lines[::-1]) - 1)
    return "\n".join(old_lines[: len(old_lines) - end]), "\n".join(new_lines[: len(new_lines) - end])


def _count_common_prefix(old: list[str], new: list[str]) -> int:
    return sum(takewhile(bool, map(eq, old, new, strict=False)))


def _is_equivalent(old: Any, new: Any) -> bool:
    if isinstance(old, str) and isinstance(new, str):
        return old == new or is_aged_text(*_strip_common_lines(old, new))
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(_is_equivalent(old[name], new[name]) for name in old)
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(_is_equivalent, old, new, strict=True))
    return bool(old == new) and isinstance(old, bool) == isinstance(new, bool)


def _format_key_part(value: Any) -> str:
    if type(value) is str:
        return value
    return "" if value is None else json.encode(_map_values(value, str), order="sorted").decode()


def _map_values(value: Any, convert_text: Callable[[str], str]) -> Any:
    """Apply `convert_text` to strings, and convert whole floats to integers, at any depth."""
    if isinstance(value, str):
        return convert_text(value)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, dict):
        return {name: _map_values(item, convert_text) for name, item in value.items()}
    return [_map_values(item, convert_text) for item in value] if isinstance(value, list) else value
