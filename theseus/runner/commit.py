"""Builds the one commit that ends a check, from its resources and the result of its Changes step."""

from functools import partial

from msgspec import json
from msgspec.structs import replace

from theseus.changes.observation import ChangeSet
from theseus.changes.parsed_page import ParsedPage
from theseus.changes.selector_checks import SelectorMismatchError
from theseus.changes.state import EXTRACTION_VERSION, CheckState, ComparisonState, PageState
from theseus.dataflow import Record
from theseus.documents.limits import ResourceLimitError
from theseus.operators.changes import ComparisonResult
from theseus.runner.check import Check
from theseus.store.model import Commit, EventKind, StartUrlState, StoredEvent
lazy from theseus.delivery.model_review import review_events
lazy from theseus.inference import propose_repair

FAILURES_TO_ALERT = 2
LOGIN_STATE_BLOB = "session"


async def build_commit(check: Check, comparison: ComparisonResult | None) -> Commit | None:
    """Return what a check whose plan has finished must write, or None if there is nothing.

    `comparison` is None if no Changes step fired.
    """
    stored, transaction, page_source = check.stored, check.transaction, check.page_source
    change_set = (
        comparison.change_set if comparison and isinstance(comparison.change_set, ChangeSet) else None
    )
    degraded_pages = [*page_source.degraded_pages, *(change_set.degraded_pages if change_set else ())]
    repair = await _propose_repair(check, degraded_pages)
    for page in degraded_pages:
        _evict_page(check, page)
    commit = Commit(
        stored.agent_id,
        stored.start,
        stored.start_time,
        table_writes=transaction.table_writes,
        messages=transaction.messages,
        state_blobs=transaction.state_blobs,
        segments=transaction.segments,
    )
    state = CheckState(
        settings_hash=stored.agent.compiled.settings_hash,
        pages=_list_page_states(check, change_set),
        next_due_at=change_set.next_due_at if change_set else stored.state.next_due_at,
        should_prefetch=_should_prefetch(check),
        observation_hash=comparison.observation_hash if comparison else stored.state.observation_hash,
        extraction_version=EXTRACTION_VERSION,
    )
    record_count, cause = stored.start.record_count, check.log.incomplete_cause
    if change_set:
        record_count = change_set.record_count
        cause = change_set.incomplete_cause or cause
        commit.events, config = list(change_set.events), stored.agent.config
        if config.language_model and commit.events:
            await review_events(
                commit.events,
                config.language_model,
                config.alert_when,
                config.summary,
                transaction,
                check.log,
            )
        commit.upserted_records, commit.deleted_keys = change_set.upserted_records, change_set.deleted_keys
    if comparison is None or (change_set and change_set.should_store_pages):
        commit.versions = page_source.take_versions()
    if change_set or page_source.has_changed_page:
        commit.parse_results = await _encode_comparison_state(check, state, change_set)
    blob_names = transaction.used_blob_names.union(stored.state.blob_names)
    if cause is None and (comparison or not stored.agent.compiled.ends_if_unchanged):
        # Every step has run, so a blob that none of them used belongs to a page or a step that is gone.
        commit.state_blobs |= dict.fromkeys(blob_names - transaction.used_blob_names)
        blob_names = transaction.used_blob_names
    state.blob_names = sorted(blob_names)
    commit.source = StartUrlState(
        url=stored.start.url,
        run_number=stored.start.run_number,
        state=_encode_state(check, state),
        record_count=record_count,
        failure_count=stored.start.failure_count + 1 if cause else 0,
        cause=cause and transaction.secrets.redact(cause),
    )
    return _finish_commit(check, commit, repair)


async def build_failure_commit(check: Check, error: BaseException, cause: str) -> Commit | None:
    """Return the commit of a failed check, which changes no record and keeps the last good page states."""
    stored = check.stored
    start = replace(stored.start, failure_count=stored.start.failure_count + 1, cause=cause)
    commit = Commit(stored.agent_id, start, stored.start_time, segments=check.transaction.segments)
    if isinstance(error, SelectorMismatchError) and error.state:
        commit.parse_results = _encode_state(check, error.state)
    elif check.page_source.is_start_page_absent:
        state = (await stored.load_previous_state()).comparison
        if state.config_hashes is None:
            # A page that does not exist yet is an empty baseline, so its appearance is an event.
            identity = check.transaction.config_hashes.identity
            commit.parse_results = _encode_state(check, replace(state, empty_baseline_identity=identity))
    pages = [
        *check.page_source.degraded_pages,
        *(error.pages if isinstance(error, SelectorMismatchError) else ()),
    ]
    return _finish_commit(check, commit, await _propose_repair(check, pages))


