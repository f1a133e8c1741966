"""Estimate the cost of a CSS query before Lexbor runs it.

Lexbor backtracks and holds the GIL: `p div div div div` takes 19 s on 200 nested elements, and `p ~ li` is
quadratic in the length of a list. Cheap probe queries show whether the page has such a shape.
"""

import math
import re
from collections.abc import Iterator
from functools import lru_cache

from selectolax.lexbor import LexborHTMLParser

from theseus.documents.html_parser import estimate_tag_count
from theseus.documents.isolation import MAX_NATIVE_STEPS, is_shared_thread, require_isolation

_PROBE_LENGTH = 64
_TYPICAL_SCAN_LENGTH = _PROBE_LENGTH // 2
_LITERAL = re.compile(r"""\\.|\[(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^]])*]|"[^"]*"|'[^']*'""", re.S)
_PARENTHESES = re.compile(r"\([^()]*\)")
_COMPOUND = re.compile(r"([\s>+~,]*)([^\s>+~,]+)")
_INNER_SCAN = re.compile(r"~|:has\(|(?<=[^\s>+~,(])\s+(?=[^\s>+~,)])")

Scan = tuple[tuple[str, int], ...]
"""(probe query, length) pairs. The first probe without a match bounds the scan to its length."""


def check_css_cost(parser: LexborHTMLParser, query: str) -> None:
    """Call `require_isolation` if `query` may take more than `MAX_NATIVE_STEPS` on the page."""
    if not is_shared_thread() or not (branches := _find_scans(query)):
        return
    tag_count = estimate_tag_count(parser.raw_html)
    for scans in branches:
        if tag_count ** (1 + len(scans)) > MAX_NATIVE_STEPS:
            lengths = (
                next((length for probe, length in scan if parser.css_first(probe) is None), tag_count)
                for scan in scans
            )
            if tag_count * math.prod(lengths) > MAX_NATIVE_STEPS:
                require_isolation()


@lru_cache(maxsize=4096)
def _find_scans(query: str) -> list[list[Scan]]:
    """Return, for each branch of `query` that has any, the nested scans that testing one element can start.

    One scan of the ancestors or descendants is not counted, since `MAX_HTML_DEPTH` bounds it.
    """
    masked = skeleton = _LITERAL.sub(_mask_match, query)
    while "(" in skeleton and (shorter := _PARENTHESES.sub(_mask_match, skeleton)) != skeleton:
        skeleton = shorter
    branches: list[list[tuple[str, str, str]]] = []
    for match in _COMPOUND.finditer(skeleton):
        if not branches or "," in match[1]:
            branches.append([])
        start, end = match.span(2)
        head = query[start : start + len(match[2].partition(":")[0])] or "*"
        combinator = (match[1].strip() or " ") if branches[-1] else ""
        branches[-1].append((combinator, head, masked[start:end]))
    return [scans for compounds in branches if (scans := list(_iter_branch_scans(compounds)))]


def _iter_branch_scans(compounds: list[tuple[str, str, str]]) -> Iterator[Scan]:
    """`compounds` holds each one's preceding combinator, its text before any pseudo-class, and its text."""
    combinators = [combinator for combinator, _, _ in compounds]
    depth_probe = ("* > " * _PROBE_LENGTH + "*", _TYPICAL_SCAN_LENGTH)
    for index, (combinator, head, compound) in enumerate(compounds):
        sibling_scan = (("* + " * _PROBE_LENGTH + head, _TYPICAL_SCAN_LENGTH),)
        yield from [sibling_scan] * ((combinator == "~") + (":nth-" in compound))
        following = combinators[index + 1 : index + 2]
        if following == [" "] and " " in combinators[: index + 1]:
            # Each ancestor that matches this compound starts another scan of the ancestors.
            yield (f"{head} {head} {head}", 2), depth_probe
        inner_scans = _INNER_SCAN.findall(compound)
        if ":has(" in inner_scans:
            inner_scans.remove(":has(")
            if following:
                # The subtree is searched again for each element that refers to it.
                large_subtree = f"{head} {'* + ' * _PROBE_LENGTH}*, {head} > * > * > * > *"
                yield ((large_subtree, _PROBE_LENGTH),)
        yield from (() if scan == "~" else (depth_probe,) for scan in inner_scans)


def _mask_match(match: re.Match[str]) -> str:
    return "_" * len(match[0])
