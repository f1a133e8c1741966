"""Getters that compute the arguments of `fire` from the tokens and the tag of a firing."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from theseus.dataflow.declaration import Parameter
from theseus.dataflow.frames import Tag, truncate_gaps
from theseus.dataflow.ports import Port, replace_ports
from theseus.dataflow.tokens import Lineage, Relation, describe_token
from theseus.dataflow.type_hints import (
    ANY_CLASSES,
    RELATION_CLASSES,
    add_article,
    convert_setting,
    format_classes,
)
from theseus.errors import TheseusError

type ArgumentGetter = Callable[[Sequence[Any], Tag], Any]


def make_constant_getter(value: Any) -> ArgumentGetter:
    return lambda tokens, tag: value


def make_resource_getter(resource_type: type) -> ArgumentGetter:
    return lambda tokens, tag: tag.frame.resources[resource_type]


def make_lineage_getter(step_mask: int) -> ArgumentGetter:
    complete = Lineage()
    return lambda tokens, tag: (
        Lineage(tag.frame.get_gaps(step_mask, tag.path)) if tag.frame.gaps else complete
    )


def make_token_getter(port: Port[Any], slot: int) -> ArgumentGetter:
    if port.path:
        return lambda tokens, tag: port.select_field(tokens[slot])
    return lambda tokens, tag: tokens[slot]


def make_latest_getter(port: Port[Any], port_id: int) -> ArgumentGetter:
    """Return a getter for the output of a Latest step, which is read when the firing starts."""
    return lambda tokens, tag: port.select_field(tag.frame.root.persistent_tokens[port_id])


def make_nested_getter(value: Any, getters: Mapping[Port[Any], ArgumentGetter]) -> ArgumentGetter:
    """Return a getter for `value`, which is a port or nested lists and mappings that contain ports."""
    if type(value) is Port:
        return getters[value]
    return lambda tokens, tag: replace_ports(value, lambda port: getters[port](tokens, tag))


def add_type_check(
    getter: ArgumentGetter, parameter: Parameter, lineage: int, data_ancestors: int
) -> ArgumentGetter:
    """Wrap `getter` so that it raises TheseusError unless the value has a class of `parameter`.

    If `parameter` takes a Relation, rows are converted to one that inherits the gaps of the steps in the
    `lineage` mask.
    """
    classes = parameter.classes
    if classes == ANY_CLASSES:
        return getter

    def get_checked_value(tokens: Sequence[Any], tag: Tag) -> Any:
        value = getter(tokens, tag)
        if isinstance(value, classes):
            return value
        if Relation in classes and isinstance(value, RELATION_CLASSES):
            return inherit_provenance(
                inherit_gaps(Relation.from_value(value), tag, lineage), tag, lineage & data_ancestors
            )
        if list in classes and isinstance(value, Relation):
            return list(value)
        expected = add_article(format_classes(classes))
        raise TheseusError(f'"{parameter.name}" must be {expected}, but got {describe_token(value)}')

    return get_checked_value


def inherit_gaps(relation: Relation[Any], tag: Tag, lineage: int) -> Relation[Any]:
    """Return `relation` with the gaps that the steps in the `lineage` mask recorded for `tag`."""
    inherited_gaps = tag.frame.get_gaps(lineage, tag.path) if tag.frame.gaps else ()
    return relation.with_gaps(truncate_gaps(inherited_gaps + relation.gaps)) if inherited_gaps else relation


def inherit_provenance(relation: Relation[Any], tag: Tag, lineage: int) -> Relation[Any]:
    """Return `relation` with the provenance that the steps in `lineage` emitted for `tag`."""
    sources = tag.frame.get_provenance(lineage, tag.path)
    return relation.with_provenance(sources) if len(sources) > len(relation.provenance) else relation


def resolve_settings(operator: Any, settings: Mapping[str, Any]) -> Any:
    """Return a copy of `operator` with the values in `settings` instead of their ports."""
    parameters = operator.__declaration__.parameters
    values = {name: convert_setting(name, value, parameters[name].hint) for name, value in settings.items()}
    return dataclasses.replace(operator, **values)
