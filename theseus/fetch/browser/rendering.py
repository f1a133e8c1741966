"""Renders one page in a browser tab: runs the steps, waits until the page is idle and reads its HTML."""

import asyncio
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from multidict import CIMultiDict
from playwright import async_api as playwright

from theseus.fetch.browser.chromium import BrowserProfile
from theseus.fetch.browser.request_tracker import RequestTracker
from theseus.fetch.browser_steps import get_selectors, get_wait_seconds, to_playwright_selector
from theseus.fetch.compression import make_size_error
from theseus.fetch.config import BrowserStep
from theseus.fetch.errors import DeadlineError, FetchError, TransientError
from theseus.fetch.messages import PreparedRequest, Priority, Request, Response
from theseus.fetch.shared_resources import ResourceLease
from theseus.fetch.urls import ParsedUrl

IDLE_INTERVAL = 0.3
"""A page is idle after this many seconds without a request or a change in the length of its HTML."""
STEP_IDLE_TIMEOUT = 1.5
FINAL_IDLE_TIMEOUT = 5.0
OPTIONAL_STEP_TIMEOUT = 1.0

_FORWARDED_HEADERS = ("content-range", "link", "refresh", "retry-after")
_HTML_LENGTH_SCRIPT = "() => document.documentElement?.outerHTML.length ?? 0"
_SCROLL_SCRIPT = "() => document.scrollingElement.scrollTop = document.scrollingElement.scrollHeight"


class PageRenderer:
    """Renders the pages of one fetch session, each in a new tab."""

    def __init__(self, profile_lease: ResourceLease[BrowserProfile]) -> None:
        self._profile_lease = profile_lease
        self._start_request: Request | None = None

    async def close(self) -> None:
        await self._profile_lease.release()

    async def render_page(self, prepared: PreparedRequest) -> Response | None:
        """Return the page after its scripts and the configured steps have run, or None for a download."""
        target, request = prepared.target, prepared.request
        if request.method != "GET":
            raise FetchError(
                f"the browser supports only GET, got {request.method}. "
                "Submit the form with fill and click steps"
            )
        profile = self._profile_lease.resource
        self._start_request = self._start_request or request
        if request == self._start_request:
            steps, screenshot_path = profile.settings.steps, profile.settings.screenshot
        else:
            steps = profile.settings.next_steps if prepared.priority is Priority.PAGE else ()
            screenshot_path = None
        try:
            async with profile.pool.tab_semaphore:
                if profile.access.login:
                    await profile.push_cookies(prepared.cookie_jar)
                context = await profile.get_context()
                async with await context.new_page() as page:
                    tab = BrowserTab(page, profile, target)
                    response = await tab.load_page(request, prepared.headers, steps, screenshot_path)
                if profile.access.login:
                    await profile.pull_cookies(prepared.cookie_jar)
        except playwright.Error:
            # Playwright's message may contain a secret that a step typed.
            raise TransientError(f"the browser failed on a page of {target.origin.host}") from None
        return response


