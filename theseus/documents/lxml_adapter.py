"""Evaluate XPath on an lxml copy of a Lexbor tree.

The tree is copied node by node. Parsing the page again with lxml would produce a different tree: libxml2 has
its own rules for closing tags and drops deeply nested elements.
"""

import re
from typing import Any

from lxml import etree
from selectolax.lexbor import LexborNode

from theseus.documents.selectors import build_xpath
from theseus.documents.tree import Column
from theseus.documents.xpath import INVALID_XML_CHARACTER, evaluate_xpath

_INVALID_NAME_CHARACTER = re.compile(r"[^\w:.@-]")


class LxmlAdapter:
    """An lxml copy of the tree under `root`, with a mapping between original and copied elements."""

    def __init__(self, root: LexborNode) -> None:
        self._root_copy = etree.HTMLParser().makeelement("html", _sanitize_attributes(root))
        self._originals: dict[Any, LexborNode] = {self._root_copy: root}
        self._copy_children(root)
        self._copies = {node.mem_id: copy for copy, node in self._originals.items()}

    def select_xpath(self, selector: str, records: list[LexborNode] | None) -> Column:
        """Evaluate `selector` on each record, or on the page if `records` is None. Returns Lexbor nodes."""
        contexts = (
            [self._root_copy] if records is None else [self._copies[record.mem_id] for record in records]
        )
        column = evaluate_xpath(build_xpath(selector, in_record=records is not None), contexts)
        get_original = self._originals.get
        return [[get_original(match, match) for match in matches] for matches in column]

    def _copy_children(self, root: LexborNode) -> None:
        stack = [(root, self._root_copy)]
        while stack:
            parent, parent_copy = stack.pop()
            last_child, text = None, ""
            node = parent.first_child
            while node is not None:
                if node.is_element_node:
                    if text:
                        _append_text(parent_copy, last_child, text)
                    last_child, text = _copy_element(node, parent_copy), ""
                    self._originals[last_child] = node
                    stack.append((node, last_child))
                else:
                    text += node.text_content or ""
                node = node.next
            if text:
                _append_text(parent_copy, last_child, text)


def _copy_element(node: LexborNode, parent: Any) -> Any:
    tag = node.tag or ""
    try:
        return etree.SubElement(parent, tag, node.attributes)  # type: ignore[arg-type]
    except ValueError, TypeError:
        return etree.SubElement(parent, _INVALID_NAME_CHARACTER.sub("_", tag), _sanitize_attributes(node))


def _sanitize_attributes(node: LexborNode) -> dict[str, str]:
    return {
        _INVALID_NAME_CHARACTER.sub("_", name): INVALID_XML_CHARACTER.sub(" ", value or "")
        for name, value in node.attributes.items()
    }


def _append_text(parent: Any, last_child: Any, text: str) -> None:
    try:
        if last_child is None:
            parent.text = text
        else:
            last_child.tail = text
    except ValueError:
        _append_text(parent, last_child, INVALID_XML_CHARACTER.sub(" ", text))
