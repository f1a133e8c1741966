"""Decide whether an HTML page is prose, a listing or a product page.

The model averages a logistic regression and gradient-boosted trees. benchmarks/page_types_training.py writes
its weights.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any, Literal, NamedTuple

from msgspec import Struct, json

from theseus.inference.page_features import Features

type PageType = Literal["text", "listing", "product"]

MODEL_FILE = "page_type_model.json"
# A list with a lower score is more likely boilerplate than main content.
MIN_LIST_SCORE = 9.0
_MAX_OFFER_BLOCK_INDEX = 2
_MIN_TABLE_ROWS = 8
# Limits on the probability of prose times the fraction of the main content that a listing does not cover.
# Prose rarely has a price in each record, and a shop's category page often has a long, static description.
_MAX_EXPECTED_LOSS, _MAX_PRICED_EXPECTED_LOSS = 0.05, 0.3
# In characters.
_MAX_UNCOVERED_LENGTH = 200
_MAX_INTRODUCTION_LENGTH, _MAX_NOTES_LENGTH, _MAX_SHORT_PAGE_LENGTH = 500, 1200, 1500


class PageTypeProbabilities(NamedTuple):
    text: float
    listing: float
    product: float


class PageTypeModel(Struct):
    """`coefficients`, `intercepts` and `trees` have one entry per page type.

    A tree is a score, or [feature index, threshold, tree for values up to it, tree for greater values].
    """

    feature_names: list[str]
    scales: list[float]
    coefficients: list[list[float]]
    intercepts: list[float]
    trees: list[list[Any]]

    def predict_probabilities(self, features: Features) -> PageTypeProbabilities:
        """Return the probability of each page type. A name that `features` lacks has the value 0."""
        values = [features.get(name, 0) for name in self.feature_names]
        compressed = list(map(compress_value, values, self.scales, strict=True))
        linear = _apply_softmax(
            [
                intercept + math.sumprod(coefficients, compressed)
                for intercept, coefficients in zip(self.intercepts, self.coefficients, strict=True)
            ]
        )
        boosted = _apply_softmax(
            [sum(_evaluate_tree(tree, values) for tree in trees) for trees in self.trees]
        )
        return PageTypeProbabilities(
            *((first + second) / 2 for first, second in zip(linear, boosted, strict=True))
        )


@cache
def load_model() -> PageTypeModel:
    return json.decode(files("theseus.inference").joinpath(MODEL_FILE).read_bytes(), type=PageTypeModel)


def choose_page_type(features: Features, probabilities: PageTypeProbabilities) -> PageType:
    """Return the candidate type of a page.

    The caller must check a listing with `is_listing_safe`, and a product with `is_product_certain`.
    """
    features = defaultdict(float, features)
    has_list = features["list_score"] >= MIN_LIST_SCORE
    if _is_product(features, probabilities, has_list):
        return "product"
    is_listing = probabilities.listing > max(0.1, probabilities.product) and not _is_incidental_list(
        features, probabilities
    )
    return "listing" if has_list and (is_listing or _is_data_page(features)) else "text"


def is_listing_safe(
    features: Features, probabilities: PageTypeProbabilities, coverage: float, content_length: int
) -> bool:
    """Return whether records with `coverage` of `content_length` characters may replace a text watch."""
    features = defaultdict(float, features)
    if _is_data_page(features):
        return True
    if probabilities.listing > 0.25 and (1 - coverage) * content_length <= _MAX_UNCOVERED_LENGTH:
        return True
    is_priced = features["list_prices"] >= 0.7 and probabilities.listing > 0.5
    expected_loss = probabilities.text * (1 - coverage)
    return expected_loss <= (_MAX_PRICED_EXPECTED_LOSS if is_priced else _MAX_EXPECTED_LOSS)


def is_product_certain(features: Features, probabilities: PageTypeProbabilities) -> bool:
    """Return whether price and stock suffice. If not, the agent must also watch the page's text."""
    has_offer = features["product_stock"] and (features["product_declared_price"] or features["buy_buttons"])
    return bool(features["product_price"]) and probabilities.text < (0.35 if has_offer else 0.15)


def _is_product(features: Features, probabilities: PageTypeProbabilities, has_list: bool) -> bool:
    if _has_leading_offer(features) and probabilities.text < 0.7:
        return True
    if features["product_price"] or features["product_stock"]:
        # Terms and articles mention prices too, so a price alone needs a higher probability.
        is_for_sale = any(
            features[name] for name in ("product_declared_price", "product_stock", "buy_buttons")
        )
        # Most product pages have a list of recommendations, while few listings have a price of their own.
        min_probability = max(probabilities.listing / 2 if has_list else 0, 0.2 if is_for_sale else 0.4)
        return probabilities.product > min_probability and probabilities.text < 0.7
    # A declared product may have no price while it is free, unreleased or withdrawn.
    min_probability = max(probabilities.listing if has_list else 0, 0.3)
    return bool(features["title_is_product_name"]) and probabilities.product > min_probability


def _has_leading_offer(features: Features) -> bool:
    """Return whether a price follows the heading before any list does, which then holds recommendations."""
    return bool(
        features["product_price"]
        and features["product_stock"]
        and features["lead_first_price"] <= _MAX_OFFER_BLOCK_INDEX
        and features["list_preceding_prices"]
    )


def _is_incidental_list(features: Features, probabilities: PageTypeProbabilities) -> bool:
    """Return whether the best list is a short promotion beside prose, or an unlinked table within it."""
    is_promotion = features["list_size"] < _MIN_TABLE_ROWS and features["list_text_ratio"] < 0.15
    is_illustration = features["list_links"] < 0.3 and probabilities.listing < 0.8
    return features["list_outside_prose"] >= _MAX_NOTES_LENGTH and (is_promotion or is_illustration)


def _is_data_page(features: Features) -> bool:
    """Return whether the page is a table with a short introduction, or a short list and nothing else.

    The model has seen few of these, since its corpus is of articles, shops and directories.
    """
    if features["list_is_table"] and features["list_size"] >= _MIN_TABLE_ROWS:
        return (
            features["list_preceding_prose"] < _MAX_INTRODUCTION_LENGTH
            and features["list_outside_prose"] < _MAX_NOTES_LENGTH
        )
    return features["text_length"] < _MAX_SHORT_PAGE_LENGTH and features["list_text_ratio"] >= 0.85


def compress_value(value: float, scale: float) -> float:
    """Return `value` on a logarithmic scale, so that a large count cannot dominate the regression."""
    return math.copysign(math.log1p(abs(value) * scale), value)


def _evaluate_tree(tree: Any, values: Sequence[float]) -> float:
    while isinstance(tree, list):
        index, threshold, lower, upper = tree
        tree = lower if values[index] <= threshold else upper
    return float(tree)


def _apply_softmax(scores: list[float]) -> list[float]:
    weights = [math.exp(score - max(scores)) for score in scores]
    return [weight / sum(weights) for weight in weights]