class BrowserTab:
    """A Playwright page that loads a single URL."""

    def __init__(self, page: playwright.Page, profile: BrowserProfile, target: ParsedUrl) -> None:
        self._page = page
        self._profile = profile
        self._target = target
        self._current_activity = "loading the page"
        self._tracker = RequestTracker(page)
        page.set_default_timeout(0)  # `load_page` applies one timeout to all operations.

    async def load_page(
        self,
        request: Request,
        headers: dict[str, str],
        steps: tuple[BrowserStep, ...],
        screenshot_path: str | None,
    ) -> Response | None:
        """Open `request`, run `steps` and return the result, or None if the URL is a download.

        Raises DeadlineError if this takes longer than the agent's `timeout`.
        """
        timeout = self._profile.access.timeout
        try:
            async with asyncio.timeout(timeout):
                await self._set_origin_headers(
                    {name: value for name, value in headers.items() if name != "Cookie"}
                )
                fragment = "".join(request.url.partition("#")[1:])
                if not await self._open_url(self._target.url + fragment):
                    return None
                if (await self._get_document_response()).ok:
                    await self._run_steps(steps)
                response = await self._build_response()
                if screenshot_path:
                    _save_screenshot(Path(screenshot_path), await self._page.screenshot(full_page=True))
                return response
        except TimeoutError:
            host = self._target.origin.host
            raise DeadlineError(
                f"{host} timed out after {timeout:g} s, while {self._current_activity}"
            ) from None

    async def _set_origin_headers(self, headers: dict[str, str]) -> None:
        """Add `headers` to the requests to the target's origin only.

        This uses the DevTools protocol, because Playwright's routes forward headers across redirects.
        """
        if not headers:
            return
        cdp_session = await self._page.context.new_cdp_session(self._page)

        async def continue_request(event: dict[str, Any]) -> None:
            merged_headers = CIMultiDict(event["request"]["headers"])
            merged_headers.update(headers)
            header_entries = [{"name": name, "value": value} for name, value in merged_headers.items()]
            with suppress(playwright.Error):  # The tab has closed.
                await cdp_session.send(
                    "Fetch.continueRequest", {"requestId": event["requestId"], "headers": header_entries}
                )

        cdp_session.on("Fetch.requestPaused", continue_request)
        origin = self._target.origin
        patterns = [{"urlPattern": f"{name}/*"} for name in {origin.name, f"https://{origin.host}"}]
        await cdp_session.send("Fetch.enable", {"patterns": patterns})

    async def _open_url(self, url: str) -> bool:
        """Navigate to `url`. Return False if it is a download."""
        try:
            await self._page.goto(url, wait_until="domcontentloaded")
        except playwright.Error as error:
            if "Download is starting" in error.message or "ERR_ABORTED" in error.message:
                return False
            # Raises the specific error, unless the cause was an error status with an empty body.
            await self._get_document_response()
        return True

    async def _get_document_response(self) -> playwright.Response:
        """Return the response of the latest navigation. Raises FetchError if the navigation failed."""
        navigation = self._tracker.navigation_request
        response = navigation and await navigation.response()
        if response and not (response.ok and navigation and navigation.failure):
            return response
        host = ParsedUrl.parse(navigation.url if navigation else self._target.url).origin.host
        if proxy_error := self._profile.proxy.errors_by_host.get(host):
            raise proxy_error
        error_code = re.search(r"ERR_\w+", (navigation and navigation.failure) or "")
        error_type = FetchError if error_code and "CERT" in error_code[0] else TransientError
        suffix = f" ({error_code[0]})" if error_code else ""
        raise error_type(f"the browser could not load a page of {host}{suffix}")

    async def _run_steps(self, steps: tuple[BrowserStep, ...]) -> None:
        for step_number, step in enumerate(steps, 1):
            if step.wait is None:
                await self._wait_until_idle(STEP_IDLE_TIMEOUT)
            self._current_activity = f"running browser step {step_number}"
            if selectors := ", ".join(get_selectors(step)):
                self._current_activity += f", waiting for {selectors}"
            try:
                await self._run_step(step, timeout_ms=OPTIONAL_STEP_TIMEOUT * 1000 if step.optional else 0)
            except playwright.TimeoutError:
                continue
            except playwright.Error:
                message = f"browser step {step_number} failed. Check its selector, key or option"
                raise FetchError(message) from None
        await self._wait_until_idle(FINAL_IDLE_TIMEOUT)

    async def _run_step(self, step: BrowserStep, timeout_ms: float) -> None:
        if seconds := get_wait_seconds(step):
            await asyncio.sleep(seconds)
        elif isinstance(step.wait, str):
            await self._locate_visible(step.wait).wait_for(timeout=timeout_ms)
            # The expected element is present, so the failed requests were not required.
            self._tracker.failed_data_requests.clear()
        elif step.click:
            await self._locate_visible(step.click).click(timeout=timeout_ms)
        elif step.press:
            await self._page.keyboard.press(step.press)
        for selector, text in (step.fill or {}).items():
            control = self._locate_visible(selector)
            if await control.evaluate("node => node.tagName == 'SELECT'", timeout=timeout_ms):
                await control.select_option(text, timeout=timeout_ms)
            else:
                await control.fill(text, timeout=timeout_ms)
        previous_height = None
        for _ in range(step.scroll or 0):
            height = await self._page.evaluate(_SCROLL_SCRIPT)
            if height == previous_height:
                break
            previous_height = height
            await self._wait_until_idle(STEP_IDLE_TIMEOUT)

    def _locate_visible(self, selector: str) -> playwright.Locator:
        return self._page.locator(to_playwright_selector(selector)).filter(visible=True).first

    async def _wait_until_idle(self, timeout: float) -> None:
        """Wait until the page is idle, or for `timeout` seconds, since some pages never are.

        `timeout` is tripled while a data request is pending, and ignored while a navigation is pending.
        """
        tracker, get_time = self._tracker, asyncio.get_running_loop().time
        start_time, previous_state = get_time(), None
        timeout = min(timeout, self._profile.access.timeout / 6)
        while (
            get_time() - start_time < timeout * (3 if tracker.has_pending_data else 1)
            or tracker.navigation_request in tracker.pending_requests
        ):
            state = None
            with suppress(playwright.Error):  # The page is navigating.
                state = (
                    tracker.request_count,
                    len(tracker.pending_requests),
                    await self._page.evaluate(_HTML_LENGTH_SCRIPT),
                )
            if state and state == previous_state and not tracker.pending_requests:
                return
            previous_state = state
            await asyncio.sleep(IDLE_INTERVAL / 6 if tracker.pending_requests else IDLE_INTERVAL)

    async def _build_response(self) -> Response:
        self._current_activity = "reading the page"
        document = await self._get_document_response()
        headers = CIMultiDict(
            (name, value) for name, value in document.headers.items() if name in _FORWARDED_HEADERS
        )
        if not document.ok:
            return Response(document.status, headers, b"")
        if cause := next(iter(self._tracker.failed_data_requests.values()), None):
            raise TransientError(
                f"a script's data request to {self._target.origin.host} failed ({cause}). "
                "If the page is complete without it, add a wait step with a selector of its content"
            )
        max_size = self._profile.access.max_size
        if await self._page.evaluate(_HTML_LENGTH_SCRIPT) > max_size:
            raise make_size_error(max_size, " after rendering")
        headers["Content-Type"] = document.headers.get("content-type", "text/html")
        if "html" in headers["Content-Type"]:
            headers["Content-Type"] = "text/html; charset=utf-8"
            body = (await self._page.content()).encode(errors="replace")
        else:
            body = await document.body()  # `content()` would return the browser's JSON or XML viewer.
        return Response(document.status, headers, body, url=ParsedUrl.parse(self._page.url).url)


def _save_screenshot(path: Path, image: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(image)
    except OSError as error:
        raise FetchError(f"could not save the screenshot as {path}: {error.strerror}") from None
