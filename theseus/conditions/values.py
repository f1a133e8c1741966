"""The operators and functions of conditions. The compiler handles null operands of the strict ones."""

import math
import operator
import re
from collections.abc import Callable, Iterable
from decimal import ROUND_HALF_UP, Decimal
from typing import Any, NamedTuple

from theseus.errors import TheseusError

NUMBER_TYPES = frozenset({int, float, bool})
_AMOUNT = re.compile(r"-?(?:[A-Z]{0,3} ?[$€£¥₹]|[A-Z]{3})? ?\d[\d.,' ]*(?:[$€£¥₹%]|[A-Z]{3})?")
MAX_TEXT_PAIRS = 1_000_000
# Not "007", which is a code, nor "1.200", which is 1200 in some languages.
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,29})(?:\.(?:\d{1,2}|\d{4,30}))?|-?0\.\d{3}", re.ASCII)
_FORMATTED_NUMBER = re.compile(
    r"(-?)[$€£¥₹]? ?((?:[1-9]\d{0,2}(?:,\d{3}){1,9}|\d{1,30})(?:\.\d{1,30})?) ?[$€£¥₹%]?", re.ASCII
)
_SET_TYPE_HINT = "Set the field's `type` (number, price, int or bool), or put the other side in quotes."
_NUMBER_HINT = "Wrap the field in number(), or set its `type` (number or price) if it has a selector."


class ConditionError(TheseusError):
    """A field's value has the wrong type for the condition, or a pattern timed out."""


class OperandError(Exception):
    """An operand is invalid. The compiler converts this to a ConditionError that quotes the expression."""


def describe_value(value: Any) -> str:
    if isinstance(value, str):
        return f"the text {value[:40]!r}"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return f"the number {value}"
    return "a list" if isinstance(value, list | tuple) else "an object"


def parse_formatted_number(text: str) -> int | float | None:
    """Return the value of a text such as "$1,200.50" or "15%", or None if it has another form."""
    if not (match := _FORMATTED_NUMBER.fullmatch(text)):
        return None
    digits = match[1] + match[2].replace(",", "")
    return float(digits) if "." in digits else int(digits)


def _convert_plain_number(value: Any) -> Any:
    return parse_formatted_number(value) if type(value) is str and _PLAIN_NUMBER.fullmatch(value) else value


