"""The value types of xlog: pages, spans of pages, and plain JSON values."""

from typing import Any

from msgspec import Struct

Row = tuple[Any, ...]


class TextDocument:
    """The text of one page. Instances compare by identity."""

    __slots__ = ("has_block_lines", "name", "text")

    def __init__(self, name: str, text: str, *, has_block_lines: bool = False) -> None:
        self.name = name
        self.text = text
        self.has_block_lines = has_block_lines
        """Whether each line is a block element of a web page, and so counts as a paragraph."""

    def get_slice(self, start: int, end: int) -> str:
        return self.text[start:end]


class ExcerptDocument(TextDocument):
    """A page that stores only the text of some spans, for rules that join across pages."""

    __slots__ = ("texts",)

    def __init__(self, name: str) -> None:
        super().__init__(name, "")
        self.texts: dict[tuple[int, int], str] = {}

    def get_slice(self, start: int, end: int) -> str:
        return self.texts[start, end]


class Span(Struct, frozen=True, gc=False, cache_hash=True):
    """The range `page.text[start:end]`."""

    page: TextDocument
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.page.get_slice(self.start, self.end)


class DocumentSpan(Span, frozen=True, gc=False):
    """An entire page, as bound by `docs`. It is displayed and compared as the page's name."""


def to_plain_value(value: Any) -> Any:
    """Return a span's text, a document's name, or any other `value` unchanged."""
    if type(value) is Span:
        return value.page.get_slice(value.start, value.end)
    return value.page.name if type(value) is DocumentSpan else value


def to_result_value(value: Any) -> Any:
    """Return `value` as it appears in a result row: a span as a dict, and a document as its name."""
    if type(value) is Span:
        return {"text": value.page.get_slice(value.start, value.end), "start": value.start, "end": value.end}
    return value.page.name if type(value) is DocumentSpan else value


def get_row_sort_key(row: Row) -> list[tuple[Any, ...]]:
    """Return a key that orders spans (in reading order), then numbers, strings and nulls."""
    return [
        (0, value.page.name, value.start, value.end)
        if isinstance(value, Span)
        else (3,)
        if value is None
        else (2 if isinstance(value, str) else 1, value)
        for value in row
    ]
