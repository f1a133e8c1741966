"""Add a field such as `status_struck` where the element of the field `status` has struck or hidden text."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

from selectolax.lexbor import LexborNode

from theseus.documents.html_parser import iter_ancestor_ids
from theseus.documents.selectors import CssSelector, is_xpath, parse_css
from theseus.documents.settings import Field
from theseus.documents.style_rules import STRUCK
from theseus.documents.styles import ANY_HIDDEN, MAX_SCOPE_SIZE, find_styled_elements, get_inherited_style
from theseus.documents.text import normalize_whitespace
from theseus.documents.tree import Column, Record, needs_all_matches
from theseus.documents.utility_classes import HIDDEN_BY_CLASS, STRUCK_BY_CLASS
from theseus.documents.values import apply_pattern
from theseus.documents.visible_text import INVISIBLE_TAGS, SEPARATORS

COMPANION_SUFFIXES = {"_struck": STRUCK | STRUCK_BY_CLASS, "_hidden": ANY_HIDDEN | HIDDEN_BY_CLASS}


def list_companion_names(field_names: Iterable[str]) -> list[str]:
    return [name + suffix for name in field_names for suffix in COMPANION_SUFFIXES]


def populate_companion_fields(
    records: list[Record], specs: Mapping[str, Field], matches: Sequence[Column], root: LexborNode
) -> list[str]:
    """Add companion fields to `records` from the `matches` of each of `specs`, and return their names.

    A field that is named like a companion keeps its own value.
    """
    columns = {
        name: column
        for (name, spec), column in zip(specs.items(), matches, strict=True)
        if spec.type != "url" and not _parse_selector(spec).attribute
    }
    elements = (
        node for column in columns.values() for row in column for node in row if type(node) is LexborNode
    )
    scope = list(islice(elements, MAX_SCOPE_SIZE + 1))
    if not scope or not (styles := find_styled_elements(root, scope)):
        return []
    affected_ids, names = _find_affected_ids(root, styles), set()
    for name, column in columns.items():
        spec = specs[name]
        limit, is_direct = None if needs_all_matches(spec) else 1, _parse_selector(spec).is_direct_text
        entries = [
            (record, name + suffix, text)
            for record, row in zip(records, column, strict=True)
            if (
                nodes := [
                    node for node in row[:limit] if type(node) is LexborNode and node.mem_id in affected_ids
                ]
            )
            for suffix, text in _extract_styled_texts(nodes, styles, is_direct=is_direct)
            if name + suffix not in specs
        ]
        values: Column = [[text] for *_, text in entries]
        if spec.pattern is not None and entries:
            # Text outside the pattern's matches is not part of the field.
            values = apply_pattern(values, Field(pattern=spec.pattern, all=True))
        for (record, companion_name, _), texts in zip(entries, values, strict=True):
            if value := " ".join(filter(None, texts)):
                record[companion_name] = value
                names.add(companion_name)
    return sorted(names)


def _parse_selector(spec: Field) -> CssSelector:
    return CssSelector(()) if is_xpath(spec.select) else parse_css(spec.select)


def _find_affected_ids(root: LexborNode, styles: Mapping[int, int]) -> set[int]:
    """Return the `mem_id` of each element that is styled, or is an ancestor or descendant of one that is."""
    ancestor_ids: set[int] = set()
    descendant_ids: set[int] = set()
    for node in root.traverse():
        if node.mem_id in styles and node.mem_id not in descendant_ids:
            descendant_ids.update([descendant.mem_id for descendant in node.traverse()])
            for node_id in iter_ancestor_ids(node.parent):
                if node_id in ancestor_ids:
                    break
                ancestor_ids.add(node_id)
    return ancestor_ids | descendant_ids


def _extract_styled_texts(
    nodes: Iterable[LexborNode], styles: Mapping[int, int], *, is_direct: bool
) -> list[tuple[str, str]]:
    """Return the struck and the hidden text of `nodes` with its companion suffix, unless it is empty.

    With `is_direct`, the text of child elements does not count.
    """
    fragments: dict[str, list[str]] = {suffix: [] for suffix in COMPANION_SUFFIXES}
    for root in nodes:
        for node in root.iter(include_text=True) if is_direct else root.traverse(include_text=True):
            parent, text = node.parent, node.text_content
            if text is None and node.tag not in SEPARATORS:
                continue
            is_shown = text is not None and parent is not None and parent.tag not in INVISIBLE_TAGS
            flags = get_inherited_style(parent, styles) if is_shown else 0
            for suffix, mask in COMPANION_SUFFIXES.items():
                fragments[suffix].append(text if text and flags & mask else " ")
        for texts in fragments.values():
            texts.append(" ")
    return [
        (suffix, text)
        for suffix, texts in fragments.items()
        if (text := normalize_whitespace("".join(texts)))
    ]
