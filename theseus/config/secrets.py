"""Expansion of `${NAME}` from the environment or `.env`, and the masks of the expanded values."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from io import StringIO
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

lazy from dotenv.parser import parse_stream

from theseus.config.conversion import prefix_error_path
from theseus.config.credentials import (
    MIN_MASKED_LENGTH,
    Credential,
    assign_reference_names,
    redact_url_credentials,
    strip_url_passwords,
)
from theseus.config.secret_mask import MAX_SEARCHED_VALUES, SecretMask
from theseus.config.text_file import read_text
from theseus.errors import InputError

__all__ = [
    "MIN_MASKED_LENGTH",
    "SecretExpander",
    "SecretMask",
    "Secrets",
    "find_variable_names",
    "read_dotenv",
    "strip_url_passwords",
]

_REFERENCE = re.compile(r"\$(\$?)\{([A-Za-z_][A-Za-z0-9_]*)\}")
_USER_INFO = re.compile(r"[^:/]+://([^/?#]*)@")
_PARAMETER_REFERENCE = re.compile(r"([\w.-]+)[=/]\$\{(\w+)\}")


def find_variable_names(text: str) -> list[str]:
    """Return the names of the unescaped `${NAME}` references in `text`."""
    return [name for escaped, name in _REFERENCE.findall(text) if not escaped]


class Secrets:
    """The variables of one workspace. The environment takes precedence over `.env`."""

    def __init__(self, root: Path, variables: Mapping[str, str] | None = None) -> None:
        """If `variables` is given, as on a cluster worker, the environment and `.env` are ignored."""
        self._variables = variables
        self._path = root / ".env"
        self._dotenv_mtime: int | None = None
        self._dotenv_values: dict[str, str] = {}
        self._expanded_values: dict[str, str] = {}
        self._literals: set[Credential] = set()
        self._parameters: dict[str, set[str]] = {}
        self._public_names: set[str] = set()
        self._mask: SecretMask | None = None

    def expand(self, text: str) -> str:
        """Replace each `${NAME}` in `text` with its value, and `$${NAME}` with a literal `${NAME}`.

        Raises InputError if a variable is unset or empty.
        """
        return _REFERENCE.sub(self._resolve_reference, text) if "${" in text else text

    def expand_url(self, url: str) -> str:
        """Like `expand`, but percent-encode values that are the user, password or a query value of `url`."""
        if "${" not in url:
            return url
        user_info = _USER_INFO.match(url)

        def resolve_and_quote(reference: re.Match[str]) -> str:
            value, prefix = self._resolve_reference(reference), url[: reference.start()]
            if user_info and reference.start() < user_info.end():
                return quote(value, safe=":")
            return quote(value, safe="") if "?" in prefix and prefix.endswith("=") else value

        return _REFERENCE.sub(resolve_and_quote, url)

    def redact(self, text: str) -> str:
        """Return `text` without the values expanded so far, and without literal credentials."""
        if (mask := self._mask) is None:
            literal_values = {
                name: value for value, name in assign_reference_names(list(self._literals)).items()
            }
            mask = self._mask = SecretMask(
                literal_values | self._expanded_values,
                parameters=self._parameters,
                public_names=self._public_names,
            )
        return redact_url_credentials(mask.redact_url(text))

    def get_values(self, names: Iterable[str]) -> dict[str, str]:
        """Return the variables in `names`. Raises InputError if one is unset or empty."""
        return {name: self._get_value(name) for name in names}

    def register_secrets(
        self,
        literals: Collection[Credential],
        parameters: Mapping[str, set[str]],
        public_names: Iterable[str],
    ) -> None:
        """Apply the settings of one agent's mask, which `SecretMask` describes, to `redact` too."""
        if len(literals) <= MAX_SEARCHED_VALUES:
            self._literals.update(literal for literal in literals if literal.is_distinctive)
        for name, parameter_names in parameters.items():
            self._parameters[name] = self._parameters.get(name, set()) | parameter_names
        self._public_names.update(public_names)
        self._mask = None

    def _resolve_reference(self, reference: re.Match[str]) -> str:
        return reference[0][1:] if reference[1] else self._get_value(reference[2])

    def _get_value(self, name: str) -> str:
        value = (
            self._variables.get(name)
            if self._variables is not None
            else os.environ.get(name) or self._load_dotenv().get(name)
        )
        if not value:
            raise InputError(
                f"${{{name}}} is not set. Export it, or add the line {name}=... to {self._path}."
            )
        if self._expanded_values.get(name) != value:
            self._expanded_values[name] = value
            self._mask = None
        return value

    def _load_dotenv(self) -> dict[str, str]:
        mtime = self._path.stat().st_mtime_ns if self._path.is_file() else None
        if mtime != self._dotenv_mtime:
            self._dotenv_values = read_dotenv(self._path) if mtime else {}
            self._dotenv_mtime = mtime
        return self._dotenv_values


