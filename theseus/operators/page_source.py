"""The resource through which operators fetch and parse pages, and the tokens that it produces."""

import re
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from copy import copy
from enum import Enum
from typing import Final

from msgspec import json
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from theseus.changes.parsed_page import ParsedPage
from theseus.clock import Clock
from theseus.config.secrets import strip_url_passwords
from theseus.dataflow import Gap, Invocation, Record, Relation, Resource, ThreadPool
from theseus.documents import Document, ParseResult, Wrapper
from theseus.errors import TheseusError
from theseus.fetch import Access, Fetcher, FetchSession, Page, Priority, Request, Validators, origins_of
from theseus.fetch.errors import ForbiddenError, StatusError
from theseus.operators.bounded_calls import BoundedCaller
from theseus.operators.configured_urls import find_configured_urls

_END_OF_PAGINATION_STATUSES = (404, 410)
_VOLATILE_WORD = re.compile(rb"\w*\d\w*")
"""Times and tokens, which vary at the end of a complete page."""


class Unchanged(Enum):
    """The result of a step whose input is as it was at the last check, so that there is nothing to do."""

    UNCHANGED = "unchanged"


UNCHANGED: Final = Unchanged.UNCHANGED


class NextPageRequest(Request, frozen=True, gc=True):
    """The request for a later page of a chain."""

    number: int = 2
    previous_page: ParsedPage | None = None


class Listing(Relation[Record]):
    """The records of one page. `next` is the request for the following page, if there is one."""

    __slots__ = ("next", "page")

    def __init__(self, page: ParsedPage) -> None:
        result = page.result
        gaps = [] if result.is_complete else [Gap(" ".join(result.notes) or "the page is malformed")]
        super().__init__(result.records, gaps, (page,))
        self.page = page
        self.next: Request | None = None
        if result.next_url:
            self.next = NextPageRequest(result.next_url, number=page.number + 1, previous_page=page)


