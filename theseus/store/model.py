"""The data types that the store writes and reads. This module must not import SQLAlchemy.

Times are seconds since the epoch. Fields are JSON values. URLs and destinations are stored as written in the
agent file, so they contain `${NAME}` and never the variable's value.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, Literal

from msgspec import Struct

Fields = dict[str, Any]
EventKind = Literal["new", "changed", "removed", "failing", "recovered"]

LOGIN_STATE_NAME = "session"
"""The state blob that holds a start URL's login cookies."""


@lru_cache(maxsize=16)  # All events of one check have the same time.
def format_timestamp(at: float) -> str:
    """Format `at`, in seconds since the epoch, as ISO 8601 in UTC."""
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


class StartUrlState(Struct, frozen=True, gc=False):
    """The stored state of one start URL of an agent: a row of the `sources` table."""

    url: str
    run_number: int = 0
    """The number of commits so far. A commit is applied only if the stored number still equals its own."""
    state: bytes = b""
    """Small encoded state, opaque to the store: HTTP validators, digests and pending confirmations."""
    record_count: int = 0
    """The number of current records that match the agent's `where` condition."""
    failure_count: int = 0
    """The number of consecutive failed checks."""
    cause: str | None = None
    """The error message of the last check, if it failed."""


class StoredRecord(Struct):
    """A record of one start URL, as change detection reads and writes it."""

    key: str
    fields: Fields
    matches_filter: bool = True
    """Whether the record matches the agent's `where` condition."""
    present: bool = True
    """False once it has left a feed's window. It stays stored, so that it is not new if it returns."""
    notes: dict[str, Any] = {}
    """Per-record state, opaque to the store: detail pages to retry, a change to confirm."""
    first_seen: float = 0.0
    last_changed: float = 0.0


class StoredEvent(Struct):
    """A change in a record, or a start URL that began failing or recovered."""

    agent: str
    event: EventKind
    key: str
    url: str
    """The start URL."""
    record: Fields | None
    """The current fields; for `removed`, the last ones seen; for `failing`, `{"cause": ...}`."""
    previous: Fields | None
    at: float
    reported: bool = True
    """False if `where`, `alert_on` or `alert_if` suppresses the alert. The event is stored either way."""
    id: int = 0
    """Assigned by `Store.commit`."""
    diff: list[dict[str, Any]] | None = None
    """For a changed text: its hunks, each with `section`, `removed` and `added`."""
    suppressed: str | None = None
    """Why the change was classified as noise and not reported."""
    summary: str | None = None
    """A language model's summary of the change."""

    def to_public_dict(self) -> dict[str, Any]:
        """Return the event in the format that `--json`, webhooks and the API share."""
        return {
            "id": self.id,
            "agent": self.agent,
            "event": self.event,
            "key": self.key,
            "url": self.url,
            "record": self.record,
            "previous": self.previous,
            "at": format_timestamp(self.at),
            **({} if self.diff is None else {"diff": self.diff}),
            **({} if self.suppressed is None else {"suppressed": self.suppressed}),
            **({} if self.summary is None else {"summary": self.summary}),
        }


class PageVersion(Struct, frozen=True):
    """A fetched page to store."""

    url: str
    content_type: str
    body: bytes
    encoding: str | None = None
    """The agent's `encoding` override, needed to decode `body` later."""


class DeliveryRoute(Struct, frozen=True):
    """A destination for a commit's reported events, and their earliest delivery time (later for a digest)."""

    destination: str
    due: float


class OutboxMessage(Struct, frozen=True):
    """An outbox item that is not an event: a message from a Notify step, or an action's HTTP request."""

    kind: Literal["message", "request"]
    destination: str
    payload: dict[str, Any]
    due: float


class TableWrite(Struct, frozen=True):
    """A write to one of the agent's internal tables."""

    table: str
    action: Literal["replace", "insert", "delete"]
    rows: Sequence[Fields]


class Commit(Struct):
    """Everything that one check of one start URL writes. It is applied atomically."""

    agent_id: int
    source: StartUrlState
    """The new state, with the `run_number` that was stored when the check started."""
    at: float
    parse_results: bytes | None = None
    """The encoded parse result of each page, reused while it is unchanged. None keeps the stored value."""
    upserted_records: Sequence[StoredRecord] = ()
    deleted_keys: Sequence[str] = ()
    events: list[StoredEvent] = []
    routes: Sequence[DeliveryRoute] = ()
    messages: list[OutboxMessage] = []
    versions: Sequence[PageVersion] = ()
    table_writes: list[TableWrite] = []
    state_blobs: dict[str, bytes | None] = {}
    """Named blobs of this start URL, such as a login session or reuse state. A value of None deletes one."""
    segments: dict[bytes, bytes] = {}
    """Extraction results by content hash, shared by the whole workspace."""


class RunSummary(Struct):
    """The totals of one run of an agent over all of its start URLs. Field names are column names."""

    agent: str
    started: float
    seconds: float
    checked: int = 0
    failed: int = 0
    records: int = 0
    new: int = 0
    changed: int = 0
    removed: int = 0
    baselines: int = 0
    """The number of start URLs that recorded a baseline in this run."""
    notes: list[str] = []
    """Messages for the user: baselines, duplicate keys, unconfirmed removals, the first failures."""
    figures: dict[str, Any] = {}
    """Metrics, under the keys "steps", "timeline", "requests" and "reuse"."""
    id: int = 0
