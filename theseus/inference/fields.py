"""Choose the fields of a list from its candidates, and the key from its fields."""

import re
from dataclasses import replace
from itertools import combinations

from theseus.documents.json import format_json_value
from theseus.documents.settings import Field
from theseus.documents.tree import Record
from theseus.documents.visible_text import extract_inline_text
from theseus.inference.listing import ID_NAME, FieldCandidate, make_selector_getter
from theseus.inference.naming import choose_html_name, make_unique_name, normalize_name, split_label_prefix
from theseus.inference.value_types import (
    has_tracking_query,
    infer_type,
    is_mostly_alphabetic,
    is_rank,
    is_relative_time,
)

_MAX_FIELDS = 20
# Columns and members have no field for the remaining text, so every one needs a field of its own.
_MAX_DATA_FIELDS = 200
_MAX_DUPLICATE_KEY_RATIO = 0.01
_FIELD_ORDER = {"id": -2, "title": -1, "name": -1, "link": 1, "image": 2}
_STATE_NAME = re.compile(r"(?i)status|state|stock|avail|sold|active|price")
# Fields with these names change even when the item does not.
_VOLATILE_NAME = re.compile(
    r"(?:^|_)(?:updated|modified|lastmod|timestamp|fetched|seen|etag|views|rank|position|ago)(?:_|$)"
)


def choose_fields(
    candidates: list[FieldCandidate], language: str, *, html: bool
) -> tuple[dict[str, Field], list[str]]:
    """Return the fields chosen from `candidates`, and the names of possible keys, best first."""
    if html:
        candidates = [
            candidate if candidate.is_minor else split_label_prefix(candidate) for candidate in candidates
        ]
    informative = [candidate for candidate in candidates if not candidate.is_minor]
    if html:
        labels = {candidate.name for candidate in candidates if candidate.has_label}
        informative = _drop_duplicates(
            [candidate for candidate in informative if _is_informative(candidate, labels)]
        )
    title = _find_most_distinct(informative, "title") or (
        _find_fallback_title(informative, candidates) if html else None
    )
    if html:
        informative = _merge_price_candidates(informative, language)
        unique = [
            candidate for candidate in informative if candidate.distinct_count >= len(candidate.values) * 0.98
        ]
        best_by_role = (
            _find_most_distinct(unique, "id"),
            _choose_link(title, candidates, informative),
            _find_most_distinct(informative, "image"),
        )
        informative = [
            candidate
            for candidate in informative
            if candidate.role in ("title", "value") or candidate in best_by_role
        ]
    has_columns = not html or any(candidate.is_column for candidate in informative)
    selected = sorted(informative, key=lambda candidate: -_score_importance(candidate, title))
    del selected[_MAX_DATA_FIELDS if has_columns else _MAX_FIELDS :]
    fields: dict[str, Field] = {}
    key_scores: dict[str, float] = {}
    for candidate in informative:
        if candidate not in selected or (selector := candidate.get_selector()) is None:
            continue
        field_type = infer_type(candidate, selector, language)
        volatile_name = "age" if is_relative_time(candidate) else "rank" if is_rank(candidate) else None
        name = (
            (volatile_name or choose_html_name(candidate, field_type, fields, is_title=candidate is title))
            if html
            else normalize_name(candidate.name)
        )
        name = make_unique_name(name or "value", fields)
        pattern = "^[^?#]+" if candidate.role == "link" and has_tracking_query(candidate) else None
        # A site with tracking parameters may vary the path too, so with an id the link is not watched.
        is_redundant = pattern and any(other.role == "id" and not is_rank(other) for other in selected)
        watch = not (
            volatile_name or is_redundant or candidate.role == "image" or _VOLATILE_NAME.search(name)
        )
        fields[name] = Field(
            selector,
            type="url" if pattern else field_type,
            pattern=pattern or candidate.pattern,
            all=candidate.is_multivalued,
            watch=watch,
        )
        if (
            watch
            and candidate.first_values
            and not candidate.is_multivalued
            and (key_score := _score_key(candidate, name, fields[name], candidate is title))
        ):
            key_scores[name] = key_score
    if html:
        # Markup usually starts with images and their links, but users expect the title first.
        fields = dict(sorted(fields.items(), key=lambda item: _FIELD_ORDER.get(item[0], 0)))
    return fields, sorted(key_scores, key=lambda name: -key_scores[name])


