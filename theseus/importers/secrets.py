"""Collect the secrets of imported jobs, and append them to `.env`."""

import os
import re
from collections import ChainMap, Counter
from collections.abc import Iterable
from pathlib import Path

from theseus.config.secrets import Secrets, read_dotenv

_SECRET_WORD = re.compile(
    r"pass(w(or)?d|wort|phrase|code)?|pwd?|pin|otp|key|auth\w{0,2}|authori[sz]ation|bearer|jwt|sig|signature|sid"
    r"|appid|\w*(token|secret|password|apikey|accesskey|authkey|passkey|credential|session|sessid|csrf|xsrf)\w*"
)


def is_secret_name(name: str) -> bool:
    """Return whether a parameter `name`, such as apiKey or user[password], indicates a secret value."""
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name[:200]).lower())
    return any(map(_SECRET_WORD.fullmatch, words))


def escape_variables(text: str) -> str:
    """Return `text` with each `${NAME}` escaped, so that an imported file cannot read the environment."""
    return re.sub(r"\$(?=\{[A-Za-z_][A-Za-z0-9_]*\})", "$$", text)


class SecretCollector:
    """The variables of the workspace at `root`, and those that an import adds. None is ever reassigned."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._path = root / ".env"
        self._new_values: dict[str, str] = {}
        existing = read_dotenv(self._path) if self._path.is_file() else {}
        exported = {name: value for name, value in os.environ.items() if value}
        self._all_values = ChainMap(self._new_values, exported, existing)
        self._references: dict[tuple[str, str], str] = {}
        self._collision_counts = Counter[str]()

    def add_secret(self, label: str, value: str) -> str:
        """Return a `${NAME}` reference to `value`. A new variable is named after `label`."""
        if not value:
            return ""
        stem = re.sub("[^A-Z0-9]+", "_", label.upper())[:60].strip("_")
        stem = stem if stem[:1].isalpha() else f"SITE_{stem}".rstrip("_")
        while (stem, value) not in self._references:
            self._collision_counts[stem] += 1
            name = stem if self._collision_counts[stem] == 1 else f"{stem}_{self._collision_counts[stem]}"
            self._references.setdefault((stem, self._all_values.setdefault(name, value)), f"${{{name}}}")
        return self._references[stem, value]

    def create_secrets(self) -> Secrets:
        return Secrets(self.root, self._all_values)

    def filter_new_names(self, names: Iterable[str]) -> list[str]:
        return [name for name in dict.fromkeys(names) if name in self._new_values]

    def save(self, names: Iterable[str]) -> None:
        """Append the new variables in `names` to `.env`, and make it readable only by its owner."""
        lines = "".join(f"{name}={_quote_dotenv_value(self._new_values[name])}\n" for name in names)
        if not self._path.exists():
            self._path.touch(0o600)
        # Users who could read the existing file must not get the new secrets.
        self._path.chmod(0o600)
        with self._path.open("a", encoding="utf-8") as file:
            file.write(("\n" if file.tell() else "") + lines)


def _quote_dotenv_value(value: str) -> str:
    if re.fullmatch(r"[\w.:/@+=%-]+", value, re.ASCII):
        return value
    if value.isprintable() and not {"'", "\\"} & set(value):
        return f"'{value}'"
    escaped = re.sub(r'["\\]', r"\\\g<0>", value)
    return '"' + escaped.replace("\n", r"\n").replace("\r", r"\r") + '"'
