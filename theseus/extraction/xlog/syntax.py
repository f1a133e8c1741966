"""The syntax tree of an xlog program."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from theseus.errors import InputError


class SourceLocation(NamedTuple):
    line: int
    column: int

    def make_error(self, message: str) -> InputError:
        return InputError(message, line=self.line, column=self.column)


DEFAULT_LOCATION = SourceLocation(1, 1)


@dataclass(frozen=True)
class Variable:
    name: str
    location: SourceLocation = field(default=DEFAULT_LOCATION, compare=False)

    @property
    def is_anonymous(self) -> bool:
        return self.name.startswith("_#")


@dataclass(frozen=True, eq=False)
class Constant:
    value: Any
    location: SourceLocation = DEFAULT_LOCATION


Term = Variable | Constant


@dataclass(frozen=True)
class Atom:
    name: str
    terms: tuple[Term | Atom, ...]
    keyword_arguments: tuple[tuple[str, Constant], ...] = ()
    negated: bool = False
    location: SourceLocation = DEFAULT_LOCATION


@dataclass(frozen=True)
class Comparison:
    symbol: str
    left: Term | Atom
    right: Term | Atom
    location: SourceLocation


@dataclass(frozen=True)
class Clause:
    head: Atom
    body: tuple[Atom | Comparison, ...]
