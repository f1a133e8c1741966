"""URL parsing and escaping. Error messages omit the URL, which may contain secrets."""

import re
from base64 import b64encode
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import quote, unquote_to_bytes

from msgspec import Struct
from yarl import URL

from theseus.documents.links import join_url
from theseus.errors import InputError
from theseus.fetch.errors import FetchError

_URL_PARTS = re.compile(r"(https?://[^/?#\\]*)([^#]*)", re.IGNORECASE)
_HOSTNAME = re.compile(r"[a-z0-9_.-]+|[0-9a-f:.]+")
# Existing escapes and reserved characters are preserved, because quoting them would break signed URLs.
_SAFE_CHARACTERS = "%/:=&?~+!$,;'@()*[]|^{}"
_UNSAFE_CHARACTER = re.compile(f"[^A-Za-z0-9_.{re.escape(_SAFE_CHARACTERS)}-]")


class Origin(Struct, frozen=True, gc=False):
    """The scheme, host and port of a URL."""

    name: str
    """The canonical form, such as `https://example.org:8443`."""
    host: str
    """`name` without the scheme. Host limits and pauses are keyed by it."""
    hostname: str
    port: int
    authorization: str | None
    """The Basic Authorization header, if the URL contained credentials."""

    def includes(self, other: Origin) -> bool:
        """Return whether `other` is this origin or its https upgrade."""
        return other.name == self.name or other.name == f"https://{self.host}"


class ParsedUrl(Struct, frozen=True, gc=False):
    """An absolute http(s) URL in the form in which it is requested."""

    origin: Origin
    url: str
    """Percent-encoded, without credentials or a fragment."""

    @classmethod
    def parse(cls, url: str) -> ParsedUrl:
        """Parse and escape `url`. Raises FetchError if it is not a valid http(s) URL."""
        match = _URL_PARTS.match(url.strip())
        if match is None:
            raise FetchError("the URL must start with http:// or https://")
        origin, path_and_query = _parse_origin(match[1]), match[2]
        if _UNSAFE_CHARACTER.search(path_and_query):
            path_and_query = _escape_path_and_query(path_and_query)
        separator = "" if path_and_query[:1] == "/" else "/"
        return cls(origin, f"{origin.name}{separator}{path_and_query}")

    def join(self, reference: str) -> ParsedUrl:
        """Resolve `reference` against this URL. Raises FetchError unless the result is an http(s) URL."""
        try:
            return ParsedUrl.parse(join_url(self.url, reference.strip()))
        except ValueError, FetchError:
            raise FetchError(
                f"a link or redirect from {self.origin.host} is not a valid http(s) URL"
            ) from None

    @property
    def path(self) -> str:
        return self.url[len(self.origin.name) :].partition("?")[0]


def validate_url(url: str, at: tuple[str | int, ...] = ()) -> Origin:
    """Return the origin of a user-supplied `url`. Raises InputError with the key path `at` if invalid."""
    try:
        return ParsedUrl.parse(url).origin
    except FetchError as error:
        raise InputError(f"{error}. Use a URL such as https://example.org/page", key_path=at) from None


def origins_of(urls: Iterable[str]) -> frozenset[str]:
    """Return the canonical origins of `urls`, for `Access.origins`. Raises InputError for an invalid URL."""
    return frozenset(validate_url(url).name for url in urls)


@lru_cache(maxsize=4096)
def _parse_origin(scheme_and_authority: str) -> Origin:
    try:
        url = URL(scheme_and_authority)
        if not url.raw_host or not url.port or not _HOSTNAME.fullmatch(url.raw_host):
            raise ValueError(scheme_and_authority)
    except ValueError:
        raise FetchError("the URL has no valid host and port") from None
    authorization = None
    if url.raw_user or url.raw_password:
        credentials = unquote_to_bytes(f"{url.raw_user or ''}:{url.raw_password or ''}")
        authorization = f"Basic {b64encode(credentials).decode()}"
    host = f"{url.host_subcomponent}" if url.is_default_port() else f"{url.host_subcomponent}:{url.port}"
    return Origin(
        name=f"{url.scheme}://{host}",
        host=host,
        hostname=url.raw_host,
        port=url.port,
        authorization=authorization,
    )


def _escape_path_and_query(text: str) -> str:
    """Percent-encode `text` as a browser would. Surrogate escapes from a header become their raw bytes."""
    try:
        return quote(re.sub("[\t\r\n]", "", text), _SAFE_CHARACTERS, errors="surrogateescape")
    except UnicodeEncodeError:
        raise FetchError("the URL contains an unpaired Unicode surrogate") from None
