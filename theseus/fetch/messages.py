"""The request, response and page types."""

import re
import string
from collections.abc import Mapping, Sequence
from email.utils import mktime_tz, parsedate_tz
from enum import IntEnum
from typing import Any, Self
from urllib.parse import quote, urlencode

import msgspec
from msgspec import Struct
from multidict import MultiMapping

from theseus.documents.links import make_url_resolver, normalize_page_url
from theseus.fetch.cookies import LazyCookieJar
from theseus.fetch.errors import StatusError
from theseus.fetch.urls import ParsedUrl
lazy from theseus.documents.document import Document

FORM_CONTENT_TYPE = "application/x-www-form-urlencoded"
MAX_HOST_PAUSE = 86_400.0
NO_PAGE_STATUSES = frozenset({202, 204, 205, 226})
"""Successful statuses whose body does not represent the resource. Bot challenges use 202."""

_LINK_VALUE = re.compile(r'<([^<>]*+)>((?:[^",]++|"(?:[^"\\]|\\.)*+")*+)')
_LINK_PARAMETER = re.compile(r';\s*+([\w*-]++)\s*+=\s*+("(?:[^"\\]|\\.)*+"|[^;\s]*)')
_BYTE_RANGE = re.compile(r"bytes[ =](\d{1,18})-(\d{1,18})/(\d{1,18}|\*)", re.IGNORECASE)


class Priority(IntEnum):
    """The order in which queued requests get a host's slots. PAGE is first, as the rest depends on it."""

    PAGE = 0
    PREFETCH = 1
    DETAIL = 2


class Request(Struct, frozen=True, gc=False, omit_defaults=True):
    """An HTTP request without headers. Stored and hashed by field name."""

    url: str
    method: str = "GET"
    body: bytes | None = None
    content_type: str | None = None

    @property
    def loop_key(self) -> str | Request:
        """The value that Loop compares to detect a repeat. A GET without a body equals its URL."""
        return self.url if self.method == "GET" and self.body is None else self

    @classmethod
    def from_form(
        cls, url: str, fields: Mapping[str, Any] | Sequence[tuple[str, Any]], method: str = "POST"
    ) -> Self:
        """Build a form submission. A list value repeats its name; with GET, `fields` extend the query."""
        encoded_fields = urlencode(fields, doseq=True)
        if method == "GET":
            url = url.partition("#")[0]
            return cls(f"{url}{'&' if '?' in url else '?'}{encoded_fields}")
        return cls(url, method, encoded_fields.encode(), FORM_CONTENT_TYPE)

    @classmethod
    def from_json(cls, url: str, value: Any, method: str = "POST") -> Self:
        return cls(url, method, msgspec.json.encode(value), "application/json")


class Validators(Struct, frozen=True, gc=False, array_like=True):
    """The cache validators for a conditional request. Fields are encoded by position."""

    etag: str | None = None
    last_modified: str | None = None
    url: str | None = None
    """The final URL, if redirected. The validators are sent only there, as they could match another page."""


class Page(Struct, eq=False, weakref=True):
    """The result of a successful request. Agents whose requests are coalesced receive the same object."""

    request: Request
    url: str
    """The URL after redirects, without credentials."""
    status: int
    content_type: str
    body: bytes
    digest: bytes
    validators: Validators | None = None
    not_modified: bool = False
    """True for an HTTP 304 response, in which case `body` and `digest` are empty."""
    is_shared: bool = False
    """True if other agents may receive this same object."""
    parsed: Any = None
    """A cache for the parsed `body`, so that it is parsed only once."""
    next_url: str | None = None
    """The target of `rel="next"` in the Link header. `digest` covers it."""

    def to_document(self, *, url: str | None = None, encoding: str | None = None) -> Document:
        """Return a new Document of this page. `url` replaces the page's own, for example a redacted one.

        Raises StatusError if the response only acknowledges a request, such as a POST, and has no page.
        """
        if self.status in NO_PAGE_STATUSES:
            raise StatusError(ParsedUrl.parse(self.url).origin.host, self.status)
        return Document(self.body, self.content_type, url or self.url, encoding, self.next_url)


