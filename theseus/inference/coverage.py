"""Measure how much of a page's main content a wrapper watches."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from selectolax.lexbor import LexborNode

from theseus.documents.document import Document
from theseus.documents.html import HtmlTree
from theseus.documents.html_parser import iter_ancestor_ids
from theseus.documents.json import format_json_value
from theseus.documents.main_content import MainContent
from theseus.documents.selectors import selects_url_attribute
from theseus.documents.settings import Field
from theseus.documents.visible_text import INVISIBLE_TAGS
from theseus.documents.wrapper import Wrapper

_WORD = re.compile(r"\w+")
# Inline markup may split a word, so a long text need not match in every word.
_MIN_WORD_RATIO = 0.9


class CoverageMeter:
    """The texts of the main content of `document`. For JSON, CSV and XML, those are all values.

    `record_nodes` are the records of a listing. They count as main content, although such short linked texts
    would be boilerplate beside an article.
    """

    def __init__(self, document: Document, record_nodes: Sequence[LexborNode] = ()) -> None:
        self._document = document
        with document.lock:
            texts = _list_main_texts(document, record_nodes)
        self._texts = [words for text in texts if (words := _WORD.findall(text))]
        self.content_length = sum(len(word) for words in self._texts for word in words)

    def measure_coverage(self, wrapper: Wrapper) -> float:
        """Return the fraction of the main content's characters that are in values that `wrapper` watches."""
        if wrapper.records == "feed" or replace(wrapper, next=None) == Wrapper() or not self._texts:
            return 1.0
        watched_words = Counter(word for text in self._read_texts(wrapper) for word in _WORD.findall(text))
        covered_length = 0
        for words in self._texts:
            if sum(watched_words[word] > 0 for word in words) >= len(words) * _MIN_WORD_RATIO:
                watched_words.subtract(words)
                covered_length += sum(map(len, words))
        return covered_length / self.content_length

    def _read_texts(self, wrapper: Wrapper) -> Iterator[str]:
        """Yield the watched values as the page has them, before their types and patterns apply."""
        fields = {
            name: Field(spec.select, all=spec.all)
            for name, spec in wrapper.field_specs.items()
            if spec.watch and not (self._document.format == "html" and selects_url_attribute(spec.select))
        }
        if fields or not wrapper.field_specs:
            yield from _iter_leaves(replace(wrapper, fields=fields, next=None).read(self._document).records)


def _list_main_texts(document: Document, record_nodes: Sequence[LexborNode]) -> list[str]:
    tree = document.get_tree(document.format)
    if isinstance(tree, HtmlTree):
        return _list_html_texts(tree, {node.mem_id for node in record_nodes})
    if document.format == "xml":
        return list(tree.root.itertext())
    return list(_iter_leaves(tree.root)) if document.format in ("json", "csv") else tree.root.splitlines()


def _list_html_texts(tree: HtmlTree, record_ids: set[int]) -> list[str]:
    body = tree.parser.body or tree.root
    content = MainContent(body)
    nodes = [
        node
        for node in body.traverse(include_text=True)
        if node.is_text_node
        and (node.text_content or "").strip()
        and node.parent
        and node.parent.tag not in INVISIBLE_TAGS
    ]
    # The filters and sort orders of a listing are not content.
    control_ids = {node.mem_id for node in body.css("label, select")} if record_ids else set()
    main_nodes = []
    for node in nodes:
        ancestor_ids = set(iter_ancestor_ids(node)) if record_ids else set()
        if ancestor_ids & record_ids or (
            not ancestor_ids & control_ids and content.estimate_content_probability(node) >= 0.5
        ):
            main_nodes.append(node)
    return [node.text_content or "" for node in main_nodes or nodes]


def _iter_leaves(value: Any) -> Iterator[str]:
    stack = [value]
    while stack:
        item = stack.pop()
        if isinstance(item, dict | list):
            stack += item.values() if isinstance(item, dict) else item
        elif item is not None:
            yield format_json_value(item)
