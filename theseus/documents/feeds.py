"""Convert RSS, RDF, Atom and JSON Feed entries to records with common field names."""

import base64
import binascii
import re
from collections.abc import Callable, Container, Iterable
from datetime import datetime, timedelta
from html import escape
from typing import Any

lazy from lxml import etree

from theseus.documents.dates import parse_date
from theseus.documents.document import Document
from theseus.documents.feed_parts import EntryParts, UrlResolver, to_list
from theseus.documents.json import format_json_value
from theseus.documents.limits import DocumentError, check_record_count
from theseus.documents.links import make_url_resolver
from theseus.documents.selectors import PREFIX_ATTRIBUTE
from theseus.documents.text import normalize_whitespace
from theseus.documents.tree import Record
from theseus.documents.visible_text import extract_fragment_text
from theseus.documents.xml import extract_element_text

_MAX_BUILD_DURATION = timedelta(seconds=5)
_CONTENT_NAMES = ("encoded", "content", "body", "fullitem", "full-text")
_IDENTITY_AND_DATE_NAMES = frozenset({"id", "guid", "published", "pubdate", "issued", "created", "date"})


def extract_feed_entries(document: Document, selectors: Iterable[str] = ()) -> tuple[list[Any], list[Record]]:
    """Return the node of each entry, for user-defined selectors, and its record of standard fields.

    An extension element that one of the user's `selectors` names is left to that field.
    Raises DocumentError if `document` is not a feed.
    """
    if not document.is_feed:
        actual_format = document.format.upper() if document.utf8.strip() else "empty"
        raise DocumentError(f"the page is not a feed: it is {actual_format}.")
    ignored_names = {name.lower() for selector in selectors for name in re.findall(r"([\w-]+)$", selector)}
    if document.format == "json":
        nodes = [item for item in document.get_tree("json").find_nodes("$.items") if isinstance(item, dict)]
        resolve = make_url_resolver(document.url)
        records = [_parse_json_entry(node, resolve, ignored_names) for node in nodes]
    else:
        tree = document.xml
        nodes = tree.root.xpath("entry | item | channel/item")
        if tree.parse_error and not document.utf8.rstrip().lower().endswith((b"rss>", b"feed>", b"rdf>")):
            # The feed is truncated, most likely inside its last entry.
            nodes = nodes[:-1]
        check_record_count(len(nodes))
        resolve = _apply_xml_base(tree.root, make_url_resolver(document.url))
        records = [_parse_xml_entry(node, _apply_xml_base(node, resolve), ignored_names) for node in nodes]
    for record in records:
        record["id"] = record["id"] or record["link"] or record["title"] or record["summary"]
    return nodes, records


def find_volatile_date_fields(records: list[Record], document: Document) -> list[str]:
    """Return the date fields that hold the time at which the feed was built, rather than an entry's own.

    Such dates are nearly equal in all entries. A single entry is compared with the date of `document`.
    """
    published_dates = [record["published"] for record in records]
    if len(records) == 1 and document.format == "xml":
        published_dates += map(_extract_date, document.xml.root.xpath("channel/lastBuildDate | updated")[:1])
    return [
        name
        for name, dates, min_count in (
            ("published", published_dates, 2),
            ("updated", [record["updated"] for record in records], 3),
        )
        if len(dates) >= min_count and _are_simultaneous(dates)
    ]


def extract_feed_text(document: Document) -> str:
    records = extract_feed_entries(document)[1]
    return "\n".join(
        text for record in records for name in ("title", "summary", "content") if (text := record.get(name))
    )


def _are_simultaneous(dates: list[str | None]) -> bool:
    distinct_dates = set(dates)
    if len(distinct_dates) == 1:
        return True
    try:
        first, last = (datetime.fromisoformat(select(map(str, distinct_dates))) for select in (min, max))
        return last - first <= _MAX_BUILD_DURATION
    except ValueError, TypeError:
        return False


def _apply_xml_base(element: Any, resolve: UrlResolver) -> UrlResolver:
    """Return a resolver for the `xml:base` of `element`, or `resolve` if it has none."""
    base_url = resolve(element.get("base", ""))
    return make_url_resolver(base_url) if base_url else resolve


