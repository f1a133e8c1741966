"""Compute the numeric features of an HTML page that the page type model reads.

The weights in page_type_model.json depend on these definitions. Retrain after changing one:
`python -m benchmarks.page_types_training`.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean, median
from typing import NamedTuple
from urllib.parse import urlsplit

from rapidfuzz.fuzz import token_set_ratio
from selectolax.lexbor import LexborNode

from theseus.documents.currencies import CURRENCY_SYMBOL
from theseus.documents.html import HtmlTree
from theseus.documents.products.keywords import BUY_BUTTON_LABEL
from theseus.documents.products.structured_data import find_declared_products
from theseus.documents.tree import Record
from theseus.documents.visible_text import BLOCK_TAGS, extract_inline_text
from theseus.inference.alignment import HEADINGS
from theseus.inference.listing import ListCandidate, sample_items
from theseus.inference.page_statistics import PageStatistics
from theseus.inference.tables import is_row

type Features = dict[str, float]


def _compile_patterns(template: str, **alternatives: str) -> dict[str, re.Pattern[str]]:
    return {
        name: re.compile(template.format("|".join(words.split())), re.IGNORECASE)
        for name, words in alternatives.items()
    }


_SCHEMA_TYPES = _compile_patterns(
    "{}",
    article=r"\w*Article BlogPosting Recipe HowTo Report",
    forum="DiscussionForumPosting QAPage Comment SocialMediaPosting",
    service=r"\w*Service LocalBusiness Course",
    faq="FAQPage",
    collection="CollectionPage SearchResultsPage OfferCatalog",
    item_list="ItemList",
    product="Product ProductGroup",
    offer="Offer AggregateOffer",
    rating="AggregateRating",
)
_PATH_WORDS = _compile_patterns(
    r"(?<![a-z])(?:{})(?![a-z])",
    article=r"blogs?/. articles?/. news/. posts? guides? resources learn insights 20\d\d how what best",
    documentation="docs? documentation manual reference wiki tutorials? help support terms privacy legal",
    forum="forums? threads? t/ questions discussions? community viewtopic",
    service="services? solutions? about pricing",
    listing="collections? categor(?:y|ies) c/ browse shop catalog tags? topics? search list directory",
    product="products?/. p/ dp/ item/ itm/ ip/ pd/",
)
_BODY_CLASSES = _compile_patterns(
    r"(?<![a-z])(?:{})(?![a-z])",
    article="single-post article post postid",
    page="page-template page-id template-page",
    listing="archive category collection catalog-category search listing plp tax",
    product="single-product template-product product-template catalog-product pdp product-page",
)
_CLASS_WORDS = _compile_patterns(
    "{}",
    author="author byline",
    article="entry-content post-content article-?(?:body|content) rich-?text prose",
    forum=r"repl(?:y|ies) comment message avatar thread",
    product="product",
    product_detail=r"product[_-]*(?:detail|gallery|form|description|info|single|media) pdp variant",
    card="card tile teaser grid[_-]*item",
    filter="filter facet refine",
    sort=r"sort\b sort-?by sorting",
    pager="pagina pager load-?more",
    price="price",
    testimonial="testimonial hero cta",
)
_PHRASES = _compile_patterns(
    r"\b(?:{})\b",
    result_count=r"\d+\s(?:results|products|items|jobs|courses|events) showing\s\d+",
    sort=r"sort\sby sort filters? best\sselling low\sto\shigh",
    more=r"(?:load|show|view|see)\s(?:more|all) next\spage",
    teaser=r"read\smore quick\s(?:view|shop|add) view\sdetails",
    article=r"min(?:ute)?s?\sread table\sof\scontents published updated written\sby share",
    product=r"sku quantity qty specifications? in\sstock description warranty dimensions",
    service=r"contact\sus get\sstarted our\s(?:team|services|clients) (?:a|free)\s(?:quote|consultation)",
    forum=r"repl(?:y|ies) joined posts quote",
)
_TITLE_WORDS = _compile_patterns(
    r"\b(?:{})\b",
    article=r"how what why guide tips best top\s\d+ vs review 20\d\d learn",
    service=r"services? solutions? agency consulting company we",
    listing=r"latest news archives? browse explore directory list all courses jobs events recipes catalog",
    collection=r"shop collections? selection range",
    product=r"buy price",
)
_SCHEMA_TYPE = re.compile(r'"@type"\s*:\s*\[?\s*"(\w+)"')
_DATE = re.compile(r"\b20\d\d\b|\bago\b")
_MIN_PARAGRAPH_LENGTH = 120
_MIN_CONTENT_LENGTH = 500
_LEAD_LENGTH = 1500
_SCORED_LIST_COUNT = 8


class _TextBlock(NamedTuple):
    """The text of one block element outside the page's navigation."""

    node: LexborNode
    text: str
    link_length: int


