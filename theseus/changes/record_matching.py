"""Pairs the stored records with those that the current extraction rules give for the same items."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Set
from dataclasses import dataclass
from functools import cached_property

from msgspec import json

from theseus.changes.fields import DETAILS_ERROR, has_value
from theseus.changes.keyed_records import compute_keys
from theseus.changes.observation import ChangeSet
from theseus.changes.parsed_page import ParsedPage
from theseus.changes.rule_change import RuleChange
from theseus.changes.rules import ChangeRules
from theseus.changes.state import PreviousState
from theseus.store.model import StoredRecord

type _Signature = Callable[[StoredRecord], Hashable | None]
"""Gives equal values for records that are the same item, or None if it cannot tell."""


@dataclass(frozen=True)
class DryBaseline:
    """The records that a first check would store for a set of pages."""

    change_set: ChangeSet
    covers_last_check: bool = True
    """No page of the last check is missing."""
    is_exact: bool = True
    """No record can have moved between the pages since their versions were stored."""

    @cached_property
    def records(self) -> dict[str, StoredRecord]:
        return {record.key: record for record in self.change_set.upserted_records}

    @cached_property
    def field_names(self) -> set[str]:
        """The fields that have a value in any record."""
        return _collect_field_names(self.records.values())


@dataclass(frozen=True, kw_only=True)
class RecordSets:
    """The stored records, and those that the current rules give for the old and the live pages."""

    previous: PreviousState
    change: RuleChange
    rules: ChangeRules
    live_pages: list[ParsedPage]
    live: DryBaseline
    replayed: DryBaseline | None
    """From the pages of the last check, if the current rules could read them."""
    confirmed: DryBaseline | None
    """From the pages that precede the events which await confirmation, if there are such events."""
    has_old_pages: bool
    was_failing: bool

    @cached_property
    def stored_field_names(self) -> set[str]:
        """The fields that have a value in any stored record."""
        return _collect_field_names(self.previous.records.values())

    @property
    def detail_field_names(self) -> Set[str]:
        return self.rules.detail_pages.owned_fields if self.rules.detail_pages else frozenset()

    @cached_property
    def live_matches(self) -> dict[str, StoredRecord]:
        """The live record of each stored key that has one."""
        return self._match(self.live, is_old_page=False)

    @cached_property
    def replayed_matches(self) -> dict[str, StoredRecord]:
        return self._match(self.replayed, is_old_page=True) if self.replayed else {}

    @cached_property
    def reference_records(self) -> dict[str, StoredRecord]:
        """Like `replayed_matches`, but a record with a pending event has its values from before that."""
        pending = self.previous.comparison.unconfirmed_events
        confirmed = self._match(self.confirmed, is_old_page=True) if self.confirmed else {}
        records = {key: record for key, record in self.replayed_matches.items() if key not in pending}
        return records | {key: record for key, record in confirmed.items() if key in pending}

    def compute_key(self, record: StoredRecord) -> str | None:
        """Return the key that the current rules give to the fields of `record`."""
        if self._is_keyed_by_page and len(self.live_pages) > 1:
            return record.key
        return compute_keys([record.fields], next(iter(self.live_pages), None), self.rules)[0]

    @cached_property
    def _is_keyed_by_page(self) -> bool:
        kind = self.live_pages[0].result.kind if self.live_pages else "records"
        return not self.rules.key_fields and (self.rules.per_page or kind in ("text", "product"))

    def _match(self, baseline: DryBaseline, *, is_old_page: bool) -> dict[str, StoredRecord]:
        ignored_names = {name for page in self.live_pages for name in page.result.unwatched_fields}
        ignored_names.update(self.rules.unwatched_fields, self.detail_field_names)
        names = sorted(
            name
            for name in (self.stored_field_names & baseline.field_names) - ignored_names
            if not (is_old_page and self.change.is_field_edited(name))
        )
        signatures: list[_Signature] = [
            lambda record: (
                (key, _encode_values(record, names)) if (key := self.compute_key(record)) else None
            ),
            self.compute_key,
        ]
        # A text that appears at another URL is a change of the site, not of the key.
        if self.change.affects_all_fields and (is_old_page or not self._is_keyed_by_page):
            signatures.append(lambda record: _encode_values(record, names))
        # A record that has scrolled out must not take the counterpart of one that is on the page.
        stored = dict(sorted(self.previous.records.items(), key=lambda item: not item[1].present))
        return _match_by_signatures(stored, baseline.records, [*signatures, lambda record: record.key])


def _match_by_signatures(
    stored: Mapping[str, StoredRecord], candidates: Mapping[str, StoredRecord], signatures: list[_Signature]
) -> dict[str, StoredRecord]:
    """Return the candidate of each stored key that has one. Earlier `signatures` take precedence."""
    matches: dict[str, StoredRecord] = {}
    unmatched = dict(candidates)
    for signature in signatures:
        if not unmatched or len(matches) == len(stored):
            break
        groups: dict[Hashable, list[StoredRecord]] = {}
        for candidate in reversed(unmatched.values()):
            if (value := signature(candidate)) is not None:
                groups.setdefault(value, []).append(candidate)
        for key, record in stored.items():
            if key not in matches and (group := groups.get(signature(record))):
                matches[key] = unmatched.pop(group.pop().key)
    return matches


def _encode_values(record: StoredRecord, names: Collection[str]) -> bytes | None:
    """Return the values of the fields `names` in a hashable form, or None if all are null."""
    values = [record.fields.get(name) for name in names]
    return json.encode(values, order="sorted") if any(value is not None for value in values) else None


def _collect_field_names(records: Iterable[StoredRecord]) -> set[str]:
    names: set[str] = set()
    for record in records:
        names.update(name for name in record.fields.keys() - names if has_value(record.fields, name))
    return names - {DETAILS_ERROR}
