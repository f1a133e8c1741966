"""Maps type hints to the classes that a port may carry, and converts settings to their declared types."""

import dataclasses
import inspect
from collections import abc
from pathlib import Path
from typing import (
    Annotated,
    Any,
    Literal,
    NewType,
    TypeAliasType,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

import msgspec.inspect

from theseus.config.conversion import convert_settings, prefix_error_path
from theseus.dataflow.ports import RESOURCE, Port
from theseus.dataflow.tokens import Relation, describe_token
from theseus.errors import InputError, format_suggestion

type Classes = tuple[type, ...]
ANY_CLASSES: Classes = (object,)
RELATION_CLASSES: Classes = (Relation, list, tuple, dict)
"""The classes that a Relation input accepts."""

DISPLAY_NAMES: dict[type, str] = {
    object: "anything",
    str: "text",
    int: "integer",
    float: "number",
    bool: "true or false",
    type(None): "null",
    dict: "record",
    abc.Mapping: "record",
    list: "list",
    tuple: "list",
    abc.Sequence: "list",
    abc.Iterable: "list",
    Relation: "relation",
}


def get_union_members(hint: Any) -> list[Any]:
    """Return the members of the union `hint`, unwrapping aliases. Any other hint is its only member."""
    origin = get_origin(hint)
    if isinstance(hint, TypeAliasType):
        return get_union_members(hint.__value__)
    if origin is Annotated:
        return get_union_members(get_args(hint)[0])
    if origin is Union:
        return [member for argument in get_args(hint) for member in get_union_members(argument)]
    return [hint]


def contains_port(hint: Any) -> bool:
    if isinstance(hint, TypeAliasType):
        # Do not recurse, because the alias may be recursive.
        return any((get_origin(member) or member) is Port for member in get_union_members(hint))
    return hint is Port or get_origin(hint) is Port or any(map(contains_port, get_args(hint)))


def get_resource_type(hint: Any) -> type | None:
    """Return `T` if `hint` is `Resource[T]`, otherwise None."""
    if get_origin(hint) is Annotated and RESOURCE in hint.__metadata__:
        resource_type: type = get_args(hint)[0]
        return resource_type
    return None


def get_classes(hint: Any) -> Classes:
    """Return the classes whose instances satisfy `hint`, or ANY_CLASSES if `isinstance` cannot test it."""
    classes: list[type] = []
    for member in get_union_members(hint):
        origin = get_origin(member) or member
        if member is None:
            classes.append(type(None))
        elif origin is Port:
            classes += get_classes((get_args(member) or [Any])[0])
        elif origin is Literal:
            classes += map(type, get_args(member))
        elif isinstance(origin, NewType):
            classes += get_classes(origin.__supertype__)
        elif is_typeddict(origin):
            classes.append(dict)
        elif origin is float:
            classes += (float, int)
        elif origin is Any or not isinstance(origin, type) or getattr(origin, "_is_protocol", False):
            return ANY_CLASSES
        else:
            classes.append(origin)
    return ANY_CLASSES if object in classes else tuple(dict.fromkeys(classes))


def is_compatible(actual: Classes, expected: Classes) -> bool:
    """Return whether a token of the `actual` classes can be `expected`. Tokens are rechecked at run time."""
    if Relation in expected:
        expected = (*expected, *RELATION_CLASSES)
    if list in expected:
        expected = (*expected, Relation)
    return any(
        issubclass(actual_class, expected_class) or issubclass(expected_class, actual_class)
        for actual_class in actual
        for expected_class in expected
    )


def may_have_attribute(token_class: type, field: str) -> bool:
    """Return whether an instance of `token_class` or of a subclass can have the attribute `field`."""
    if (
        token_class is object
        or token_class.__dictoffset__
        or issubclass(token_class, abc.Mapping)
        or inspect.isabstract(token_class)
    ):
        return True
    return hasattr(token_class, field) or (
        token_class not in (list, tuple, str, int, float)
        and any(may_have_attribute(subclass, field) for subclass in type.__subclasses__(token_class))
    )


def add_article(type_name: str) -> str:
    if type_name.startswith(("text", "anything", "true", "null")):
        return type_name
    return f"an {type_name}" if type_name[0] in "aeiouAEIOU" else f"a {type_name}"


def format_classes(classes: Classes) -> str:
    """Return the user-facing names of `classes`, joined by "or"."""
    displayed_classes = [
        token_class for token_class in classes if not (token_class is int and float in classes)
    ]
    if len(displayed_classes) > 1:
        displayed_classes = [
            token_class for token_class in displayed_classes if token_class is not type(None)
        ]
    return " or ".join(
        dict.fromkeys(
            "relation"
            if issubclass(token_class, Relation)
            else DISPLAY_NAMES.get(token_class, token_class.__name__)
            for token_class in displayed_classes
        )
    )


def convert_setting(name: str, value: Any, hint: Any) -> Any:
    """Convert `value` to the type `hint`. Raises InputError with a `key_path` that starts at `name`."""
    classes = get_classes(hint)
    if Path in classes and isinstance(value, str):
        return Path(value)
    if Path in classes and isinstance(value, tuple):  # (the plan file's directory, a token's path)
        return Path(value[0], convert_setting(name, value[1], Path))
    if Relation in classes and isinstance(value, RELATION_CLASSES):
        return Relation.from_value(value)
    if classes == ANY_CLASSES or (type(value) not in DISPLAY_NAMES and isinstance(value, classes)):
        return value
    if isinstance(value, dict) and (dataclass_type := next(filter(dataclasses.is_dataclass, classes), None)):
        with prefix_error_path(name):
            return _build_dataclass(dataclass_type, value)
    # msgspec rejects custom classes such as Plan in a union, and plain data cannot express them.
    data_hints = [
        _to_concrete_hint(member) for member in get_union_members(hint) if _is_plain_data_hint(member)
    ]
    if isinstance(value, str) and data_hints in ([list[str]], [list[str], type(None)]):
        return [value]
    if any(member is not type(None) for member in data_hints) or (data_hints and value is None):
        return convert_settings({name: value}, dict[str, Union[*data_hints]])[name]  # type: ignore[valid-type]
    if isinstance(value, classes):
        return value
    raise InputError(
        f'"{name}" must be {add_article(format_classes(classes))}, not {describe_token(value)}.',
        key_path=(name,),
    )


def _build_dataclass(dataclass_type: Any, raw_fields: dict[str, Any]) -> Any:
    """Build a dataclass from `raw_fields`. Unlike msgspec, this rejects unknown keys."""
    hints, fields = (
        get_type_hints(dataclass_type),
        {field.name: field for field in dataclasses.fields(dataclass_type) if field.init},
    )
    for key in raw_fields.keys() - fields.keys():
        hint = format_suggestion(str(key), fields) or f" Valid keys are: {', '.join(fields)}."
        raise InputError(f'unknown key "{key}".{hint}', key_path=(key,))
    for key, field in fields.items():
        if key not in raw_fields and field.default is field.default_factory is dataclasses.MISSING:
            raise InputError(f'"{key}" is missing.')
    return dataclass_type(
        **{key: convert_setting(key, value, hints[key]) for key, value in raw_fields.items()}
    )


def _is_plain_data_hint(hint: Any) -> bool:
    try:
        return not dataclasses.is_dataclass(hint) and not isinstance(
            msgspec.inspect.type_info(hint), msgspec.inspect.CustomType
        )
    except TypeError:
        return False


def _to_concrete_hint(hint: Any) -> Any:
    """Replace Mapping and Sequence by dict and list, which conversion errors can describe."""
    concrete_class = {abc.Mapping: dict, abc.Sequence: list}.get(get_origin(hint))
    return concrete_class[get_args(hint)] if concrete_class and get_args(hint) else hint  # type: ignore[index]
