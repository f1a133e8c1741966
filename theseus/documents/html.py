"""Select from HTML. CSS runs on the Lexbor tree, XPath on an lxml copy of it."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import Any, cast

from selectolax.lexbor import LexborNode, SelectolaxError

from theseus.documents.css_cost import check_css_cost
from theseus.documents.html_parser import iter_ancestor_ids, parse_html
from theseus.documents.limits import DocumentError
from theseus.documents.links import make_url_resolver
from theseus.documents.selectors import (
    CssSelector,
    has_pseudo_element,
    is_xpath,
    parse_css,
    rewrite_for_lexbor,
    validate_markup_selector,
)
from theseus.documents.settings import Field
from theseus.documents.text import normalize_whitespace
from theseus.documents.tree import Column, needs_all_matches
from theseus.documents.visible_text import (
    extract_block_text,
    extract_direct_texts,
    extract_inline_text,
    extract_price_text,
)
lazy from theseus.documents.element_labels import find_annotated_ids
lazy from theseus.documents.html_blocks import HtmlBlockReader
lazy from theseus.documents.lxml_adapter import LxmlAdapter
lazy from theseus.documents.observed_markup import extract_observed_text, hash_selected_source
lazy from theseus.documents.styles import find_styled_elements
lazy from theseus.documents.text_blocks import TextBlock
lazy from theseus.documents.utility_classes import CLASS_FLAGS

# Lexbor does not support :scope, so records carry this attribute while their fields are selected.
_SCOPE_ATTRIBUTE = "theseus-scope"
_POSITIONAL_START = re.compile(r"[^\s>+~]*:")


class HtmlTree:
    """A parsed HTML page. Not thread-safe: callers hold `Document.lock`."""

    encoding = "utf-8"
    """The page's original encoding, in which the query of a link is sent."""

    def __init__(self, html: bytes, url: str) -> None:
        self.parser = parse_html(html, DocumentError)
        self.root = cast(LexborNode, self.parser.root)
        self._url = url
        self._lxml_adapter: LxmlAdapter | None = None

    @property
    def base_url(self) -> str:
        return make_url_resolver(self._url)(self._base_href) or self._url

    @cached_property
    def styles(self) -> dict[int, int]:
        """The flags of the hidden and the struck elements, by `mem_id`."""
        return find_styled_elements(self.root)

    @cached_property
    def _base_href(self) -> str:
        base = self.root.css_first("base[href]")
        return (base and base.attrs.get("href")) or ""

    @property
    def language(self) -> str:
        return (self.root.attrs.get("lang") or "").lower()

    def find_nodes(self, selector: str) -> list[LexborNode]:
        matches = self._find_matches(selector)
        if is_xpath(selector) and not all(isinstance(node, LexborNode) for node in matches):
            raise DocumentError(
                f'"{selector}" selects text, but elements are required. End it at an element.'
            )
        return matches

    def select_columns(
        self, records: list[LexborNode], fields: Sequence[Field], warnings: list[str]
    ) -> list[Column]:
        matches = self.select_matches(records, fields, warnings)
        return [extract_values(column, field) for column, field in zip(matches, fields, strict=True)]

    def select_matches(
        self, records: list[LexborNode], fields: Sequence[Field], warnings: list[str]
    ) -> list[Column]:
        """Return, for each of `fields`, a column of the elements or XPath values that it matches."""
        if len(records) == 1 and records[0] is self.root:
            return [[self._find_matches(field.select)] for field in fields]
        # Evaluate XPath first, so that the lxml copy does not contain the scope attribute.
        matches_by_selector = {
            field.select: self._get_lxml_adapter().select_xpath(field.select, records)
            for field in fields
            if is_xpath(field.select)
        }
        with _mark_records(records):
            if self.root.css_first(f"[{_SCOPE_ATTRIBUTE}] [{_SCOPE_ATTRIBUTE}]"):
                warnings.append(
                    "some records lie inside others; check the records selector, or the page's closing tags"
                )
            for field in fields:
                if field.select not in matches_by_selector:
                    matches_by_selector[field.select] = self._find_in_marked_records(records, field.select)
        return [matches_by_selector[field.select] for field in fields]

    def find_in_records(self, records: list[LexborNode], selector: str) -> Column:
        """Return, for each of `records`, the elements that the CSS `selector` matches in it."""
        if len(records) == 1 and records[0] is self.root:
            return [self._find_matches(selector) if selector[0] not in ">+~" else []]
        with _mark_records(records):
            return self._find_in_marked_records(records, selector)

    def extract_text(self, select: str | None = None, ignore: Sequence[str] = ()) -> str:
        roots, ignored_ids = self.select_text_roots(select, ignore)
        texts = (
            extract_block_text(root, ignored_ids) if isinstance(root, LexborNode) else str(root)
            for root in roots
        )
        return "\n".join(filter(None, texts))

    def extract_observed_text(self, select: str | None, ignore: Sequence[str]) -> tuple[str, int]:
        """Return the result of `extract_text`, and a hash of what else a reader would notice."""
        roots, ignored_ids = self.select_text_roots(select, ignore)
        styles = self._find_styles(roots)
        return extract_observed_text(roots, self._base_href, styles, find_annotated_ids(roots), ignored_ids)

    def read_blocks(
        self, select: str | None, ignore: Sequence[str], url: str, *, use_class_names: bool = True
    ) -> list[TextBlock]:
        """Return the blocks of the text of `extract_text`, with links resolved as on a page at `url`."""
        roots, ignored_ids = self.select_text_roots(select, ignore)
        base_url, styles = make_url_resolver(url)(self._base_href) or url, self._find_styles(roots)
        if not use_class_names:
            styles = {node_id: flags & ~CLASS_FLAGS for node_id, flags in styles.items()}
        reader = HtmlBlockReader(self.root, base_url, styles, find_annotated_ids(roots), ignored_ids)
        return reader.read_blocks(roots)

    def hash_source(self, select: str | None, ignore: Sequence[str]) -> int:
        """Return a hash that determines the result of `extract_observed_text`, or 0. Modifies the tree."""
        ignored = {node.mem_id: node for selector in ignore for node in self.find_nodes(selector)}
        roots = self._select_roots(select, set(ignored))
        seed = f"{self.encoding} {self._base_href}"
        return hash_selected_source(self.root, roots, seed, self._find_styles(roots), ignored.values())

    def _find_styles(self, roots: list[Any]) -> dict[int, int]:
        """Return the styles that affect `roots`. Those of a few elements cost less than the whole page's."""
        elements = [root for root in roots if isinstance(root, LexborNode)]
        return (
            self.styles
            if any(root is self.root for root in roots)
            else find_styled_elements(self.root, elements)
        )

    def select_text_roots(self, select: str | None, ignore: Sequence[str]) -> tuple[list[Any], set[int]]:
        """Return the outermost elements or values matching `select`, and the ids matching `ignore`."""
        ignored_ids = {node.mem_id for selector in ignore for node in self.find_nodes(selector)}
        return self._select_roots(select, ignored_ids), ignored_ids

    def _select_roots(self, select: str | None, ignored_ids: set[int]) -> list[Any]:
        matches = self._find_matches(select or ".")
        if select and has_pseudo_element(select):
            included = [node for node in matches if not _is_inside(node, ignored_ids)]
            return extract_values([included], Field(select, all=True))[0]
        return _filter_outermost(matches, ignored_ids) if ignored_ids or len(matches) > 1 else matches

    def _find_matches(self, selector: str) -> list[Any]:
        if is_xpath(selector):
            return self._get_lxml_adapter().select_xpath(selector, None)[0]
        return self._run_css(selector, "") if any(parse_css(selector).branches) else [self.root]

    def _run_css(self, selector: str, scope: str) -> list[LexborNode]:
        query = _build_query(selector, scope)
        try:
            check_css_cost(self.parser, query)
            matches = self.root.css(query) if query else []
        except SelectolaxError:
            validate_markup_selector(selector, in_record=True)
            raise DocumentError(f'the page is HTML, but "{selector}" is a selector for XML.') from None
        # Lexbor returns an element once per matching branch of a selector list.
        return list({node.mem_id: node for node in matches}.values()) if "," in query else matches

    def _find_in_marked_records(self, records: list[LexborNode], selector: str) -> Column:
        """Run `selector` once on the page and assign each match to its nearest enclosing record."""
        branches = parse_css(selector).branches
        if not any(branches):
            return [[record] for record in records]
        record_indexes = {record.mem_id: index for index, record in enumerate(records)}
        if any(branch.startswith(("+", "~")) for branch in branches):
            # Siblings up to the next record belong to this record, as a <dd> belongs to its <dt>.
            for index, record in enumerate(records):
                sibling = record.next
                while sibling is not None and sibling.mem_id not in record_indexes:
                    record_indexes[sibling.mem_id], sibling = index, sibling.next
            return _group_by_record(
                self._run_css(selector, f"[{_SCOPE_ATTRIBUTE}] "),
                record_indexes,
                len(records),
                include_self=True,
            )
        column = _group_by_record(
            self._run_css(selector, f"[{_SCOPE_ATTRIBUTE}] "),
            record_indexes,
            len(records),
            include_self=False,
        )
        if any(column) or any(branch[:1] in ">" or _POSITIONAL_START.match(branch) for branch in branches):
            return column
        # No record contains a match, so let the selector match the record itself, as `a` does under the
        # records selector `a.item`.
        return _group_by_record(self._run_css(selector, ""), record_indexes, len(records), include_self=True)

    def _get_lxml_adapter(self) -> LxmlAdapter:
        if self._lxml_adapter is None:
            self._lxml_adapter = LxmlAdapter(self.root)
        return self._lxml_adapter


