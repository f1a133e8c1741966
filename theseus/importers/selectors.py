"""Convert other monitors' selectors and patterns to the syntax of agent files."""

import re
from collections.abc import Sequence

from cssselect import GenericTranslator, HTMLTranslator, SelectorError

from theseus.documents.jsonpath import compile_jsonpath
from theseus.documents.selectors import QUOTED_STRING, is_xpath, validate_markup_selector
from theseus.errors import InputError

MAX_SELECTOR_LENGTH = 5000

_XPATH_ROW_PATTERN = re.compile(
    rf"{QUOTED_STRING}|(?<![\w*])(?P<parent>[\w*]++)(?P<tests>(?:\[[^][]*])*+)/(?=tr\b)"
)
_CSS_ROW_PATTERN = re.compile(
    rf"{QUOTED_STRING}|(?<![^\s>+~,])(?P<parent>\w*+)(?P<tests>[^\s>+~,]*+)\s*>\s*(?=tr\b)"
)
_JQ_STEP_PATTERN = re.compile(
    r"""\s*(?:
        \.(?P<name>[A-Za-z_]\w*)
      | \.?\[\s*(?P<index>-?\d+|-?\d*:-?\d*|"[^"\\]*"|)\s*]
      | \.(?P<quoted>"[^"\\]*")
      | select\(\s*(?P<field>(?:\.[A-Za-z_]\w*)+)\s*(?P<test>(?:[=!<>]=|[<>])\s*(?:"[^"\\]*"|[\w.-]+))\s*\)
      | \{(?P<members>\s*\w+(?:\s*:\s*\.\w+)?(?:\s*,\s*\w+(?:\s*:\s*\.\w+)?)*)\s*}\s*$
      | [|?] | \.(?=\s*(?:\||$))
    )""",
    re.VERBOSE | re.ASCII,
)


def escape_regex(text: str) -> str:
    """Return a pattern that matches exactly `text`. Unlike `re.escape`, it leaves spaces unescaped."""
    return re.sub(r"[][\\.^$*+?{}()|]", r"\\\g<0>", text)


def parse_xpath(path: str) -> str:
    path = path.strip()
    return _validate_selector(path if is_xpath(path) else f"xpath:{path}")


def parse_css(selector: str) -> str:
    return _validate_selector(selector.strip())


def to_xpath(selector: str, *, xml: bool = False) -> str:
    """Return the CSS or XPath `selector` as an XPath expression without the "xpath:" prefix."""
    if is_xpath(selector):
        return selector.removeprefix("xpath:")
    try:
        return (GenericTranslator() if xml else HTMLTranslator()).css_to_xpath(selector, prefix="//")
    except (SelectorError, RecursionError) as error:
        raise InputError(f'"{selector}" cannot be written as XPath ({error})') from None


def combine_selectors(selectors: Sequence[str]) -> str:
    """Return one selector that matches everything that `selectors` match."""
    if len(selectors) < 2 or not any(map(is_xpath, selectors)):
        return ", ".join(selectors)
    return parse_xpath(" | ".join(map(to_xpath, selectors)))


def allow_implied_tbody(selector: str) -> str:
    """Return `selector` adapted to the <tbody> that a browser inserts and other monitors' parsers do not."""
    child, descendant = ("/", "//") if is_xpath(selector) else (" > ", " ")

    def replace_row_step(match: re.Match[str]) -> str:
        if match["parent"] == "table":
            return f"{match['parent']}{match['tests']}{child}tbody{child}"
        may_be_table = match["parent"] in ("", "*") and match["tests"]
        return f"{match['parent']}{match['tests']}{descendant}" if may_be_table else match[0]

    return (_XPATH_ROW_PATTERN if is_xpath(selector) else _CSS_ROW_PATTERN).sub(replace_row_step, selector)


def parse_jsonpath(path: str) -> str:
    path = path.strip()
    if not path.startswith("$"):
        path = f"${path}" if path.startswith((".", "[")) else f"$.{path}"
    compile_jsonpath(path)
    return path


def convert_jq_to_jsonpath(query: str) -> str:
    """Return the JSONPath for the jq `query`. Raises InputError if it does more than select values."""
    expression = query.strip()
    # Collecting the results in an array does not affect whether they differ.
    expression = (
        expression[1:-1].strip() if expression.startswith("[") and expression.endswith("]") else expression
    )
    expression = re.sub(r"\bmap\(([^()]*)\)\s*$", r".[] | \1", expression)
    path, offset = "$", 0
    while offset < len(expression):
        step = _JQ_STEP_PATTERN.match(expression, offset)
        if step is None or (step["field"] and not path.endswith("[*]")):
            raise InputError("only jq queries that select values are supported. Use a JSONPath in select")
        offset = step.end()
        if step["name"]:
            path += f".{step['name']}"
        elif step["field"]:
            path = f"{path.removesuffix('[*]')}[?@{step['field']} {step['test']}]"
        elif step["members"]:
            names = (re.split(r"[\s:.]+", member.strip())[-1] for member in step["members"].split(","))
            path += "[" + ", ".join(f'"{name}"' for name in names) + "]"
        elif step["index"] == "" and re.search(r":-?\d*]$", path[-24:]):
            continue  # A JSONPath slice already yields its elements.
        elif step["index"] is not None or step["quoted"]:
            path += f"[{step['quoted'] or step['index'] or '*'}]"
    return parse_jsonpath(path)


def _validate_selector(selector: str) -> str:
    if len(selector) > MAX_SELECTOR_LENGTH:
        raise InputError(
            f"the selector has {len(selector):,} characters; the limit is {MAX_SELECTOR_LENGTH:,}"
        )
    validate_markup_selector(selector)
    return selector
