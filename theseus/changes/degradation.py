"""Finds extraction that has partly broken, so that what became unreadable is not reported as gone."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from theseus.changes.fields import DETAILS_ERROR, has_value
from theseus.changes.keyed_records import KeyedRecords, drop_blank_records
from theseus.changes.observation import Observation
from theseus.changes.parsed_page import ParsedPage
from theseus.changes.previous_records import PreviousRecords
from theseus.changes.rules import ChangeRules
from theseus.changes.selector_checks import SelectorMismatchError
from theseus.documents import Document, Field
from theseus.documents.companion_fields import list_companion_names
from theseus.documents.values import RAW_SUFFIX
from theseus.formatting import format_count
from theseus.store.model import Fields

MIN_RECORDS_FOR_STATISTICS = 5
"""With fewer records, a field may be empty in all of them by chance, so its loss needs other evidence."""


@dataclass
class Degradation:
    """Why a check is incomplete although its pages were fetched, and the pages to read afresh next time."""

    causes: list[str] = field(default_factory=list)
    pages: list[ParsedPage] = field(default_factory=list)

    def add_cause(self, cause: str, pages: Iterable[ParsedPage]) -> None:
        self.causes.append(cause)
        self.pages += pages


def inspect_extraction(
    observed: KeyedRecords,
    previous: PreviousRecords,
    observation: Observation,
    rules: ChangeRules,
    *,
    is_window: bool,
) -> Degradation:
    """Return what has degraded. A lost field gets its stored values back in `observed`.

    Raises SelectorMismatchError if a lost field is part of the key.
    """
    degradation = Degradation()
    if lost_fields := _find_lost_listing_fields(observed, previous, observation, rules, is_window=is_window):
        cause = describe_lost_field(lost_fields[0], len(observed.records))
        is_keyed_by_page = rules.per_page or observed.kind != "records"
        if not set(lost_fields).isdisjoint(rules.key_fields or (() if is_keyed_by_page else lost_fields)):
            raise SelectorMismatchError(cause)
        _restore_fields(observed, previous, lost_fields)
        degradation.add_cause(cause, observed.pages)
    if _has_unreadable_keys(observed, previous):
        count = format_count(observed.unreadable_key_count, "record")
        degradation.add_cause(f"the key of {count} has become empty. Edit its selector", observed.pages)
    if rules.allow_empty is not True:
        for page in list_emptied_sources(observed, previous, rules):
            cause = f'{page.key} has lost all its records. If this is normal, set "allow_empty: true"'
            degradation.add_cause(cause, [page])
    return degradation


def list_emptied_sources(
    observed: KeyedRecords, previous: PreviousRecords, rules: ChangeRules
) -> list[ParsedPage]:
    """Return those of several start pages that had records and now have none."""
    start_pages = [page for page in observed.pages if page.is_start]
    return [
        page
        for page in (start_pages if len(start_pages) > 1 and not previous.is_baseline else ())
        if (state := previous.pages.get(page.id))
        and state.record_count
        and not drop_blank_records(page.result.records, rules)
    ]


def describe_lost_field(name: str, record_count: int) -> str:
    scope = f" in all {record_count:,} records" if record_count > 1 else ""
    return (
        f'the field "{name}" had values and is now empty{scope}. '
        f'Edit its selector, or if this is normal, set "allow_empty: [{name}]"'
    )


def find_lost_fields(
    records: Collection[Fields],
    old_records: Sequence[Fields],
    exempt_fields: Iterable[str],
    rules: ChangeRules,
    *,
    pages: Iterable[ParsedPage],
    documents: Collection[Document] = (),
) -> list[str]:
    """Return the fields that `old_records` had, and whose selectors find nothing in any of `records`.

    A field that few records ever had is an optional badge, not a broken selector.
    """
    if not records:
        return []
    exempt = {
        DETAILS_ERROR,
        *exempt_fields,
        *(() if isinstance(rules.allow_empty, bool) else rules.allow_empty),
    }
    specs = {name: spec for page in pages if page.wrapper for name, spec in page.wrapper.field_specs.items()}
    lost_fields = []
    for name in sorted(set().union(*old_records) - exempt):
        if name.endswith(RAW_SUFFIX) or any(has_value(fields, name) for fields in records):
            continue
        old_values = [fields[name] for fields in old_records if has_value(fields, name)]
        if not old_values or len(old_values) < min(MIN_RECORDS_FOR_STATISTICS, len(old_records) / 2):
            continue
        if len(records) >= MIN_RECORDS_FOR_STATISTICS or (
            name in specs
            and not any(has_value(fields, name + RAW_SUFFIX) for fields in records)
            and _is_selector_broken(name, specs[name], old_values, rules, documents)
        ):
            lost_fields.append(name)
    return lost_fields


def _is_selector_broken(
    name: str, spec: Field, old_values: list[object], rules: ChangeRules, documents: Collection[Document]
) -> bool:
    """Tell a broken selector from a value that the site has withdrawn, such as a badge."""
    json_key = re.escape(re.split(r"[.\['\"]", spec.select.rstrip("]'\""))[-1])
    for document in documents:
        if document.format == "json" and re.search(rf'"{json_key}"\s*:\s*(?:null|""|\[\s*\])', document.text):
            return False
    texts = [value for value in old_values if isinstance(value, str) and len(value) > 2]
    if any(_contains_whole_value(document.text, text) for document in documents for text in texts):
        return True
    conditions = [condition for condition in (rules.where, rules.alert_if) if condition]
    readers = [condition for condition in conditions if name in condition.fields | condition.previous_fields]
    if any(re.search(rf"\b{re.escape(name)}\s+is\b", reader.text, re.IGNORECASE) for reader in readers):
        return False
    # A null would silence a condition, and a price or a date is not optional.
    return bool(readers) or spec.type not in (None, "text")


def _contains_whole_value(source: str, value: str) -> bool:
    """Return whether `value` is the whole text of an element, an attribute or a JSON string in `source`."""
    words = r"\s+".join(map(re.escape, value.split()[:50]))
    return re.search(rf"""[>"']\s*{words}\s*[<"']""", source) is not None


def _find_lost_listing_fields(
    observed: KeyedRecords,
    previous: PreviousRecords,
    observation: Observation,
    rules: ChangeRules,
    *,
    is_window: bool,
) -> list[str]:
    present = {key: old.fields for key, old in previous.records.items() if old.present}
    surviving = [fields for key, fields in present.items() if key in observed.records]
    # Other records may well lack what the previous ones had, unless the lost field is what keys them.
    is_small = len(observed.records) < MIN_RECORDS_FOR_STATISTICS
    use_surviving = is_window or (is_small and (surviving or rules.key_fields))
    if is_small and not surviving and len(rules.key_fields) > 1 and not is_window:
        use_surviving = False
    exempt_fields = {
        *previous.edited_fields,
        *(rules.detail_pages.owned_fields if rules.detail_pages else ()),
    }
    stored_fields = set().union(*present.values())
    exempt_fields.update(list_companion_names(stored_fields))
    if observed.kind == "feed":
        # An entry omits its optional parts, whereas the field of a selector is null.
        exempt_fields.update(stored_fields.difference(*observed.records.values()))
    return find_lost_fields(
        observed.records.values(),
        surviving if use_surviving else list(present.values()),
        exempt_fields,
        rules,
        pages=observed.pages,
        documents=observation.documents,
    )


def _restore_fields(observed: KeyedRecords, previous: PreviousRecords, names: list[str]) -> None:
    """Give known records their stored values of `names`. New records wait until they can be read."""
    restored_names = {*names, *(name + RAW_SUFFIX for name in names)}
    observed.records = {
        key: {name: value for name, value in fields.items() if name in names or name not in restored_names}
        | {name: value for name, value in old.fields.items() if name in restored_names}
        for key, fields in observed.records.items()
        if (old := previous.records.get(key))
    }


def _has_unreadable_keys(observed: KeyedRecords, previous: PreviousRecords) -> bool:
    """More rows than before have values but no key, and stored records are missing."""
    expected_count = previous.state.unreadable_key_count
    return (
        expected_count is not None
        and observed.unreadable_key_count > expected_count
        and any(old.present and key not in observed.records for key, old in previous.records.items())
    )
