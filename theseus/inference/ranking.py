"""Suggest ranked agent settings for a page."""

import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from msgspec import Struct, convert, structs, to_builtins

from theseus.documents.document import Document
from theseus.documents.numbers import find_amounts
from theseus.documents.settings import Field
from theseus.documents.tree import Record
from theseus.documents.values import RAW_SUFFIX
from theseus.documents.wrapper import ResultKind, Wrapper
from theseus.inference import data
from theseus.inference.coverage import CoverageMeter
from theseus.inference.field_candidates import find_html_fields
from theseus.inference.fields import choose_fields, choose_key
from theseus.inference.groups import find_html_lists
from theseus.inference.listing import FieldCandidate, ListCandidate
from theseus.inference.naming import make_unique_name
from theseus.inference.next_link import suggest_next_link
from theseus.inference.page_features import Features, compute_page_features
from theseus.inference.page_statistics import PageStatistics
from theseus.inference.page_type import (
    MIN_LIST_SCORE,
    choose_page_type,
    is_listing_safe,
    is_product_certain,
    load_model,
)
from theseus.inference.remaining_text import REMAINING_TEXT_FIELD, build_remaining_text_field

_MAX_LISTS = 4
_MAIN_CONTENT_SELECTORS = ("main", "[role=main]", "#content", "#main", "article")
_MIN_PAGE_TEXT_COVERAGE = 0.99
PAGE_TEXT_FIELD = "page_text"


class Suggestion(Struct):
    """Agent file `settings` as plain data, and the `records` that they extract from the page.

    `coverage` is the fraction of the page's main content that they watch. `notes` are messages for the user.
    """

    kind: ResultKind
    settings: dict[str, Any]
    records: list[Record]
    coverage: float = 1.0
    notes: list[str] = []

    def build_wrapper(self) -> Wrapper:
        return Wrapper(
            records=self.settings.get("records"),
            fields=convert(self.settings.get("fields", {}), dict[str, str | Field]),
            select=self.settings.get("select"),
        )


class PageAnalysis(NamedTuple):
    """The candidate lists of an HTML page, best first, its product record, and the model's input."""

    lists: list[ListCandidate]
    product: Record | None
    features: Features


def suggest_settings(document: Document) -> list[Suggestion]:
    """Return suggestions for `document`, best first. Never empty: watching the text is the fallback."""
    with document.lock:
        return list(iter_suggestions(document))


def iter_suggestions(document: Document) -> Iterator[Suggestion]:
    """Yield the result of `suggest_settings`, computing HTML alternatives on demand. Takes no lock."""
    if document.is_feed:
        settings = {"records": "feed", "next": suggest_next_link(document) if document.next_url else None}
        yield Suggestion("feed", _drop_empty(settings), Wrapper("feed").read(document).records)
        return
    text = Suggestion("text", {}, Wrapper().read(document).records)
    if document.format == "html":
        yield from _iter_html_suggestions(document, text)
        return
    scored = list(_suggest_lists(document, find_lists(document), CoverageMeter(document)))
    yield from (suggestion for score, suggestion in scored if score >= MIN_LIST_SCORE)
    yield text
    yield from (suggestion for score, suggestion in scored if score < MIN_LIST_SCORE)


def analyze_page(document: Document) -> PageAnalysis:
    statistics = PageStatistics(document.html)
    lists = _sort_lists(find_html_lists(document.html, statistics))
    product = next(iter(Wrapper("product").read(document).records), None)
    return PageAnalysis(
        lists, product, compute_page_features(document.html, document.url, statistics, lists, product)
    )


def _iter_html_suggestions(document: Document, text: Suggestion) -> Iterator[Suggestion]:
    lists, product, features = analyze_page(document)
    probabilities = load_model().predict_probabilities(features)
    page_type = choose_page_type(features, probabilities)
    meter = CoverageMeter(document, lists[0].nodes if page_type == "listing" else ())
    remaining_lists = _suggest_lists(document, lists, meter)
    scored = list(islice(remaining_lists, 1 if page_type == "listing" else 0))
    products = [
        _add_coverage(Suggestion("product", {"records": "product"}, [record]), meter)
        for record in filter(None, [product])
        if record["price"] is not None or record["in_stock"] is not None
    ]
    best = text
    if page_type == "product" and product:
        is_certain = is_product_certain(features, probabilities)
        best = products[0] if is_certain else _suggest_product_with_text(document, meter)
    elif scored:
        score, listing = scored[0]
        if score >= MIN_LIST_SCORE and is_listing_safe(
            features, probabilities, listing.coverage, meter.content_length
        ):
            best = listing
    yield best
    scored += remaining_lists
    strong = [suggestion for score, suggestion in scored if score >= MIN_LIST_SCORE]
    weak = [suggestion for score, suggestion in scored if score < MIN_LIST_SCORE]
    others = (text, *strong, *products, *_suggest_main_text(document, meter), *weak)
    yield from (suggestion for suggestion in others if suggestion is not best)


def _suggest_product_with_text(document: Document, meter: CoverageMeter) -> Suggestion:
    """Suggest the product with a field for the main text, or for all text if no element contains it."""
    selector = next(
        (
            suggestion.settings["select"]
            for suggestion in _suggest_main_text(document, meter)
            if suggestion.coverage >= _MIN_PAGE_TEXT_COVERAGE
        ),
        "body",
    )
    fields = {PAGE_TEXT_FIELD: selector}
    records = Wrapper("product", fields).read(document).records
    note = (
        f"This may not be a product page with a readable price, so {PAGE_TEXT_FIELD} also watches its text. "
        "Delete that field to watch only the name, price and stock."
    )
    settings = {"records": "product", "fields": fields}
    return _add_coverage(Suggestion("product", settings, records, notes=[note]), meter)


