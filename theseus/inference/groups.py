"""Find a page's repeated records: similar sibling elements with rich content, outside its boilerplate."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator
from functools import partial
from itertools import pairwise
from statistics import fmean

from selectolax.lexbor import LexborNode

from theseus.documents.currencies import CURRENCY_SYMBOL
from theseus.documents.html import HtmlTree
from theseus.documents.html_parser import iter_ancestor_ids
from theseus.documents.text import make_word_set
from theseus.documents.visible_text import extract_inline_text
from theseus.inference.alignment import collect_record_parts
from theseus.inference.css import build_compound_selectors, find_selector, get_qualifiers, is_semantic
from theseus.inference.field_candidates import find_html_fields
from theseus.inference.listing import ListCandidate, sample_items
from theseus.inference.page_statistics import PageStatistics, get_direct_text_length
from theseus.inference.tables import build_data_row_suffix, is_cell, is_data_row, is_row

_NON_RECORD_TAGS = make_word_set("td th tbody thead dd b i em strong code sup label button")
_STYLING_TAGS = make_word_set("b i em strong font code sup sub u")
_MAX_CANDIDATES = 40
_FACET = re.compile(r"[^()]{1,50}\(\d{1,3}\)")
_FORM_FIELD = "input:not([type=hidden], [type=submit], [type=button], [type=checkbox]), select, textarea"

_ScoredGroup = tuple[float, list[LexborNode]]


def find_html_lists(tree: HtmlTree, statistics: PageStatistics) -> list[ListCandidate]:
    """Return the scored candidate lists in `tree`, omitting subsets of better ones."""

    def estimate_weight(nodes: list[LexborNode]) -> float:
        return sum(
            _score_text_length(statistics.get_text_length(node)) * statistics.get_weight(node)
            for node in nodes
        )

    groups = {tuple(node.mem_id for node in nodes): nodes for nodes in _find_sibling_groups(statistics)}
    shortlist = sorted(groups.values(), key=estimate_weight, reverse=True)[:_MAX_CANDIDATES]
    scored = _promote_containers(
        statistics, [(_score_group(statistics, nodes), nodes) for nodes in shortlist]
    )
    candidates: list[ListCandidate] = []
    accepted_groups: list[set[int]] = []
    for score, nodes in sorted(scored, key=lambda pair: -pair[0]):
        node_ids = {node.mem_id for node in nodes}
        if not any(node_ids <= accepted_ids for accepted_ids in accepted_groups):
            accepted_groups.append(node_ids)
            candidates.append(
                ListCandidate(
                    score,
                    partial(_find_group_selector, tree, nodes),
                    partial(find_html_fields, tree, nodes),
                    nodes,
                )
            )
    return candidates


def _promote_containers(statistics: PageStatistics, scored: list[_ScoredGroup]) -> list[_ScoredGroup]:
    """Rank a list above the bullet points inside its records, such as releases above their notes."""
    ranked = list(scored)
    for score, bullets in scored:
        if bullets[0].tag != "li" or get_qualifiers(bullets[0]) or not score:
            continue
        ancestors = [set(iter_ancestor_ids(bullet.parent)) for bullet in sample_items(bullets)]
        for index, (container_score, containers) in enumerate(ranked):
            node_ids = {container.mem_id for container in containers}
            contains_all = len(containers) > 2 and not any(map(node_ids.isdisjoint, ancestors))
            if (
                0 < container_score < score
                and contains_all
                and _are_standalone_records(statistics, containers, bullets)
            ):
                ranked[index] = score * 1.01 + container_score / 1000, containers
    return ranked


def _are_standalone_records(
    statistics: PageStatistics, containers: list[LexborNode], bullets: list[LexborNode]
) -> bool:
    """Return whether `containers` have a link and values besides `bullets`, not just a heading."""
    excluded_ids = {bullet.mem_id for bullet in bullets}
    path_sets = (
        _collect_tag_paths(statistics, [container], excluded_ids) for container in sample_items(containers)
    )
    return all(len(tag_paths) > 3 and any("/a." in path for path in tag_paths) for tag_paths in path_sets)


def _find_group_selector(tree: HtmlTree, nodes: list[LexborNode]) -> str | None:
    is_plain_row = is_row(nodes[0]) and not any(map(is_semantic, get_qualifiers(nodes[0])))
    return find_selector(tree, nodes, build_data_row_suffix(nodes[0]) if is_plain_row else "")


def _find_sibling_groups(statistics: PageStatistics) -> Iterator[list[LexborNode]]:
    """Yield groups of children that share a tag, or a tag and a qualifier.

    Children of parents with the same path form one group, as across the rows of a grid.
    """
    paths: dict[tuple[int, str | None, tuple[str | None, ...]], int] = {}
    path_ids = {statistics.elements[0].mem_id: -1}
    groups: dict[tuple[int, str | None, str], list[LexborNode]] = defaultdict(list)
    for parent in statistics.elements:
        parent_path_id = path_ids[parent.mem_id]
        for child in statistics.get_children(parent):
            qualifiers, tag = get_qualifiers(child), child.tag
            # Tables are the same list only if they have the same headings.
            first_row = child.css_first("tr") if tag == "table" else None
            kind = (
                (extract_inline_text(first_row)[:200],)
                if first_row
                else qualifiers[:1] or (child.attrs.get("role"),)
            )
            path_ids[child.mem_id] = paths.setdefault((parent_path_id, tag, kind), len(paths))
            if statistics.get_text_length(child) and _may_be_record(child):
                for qualifier in ("", *qualifiers[:3]):
                    groups[parent_path_id, tag, qualifier].append(child)
    for nodes in groups.values():
        # With one child per parent, the parents are the records instead.
        if len(nodes) > len({node.parent.mem_id for node in nodes if node.parent}):
            yield _unwrap_cards(statistics, nodes)


def _may_be_record(node: LexborNode) -> bool:
    return is_data_row(node) if is_row(node) else not (node.tag in _NON_RECORD_TAGS or is_cell(node))


def _unwrap_cards(statistics: PageStatistics, nodes: list[LexborNode]) -> list[LexborNode]:
    """Return the cards inside `nodes` if those are grid cells, some possibly with advertisements."""
    if nodes[0].tag not in ("div", "li") or any(map(is_semantic, get_qualifiers(nodes[0]))):
        return nodes
    if any(get_direct_text_length(node) or len(statistics.get_children(node)) != 1 for node in nodes):
        return nodes
    cards = [statistics.get_children(node)[0] for node in nodes]
    common_tag = Counter(card.tag for card in cards).most_common(1)[0][0]
    cards = [card for card in cards if card.tag == common_tag]
    return cards if len(cards) >= len(nodes) * 0.8 and len(build_compound_selectors(cards)) > 1 else nodes


def _score_text_length(characters: int) -> float:
    return math.sqrt(min(characters, 400))


def _score_group(statistics: PageStatistics, nodes: list[LexborNode]) -> float:
    """Score `nodes` as a list of records: the amount of text times one factor per list feature."""
    sampled = sample_items(nodes)
    parts = collect_record_parts(sampled, nodes)
    path_sets = [_collect_tag_paths(statistics, elements) for elements in parts]
    counts = Counter(path for tag_paths in path_sets for path in tag_paths)
    common_paths = {path for path, count in counts.items() if count > len(sampled) * 0.55}
    if not common_paths:
        return 0
    texts = [" ".join(map(extract_inline_text, elements)) for elements in parts]
    # Menus are long lists of single links, so length has less weight for single-value items.
    length_factor = math.pow(len(nodes), 0.85 if len(common_paths) > 1 else 0.6) * min(1, len(nodes) / 4)
    text_score = length_factor * fmean(_score_text_length(len(text)) for text in texts)
    similarity = fmean(
        len(common_paths & tag_paths) / math.sqrt(len(common_paths) * len(common_paths | tag_paths))
        for tag_paths in path_sets
    )
    richness = (0.25, 0.6, 0.9, 1.0)[min(len(common_paths), 4) - 1]
    distinct_ratio = len(set(texts)) / len(texts)
    purity = 1 - 0.7 * fmean(_contains_list(statistics, node) for node in sampled)
    location_weight = fmean(map(statistics.get_weight, nodes)) * statistics.score_prominence(nodes)
    return (
        text_score
        * similarity**2
        * richness
        * distinct_ratio
        * purity
        * location_weight
        * _score_list_type(sampled, texts, len(common_paths))
    )


def _collect_tag_paths(
    statistics: PageStatistics, parts: list[LexborNode], excluded_ids: Container[int] = ()
) -> set[str]:
    """Return the tag paths in `parts` that lead to text or an image."""
    tag_paths = {"img"} if parts[0].css_first("img") else set()
    stack = [(node, str(index)) for index, node in enumerate(parts)]
    while stack and len(tag_paths) < 200:
        node, path = stack.pop()
        if get_direct_text_length(node):
            tag_paths.add(path)
        for index, child in enumerate(statistics.get_children(node)[:50]):
            if is_cell(child):
                tag_paths.update([f"{path}/{index}"] if statistics.get_text_length(child) else [])
            elif child.mem_id not in excluded_ids:
                is_styling = child.tag in _STYLING_TAGS and not get_qualifiers(child)
                stack.append((child, path if is_styling else f"{path}/{_format_path_step(child)}"))
    return tag_paths


def _format_path_step(node: LexborNode) -> str:
    return f"{node.tag}.{''.join(get_qualifiers(node)[:1])}"


def _contains_list(statistics: PageStatistics, node: LexborNode) -> bool:
    """Return whether much of `node` consists of nested records, as in a section of cards."""
    children = [node]
    while children and (
        statistics.get_text_length(largest := max(children, key=statistics.get_text_length))
        > statistics.get_text_length(node) * 0.7
    ):
        children = statistics.get_children(largest)
    pairs = [
        (previous, current)
        for previous, current in pairwise(children)
        if previous.tag not in _NON_RECORD_TAGS and _format_path_step(previous) == _format_path_step(current)
    ]
    repeated = (
        current
        for previous, current in pairs
        if len(tag_paths := _collect_tag_paths(statistics, [previous])) > 1
        and tag_paths == _collect_tag_paths(statistics, [current])
    )
    return sum(map(statistics.get_text_length, repeated)) > statistics.get_text_length(node) * 0.3


def _score_list_type(nodes: list[LexborNode], texts: list[str], value_count: int) -> float:
    """Return a score factor for the type of list that `nodes` form.

    It is high for tables, linked titles, numbers and prices, and low for prose, form fields and facets.
    """

    def is_mostly_true(conditions: Iterable[object]) -> bool:
        return sum(map(bool, conditions)) >= len(nodes) * 0.7

    tag = nodes[0].tag
    has_links = is_mostly_true(node.css_first("a[href]") for node in nodes)
    has_sentences = is_mostly_true(
        text.rstrip("\"'”’)").endswith((".", ":", ";", "!", "?", "。")) for text in texts
    )
    if has_sentences and (
        tag == "p" or (not has_links and (value_count <= 2 or tag in ("h2", "h3", "h4", "section")))
    ):
        return 0.01
    is_facet = is_mostly_true(_FACET.fullmatch(text) for text in texts)
    if is_facet or (not has_links and is_mostly_true(node.css_first(_FORM_FIELD) for node in nodes)):
        return 0.05
    if is_row(nodes[0]) and value_count > 1 and not any(node.css_first("table") for node in nodes):
        return 3
    if tag == "p" and not has_links:
        return 2
    titles = (node.css_first("h1, h2, h3, h4, h5, [class*=title], [class*=name]") for node in nodes)
    has_titles = value_count > 1 and is_mostly_true(titles)
    has_numbers = value_count > 1 and is_mostly_true(re.search(r"\d", text) for text in texts)
    has_prices = has_numbers and is_mostly_true(CURRENCY_SYMBOL.search(text[:400]) for text in texts)
    return 1.3**has_links * 1.4**has_titles * 1.3**has_numbers * 1.5**has_prices
