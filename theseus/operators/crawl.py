"""A bounded crawl of one site."""

import asyncio
import re
from collections import deque
from collections.abc import AsyncIterator, Iterable
from functools import cached_property

from theseus.changes.parsed_page import ParsedPage
from theseus.dataflow import Gap, Input, Record, Relation, Resource, operator
from theseus.documents import Wrapper
from theseus.errors import InputError, TheseusError
from theseus.fetch.errors import FetchError
from theseus.fetch.scope import UrlScope
from theseus.fetch.urls import ParsedUrl
from theseus.operators.page_source import Listing, PageSource

MAX_CONCURRENT_PAGES = 32

_NON_HTML_SUFFIX = re.compile(
    r"\.(?:7z|apk|atom|avi|avif|bin|bmp|bz2|css|csv|deb|dmg|docx?|epub|exe|gif|gz|ico|ics|iso|jar|jpe?g|js|json"
    r"|m4a|mkv|mov|mp[34]|msi|od[pst]|ogg|pdf|png|pptx?|ps|rar|rpm|rss|svg|tar|tgz|tiff?|wav|web[mp]|whl|woff2?"
    r"|xlsx?|xml|xz|zip)$",
    re.IGNORECASE,
)
_LOGOUT = re.compile(r"[/=](?:log|sign)[_-]?(?:out|off)(?:$|[/.?&])", re.IGNORECASE)


@operator(effects=False, time_limit=None)
class Crawl:
    """Read a page and those that it links to on the same host, nearest first: a stream of each one's records.

    `start` is a URL, or records with a `url`, such as a Sitemap gives. `wrapper` is as in Retrieve;
    by default a page gives its text. Links are followed `depth` steps, if they contain one of the `include`
    patterns and none of `exclude`; * stands for anything and a final $ for the end. A page that is gone
    (404, 410) or that robots.txt forbids is left out. Any other failure makes the stream incomplete, as
    does finding more than `limit` pages.
    """

    start: Input[str | Relation[Record]]
    wrapper: Wrapper | None = None
    include: str | tuple[str, ...] = ()
    exclude: str | tuple[str, ...] = ()
    depth: int = 3
    limit: int = 1000

    def __post_init__(self) -> None:
        if self.limit < 1:
            raise InputError(f'"limit" must be at least 1, got {self.limit}.', key_path=("limit",))
        if self.depth < 0:
            raise InputError(f'"depth" must be at least 0, got {self.depth}.', key_path=("depth",))
        _ = self._scope  # Building it validates the patterns.

    @cached_property
    def _wrapper(self) -> Wrapper:
        return self.wrapper or Wrapper()

    @cached_property
    def _scope(self) -> UrlScope:
        return UrlScope(self.include, self.exclude)

    async def fire(
        self, start: str | Relation[Record], page_source: Resource[PageSource]
    ) -> AsyncIterator[Listing | Gap]:
        frontier = _Frontier(self.limit)
        frontier.add_urls([start] if isinstance(start, str) else [str(row["url"]) for row in start], depth=0)
        in_flight: deque[tuple[str, int, asyncio.Task[ParsedPage]]] = deque()
        try:
            # Pages are fetched together but consumed in order, so that `limit` always keeps the same pages.
            while frontier.pending or in_flight:
                while frontier.pending and len(in_flight) < MAX_CONCURRENT_PAGES:
                    url, depth = frontier.pending.popleft()
                    coroutine = page_source.read_page(url, self._wrapper, links=self.depth > 0)
                    in_flight.append((url, depth, asyncio.create_task(coroutine)))
                url, depth, task = in_flight.popleft()
                try:
                    page = await task
                except TheseusError as error:
                    if url == start:
                        raise
                    if not page_source.is_absent(url, self._wrapper, error):
                        yield Gap(f"{ParsedUrl.parse(url).path}: {error}")
                    continue
                if frontier.accept_page(page, depth):
                    links = frontier.filter_same_site(page.result.links) if depth < self.depth else []
                    frontier.add_urls(filter(self._should_follow, links), depth + 1)
                    yield Listing(page)
        finally:
            for *_, task in in_flight:
                task.cancel()
            await asyncio.gather(*(task for *_, task in in_flight), return_exceptions=True)
        if frontier.has_overflowed:
            yield Gap(f"the site has more than {self.limit:,} pages", limit=True)

    def _should_follow(self, url: str) -> bool:
        return url in self._scope and not (
            _NON_HTML_SUFFIX.search(url.partition("?")[0]) or _LOGOUT.search(url)
        )


class _Frontier:
    """The queue of URLs to read, without duplicates."""

    def __init__(self, limit: int) -> None:
        self.pending: deque[tuple[str, int]] = deque()
        self.has_overflowed = False
        self._limit = limit
        self._hosts: set[str] = set()
        self._queued_urls: set[str] = set()
        self._read_urls: set[str] = set()

    def add_urls(self, urls: Iterable[str], depth: int) -> None:
        for url in urls:
            parsed_url = _parse_url(url)
            if parsed_url is None or parsed_url.url in self._queued_urls or parsed_url.url in self._read_urls:
                continue
            if len(self._queued_urls) == self._limit:
                self.has_overflowed = True
                return
            self._queued_urls.add(parsed_url.url)
            self.pending.append((url, depth))

    def accept_page(self, page: ParsedPage, depth: int) -> bool:
        """Mark `page` as read. Return False if a redirect led off the site, or to a page already read."""
        host = ParsedUrl.parse(page.url).origin.host
        if depth == 0:
            self._hosts.add(host)
        if host not in self._hosts or page.url in self._read_urls:
            return False
        self._read_urls.add(page.url)
        return True

    def filter_same_site(self, urls: Iterable[str]) -> list[str]:
        return [
            url for url in urls if (parsed_url := _parse_url(url)) and parsed_url.origin.host in self._hosts
        ]


def _parse_url(url: str) -> ParsedUrl | None:
    try:
        return ParsedUrl.parse(url)
    except FetchError:
        return None