def compute_page_features(
    tree: HtmlTree,
    url: str,
    statistics: PageStatistics,
    lists: Sequence[ListCandidate],
    product: Record | None,
) -> Features:
    """Return the features of `tree`, given its candidate `lists`, best first, and its `product` record."""
    blocks = _collect_blocks(statistics, min_weight=1)
    # A wrapper with a misleading name, or one that is hidden until a script runs, may hold the whole page.
    for min_weight in (0.1, 0):
        if _sum_lengths(blocks) < min(
            _MIN_CONTENT_LENGTH, statistics.get_text_length(statistics.elements[0]) / 5
        ):
            blocks = _collect_blocks(statistics, min_weight)
    features = {
        **_compute_metadata_features(tree),
        **_compute_url_features(tree, url),
        **_compute_markup_features(tree, statistics),
        **_compute_text_features(blocks),
        **_compute_list_features(statistics, lists, blocks),
        **_compute_title_features(tree),
        "product_found": product is not None,
        "product_price": bool(product and product["price"] is not None),
        "product_declared_price": bool(product and product["price"] is not None and not product["inferred"]),
        "product_stock": bool(product and product["in_stock"] is not None),
    }
    return {name: round(float(value), 4) for name, value in features.items()}


def _get_attribute(tree: HtmlTree, selector: str, name: str) -> str:
    node = tree.root.css_first(selector)
    return (node.attrs.get(name) or "") if node else ""


def _compute_metadata_features(tree: HtmlTree) -> Features:
    scripts = " ".join(node.text() for node in tree.root.css("script[type='application/ld+json']"))
    types = Counter(_SCHEMA_TYPE.findall(scripts)) + Counter(
        (node.attrs["itemtype"] or "").rpartition("/")[2] for node in tree.root.css("[itemtype]")
    )
    graph_type = _get_attribute(tree, "meta[property='og:type']", "content").lower()
    body_classes = _get_attribute(tree, "body", "class")
    return {
        **{
            f"schema_{name}": sum(count for type_name, count in types.items() if pattern.fullmatch(type_name))
            for name, pattern in _SCHEMA_TYPES.items()
        },
        **{f"body_{name}": bool(pattern.search(body_classes)) for name, pattern in _BODY_CLASSES.items()},
        "graph_article": graph_type == "article",
        "graph_product": graph_type.endswith(("product", "product.item")),
        "graph_website": graph_type == "website",
        "meta_published": bool(tree.root.css_first("meta[property='article:published_time']")),
        "meta_author": bool(tree.root.css_first("meta[name=author]")),
        "meta_price": bool(tree.root.css_first("meta[property$='price:amount']")),
        "next_link": bool(tree.root.css_first("[rel~=next]")),
    }


def _compute_url_features(tree: HtmlTree, url: str) -> Features:
    declared_url = _get_attribute(tree, "link[rel=canonical]", "href") or _get_attribute(
        tree, "meta[property='og:url']", "content"
    )
    try:
        path = urlsplit(declared_url or url).path
    except ValueError:
        path = ""
    segments = [segment for segment in path.split("/") if segment]
    return {
        **{f"path_{name}": bool(pattern.search(path)) for name, pattern in _PATH_WORDS.items()},
        "path_depth": len(segments) if declared_url else -1,
        "path_slug_words": len(re.findall(r"[^\W_]+", "".join(segments[-1:]))) if declared_url else -1,
    }


def _compute_title_features(tree: HtmlTree) -> Features:
    heading, title = (
        extract_inline_text(node) if (node := tree.root.css_first(tag)) else "" for tag in ("h1", "title")
    )
    description = _get_attribute(tree, "meta[name=description]", "content")
    declared = [product for products in find_declared_products(tree) for product in products]
    return {
        **{
            f"title_{name}": len(pattern.findall(f"{title} {description}"))
            for name, pattern in _TITLE_WORDS.items()
        },
        "title_words": len(heading.split()),
        "title_is_plural": re.split(r" [|–—-] ", heading or title)[0].endswith("s"),
        "title_is_product_name": any(
            item.name and token_set_ratio(item.name.lower(), (heading or title).lower()) > 90
            for item in declared
        ),
        "product_names": len({item.name for item in declared}),
    }


