"""Pattern queries in a plan."""

from functools import partial

from theseus.config.durations import parse_duration
from theseus.dataflow import Input, Record, Relation, Resource, operator
from theseus.documents import Document, extract_visible_text
from theseus.errors import InputError
from theseus.fetch import Page
from theseus.index import Match, Query
from theseus.operators.page_source import PageSource, get_document
from theseus.operators.resources import CheckTransaction, SearchIndex
from theseus.store.model import format_timestamp


@operator(effects=False)
class Find:
    """Give a record for each match of a pattern query, with `match` and a field for each Find.

    With `text`, a page or a string, that is searched. Without it, the workspace's stored pages and
    indexed files are, and records also have `document`, `first_seen` and `last_seen`; `agent` then
    restricts them to one agent's pages, and `within` (such as 7d) to text that was on a page that recently.
    """

    query: Input[str]
    text: Input[Page | str | None] = None
    agent: str | None = None
    within: str | None = None
    limit: int | None = None

    def __post_init__(self) -> None:
        if isinstance(self.query, str):
            try:
                Query(self.query)
            except InputError as error:
                raise InputError(error.problem, key_path=("query",)) from None
        if self.text is not None and (self.agent or self.within):
            raise InputError(
                '"agent" and "within" filter stored pages. Remove them, or "text".', key_path=("text",)
            )
        if self.within:
            parse_duration(self.within, key_path=("within",))
        if self.limit is not None and self.limit < 1:
            raise InputError(f'"limit" must be at least 1, got {self.limit}.', key_path=("limit",))

    async def fire(
        self,
        query: str,
        text: Page | str | None,
        index: Resource[SearchIndex],
        transaction: Resource[CheckTransaction],
        page_source: Resource[PageSource],
    ) -> Relation[Record]:
        parsed = Query(query)
        if self.text is not None:
            source = get_document(text) if isinstance(text, Page) else text or ""
            size = len(source if isinstance(source, str) else source.body)
            records = await page_source.bounded_caller.call(partial(_scan_text, parsed, source), size)
            return Relation(records[: self.limit])
        since = transaction.start_time - parse_duration(self.within) if self.within else None
        matches = await index.find_matches(query, agent=self.agent, since=since, limit=self.limit, context=0)
        return Relation([_build_record(parsed, match) for match in matches])


def _scan_text(query: Query, source: Document | str) -> list[Record]:
    text = source if isinstance(source, str) else extract_visible_text(source)
    return [
        query.build_record(
            {"match": text[hit.start : hit.end]}, [text[start:end] for start, end in hit.spans]
        )
        for hit in query.scan(text)
    ]


def _build_record(query: Query, match: Match) -> Record:
    times = {"first_seen": format_timestamp(match.first_seen), "last_seen": format_timestamp(match.last_seen)}
    return query.build_record({"document": match.document, "match": match.text, **times}, match.values)
