"""Evaluate paths such as `preceding-sibling::h2[1]` for all records together, in linear time.

libxml2 scans from each record separately, which is quadratic on a long list under one heading.
"""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from lxml import etree

from theseus.documents.selectors import QUOTED_STRING
from theseus.documents.xpath_cost import check_xpath_cost

_PREDICATE = rf"""\[(?:{QUOTED_STRING}|[^]["']|\[(?:{QUOTED_STRING}|[^]["'])*+])*+]"""
_NAME = r"(?:[^\W\d][\w.-]*+|\*)"
_NEAREST_PATH = re.compile(
    rf"""(?P<function>(?:string|normalize-space|number)\()?
    (?P<anchor>(?:(?:\.\.?|parent::{_NAME}|ancestor::{_NAME}\[1])/)*)
    (?P<axis>(?:preceding|following)(?:-sibling)?)::(?P<test>{_NAME}(?:{_PREDICATE})*?)\[1]
    (?P<tail>(?://?(?:text\(\)|@?{_NAME})(?:{_PREDICATE})*)*)
    (?(function)\))""",
    re.X,
)


class NearestPath(NamedTuple):
    """An expression split around its step to the nearest element that matches `test` on `axis`."""

    anchor: str
    """The path from the record to the one element at which `axis` starts."""
    axis: str
    test: str
    value: str
    """The expression to evaluate on the nearest element."""
    empty_value: str
    """The expression to evaluate if there is none."""

    def evaluate(self, records: Sequence[Any]) -> list[Any]:
        """Return the raw XPath result for each of `records`."""
        root = records[0].getroottree().getroot()
        candidates = set(self._compile(f"descendant-or-self::{self.test}", root)(root))
        find_anchors = self._compile(self.anchor, root)
        # lxml omits the document node, which has neither siblings nor preceding or following elements.
        anchors = [next(iter(find_anchors(record)), None) for record in records]
        is_backward = self.axis.startswith("preceding")
        if self.axis.endswith("sibling"):
            parents = {anchor.getparent() for anchor in anchors if anchor is not None} - {None}
            nearest = _find_nearest_siblings(parents, candidates, is_backward=is_backward)
        else:
            nearest = _find_preceding(root, candidates) if is_backward else _find_following(root, candidates)
        targets = list(map(nearest.get, anchors))
        get_value = self._compile(self.value, root)
        values = {
            target: root.xpath(self.empty_value) if target is None else get_value(target)
            for target in set(targets)
        }
        return [values[target] for target in targets]

    @staticmethod
    def _compile(expression: str, root: Any) -> Callable[[Any], Any]:
        check_xpath_cost(expression, root)
        return etree.XPath(expression, smart_strings=False, regexp=False)


@lru_cache(maxsize=4096)
def parse_nearest_path(expression: str) -> NearestPath | None:
    """Return the parts of `expression`, or None if it has another form or its test depends on a position."""
    match = _NEAREST_PATH.fullmatch(expression)
    if match is None:
        return None
    for predicate in re.findall(_PREDICATE, match["test"]):
        if re.search(r"(?:position|last)\s*\(", predicate) or isinstance(
            etree.Element("probe").xpath(predicate[1:-1]), float
        ):
            return None
    template = match["function"] + "{})" if match["function"] else "{}"
    return NearestPath(
        anchor=match["anchor"] + ".",
        axis=match["axis"],
        test=match["test"],
        value=template.format("." + match["tail"]),
        empty_value=template.format("self::*[false()]"),
    )


def _find_nearest_siblings(parents: set[Any], candidates: set[Any], *, is_backward: bool) -> dict[Any, Any]:
    nearest: dict[Any, Any] = {}
    for parent in parents:
        latest = None
        for child in parent if is_backward else reversed(parent):
            nearest[child] = latest
            if child in candidates:
                latest = child
    return nearest


def _find_preceding(root: Any, candidates: set[Any]) -> dict[Any, Any]:
    """Map each element to the last candidate in document order that ends before it starts."""
    nearest: dict[Any, Any] = {}
    latest = None
    for event, element in etree.iterwalk(root, events=("start", "end")):
        if event == "start":
            nearest[element] = latest
        elif element in candidates and nearest[element] is latest:
            # Otherwise a candidate inside this one has ended, and comes later in document order.
            latest = element
    return nearest


def _find_following(root: Any, candidates: set[Any]) -> dict[Any, Any]:
    """Map each element to the first candidate that starts after it ends."""
    nearest: dict[Any, Any] = {}
    ended = []
    for event, element in etree.iterwalk(root, events=("start", "end")):
        if event == "end":
            ended.append(element)
        elif element in candidates:
            nearest.update(dict.fromkeys(ended, element))
            ended.clear()
    return nearest
