"""The public `Condition` class."""

from collections.abc import Iterator
from typing import Any

from theseus.conditions.compiler import ConditionCompiler, PreviousRecord, Record
from theseus.conditions.syntax import ConditionNode, parse_condition


class Condition:
    """A predicate on a record, such as `price < previous.price * 0.9`.

    The constructor raises InputError, with the column, for invalid syntax. A call raises ConditionError if a
    field's value has the wrong type. `fields` and `previous_fields` hold the field names that it reads.
    """

    __slots__ = ("_predicate", "_tree", "fields", "has_pattern", "previous_fields", "text")

    def __init__(self, text: str) -> None:
        self.text = text
        self._tree = parse_condition(text)
        self._predicate = ConditionCompiler(text).compile_predicate(self._tree)
        self.fields = self._collect_field_names("field")
        self.previous_fields = self._collect_field_names("previous")
        self.has_pattern = any(node.kind == "matches" for node in self._tree.iter_nodes())

    def __call__(
        self, record: Record, previous: Record | None = None, last_known: Record | None = None
    ) -> bool:
        """Return whether the condition is true for `record`. A missing field is null; null returns False.

        `last_known` has the last non-null value of fields that are null in `previous`. Comparisons and
        arithmetic use those values.
        """
        if last_known and previous is not None:
            previous = PreviousRecord(previous, last_known)
        return self._predicate(record, previous) is True

    def split_conjuncts(self) -> list[Condition]:
        """Return the top-level operands of `and`. All are true if and only if this condition is."""
        return [Condition(self.text[node.start : node.end]) for node in _iter_conjuncts(self._tree)]

    def _collect_field_names(self, kind: str) -> frozenset[str]:
        return frozenset(node.value[0] for node in self._tree.iter_nodes() if node.kind == kind)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Condition) and other.text == self.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __reduce__(self) -> tuple[Any, ...]:
        return Condition, (self.text,)

    def __repr__(self) -> str:
        return f"Condition({self.text!r})"

    def __str__(self) -> str:
        return self.text


def _iter_conjuncts(node: ConditionNode) -> Iterator[ConditionNode]:
    if node.kind == "and":
        for operand in node.operands:
            yield from _iter_conjuncts(operand)
    else:
        yield node
