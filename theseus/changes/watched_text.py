"""Compares a record that is the text of a page."""

from msgspec.structs import replace

from theseus.changes.error_pages import describe_error_page, find_stand_in_line
from theseus.changes.observation import Observation
from theseus.changes.parsed_page import ParsedPage
from theseus.changes.rules import ChangeRules
from theseus.changes.state import RecordState, get_record_state
from theseus.changes.text_change import NoiseRules, TextChange
from theseus.store.model import StoredRecord
lazy from theseus.changes.text_comparison import compare_text

STAND_IN_ACCEPTANCE_SECONDS = 86_400
"""A page without error wording that has stood in for the content this long is the new content."""


def may_text_differ(old: StoredRecord, text: str, page: ParsedPage) -> bool:
    return old.fields.get("text") != text or get_record_state(old).observed_hash != page.result.observed_hash


def detect_stand_in(
    old: StoredRecord, text: str, page: ParsedPage, rules: ChangeRules, now: float
) -> tuple[str, RecordState] | None:
    """If `page` stands in for the stored text, return the cause of failure and the record's next state."""
    is_whole_page = not (page.wrapper and (page.wrapper.select or page.wrapper.filters))
    stand_in = find_stand_in_line(old.fields.get("text") or "", text, is_whole_page=is_whole_page)
    if stand_in is None:
        return None
    (line, is_error), state = stand_in, get_record_state(old)
    since = now if state.stand_in_since is None else state.stand_in_since
    if not is_error and (rules.allow_empty is True or now - since >= STAND_IN_ACCEPTANCE_SECONDS):
        return None
    return describe_error_page(line), replace(state, stand_in_since=since)


def compare_watched_text(
    old: StoredRecord, text: str, page: ParsedPage, observation: Observation, rules: ChangeRules
) -> TextChange | None:
    """Return the change that a reader of `page` would notice, if there is one."""
    state, versions = get_record_state(old), observation.text_versions.get(page.key)
    is_filtered = rules.noise_filter
    if is_filtered is None:
        is_filtered = not (page.wrapper and page.wrapper.select)
    noise = NoiseRules(rules.always_report) if is_filtered else None
    old_text = old.fields.get("text") or ""
    change = compare_text(old_text, text, versions, noise, state.noise_history, observation.time)
    has_old_page = versions is not None and versions.old is not None
    if change is None and not has_old_page and state.observed_hash not in (0, page.result.observed_hash):
        # A link or a mark may have changed, and without the old page nothing can rule that out.
        return TextChange([], history=state.noise_history) if old_text == text else None
    return change
