"""Writing short CSS selectors that are likely to outlast small edits to a site."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

from selectolax.lexbor import LexborNode

from theseus.documents.html import HtmlTree

_STABLE_ATTRIBUTES = ("itemprop", "data-testid", "data-test", "data-qa", "data-cy", "data-component-type")
_IDENTIFIER = re.compile(r"[A-Za-z_][\w-]*", re.ASCII)
# Made by a build tool or from a database id, or telling a state or a place in the list.
_UNSTABLE_NAME = re.compile(
    r"\d\D+\d|\d{3}|^(?:css|sc|jsx|svelte|ng|is|has)-|[_-](?=[a-z]*[A-Z\d])(?=[A-Z]*[a-z\d])[^\W_]{5}$|--"
    r"|^(?=.{5,7}$)[a-z]*[A-Z][a-z]?[A-Z][A-Za-z]*$|^(?:odd|even|first|last|alt|active|selected|current|open|show|hidden|visible|loaded|lazy\w*)$"
)
_LAYOUT_CLASS = re.compile(
    r"^(?:col|[mp][trblxyse]?|[wh]|d|g|gap|text|font|bg|border|flex|grid|align|justify|items|rounded|shadow|float|pull|"
    r"leading|space|overflow|position|min|max|fa|btn|lh|fs|fw|color|u|js)-|\d$|^(?:flex|grid|block|inline|row|col|relative|"
    r"absolute|clearfix|border|rounded|shadow|small|bold|left|right|center|container|wrapper|inner|truncate|group|btn)$"
)
_MODULE_CLASS = re.compile(r"(?<!\S)([A-Za-z][A-Za-z-]*_+[A-Za-z-]+__)[\w-]{5,6}(?!\S)")
_MAX_STEPS = 8


def get_qualifiers(node: LexborNode) -> tuple[str, ...]:
    """The classes and attributes that say what an element is, as CSS, the most telling first."""
    found = node.attributes
    hooks = [
        f'[{key}="{found[key]}"]'
        for key in _STABLE_ATTRIBUTES
        if key in found and _is_stable(found[key] or "")
    ]
    return (*hooks, *_get_class_qualifiers(found.get("class") or ""))


def is_semantic(mark: str) -> bool:
    """Whether a mark names a meaning rather than a look."""
    return not _LAYOUT_CLASS.search(mark[1:])


def get_qualifier_name(mark: str) -> str:
    return mark[1:] if mark[0] == "." else mark.split('"')[1].rstrip("_")


def _is_stable(name: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(name)) and not _UNSTABLE_NAME.search(name)


@lru_cache(maxsize=8192)
def _get_class_qualifiers(classes: str) -> list[str]:
    lasting = [f".{name}" for name in dict.fromkeys(classes.split()) if _is_stable(name)]
    # CSS modules add a hash to a lasting name.
    lasting += [
        f'[class*="{stem}"]' for stem in _MODULE_CLASS.findall(classes) if f".{stem}" not in "".join(lasting)
    ]
    # A modifier usually tells a state, unless it is all the name that an element has.
    if not lasting and "--" in classes and _is_stable(classes.replace("--", "-")):
        return [f".{classes}"]
    return sorted(lasting, key=lambda mark: not is_semantic(mark))


def get_type_position(node: LexborNode) -> int:
    """The n of :nth-of-type."""
    count, tag, sibling = 1, node.tag, node.prev
    while sibling is not None:
        count, sibling = count + (sibling.tag == tag), sibling.prev
    return count


def build_compound_selectors(nodes: Sequence[LexborNode]) -> list[str]:
    """The compound selectors that all these elements match, best first. The last has no marks."""
    tags = {node.tag or "" for node in nodes}
    tag = tags.pop() if len(tags) == 1 and _IDENTIFIER.fullmatch(nodes[0].tag or "") else "*"
    counts = Counter(mark for node in nodes for mark in get_qualifiers(node))
    shared = [mark for mark, count in counts.items() if count == len(nodes)][:4]
    ids = {node.id for node in nodes}
    named = [f"#{nodes[0].id}"] if len(ids) == 1 and _is_stable(nodes[0].id or "") else []
    prefix = tag.strip("*")
    together = [prefix + "".join(shared)] if len(shared) > 1 else []
    return [*named, *(prefix + mark for mark in shared), *together, tag]


def generate_selectors(
    nodes: Sequence[LexborNode], is_top: Callable[[LexborNode], bool], suffix: str = ""
) -> Iterator[str]:
    """Ever more exact selectors for these elements, using their ancestors below the top."""
    levels = [list(nodes)]
    while len(levels) < _MAX_STEPS:
        parents = {parent.mem_id: parent for node in levels[-1] if (parent := node.parent)}
        if not parents or any(is_top(parent) or not parent.is_element_node for parent in parents.values()):
            break
        levels.append(list(parents.values()))
    options = [build_compound_selectors(level) for level in levels]
    own = [step + suffix for step in options[0]]
    yield from own
    path = [own[0]]
    for above in options[1:]:
        yield from (f"{step} {own[0]}" for step in above if step not in ("*", "div", "span", "tbody", "body"))
        yield from (" > ".join([step, *path]) for step in above)
        path.insert(0, above[0])
    # Positions are the last resort: one level's, and then all of them.
    placed = [
        _add_position(level, option[0])
        for level, option in zip(reversed(levels), reversed(options), strict=True)
    ]
    placed[-1] += suffix
    for start in reversed(range(len(path))):
        for at in reversed(range(start, len(path))):
            yield " > ".join([*path[start:at], placed[at], *path[at + 1 :]])
    yield "> " + " > ".join(path)
    yield " > ".join(placed)
    yield "> " + " > ".join(placed)


def _add_position(nodes: list[LexborNode], step: str) -> str:
    places = {get_type_position(node) for node in nodes[:60]}
    return f"{step}:nth-of-type({places.pop()})" if len(places) == 1 and step[0] not in "#*" else step


def find_selector(tree: HtmlTree, nodes: Sequence[LexborNode], suffix: str = "") -> str | None:
    """The simplest selector that finds just these elements, or failing that the fewest others."""
    wanted = {node.mem_id for node in nodes}
    best, fewest = None, len(wanted) * 1.25 + 1
    tried = dict.fromkeys(generate_selectors(nodes, lambda node: node.tag == "html", suffix))
    for selector in sorted(tried, key=_rate_fragility):
        found = tree.find_nodes(selector) if selector[0] != ">" else []
        if len(wanted) <= len(found) < fewest and wanted <= {node.mem_id for node in found}:
            best, fewest = selector, len(found)
            if fewest == len(wanted):
                break
    return best


def _rate_fragility(selector: str) -> tuple[bool, bool]:
    """Positions and nameless containers are right today by luck, so they are used only if nothing else is."""
    return ":nth" in selector, not re.search(r"[.#\[]|\b(?:article|main|h\d|p|dt)\b", selector)