@lru_cache(maxsize=4096)
def _build_query(selector: str, scope: str) -> str:
    query = ", ".join(scope + rewrite_for_lexbor(branch) for branch in parse_css(selector).branches if branch)
    # Exclude records from :nth-* tests: indexing each of 100,000 siblings takes quadratic time, and a record
    # is not its own descendant.
    return query.replace(":nth-", f":not([{_SCOPE_ATTRIBUTE}]):nth-") if scope else query


@contextmanager
def _mark_records(records: list[LexborNode]) -> Iterator[None]:
    for record in records:
        record.attrs[_SCOPE_ATTRIBUTE] = ""
    try:
        yield
    finally:
        for record in records:
            del record.attrs[_SCOPE_ATTRIBUTE]


def _group_by_record(
    matches: list[LexborNode], record_indexes: dict[int, int], record_count: int, *, include_self: bool
) -> Column:
    """Group `matches` by their nearest ancestor in `record_indexes`, which maps `mem_id` to index."""
    column: Column = [[] for _ in range(record_count)]
    for match in matches:
        node = match if include_self else match.parent
        while node is not None:
            if (index := record_indexes.get(node.mem_id)) is not None:
                column[index].append(match)
                break
            node = node.parent
    return column


def _is_inside(node: LexborNode | None, ancestor_ids: set[int]) -> bool:
    return bool(ancestor_ids) and not ancestor_ids.isdisjoint(iter_ancestor_ids(node))


