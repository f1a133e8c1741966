"""Loads and validates an agent's start URLs."""

import re
from collections.abc import Iterator
from pathlib import Path

from theseus.agents.config import AgentConfig
from theseus.config.conversion import KeyPath
from theseus.config.credentials import find_url_credentials, redact_url_credentials
from theseus.config.secrets import SecretExpander
from theseus.config.text_file import read_text
from theseus.errors import InputError
from theseus.fetch import validate_url

MAX_START_URLS = 1_000_000


def load_start_urls(
    config: AgentConfig, directory: Path, expander: SecretExpander
) -> tuple[dict[str, str], frozenset[str]]:
    """Return the expanded start URLs, keyed by their stored and displayed form, and their origins."""
    urls: dict[str, str] = {}
    origins: set[str] = set()
    for raw_url, key_path, line in _iter_raw_urls(config, directory):
        try:
            url = expander.expand_url(raw_url)
            origins.add(validate_url(url).name)
        except InputError as error:
            if error.file is None:
                error.key_path, error.line = key_path, line
                error.file = directory / config.urls_file if line else None
            raise
        expander.add_literals(find_url_credentials(raw_url))
        # A stored URL reveals no more of a credential's hash than it needs to differ from the others.
        if (
            urls.setdefault(redact_url_credentials(raw_url), url) != url
            and urls.setdefault(redact_url_credentials(raw_url, mark_passwords=True), url) != url
        ):
            urls.setdefault(redact_url_credentials(raw_url, mark_passwords=True, is_unique=True), url)
    if not urls and config.urls_file:
        raise InputError(f"{config.urls_file} has no URLs. Write one on each line.", key_path=("urls_file",))
    if not urls:
        raise InputError('there is nothing to watch. Add a line such as "url: https://example.org".')
    return urls, frozenset(origins)


def _iter_raw_urls(config: AgentConfig, directory: Path) -> Iterator[tuple[str, KeyPath, int | None]]:
    if config.url:
        yield config.url.strip(), ("url",), None
    for index, url in enumerate(config.urls):
        yield url.strip(), ("urls", index), None
    if not config.urls_file:
        return
    path = directory / config.urls_file
    if not path.is_file():
        raise InputError(
            f"there is no file {path}. Paths are relative to the agent's file.", key_path=("urls_file",)
        )
    lines = read_text(path).split("\n")
    if len(lines) > MAX_START_URLS + 1:
        raise InputError(f"an agent has at most {MAX_START_URLS:,} start pages. Split this list.", file=path)
    for line_number, line in enumerate(lines, 1):
        # A spreadsheet quotes a URL with a comma, and pads rows with separators.
        url = line.strip(" \t\u00a0\u200b\ufeff,;").removeprefix('"').removesuffix('"').strip()
        if not url or url.startswith("#"):
            continue
        if re.search(r"\t|\s#|\s+https?://", url):
            raise InputError("write one URL on each line, and nothing after it.", file=path, line=line_number)
        yield url, (), line_number
