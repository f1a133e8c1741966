"""Find the visible prices on a page and score how likely each is to be the main product's.

A price near the title, with a price-like class name and a currency, scores about 7. Each indicator of a
different amount (shipping, a saving, another product's price) subtracts about 4.
"""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from selectolax.lexbor import LexborNode

from theseus.documents.html import HtmlTree
from theseus.documents.numbers import Number, find_amounts, join_cents
from theseus.documents.products import keywords
from theseus.documents.products.layout import ProductLayout, TextNode, get_element_name
from theseus.documents.visible_text import BLOCK_TAGS, extract_price_text

_DIGIT = re.compile(r"\d")
_INSTALMENTS = re.compile(r"\d ?[x×](?: de| of| di)?\s*$")
_SCRIPT_PRICE = re.compile(
    rb"""rice(?:_?[aA]mount|Value)?\\?["']?\s*[:=]\s*\\?["']?(\d+(?:\.\d+)?)["'\\,}\s]"""
)
_OUTBOUND_LINK = "a[href]:not([href^='#'], [href^='javascript'])"
# Maximum length of a price whose symbol, integer part and cents are in separate elements.
_MAX_PRICE_LENGTH = 16
_MAX_PHRASE_LENGTH = 120
_MAX_PRICES = 3000


@dataclass
class VisiblePrice:
    """A candidate price.

    `is_former` marks a price before a discount; `has_former_name`, a class name such as "old".
    """

    value: Number
    currency: str
    score: float
    is_former: bool
    has_former_name: bool
    has_ambiguous_point: bool
    """True for a text such as "1.299", whose point may be a decimal mark or a thousands separator."""


def find_visible_prices(tree: HtmlTree, layout: ProductLayout) -> list[VisiblePrice]:
    """Return the scored candidate prices in document order."""
    prices = list(islice(_iter_candidates(layout, tree.language), _MAX_PRICES))
    for index, price in enumerate(prices):
        # Some themes name every price "old", so the name counts only next to a lower price.
        neighbours = prices[max(0, index - 2) : index + 3]
        has_cheaper_neighbour = any(
            other.value < price.value and other.score > price.score - 3.5 for other in neighbours
        )
        price.is_former |= price.has_former_name and has_cheaper_neighbour
    for price in prices:
        price.score -= 5 if price.is_former else price.has_former_name
    # Add a bonus for the first plausible price, and for one repeated in the text or the first scripts.
    plausible_prices = [price for price in prices if price.score >= 3]
    value_counts = Counter(price.value for price in plausible_prices)
    script_prices = {float(match[1]) for match in islice(_SCRIPT_PRICE.finditer(tree.parser.raw_html), 6)}
    for rank, price in enumerate(plausible_prices):
        price.score += (
            (rank == 0) + 0.5 * min(value_counts[price.value] - 1, 2) + (price.value in script_prices)
        )
    return prices


def _iter_candidates(layout: ProductLayout, language: str) -> Iterator[VisiblePrice]:
    visited_ids: set[int] = set()
    for index, text_node in enumerate(layout.texts):
        if len(text_node.text) > _MAX_PHRASE_LENGTH or not _DIGIT.search(text_node.text):
            continue
        container = (
            text_node.parent
            if text_node.flags.is_strikethrough
            else _find_price_container(layout, text_node.parent)
        )
        if layout.get_text_length(container) > _MAX_PHRASE_LENGTH:
            yield from _score_amounts(layout, text_node, (index, index + 1), language)
        elif container.mem_id not in visited_ids:
            visited_ids.add(container.mem_id)
            text = join_cents(extract_price_text(container))
            yield from _score_amounts(
                layout, text_node._replace(text=text), layout.get_span(container), language
            )


def _find_price_container(layout: ProductLayout, node: LexborNode) -> LexborNode:
    """Return the ancestor of `node` that contains the entire price, which may span several elements."""
    while (
        (parent := node.parent)
        and parent.tag != "body"
        and layout.get_text_length(parent) <= _MAX_PRICE_LENGTH
    ):
        is_complete = any(
            amount.currency_symbol and re.search(r"[.,]\d\d$", amount.digits)
            for amount in find_amounts(extract_price_text(node))
        )
        if is_complete or (node.tag in BLOCK_TAGS and layout.get_text_length(node) > 4):
            break
        if sum(bool(amount.currency_symbol) for amount in find_amounts(extract_price_text(parent))) > 1:
            break
        node = parent
    return node


def _score_amounts(
    layout: ProductLayout, text_node: TextNode, span: tuple[int, int], language: str
) -> Iterator[VisiblePrice]:
    """Yield a scored candidate for each price in `text_node`, which covers the text indexes in `span`."""
    text, node, flags = text_node
    names = layout.list_names(node)
    last_end = 0
    for amount in find_amounts(text):
        before, after, last_end = text[last_end : amount.start], text[amount.end :], amount.end
        is_entire_text = amount.end - amount.start >= len(text) - 1
        value = amount.to_number(None, language)
        if not value or amount.is_negative or after.lstrip().startswith("%"):
            continue
        if not (amount.currency_symbol or (is_entire_text and any(map(keywords.PRICE_NAME.search, names)))):
            continue
        if amount.start < 3:
            before = _get_adjacent_label(layout, span[0] - 1, node, levels=4) + before
        label, trailing_text = (
            before[-40:].lower(),
            (after or _get_adjacent_label(layout, span[1], node, levels=2)).lower(),
        )
        score = (
            _score_position(layout, span[0], node)
            + _score_markup(names, text_node)
            + _score_label(label, trailing_text)
        )
        score += (1 if amount.currency_symbol else -1) + (
            1 if is_entire_text else -1.5 if len(text) > 40 else 0
        )
        is_former = flags.is_strikethrough or bool(keywords.FORMER_PRICE_LABEL.search(label))
        yield VisiblePrice(
            value=value,
            currency=amount.currency or amount.currency_symbol,
            score=score,
            is_former=is_former,
            has_former_name=_has_former_price_name(names),
            has_ambiguous_point=amount.is_ambiguous and "." in amount.digits,
        )


