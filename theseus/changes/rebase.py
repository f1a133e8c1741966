"""Rewrites the previous state as if the current extraction rules had been in force at the last check.

The old values come from the stored pages, read under the current rules. Where those rules find nothing
there, as after a repair, they come from the stored records. What neither has gets a new baseline.
"""

import dataclasses
from collections.abc import Set

from msgspec import to_builtins
from msgspec.structs import replace

from theseus.changes.duplicates import get_public_key
from theseus.changes.field_sources import MIN_RECORDS_FOR_CONSENSUS, FieldSources
from theseus.changes.fields import DETAILS_ERROR
from theseus.changes.previous_records import RebasedState
from theseus.changes.record_matching import RecordSets
from theseus.changes.rule_change import get_base_name
from theseus.changes.state import EXTRACTION_VERSION, ComparisonState, PreviousState, get_record_state
from theseus.conditions import ConditionError
from theseus.documents.values import RAW_SUFFIX
from theseus.store.model import Fields, StoredRecord


def rebase_state(sets: RecordSets) -> PreviousState:
    """Return the rebased state, or `sets.previous` itself if only a new baseline is possible."""
    if not _is_replay_plausible(sets):
        sets = dataclasses.replace(sets, replayed=None, confirmed=None)
    if not sets.replayed and sets.change.is_selection_edited and not _can_compare_with_records(sets):
        return sets.previous
    stored, sources = sets.previous.records, FieldSources(sets)
    counterparts = sets.replayed_matches if sets.replayed else sets.live_matches
    used_keys = {record.key for record in counterparts.values()}
    records, new_keys = {}, {}
    for key, old in stored.items():
        new_key = counterparts[key].key if key in counterparts else _choose_key(sets, old, used_keys)
        if new_key is not None:
            used_keys.add(new_key)
            new_keys[key], records[new_key] = (
                new_key,
                replace(_rebase_record(sets, sources, old), key=new_key),
            )
    records |= {record.key: record for record in _list_newly_observed(sets, records.keys())}
    return RebasedState(
        records,
        _build_comparison_state(sets, new_keys, sum(record.present for record in records.values())),
        sets.previous.pages,
        obsolete_keys=[key for key in stored if key not in records],
        rewritten_keys=[key for key, record in records.items() if record != stored.get(key)],
        warning=_describe_outcome(sets, sources),
    )


def _is_replay_plausible(sets: RecordSets) -> bool:
    """Repaired selectors may match something else on the old page, or nothing under `allow_empty`."""
    if not (sets.replayed and sets.change.is_selection_edited and sets.live_matches):
        return True
    if sets.replayed.records:
        return not (sets.was_failing and sets.replayed.records.keys().isdisjoint(sets.live.records))
    return any(page.record_count for page in sets.replayed.change_set.page_expectations.values())


def _can_compare_with_records(sets: RecordSets) -> bool:
    if sets.stored_field_names.isdisjoint(sets.live.field_names):
        return False
    if sets.live_matches:
        return True
    # No item is left. The site is the cause if its old page did not suit the new selectors.
    has_key_fields = sets.stored_field_names.issuperset(sets.rules.key_fields)
    return has_key_fields and (sets.has_old_pages or len(sets.previous.records) < MIN_RECORDS_FOR_CONSENSUS)


def _choose_key(sets: RecordSets, old: StoredRecord, used_keys: Set[str]) -> str | None:
    """Return the key of a record without a counterpart, or None if the current rules exclude it."""
    replayed, live_record = sets.replayed, sets.live_matches.get(old.key)
    if (
        replayed
        and replayed.covers_last_check
        and (replayed.is_exact or live_record is None)
        and sets.change.affects_all_fields
        and old.present
        and old.key not in sets.previous.comparison.unconfirmed_events
    ):
        return None
    keys = [live_record.key] if live_record else []
    if sets.change.affects_all_fields and sets.stored_field_names.issuperset(sets.rules.key_fields):
        keys.append(sets.compute_key(old) or old.key)
    return next((key for key in (*keys, old.key) if key not in used_keys), None)


