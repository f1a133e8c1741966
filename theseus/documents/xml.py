"""Parse XML and select from it, matching names without their namespace."""

import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from html.entities import html5
from typing import Any

from lxml import etree
lazy from cssselect import GenericTranslator, SelectorError

from theseus.documents.html_parser import check_attribute_count
from theseus.documents.limits import DocumentError
from theseus.documents.selectors import (
    PREFIX_ATTRIBUTE,
    PREFIXED_NAME,
    CssSelector,
    build_xpath,
    has_pseudo_element,
    is_prefixed_name,
    is_xpath,
    parse_css,
)
from theseus.documents.settings import Field
from theseus.documents.text import normalize_lines, normalize_whitespace
from theseus.documents.tree import Column, needs_all_matches
from theseus.documents.xpath import INVALID_XML_CHARACTER, evaluate_xpath

_NUMERIC_REFERENCE = r"&#(?:0*\d{1,7}|[xX]0*[\da-fA-F]{1,6});"
_AMPERSAND = re.compile(
    rf"(?s:<!\[CDATA\[.*?(?:]]>|\Z))|(?P<numbered>(?:{_NUMERIC_REFERENCE})+)|&(?P<name>\w+;)?"
)


class XmlTree:
    """A parsed XML page.

    `parse_error` is set if the XML is malformed and only a part was recovered, which only feeds accept.
    """

    def __init__(self, xml: bytes, url: str) -> None:
        check_attribute_count(xml, DocumentError)
        self.root, self.parse_error = _parse_xml(xml.lstrip())
        self._prefixes = _strip_namespaces(self.root)
        self.base_url = url
        self.language: str = self.root.get("lang", "").lower()

    def find_nodes(self, selector: str) -> list[Any]:
        matches = self._find_matches(selector, [self.root])[0]
        if not all(map(etree.iselement, matches)):
            raise DocumentError(
                f'"{selector}" selects text, but elements are required. End it at an element.'
            )
        return matches

    def select_columns(
        self, records: list[Any], fields: Sequence[Field], warnings: list[str]
    ) -> list[Column]:
        return [
            [_extract_values(matches, field) for matches in self._find_matches(field.select, records)]
            for field in fields
        ]

    def extract_text(self, select: str | None = None, ignore: Sequence[str] = ()) -> str:
        roots, ignored = self.select_text_roots(select, ignore)
        return normalize_lines(
            line
            for root in roots
            for line in (_extract_lines(root, ignored) if etree.iselement(root) else [str(root)])
        )

    def select_text_roots(self, select: str | None, ignore: Sequence[str]) -> tuple[list[Any], set[Any]]:
        """Return the outermost elements (or values) matching `select`, and the elements matching `ignore`."""
        ignored = {element for selector in ignore for element in self.find_nodes(selector)}
        matches = self._find_matches(select, [self.root])[0] if select else [self.root]
        if select and has_pseudo_element(select):
            matches = _extract_values(matches, Field(select, all=True))
        roots, covered = [], set(ignored)
        for match in matches:
            if not etree.iselement(match):
                roots.append(match)
            elif match not in covered and covered.isdisjoint(match.iterancestors()):
                covered.add(match)
                roots.append(match)
        return roots, ignored

    def _find_matches(self, selector: str, contexts: list[Any]) -> Column:
        in_record = not (len(contexts) == 1 and contexts[0] is self.root)
        if is_xpath(selector):
            column = evaluate_xpath(
                build_xpath(selector, in_record=in_record, prefixes=self._prefixes), contexts
            )
        else:
            axis = "descendant::" if in_record else "descendant-or-self::"
            column = evaluate_xpath(_translate_css(selector, axis, self._prefixes), contexts)
            if in_record and not any(column):
                column = evaluate_xpath(_translate_css(selector, "self::", self._prefixes), contexts)
        return [_prefer_unprefixed(matches) for matches in column] if self._prefixes else column


def _parse_xml(xml: bytes) -> tuple[Any, str | None]:
    """Return the root element, and an error message if only a part of `xml` could be recovered."""

    def parse_source(source: bytes, recover: bool = False) -> Any:
        options = {"huge_tree": True, "remove_comments": True, "remove_pis": True, "recover": recover}
        return etree.fromstring(source, etree.XMLParser(encoding="utf-8", **options))  # type: ignore[call-overload]

    try:
        return parse_source(xml), None
    except etree.XMLSyntaxError:
        # HTML entities, bare ampersands and control characters are common, and are safe to repair.
        xml = _AMPERSAND.sub(
            _repair_reference, INVALID_XML_CHARACTER.sub(" ", xml.decode(errors="replace"))
        ).encode()
    try:
        return parse_source(xml), None
    except etree.XMLSyntaxError as error:
        is_too_deep = "depth" in error.msg
        message = (
            "the XML nests more than 2,048 deep, which is the limit"
            if is_too_deep
            else f"the XML is cut or malformed: {error.msg}"
        )
    root = parse_source(xml, recover=True) if xml.startswith(b"<") and not is_too_deep else None
    if root is None:
        raise DocumentError(message)
    return root, message