def _get_adjacent_label(layout: ProductLayout, index: int, node: LexborNode | None, levels: int) -> str:
    """Return the text at `index` if it is a label for the price in `node`, or else an empty string.

    A label is short, is neither a price nor the title, and shares one of the nearest `levels` ancestors.
    """
    for _ in range(levels):
        node = node.parent if node else None
        start, end = layout.get_span(node) if node else (0, 0)
        if start <= index < end and not (layout.title and index in range(*layout.get_span(layout.title))):
            text = layout.texts[index].text
            is_label = (end - start <= 6 or text.endswith(":")) and len(text) < 40 and not _DIGIT.search(text)
            return text if is_label or _INSTALMENTS.search(text) else ""
    return ""


def _score_position(layout: ProductLayout, index: int, node: LexborNode) -> float:
    is_near_button = layout.buy_button_index is not None and -6 <= layout.buy_button_index - index <= 25
    score = 1.5 * is_near_button - 4 * (index >= layout.recommendations_index) - 7 * _is_in_card(layout, node)
    if layout.title is None:
        return score
    distance = index - layout.title_index if index >= layout.title_index else (layout.title_index - index) * 5
    return score + (3, 2.5, 2, 1, 0, -1, -2)[bisect_left((8, 20, 45, 90, 180, 400), distance)]


def _is_in_card(layout: ProductLayout, node: LexborNode | None) -> bool:
    """Return whether `node` is inside one of several small sibling cards that each link to another page."""
    while (
        node
        and node.parent
        and node.mem_id not in layout.title_ancestor_ids
        and layout.get_text_length(node) < 400
    ):
        if node.css_first(_OUTBOUND_LINK) and any(
            _are_sibling_cards(layout, node, sibling) for sibling in node.parent.iter()
        ):
            return True
        node = node.parent
    return False


def _are_sibling_cards(layout: ProductLayout, card: LexborNode, sibling: LexborNode) -> bool:
    """Return whether `card` and `sibling` are product cards.

    Grid rows and columns also share class names, so their content must be similar too.
    """
    if (
        not sibling.is_element_node
        or sibling.mem_id == card.mem_id
        or _get_element_signature(sibling) != _get_element_signature(card)
    ):
        return False
    if layout.has_buy_button(card) and not layout.has_buy_button(sibling):
        return False
    have_linked_images = all(node.css_first(f"{_OUTBOUND_LINK} img") for node in (card, sibling))
    return have_linked_images or (sibling.css_first(_OUTBOUND_LINK) is not None and _contains_price(sibling))


def _get_element_signature(node: LexborNode) -> tuple[str | None, list[str]]:
    return node.tag, get_element_name(node).split()[:2]


def _contains_price(node: LexborNode) -> bool:
    text = extract_price_text(node)
    return len(text) < 400 and any(amount.currency_symbol for amount in find_amounts(text))


def _has_former_price_name(names: list[str]) -> bool:
    """Return whether the nearest of `names` that marks a former or a current price marks a former one.

    A container named for old prices may also contain the current price.
    """
    for name in names[:3]:
        if keywords.FORMER_PRICE_NAME.search(name):
            return True
        if keywords.CURRENT_PRICE_NAME.search(name):
            return False
    return False


def _score_markup(names: list[str], text_node: TextNode) -> float:
    price_name_matches = [bool(keywords.PRICE_NAME.search(name)) for name in names]
    score = 2.5 if any(price_name_matches[:2]) else 1.5 if any(price_name_matches) else 0
    score += any(price_name_matches) and any(map(keywords.CURRENT_PRICE_NAME.search, names[:3]))
    score += 0.5 * (text_node.parent.tag in ("b", "strong", "ins", "h1", "h2", "h3"))
    score -= 3 * any(map(keywords.SECONDARY_AMOUNT_NAME.search, names[:3]))
    return (
        score
        - 4 * text_node.flags.is_unrelated
        - 3 * text_node.flags.is_hidden
        - 2.5 * text_node.flags.is_link
    )


def _score_label(label: str, trailing_text: str) -> float:
    if keywords.PER_UNIT.match(trailing_text) or label.rstrip().endswith("+") or _INSTALMENTS.search(label):
        return -4
    if keywords.SECONDARY_AMOUNT_LABEL.search(label) or keywords.SECONDARY_AMOUNT_CJK_LABEL.search(
        label[-6:]
    ):
        return -4
    if keywords.SECONDARY_AMOUNT_LABEL.match(trailing_text.lstrip()):
        return -2.5
    return 1 if keywords.PRICE_LABEL.search(label) else 0
