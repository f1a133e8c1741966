"""Find the next page from a link, the Link header, or a URL template with a page number or a cursor."""

import re
from collections.abc import Callable
from urllib.parse import quote

from theseus.documents.document import Document
from theseus.documents.json import format_json_value
from theseus.documents.links import make_link_resolver, make_url_resolver, normalize_page_url
from theseus.documents.settings import Field
from theseus.documents.tree import DocumentTree

LINK_HEADER = "link-header"
"""The `next` setting that follows `rel="next"` in the response's Link header."""

_PLACEHOLDER = re.compile(r"(?<!\$)\{([^{}]+)}")


def list_next_selectors(next_setting: str) -> list[str]:
    """Return the selectors in the `next` setting: the setting itself, or a template's placeholders."""
    if next_setting == LINK_HEADER:
        return []
    placeholders = _PLACEHOLDER.findall(next_setting)
    return (
        [placeholder.strip() for placeholder in placeholders if placeholder != "page"]
        if placeholders
        else [next_setting]
    )


def find_next_page(next_setting: str, document: Document, tree: DocumentTree, page_number: int) -> str | None:
    """Return the URL of the page after `document`, whose parse tree is `tree`, or None."""
    if next_setting == LINK_HEADER:
        return document.next_url
    return find_next_url(next_setting, tree, document.url, page_number)


def find_next_url(next_setting: str, tree: DocumentTree, url: str, page_number: int) -> str | None:
    """Return the URL of the page after `url`, or None. `page_number` is the position of `url`, from 1."""
    if not _PLACEHOLDER.search(next_setting):
        links = tree.select_columns([tree.root], [Field(next_setting, "url", all=True)], [])[0][0]
        references = [link for link in links if isinstance(link, str) and not link.startswith("#")]
        return _resolve_first_url(references, make_link_resolver(tree))
    values = {}
    for placeholder in _PLACEHOLDER.findall(next_setting):
        if placeholder == "page":
            values[placeholder] = str(_get_page_number(next_setting, url, page_number) + 1)
            continue
        matches = tree.select_columns([tree.root], [Field(placeholder.strip())], [])[0][0]
        if not matches or matches[0] is None or matches[0] is False or matches[0] == "":
            return None
        values[placeholder] = format_json_value(matches[0])
    # A placeholder at the start of the template holds a URL; any other holds a value, which is escaped.
    reference = _PLACEHOLDER.sub(
        lambda match: quote(values[match[1]], safe="") if match.start() else values[match[1]], next_setting
    )
    return _resolve_first_url([reference], make_url_resolver(url))


def _resolve_first_url(references: list[str], resolve: Callable[[str], str | None]) -> str | None:
    return next((link for reference in references if (link := normalize_page_url(resolve(reference)))), None)


def _get_page_number(template: str, url: str, default: int) -> int:
    """Return the page number in `url`, or `default` if it has none. A listing can start at any page."""
    prefix = re.search(r"[?&/]?([^?&/{}]*/?)\{page}", template)
    page_numbers = (
        re.findall(rf"[?&/]{re.escape(prefix[1])}(\d{{1,9}})(?!\w)", url)
        if prefix and prefix[1].strip("/")
        else []
    )
    return int(page_numbers[-1]) if page_numbers else default


def find_linked_urls(tree: DocumentTree) -> list[str]:
    """Return the distinct HTTP URLs that the HTML `tree` links to, without fragments."""
    resolve = make_link_resolver(tree)
    references = tree.select_columns([tree.root], [Field("a::attr(href), area::attr(href)", all=True)], [])[
        0
    ][0]
    return list(
        dict.fromkeys(filter(None, (normalize_page_url(resolve(link)) for link in dict.fromkeys(references))))
    )
