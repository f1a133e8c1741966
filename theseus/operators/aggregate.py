"""The Aggregate operator and its aggregate functions."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import field
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

from theseus.dataflow import Input, Record, Relation, operator
from theseus.dataflow.tokens import describe_token, to_hashable
from theseus.errors import InputError, TheseusError, format_suggestion
from theseus.operators.rows import (
    FieldNames,
    compute_sort_keys,
    deduplicate,
    get_field,
    make_key_function,
    to_field_names,
    validate_records,
)

_CALL_PATTERN = re.compile(r"(\w+)(?: ?\( ?(distinct )?(.*?) ?\))?", re.IGNORECASE)


def _sum_exactly(values: list[Any]) -> int | Decimal:
    """Return the sum of `values` in decimal arithmetic, which is exact and independent of their order."""
    for value in values:
        if not isinstance(value, int | float):
            raise TheseusError(
                f"cannot add up {describe_token(value)}. Set the field's type to number or price"
            )
    return sum(Decimal(repr(value)) if type(value) is float else value for value in values)


def _compute_sum(values: list[Any]) -> int | float:
    total = _sum_exactly(values)
    return total if isinstance(total, int) else float(total)


def _find_extremum(values: list[Any], select: Callable[..., int]) -> Any:
    return values[select(range(len(values)), key=compute_sort_keys(values).__getitem__)]


FUNCTIONS: dict[str, Callable[[list[Any]], Any]] = {
    "count": len,
    "sum": _compute_sum,
    "avg": lambda values: float(_sum_exactly(values) / len(values)),
    "min": lambda values: _find_extremum(values, min),
    "max": lambda values: _find_extremum(values, max),
    "first": lambda values: values[0],
    "list": list,
}


class Aggregation(NamedTuple):
    """One parsed entry of `compute`, such as `count(distinct city)`. `field` is None for a plain `count`."""

    function: str
    field: str | None
    distinct: bool

    def evaluate(self, rows: Sequence[Record]) -> Any:
        if self.field is None:
            return len(rows)
        values = [value for row in rows if (value := get_field(row, self.field)) is not None]
        if self.distinct:
            values = deduplicate(values, to_hashable)
        return FUNCTIONS[self.function](values) if values or self.function in ("count", "list") else None


def _parse_aggregation(name: str, text: str) -> Aggregation:
    match = _CALL_PATTERN.fullmatch(" ".join(text.split()))
    function, argument = (
        (match[1].lower(), None if match[3] in ("", "*") else match[3]) if match else (text, None)
    )
    if match is None or function not in FUNCTIONS:
        hint = (
            format_suggestion(function, FUNCTIONS) or f" Use one of {', '.join(FUNCTIONS)}, as in sum(price)."
        )
        raise InputError(f'"{text}" is not an aggregate function call.{hint}', key_path=("compute", name))
    if argument is None and (function != "count" or match[2]):
        raise InputError(f'"{text}" needs a field, as in {function}(price).', key_path=("compute", name))
    return Aggregation(function, argument, bool(match[2]))


@operator(inline=True, effects=False)
class Aggregate:
    """Group rows by the fields in `by`, and emit one row per group. Without `by`, all rows are one group.

    `compute` maps new fields to `count`, or to `count`, `sum`, `avg`, `min`, `max`, `first` or `list` of
    a field, as in `min(price)` and `count(distinct city)`. As in SQL, nulls are ignored.
    """

    rows: Input[Relation[Record]]
    by: FieldNames = ()
    compute: Mapping[str, str] = field(default_factory=lambda: {"count": "count"})

    def __post_init__(self) -> None:
        for name in self.aggregations.keys() & set(to_field_names(self.by)):
            raise InputError(f'"{name}" is also in "by". Rename it in "compute".', key_path=("compute", name))

    @cached_property
    def aggregations(self) -> dict[str, Aggregation]:
        return {name: _parse_aggregation(name, text) for name, text in self.compute.items()}

    @cached_property
    def input_fields(self) -> list[str]:
        return [aggregation.field for aggregation in self.aggregations.values() if aggregation.field]

    def fire(self, rows: Relation[Record]) -> Relation[Record]:
        by, input_fields = to_field_names(self.by), self.input_fields
        records = validate_records(rows, input_fields, keys=by) if by or input_fields else rows.rows
        if not by:
            return Relation([self._aggregate_group(records)], rows.list_invalidating_gaps())
        groups: dict[Any, list[Record]] = {}
        get_key = make_key_function(by)
        for row in records:
            groups.setdefault(get_key(row), []).append(row)
        return Relation(
            [
                {name: get_field(group[0], name) for name in by} | self._aggregate_group(group)
                for group in groups.values()
            ],
            rows.list_invalidating_gaps(),
        )

    def _aggregate_group(self, rows: Sequence[Record]) -> Record:
        return {name: aggregation.evaluate(rows) for name, aggregation in self.aggregations.items()}
