"""The input and the output of change detection."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from theseus.changes.details import DetailResult
from theseus.changes.parsed_page import ParsedPage
from theseus.changes.state import ComparisonState, ConfigHashes
from theseus.changes.text_change import TextVersions
from theseus.config.secrets import SecretMask
from theseus.dataflow import Relation
from theseus.documents import Document
from theseus.store.model import Fields, StoredEvent, StoredRecord


@dataclass(kw_only=True, slots=True)
class Observation:
    """What one check of one start URL saw."""

    agent: str
    url: str
    time: float
    rows: Relation[Any]
    """The records, with their gaps and the pages that they came from."""
    config_hashes: ConfigHashes
    """The settings that `rows` were extracted with."""
    mask: SecretMask
    details: Mapping[str, list[tuple[Fields, DetailResult]]] = field(default_factory=dict)
    """The detail pages that this check fetched, by record key, each with its listing fields."""
    text_versions: Mapping[str, TextVersions] = field(default_factory=dict)
    """By page key: the old and the new page of each text that may have changed."""
    documents: Collection[Document] = ()
    """The changed pages of a small listing, as evidence of whether an empty field is a broken selector."""

    def find_details(self, key: str, listing: Fields) -> DetailResult | None:
        """Return the detail page that was fetched for the record `listing`."""
        results = self.details.get(key, [])
        for fields, result in results:
            if fields == listing:
                return result
        # A step between the page and the comparison may have rebuilt the record.
        return results[0][1] if len(results) == 1 and results[0][0].keys() != listing.keys() else None


class PageExpectation(NamedTuple):
    """What the next check should find on a page that is neither truncated nor garbled."""

    has_end_marker: bool
    encoding: str
    record_count: int


@dataclass(kw_only=True, slots=True)
class ChangeSet:
    """The events of one comparison, and the writes that bring the stored state up to date."""

    events: list[StoredEvent]
    upserted_records: list[StoredRecord]
    deleted_keys: list[str]
    state: ComparisonState
    record_count: int
    """How many current records pass `where`."""
    is_baseline: bool
    incomplete_cause: str | None
    has_anomaly: bool
    """A page looks truncated, so the pages that it did not link to may still exist."""
    next_due_at: float | None
    page_expectations: dict[int, PageExpectation]
    fetched_detail_ids: set[int]
    """The ids of the detail pages that this check read."""
    recurring_detail_ids: set[int]
    """The ids of the detail pages that a later check will read again."""
    degraded_pages: list[ParsedPage]
    """Pages that must be neither cached nor stored, because what is watched could not be read from them."""
    should_store_pages: bool
    """Something watched has changed, so the pages are worth keeping as versions."""
    warnings: list[str]
