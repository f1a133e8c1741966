"""The result types of outbox queries. This module must not import SQLAlchemy."""

from collections.abc import Set
from typing import Literal

from msgspec import Struct

BatchKind = Literal["events", "message", "request"]


class RecipientStates(Struct, frozen=True, omit_defaults=True):
    """The outcome of a batch so far for each recipient of its destination, by an opaque recipient id."""

    delivered: frozenset[str] = frozenset()
    pending: frozenset[str] = frozenset()
    rejected: dict[str, str] = {}
    """The error message of each recipient that rejected the batch permanently."""

    @property
    def is_partial(self) -> bool:
        """Whether only some recipients are pending, so that later batches can go to the others."""
        return bool(self.pending and (self.delivered or self.rejected))

    def is_blocked_by(self, blocked_ids: Set[str]) -> bool:
        """Return whether every pending recipient is in `blocked_ids`: those that await an earlier batch."""
        return bool(self.pending) and self.pending <= blocked_ids


class OutboxBacklog(Struct):
    """The totals of one agent's undelivered items of one kind for one destination."""

    agent: str
    destination: str
    kind: BatchKind
    since: float
    """The time at which the oldest item was stored."""
    pending_count: int = 0
    rejected_count: int = 0
    due: float | None = None
    """The earliest due time of the items that are in no batch yet."""
    retry_at: float | None = None
    """The earliest time at which a pending batch can be attempted."""
    attempts: int = 0
    """The failed attempts of the batch that blocks all recipients of the destination, or 0 if none does."""
    error: str | None = None


class OutboxBatch(Struct, frozen=True):
    """Items that are sent together. `key` is an idempotency key, the same for every attempt."""

    id: int
    key: str
    agent: str
    destination: str
    kind: BatchKind
    size: int
    attempts: int
    claimed_until: float
    error: str | None
    retry_at: float
    recipients: RecipientStates