def _compute_markup_features(tree: HtmlTree, statistics: PageStatistics) -> Features:
    content = [node for node in statistics.elements if statistics.get_weight(node) >= 1]
    tags = Counter(node.tag for node in content)
    classes = Counter(node.attrs.get("class") or "" for node in statistics.elements)
    labels = (
        node.attrs.get("value") or "" if node.tag == "input" else extract_inline_text(node)
        for node in tree.root.css("button, input[type=submit], a[class*=btn], a[class*=button]")
    )
    return {
        **{
            f"class_{name}": sum(count for text, count in classes.items() if pattern.search(text))
            / len(statistics.elements)
            for name, pattern in _CLASS_WORDS.items()
        },
        **{f"tag_{tag}": tags[tag] for tag in ("h1", "h2", "h3", "article", "code", "tr", "time", "a")},
        "buy_buttons": sum(bool(BUY_BUTTON_LABEL.search(label.lower())) for label in labels),
        "quantity_inputs": len(tree.root.css("input[name*=quantity i], input[name*=qty i]")),
        "checkboxes": len(tree.root.css("input[type=checkbox]")),
    }


def _collect_blocks(statistics: PageStatistics, min_weight: float) -> list[_TextBlock]:
    """Return the text blocks with a content weight of at least `min_weight`, in document order."""
    body = statistics.elements[0]
    owners = {body.mem_id: (body, False)}
    for parent in statistics.elements:
        owner, is_link = owners[parent.mem_id]
        for child in statistics.get_children(parent):
            is_block = child.tag in BLOCK_TAGS or child.tag == "td"
            owners[child.mem_id] = (child if is_block else owner), is_link or child.tag == "a"
    fragments: dict[int, tuple[LexborNode, list[tuple[str, bool]]]] = {}
    for node in body.traverse(include_text=True):
        text = " ".join((node.text_content or "").split()) if node.is_text_node else ""
        element = node.parent if text else None
        if element and element.mem_id in owners and statistics.get_weight(element) >= min_weight:
            owner, is_link = owners[element.mem_id]
            fragments.setdefault(owner.mem_id, (owner, []))[1].append((text, is_link))
    return [
        _TextBlock(owner, " ".join(text for text, _ in parts), sum(len(text) for text, link in parts if link))
        for owner, parts in fragments.values()
    ]


def _is_paragraph(block: _TextBlock) -> bool:
    return len(block.text) - block.link_length > _MIN_PARAGRAPH_LENGTH


def _is_price(block: _TextBlock) -> bool:
    return len(block.text) < 60 and bool(CURRENCY_SYMBOL.search(block.text) and re.search(r"\d", block.text))


def _sum_lengths(blocks: Iterable[_TextBlock]) -> int:
    return sum(len(block.text) for block in blocks)


def _compute_text_features(blocks: list[_TextBlock]) -> Features:
    total_length = max(_sum_lengths(blocks), 1)
    paragraphs = list(filter(_is_paragraph, blocks))
    lengths_by_parent: Counter[int] = Counter()
    for block in paragraphs:
        lengths_by_parent[(block.node.parent or block.node).mem_id] += len(block.text)
    longest_run = max(lengths_by_parent.values(), default=0)
    headings = [block for block in blocks if block.node.tag in HEADINGS]
    start = next((index for index, block in enumerate(blocks) if block.node.tag == "h1"), 0)
    lead: list[_TextBlock] = []
    for block in blocks[start : start + 100]:
        if _sum_lengths(lead) < _LEAD_LENGTH:
            lead.append(block)
    labels = "\n".join(block.text for block in blocks[:3000] if len(block.text) < 60)
    return {
        **{f"phrase_{name}": len(pattern.findall(labels)) for name, pattern in _PHRASES.items()},
        "text_length": total_length,
        "block_length": total_length / max(len(blocks), 1),
        "link_ratio": sum(block.link_length for block in blocks) / total_length,
        "prose_length": _sum_lengths(paragraphs),
        "prose_ratio": _sum_lengths(paragraphs) / total_length,
        "prose_run_length": longest_run,
        "prose_run_ratio": longest_run / total_length,
        "linked_heading_ratio": sum(block.link_length > 0 for block in headings) / max(len(headings), 1),
        "linked_heading_count": sum(block.link_length > 0 for block in headings),
        "headline_ratio": sum(block.link_length > max(20, len(block.text) * 0.8) for block in blocks)
        / max(len(blocks), 1),
        "date_ratio": sum(len(block.text) < 60 and bool(_DATE.search(block.text)) for block in blocks)
        / max(len(blocks), 1),
        "repeated_ratio": 1 - len({block.text for block in blocks}) / max(len(blocks), 1),
        "truncated_count": sum(block.text.endswith(("…", "...", "…]")) for block in blocks),
        "price_count": sum(map(_is_price, blocks)),
        "price_ratio": sum(map(_is_price, blocks)) / max(len(blocks), 1),
        "lead_blocks": len(lead),
        "lead_prices": sum(map(_is_price, lead)),
        "lead_first_price": next((index for index, block in enumerate(lead) if _is_price(block)), 100),
        "lead_prose_ratio": _sum_lengths(filter(_is_paragraph, lead)) / max(_sum_lengths(lead), 1),
        "lead_link_ratio": sum(block.link_length for block in lead) / max(_sum_lengths(lead), 1),
    }