class SecretExpander:
    """Expands one agent's variables, and records their names for `create_mask`."""

    def __init__(self, secrets: Secrets) -> None:
        self.secrets = secrets
        self._names: set[str] = set()
        self._logins: set[str] = set()
        self._parameters: dict[str, set[str]] = {}
        self._literals: dict[Credential, None] = {}

    def expand_text(self, text: str) -> str:
        self._record_variables(text)
        return self.secrets.expand(text)

    def expand_url(self, url: str) -> str:
        self._record_variables(url)
        expanded_url = self.secrets.expand_url(url)
        if "@" in url and (user_info := _USER_INFO.match(expanded_url)):
            self._logins.add(unquote(user_info[1] if ":" in user_info[1] else f"{user_info[1]}:"))
        return expanded_url

    def expand_data(self, value: Any, *key_path: str | int) -> Any:
        """Expand every string in the JSON `value`. An InputError has the failing string's key path."""
        if isinstance(value, dict):
            return {key: self.expand_data(item, *key_path, key) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.expand_data(item, *key_path, index) for index, item in enumerate(value)]
        if not isinstance(value, str) or "${" not in value:
            return value
        for name in find_variable_names(value) if key_path else ():
            self._parameters.setdefault(name, set()).add(str(key_path[-1]))
        with prefix_error_path(*key_path):
            return (
                self.expand_url(value)
                if value.startswith(("http://", "https://"))
                else self.expand_text(value)
            )

    def add_literals(self, literals: Iterable[Credential]) -> None:
        self._literals.update(dict.fromkeys(literals))

    def create_mask(self) -> SecretMask:
        """Return a mask of the long variables alone, for hashes that must survive the renewal of a secret."""
        return SecretMask(self.secrets.get_values(sorted(self._names)), self._logins)

    def create_output_mask(self, public_names: Collection[str]) -> SecretMask:
        """Return the mask of this agent's variables and literals. Other agents do not affect it."""
        if not (self._names or self._literals):
            return _NO_SECRETS
        values = self.secrets.get_values(sorted(self._names))
        # A plan is searched for literals after its variables have been expanded.
        literals = [
            literal
            for literal in self._literals
            if {literal.value, unquote(literal.value)}.isdisjoint(values.values())
        ]
        self.secrets.register_secrets(literals, self._parameters, public_names)
        return SecretMask(
            values, self._logins, parameters=self._parameters, literals=literals, public_names=public_names
        )

    def _record_variables(self, text: str) -> None:
        if "${" in text:
            self._names.update(find_variable_names(text))
            for parameter, name in _PARAMETER_REFERENCE.findall(text):
                self._parameters.setdefault(name, set()).add(parameter)


_NO_SECRETS = SecretMask({})


def read_dotenv(path: Path) -> dict[str, str]:
    """Return the non-empty variables in the `.env` file at `path`. Raises InputError for a malformed line."""
    values = {}
    for binding in parse_stream(StringIO(read_text(path))):
        if binding.error:
            text = binding.original.string
            line = binding.original.line + text[: len(text) - len(text.lstrip())].count("\n")
            raise InputError("write this line as NAME=value, and close its quotes.", file=path, line=line)
        if binding.key and binding.value:
            values[binding.key] = binding.value
    return values
