"""Checks that the selectors still find what is watched."""

from collections.abc import Iterable, Sequence

from theseus.changes.fields import has_value
from theseus.changes.keyed_records import KeyedRecords
from theseus.changes.parsed_page import ParsedPage
from theseus.changes.rules import ChangeRules
from theseus.changes.state import ComparisonState
from theseus.errors import TheseusError
from theseus.formatting import format_count
from theseus.store.model import Fields


class SelectorMismatchError(TheseusError):
    """The pages were read, but what is watched is not on them."""

    pages: Sequence[ParsedPage] = ()
    state: ComparisonState | None = None
    """The state to store although the check fails, if any."""


class NoRecordsError(SelectorMismatchError):
    pass


def require_records(observed: KeyedRecords, previous_kind: str, rules: ChangeRules) -> None:
    """Raise SelectorMismatchError if there are no records, or if a feed and a page have swapped."""
    if observed.records and {previous_kind, observed.kind} == {"text", "feed"}:
        raise SelectorMismatchError(
            f"the page used to be read as {previous_kind} and now as {observed.kind}. "
            'If that is to stay, add "select" or "records" to the agent.'
        )
    if observed.keyless_count and not observed.records:
        raise NoRecordsError(
            f"the key is empty in all of {format_count(observed.keyless_count, 'record')}. "
            "Check its selector."
        )
    if not observed.records and rules.allow_empty is not True:
        subject = {"text": "no text", "product": "no product"}.get(observed.kind, "no records")
        raise NoRecordsError(
            f"{subject} found. If the site was redesigned, edit the selectors; "
            'if this is normal, set "allow_empty: true".'
        )


def list_empty_field_warnings(names: Iterable[str], records: Sequence[Fields]) -> list[str]:
    """At a baseline, a field that has no value in any record most likely has a wrong selector."""
    return [
        f'The field "{name}" is empty in every record. Check its selector.'
        for name in names
        if records and not any(has_value(record, name) for record in records)
    ]