def _filter_outermost(matches: list[Any], ignored_ids: set[int]) -> list[Any]:
    """Return the `matches` that are not inside an earlier match or an element in `ignored_ids`."""
    outermost, covered_ids = [], set(ignored_ids)
    for match in matches:
        if not isinstance(match, LexborNode):
            outermost.append(match)
        elif not _is_inside(match, covered_ids):
            covered_ids.add(match.mem_id)
            outermost.append(match)
    return outermost


def extract_values(column: Column, field: Field) -> Column:
    """Convert the elements in `column` to the attribute values or texts that `field` selects."""
    css = CssSelector(()) if is_xpath(field.select) else parse_css(field.select)
    if attribute := css.attribute:
        attribute = attribute.lower()
        return [
            [normalize_whitespace(node.attrs[attribute] or "") for node in nodes if attribute in node.attrs]
            for nodes in column
        ]
    if css.is_direct_text and field.all:
        return [[text for node in nodes for text in extract_direct_texts(node)] for nodes in column]
    if css.is_direct_text:
        return [
            [" ".join(texts) for node in nodes if (texts := extract_direct_texts(node))] for nodes in column
        ]
    extract_text = _TEXT_EXTRACTORS.get(field.type, extract_inline_text)
    if needs_all_matches(field):
        return [
            [extract_text(node) if type(node) is LexborNode else node for node in nodes] for nodes in column
        ]
    return [
        [extract_text(nodes[0])] if nodes and type(nodes[0]) is LexborNode else nodes[:1] for nodes in column
    ]


def _extract_url(node: LexborNode) -> str:
    """Return the URL of the link that `node` is, contains or is a child of, or else a URL in its text."""
    link = node.css_first("[href]") or node.css_first("[src]")
    if link is None and node.parent is not None and node.parent.tag == "a":
        link = node.parent
    if link is not None:
        return link.attrs.get("href") or link.attrs.get("src") or ""
    text = extract_inline_text(node)
    return text if text.startswith(("http://", "https://", "/")) else ""


def _extract_date_text(node: LexborNode) -> str:
    time_element = node.css_first("[datetime]")
    return (time_element and time_element.attrs.get("datetime")) or extract_inline_text(node)


_TEXT_EXTRACTORS: dict[str | None, Callable[[LexborNode], str]] = {
    "url": _extract_url,
    "date": _extract_date_text,
    "price": extract_price_text,
}
