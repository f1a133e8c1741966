"""Per-element statistics of an HTML page: text length, and how likely it is to be main content."""

import re
from typing import NamedTuple

from selectolax.lexbor import LexborNode

from theseus.documents.html import HtmlTree
from theseus.documents.text import make_word_set
from theseus.documents.visible_text import INVISIBLE_TAGS

_SKIPPED_TAGS = INVISIBLE_TAGS | make_word_set("svg select br hr input img")
_BOILERPLATE_TAGS = make_word_set("nav footer aside")
_BOILERPLATE_NAME = re.compile(
    r"(?i)(?:^|[\s_-])(?:nav|navbar|navigation|(?:mega|sub)?menu|dropdown|footer|sidebar|breadcrumbs?"
    r"|pagination|pager|cookies?|social|share|facets?|filters?|toc|related|recommend\w*|banner|contentinfo"
    r"|modal|tabs)(?:$|[\s_-])"
)
# In characters: the shortest prose text, the prose that makes an article, and the distance from <h1> within
# which a list is prominent.
_MIN_PARAGRAPH_LENGTH, _MIN_ARTICLE_LENGTH, _MAX_HEADING_DISTANCE = 120, 800, 150
_MIN_MENU_LINKS, _MAX_MENU_LABEL_LENGTH = 12, 25


class _LinkCounts(NamedTuple):
    link_count: int = 0
    character_count: int = 0
    list_count: int = 0


class PageStatistics:
    """Statistics for the visible `elements` of a page, which are listed parents first."""

    def __init__(self, tree: HtmlTree) -> None:
        self.elements = [tree.parser.body or tree.root]
        self._children: dict[int, list[LexborNode]] = {}
        for node in self.elements:
            children = [
                child for child in node.iter() if child.is_element_node and child.tag not in _SKIPPED_TAGS
            ]
            self._children[node.mem_id] = children
            self.elements += children
        self._text_lengths: dict[int, int] = {}
        self._links: dict[int, _LinkCounts] = {}
        for node in reversed(self.elements):
            self._text_lengths[node.mem_id] = get_direct_text_length(node) + sum(
                map(self.get_text_length, self.get_children(node))
            )
            self._links[node.mem_id] = self._count_links(node)
        self._weights = {self.elements[0].mem_id: 1.0}
        for node in self.elements:
            for child in self.get_children(node):
                self._weights[child.mem_id] = self._compute_weight(child, self.get_weight(node))
        self._heading_distances = self._measure_heading_distances()

    def get_children(self, node: LexborNode) -> list[LexborNode]:
        return self._children.get(node.mem_id, [])

    def get_text_length(self, node: LexborNode) -> int:
        return self._text_lengths[node.mem_id]

    def get_weight(self, node: LexborNode) -> float:
        """Return the content weight of `node`: low in menus and footers, high in the main content."""
        return self._weights[node.mem_id]

    def score_prominence(self, nodes: list[LexborNode]) -> float:
        """Score `nodes` by position: high just after <h1>; low after an article, where comments follow."""
        if not any(node.mem_id in self._heading_distances for node in nodes):
            return 0.3
        text_length, prose_length = self._heading_distances.get(nodes[0].mem_id, (_MAX_HEADING_DISTANCE, 0))
        if prose_length > _MIN_ARTICLE_LENGTH:
            return 1 if nodes[0].tag == "tr" else 0.1
        return 2 if text_length < _MAX_HEADING_DISTANCE else 1

    def _compute_weight(self, node: LexborNode, parent_weight: float) -> float:
        attributes = node.attributes
        if node.tag == "main" or attributes.get("role") == "main":
            return 1.5
        if node.tag in _BOILERPLATE_TAGS or (node.tag == "header" and parent_weight <= 1):
            return min(parent_weight, 0.05)
        names = " ".join([attributes.get(key) or "" for key in ("class", "id", "role")])
        # The size limit exempts wrappers such as "with-sidebar", which contain the content too.
        is_boilerplate = self.get_text_length(node) < self.get_text_length(
            self.elements[0]
        ) * 0.6 and _BOILERPLATE_NAME.search(names)
        is_hidden = "hidden" in attributes or "display:none" in (attributes.get("style") or "").replace(
            " ", ""
        )
        if parent_weight == 1 and self._is_menu(node):
            return 0.05
        return min(parent_weight, 0.15) if is_boilerplate or is_hidden else parent_weight

    def _count_links(self, node: LexborNode) -> _LinkCounts:
        if node.tag == "a":
            return _LinkCounts(1, self.get_text_length(node))
        direct_counts = _LinkCounts(list_count=node.tag == "ul")
        child_counts = (self._links[child.mem_id] for child in self.get_children(node))
        return _LinkCounts(*map(sum, zip(direct_counts, *child_counts, strict=True)))

    def _is_menu(self, node: LexborNode) -> bool:
        """Return whether `node` is mostly several lists of short links, regardless of its classes."""
        links = self._links[node.mem_id]
        is_mostly_links = (
            self.get_text_length(node) * 0.8
            < links.character_count
            < links.link_count * _MAX_MENU_LABEL_LENGTH
        )
        return (
            is_mostly_links
            and links.link_count >= _MIN_MENU_LINKS
            and links.list_count > 1
            and not node.css_first("h1")
        )

    def _measure_heading_distances(self) -> dict[int, tuple[int, int]]:
        """Return the lengths of text and of prose between the first <h1> and each later element, by id."""
        distances: dict[int, tuple[int, int]] = {}
        started, text_length, prose_length = self.elements[0].css_first("h1") is None, 0, 0
        for node in self.elements[0].traverse():
            started = started or node.tag == "h1"
            if started and node.mem_id in self._text_lengths:
                distances[node.mem_id] = text_length, prose_length
                direct_length = get_direct_text_length(node) if self.get_weight(node) >= 1 else 0
                text_length, prose_length = (
                    text_length + direct_length,
                    prose_length + (direct_length if direct_length > _MIN_PARAGRAPH_LENGTH else 0),
                )
        return distances


def get_direct_text_length(node: LexborNode) -> int:
    return len(node.text(deep=False, strip=True))
