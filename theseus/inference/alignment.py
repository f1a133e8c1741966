"""Align HTML records, grouping the elements that have the same role in each record."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from selectolax.lexbor import LexborNode

from theseus.documents.text import make_word_set
from theseus.documents.visible_text import INVISIBLE_TAGS
from theseus.inference.css import get_qualifiers
from theseus.inference.tables import is_cell

HEADINGS = make_word_set("h1 h2 h3 h4 h5 h6")
CELL = "cell"
_TEXTLESS_TAGS = INVISIBLE_TAGS | make_word_set("svg br")
_LEADING_TAGS = HEADINGS | make_word_set("dt tr")
_MAX_SIBLINGS = 4
_MAX_DEPTH = 40
# An element present in a smaller fraction of the records is not part of their template.
_MIN_SUPPORT = 0.15


@dataclass(eq=False)
class AlignedNode:
    """The `ordinal`th child with this `tag` and `qualifier`, in each record that has one."""

    tag: str
    qualifier: str
    ordinal: int
    nodes_by_record: dict[int, LexborNode]
    parent: AlignedNode | None = None
    # The index of the record part (see `collect_record_parts`) that contains this node.
    part_index: int = 0
    # The nodes with the same parent, tag and qualifier, including this one.
    peers: list[AlignedNode] = field(default_factory=list)

    @property
    def nodes(self) -> list[LexborNode]:
        return list(self.nodes_by_record.values())

    @property
    def path(self) -> list[AlignedNode]:
        """The aligned nodes from the root of the record part down to this one."""
        return [*self.parent.path, self] if self.parent else [self]

    @property
    def is_record(self) -> bool:
        return self.parent is None and self.part_index == 0

    def find_similar_children(self, parent: LexborNode) -> list[LexborNode]:
        return [
            child
            for child in parent.iter()
            if child.tag == self.tag and _get_primary_qualifier(child) == self.qualifier
        ]


def collect_record_parts(sampled: list[LexborNode], nodes: list[LexborNode]) -> list[list[LexborNode]]:
    """Return the elements of each `sampled` record: itself and, for tags such as <dt>, following siblings.

    `nodes` are all records of the list; a record's siblings end at the next one.
    """
    if sampled[0].tag not in _LEADING_TAGS:
        return [[node] for node in sampled]
    record_ids = {node.mem_id for node in nodes}
    parts = []
    for node in sampled:
        elements, sibling = [node], node.next
        while sibling is not None and sibling.mem_id not in record_ids and len(elements) <= _MAX_SIBLINGS:
            if sibling.is_element_node:
                elements.append(sibling)
            sibling = sibling.next
        parts.append(elements)
    usual_count = Counter(map(len, parts)).most_common(1)[0][0]
    return [elements[:usual_count] for elements in parts]


def align_records(parts: list[list[LexborNode]]) -> Iterator[AlignedNode]:
    """Yield the aligned nodes of the records in `parts`, in document order."""
    for part_index in range(max(map(len, parts))):
        roots = {
            record_index: elements[part_index]
            for record_index, elements in enumerate(parts)
            if len(elements) > part_index
        }
        root = next(iter(roots.values()))
        aligned = AlignedNode(
            tag=root.tag or "",
            qualifier=_get_primary_qualifier(root) if part_index else "",
            ordinal=1,
            nodes_by_record=roots,
            part_index=part_index,
        )
        yield from _walk_subtree(aligned, len(parts) * _MIN_SUPPORT, 1)


def _walk_subtree(aligned: AlignedNode, min_records: float, depth: int) -> Iterator[AlignedNode]:
    yield aligned
    peer_groups: dict[tuple[str, str], list[AlignedNode]] = defaultdict(list)
    children = [
        child
        for child in _align_children(aligned)
        if len(child.nodes_by_record) >= min_records and depth < _MAX_DEPTH
    ]
    for child in children:
        child.peers = peer_groups[child.tag, child.qualifier]
        child.peers.append(child)
    for child in children:
        yield from _walk_subtree(child, min_records, depth + 1)


def _align_children(aligned: AlignedNode) -> list[AlignedNode]:
    sibling_groups = {
        record_index: [
            child for child in node.iter() if child.is_element_node and child.tag not in _TEXTLESS_TAGS
        ]
        for record_index, node in aligned.nodes_by_record.items()
    }
    container_qualifiers = _find_container_qualifiers(list(sibling_groups.values()))
    children: dict[tuple[str, str, int], tuple[int, AlignedNode]] = {}
    for record_index, siblings in sibling_groups.items():
        counts: Counter[tuple[str, str]] = Counter()
        for index, child in enumerate(siblings):
            tag = child.tag or ""
            kind = (
                (CELL, "")
                if is_cell(child)
                else (tag, container_qualifiers.get(tag, _get_primary_qualifier(child)))
            )
            counts[kind] += 1
            key = *kind, counts[kind]
            if key not in children:
                children[key] = index, AlignedNode(*key, {}, parent=aligned, part_index=aligned.part_index)
            children[key][1].nodes_by_record[record_index] = child
    return [child for _, child in sorted(children.values(), key=lambda entry: entry[0])]


def _find_container_qualifiers(sibling_groups: list[list[LexborNode]]) -> dict[str, str]:
    """Return the most common qualifier of each container tag that never repeats among siblings.

    Such containers align even if their classes differ, as in a featured record.
    """
    counts = (Counter(child.tag for child in siblings) for siblings in sibling_groups)
    repeated_tags = {tag for tags in counts for tag, count in tags.items() if count > 1}
    unique_children = (
        child for siblings in sibling_groups for child in siblings if child.tag not in repeated_tags
    )
    container_counts = Counter(
        (child.tag or "", _get_primary_qualifier(child)) for child in unique_children if child.css("*")[1:]
    )
    return dict(kind for kind, _ in reversed(container_counts.most_common()))


def _get_primary_qualifier(node: LexborNode) -> str:
    return next(iter(get_qualifiers(node)), "")
