"""Sends a prepared request through the coalescing group and the host limiter."""

from functools import partial

from theseus.fetch.access import Access
from theseus.fetch.coalescing import GroupMember
from theseus.fetch.context import FetchContext
from theseus.fetch.errors import UnreachableError
from theseus.fetch.messages import PreparedRequest, Response

CONDITIONAL_HEADERS = ("If-None-Match", "If-Modified-Since")


class RequestSender:
    """Sends the requests of one fetch session, with the browser if `access.browser` is set."""

    def __init__(self, context: FetchContext, access: Access) -> None:
        self.request_count = 0
        self.group_member: GroupMember | None = None
        self._renderer = context.create_renderer(access, access.browser) if access.browser else None
        self._context = context
        self._access = access

    async def send_request(self, prepared: PreparedRequest) -> Response:
        """Return the response to `prepared`, which another group member may have fetched."""
        if self.group_member is None:
            return await self._send_to_host(prepared)
        access = self._access
        coalescing_key = (
            (prepared.target.url, prepared.request.method, prepared.request.body),
            frozenset(header for header in prepared.headers.items() if header[0] not in CONDITIONAL_HEADERS),
            (access.proxy, access.verify, access.allows_private_address(prepared.target.origin)),
            (access.max_size, access.timeout),
        )
        conditional_headers = tuple(map(prepared.headers.get, CONDITIONAL_HEADERS))
        return await self.group_member.get_response(
            coalescing_key, conditional_headers, partial(self._send_to_host, prepared)
        )

    async def close(self) -> None:
        if self.group_member:
            self.group_member.leave_group()
        if self._renderer:
            await self._renderer.close()

    async def _send_to_host(self, prepared: PreparedRequest) -> Response:
        access = self._access
        limiter = self._context.get_host_limiter(prepared.target.origin.host)
        limiter.set_limits(access.agent, access.per_host, access.delay)
        await limiter.acquire(prepared.priority, prepared.crawl_delay)
        initial_response_count = limiter.response_count
        try:
            async with self._context.request_semaphore:
                self.request_count += 1
                prepared.is_sent = True
                response = await self._renderer.render_page(prepared) if self._renderer else None
                response = response or await self._context.client.send_prepared(
                    prepared.target, prepared.request, prepared.headers, access
                )
        except UnreachableError as error:
            # The host is down only if it responded to no other request in the meantime.
            if limiter.response_count == initial_response_count and access.proxy is None:
                limiter.fail_waiters(str(error))
            raise
        finally:
            limiter.release()
        limiter.record_response(response.status)
        return response
