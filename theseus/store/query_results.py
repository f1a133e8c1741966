"""Result types of the store's queries, besides those in `model`. This module must not import SQLAlchemy."""

from msgspec import Struct

from theseus.store.model import Fields, RunSummary


class RecordEntry(Struct):
    """A stored record, with the start URL that it came from."""

    url: str
    key: str
    fields: Fields
    matches_filter: bool
    present: bool
    first_seen: float
    last_changed: float
    position: int
    """Increases in first-seen order, and serves as a pagination cursor."""


class VersionMetadata(Struct, frozen=True, gc=False):
    """A stored page version, without its body."""

    id: int
    agent: str
    at: float
    source_url: str
    """The start URL whose check fetched it."""
    url: str
    content_type: str
    encoding: str | None
    size: int
    digest: bytes
    """The xxh3-128 of the body."""


class StoredAgentStatus(Struct, gc=False):
    """What the store holds about an agent's status, aggregated over its start URLs."""

    name: str
    paused: bool
    unread: int
    last_event_at: float | None
    last_run: RunSummary | None
    """Its `figures` are not loaded."""
    start_url_count: int = 0
    record_count: int = 0
    failing_count: int = 0
    """The number of start URLs whose last check failed."""
    cause: str | None = None
    """The error message of one failing start URL."""
    pending_count: int = 0
    """The number of alerts that await delivery, counted once per destination."""
    rejected_count: int = 0
    suppressed_count: int = 0
    """The number of stored changes that were classified as noise."""


class StoreSummary(Struct):
    """The names of a workspace's failing and paused agents, and its unread and undelivered counts."""

    failing: set[str]
    paused: set[str]
    unread: int
    undelivered: int


class PruneResult(Struct):
    """The numbers of deleted rows. The field names are keys in the output of `theseus prune --json`."""

    events: int = 0
    versions: int = 0
    segments: int = 0
