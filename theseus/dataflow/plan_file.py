"""Parses YAML plan files into the same `Plan` calls that a Python plan makes."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import MISSING
from pathlib import Path
from typing import Any, Protocol

from msgspec import Struct

from theseus.config.conversion import convert_settings, prefix_error_path
from theseus.config.durations import parse_duration
from theseus.config.yaml_file import YamlFile
from theseus.dataflow.declaration import STEP_OPTIONS, Declaration, Parameter
from theseus.dataflow.plan import NAME_PATTERN, Plan
from theseus.dataflow.ports import UNEXPANDED, Port, iter_ports
from theseus.dataflow.tokens import Outcome
from theseus.dataflow.type_hints import convert_setting
from theseus.errors import InputError, format_suggestion

REFERENCE_PATTERN = re.compile(rf"\$(\$?)({NAME_PATTERN.pattern})((?:\.[\w-]+)*)")
OUTCOMES_BY_NAME = {outcome.name.lower(): outcome for outcome in Outcome}
MAX_STEPS_IN_FILE = 5000


class LoadContext(Protocol):
    """Resolves the external references of a plan file: operators, other plans and secrets."""

    def find_operator(self, name: str) -> Any:
        """Return the operator class whose YAML key is `name`, or None."""

    def suggest_operator(self, name: str) -> str:
        """Return a hint for the unknown operator `name`, or an empty string."""

    def validate_plan(self, plan: Plan) -> None:
        """Raise InputError if `plan` is invalid, including by operator-specific rules."""

    def load_plan_file(self, path: Path) -> Plan: ...

    @property
    def expand(self) -> Callable[[str], str]:
        """The function that substitutes `${NAME}` variables."""

    @property
    def redact(self) -> Callable[[str], str]: ...


class PlanFile(Struct, forbid_unknown_fields=True):
    steps: dict[str, Any]
    inputs: str | list[str | dict[str, Any]] | dict[str, Any] | None = None
    outputs: str | list[str] | dict[str, str] | None = None


def read_plan(file: YamlFile, context: LoadContext) -> Plan:
    """Return the validated plan in `file`. Raises InputError with the file and line."""
    with file.locate_errors():
        return PlanFileParser(Path(file.path), context).parse_plan(file.data, Path(file.path).stem)


class PlanFileParser:
    def __init__(self, path: Path, context: LoadContext) -> None:
        self.directory = path.parent
        self.context = context
        self.step_count = 0

    def parse_plan(self, data: Any, name: str) -> Plan:
        if not isinstance(data, dict) or not data.get("steps"):
            message = 'a plan needs "steps:", with lines such as "page: {retrieve: https://example.org}".'
            raise InputError(message)
        plan_file, plan = convert_settings(data, PlanFile), Plan(name)
        plan.redact = self.context.redact
        self.step_count += len(plan_file.steps)
        if self.step_count > MAX_STEPS_IN_FILE:
            raise InputError(
                f"this file has at least {self.step_count:,} steps, "
                f"which exceeds the limit of {MAX_STEPS_IN_FILE:,}.",
                key_path=("steps",),
            )
        for input_name, default in _iter_inputs(plan_file.inputs):
            with prefix_error_path("inputs", input_name):
                default = MISSING if default is None else self.parse_value(default, set())
                if next(iter_ports(default), None):
                    raise InputError('a default value cannot refer to a step. For a literal "$", write "$$".')
            plan.input(input_name, default=default)
        port_names = {*plan.inputs, *plan_file.steps}
        first_keys = {
            step: self.parse_step(plan, step, body, port_names) for step, body in plan_file.steps.items()
        }
        for output, source in _list_outputs(plan_file.outputs):
            plan.output(output, _parse_port(source) or _parse_port(f"${source}") or Port(source))
        try:
            self.context.validate_plan(plan)
        except InputError as error:
            if len(key_path := error.key_path) > 2 and key_path[0] == "steps":
                error.key_path = (
                    *key_path[:2],
                    first_keys[str(key_path[1])].get(key_path[2], key_path[2]),
                    *key_path[3:],
                )
            raise
        return plan

    def parse_step(self, plan: Plan, name: str, body: Any, port_names: set[str]) -> dict[Any, str]:
        """Add a step to `plan`. Return a mapping from the operator's first parameter to its YAML key."""
        with _prefix_step_errors(name):
            key, operator_class = self.find_operator(body)
            declaration: Declaration = operator_class.__declaration__
            first_parameter = next(iter(declaration.parameters), None)
            raw_arguments = {
                first_parameter if body_key == key else body_key: value for body_key, value in body.items()
            }
            if first_parameter in body and first_parameter != key:
                raise InputError(
                    f'"{first_parameter}" is already set by the value of "{key}". Remove one of them.',
                    key_path=(first_parameter or key,),
                )
            if body[key] is None:
                del raw_arguments[first_parameter]
            elif first_parameter is None:
                raise InputError(
                    f'{key} takes no arguments. Write "{key}:" without a value.', key_path=(key,)
                )
            options = {
                option: self.parse_option(option, raw_arguments.pop(option), port_names)
                for option in STEP_OPTIONS
                if option in raw_arguments
            }
            try:
                operator = operator_class(**self.parse_arguments(operator_class, raw_arguments, port_names))
            except InputError as error:
                error.key_path = (
                    (key, *error.key_path[1:]) if error.key_path[:1] == (first_parameter,) else error.key_path
                )
                raise
            except Exception as error:  # User-defined operators may raise any exception type.
                raise InputError(f"{type(error).__name__}: {error}") from error
        plan.step(name, operator, **options)
        return {first_parameter: key}

    def find_operator(self, body: Any) -> tuple[str, Any]:
        """Return the operator's key and class. It is the first key of `body`, unless the keys were sorted."""
        if not isinstance(body, dict) or not body:
            raise InputError("write an operator and its arguments, such as {iterate: $rows}.")
        keys = [key for key in body if key not in STEP_OPTIONS] or list(body)
        candidates = []
        for key in keys[:20]:
            if operator_class := self.context.find_operator(key):
                if set(keys) <= {key, *operator_class.__declaration__.parameters}:
                    return key, operator_class
                candidates.append((key, operator_class))
        hint = self.context.suggest_operator(keys[0])
        if candidates and (candidates[0][0] == keys[0] or not hint):
            return candidates[0]
        suggestion = hint or ' "theseus operators" lists them.'
        raise InputError(f'there is no operator "{keys[0]}".{suggestion}', key_path=(keys[0],))

    def parse_arguments(
        self, operator_class: Any, raw_arguments: Mapping[Any, Any], port_names: set[str]
    ) -> dict[str, Any]:
        declaration: Declaration = operator_class.__declaration__
        parameters = declaration.parameters
        for key in raw_arguments:
            if key not in parameters:
                valid_names = [*list(parameters)[1:], *STEP_OPTIONS]
                hint = format_suggestion(key.lower(), valid_names) or f" It takes: {', '.join(valid_names)}."
                if raw_arguments[key] is None:
                    hint += " If it is part of a value containing a comma, put quotes around that value."
                raise InputError(f'{declaration.key} has no "{key}".{hint}', key_path=(key,))
        for index, parameter in enumerate(parameters.values()):
            if parameter.required and parameter.name not in raw_arguments:
                raise InputError(
                    f'{declaration.key} needs "{parameter.name}".'
                    if index
                    else f'"{declaration.key}" needs a value.'
                )
            value = raw_arguments.get(parameter.name)
            if index == 0 and parameter.is_input and isinstance(value, str) and value in port_names:
                raise InputError(
                    f'"{value}" is plain text. Did you mean "${value}"?', key_path=(parameter.name,)
                )
        return {
            key: self.parse_argument(parameters[key], value, port_names)
            for key, value in raw_arguments.items()
        }

    def parse_argument(self, parameter: Parameter, raw_value: Any, port_names: set[str]) -> Any:
        expand = UNEXPANDED not in getattr(parameter.hint, "__metadata__", ())
        with prefix_error_path(parameter.name):
            if parameter.classes == (Plan,):
                return self.parse_sub_plan(raw_value)
            value = self.parse_value(raw_value, port_names, expand)
        if Path in parameter.classes and isinstance(value, str) and "://" not in value:
            return self.directory.absolute() / value
        if Path in parameter.classes and isinstance(value, Port) and not parameter.is_input:
            return self.directory.absolute(), value
        if parameter.is_input or next(iter_ports(value), None):
            return value
        return convert_setting(parameter.name, value, parameter.hint)

    def parse_sub_plan(self, raw_value: Any) -> Plan:
        if isinstance(raw_value, str):
            return self.context.load_plan_file(self.directory / raw_value)
        return self.parse_plan(raw_value, "sub-plan")

    def parse_option(self, option: str, value: Any, port_names: set[str]) -> Any:
        if option == "time_limit" and isinstance(value, str):
            return parse_duration(value, key_path=(option,))
        with prefix_error_path(option):
            return self.parse_value(value, port_names)

    def parse_value(self, raw_value: Any, port_names: set[str], expand: bool = True) -> Any:
        """Return `raw_value` with `$name` references as ports and, if `expand`, `${NAME}` substituted."""
        if isinstance(raw_value, dict):
            return {
                key: self.parse_nested_value(key, part, port_names, expand) for key, part in raw_value.items()
            }
        if isinstance(raw_value, list):
            return [
                self.parse_nested_value(index, part, port_names, expand)
                for index, part in enumerate(raw_value)
            ]
        if not isinstance(raw_value, str) or "$" not in raw_value:
            return raw_value
        if port := _parse_port(raw_value):
            return port
        text = REFERENCE_PATTERN.sub(lambda match: _replace_embedded_reference(match, port_names), raw_value)
        expanded = self.context.expand(text)  # Always called, so that unset variables fail at load time.
        return expanded if expand else text

    def parse_nested_value(self, key: str | int, raw_value: Any, port_names: set[str], expand: bool) -> Any:
        with prefix_error_path(key):
            return self.parse_value(raw_value, port_names, expand)


