"""Gives the first check of an imported agent the other monitor's last text to compare with."""

from functools import partial

from msgspec import to_builtins

from theseus.changes.observation import Observation
from theseus.changes.parsed_page import list_pages
from theseus.changes.previous_records import RebasedState
from theseus.changes.rules import ChangeRules
from theseus.changes.state import EXTRACTION_VERSION, ComparisonState, RecordState
from theseus.documents.document import EXTRACTED_TEXT_CONTENT_TYPE
from theseus.operators.page_source import PageSource
from theseus.runner.stored_check import StoredCheck
from theseus.store.model import StoredRecord
lazy from theseus.changes.imported_text import align_imported_text

_UNSTORED_VERSION_HASH = 1
"""Matches no page version, so that the texts are compared as plain lines."""


async def load_imported_baseline(
    stored: StoredCheck, page_source: PageSource, observation: Observation, rules: ChangeRules
) -> RebasedState | None:
    """Return the imported text as a previous state, or None if there is none or the page still has it."""
    if stored.shared.writer is None:
        return None  # A dry run must not create the store.
    pages = list_pages(observation.rows.provenance)
    if len(stored.agent.start_urls) > 1 or len(pages) != 1 or len(observation.rows) != 1:
        return None
    [page], text = pages, observation.mask.redact(observation.rows[0].get("text"))
    if not (page.result.kind == "text" and page.wrapper and isinstance(text, str)):
        return None
    imported = await stored.shared.threads.call(_load_imported_text, stored)
    if imported is None or (document := page_source.get_changed_document(page)) is None:
        return None
    imported_at, imported_text = imported
    old_text = await page_source.bounded_caller.call(
        partial(align_imported_text, imported_text, text, document, page.wrapper), len(document.body)
    )
    if old_text == text:
        return None
    fields = {"text": old_text}
    record = StoredRecord(
        key=page.key,
        fields=fields,
        matches_filter=rules.where is None or rules.where(fields),
        notes=to_builtins(RecordState(version_hash=_UNSTORED_VERSION_HASH)),
        first_seen=imported_at,
        last_changed=imported_at,
    )
    comparison = ComparisonState(
        observation.config_hashes, kind="text", record_count=1, extraction_version=EXTRACTION_VERSION
    )
    return RebasedState({page.key: record}, comparison, rewritten_keys=[page.key])


def _load_imported_text(stored: StoredCheck) -> tuple[float, str] | None:
    """Return the time and text of the start page's newest version, if that was imported."""
    versions = stored.shared.store.versions
    for version in versions.list_page(stored.agent.name, stored.start.url, limit=1, newest_first=True):
        if version.content_type == EXTRACTED_TEXT_CONTENT_TYPE:
            return version.at, versions.load_bodies([version.id]).get(version.id, b"").decode()
    return None
