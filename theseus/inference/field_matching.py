"""Find the candidate that holds a field whose selector no longer matches.

Previous values are strong evidence in a long list. With few records they may all have changed, or recur by
chance, so the form of the value, the names in the markup and the position count too.
"""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice, takewhile
from typing import Any

from msgspec import structs
from selectolax.lexbor import LexborNode

from theseus.documents.currencies import CURRENCY_SYMBOL
from theseus.documents.document import Document
from theseus.documents.html_parser import iter_ancestor_ids
from theseus.documents.json import format_json_value
from theseus.documents.numbers import find_single_amount
from theseus.documents.products import extract_product
from theseus.documents.products.keywords import (
    FORMER_PRICE_NAME,
    IN_STOCK,
    PRICE_NAME,
    SECONDARY_AMOUNT_NAME,
    SOLD_OUT,
    STOCK_NAME,
    UNRELATED_SECTION_NAME,
)
from theseus.documents.settings import Field
from theseus.documents.text import make_word_set
from theseus.documents.tree import Record
from theseus.documents.values import populate_field
from theseus.documents.visible_text import STRIKETHROUGH_TAGS
from theseus.inference.listing import FieldCandidate

MIN_OVERLAP = 0.15
_MAX_VALUE_LENGTH = 5000
_MAX_LABEL_LENGTH = 60
_MIN_SCORE = 2
_NAVIGATION_TAGS = make_word_set("nav footer aside")
_SELECTOR_WORDS = make_word_set("div span text attr nth child type class data first last xpath contains")


def collect_texts(values: Iterable[Any]) -> set[str]:
    """Return the distinct non-empty `values` as text. Lists are flattened."""
    flat = (item for value in values for item in (value if isinstance(value, list) else [value]))
    return {format_json_value(item) for item in flat if item not in (None, "")}


def compute_overlap(values: list[Any], expected: set[str]) -> float:
    """Score the overlap of `values` with `expected`, by distinct values since one may recur by chance."""
    actual = collect_texts(values)
    fill_ratio = sum(value not in (None, "", []) for value in values) / max(len(values), 1)
    return (
        len(actual & expected)
        / max(min(len(expected), len(values)), len(actual), 1)
        * (0.9 + fill_ratio / 10)
    )


