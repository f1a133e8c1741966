"""Propose new selectors after a site change, by locating the last valid records in the new page."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from msgspec import Struct, structs
from selectolax.lexbor import LexborNode

from theseus.documents.document import Document
from theseus.documents.limits import DocumentError
from theseus.documents.settings import Field
from theseus.documents.tree import Record
from theseus.documents.values import RAW_SUFFIX
from theseus.documents.visible_text import extract_block_text, extract_direct_texts
from theseus.documents.wrapper import Wrapper
from theseus.errors import InputError
from theseus.inference.css import find_selector, get_qualifiers
from theseus.inference.field_matching import FieldMatcher, collect_texts, compute_overlap
from theseus.inference.fields import choose_fields
from theseus.inference.listing import FieldCandidate
from theseus.inference.next_link import suggest_next_link
from theseus.inference.ranking import find_field_candidates, find_lists, serialize_fields

_MAX_LISTS = 12
# With fewer records, equal values may be a coincidence, and the records may not be recognisable as a list.
_MIN_LIST_LENGTH = 4
_MAX_CONTAINER_LEVELS = 3


class Repair(Struct):
    """The agent file `settings` to replace, and the `records` that the agent would then extract.

    Field names, types and patterns are preserved, so keys, conditions and history still apply. `missing`
    lists the fields that were not found; their selectors are unchanged.
    """

    settings: dict[str, Any]
    records: list[Record]
    missing: list[str] = []


def propose_repair(wrapper: Wrapper, previous_records: Sequence[Record], document: Document) -> Repair | None:
    """Return settings with which `wrapper` finds `previous_records` and the next page in `document`.

    Every proposed selector has been applied to `document`. Return None if `wrapper` still works, or if the
    page has no similar records, as on an error page.
    """
    document = document.with_encoding(wrapper.encoding)
    try:
        with document.lock:
            repair = _repair_extraction(wrapper, previous_records, document) if previous_records else None
            if not wrapper.next or _has_next_link(wrapper, document):
                return repair
            repair = repair or Repair({}, replace(wrapper, next=None).read(document).records)
            if repair.records and (next_link := suggest_next_link(document)):
                repair.settings["next"] = next_link
            return repair if repair.settings else None
    except DocumentError, InputError:
        return None


def _repair_extraction(
    wrapper: Wrapper, previous_records: Sequence[Record], document: Document
) -> Repair | None:
    if wrapper.select:
        return _repair_text(wrapper, previous_records[0].get("text") or "", document)
    if wrapper.records == "feed" or not (_get_record_selector(wrapper) or wrapper.field_specs):
        return None
    specs = wrapper.field_specs or {"text": Field()}
    expected = {name: collect_texts(record.get(name) for record in previous_records) for name in specs}
    best = None
    for records, candidates in _generate_list_candidates(wrapper, previous_records, document):
        matchers = {
            name: FieldMatcher(name, spec, expected[name], candidates, document)
            for name, spec in specs.items()
        }
        evidence = sum(matcher.find_by_values()[0] for matcher in matchers.values()) * min(
            len(candidates[0].values), len(previous_records)
        )
        # Earlier candidates, starting with the current selector, win unless a later one is clearly better.
        if evidence > best.evidence * 1.2 if best else evidence or records == _get_record_selector(wrapper):
            best = _ListMatch(evidence, records, candidates, matchers)
    return _build_repair(wrapper, best, expected, document) if best else None


def _get_record_selector(wrapper: Wrapper) -> str | None:
    """Return the selector of the elements that fields are read from, or None for the whole page."""
    return None if wrapper.records == "product" else wrapper.records


class _ListMatch(NamedTuple):
    """A candidate list, with a matcher for each field. `evidence` counts the previous values in it."""

    evidence: float
    records: str | None
    candidates: list[FieldCandidate]
    matchers: dict[str, FieldMatcher]


def _build_repair(
    wrapper: Wrapper, match: _ListMatch, expected: dict[str, set[str]], document: Document
) -> Repair | None:
    fields, missing = dict(wrapper.field_specs), []
    is_short = len(match.candidates[0].values) < _MIN_LIST_LENGTH
    is_same_list = match.records == _get_record_selector(wrapper)
    intact: list[FieldCandidate] = []
    broken_names = []
    for name, spec in wrapper.field_specs.items():
        current_values = _read_values(match.records, spec, document)
        is_displaced = not (is_short and is_same_list) and match.matchers[name].find_by_values()[1]
        if compute_overlap(current_values, expected[name]) >= 0.5 or (
            collect_texts(current_values) and not is_displaced
        ):
            matcher = FieldMatcher(name, spec, collect_texts(current_values), match.candidates, document)
            intact += filter(None, [matcher.find_by_values()[1]])
        elif expected[name]:
            broken_names.append(name)
    # Fields that kept their values go first, because they narrow the choice for the others.
    for name in sorted(broken_names, key=lambda name: -match.matchers[name].find_by_values()[0]):
        spec, matcher = fields[name], match.matchers[name]
        candidate = (None if is_short else matcher.find_by_values()[1]) or matcher.find_by_context(intact)
        repaired_spec = None
        if match.records and spec.type != "price" and not matcher.find_by_values()[1]:
            repaired_spec = _derive_from_link(name, spec, expected[name], match.candidates, document)
        if repaired_spec is None:
            selector = candidate.get_selector() if candidate else None
            selector = selector or (None if is_short else _find_similar_field(name, spec, match, document))
            repaired_spec = structs.replace(spec, select=selector) if selector else None
        if repaired_spec and collect_texts(_read_values(match.records, repaired_spec, document)):
            fields[name] = repaired_spec
            intact += filter(None, [candidate])
        else:
            missing.append(name)
    settings: dict[str, Any] = {} if is_same_list else {"records": match.records}
    if fields != wrapper.field_specs:
        settings["fields"] = serialize_fields(fields)
    if not settings:
        return None
    repaired = replace(wrapper, records=match.records or wrapper.records, fields=fields, next=None)
    return Repair(settings, repaired.read(document).records, missing)


def _generate_list_candidates(
    wrapper: Wrapper, previous_records: Sequence[Record], document: Document
) -> Iterator[tuple[str | None, list[FieldCandidate]]]:
    current_selector = _get_record_selector(wrapper)
    try:
        if candidates := find_field_candidates(document, current_selector):
            yield current_selector, candidates
    except DocumentError, InputError:
        pass
    if current_selector is None:
        return
    for list_candidate in find_lists(document)[:_MAX_LISTS]:
        if (selector := list_candidate.get_selector()) and (candidates := list_candidate.find_fields()):
            yield selector, candidates
    if document.format == "html" and len(previous_records) < _MIN_LIST_LENGTH:
        for nodes in _generate_containers(wrapper, previous_records, document):
            if (selector := find_selector(document.html, nodes)) and (
                candidates := find_field_candidates(document, selector)
            ):
                yield selector, candidates


def _generate_containers(
    wrapper: Wrapper, previous_records: Sequence[Record], document: Document
) -> Iterator[list[LexborNode]]:
    """Yield the ancestors of the longest previous text that may be records, with similar siblings."""
    texts = collect_texts(value for record in previous_records for value in record.values())
    matches = [
        (text, node)
        for node in document.html.root.css("body *")
        for text in extract_direct_texts(node)
        if text in texts
    ]
    node = max(matches, key=lambda match: len(match[0]))[1] if matches else None
    text_field_count = sum("::attr" not in spec.select for spec in wrapper.field_specs.values())
    level_count = 0
    while node and node.parent and node.tag != "body" and level_count < _MAX_CONTAINER_LEVELS:
        descendants = node.css("*")[1 if wrapper.field_specs else 0 :]
        if sum(bool(extract_direct_texts(child)) for child in descendants) >= text_field_count:
            level_count += 1
            yield [
                sibling
                for sibling in node.parent.iter()
                if sibling.tag == node.tag and get_qualifiers(sibling)[:1] == get_qualifiers(node)[:1]
            ]
        node = node.parent


def _read_values(records: str | None, spec: Field, document: Document) -> list[Any]:
    """Return the value of `spec` in each record, or its text if that is not of the field's type."""
    try:
        result = Wrapper(records, {"value": spec}).read(document)
    except DocumentError, InputError:
        return []
    return [record.get("value" + RAW_SUFFIX, record["value"]) for record in result.records]


