"""The spans of text that a description consists of, and the spans of a word diff."""

from collections.abc import Iterator
from typing import Literal

# Imports RapidFuzz.
lazy from theseus.documents.diff import diff_words

SpanRole = Literal["plain", "label", "heading", "old", "new", "removed", "added"]
"""`old` and `new` mark entire values. `removed` and `added` mark words within a longer text."""
TextSpan = tuple[str, SpanRole]
DescriptionLine = list[TextSpan]

_DIFF_CONTEXT_WORDS = 8


def shorten_text(text: str, max_length: int) -> str:
    """Collapse the whitespace of `text`, and truncate it with an ellipsis to `max_length` characters."""
    scan_length = max_length * 4 + 100
    single_line = " ".join(text[:scan_length].split())
    is_complete = len(single_line) <= max_length and len(text) <= scan_length
    return single_line if is_complete else single_line[: max_length - 1].rstrip() + "…"


def format_diff_lines(old: str, new: str, max_length: int) -> Iterator[DescriptionLine]:
    """Yield the lines that differ between `old` and `new`, with context words around each change."""
    line: DescriptionLine = []
    for kind, text in diff_words(old, new, _DIFF_CONTEXT_WORDS):
        if kind == "skipped":
            if _has_changes(line):
                yield [*line, (" …", "plain")] if line[-1][1] == "plain" else line
            line = [("… ", "plain")]
            continue
        for index, fragment in enumerate(text.split("\n")):
            if index or (kind == "removed" and sum(len(span_text) for span_text, _ in line) > 2 * max_length):
                if _has_changes(line):
                    yield line
                line = []
            line += _split_spans(fragment, "plain" if kind == "same" else kind, max_length)
    if _has_changes(line):
        yield line


def _split_spans(text: str, role: SpanRole, max_length: int) -> DescriptionLine:
    """Return `text` as a span with `role`, with leading and trailing whitespace as plain spans."""
    leading_space, trailing_space = " " * text[:1].isspace(), " " * text[-1:].isspace()
    if not text.strip():
        return [(leading_space, "plain")] if leading_space else []
    spans: DescriptionLine = [
        (leading_space, "plain"),
        (shorten_text(text, max_length), role),
        (trailing_space, "plain"),
    ]
    return [span for span in spans if span[0]]


def _has_changes(line: DescriptionLine) -> bool:
    return any(role != "plain" for _, role in line)
