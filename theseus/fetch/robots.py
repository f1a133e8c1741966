"""robots.txt (RFC 9309), which applies to the links that an agent follows."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import replace
from typing import NamedTuple

lazy from protego import Protego

from theseus.clock import Clock
from theseus.fetch.access import Access
from theseus.fetch.errors import (
    FetchError,
    ForbiddenError,
    LoginRedirectError,
    RedirectLoopError,
    StatusError,
)
from theseus.fetch.messages import Page, Request
from theseus.fetch.urls import Origin, ParsedUrl

PRODUCT_TOKEN = "Theseus"
CACHE_TTL = 3600.0
MAX_PARSED_BYTES = 512 * 1024
MAX_CRAWL_DELAY = 60.0

type FetchFunction = Callable[[Request, Access], Awaitable[Page]]


class RobotsRules:
    """The rules of one robots.txt for PRODUCT_TOKEN. An empty `body` allows every URL."""

    def __init__(self, body: bytes = b"") -> None:
        self._parser = None
        self.crawl_delay = 0.0
        if body:
            if len(body) > MAX_PARSED_BYTES:
                body = body[:MAX_PARSED_BYTES].rpartition(b"\n")[0]
            self._parser = Protego.parse(body.decode("utf-8-sig", errors="replace"))
            self.crawl_delay = max(0.0, self._parser.crawl_delay(PRODUCT_TOKEN) or 0.0)

    def is_allowed(self, url: str) -> bool:
        return self._parser is None or self._parser.can_fetch(url, PRODUCT_TOKEN)

    def require_allowed(self, target: ParsedUrl) -> None:
        """Raise ForbiddenError if `target` is disallowed, or FetchError if the crawl delay is too long."""
        hint = "With the site's permission, set robots: false"
        if not self.is_allowed(target.url):
            raise ForbiddenError(f"the robots.txt of {target.origin.host} forbids this page. {hint}")
        if self.crawl_delay > MAX_CRAWL_DELAY:
            raise FetchError(
                f"the robots.txt of {target.origin.host} sets a Crawl-delay of {self.crawl_delay:g} s, "
                f"and the maximum is {MAX_CRAWL_DELAY:g} s. {hint}"
            )


class _CacheEntry(NamedTuple):
    expiry_time: float
    download: asyncio.Task[RobotsRules | FetchError]


class RobotsCache:
    """Caches each origin's rules for CACHE_TTL seconds. Concurrent checks share one download."""

    def __init__(self, clock: Clock, fetch_page: FetchFunction) -> None:
        self._clock = clock
        self._fetch_page = fetch_page
        self._entries: dict[Hashable, _CacheEntry] = {}

    async def check_link(self, target: ParsedUrl, access: Access) -> float:
        """Return the crawl delay for `target` in seconds, or 0 if `access.robots` is false.

        Raises FetchError if robots.txt disallows `target` or cannot be downloaded.
        """
        if not access.robots:
            return 0.0
        download = self.start_download(target.origin, access)
        rules = download.result() if download.done() else await asyncio.shield(download)
        if isinstance(rules, FetchError):
            raise FetchError(str(rules))
        rules.require_allowed(target)
        return rules.crawl_delay

    def start_download(self, origin: Origin, access: Access) -> asyncio.Task[RobotsRules | FetchError]:
        """Return the task that downloads the robots.txt of `origin`, starting it unless it is cached."""
        now, entries = self._clock.now(), self._entries
        # Insertion order is expiry order.
        while entries and entries[oldest_key := next(iter(entries))].expiry_time < now:
            del entries[oldest_key]
        key = origin.name, access.proxy, access.verify, access.allows_private_address(origin)
        if key not in entries:
            download = asyncio.create_task(self._download_rules(key, origin, access))
            entries[key] = _CacheEntry(now + CACHE_TTL, download)
        return entries[key].download

    async def close(self) -> None:
        cancelled_tasks = [entry.download for entry in self._entries.values() if entry.download.cancel()]
        self._entries.clear()
        await asyncio.gather(*cancelled_tasks, return_exceptions=True)

    async def _download_rules(
        self, key: Hashable, origin: Origin, access: Access
    ) -> RobotsRules | FetchError:
        robots_access = replace(access, follows_links=False, browser=None, max_size=Access.max_size)
        try:
            page = await self._fetch_page(Request(f"{origin.name}/robots.txt"), robots_access)
            return RobotsRules(page.body)
        except ForbiddenError, LoginRedirectError, RedirectLoopError:
            # Treated as missing. If the network policy blocks the whole site, the page request reports it.
            return RobotsRules()
        except FetchError as error:
            if isinstance(error, StatusError) and error.status < 500 and error.status != 429:
                return RobotsRules()
            self._entries.pop(key, None)
            return FetchError(f"links are not followed while robots.txt cannot be read: {error}")
