"""Find the elements that are hidden or struck out by their tag, their attributes or a `<style>` rule."""

from collections.abc import Iterable, Mapping, Sequence

from selectolax.lexbor import LexborNode, SelectolaxError

from theseus.documents.css_cost import check_css_cost
from theseus.documents.html_parser import iter_ancestor_ids
from theseus.documents.style_rules import (
    HIDDEN,
    INVISIBLE,
    STRUCK,
    TRANSPARENT,
    Declaration,
    StyleRule,
    StyleSelector,
    compute_specificity,
    matches_desktop,
    may_match,
    parse_declarations,
    parse_style_sheet,
    split_selectors,
)
from theseus.documents.utility_classes import iter_class_flags

REVEALED = 16
"""`visibility: visible`, which overrides an ancestor's `visibility: hidden`."""
ANY_HIDDEN = HIDDEN | INVISIBLE | TRANSPARENT

_STYLE_SOURCES = "del, s, strike, dialog, [hidden], [style]"
_DEFAULT_PRIORITY = (-1, 0, 0)
_INLINE_PRIORITY = (1 << 30, 0, 0)
# Up to this many rules, running them all is cheaper than indexing the page's class names.
_MAX_UNINDEXED_RULES = 4
# Up to this many elements, testing each is cheaper than searching the page.
_MAX_CANDIDATES = 12
MAX_SCOPE_SIZE = 32

# The elements that have each `.class` and `#id` name, in lower case.
_NameIndex = dict[str, list[LexborNode]]
_Priority = tuple[bool, tuple[int, int, int], int]


class _Cascade:
    """The winning declaration for each pair of element and property."""

    def __init__(self, root: LexborNode) -> None:
        self._root = root
        self.winners: dict[tuple[int, int], tuple[_Priority, bool]] = {}
        self.active_nodes: dict[int, LexborNode] = {}

    def add_declarations(
        self, node: LexborNode, declarations: Iterable[Declaration], rank: tuple[int, int, int], order: int
    ) -> None:
        for flag, is_active, is_important in declarations:
            key, priority = (node.mem_id, flag), (is_important, rank, order)
            if key not in self.winners or priority >= self.winners[key][0]:
                self.winners[key] = priority, is_active
            if is_active:
                self.active_nodes[node.mem_id] = node

    def apply_rules(self, rules: list[tuple[int, StyleRule]], index: _NameIndex | None) -> None:
        """Apply the numbered `rules`. With `index`, only to elements whose relevant names are all in it."""
        for order, rule in rules:
            if index is not None and not may_match(rule.selectors, index):
                continue
            for selector in split_selectors(rule.selectors):
                if (index is None or index.keys() >= selector.required_names) and (
                    nodes := self._select(selector, index)
                ):
                    declarations, specificity = (
                        parse_declarations(rule.body),
                        compute_specificity(selector.text),
                    )
                    for node in nodes:
                        self.add_declarations(node, declarations, specificity, order)

    def _select(self, selector: StyleSelector, index: _NameIndex | None) -> list[LexborNode]:
        candidates = index[selector.subject_name] if index and selector.subject_name else None
        try:
            check_css_cost(self._root.parser, selector.text)
            if candidates is None or len(candidates) > _MAX_CANDIDATES:
                return self._root.css(selector.text)
            return [
                node
                for node in candidates
                if (match := node.css_first(selector.text)) and match.mem_id == node.mem_id
            ]
        except SelectolaxError:
            return []  # Browsers also ignore a selector that they cannot parse.


