"""Find candidate lists and fields in JSON, CSV and XML."""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

from theseus.documents.csv import CsvTree
from theseus.documents.jsonpath import compile_jsonpath
from theseus.documents.selectors import PREFIX_ATTRIBUTE
from theseus.documents.settings import Field
from theseus.documents.tree import Column, DocumentTree
from theseus.inference.listing import (
    ID_NAME,
    FieldCandidate,
    ListCandidate,
    make_selector_getter,
    sample_items,
)
lazy from theseus.documents.xml import XmlTree

_PRIMARY_PATH = re.compile(
    r"(?i)[.$](?:items|results?|data|records|hits|entries|rows|list|features|edges|nodes|value|children)$"
)
_AUXILIARY_PATH = re.compile(
    r"(?i)facet|filter|aggregat|meta|included|links|errors|columns|fields|breadcrumb|menu|nav"
)
_TITLE_NAME = re.compile("(?i)title|name|headline|subject|full.?name")
_MAX_DEPTH = 6
_MAX_ARRAYS = 200


def find_json_lists(tree: DocumentTree) -> list[ListCandidate]:
    """Return a scored candidate for each array in `tree`."""
    candidates: list[tuple[ListCandidate, set[tuple[str, str]]]] = []
    for path, items in islice(_find_arrays(tree.root, "$", 0), _MAX_ARRAYS):
        sampled = sample_items(items)
        keys = Counter(key for item in sampled if isinstance(item, dict) for key in item)
        common_keys = [key for key, count in keys.items() if count > len(sampled) / 2]
        score = 10 * math.pow(len(items), 0.7) * math.sqrt(min(_estimate_size(items) / len(items), 600))
        score *= (1 if common_keys else 0.1) * 0.1 ** path.count("[*]")
        score *= (3 if _PRIMARY_PATH.search(path) or path == "$" else 1) * (
            0.1 if _AUXILIARY_PATH.search(path) else 1
        )
        # Of lists with the same items, the first is the primary one; the others are archives or excerpts.
        identities = _collect_identities(items[:2000], common_keys)
        if duplicate := next(
            (
                candidate
                for candidate, other_identities in candidates
                if _has_overlap(identities, other_identities)
            ),
            None,
        ):
            duplicate.score = max(duplicate.score, score * 1.01)
        candidates.append(
            (ListCandidate(score, make_selector_getter(path), partial(find_json_fields, items)), identities)
        )
    return [candidate for candidate, _ in candidates]


def _estimate_size(items: list[Any]) -> float:
    """Estimate the serialized size of `items` in characters."""
    sampled = sample_items(items)
    return len(str(sampled)) * len(items) / len(sampled)


def _collect_identities(items: list[Any], keys: list[str]) -> set[tuple[str, str]]:
    identifying_keys = [key for key in keys if ID_NAME.search(key) or _TITLE_NAME.fullmatch(key)]
    objects = (item for item in items if isinstance(item, dict))
    return {
        (key, item[key]) for item in objects for key in identifying_keys if isinstance(item.get(key), str)
    }


def _has_overlap(first: set[Any], second: set[Any]) -> bool:
    return len(first & second) > max(1, min(len(first), len(second)) * 0.4)


def _find_arrays(value: Any, path: str, depth: int) -> Iterator[tuple[str, list[Any]]]:
    """Yield (JSONPath, items) for each list of potential records under `value`."""
    if depth > _MAX_DEPTH or not value:
        return
    if isinstance(value, dict):
        objects = [item for item in value.values() if isinstance(item, dict) and item]
        # An object keyed by ids is a list too.
        if len(objects) == len(value) > 2 and len({frozenset(item) for item in objects}) <= len(objects) / 3:
            yield f"{path}.*", objects
            return
        for key, item in value.items():
            yield from _find_arrays(item, path + format_json_step(key), depth + 1)
    elif isinstance(value, list):
        yield path, value
        for index, item in enumerate(value if len(value) <= 3 else ()):
            if isinstance(item, list):
                yield from _find_arrays(item, f"{path}[{index}]", depth + 1)
        yield from _find_nested_arrays(value, path)


