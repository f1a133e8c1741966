"""Form login: stores the session cookies between checks, detects their expiry and logs in again."""

import asyncio
from collections.abc import Awaitable
from dataclasses import replace

import msgspec
from msgspec import Struct
from xxhash import xxh3_64_intdigest

from theseus.fetch.access import Access
from theseus.fetch.config import Login
from theseus.fetch.context import FetchContext
from theseus.fetch.cookies import Cookie, LazyCookieJar
from theseus.fetch.errors import FetchError, ForbiddenError, StatusError
from theseus.fetch.forms import PASSWORD_INPUT, LoginPageParser
from theseus.fetch.messages import Page, Priority, Request, Validators
from theseus.fetch.session import FetchSession
from theseus.fetch.speculation import PrefetchChain
from theseus.fetch.urls import ParsedUrl, validate_url

_SESSION_EXPIRED_STATUSES = (401, 403, 419, 440)


class PageTraits(Struct, frozen=True, array_like=True):
    """Properties of a start page that often change when a site serves its logged-out version."""

    path: str
    has_login_link: bool


class LoginState(Struct, array_like=True):
    """The login data that is stored between checks. Fields are encoded by position."""

    config_hash: int
    cookies: list[Cookie]
    start_page_traits: PageTraits | None


class LoginManager:
    """One agent's login. Its concurrent checks share it, so that they log in only once."""

    def __init__(self, context: FetchContext, access: Access, login: Login) -> None:
        self.login = login
        self.cookie_jar = LazyCookieJar()
        self.has_session = False
        self.login_count = 0
        self.is_relogin_ineffective = False
        """True once a request has failed again after a new login, so expiry was not the cause."""
        # 16 bits detect a config edit, but are too few to brute-force the password from.
        self.config_hash = xxh3_64_intdigest(msgspec.json.encode((login.url, login.form))) & 0xFFFF
        self._context = context
        self._access = replace(access, browser=None, follows_links=False)
        self._lock = asyncio.Lock()
        self._error_message: str | None = None

    async def log_in(self, expected_login_count: int) -> None:
        """Log in, unless `login_count` shows that another task has since the caller read it.

        Raises FetchError if the login fails. Later calls raise the same error without a new attempt.
        """
        async with self._lock:
            if self._error_message is None and self.login_count == expected_login_count:
                # Use a new jar, so that late responses to the old session cannot overwrite its cookies.
                cookie_jar = LazyCookieJar()
                try:
                    await self._submit_form(cookie_jar)
                except FetchError as error:
                    self._error_message = f"could not log in: {error}"
                else:
                    self.cookie_jar = cookie_jar
                    self.login_count += 1
                    self.has_session = True
            if self._error_message:
                raise FetchError(self._error_message)

    async def close(self) -> None:
        """Do nothing: each session exports the cookies through its `login_state`."""

    async def _submit_form(self, cookie_jar: LazyCookieJar) -> None:
        def fetch_page(request: Request, access: Access) -> Awaitable[Page]:
            return FetchSession(self._context, access, cookie_jar=cookie_jar).fetch(request)

        parser = LoginPageParser(await fetch_page(Request(self.login.url), self._access), self.login)
        request = parser.build_submission()
        previous_cookies = cookie_jar.export_cookies()
        try:
            access = self._build_submission_access(ParsedUrl.parse(request.url), parser.page_url)
            result_page = await fetch_page(request, access)
        except StatusError as error:
            if error.status == 404 and cookie_jar.export_cookies() != previous_cookies:
                return  # The login set a cookie, so only its redirect target is missing.
            raise
        if self.login.logged_in is None and LoginPageParser(result_page, self.login).has_login_form():
            raise FetchError(
                f"{parser.page_url.origin.host} returned the login form again. "
                "Check the credentials in login.form"
            )

    def _build_submission_access(self, action_url: ParsedUrl, form_url: ParsedUrl) -> Access:
        """Return the settings for submitting the form. Raises ForbiddenError if `action_url` is untrusted."""
        access, action_origin = self._access, action_url.origin
        is_configured = access.is_configured_origin(action_origin)
        trusted_origins = (validate_url(url) for url in (self.login.url, self.login.submit_to) if url)
        if not is_configured and not any(origin.includes(action_origin) for origin in trusted_origins):
            raise ForbiddenError(
                f"the login form would send the password to {action_origin.name}. "
                "If that is intended, set login.submit_to to that origin"
            )
        # Web frameworks check these headers as CSRF protection.
        csrf_headers = {"Origin": form_url.origin.name, "Referer": form_url.origin.name + form_url.path}
        return replace(
            access,
            origins=access.origins | {action_origin.name},
            headers={**access.headers, **csrf_headers} if is_configured else csrf_headers,
            cookies=access.cookies if is_configured else {},
            retries=0,
        )


