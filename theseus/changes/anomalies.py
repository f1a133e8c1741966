"""Detects truncated and garbled pages, whose events must wait until a later check confirms them."""

from msgspec import json

from theseus.changes.keyed_records import KeyedRecords, drop_blank_records
from theseus.changes.observation import PageExpectation
from theseus.changes.parsed_page import ParsedPage
from theseus.changes.previous_records import PreviousRecords
from theseus.changes.rules import ChangeRules
from theseus.changes.state import PageState, hash_settings

MIN_RECORDS_FOR_SHRINKAGE = 10
STREAK_TO_FAIL = 3
"""At this many consecutive anomalies the check counts as failed, so that the user is alerted."""
STREAK_TO_ACCEPT = 10
"""At this many, the site is assumed to have changed permanently."""


class AnomalyDetector:
    def __init__(self, observed: KeyedRecords, previous: PreviousRecords, rules: ChangeRules) -> None:
        self._observed, self._previous, self._rules = observed, previous, rules
        state, count = previous.state, len(observed.records)
        self.has_shrunk = state.record_count >= MIN_RECORDS_FOR_SHRINKAGE and count < state.record_count / 2
        self.reason = f"it found {count:,} records after {state.record_count:,}" if self.has_shrunk else ""
        self.suspect_keys: set[str] = set()
        """Keys of records whose fields may be truncated or garbled."""
        self._truncation_points: list[object] = []
        pages = [] if previous.is_baseline else observed.pages
        anomalies = [anomaly for page in pages if (anomaly := self._inspect_page(page))]
        self.streak = state.anomaly_streak + 1 if anomalies else 0
        self.anomaly_hash = hash_settings(anomalies, self._truncation_points) if anomalies else 0
        # Two truncations rarely fall at the same offset, so a page that ends as it did last time is complete.
        self.has_anomaly = (
            bool(anomalies) and self.anomaly_hash != state.anomaly_hash and self.streak < STREAK_TO_ACCEPT
        )
        if self.has_anomaly:
            self.reason = anomalies[0]
        else:
            self.suspect_keys.clear()
            self.streak = self.anomaly_hash = 0

    @property
    def failure_cause(self) -> str | None:
        if self.streak < STREAK_TO_FAIL:
            return None
        return f"{self.reason} at {self.streak} checks in a row, each time in another way"

    def build_expectation(self, page: ParsedPage) -> PageExpectation:
        """Return what the next check should expect of `page`: as it is now, unless there is an anomaly."""
        record_count = len(drop_blank_records(page.result.records, self._rules))
        reference = self._get_reference(page) if self.has_anomaly else None
        if reference is None:
            return PageExpectation(page.result.has_end_marker, page.result.encoding, record_count)
        if reference.id == page.id:
            record_count = reference.record_count
        return PageExpectation(reference.has_end_marker, reference.encoding, record_count)

    def _get_reference(self, page: ParsedPage) -> PageState | None:
        """Return the previous state of `page`. A chained page at a new URL is compared with the first."""
        states = self._previous.pages
        is_chained = page.number > 1 or len(self._observed.pages) == 1 or page.result.next_url is not None
        return states.get(page.id) or (next(iter(states.values()), None) if is_chained else None)

    def _inspect_page(self, page: ParsedPage) -> str | None:
        """Return a description of the anomaly of `page`, if it has one, and mark its suspect keys."""
        result, reference = page.result, self._get_reference(page)
        if reference is None:
            return None
        records = drop_blank_records(result.records, self._rules)
        if records and reference.encoding != result.encoding and self._had_non_ascii_text():
            self.suspect_keys.update(self._list_keys(page))
            return f"the page's encoding went from {reference.encoding} to {result.encoding}"
        if reference.has_end_marker and not result.has_end_marker:
            self.suspect_keys.update(self._list_keys(page)[-1:])
            self._truncation_points.append((page.tail_hash, records[-1:]))
            return "the page lacks its closing tag"
        if reference.id == page.id and reference.record_count and not records:
            if not page.is_start:
                return "a later page has lost all its records"
            if sum(other.is_start for other in self._observed.pages) > 1:
                return "one of the start pages has lost all its records"
        return None

    def _had_non_ascii_text(self) -> bool:
        return not all(json.encode(record.fields).isascii() for record in self._previous.records.values())

    def _list_keys(self, page: ParsedPage) -> list[str]:
        """Return the keys that came from `page`, or all keys if a step has rebuilt its rows."""
        keys = self._observed.keys_by_page_id.get(page.id)
        return keys if keys is not None else list(self._observed.records) if page.result.records else []