def _find_nested_arrays(groups: list[Any], path: str) -> Iterator[tuple[str, list[Any]]]:
    nested: dict[str, list[Any]] = defaultdict(list)
    for group in groups:
        for key, value in group.items() if isinstance(group, dict) else ():
            if isinstance(value, list) and value and isinstance(value[0], dict):
                nested[key] += value
    for key, items in nested.items():
        # A group that contains little besides a list is not itself a record. "[*]" scores less than ".*".
        wildcard = ".*" if _estimate_size(items) > 0.85 * _estimate_size(groups) else "[*]"
        yield path + wildcard + format_json_step(key), items


def format_json_step(key: str) -> str:
    return f".{key}" if re.fullmatch(r"[^\W\d]\w*", key) else f"[{json.dumps(key, ensure_ascii=False)}]"


def find_json_fields(items: list[Any]) -> list[FieldCandidate]:
    sampled = sample_items(items)
    paths = dict.fromkeys(leaf for item in sampled for leaf in _find_leaves(item, "", "value", 0))
    return [
        _build_field_candidate(
            name, path.removeprefix(".") or ".", list(map(compile_jsonpath("$" + path), sampled))
        )
        for path, name in paths
    ]


def _find_leaves(value: Any, path: str, name: str, depth: int) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict) and depth < 4:
        for key, item in list(value.items())[:300]:
            is_wrapper = not path or name in ("node", "data", "attributes", "properties", "fields", "_source")
            yield from _find_leaves(
                item, path + format_json_step(key), key if is_wrapper else f"{name} {key}", depth + 1
            )
    elif isinstance(value, list) and not path:
        yield from ((f"[{index}]", f"column {index + 1}") for index in range(min(len(value), 50)))
    elif not any(isinstance(item, dict) for item in (value if isinstance(value, list) else [value])):
        yield path, name


def _build_field_candidate(name: str, selector: str, values: Column) -> FieldCandidate:
    candidate = FieldCandidate(name, values, make_selector_getter(selector))
    is_url = bool(candidate.first_values) and all(
        str(value).startswith(("http://", "https://", "/")) for value in candidate.first_values
    )
    if is_url:
        candidate.role = "image" if re.search("(?i)image|img|photo|thumb|avatar|icon|logo", name) else "link"
    elif ID_NAME.search(name):
        candidate.role = "id"
    elif _TITLE_NAME.fullmatch(name):
        candidate.role = "title"
    return candidate


def find_csv_lists(tree: CsvTree) -> list[ListCandidate]:
    def find_fields() -> list[FieldCandidate]:
        return [
            _build_field_candidate(name, name, [[row[name]] for row in sample_items(tree.root)])
            for name in tree.headings
        ]

    return [ListCandidate(1000, make_selector_getter("csv"), find_fields)] if tree.root else []


def find_xml_lists(tree: XmlTree) -> list[ListCandidate]:
    groups: dict[str, list[Any]] = defaultdict(list)
    level = [(f"/{tree.root.tag}", tree.root)]
    for _ in range(_MAX_DEPTH):
        level = [
            (f"{path}/{child.tag}", child) for path, parent in level for child in parent.iterchildren("*")
        ]
        for path, element in level:
            groups[path].append(element)
    candidates = []
    for path, elements in groups.items():
        if len(elements) > len(groups.get(path.rpartition("/")[0], [None])):
            field_candidates = find_xml_fields(tree, elements)
            common_field_count = sum(
                len(field_candidate.first_values) > len(field_candidate.values) / 2
                for field_candidate in field_candidates
            )
            score = 100 * len(elements) * min(common_field_count, 5) ** 2
            candidates.append(ListCandidate(score, make_selector_getter(path), field_candidates.copy))
    return candidates


def find_xml_fields(tree: XmlTree, elements: list[Any]) -> list[FieldCandidate]:
    sampled = sample_items(elements)
    names: dict[str, str] = {}
    for element in sampled:
        queue = [(".", element)]
        for path, node in queue:
            names |= {
                f"{path}/@{name}": name if node is element else f"{node.tag} {name}"
                for name in node.attrib
                if name != PREFIX_ATTRIBUTE
            }
            if (node.text or "").strip():
                names[path] = node.tag
            elif path.count("/") < 3 and len(queue) < 300:
                queue += [(f"{path}/{child.tag}", child) for child in node.iterchildren("*")]
    columns = tree.select_columns(sampled, [Field(path, all=True) for path in names], [])
    field_candidates = [
        _build_field_candidate(name, path, column)
        for (path, name), column in zip(names.items(), columns, strict=True)
    ]
    for candidate in field_candidates:
        candidate.is_multivalued = any(len(values) > 1 for values in candidate.values)
    return field_candidates
