"""Operators that fetch the detail pages of new and changed records only."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from theseus.changes.details import DetailPages, DetailPolicy
from theseus.changes.keyed_records import compute_keys, drop_blank_records
from theseus.changes.masked_conditions import reveal_for_conditions
from theseus.changes.previous_records import PreviousRecords
from theseus.changes.rules import ChangeRules
from theseus.changes.state import get_record_state
from theseus.dataflow import Failure, Input, Record, Relation, Resource, operator
from theseus.documents.companion_fields import list_companion_names
from theseus.operators.changes import parse_condition, to_tuple
from theseus.operators.page_source import Listing
from theseus.operators.resources import CheckTransaction


@operator(effects=False, time_limit=None)
class DetailsDue:
    """Give the `key`, `listing` and detail `url` of each record of a page that is new, changed or due again.

    `detail_pages` has `url` (a field, or a template with fields in braces), `wrapper` (as in Retrieve) and
    optionally `every`. It and the other settings must equal those of the plan's Changes step.
    """

    listing: Input[Listing]
    detail_pages: DetailPages
    key: str | Sequence[str] = ()
    where: str | None = None
    unwatched: Sequence[str] = ()
    per_page: bool = False

    def __post_init__(self) -> None:
        self.rules  # noqa: B018  (building them validates `where`)

    @cached_property
    def rules(self) -> ChangeRules:
        return ChangeRules(
            key_fields=to_tuple(self.key),
            where=parse_condition(self.where, "where"),
            unwatched_fields=tuple(self.unwatched),
            per_page=self.per_page,
        )

    async def fire(self, listing: Listing, transaction: Resource[CheckTransaction]) -> Relation[Record]:
        page, hashes = listing.page, transaction.config_hashes
        rules = reveal_for_conditions(self.rules, transaction.mask)
        previous_state = await transaction.load_previous_state()
        previous = PreviousRecords(previous_state, hashes, rules.where)
        policy = DetailPolicy(self.detail_pages, rules.where, hashes.details)
        unwatched_fields = {
            *rules.unwatched_fields,
            *list_companion_names(rules.unwatched_fields),
            *page.result.unwatched_fields,
        }

        def is_up_to_date(fields: Record, storage_key: str) -> bool:
            old = previous.get_record(storage_key)
            if old is None or self.detail_pages.has_listing_changed(fields, old, unwatched_fields):
                return False
            due_time = policy.get_due_time(get_record_state(old))
            return due_time is None or due_time > transaction.start_time

        records = drop_blank_records(page.result.records, rules)
        redacted_records = transaction.mask.redact(records)
        keys = compute_keys(redacted_records, page, rules)
        due = []
        for key, record, fields in zip(keys, records, redacted_records, strict=True):
            if key is None or any(
                is_up_to_date(fields, name) for name in (key, *previous_state.duplicate_keys.get(key, ()))
            ):
                continue
            url = self.detail_pages.build_url(record, page.url) if policy.could_match(fields) else None
            if url and transaction.claim_key((DetailsDue, key, repr(fields))):
                due.append({"key": key, "url": url, "listing": fields})
        return Relation(due)


@operator(inline=True, effects=False)
class PairDetails:
    """Pair a row of DetailsDue with the `result` of retrieving its URL: the page's records, or the error."""

    record: Input[Record]
    result: Input[Any]

    def fire(self, record: Record, result: Listing | Failure) -> Record:
        return record | {"result": result.page if isinstance(result, Listing) else result}
