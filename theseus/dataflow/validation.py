"""Validates the references and types between steps. `graph_analysis` validates cycles and scopes."""

from collections.abc import Iterable, Mapping
from typing import Any

from theseus.dataflow.control import Fork, Iterate, Loop, Null
from theseus.dataflow.declaration import Parameter, find_unresolved_settings
from theseus.dataflow.plan import Plan, Step
from theseus.dataflow.ports import Port
from theseus.dataflow.tokens import Failure, Outcome, Relation, describe_token
from theseus.dataflow.type_hints import (
    ANY_CLASSES,
    Classes,
    add_article,
    format_classes,
    get_classes,
    is_compatible,
    may_have_attribute,
)
from theseus.errors import InputError, format_suggestion


def validate_references(plan: Plan) -> None:
    """Raise InputError if a step or an output reads a port that nothing produces."""
    for step in plan.steps.values():
        if step.declaration.name in ("Loop", "Null", "Fork"):
            _validate_control_step(step)
        for key, port in step.reads:
            if message := _describe_missing_producer(plan, port):
                raise InputError(f'step "{step.name}" reads {message}', key_path=("steps", step.name, key))
    for name, port in plan.outputs.items():
        if message := _describe_missing_producer(plan, port):
            raise InputError(f'output "{name}" reads {message}', key_path=("outputs", name))


def _describe_missing_producer(plan: Plan, port: Port[Any]) -> str | None:
    """Return the end of an error message if nothing in `plan` produces `port`, otherwise None."""
    producer = plan.steps.get(port.step)
    if producer is None and port.step not in plan.inputs:
        valid_names = [f"${name}" for name in (*plan.inputs, *plan.steps)]
        hint = format_suggestion(f"${port.step}", valid_names) or " Add that step, or list it under inputs."
        return f'"${port.step}", which no step produces.{hint}'
    if producer is None and port.outcome is not Outcome.TRUE:
        return f'"{port}", but an input has no outcomes. Read "${port.step}".'
    if producer and port.outcome is Outcome.FALSE and not producer.declaration.may_be_false:
        return f'"{port}", but {producer.declaration.key} is never false. To branch, use compare.'
    return None


def _validate_control_step(step: Step) -> None:
    operator = step.operator
    if isinstance(operator, Loop) and not isinstance(operator.again, Port):
        raise _make_step_error(step, "again", '"again" must name the step that computes the next value.')
    if isinstance(operator, Null):
        branches = [operator.branches] if isinstance(operator.branches, Port) else operator.branches
        if not (isinstance(branches, list | tuple) and {type(branch) for branch in branches} == {Port}):
            raise _make_step_error(
                step, "branches", '"branches" must be a list of steps, such as [$a, $b.false].'
            )
        if step.after:
            raise _make_step_error(
                step, "after", 'null fires on any one input, so move "after" to the next step.'
            )
    if isinstance(operator, Fork):
        if find_unresolved_settings(operator) or not isinstance(operator.plan, Plan):
            raise _make_step_error(step, "plan", '"plan" must be a plan, and cannot come from another step.')
        if not isinstance(operator.inputs, dict):
            raise _make_step_error(
                step, "inputs", '"inputs" must map names to values, such as {city: $city}.'
            )
        try:
            token_inputs = list(operator.plan.inputs)[:1]
            if set(token_inputs) & set(operator.inputs) and not operator.provides:
                raise InputError(
                    f'"{token_inputs[0]}" is the first input of its plan, so it receives the token. '
                    'Remove it from "inputs".'
                )
            validate_input_names(operator.plan, [*token_inputs, *operator.inputs])
        except InputError as error:
            raise _make_step_error(step, "inputs", error.problem) from None


def validate_input_names(plan: Plan, input_names: Iterable[str]) -> None:
    """Raise InputError if `input_names` has an unknown name or lacks a required input of `plan`."""
    names = list(input_names)
    for name in names:
        if name not in plan.inputs:
            hint = (
                format_suggestion(name, plan.inputs)
                or f" Its inputs are: {', '.join(plan.inputs) or 'none'}."
            )
            raise InputError(f'plan "{plan.name}" has no input "{name}".{hint}', key_path=("inputs", name))
    for name, plan_input in plan.inputs.items():
        if plan_input.required and name not in names:
            raise InputError(
                f'plan "{plan.name}" needs a value for its input "{name}".', key_path=("inputs",)
            )


