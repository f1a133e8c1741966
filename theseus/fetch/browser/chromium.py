"""Chromium through Playwright: one browser per process, and one browser context per agent."""

import asyncio
from contextlib import AsyncExitStack, suppress
from typing import Any

from playwright import async_api as playwright

from theseus.fetch.access import Access
from theseus.fetch.browser.proxy import PolicyProxy
from theseus.fetch.browser_executable import find_chromium
from theseus.fetch.client import USER_AGENT
from theseus.fetch.config import Browser
from theseus.fetch.cookies import Cookie, LazyCookieJar
from theseus.fetch.errors import FetchError

MAX_TABS = 8
_USER_AGENT_PREFIX = "Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko)"
# Without these flags, WebRTC sends UDP traffic that bypasses the proxy.
_LAUNCH_FLAGS = [
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
]


class ChromiumPool:
    """The running browsers, one per executable. Each is launched on first use."""

    def __init__(self) -> None:
        self.tab_semaphore = asyncio.Semaphore(MAX_TABS)
        self._lock = asyncio.Lock()
        self._exit_stack = AsyncExitStack()
        self._driver_and_proxy_url: tuple[playwright.Playwright, str] | None = None
        self._browsers: dict[str, playwright.Browser] = {}

    async def get_browser(self, executable_path: str) -> playwright.Browser:
        """Return the browser for `executable_path`, launching it if it is not running."""
        async with self._lock:
            browser = self._browsers.get(executable_path)
            if browser is None or not browser.is_connected():
                browser = self._browsers[executable_path] = await self._launch_browser(executable_path)
            return browser

    async def close(self) -> None:
        await self._exit_stack.aclose()

    async def _launch_browser(self, executable_path: str) -> playwright.Browser:
        if self._driver_and_proxy_url is None:
            deny_all_proxy = PolicyProxy(None)
            self._exit_stack.push_async_callback(deny_all_proxy.close)
            self._driver_and_proxy_url = (
                await self._exit_stack.enter_async_context(playwright.async_playwright()),
                await deny_all_proxy.start_server(),
            )
        driver, proxy_url = self._driver_and_proxy_url
        # Chromium's sandbox is unavailable to root and in most containers.
        for use_sandbox in (True, False):
            with suppress(playwright.Error):
                browser = await driver.chromium.launch(
                    executable_path=executable_path,
                    args=_LAUNCH_FLAGS,
                    chromium_sandbox=use_sandbox,
                    proxy=_build_proxy_settings(proxy_url),
                    handle_sigint=False,
                )
                self._exit_stack.push_async_callback(browser.close)
                return browser
        raise FetchError(f"could not start {executable_path}. Run it with --headless to see the error")


class BrowserProfile:
    """One agent's browser context, with separate cookies, storage and proxy."""

    def __init__(self, pool: ChromiumPool, access: Access, settings: Browser) -> None:
        self.pool = pool
        self.access = access
        self.settings = settings
        self.proxy = PolicyProxy(access)
        self._lock = asyncio.Lock()
        self._context: playwright.BrowserContext | None = None
        self._synced_cookies: list[Cookie] = []

    async def get_context(self) -> playwright.BrowserContext:
        async with self._lock:
            if self._context is None:
                self._context = await self._create_context()
            return self._context

    async def push_cookies(self, cookie_jar: LazyCookieJar) -> None:
        """Copy the login cookies from `cookie_jar` to the browser, if they changed since the last copy."""
        if (cookies := cookie_jar.export_cookies()) != self._synced_cookies:
            self._synced_cookies = cookies
            context = await self.get_context()
            await context.add_cookies([_to_playwright_cookie(cookie) for cookie in cookies])

    async def pull_cookies(self, cookie_jar: LazyCookieJar) -> None:
        """Copy the browser's cookies to `cookie_jar` for storage, unless the jar changed since the push."""
        context = await self.get_context()
        browser_cookies = await context.cookies()
        if cookie_jar.export_cookies() == self._synced_cookies:
            cookie_jar.restore_cookies([_from_playwright_cookie(cookie) for cookie in browser_cookies])
            self._synced_cookies = cookie_jar.export_cookies()

    async def close(self) -> None:
        if self._context:
            with suppress(playwright.Error):  # The browser may have crashed.
                await self._context.close()
        await self.proxy.close()

    async def _create_context(self) -> playwright.BrowserContext:
        browser = await self.pool.get_browser(find_chromium(self.settings))
        context = await browser.new_context(
            proxy=_build_proxy_settings(await self.proxy.start_server()),
            user_agent=f"{_USER_AGENT_PREFIX} Chrome/{browser.version} {USER_AGENT}",
            ignore_https_errors=not self.access.verify,
            service_workers="block",
            accept_downloads=False,
        )
        cookie_pairs = [
            pair.strip().partition("=")
            for pair in self.access.configured_headers.get("Cookie", "").split(";")
            if pair.strip()
        ]
        await context.add_cookies(
            [
                {"name": name, "value": value, "url": url}
                for url in self.access.origins
                for name, _, value in cookie_pairs
            ]
        )
        return context


def _build_proxy_settings(proxy_url: str) -> playwright.ProxySettings:
    # By default, Chromium bypasses the proxy for loopback and link-local addresses.
    return {"server": proxy_url, "bypass": "<-loopback>"}


def _to_playwright_cookie(cookie: Cookie) -> Any:
    # http.cookiejar appends ".local" to a hostname that has no dot.
    hostname = cookie.domain.removesuffix(".local")
    return {
        "name": cookie.name,
        "value": cookie.value or "",
        "expires": cookie.expires or -1,
        "domain": cookie.domain if "." in hostname else hostname,
        "path": cookie.path,
        "secure": cookie.secure,
    }


def _from_playwright_cookie(cookie: Any) -> Cookie:
    return Cookie(
        name=cookie["name"],
        value=cookie["value"],
        domain=cookie["domain"] if "." in cookie["domain"] else f"{cookie['domain']}.local",
        path=cookie["path"],
        secure=cookie["secure"],
        expires=int(cookie["expires"]) if cookie["expires"] > 0 else None,
    )
