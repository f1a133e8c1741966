"""The cookie jar of one check or one login."""

import re
from typing import Any

# Slow to import, and not needed by a check that sends a single request.
lazy from http import cookiejar
lazy from urllib.request import Request as UrllibRequest

from msgspec import Struct

_ATTRIBUTE_VALUES = {
    "domain": re.compile(".+"),
    "expires": re.compile(".+"),
    "max-age": re.compile("-?[0-9]{1,18}"),
    "path": re.compile(".*"),
    "secure": re.compile(".*"),
}


class Cookie(Struct, frozen=True, array_like=True):
    """A cookie in its stored form. Fields are encoded by position."""

    name: str
    value: str | None
    domain: str
    """Starts with a dot if the cookie is also sent to subdomains."""
    path: str
    secure: bool
    expires: int | None


class LazyCookieJar:
    """A jar that defers parsing Set-Cookie headers until a later request needs them."""

    def __init__(self) -> None:
        self._unparsed_headers: list[tuple[str, list[str]]] = []
        self._jar: cookiejar.CookieJar | None = None

    def add_response_cookies(self, url: str, set_cookie_headers: list[str]) -> None:
        self._unparsed_headers.append((url, set_cookie_headers))

    def get_header(self, url: str, configured_header: str | None) -> str | None:
        """Return the Cookie header for `url`. The site's cookies override those in `configured_header`."""
        if self._jar is None and not self._unparsed_headers:
            return configured_header
        request = UrllibRequest(url)
        self._get_jar().add_cookie_header(request)
        if not (site_header := request.get_header("Cookie")) or not configured_header:
            return site_header or configured_header
        overridden_names = {_get_cookie_name(pair) for pair in site_header.split(";")}
        configured_pairs = [
            pair.strip()
            for pair in configured_header.split(";")
            if _get_cookie_name(pair) not in overridden_names
        ]
        return "; ".join([*configured_pairs, site_header])

    def export_cookies(self) -> list[Cookie]:
        return [
            Cookie(
                name=cookie.name,
                value=cookie.value,
                domain=cookie.domain,
                path=cookie.path,
                secure=cookie.secure,
                expires=cookie.expires,
            )
            for cookie in self._get_jar()
        ]

    def restore_cookies(self, cookies: list[Cookie]) -> None:
        """Replace the contents of the jar with `cookies`."""
        jar = self._get_jar()
        jar.clear()
        for cookie in cookies:
            jar.set_cookie(_to_jar_cookie(cookie))

    def _get_jar(self) -> cookiejar.CookieJar:
        """Return the underlying jar, after parsing the pending Set-Cookie headers into it."""
        if self._jar is None:
            # As in browsers, a cookie without a Domain attribute is not sent to subdomains.
            strictness = cookiejar.DefaultCookiePolicy.DomainStrictNonDomain
            self._jar = cookiejar.CookieJar(cookiejar.DefaultCookiePolicy(strict_ns_domain=strictness))
        for url, headers in self._unparsed_headers:
            # A header that is not valid UTF-8 can be neither sent back nor stored.
            response: Any = _UrllibResponseAdapter(
                [header for header in map(_normalize_set_cookie, headers) if header.isprintable()]
            )
            self._jar.extract_cookies(response, UrllibRequest(url))
        self._unparsed_headers.clear()
        return self._jar


class _UrllibResponseAdapter:
    """The subset of urllib's response interface that `CookieJar.extract_cookies` calls."""

    def __init__(self, set_cookie_headers: list[str]) -> None:
        self._set_cookie_headers = set_cookie_headers

    def info(self) -> _UrllibResponseAdapter:
        return self

    def get_all(self, name: str, default: list[str]) -> list[str]:
        return self._set_cookie_headers if name == "Set-Cookie" else default


def _normalize_set_cookie(header: str) -> str:
    """Return `header` with only the attributes that RFC 6265 section 5.2 applies: the last valid of each.

    `http.cookiejar` would discard the entire cookie because of one invalid or obsolete attribute.
    """
    pair, *attributes = header.split(";")
    values = {}
    for attribute in attributes:
        name, _, value = (part.strip() for part in attribute.partition("="))
        if (pattern := _ATTRIBUTE_VALUES.get(name.lower())) and pattern.fullmatch(value):
            values[name.lower()] = value
    if not values.get("path", "/").startswith("/"):
        del values["path"]
    if "secure" in values:
        values["secure"] = "true"
    pair = "=".join(part.strip(" \t") for part in pair.split("=", 1))
    return "; ".join([pair, *(f"{name}={value}" for name, value in values.items())])


def _to_jar_cookie(cookie: Cookie) -> cookiejar.Cookie:
    includes_subdomains = cookie.domain.startswith(".")
    return cookiejar.Cookie(
        version=0,
        name=cookie.name,
        value=cookie.value,
        port=None,
        port_specified=False,
        domain=cookie.domain,
        domain_specified=includes_subdomains,
        domain_initial_dot=includes_subdomains,
        path=cookie.path,
        path_specified=True,
        secure=cookie.secure,
        expires=cookie.expires,
        discard=False,
        comment=None,
        comment_url=None,
        rest={},
    )


def _get_cookie_name(pair: str) -> str:
    return pair.partition("=")[0].strip()