def accept_numeric_text(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    """Wrap `compare` so that a number can be compared with a text such as "180", which a Find captures."""

    def compare_operands(left: Any, right: Any) -> bool:
        if type(left) in (int, float) or type(right) in (int, float):
            return compare(_convert_plain_number(left), _convert_plain_number(right))
        return compare(left, right)

    return compare_operands


def _require_comparable(left: Any, right: Any) -> None:
    if type(left) is type(right) or (type(left) in NUMBER_TYPES and type(right) in NUMBER_TYPES):
        return
    are_scalars = all(isinstance(value, str | int | float) for value in (left, right))
    hint = _SET_TYPE_HINT if are_scalars else "Use `in` or `contains` to look inside a list."
    if are_scalars and any(
        type(value) is str and parse_formatted_number(value) is not None for value in (left, right)
    ):
        hint = _NUMBER_HINT
    raise OperandError(f"compares {describe_value(left)} with {describe_value(right)}. {hint}")


def are_equal(left: Any, right: Any) -> bool:
    _require_comparable(left, right)
    return bool(left == right)


def are_null_safe_equal(left: Any, right: Any) -> bool:
    """Implement `is`: equality in which null equals only null."""
    return left is right if left is None or right is None else are_equal(left, right)


def _require_orderable(left: Any, right: Any) -> None:
    _require_comparable(left, right)
    if type(left) is str:
        # As text, "$999" sorts after "$1,000". Digit strings of equal length sort correctly.
        are_fixed_width_digits = len(left) == len(right) and left.isdigit() and right.isdigit()
        if not are_fixed_width_digits and _AMOUNT.fullmatch(left) and _AMOUNT.fullmatch(right):
            raise OperandError(
                f"would order {describe_value(left)} and {describe_value(right)} alphabetically. "
                f"{_NUMBER_HINT} Write numbers without quotes."
            )
    elif type(left) not in NUMBER_TYPES:
        raise OperandError(f"cannot order {describe_value(left)}. Compare its len(), min() or max().")


def _make_ordering_operator(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    def compare_operands(left: Any, right: Any) -> bool:
        _require_orderable(left, right)
        return compare(left, right)

    return compare_operands


def require_number(value: Any) -> Any:
    if type(value) not in NUMBER_TYPES and type(value := _convert_plain_number(value)) not in NUMBER_TYPES:
        raise OperandError(f"requires a number but got {describe_value(value)}. {_NUMBER_HINT}")
    return value


def require_text(value: Any) -> str:
    if not isinstance(value, str):
        raise OperandError(
            f"requires text but got {describe_value(value)}. Set the field's `type` to text, or use text()."
        )
    return value


def to_boolean(value: Any) -> bool:
    if isinstance(value, str):
        raise OperandError(
            f"is {describe_value(value)}, neither true nor false. "
            "Add `is not null`, or set the field's `type` to bool."
        )
    return bool(value)


def _to_decimal(value: Any) -> Decimal:
    number = require_number(value)
    return Decimal(repr(number) if type(number) is float else number)


def _make_arithmetic_operator(calculate: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Wrap `calculate` to use decimals, so that 19.99 - 9.99 is exactly 10. Division by zero yields null."""

    def apply_operator(left: Any, right: Any) -> Any:
        try:
            result = calculate(_to_decimal(left), _to_decimal(right))
            is_integer = type(left) is int and type(right) is int and result == result.to_integral_value()
            return int(result) if is_integer and result.adjusted() < 28 else _drop_non_finite(float(result))
        except ArithmeticError:
            return None

    return apply_operator


def _drop_non_finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _reduce_or(operands: Iterable[bool | None]) -> bool | None:
    """Return the three-valued `or` of `operands`."""
    result: bool | None = False
    for operand in operands:
        if operand:
            return True
        if operand is None:
            result = None
    return result


def is_member(item: Any, container: Any) -> bool | None:
    """Implement `in`. As in SQL, the result for an empty list is false, even if `item` is null."""
    if isinstance(container, list | tuple):
        return _reduce_or(
            None if item is None or element is None else are_equal(item, element) for element in container
        )
    if item is None or container is None:
        return None
    return require_text(item) in (container if isinstance(container, dict) else require_text(container))


def _make_text_operator(predicate: Callable[[str, str], bool]) -> Callable[[Any, Any], bool | None]:
    """Wrap `predicate` to ignore case. If an operand is a list, any one of its elements may match."""

    def apply_operator(left: Any, right: Any) -> bool | None:
        if isinstance(right, list):
            if isinstance(left, list) and len(left) * len(right) > MAX_TEXT_PAIRS:
                raise OperandError(
                    f"would test more than {MAX_TEXT_PAIRS:,} pairs of texts, which is the limit."
                )
            return _reduce_or(apply_operator(left, element) for element in right)
        if isinstance(left, list):
            return _reduce_or(apply_operator(element, right) for element in left)
        if left is None or right is None:
            return None
        return predicate(require_text(left).casefold(), require_text(right).casefold())

    return apply_operator


STRICT_OPERATORS: dict[str, Callable[..., Any]] = {
    "==": are_equal,
    "!=": lambda left, right: not are_equal(left, right),
    "<": _make_ordering_operator(operator.lt),
    "<=": _make_ordering_operator(operator.le),
    ">": _make_ordering_operator(operator.gt),
    ">=": _make_ordering_operator(operator.ge),
    "+": _make_arithmetic_operator(operator.add),
    "-": _make_arithmetic_operator(operator.sub),
    "*": _make_arithmetic_operator(operator.mul),
    "/": _make_arithmetic_operator(operator.truediv),
    "%": _make_arithmetic_operator(operator.mod),
    "negative": lambda value: -require_number(value),
    "contains": _make_text_operator(operator.contains),
    "starts with": _make_text_operator(str.startswith),
    "ends with": _make_text_operator(str.endswith),
}
"""The operators that yield null if any operand is null."""


def _get_length(value: Any) -> int:
    return len(value if isinstance(value, list | dict) else require_text(value))


def _find_added_lines(current: Any, previous: Any) -> str | None:
    """Return the lines of `current` that are not in `previous`. A null `previous` has no lines."""
    if current is None:
        return None
    previous_lines = set() if previous is None else set(require_text(previous).split("\n"))
    return "\n".join(line for line in require_text(current).split("\n") if line not in previous_lines)


def _round_half_up(value: Any, decimal_places: Any = 0) -> Any:
    """Round `value` to `decimal_places`, with ties away from zero."""
    try:
        return float(
            _to_decimal(value).quantize(
                Decimal(1).scaleb(-int(require_number(decimal_places))), ROUND_HALF_UP
            )
        )
    except ArithmeticError:  # The result would exceed the decimal precision.
        return value


def _make_extremum_function(select_extremum: Callable[[list[Any]], Any]) -> Callable[..., Any]:
    def apply_function(*values: Any) -> Any:
        if len(values) == 1 and isinstance(values[0], list):
            values = tuple(values[0])
        non_null_values = [value for value in values if value is not None]
        for value in non_null_values[1:]:
            _require_orderable(non_null_values[0], value)
        return select_extremum(non_null_values) if non_null_values else None

    return apply_function


def _to_number(value: Any) -> Any:
    if type(value) in NUMBER_TYPES:
        return value
    if (number := parse_formatted_number(require_text(value))) is not None:
        return float(number)
    try:
        return _drop_non_finite(float(value))
    except ValueError:
        raise OperandError(
            f"cannot read {describe_value(value)} as a number. Test it with `matches` first, "
            "or set the field's `type`."
        ) from None


def _to_text(value: Any) -> str:
    return str(value).lower() if type(value) in NUMBER_TYPES else require_text(value)


class BuiltinFunction(NamedTuple):
    apply: Callable[..., Any]
    min_arguments: int = 1
    max_arguments: float = 1
    is_strict: bool = True
    """Whether a null argument makes the result null."""


FUNCTIONS = {
    "abs": BuiltinFunction(lambda value: abs(require_number(value))),
    "added": BuiltinFunction(_find_added_lines, min_arguments=2, max_arguments=2, is_strict=False),
    "coalesce": BuiltinFunction(
        lambda *values: next((value for value in values if value is not None), None),
        min_arguments=2,
        max_arguments=math.inf,
        is_strict=False,
    ),
    "len": BuiltinFunction(_get_length),
    "length": BuiltinFunction(_get_length),
    "lower": BuiltinFunction(lambda value: require_text(value).lower()),
    "max": BuiltinFunction(_make_extremum_function(max), max_arguments=math.inf),
    "min": BuiltinFunction(_make_extremum_function(min), max_arguments=math.inf),
    "number": BuiltinFunction(_to_number),
    "round": BuiltinFunction(_round_half_up, max_arguments=2),
    "text": BuiltinFunction(_to_text),
    "trim": BuiltinFunction(lambda value: require_text(value).strip()),
    "upper": BuiltinFunction(lambda value: require_text(value).upper()),
    "words": BuiltinFunction(lambda value: len(require_text(value).split())),
}
