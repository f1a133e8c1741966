"""Infer the selector or URL template that leads to a list's next page."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from selectolax.lexbor import LexborNode

from theseus.documents.document import Document
from theseus.documents.html import HtmlTree
from theseus.documents.limits import DocumentError
from theseus.documents.pagination import LINK_HEADER, find_next_page
from theseus.documents.visible_text import extract_inline_text
from theseus.errors import InputError
from theseus.inference.css import build_compound_selectors, get_qualifier_name, get_qualifiers
from theseus.inference.data import format_json_step

_NEXT_TEXT = re.compile(
    r"(?i)[^\w\"]*(?:go to |page |p[aá]gina )?"
    r"(?:next|older(?: posts| entries)?|weiter|nächste|vor|suivante?|siguiente|successiv[ao]|avanti"
    r"|próxim[ao]|seguinte|volgende|następna|další|nästa|næste|neste|seuraava|sonraki|далее|следующая"
    r"|впер[её]д|次へ|次のページ|下一页|下一頁|다음)"
    r"(?: page| seite| \d+(?: \w+)?| results)?[^\w\"]*"
)
_NEXT_QUALIFIER = re.compile(r"(?i)(?:^|[_-])(?:next|older|more)(?:[_-]?(?:page|link|btn|button|posts))?$")
# These labels mean "next" only on a link with a pagination parameter.
_AMBIGUOUS_NEXT_TEXT = re.compile(r"(?i)[>›→»]|(?:load |show )?more(?: results)?[^\w\"]*")
_PAGINATED_URL = re.compile(r"(?i)[?&/](?:p|pg|page\w*|seite|start|offset|after|cursor|next)[=/-]?\w")
_FIRST_PAGE_PARAMETER = re.compile(r"(?i)[?&/](?:(?:p|pg|page\w*|seite)[=/-]?1|(?:start|offset)=0)(?!\w)")
_CURRENT_PAGE_CLASS = re.compile(r"[A-Za-z_-]*(?:current|active|selected)[A-Za-z_-]*")
_CURSOR_PARAMETERS = {
    "nextpagetoken": "pageToken",
    "next_page_token": "page_token",
    "next_cursor": "cursor",
    "after": "after",
}
_PAGE_COUNT = re.compile(r"(?i)(?:total|last|nb)_?pages?|page_?count|pages")


def suggest_next_link(document: Document) -> str | None:
    """Return a `next` setting that leads from `document` to another page on its host, or None."""
    return next(_generate_next_links(document), None)


def choose_next_link(first_page: Document, second_page: Document, second_url: str) -> str | None:
    """Return a `next` setting that leads from `first_page` to `second_url`, and onwards from `second_page`.

    A selector that fits the first page may match the link to the previous page on the second, or nothing.
    Return None if every setting leads back.
    """
    visited_urls = {_normalize_page_one(url) for url in (first_page.url, second_page.url, second_url)}
    third_urls = {
        setting: resolve_next_link(setting, second_page, page_number=2)
        for setting in (*_generate_next_links(first_page), *_generate_next_links(second_page))
        if resolve_next_link(setting, first_page) == second_url
    }
    advancing = (
        setting for setting, url in third_urls.items() if url and _normalize_page_one(url) not in visited_urls
    )
    # The second page may be the last, on which some pagers link to the page itself.
    ending = (
        setting
        for setting, url in third_urls.items()
        if url is None or _normalize_page_one(url) != _normalize_page_one(first_page.url)
    )
    return next(advancing, None) or next(ending, None)


def resolve_next_link(setting: str, document: Document, page_number: int = 1) -> str | None:
    """Return the URL that the `next` setting leads to from `document`, or None."""
    try:
        return find_next_page(setting, document, document.get_tree(document.format), page_number)
    except DocumentError, InputError:
        return None


def _normalize_page_one(url: str) -> str:
    """Return `url` without a page number of 1, so that both addresses of a first page are equal."""
    return _FIRST_PAGE_PARAMETER.sub("", url).replace("?", "&").rstrip("/&")


def _generate_next_links(document: Document) -> Iterator[str]:
    candidates: Iterable[str] = ()
    if document.format == "html":
        candidates = _generate_html_candidates(document.html)
    elif document.format == "json":
        candidates = _generate_json_candidates(document.get_tree("json").root, "$", document.url)
    for candidate in chain([LINK_HEADER], candidates):
        # An agent file would interpret ${...} in a link label as a secret reference.
        url = None if "${" in candidate else resolve_next_link(candidate, document)
        if url and url != document.url and urlsplit(url).hostname == urlsplit(document.url).hostname:
            yield candidate


def _generate_html_candidates(tree: HtmlTree) -> Iterator[str]:
    """Yield next-link selectors: labelled links first, as a position may match "previous" on later pages."""
    yield from ("a[rel~=next]", "link[rel~=next]")
    links = [
        (link, extract_inline_text(link), bool(_PAGINATED_URL.search(link.attrs["href"] or "")))
        for link in tree.root.css("a[href]:not([href=''], [href^='#'], [href^=javascript])")
    ]
    for link, text, is_paginated in links:
        if is_paginated or _NEXT_TEXT.fullmatch(text):
            yield from _generate_qualifier_selectors(link, "")
            yield from _generate_qualifier_selectors(link.parent, " a") if link.parent else ()
        for name in ("aria-label", "title"):
            if _NEXT_TEXT.fullmatch(label := link.attrs.get(name) or "") and "\\" not in label:
                yield f'a[{name}="{label}"]'
    yield from (
        _build_text_selector(tree, link, text) for link, text, _ in links if _NEXT_TEXT.fullmatch(text)
    )
    yield from (
        _build_text_selector(tree, link, text)
        for link, text, is_paginated in links
        if is_paginated and _AMBIGUOUS_NEXT_TEXT.fullmatch(text)
    )
    for link, text, _ in links:
        if text == "2" and "2" in (link.attrs["href"] or "") and link.parent:
            yield from _generate_sibling_selectors(link, "a")
            yield from _generate_sibling_selectors(link.parent, "* a")


def _generate_qualifier_selectors(node: LexborNode, suffix: str) -> Iterator[str]:
    return (
        f"{node.tag}{qualifier}{suffix}"
        for qualifier in get_qualifiers(node)
        if _NEXT_QUALIFIER.search(get_qualifier_name(qualifier))
    )


def _build_text_selector(tree: HtmlTree, link: LexborNode, text: str) -> str:
    """Return a selector for `link` by its `text`.

    A record title may contain the same word later, so match within the pager, or else match the full text.
    """
    word = max(re.findall(r"\w+", text) or [text], key=len)
    ancestor = link.parent
    for _ in range(3):
        if ancestor and ancestor.is_element_node and len(options := build_compound_selectors([ancestor])) > 1:
            selector = f'{options[0]} a:contains("{word}")'
            targets = {node.attrs.get("href") for node in tree.find_nodes(selector)}
            if targets == {link.attrs["href"]} and len(extract_inline_text(ancestor)) < 200:
                return selector
        ancestor = ancestor and ancestor.parent
    text_expression = 'translate(., "\xa0", " ")' if "\xa0" in link.text() else ""
    return f'//a[normalize-space({text_expression})="{text}"]'


def _generate_sibling_selectors(item: LexborNode, suffix: str) -> Iterator[str]:
    """Yield selectors for the link after the current page number, for pagers that have only numbers."""
    current = item.prev
    while current and not current.is_element_node:
        current = current.prev
    if not (
        item.parent
        and item.parent.is_element_node
        and current
        and extract_inline_text(current).startswith("1")
    ):
        return
    distinct_classes = set((current.attrs.get("class") or "").split()) - set(
        (item.attrs.get("class") or "").split()
    )
    states = [f".{name}" for name in sorted(distinct_classes) if _CURRENT_PAGE_CLASS.fullmatch(name)]
    if "aria-current" in current.attrs:
        states.append("[aria-current]")
    if current.tag != item.tag:
        states.append(build_compound_selectors([current])[-1])
    yield from (f"{build_compound_selectors([item.parent])[0]} > {state} + {suffix}" for state in states)


def _generate_json_candidates(value: Any, path: str, url: str, depth: int = 3) -> Iterator[str]:
    for key, item in value.items() if isinstance(value, dict) and depth else ():
        item_path = path + format_json_step(key)
        if isinstance(item, dict):
            yield from _generate_json_candidates(item, item_path, url, depth - 1)
        elif isinstance(item, str) and "next" in item_path.lower() and item.startswith(("http", "/", "?")):
            yield item_path
        elif item and (parameter := _CURSOR_PARAMETERS.get(key.lower())):
            yield _build_query_template(url, parameter, item_path)
        elif type(item) is int and item > 1 and _PAGE_COUNT.fullmatch(key):
            yield _build_query_template(url, "page", "page")


def _build_query_template(url: str, name: str, placeholder: str) -> str:
    pairs = parse_qsl(urlsplit(url).query, keep_blank_values=True)
    other_parameters = urlencode([(key, value) for key, value in pairs if key != name])
    return f"?{other_parameters}{'&' if other_parameters else ''}{name}={{{placeholder}}}"
