"""Classify, parse, validate and rewrite CSS and XPath selectors."""

import re
from functools import lru_cache
from typing import NamedTuple
from unicodedata import normalize

from selectolax.lexbor import LexborHTMLParser, SelectolaxError
lazy from lxml import etree

from theseus.documents.text import make_word_set
from theseus.errors import InputError, format_suggestion

QUOTED_STRING = r""""[^"]*"|'[^']*'"""
_CSS_TOKEN = re.compile(r"""\\.|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[][(),"']""", re.S)
_PSEUDO_ELEMENT = re.compile(r"(\s*)::(?:(text)|attr\(\s*[\"']?([^\s(){}\"']+)[\"']?\s*\))$")
_LEXBOR_REWRITE = re.compile(
    rf"{QUOTED_STRING}|:contains\(\s*(?P<text>{QUOTED_STRING}|[^()]+)\s*\)"
    r"|:nth-child\((?P<open_ended>n ?\+ ?)?(?P<position>[1-9]|[12]\d)\)"
)
_URL_ATTRIBUTE = re.compile(r"(?:::attr\(\W*|@)(?:xlink:|data-)?(?:href|src)\W*$")
_PSEUDO_CLASSES = make_word_set(
    "active any-link blank checked disabled empty enabled first-child first-of-type focus hover "
    "last-child last-of-type link only-child only-of-type optional read-only read-write required root "
    "scope"
)
# `dc:creator` or `dc|creator`, outside strings, brackets and pseudo-classes with arguments.
PREFIXED_NAME = re.compile(
    rf"{QUOTED_STRING}|\[[^]]*]|(?<![\w.#:-])(?P<prefix>[A-Za-z][\w-]*)(?:\\?:|\|)(?P<name>[A-Za-z_][\w-]*+)(?!\()"
)
_FULL_WIDTH = re.compile("[\uff01-\uff5e]")
_COMMON_HTML_TAGS = make_word_set(
    "article button div h1 h2 h3 h4 img input li p section span table td th tr ul"
)
_XPATH_FUNCTIONS = make_word_set(
    "and boolean ceiling comment concat contains count div false floor id lang last local-name mod name "
    "namespace-uri node normalize-space not number or position processing-instruction round starts-with "
    "string string-length substring substring-after substring-before sum text translate true"
)
_XPATH_PREFIXED = re.compile(
    rf"{QUOTED_STRING}|(?P<at>@?)(?<![\w.-])(?P<prefix>[^\W\d][\w.-]*):(?P<name>[^\W\d][\w.-]*|\*)"
)
# Attribute that records an element's namespace prefix after namespaces are stripped.
PREFIX_ATTRIBUTE = "theseus-prefix"


class CssSelector(NamedTuple):
    """A CSS selector list and its `::text` or `::attr(x)` suffix. An empty branch selects the record."""

    branches: tuple[str, ...]
    is_direct_text: bool = False
    attribute: str | None = None


def is_xpath(selector: str) -> bool:
    return selector.startswith(("/", "./", "../", "(", "xpath:")) or selector == ".."


def has_pseudo_element(selector: str) -> bool:
    """Return whether `selector` is CSS that ends in `::text` or `::attr(x)`."""
    return not is_xpath(selector) and parse_css(selector)[1:] != (False, None)


def selects_url_attribute(selector: str) -> bool:
    """Return whether `selector` ends in an `href` or `src` attribute."""
    return _URL_ATTRIBUTE.search(selector) is not None


@lru_cache(maxsize=4096)
def parse_css(selector: str) -> CssSelector:
    """Split `selector` into branches and a pseudo-element. Raises InputError if it is malformed."""
    branches = []
    pseudo_elements: set[tuple[bool, str | None]] = set()
    for branch in _split_selector_list(selector):
        match = _PSEUDO_ELEMENT.search(branch)
        if match is None:
            pseudo_elements.add((False, None))
        else:
            # As in Scrapy, a space before the pseudo-element selects descendants.
            space, text, attribute = match.groups()
            branch = branch[: match.start()] + (" *" if space and attribute else "")
            pseudo_elements.add((bool(text) and not space and branch != "*", attribute))
        branches.append("" if branch == "." else branch.removeprefix(":scope").strip())
    if len(pseudo_elements) > 1:
        raise InputError(
            f'the branches of "{selector}" have different pseudo-elements. '
            "End each with the same ::text or ::attr(x)."
        )
    return CssSelector(tuple(branches), *pseudo_elements.pop())


def _split_selector_list(selector: str) -> list[str]:
    """Split `selector` at top-level commas. Rejects unbalanced brackets, which CSS parsers accept."""
    comma_offsets, expected_closers = [-1], []
    for token in _CSS_TOKEN.finditer(selector):
        character = token[0]
        if character in ("(", "["):
            expected_closers.append(")" if character == "(" else "]")
        elif character in ('"', "'") or (character in (")", "]") and expected_closers[-1:] != [character]):
            raise InputError(
                f'the selector "{selector}" has an unmatched {character}. Close it or remove it.'
            )
        elif character in (")", "]"):
            expected_closers.pop()
        elif character == "," and not expected_closers:
            comma_offsets.append(token.start())
    if expected_closers:
        raise InputError(f'the selector "{selector}" lacks a closing {expected_closers[-1]}. Add it.')
    branches = [
        selector[start + 1 : end].strip()
        for start, end in zip(comma_offsets, [*comma_offsets[1:], len(selector)], strict=True)
    ]
    if not all(branches):
        raise InputError(
            f'the selector "{selector}" is empty or has an extra comma. Write one such as div.item.'
        )
    return branches


