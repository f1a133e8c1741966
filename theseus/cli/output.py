"""Terminal output. Markup and escape codes in page text are printed literally, never interpreted.

Rich is imported only for drawing on a terminal, which keeps the startup of a cron job fast.
"""

import io
import os
import re
import stat
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, Literal, TextIO

import click
lazy from msgspec.json import Encoder

lazy from theseus.formatting import write_csv

TextStyle = Literal["", "bold", "dim", "red", "green", "yellow", "cyan"]
StyledSpan = str | tuple[str, TextStyle]
"""A string with an optional style."""

# Control characters except tab and newline, and the bidirectional overrides, which reorder displayed text.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# JSON allows these unescaped, but terminals interpret C1 controls, and `splitlines` splits at the others.
_UNSAFE_IN_JSON = re.compile(rb"\xc2[\x80-\x9f]|\xe2\x80[\xa8\xa9]")


def escape_controls(text: str) -> str:
    """Replace the characters in `text` that a terminal would interpret with their Python escape sequences."""
    return text if text.isprintable() else _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text)


def print_line(*spans: StyledSpan) -> None:
    """Print a line on standard output, in colour if that is a terminal."""
    _print_spans(spans, to_stderr=False)


def print_stderr(*spans: StyledSpan) -> None:
    """Print a line on standard error, which keeps it out of piped output."""
    _print_spans(spans, to_stderr=True)


def print_error(message: str) -> None:
    print_stderr(("error: ", "red"), message)


def print_json_lines(values: Iterable[Any]) -> None:
    """Print one JSON value per line, as UTF-8 regardless of the locale."""
    encode, remaining = Encoder().encode_lines, iter(values)
    while chunk := list(islice(remaining, 1000)):
        lines = encode(chunk)
        _write_bytes(lines if lines.isascii() else _UNSAFE_IN_JSON.sub(_escape_json_character, lines))


def print_csv(records: Sequence[Mapping[str, Any]]) -> None:
    """Print `records` as UTF-8 CSV. Only a file gets a byte-order mark, which Excel needs."""
    buffer = io.StringIO(newline="")
    write_csv(records, buffer)
    if sys.stdout.isatty():
        print_line(buffer.getvalue().replace("\r\n", "\n").rstrip())
        return
    needs_bom = not buffer.getvalue().isascii() and _is_empty_file(sys.stdout)
    _write_bytes(buffer.getvalue().encode("utf-8-sig" if needs_bom else "utf-8"))


def format_megabytes(byte_count: int) -> str:
    return f"{byte_count / 1e6:,.1f} MB"


def _write_bytes(data: bytes) -> None:
    # With PYTHONUNBUFFERED the stream is raw, and a write may be partial.
    remaining = memoryview(data)
    while remaining:
        remaining = remaining[sys.stdout.buffer.write(remaining) :]
    sys.stdout.buffer.flush()


def _is_empty_file(stream: TextIO) -> bool:
    with suppress(io.UnsupportedOperation):
        file_stat = os.fstat(stream.fileno())
        return stat.S_ISREG(file_stat.st_mode) and file_stat.st_size == 0
    return False


def _escape_json_character(match: re.Match[bytes]) -> bytes:
    return b"\\u%04x" % ord(match[0].decode())


def _print_spans(spans: Iterable[StyledSpan], *, to_stderr: bool) -> None:
    use_color = (sys.stderr if to_stderr else sys.stdout).isatty() and not os.environ.get("NO_COLOR")
    line = (
        "".join(map(_render_span, spans))
        if use_color
        else escape_controls("".join(map(_get_span_text, spans)))
    )
    click.echo(line, err=to_stderr, color=True)


def _get_span_text(span: StyledSpan) -> str:
    return span if isinstance(span, str) else span[0]


def _render_span(span: StyledSpan) -> str:
    text, style = (span, "") if isinstance(span, str) else span
    match style:
        case "":
            return escape_controls(text)
        case "bold":
            return click.style(escape_controls(text), bold=True)
        case "dim":
            return click.style(escape_controls(text), dim=True)
        case _:
            return click.style(escape_controls(text), fg=style)
