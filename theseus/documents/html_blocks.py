"""Read HTML into text blocks. `observed_markup` must hash all markup that affects a block's text."""

import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

from selectolax.lexbor import LexborNode

from theseus.documents.element_labels import (
    HEADING_TAGS,
    LABELLED_TAGS,
    ROLES,
    describe_element,
    is_hidden_input,
)
from theseus.documents.link_targets import normalize_link_target
from theseus.documents.links import make_url_resolver
from theseus.documents.relative_times import ELEMENT_BOUNDARY, has_age_keyword
from theseus.documents.style_rules import HIDDEN, INVISIBLE, STRUCK, TRANSPARENT
from theseus.documents.styles import REVEALED, list_ancestors
from theseus.documents.text import make_word_set, normalize_whitespace
from theseus.documents.text_blocks import MAX_LIST_DEPTH, ListBuilder, TextBlock, build_line_blocks
from theseus.documents.utility_classes import HIDDEN_BY_CLASS, STRUCK_BY_CLASS
from theseus.documents.visible_text import BLOCK_TAGS, INVISIBLE_TAGS, extract_inline_text

_CAPTION_TAGS = make_word_set("caption legend summary")
# A heading inside one of these does not apply to the text after it.
_SECTION_SCOPE_TAGS = make_word_set("aside details dialog fieldset li nav table")
_EMPHASIS_TAGS = HEADING_TAGS | {"b", "strong", "th"}
_PHRASE_TAGS = make_word_set("b strong em i u mark ins del s")
# Their labels precede their first line instead of forming a line without context.
_CONTAINER_TAGS = make_word_set("details fieldset ol")
_SPACED_TAGS = make_word_set("td th button select")
_POSITIONAL_CLASSES = re.compile(r"\b(?:odd|even|first|last|alt|active)\b|[\w-]*\d[\w-]*")
_HEADER_CLASS = re.compile(r"head|group|divider|separator")
# Hidden elements nest, so that a change inside a hidden tab is observed too.
_MAX_HIDDEN_DEPTH = 3


class _Context(NamedTuple):
    """The state that an element passes to its descendants."""

    block: LexborNode
    hidden_depth: int = 0
    is_invisible: bool = False
    is_struck: bool = False
    is_preformatted: bool = False
    is_emphasized: bool = False
    is_heading: bool = False
    list_depth: int = 0
    item_depth: int = 0

    def format_opening(self) -> str:
        depth = min(self.hidden_depth + self.is_invisible, _MAX_HIDDEN_DEPTH)
        return "[hidden: " * depth + "[struck: " * self.is_struck


@dataclass(slots=True)
class _OpenElement:
    node: LexborNode
    tag: str
    role: str
    outer_context: _Context
    outer_section: str
    first_block_index: int
    regular_text_count: int


@dataclass(frozen=True)
class _EnclosingItem:
    mem_id: int
    node: LexborNode = field(compare=False)


def _find_enclosing_item(root: object) -> _EnclosingItem | None:
    """Return the innermost unordered list item or data row around `root`, unless `root` is an item itself."""
    if isinstance(root, LexborNode) and root.tag not in ("li", "tr"):
        for node in list_ancestors(root):
            if node.tag in ("li", "tr") and (parent := node.parent) is not None:
                is_fixed = parent.tag == "ol" or (node.tag == "tr" and len(node.css("td")) < 2)
                return None if is_fixed else _EnclosingItem(node.mem_id, node)
    return None


def _get_previous_id(node: LexborNode) -> int | None:
    """Return the `mem_id` of the preceding sibling element of `node`."""
    sibling = node.prev
    while sibling is not None and not sibling.is_element_node:
        sibling = sibling.prev
    return sibling.mem_id if sibling else None


