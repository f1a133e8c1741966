"""The operator that turns observed records into events."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

from msgspec import json
from xxhash import xxh3_64_intdigest

from theseus.changes.degradation import MIN_RECORDS_FOR_STATISTICS
from theseus.changes.details import DetailPages, DetailResult
from theseus.changes.detection import detect_changes, list_failure_gaps
from theseus.changes.observation import ChangeSet, Observation
from theseus.changes.parsed_page import ParsedPage, list_pages
from theseus.changes.rules import RECORD_EVENTS, ChangeRules, RecordEvent, Window
from theseus.changes.state import PreviousState, get_record_state, hash_settings
from theseus.changes.text_change import TextVersions
from theseus.changes.watched_text import may_text_differ
from theseus.conditions import Condition
from theseus.config.conversion import prefix_error_path
from theseus.dataflow import Input, Lineage, Record, Relation, Resource, ThreadPool, operator
from theseus.errors import InputError, TheseusError
from theseus.operators.page_source import UNCHANGED, PageSource, Unchanged
from theseus.operators.resources import CheckTransaction

MAX_CONFIRM = 1000
MAX_ROWS_ON_EVENT_LOOP = 500
"""Comparing more records than this would delay the other checks on the loop."""


class ComparisonResult(NamedTuple):
    """What the commit of a check takes from its Changes step."""

    change_set: ChangeSet | Unchanged
    observation_hash: int


class ReportedEvents(Relation[Record]):
    """The events that a Changes step reports. `comparison` is the input of the commit."""

    __slots__ = ("comparison",)

    def __init__(self, comparison: ComparisonResult) -> None:
        events = comparison.change_set.events if isinstance(comparison.change_set, ChangeSet) else []
        super().__init__([event.to_public_dict() for event in events if event.reported])
        self.comparison = comparison


@operator(time_limit=None)
class Changes:
    """Compare records with the last check's, store them, and report the events as an agent file does.

    `key`, `where`, `alert_on`, `alert_if`, `allow_empty`, `confirm`, `noise_filter` and `always_report`
    are the agent file's keys. Fields in `unwatched` never count as a change.

    With `window: true`, or for the entries of a feed, a record that
    is missing has only scrolled out of view; `window: at_limit` assumes so only when a loop or a crawl stops
    at its limit. With `per_page`, each page is one record, keyed by its URL. `details` takes the gathered
    output of PairDetails, and `detail_pages` is then the setting of DetailsDue.

    Gives the reported events, which also go to the agent's `notify`. An incomplete relation removes nothing.
    It fires once in a check, so gather a stream with Queue first.
    """

    records: Input[Relation[Any]]
    key: str | Sequence[str] = ()
    where: str | None = None
    alert_on: RecordEvent | Sequence[RecordEvent] = RECORD_EVENTS
    alert_if: str | None = None
    allow_empty: bool | Sequence[str] = False
    confirm: int = 1
    unwatched: Sequence[str] = ()
    window: Window = False
    per_page: bool = False
    details: Input[Relation[Any] | None] = None
    detail_pages: DetailPages | None = None
    noise_filter: bool | None = None
    always_report: str | Sequence[str] = ()

    def __post_init__(self) -> None:
        if not 1 <= self.confirm <= MAX_CONFIRM:
            raise InputError(
                f'"confirm" is a number of checks, from 1 to {MAX_CONFIRM}, got {self.confirm}.',
                key_path=("confirm",),
            )
        if self.rules.where and self.rules.where.previous_fields:
            raise InputError(
                '"where" sees one record at a time. Use "previous" in "alert_if".', key_path=("where",)
            )

    @cached_property
    def rules(self) -> ChangeRules:
        return ChangeRules(
            key_fields=to_tuple(self.key),
            where=parse_condition(self.where, "where"),
            alert_on=frozenset(to_tuple(self.alert_on)),
            alert_if=parse_condition(self.alert_if, "alert_if"),
            allow_empty=self.allow_empty if isinstance(self.allow_empty, bool) else tuple(self.allow_empty),
            confirm=self.confirm,
            unwatched_fields=tuple(self.unwatched),
            window=self.window,
            per_page=self.per_page,
            detail_pages=self.detail_pages,
            noise_filter=self.noise_filter,
            always_report=to_tuple(self.always_report),
        )

    @cached_property
    def rules_hash(self) -> int:
        """A hash of the settings that can change the stored result for the same records."""
        interval = self.detail_pages and self.detail_pages.interval
        settings = self.where, self.allow_empty, self.unwatched, self.window, self.per_page, interval
        return hash_settings(self.rules.key_fields, settings)

    async def fire(
        self,
        records: Relation[Any],
        details: Relation[Any] | None,
        transaction: Resource[CheckTransaction],
        page_source: Resource[PageSource],
        threads: Resource[ThreadPool],
        lineage: Resource[Lineage],
    ) -> Relation[Record]:
        if not transaction.claim_key(Changes):
            raise TheseusError("Changes fires once in a check. Gather the records with Queue first.")
        if reason := lineage.describe_invalid_input():
            raise TheseusError(f"nothing was compared, because {reason}")
        observation = Observation(
            agent=transaction.agent,
            url=transaction.url,
            time=transaction.start_time,
            rows=records,
            config_hashes=transaction.config_hashes,
            mask=transaction.mask,
            details=_group_details(details or ()),
        )
        pages = list_pages(records.provenance)
        if len(records) > MAX_ROWS_ON_EVENT_LOOP:
            observation_hash = await threads.call(self._hash_observation, observation, pages)
        else:
            observation_hash = self._hash_observation(observation, pages)
        if (
            transaction.is_up_to_date(observation_hash)
            and not observation.details
            and not list_failure_gaps(observation, self.rules)
        ):
            return ReportedEvents(ComparisonResult(UNCHANGED, observation_hash))
        previous = await transaction.load_comparison_base(observation, self.rules)
        if previous.records:
            observation.text_versions = await _load_text_versions(previous, observation, pages, page_source)
            if len(records) < MIN_RECORDS_FOR_STATISTICS:
                listings = (page for page in pages if page.result.kind != "text")
                observation.documents = list(filter(None, map(page_source.get_changed_document, listings)))
        detect = partial(detect_changes, previous, observation, self.rules)
        conditions = filter(None, (self.rules.where, self.rules.alert_if))
        if observation.text_versions:
            change_set = await page_source.bounded_caller.call(
                detect, _count_bytes(observation.text_versions)
            )
        elif len(previous.records) + len(records) > MAX_ROWS_ON_EVENT_LOOP or any(
            condition.has_pattern for condition in conditions
        ):
            change_set = await threads.call(detect)
        else:
            change_set = detect()
        return ReportedEvents(ComparisonResult(change_set, observation_hash))

    def _hash_observation(self, observation: Observation, pages: list[ParsedPage]) -> int:
        page_summaries = [
            (
                page.id,
                page.result.has_end_marker,
                page.result.encoding,
                len(page.result.records),
                page.result.observed_hash,
            )
            for page in pages
        ]
        rows = observation.rows
        settings = self.rules_hash, observation.config_hashes
        return xxh3_64_intdigest(
            json.encode((settings, page_summaries, rows.complete, rows.rows), enc_hook=repr)
        )


def _count_bytes(versions: Mapping[str, TextVersions]) -> int:
    documents = (document for pair in versions.values() for document in (pair.old, pair.new))
    return sum(len(document.body) for document in documents if document)


def _group_details(rows: Iterable[Record]) -> dict[str, list[tuple[Record, DetailResult]]]:
    details: dict[str, list[tuple[Record, DetailResult]]] = {}
    for row in rows:
        details.setdefault(row["key"], []).append((row["listing"], row["result"]))
    return details


async def _load_text_versions(
    previous: PreviousState, observation: Observation, pages: list[ParsedPage], page_source: PageSource
) -> dict[str, TextVersions]:
    """Load the old and the new page of each text that may have changed."""
    versions = {}
    for page in pages:
        old = previous.records.get(page.key) if page.result.kind == "text" and page.result.records else None
        if (
            old
            and page.wrapper
            and may_text_differ(old, observation.mask.redact(page.result.records[0]["text"]), page)
        ):
            new_page = await page_source.load_version(page, page.version_hash)
            old_page = await page_source.load_version(
                page, get_record_state(old).version_hash, old.last_changed
            )
            if new_page:
                versions[page.key] = TextVersions(old_page, new_page, page.wrapper)
    return versions


def to_tuple(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def parse_condition(text: str | None, key: str) -> Condition | None:
    """Parse the condition of the setting `key`, if there is one."""
    with prefix_error_path(key):
        return None if text is None else Condition(text)
