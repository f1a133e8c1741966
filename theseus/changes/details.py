"""Detail pages: when they are due, and how their fields are merged into a record."""

import re
from collections.abc import Set
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import quote, urljoin

from msgspec.structs import replace

from theseus.changes.equality import has_changed
from theseus.changes.fields import DETAILS_ERROR, has_value
from theseus.changes.parsed_page import ParsedPage
from theseus.changes.state import RecordState, get_record_state
from theseus.conditions import Condition
from theseus.config.durations import parse_duration
from theseus.config.secrets import SecretMask
from theseus.dataflow import Failure
from theseus.documents import Wrapper
from theseus.documents.companion_fields import list_companion_names
from theseus.documents.values import RAW_SUFFIX
from theseus.store.model import Fields, StoredRecord

PLACEHOLDER = re.compile(r"(?<!\$)\{([^{}]+)\}")

DetailResult = ParsedPage | Failure


@dataclass(frozen=True)
class DetailPages:
    """Where each record's own page is, how to read it, and how often."""

    url: str
    """A listing field, or a URL template with listing fields in braces."""
    wrapper: Wrapper
    every: str | float | None = None

    def __post_init__(self) -> None:
        self.interval  # noqa: B018  (parsing it validates it)

    @cached_property
    def interval(self) -> float | None:
        return None if self.every is None else parse_duration(self.every, ("every",))

    @cached_property
    def field_names(self) -> tuple[str, ...]:
        return self.wrapper.field_names or ()

    @cached_property
    def owned_fields(self) -> frozenset[str]:
        """Every field of a record whose value comes from its detail page."""
        raw_names = (name + RAW_SUFFIX for name in self.field_names)
        return frozenset(
            [DETAILS_ERROR, *self.field_names, *raw_names, *list_companion_names(self.field_names)]
        )

    def build_url(self, listing: Fields, page_url: str) -> str | None:
        """Return the detail URL of `listing`, resolved against `page_url`. None if a field of it is empty."""
        names = PLACEHOLDER.findall(self.url)
        if not all(has_value(listing, name) for name in names or [self.url]):
            return None
        if names:
            reference = PLACEHOLDER.sub(lambda match: quote(str(listing[match[1]]), safe=""), self.url)
        else:
            value = listing[self.url]
            reference = str(value[0] if isinstance(value, list) else value)
        try:
            return urljoin(page_url, reference)
        except ValueError:
            return reference  # The fetch reports what is wrong with it.

    def has_listing_changed(self, listing: Fields, old: StoredRecord, unwatched_fields: Set[str]) -> bool:
        ignored = self.owned_fields.union(unwatched_fields, get_record_state(old).stale_fields)
        return has_changed(old.fields, listing, ignored)


class DetailPolicy:
    """Applies `pages` under a `where` condition. `config_hash` is the hash of their settings."""

    def __init__(self, pages: DetailPages, where: Condition | None, config_hash: int) -> None:
        self.pages = pages
        self.config_hash = config_hash
        self.is_needed_by_where = where is not None and not where.fields.isdisjoint(pages.field_names)
        conjuncts = where.split_conjuncts() if where else []
        self._listing_tests = [test for test in conjuncts if test.fields.isdisjoint(pages.field_names)]

    def could_match(self, listing: Fields) -> bool:
        """Return whether `listing` passes the parts of `where` that need no detail field."""
        return all(test(listing) for test in self._listing_tests)

    def get_due_time(self, state: RecordState) -> float | None:
        """Return when the details of an unchanged record are next due: 0 for now, None for never."""
        if state.details_read_at is None or state.details_hash != self.config_hash:
            return 0.0
        return None if self.pages.interval is None else state.details_read_at + self.pages.interval

    def merge(
        self,
        listing: Fields,
        old: StoredRecord | None,
        result: DetailResult | None,
        *,
        now: float,
        mask: SecretMask,
    ) -> tuple[Fields, RecordState]:
        """Return `listing` with the detail fields of `result`, or else those of `old`, and its new state."""
        names, state = self.pages.field_names, get_record_state(old)
        stored: dict[str, Any] = dict.fromkeys(names)
        if old and state.details_hash == self.config_hash:
            stored |= {name: value for name, value in old.fields.items() if name in self.pages.owned_fields}
        stored.pop(DETAILS_ERROR, None)
        if result is None:
            return listing | stored, state
        if isinstance(result, Failure):
            error = {DETAILS_ERROR: mask.redact(result.cause)}
            return listing | stored | error, replace(state, details_read_at=None)
        fetched = dict.fromkeys(names) | mask.redact(next(iter(result.result.records), {}))
        lost_names = [name for name in names if has_value(stored, name) and not has_value(fetched, name)]
        is_blank = not any(has_value(fetched, name) for name in names)
        if lost_names and (is_blank or not result.result.has_end_marker) and not state.had_blank_details:
            error = {DETAILS_ERROR: f"the detail page has lost {', '.join(lost_names)}"}
            return listing | stored | error, replace(state, details_read_at=None, had_blank_details=True)
        return listing | fetched, replace(
            state,
            details_read_at=now,
            details_hash=self.config_hash,
            details_page_id=result.id,
            had_blank_details=False,
        )
