"""Compares observed records with stored ones, key by key."""

from collections.abc import Collection
from dataclasses import dataclass, field

from msgspec import to_builtins
from msgspec.structs import replace

from theseus.changes.anomalies import AnomalyDetector
from theseus.changes.degradation import Degradation
from theseus.changes.details import DetailPolicy
from theseus.changes.duplicates import get_public_key
from theseus.changes.equality import has_changed, is_identical
from theseus.changes.fields import DETAILS_ERROR
from theseus.changes.keyed_records import KeyedRecords
from theseus.changes.observation import Observation
from theseus.changes.parsed_page import ParsedPage
from theseus.changes.previous_records import PreviousRecords
from theseus.changes.rules import ChangeRules, RecordEvent
from theseus.changes.state import EMPTY_RECORD_STATE, RecordState, get_record_state
from theseus.changes.text_change import TextChange
from theseus.changes.watched_text import compare_watched_text, detect_stand_in, may_text_differ
from theseus.documents.companion_fields import list_companion_names
from theseus.store.model import Fields, StoredEvent, StoredRecord


@dataclass(kw_only=True)
class RecordComparison:
    """Accumulates the writes and events of one comparison."""

    observation: Observation
    rules: ChangeRules
    previous: PreviousRecords
    observed: KeyedRecords
    anomalies: AnomalyDetector
    detail_policy: DetailPolicy | None
    degradation: Degradation
    is_complete: bool
    is_window: bool
    baseline_keys: Collection[str]
    """Keys on pages that no baseline has covered yet, which are stored without an event."""

    upserted_records: dict[str, StoredRecord] = field(default_factory=dict)
    deleted_keys: list[str] = field(default_factory=list)
    events: list[StoredEvent] = field(default_factory=list)
    unconfirmed_events: dict[str, tuple[str, int]] = field(default_factory=dict)
    filter_errors: list[str] = field(default_factory=list)
    """For each record, why the details that `where` needs are missing."""

    def compare_records(self) -> None:
        stored, observed = self.previous.records, self.observed.records
        self.upserted_records = {key: stored[key] for key in self.previous.rewritten_keys}
        merged = {key: self._merge_details(key, fields) for key, fields in observed.items()}
        for key in () if self.is_window else self.observed.find_feed_keys() & merged.keys():
            merged[key] = merged[key][0], replace(merged[key][1], is_windowed=True)
        self.is_complete &= not self.filter_errors
        for key, (fields, state) in merged.items():
            old = stored.get(key)
            page = self.observed.page_by_key[key]
            if page and page.result.kind == "text" and "text" in fields:
                self._compare_text(key, fields, state, page)
            elif old is None:
                self._add_record(key, fields, state)
            elif not (old.present and is_identical(old.fields, fields) and state == get_record_state(old)):
                self._update_record(old, fields, state)
        if self.is_complete:
            for key, old in stored.items():
                if key not in observed and old.present:
                    self._remove_record(old)
        else:
            # An incomplete check neither confirms nor clears the events of records that it did not see.
            pending = self.previous.state.unconfirmed_events
            self.unconfirmed_events |= {key: entry for key, entry in pending.items() if key not in observed}
        self.deleted_keys += [key for key in self.previous.obsolete_keys if key not in self.upserted_records]

    def list_current_records(self) -> list[StoredRecord]:
        """Return the present records as they will be after the commit."""
        records = self.previous.records | self.upserted_records
        for key in self.deleted_keys:
            records.pop(key, None)
        return [record for record in records.values() if record.present]

    def _merge_details(self, key: str, listing: Fields) -> tuple[Fields, RecordState]:
        policy, observation = self.detail_policy, self.observation
        old = self.previous.records.get(key)
        if policy is None:
            if old is None or not old.notes:
                return listing, EMPTY_RECORD_STATE
            return listing, replace(get_record_state(old), stale_fields=[], is_windowed=False)
        result = observation.find_details(get_public_key(key), listing)
        fields, state = policy.merge(listing, old, result, now=observation.time, mask=observation.mask)
        if result is None and policy.could_match(listing):
            if policy.get_due_time(state) == 0:  # It was due and not fetched, so it has no detail URL.
                state = replace(state, details_read_at=observation.time, details_hash=policy.config_hash)
        elif (
            result is None
            and old
            and policy.pages.has_listing_changed(listing, old, self.observed.unwatched_fields)
        ):
            state = replace(state, details_read_at=None)
        if DETAILS_ERROR in fields and policy.is_needed_by_where:
            self.filter_errors.append(fields[DETAILS_ERROR])
        return fields, replace(state, stale_fields=[])

    def _compare_text(self, key: str, fields: Fields, state: RecordState, page: ParsedPage) -> None:
        old, text = self.previous.records.get(key), fields["text"]
        state = replace(state, observed_hash=page.result.observed_hash, stand_in_since=None)
        if old is None:
            self._add_record(key, fields, replace(state, version_hash=page.version_hash))
            return
        change = None
        if may_text_differ(old, text, page):
            if stand_in := detect_stand_in(old, text, page, self.rules, self.observation.time):
                cause = stand_in[0] if page.is_start else f"{page.key}: {stand_in[0]}"
                self.degradation.add_cause(cause, [page])
                self.is_complete = False
                self.upserted_records[key] = replace(old, notes=to_builtins(stand_in[1]))
                return
            change = compare_watched_text(old, text, page, self.observation, self.rules)
        if change:
            state = replace(state, version_hash=page.version_hash, noise_history=change.history)
        if change or not (old.present and old.fields == fields and state == get_record_state(old)):
            self._update_record(old, fields, state, text_change=change, ignored_fields={"text"})

    def _evaluate_filter(self, fields: Fields) -> bool | None:
        """Return whether `fields` pass `where`, or None if that depends on details that failed."""
        if self.detail_policy and self.detail_policy.is_needed_by_where and DETAILS_ERROR in fields:
            return None
        return self.rules.where is None or self.rules.where(fields)

    def _add_record(self, key: str, fields: Fields, state: RecordState) -> None:
        is_event = not (self.previous.is_baseline or key in self.baseline_keys)
        if is_event and self._defer_event(key, "new", is_suspect=key in self.anomalies.suspect_keys):
            return
        matches_filter = self._evaluate_filter(fields)
        if is_event and matches_filter is None:
            state = replace(state, is_event_pending=True)
        self.upserted_records[key] = StoredRecord(
            key=key,
            fields=fields,
            matches_filter=bool(matches_filter),
            notes={} if state is EMPTY_RECORD_STATE else to_builtins(state),
            first_seen=self.observation.time,
            last_changed=self.observation.time,
        )
        if is_event and matches_filter is not None:
            self._add_event("new", key, fields, None, matches_filter=matches_filter)

    def _update_record(
        self,
        old: StoredRecord,
        fields: Fields,
        state: RecordState,
        *,
        text_change: TextChange | None = None,
        ignored_fields: Collection[str] = (),
    ) -> None:
        key, old_state = old.key, get_record_state(old)
        # A field that is extracted for the first time, or with new settings, has no value to compare with.
        fresh_fields = set(old_state.stale_fields)
        if self.detail_policy and old_state.details_hash != self.detail_policy.config_hash:
            fresh_fields |= self.detail_policy.pages.owned_fields
        fresh_fields.update(list_companion_names(old_state.stale_fields))
        ignored = fresh_fields.union(self.observed.unwatched_fields, ignored_fields)
        has_changed_fields = has_changed(old.fields, fields, ignored)
        is_changed = has_changed_fields or (
            text_change is not None and "text" not in self.rules.unwatched_fields
        )
        filter_result = self._evaluate_filter(fields)
        matches_filter = old.matches_filter if filter_result is None else filter_result
        kind: RecordEvent | None = "changed" if is_changed else None
        if matches_filter != old.matches_filter and self._is_caused_by_page(
            is_changed, old_state, fresh_fields
        ):
            kind = "new" if matches_filter else "removed"
        if kind == "removed" and not self.is_complete:
            return
        is_suspect = key in self.anomalies.suspect_keys
        if kind and self._defer_event(
            key, kind, is_suspect=is_suspect, has_shrunk=self._has_shrunk(old, fields)
        ):
            return
        if filter_result is None or old_state.is_event_pending:
            is_pending = filter_result is None and (is_changed or old_state.is_event_pending)
            state = replace(state, is_event_pending=is_pending)
        known_values = old_state.last_values | {
            name: value for name, value in old.fields.items() if value is not None
        }
        last_values = {
            name: value
            for name, value in known_values.items()
            if fields.get(name) is None and name not in ignored and not isinstance(value, list | dict)
        }
        if last_values != state.last_values:
            state = replace(state, last_values=last_values)
        self.upserted_records[key] = StoredRecord(
            key=key,
            fields=fields,
            matches_filter=matches_filter,
            notes=to_builtins(state),
            first_seen=old.first_seen,
            last_changed=self.observation.time if kind else old.last_changed,
        )
        if kind:
            previous = None if old_state.is_event_pending and not is_changed and fresh_fields else old.fields
            event = self._add_event(
                kind, key, fields, previous, matches_filter=matches_filter or old.matches_filter
            )
            if text_change:
                event.diff = self.observation.mask.redact(text_change.diff)
                if text_change.suppressed and kind == "changed" and not has_changed_fields:
                    event.suppressed, event.reported = text_change.suppressed, False

    def _is_caused_by_page(self, is_changed: bool, state: RecordState, fresh_fields: set[str]) -> bool:
        """Return whether a new result of `where` comes from the page, not from an added or edited field."""
        where = self.rules.where
        if where is None or state.is_event_pending or where.fields.isdisjoint(fresh_fields):
            return True
        return is_changed and where.fields.isdisjoint(state.stale_fields)

    def _has_shrunk(self, old: StoredRecord, fields: Fields) -> bool:
        return (
            self.observed.kind == "text" and len(fields.get("text", "")) < len(old.fields.get("text", "")) / 2
        )

    def _remove_record(self, old: StoredRecord) -> None:
        anomalies = self.anomalies
        if self.is_window or get_record_state(old).is_windowed:
            if not anomalies.has_anomaly:
                self.upserted_records[old.key] = replace(old, present=False)
            return
        is_silent = self.previous.is_pagination_edited
        if is_silent or not self._defer_event(
            old.key, "removed", is_suspect=anomalies.has_anomaly, has_shrunk=anomalies.has_shrunk
        ):
            self.upserted_records.pop(old.key, None)
            self.deleted_keys.append(old.key)
            if not is_silent:
                self._add_event("removed", old.key, old.fields, old.fields, matches_filter=old.matches_filter)

    def _defer_event(
        self, key: str, kind: RecordEvent, *, is_suspect: bool, has_shrunk: bool = False
    ) -> bool:
        """Count one more observation of an event. Return whether it still needs confirmation."""
        previous_kind, count = self.previous.state.unconfirmed_events.get(key, (kind, 0))
        count = count + 1 if previous_kind == kind else 1
        if not is_suspect and count >= max(self.rules.confirm, 2 if has_shrunk else 1):
            return False
        self.unconfirmed_events[key] = (kind, count)
        return True

    def _add_event(
        self, kind: RecordEvent, key: str, record: Fields, previous: Fields | None, *, matches_filter: bool
    ) -> StoredEvent:
        is_reported = (
            matches_filter and kind in self.rules.alert_on and self._should_alert(key, record, previous)
        )
        event = StoredEvent(
            agent=self.observation.agent,
            event=kind,
            key=get_public_key(key),
            url=self.observation.url,
            record=record,
            previous=previous,
            at=self.observation.time,
            reported=is_reported,
        )
        self.events.append(event)
        return event

    def _should_alert(self, key: str, record: Fields, previous: Fields | None) -> bool:
        condition, policy = self.rules.alert_if, self.detail_policy
        if condition is None:
            return True
        # Without the details that `alert_if` needs, staying silent could lose the alert.
        if policy and DETAILS_ERROR in record and not condition.fields.isdisjoint(policy.pages.field_names):
            return True
        return condition(record, previous, get_record_state(self.previous.records.get(key)).last_values)