def validate_types(plan: Plan, order: Iterable[str]) -> None:
    """Raise InputError if a port's tokens cannot have the type that its consumer expects.

    `order` lists the step names in topological order.
    """
    result_classes = {name: get_classes(plan_input.type) for name, plan_input in plan.inputs.items()}
    steps = [plan.steps[name] for name in order if name in plan.steps]
    for step in steps:
        result_classes[step.name] = _infer_result_classes(step, result_classes)
    for step in steps:
        for key, port in step.reads:
            _validate_field(step, key, port, result_classes)
        for parameter in step.declaration.parameters.values():
            _validate_argument(plan, step, parameter, result_classes)


def _infer_result_classes(step: Step, result_classes: Mapping[str, Classes]) -> Classes:
    """Return the classes that `step` emits. An operator's `result_type` overrides its annotation."""
    if hasattr(type(step.operator), "result_type") and not find_unresolved_settings(step.operator):
        return get_classes(step.operator.result_type)
    passthrough_value = getattr(step.operator, step.declaration.passthrough_input or "", None)
    return (
        _get_port_classes(passthrough_value, result_classes)
        if isinstance(passthrough_value, Port)
        else step.declaration.result_classes
    )


def _validate_field(step: Step, key: str, port: Port[Any], result_classes: Mapping[str, Classes]) -> None:
    base_port: Port[Any] = Port(port.step, port.outcome)
    actual = _get_port_classes(base_port, result_classes)
    if (
        port.path
        and isinstance(field := port.path[0], str)
        and not any(may_have_attribute(token_class, field) for token_class in actual)
    ):
        valid_names = [
            name for token_class in actual for name in dir(token_class) if not name.startswith("_")
        ]
        is_relation = any(issubclass(token_class, Relation | list) for token_class in actual)
        hint = (
            " Iterate over its rows first."
            if is_relation
            else format_suggestion(field, valid_names) or f' Read "{base_port}" itself.'
        )
        raise _make_step_error(
            step,
            key,
            f'it reads "{port}", but {add_article(format_classes(actual))} has no "{field}".{hint}',
        )


def _get_port_classes(port: Port[Any], result_classes: Mapping[str, Classes]) -> Classes:
    if port.path or port.outcome is Outcome.FALSE:
        return ANY_CLASSES
    return (Failure,) if port.outcome is Outcome.ERROR else result_classes[port.step]


def _validate_argument(
    plan: Plan, step: Step, parameter: Parameter, result_classes: Mapping[str, Classes]
) -> None:
    value, expected = getattr(step.operator, parameter.name), parameter.classes
    if isinstance(value, Port):
        actual = _get_port_classes(value, result_classes)
        # A setting is converted from plain data, so its annotation says little about the token.
        is_valid = not parameter.is_input or is_compatible(actual, expected)
        if isinstance(step.operator, Iterate):
            is_valid &= not set(actual) <= {str, dict}
        actual_description = f'"{value}" is {add_article(format_classes(actual))}'
    else:
        is_valid = (
            not parameter.is_input or value is parameter.default or is_compatible((type(value),), expected)
        )
        actual_description = (
            ""
            if is_valid
            else f"it is given {'a list' if isinstance(value, list) else describe_token(value)}"
        )
    if not is_valid:
        message = (
            f'"{parameter.name}" must be {add_article(format_classes(expected))}, but {actual_description}.'
        )
        raise _make_step_error(
            step, parameter.name, message + _suggest_fix(plan, step, value, expected, result_classes)
        )


def _suggest_fix(
    plan: Plan, step: Step, value: Any, expected: Classes, result_classes: Mapping[str, Classes]
) -> str:
    if isinstance(value, str) and value in result_classes:
        return f' Did you mean "${value}"?'
    if (
        isinstance(value, Port)
        and dict in expected
        and format_classes(_get_port_classes(value, result_classes)) == "relation"
    ):
        return " Iterate over its rows first."
    if isinstance(value, Port) and Relation in expected:
        return " Add a step that converts it to records, such as extract."
    compatible_steps = [
        name
        for name, actual in result_classes.items()
        if actual != ANY_CLASSES and is_compatible(actual, expected)
    ]
    compatible_steps = [
        f'"${name}"' for name in compatible_steps if name != step.name and Port(name) != value
    ]
    return (
        f" Compatible steps: {', '.join(compatible_steps[:5])}."
        if compatible_steps
        else " Add a step that produces it."
    )


def _make_step_error(step: Step, key: str, message: str) -> InputError:
    return InputError(f'step "{step.name}": {message}', key_path=("steps", step.name, key))
