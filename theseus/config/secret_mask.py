"""Reversible replacement of secret values in output, stored pages and stored state."""

import html
import json
import re
import zlib
from base64 import b64encode
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from msgspec import msgpack

from theseus.config.credentials import (
    MIN_MASKED_LENGTH,
    Credential,
    assign_reference_names,
    classify_name,
    get_reference_name,
    strip_url_passwords,
)

MAX_SEARCHED_VALUES = 100
"""Beyond this many literals, each is masked only as a parameter's value, which takes one lookup."""

_MIN_CONTEXTUAL_LENGTH = 4
_CONTEXT_LENGTH = 200
_REFERENCE = r"\$\{(\w+)\}"
_ANY_PARAMETER_VALUE = r"""(?<==)[^&#\s"'<>\\]+"""
_VALUE_CONTINUATION = re.compile(r"[A-Za-z0-9]|[.,]\d|\$\{")
_PARAMETER_PREFIX = re.compile(
    r"(?:([?&;#]|%3F|%26|\\u0026)|\b)([\w.\[\]-]+)(?:=|%3D|\\u003d)$", re.IGNORECASE
)
_PATH_PREFIX = re.compile(r"""(?:://|(?:^|[\s"'=(<>])\.{0,2}\\?/|href=["']?)(?:[^\s"'<>]*/)?$""")
_LABEL_PREFIX = re.compile(r"""([\w-]+)["']?(?:\s*[:=]\s*|\s+is\s+|\s+value=)["']?$|([\w-]+)\\?/$""")
_URL_BEFORE_REFERENCE = re.compile(r"://\S*$")
_MASKED_PASSWORD = re.compile(r":\$\{HIDDEN_\w+\}@")
_USER_NAME_PREFIX = re.compile(r"://[^/?#:@\s]*:$")
_SEALED_PREFIX = b"\xc1sealed\xc1"
"""The byte 0xC1 occurs in neither UTF-8 nor the first position of MessagePack."""