def choose_key(records: list[Record], candidates: list[str]) -> list[str]:
    """Return the best one or two of `candidates` that identify all `records`, or [] if none do."""
    # A heading or advertisement row has almost no fields. It has no key either, so a check skips it.
    populated = [record for record in records if sum(map(bool, record.values())) > len(record) / 4]
    records = populated if len(populated) >= len(records) * 0.7 else records

    def count_distinct(*names: str) -> int:
        return len({format_json_value([record[name] for name in names]) for record in records})

    missing_counts = {name: sum(record[name] in (None, "") for record in records) for name in candidates}
    present = [name for name in candidates if missing_counts[name] <= len(records) // 50]
    # A row that the page lists twice is still one record.
    required_count = max(count_distinct(*candidates), len(records) * 0.8)
    # Records that share a key are all kept, so a few duplicates do not disqualify the natural key.
    required_count -= int(len(records) * _MAX_DUPLICATE_KEY_RATIO)
    keys = (*combinations(present, 1), *combinations(present[:6], 2))
    return next((list(names) for names in keys if count_distinct(*names) >= required_count), [])


def _find_most_distinct(candidates: list[FieldCandidate], role: str) -> FieldCandidate | None:
    return max(
        (candidate for candidate in candidates if candidate.role == role),
        key=lambda candidate: candidate.distinct_count,
        default=None,
    )


def _is_informative(candidate: FieldCandidate, labels: set[str]) -> bool:
    """Return whether an HTML `candidate` is data, not a rare element, separator, label or button.

    A value that is the same in every record is data: "Open" may become "Approved".
    """
    texts = candidate.first_values
    if texts and candidate.is_column:
        return True
    if len(texts) < len(candidate.values) * (0.15 if candidate.name else 0.5) or not any(
        map(str.isalnum, "".join(texts))
    ):
        return False
    if not candidate.distinct_count == 1 < len(texts) or candidate.is_multivalued:
        return True
    if not candidate.nodes or texts[0] in labels or texts[0].endswith((":", "：")):
        return False
    if _STATE_NAME.search(candidate.name):
        return candidate.name != "price" or any(map(str.isdecimal, texts[0]))
    node = candidate.nodes[0]
    control = node.parent if node.parent and node.parent.tag == "button" else node.css_first("a, button")
    is_control = control is not None and texts[0] in extract_inline_text(control)
    return candidate.has_label or not is_control


def _drop_duplicates(candidates: list[FieldCandidate]) -> list[FieldCandidate]:
    """Drop candidates whose values repeat an earlier one's, such as an image link and a title link."""
    seen: dict[str | FieldCandidate, FieldCandidate] = {}
    for candidate in candidates:
        # Values with little variation may be equal by chance.
        seen.setdefault(
            repr(candidate.values) if candidate.distinct_count > len(candidate.values) / 2 > 1 else candidate,
            candidate,
        )
    return list(seen.values())


def _merge_price_candidates(candidates: list[FieldCandidate], language: str) -> list[FieldCandidate]:
    """Merge the regular price with a discounted price that occurs in exactly the records that lack it."""
    prices = [
        candidate
        for candidate in candidates
        if candidate.role == "value"
        and not candidate.pattern
        and infer_type(candidate, "", language) == "price"
    ]
    regular = max(prices, key=lambda candidate: len(candidate.first_values), default=None)
    if regular is None:
        return candidates
    is_missing = [not values for values in regular.values]
    complements = [
        candidate
        for candidate in prices
        if list(map(bool, candidate.values)) == is_missing and "old" not in candidate.name
    ]
    discounted = min(complements, key=lambda candidate: len(candidate.first_values[0]), default=None)
    if discounted is None or not all(selectors := (regular.get_selector(), discounted.get_selector())):
        return candidates
    # The branches of a selector list cannot differ in their pseudo-element.
    if len({"::" in (selector or "") for selector in selectors}) > 1:
        return candidates
    values = [
        regular_values or discounted_values
        for regular_values, discounted_values in zip(regular.values, discounted.values, strict=True)
    ]
    merged = replace(regular, values=values, get_selector=make_selector_getter("{}, {}".format(*selectors)))
    return [
        merged if candidate is regular else candidate
        for candidate in candidates
        if candidate not in complements
    ]


def _find_fallback_title(
    informative: list[FieldCandidate], candidates: list[FieldCandidate]
) -> FieldCandidate | None:
    """Return the first mostly distinct text that is a link, or else that is unnamed, to use as the title."""
    text = last_value = None
    for candidate in candidates:
        if candidate.role == "value" and candidate.first_values:
            # An element's text candidate directly precedes its attribute candidates.
            text, last_value = candidate if candidate in informative else text, candidate
        elif (
            candidate.role == "link"
            and candidate.is_mostly_distinct
            and text
            and last_value
            and text.values == last_value.values
            and is_mostly_alphabetic(text)
        ):
            return text
    unnamed = (
        candidate
        for candidate in informative
        if candidate.role == "value" and not (candidate.name or candidate.is_multivalued)
    )
    return next(
        (
            candidate
            for candidate in unnamed
            if candidate.is_mostly_distinct and is_mostly_alphabetic(candidate) and len(informative) > 2
        ),
        None,
    )


def _choose_link(
    title: FieldCandidate | None, candidates: list[FieldCandidate], informative: list[FieldCandidate]
) -> FieldCandidate | None:
    """Return the link with the most distinct values, preferring the link of `title` in a tie."""
    # An element's text candidate directly precedes its attribute candidates, and the title may repeat.
    starts = [
        index for index, candidate in enumerate(candidates) if title and candidate.values == title.values
    ] or [0]
    title_links = [
        candidate.values
        for index in starts[-3:]
        for candidate in candidates[index : index + 4]
        if candidate.role == "link"
    ]
    links = (candidate for candidate in informative if candidate.role == "link")
    return max(
        links, key=lambda candidate: (candidate.distinct_count, candidate.values in title_links), default=None
    )


def _score_importance(candidate: FieldCandidate, title: FieldCandidate | None) -> float:
    values = candidate.first_values
    is_identifying = candidate is title or (
        candidate.role in ("id", "link") and candidate.distinct_count == len(candidate.values)
    )
    is_number = all(type(value) in (int, float) for value in values)
    is_long = sum(len(format_json_value(value)) for value in values) > 300 * len(values)
    score = (
        3 * bool(is_identifying or _STATE_NAME.search(candidate.name))
        + (candidate.distinct_count > 1)
        + 0.5 * is_number
    )
    return score + len(values) / len(candidate.values) - is_long - (candidate.role == "image")


def _score_key(candidate: FieldCandidate, name: str, field: Field, is_title: bool) -> float:
    """Score `candidate` as a key; 0 means that it is unsuitable."""
    if candidate.role == "id" or ID_NAME.search(name):
        return 6 if re.fullmatch("(?:unique_?|uu|gu)?id|sku", name) else 5
    if candidate.role == "link" or is_title:
        return 4 if candidate.role == "link" else 3
    # Numbers are expected to change, and long texts are often edited.
    if field.type in ("price", "number", "int") or not all(
        isinstance(value, str) for value in candidate.first_values
    ):
        return 0
    return 2 if max(map(len, candidate.first_values)) < 120 else 1
