"""Evaluate XPath on lxml trees of HTML or XML."""

import math
import re
from collections.abc import Sequence
from typing import Any

from lxml import etree

from theseus.documents.limits import DocumentError
from theseus.documents.text import normalize_whitespace
from theseus.documents.tree import Column
from theseus.documents.xpath_cost import check_xpath_cost
from theseus.documents.xpath_nearest import parse_nearest_path

# Characters that XML 1.0 forbids.
INVALID_XML_CHARACTER = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def evaluate_xpath(expression: str, contexts: Sequence[Any]) -> Column:
    """Return the elements, texts, number or boolean that `expression` yields for each of `contexts`."""
    if not contexts:
        return []
    try:
        if len(contexts) > 1 and (path := parse_nearest_path(expression)):
            return list(map(_normalize_result, path.evaluate(contexts)))
        check_xpath_cost(expression, contexts[0])
        # Compile on every call: a shared XPath object has a lock, for which threads would contend.
        xpath = etree.XPath(expression, smart_strings=False, regexp=False)
        return [_normalize_result(xpath(context)) for context in contexts]
    except (etree.XPathError, ValueError) as error:
        raise DocumentError(f'the XPath "{expression}" failed on this page: {error}.') from None


def _normalize_result(result: Any) -> list[Any]:
    if isinstance(result, float):
        return [int(result) if result.is_integer() else result] if math.isfinite(result) else []
    if not isinstance(result, list):
        result = [result]
    matches = []
    for match in result:
        if isinstance(match, bool) or isinstance(getattr(match, "tag", None), str):
            matches.append(match)
        elif text := normalize_whitespace(
            match if isinstance(match, str) else getattr(match, "text", None) or ""
        ):
            matches.append(text)
    return matches