class HtmlBlockReader:
    """Converts the selected elements of one page to blocks."""

    def __init__(
        self,
        root: LexborNode,
        base_url: str,
        styles: Mapping[int, int],
        annotated_ids: Container[int],
        ignored_ids: Container[int],
    ) -> None:
        self._root, self._styles = root, styles
        self._annotated_ids, self._ignored_ids = annotated_ids, ignored_ids
        self._resolve_url = make_url_resolver(base_url)
        self._blocks: list[TextBlock] = []
        self._lists = ListBuilder(self._blocks)
        self._context = _Context(root)
        self._section = ""
        self._regular_text_count = 0
        """How many text nodes were neither bold nor in a header."""
        # The current line: plain, annotated, and with element and cell boundaries.
        self._plain: list[str] = []
        self._annotated: list[str] = []
        self._delimited: list[str] = []
        self._links: list[tuple[str, str]] = []
        self._opening = ""
        """The state annotations that are open in `_annotated`."""
        self._has_content = self._is_item_start = False
        self._pending_cell_count = 0
        self._pending_label = ""
        self._pending_link: tuple[str, int] | None = None
        """The target of the open link, and the index in `_plain` at which its label starts."""

    def read_blocks(self, roots: Sequence[Any]) -> list[TextBlock]:
        """Return the blocks of `roots`, which are elements or the values that a selector extracted."""
        sections = self._find_sections(roots)
        # Matches inside list items, such as those of `li a`, move with their items.
        run_id, previous_item = 0, None
        for item, group in groupby(roots, _find_enclosing_item):
            start = len(self._blocks)
            for root in group:
                self._read_root(root, sections)
            if item is not None:
                run_id += previous_item is None or _get_previous_id(item.node) != previous_item.mem_id
                self._lists.add_item(None, start, len(self._blocks), run_id, is_header=False)
            previous_item = item
        return self._blocks

    def _read_root(self, root: Any, sections: Mapping[int, str]) -> None:
        if not isinstance(root, LexborNode):
            self._blocks += build_line_blocks(str(root))
            return
        self._section = sections.get(root.mem_id, "")
        self._context, self._pending_cell_count = _Context(root), 0
        for ancestor in reversed(list_ancestors(root)):
            self._apply_style(ancestor)
            if ancestor.tag == "a":
                self._open_link(ancestor)
        self._read_element(root)
        self._close_link()
        self._end_line()

    def _find_sections(self, roots: Sequence[Any]) -> dict[int, str]:
        """Return the heading that precedes each of `roots`, by `mem_id`."""
        remaining_ids = {root.mem_id for root in roots if isinstance(root, LexborNode)}
        sections, section = {}, ""
        for node in self._root.traverse():
            if node.mem_id in remaining_ids:
                sections[node.mem_id] = section
            if len(sections) == len(remaining_ids):
                break
            if node.tag in HEADING_TAGS and node.mem_id not in self._ignored_ids:
                section = extract_inline_text(node)
        return sections

    def _read_element(self, root: LexborNode) -> None:
        stack = [self._enter_element(root, root.tag or "")]
        node = root.first_child
        while stack:
            if node is None:
                element = stack.pop()
                self._leave_element(element)
                node = element.node.next
                continue
            tag = node.tag or ""
            if tag == "-text":
                self._add_text(node.text_content or "")
            elif tag in INVISIBLE_TAGS or (tag == "input" and is_hidden_input(node)):
                pass
            elif node.mem_id in self._ignored_ids:
                self._add_separator(tag)
            else:
                stack.append(self._enter_element(node, tag))
                node = node.first_child
                continue
            node = node.next

    def _enter_element(self, node: LexborNode, tag: str) -> _OpenElement:
        self._add_separator(tag)
        is_annotated = node.mem_id in self._annotated_ids
        role = node.attrs.get("role") or "" if is_annotated else ""
        role = role if role in ROLES and tag in BLOCK_TAGS else ""
        context = self._context
        element = _OpenElement(
            node, tag, role, context, self._section, len(self._blocks), self._regular_text_count
        )
        is_item = tag in ("li", "tr") or role in ("listitem", "row")
        if tag in BLOCK_TAGS or tag in _EMPHASIS_TAGS:
            self._context = _Context(
                node if tag in BLOCK_TAGS else context.block,
                context.hidden_depth,
                context.is_invisible,
                context.is_struck,
                context.is_preformatted or tag == "pre",
                context.is_emphasized or tag in _EMPHASIS_TAGS,
                context.is_heading or tag in HEADING_TAGS or role == "heading",
                context.list_depth + (tag in ("ul", "ol")),
                context.item_depth + is_item,
            )
        self._is_item_start |= is_item
        self._apply_style(node)
        if tag == "tr":
            self._pending_cell_count = -1
        elif tag in ("td", "th"):
            self._pending_cell_count += 1
            self._delimited.append(" | ")
        elif tag in ("a", "area"):
            self._open_link(node)
        elif tag == "sup" and self._plain and self._plain[-1][-1:].isdecimal() and node.text().strip():
            self._add_annotated("^")  # 19<sup>99</sup> is not 1999.
        if (is_annotated or tag in LABELLED_TAGS) and (label := describe_element(node, tag)):
            if tag in _CONTAINER_TAGS:
                self._pending_label += f"{label} "
            else:
                self._add_annotated(f" {label} ")
        return element

    def _leave_element(self, element: _OpenElement) -> None:
        tag = element.tag
        if tag in ("a", "area"):
            self._close_link()
        self._add_separator(tag)
        if tag in HEADING_TAGS or tag in _CAPTION_TAGS or element.role == "heading":
            self._start_section(element.first_block_index)
        elif tag == "tr" or element.role == "row":
            self._pending_cell_count = 0
            self._add_row(element)
        elif tag == "li" or element.role == "listitem":
            self._add_list_item(element)
        if tag in _SECTION_SCOPE_TAGS:
            self._section = element.outer_section
        self._context = element.outer_context

    def _apply_style(self, node: LexborNode) -> None:
        if flags := self._styles.get(node.mem_id):
            context = self._context
            self._context = context._replace(
                hidden_depth=context.hidden_depth + bool(flags & (HIDDEN | TRANSPARENT | HIDDEN_BY_CLASS)),
                is_invisible=bool(flags & INVISIBLE) or (context.is_invisible and not flags & REVEALED),
                is_struck=context.is_struck or bool(flags & (STRUCK | STRUCK_BY_CLASS)),
            )

    def _start_section(self, first_block_index: int) -> None:
        blocks = self._blocks[first_block_index:]
        self._section = " ".join(filter(None, (block.plain_text for block in blocks))) or self._section
        for block in blocks:
            block.section, block.is_heading = self._section, True

    def _add_row(self, row: _OpenElement) -> None:
        if row.outer_context.item_depth >= MAX_LIST_DEPTH:
            return
        cells = [cell for cell in row.node.iter() if cell.is_element_node]
        shape = tuple((cell.tag, cell.attrs.get("colspan"), cell.attrs.get("rowspan")) for cell in cells)
        is_emphasized = row.regular_text_count == self._regular_text_count
        is_single = not any(cell.css_first("img, input, a") or cell.text().strip() for cell in cells[1:])
        is_spanning = any(colspan not in (None, "1") for _, colspan, _ in shape)
        is_short = len(self._blocks) == row.first_block_index + 1
        if is_single and is_short and (is_emphasized or is_spanning):
            self._start_section(row.first_block_index)
        elif is_single and len(cells) > 1:
            pass  # It may be a header too, so no row may move across it.
        elif not any(rowspan not in (None, "1") for *_, rowspan in shape):
            self._add_item(row, shape, is_header=is_emphasized)

    def _add_list_item(self, item: _OpenElement) -> None:
        parent = item.node.parent
        if parent is not None and parent.tag != "ol" and item.outer_context.item_depth < MAX_LIST_DEPTH:
            self._add_item(item, (), is_header=item.regular_text_count == self._regular_text_count)

    def _add_item(self, item: _OpenElement, shape: tuple[Any, ...], *, is_header: bool) -> None:
        node, parent = item.node, item.node.parent
        class_list = node.attrs.get("class") or ""
        kind = shape, _POSITIONAL_CLASSES.sub("", class_list).split()[:1]
        self._lists.add_item(
            parent.mem_id if parent else 0,
            item.first_block_index,
            len(self._blocks),
            repr(kind),
            is_header or bool(_HEADER_CLASS.search(class_list)),
        )

    def _open_link(self, node: LexborNode) -> None:
        self._close_link()
        if target := normalize_link_target(node.attrs.get("href") or ""):
            url = target if target[0] == "#" else self._resolve_url(target) or target
            self._pending_link = normalize_whitespace(url), len(self._plain)

    def _close_link(self) -> None:
        if self._pending_link:
            (url, start), self._pending_link = self._pending_link, None
            self._links.append((normalize_whitespace("".join(self._plain[start:])), url))
            self._add_annotated(f" <{url}>")

    def _add_separator(self, tag: str) -> None:
        if tag in BLOCK_TAGS:
            self._end_line()
        elif tag in _SPACED_TAGS:
            self._add_text(" ")
        if tag not in _PHRASE_TAGS and self._has_content:
            self._delimited.append(ELEMENT_BOUNDARY)

    def _add_text(self, text: str) -> None:
        if self._context.is_preformatted and "\n" in text:
            *lines, text = text.split("\n")
            for line in lines:
                self._add_text(line)
                self._end_line()
        self._plain.append(text)
        self._delimited.append(text)
        if text.strip():
            self._regular_text_count += not self._context.is_emphasized
            self._add_annotated(text)
        else:
            self._annotated.append(text)

    def _add_annotated(self, text: str) -> None:
        context = self._context
        is_styled = context.hidden_depth or context.is_invisible or context.is_struck
        opening = context.format_opening() if is_styled else ""
        if opening != self._opening or self._pending_cell_count > 0:
            self._close_state()
            self._annotated.append(" | " * max(0, self._pending_cell_count))
            self._pending_cell_count, self._opening = 0, opening
            text = text[: len(text) - len(text.lstrip())] + opening + text.lstrip()
        self._annotated.append(self._pending_label + text)
        self._has_content, self._pending_label = True, ""

    def _close_state(self) -> None:
        if self._opening:
            spaces = ""
            while not self._annotated[-1].strip():
                spaces += self._annotated.pop()
            last = self._annotated.pop()
            content = last.rstrip()
            self._annotated.append(content + "]" * self._opening.count("[") + last[len(content) :] + spaces)
            self._opening = ""

    def _end_line(self) -> None:
        if self._has_content:
            if self._pending_link and "".join(self._plain[self._pending_link[1] :]).strip():
                self._close_link()
            self._close_state()
            self._blocks.append(self._build_block())
            self._has_content = self._is_item_start = False
            self._links.clear()
        if self._pending_link:
            self._pending_link = self._pending_link[0], 0
        self._plain.clear()
        self._annotated.clear()
        self._delimited.clear()

    def _build_block(self) -> TextBlock:
        context = self._context
        block = TextBlock(
            normalize_whitespace("".join(self._annotated)),
            normalize_whitespace("".join(self._plain)),
            self._section,
            node=context.block,
            links=tuple(self._links),
            prefix="- " * min(context.list_depth - 1, MAX_LIST_DEPTH) + "# " * context.is_heading,
            is_item_start=self._is_item_start,
        )
        if has_age_keyword(block.plain_text):
            line = normalize_whitespace("".join(self._delimited))
            line = re.sub(f" ({ELEMENT_BOUNDARY}[ {ELEMENT_BOUNDARY}]*)", f" {ELEMENT_BOUNDARY}", line)
            block.detect_ages(line, self._blocks[-1].plain_text if self._blocks else "")
        return block
