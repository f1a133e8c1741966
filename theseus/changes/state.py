"""The state that one check leaves for the next.

These are storage formats. A field keeps its stored name and position, and a new one needs a default.
"""

from functools import cached_property
from typing import Any

from msgspec import Raw, Struct, convert, field, json
from xxhash import xxh3_64_intdigest

from theseus.changes.duplicates import group_duplicate_keys
from theseus.fetch import Request, Validators
from theseus.store.model import StoredRecord

EXTRACTION_VERSION = 1
"""Increase it when a wrapper extracts anything else from the same page than it did in the last release."""


def hash_settings(*parts: Any) -> int:
    """Return a hash of JSON-encodable `parts` that is the same in every process."""
    return xxh3_64_intdigest(json.encode(parts, order="deterministic"))


class ConfigHashes(Struct, frozen=True):
    """Hashes of an agent's settings, grouped by what an edit of each invalidates."""

    identity: int
    """The settings that decide which records exist and their keys: the request, `records`, `key`."""
    fields: dict[str, int] = {}
    where: int = 0
    pagination: int = field(default=0, name="reach")
    details: int = 0


class PageState(Struct, array_like=True, gc=False):
    """What a later check needs to recognize a page as unchanged, or as truncated."""

    id: int
    body_hash: int
    content_hash: int
    """A hash of the parse result, which may stay the same while the body changes."""
    validators: Validators | None
    has_end_marker: bool
    encoding: str
    record_count: int
    prefetch_request: Request | None = None
    """Set for the later pages of a chain."""
    is_detail: bool = False
    tail_hash: int = 0
    text_hash: int = 0
    """For a text watch whose markup keeps changing: `Wrapper.compute_text_hash` of the page."""
    request_hash: int = 0
    version_hash: int = 0
    """A hash of the body that was last offered to the page history."""
    next_url: str | None = None
    verified_at: float = 0.0
    """When the body last came in full, if the page has validators."""
    distrusts_validators: bool = False
    """The server has answered 304 for a page that had changed."""


class CheckState(Struct, array_like=True, gc=False):
    """The small part of the state, which every check loads."""

    settings_hash: int = 0
    """A hash of every setting that `pages` depend on."""
    pages: list[PageState] = []
    next_due_at: float | None = None
    """From this time on there is work even if no page has changed: events to confirm, details to fetch."""
    should_prefetch: bool = True
    blob_names: list[str] = []
    """The names under which steps have saved state."""
    observation_hash: int = 0
    """A hash of the input of the last comparison."""
    extraction_version: int = 0


class ComparisonState(Struct, omit_defaults=True):
    """The large part of the state, loaded with the records when there is something to compare."""

    config_hashes: ConfigHashes | None = field(default=None, name="edition")
    """The settings that the stored records were extracted with. None before the baseline."""
    empty_baseline_identity: int | None = field(default=None, name="found_nothing")
    """`ConfigHashes.identity` of a baseline that had no records, so that later ones are `new`."""
    baseline_page_count: int | None = field(default=None, name="pages_known")
    """How many pages an incomplete baseline has covered. None once it is complete."""
    kind: str = ""
    record_count: int = field(default=0, name="count")
    """How many records the last complete check found, before `where`."""
    unconfirmed_events: dict[str, tuple[str, int]] = field(default_factory=dict, name="waiting")
    """By key: the event kind, and the number of consecutive checks that have seen it."""
    anomaly_streak: int = field(default=0, name="suspect")
    """The number of consecutive checks whose pages looked truncated or garbled."""
    anomaly_hash: int = field(default=0, name="ending")
    """A hash of the last anomaly, to recognize its repetition."""
    parse_results: dict[int, Raw] = field(default_factory=dict, name="readings")
    """The page cache: encoded parse results by page id."""
    extraction_version: int = 0
    unreadable_key_count: int | None = None
    """How many rows had values but no key at the last complete check."""


class RecordState(Struct, omit_defaults=True, frozen=True):
    """The bookkeeping that is stored beside a record."""

    stale_fields: list[str] = field(default_factory=list, name="unread")
    """Fields whose selectors were edited since this record was last seen."""
    details_read_at: float | None = field(default=None, name="details_at")
    """None while the details are due."""
    details_hash: int = field(default=0, name="details_edition")
    details_page_id: int = field(default=0, name="details_page")
    had_blank_details: bool = field(default=False, name="blank")
    """The detail page had lost all its fields at the last attempt."""
    is_event_pending: bool = field(default=False, name="owed")
    """The record was new or changed while `where` could not be evaluated."""
    is_windowed: bool = field(default=False, name="windowed")
    """The record comes from a feed that is compared together with other kinds of page."""
    last_values: dict[str, Any] = {}
    """The last known values of the fields that are now null."""
    observed_hash: int = 0
    """For a text: `ParseResult.observed_hash` when it was last seen."""
    version_hash: int = 0
    """For a text: identifies the page version of its last event, or of its baseline."""
    noise_history: dict[str, Any] = {}
    stand_in_since: float | None = None


EMPTY_RECORD_STATE = RecordState()


def get_record_state(record: StoredRecord | None) -> RecordState:
    return convert(record.notes, RecordState) if record and record.notes else EMPTY_RECORD_STATE


class PreviousState(Struct, frozen=True, dict=True):
    """Everything that the last check of a start URL left for change detection."""

    records: dict[str, StoredRecord] = {}
    comparison: ComparisonState = field(default_factory=ComparisonState)
    pages: dict[int, PageState] = {}

    @cached_property
    def duplicate_keys(self) -> dict[str, list[str]]:
        return group_duplicate_keys(self.records)
