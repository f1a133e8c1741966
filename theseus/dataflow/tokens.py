"""The tokens that travel along a plan's edges, and the outcomes of a firing."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from enum import IntEnum
from pathlib import PurePath
from typing import Any, Self, cast, overload

from theseus.errors import TheseusError
from theseus.formatting import format_count

Record = dict[str, Any]


class Outcome(IntEnum):
    """How a firing ended. Each outcome has its own enablements."""

    TRUE = 0
    FALSE = 1
    ERROR = 2


@dataclass(slots=True)
class Otherwise[T]:
    """The false outcome, with data."""

    value: T


@dataclass(frozen=True, slots=True)
class Gap:
    """Why rows may be missing: a step failed, or stopped at a limit. The executor fills in `step`."""

    cause: str
    limit: bool = False
    step: str = ""
    url: str = field(default="", compare=False, repr=False)
    """The URL of the token that the step failed on, if it has one."""
    invalidates_rows: bool = field(default=False, repr=False)
    """The rows that are present may be wrong too, as in a difference or an aggregate of incomplete rows."""

    def __str__(self) -> str:
        return f'step "{self.step}": {self.cause}' if self.step else self.cause


@dataclass(frozen=True, slots=True)
class Lineage:
    """A resource of every firing: the gaps of all the steps that enabled it, directly or not."""

    gaps: tuple[Gap, ...] = ()

    def describe_invalid_input(self) -> str | None:
        """Return why the firing's input may hold wrong rows, from which nothing irreversible may follow."""
        for gap in self.gaps:
            if gap.invalidates_rows:
                return f'step "{gap.step.rpartition("/")[2]}" {gap.cause}'
        return None


class Relation[T](Sequence[T]):
    """An ordered, immutable list of rows, with its completeness and its provenance.

    `gaps` are the reasons why rows may be missing. `provenance` holds the hashable sources, such as parsed
    pages, that the rows derive from. The executor passes both on to every relation made downstream.
    """

    __slots__ = ("_derived", "gaps", "provenance", "rows")

    def __init__(
        self, rows: Iterable[T] = (), gaps: Iterable[Gap] = (), provenance: Iterable[Any] = ()
    ) -> None:
        self.rows: Sequence[T] = rows if type(rows) is list else list(rows)
        self.gaps = tuple(gaps)
        self.provenance = tuple(provenance)
        self._derived: dict[Any, Any] = {}

    @staticmethod
    def from_value(value: Any) -> Relation[Any]:
        """Convert a list to a relation of its items, and a record to a relation of one row."""
        if isinstance(value, Relation):
            return value
        if isinstance(value, list | tuple):
            return Relation(value)
        if isinstance(value, Mapping):
            return Relation([value])
        raise TheseusError(f"expected a relation, but got {describe_token(value)}")

    @property
    def complete(self) -> bool:
        """Only a complete relation can show that a row is absent."""
        return not self.gaps

    def list_invalidating_gaps(self) -> list[Gap]:
        """Return the gaps of a result that depends on which rows are absent from this relation."""
        if not self.gaps:
            return []
        return [Gap(f"had incomplete input ({self.gaps[0].cause})", invalidates_rows=True)]

    def with_gaps(self, gaps: Iterable[Gap]) -> Self:
        result = copy(self)
        result.gaps = tuple(gaps)
        return result

    def with_provenance(self, provenance: Iterable[Any]) -> Self:
        result = copy(self)
        result.provenance = tuple(provenance)
        return result

    def get_derived[D](self, name: Any, build: Callable[[Self], D]) -> D:
        """Return `build(self)`, such as a hash index, computed once per `name` for all firings."""
        if name not in self._derived:
            self._derived[name] = build(self)
        return cast(D, self._derived[name])

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[T]:
        return iter(self.rows)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[T]: ...
    def __getitem__(self, index: int | slice) -> T | Sequence[T]:
        return self.rows[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Relation) and (self.rows, self.gaps) == (other.rows, other.gaps)

    def __repr__(self) -> str:
        return f"Relation({self.rows!r}, gaps={self.gaps!r})" if self.gaps else f"Relation({self.rows!r})"


@dataclass(frozen=True, slots=True)
class Failure:
    """The data of an error enablement. A step of a sub-plan is named `fork/step`."""

    step: str
    item: Any
    error: BaseException
    _redact: Callable[[str], str] = field(default=str, repr=False)

    @property
    def cause(self) -> str:
        prefix = "" if isinstance(self.error, TheseusError) else f"{type(self.error).__name__}: "
        return self._redact(f"{prefix}{self.error}".removesuffix(": "))

    def to_gap(self) -> Gap:
        url = getattr(self.item, "url", "")
        return Gap(self.cause, step=self.step, url=self._redact(url) if isinstance(url, str) else "")

    def __str__(self) -> str:
        item = "" if self.item is None else f" on {self._redact(describe_token(self.item))}"
        return f'step "{self.step}" failed{item}: {self.cause}'


class RunError(TheseusError):
    """A step failed, and no step of the plan reads its error port."""

    def __init__(self, failure: Failure, figures: dict[str, Any]) -> None:
        super().__init__(failure, figures)
        self.failure = failure
        self.figures = figures

    def __str__(self) -> str:
        return str(self.failure)


def describe_token(value: object, *, nested: bool = False) -> str:
    """Describe `value` for an error message. Text is not truncated: half a secret escapes redaction."""
    if isinstance(value, str):
        return (
            f'"{value}"' if len(value) <= 300 and value.isprintable() else f"text of {len(value)} characters"
        )
    if value is None or isinstance(value, int | float):
        return str(value)
    if isinstance(value, Mapping):
        if nested:
            return "{...}"
        entries = [f"{name}: {describe_token(value[name], nested=True)}" for name in list(value)[:3]]
        return "{" + ", ".join(entries + ["..."] * (len(value) > 3)) + "}"
    if isinstance(value, Relation | list | tuple):
        return format_count(len(value), "row")
    url = getattr(value, "url", None)
    return describe_token(url) if isinstance(url, str) else f"a {type(value).__name__}"


def to_json_data(value: Any, redact: Callable[[str], str]) -> Any:
    """Convert a token to JSON values for display. A value with no JSON form becomes its description."""
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, Mapping):
        return {str(name): to_json_data(item, redact) for name, item in value.items()}
    if isinstance(value, Relation | list | tuple):
        return [to_json_data(item, redact) for item in value]
    has_text_form = isinstance(value, str | Failure | date | Decimal | PurePath)
    return redact(str(value if has_text_form else getattr(value, "url", None) or describe_token(value)))


def to_hashable(value: Any) -> Any:
    """Return a hashable key that is equal for equal values. As in JSON, 1 equals 1.0 but not true."""
    value_type = type(value)
    if value_type is str or value_type is int or value is None:
        return value
    if value_type is bool:
        return (bool, value)
    if isinstance(value, Mapping):
        return frozenset([(name, to_hashable(item)) for name, item in value.items()])
    if isinstance(value, list | tuple | Relation):
        return tuple([to_hashable(item) for item in value])
    return value
