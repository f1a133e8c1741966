"""The entry point of the package: creates fetch sessions and manages host limits."""

from collections.abc import Mapping
from typing import Self

from theseus.clock import Clock
from theseus.fetch.access import Access
from theseus.fetch.coalescing import RequestCoalescer
from theseus.fetch.context import FetchContext
from theseus.fetch.host_limiter import HostLimiter
from theseus.fetch.messages import MAX_HOST_PAUSE, Page, Request
from theseus.fetch.robots import RobotsCache
from theseus.fetch.session import FetchSession
from theseus.fetch.speculation import PrefetchChain
from theseus.fetch.urls import Origin, ParsedUrl

# Imports the HTML parser.
lazy from theseus.fetch.login import LoginSession


class Fetcher:
    """Creates sessions that share connections and host limits.

    Use one per process, as an async context manager.
    """

    def __init__(self, clock: Clock | None = None) -> None:
        self.clock = clock or Clock()
        self._context = FetchContext(self.clock, RobotsCache(self.clock, self._fetch_in_new_session))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._context.close()

    def visit(
        self,
        access: Access,
        login_state: bytes | None = None,
        prefetch_chain: PrefetchChain = (),
        coalescer: RequestCoalescer | None = None,
    ) -> FetchSession:
        """Open a session for one check of one start URL. The caller must close it.

        `login_state` is that of the previous check's session. `prefetch_chain` lists, in order, the pages
        that the previous check followed after the first, each with the validators that this check will send.
        `coalescer` shares responses with other checks, unless `access` has a login or a browser.
        """
        if access.login:
            return LoginSession(
                self._context, access, access.login, prefetch_chain=prefetch_chain, login_state=login_state
            )
        return FetchSession(self._context, access, prefetch_chain=prefetch_chain, coalescer=coalescer)

    def register_limits(self, access: Access) -> None:
        """Apply `access.per_host` and `access.delay` to its hosts before any agent sends a request."""
        for origin_name in access.origins:
            limiter = self.get_host_limiter(ParsedUrl.parse(origin_name).origin)
            limiter.set_limits(access.agent, access.per_host, access.delay)

    def unregister_limits(self, agent: str) -> None:
        """Remove the limits of `agent` from all hosts, after it was edited or deleted."""
        for limiter in self._context.host_limiters.values():
            limiter.set_limits(agent, per_host=None, delay=0.0)

    def get_host_limiter(self, origin: Origin) -> HostLimiter:
        return self._context.get_host_limiter(origin.host)

    def get_pauses(self) -> dict[str, float]:
        """Return the end time of each active Retry-After pause by host, for `restore_pauses`."""
        now = self.clock.now()
        return {
            host: limiter.paused_until
            for host, limiter in self._context.host_limiters.items()
            if limiter.paused_until > now
        }

    def restore_pauses(self, pauses: Mapping[str, float]) -> None:
        """Apply the `pauses` of another process, each limited to MAX_HOST_PAUSE seconds from now."""
        max_end_time = self.clock.now() + MAX_HOST_PAUSE
        for host, end_time in pauses.items():
            limiter = self._context.get_host_limiter(host)
            limiter.paused_until = max(limiter.paused_until, min(end_time, max_end_time))

    async def _fetch_in_new_session(self, request: Request, access: Access) -> Page:
        return await FetchSession(self._context, access).fetch(request)
