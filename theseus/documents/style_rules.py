"""Parse the CSS declarations that hide or strike out an element on a desktop screen."""

import re
from collections.abc import Callable, Container, Iterator
from functools import lru_cache, wraps
from typing import NamedTuple

# Each property that is read has one flag.
HIDDEN = 1
INVISIBLE = 2
TRANSPARENT = 4
STRUCK = 8

_VIEWPORT_PIXELS = {"width": 1280, "height": 720}
_PROPERTY_FLAGS = {
    "display": HIDDEN,
    "visibility": INVISIBLE,
    "opacity": TRANSPARENT,
    "text-decoration": STRUCK,
    "text-decoration-line": STRUCK,
}
_ACTIVE_VALUES = {
    HIDDEN: re.compile(r"^none$"),
    INVISIBLE: re.compile(r"^(?:hidden|collapse)$"),
    TRANSPARENT: re.compile(r"^(?:0+\.?0*|\.0+)%?$"),
    STRUCK: re.compile(r"line-through"),
}
_DECLARATION = re.compile(rf"(?:^|;)\s*({'|'.join(_PROPERTY_FLAGS)})\s*:([^;!]*)(!\s*important)?")
_PRIMARY_DECLARATION = re.compile(r"display\s*:\s*none|visibility|opacity\s*:\s*[0.]+(?![\d.])|line-through")
_COMBINATOR = re.compile(r"(?<!\\)[\s>+~]")
_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)", re.S)
_MEDIA_RANGE = re.compile(r"(min-|max-)?(?:device-)?(width|height)\s*(:|[<>]=?)\s*(\d*\.?\d+)(r?em)?")
_DESKTOP_FEATURE = re.compile(r"hover\s*:\s*hover|fine|landscape|no-preference|light")
_SELECTOR_BRANCH = re.compile(r"(?:[^,(\[\\]|\\.|\[[^\[\]]*]|\((?:[^()]|\([^()]*\))*+\))++")
_PSEUDO_ELEMENT = re.compile(r"::|:(?:before|after|first-l)")
_ARGUMENTS = re.compile(r"(?<!\\)(?:\[[^\[\]]*]|\((?:[^()]|\([^()]*\))*+\))")
_NAME = re.compile(r"[.#](?:[\w-]|\\[^\da-f])++(?!\\)")
_LEADING_NAME = re.compile(r"\s*[\w-]*+([.#][\w-]++)(?!\\)")
_SIMPLE_SELECTOR = re.compile(
    r":where\((?:[^()]|\([^()]*\))*+\)|:(?:not|is|has)\b|(\[)[^\[\]]*]|([#.:]?)(?:[\w-]|\\.)+"
)


class Declaration(NamedTuple):
    flag: int
    is_active: bool
    """The value hides or strikes out, as opposed to overriding one that does."""
    is_important: bool


class StyleRule(NamedTuple):
    selectors: str
    body: str
    """The declarations, unparsed: most rules match no element."""
    is_primary: bool
    """The rule may set a flag. Other rules matter only where they override one."""


class StyleSelector(NamedTuple):
    text: str
    required_names: frozenset[str]
    """The lower-case `.class` and `#id` names without which it cannot match."""
    subject_name: str | None
    """One of those names that the matched element itself must have."""


def _cache_short_arguments[T](
    max_length: int, max_count: int
) -> Callable[[Callable[[str], T]], Callable[[str], T]]:
    """Cache results for up to `max_count` strings of up to `max_length`, since pages control their size."""

    def decorate(function: Callable[[str], T]) -> Callable[[str], T]:
        cached = lru_cache(max_count)(function)
        return wraps(function)(lambda css: function(css) if len(css) > max_length else cached(css))

    return decorate


@_cache_short_arguments(1000, 4096)
def parse_declarations(css: str) -> tuple[Declaration, ...]:
    """Return the declarations in `css` that set one of the properties in `_PROPERTY_FLAGS`."""
    return tuple(
        Declaration(flag, bool(_ACTIVE_VALUES[flag].search(value.strip())), bool(important))
        for name, value, important in _DECLARATION.findall(_COMMENT.sub("", css).lower())
        if (flag := _PROPERTY_FLAGS[name]) != INVISIBLE or value.strip() not in ("inherit", "unset")
    )


