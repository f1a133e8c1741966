"""Rewrites the text that another monitor extracted, so that it differs from ours only where the page does."""

import html
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher

from theseus.documents import Document, Wrapper
from theseus.documents.filters import apply_filters
from theseus.documents.settings import Filter
from theseus.documents.text_blocks import TextBlock

_OMITTED_TAGS = ("canvas", "iframe", "math", "noscript", "select", "svg", "template", "textarea")
"""Elements whose text other converters leave out."""
_CONVERTER_MARKUP = re.compile(r"^(?:(?:\d+\.|[*+o-])(?: |$))+|(?<=\])\([^\s()]*\)", re.MULTILINE)
"""List markers, and link targets in Markdown."""
_WORD = re.compile(r"\d+|[^\W\d_]+")
_TAG = re.compile(r"<[^<>]*>")


def align_imported_text(imported_text: str, text: str, document: Document, wrapper: Wrapper) -> str:
    """Return `text`, the watched text of `document`, with the changes since `imported_text` undone.

    Converters differ in punctuation, line breaks, the order of table cells and hidden text. So a line counts
    as changed only if the other text lacks both its sequence of words and an occurrence of one of them.
    """
    format = wrapper.resolve_format(document)
    if format not in ("html", "text"):
        return text
    old_text = _CONVERTER_MARKUP.sub("", imported_text) if format == "html" else imported_text
    # An imported text still has the lines that its monitor ignored.
    ignore_filters = [
        entry for entry in wrapper.filters if isinstance(entry, Filter) and (entry.drop or entry.substitute)
    ]
    old_lines, new_lines = apply_filters(old_text, ignore_filters).split("\n"), text.split("\n")
    omitted_lines = {block.plain_text for block in wrapper.read_blocks(document) if _may_be_omitted(block)}
    visible_lines = [line for line in new_lines if line not in omitted_lines]
    added = _find_changed_lines(visible_lines, imported_text.split("\n"))
    removed = _find_changed_lines(old_lines, new_lines)
    if removed and format == "html":
        source = html.unescape(_TAG.sub("", document.utf8.decode(errors="replace")))
        page_key = "".join(map(_normalize_line, source.split("\n")))
        removed = {line for line in removed if _normalize_line(line) not in page_key}
    return "\n".join(_undo_changes(old_lines, new_lines, removed, added)) if added or removed else text


def _find_changed_lines(lines: Sequence[str], other_lines: Sequence[str]) -> set[str]:
    keys, other_keys = (list(map(_normalize_line, side)) for side in (lines, other_lines))
    common_keys, other_text_key = set(keys).intersection(other_keys), "".join(other_keys)

    surplus = _count_words(lines) - _count_words(other_lines)
    # Equal lines may be split into different words, which is no evidence of a change.
    unmatched, other_unmatched = (
        _count_words([line for line, key in zip(*side, strict=True) if key not in common_keys])
        for side in ((lines, keys), (other_lines, other_keys))
    )
    surplus &= unmatched - other_unmatched
    return {
        line
        for line, key in zip(lines, keys, strict=True)
        if not surplus.keys().isdisjoint(_split_words(line)) and key not in other_text_key
    }


def _undo_changes(
    old_lines: Sequence[str], new_lines: Sequence[str], removed: set[str], added: set[str]
) -> list[str]:
    old_keys, new_keys = (list(map(_normalize_line, lines)) for lines in (old_lines, new_lines))
    lines = []
    for _, old_start, old_end, new_start, new_end in SequenceMatcher(None, old_keys, new_keys).get_opcodes():
        lines += [line for line in old_lines[old_start:old_end] if line in removed]
        lines += [line for line in new_lines[new_start:new_end] if line not in added]
    return lines


def _may_be_omitted(block: TextBlock) -> bool:
    node = block.node
    if "[hidden: " in block.text:
        return True
    if node and any(element.text().strip() for element in node.css(",".join(_OMITTED_TAGS))):
        return True
    while node and node.tag not in _OMITTED_TAGS:
        node = node.parent
    return node is not None


def _count_words(lines: Sequence[str]) -> Counter[str]:
    return Counter(_split_words("\n".join(lines)))


def _split_words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def _normalize_line(line: str) -> str:
    """Delimit only numbers, since converters disagree on the spaces between inline elements."""
    return re.sub(r"\d+", r"<\g<0>>", "".join(_split_words(line)))
