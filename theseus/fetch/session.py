"""The HTTP session of one check: redirects, retries, cookies and conditional requests."""

from collections.abc import Callable

from xxhash import xxh3_128_digest

from theseus.fetch.access import Access
from theseus.fetch.coalescing import RequestCoalescer
from theseus.fetch.context import FetchContext
from theseus.fetch.cookies import LazyCookieJar
from theseus.fetch.errors import FetchError, ForbiddenError, RedirectLoopError, StatusError, TransientError
from theseus.fetch.messages import (
    NO_PAGE_STATUSES,
    Page,
    PreparedRequest,
    Priority,
    Request,
    Response,
    Validators,
)
from theseus.fetch.refresh import find_refresh
from theseus.fetch.sender import CONDITIONAL_HEADERS, RequestSender
from theseus.fetch.speculation import Prefetch, PrefetchChain, Prefetcher
from theseus.fetch.urls import Origin, ParsedUrl

# Imports the HTML parser.
lazy from theseus.fetch.forms import reject_login_redirect

MAX_REDIRECTS = 10
_REDIRECT_STATUSES = frozenset({301, 302, 303, 307, 308})
_RETRYABLE_STATUSES = frozenset({408, 429, 500, 502, 503, 504, 520, 521, 522, 523, 524})


class FetchSession:
    """The requests of one check of one start URL. Create it with `Fetcher.visit`, and close it afterwards."""

    def __init__(
        self,
        context: FetchContext,
        access: Access,
        *,
        prefetch_chain: PrefetchChain = (),
        coalescer: RequestCoalescer | None = None,
        cookie_jar: LazyCookieJar | None = None,
    ) -> None:
        self.access = access
        self._context = context
        self._cookie_jar = cookie_jar or LazyCookieJar()
        self._sender = RequestSender(context, access)
        if access.browser:
            # A rendered page depends on its scripts, so identical requests can give different pages.
            prefetch_chain, coalescer = (), None
        self._prefetcher = Prefetcher(prefetch_chain, self._send_prefetch) if prefetch_chain else None
        self._coalescer = coalescer
        self._start_origin: Origin | None = None
        self.is_final_page: Callable[[Page], bool] | None = None
        """Recognizes a body that had no refresh before, which saves scanning it again."""
        self._pagination_cookies: set[str | None] = set()

    @property
    def request_count(self) -> int:
        """The number of requests sent, including prefetches and retries."""
        return self._sender.request_count

    @property
    def login_state(self) -> bytes | None:
        """The value to pass to `Fetcher.visit` in the next check, or None without a login."""
        return None

    @property
    def has_prefetch_missed(self) -> bool:
        """Whether most prefetches were unused, or the Cookie header changed between pages."""
        return len(self._pagination_cookies) > 1 or (
            self._prefetcher is not None and self._prefetcher.has_missed
        )

    async def fetch(
        self,
        request: Request,
        validators: Validators | None = None,
        *,
        is_followed_link: bool = False,
        priority: Priority = Priority.PAGE,
    ) -> Page:
        """Return the page for `request`, following redirects and retrying transient failures.

        `validators` make the request conditional. robots.txt applies only if `is_followed_link` is true.
        Raises FetchError if the page cannot be fetched.
        """
        initial_target = target = ParsedUrl.parse(request.url)
        if self._start_origin is None:
            self._start_session(request, initial_target.origin)
        current_request, cookie_jar = request, self._cookie_jar
        is_next_page = is_followed_link and priority is Priority.PAGE
        refreshed_pages: dict[str, Page] = {}
        for _ in range(MAX_REDIRECTS + 1):
            crawl_delay = (
                await self._context.robots.check_link(target, self.access) if is_followed_link else 0.0
            )
            prepared = PreparedRequest(
                target=target,
                request=current_request,
                headers={},
                cookie_jar=cookie_jar,
                priority=priority,
                crawl_delay=crawl_delay,
            )
            self._set_headers(prepared, initial_target, validators)
            if is_next_page and target is initial_target and len(self._pagination_cookies) < 2:
                self._pagination_cookies.add(prepared.headers.get("Cookie"))
            response = await self._send_with_retries(prepared)
            if response.status in _REDIRECT_STATUSES and "Location" in response.headers:
                target = target.join(response.headers["Location"])
                current_request = _build_redirect_request(
                    current_request, response.status, initial_target.origin, target
                )
                continue
            page = self._build_page(request, prepared, response, validators)
            header = response.headers.get("Refresh")
            is_final = not header and self.is_final_page and self.is_final_page(page)
            if not is_final and (refresh := find_refresh(page, header)):
                # Timed refreshes that return to a path are a slide show, or a reload with a new query.
                address = page.url.partition("?")[0]
                if not (refresh.delay and address in refreshed_pages):
                    refreshed_pages.setdefault(address, page)
                    target, current_request = refresh.target, Request(refresh.target.url)
                    continue
                page = refreshed_pages[address]
            if page.url != initial_target.url and not (is_followed_link or self.access.login):
                reject_login_redirect(initial_target, page)
            if self._prefetcher and priority is Priority.PAGE:
                self._advance_prefetcher(self._prefetcher, request, initial_target.origin)
            return page
        raise RedirectLoopError(f"{initial_target.origin.host} redirects more than {MAX_REDIRECTS} times")

    async def close(self) -> None:
        if self._prefetcher:
            await self._prefetcher.close()
        await self._sender.close()

    def _start_session(self, start_request: Request, start_origin: Origin) -> None:
        self._start_origin = start_origin
        if self._coalescer:
            self._sender.group_member = self._coalescer.join_group(start_request)
        if self.access.follows_links and self.access.robots:
            # Saves the first followed link a round trip.
            self._context.robots.start_download(start_origin, self.access)

    def _set_headers(
        self, prepared: PreparedRequest, initial_target: ParsedUrl, validators: Validators | None
    ) -> None:
        """Fill `prepared.headers`. `initial_target` is the URL that was requested before any redirect."""
        target, request, headers = prepared.target, prepared.request, prepared.headers
        origin = target.origin
        if initial_target.origin.includes(origin) and self.access.is_configured_origin(origin):
            headers.update(self.access.configured_headers)
        for credential_origin in (origin, initial_target.origin, self._start_origin):
            if credential_origin and credential_origin.authorization and credential_origin.includes(origin):
                headers.setdefault("Authorization", credential_origin.authorization)
        if cookie_header := prepared.cookie_jar.get_header(target.url, headers.get("Cookie")):
            headers["Cookie"] = cookie_header
        if request.content_type:
            headers.setdefault("Content-Type", request.content_type)
        if not (validators and request.method == "GET" and self.access.allows_validators):
            return
        if (validators.url or initial_target.url) == target.url:
            if validators.etag:
                headers["If-None-Match"] = validators.etag
            elif validators.last_modified:
                headers["If-Modified-Since"] = validators.last_modified

    async def _send_with_retries(self, prepared: PreparedRequest) -> Response:
        """Return the response to `prepared`, retrying transient failures up to `access.retries` times."""
        prefetched_response = await self._prefetcher.take_response(prepared) if self._prefetcher else None
        attempt = 0
        while True:
            is_last_attempt = attempt == self.access.retries
            try:
                response = prefetched_response or await self._sender.send_request(prepared)
            except TransientError:
                if is_last_attempt:
                    raise
            else:
                if set_cookie_headers := response.headers.getall("Set-Cookie", None):
                    prepared.cookie_jar.add_response_cookies(prepared.target.url, set_cookie_headers)
                if response.status not in _RETRYABLE_STATUSES:
                    return response
                if retry_after := response.get_retry_after(self._context.clock.now()):
                    limiter = self._context.get_host_limiter(prepared.target.origin.host)
                    limiter.pause_requests(retry_after)
                    is_last_attempt = is_last_attempt or not limiter.should_wait_for_pause()
                if is_last_attempt:
                    return response
            await self._context.clock.sleep(min(0.25 * 3**attempt, 10.0))
            prefetched_response, attempt = None, attempt + 1

    def _build_page(
        self, request: Request, prepared: PreparedRequest, response: Response, validators: Validators | None
    ) -> Page:
        """Convert the final `response` of `request` to a page. Raises StatusError if it has none."""
        url, status = response.url or prepared.target.url, response.status
        content_type = response.headers.get("Content-Type", "")
        if not content_type.isascii():
            content_type = content_type.encode("ascii", "ignore").decode()
        if status == 304 and not prepared.headers.keys().isdisjoint(CONDITIONAL_HEADERS):
            return Page(
                request=request,
                url=url,
                status=status,
                content_type=content_type,
                body=b"",
                digest=b"",
                validators=validators,
                not_modified=True,
            )
        now = self._context.clock.now()
        if (
            not 200 <= status < 300
            or (status in NO_PAGE_STATUSES and prepared.request.method == "GET")
            or (response.is_partial and "Range" not in prepared.headers)
        ):
            raise StatusError(prepared.target.origin.host, status, response.get_retry_after(now))
        if response.page is None or response.page.request != request:
            next_url, digest = response.get_next_url(url), xxh3_128_digest(response.body)
            response.page = Page(
                request=request,
                url=url,
                status=status,
                content_type=content_type,
                body=response.body,
                digest=xxh3_128_digest(digest + next_url.encode()) if next_url else digest,
                validators=response.get_validators(None if prepared.request is request else url, now),
                is_shared=self._sender.group_member is not None,
                next_url=next_url,
            )
        return response.page

    def _advance_prefetcher(self, prefetcher: Prefetcher, completed_request: Request, origin: Origin) -> None:
        limiter = self._context.get_host_limiter(origin.host)
        if limiter.limit > 1 and not limiter.delay:
            # Twice the limit, so that a free slot is reused without waiting for a page to be parsed.
            prefetcher.advance_window(completed_request, window_size=2 * limiter.limit)

    async def _send_prefetch(self, prefetch: Prefetch) -> Response:
        target = ParsedUrl.parse(prefetch.request.url)
        if crawl_delay := await self._context.robots.check_link(target, self.access):
            raise FetchError(f"prefetching is disabled by a Crawl-delay of {crawl_delay:g} s")
        prefetch.prepared = PreparedRequest(
            target=target,
            request=prefetch.request,
            headers={},
            cookie_jar=self._cookie_jar,
            priority=Priority.PREFETCH,
        )
        self._set_headers(prefetch.prepared, target, prefetch.validators)
        return await self._sender.send_request(prefetch.prepared)


def _build_redirect_request(
    request: Request, status: int, initial_origin: Origin, target: ParsedUrl
) -> Request:
    """Return the request that a browser would send to `target` after a redirect with `status`.

    Raises ForbiddenError if it would send the body of `request` outside `initial_origin`.
    """
    if (status == 303 and request.method != "HEAD") or (status < 303 and request.method == "POST"):
        return Request(target.url)
    if request.body and not initial_origin.includes(target.origin):
        raise ForbiddenError(
            f"{initial_origin.host} redirects to {target.origin.host}, but a request body is never sent to "
            "another origin. If you trust that host, use its URL directly"
        )
    return Request(target.url, request.method, request.body, request.content_type)
