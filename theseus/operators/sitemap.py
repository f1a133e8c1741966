"""Sitemaps (sitemaps.org) as a source of URLs."""

import asyncio
import re
from functools import cached_property, partial

from theseus.dataflow import Gap, Input, Record, Relation, Resource, operator
from theseus.documents import Document, Wrapper
from theseus.documents.links import make_url_resolver, normalize_page_url
from theseus.errors import InputError, TheseusError
from theseus.fetch import Request
from theseus.fetch.compression import GZIP_MAGIC, decompress
from theseus.fetch.errors import LoginRedirectError, RedirectLoopError, StatusError
from theseus.fetch.scope import UrlScope
from theseus.fetch.urls import ParsedUrl
from theseus.operators.page_source import PageSource

MAX_SITEMAPS = 1000
MAX_CONCURRENT_SITEMAPS = 4
_TYPICAL_GZIP_RATIO = 10

_ENTRIES = Wrapper("/urlset/url | /sitemapindex/sitemap", {"url": "./loc", "lastmod": "./lastmod"})
_FEED = Wrapper("feed")
_SITEMAP_DIRECTIVE = re.compile(r"(?:^|\r)[ \t]*sitemap[ \t]*:[ \t]*([^\s#]+)", re.IGNORECASE | re.MULTILINE)


@operator(effects=False, time_limit=None)
class Sitemap:
    """List a site's pages as records with `url` and `lastmod`.

    `url` is a sitemap (XML, an index, a feed or plain text, gzipped or not), or a site's home page,
    whose sitemaps are those in its robots.txt, or else /sitemap.xml. A URL is kept if it contains
    one of the `include` patterns and none of `exclude`; * stands for anything and a final $ for the end.
    The list is incomplete if it would pass `limit`, or if one sitemap of several fails.
    """

    url: Input[str]
    include: str | tuple[str, ...] = ()
    exclude: str | tuple[str, ...] = ()
    limit: int = 500_000

    def __post_init__(self) -> None:
        if self.limit < 1:
            raise InputError(f'"limit" must be at least 1, got {self.limit}.', key_path=("limit",))
        _ = self._scope  # Building it validates the patterns.

    @cached_property
    def _scope(self) -> UrlScope:
        return UrlScope(self.include, self.exclude)

    async def fire(self, url: str, page_source: Resource[PageSource]) -> Relation[Record]:
        is_home = ParsedUrl.parse(url).path == "/" and "?" not in url
        sitemaps = dict.fromkeys(await _discover_sitemaps(url, page_source) if is_home else [url])
        pages: dict[str, Record] = {}
        gaps: list[Gap] = []
        read_count = 0
        while batch := list(sitemaps)[read_count : min(read_count + MAX_CONCURRENT_SITEMAPS, MAX_SITEMAPS)]:
            read_count += len(batch)
            for result in await asyncio.gather(
                *(_read_sitemap(sitemap_url, page_source) for sitemap_url in batch)
            ):
                if isinstance(result, Gap):
                    gaps.append(result)
                elif result[0]:
                    sitemaps |= dict.fromkeys(entry["url"] for entry in result[1])
                else:
                    pages |= {entry["url"]: entry for entry in result[1] if entry["url"] in self._scope}
            if len(pages) > self.limit:
                gaps.append(Gap(f"the sitemap has more than {self.limit:,} pages", limit=True))
                return Relation(list(pages.values())[: self.limit], gaps)
        if gaps and not pages:
            raise TheseusError(gaps[0].cause)
        if read_count < len(sitemaps):
            gaps.append(Gap(f"the index has more than {MAX_SITEMAPS:,} sitemaps. Name one of them"))
        return Relation(pages.values(), gaps)


async def _discover_sitemaps(home_url: str, page_source: PageSource) -> list[str]:
    root = home_url.partition("#")[0].rstrip("/")
    try:
        # `fetch_page` would treat this URL as a link, and robots.txt may forbid its own file.
        robots = await page_source.session.fetch(Request(f"{root}/robots.txt"))
    except LoginRedirectError, RedirectLoopError:
        return [f"{root}/sitemap.xml"]
    except StatusError as error:
        if error.status >= 500 or error.status == 429:
            raise
        return [f"{root}/sitemap.xml"]
    sitemap_urls = map(
        make_url_resolver(robots.url),
        _SITEMAP_DIRECTIVE.findall(robots.body.decode("utf-8-sig", errors="replace")),
    )
    return list(filter(None, sitemap_urls)) or [f"{root}/sitemap.xml"]


async def _read_sitemap(url: str, page_source: PageSource) -> tuple[bool, list[Record]] | Gap:
    try:
        page = await page_source.fetch_page(url)
        parse = partial(
            _parse_sitemap, page.body, page.content_type, page.url, page_source.session.access.max_size
        )
        expansion = _TYPICAL_GZIP_RATIO if page.body.startswith(GZIP_MAGIC) else 1
        return await page_source.bounded_caller.call(parse, len(page.body) * expansion)
    except TheseusError as error:
        return Gap(f"{url.rpartition('/')[2].partition('?')[0]} could not be read as a sitemap: {error}")


def _parse_sitemap(body: bytes, content_type: str, page_url: str, max_size: int) -> tuple[bool, list[Record]]:
    """Return whether `body` is an index of other sitemaps, and its entries."""
    body = decompress(body, "gzip", max_size) if body.startswith(GZIP_MAGIC) else body
    is_xml = re.search(rb"<(?:\w+:)?(urlset|sitemapindex)[\s>/]", body[:4096])
    document = Document(body, "application/xml" if is_xml else content_type, page_url)
    if is_xml:
        entries = _ENTRIES.read(document).records
    elif document.is_feed and (feed := _FEED.read(document)).is_complete:
        entries = [{"url": entry["link"], "lastmod": entry["updated"]} for entry in feed.records]
    elif normalize_page_url(document.text.lstrip()[:8]):
        entries = [
            {"url": line, "lastmod": None} for line in document.text.split() if normalize_page_url(line)
        ]
    else:
        raise TheseusError("it is neither a list of URLs, an index nor a feed")
    resolve = make_url_resolver(page_url)
    resolved = [
        entry | {"url": url} for entry in entries if (url := normalize_page_url(resolve(entry["url"] or "")))
    ]
    return is_xml is not None and is_xml[1] == b"sitemapindex", resolved
