"""Hides the secrets that are written literally in an agent file from the dashboard's editor.

Redaction works on lines, not on parsed YAML, because the editor must also open an invalid file.
In each pattern, the last matching group is the secret.
"""

import re
from collections.abc import Callable

from theseus.errors import InputError

_TOP_LEVEL_KEY = re.compile(r"""["']?(\w+)["']?\s*:""")
_FLOW_COLLECTION = re.compile(r"(?:^|[:,-])\s*[{\[]")
_PLACEHOLDER = re.compile(r"HIDDEN-[0-9a-f]{10}")

_SECRET_NAME = (
    r"(?i:[\w-]*(?:pass|pwd|secret|token|(?:api|[-_])key|auth(?!or\b)|cookie|session|sig|\bpin\b)[\w-]*)"
)
_URL_SECRET_PATTERNS = (
    r"""://[^\s/:@"']*:([^\s/"']+)@""",
    rf"""[?&](?:{_SECRET_NAME}|key)=([^\s&#"',\]]+)""",
)
# A webhook's secret is its path. In most other destinations, it can be anywhere after the scheme.
_DESTINATION_PATTERN = r"""(?:https?://[^\s/"']+/|\b(?!https?:)\w+://)([^\s"']*[^\s"',\]}])"""
_SECTIONS_WITH_SECRETS = ("notify", "headers", "form", "json", "login", "browser", "inputs")


def hide_secrets(text: str, get_placeholder: Callable[[str], str]) -> tuple[str, dict[str, str]]:
    """Return `text` with each likely secret replaced by a placeholder, and the secrets by placeholder."""
    secrets_by_placeholder: dict[str, str] = {}

    def replace_secret(match: re.Match[str]) -> str:
        group = match.lastindex or 0
        secret, start = match[group].rstrip(), match.start(group) - match.start()
        if "${" in secret or _PLACEHOLDER.search(secret):
            return match[0]
        secrets_by_placeholder[get_placeholder(secret)] = secret
        return match[0][:start] + get_placeholder(secret) + match[0][start + len(secret) :]

    section, lines = "", []
    for line in text.splitlines(keepends=True):
        if key_match := _TOP_LEVEL_KEY.match(line):
            section = key_match[1]
        for pattern in _build_patterns(section, in_flow=bool(_FLOW_COLLECTION.search(line))):
            line = re.sub(pattern, replace_secret, line)
        lines.append(line)
    return "".join(lines), secrets_by_placeholder


def restore_secrets(text: str, secrets_by_placeholder: dict[str, str]) -> str:
    """Replace the placeholders in `text` with their secrets. Raises InputError for an unknown placeholder."""

    def get_secret(match: re.Match[str]) -> str:
        if match[0] not in secrets_by_placeholder:
            message = f"{match[0]} is the placeholder of a secret in another file. Write ${{NAME}} instead."
            raise InputError(message, line=text.count("\n", 0, match.start()) + 1)
        return secrets_by_placeholder[match[0]]

    return _PLACEHOLDER.sub(get_secret, text)


def _build_patterns(section: str, in_flow: bool) -> list[str]:
    plain_scalar = r"""[^\s"'{\[|>#]""" + ("[^,}]*" if in_flow else ".*")
    value_pattern = rf""":\s+(?:"((?:[^"\\]|\\.)+)|'((?:[^']|'')+)|({plain_scalar}))"""
    return [
        *([_DESTINATION_PATTERN] if section == "notify" else []),
        *([value_pattern] if section == "cookies" else []),
        *([rf"""\b{_SECRET_NAME}["']?\s*{value_pattern}"""] if section in _SECTIONS_WITH_SECRETS else []),
        *([rf"""\bkey["']?\s*{value_pattern}"""] if section in ("extract", "language_model") else []),
        *_URL_SECRET_PATTERNS,
    ]