def _evict_page(check: Check, page: ParsedPage) -> None:
    """Keep the last good state of a degraded page, but make the next check parse the page again."""
    page_source, old = check.page_source, check.stored.page_states.get(page.id)
    page_source.versions.pop(page.key, None)
    if state := old or page_source.page_states.get(page.id):
        page_source.page_states[page.id] = replace(
            state, body_hash=0, content_hash=0, text_hash=0, validators=None
        )


def _list_page_states(check: Check, change_set: ChangeSet | None) -> list[PageState]:
    """Return the states of the pages that were read, and of older ones that a later check may request."""
    states = dict(check.page_source.page_states)
    is_complete = not (change_set and (change_set.incomplete_cause or change_set.has_anomaly))
    if check.stored.has_current_settings:
        for state in check.stored.state.pages:
            if state.is_detail or not is_complete:
                states.setdefault(state.id, state)
    if change_set is None:
        return list(states.values())
    degraded_ids = {page.id for page in (*change_set.degraded_pages, *check.page_source.degraded_pages)}
    for page_id in change_set.page_expectations.keys() & check.page_source.page_states.keys() - degraded_ids:
        states[page_id] = replace(states[page_id], **change_set.page_expectations[page_id]._asdict())
    for page_id in change_set.fetched_detail_ids & states.keys():
        states[page_id] = replace(states[page_id], is_detail=True)
    recurring_ids = change_set.recurring_detail_ids
    return [state for state in states.values() if not state.is_detail or state.id in recurring_ids]


def _should_prefetch(check: Check) -> bool:
    """A wrong prefetch turns prefetching off until a check finds all the same pages unchanged."""
    stored, page_source = check.stored, check.page_source
    if page_source.session.has_prefetch_missed:
        return False
    return stored.state.should_prefetch or (
        stored.has_current_settings
        and not page_source.has_changed_page
        and page_source.page_states.keys() == {page.id for page in stored.state.pages if not page.is_detail}
    )


async def _encode_comparison_state(check: Check, state: CheckState, change_set: ChangeSet | None) -> bytes:
    previous = (await check.stored.load_previous_state()).comparison
    available = previous.parse_results | check.page_source.encoded_results
    # If an unchanged page will end the next check, its parse result will never be read.
    is_needed = state.next_due_at is not None or not check.stored.agent.compiled.ends_if_unchanged
    results = {page.id: available[page.id] for page in state.pages if is_needed and page.id in available}
    return _encode_state(check, replace(change_set.state if change_set else previous, parse_results=results))


def _encode_state(check: Check, state: CheckState | ComparisonState) -> bytes:
    return check.stored.agent.mask.replace_with_markers(json.encode(state))


def _finish_commit(check: Check, commit: Commit, repair: Record) -> Commit | None:
    """Add health events, routes and the login state to `commit`. Return None if it would change nothing."""
    old, new = check.stored.start, commit.source
    if new.failure_count == FAILURES_TO_ALERT:
        record = {"cause": new.cause, **repair}
        commit.events.append(_build_health_event(check, "failing", record))
    elif not new.failure_count and old.failure_count >= FAILURES_TO_ALERT:
        commit.events.insert(0, _build_health_event(check, "recovered", {"cause": old.cause}))
    login_state = check.page_source.session.login_state
    if login_state is not None and login_state != check.login_state:
        commit.state_blobs[LOGIN_STATE_BLOB] = login_state
    if commit.events:
        commit.routes = check.transaction.routes
    writes = (
        commit.upserted_records,
        commit.deleted_keys,
        commit.events,
        commit.messages,
        commit.table_writes,
        commit.state_blobs,
        commit.segments,
        commit.parse_results,
    )
    return commit if new != old or any(writes) else None


def _build_health_event(check: Check, kind: EventKind, record: Record) -> StoredEvent:
    stored, url = check.stored, check.stored.start.url
    return StoredEvent(
        agent=stored.agent.name,
        event=kind,
        key=url,
        url=url,
        record=record,
        previous=None,
        at=stored.start_time,
    )


async def _propose_repair(check: Check, pages: list[ParsedPage]) -> Record:
    """If this failure will be reported, return new selectors for the first of `pages` under "repair"."""
    stored = check.stored
    if not pages or stored.start.failure_count + 1 != FAILURES_TO_ALERT:
        return {}
    wrapper, document = pages[0].wrapper, check.page_source.get_changed_document(pages[0])
    if wrapper is None or document is None:
        return {}
    records = (await stored.load_previous_state()).records.values()
    examples = [record.fields for record in records if record.present]
    try:
        propose = partial(propose_repair, wrapper, examples, document)
        proposal = await check.page_source.bounded_caller.call(propose, len(document.body))
    except ResourceLimitError:
        return {}
    return {"repair": proposal.settings} if proposal else {}
