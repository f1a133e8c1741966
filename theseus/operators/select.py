"""Operators that test a condition."""

from collections.abc import Mapping
from dataclasses import field
from functools import cached_property
from typing import Any

from theseus.conditions import Condition
from theseus.dataflow import Input, Otherwise, Port, Record, Relation, operator
from theseus.errors import InputError
from theseus.operators.rows import validate_records


class _ConditionOperator:
    where: str

    def __post_init__(self) -> None:
        if self.condition.previous_fields:
            raise InputError(
                '"where" cannot use "previous", which exists only in the "alert_if" of changes.',
                key_path=("where",),
            )

    @cached_property
    def condition(self) -> Condition:
        try:
            return Condition(self.where)
        except InputError as error:
            error.key_path = ("where",)
            raise

    def filter_rows(self, relation: Relation[Any], given: Mapping[str, Any]) -> list[Record]:
        """Return the rows of `relation` that satisfy `where`. Names in `given` override a row's fields."""
        condition = self.condition
        rows = validate_records(relation, condition.fields - given.keys())
        return [row for row in rows if condition({**row, **given} if given else row)]


@operator(inline=True, effects=False)
class Select(_ConditionOperator):
    """Keep the rows for which `where` is true. The condition may also use the names in `given`."""

    rows: Input[Relation[Record]]
    where: str
    given: Input[Mapping[str, Any]] = field(default_factory=dict)

    def fire(self, rows: Relation[Record], given: Mapping[str, Any]) -> Relation[Record]:
        return Relation(self.filter_rows(rows, given))


@operator(inline=True, effects=False)
class Compare[T](_ConditionOperator):
    """Branch on `where`: pass the token on as true or as false.

    The condition sees a record's fields, and the names in `given`. A relation is true if any of its
    rows is. Any other token is called `value`.
    """

    token: Port[T]
    where: str
    given: Input[Mapping[str, Any]] = field(default_factory=dict)

    def fire(self, token: T, given: Mapping[str, Any]) -> T | Otherwise[T]:
        rows = (
            Relation.from_value(token)
            if isinstance(token, dict | list | Relation)
            else Relation([{"value": token}])
        )
        return token if self.filter_rows(rows, given) else Otherwise(token)
