"""`detect_changes`: one comparison from start to end, with no I/O."""

from collections import Counter

from msgspec.structs import replace

from theseus.changes.anomalies import AnomalyDetector
from theseus.changes.comparison import RecordComparison
from theseus.changes.degradation import (
    MIN_RECORDS_FOR_STATISTICS,
    describe_lost_field,
    find_lost_fields,
    inspect_extraction,
)
from theseus.changes.details import DetailPolicy
from theseus.changes.duplicates import get_public_key
from theseus.changes.fields import DETAILS_ERROR, has_value
from theseus.changes.keyed_records import KeyedRecords
from theseus.changes.masked_conditions import reveal_for_conditions
from theseus.changes.observation import ChangeSet, Observation
from theseus.changes.parsed_page import ParsedPage
from theseus.changes.previous_records import PreviousRecords
from theseus.changes.rules import ChangeRules
from theseus.changes.selector_checks import (
    NoRecordsError,
    SelectorMismatchError,
    list_empty_field_warnings,
    require_records,
)
from theseus.changes.state import EXTRACTION_VERSION, ComparisonState, PreviousState, get_record_state
from theseus.dataflow import Gap
from theseus.errors import TheseusError
from theseus.formatting import format_count
from theseus.store.model import StoredRecord


def detect_changes(previous_state: PreviousState, observation: Observation, rules: ChangeRules) -> ChangeSet:
    """Compare `observation` with `previous_state`. No argument is modified.

    Raises SelectorMismatchError if the pages no longer hold what is watched, and TheseusError if the
    observation is incomplete and has no records.
    """
    rules = reveal_for_conditions(rules, observation.mask)
    observed = KeyedRecords(observation.rows, rules, observation.mask)
    previous = PreviousRecords(previous_state, observation.config_hashes, rules.where)
    gaps = list_failure_gaps(observation, rules)
    if gaps and not observed.records:
        raise TheseusError(_describe_gap(gaps[0], has_pages=bool(observed.pages)))
    try:
        comparison = _compare(previous, observed, observation, rules, is_complete=not gaps)
    except SelectorMismatchError as error:
        error.pages = observed.pages
        if isinstance(error, NoRecordsError) and previous.is_baseline:
            identity = observation.config_hashes.identity
            error.state = replace(previous_state.comparison, empty_baseline_identity=identity)
        raise
    return _build_change_set(comparison, gaps)


def list_failure_gaps(observation: Observation, rules: ChangeRules) -> list[Gap]:
    """Return the gaps that make `observation` incomplete. The limit of a window is not one of them."""
    return [gap for gap in observation.rows.gaps if not (gap.limit and rules.window)]


def _compare(
    previous: PreviousRecords,
    observed: KeyedRecords,
    observation: Observation,
    rules: ChangeRules,
    *,
    is_complete: bool,
) -> RecordComparison:
    require_records(observed, previous.state.kind, rules)
    previous.detect_pagination_repair(observed)
    is_at_limit = any(gap.limit for gap in observation.rows.gaps)
    is_window = rules.window is True or (rules.window == "at_limit" and is_at_limit) or observed.is_feed
    details = rules.detail_pages
    observed.match_duplicates(previous.records, is_window=is_window)
    degradation = inspect_extraction(observed, previous, observation, rules, is_window=is_window)
    comparison = RecordComparison(
        observation=observation,
        rules=rules,
        previous=previous,
        observed=observed,
        anomalies=AnomalyDetector(observed, previous, rules),
        detail_policy=DetailPolicy(details, rules.where, observation.config_hashes.details)
        if details
        else None,
        degradation=degradation,
        is_complete=is_complete and not degradation.causes,
        is_window=is_window,
        baseline_keys=_find_baseline_keys(previous, observed),
    )
    comparison.compare_records()
    _require_detail_fields(comparison)
    return comparison


def _find_baseline_keys(previous: PreviousRecords, observed: KeyedRecords) -> set[str]:
    """Return the keys on pages that an incomplete baseline, or one with other pagination, never reached."""
    covered_count = previous.state.baseline_page_count
    if covered_count is None and previous.is_pagination_edited:
        covered_count = sum(not state.is_detail for state in previous.pages.values())
    if covered_count is None:
        return set()
    start_count = sum(page.is_start for page in observed.pages)

    def is_covered(page: ParsedPage) -> bool:
        # A page of a chain is identified by its number, since its URL may hold a cursor.
        is_numbered = page.number > 1 or (page.is_start and start_count == 1)
        return page.id in previous.pages or (is_numbered and page.number <= covered_count)

    uncovered = (page for page in observed.pages if not is_covered(page))
    return {key for page in uncovered for key in observed.keys_by_page_id.get(page.id, ())}


def _require_detail_fields(comparison: RecordComparison) -> None:
    """Fail on a redesigned detail page, which would otherwise report every record as changed."""
    policy, stored = comparison.detail_policy, comparison.previous.records
    if policy is None:
        return
    observation, pages, old_records = comparison.observation, [], []
    for key, listing in comparison.observed.records.items():
        page = observation.find_details(get_public_key(key), listing) if observation.details else None
        old = stored.get(key)
        if isinstance(page, ParsedPage) and old and get_record_state(old).details_hash == policy.config_hash:
            pages.append(page)
            old_records.append({name: old.fields.get(name) for name in policy.pages.field_names})
    records = [next(iter(page.result.records), {}) for page in pages]
    if len(records) < MIN_RECORDS_FOR_STATISTICS and not any(
        has_value(record, name) for record in records for name in record
    ):
        return  # DetailPolicy retries a blank page.
    if lost_fields := find_lost_fields(records, old_records, (), comparison.rules, pages=pages):
        raise SelectorMismatchError(describe_lost_field(lost_fields[0], len(records)))


