"""Name a field after its column heading, label, classes or tag, or else after its type."""

import re
from collections.abc import Callable, Container
from dataclasses import replace
from itertools import count, islice

from selectolax.lexbor import LexborNode

from theseus.documents.settings import FieldType
from theseus.documents.text import make_word_set
from theseus.documents.visible_text import STRIKETHROUGH_TAGS, extract_inline_text
from theseus.inference.alignment import CELL, HEADINGS, AlignedNode
from theseus.inference.css import get_qualifier_name, is_semantic
from theseus.inference.listing import FieldCandidate

PRICE_NAME = re.compile(r"(?i)price|cost|preis|prix|precio|prezzo|prijs")
SEMANTIC_WORDS = make_word_set(
    "title name headline price old brand author authors date time location address city company rating "
    "score status summary description excerpt abstract category tag tags salary stock availability "
    "discount comments size"
)
_EVENT_DATE_NAME = re.compile(r"ed$|ed_|start|end|due|deadline|expir|clos")
_NUMBER_WITH_UNIT = re.compile(r"[\d.,\s]+([^\W\d]{2,}(?: [^\W\d]+)?)")
_OLD_PRICE_WORDS = make_word_set("was rrp msrp compare strike streich original")
_GENERIC_WORDS = make_word_set(
    "link body content wrap wrapper inner info item card product post entry text normal bold meta details "
    "main left right top middle bottom field value"
)
_LABEL_TAGS = make_word_set("dt th label")
_LABEL_CLASS = re.compile(r"(?i)label|lbl|key|term|caption")
_LABEL_ATTRIBUTES = ("data-label", "data-title", "data-th", "aria-label", "title")
_LABEL = re.compile(r"([^\W\d_][^:：]{0,28}?)\s*([:：]?)")
_LABEL_PREFIX = re.compile(r"([^\W\d_][^:：]{0,28}?)\s*(?:: |：)\s*(.+)")
_TAG_NAMES = {"time": "date", "address": "address", "p": "summary", "dd": "description", "cite": "source"}
_TYPE_NAMES = {"date": "date", "price": "price", "int": "number", "number": "number"}
# Keywords of the condition language.
_RESERVED_WORDS = make_word_set("previous and or not in true false null contains matches")


def infer_node_name(aligned: AlignedNode, headings: list[str]) -> str:
    """Return a name from `aligned` or its nearest informative ancestor, or "" if there is none."""
    if any(step.tag in STRIKETHROUGH_TAGS for step in aligned.path):
        return "old"
    if not headings and (label := find_path_label(aligned)):
        return label
    for step in reversed(aligned.path):
        if step.is_record:
            break
        if step.tag == CELL and step.ordinal <= len(headings):
            return headings[step.ordinal - 1]
        if step.tag in HEADINGS and not step.qualifier:
            return "title"
        if (
            step.qualifier
            and is_semantic(step.qualifier)
            and (name := _infer_name_from_class(get_qualifier_name(step.qualifier)))
        ):
            return name
        if step.tag in _TAG_NAMES:
            return _TAG_NAMES[step.tag]
    return ""


def find_path_label(aligned: AlignedNode) -> str:
    """Return the label of `aligned`, or of an ancestor that contains no other value, or ""."""
    for step in reversed(aligned.path[-3:]):
        if step.is_record:
            break
        if not (label := find_label(step)):
            continue
        if step is aligned:
            return label
        step_text = extract_inline_text(step.nodes_by_record[next(iter(aligned.nodes_by_record))])
        is_only_value = step_text.removeprefix(label).strip(":： ") == extract_inline_text(aligned.nodes[0])
        return label if is_only_value or step.tag == "dd" else ""
    return ""


def find_label(aligned: AlignedNode) -> str:
    """Return the label that precedes or starts `aligned` in every record ("Salary:" or a <dt>), or ""."""
    if len(aligned.nodes_by_record) < 2:
        return ""
    for get_label_node in (_get_previous_node, _get_leading_child):
        labels = [get_label_node(node) for node in aligned.nodes]
        # Check the size first: the preceding element may be most of the page.
        if all(label and _is_small(label) for label in labels):
            text, *others = {_get_text(label) for label in labels if label}
            match = None if others else _LABEL.fullmatch(text)
            is_previous = get_label_node is _get_previous_node
            if match and (match[2] or (is_previous and labels[0] and _is_term(labels[0], aligned))):
                return match[1]
    for attribute in _LABEL_ATTRIBUTES:
        text, *others = {node.attrs.get(attribute) or "" for node in aligned.nodes}
        match = None if others or aligned.tag in ("a", "button") else _LABEL.fullmatch(text)
        if match and match[1] != extract_inline_text(aligned.nodes[0]):
            return match[1]
    return ""


