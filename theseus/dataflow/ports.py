"""Ports, which refer to the outputs of steps, and the annotations for operator parameters."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias, TypeVar, cast

from theseus.dataflow.tokens import Failure, Outcome, Relation, describe_token
from theseus.errors import TheseusError

# The aliases below are not `type` statements, so that `get_type_hints` returns them expanded.
T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Port[T]:
    """One outcome of a step, or an input of the plan. `path` selects a field of its tokens."""

    step: str
    outcome: Outcome = Outcome.TRUE
    path: tuple[str | int, ...] = ()

    # Without this, iteration would fall back to __getitem__ and never end.
    __iter__ = None

    @property
    def false(self) -> Port[Any]:
        return Port(self.step, Outcome.FALSE)

    @property
    def error(self) -> Port[Failure]:
        return Port(self.step, Outcome.ERROR)

    @property
    def setting(self) -> T:
        """The same port, cast to its data type so that type checkers accept it as a setting."""
        return cast(T, self)

    def __getitem__(self, field: str | int) -> Port[Any]:
        return Port(self.step, self.outcome, (*self.path, field))

    def __str__(self) -> str:
        outcome = [self.outcome.name.lower()] if self.outcome else []
        return ".".join([f"${self.step}", *outcome, *map(str, self.path)])

    def select_field(self, value: Any) -> Any:
        """Return the field of the token `value` at `path`. A missing key or index gives None."""
        for field in self.path:
            if value is None:
                break
            if isinstance(value, dict | Mapping):
                value = value.get(field, value.get(str(field)))
            elif isinstance(field, int) and isinstance(value, list | tuple | Relation):
                value = value[field] if -len(value) <= field < len(value) else None
            elif isinstance(field, str) and not field.startswith("_") and hasattr(value, field):
                value = getattr(value, field)
            else:
                hint = " Iterate over the rows first." if isinstance(value, Sequence) else ""
                raise TheseusError(
                    f'{self} reads "{field}" of {describe_token(value)}, which has no such field.{hint}'
                )
        return value


RESOURCE = "resource"
UNEXPANDED = "unexpanded"

Input: TypeAlias = T | Port[T]  # noqa: UP040
"""An enablement: another step's port, or a constant."""

Resource = Annotated[T, RESOURCE]
"""A parameter of `fire` that the run supplies, by its type. `Resource[Plan]` is the step's plan."""

Unexpanded = Annotated[T, UNEXPANDED]
"""A setting in which `${NAME}` is not substituted, because the operator stores or substitutes it."""


def iter_ports(value: Any) -> Iterator[Port[Any]]:
    """Yield the ports in `value`, searching nested lists, tuples and dicts."""
    value_type = type(value)
    if value_type is Port:
        yield value
    elif value_type is dict or value_type is list or value_type is tuple:
        for item in value.values() if value_type is dict else value:
            if type(item) is not str:
                yield from iter_ports(item)


def replace_ports(value: Any, replacement: Callable[[Port[Any]], Any]) -> Any:
    """Return a copy of `value` in which each port is replaced by `replacement(port)`."""
    value_type = type(value)
    if value_type is Port:
        return replacement(value)
    if value_type is dict:
        return {name: replace_ports(item, replacement) for name, item in value.items()}
    if value_type is list or value_type is tuple:
        return value_type(replace_ports(item, replacement) for item in value)
    return value
