"""Formatting shared by commands, alerts and pages: counts, truncated text and CSV."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TextIO

import msgspec

# Spreadsheets ignore whitespace before a formula, and some accept the full-width operators too.
_FORMULA = re.compile(r"[\t\r\n]|[\s\x00-\x1f\ufeff]*[=+\-@＝＋－＠]")


def collect_column_names(records: Iterable[Mapping[str, Any]]) -> list[str]:
    """Return the name of every field that occurs in `records`, in first-seen order."""
    key_tuples = dict.fromkeys(map(tuple, records))
    return list(dict.fromkeys(name for keys in key_tuples for name in keys))


def write_csv(records: Sequence[Mapping[str, Any]], file: TextIO) -> None:
    """Write `records` as CSV to `file`, escaping text that a spreadsheet would evaluate as a formula.

    Open `file` with newline="". Excel needs the encoding utf-8-sig to read non-ASCII text.
    """
    if columns := collect_column_names(records):
        # Quote all text, so that a spreadsheet that also splits at semicolons finds no formula inside it.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(_format_cell, columns))
        writer.writerows(map(_format_cell, map(record.get, columns)) for record in records)


def _format_cell(value: Any) -> Any:
    if isinstance(value, str):
        return "'" + value if _FORMULA.match(value) else value
    if isinstance(value, bool | list | dict):
        return msgspec.json.encode(value).decode()
    return value


def format_count(number: int, noun: str, plural: str = "") -> str:
    """Return text such as "1 page" or "1,200 pages". `plural` defaults to `noun` plus "s"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def truncate_text(text: str, max_length: int) -> str:
    """Return `text` cut to at most `max_length` characters, ending in an ellipsis if it was cut."""
    return text if len(text) <= max_length else text[: max_length - 1] + "…"
