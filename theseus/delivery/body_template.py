"""The Jinja template of a webhook's body. Each value is escaped for its position, so page text stays text."""

import html
import json
import re
from collections.abc import Callable, Collection
from typing import Any
from urllib.parse import quote_plus
from uuid import uuid4

from jinja2 import ChainableUndefined, Undefined, meta, pass_context
from markupsafe import Markup

from theseus.config.secrets import Secrets
from theseus.delivery.batch import DeliveryBatch
from theseus.delivery.destination import Destination
from theseus.delivery.markup import TEXT
from theseus.delivery.message import MessageComposer
from theseus.delivery.outcome import DeliveryError
from theseus.delivery.templates import (
    EVENT_VARIABLES,
    FieldFirstEnvironment,
    build_event_variables,
    compile_template,
)

_BATCH_VARIABLES = ("agent", "count", "title", "text", "events")
_MAX_TEXT_LENGTH = 30_000
# The template's output has a placeholder for each value. The random prefix keeps a page from forging one.
_PREFIX = f"\0{uuid4().hex}"
_PLACEHOLDER = re.compile(rf"{_PREFIX}([0-9a-f]*)\0")
_JSON_STRING = re.compile(r'("(?:[^"\\]|\\.)*")', re.DOTALL)


@pass_context
def _encode_placeholder(context: object, value: Any) -> str:
    if isinstance(value, Markup):
        # `tojson` has encoded this value. It is decoded, because it may be in any position.
        try:
            value = json.loads(value)
        except ValueError:
            value = value.unescape()
    if isinstance(value, str):
        value = _replace_placeholders(value, str)  # The output of a macro or of a `set` block.
    encoded = json.dumps(value, default=lambda item: None if isinstance(item, Undefined) else list(item))
    return f"{_PREFIX}{encoded.encode().hex()}\0"


# A missing field is null: one template also has to describe `failing` events, which have no record fields.
_ENVIRONMENT = FieldFirstEnvironment(
    undefined=ChainableUndefined, finalize=_encode_placeholder, trim_blocks=True, lstrip_blocks=True
)


class BodyTemplate:
    """The compiled `template` of a webhook. Raises InputError as `compile_template` does."""

    def __init__(self, destination: Destination, fields: Collection[str] | None = None) -> None:
        source = destination.template or ""
        variable_names = tuple(dict.fromkeys((*EVENT_VARIABLES, *_BATCH_VARIABLES)))
        self._template = compile_template("template", source, variable_names, fields, _ENVIRONMENT)
        used_names = meta.find_undeclared_variables(_ENVIRONMENT.parse(source))
        self.is_per_event = not used_names.issubset(_BATCH_VARIABLES)
        """True if the template uses a variable of a single event, so that each needs its own request."""
        headers = {name.lower(): value for name, value in destination.headers.items()}
        self._content_type = headers.get("content-type")

    def render_body(self, batch: DeliveryBatch, secrets: Secrets) -> tuple[bytes, str]:
        """Return the body for `batch` and its content type. Raises DeliveryError if the template fails."""
        try:
            output = self._template.render(self._build_variables(batch)).strip()
        except Exception as error:  # A template can raise any exception.
            raise DeliveryError(f"the template failed: {error}", is_permanent=True) from None
        # Values are still placeholders here, so a page cannot have its own ${NAME} expanded.
        output = secrets.expand(output)
        content_type = secrets.expand(self._content_type or _infer_content_type(output))
        if "json" in content_type:
            body = _fill_json(output)
            if not _is_json(body):
                raise DeliveryError("the template's output is not valid JSON", is_permanent=True)
        elif "x-www-form-urlencoded" in content_type:
            body = _replace_placeholders(output, quote_plus)
        else:
            body = _replace_placeholders(output, html.escape if re.search("html|xml", content_type) else str)
        return body.encode(errors="replace"), content_type

    def _build_variables(self, batch: DeliveryBatch) -> dict[str, Any]:
        composer, first_event = MessageComposer(TEXT, len), batch.events[0]
        return {
            **(build_event_variables(first_event, batch) if self.is_per_event else {}),
            "agent": first_event.agent,
            "count": len(batch.events),
            "title": composer.compose_title(batch),
            "text": composer.compose_body(batch, _MAX_TEXT_LENGTH),
            "events": batch.list_public_events(),
        }


def _infer_content_type(output: str) -> str:
    body = _fill_json(output)
    is_json = output.startswith("{") or (body.startswith(("{", "[")) and _is_json(body))
    return "application/json" if is_json else "text/plain; charset=utf-8"


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


def _fill_json(output: str) -> str:
    """Replace each placeholder with its JSON value, or with its escaped text if it is inside a string."""
    return "".join(
        _replace_placeholders(part, lambda text: json.dumps(text)[1:-1])
        if index % 2
        else _PLACEHOLDER.sub(lambda match: bytes.fromhex(match[1]).decode(), part)
        for index, part in enumerate(_JSON_STRING.split(output))
    )


def _replace_placeholders(output: str, escape: Callable[[str], str]) -> str:
    def format_value(match: re.Match[str]) -> str:
        value = json.loads(bytes.fromhex(match[1]))
        if value is None or isinstance(value, str):
            return escape(value or "")
        return escape(json.dumps(value, ensure_ascii=False))

    return _PLACEHOLDER.sub(format_value, output)