class SecretMask:
    """Replaces a fixed set of values, and their URL, JSON and HTML encodings, with `${NAME}`.

    Different values get different references, so masking never makes two different values equal.
    """

    def __init__(
        self,
        values: Mapping[str, str],
        logins: Collection[str] = (),
        *,
        parameters: Mapping[str, Collection[str]] | None = None,
        literals: Iterable[Credential] = (),
        public_names: Collection[str] = (),
    ) -> None:
        """`values` maps variable names to values. `logins` are user:password pairs, which are sent as Base64.

        `parameters` maps a variable to the parameters that it is sent as. If it is None, values shorter than
        MIN_MASKED_LENGTH are not masked. The variables in `public_names` are revealed, but not masked.
        """
        self._variables, self._logins, self._parameters = values, logins, parameters
        self._literals = list(literals)
        self.public_names = values.keys() & public_names
        self._values = dict(values)
        self._distinctive_names: list[str] = []
        self._parameters_by_name: dict[str, set[str]] = {}
        """The values that are masked only in context, with their lowercase parameter names."""
        reference_names = assign_reference_names(self._literals)
        for literal in self._literals:
            name = reference_names[literal.value]
            self._values[name] = literal.value
            if literal.is_distinctive and len(self._literals) <= MAX_SEARCHED_VALUES:
                self._distinctive_names.append(name)
            else:
                self._parameters_by_name.setdefault(name, set()).add(literal.parameter.lower())
        for name, value in values.items():
            if name in self.public_names:
                continue
            if len(value) >= MIN_MASKED_LENGTH:
                self._distinctive_names.append(name)
            elif parameters is not None:
                names = {name.lower(), *(parameter.lower() for parameter in parameters.get(name, ()))}
                if len(value) >= _MIN_CONTEXTUAL_LENGTH or _has_credential_name(names):
                    self._parameters_by_name[name] = names
        self.masked_names = {*self._distinctive_names, *self._parameters_by_name}

    def __bool__(self) -> bool:
        return bool(self.masked_names)

    def with_literals(self, literals: Iterable[Credential]) -> SecretMask:
        """Return a mask that also hides `literals`."""
        return SecretMask(
            self._variables,
            self._logins,
            parameters=self._parameters,
            literals=dict.fromkeys([*self._literals, *literals]),
            public_names=self.public_names,
        )

    def redact(self, value: Any) -> Any:
        """Return `value` (text, bytes or JSON data) with each secret replaced by `${NAME}`. Idempotent."""
        return _map_text(value, self._redact_text) if self.masked_names else value

    def redact_url(self, url: str) -> str:
        return _MASKED_PASSWORD.sub("@", strip_url_passwords(self.redact(url)))

    def reveal(self, value: Any) -> Any:
        """Invert `redact`: replace this mask's references in `value` (text, bytes or JSON data) with values.

        The result is for comparing and parsing. Never send or store it: a page can contain a reference.
        """
        if not self._values:
            return value
        return _map_text(value, lambda text: _replace_references(text, self._values))

    def update_references(self, value: Any) -> Any:
        """Convert `value`, which an earlier version of the agent's mask has redacted, to this mask's form."""
        return _map_text(value, lambda text: self.redact(_replace_references(text, self._outdated_values)))

    def replace_with_markers(self, encoded: bytes) -> bytes:
        """Replace the secrets in the JSON `encoded` with markers that `restore_from_markers` reverses.

        The marker byte 0xFF never occurs in UTF-8, so a page cannot forge a marker to have a secret sent to
        it.
        """
        if not self.masked_names:
            return encoded
        return _encode(self._replace_secrets(_decode(encoded), lambda label: f"\udcff{label}\udcff"))

    def restore_from_markers(self, marked: bytes) -> bytes:
        if b"\xff" not in marked:
            return marked
        return re.sub(b"\xff(.*?)\xff", lambda match: self._get_encoding(match[1].decode()), marked)

    def seal(self, data: bytes) -> bytes:
        """Remove the secrets from `data`, which may be in any binary format. `unseal` restores them."""
        if not self.masked_names:
            return data
        labels: list[str] = []

        def collect_label(label: str) -> str:
            labels.append(label)
            return "\ud800"  # `_decode` never produces a high surrogate.

        chunks = self._replace_secrets(_decode(data), collect_label).split("\ud800")
        if not labels:
            return data
        return _SEALED_PREFIX + msgpack.encode(
            (list(map(_encode, chunks)), labels, zlib.crc32(data) & 0xFFFF)
        )

    def unseal(self, data: bytes) -> bytes | None:
        """Invert `seal`. Return None if one of the secrets in `data` has changed since."""
        if not data.startswith(_SEALED_PREFIX):
            return data
        chunks, labels, checksum = msgpack.decode(data.removeprefix(_SEALED_PREFIX))
        secrets = [*map(self._get_encoding, labels), b""]
        restored = b"".join(chunk + secret for chunk, secret in zip(chunks, secrets, strict=True))
        return restored if zlib.crc32(restored) & 0xFFFF == checksum else None

    def _redact_text(self, text: str) -> str:
        return self._replace_secrets(text, lambda label: "${" + label.partition(":")[0] + "}")

    def _replace_secrets(self, text: str, format_label: Callable[[str], str]) -> str:
        def replace_match(match: re.Match[str]) -> str:
            label = self._labels.get(match[0])
            if label is None:
                return match[0]
            name = label.partition(":")[0]
            is_secret = name in self._distinctive_name_set or _is_in_credential_position(
                match, self._parameters_by_name[name], is_variable=name in self._variables
            )
            return format_label(label) if is_secret else match[0]

        for pattern in self._patterns:
            text = pattern.sub(replace_match, text)
        return text

    @cached_property
    def _distinctive_name_set(self) -> set[str]:
        return set(self._distinctive_names)

    @cached_property
    def _labels(self) -> dict[str, str]:
        """By encoding, `NAME:index`. A variable takes precedence over a literal with the same value."""
        return {
            encoding: f"{name}:{index}"
            for name in (*self._parameters_by_name, *self._distinctive_names)
            for index, encoding in enumerate(self._list_encodings(name))
        }

    @cached_property
    def _patterns(self) -> list[re.Pattern[str]]:
        if len(self._parameters_by_name) > MAX_SEARCHED_VALUES:
            return [*self._compile_patterns(self._distinctive_names), re.compile(_ANY_PARAMETER_VALUE)]
        return self._compile_patterns(self.masked_names)

    def _compile_patterns(self, names: Collection[str]) -> list[re.Pattern[str]]:
        encodings = {encoding for name in names for encoding in self._list_encodings(name)}
        # Matching references too keeps a value from being replaced inside one.
        alternatives = [*map(re.escape, sorted(encodings, key=len, reverse=True)), _REFERENCE]
        return [re.compile("|".join(alternatives))] if names else []

    @cached_property
    def _outdated_values(self) -> dict[str, str]:
        """By reference name, the variables that are now public or that have replaced a literal."""
        return {name: self._variables[name] for name in self.public_names} | {
            name: literal
            for value in self._variables.values()
            for literal in (value, quote(value, safe=""))
            for is_short in (True, False)
            if (name := get_reference_name(literal, is_short=is_short)) not in self._values
        }

    def _list_encodings(self, name: str) -> list[str]:
        value = self._values[name]
        encodings = _list_encodings(value, self._logins)
        if name not in self._variables and (decoded := unquote(value)) != value:
            encodings += _list_encodings(decoded, self._logins)
        return encodings

    def _get_encoding(self, label: str) -> bytes:
        name, _, index = label.partition(":")
        if name in self._values:
            encodings = self._list_encodings(name)
        else:
            encodings = _list_encodings(self._outdated_values.get(name, ""), self._logins)
        return _encode(encodings[int(index)]) if int(index) < len(encodings) else b""


