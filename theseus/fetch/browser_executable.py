"""Lookup of the Chromium executable."""

import os
import shutil

from theseus.errors import InputError
from theseus.fetch.config import Browser

_EXECUTABLE_NAMES = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "chrome",
    "microsoft-edge",
)


def find_chromium(browser: Browser) -> str:
    """Return the path of `browser.executable`, else of THESEUS_CHROMIUM, else of a browser on PATH.

    Raises InputError if the executable is not found.
    """
    configured_name = browser.executable or os.environ.get("THESEUS_CHROMIUM")
    for name in [configured_name] if configured_name else _EXECUTABLE_NAMES:
        if path := shutil.which(name):
            return path
    reason = f"{configured_name} is not an executable" if configured_name else "Chromium is not on PATH"
    raise InputError(
        f"{reason}. Install Chromium or Chrome, or set its path in browser.executable or THESEUS_CHROMIUM",
        key_path=("browser",),
    )
