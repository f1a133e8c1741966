"""The text nodes of a product page in document order, with the positions of its title and buy button."""

import re
from functools import lru_cache
from typing import NamedTuple

from rapidfuzz.fuzz import partial_ratio
from selectolax.lexbor import LexborNode

from theseus.documents.html import HtmlTree
from theseus.documents.html_parser import iter_ancestor_ids
from theseus.documents.products import keywords
from theseus.documents.style_rules import HIDDEN, INVISIBLE, STRUCK
from theseus.documents.text import normalize_whitespace
from theseus.documents.visible_text import INVISIBLE_TAGS, STRIKETHROUGH_TAGS, extract_inline_text

_SKIPPED_TAGS = INVISIBLE_TAGS | {"svg", "select", "textarea"}
_TITLE_SELECTOR = "body :is(h1, h2, h3, [itemprop=name], [class*=title i], [class*=name i], [id*=title i])"
# The range of text nodes around the title that may describe the product.
_MAX_TEXTS_BEFORE_TITLE, _MAX_TEXTS_AFTER_TITLE = 150, 300


class NodeFlags(NamedTuple):
    """Properties that an element has itself or inherits from an ancestor."""

    is_unrelated: bool = False
    is_hidden: bool = False
    is_strikethrough: bool = False
    is_link: bool = False


class TextNode(NamedTuple):
    text: str
    parent: LexborNode
    flags: NodeFlags


class ProductLayout:
    """The text nodes of a page and its landmarks. Every `*_index` attribute is an index into `texts`."""

    def __init__(self, tree: HtmlTree, page_names: list[str], *, reads_style_sheets: bool) -> None:
        self.texts: list[TextNode] = []
        self._spans: dict[int, tuple[int, int]] = {}
        self._cumulative_lengths = [0]
        self._button_indexes: list[int] = []
        self._button_ancestor_ids: set[int] = set()
        self._styles = tree.styles if reads_style_sheets else {}
        self._has_external_styles = tree.root.css_first("link[rel~=stylesheet i]") is not None
        self.title = _find_title(tree, page_names)
        self.title_ancestor_ids = set(iter_ancestor_ids(self.title))
        self._collect_texts(tree.parser.body or tree.root)
        self.title_index = self.get_span(self.title)[0] if self.title else 0
        buttons_after_title = [
            index
            for index in self._button_indexes
            if self.title_index <= index < self.title_index + _MAX_TEXTS_AFTER_TITLE
        ]
        self.buy_button_index = next(
            iter(
                buttons_after_title
                or [
                    index
                    for index in self._button_indexes
                    if index >= self.title_index - _MAX_TEXTS_BEFORE_TITLE
                ]
            ),
            None,
        )
        self.recommendations_index = self._find_recommendations_index()

    def get_span(self, node: LexborNode) -> tuple[int, int]:
        """Return the start and end index of the text nodes inside `node`."""
        return self._spans.get(node.mem_id, (0, len(self.texts)))

    def get_text_length(self, node: LexborNode) -> int:
        """Return the number of visible characters inside `node`."""
        start, end = self.get_span(node)
        return self._cumulative_lengths[end] - self._cumulative_lengths[start]

    def has_buy_button(self, node: LexborNode) -> bool:
        """Return whether `node` contains a buy button."""
        return node.mem_id in self._button_ancestor_ids

    def infer_availability(self) -> bool | None:
        """Return whether the product is in stock, or None if the page does not indicate it.

        Searches the text between the title and the buy button, and elements with a stock-related name.
        Without a match, a buy button means that the product is in stock.
        """
        end = min(
            self.title_index + _MAX_TEXTS_BEFORE_TITLE,
            self.recommendations_index,
            len(self.texts) if self.buy_button_index is None else self.buy_button_index + 1,
        )
        nearby_texts = self.texts[
            max(0, self.title_index - _MAX_TEXTS_BEFORE_TITLE) : min(
                self.title_index + _MAX_TEXTS_AFTER_TITLE, self.recommendations_index
            )
        ]
        stock_texts = (
            text
            for text in nearby_texts
            if keywords.STOCK_NAME.search(" ".join(self.list_names(text.parent)[:2]))
        )
        for text, parent, flags in (*self.texts[self.title_index : end], *stock_texts):
            if len(text) < 80 and not (flags.is_hidden or flags.is_unrelated):
                if keywords.SOLD_OUT.search(text.lower()) and not self._is_inactive_badge(parent):
                    return False
                if keywords.IN_STOCK.search(text.lower()):
                    return True
        return True if self.buy_button_index is not None else None

    def list_names(self, node: LexborNode | None) -> list[str]:
        """Return the names of `node` and of its nearest ancestors with fewer than 150 characters of text."""
        names: list[str] = []
        while (
            node
            and node.is_element_node
            and len(names) < 5
            and (not names or self.get_text_length(node) < 150)
        ):
            names.append(get_element_name(node))
            node = node.parent
        return [name for name in names if name]

    def _is_inactive_badge(self, node: LexborNode) -> bool:
        """Return whether `node` is a "sold out" badge that an external style sheet presumably hides.

        Themes include every badge, and reveal one by a class on its container when they disable the button.
        """
        if not self._has_external_styles or self.buy_button_index is None:
            return False
        names = self.list_names(node)
        badge_indexes = [index for index, name in enumerate(names[:2]) if "badge" in name]
        return bool(badge_indexes) and not any(map(keywords.SOLD_OUT.search, names[badge_indexes[0] + 1 :]))

    def _find_recommendations_index(self) -> int:
        """Return the index of a heading such as "You may also like", or `len(texts)` if there is none."""
        for index in range(self.title_index + 1, len(self.texts)):
            text, parent, flags = self.texts[index]
            is_heading = parent.tag in ("h2", "h3", "h4") or (
                not flags.is_link and text.lower().endswith(("items", "products")) and len(text) < 25
            )
            if is_heading and not flags.is_hidden and keywords.RECOMMENDATIONS_HEADING.search(text.lower()):
                return index
        return len(self.texts)

    def _collect_texts(self, root: LexborNode) -> None:
        stack: list[tuple[LexborNode, NodeFlags, int | None]] = [(root, NodeFlags(), None)]
        while stack:
            node, flags, start = stack.pop()
            if start is not None:
                self._spans[node.mem_id] = start, len(self.texts)
            elif node.is_text_node:
                if (text := normalize_whitespace(node.text_content or "")) and (parent := node.parent):
                    self.texts.append(TextNode(text, parent, flags))
                    self._cumulative_lengths.append(self._cumulative_lengths[-1] + len(text))
            elif node.is_element_node and node.tag not in _SKIPPED_TAGS:
                # The title's ancestors belong to the product, whatever their names.
                flags = (
                    flags
                    if node.mem_id in self.title_ancestor_ids or node is root
                    else _compute_flags(node, flags, self._styles.get(node.mem_id, 0))
                )
                if not (flags.is_hidden or flags.is_unrelated) and _is_buy_button(node):
                    self._button_indexes.append(len(self.texts))
                    self._button_ancestor_ids.update(iter_ancestor_ids(node))
                stack.append((node, flags, len(self.texts)))
                stack += ((child, flags, None) for child in reversed(list(node.iter(include_text=True))))