def _has_credential_name(names: Iterable[str]) -> bool:
    return any(classify_name(name) != "other" for name in names)


def _is_in_credential_position(
    match: re.Match[str], parameters: Collection[str], *, is_variable: bool
) -> bool:
    """Return whether `match` is the whole value of one of `parameters`, as opposed to ordinary content.

    If one of `parameters` is named like a credential, any whole parameter or path segment of a link counts.
    """
    value, prefix = match[0], match.string[max(0, match.start() - _CONTEXT_LENGTH) : match.start()]
    if _VALUE_CONTINUATION.match(match.string, match.end()):
        return False
    if match.string.startswith("@", match.end()) and _USER_NAME_PREFIX.search(prefix):
        return True
    parameter = _PARAMETER_PREFIX.search(prefix) if prefix.endswith(("=", "D", "d")) else None
    if parameter and re.sub("(?i)^(3F|26|u0026)", "", parameter[2]).lower() in parameters:
        return True
    if len(value) < _MIN_CONTEXTUAL_LENGTH or (prefix[-1:].isalnum() and not parameter):
        return False
    label = _LABEL_PREFIX.search(prefix)
    if label and (label[2] or "").lower() in parameters:
        return True
    if (value.isalpha() and not is_variable) or not _has_credential_name(parameters):
        return False
    return bool(
        (parameter and parameter[1])
        or (label and (label[1] or "").lower() in parameters)
        or (prefix.endswith("/") and _PATH_PREFIX.search(prefix))
        or (re.search(r"\d", value) and re.search("[A-Za-z]", value))
    )


def _replace_references(text: str, values: Mapping[str, str]) -> str:
    def get_value(match: re.Match[str]) -> str:
        if (value := values.get(match[1])) is None:
            return match[0]
        prefix = text[max(0, match.start() - _CONTEXT_LENGTH) : match.start()]
        return value.replace(" ", "%20") if " " in value and _URL_BEFORE_REFERENCE.search(prefix) else value

    return re.sub(_REFERENCE, get_value, text) if "${" in text else text


def _map_text(value: Any, convert: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return convert(value)
    if isinstance(value, bytes):
        return _encode(convert(_decode(value)))
    if isinstance(value, dict):
        return {_map_text(key, convert): _map_text(item, convert) for key, item in value.items()}
    return [_map_text(item, convert) for item in value] if isinstance(value, list) else value


def _decode(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _list_encodings(value: str, logins: Collection[str]) -> list[str]:
    """Return the encodings of `value`. Stored markers contain list indexes, so only append new encodings."""
    json_escaped, html_escaped = json.dumps(value)[1:-1], html.escape(value)
    return [
        value,
        *(quote(value, safe=":"), quote(value), quote(value, safe=""), quote_plus(value)),
        *(json.dumps(value, ensure_ascii=False)[1:-1], json_escaped, json_escaped.replace("/", "\\/")),
        re.sub("[&<>]", lambda match: f"\\u{ord(match[0]):04x}", json_escaped),
        *(html.escape(value, quote=False), html_escaped, html_escaped.replace("&#x27;", "&#39;")),
        *(b64encode(login.encode()).decode() for login in sorted(logins) if value in login),
    ]