class PageSource:
    """Fetches pages under the agent's request settings and network policy, and applies wrappers to them.

    This class serves a plan that runs alone. In a workspace, a subclass adds a page cache.
    """

    def __init__(self, session: FetchSession, configured_urls: Collection[str], threads: ThreadPool) -> None:
        self.session = session
        self._configured_urls = configured_urls
        self._threads = threads
        self.bounded_caller = BoundedCaller(threads)
        """Runs all work on the content of a page, within the agent's limits on CPU time and memory."""

    @classmethod
    @asynccontextmanager
    async def for_run(
        cls, invocation: Resource[Invocation], threads: Resource[ThreadPool], clock: Resource[Clock]
    ) -> AsyncIterator[PageSource]:
        urls = find_configured_urls(invocation.plan, invocation.inputs)
        async with Fetcher(clock) as fetcher:
            session = fetcher.visit(Access(origins=origins_of(urls)))
            try:
                yield PageSource(session, urls, threads)
            finally:
                await session.close()

    async def fetch_page(self, target: Request | str, validators: Validators | None = None) -> Page:
        """Fetch `target`. A URL that the user did not configure is a link, and obeys robots.txt.

        A link given as a string is a detail page, which waits behind the pages of a chain.
        """
        request = to_request(target)
        is_link = request.url not in self._configured_urls
        priority = Priority.DETAIL if is_link and isinstance(target, str) else Priority.PAGE
        return await self.session.fetch(request, validators, is_followed_link=is_link, priority=priority)

    async def read_page(self, target: Request | str, wrapper: Wrapper, *, links: bool = False) -> ParsedPage:
        """Fetch `target` and apply `wrapper` to it. With `links`, the result also lists the page's links."""
        if not (isinstance(target, NextPageRequest) and "{page}" in (wrapper.next or "")):
            return await self._fetch_and_parse(target, wrapper, links=links)
        # Nothing marks the last of a series of numbered pages: the next is absent, empty or a repetition.
        try:
            page = await self._fetch_and_parse(target, wrapper, links=links)
        except StatusError as error:
            is_end = error.status in _END_OF_PAGINATION_STATUSES or (
                error.status == 204 and not self._had_records(target, wrapper)
            )
            if not is_end:
                raise
            return self._build_page(target, target.url, ParseResult([]), wrapper)
        is_repetition = target.previous_page and target.previous_page.result.records == page.result.records
        return replace(page, result=ParseResult([])) if is_repetition else page

    async def read_page_if_changed(self, target: Request | str, wrapper: Wrapper) -> ParsedPage | Unchanged:
        """Like `read_page`, but return UNCHANGED if the records are as before and no work is due."""
        return await self.read_page(target, wrapper)

    async def parse_page(self, page: Page, wrapper: Wrapper) -> ParsedPage:
        """Apply `wrapper` to a page that has been fetched."""
        return await self._parse(page.request, page, wrapper, keep_document=True)

    def get_changed_document(self, page: ParsedPage) -> Document | None:
        """Return the document of `page`, if it has changed since the last check."""
        return None

    async def load_version(
        self, page: ParsedPage, version_hash: int, until: float | None = None
    ) -> Document | None:
        """Return the version of `page` with `version_hash`, or if that is 0 the newest up to `until`."""
        return None

    async def _fetch_and_parse(self, target: Request | str, wrapper: Wrapper, *, links: bool) -> ParsedPage:
        page = await self.fetch_page(target)
        return await self._parse(target, page, wrapper, links=links, keep_document=page.is_shared)

    async def _parse(
        self, target: Request | str, page: Page, wrapper: Wrapper, *, links: bool = False, keep_document: bool
    ) -> ParsedPage:
        """With `keep_document`, other steps and agents reuse the tree. Otherwise the thread frees it."""
        document = get_document(page) if keep_document else page.to_document()
        page_number = _get_page_number(target)

        def apply_wrapper() -> ParseResult:
            return wrapper.read(document if keep_document else copy(document), page=page_number, links=links)

        result = await self.bounded_caller.call(apply_wrapper, len(page.body))
        parsed = self._build_page(target, page.url, result, wrapper)
        if not parsed.result.has_end_marker:
            parsed.tail_hash = xxh3_64_intdigest(_VOLATILE_WORD.sub(b"", page.body[-200:])[-64:])
        return parsed

    def _build_page(
        self, target: Request | str, url: str, result: ParseResult, wrapper: Wrapper
    ) -> ParsedPage:
        request = to_request(target)
        return ParsedPage(
            id=compute_page_id(request, wrapper),
            request=request,
            url=url,
            key=self._get_page_key(request),
            result=result,
            wrapper=wrapper,
            number=_get_page_number(target),
            is_start=request.url in self._configured_urls,
        )

    def is_absent(self, url: str, wrapper: Wrapper, error: TheseusError) -> bool:
        """Return whether `error` from reading the link `url` means that it is not one of the site's pages."""
        if isinstance(error, ForbiddenError):
            # A watched page that robots.txt now forbids may still exist.
            return not self._had_records(url, wrapper)
        return isinstance(error, StatusError) and error.status in (404, 410)

    def _had_records(self, target: Request | str, wrapper: Wrapper) -> bool:
        """Return whether `target` had records at the last check."""
        return False

    def _get_page_key(self, request: Request) -> str:
        return strip_url_passwords(request.url)


def to_request(target: Request | str) -> Request:
    """Return `target` as a plain Request, which is the form that is hashed, stored and coalesced."""
    if isinstance(target, str):
        return Request(target)
    return Request(target.url) if isinstance(target, NextPageRequest) else target


def compute_page_id(request: Request, wrapper: Wrapper) -> int:
    return xxh3_64_intdigest(json.encode((request, wrapper.fingerprint)))


def get_document(page: Page) -> Document:
    """Return the one Document of `page`, so that the steps and agents that share the page parse it once."""
    if page.parsed is None:
        page.parsed = page.to_document()
    document: Document = page.parsed
    return document


def _get_page_number(target: Request | str) -> int:
    return target.number if isinstance(target, NextPageRequest) else 1
