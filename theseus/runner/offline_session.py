"""A fetch session that serves pages from a lookup function, and never sends a request."""

from collections.abc import Awaitable, Callable
from typing import Any, cast

from xxhash import xxh3_128_digest

from theseus.fetch import Access, FetchSession, Page, Request, Validators
from theseus.fetch.errors import StatusError
from theseus.fetch.urls import ParsedUrl

type PageLookup = Callable[[Request], Awaitable[Page]]
"""Returns the page of a request, or raises FetchError."""


class _OfflineSession:
    request_count = 0
    login_state = None
    has_prefetch_missed = False

    def __init__(self, access: Access, find_page: PageLookup) -> None:
        self.access = access
        self._find_page = find_page

    async def fetch(self, request: Request, validators: Validators | None = None, **_options: Any) -> Page:
        return await self._find_page(request)

    async def close(self) -> None:
        pass


def create_offline_session(access: Access, find_page: PageLookup) -> FetchSession:
    # Not a subclass, so that no inherited method can reach the network.
    return cast(FetchSession, _OfflineSession(access, find_page))


def build_page(request: Request, content_type: str, body: bytes) -> Page:
    """Return a successful response to `request`."""
    return Page(
        request=request,
        url=ParsedUrl.parse(request.url).url,
        status=200,
        content_type=content_type,
        body=body,
        digest=xxh3_128_digest(body),
    )


def make_not_found_error(request: Request) -> StatusError:
    return StatusError(ParsedUrl.parse(request.url).origin.host, 404)
