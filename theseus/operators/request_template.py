"""HTTP request templates with `{field}` placeholders, which are filled with escaped record values."""

import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec import Struct

from theseus.config.secrets import Secrets
from theseus.errors import InputError, TheseusError, format_suggestion

# Imports yarl, which is not needed to list the outbox.
lazy from theseus.fetch import Request

# `{{name}}` is the literal text `{name}`. `${NAME}` is a secret reference and does not match.
_PLACEHOLDER = re.compile(r"\{(?P<literal>\{\w[\w .-]*\})\}|(?<!\$)\{(?P<field>\w[\w .-]*)\}")
_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]+")

type TextTransform = Callable[[str], str]


class UnusableRecordError(TheseusError):
    """The record lacks a field that the template uses, or has a value that cannot be escaped."""


class RequestTemplate(Struct, frozen=True, omit_defaults=True, tag="request"):
    """The request of an Action step. Its JSON encoding is stored in the outbox."""

    url: str
    method: str = "POST"
    headers: dict[str, str] = {}
    json: Any = None
    form: dict[str, Any] | None = None
    timeout: float = 15.0

    def validate(self) -> None:
        """Raise InputError for an unknown `method`, both `json` and `form`, or a placeholder in the host."""
        if self.method not in _METHODS:
            message = f'"method" must be one of {", ".join(_METHODS)}, got "{self.method}".'
            raise InputError(message, key_path=("method",))
        if self.json is not None and self.form is not None:
            raise InputError('"json" and "form" are both set. Keep one of the two.', key_path=("form",))
        placeholder = next((match for match in _PLACEHOLDER.finditer(self.url) if match["field"]), None)
        if placeholder and not re.search(r"[/?]", self.url[: placeholder.start()].replace("://", "", 1)):
            raise InputError(
                f'{placeholder[0]} is in the host of "url", but page data must not choose the host. '
                "Put placeholders in the path or query, after a / or ?.",
                key_path=("url",),
            )

    @property
    def destination_key(self) -> str:
        """The string that identifies this template in the outbox."""
        return msgspec.json.encode(self).decode()

    @staticmethod
    def is_destination_key(key: str) -> bool:
        """Return whether the outbox destination `key` encodes a RequestTemplate."""
        return key.startswith('{"type":"request"')

    def build_request(
        self, record: Mapping[str, Any], secrets: Secrets | None = None
    ) -> tuple[Request, dict[str, str]]:
        """Return the request and headers for `record`. Raises UnusableRecordError if it cannot be built."""
        expand_secrets = secrets.expand if secrets else str
        # Secrets can be expanded last in the URL, because a percent-encoded value cannot contain ${NAME}.
        url = _render_text(self.url, record, expand_secrets=str, escape=_escape_url_component)
        url = secrets.expand_url(url) if secrets else url
        headers = {
            name: _render_text(template, record, expand_secrets, escape=_escape_header_value)
            for name, template in self.headers.items()
        }
        if self.form is not None:
            fields = {
                name: _render_text(_format_value(template), record, expand_secrets)
                for name, template in self.form.items()
            }
            return Request.from_form(url, fields, self.method), headers
        if self.json is not None:
            return Request.from_json(
                url, _render_json(self.json, record, expand_secrets), self.method
            ), headers
        if self.method in ("GET", "DELETE"):
            return Request(url, self.method), headers
        return Request.from_json(url, dict(record), self.method), headers


def _render_text(
    template: str, record: Mapping[str, Any], expand_secrets: TextTransform, escape: TextTransform = str
) -> str:
    """Fill `template` from `record`, applying `expand_secrets` to its text and `escape` to the values."""
    parts, offset = [], 0
    for match in _PLACEHOLDER.finditer(template):
        parts.append(expand_secrets(template[offset : match.start()]))
        parts.append(match["literal"] or escape(_format_value(_get_field(record, match["field"]))))
        offset = match.end()
    return "".join([*parts, expand_secrets(template[offset:])])


def _render_json(template: Any, record: Mapping[str, Any], expand_secrets: TextTransform) -> Any:
    """Fill the strings in `template`. A string that is a single placeholder keeps the value's type."""
    if isinstance(template, dict):
        return {key: _render_json(value, record, expand_secrets) for key, value in template.items()}
    if isinstance(template, list):
        return [_render_json(item, record, expand_secrets) for item in template]
    if not isinstance(template, str):
        return template
    if (match := _PLACEHOLDER.fullmatch(template)) and match["field"]:
        return _get_field(record, match["field"])
    return _render_text(template, record, expand_secrets)


def _get_field(record: Mapping[str, Any], name: str) -> Any:
    if name not in record:
        raise UnusableRecordError(f'the record has no field "{name}".{format_suggestion(name, record)}')
    return record[name]


def _format_value(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else msgspec.json.encode(value).decode()


def _escape_url_component(text: str) -> str:
    if text in (".", ".."):
        # Escaping does not help, because servers also treat %2E%2E as the parent directory.
        raise UnusableRecordError(f'the value "{text}" cannot be part of a URL.')
    return quote(text, safe="", errors="replace")


def _escape_header_value(text: str) -> str:
    return _CONTROL_CHARACTERS.sub(" ", text)
