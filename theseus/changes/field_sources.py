"""Decides, after a change of the extraction rules, where the old value of each field comes from."""

from collections.abc import Iterable
from functools import cached_property

from theseus.changes.fields import DETAILS_ERROR, has_value
from theseus.changes.record_matching import RecordSets
from theseus.changes.rule_change import get_base_name, is_companion
from theseus.changes.state import get_record_state
from theseus.store.model import Fields, StoredRecord

MIN_RECORDS_FOR_CONSENSUS = 3
"""If a field differs in every one of this many records, the edit is a likelier cause than the site."""


class FieldSources:
    """An old value comes from the replayed page, or else from the stored record, or else there is none."""

    def __init__(self, sets: RecordSets) -> None:
        self._sets, self._change = sets, sets.change
        self._stored, self._live = sets.previous.records, sets.live

    @cached_property
    def repaired_names(self) -> set[str]:
        """The fields whose current selectors suit the live pages but not the old ones."""
        sets = self._sets
        if sets.replayed is None:
            return set()
        names = sets.stored_field_names & self._live.field_names
        repaired_names = names - sets.replayed.field_names
        triples = [
            (self._stored[key].fields, replayed.fields, sets.live_matches[key].fields)
            for key, replayed in sets.reference_records.items()
            if key in sets.live_matches
        ]
        if len(triples) > 1 or sets.was_failing:
            # After a column was inserted, the new selector finds another column on the old page.
            for name in names - repaired_names:
                stored_count = sum(stored.get(name) == live.get(name) for stored, _, live in triples)
                if stored_count > sum(replayed.get(name) == live.get(name) for _, replayed, live in triples):
                    repaired_names.add(name)
        return repaired_names

    @cached_property
    def baseline_names(self) -> set[str]:
        """The fields that have no old value in any record."""
        sets, live = self._sets, self._live.records.values()
        if sets.replayed is None:
            return self.incomparable_names
        missing_names = self._live.field_names - sets.stored_field_names - sets.replayed.field_names
        # A field that was added during a repair, or for a column that every row has gained.
        added_names = {
            name
            for name in filter(self._change.is_field_edited, missing_names)
            if self.repaired_names
            or (len(live) >= MIN_RECORDS_FOR_CONSENSUS and all(has_value(row.fields, name) for row in live))
        }
        return added_names | set(filter(self._has_changed_type, self.repaired_names))

    @cached_property
    def incomparable_names(self) -> set[str]:
        """The fields for which a stored record cannot replace the old page."""
        change, detail_names = self._change, self._sets.detail_field_names
        stored_names = {name for record in self._stored.values() for name in record.fields}
        has_built_in_fields = self._live.change_set.state.kind in ("feed", "product")
        names = {
            name
            for name in self._live.field_names - stored_names - detail_names
            if change.is_field_edited(name)
            or (change.is_selection_edited and not is_companion(name))
            or (change.is_upgrade and (has_built_in_fields or is_companion(name)))
        }
        for name in stored_names - detail_names:
            if (change.is_selection_edited or change.is_field_edited(name)) and self._is_redefined(name):
                names.add(name)
        if self._sets.replayed:
            names |= change.edited_fields - self.repaired_names
        return names

    def merge_fields(self, stored: StoredRecord, replayed: StoredRecord) -> Fields:
        """Return the old values of one record. Stored ones may be newer than the page's stored version."""
        change, detail_names = self._change, self._sets.detail_field_names
        keeps_details = (
            get_record_state(stored).details_hash == change.new.details
            or get_record_state(replayed).details_hash != change.new.details
        )

        def is_from_stored_record(name: str) -> bool:
            base_name = get_base_name(name)
            if name == DETAILS_ERROR or base_name in self.repaired_names:
                return True
            if name in detail_names:
                return keeps_details and (name in stored.fields or not change.is_upgrade)
            return not (change.affects_all_fields or base_name in change.edited_fields)

        sources = (
            (name, stored.fields if is_from_stored_record(name) else replayed.fields)
            for name in replayed.fields | stored.fields
        )
        return {name: source[name] for name, source in sources if name in source}

    def _is_redefined(self, name: str) -> bool:
        """Return whether the stored field `name` is gone, or now holds something else."""
        sets, live = self._sets, self._live.records.values()
        if self._has_changed_type(name):
            return True
        if live and name not in self._live.field_names and not is_companion(name):
            return self._change.is_field_edited(name) or not any(name in record.fields for record in live)
        pairs = [(self._stored[key].fields, record.fields) for key, record in sets.live_matches.items()]
        return (
            not (sets.has_old_pages or sets.was_failing)
            and len(pairs) >= MIN_RECORDS_FOR_CONSENSUS
            and all(old.get(name) != new.get(name) for old, new in pairs)
        )

    def _has_changed_type(self, name: str) -> bool:
        old_types = _collect_types(self._stored.values(), name)
        live_types = _collect_types(self._live.records.values(), name)
        return bool(old_types and live_types) and old_types.isdisjoint(live_types)


def _collect_types(records: Iterable[StoredRecord], name: str) -> set[type]:
    """Return the JSON types of the values of the field `name`."""
    values = (record.fields[name] for record in records if has_value(record.fields, name))
    return {float if type(value) is int else type(value) for value in values}
