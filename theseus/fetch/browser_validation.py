"""Validation of an agent's browser settings."""

from importlib.util import find_spec

from theseus.errors import InputError, MissingExtraError
from theseus.fetch.browser_executable import find_chromium
from theseus.fetch.browser_steps import validate_step
from theseus.fetch.config import Browser


def validate_browser(browser: Browser, verify: bool | str) -> None:
    """Raise InputError if Playwright or Chromium is missing, a step is invalid, or `verify` is a path."""
    if find_spec("playwright") is None:
        error = MissingExtraError("browser")
        error.key_path = ("browser",)
        raise error
    if isinstance(verify, str):
        message = f"the browser uses only the system's certificate store. Install {verify} there"
        raise InputError(message, key_path=("verify",))
    find_chromium(browser)
    for key, steps in (("steps", browser.steps), ("next_steps", browser.next_steps)):
        for index, step in enumerate(steps):
            validate_step(step, ("browser", key, index))