def find_styled_elements(root: LexborNode, scope: Sequence[LexborNode] | None = None) -> dict[int, int]:
    """Return the style flags of the elements of the page `root` that have any, by `mem_id`.

    With `scope`, the result is valid only for those elements, their descendants and their ancestors.
    Flags are not propagated to descendants. `<html>` and `<body>` are never hidden: pages hide them only
    until a script has run.
    """
    cascade = _Cascade(root)
    rules = [
        rule
        for sheet in root.parser.tags("style")
        if matches_desktop(sheet.attrs.get("media") or "")
        for rule in parse_style_sheet(sheet.text())
    ]
    subtrees = [root] if scope is None or len(scope) > MAX_SCOPE_SIZE else scope
    ancestors = [ancestor for subtree in subtrees for ancestor in list_ancestors(subtree)]
    sources = [*ancestors, *(node for subtree in subtrees for node in subtree.css(_STYLE_SOURCES))]
    for node in {node.mem_id: node for node in sources}.values():
        tag, attributes = node.tag, node.attributes
        if "hidden" in attributes or (tag == "dialog" and "open" not in attributes):
            cascade.add_declarations(node, [Declaration(HIDDEN, True, False)], _DEFAULT_PRIORITY, 0)
        if tag in ("del", "s", "strike"):
            cascade.add_declarations(node, [Declaration(STRUCK, True, False)], _DEFAULT_PRIORITY, 0)
        if style := attributes.get("style"):
            cascade.add_declarations(node, parse_declarations(style), _INLINE_PRIORITY, 0)
    primary_rules = [(order, rule) for order, rule in enumerate(rules) if rule.is_primary]
    index = None
    if len(primary_rules) > _MAX_UNINDEXED_RULES:
        nodes = [*ancestors, *(node for subtree in subtrees for node in subtree.traverse())]
        index = _build_candidate_index(nodes, subtrees)
    cascade.apply_rules(primary_rules, index)
    if nodes := list(cascade.active_nodes.values()):
        overriding_rules = [(order, rule) for order, rule in enumerate(rules) if not rule.is_primary]
        cascade.apply_rules(
            overriding_rules, _build_candidate_index(nodes, nodes) if overriding_rules else None
        )
    styles: dict[int, int] = {}
    for (node_id, flag), (_, is_active) in cascade.winners.items():
        if is_active or (flag == INVISIBLE and nodes):
            styles[node_id] = styles.get(node_id, 0) | (flag if is_active else REVEALED)
    for node_id, flag in iter_class_flags(root, subtrees, ancestors):
        styles[node_id] = styles.get(node_id, 0) | flag
    for node in (root, *(child for child in root.iter() if child.tag == "body")):
        if styles.pop(node.mem_id, 0) & STRUCK:
            styles[node.mem_id] = STRUCK
    return styles


def get_inherited_style(node: LexborNode | None, styles: Mapping[int, int]) -> int:
    """Return the flags of `node` combined with those of its ancestors."""
    flags = 0
    for node_id in iter_ancestor_ids(node) if styles else ():
        flags |= styles.get(node_id, 0) & ~(INVISIBLE if flags & REVEALED else 0)
    return flags


def list_ancestors(node: LexborNode) -> list[LexborNode]:
    """Return the elements that contain `node`, innermost first."""
    ancestors = []
    while (parent := node.parent) is not None and parent.is_element_node:
        ancestors.append(node := parent)
    return ancestors


def _build_candidate_index(candidates: Iterable[LexborNode], subtrees: Iterable[LexborNode]) -> _NameIndex:
    """Index `candidates`, and add the names that a selector can require around `subtrees`."""
    context_names: _NameIndex = {name: [] for name in _build_name_index(_list_context(subtrees))}
    return context_names | _build_name_index(candidates)


def _build_name_index(nodes: Iterable[LexborNode]) -> _NameIndex:
    index: _NameIndex = {}
    nodes_by_classes: _NameIndex = {}
    for node in nodes:
        if node.is_element_node:
            if class_list := node.attrs.get("class"):
                nodes_by_classes.setdefault(class_list, []).append(node)
            if name := node.id:
                index.setdefault("#" + name.lower(), []).append(node)
    for class_list, group in nodes_by_classes.items():
        for name in class_list.lower().split():
            index.setdefault("." + name, []).extend(group)
    return index


def _list_context(nodes: Iterable[LexborNode]) -> list[LexborNode]:
    """Return `nodes` and all that a combinator can reach from them: ancestors and preceding siblings."""
    context: dict[int, LexborNode] = {}
    for start in nodes:
        node: LexborNode | None = start
        while node is not None and node.mem_id not in context:
            context[node.mem_id] = node
            node = node.prev or node.parent
    return list(context.values())