def suggest_fields(document: Document, records: str) -> Suggestion:
    """Suggest the fields, key and next link for the user-chosen selector `records`."""
    with document.lock:
        Wrapper(records).read(document)
        suggestion = _suggest_records(document, records, find_field_candidates(document, records))
        suggestion = suggestion or Suggestion(
            "records", {"records": records}, Wrapper(records).read(document).records
        )
        nodes = document.html.find_nodes(records) if document.format == "html" else []
        return _add_coverage(suggestion, CoverageMeter(document, nodes))


def find_lists(document: Document) -> list[ListCandidate]:
    """Return the candidate lists in `document`, best first."""
    find_candidates: Any = {
        "html": lambda tree: find_html_lists(tree, PageStatistics(tree)),
        "json": data.find_json_lists,
        "csv": data.find_csv_lists,
        "xml": data.find_xml_lists,
    }.get(document.format)
    return _sort_lists(find_candidates(document.get_tree(document.format)) if find_candidates else [])


def _sort_lists(candidates: list[ListCandidate]) -> list[ListCandidate]:
    return sorted(
        (candidate for candidate in candidates if candidate.score > 0), key=lambda candidate: -candidate.score
    )


def find_field_candidates(document: Document, records: str | None) -> list[FieldCandidate]:
    """Return the candidate fields of the selector `records`, or of the whole page if it is None."""
    tree = document.get_tree(document.format)
    nodes = tree.find_nodes(records) if records else [tree.root]
    if not nodes or document.format in ("text", "pdf"):
        return []
    if document.format == "csv":
        return find_lists(document)[0].find_fields()
    if document.format == "html":
        return find_html_fields(document.html, nodes)
    return (
        data.find_xml_fields(document.xml, nodes)
        if document.format == "xml"
        else data.find_json_fields(nodes)
    )


def serialize_fields(fields: Mapping[str, Field]) -> dict[str, Any]:
    """Return `fields` as agent file data, each in its shortest form."""
    return {
        name: spec.select if spec == Field(spec.select) else to_builtins(spec)
        for name, spec in fields.items()
    }


def _add_coverage(suggestion: Suggestion, meter: CoverageMeter) -> Suggestion:
    return structs.replace(suggestion, coverage=meter.measure_coverage(suggestion.build_wrapper()))


def _drop_empty(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value}


def _suggest_lists(
    document: Document, candidates: list[ListCandidate], meter: CoverageMeter
) -> Iterator[tuple[float, Suggestion]]:
    seen: set[str] = set()
    for candidate in candidates[: _MAX_LISTS * 2]:
        selector = candidate.get_selector()
        if selector is None or selector in seen or len(seen) == _MAX_LISTS:
            continue
        if suggestion := _suggest_records(document, selector, candidate.find_fields()):
            seen.add(selector)
            yield candidate.score, _add_coverage(suggestion, meter)


def _suggest_records(
    document: Document, selector: str, field_candidates: list[FieldCandidate]
) -> Suggestion | None:
    language = document.get_tree(document.format).language
    fields, key_names = choose_fields(field_candidates, language, html=document.format == "html")
    if not fields:
        return None
    if document.format == "html" and (spec := build_remaining_text_field(document.html, selector, fields)):
        fields[make_unique_name(REMAINING_TEXT_FIELD, fields)] = spec
    records = Wrapper(selector, fields).read(document).records
    if widened_fields := _widen_numeric_fields(fields, records):
        fields |= widened_fields
        records = Wrapper(selector, fields).read(document).records
    key = choose_key(records, key_names)
    settings = {
        "records": selector,
        "key": key[0] if len(key) == 1 else key,
        "fields": serialize_fields(fields),
        "next": suggest_next_link(document),
    }
    # A field that most records lack may be missing from all of them without a change to the site.
    settings["allow_empty"] = [
        name
        for name in fields
        if name.startswith(REMAINING_TEXT_FIELD)
        or sum(record[name] in (None, "", []) for record in records) > len(records) / 2
    ]
    return Suggestion("records", _drop_empty(settings), records)


def _widen_numeric_fields(fields: Mapping[str, Field], records: list[Record]) -> dict[str, Field]:
    """Return the numeric `fields` whose type, inferred from a sample, would lose numbers in `records`."""
    widened = {}
    for name, spec in fields.items():
        if spec.type in ("int", "number") and not spec.all:
            unparsed = (str(record.get(name + RAW_SUFFIX, "")) for record in records)
            if texts := [text for text in unparsed if re.search(r"\d", text)]:
                has_fractions = spec.type == "int" and all(len(find_amounts(text)) == 1 for text in texts)
                widened[name] = structs.replace(spec, type="number" if has_fractions else None)
    return widened


def _suggest_main_text(document: Document, meter: CoverageMeter) -> list[Suggestion]:
    """Suggest the element that is marked up as the main content, if there is one."""
    for selector in _MAIN_CONTENT_SELECTORS:
        if len(document.html.find_nodes(selector)) == 1:
            records = Wrapper(select=selector).read(document).records
            suggestion = _add_coverage(Suggestion("text", {"select": selector}, records), meter)
            if suggestion.coverage > 0.5:
                return [suggestion]
    return []