def get_element_name(node: LexborNode) -> str:
    """Return the classes and ids of `node` as lower-case words."""
    attributes = node.attributes
    keys = ("class", "id", "itemprop", "data-testid", "data-test")
    return _split_identifiers(" ".join([attributes[key] or "" for key in keys if key in attributes]))


@lru_cache(maxsize=4096)
def _split_identifiers(names: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+|(?<=price)(?=old|new|was)", " ", names).lower().strip()


def _find_title(tree: HtmlTree, page_names: list[str]) -> LexborNode | None:
    """Return the heading that is most similar to one of `page_names`, or None if none is similar enough."""
    page_names = [name.lower()[:200] for name in page_names]

    def score_heading(node: LexborNode) -> float:
        text = extract_inline_text(node).lower()
        if not 2 < len(text) < 300:
            return 0
        similarities = (
            partial_ratio(text, name, score_cutoff=65) * min(1, 0.5 + len(text) / len(name))
            for name in page_names
        )
        # A similarity below 50 is noise.
        similarity = max([50, *similarities])
        tag_bonus = {"h1": 35, "h2": 5}.get(node.tag or "", 0)
        return similarity + tag_bonus + min(len(text), 60) / 4 - 30 * bool(node.css_first("a[href]"))

    best_heading = max(tree.root.css(_TITLE_SELECTOR)[:1500], key=score_heading, default=None)
    return best_heading if best_heading is not None and score_heading(best_heading) >= 75 else None


def _compute_flags(node: LexborNode, parent_flags: NodeFlags, style_flags: int) -> NodeFlags:
    attributes, tag = node.attributes, node.tag
    style = (attributes.get("style") or "").replace(" ", "").lower()
    is_hidden = (
        style_flags & (HIDDEN | INVISIBLE)
        or "hidden" in attributes
        or "display:none" in style
        or keywords.HIDDEN_NAME.search(attributes.get("class") or "")
    )
    return NodeFlags(
        is_unrelated=parent_flags.is_unrelated
        or tag in ("nav", "footer")
        or bool(keywords.UNRELATED_SECTION_NAME.search(get_element_name(node))),
        is_hidden=parent_flags.is_hidden or bool(is_hidden),
        is_strikethrough=parent_flags.is_strikethrough
        or bool(style_flags & STRUCK)
        or tag in STRIKETHROUGH_TAGS
        or "line-through" in style
        or any(key.endswith("-strike") for key in attributes),
        is_link=parent_flags.is_link
        or (tag == "a" and not (attributes.get("href") or "#").startswith(("#", "javascript"))),
    )


def _is_buy_button(node: LexborNode) -> bool:
    if node.tag not in ("button", "input", "a") or "disabled" in node.attrs:
        return False
    if node.attrs.get("aria-disabled") == "true":
        return False
    if node.tag == "input" and node.attrs.get("type") not in ("submit", "button", "image"):
        return False
    if not (label := node.attrs.get("value") if node.tag == "input" else extract_inline_text(node)):
        # An image or icon button has its label only in attributes.
        elements = (node, *node.css("img"))
        labels = (element.attrs.get(key) for element in elements for key in ("alt", "title", "aria-label"))
        if not (label := next(filter(None, labels), "")):
            return bool(keywords.BUY_BUTTON_NAME.search(get_element_name(node)))
    return len(label) < 40 and bool(
        keywords.BUY_BUTTON_LABEL.search(label.lower()) or keywords.BUY_BUTTON_CJK_LABEL.search(label)
    )
