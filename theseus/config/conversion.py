"""Conversion of parsed data to typed settings, with errors that give the key path and the expected type."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import NoneType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec

from theseus.errors import InputError, format_suggestion

KeyPath = tuple[str | int, ...]

_TYPE_NAMES = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    tuple: "a list",
    dict: "a mapping",
}


@contextmanager
def prefix_error_path(*keys: str | int) -> Iterator[None]:
    """Prepend `keys` to the `key_path` of any InputError raised in the block."""
    try:
        yield
    except InputError as error:
        error.key_path = (*keys, *error.key_path)
        raise


def convert_settings[Settings](data: Any, target_type: type[Settings]) -> Settings:
    """Convert `data` to `target_type`. Raises InputError with the `key_path` of the invalid value."""
    try:
        return msgspec.convert(data, target_type)
    except msgspec.ValidationError as error:
        # msgspec's message omits mapping keys, so locate the invalid value separately.
        raise _locate_error(data, target_type, (), error) from None


def _locate_error(
    value: Any, target_type: Any, key_path: KeyPath, error: msgspec.ValidationError
) -> InputError:
    """Return an InputError for the innermost part of `value` that does not convert to its type."""
    member_types = _flatten_union(target_type)
    matching_type = next(
        (member_type for member_type in member_types if _get_container_type(member_type) is type(value)), None
    )
    if matching_type is None:
        return InputError(_describe_mismatch(value, member_types, key_path, error), key_path=key_path)
    for key, child, child_type in _list_children(value, matching_type, key_path):
        try:
            msgspec.convert(child, child_type)
        except msgspec.ValidationError as child_error:
            return _locate_error(child, child_type, (*key_path, key), child_error)
    return InputError(f"{_describe_path(key_path)} is invalid: {error}.", key_path=key_path)


def _flatten_union(target_type: Any) -> list[Any]:
    if get_origin(target_type) is Annotated:
        return _flatten_union(get_args(target_type)[0])
    if get_origin(target_type) is Union:
        return [member_type for member in get_args(target_type) for member_type in _flatten_union(member)]
    return [] if target_type is NoneType else [target_type]


def _is_struct(target_type: Any) -> bool:
    return isinstance(target_type, type) and issubclass(target_type, msgspec.Struct)


def _get_container_type(target_type: Any) -> type | None:
    origin = get_origin(target_type) or target_type
    if _is_struct(target_type) or origin is dict:
        return dict
    return list if origin in (list, tuple, set, frozenset) else None


def _list_children(value: Any, target_type: Any, key_path: KeyPath) -> list[tuple[str | int, Any, Any]]:
    """Return (key, value, expected type) for each item of the mapping or list `value`.

    Raises InputError if `target_type` is a Struct and a key is unknown or a required key is missing.
    """
    if isinstance(value, list):
        return [(index, child, (*get_args(target_type), Any)[0]) for index, child in enumerate(value)]
    if not _is_struct(target_type):
        return [(key, child, (Any, *get_args(target_type))[-1]) for key, child in value.items()]
    fields = {field.encode_name: field for field in msgspec.structs.fields(target_type)}
    for key in value.keys() - fields.keys():
        hint = format_suggestion(key.lower(), fields) or f" The keys here are: {', '.join(fields)}."
        raise InputError(f'unknown key "{key}".{hint}', key_path=(*key_path, key))
    for key, field in fields.items():
        if field.required and key not in value:
            raise InputError(f'{_describe_path(key_path)} needs "{key}".', key_path=key_path)
    return [(key, child, fields[key].type) for key, child in value.items()]


def _describe_mismatch(
    value: Any, member_types: list[Any], key_path: KeyPath, error: msgspec.ValidationError
) -> str:
    if type(value) in member_types:
        return f"{_describe_path(key_path)} is out of range: {str(error).replace('`', '').lower()}."
    literals = [
        str(literal)
        for member_type in member_types
        if get_origin(member_type) is Literal
        for literal in get_args(member_type)
    ]
    type_names = [
        _TYPE_NAMES.get(_get_container_type(member_type) or member_type) for member_type in member_types
    ]
    expected = " or ".join(
        dict.fromkeys([*filter(None, type_names), *([", ".join(literals)] if literals else [])])
    )
    if value is None:
        return f"{_describe_path(key_path)} is empty. Give it {expected}."
    if literals:
        suggestion = format_suggestion(str(value), literals)
        return f'{_describe_path(key_path)} must be one of {expected}, not "{value}".{suggestion}'
    hint = " Put single quotes around it to make it text." if str in member_types else ""
    if not key_path:
        hint = ' Write lines such as "url: https://example.org".'
    return f"{_describe_path(key_path)} must be {expected}, not {_TYPE_NAMES.get(type(value), 'this')}.{hint}"


def _describe_path(key_path: KeyPath) -> str:
    keys = [key for key in key_path if isinstance(key, str)]
    if not keys:
        return "the file"
    return f'each item of "{keys[-1]}"' if isinstance(key_path[-1], int) else f'"{keys[-1]}"'
