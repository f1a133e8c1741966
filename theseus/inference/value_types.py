"""Infer a candidate field's type from its values, and detect volatile values."""

import re
from collections.abc import Iterable
from itertools import pairwise
from urllib.parse import parse_qsl

from theseus.documents.dates import DateParser
from theseus.documents.json import format_json_value
from theseus.documents.numbers import find_amounts, find_single_amount
from theseus.documents.relative_times import mask_relative_times
from theseus.documents.selectors import selects_url_attribute
from theseus.documents.settings import FieldType
from theseus.inference.listing import FieldCandidate
from theseus.inference.naming import PRICE_NAME

_CODE_NAME = re.compile(r"(?i)ids?$|zip|postal|code|phone|version")
# What tables have in place of a missing value.
_PLACEHOLDER = re.compile(
    r"(?i)\W*(?:n[/.]? ?[acd]|nan|null|none|nil|tb[acd]|unknown|missing|no data|not (?:available|applicable)"
    r"|k\. ?a|s/o)?\W*"
)
_RELATIVE_TIME = re.compile(r"\d+ ?(?:[hdw]|mo|min)|\W*(?:[^\W\d]+:? ){0,2}<age>\W*")
_TRACKING_PARAMETER = re.compile(
    r"(?i)utm_.*|ref_?|qid|sr|pos|position|rank|index|sid|sess.*|.*sessid|track.*|search_?id|hash"
)
_RANK = re.compile(r"(?:#|[a-z_-]*)(\d{1,6})\.?|\S{0,80}(?:pos|row|index|ctl|ctrl)[_-]?(\d{1,6})(?!\d)\S*")


def infer_type(candidate: FieldCandidate, selector: str, language: str) -> FieldType | None:
    """Return the field type of the values of `candidate`, or None for plain text."""
    texts = [value for value in candidate.first_values if isinstance(value, str)]
    if candidate.role in ("link", "image"):
        return (
            "url"
            if not selects_url_attribute(selector) and any(text.startswith("/") for text in texts)
            else None
        )
    if candidate.role != "value" or len(texts) < len(candidate.first_values) or is_relative_time(candidate):
        return None
    texts = [text for text in texts if not _PLACEHOLDER.fullmatch(text)]
    if not texts:
        return None
    has_price_name = bool(PRICE_NAME.search(candidate.name))
    if max(map(len, texts)) > (150 if has_price_name else 60):
        return None
    parse_date = DateParser(texts, order=None, language=language)
    if _is_mostly_true(
        not text.isdecimal() and len(re.findall(r"[^\W\d]{3,}", text)) < 4 and parse_date(text)
        for text in texts
    ):
        return "date"
    if _is_mostly_true(_is_price(text, has_price_name=has_price_name) for text in texts):
        return "price"
    return None if _CODE_NAME.search(candidate.name) else _infer_number_type(texts, language)


def _is_mostly_true(conditions: Iterable[object]) -> bool:
    results = list(map(bool, conditions))
    return sum(results) >= len(results) * 0.8


def _is_price(text: str, *, has_price_name: bool) -> bool:
    price = find_single_amount(text, is_price=True) if has_price_name or len(text) < 32 else None
    return price is not None and (
        bool(price.currency_symbol) or (has_price_name and price.end - price.start == len(text))
    )


def _infer_number_type(texts: list[str], language: str) -> FieldType | None:
    """Return "int" or "number" if most `texts` are numbers with the same unit and no leading zero."""
    units, values = set(), []
    for text in texts:
        parsed_amounts = find_amounts(text)
        if len(parsed_amounts) == 1 and parsed_amounts[0].start == 0 and not re.match(r"0\d", text):
            units.add(text[parsed_amounts[0].end :].rstrip("s"))
            values.append(parsed_amounts[0].to_number(None, language))
    if len(values) < len(texts) * 0.8 or len(units) > 1 or None in values:
        return None
    # Values such as 4.0 and 5% are integral now, but later ones may not be.
    looks_integral = all(re.fullmatch(r"[^.,%]*(?:[.,]\d{3})*", text) for text in texts)
    return "int" if looks_integral and all(type(value) is int for value in values) else "number"


def is_rank(candidate: FieldCandidate) -> bool:
    """Return whether the values count up from 0 or 1: list positions, which shift on every insertion."""
    # An id in the data is trusted, but an element id such as "row-1" may be a position.
    if (
        candidate.role != "value" or candidate.name.lower() == "id"
    ) and candidate.get_selector() != "::attr(id)":
        return False
    matches = [_RANK.fullmatch(format_json_value(value)) for value in candidate.first_values[:25]]
    numbers = [int(match[1] or match[2]) for match in matches if match]
    is_consecutive = all(later == earlier + 1 for earlier, later in pairwise(numbers))
    return len(numbers) == len(matches) > 2 and numbers[0] <= 1 and is_consecutive


def is_relative_time(candidate: FieldCandidate) -> bool:
    texts = [mask_relative_times(format_json_value(value)) for value in candidate.first_values]
    return sum(bool(_RELATIVE_TIME.fullmatch(text)) for text in texts) > len(texts) / 2


def is_mostly_alphabetic(candidate: FieldCandidate) -> bool:
    text = "".join(map(format_json_value, candidate.first_values))
    return sum(map(str.isalpha, text)) > len(text) / 2


def has_tracking_query(candidate: FieldCandidate) -> bool:
    """Return whether the links have tracking parameters and are still distinct without their queries."""
    queries = (link.partition("?")[2] for link in candidate.first_values)
    names = {name for query in queries for name, _ in parse_qsl(query)}
    paths = {link.partition("?")[0] for link in candidate.first_values}
    return any(map(_TRACKING_PARAMETER.fullmatch, names)) and len(paths) == candidate.distinct_count
