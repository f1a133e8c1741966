"""Resolve relative URLs as a browser does."""

import re
from collections.abc import Callable
from urllib.parse import quote, urljoin, urlsplit

from theseus.documents.tree import DocumentTree

_ORIGIN = re.compile(r"https?://[^/?#]+")
# References that resolve by concatenation: no scheme, dot segment, empty segment or whitespace.
_PLAIN_PATH = re.compile(
    r"/?(?:[\w%~+-][\w%~+.,=@-]*/?)(?:(?<=/)[\w%~+-][\w%~+.,=@-]*/?)*(?:\?[^\s#]+)?",
)
_REFERENCE_PARTS = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]*:)?([^?#]*)(.*)", re.DOTALL)
_NON_ASCII = re.compile(r"[^\0-\x7f]+")


def make_link_resolver(tree: DocumentTree) -> Callable[[str], str | None]:
    """Return the resolver for the links in `tree`. Only an HTML tree has an `encoding` for queries."""
    return make_url_resolver(tree.base_url, getattr(tree, "encoding", "utf-8"))


def make_url_resolver(base_url: str, encoding: str = "utf-8") -> Callable[[str], str | None]:
    """Return a function that resolves a reference against `base_url`, or returns None if it is invalid.

    An empty reference is invalid. `encoding` is that of the HTML page, in which a link's query is sent.
    Simple paths are concatenated, because `join_url` is slower than selecting the link.
    """
    origin = _ORIGIN.match(base_url)
    directory_url = join_url(base_url, "x")[:-1] if origin else ""
    is_legacy_encoding = not encoding.lower().startswith("utf")

    def resolve_url(reference: str) -> str | None:
        reference = reference.strip()
        if is_legacy_encoding and not reference.isascii():
            reference = _encode_query(reference, encoding)
        if origin and _PLAIN_PATH.fullmatch(reference):
            return (origin[0] if reference[0] == "/" else directory_url) + reference
        try:
            return join_url(base_url, reference) if reference else None
        except ValueError:
            return None

    return resolve_url


def join_url(base_url: str, reference: str) -> str:
    """Resolve `reference` against `base_url`. Raises ValueError if either is invalid.

    Unlike `urljoin`, this keeps empty path segments, reads a backslash as a slash, and removes the dot
    segments of an absolute URL.
    """
    parts = _REFERENCE_PARTS.match(reference)
    assert parts is not None
    scheme, path, suffix = parts[1] or "", parts[2].replace("\\", "/"), parts[3]
    if not (scheme or base_url).lower().startswith(("http:", "https:")):
        return urljoin(base_url, reference)
    # `urljoin` keeps the empty segments of an absolute path. "/." keeps "//" from starting an authority.
    if path.startswith("//"):
        authority, _, absolute_path = path[2:].partition("/")
        if authority and "/." in f"/{absolute_path}":
            return urljoin(urljoin(base_url, f"{scheme}//{authority}"), f"/./{absolute_path}{suffix}")
    elif path and not scheme and path[0] != "/":
        directory = urlsplit(base_url).path.rpartition("/")[0]
        path = f"/.{directory}/{path}"
    return urljoin(base_url, scheme + path + suffix)


def normalize_page_url(url: str | None) -> str | None:
    """Return `url` without its fragment, or None if it is not an HTTP or HTTPS URL."""
    return url.partition("#")[0] if url and url[:8].lower().startswith(("http://", "https://")) else None


def _encode_query(reference: str, encoding: str) -> str:
    """Percent-encode the non-ASCII characters in the query of `reference` in `encoding`."""
    address, hash_sign, fragment = reference.partition("#")
    path, question_mark, query = address.partition("?")
    query = _NON_ASCII.sub(lambda match: quote(match[0], "", encoding, "xmlcharrefreplace"), query)
    return path + question_mark + query + hash_sign + fragment
