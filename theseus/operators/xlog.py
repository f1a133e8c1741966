"""Extraction programs in plans. Each check extracts only from the text that has changed."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from theseus.changes.parsed_page import ParsedPage, list_pages
from theseus.dataflow import Gap, Input, Record, Relation, Resource, ThreadPool, operator
from theseus.documents import Wrapper
from theseus.documents.isolation import IsolationRequired
from theseus.errors import TheseusError
from theseus.extraction import load_program
from theseus.extraction.fingerprints import compute_fingerprint
from theseus.extraction.incremental_page import IncrementalPage, combine_page_rows
from theseus.extraction.partition import Partition
from theseus.extraction.predicates import Predicate
from theseus.extraction.process_pool import run_isolated
from theseus.extraction.processes import count_usable_cores
from theseus.extraction.program import Program
from theseus.extraction.record_program import RecordProgram
from theseus.extraction.reuse.blackboxes import describe_refusal
from theseus.extraction.spans import TextDocument
from theseus.extraction.workers import (
    call_with_program,
    run_partition,
    serialize_program,
    translate_worker_errors,
)
from theseus.fetch import Page
from theseus.operators.bounded_calls import BoundedCaller
from theseus.operators.page_source import Listing, PageSource
from theseus.operators.resources import CheckLog, CheckTransaction

MAX_THREAD_SECONDS = 0.05
"""Longer extractions run in a process, since a thread would hold the GIL against other agents."""
_MAX_CONCURRENT_PAGES = 16

_budgets: WeakKeyDictionary[CheckTransaction, tuple[asyncio.Lock, dict[str, int]]] = WeakKeyDictionary()
"""The pages of one check share the extractors' budgets, so they take the lock in turn."""


@operator(effects=False, time_limit=3600)
class Xlog:
    """Run an xlog program on a page's visible text, or on a text, and give the rows of its last rule.

    `page` may also be the result of a Retrieve with a `wrapper`, whose text is then the input, or the
    gathered pages of a Crawl, across which rules can join. A span becomes its text. In an agent, only what
    changed since the last check is extracted again.
    """

    page: Input[Page | Relation[Record] | str]
    program: Path

    def __post_init__(self) -> None:
        self.compiled  # noqa: B018  (compiling it validates the rules)

    @cached_property
    def compiled(self) -> RecordProgram:
        program = load_program(self.program)
        return RecordProgram(program, program.columns)

    async def fire(
        self,
        page: Page | Relation[Record] | str,
        page_source: Resource[PageSource],
        transaction: Resource[CheckTransaction],
        log: Resource[CheckLog],
        threads: Resource[ThreadPool],
    ) -> Relation[Record]:
        extraction = _Extraction(self.compiled, transaction, log, threads, page_source.bounded_caller)
        if isinstance(page, str):
            rows = await extraction.extract_page(TextDocument(transaction.url, page), None)
            return Relation(await extraction.build_records([rows]), extraction.gaps)
        name = self.compiled.program.path.name
        if isinstance(page, Listing):
            return await extraction.extract_listing([page.page], name)
        if isinstance(page, Relation):
            return await extraction.extract_gathered(page, name)
        parsed = await page_source.parse_page(page, Wrapper())
        return await extraction.extract_listing([parsed], name, url=page.request.url)


@operator(effects=False, time_limit=3600)
class ExtractRows:
    """Xlog for a compiled `program`, which need not come from a file."""

    listing: Input[Relation[Any]]
    program: RecordProgram

    async def fire(
        self,
        listing: Relation[Any],
        page_source: Resource[PageSource],
        transaction: Resource[CheckTransaction],
        log: Resource[CheckLog],
        threads: Resource[ThreadPool],
    ) -> Listing:
        extraction = _Extraction(self.program, transaction, log, threads, page_source.bounded_caller)
        if isinstance(listing, Listing):
            return await extraction.extract_listing([listing.page], None)
        return await extraction.extract_gathered(listing, None)


