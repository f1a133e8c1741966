"""Static inference of the fields in a port's rows, and validation of field names against them."""

from collections.abc import Iterator
from typing import Any

from theseus.dataflow import Iterate, Plan, Port
from theseus.dataflow.declaration import find_unresolved_settings
from theseus.dataflow.plan import Step
from theseus.errors import InputError, format_suggestion
from theseus.operators.rows import to_field_mapping, to_field_names
lazy from theseus.documents.companion_fields import list_companion_names

# By operator: the input whose fields its result has.
_PASSTHROUGH_INPUTS = {
    "Select": "rows",
    "Sort": "rows",
    "SetDifference": "rows",
    "Iterate": "rows",
    "Queue": "stream",
}
_MAX_DEPTH = 12


def is_built_in(operator: Any, name: str) -> bool:
    """Return whether `operator` is the built-in operator `name`, and has no setting that is a port.

    Classes are compared by name, because importing every operator would load every library.
    """
    operator_class = type(operator)
    return (
        operator_class.__name__ == name
        and operator_class.__module__.startswith("theseus.")
        and not find_unresolved_settings(operator)
    )


def get_extracted_fields(operator: Any) -> frozenset[str] | None:
    """Return the fields that an Extract or a Retrieve reads from its page, or None if they are unknown."""
    # A product record has the field "inferred" in addition to `field_names`.
    field_names = (
        operator.wrapper.field_names if operator.wrapper and operator.wrapper.records != "product" else None
    )
    return None if field_names is None else frozenset(field_names)


def infer_fields(plan: Plan, port: Any, depth: int = 0) -> frozenset[str] | None:
    """Return every field that a row of `port` may have, except NAME_raw, or None if that depends on data."""
    if (
        not isinstance(port, Port)
        or port != Port(port.step)
        or port.step not in plan.steps
        or depth > _MAX_DEPTH
    ):
        return None
    source = plan.steps[port.step].operator
    name = type(source).__name__
    if not is_built_in(source, name):
        return None
    if name in _PASSTHROUGH_INPUTS:
        return infer_fields(plan, getattr(source, _PASSTHROUGH_INPUTS[name]), depth + 1)
    if name == "Project":
        return frozenset(to_field_mapping(source.fields))
    if name == "Aggregate":
        return frozenset([*to_field_names(source.by), *source.compute])
    if name == "Retrieve" or (name == "Extract" and source.extend is None):
        return get_extracted_fields(source)
    if name == "Extract":
        extracted, inherited = get_extracted_fields(source), infer_fields(plan, source.extend, depth + 1)
        return None if extracted is None or inherited is None else extracted | inherited
    if name == "Join":
        left, right = infer_fields(plan, source.rows, depth + 1), infer_fields(plan, source.to, depth + 1)
        # Colliding names get a prefix, and which of them collide depends on the data.
        return (
            None
            if left is None or right is None or (left & right) - source.shared_key_fields
            else left | right
        )
    return None


def validate_field_references(plan: Plan) -> None:
    """Raise InputError if a step of `plan` refers to a field that its input rows cannot have."""
    for step in plan.steps.values():
        for key, rows, field_names in _iter_field_references(plan, step):
            available = infer_fields(plan, rows)
            for name in sorted(field_names):
                if available and not _may_have_field(available, name):
                    hint = (
                        format_suggestion(name, available) or f" They have: {', '.join(sorted(available))}."
                    )
                    problem = f'step "{step.name}" names "{name}", which the rows of "{rows}" lack.{hint}'
                    raise InputError(problem, key_path=("steps", step.name, key))


def _may_have_field(available: frozenset[str], name: str) -> bool:
    """`name` may be a dotted path, or the first key of one that an earlier step has made a field name."""
    return (
        not available.isdisjoint([name, name.removesuffix("_raw"), name.partition(".")[0]])
        or any(field.startswith(f"{name}.") for field in available)
        or name in list_companion_names(available)
    )


def _iter_field_references(plan: Plan, step: Step) -> Iterator[tuple[str, Any, set[str]]]:
    """Yield (parameter name, input port, field names) for each argument of `step` that refers to fields."""
    for key, port in step.reads:
        producer = plan.steps.get(port.step)
        if producer and isinstance(producer.operator, Iterate) and port.path:
            yield key, Port(port.step, port.outcome), {str(port.path[0])}
    operator, name = step.operator, type(step.operator).__name__
    match name if is_built_in(operator, name) else "":
        case "Select" | "Compare" if isinstance(operator.given, dict):
            rows = operator.rows if name == "Select" else operator.token
            yield "where", rows, set(operator.condition.fields - operator.given.keys())
        case "Project":
            yield "fields", operator.rows, set(to_field_mapping(operator.fields).values())
        case "Sort":
            yield "by", operator.rows, {field for field, _ in operator.sort_keys}
        case "Aggregate":
            yield "by", operator.rows, set(to_field_names(operator.by))
            yield "compute", operator.rows, set(operator.input_fields)
        case "Join":
            yield "key", operator.rows, set(operator.key_fields)
            yield "key", operator.to, set(operator.key_fields.values())
        case "SetDifference":
            yield from (
                ("key", rows, set(to_field_names(operator.key))) for rows in (operator.rows, operator.minus)
            )
