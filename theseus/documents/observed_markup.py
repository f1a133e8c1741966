"""Hash what a reader notices about HTML apart from its plain text.

The hashes may differ for pages whose blocks are equal. They are never equal for pages whose blocks differ.
"""

import re
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

from selectolax.lexbor import LexborNode
from xxhash import xxh3_64, xxh3_64_intdigest

from theseus.documents.element_labels import (
    HEADING_TAGS,
    LABELLED_TAGS,
    ROLES,
    describe_element,
    is_hidden_input,
)
from theseus.documents.link_targets import normalize_link_target
from theseus.documents.text import normalize_lines
from theseus.documents.visible_text import INVISIBLE_TAGS, LINE_BREAK, SEPARATORS

_STRUCTURE_TAGS = HEADING_TAGS | {"a", "td", "th", "tr", "ul", "sup"}
_OBSERVED_TAGS = _STRUCTURE_TAGS | LABELLED_TAGS
_UNOBSERVED_SELECTOR = ", ".join([*sorted(INVISIBLE_TAGS - {"-comment"}), "input[type=hidden i]"])
_STYLE_ATTRIBUTE = "theseus-style"
_COMMENT = re.compile(r"<!--.*?-->", re.S)


def extract_observed_text(
    roots: Sequence[Any],
    base_href: str,
    styles: Mapping[int, int],
    annotated_ids: set[int],
    ignored_ids: Container[int],
) -> tuple[str, int]:
    """Return the plain text of `roots`, and a hash of their observed markup, which is 0 if there is none."""
    texts, digest, has_marks = [], xxh3_64(base_href.encode()), False
    special_ids = annotated_ids | styles.keys()
    for root in roots:
        if not isinstance(root, LexborNode):
            texts.append(str(root))
            continue
        fragments, marks = _collect_marked_fragments(root, styles, special_ids, ignored_ids)
        texts.append(normalize_lines("".join(fragments).split(LINE_BREAK)))
        for index, mark in marks:
            fragments[index] = mark
        context = _describe_ancestors(root, styles)
        digest.update(f"\3{context}{''.join(fragments)}".encode().translate(None, b"\0\t\n\r "))
        has_marks |= bool(marks or context)
    # A signed 64-bit integer fits every database and JSON reader.
    return "\n".join(filter(None, texts)), digest.intdigest() >> 1 if has_marks else 0


def hash_selected_source(
    page: LexborNode,
    roots: Sequence[Any],
    seed: str,
    styles: Mapping[int, int],
    ignored: Iterable[LexborNode],
) -> int:
    """Return a hash that determines the result of `extract_observed_text`, or 0 if none is available.

    The tree is serialized in C instead of being traversed in Python. It is modified, and must be discarded.
    """
    elements = [root for root in roots if isinstance(root, LexborNode)]
    if any(root.tag in INVISIBLE_TAGS for root in elements):
        return 0
    contexts = [_describe_ancestors(root, styles) for root in elements]
    for node in (node for root in elements for node in root.traverse()) if styles else ():
        if flags := styles.get(node.mem_id):
            node.attrs[_STYLE_ATTRIBUTE] = str(flags)
    excluded = [
        node for root in elements for node in root.css(_UNOBSERVED_SELECTOR) if node.mem_id != root.mem_id
    ]
    for node in {node.mem_id: node for node in [*ignored, *excluded]}.values():
        # The placeholder keeps line breaks and sibling positions. The parser removes NUL from text.
        if node.parent is not None and node.mem_id != page.mem_id:
            node.replace_with(f"\0{node.tag}\0")
    source = "\0\0".join([root.html or "" if isinstance(root, LexborNode) else repr(root) for root in roots])
    # Except in these elements, angle brackets in text and attribute values are escaped.
    if "<xmp" in source or "<plaintext" in source:
        return 0
    return xxh3_64_intdigest("\0\0".join([seed, *contexts, _COMMENT.sub("", source)]).encode())


def _collect_marked_fragments(
    root: LexborNode, styles: Mapping[int, int], special_ids: set[int], ignored_ids: Container[int]
) -> tuple[list[str], list[tuple[int, str]]]:
    """Return the fragments of the text of `root`, and the marks that belong at some of their indexes."""
    fragments: list[str] = []
    marks: list[tuple[int, str]] = []
    stack: list[tuple[LexborNode, str, bool, bool]] = []
    add_fragment = fragments.append
    node: LexborNode | None = root
    is_preformatted = False
    while True:
        while node is not None:
            tag = node.tag or ""
            if tag == "-text":
                text = node.text_content or ""
                add_fragment(text.replace("\n", LINE_BREAK) if is_preformatted else text)
            elif tag not in INVISIBLE_TAGS or not stack:
                if separator := SEPARATORS.get(tag, ""):
                    add_fragment(separator)
                if not (ignored_ids and node.mem_id in ignored_ids):
                    is_special = bool(special_ids) and node.mem_id in special_ids
                    mark = (is_special or tag in _OBSERVED_TAGS) and _mark_element(
                        node, tag, styles if is_special else None
                    )
                    if mark:
                        marks.append((len(fragments), mark))
                        add_fragment("")
                    stack.append((node, separator, is_preformatted, bool(mark)))
                    node, is_preformatted = node.first_child, is_preformatted or tag == "pre"
                    continue
            node = node.next
        parent, separator, is_preformatted, is_marked = stack.pop()
        if is_marked:
            marks.append((len(fragments), "\2"))
            add_fragment("")
        if not stack:
            return fragments, marks
        if separator:
            add_fragment(separator)
        node = parent.next


def _mark_element(node: LexborNode, tag: str, styles: Mapping[int, int] | None) -> str:
    """Return the observed properties of `node`, or "". Without `styles`, only its tag has any."""
    if styles is None and tag in _STRUCTURE_TAGS:
        return (
            f"\1a\1{normalize_link_target(node.attrs.get('href') or '')}\1" if tag == "a" else f"\1{tag}\1\1"
        )
    if tag == "input" and is_hidden_input(node):
        return ""
    mark = normalize_link_target(node.attrs.get("href") or "") if tag in ("a", "area") else ""
    if styles is not None:
        role = node.attrs.get("role")
        mark += f"{styles.get(node.mem_id, '')}{role if role in ROLES else ''}{describe_element(node, tag)}"
    elif tag in LABELLED_TAGS:
        mark += describe_element(node, tag)
    return f"\1{tag}\1{mark}\1" if mark or tag in _STRUCTURE_TAGS or tag == "ol" else ""


def _describe_ancestors(root: LexborNode, styles: Mapping[int, int]) -> str:
    """Return the styles and the link that `root` inherits."""
    marks, node = [], root.parent
    while node is not None:
        if flags := styles.get(node.mem_id):
            marks.append(str(flags))
        if node.tag == "a":
            marks.append(normalize_link_target(node.attrs.get("href") or ""))
        node = node.parent
    return "\1".join(marks)