def _list_newly_observed(sets: RecordSets, known_keys: Set[str]) -> list[StoredRecord]:
    """Return the records that were on the old pages, but that the old rules left out."""
    replayed, live, stored = sets.replayed, sets.live.records, sets.previous.records
    if replayed is None:
        if not sets.change.is_upgrade or sets.previous.duplicate_keys:
            return []
        # The first release kept only one of the records that share a key.
        return [live[key] for key in live if key not in known_keys and get_public_key(key) in known_keys]
    if not sets.change.affects_all_fields:
        return []
    pending = sets.previous.comparison.unconfirmed_events
    has_rekeyed_pending = any(key not in stored and key not in replayed.records for key in pending)
    earlier = sets.confirmed.records if sets.confirmed and has_rekeyed_pending else replayed.records
    return [
        replace(
            record, fields={name: value for name, value in record.fields.items() if name != DETAILS_ERROR}
        )
        for key, record in replayed.records.items()
        if key not in known_keys
        and key not in pending
        and key in earlier
        and (replayed.is_exact or key in live)
    ]


def _rebase_record(sets: RecordSets, sources: FieldSources, old: StoredRecord) -> StoredRecord:
    change, state, fields = sets.change, get_record_state(old), old.fields
    stale_names = sources.baseline_names
    if replayed := sets.reference_records.get(old.key):
        fields, replayed_state = sources.merge_fields(old, replayed), get_record_state(replayed)
        state = replace(
            state, observed_hash=replayed_state.observed_hash, version_hash=replayed_state.version_hash
        )
        if state.details_hash != replayed_state.details_hash == change.new.details:
            state = replace(state, details_hash=change.new.details, details_read_at=None)
    else:
        stale_names = stale_names.union(sources.incomparable_names, state.stale_fields)
        if change.is_selection_edited:
            state = replace(state, observed_hash=0)  # It covers what the old selectors observed.
    if stale_names and (live_record := sets.live_matches.get(old.key)):
        # Their baseline is the live value, so that an event of another field shows no difference in them.
        names = {name for name in fields | live_record.fields if get_base_name(name) in stale_names}
        names |= stale_names
        fields = {name: value for name, value in fields.items() if name not in names}
        fields |= {name: value for name, value in live_record.fields.items() if name in names}
    state = replace(
        state,
        stale_fields=sorted({*stale_names, *(get_base_name(name) + RAW_SUFFIX for name in stale_names)}),
        last_values={
            name: value
            for name, value in state.last_values.items()
            if name in sources.repaired_names or not change.is_field_edited(name)
        },
    )
    matches_filter = None if state.is_event_pending else _evaluate_filter(sets, fields)
    return replace(
        old,
        fields=fields,
        matches_filter=old.matches_filter if matches_filter is None else matches_filter,
        notes=to_builtins(state),
    )


def _evaluate_filter(sets: RecordSets, fields: Fields) -> bool | None:
    """Return whether `fields` pass `where`, or None if only the next extraction can decide."""
    where = sets.rules.where
    if where and DETAILS_ERROR in fields and not where.fields.isdisjoint(sets.detail_field_names):
        return None
    try:
        return where is None or where(fields)
    except ConditionError:
        return None  # The same edit may have given the field its type.


def _build_comparison_state(sets: RecordSets, new_keys: dict[str, str], record_count: int) -> ComparisonState:
    old, stored = sets.previous.comparison, sets.previous.records
    replayed = sets.replayed.change_set.state if sets.replayed else ComparisonState()
    return replace(
        old,
        config_hashes=replace(sets.change.new, pagination=sets.change.old.pagination),
        kind=replayed.kind or old.kind,
        record_count=record_count,
        unconfirmed_events={
            new_keys.get(key, key): entry
            for key, entry in old.unconfirmed_events.items()
            if key in new_keys or key not in stored
        },
        unreadable_key_count=replayed.unreadable_key_count,
        extraction_version=EXTRACTION_VERSION,
    )


def _describe_outcome(sets: RecordSets, sources: FieldSources) -> str | None:
    if not (edits := sets.change.list_edits()):
        return None
    source = "pages" if sets.replayed else "records"
    text = f"Edited: {', '.join(edits)}. Compared with the stored {source} under the new settings."
    names = sorted(sources.baseline_names & sets.live.field_names)
    quoted_names = ", ".join(f'"{name}"' for name in names if name == get_base_name(name))
    return f"{text} New baseline for {quoted_names}." if quoted_names else text