class PreparedRequest(Struct, gc=False):
    """A single HTTP request with its final headers. Each redirect of a `Request` creates another."""

    target: ParsedUrl
    request: Request
    headers: dict[str, str]
    cookie_jar: LazyCookieJar
    """The jar that supplied the Cookie header, and that receives the response's cookies."""
    priority: Priority
    crawl_delay: float = 0.0
    is_sent: bool = False


class Response(Struct, eq=False):
    """A single HTTP response. `body` is empty unless `status` is 2xx."""

    status: int
    headers: MultiMapping[str]
    body: bytes
    url: str | None = None
    """The final URL of a rendered page, since the browser follows redirects itself."""
    page: Page | None = None
    """The page built from this response, cached so that coalesced checks share it."""

    def get_retry_after(self, now: float) -> float | None:
        """Return the Retry-After of a 429 or 503 response in seconds, or None if it is missing or invalid."""
        value = self.headers.get("Retry-After", "").strip()
        if self.status not in (429, 503) or not value:
            return None
        if value.isascii() and value.replace(".", "", 1).isdigit():
            return min(float(value), MAX_HOST_PAUSE)
        end_time = _parse_http_date(value)
        if end_time is None:
            return None
        return min(max(end_time - self._get_server_time(now), 0.0), MAX_HOST_PAUSE)

    @property
    def is_partial(self) -> bool:
        """Whether this is a 206 response with a part of the bytes. APIs also use 206 for a range of items."""
        if self.status != 206:
            return False
        content_range = self.headers.get("Content-Range", "")
        if match := _BYTE_RANGE.match(content_range):
            return int(match[1]) != 0 or str(int(match[2]) + 1) != match[3]
        return not content_range

    def get_next_url(self, base_url: str) -> str | None:
        """Return the http(s) target of `rel="next"` in the Link headers (RFC 8288), or None."""
        for header in self.headers.getall("Link", ()):
            for reference, parameter_text in _LINK_VALUE.findall(header):
                # Reversed, because the first occurrence of a parameter counts.
                pairs = reversed(_LINK_PARAMETER.findall(parameter_text))
                parameters = {name.lower(): value.strip("\"'") for name, value in pairs}
                if "next" in parameters.get("rel", "").lower().split() and not parameters.get("anchor"):
                    escaped = quote(reference.strip(), string.punctuation, errors="surrogateescape")
                    return normalize_page_url(make_url_resolver(base_url)(escaped))
        return None

    def get_validators(self, redirect_url: str | None, now: float) -> Validators | None:
        """Return the ETag, or else the Last-Modified date, or None if neither is safe to use."""
        etag = self.headers.get("ETag")
        # Only printable ASCII is unchanged by storing it and sending it back.
        if etag and etag.isascii() and etag.isprintable():
            return Validators(etag, None, redirect_url)
        last_modified = self.headers.get("Last-Modified")
        if not (last_modified and last_modified.isascii() and last_modified.isprintable()):
            return None
        modified_time = _parse_http_date(last_modified)
        # HTTP dates have a resolution of 1 s, so a newer page could change again and keep its date.
        if modified_time is not None and self._get_server_time(now) - modified_time > 1:
            return Validators(None, last_modified, redirect_url)
        return None

    def _get_server_time(self, now: float) -> float:
        """Return the time in the Date header, or else `now`. The other dates use the server's clock too."""
        return _parse_http_date(self.headers.get("Date", "")) or now


def _parse_http_date(text: str) -> float | None:
    try:
        date_tuple = parsedate_tz(text)
        return None if date_tuple is None else mktime_tz(date_tuple)
    except ValueError, OverflowError:
        return None