class LoginSession(FetchSession):
    """A fetch session that logs in first, and once more if a response indicates that the login expired."""

    def __init__(
        self,
        context: FetchContext,
        access: Access,
        login: Login,
        *,
        prefetch_chain: PrefetchChain,
        login_state: bytes | None,
    ) -> None:
        self._lease = context.shared_resources.acquire(
            LoginManager, access, lambda: LoginManager(context, access, login)
        )
        self._manager = manager = self._lease.resource
        super().__init__(context, access, prefetch_chain=prefetch_chain)
        self._start_request: Request | None = None
        self._start_page_traits: PageTraits | None = None
        stored_state = msgspec.msgpack.decode(login_state, type=LoginState) if login_state else None
        if stored_state and stored_state.config_hash == manager.config_hash:
            self._start_page_traits = stored_state.start_page_traits
            if not manager.has_session:
                manager.cookie_jar.restore_cookies(stored_state.cookies)
                manager.has_session = True

    @property
    def login_state(self) -> bytes | None:
        manager = self._manager
        if not manager.has_session:
            return None
        state = LoginState(manager.config_hash, manager.cookie_jar.export_cookies(), self._start_page_traits)
        return msgspec.msgpack.encode(state)

    async def fetch(
        self,
        request: Request,
        validators: Validators | None = None,
        *,
        is_followed_link: bool = False,
        priority: Priority = Priority.PAGE,
    ) -> Page:
        manager = self._manager
        self._start_request = self._start_request or request
        if not manager.has_session:
            await manager.log_in(expected_login_count=0)
        self._cookie_jar = manager.cookie_jar
        if not self.access.is_configured_origin(ParsedUrl.parse(request.url).origin):
            return await super().fetch(
                request, validators, is_followed_link=is_followed_link, priority=priority
            )
        has_retried = False
        while True:
            login_count, self._cookie_jar = manager.login_count, manager.cookie_jar
            is_new_login = login_count > 0
            try:
                page = await super().fetch(
                    request, validators, is_followed_link=is_followed_link, priority=priority
                )
                await self._require_logged_in(page, is_new_login)
            except (StatusError, _LoggedOutError) as error:
                if not self._indicates_expiry(error, request, is_new_login):
                    raise
                manager.is_relogin_ineffective = manager.is_relogin_ineffective or has_retried
                if has_retried or (manager.is_relogin_ineffective and manager.login_count == login_count):
                    raise
                await manager.log_in(expected_login_count=login_count)
                has_retried = True
            else:
                return page

    async def close(self) -> None:
        await super().close()
        await self._lease.release()

    def _indicates_expiry(self, error: FetchError, request: Request, is_new_login: bool) -> bool:
        if not isinstance(error, StatusError):
            return True
        # Some sites return 404 to anonymous users, to hide that the page exists.
        return error.status in _SESSION_EXPIRED_STATUSES or (
            error.status == 404 and request == self._start_request and not is_new_login
        )

    async def _require_logged_in(self, page: Page, is_new_login: bool) -> None:
        """Raise _LoggedOutError if `page` is the version for anonymous users.

        `is_new_login` is false if the cookies were restored from a previous check.
        """
        if page.not_modified:
            return
        login, is_start_page = self._manager.login, page.request == self._start_request
        parser = await asyncio.to_thread(LoginPageParser, page, login)
        if login.logged_in and parser.has_element(login.logged_in):
            return
        if login.logged_in and is_start_page:
            raise _LoggedOutError(f'not logged in: no element matches login.logged_in "{login.logged_in}"')
        requested_url, final_url = ParsedUrl.parse(page.request.url), parser.page_url
        is_redirected = (
            final_url.path != requested_url.path or final_url.origin.hostname != requested_url.origin.hostname
        )
        is_login_path = final_url.path == ParsedUrl.parse(login.url).path
        if parser.has_login_form() or (
            is_redirected and (is_login_path or parser.has_element(PASSWORD_INPUT))
        ):
            raise _LoggedOutError(
                f"not logged in: {requested_url.origin.host} returned its login page. Check the credentials "
                "in login.form; if the page also has a login form when logged in, set login.logged_in"
            )
        if is_start_page:
            self._update_start_page_traits(PageTraits(final_url.path, parser.has_login_link()), is_new_login)

    def _update_start_page_traits(self, traits: PageTraits, is_new_login: bool) -> None:
        """Store `traits`, or raise _LoggedOutError if their change indicates a logout."""
        previous_traits = self._start_page_traits
        if traits != previous_traits and not is_new_login:
            raise _LoggedOutError(
                "not logged in: the start page's path or login link changed since the login"
            )
        if traits.has_login_link and previous_traits and not previous_traits.has_login_link:
            raise _LoggedOutError(
                "not logged in: the start page now links to the login page. Check the credentials in "
                "login.form; if the page also has that link when logged in, set login.logged_in"
            )
        self._start_page_traits = traits


class _LoggedOutError(FetchError):
    """The site returned the version of the page for anonymous users."""
