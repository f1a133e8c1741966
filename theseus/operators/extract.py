"""Operators that extract records and links from a fetched page."""

from collections.abc import Mapping, Sequence
from dataclasses import field
from functools import cached_property
from typing import Literal

from msgspec.structs import replace

from theseus.dataflow import Input, Outcome, Record, Relation, Resource, operator
from theseus.documents import Field, FilterEntry, Format, Wrapper
from theseus.errors import InputError, TheseusError
from theseus.fetch import Page, Request
from theseus.operators.page_source import Listing, PageSource


@operator(effects=False)
class Extract:
    """Read a page's records, with the keys and selectors of an agent file.

    With `fields` and no `records` the page is one record, as a detail page is. `extend` is a record
    whose fields are added to each. In an agent, an unchanged page is not parsed again.
    """

    page: Input[Page]
    records: str | None = None
    fields: Mapping[str, str | Field] = field(default_factory=dict)
    select: str | None = None
    ignore: Sequence[str] | str = ()
    filters: Sequence[FilterEntry] = ()
    encoding: str | None = None
    format: Format | None = None
    extend: Input[Record | None] = None

    def __post_init__(self) -> None:
        self.wrapper  # noqa: B018  (building it validates the selectors)

    @cached_property
    def wrapper(self) -> Wrapper:
        return Wrapper(
            records=self.records,
            fields=self.fields,
            select=self.select,
            ignore=self.ignore,
            filters=self.filters,
            encoding=self.encoding,
            format=self.format,
        )

    async def fire(
        self, page: Page, extend: Record | None, page_source: Resource[PageSource]
    ) -> Relation[Record]:
        parsed = await page_source.parse_page(page, self.wrapper)
        if extend:
            records = [extend | record for record in parsed.result.records]
            parsed = replace(parsed, result=replace(parsed.result, records=records, kind="records"))
        return Listing(parsed)


@operator(effects=False)
class Link:
    """Build the request behind the first link that `select` matches; false if there is none."""

    page: Input[Page]
    select: str

    def __post_init__(self) -> None:
        self.wrapper  # noqa: B018  (building it validates the selector)

    @cached_property
    def wrapper(self) -> Wrapper:
        try:
            return Wrapper(fields={"link": Field(self.select, "url")}, next=self.select)
        except InputError as error:
            error.key_path = ("select",)
            raise

    async def fire(self, page: Page, page_source: Resource[PageSource]) -> Request | Literal[Outcome.FALSE]:
        result = (await page_source.parse_page(page, self.wrapper)).result
        if not result.is_complete:
            raise TheseusError(" ".join(result.notes))
        return Request(result.next_url) if result.next_url else Outcome.FALSE