def _find_member_blocks(
    statistics: PageStatistics, nodes: Iterable[LexborNode], blocks: list[_TextBlock]
) -> list[bool]:
    """Return whether each of `blocks` is inside one of `nodes`."""
    members = list(nodes)
    for node in members:
        members += statistics.get_children(node)
    member_ids = {node.mem_id for node in members}
    return [block.node.mem_id in member_ids for block in blocks]


def _compute_link_ratio(nodes: Sequence[LexborNode]) -> float:
    """Return the number of distinct first link targets per element of `nodes`."""
    links = (node.css_first("a[href]:not([href^='#'])") for node in nodes)
    return len({link.attrs["href"] for link in links if link}) / len(nodes)


def _compute_list_features(
    statistics: PageStatistics, lists: Sequence[ListCandidate], blocks: list[_TextBlock]
) -> Features:
    if not lists:
        return {}
    total_length = max(_sum_lengths(blocks), 1)
    nodes, sampled = lists[0].nodes, sample_items(lists[0].nodes)
    texts = list(map(extract_inline_text, sampled))
    is_member = _find_member_blocks(statistics, nodes, blocks)
    outside = [block for block, is_inside in zip(blocks, is_member, strict=True) if not is_inside]
    preceding = blocks[: is_member.index(True)] if any(is_member) else blocks
    teasers = [
        node
        for candidate in lists[:_SCORED_LIST_COUNT]
        if _compute_link_ratio(sample_items(candidate.nodes)) > 0.7
        for node in candidate.nodes
        if statistics.get_text_length(node) < 600
    ]
    is_teaser = _find_member_blocks(statistics, teasers, blocks)
    other = [block for block, is_inside in zip(blocks, is_teaser, strict=True) if not is_inside]
    return {
        "list_score": lists[0].score,
        "list_score_per_text": lists[0].score / total_length**0.5,
        "list_second_score": lists[1].score if len(lists) > 1 else 0,
        "list_size": len(nodes),
        "list_is_table": is_row(nodes[0]),
        "list_record_length": median(map(len, texts)),
        "list_links": _compute_link_ratio(sampled),
        "list_images": fmean(bool(node.css_first("img")) for node in sampled),
        "list_prices": fmean(bool(CURRENCY_SYMBOL.search(text[:400])) for text in texts),
        "list_dates": fmean(bool(_DATE.search(text[:400])) for text in texts),
        "list_linked_text_ratio": (1 - _sum_lengths(outside) / total_length) * _compute_link_ratio(sampled),
        "list_linked_score": max(
            candidate.score * _compute_link_ratio(sample_items(candidate.nodes)) ** 2
            for candidate in lists[:_SCORED_LIST_COUNT]
        ),
        "list_text_ratio": 1 - _sum_lengths(outside) / total_length,
        "list_outside_prose": _sum_lengths(filter(_is_paragraph, outside)),
        "list_preceding_prose": _sum_lengths(filter(_is_paragraph, preceding)),
        "list_preceding_ratio": _sum_lengths(preceding) / total_length,
        "list_preceding_prices": sum(map(_is_price, preceding)),
        "teaser_count": len(teasers),
        "teaser_text_ratio": 1 - _sum_lengths(other) / total_length,
        "teaser_outside_prose": _sum_lengths(filter(_is_paragraph, other)),
    }
