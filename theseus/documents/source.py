"""The `select` filter: select from HTML, XML or JSON and return the matches as source text."""

import json
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

from cssselect import HTMLTranslator, SelectorError
from lxml import etree

from theseus.documents.document import Document
from theseus.documents.json import parse_json
from theseus.documents.jsonpath import compile_jsonpath, is_jsonpath
from theseus.documents.limits import DocumentError
from theseus.documents.selectors import (
    PREFIX_ATTRIBUTE,
    build_xpath,
    has_pseudo_element,
    is_xpath,
    validate_markup_selector,
)
from theseus.errors import InputError

_IGNORED_TAG = "theseus-ignored"


def validate_source_selectors(select: str, ignore: Sequence[str]) -> None:
    """Raise InputError unless `select` and `ignore` are valid selectors for the `select` filter."""
    if is_jsonpath(select):
        compile_jsonpath(select)
        if ignore:
            raise InputError(
                f'"ignore" applies only to HTML and XML. Narrow the JSONPath "{select}" instead.'
            )
        return
    for selector in (select, *ignore):
        validate_markup_selector(selector)
        if has_pseudo_element(selector):
            raise InputError(
                f'"{selector}" cannot be used in a filter. Use XPath that ends in /text() or /@name.'
            )


def select_source(text: str, select: str, ignore: Sequence[str]) -> str:
    """Return the source of each match of `select` in `text`, without the matches of `ignore`.

    Each match starts on a new line.
    """
    if not text.strip():
        return ""
    if is_jsonpath(select):
        matches = compile_jsonpath(select)(parse_json(text.encode()))
        return "\n".join(json.dumps(match, ensure_ascii=False) for match in matches)
    document = Document(text.encode(), encoding="utf-8")
    if document.format == "xml" and not document.xml.parse_error:
        root = document.xml.root
        matches, *ignored = (
            document.xml.select_text_roots(selector, ())[0] for selector in (select, *ignore)
        )
        etree.strip_attributes(root, PREFIX_ATTRIBUTE)
        return _serialize_matches(root, matches, ignored, "xml")
    # Use lxml: an HTML5 parser would drop the tags of table rows that an earlier filter extracted.
    root = etree.fromstring(document.body, etree.HTMLParser(encoding="utf-8", huge_tree=True))
    if root is None:
        return ""
    matches, *ignored = (_find_matches(root, selector) for selector in (select, *ignore))
    return _serialize_matches(root, matches, ignored, "html")


@lru_cache(maxsize=1024)
def _convert_to_xpath(selector: str) -> str:
    if is_xpath(selector):
        return build_xpath(selector, in_record=False)
    return HTMLTranslator().css_to_xpath(selector)


def _find_matches(root: Any, selector: str) -> list[Any]:
    try:
        result = root.xpath(_convert_to_xpath(selector))
    except (etree.XPathError, SelectorError) as error:
        raise DocumentError(f'the filter cannot select "{selector}" ({error}). Use plain XPath.') from None
    return result if isinstance(result, list) else [result]


def _serialize_matches(root: Any, matches: list[Any], ignored: list[list[Any]], method: Any) -> str:
    if ignored:
        for match in chain(*ignored):
            _erase_match(match)
        etree.strip_elements(root, _IGNORED_TAG, with_tail=False)
        matches = [match for match in matches if _is_attached(root, match)]
    return "\n".join(
        etree.tostring(match, pretty_print=True, method=method, encoding="unicode", with_tail=False)
        if etree.iselement(match)
        else str(match)
        for match in matches
    )


def _get_owner_element(match: Any) -> Any:
    """Return `match` if it is an element, the parent of a text or attribute, or None for a computed value."""
    return match if etree.iselement(match) else match.getparent() if hasattr(match, "getparent") else None


def _erase_match(match: Any) -> None:
    """Clear a text, attribute or comment, or rename an element so that `strip_elements` removes it."""
    if (element := _get_owner_element(match)) is None:
        return
    if element is match and isinstance(match.tag, str):
        match.tag = _IGNORED_TAG
    elif element is match:
        match.text = ""  # A comment.
    elif match.is_attribute:
        element.attrib.pop(match.attrname, None)
    else:
        setattr(element, "tail" if match.is_tail else "text", None)


def _is_attached(root: Any, match: Any) -> bool:
    element = _get_owner_element(match)
    return element is None or element is root or root in element.iterancestors()
