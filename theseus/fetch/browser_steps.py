"""Parsing and validation of browser steps."""

import re

lazy from lxml import etree

from theseus.config.durations import parse_duration
from theseus.errors import InputError
from theseus.fetch.config import BrowserStep
from theseus.fetch.forms import validate_css_selector

_ACTIONS = ("wait", "click", "fill", "press", "scroll")
_HAS_TEXT_SELECTOR = re.compile(r""":has-text\((?:"[^"]*"|'[^']*')\)""")


def get_wait_seconds(step: BrowserStep, key_path: tuple[str | int, ...] = ()) -> float | None:
    """Return `step.wait` in seconds, or None if it is unset or a selector."""
    if isinstance(step.wait, str):
        # A selector cannot start with a digit.
        return parse_duration(step.wait, key_path) if step.wait[:1].isdigit() else None
    return step.wait


def get_selectors(step: BrowserStep) -> list[str]:
    wait_selector = step.wait if isinstance(step.wait, str) and get_wait_seconds(step) is None else None
    return [selector for selector in (wait_selector, step.click, *(step.fill or ())) if selector is not None]


def to_playwright_selector(selector: str) -> str:
    if selector.startswith(("/", "./", "(", "xpath:")):
        return f"xpath={selector.removeprefix('xpath:')}"
    return f"css={selector}"


def validate_step(step: BrowserStep, key_path: tuple[str | int, ...]) -> None:
    """Raise InputError at `key_path` unless `step` has exactly one action, with a valid value."""
    values = [value for action in _ACTIONS if (value := getattr(step, action)) is not None]
    if len(values) != 1 or not values[0]:
        raise InputError(
            f"a step needs exactly one of {', '.join(_ACTIONS)}, with a value", key_path=key_path
        )
    for action, number in (("wait", get_wait_seconds(step, key_path)), ("scroll", step.scroll)):
        if number is not None and not number > 0:
            raise InputError(f"{action} must be more than 0, got {number}", key_path=key_path)
    for selector in get_selectors(step):
        engine, _, query = to_playwright_selector(selector).partition("=")
        if engine == "css":
            # :has-text() is a Playwright extension, so substitute a standard pseudo-class.
            validate_css_selector(_HAS_TEXT_SELECTOR.sub(":not(a)", query), key_path)
        else:
            _validate_xpath(query, key_path)


def _validate_xpath(query: str, key_path: tuple[str | int, ...]) -> None:
    try:
        etree.XPath(query)
    except etree.XPathSyntaxError, ValueError:
        message = f'"{query}" is not valid XPath. Use an expression such as //button[1]'
        raise InputError(message, key_path=key_path) from None
