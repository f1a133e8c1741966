"""Locality: how much surrounding text a mention depends on, and so which mentions an edit invalidates."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

Range = tuple[int, int]


class Locality(Protocol):
    """Assigns each mention to its start offset, and bounds the text that it depends on."""

    def get_safe_range(self, text: str, start: int, end: int) -> Range:
        """Return the range of start offsets whose mentions depend only on `text[start:end]`.

        Callers use the two bounds separately, so each must be valid even if the range is empty.
        """

    def get_windows(self, text: str, start: int, end: int) -> Iterable[Range]:
        """Return the ranges to extract from so that each mention starting in `[start, end)` is found once."""


@dataclass(frozen=True)
class BoundedLocality:
    """A mention is at most `scope` characters long, and depends on `context` more on each side of that."""

    scope: int
    context: int

    def get_safe_range(self, text: str, start: int, end: int) -> Range:
        return start + self.context, end - self.scope - self.context + 1

    def get_windows(self, text: str, start: int, end: int) -> Iterable[Range]:
        return [(max(0, start - self.context), min(len(text), end - 1 + self.scope + self.context))]


@dataclass(frozen=True)
class SegmentLocality:
    """The extractor is applied to one segment (a line, sentence or paragraph) at a time."""

    segment_pattern: re.Pattern[str]
    boundary_pattern: re.Pattern[str]
    """Matches text whose end no segment crosses, regardless of the text before and after it."""

    def get_safe_range(self, text: str, start: int, end: int) -> Range:
        first_boundary = self.boundary_pattern.search(text, start, end)
        if first_boundary is None:
            return end, start
        search_length = 256
        while True:
            search_start = max(first_boundary.start(), end - search_length)
            if boundaries := [
                match.end() for match in self.boundary_pattern.finditer(text, search_start, end)
            ]:
                return first_boundary.end(), boundaries[-1]
            search_length *= 4

    def get_windows(self, text: str, start: int, end: int) -> Iterable[Range]:
        return [match.span() for match in self.segment_pattern.finditer(text, start, end)]


_ABBREVIATIONS = "Mr Mrs Ms Dr Prof St Mt Gen Lt Col Adm Gov Sen Rev Jr Sr Inc Ltd Co No vs est".split()  # noqa: SIM905
_NOT_ABBREVIATED = "".join(rf"(?<!\b{word}\.)" for word in [r"[^\W\d]", *_ABBREVIATIONS])
_LOWER_CASE = "a-zß-öø-ÿа-яёα-ω"
_CLOSING_PUNCTUATION = "\"'”’)\\]»"
_SENTENCE_END = rf"[.!?]{_NOT_ABBREVIATED}[{_CLOSING_PUNCTUATION}]*+(?=[^\S\n]++[^{_LOWER_CASE}])|[。！？]++"
# A line break before a lowercase letter continues a sentence; any other ends a heading, a cell or an item.
_SOFT_LINE_BREAK = rf"[^\S\n]*+\n[^\S\n]*+(?=[{_LOWER_CASE}])"

SEGMENTATIONS = {
    "line": SegmentLocality(re.compile(r"[^\r\n]+"), re.compile(r"\n")),
    "sentence": SegmentLocality(
        re.compile(
            rf"(?=\S)(?:[^\s.!?。！？]++|[^\S\n]++(?=\S)|{_SOFT_LINE_BREAK}|(?!{_SENTENCE_END})[.!?])*+(?:{_SENTENCE_END})?"
        ),
        re.compile(rf"\n(?=[^\S\n]*+(?:\n|[^\s{_LOWER_CASE}]))"),
    ),
    "paragraph": SegmentLocality(
        re.compile(r"\S++(?:[^\S\n]*+\n?+[^\S\n]*+\S++)*+"),
        re.compile(r"\n[^\S\n]*+\n"),
    ),
}
