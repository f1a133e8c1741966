"""Infer hidden and struck state from conventional class names, since linked style sheets are not fetched."""

import re
from collections.abc import Iterable, Iterator

from selectolax.lexbor import LexborNode

HIDDEN_BY_CLASS = 32
STRUCK_BY_CLASS = 64
CLASS_FLAGS = HIDDEN_BY_CLASS | STRUCK_BY_CLASS

_FLAGS_BY_CLASS = {
    **dict.fromkeys(("hidden", "hide", "d-none", "is-hidden"), HIDDEN_BY_CLASS),
    **dict.fromkeys(("line-through", "text-decoration-line-through"), STRUCK_BY_CLASS),
}
# Substring tests are fewer than class tests, and each test scans the page.
_CANDIDATE_SELECTOR = "[class*=hid], .d-none, [class*=line-through]"
# As in "hidden md:block" and "d-none d-lg-flex", which are shown on a desktop screen.
_RESPONSIVE_CLASS = re.compile(r"\b(?:sm|md|lg|xl)[:-](?:block|inline|flex|grid|table|contents)")
_CLASS_ATTRIBUTE = re.compile(rb"""class=(?:"([^"]*)"|'([^']*)'|([^\s>]+))""")


def iter_class_flags(
    root: LexborNode, subtrees: Iterable[LexborNode], ancestors: Iterable[LexborNode]
) -> Iterator[tuple[int, int]]:
    """Yield the `mem_id` and a flag for each utility class in `subtrees` and on `ancestors`.

    Nothing is yielded unless the page `root` links to a style sheet that could define the classes.
    """
    if not any("stylesheet" in (link.attrs.get("rel") or "").lower() for link in root.parser.tags("link")):
        return
    for node in [*ancestors, *(node for subtree in subtrees for node in subtree.css(_CANDIDATE_SELECTOR))]:
        class_list = node.attrs.get("class") or ""
        for name in class_list.split():
            if (flag := _FLAGS_BY_CLASS.get(name)) and not _RESPONSIVE_CLASS.search(class_list):
                yield node.mem_id, flag


def has_renamed_classes(old_html: bytes, new_html: bytes) -> bool:
    """Return whether a utility class may have been renamed, so that its absence says nothing about state."""
    old_lists, new_lists = (set(_CLASS_ATTRIBUTE.findall(html)) for html in (old_html, new_html))
    old_names, new_names = (
        set(b" ".join(map(b"".join, lists)).decode(errors="replace").split())
        for lists in (old_lists, new_lists)
    )
    return bool(new_names - old_names - _FLAGS_BY_CLASS.keys())
