"""Field access and validation, row keys and sort keys for the relational operators."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

lazy from rapidfuzz.distance import OSA

from theseus.conditions.values import parse_formatted_number
from theseus.dataflow import Record, Relation
from theseus.dataflow.tokens import describe_token, to_hashable
from theseus.errors import TheseusError, format_suggestion

FieldNames = str | Sequence[str]

_MISSING = object()
_EXPRESSION_SYMBOL = re.compile(r"[*/+%<>=()[\]|]| - ")
_NUMERIC_TEXT = re.compile(r"-?\d{1,40}(\.\d{1,40})?", re.ASCII)


def to_field_names(fields: FieldNames) -> tuple[str, ...]:
    return (fields,) if isinstance(fields, str) else tuple(fields)


def to_field_mapping(fields: FieldNames | Mapping[str, str]) -> dict[str, str]:
    """Return `fields` as a dict. A name that is not in a mapping maps to itself."""
    return dict(fields) if isinstance(fields, Mapping) else {name: name for name in to_field_names(fields)}


def get_field(row: Record, name: str) -> Any:
    """Return the field `name` of `row`, or else the value at that dotted path. NaN counts as null."""
    value = row.get(name)
    if value is None and "." in name and (value := _follow_path(row, name)) is _MISSING:
        return None
    return value if value == value else None


def _follow_path(value: Any, path: str) -> Any:
    for key in path.split("."):
        if isinstance(value, Mapping):
            value = value.get(key, _MISSING)
        elif isinstance(value, list) and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        else:
            return _MISSING
    return value


def validate_records(
    relation: Relation[Any], fields: Iterable[str] = (), *, keys: Iterable[str] = ()
) -> Sequence[Record]:
    """Return the rows of `relation`. Raises TheseusError if one is not a record.

    A missing field counts as null, like the right side of an unmatched row. A field that no row has is
    an error if it is in `keys`, or if it is in `fields` and is an expression or a probable typo.
    """
    rows = relation.rows
    for row in rows:
        if type(row) is not dict and not isinstance(row, Mapping):
            raise TheseusError(f"the rows must be records, but one is {describe_token(row)}")
    for name, is_key in (dict.fromkeys(fields, False) | dict.fromkeys(keys, True)).items():
        if rows and not any(_has_field(row, name) for row in rows):
            available = list(_iter_paths(rows[0], name.count(".")))
            # "price_raw" and "right_price" are present or not depending on the data, but "prise" is a typo.
            suggestion = format_suggestion(
                name,
                [
                    candidate
                    for candidate in available
                    if abs(len(candidate) - len(name)) <= 2 and _is_probable_typo(name, candidate)
                ],
            )
            if not suggestion and _is_expression(name, available):
                suggestion = " Only a field or a dotted path can stand here, not an expression."
            if is_key or suggestion:
                raise TheseusError(
                    f'no row has a field "{name}".' + (suggestion or f" They have: {', '.join(available)}.")
                )
    return rows


def _has_field(row: Record, name: str) -> bool:
    """A path through a null, such as `previous.price` of a new record, is present and null."""
    if name in row:
        return True
    parent = name.rpartition(".")[0]
    return bool(parent) and (
        _follow_path(row, name) is not _MISSING
        or (_has_field(row, parent) and get_field(row, parent) is None)
    )


def _iter_paths(row: Mapping[Any, Any], depth: int) -> Iterator[str]:
    for name, value in row.items():
        yield str(name)
        if depth and isinstance(value, Mapping):
            yield from (f"{name}.{path}" for path in _iter_paths(value, depth - 1))


def _is_probable_typo(name: str, candidate: str) -> bool:
    return len(name) > 3 and OSA.distance(name.lower(), candidate.lower()) <= 1


def _is_expression(name: str, available: Collection[str]) -> bool:
    """A name such as "Price (EUR)" may be an optional column, so an expression must use an existing field."""
    operands = _EXPRESSION_SYMBOL.split(name)
    return len(operands) > 1 and any(operand.strip() in available for operand in operands)


def collect_key_types(rows: Iterable[Any], fields: Sequence[str]) -> frozenset[tuple[Any, type]]:
    """Return the (column, type) pairs of the keys of `rows`.

    A column is an index into `fields`. Without `fields` it is a field name, or None for a scalar row.
    """
    if fields:
        return frozenset(
            {(index, type(get_field(row, name))) for row in rows for index, name in enumerate(fields)}
        )
    return frozenset(
        {
            (name, type(value))
            for row in rows
            for name, value in (row.items() if isinstance(row, dict) else [(None, row)])
        }
    )


def find_mixed_columns(*key_types: frozenset[tuple[Any, type]]) -> frozenset[Any]:
    """Return the columns that hold only text in one relation and only numbers in another.

    That happens when HTML rows meet JSON rows. A relation that has both in one column tells them apart.
    """
    text_columns, number_columns = set(), set()
    for pairs in key_types:
        texts = {column for column, kind in pairs if kind is str}
        numbers = {column for column, kind in pairs if kind in (int, float)}
        text_columns |= texts - numbers
        number_columns |= numbers - texts
    return frozenset(text_columns & number_columns)


def make_key_function(fields: Sequence[str], mixed_columns: Collection[Any] = ()) -> Callable[[Any], Any]:
    """Return a function that builds a row's hashable key from `fields`, by default all non-null ones.

    In `mixed_columns`, a text such as "12" equals the number.
    """

    def convert_value(column: Any, value: Any) -> Any:
        if type(value) is str and column in mixed_columns and (match := _NUMERIC_TEXT.fullmatch(value)):
            return float(value) if match[1] else int(value)
        return to_hashable(value)

    def get_row_key(row: Any) -> Any:
        if not isinstance(row, dict):
            return convert_value(None, row)
        items = [(name, value) for name, value in row.items() if value is not None and value == value]
        return frozenset([(name, convert_value(name, value)) for name, value in items])

    if len(fields) == 1 and not mixed_columns:
        (only_field,) = fields
        return lambda row: to_hashable(get_field(row, only_field))
    if fields:
        return lambda row: tuple(
            [convert_value(index, get_field(row, name)) for index, name in enumerate(fields)]
        )
    return get_row_key


def deduplicate(rows: Iterable[Any], get_key: Callable[[Any], Any]) -> list[Any]:
    """Return the first of `rows` for each result of `get_key`, in order."""
    first_rows: dict[Any, Any] = {}
    for row in rows:
        first_rows.setdefault(get_key(row), row)
    return list(first_rows.values())


def compute_sort_keys(values: Sequence[Any]) -> list[tuple[bool, Any]]:
    """Return keys that order numbers before text, as SQLite does. Raises TheseusError for other types.

    If all are text that is a number, such as "95" or "$1,200", all are ordered by value.
    """
    for value in values:
        if not isinstance(value, str | int | float):
            raise TheseusError(
                f"only numbers and text have an order, but a field holds {describe_token(value)}"
            )
    keys: list[tuple[bool, Any]] = []
    for value in values:
        number = parse_formatted_number(value) if isinstance(value, str) else None
        if number is None:
            return [(isinstance(value, str), value) for value in values]
        keys.append((False, number))
    return keys
