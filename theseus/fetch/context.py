"""The process-wide state that all fetch sessions share."""

import asyncio
from functools import partial

from theseus.clock import Clock
from theseus.fetch.access import Access
from theseus.fetch.client import HttpClient
from theseus.fetch.config import Browser
from theseus.fetch.host_limiter import HostLimiter
from theseus.fetch.robots import RobotsCache
from theseus.fetch.shared_resources import SharedResources

# These import Playwright, an optional dependency.
lazy from theseus.fetch.browser.chromium import BrowserProfile, ChromiumPool
lazy from theseus.fetch.browser.rendering import PageRenderer

MAX_CONCURRENT_REQUESTS = 256
"""The limit over all hosts. Each request uses a socket and up to `max_size` bytes of memory."""


class FetchContext:
    """The connection pools, host limiters, robots.txt cache, logins and browsers of one Fetcher."""

    def __init__(self, clock: Clock, robots: RobotsCache) -> None:
        self.clock = clock
        self.robots = robots
        self.client = HttpClient()
        self.request_semaphore = asyncio.Semaphore(MAX_CONCURRENT_REQUESTS)
        self.shared_resources = SharedResources()
        self.host_limiters: dict[str, HostLimiter] = {}
        self._chromium_pool: ChromiumPool | None = None

    def get_host_limiter(self, host: str) -> HostLimiter:
        """Return the limiter of `host`, creating it on first use."""
        limiter = self.host_limiters.get(host)
        if limiter is None:
            limiter = self.host_limiters[host] = HostLimiter(host, self.clock)
        return limiter

    def create_renderer(self, access: Access, browser: Browser) -> PageRenderer:
        """Return a renderer that uses the browser profile shared by all open sessions with `access`."""
        self._chromium_pool = self._chromium_pool or ChromiumPool()
        create_profile = partial(BrowserProfile, self._chromium_pool, access, browser)
        return PageRenderer(self.shared_resources.acquire(BrowserProfile, access, create_profile))

    async def close(self) -> None:
        await self.robots.close()
        await self.client.close()
        await self.shared_resources.close()
        if self._chromium_pool:
            await self._chromium_pool.close()
