"""The types that the query layer accepts, returns and raises, so that callers need not import the store."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from theseus.store.errors import StoreError
from theseus.store.model import EventKind, Fields, RunSummary, StoredEvent, format_timestamp
from theseus.store.query_results import RecordEntry, VersionMetadata
lazy from theseus.store.events import EventFilter

__all__ = [
    "CursorPage",
    "EventFilter",
    "EventKind",
    "Fields",
    "RecordEntry",
    "RunSummary",
    "StoreError",
    "StoredEvent",
    "VersionMetadata",
    "build_cursor_page",
    "format_optional_timestamp",
    "format_timestamp",
]


class _HasId(Protocol):
    @property
    def id(self) -> int: ...


@dataclass(frozen=True)
class CursorPage[T]:
    """One page of a result that is paginated by id."""

    items: list[T]
    next_cursor: int | None
    """The id of the last item if another page follows, else None."""


def build_cursor_page[T: _HasId](rows: Sequence[T], limit: int) -> CursorPage[T]:
    """Build a page of at most `limit` items from `rows`, the result of a query for `limit + 1` rows."""
    return CursorPage(list(rows[:limit]), rows[limit - 1].id if len(rows) > limit else None)


def format_optional_timestamp(timestamp: float | None) -> str | None:
    return None if timestamp is None else format_timestamp(timestamp)
