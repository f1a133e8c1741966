"""Tables: fitted to the window on a terminal, and aligned without truncation in a pipe."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

lazy from rich import box
lazy from rich.cells import cell_len
lazy from rich.console import Console
lazy from rich.table import Table
lazy from rich.text import Text

from theseus.cli.output import TextStyle, escape_controls, print_line
from theseus.formatting import truncate_text

Cell = tuple[str, TextStyle]

_COLUMN_GAP = 2
# In a pipe, one long value must not widen its entire column.
_MAX_PADDED_WIDTH = 60
_MIN_WRAPPED_WIDTH = 18
"""Text wrapped into a narrower column than this is hard to read."""
_MAX_CELL_LINES = 3


def print_table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print `rows` of JSON values or `(text, style)` pairs. Numeric columns are right-aligned."""
    values = list(rows)
    numeric_columns = [_is_numeric_column(row[index] for row in values) for index in range(len(columns))]
    header: list[Cell] = [(_to_single_line(column), "bold") for column in columns]
    cells = [[_build_cell(value) for value in row] for row in values]
    (_print_fitted if sys.stdout.isatty() else _print_aligned)([header, *cells], numeric_columns)


def _is_numeric_column(values: Iterable[Any]) -> bool:
    return all(value is None or type(value) in (int, float) for value in values)


def _build_cell(value: Any) -> Cell:
    if isinstance(value, tuple):
        return _to_single_line(value[0]), value[1]
    if isinstance(value, bool | list | dict):
        return _to_single_line(json.dumps(value, ensure_ascii=False, default=str)), ""
    return _to_single_line("" if value is None else str(value)), ""


def _to_single_line(text: str) -> str:
    return escape_controls(" ".join(text.split()))


def _print_aligned(rows: list[list[Cell]], numeric_columns: list[bool]) -> None:
    widths = [
        min(_MAX_PADDED_WIDTH, max(len(text) for text, _ in column)) for column in zip(*rows, strict=True)
    ]
    pad_functions = [str.rjust if is_numeric else str.ljust for is_numeric in numeric_columns]
    lines = (
        (" " * _COLUMN_GAP).join(
            pad(text, width) for (text, _), pad, width in zip(row, pad_functions, widths, strict=True)
        )
        for row in rows
    )
    print_line("\n".join(map(str.rstrip, lines)))


def _print_fitted(rows: list[list[Cell]], numeric_columns: list[bool]) -> None:
    console = Console()
    content_widths = [
        max(1, *(cell_len(text[:1000]) for text, _ in column)) for column in zip(*rows, strict=True)
    ]
    available_width = console.width - _COLUMN_GAP * (len(content_widths) - 1)
    max_column_width = max(
        (
            limit
            for limit in range(available_width + 1)
            if sum(min(limit, width) for width in content_widths) <= available_width
        ),
        default=0,
    )
    if max_column_width < min(_MIN_WRAPPED_WIDTH, max(content_widths)):
        _print_vertical(rows, console.width)
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for (name, style), is_numeric, width in zip(rows[0], numeric_columns, content_widths, strict=True):
        table.add_column(
            Text(name, style),
            justify="right" if is_numeric else "left",
            width=min(width, max_column_width),
            overflow="fold",
        )
    for row in rows[1:]:
        table.add_row(
            *(Text(truncate_text(text, max_column_width * _MAX_CELL_LINES), style) for text, style in row)
        )
    console.print(table)


def _print_vertical(rows: list[list[Cell]], width: int) -> None:
    """Print one value per line, for a table that does not fit in `width` columns."""
    names = [name for name, _ in rows[0]]
    indent = min(max(map(len, names)), width // 3)
    for index, row in enumerate(rows[1:]):
        if index:
            print_line()
        for name, (text, style) in zip(names, row, strict=True):
            if text:
                print_line(
                    (name.rjust(indent), "dim"),
                    " " * _COLUMN_GAP,
                    (truncate_text(text, width * _MAX_CELL_LINES), style),
                )
