"""Redirects by the Refresh header or by `<meta http-equiv="refresh">`."""

import re
from typing import NamedTuple
lazy from html import unescape

lazy from w3lib.encoding import html_to_unicode

from theseus.documents.links import make_url_resolver
from theseus.fetch.errors import FetchError
from theseus.fetch.messages import Page
from theseus.fetch.urls import ParsedUrl

MAX_REFRESH_DELAY = 30
"""A longer delay, in seconds, is a session timeout on a page that is meant to be read."""

_META_REFRESH = re.compile(rb"http-equiv\s*+=\s*+[\"']?\s*+refresh", re.IGNORECASE)
# This runs on the event loop, so it scans in linear time instead of building a tree.
_MARKUP_TOKEN = re.compile(
    r"<!--.*?(?:-->|\Z)|<(?P<inert>script|style|template|textarea|title)[\s>].*?(?:</(?P=inert)|\Z)"
    r"""|<(?P<tag>meta|base|/?noscript)(?=[\s>])(?P<attributes>(?:[^<>"']|"[^<"]*+"|'[^<']*+')*+)>""",
    re.IGNORECASE | re.DOTALL,
)
_ATTRIBUTE = re.compile(r"""([^\s=/]++)(?:\s*+=\s*+(?:"([^"]*)"|'([^']*)'|(\S*)))?""")
_CHARACTER_REFERENCE = re.compile(r"&#?\w+;")
_REFRESH_VALUE = re.compile(
    r"\s*+(?P<delay>\d{1,9}+|(?=\.))[\d.]*+(?=[\s;,])\s*+[;,]?+\s*+(?:url\s*=\s*)?+"
    r"""(?:"(?P<double>[^"]*)|'(?P<single>[^']*)|(?P<bare>.*))""",
    re.IGNORECASE | re.DOTALL | re.ASCII,
)
_DOWNLOAD_PATH = re.compile(r"\.(?:7z|apk|bz2|deb|dmg|exe|gz|iso|jar|msi|pkg|rar|rpm|tar|tgz|xz|zip)$", re.I)


class Refresh(NamedTuple):
    target: ParsedUrl
    delay: int


def find_refresh(page: Page, header: str | None) -> Refresh | None:
    """Return the redirect in `header`, which is the Refresh header of `page`, or in its markup.

    Returns None if a browser would stay on `page`: for a reload, a download or a URL that is not http(s).
    """
    value, base_url, encoding = (header, page.url, "utf-8") if header else _find_meta_refresh(page)
    if not value or not (match := _REFRESH_VALUE.match(value)):
        return None
    delay = int(match["delay"] or 0)
    url = make_url_resolver(base_url, encoding)(_get_reference(match))
    try:
        target = ParsedUrl.parse(url or "")
    except FetchError:
        return None
    if delay > MAX_REFRESH_DELAY or target.url == page.url or _DOWNLOAD_PATH.search(target.path):
        return None
    return Refresh(target, delay)


def _get_reference(match: re.Match[str]) -> str:
    return (match["double"] or match["single"] or match["bare"] or "").strip()


def _find_meta_refresh(page: Page) -> tuple[str | None, str, str]:
    """Return the content of the first effective refresh element, the base URL and the page's encoding."""
    body, media_type = page.body, page.content_type.partition(";")[0].lower()
    # The substring tests are much faster than the pattern, and this runs on every response.
    if (media_type and "html" not in media_type) or not (b"efresh" in body or b"EFRESH" in body):
        return None, page.url, "utf-8"
    if not _META_REFRESH.search(body) or body[:64].lstrip().startswith((b"{", b"[")):
        return None, page.url, "utf-8"
    encoding, text = html_to_unicode(page.content_type, body, url=page.url)
    base_url, is_in_noscript, has_tried_noscript = None, False, False
    for token in _MARKUP_TOKEN.finditer(text):
        tag, attributes = (token["tag"] or "").lower(), _parse_attributes(token["attributes"] or "")
        if tag.endswith("noscript"):
            is_in_noscript = tag == "noscript"
        elif tag == "base":
            base_url = base_url or make_url_resolver(page.url)(attributes.get("href", ""))
        elif attributes.get("http-equiv", "").lower() == "refresh" and (content := attributes.get("content")):
            if not is_in_noscript or (not has_tried_noscript and _has_script_redirect(body, content)):
                return content, base_url or page.url, encoding
            has_tried_noscript = True
    return None, page.url, encoding


def _parse_attributes(source: str) -> dict[str, str]:
    # A reference needs its semicolon here, or "&region=" in a URL would start with a registered sign.
    return {
        name.lower(): _CHARACTER_REFERENCE.sub(lambda match: unescape(match[0]), "".join(values)).strip()
        for name, *values in reversed(_ATTRIBUTE.findall(source))
    }


def _has_script_redirect(body: bytes, content: str) -> bool:
    """Return whether a script navigates to the URL in `content`, a refresh inside `<noscript>`.

    Otherwise that URL is a notice for browsers without scripts, which visitors do not see.
    """
    if not (match := _REFRESH_VALUE.match(content)):
        return False
    pattern = rb"location[\w.\s=(]{1,30}[\"']%s[\"']" % re.escape(_get_reference(match).encode())
    return re.search(pattern, body.replace(b"\\/", b"/")) is not None
