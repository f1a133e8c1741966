"""An agent's request settings, validated before any request is sent."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from theseus.errors import InputError
from theseus.fetch.config import Browser, Login
from theseus.fetch.tls import load_tls_context
from theseus.fetch.urls import Origin, validate_url

# These import the HTML parser.
lazy from theseus.fetch.browser_validation import validate_browser
lazy from theseus.fetch.forms import validate_login

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_COOKIE_NAME = re.compile(r"[^\s\0-\x1f;=]+")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")
_MANAGED_HEADERS = {"content-length", "transfer-encoding", "if-none-match", "if-modified-since"}


@dataclass(frozen=True, eq=False, repr=False)
class Access:
    """One agent's request settings, with secrets expanded. An invalid setting raises InputError."""

    agent: str = ""
    origins: frozenset[str] = frozenset()
    """The origins of the agent's configured URLs. Only these may be private and receive `headers`."""
    headers: Mapping[str, str] = field(default_factory=dict)
    cookies: Mapping[str, str] = field(default_factory=dict)
    proxy: str | None = None
    verify: bool | str = True
    """Whether to verify TLS certificates, or the path of a certificate authority's PEM file."""
    timeout: float = 30.0
    max_size: int = 50_000_000
    retries: int = 2
    per_host: int | None = None
    delay: float = 0.0
    robots: bool = True
    follows_links: bool = False
    """If true, robots.txt is downloaded concurrently with the first page."""
    login: Login | None = None
    browser: Browser | None = None

    def __post_init__(self) -> None:
        self._validate_ranges()
        _validate_pairs("headers", self.headers)
        _validate_pairs("cookies", self.cookies)
        if self.proxy is not None:
            _validate_proxy(self.proxy)
        if isinstance(self.verify, str):
            load_tls_context(self.verify)
        if self.login:
            validate_login(self.login)
        if self.browser:
            validate_browser(self.browser, self.verify)

    def is_configured_origin(self, origin: Origin) -> bool:
        """Return whether `origin` is in `origins`, or is the https upgrade of one that is."""
        return origin.name in self.origins or f"http://{origin.host}" in self.origins

    def allows_private_address(self, origin: Origin) -> bool:
        """Return whether `origin` is a configured origin or that of the login page."""
        return self.is_configured_origin(origin) or (
            self.login is not None and validate_url(self.login.url).includes(origin)
        )

    @cached_property
    def configured_headers(self) -> dict[str, str]:
        """`headers` and `cookies` as request headers for the configured origins, with title-case names."""
        headers = {name.title(): value.strip() for name, value in self.headers.items()}
        # A value copied from a browser would advertise encodings that `decompress` does not support.
        headers.pop("Accept-Encoding", None)
        if self.cookies:
            pairs = [headers.get("Cookie"), *(f"{name}={value}" for name, value in self.cookies.items())]
            headers["Cookie"] = "; ".join(filter(None, pairs))
        return headers

    @cached_property
    def allows_validators(self) -> bool:
        """False if `headers` forbids a cached response, in which case no request is conditional."""
        directives = ",".join(self.configured_headers.get(name, "") for name in ("Cache-Control", "Pragma"))
        return {"no-cache", "no-store"}.isdisjoint(map(str.strip, directives.lower().split(",")))

    def _validate_ranges(self) -> None:
        for key, is_valid, expected_range in (
            ("timeout", 0 < self.timeout <= 86_400, "more than 0 and at most 86400 seconds"),
            ("max_size", self.max_size > 0, "more than 0 bytes"),
            ("retries", 0 <= self.retries <= 10, "from 0 to 10"),
            ("per_host", self.per_host is None or 1 <= self.per_host <= 256, "from 1 to 256"),
            ("delay", 0 <= self.delay <= 3600, "from 0 to 3600 seconds"),
        ):
            if not is_valid:
                raise InputError(f"{key} must be {expected_range}, got {getattr(self, key)}", key_path=(key,))


def _validate_proxy(proxy_url: str) -> None:
    # The message omits `proxy_url`, which may contain a password.
    if not proxy_url.lower().startswith(("http://", "https://")):
        message = "only HTTP proxies are supported. Set proxy to a URL such as http://proxy.example:3128"
        raise InputError(message, key_path=("proxy",))
    validate_url(proxy_url, ("proxy",))


def _validate_pairs(key: str, pairs: Mapping[str, str]) -> None:
    """Validate the setting `key`, "headers" or "cookies". Messages omit the values, which may be secrets."""
    is_header = key == "headers"
    for name, value in pairs.items():
        if not (_HEADER_NAME if is_header else _COOKIE_NAME).fullmatch(name):
            message = f"{name!r} is not a valid name in {key}. Use letters, digits and hyphens"
        elif is_header and name.lower() in _MANAGED_HEADERS:
            message = f"the header {name} is set by Theseus. Remove it from headers"
        elif _CONTROL_CHARACTER.search(value.strip() if is_header else value):
            message = f"the value of {name} contains a line break or a control character. Use a single line"
        elif not is_header and ";" in value:
            message = f"the value of {name} contains a semicolon. Use a separate entry for each cookie"
        else:
            continue
        raise InputError(message, key_path=(key, name))