def _repair_reference(match: re.Match[str]) -> str:
    if match[0].startswith("<"):
        return match[0]
    if characters := _decode_numeric_references(match[0]) if match["numbered"] else html5.get(match["name"]):
        return "".join(f"&#{ord(character)};" for character in characters)
    return "&amp;" + (match["name"] or "")


def _decode_numeric_references(references: str) -> str:
    """Decode consecutive numeric references, joining UTF-16 surrogate pairs, which XML forbids."""
    numbers = (digits.lower() for digits in references[2:-1].split(";&#"))
    code_points = (
        int(digits[1:], 16) if digits[0] == "x" else int(digits.lstrip("0") or 0) for digits in numbers
    )
    characters = "".join(
        chr(code_point) if code_point <= sys.maxunicode else "\ufffd" for code_point in code_points
    )
    return INVALID_XML_CHARACTER.sub(
        " ", characters.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    )


def _strip_namespaces(root: Any) -> frozenset[str]:
    """Rename elements and attributes to their local names, and return the element prefixes in use.

    Each element's prefix is stored in its `PREFIX_ATTRIBUTE`.
    """
    prefixes = set()
    for element in root.iter(etree.Element):
        for name in element.keys():  # noqa: SIM118
            if name[0] == "{" and (local_name := name.partition("}")[2]) not in element.attrib:
                element.set(local_name, element.attrib.pop(name))
        tag = element.tag
        if tag[0] == "{" or ":" in tag:
            prefix = element.prefix if tag[0] == "{" else tag.partition(":")[0]
            local_name = tag.rpartition("}")[2].rpartition(":")[2]
            # In recovered XML, the text after a colon may be an invalid name.
            with suppress(ValueError):
                element.tag = local_name
            if prefix:
                prefixes.add(prefix)
                element.set(PREFIX_ATTRIBUTE, prefix)
    return frozenset(prefixes)


def _prefer_unprefixed(matches: list[Any]) -> list[Any]:
    """Drop prefixed matches such as <media:title> if an unprefixed <title> also matches."""
    if len(matches) < 2 or not all(map(etree.iselement, matches)):
        return matches
    unprefixed_tags = {match.tag for match in matches if match.get(PREFIX_ATTRIBUTE) is None}
    return [
        match for match in matches if match.tag not in unprefixed_tags or match.get(PREFIX_ATTRIBUTE) is None
    ]


@lru_cache(maxsize=1024)
def _translate_css(selector: str, axis: str, prefixes: frozenset[str]) -> str:
    """Translate the CSS `selector` to an XPath expression that starts on `axis`."""

    def rewrite_prefix(match: re.Match[str]) -> str:
        if not is_prefixed_name(match):
            return match[0]
        is_declared = match["prefix"] in prefixes
        return match["name"] + (f'[{PREFIX_ATTRIBUTE}="{match["prefix"]}"]' if is_declared else "")

    paths = []
    for branch in parse_css(selector).branches:
        branch_axis = {">": "child::", "+": "following-sibling::*[1]/self::"}.get(branch[:1], axis)
        css = PREFIXED_NAME.sub(rewrite_prefix, branch.lstrip(">+ "))
        try:
            paths.append(GenericTranslator().css_to_xpath(css, prefix=branch_axis) if css else ".")
        except SelectorError as error:
            raise DocumentError(
                f'the page is XML, where "{selector}" cannot be used ({error}). Use XPath.'
            ) from None
    return " | ".join(paths)


def _extract_values(matches: list[Any], field: Field) -> list[Any]:
    css = CssSelector(()) if is_xpath(field.select) else parse_css(field.select)
    if css.attribute:
        name = css.attribute.rpartition(":")[2]
        return [normalize_whitespace(value) for match in matches if (value := match.get(name)) is not None]
    if css.is_direct_text:
        direct_texts = ([match.text, *(child.tail for child in match)] for match in matches)
        return [
            text
            for fragments in direct_texts
            if (text := normalize_whitespace(" ".join(filter(None, fragments))))
        ]
    return [
        (field.type == "url" and (match.get("href") or match.get("url"))) or extract_element_text(match)
        if etree.iselement(match)
        else match
        for match in (matches if needs_all_matches(field) else matches[:1])
    ]


def extract_element_text(element: Any) -> str:
    """Return the text of `element`, with spaces between children unless it has mixed content."""
    if not len(element):
        return normalize_whitespace(element.text or "")
    has_mixed_content = (element.text or "").strip() or any((child.tail or "").strip() for child in element)
    return normalize_whitespace(("" if has_mixed_content else " ").join(element.itertext()))


def _extract_lines(root: Any, ignored: set[Any]) -> list[str]:
    """Return a line for each text and for each element's attributes, which often hold the data."""
    lines = []
    walker = etree.iterwalk(root, events=("start", "end"))
    for event, element in walker:
        if event == "end":
            lines.append("" if element is root else element.tail or "")
        elif element in ignored:
            walker.skip_subtree()
        else:
            lines.append(
                " ".join(f"{name}={value}" for name, value in element.items() if name != PREFIX_ATTRIBUTE)
            )
            lines.append(element.text or "")
    return lines
