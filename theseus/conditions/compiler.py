"""Compile a condition's syntax tree to closures. None represents null, which means unknown, as in SQL."""

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any
from unicodedata import normalize

from theseus.conditions import values
from theseus.conditions.patterns import BudgetedPattern
from theseus.conditions.syntax import ConditionNode
from theseus.conditions.tokens import make_syntax_error
from theseus.conditions.values import FUNCTIONS, NUMBER_TYPES, STRICT_OPERATORS, ConditionError, OperandError
from theseus.errors import InputError, format_suggestion

Record = Mapping[str, Any]
Closure = Callable[[Record, Record | None], Any]

_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_TEXT_TESTS = ("contains", "starts with", "ends with")
_NO_BREAK_SPACES = str.maketrans("\u00a0\u2007\u202f", "   ")
_PREDICATE_KINDS = {*_COMPARISONS, "and", "or", "not", "range", "is", "in", "matches"}


class PreviousRecord(dict[str, Any]):
    """A record's previous fields. `known_fields` has the last known value in place of each null."""

    def __init__(self, fields: Record, last_known: Record) -> None:
        super().__init__(fields)
        self.known_fields = {
            **fields,
            **{name: last_known[name] for name in last_known if fields.get(name) is None},
        }


class ConditionCompiler:
    """Compiles the nodes parsed from `text`, which error messages quote."""

    def __init__(self, text: str) -> None:
        self.text = text

    def compile_predicate(self, node: ConditionNode) -> Closure:
        """Return a closure that evaluates `node` to True, False or None."""
        if node.kind in _PREDICATE_KINDS:
            return self.compile_expression(node)
        if node.kind == "constant" and isinstance(node.value, str):
            raise make_syntax_error(
                self.text,
                node.start,
                "a text literal is not a condition. Compare a field with it, or remove the quotes.",
            )
        return self.compile_operation(node, values.to_boolean, [self.compile_expression(node)])

    def compile_expression(self, node: ConditionNode) -> Closure:
        """Return a closure that evaluates `node` to a value."""
        match node.kind:
            case "constant":
                constant = _normalize_value(node.value)
                return lambda record, previous: constant
            case "field" | "previous":
                return _compile_field_access(node)
            case "and" | "range" | "or":
                return _compile_connective(
                    [self.compile_predicate(operand) for operand in node.operands],
                    short_circuit_value=node.kind == "or",
                )
            case "not":
                return _compile_negation(self.compile_predicate(node.operands[0]))
        operands = [self.compile_expression(operand) for operand in node.operands]
        if _uses_last_known_values(node):
            operands = list(map(_substitute_last_known, node.operands, operands, strict=True))
        match node.kind:
            case "list":
                return lambda record, previous: [operand(record, previous) for operand in operands]
            case "call":
                return self.compile_function_call(node, operands)
            case "is":
                return self.compile_operation(node, values.are_null_safe_equal, operands, is_strict=False)
            case "in":
                return _optimize_membership(
                    node,
                    operands[0],
                    self.compile_operation(node, values.is_member, operands, is_strict=False),
                )
            case "matches":
                return self.compile_operation(node, self.compile_search(node.operands[1]), operands[:1])
        apply = STRICT_OPERATORS[node.kind]
        if node.kind in _COMPARISONS and not any(
            isinstance(operand.value, str) and operand.kind == "constant" for operand in node.operands
        ):
            apply = values.accept_numeric_text(apply)
        return _optimize_comparison(node, self.compile_operation(node, apply, operands))

    def compile_operation(
        self, node: ConditionNode, apply: Callable[..., Any], operands: list[Closure], is_strict: bool = True
    ) -> Closure:
        """Return a closure that calls `apply` on `operands`. With `is_strict`, a null operand yields null."""
        text = self.text

        def evaluate(record: Record, previous: Record | None) -> Any:
            arguments = [operand(record, previous) for operand in operands]
            if is_strict and None in arguments:
                return None
            try:
                return apply(*arguments)
            except OperandError as error:
                raise ConditionError(f"the condition `{text[node.start : node.end]}` {error}") from None

        return evaluate

    def compile_function_call(self, node: ConditionNode, arguments: list[Closure]) -> Closure:
        name = node.value
        if name not in FUNCTIONS:
            hint = format_suggestion(name, FUNCTIONS) or f" Use one of: {', '.join(FUNCTIONS)}."
            raise make_syntax_error(self.text, node.start, f'unknown function "{name}".{hint}')
        apply, min_count, max_count, is_strict = FUNCTIONS[name]
        if not min_count <= len(arguments) <= max_count:
            bound = f"at least {min_count}" if len(arguments) < min_count else f"at most {max_count}"
            raise make_syntax_error(
                self.text, node.start, f"{name}() takes {bound} arguments, got {len(arguments)}."
            )
        return self.compile_operation(node, apply, arguments, is_strict)

    def compile_search(self, node: ConditionNode) -> Callable[[Any], bool]:
        """Return a function that searches a text, or a list of texts, for the pattern in `node`."""
        if node.kind != "constant" or not isinstance(node.value, str):
            raise make_syntax_error(self.text, node.start, "`matches` requires a pattern in quotes.")
        try:
            pattern = BudgetedPattern(_normalize_value(node.value))
        except InputError as error:
            raise make_syntax_error(self.text, node.start, error.problem) from None

        def search_value(value: Any) -> bool:
            texts = (
                [element for element in value if element is not None] if isinstance(value, list) else [value]
            )
            return any(pattern.occurs_in(values.require_text(element)) for element in texts)

        return search_value