def _parse_port(text: str) -> Port[Any] | None:
    """Parse `$step[.outcome][.field...]`, or return None. `$step.true.error` selects a field "error"."""
    match = REFERENCE_PATTERN.fullmatch(text)
    if not match or match[1]:
        return None
    path = match[3].split(".")[1:]
    outcome = OUTCOMES_BY_NAME[path.pop(0)] if path and path[0] in OUTCOMES_BY_NAME else Outcome.TRUE
    return Port(
        match[2],
        outcome,
        tuple(int(part) if re.fullmatch("0|-?[1-9][0-9]{0,9}", part) else part for part in path),
    )


def _replace_embedded_reference(match: re.Match[str], port_names: set[str]) -> str:
    """Unescape a `$$name` match. Raises InputError for a reference embedded in a longer string."""
    if not match[1] and match[2] in port_names:
        raise InputError(
            f'"${match[2]}" is inside a string, but a reference must be a whole value. '
            f"For a condition, name it in given: {{{match[2]}: ${match[2]}}}; "
            f'for a URL, use get or post; for the literal text, write "$${match[2]}".'
        )
    return match[0][1:] if match[1] else match[0]


def _iter_inputs(
    raw_value: str | list[str | dict[str, Any]] | dict[str, Any] | None,
) -> Iterator[tuple[str, Any]]:
    for entry in raw_value if isinstance(raw_value, list) else [raw_value or {}]:
        yield from entry.items() if isinstance(entry, dict) else [(entry, None)]


def _list_outputs(raw_value: str | list[str] | dict[str, str] | None) -> list[tuple[str, str]]:
    if isinstance(raw_value, dict):
        return list(raw_value.items())
    return [
        (source.removeprefix("$"), source)
        for source in ([raw_value] if isinstance(raw_value, str) else raw_value or [])
    ]


@contextmanager
def _prefix_step_errors(name: str) -> Iterator[None]:
    try:
        with prefix_error_path("steps", name):
            yield
    except InputError as error:
        if error.file is None:
            error.problem = f'step "{name}": {error.problem}'
        raise
