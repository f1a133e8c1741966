"""Parse CSV, detecting the delimiter and skipping title, units, total and footnote rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from theseus.documents.csv_totals import drop_total_rows
from theseus.documents.csv_units import drop_units_row
from theseus.documents.json import JsonTree
from theseus.documents.jsonpath import compile_jsonpath, is_jsonpath
from theseus.documents.limits import MAX_RECORDS, DocumentError, check_record_count
from theseus.documents.settings import Field
from theseus.documents.text import normalize_lines, normalize_whitespace
from theseus.documents.tree import Column
from theseus.errors import format_suggestion
lazy from theseus.documents.dates import convert_serial_date

_SAMPLE_ROWS = 60
csv.field_size_limit(1 << 30)


class CsvTree(JsonTree):
    """A CSV table as a list of rows, each a mapping from column heading to cell text."""

    def __init__(self, text: str, url: str) -> None:
        if declaration := re.match(r'"?sep=(.)"?\r?\n', text):
            delimiter, text = declaration[1], text[declaration.end() :]
        else:
            delimiter = max(",;\t|", key=lambda candidate: _score_delimiter(text[:100_000], candidate))
        rows = list(islice(_parse_rows(text, delimiter), MAX_RECORDS + _SAMPLE_ROWS))
        header_index = _find_header_index(rows[:_SAMPLE_ROWS])
        check_record_count(len(rows) - header_index - 1)
        self.headings = _build_headings(rows[header_index:]) if rows else []
        self._rows = self._build_records(rows[header_index:], delimiter)
        # Spreadsheets use semicolons in locales where the comma is the decimal mark.
        language = "de" if delimiter == ";" else ""
        super().__init__(drop_total_rows(drop_units_row(self._rows), language), url)
        self.language = language

    def _build_records(self, rows: list[list[str]], delimiter: str) -> list[dict[str, str | None]]:
        width = len(self.headings)
        data_rows = [row for row in islice(rows, 1, None) if row != rows[0]]
        # Drop trailing one-cell rows: they are footnotes, such as the table's source.
        while width > 2 and len(data_rows) > 1 and len(data_rows[-1]) == 1:
            data_rows.pop()
        for row in data_rows:
            if len(row) > width and any(row[width:]):
                raise DocumentError(
                    f'the CSV row "{delimiter.join(row)[:80]}" has more cells than the {width} headings. '
                    f'A value that contains "{delimiter}" must be in quotes.'
                )
        padding = [None] * width
        return [
            dict(zip(self.headings, row if len(row) >= width else [*row, *padding], strict=False))
            for row in data_rows
        ]

    def find_nodes(self, selector: str) -> list[Any]:
        return super().find_nodes(selector if is_jsonpath(selector) else "$")

    def select_columns(
        self, records: list[Any], fields: Sequence[Field], warnings: list[str]
    ) -> list[Column]:
        columns = [self._select_column(records, field.select) for field in fields]
        return [
            _convert_serial_dates(column) if field.type == "date" and field.pattern is None else column
            for field, column in zip(fields, columns, strict=True)
        ]

    def _select_column(self, records: list[Any], selector: str) -> Column:
        if selector == "." or is_jsonpath(selector):
            return list(map(compile_jsonpath(selector), records))
        similar_headings = (
            heading
            for heading in self.headings
            if _normalize_heading(heading) == _normalize_heading(selector)
        )
        heading = selector if selector in self.headings else next(similar_headings, None)
        if heading is None:
            hint = (
                format_suggestion(selector, self.headings)
                or f" Its columns are: {', '.join(self.headings[:30])}."
            )
            raise DocumentError(f'the CSV has no column "{selector}".{hint}')
        return [[record[heading]] if isinstance(record, dict) else [] for record in records]

    def extract_text(self, select: str | None = None, ignore: Sequence[str] = ()) -> str:
        if select or ignore:
            raise DocumentError(
                'the page is CSV, which does not support "select" or "ignore". '
                'Use "records: csv" with "fields".'
            )
        rows = [self.headings, *(row.values() for row in self._rows)]
        return normalize_lines(" | ".join(cell or "" for cell in row) for row in rows)


def _convert_serial_dates(column: Column) -> Column:
    return [
        [(isinstance(cell, str) and convert_serial_date(cell)) or cell for cell in cells] for cells in column
    ]


def _parse_rows(text: str, delimiter: str) -> Iterator[list[str]]:
    """Yield the non-empty rows of `text`. Raises DocumentError for an unclosed quote."""
    # Append a NUL sentinel row. An unclosed quote absorbs it, which reveals a truncated file.
    lines = io.StringIO(text.replace("\0", "").rstrip("\x1a") + "\n\0", newline="")
    for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
        if row and row[-1].endswith("\0"):
            if row != ["\0"]:
                excerpt = normalize_whitespace(row[-1][:60])
                raise DocumentError(
                    f'the CSV is truncated or malformed: a quote is never closed in "{excerpt}".'
                )
        elif any(cells := [" ".join(cell.split()) for cell in row]):
            yield cells


def _score_delimiter(sample: str, delimiter: str) -> tuple[int, int]:
    """Return `(row_count, width)` for the most common row width when `sample` is split at `delimiter`."""
    rows = islice(
        csv.reader(io.StringIO(sample, newline=""), delimiter=delimiter, skipinitialspace=True), _SAMPLE_ROWS
    )
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _find_header_index(rows: list[list[str]]) -> int:
    """Return the index of the header row, skipping title rows, which have fewer non-empty cells."""
    cell_counts = [sum(map(bool, row)) for row in rows]
    modal_count = max(Counter(cell_counts).items(), key=lambda item: (item[1], item[0]), default=(0, 0))[0]
    min_count = min(modal_count, max(3, modal_count * 2 // 3))
    index = next((index for index, count in enumerate(cell_counts) if count >= min_count), 0)
    # A header with unnamed columns has fewer cells. It differs from a data row by having no numbers.
    if index and len(rows[index - 1]) == len(rows[index]) and cell_counts[index - 1] >= min_count - 1:
        is_first_cell_empty = not rows[index - 1][0]
        has_numbers = [any(cell[:1].isdecimal() for cell in row) for row in rows[index - 1 : index + 1]]
        return index - (is_first_cell_empty or (has_numbers == [False, True] and min_count > 2))
    return index


def _build_headings(rows: list[list[str]]) -> list[str]:
    """Return unique headings from `rows[0]`, dropping empty trailing columns and numbering duplicates."""
    header = list(rows[0])
    while not header[-1] and not any(row[len(header) - 1] for row in rows if len(row) >= len(header)):
        header.pop()
    occurrences: Counter[str] = Counter()
    headings = []
    for column_number, cell in enumerate(header, 1):
        heading = cell or f"column {column_number}"
        occurrences[heading] += 1
        headings.append(heading if occurrences[heading] == 1 else f"{heading} {occurrences[heading]}")
    return headings


def _normalize_heading(heading: str) -> str:
    return re.sub(r"[\s_-]+", " ", heading).casefold()