def _is_term(label: LexborNode, aligned: AlignedNode) -> bool:
    """Return whether `label`, a constant text without a colon, names the value in `aligned`."""
    if not label.is_element_node or label.css_first("a, button") or label.tag == aligned.tag == "dd":
        return False
    if label.tag in _LABEL_TAGS:
        return True
    # A constant badge beside a date is a value itself, and one of the two classes then usually says so.
    names = [_infer_name_from_class(name) for name in (label.attrs.get("class") or "", aligned.qualifier)]
    if SEMANTIC_WORDS.intersection(names[1].split()) or "status" in names[0] or aligned.tag in HEADINGS:
        return False
    is_pair = (
        aligned.parent is not None
        and not aligned.parent.is_record
        and all(sum(child.is_element_node for child in node.iter()) == 2 for node in aligned.parent.nodes)
    )
    return is_pair or bool(_LABEL_CLASS.search(label.attrs.get("class") or ""))


def split_label_prefix(candidate: FieldCandidate) -> FieldCandidate:
    """Return `candidate` named after a label that starts all its values, as in "Status: Open", if any."""
    if candidate.role != "value" or candidate.is_multivalued or candidate.is_column:
        return candidate
    matches = [_LABEL_PREFIX.fullmatch(text) for text in candidate.first_values]
    labels = {match and match[1] for match in matches}
    if len(matches) < 2 or len(labels) > 1 or not (label := labels.pop()):
        return candidate
    return replace(
        candidate,
        name=label,
        values=[[_LABEL_PREFIX.sub(r"\2", text) for text in texts] for texts in candidate.values],
        pattern=r"[:：]\s*(.*)" if "：" in candidate.first_values[0] else r":\s*(.*)",
        has_label=True,
        has_uncertain_name=False,
    )


def _get_text(node: LexborNode) -> str:
    return extract_inline_text(node) if node.is_element_node else (node.text_content or "").strip()


def _is_small(node: LexborNode) -> bool:
    return not node.is_element_node or next(islice(node.traverse(), 8, None), None) is None


def _get_previous_node(node: LexborNode) -> LexborNode | None:
    return _find_adjacent_node(node.prev, lambda sibling: sibling.prev)


def _get_leading_child(node: LexborNode) -> LexborNode | None:
    child = _find_adjacent_node(node.first_child, lambda sibling: sibling.next)
    return child if child and child.is_element_node else None


def _find_adjacent_node(
    node: LexborNode | None, advance: Callable[[LexborNode], LexborNode | None]
) -> LexborNode | None:
    """Return the first element or non-blank text node reached from `node` by `advance`, or None."""
    while node is not None and not (node.is_element_node or (node.text_content or "").strip()):
        node = advance(node)
    return node


def _infer_name_from_class(qualifier: str) -> str:
    """Return the name in `qualifier`: "old price" for "card__old-price", and "" for "x7Kq_"."""
    parts = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|[\W_]+", " ", qualifier.rpartition("__")[2]).lower().split()
    parts = ["old" if part in _OLD_PRICE_WORDS else part for part in parts]
    if semantic_parts := [part for part in parts if part in SEMANTIC_WORDS]:
        return " ".join(semantic_parts[-2:])
    last = parts[-2:]
    if (
        not last
        or last[-1] in _GENERIC_WORDS
        or not all(re.fullmatch("[a-z]*[aeiouy][a-z]+", word) for word in last)
    ):
        return ""
    return " ".join(part for part in last if part not in _GENERIC_WORDS)


def normalize_name(name: str) -> str:
    """Return `name` as an identifier valid in conditions: "unitPrice" and "Unit price" give "unit_price"."""
    name = re.sub(r"[\W_]+|(?<=[a-z\d])(?=[A-Z])", "_", name).strip("_").lower()[:40]
    return f"field_{name}" if name in _RESERVED_WORDS or name[:1].isdecimal() else name


def choose_html_name(
    candidate: FieldCandidate, field_type: FieldType | None, used_names: Container[str], *, is_title: bool
) -> str:
    """Return the field name for `candidate`. Its `field_type` may override the name inferred from markup."""
    name = normalize_name(candidate.name)
    if candidate.has_label and name:
        return name
    max_length = max(len(str(text)) for text in candidate.first_values)
    if is_title and (
        candidate.has_uncertain_name
        or name in ("", "summary", "description")
        or (candidate.role == "title" and name != "name")
    ):
        return "title"
    if field_type == "price" and "old" in name.split("_"):
        return "old_price"
    if (
        field_type == "price"
        and "price" not in used_names
        and (candidate.has_uncertain_name or PRICE_NAME.search(name))
    ):
        return "price"
    if field_type == "date" and candidate.has_uncertain_name and not _EVENT_DATE_NAME.search(name):
        return "date"
    if (
        field_type in ("int", "number")
        and candidate.has_uncertain_name
        and (unit := _NUMBER_WITH_UNIT.fullmatch(str(candidate.first_values[0])))
    ):
        return normalize_name(unit[1])
    if name and not (name == "summary" and (field_type or max_length < 40)):
        return name
    return _TYPE_NAMES.get(field_type or "", "summary" if max_length > 80 and used_names else "text")


def make_unique_name(name: str, used_names: Container[str]) -> str:
    """Return `name`, with a numeric suffix if it is in `used_names`."""
    return next(
        unique_name
        for suffix in count(1)
        if (unique_name := f"{name}_{suffix}" if suffix > 1 else name) not in used_names
    )