def _find_similar_field(name: str, spec: Field, match: _ListMatch, document: Document) -> str | None:
    """Return the selector of the suggested field named `name`, or of the only one of the same type.

    This is the fallback for a field whose values have all changed.
    """
    language = document.get_tree(document.format).language
    suggested_fields = choose_fields(match.candidates, language, html=document.format == "html")[0]
    if name in suggested_fields:
        return suggested_fields[name].select
    same_type = [field.select for field in suggested_fields.values() if spec.type and field.type == spec.type]
    return same_type[0] if len(same_type) == 1 else None


def _derive_from_link(
    name: str, spec: Field, expected: set[str], candidates: list[FieldCandidate], document: Document
) -> Field | None:
    """Return a field that extracts the `expected` ids from each record's link, or None."""
    links = [candidate for candidate in candidates if candidate.role == "link"]
    for pattern in (r"([^/=]+?)/?$", r"\d{3,}"):
        derived = structs.replace(spec, pattern=pattern)
        overlap, candidate = FieldMatcher(name, derived, expected, links, document).find_by_values()
        if candidate and overlap >= 0.5:
            return structs.replace(derived, select=candidate.get_selector())
    return None


def _has_next_link(wrapper: Wrapper, document: Document) -> bool:
    try:
        return (
            "{page}" in (wrapper.next or "") or Wrapper(next=wrapper.next).read(document).next_url is not None
        )
    except DocumentError:
        return False


def _repair_text(wrapper: Wrapper, text: str, document: Document) -> Repair | None:
    """Propose a selector for the element most similar to `text`, searching down from <body>."""
    if document.format != "html" or not text or wrapper.read(document).records:
        return None
    previous_words = set(text.split())
    best, best_similarity = None, 0.5
    level = [document.html.parser.body or document.html.root]
    while level:
        scored = [(set(extract_block_text(node).split()), node) for node in level if node.is_element_node]
        visible_words, node = max(
            scored, key=lambda pair: (len(pair[0] & previous_words), -len(pair[0])), default=(set(), level[0])
        )
        similarity = 2 * len(visible_words & previous_words) / (len(visible_words) + len(previous_words))
        if similarity > best_similarity or (similarity == best_similarity and best and not best.attributes):
            best, best_similarity = node, similarity
        level = list(node.iter()) if visible_words & previous_words else []
    selector = best and find_selector(document.html, [best])
    if not selector:
        return None
    return Repair({"select": selector}, replace(wrapper, select=selector).read(document).records)