def _parse_xml_entry(entry: Any, resolve: UrlResolver, ignored_names: Container[str]) -> Record:
    # Elements in the feed's namespace take precedence over extensions such as <media:title>.
    core_children: dict[str, list[Any]] = {}
    extension_children: dict[str, list[Any]] = {}
    prefix = entry.get(PREFIX_ATTRIBUTE)
    for child in entry:
        group = core_children if child.get(PREFIX_ATTRIBUTE) == prefix else extension_children
        group.setdefault(str(child.tag).lower(), []).append(child)

    used_children = set()

    def find_first(*names: str, extract: Callable[[Any], str | None] = extract_element_text) -> str | None:
        for group in (core_children, extension_children):
            for name in names:
                for child in group.get(name, ()):
                    if value := extract(child):
                        used_children.add(child)
                        return value
        return None

    def extract_body(element: Any) -> str:
        """Return the text of a summary or content `element`, and collect what else its markup shows."""
        if element in used_children or (element.tag == "content" and element.get("url")):
            return ""
        return parts.read_markup(_get_markup(element))

    def extract_link(element: Any) -> str | None:
        is_alternate = element.get("rel", "alternate") == "alternate"
        return (
            _apply_xml_base(element, resolve)(element.get("href") or element.text or "")
            if is_alternate
            else None
        )

    parts = EntryParts(resolve, ignored_names)
    record = {
        "id": find_first("id", "guid") or entry.get("about"),
        "title": find_first("title", extract=lambda title: extract_fragment_text(_get_markup(title))),
        "link": find_first("link", extract=extract_link)
        or find_first("guid", "id", extract=_extract_permalink),
        "summary": find_first("description", "summary", *_CONTENT_NAMES, extract=extract_body)
        or normalize_whitespace(entry.findtext("group/description") or "")
        or None,
        "author": find_first(
            "author",
            "creator",
            extract=lambda author: normalize_whitespace(
                author.findtext("name") or extract_element_text(author)
            ),
        ),
        "published": find_first("published", "pubdate", "issued", "date", extract=_extract_date),
        "updated": find_first("updated", "modified", extract=_extract_date),
    }
    if len(used_children) < len(entry) or parts.links or parts.extensions:
        content = find_first(*_CONTENT_NAMES, extract=extract_body)
        for child in entry:
            if child not in used_children and str(child.tag).lower() not in _IDENTITY_AND_DATE_NAMES:
                parts.add_element(child)
        parts.update_record(record, content)
    return record


def _extract_permalink(element: Any) -> str | None:
    text = extract_element_text(element)
    return (
        text if text.startswith(("http://", "https://")) and element.get("isPermaLink") != "false" else None
    )


def _extract_date(element: Any) -> str | None:
    text = extract_element_text(element)
    return parse_date(text) or text


def _get_markup(element: Any) -> str:
    """Return the content of `element` as HTML. Atom declares HTML by `type`; RSS does not."""
    content_type = element.get("type", "text" if element.getparent().tag == "entry" else "html")
    if len(element):
        markup: str = etree.tostring(element, encoding="unicode", with_tail=False)
        return markup.partition(">")[2]
    text = element.text or ""
    if element.get("mode") == "base64" or content_type == "application/octet-stream":
        try:
            text = base64.b64decode(text).decode(errors="replace")
        except binascii.Error, ValueError:
            return ""
    if "html" not in content_type:
        return escape(text, quote=False)
    # An RSS title such as "Vec<T> is unsound" is not markup.
    is_plain_title = element.tag == "title" and "type" not in element.attrib and "</" not in text
    return text.replace("<", "&lt;") if is_plain_title else text


def _parse_json_entry(item: Record, resolve: UrlResolver, ignored_names: Container[str]) -> Record:
    def get_text(name: str) -> str:
        return "" if item.get(name) is None else normalize_whitespace(format_json_value(item[name]))

    authors = [
        author.get("name")
        for author in to_list(item.get("authors") or item.get("author"))
        if isinstance(author, dict)
    ]
    parts = EntryParts(resolve, ignored_names)
    plain_text, html_text = get_text("content_text"), parts.read_markup(get_text("content_html"))
    record = {
        "id": get_text("id"),
        "title": get_text("title") or None,
        "link": resolve(get_text("url") or get_text("external_url")),
        "summary": get_text("summary") or plain_text or html_text or None,
        "author": authors[0] if authors else None,
        "published": parse_date(get_text("date_published")),
        "updated": parse_date(get_text("date_modified")),
    }
    parts.add_json_item(item)
    parts.extensions += [("content_text", plain_text), *(("authors", str(name)) for name in authors[1:])]
    parts.update_record(record, html_text or plain_text)
    return record
