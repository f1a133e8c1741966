"""Page rendering in Chromium. Its submodules need the browser extra."""

from theseus.fetch.browser_executable import find_chromium

__all__ = ["find_chromium"]
