"""Parse JSON and select from it."""

import json
import math
import re
from array import array
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

import msgspec

from theseus.documents.jsonpath import JsonLocation, compile_jsonpath, find_locations, selects_elements
from theseus.documents.limits import MAX_JSON_DEPTH, DocumentError
from theseus.documents.settings import Field
from theseus.documents.tree import Column

# Prefixes that servers add to prevent cross-site script inclusion (XSSI).
XSSI_PREFIX = rb"\)]}',?|while\(1\);|for ?\(;;\);"
_ESCAPE = re.compile(r"\\(.)")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.S)
_DEPTH_DELTAS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


class JsonTree:
    """A parsed JSON value, queried with JSONPath."""

    language = ""

    def __init__(self, root: Any, url: str) -> None:
        self.root = root
        self.base_url = url

    def find_nodes(self, selector: str) -> list[Any]:
        matches = compile_jsonpath(selector)(self.root)
        if selects_elements(selector):
            return matches
        return [
            item
            for match in matches
            if match is not None
            for item in (match if type(match) is list else [match])
        ]

    def select_columns(
        self, records: list[Any], fields: Sequence[Field], warnings: list[str]
    ) -> list[Column]:
        columns = []
        for field in fields:
            column = list(map(compile_jsonpath(field.select), records))
            if field.all and not selects_elements(field.select):
                column = [
                    matches[0] if len(matches) == 1 and type(matches[0]) is list else matches
                    for matches in column
                ]
            columns.append(column)
        return columns

    def extract_text(self, select: str | None = None, ignore: Sequence[str] = ()) -> str:
        value = _remove_locations(
            self.root, [location for selector in ignore for location in find_locations(selector, self.root)]
        )
        matches = compile_jsonpath(select)(value) if select else [value]
        return "\n".join(line for match in matches for line in _format_lines(match, ""))


def parse_json(source: bytes) -> Any:
    """Parse UTF-8 JSON leniently. JSON Lines input returns a list.

    Raises DocumentError if `source` is empty, malformed or nested more than `MAX_JSON_DEPTH` deep.
    """
    # Brackets inside strings are rarely unbalanced, so strip strings only to confirm an excessive depth.
    if _measure_depth(source) > MAX_JSON_DEPTH and _measure_depth(_STRING.sub(b"", source)) > MAX_JSON_DEPTH:
        raise DocumentError(f"the JSON nests more than {MAX_JSON_DEPTH} deep, which is the limit.")
    try:
        if b"\\u0000" not in source:
            return msgspec.json.decode(source)
    except msgspec.DecodeError, UnicodeDecodeError:
        pass
    # Servers also send NaN, raw line breaks and lone surrogates, which the strict parser rejects.
    text = re.sub(rb"^\s*(?:%s)?\s*" % XSSI_PREFIX, b"", source).decode(errors="replace").rstrip()
    decoder, end = json.JSONDecoder(strict=False), 0
    values: list[Any] = []
    try:
        while end < len(text) or not values:
            value, end = decoder.raw_decode(text, end)
            values.append(_sanitize_value(value))
            while text[end : end + 1].isspace():
                end += 1
    except ValueError as error:
        raise DocumentError(
            f"the JSON is cut or malformed: {error}." if text else "the page is empty."
        ) from None
    return values if len(values) > 1 else values[0]


def _measure_depth(source: bytes) -> int:
    return max(accumulate(array("b", source.translate(_DEPTH_DELTAS, _NOT_BRACKETS))), default=0)


def _sanitize_value(value: Any) -> Any:
    """Replace what a database cannot store: NUL and lone surrogates by U+FFFD, NaN and infinity by None."""
    if isinstance(value, str):
        return _UNSTORABLE.sub("\ufffd", value)
    if isinstance(value, dict):
        return {_sanitize_value(key): _sanitize_value(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_sanitize_value(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def format_json_value(value: Any) -> str:
    """Return a string unchanged, and any other value as single-line JSON with sorted keys."""
    return value if isinstance(value, str) else _encode_single_line(value)


def _encode_single_line(value: Any) -> str:
    return msgspec.json.format(_encode_sorted(value), indent=0).decode()


def _format_lines(value: Any, path: str) -> Iterator[str]:
    """Yield a `path: value` line for each object member and for each array element."""
    if isinstance(value, dict) and value:
        for key in sorted(value):
            yield from _format_lines(value[key], f"{path}.{key}" if path else key)
    else:
        for item in value if isinstance(value, list) and value else [value]:
            line = f"{path}: {_encode_single_line(item)}" if path else format_json_value(item)
            # Replace \n, \r and \t by spaces, or their letter joins the next word and searches miss it.
            yield _ESCAPE.sub(_replace_whitespace_escape, line) if "\\" in line and line is not item else line


def _replace_whitespace_escape(escape: re.Match[str]) -> str:
    return " " if escape[1] in "nrt" else escape[0]


def _remove_locations(value: Any, locations: list[JsonLocation]) -> Any:
    """Return `value` without the members at `locations`.

    Containers on those paths are copied, not modified, because other wrappers may share the tree.
    """
    if not locations:
        return value
    child_locations: dict[str | int, list[JsonLocation]] = {}
    for location in filter(None, locations):
        step = location[0] % len(value) if isinstance(location[0], int) else location[0]
        child_locations.setdefault(step, []).append(location[1:])
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    remaining = {
        key: _remove_locations(item, child_locations.get(key, []))
        for key, item in items
        if () not in child_locations.get(key, [])
    }
    return remaining if isinstance(value, dict) else list(remaining.values())
