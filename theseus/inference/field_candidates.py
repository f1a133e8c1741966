"""Find the candidate fields in a list of HTML records, with a selector for each."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import islice

from selectolax.lexbor import LexborNode

from theseus.documents.html import HtmlTree
from theseus.documents.links import make_url_resolver
from theseus.documents.numbers import find_amounts, find_single_amount
from theseus.documents.text import make_word_set, normalize_whitespace
from theseus.documents.visible_text import (
    BLOCK_TAGS,
    INVISIBLE_TAGS,
    extract_direct_texts,
    extract_inline_text,
    extract_price_text,
)
from theseus.inference.alignment import CELL, HEADINGS, AlignedNode, align_records, collect_record_parts
from theseus.inference.css import build_compound_selectors, generate_selectors, get_qualifiers, is_semantic
from theseus.inference.listing import FieldCandidate, sample_items
from theseus.inference.naming import PRICE_NAME, SEMANTIC_WORDS, find_label, find_path_label, infer_node_name
from theseus.inference.tables import get_column_headings

_MAX_ALIGNED_NODES = 3000
_ID_ATTRIBUTE = re.compile(r"(?:^|-)(?:id|sku|asin|key|uuid|guid|ref|pid|jk)$|[a-z]id$")
_PROSE_TAGS = make_word_set("p ul ol h2 h3 h4 pre blockquote")
_PRESENTATION_ATTRIBUTES = make_word_set(
    "class style width height alt target rel role loading srcset sizes data-testid"
)


def find_html_fields(tree: HtmlTree, nodes: list[LexborNode]) -> list[FieldCandidate]:
    return list(_FieldFinder(tree, nodes).generate_candidates())


class _FieldFinder:
    def __init__(self, tree: HtmlTree, nodes: list[LexborNode]) -> None:
        self._tree = tree
        self._nodes = sample_items(nodes)
        self._parts = collect_record_parts(self._nodes, nodes)
        self._resolve = make_url_resolver(tree.base_url)
        self._headings = get_column_headings(nodes[0])

    def generate_candidates(self) -> Iterator[FieldCandidate]:
        """Yield candidates for every aligned node. Only the outermost single-value nodes give major ones."""
        value_nodes: set[AlignedNode] = set()
        # A single record may be a whole page, with its menus before the content.
        limit = _MAX_ALIGNED_NODES * (4 if len(self._nodes) == 1 else 1)
        for aligned in islice(align_records(self._parts), limit):
            is_inside_value = not value_nodes.isdisjoint(aligned.path)
            is_list_item = _is_list_item(aligned)
            starts_list = is_list_item and aligned.ordinal == 1
            if not is_inside_value and _is_labelled_text(aligned):
                value_nodes.add(aligned)
                yield self._build_direct_text_candidate(aligned, is_minor=False)
                yield self._build_text_candidate(aligned, is_multivalued=False, is_minor=True)
            elif not is_inside_value and (starts_list or self._contains_single_value(aligned)):
                value_nodes.add(aligned)
                yield self._build_text_candidate(
                    aligned, is_multivalued=starts_list, is_minor=is_list_item and not starts_list
                )
            else:
                yield self._build_text_candidate(aligned, is_multivalued=False, is_minor=True)
                if _has_direct_text(aligned):
                    yield self._build_direct_text_candidate(aligned, is_minor=is_inside_value)
                elif aligned.is_record and any(
                    re.search(r"\w", text) for node in aligned.nodes for text in extract_direct_texts(node)
                ):
                    # The field for the remaining text reads only descendants, so even a rare text is kept.
                    yield replace(self._build_direct_text_candidate(aligned, is_minor=False), is_column=True)
            for name in aligned.nodes[0].attributes:
                if name not in _PRESENTATION_ATTRIBUTES and re.fullmatch(r"[\w-]+", name):
                    yield self._build_attribute_candidate(aligned, name, is_list_item)

    def _contains_single_value(self, aligned: AlignedNode) -> bool:
        """Return whether `aligned` is a cell, a price, running text, or a wrapper around a single text."""
        nodes, is_root = aligned.nodes, aligned.parent is None
        has_one_text = all(len(_collect_texts(node)) <= 1 for node in nodes)
        if aligned.tag == CELL:
            return bool(self._headings) or has_one_text
        if aligned.is_record and (len(self._parts[0]) > 1 or len(self._nodes) == 1):
            return False
        descendants = (child for node in nodes for child in node.css("*")[1:20])
        has_named_parts = any(
            is_semantic(qualifier) for child in descendants for qualifier in get_qualifiers(child)
        )
        if has_one_text and not has_named_parts:
            return any(map(_collect_texts, nodes)) and not (
                is_root and aligned.tag != "a" and nodes[0].css_first("a")
            )
        if _is_price_container(aligned):
            return True
        if not is_root and _wraps_prose(nodes):
            return True
        has_blocks = any(child.tag in BLOCK_TAGS and child.tag != "br" for child in nodes[0].iter())
        has_title = is_root and all(node.css_first("a[href]") for node in nodes)
        return _has_direct_text(aligned) and not (has_blocks or has_named_parts or has_title)

    def _build_text_candidate(
        self, aligned: AlignedNode, *, is_multivalued: bool, is_minor: bool
    ) -> FieldCandidate:
        target_nodes = {
            record_index: aligned.find_similar_children(node.parent)
            if is_multivalued and node.parent
            else [node]
            for record_index, node in aligned.nodes_by_record.items()
        }
        get_text = extract_price_text if _is_price_container(aligned) else _get_display_text
        values = [
            [get_text(node) for node in target_nodes.get(record_index, ())]
            for record_index in range(len(self._nodes))
        ]
        name = infer_node_name(aligned, self._headings)
        tags = {step.tag for step in aligned.path} | {
            descendant.tag for descendant in aligned.nodes[0].css("*")[:5]
        }
        is_badge = aligned.tag == "span" and aligned.qualifier and not _fills_heading(aligned)
        is_title = name in ("title", "name", "headline") or (tags & HEADINGS and not is_badge)
        get_selector: Callable[[], str | None] = cache(
            partial(self._find_selector, aligned, target_nodes, is_multivalued)
        )
        is_column = bool(name) and name in self._headings
        has_label = bool(name) and name == find_path_label(aligned)
        has_uncertain_name = not (is_column or has_label) and SEMANTIC_WORDS.isdisjoint(name.split())
        if is_title and not (is_multivalued or is_minor) and (full_title := self._find_full_title(aligned)):
            values, get_selector = full_title.values, full_title.get_selector
        return FieldCandidate(
            name,
            values,
            get_selector,
            role="title" if is_title and not is_multivalued else "value",
            is_multivalued=is_multivalued,
            is_minor=is_minor,
            has_uncertain_name=has_uncertain_name,
            has_label=has_label,
            is_column=is_column,
            nodes=aligned.nodes,
        )

    def _find_full_title(self, aligned: AlignedNode) -> FieldCandidate | None:
        """Return a candidate for the `title` attribute if the visible titles are truncated."""
        if any(extract_inline_text(node).endswith(("...", "…")) for node in aligned.nodes):
            tooltips = {
                record_index: tooltip
                for record_index, node in aligned.nodes_by_record.items()
                if (tooltip := node.css_first("[title]"))
            }
            if len(tooltips) == len(aligned.nodes_by_record):
                is_same_node = all(
                    tooltip.mem_id == aligned.nodes_by_record[record_index].mem_id
                    for record_index, tooltip in tooltips.items()
                )
                tooltip_node = (
                    aligned
                    if is_same_node
                    else AlignedNode(
                        tag="",
                        qualifier="",
                        ordinal=1,
                        nodes_by_record=tooltips,
                        parent=aligned,
                        part_index=aligned.part_index,
                    )
                )
                return self._build_attribute_candidate(tooltip_node, "title", is_list_item=False)
        return None

    def _build_direct_text_candidate(self, aligned: AlignedNode, *, is_minor: bool) -> FieldCandidate:
        texts = {
            record_index: [" ".join(extract_direct_texts(node))]
            for record_index, node in aligned.nodes_by_record.items()
        }
        values = [texts.get(record_index, []) for record_index in range(len(self._nodes))]
        name = infer_node_name(aligned, self._headings)
        return FieldCandidate(
            name,
            values,
            partial(self._find_suffixed_selector, aligned, "::text"),
            is_minor=is_minor,
            has_label=bool(name) and name == find_path_label(aligned),
            nodes=aligned.nodes,
        )

    def _build_attribute_candidate(
        self, aligned: AlignedNode, name: str, is_list_item: bool
    ) -> FieldCandidate:
        texts = {
            record_index: normalize_whitespace(node.attrs.get(name) or "")
            for record_index, node in aligned.nodes_by_record.items()
        }
        if name in ("href", "src", "data-src"):
            references = {
                index: text
                for index, text in texts.items()
                if not text.startswith(("#", "javascript:", "data:"))
            }
            texts = {record_index: self._resolve(text) or "" for record_index, text in references.items()}
        values = [
            [texts[record_index]] if texts.get(record_index) else []
            for record_index in range(len(self._nodes))
        ]
        get_selector = partial(self._find_suffixed_selector, aligned, f"::attr({name})")
        if name == "href":
            return FieldCandidate("link", values, get_selector, "link", is_minor=is_list_item)
        if name in ("src", "data-src"):
            return FieldCandidate("image", values, get_selector, "image", is_minor=aligned.tag != "img")
        if _ID_ATTRIBUTE.search(name) and len(aligned.path) <= 2:
            return FieldCandidate("id", values, get_selector, "id")
        return FieldCandidate(name.removeprefix("data-"), values, get_selector, is_minor=True)

    def _find_suffixed_selector(self, aligned: AlignedNode, suffix: str) -> str | None:
        selector = self._find_selector(
            aligned, {record_index: [node] for record_index, node in aligned.nodes_by_record.items()}, False
        )
        return selector and selector.removesuffix(".") + suffix

    def _find_selector(
        self, aligned: AlignedNode, target_nodes: dict[int, list[LexborNode]], is_multivalued: bool
    ) -> str | None:
        """Return the first selector that matches exactly `target_nodes`, or the closest, or None."""
        if aligned.is_record:
            return "."
        expected_ids = [
            [node.mem_id for node in target_nodes.get(record_index, ())]
            for record_index in range(len(self._nodes))
        ]
        best, min_errors = None, len(self._nodes) * 0.1 + 1
        for selector in dict.fromkeys(
            _generate_relative_selectors(
                aligned, [node for record_nodes in target_nodes.values() for node in record_nodes]
            )
        ):
            column = self._tree.find_in_records(self._nodes, selector)
            actual_ids = (
                [node.mem_id for node in (nodes if is_multivalued else nodes[:1])] for nodes in column
            )
            error_count = sum(
                actual != expected for actual, expected in zip(actual_ids, expected_ids, strict=True)
            )
            if error_count < min_errors:
                best, min_errors = selector, error_count
            if not error_count:
                break
        return best


def _generate_relative_selectors(aligned: AlignedNode, nodes: list[LexborNode]) -> Iterator[str]:
    root, *descendants = aligned.path
    prefix = (
        "+ * " * (aligned.part_index - 1) + f"+ {build_compound_selectors(root.nodes)[-1]} "
        if aligned.part_index
        else ""
    )
    if not descendants:
        yield prefix.strip()
        return
    if descendants[0].tag == CELL and not any(map(is_semantic, get_qualifiers(nodes[0]))):
        tag = build_compound_selectors(descendants[0].nodes)[-1]
        cell = f"{tag}:nth-child({descendants[0].ordinal})" + (
            f" {build_compound_selectors(nodes)[0]}" if descendants[1:] else ""
        )
        yield from [prefix + cell, f"{prefix}> {cell}"][tag == "div" :]
    root_ids = {node.mem_id for node in root.nodes}
    for selector in generate_selectors(nodes, lambda node: node.mem_id in root_ids):
        yield prefix + re.sub(r"^(?:div|span|p)(?=[.\[])", "", selector)


def _is_list_item(aligned: AlignedNode) -> bool:
    """Return whether `aligned` is an item of a list within the record, such as its tags or authors."""
    if (
        len(aligned.peers) < 2
        or aligned.parent is None
        or not (aligned.qualifier or aligned.tag in ("li", "a"))
    ):
        return False
    for node in aligned.peers[0].nodes:
        text = extract_inline_text(node)
        if (
            len(_collect_texts(node)) != 1
            or len(text) >= 50
            or re.search("[$€£¥₹]", text)
            or node.css_first("img")
        ):
            return False
    lengths = {len(aligned.find_similar_children(parent)) for parent in aligned.parent.nodes}
    return len(lengths) > 1 or lengths.pop() > 4 or bool(re.search("tag|author|genre", aligned.qualifier))


def _is_price_container(aligned: AlignedNode) -> bool:
    """Return whether `aligned` contains only a price, possibly repeated or with a label or an old price."""

    def is_price(node: LexborNode) -> bool:
        if len(text := extract_inline_text(node)) < 30:
            return True
        only_prices = all(
            len(part) < 4 or PRICE_NAME.search(part) or find_amounts(part) for part in _collect_texts(node)
        )
        return (
            len(text) < 150
            and only_prices
            and find_single_amount(extract_price_text(node), is_price=True) is not None
        )

    return bool(PRICE_NAME.search(aligned.qualifier)) and all(map(is_price, aligned.nodes))


def _is_labelled_text(aligned: AlignedNode) -> bool:
    """Return whether `aligned` starts with a label, as in <p><b>Town:</b> York</p>."""
    is_simple = all(len(node.css("*")) == 2 and extract_direct_texts(node) for node in aligned.nodes)
    return (
        is_simple
        and not aligned.is_record
        and extract_inline_text(aligned.nodes[0]).startswith(find_label(aligned) or "\0")
    )


def _fills_heading(aligned: AlignedNode) -> bool:
    heading = next((step for step in aligned.path if step.tag in HEADINGS), None)
    return heading is not None and all(
        len(extract_inline_text(node)) > len(extract_inline_text(heading.nodes_by_record[record_index])) * 0.7
        for record_index, node in aligned.nodes_by_record.items()
    )


def _wraps_prose(nodes: list[LexborNode]) -> bool:
    """Return whether `nodes` contain prose that forms a single value.

    Plain paragraphs do, unless every record has the same small number of them, which are then one field each.
    So does a varying number of long bullet points.
    """
    sibling_groups = [[child for child in node.iter() if child.is_element_node] for node in nodes]
    lengths = set(map(len, sibling_groups))
    if all(
        child.tag in _PROSE_TAGS and not get_qualifiers(child)
        for siblings in sibling_groups
        for child in siblings
    ):
        bullets = [node.css("li:not([class])") for node in nodes]
        if len(set(map(len, bullets))) > 1 and any(
            len(extract_inline_text(bullet)) > 50 for record_bullets in bullets for bullet in record_bullets
        ):
            return True
    is_plain = all(
        child.tag == "p" and not get_qualifiers(child) for siblings in sibling_groups for child in siblings
    )
    return is_plain and not (len(lengths) == 1 and 1 < lengths.pop() < 5)


def _has_direct_text(aligned: AlignedNode) -> bool:
    return sum(bool(extract_direct_texts(node)) for node in aligned.nodes) > len(aligned.nodes_by_record) / 2


def _get_display_text(node: LexborNode) -> str:
    return (node.tag == "time" and node.attrs.get("datetime")) or extract_inline_text(node)


def _collect_texts(node: LexborNode) -> list[str]:
    return [
        text
        for descendant in node.css("*")[:30]
        if descendant.tag not in INVISIBLE_TAGS
        for text in extract_direct_texts(descendant)
    ]
