"""Estimate the cost of an XPath expression before libxml2 evaluates it."""

import re
from functools import lru_cache
from typing import Any

from theseus.documents.isolation import MAX_NATIVE_STEPS, is_shared_thread, require_isolation
from theseus.documents.selectors import QUOTED_STRING

_LONG_LIST_LENGTH = 500
_TOKEN = re.compile(
    r"""(?P<open>\[)|(?P<close>])
    |(?P<siblings>-sibling\s*::)
    |(?P<page>(?:preceding|following)\s*::|(?:(?<=[(\[,|=<>+])|(?<=\sand\s)|(?<=\sor\s)|(?<=\s[-*]\s))\s*//?)
    |(?P<up>\.\.|(?:parent|ancestor(?:-or-self)?)\s*::)
    |(?P<down>//|descendant(?:-or-self)?\s*::)|(?P<union>\|)
    |(?P<operator>[,=<>]|\s(?:and|or)\s)""",
    re.X,
)


def check_xpath_cost(expression: str, context: Any) -> None:
    """Call `require_isolation` if `expression` may take more than `MAX_NATIVE_STEPS` on one context node."""
    if not is_shared_thread():
        return
    degree, sibling_scan_count = _estimate_degree(expression)
    if degree + sibling_scan_count < 2:
        return
    node_count = context.xpath("count(/descendant::node())")
    if node_count ** min(degree + sibling_scan_count, 32) <= MAX_NATIVE_STEPS:
        return
    if node_count ** min(degree, 32) > MAX_NATIVE_STEPS or context.xpath(
        f"boolean(/descendant::*/*[{_LONG_LIST_LENGTH}])"
    ):
        require_isolation()


@lru_cache(maxsize=4096)
def _estimate_degree(expression: str) -> tuple[int, int]:
    """Return the exponent of the node count in the worst case, and what a long list of siblings adds to it.

    Steps outside predicates work on node sets, so together they are at most quadratic. A predicate is
    evaluated for each node, so each scan in a path of nested predicates multiplies the cost. A lone downward
    scan is not counted, since the depth of the tree bounds its total.
    """
    outer_count = page_count = sibling_count = inner_degree = 0
    enclosing_scans: list[tuple[str, ...]] = []
    scans: tuple[str, ...] = ()
    for token in _TOKEN.finditer(re.sub(QUOTED_STRING, "''", expression)):
        kind = token.lastgroup or ""
        if kind == "open":
            enclosing_scans.append(scans)
        elif kind == "close":
            scans = enclosing_scans.pop() if enclosing_scans else ()
        elif not enclosing_scans:
            outer_count += kind != "operator"
            sibling_count += kind == "siblings"
            page_count += kind == "page" and token[0].endswith(":")
        elif kind in ("operator", "union"):
            scans = enclosing_scans[-1]
        else:
            scans = (*scans, kind)
            inner_degree = max(inner_degree, 0 if scans == ("down",) else len(scans))
    if outer_count == 1:
        # A single step from the context node has one start, so it merges no node sets.
        page_count = sibling_count = 0
    return min(outer_count or 1, 2) + page_count + inner_degree, sibling_count