def _uses_last_known_values(node: ConditionNode) -> bool:
    """Return whether `node` compares or calculates, as opposed to testing for null or replacing it."""
    if node.kind == "call":
        return node.value in FUNCTIONS and FUNCTIONS[node.value].is_strict
    return node.kind in STRICT_OPERATORS and node.kind not in _TEXT_TESTS


def _substitute_last_known(node: ConditionNode, evaluate: Closure) -> Closure:
    if node.kind != "previous":
        return evaluate
    return lambda record, previous: evaluate(
        record, previous.known_fields if isinstance(previous, PreviousRecord) else previous
    )


def _normalize_value(value: Any) -> Any:
    """Convert the strings in `value` to NFC with ordinary spaces, and NaN to null."""
    if type(value) is float:
        return None if math.isnan(value) else value
    if type(value) is str:
        return value if value.isascii() else normalize("NFC", value).translate(_NO_BREAK_SPACES)
    return list(map(_normalize_value, value)) if type(value) is list else value


def _compile_field_access(node: ConditionNode) -> Closure:
    path, is_previous = node.value, node.kind == "previous"
    name = path[0]
    if len(path) == 1:
        if is_previous:
            return lambda record, previous: None if previous is None else _normalize_value(previous.get(name))
        return lambda record, previous: _normalize_value(record.get(name))

    dotted_name = ".".join(path)

    def get_nested_value(record: Record, previous: Record | None) -> Any:
        value: Any = previous if is_previous else record
        # Project and Aggregate name a field by the path that it came from.
        if value is not None and dotted_name in value:
            return _normalize_value(value[dotted_name])
        for key in path:
            value = value.get(key) if isinstance(value, Mapping) else None
        return _normalize_value(value)

    return get_nested_value


def _compile_connective(predicates: list[Closure], short_circuit_value: bool) -> Closure:
    """Compile `or` (`short_circuit_value` is True) or `and` (False) in three-valued logic.

    The first operand equal to `short_circuit_value` is the result. Otherwise any null makes the result null.
    """

    def evaluate(record: Record, previous: Record | None) -> bool | None:
        result: bool | None = not short_circuit_value
        for predicate in predicates:
            operand_result: bool | None = predicate(record, previous)
            if operand_result is short_circuit_value:
                return short_circuit_value
            if operand_result is None:
                result = None
        return result

    return evaluate


def _compile_negation(predicate: Closure) -> Closure:
    return lambda record, previous: None if (result := predicate(record, previous)) is None else not result


def _optimize_comparison(node: ConditionNode, fallback: Closure) -> Closure:
    """Add a fast path to `fallback` for comparing a field with a constant of the same type."""
    if node.kind not in _COMPARISONS:
        return fallback
    field, constant = node.operands
    if field.kind != "field" or len(field.value) > 1 or constant.kind != "constant":
        return fallback
    name, compare = field.value[0], _COMPARISONS[node.kind]
    constant_value = _normalize_value(constant.value)
    if type(constant_value) in NUMBER_TYPES:
        fast_path_types: frozenset[type] = NUMBER_TYPES
    elif node.kind in ("==", "!="):
        fast_path_types = frozenset({str})
    else:
        return fallback

    def evaluate(record: Record, previous: Record | None) -> Any:
        value = _normalize_value(record.get(name))
        return (
            compare(value, constant_value) if type(value) in fast_path_types else fallback(record, previous)
        )

    return evaluate


def _optimize_membership(node: ConditionNode, evaluate_item: Closure, fallback: Closure) -> Closure:
    """Add a set lookup to `fallback` for `in` with a list of constants of one type."""
    field, container = node.operands
    # The fallback evaluates the item again, which would take exponential time for nested items.
    if (
        field.depth > 2
        or container.kind != "list"
        or any(element.kind != "constant" for element in container.operands)
    ):
        return fallback
    members = frozenset(_normalize_value(element.value) for element in container.operands)
    member_types = {type(element) for element in members}
    if member_types != {str} and not member_types <= NUMBER_TYPES:
        return fallback
    fast_path_types = member_types if str in member_types else NUMBER_TYPES

    def evaluate(record: Record, previous: Record | None) -> Any:
        value = evaluate_item(record, previous)
        return value in members if type(value) in fast_path_types else fallback(record, previous)

    return evaluate
