"""Wrappers, which convert a site's pages to records."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Literal

from msgspec import Struct, json
from xxhash import xxh3_64_hexdigest

from theseus.documents.document import Document
from theseus.documents.html import HtmlTree, extract_values
from theseus.documents.limits import DocumentError, check_record_count
from theseus.documents.pagination import find_linked_urls, find_next_page
from theseus.documents.settings import Field, Format
from theseus.documents.tree import DocumentTree
from theseus.documents.validation import validate_wrapper
from theseus.documents.values import RAW_SUFFIX, populate_field
from theseus.documents.watched_text import read_watched_blocks, read_watched_text
from theseus.documents.wrapper_settings import WrapperSettings
from theseus.errors import InputError, MissingExtraError
lazy from theseus.documents.companion_fields import populate_companion_fields
lazy from theseus.documents.feeds import extract_feed_entries, find_volatile_date_fields
lazy from theseus.documents.products import extract_product
lazy from theseus.documents.source_hash import hash_page_source
lazy from theseus.documents.text_blocks import TextBlock

ResultKind = Literal["records", "text", "feed", "product"]


# Results are stored as JSON, so these keys are fixed.
_STORED_KEYS = {
    "next_url": "next",
    "has_end_marker": "closed",
    "is_complete": "whole",
    "unwatched_fields": "unwatched",
}


class ParseResult(Struct, omit_defaults=True, rename=_STORED_KEYS):
    """The records, links and warnings that a wrapper extracted from one page.

    `has_end_marker` is false for HTML without `</html>`, and for CSV or text without a final line break.
    `is_complete` is false for a malformed feed, from which no removal may be inferred.
    `notes` holds warnings for the user, such as unparsable values or nested records.
    `unwatched_fields` lists automatically added fields that are excluded from change detection.
    `companion_fields` lists the added fields that hold struck or hidden text. They are not part of a key.
    `observed_hash` covers what a reader notices about a text apart from its characters, or is 0.
    """

    records: list[dict[str, Any]]
    kind: ResultKind = "records"
    next_url: str | None = None
    links: list[str] = []
    has_end_marker: bool = True
    is_complete: bool = True
    encoding: str = "utf-8"
    notes: list[str] = []
    unwatched_fields: list[str] = []
    observed_hash: int = 0
    companion_fields: list[str] = []


@dataclass(frozen=True)
class Wrapper(WrapperSettings):
    """Extracts records or text from a page.

    With `records`, each match is a record. With only `fields`, the page is one record. With neither, a feed
    yields its entries and any other page one record of its text.

    The constructor raises InputError, with the key path of the setting, if a setting is invalid.
    """

    def __post_init__(self) -> None:
        ignore = (self.ignore,) if isinstance(self.ignore, str) else tuple(self.ignore)
        object.__setattr__(self, "ignore", ignore)
        object.__setattr__(self, "filters", tuple(self.filters))
        validate_wrapper(self)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the settings that is stable across processes. It is stored, so it must not change."""
        settings = {setting.name: getattr(self, setting.name) for setting in fields(self)}
        settings["fields"] = self.field_specs
        return xxh3_64_hexdigest(json.encode(settings, order="deterministic"))

    def read(self, document: Document, *, page: int = 1, links: bool = False) -> ParseResult:
        """Extract the records of `document`. Raises DocumentError if it cannot be parsed.

        `page` is its position in a paginated listing, from 1. With `links`, the result also lists the URLs
        that the page links to.
        """
        document = document.with_encoding(self.encoding)
        format = self.resolve_format(document)
        try:
            with document.lock:
                tree = document.get_tree(format)
                result = self._read_records(document, format, tree)
                # A {page} template ends at the first page without records.
                if self.next and (result.records or "{page}" not in self.next):
                    result.next_url = find_next_page(self.next, document, tree, page)
                if links and format == "html":
                    result.links = find_linked_urls(tree)
        except MissingExtraError:
            raise
        except InputError as error:
            # The selector is valid for another format, but not for this page's.
            raise DocumentError(f"the page is {format.upper()}, and {error.problem}") from None
        if format != "pdf":
            result.encoding = document.encoding
            result.has_end_marker = document.has_end_marker(format)
        return result

    def read_blocks(
        self, document: Document, url: str | None = None, *, use_class_names: bool = True
    ) -> list[TextBlock]:
        """Return the blocks of the watched text, with links resolved against `url` or the document's.

        With `use_class_names`, a conventional class such as `d-none` hides its element.
        """
        document = document.with_encoding(self.encoding)
        with document.lock:
            format = self.resolve_format(document)
            return read_watched_blocks(self, document, format, url or document.url, use_class_names)

    def compute_text_hash(self, document: Document) -> int:
        """Return a hash that determines the result of `read` for a text watch, at a fraction of its cost.

        Returns 0 if the settings need more than the selected text, or the page is not HTML with a closing
        tag. Modifies the tree of `document`, which must not be used afterwards.
        """
        document = document.with_encoding(self.encoding)
        if self.filters or self.next or self.records or self.field_specs:
            return 0
        if self.resolve_format(document) != "html" or not document.has_end_marker("html"):
            return 0
        if not (self.select or self.ignore):
            return hash_page_source(document.utf8, document.encoding)
        return document.html.hash_source(self.select, self.ignore)

    def resolve_format(self, document: Document) -> Format:
        """Return the format to parse `document` as. Raises DocumentError if it contradicts the settings."""
        if self.format:
            return self.format
        detected, expected = document.format, self.expected_format
        if detected == "text":
            return expected or ("html" if self._page_selectors else "text")
        if expected in (None, detected) or (expected, detected) == ("json", "csv"):
            return detected
        if expected == "csv" and detected == "html" and not document.utf8.lstrip().startswith(b"<"):
            return "csv"
        raise DocumentError(
            f"the page is {detected.upper()}, not {str(expected).upper()}; it may be an error page."
        )

    def _read_records(self, document: Document, format: Format, tree: DocumentTree) -> ParseResult:
        has_no_settings = not (self.records or self.field_specs or self._has_text_settings or self.format)
        if self.records == "feed" or (has_no_settings and document.is_feed):
            return self._read_feed(document, tree)
        if format == "xml" and document.xml.parse_error:
            raise DocumentError(document.xml.parse_error)
        if self.records == "product":
            records = [product] if (product := extract_product(document.html, document.url)) else []
            return _populate_fields(
                ParseResult(records, "product", unwatched_fields=["inferred"]),
                self.field_specs,
                [tree.root],
                tree,
            )
        if not (self.records or self.field_specs):
            text, observed_hash = read_watched_text(self, document, format)
            return ParseResult([] if text is None else [{"text": text}], "text", observed_hash=observed_hash)
        nodes = tree.find_nodes(self.records or "$") if self.records or format == "csv" else [tree.root]
        check_record_count(len(nodes))
        if not self.field_specs and format in ("json", "csv"):
            return ParseResult([dict(node) if isinstance(node, dict) else {"value": node} for node in nodes])
        return _populate_fields(
            ParseResult([{} for _ in nodes]), self.field_specs or {"text": Field()}, nodes, tree
        )

    def _read_feed(self, document: Document, tree: DocumentTree) -> ParseResult:
        nodes, records = extract_feed_entries(document, (spec.select for spec in self.field_specs.values()))
        result = ParseResult(records, "feed")
        result.unwatched_fields = [
            name for name in find_volatile_date_fields(records, document) if name not in self.field_specs
        ]
        if document.format == "xml" and document.xml.parse_error:
            result.is_complete, result.notes = False, [document.xml.parse_error]
        return _populate_fields(result, self.field_specs, nodes, tree)


def _populate_fields(
    result: ParseResult, specs: Mapping[str, Field], nodes: list[Any], tree: DocumentTree
) -> ParseResult:
    if not (result.records and specs):
        return result
    records, field_list = result.records, list(specs.values())
    matches = tree.select_matches(nodes, field_list, result.notes) if isinstance(tree, HtmlTree) else []
    columns = (
        list(map(extract_values, matches, field_list, strict=True))
        if matches
        else tree.select_columns(nodes, field_list, result.notes)
    )
    for (name, spec), column in zip(specs.items(), columns, strict=True):
        populate_field(records, name, spec, column, tree, result.notes)
        if spec.type not in (None, "text"):
            result.unwatched_fields.append(name + RAW_SUFFIX)
    if isinstance(tree, HtmlTree):
        result.companion_fields = populate_companion_fields(records, specs, matches, tree.root)
    return result
