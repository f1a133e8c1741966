"""Resolved rules, in which every literal is a goal with inputs and outputs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from theseus.extraction.extractors import Extractor, ExtractorFactory
from theseus.extraction.fingerprints import compute_fingerprint
from theseus.extraction.predicates import Predicate
from theseus.extraction.xlog.syntax import DEFAULT_LOCATION, SourceLocation, Term, Variable

DOCS = "docs"


@dataclass(frozen=True, eq=False)
class Blackbox:
    """An IE predicate, with the parameters that a rule gives it."""

    name: str
    source: Extractor | ExtractorFactory
    """A fully configured extractor, unless `parameters` is not empty."""
    fixed: Mapping[str, Any]
    parameters: tuple[str, ...] = ()
    """The names of the parameters that take their values from variables."""

    @property
    def extractor(self) -> Extractor | None:
        """The extractor, or None if it can only be built once the variable parameters have values."""
        return self.source if isinstance(self.source, Extractor) else None

    @cached_property
    def key(self) -> str:
        return compute_fingerprint(self.source.fingerprint, sorted(self.fixed.items()), self.parameters)

    def bind_parameters(self, values: Sequence[Any]) -> Extractor:
        """Return the extractor with `values` bound to `parameters`, in addition to the fixed arguments."""
        return self.source.bind_arguments({**self.fixed, **dict(zip(self.parameters, values, strict=True))})


@dataclass(frozen=True, eq=False)
class Goal:
    callee: str | Blackbox | Predicate
    """A relation's name, an IE predicate (its first input is the span), or a p-predicate."""
    inputs: tuple[Term, ...]
    outputs: tuple[Term, ...]
    negated: bool = False
    location: SourceLocation = DEFAULT_LOCATION

    @property
    def identity(self) -> object:
        if isinstance(self.callee, Predicate):
            return self.callee.name, self.callee.fingerprint
        return self.callee if isinstance(self.callee, str) else self.callee.key

    @cached_property
    def variables(self) -> frozenset[Variable]:
        return get_variables(self.inputs + self.outputs)

    @cached_property
    def required_variables(self) -> frozenset[Variable]:
        """The variables that other goals must bind before this one can run."""
        if self.negated:
            tested_variables = {
                variable for variable in get_variables(self.outputs) if not variable.is_anonymous
            }
            return get_variables(self.inputs) | tested_variables
        return get_variables(self.inputs)

    @cached_property
    def bound_variables(self) -> frozenset[Variable]:
        return frozenset() if self.negated else get_variables(self.outputs)


@dataclass(frozen=True, eq=False)
class Rule:
    relation: str
    head: tuple[Term, ...]
    body: tuple[Goal, ...]
    location: SourceLocation = DEFAULT_LOCATION

    @property
    def reads(self) -> list[str]:
        return [goal.callee for goal in self.body if isinstance(goal.callee, str)]


def get_variables(terms: Iterable[Term]) -> frozenset[Variable]:
    return frozenset(term for term in terms if isinstance(term, Variable))


def order_runnable_goals(
    goals: Sequence[Goal], bound: Iterable[Variable] = ()
) -> tuple[list[Goal], set[Variable]]:
    """Return the goals that can run given `bound`, in a valid order, and the variables bound after them."""
    bound_variables, runnable_goals = set(bound), list[Goal]()
    while next_goals := [
        goal for goal in goals if goal not in runnable_goals and goal.required_variables <= bound_variables
    ]:
        runnable_goals += next_goals
        bound_variables.update(*(goal.bound_variables for goal in next_goals))
    return runnable_goals, bound_variables


def build_dependency_graph(rules: Iterable[Rule]) -> dict[str, set[str]]:
    """Return, for each relation, the relations that it depends on directly or transitively."""
    direct_dependencies: dict[str, set[str]] = {DOCS: set()}
    for rule in rules:
        direct_dependencies.setdefault(rule.relation, set()).update(rule.reads)
    closures = {}
    for relation, direct_sources in direct_dependencies.items():
        closure, frontier = set(direct_sources), set(direct_sources)
        while (
            frontier := {
                source for dependency in frontier for source in direct_dependencies.get(dependency, ())
            }
            - closure
        ):
            closure |= frontier
        closures[relation] = closure
    return closures
