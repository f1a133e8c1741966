"""Compares a parsed page with its last state, to tell a real end of the records from a broken extraction."""

from functools import partial

from theseus.changes.error_pages import describe_error_page, find_error_line
from theseus.changes.parsed_page import ParsedPage
from theseus.changes.state import PageState
from theseus.documents import Document, Wrapper, extract_visible_text
from theseus.documents.pagination import find_linked_urls, find_next_url
from theseus.errors import TheseusError
from theseus.fetch import Page, Request
from theseus.fetch.errors import StatusError
from theseus.operators.page_source import PageSource
lazy from theseus.inference.next_link import suggest_next_link


async def describe_degradation(
    parsed: ParsedPage, page: Page, old: PageState, page_source: PageSource
) -> str | None:
    """Return why the records of `parsed`, or of the pages after it, may only have become unreadable."""
    result, wrapper = parsed.result, parsed.wrapper
    if wrapper is None or not result.is_complete:
        return None
    document, call = page.to_document().with_encoding(wrapper.encoding), page_source.bounded_caller.call
    if old.record_count and not result.records:
        text = await call(partial(extract_visible_text, document), len(page.body))
        line = find_error_line(text.split("\n"))
        return describe_error_page(line) if line else None
    if old.next_url and not result.next_url and result.has_end_marker:
        url = await call(partial(_find_unmatched_next_url, document, old.next_url), len(page.body))
        if url and await _leads_to_more_records(url, parsed, wrapper, page_source):
            return f'"{wrapper.next}" no longer finds the link to the next page. Edit that selector'
    return None


def _find_unmatched_next_url(document: Document, old_url: str) -> str | None:
    """Return the target of a link that looks like the one which the selector used to find."""
    if document.format == "html" and old_url in find_linked_urls(document.html):
        return old_url
    selector = suggest_next_link(document)
    return find_next_url(selector, document.get_tree(document.format), document.url, 1) if selector else None


async def _leads_to_more_records(
    url: str, parsed: ParsedPage, wrapper: Wrapper, page_source: PageSource
) -> bool:
    """The last page may keep a disabled link, to a page that is absent, empty or the same."""
    try:
        page = await page_source.fetch_page(Request(url))
        result = await page_source.bounded_caller.call(
            partial(wrapper.read, page.to_document()), len(page.body)
        )
    except TheseusError as error:
        return not (isinstance(error, StatusError) and error.status in (404, 410))
    # The wrapper of a Link step reads only the link, so its records cannot tell two pages apart.
    is_link_step = [spec.select for spec in wrapper.field_specs.values()] == [wrapper.next]
    return page.url != parsed.url and (is_link_step or result.records not in ([], parsed.result.records))