class FieldMatcher:
    """Compares `candidates` in `document` with the field `name`, whose previous values are `expected`."""

    def __init__(
        self, name: str, spec: Field, expected: set[str], candidates: list[FieldCandidate], document: Document
    ) -> None:
        self._spec, self._expected, self._document = spec, expected, document
        self._words = " ".join(_split_words(f"{name} {spec.select}"))
        self._values = {candidate: self._convert_values(candidate) for candidate in candidates}
        self._overlaps = {
            candidate: compute_overlap(values, expected) for candidate, values in self._values.items()
        }
        self._is_price = spec.type == "price" or (
            bool(expected) and (all(map(_is_amount, expected)) or bool(PRICE_NAME.search(name)))
        )

    def find_by_values(self) -> tuple[float, FieldCandidate | None]:
        """Return (overlap, candidate) for the candidate with most previous values, or (0, None)."""
        # In a tie prefer the innermost element: a price is also the only number in its ancestors.
        ranked = sorted(
            (
                candidate
                for candidate, overlap in self._overlaps.items()
                if overlap >= MIN_OVERLAP and not self._is_former_price(candidate)
            ),
            key=lambda candidate: (
                -round(self._overlaps[candidate], 2),
                candidate.is_minor,
                len(format_json_value(candidate.first_values)),
            ),
        )
        best = next((candidate for candidate in ranked if candidate.get_selector()), None)
        return (self._overlaps[best], best) if best else (0, None)

    def find_by_context(self, intact: Sequence[FieldCandidate]) -> FieldCandidate | None:
        """Return the candidate that all evidence points to, or None if there is none or it is ambiguous.

        `intact` are the candidates that hold the other fields of the record.
        """
        scores = {
            candidate: score
            for candidate, values in self._values.items()
            if collect_texts(values)
            and not any(candidate.values == other.values for other in intact)
            and not self._is_former_price(candidate)
            and (score := self._score_candidate(candidate, intact)) >= _MIN_SCORE
        }
        ranked = sorted(
            (
                candidate
                for candidate in scores
                if not any(
                    self._values[other] == self._values[candidate] and _contains(candidate, other)
                    for other in scores
                )
            ),
            key=lambda candidate: (
                -scores[candidate],
                len(format_json_value(candidate.first_values)),
                candidate.is_minor,
            ),
        )
        best = next((candidate for candidate in ranked if candidate.get_selector()), None)
        is_ambiguous = best and any(
            scores[other] == scores[best] and self._values[other] != self._values[best] for other in ranked
        )
        return None if is_ambiguous else best

    def _convert_values(self, candidate: FieldCandidate) -> list[Any]:
        records: list[Record] = [{} for _ in candidate.values]
        column = [
            [value for value in values if len(format_json_value(value)) < _MAX_VALUE_LENGTH]
            for values in candidate.values
        ]
        tree = self._document.get_tree(self._document.format)
        populate_field(records, "value", structs.replace(self._spec, select="."), column, tree, [])
        return [record["value"] for record in records]

    def _score_candidate(self, candidate: FieldCandidate, intact: Sequence[FieldCandidate]) -> float:
        overlap = self._overlaps[candidate] if self._overlaps[candidate] >= MIN_OVERLAP else 0
        has_form, has_name = self._has_previous_form(candidate), self._has_similar_name(candidate)
        is_amount = self._is_price and all(map(_is_amount, candidate.first_values))
        # An error page has numbers and short texts too, so form alone counts only beside an intact field.
        is_supported = has_name or overlap or (intact and not self._is_price)
        if not (is_amount or (has_form and is_supported)):
            return 0
        is_product_price = self._is_price and has_form and self._shows_product_price(candidate)
        return (
            4 * overlap
            + 6 * is_product_price
            + 2 * has_name
            + (2 if is_amount else 1.6 * has_form)
            + max((_score_proximity(candidate, other) for other in intact), default=0)
            - (2.5 if is_product_price else 5) * self._is_unrelated(candidate)
            - 3 * _is_link_text(candidate) * (self._spec.type in ("int", "number"))
            - 0.5 * (not candidate.nodes and self._document.format == "html")
        )

    def _has_previous_form(self, candidate: FieldCandidate) -> bool:
        """Return whether the values of `candidate` are of the same kind as the previous values."""
        texts = list(map(format_json_value, candidate.first_values))
        if self._spec.pattern:
            return max(map(len, texts), default=0) < 4 * _MAX_LABEL_LENGTH
        if self._spec.type == "price" and candidate.nodes and not self._has_similar_name(candidate):
            return all(len(text) < _MAX_LABEL_LENGTH and CURRENCY_SYMBOL.search(text) for text in texts)
        if self._spec.type not in (None, "text", "url"):
            return max(map(len, texts), default=0) < _MAX_LABEL_LENGTH
        forms = set(map(_get_value_form, self._expected))
        return bool(texts) and all(_get_value_form(text) in forms for text in texts)

    def _has_similar_name(self, candidate: FieldCandidate) -> bool:
        names = " ".join(_split_words(" ".join([candidate.name, *map(_get_names, candidate.nodes[:1])])))
        return not set(names.split()).isdisjoint(self._words.split()) or any(
            pattern.search(names) and pattern.search(self._words) for pattern in (PRICE_NAME, STOCK_NAME)
        )

    def _is_former_price(self, candidate: FieldCandidate) -> bool:
        """Return whether `candidate` is the price before a discount, which is often the previous value."""
        if not self._is_price or FORMER_PRICE_NAME.search(self._words) or "del" in self._words.split():
            return False
        own_names = " ".join(_split_words(" ".join([candidate.name, *map(_get_names, candidate.nodes[:1])])))
        return bool(FORMER_PRICE_NAME.search(own_names)) or any(
            node.tag in STRIKETHROUGH_TAGS for node in _list_ancestors(candidate)
        )

    def _is_unrelated(self, candidate: FieldCandidate) -> bool:
        """Return whether `candidate` is in navigation or recommendations, or is an amount such as postage."""
        ancestors = _list_ancestors(candidate)
        names = " ".join(_split_words(" ".join([candidate.name, *map(_get_names, ancestors[:4])])))
        # On a page a unit price is per kilogram or litre; in data it is the price of one item.
        names = names if candidate.nodes else names.replace("unit price", "price")
        patterns = [UNRELATED_SECTION_NAME, *([SECONDARY_AMOUNT_NAME] if self._is_price else [])]
        return any(node.tag in _NAVIGATION_TAGS for node in ancestors) or any(
            pattern.search(names) and not pattern.search(self._words) for pattern in patterns
        )

    def _shows_product_price(self, candidate: FieldCandidate) -> bool:
        if len(candidate.values) > 1 or self._product_price is None or not candidate.nodes:
            return False
        amount = find_single_amount(candidate.first_values[0], is_price=True)
        return amount is not None and (
            amount.to_number(None, self._document.html.language) == self._product_price
        )

    @cached_property
    def _product_price(self) -> float | None:
        is_html = self._document.format == "html"
        product = extract_product(self._document.html, self._document.url) if is_html else None
        return product["price"] if product else None


