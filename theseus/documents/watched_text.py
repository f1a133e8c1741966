"""Read the text of a text watch in any format: as a record's text with a hash, or as blocks."""

import re
from collections.abc import Iterable
from itertools import takewhile

from xxhash import xxh3_64_intdigest

from theseus.documents.document import Document
from theseus.documents.filters import apply_filters
from theseus.documents.settings import Format
from theseus.documents.text import normalize_lines, normalize_whitespace
from theseus.documents.wrapper_settings import WrapperSettings
lazy from theseus.documents.text_blocks import TextBlock, build_line_blocks, match_filtered_lines
lazy from theseus.documents.xml_blocks import hash_xml_names, read_xml_blocks

_WORD = re.compile(r"\w+")


def read_watched_text(
    settings: WrapperSettings, document: Document, format: Format
) -> tuple[str | None, int]:
    """Return the selected text after the filters, and a hash of what else is observed.

    The text is None if it was empty before the filters.
    """
    if settings.filters:
        text = _extract_filtered_text(settings, document, format)
        if not text or format not in ("html", "xml"):
            return text, 0
        blocks = match_filtered_lines(text, _read_unfiltered_blocks(settings, document, format))
        lines = [block.prefix + block.text for block in blocks]
        return text, 0 if lines == text.split("\n") else _hash_lines(lines)
    if format == "html":
        text, observed_hash = document.html.extract_observed_text(settings.select, settings.ignore)
        return text or None, observed_hash
    text = document.get_tree(format).extract_text(settings.select, settings.ignore)
    if format == "xml":
        return text or None, hash_xml_names(*document.xml.select_text_roots(settings.select, settings.ignore))
    notes = [line for lines in _find_csv_notes(document, text) for line in lines] if format == "csv" else []
    return text or None, _hash_lines(notes) if notes else 0


def read_watched_blocks(
    settings: WrapperSettings, document: Document, format: Format, url: str, use_class_names: bool
) -> list[TextBlock]:
    """Return the blocks of the text that `read_watched_text` returns, resolving links against `url`."""
    blocks = _read_unfiltered_blocks(settings, document, format, url, use_class_names)
    if not settings.filters:
        return blocks
    return match_filtered_lines(_extract_filtered_text(settings, document, format) or "", blocks)


def _extract_filtered_text(settings: WrapperSettings, document: Document, format: Format) -> str | None:
    tree = document.get_tree(format)
    text = tree.extract_text(settings.select, settings.ignore)
    if text and settings.format == "text":
        # Patterns for source text may rely on its indentation and blank lines.
        source = "\n".join(tree.root.splitlines())
        return normalize_lines(apply_filters(source, settings.filters).splitlines())
    return apply_filters(text, settings.filters) if text else None


def _read_unfiltered_blocks(
    settings: WrapperSettings, document: Document, format: Format, url: str = "", use_class_names: bool = True
) -> list[TextBlock]:
    if format == "html":
        return document.html.read_blocks(
            settings.select, settings.ignore, url, use_class_names=use_class_names
        )
    if format == "xml":
        return read_xml_blocks(*document.xml.select_text_roots(settings.select, settings.ignore))
    text = document.get_tree(format).extract_text(settings.select, settings.ignore)
    blocks = build_line_blocks(text, format)
    if format != "csv":
        return blocks
    titles, footnotes = ([TextBlock(line, "") for line in lines] for lines in _find_csv_notes(document, text))
    return titles + blocks + footnotes


def _find_csv_notes(document: Document, text: str) -> tuple[list[str], list[str]]:
    """Return the lines before and after the table, which its `text` leaves out."""
    lines = [line for line in map(normalize_whitespace, document.text.splitlines()) if _WORD.search(line)]
    header, last_row = _WORD.findall(text.partition("\n")[0]), _WORD.findall(text.rpartition("\n")[2])

    def is_title(line: str) -> bool:
        words = _WORD.findall(line)
        return not (set(words) <= set(header) and len(words) * 2 >= len(header))

    def is_footnote(line: str) -> bool:
        words = _WORD.findall(line)
        return words != last_row[-len(words) :]

    titles, footnotes = list(takewhile(is_title, lines)), list(takewhile(is_footnote, reversed(lines)))
    return titles if len(titles) < len(lines) else [], footnotes[::-1] if len(footnotes) < len(lines) else []


def _hash_lines(lines: Iterable[str]) -> int:
    return xxh3_64_intdigest("\n".join(lines).encode()) >> 1