def _build_change_set(comparison: RecordComparison, gaps: list[Gap]) -> ChangeSet:
    previous, anomalies, policy = comparison.previous, comparison.anomalies, comparison.detail_policy
    current = comparison.list_current_records()
    causes = [_describe_gap(gap, has_pages=True) for gap in gaps]
    causes += comparison.degradation.causes
    causes += [f'"where" needs a detail page: {cause}' for cause in comparison.filter_errors]
    causes += filter(None, [anomalies.failure_cause])
    details = [result for results in comparison.observation.details.values() for _, result in results]
    recurring = current if policy and policy.pages.interval else []
    return ChangeSet(
        events=comparison.events,
        upserted_records=list(comparison.upserted_records.values()),
        deleted_keys=comparison.deleted_keys,
        state=_build_next_state(comparison, has_gaps=bool(gaps)),
        record_count=sum(record.matches_filter for record in current),
        is_baseline=previous.is_baseline,
        incomplete_cause=f"incomplete: {causes[0]}" if causes else None,
        has_anomaly=anomalies.has_anomaly,
        next_due_at=_compute_next_due_time(comparison, current),
        page_expectations={page.id: anomalies.build_expectation(page) for page in comparison.observed.pages},
        fetched_detail_ids={page.id for page in details if isinstance(page, ParsedPage)},
        recurring_detail_ids={get_record_state(record).details_page_id for record in recurring},
        degraded_pages=comparison.degradation.pages,
        should_store_pages=bool(
            previous.is_baseline
            or comparison.events
            or comparison.unconfirmed_events
            or previous.state.unconfirmed_events
            or comparison.baseline_keys
        ),
        warnings=comparison.observation.mask.redact(_list_warnings(comparison, current)),
    )


def _describe_gap(gap: Gap, *, has_pages: bool) -> str:
    """The URL is left out when no page was read, since it is then the start URL."""
    if gap.limit:
        return f"{gap.cause}. Raise the limit (max_pages) to read more"
    return f"{gap.url}: {gap.cause}" if gap.url and has_pages else gap.cause


def _build_next_state(comparison: RecordComparison, *, has_gaps: bool) -> ComparisonState:
    previous, anomalies, observed = comparison.previous, comparison.anomalies, comparison.observed
    hashes, old = comparison.observation.config_hashes, previous.state
    page_count = None
    if has_gaps and (
        previous.is_baseline or previous.is_pagination_edited or old.baseline_page_count is not None
    ):
        page_count = max(old.baseline_page_count or 0, len(observed.pages))
    if has_gaps and previous.is_pagination_edited and old.config_hashes:
        hashes = replace(hashes, pagination=old.config_hashes.pagination)
    return ComparisonState(
        config_hashes=hashes,
        baseline_page_count=page_count,
        kind=observed.kind if observed.records else old.kind,
        record_count=old.record_count
        if has_gaps or comparison.degradation.causes or anomalies.has_anomaly
        else len(observed.records),
        unconfirmed_events=comparison.unconfirmed_events,
        anomaly_streak=anomalies.streak,
        anomaly_hash=anomalies.anomaly_hash,
        extraction_version=EXTRACTION_VERSION,
        unreadable_key_count=observed.unreadable_key_count
        if comparison.is_complete
        else old.unreadable_key_count,
    )


def _compute_next_due_time(comparison: RecordComparison, current: list[StoredRecord]) -> float | None:
    if comparison.unconfirmed_events or comparison.anomalies.has_anomaly or not comparison.is_complete:
        return 0.0
    policy = comparison.detail_policy
    if policy is None:
        return None
    candidates = (record for record in current if policy.could_match(record.fields))
    due_times = (policy.get_due_time(get_record_state(record)) for record in candidates)
    return min((time for time in due_times if time is not None), default=None)


def _list_warnings(comparison: RecordComparison, current: list[StoredRecord]) -> list[str]:
    previous, details = comparison.previous, comparison.rules.detail_pages
    warnings = [*filter(None, [previous.warning]), *comparison.observed.list_warnings()]
    if previous.is_baseline:
        names = [*comparison.observation.config_hashes.fields, *(details.field_names if details else ())]
        extracted = [record.fields for record in current if record.matches_filter or not details]
        optional_names = comparison.rules.allow_empty
        if not isinstance(optional_names, bool):
            names = [name for name in names if name not in optional_names]
        warnings += list_empty_field_warnings(names, extracted)
    if errors := [record.fields[DETAILS_ERROR] for record in current if DETAILS_ERROR in record.fields]:
        count = format_count(len(errors), "detail page")
        warnings.append(f"{count} failed and will be tried again: {errors[0]}.")
    if comparison.unconfirmed_events:
        counts = Counter(kind for kind, _ in comparison.unconfirmed_events.values())
        events = ", ".join(f"{count:,} {kind}" for kind, count in counts.items())
        reason = comparison.anomalies.reason or ("the text shrank" if comparison.rules.confirm == 1 else "")
        warnings.append(f"Waiting for another check to confirm {events}{f': {reason}' if reason else ''}.")
    return warnings