def _split_words(names: str) -> list[str]:
    words = re.findall(r"[^\W\d_]{3,}", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", names).lower())
    return [word for word in words if word not in _SELECTOR_WORDS]


def _get_names(node: LexborNode) -> str:
    return " ".join(node.attrs.get(name) or "" for name in ("class", "id", "itemprop", "data-testid"))


def _list_ancestors(candidate: FieldCandidate) -> list[LexborNode]:
    """Return the first element of `candidate` and its ancestors below <body>, innermost first."""
    ancestors = list(candidate.nodes[:1])
    while ancestors and (parent := ancestors[-1].parent) and parent.is_element_node:
        ancestors.append(parent)
    return list(takewhile(lambda node: node.tag not in ("body", "html"), ancestors))


def _contains(outer: FieldCandidate, inner: FieldCandidate) -> bool:
    """Return whether the element of `outer` contains that of `inner` and further text."""
    return (
        bool(outer.nodes and inner.nodes)
        and len(outer.first_values[0]) > len(inner.first_values[0])
        and outer.nodes[0].mem_id in iter_ancestor_ids(inner.nodes[0])
    )


def _is_link_text(candidate: FieldCandidate) -> bool:
    return any(node.css_first("a") for node in candidate.nodes[:1])


def _is_amount(value: Any) -> bool:
    """Return whether `value` is a text with a currency symbol, a number and little else."""
    amount = find_single_amount(value, is_price=True) if isinstance(value, str) and len(value) < 30 else None
    return bool(amount and amount.currency_symbol and len(value) - (amount.end - amount.start) < 8)


def _get_value_form(text: str) -> str:
    """Return what a changed value usually has in common with `text`: its form without the digits."""
    if text.startswith(("http://", "https://")):
        return "<url>"
    if len(text) > _MAX_LABEL_LENGTH:
        return "<prose>"
    if SOLD_OUT.search(text.lower()) or IN_STOCK.search(text.lower()):
        return "<stock>"
    return re.sub(r"\d[\d.,]*", "0", text) if re.search(r"\d", text) else "<label>"


def _score_proximity(candidate: FieldCandidate, other: FieldCandidate) -> float:
    """Return 1 for siblings and for values without elements, and less the further apart they are."""
    if not (candidate.nodes and other.nodes):
        return float(not (candidate.nodes or other.nodes))
    ancestor_ids = set(iter_ancestor_ids(other.nodes[0]))
    steps = takewhile(lambda node_id: node_id not in ancestor_ids, iter_ancestor_ids(candidate.nodes[0]))
    distance = len(list(islice(steps, 10)))
    # An ancestor of another field is a container, not a value.
    return 1 / distance if distance else -1
