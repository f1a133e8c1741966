"""User-defined Jinja templates for messages. Their output is plain text, which is escaped afterwards."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from jinja2 import StrictUndefined, Template, TemplateSyntaxError, UndefinedError, meta, nodes
from jinja2.sandbox import SandboxedEnvironment

from theseus.delivery.batch import DeliveryBatch
from theseus.delivery.destination import Destination
from theseus.delivery.event_formatter import describe_event, format_gist, get_changed_fields
from theseus.delivery.markup import TEXT
from theseus.errors import InputError, format_suggestion
from theseus.store.model import StoredEvent, format_timestamp

_TITLE_VARIABLES = ("agent", "summary", "count", "gist")
EVENT_VARIABLES = (
    *("agent", "event", "key", "link", "record", "previous", "changes", "description", "at"),
    *("gist", "diff", "diff_url", "summary"),
)
_BUILTIN_RECORD_ATTRIBUTES = ("cause", "details_error", "get", "items", "keys", "values")


class FieldFirstEnvironment(SandboxedEnvironment):
    """Resolves `record.items` to the field of that name, if there is one, instead of the dict method."""

    def getattr(self, obj: Any, attribute: str) -> Any:
        if isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)


_ENVIRONMENT = FieldFirstEnvironment(
    undefined=StrictUndefined,
    finalize=lambda value: "" if value is None else value,
    trim_blocks=True,
    lstrip_blocks=True,
)


class RenderResult(NamedTuple):
    text: str | None = None
    """None if the built-in text should be used: the template is missing, failed, or produced no output."""
    error_message: str | None = None


class MessageTemplates:
    """The compiled `title` and `template` of a destination.

    Raises InputError if either is invalid, or if `template` uses a record field that is not in `fields`.
    """

    def __init__(self, destination: Destination, fields: Collection[str] | None = None) -> None:
        title, template = destination.title, destination.template
        self._title_template = compile_template("title", title, _TITLE_VARIABLES, None) if title else None
        self._event_template = (
            compile_template("template", template, EVENT_VARIABLES, fields) if template else None
        )

    def render_title(self, variables: Mapping[str, Any]) -> str | None:
        return _render_template(self._title_template, variables).text

    def render_event(self, event: StoredEvent, batch: DeliveryBatch) -> RenderResult:
        """Render a record `event`. The template does not apply to `failing` and `recovered` events."""
        if self._event_template is None or event.event in ("failing", "recovered"):
            return RenderResult()
        return _render_template(self._event_template, build_event_variables(event, batch))


def build_event_variables(event: StoredEvent, batch: DeliveryBatch) -> dict[str, Any]:
    """Return the values of the EVENT_VARIABLES for `event`, which is in `batch`."""
    record, description = event.record or {}, describe_event(event)
    return {
        "agent": event.agent,
        "event": event.event,
        "key": event.key,
        "link": description.link,
        "record": record,
        "previous": event.previous or dict.fromkeys(record),
        "changes": [
            {"field": name, "old": old, "new": new} for name, (old, new) in get_changed_fields(event).items()
        ],
        "description": TEXT.format_description(description),
        "at": format_timestamp(event.at),
        "gist": format_gist(event),
        "diff": event.diff or [],
        "diff_url": batch.get_diff_url(event),
        "summary": event.summary,
    }


def _render_template(template: Template | None, variables: Mapping[str, Any]) -> RenderResult:
    if template is None:
        return RenderResult()
    try:
        # Services reject an empty message, so empty output falls back to the built-in text.
        return RenderResult(template.render(variables).strip() or None)
    except UndefinedError as error:
        cause = str(error).replace("dict object", "record")
    except Exception as error:  # A template can raise any exception, and the alert must still be sent.
        cause = str(error)
    return RenderResult(error_message=f"(the template failed: {cause})")


def compile_template(
    key: str,
    source: str,
    variable_names: Sequence[str],
    fields: Collection[str] | None,
    environment: FieldFirstEnvironment = _ENVIRONMENT,
) -> Template:
    """Compile `source`, the value of the destination setting `key`.

    Raises InputError if it is invalid, or uses a name outside `variable_names` or the record's `fields`.
    """
    try:
        tree = environment.parse(source)
        used_variables = meta.find_undeclared_variables(tree)
        template = environment.from_string(source)
    except TemplateSyntaxError as error:
        raise InputError(f'"{key}" is not a valid Jinja template: {error.message}', key_path=(key,)) from None
    except RecursionError:
        raise InputError(f'"{key}" is nested too deeply. Simplify the template.', key_path=(key,)) from None
    _validate_variables(key, used_variables, variable_names, fields or ())
    if fields is not None:
        _validate_field_references(key, tree, fields)
    return template


def _validate_variables(
    key: str, used_variables: set[str], valid_names: Sequence[str], fields: Collection[str]
) -> None:
    if undefined_names := used_variables - set(valid_names):
        name = min(undefined_names)
        if name in fields:
            hint = f' Did you mean "record.{name}"?'
        else:
            hint = format_suggestion(name, valid_names) or f" The variables are: {', '.join(valid_names)}."
        raise InputError(f'"{key}" uses the undefined variable "{name}".{hint}', key_path=(key,))


def _validate_field_references(key: str, tree: nodes.Template, fields: Collection[str]) -> None:
    for reference in tree.find_all(nodes.Getattr):
        is_record = isinstance(reference.node, nodes.Name) and reference.node.name in ("record", "previous")
        if is_record and reference.attr not in (*fields, *_BUILTIN_RECORD_ATTRIBUTES):
            hint = format_suggestion(reference.attr, fields) or f" The fields are: {', '.join(fields)}."
            raise InputError(f'"{key}" uses the undefined field "{reference.attr}".{hint}', key_path=(key,))