def rewrite_for_lexbor(branch: str) -> str:
    """Rewrite `:contains` and `:nth-child` in `branch`.

    Lexbor's `:contains` matches only direct text, and its `:nth-child` takes quadratic time on a long list.
    """

    def rewrite_match(match: re.Match[str]) -> str:
        if match["text"]:
            return f":is(:lexbor-contains({match['text']}), :has(:lexbor-contains({match['text']})))"
        if match["position"]:
            first = "*" if match["open_ended"] else ":first-child"
            return f":is({first}{' + *' * (int(match['position']) - 1)})"
        return match[0]

    return _LEXBOR_REWRITE.sub(rewrite_match, branch)


def is_prefixed_name(match: re.Match[str]) -> bool:
    """Return whether a match of `PREFIXED_NAME` is an XML name rather than a tag with a pseudo-class."""
    name = match["name"]
    return bool(name) and (name not in _PSEUDO_CLASSES or name == "link")


@lru_cache(maxsize=4096)
def validate_markup_selector(selector: str, *, in_record: bool = False) -> None:
    """Raise InputError unless `selector` is valid CSS or XPath. `in_record` is true for a field."""
    if _FULL_WIDTH.search(re.sub(QUOTED_STRING, "", selector)):
        raise InputError(f'"{selector}" has full-width characters. Write {normalize("NFKC", selector)}')
    if is_xpath(selector):
        _validate_xpath(selector, in_record)
        return
    for branch in filter(None, parse_css(selector).branches):
        if branch[0] in ">+~" and not in_record:
            raise InputError(
                f'"{selector}" starts with a combinator, so it is valid only as a field of "records".'
            )
        unprefixed = PREFIXED_NAME.sub(_strip_prefix, rewrite_for_lexbor(branch))
        try:
            LexborHTMLParser(b"").css(f"* {unprefixed}" if branch[0] in ">+~" else unprefixed)
        except SelectolaxError:
            raise InputError(f'"{selector}" is not a valid CSS selector. {_get_css_hint(selector)}') from None


def _strip_prefix(match: re.Match[str]) -> str:
    if (
        not is_prefixed_name(match)
        or match["prefix"] in _COMMON_HTML_TAGS
        or match["name"].endswith("-child")
    ):
        return match[0]
    return match["name"]


def _get_css_hint(selector: str) -> str:
    """Return advice for the most likely error in the invalid CSS `selector`."""
    unquoted = re.sub(QUOTED_STRING, "", selector)
    if selector.startswith("$"):
        return "It is JSONPath, which needs records in JSONPath too, such as $.items."
    if re.search(r"\[\s*\d+\s*]|@|\(\)|^[\w-]+\(", unquoted) or "/" in re.sub(r"\[[^]]*]", "", unquoted):
        prefix = "xpath:" if re.match(r"[\w-]+\((?!\))", selector) else "./"
        return f"If it is XPath, write {prefix}{selector}"
    if "::" in unquoted:
        return "The supported pseudo-elements are ::text and ::attr(name)."
    if re.search(r"\[[^]=]+=[^]]", unquoted):
        return 'Put attribute values in quotes, as in [data-id="1"].'
    if pseudo_class := re.search(r":([\w-]+)", unquoted):
        suggestion = format_suggestion(
            pseudo_class[1], [*_PSEUDO_CLASSES, "nth-child", "nth-of-type", "contains"]
        )
        return f"A colon inside a class name is written \\:.{suggestion}"
    return "Write one such as div.item > a, or start XPath with ./ or //."


def build_xpath(selector: str, *, in_record: bool, prefixes: frozenset[str] = frozenset()) -> str:
    """Return the XPath expression to evaluate on a tree whose namespaces are stripped.

    Names with one of `prefixes` become attribute tests, and other prefixes are dropped. With `in_record`, a
    leading `//` becomes relative to the record.
    """

    def rewrite_prefix(match: re.Match[str]) -> str:
        if not match["name"]:
            return match[0]
        if match["prefix"] in prefixes and not match["at"]:
            return f"{match['name']}[@{PREFIX_ATTRIBUTE}='{match['prefix']}']"
        return match["at"] + match["name"]

    expression = _XPATH_PREFIXED.sub(rewrite_prefix, selector.removeprefix("xpath:").strip())
    if in_record:
        # `//a` would search the whole page and give every record the same value.
        return re.sub(
            rf"({QUOTED_STRING})|(^|[(|,]\s*)//", lambda match: match[1] or f"{match[2]}.//", expression
        )
    return expression


def _validate_xpath(selector: str, in_record: bool) -> None:
    expression = build_xpath(selector, in_record=in_record)
    if in_record and expression.startswith("/"):
        raise InputError(
            f'"{selector}" is an absolute path, but a field is relative to its record. Start it with ./'
        )
    unquoted = re.sub(QUOTED_STRING, "", expression)
    # An unknown function compiles, and fails only when it is evaluated on a node.
    for name in re.findall(r"([^\W\d][\w-]*)\s*\(", unquoted):
        if name not in _XPATH_FUNCTIONS:
            hint = (
                format_suggestion(name, _XPATH_FUNCTIONS)
                or " For a regular expression, give the field a pattern."
            )
            raise InputError(f'XPath 1.0 has no function "{name}".{hint}')
    if "$" in unquoted:
        raise InputError(
            f'"{selector}" uses an XPath variable, which is not supported. Write its value in quotes.'
        )
    try:
        etree.XPath(expression)(etree.Element("page"))
    except (etree.XPathError, ValueError) as error:
        raise InputError(
            f'"{selector}" is not valid XPath 1.0 ({error}). Check its brackets and quotes.'
        ) from None