@dataclass(frozen=True)
class _Extraction:
    compiled: RecordProgram
    transaction: CheckTransaction
    log: CheckLog
    threads: ThreadPool
    caller: BoundedCaller
    gaps: list[Gap] = field(default_factory=list)
    """One for each page so far that has a text which the language model refused."""

    async def extract_gathered(self, rows: Relation[Any], program_name: str | None) -> Listing:
        """Like `extract_listing`, for the pages that `rows` came from."""
        if not (pages := list_pages(rows.provenance)):
            raise TheseusError(rows.gaps[0].cause if rows.gaps else "there are no pages to extract from.")
        listing = await self.extract_listing(pages, program_name)
        rules = self.compiled.program.placement.across_pages
        if any(goal.negated for rule in rules for goal in rule.body):
            # A page that could not be read may hold the row that a negation tests for.
            return listing.with_gaps([*listing.gaps, *rows.list_invalidating_gaps()])
        return listing

    async def extract_listing(
        self, pages: Sequence[ParsedPage], program_name: str | None, url: str | None = None
    ) -> Listing:
        """Return the program's rows over all `pages`, as the records of the first.

        `program_name` separates the reuse state of a plan's programs. `url` replaces the document's name.
        """
        semaphore = asyncio.Semaphore(_MAX_CONCURRENT_PAGES)

        async def extract_one(page: ParsedPage) -> tuple[str, bytes]:
            async with semaphore:
                document = TextDocument(
                    url or self._name_document(page), _get_text(page), has_block_lines=True
                )
                return await self.extract_page(
                    document, (program_name, page.request) if program_name else page.request
                )

        tasks = [asyncio.create_task(extract_one(page)) for page in pages]
        try:
            records = await self.build_records(await asyncio.gather(*tasks))
        finally:
            if unfinished := [task for task in tasks if task.cancel()]:
                await asyncio.wait(unfinished)
        derived_pages = [self._derive_page(page, records if page is pages[0] else []) for page in pages]
        listing = Listing(derived_pages[0]).with_provenance(derived_pages)
        return listing.with_gaps([*listing.gaps, *self.gaps]) if self.gaps else listing

    def _name_document(self, page: ParsedPage) -> str:
        """The pages of a `next` chain share one name, so that a row keeps its key when it changes page."""
        return self.transaction.url if page.wrapper and page.wrapper.next else page.key

    def _derive_page(self, page: ParsedPage, records: list[Record]) -> ParsedPage:
        unwatched_fields = self.compiled.unwatched_fields
        result = replace(page.result, records=records, kind="records", unwatched_fields=unwatched_fields)
        return replace(page, result=result, wrapper=None)

    async def extract_page(self, document: TextDocument, identity: object) -> tuple[str, bytes]:
        """Return the name and the encoded rows of `document`.

        `identity` distinguishes it from the check's other documents. If None, only segments are reused.
        """
        program, transaction = self.compiled.program, self.transaction
        state_name = f"xlog {compute_fingerprint(identity)}"
        page = IncrementalPage(
            program, document, await transaction.load_state(state_name) if identity else None
        )
        if not page.is_up_to_date:
            lock, budget_used = _budgets.setdefault(transaction, (asyncio.Lock(), {}))
            has_budget = any(extractor.budget for extractor in program.extractors)
            use_process = _is_cpu_heavy(program, page.scratch_seconds) and count_usable_cores() > 0
            async with lock if has_budget else asyncio.Lock():
                while not page.is_up_to_date:
                    partition = page.create_partition(dict(budget_used))
                    try:
                        partition = await self._run_partition(
                            partition, len(document.text), use_process=use_process
                        )
                    except IsolationRequired:
                        use_process = True
                        continue
                    budget_used.update(partition.budget_used if has_budget else {})
                    page.apply_result(partition)
            if partition.refused_texts:
                # The state is not saved, so that the next check requests the refused texts again.
                has_negation = any(goal.negated for rule in program.rules for goal in rule.body)
                cause = describe_refusal(partition.refused_texts[0])
                self.gaps.append(Gap(cause, invalidates_rows=has_negation))
            elif identity:
                transaction.save_state(state_name, page.serialize_state())
        for warning in page.get_warnings():
            self.log.add_warning(warning)
        totals = self.log.metrics.setdefault("reuse", {})
        for name, value in page.get_savings().items():
            totals[name] = totals.get(name, 0) + value
        return page.get_encoded_rows()

    async def build_records(self, pages: Sequence[tuple[str, bytes]]) -> list[Record]:
        """Return the records of the program, given the results of `extract_page`."""
        program, size = self.compiled.program, sum(len(rows) for _, rows in pages)
        combine_rows = partial(combine_page_rows, pages=pages)
        if not (self.compiled.joins_pages and _is_built_in(program)):
            return await self.threads.call(lambda: self.compiled.build_records(combine_rows(program)))
        try:
            rows = await self.caller.call_on_thread(partial(combine_rows, program), size)
        except IsolationRequired:
            rows = await self._call_in_process(combine_rows, size)
        return await self.threads.call(self.compiled.build_records, rows)

    async def _run_partition(self, partition: Partition, size: int, *, use_process: bool) -> Partition:
        """Raises IsolationRequired, leaving `partition` unusable, if it is too expensive for a thread."""
        program = self.compiled.program
        while True:
            if _is_built_in(program) and use_process:
                partition = await self._call_in_process(partition.run, size)
            elif _is_built_in(program):
                partition = await self.caller.call_on_thread(partial(partition.run, program), size)
            elif use_process:
                with translate_worker_errors(program):
                    partition = await run_isolated(
                        program, run_partition, program.root, serialize_program(program), partition
                    )
            else:
                partition = await self.threads.call(partition.run, program)
            self.transaction.save_segments(partition.new_segments)
            if not partition.missing_hashes:
                return partition
            partition.supply_segments(await self.transaction.load_segments(partition.missing_hashes))

    async def _call_in_process[T](self, function: Callable[[Program], T], size: int) -> T:
        program = self.compiled.program
        call = partial(call_with_program, program.root, serialize_program(program), function)
        return await self.caller.call_in_process(call, size)


def _is_built_in(program: Program) -> bool:
    """Return whether `program` calls no model and no user code, so that the limits of a page suit it."""
    callees = (goal.callee for rule in program.rules for goal in rule.body)
    user_callees = program.workspace_callees.values()
    return not any(isinstance(callee, Predicate) and callee in user_callees for callee in callees) and all(
        extractor.is_locality_derived and extractor.execution_mode == "anywhere"
        for extractor in program.extractors
    )


def _get_text(page: ParsedPage) -> str:
    """Return the text of `page`; for a feed or a listing, one line for each string value."""
    records = page.result.records
    return "\n".join(value for record in records for value in record.values() if isinstance(value, str))


def _is_cpu_heavy(program: Program, scratch_seconds: float | None) -> bool:
    modes = {extractor.execution_mode for extractor in program.extractors}
    if "all cores" in modes:
        return True
    if scratch_seconds is None or "remotely" in modes:
        return not all(extractor.is_locality_derived for extractor in program.extractors)
    return scratch_seconds > MAX_THREAD_SECONDS
