"""Stream the visible text of XML and HTML files that are too large to parse into a tree."""

from collections.abc import Iterable, Iterator
from html.entities import html5
from xml.parsers import expat

from lxml import etree

from theseus.documents import DocumentError
from theseus.documents.text import normalize_lines
from theseus.documents.visible_text import BLOCK_TAGS, INVISIBLE_TAGS

# Neither parser emits NUL in text, so it can mark line breaks.
_LINE_BREAK = "\0"
# Longer lines are split at a space to bound memory use.
_MAX_LINE_LENGTH = 1 << 20


class _LineBuffer:
    def __init__(self) -> None:
        self.fragments: list[str] = []
        self._started = False

    def flush_lines(self, *, final: bool = False) -> str:
        """Remove and return the complete lines; with `final`, the incomplete last line too."""
        lines = "".join(self.fragments).split(_LINE_BREAK)
        if len(lines[-1]) > _MAX_LINE_LENGTH:
            lines[-1:] = lines[-1].rsplit(None, 1) + [""] * lines[-1][-1].isspace()
        self.fragments[:] = [] if final else [lines.pop()]
        text = normalize_lines(lines)
        if text and self._started:
            return "\n" + text
        self._started |= bool(text)
        return text


def stream_xml_text(blocks: Iterable[str]) -> Iterator[str]:
    """Yield the text and attributes of the XML in `blocks`. Raises `DocumentError` if it is malformed."""
    buffer = _LineBuffer()
    append_fragment = buffer.fragments.append

    def handle_start_tag(_: str, attributes: dict[str, str]) -> None:
        append_fragment(_LINE_BREAK)
        if attributes:
            content_attributes = (pair for pair in attributes.items() if not pair[0].startswith("xmlns"))
            append_fragment(
                " ".join([f"{name.rpartition(':')[2]}={value}" for name, value in content_attributes])
                + _LINE_BREAK
            )

    parser = expat.ParserCreate()
    parser.buffer_text = True
    # No DTD is read. Declaring one makes undefined entities, mostly HTML's, skipped instead of fatal.
    parser.UseForeignDTD(True)
    parser.SkippedEntityHandler = lambda name, _: append_fragment(html5.get(f"{name};", f"&{name};"))
    parser.StartElementHandler = handle_start_tag
    parser.EndElementHandler = lambda _: append_fragment(_LINE_BREAK)
    parser.CharacterDataHandler = append_fragment
    try:
        for index, block in enumerate(blocks):
            parser.Parse(block if index else block.lstrip())
            yield buffer.flush_lines()
        parser.Parse("", True)
    except expat.ExpatError as error:
        raise DocumentError(f"the XML is truncated or malformed: {error}") from None
    yield buffer.flush_lines(final=True)


class _HtmlTextTarget(_LineBuffer):
    """An lxml parser target that collects visible text."""

    def __init__(self) -> None:
        super().__init__()
        self._hidden_depth = self._preformatted_depth = 0

    def start(self, tag: str, _: object) -> None:
        self._handle_tag(tag, 1)

    def end(self, tag: str) -> None:
        self._handle_tag(tag, -1)

    def data(self, text: str) -> None:
        if not self._hidden_depth:
            self.fragments.append(text.replace("\n", _LINE_BREAK) if self._preformatted_depth else text)

    def close(self) -> None:
        pass

    def _handle_tag(self, tag: str, depth_change: int) -> None:
        # lxml leaves some elements in <head> that a browser moves to <body>.
        if tag in INVISIBLE_TAGS and tag != "head":
            self._hidden_depth += depth_change
        elif tag in BLOCK_TAGS:
            self.fragments.append(_LINE_BREAK)
            self._preformatted_depth += depth_change * (tag == "pre")
        elif tag in ("td", "th", "button", "select"):
            self.fragments.append(" ")


def stream_html_text(blocks: Iterable[str]) -> Iterator[str]:
    """Yield the visible text of the HTML in `blocks`."""
    target = _HtmlTextTarget()
    parser = etree.HTMLParser(target=target, encoding="utf-8", huge_tree=True)  # type: ignore[call-overload]
    for block in blocks:
        parser.feed(block.encode())
        yield target.flush_lines()
    parser.close()
    yield target.flush_lines(final=True)
