"""The observed records by key, each attributed to the page that it came from."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any

from theseus.changes.duplicates import (
    Occurrence,
    assign_storage_keys,
    drop_page_overlap,
    group_duplicate_keys,
)
from theseus.changes.equality import build_key
from theseus.changes.fields import DETAILS_ERROR, has_value
from theseus.changes.parsed_page import ParsedPage, list_pages
from theseus.changes.rules import ChangeRules
from theseus.config.secrets import SecretMask
from theseus.dataflow import Relation
from theseus.dataflow.tokens import describe_token
from theseus.documents.companion_fields import list_companion_names
from theseus.errors import TheseusError
from theseus.formatting import format_count
from theseus.store.model import Fields, StoredRecord


def compute_keys(records: Sequence[Fields], page: ParsedPage | None, rules: ChangeRules) -> list[str | None]:
    """Return the key of each of the `records` of `page`, or None where its key fields are empty.

    Without `rules.key_fields`, the key is a feed entry's id, the URL of a page that is one record, or else
    all watched fields.
    """
    kind = page.result.kind if page else "records"
    if names := rules.key_fields or (("id",) if kind == "feed" else ()):
        return [build_key(record, names) for record in records]
    if page and (kind != "records" or rules.per_page):
        return [page.key] * len(records)
    ignored = {*rules.unwatched_fields, *(page.result.unwatched_fields if page else ())}
    ignored.update(page.result.companion_fields if page else ())
    return [build_key(record, sorted(record.keys() - ignored), mask_ages=True) for record in records]


def drop_blank_records(records: list[Fields], rules: ChangeRules) -> list[Fields]:
    """With `per_page`, a page that has none of its fields, such as a maintenance page, is no record."""
    if not rules.per_page:
        return records
    return [record for record in records if any(has_value(record, name) for name in record)]


class KeyedRecords:
    def __init__(self, rows: Relation[Any], rules: ChangeRules, mask: SecretMask) -> None:
        self.pages = list_pages(rows.provenance)
        self.records: dict[str, Fields] = {}
        self.unwatched_fields = {
            DETAILS_ERROR,
            *rules.unwatched_fields,
            *list_companion_names(rules.unwatched_fields),
        }
        self.keyless_count = 0
        self.unreadable_key_count = 0
        """How many of the rows without a key have other values, unlike a header or a spacer."""
        self.page_by_key: dict[str, ParsedPage | None] = {}
        self._duplicates: dict[str, list[Occurrence]] = {}
        self._shared_keys: list[str] = []
        for page in self.pages:
            self.unwatched_fields.update(page.result.unwatched_fields)
        for source, group in _group_by_page(rows):
            self._add_records(mask.redact(drop_blank_records(group, rules)), source, rules)
        is_from_pages = self.pages and (any(self.page_by_key.values()) or not self.records)
        self.kind = self.pages[0].result.kind if is_from_pages else "records"

    def _add_records(self, records: list[Fields], page: ParsedPage | None, rules: ChangeRules) -> None:
        for key, record in zip(compute_keys(records, page, rules), records, strict=True):
            if key is None:
                self.keyless_count += 1
                self.unreadable_key_count += any(has_value(record, name) for name in record)
            elif key in self.records:
                self._duplicates.setdefault(key, []).append((record, page))
            else:
                self.records[key] = record
                self.page_by_key[key] = page

    def match_duplicates(self, stored: Mapping[str, StoredRecord], *, is_window: bool) -> None:
        """Add the records that share a key, each under the storage key of its counterpart in `stored`."""
        stored_groups = group_duplicate_keys(stored)
        for key in dict.fromkeys([*self._duplicates, *(key for key in stored_groups if key in self.records)]):
            first = self.records.pop(key), self.page_by_key.pop(key)
            group = list(drop_page_overlap([first, *self._duplicates.get(key, ())], self.unwatched_fields))
            counterparts = [stored[name] for name in (key, *stored_groups.get(key, ())) if name in stored]
            observed = [fields for fields, _ in group]
            keys = [key]
            if len(group) > 1 or key in stored_groups:
                keys = assign_storage_keys(
                    key, observed, counterparts, self.unwatched_fields, is_window=is_window
                )
                self._shared_keys += [key] * (len(group) - 1)
            for storage_key, (fields, page) in zip(keys, group, strict=True):
                self.records[storage_key], self.page_by_key[storage_key] = fields, page
        self._duplicates = {}
        vars(self).pop("keys_by_page_id", None)

    @cached_property
    def keys_by_page_id(self) -> dict[int, list[str]]:
        """Lacks the rows that a step has rebuilt, such as those of a Project or a Join."""
        keys: dict[int, list[str]] = {}
        for key, page in self.page_by_key.items():
            if page:
                keys.setdefault(page.id, []).append(key)
        return keys

    @property
    def is_feed(self) -> bool:
        """Every start page is a feed, so a record that is missing has only scrolled out."""
        kinds = {page.result.kind for page in self.pages if page.is_start}
        return kinds == {"feed"} if kinds else self.kind == "feed"

    def find_feed_keys(self) -> set[str]:
        feeds = (page for page in self.pages if page.result.kind == "feed")
        return {key for page in feeds for key in self.keys_by_page_id.get(page.id, ())}

    def list_warnings(self) -> list[str]:
        warnings = [note for page in self.pages for note in page.result.notes]
        if self.keyless_count:
            warnings.append(f"Skipped {format_count(self.keyless_count, 'record')} with an empty key.")
        if duplicates := self._shared_keys:
            warnings.append(
                f"Kept {format_count(len(duplicates), 'record')} with a duplicate key, "
                f'such as "{duplicates[0][:80]}". Add a field to "key" to tell them apart.'
            )
        return warnings


def _group_by_page(rows: Relation[Any]) -> Iterator[tuple[ParsedPage | None, list[Fields]]]:
    """Split `rows` into runs from one page. Tokens are immutable, so a row's identity tells its page."""
    pages = [page for page in rows.provenance if isinstance(page, ParsedPage)]
    if pages and rows.rows is pages[-1].result.records:
        yield pages[-1], pages[-1].result.records
        return
    page_by_row_id = {id(record): page for page in pages for record in page.result.records}
    for page, group in groupby(rows, key=lambda row: page_by_row_id.get(id(row))):
        records = list(group)
        yield page, records if page else list(map(_require_record, records))


def _require_record(row: Any) -> Fields:
    if not isinstance(row, Mapping):
        raise TheseusError(f"the rows must be records, but one is {describe_token(row)}")
    return row if type(row) is dict else dict(row)