@_cache_short_arguments(500_000, 32)
def parse_style_sheet(css: str) -> tuple[StyleRule, ...]:
    """Return the rules of `css` that apply to a desktop screen and have a relevant declaration."""
    rules = []
    # For each open block: its selectors ("" at the top level), or None if it does not apply.
    scopes: list[str | None] = [""]
    css = _COMMENT.sub("", css)
    for quoted_brace in ('"{"', '"}"', "'{'", "'}'"):
        css = css.replace(quoted_brace, '""')
    for chunk, lower in zip(css.split("}"), css.lower().split("}"), strict=True):
        has_property = (
            "display" in lower or "visibility" in lower or "opacity" in lower or "-decoration" in lower
        )
        if not has_property and chunk.count("{") == 1:
            continue
        *preludes, body = chunk.split("{")
        for prelude in preludes:
            declarations, _, header = prelude.rpartition(";")
            if declarations and (selectors := scopes[-1]):
                rules.append(_build_rule(selectors, declarations))
            scopes.append(_enter_scope(scopes[-1], header.strip()))
        if has_property and (selectors := scopes[-1]):
            rules.append(_build_rule(selectors, body))
        if len(scopes) > 1:
            scopes.pop()
    return tuple(rules)


@_cache_short_arguments(1000, 4096)
def split_selectors(selectors: str) -> tuple[StyleSelector, ...]:
    """Return the branches of the list `selectors`, except those that select a pseudo-element."""
    parsed = []
    for branch in map(str.strip, _SELECTOR_BRANCH.findall(selectors)):
        if not _PSEUDO_ELEMENT.search(branch):
            skeleton = _ARGUMENTS.sub(":", branch).lower()
            names = frozenset([name.replace("\\", "") for name in _NAME.findall(skeleton)])
            subject = _NAME.search(_COMBINATOR.split(skeleton)[-1])
            parsed.append(StyleSelector(branch, names, subject[0].replace("\\", "") if subject else None))
    return tuple(parsed)


def may_match(selectors: str, names: Container[str]) -> bool:
    """Return False if each branch of `selectors` starts with a class or id outside `names`.

    This rejects most rules at a fraction of the cost of `split_selectors`.
    """
    for branch in selectors.lower().split(","):
        match = _LEADING_NAME.match(branch)
        if match is None or match[1] in names:
            return True
    return False


def compute_specificity(selector: str) -> tuple[int, int, int]:
    """Return the number of ids, of classes, attributes and pseudo-classes, and of tags in `selector`."""
    kinds = list(_iter_selector_kinds(selector))
    return kinds.count("#"), len(kinds) - kinds.count("#") - kinds.count(""), kinds.count("")


@_cache_short_arguments(1000, 1024)
def matches_desktop(media: str) -> bool:
    """Return whether the media query list `media` matches a desktop screen."""
    return any(_matches_query(query.strip()) for query in media.lower().split(","))


def _build_rule(selectors: str, body: str) -> StyleRule:
    return StyleRule(selectors, body, _PRIMARY_DECLARATION.search(body.lower()) is not None)


def _enter_scope(parent: str | None, header: str) -> str | None:
    if parent is None:
        return None
    if header.startswith("@media"):
        return parent if matches_desktop(header.removeprefix("@media")) else None
    if header.startswith("@"):
        return parent if header.startswith(("@supports", "@layer")) and " not" not in header else None
    if not parent:
        return header
    # Nested rules multiply the length of their parent, so very long results are dropped.
    if len(parent) * (header.count("&") + 1) > 10_000:
        return None
    return header.replace("&", f":is({parent})") if "&" in header else f":is({parent}) :is({header})"


def _iter_selector_kinds(selector: str) -> Iterator[str]:
    for match in _SIMPLE_SELECTOR.finditer(selector):
        if (kind := match[1] or match[2]) is not None:
            yield kind


def _matches_query(query: str) -> bool:
    if query.startswith("not "):
        return not _matches_query(query.removeprefix("not "))
    return all(map(_matches_condition, re.split(r"\band\b", query)))


def _matches_condition(condition: str) -> bool:
    if not (match := _MEDIA_RANGE.search(condition)):
        is_screen = condition.strip().removeprefix("only ") in ("", "all", "screen")
        return is_screen or bool(_DESKTOP_FEATURE.search(condition))
    prefix, dimension, operator, number, is_em = match.groups()
    actual, limit = _VIEWPORT_PIXELS[dimension], float(number) * (16 if is_em else 1)
    if actual == limit:
        return operator not in ("<", ">")
    return prefix == "min-" or ">" in operator if actual > limit else prefix == "max-" or "<" in operator
