"""Resolves the names in clauses to produce rules, and rejects unsafe or unstratified programs."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from theseus.errors import InputError, format_suggestion
from theseus.extraction import functions
from theseus.extraction.extractors import Extractor, ExtractorFactory
from theseus.extraction.predicates import Predicate
from theseus.extraction.xlog.rules import (
    DOCS,
    Blackbox,
    Goal,
    Rule,
    build_dependency_graph,
    get_variables,
    order_runnable_goals,
)
from theseus.extraction.xlog.syntax import Atom, Clause, Comparison, Constant, SourceLocation, Term, Variable
from theseus.formatting import format_count

Callee = Extractor | ExtractorFactory | Predicate

MAX_GOALS = 60
MAX_RELATIONS = 200


@dataclass(frozen=True)
class Environment:
    """The extractors, predicates, files and variables that a program can refer to."""

    callees: Mapping[str, Callee]
    directory: Path
    """The base directory for relative paths in the program."""
    expand: Callable[[str], str]
    """Substitutes `${NAME}` in keyword arguments."""


def resolve(clauses: Sequence[Clause], environment: Environment) -> list[Rule]:
    """Return the rules that the last clause depends on, in source order.

    Raises InputError for an unknown name, a wrong argument count, an unsafe rule or a recursive negation.
    """
    arities = _collect_arities(clauses)
    rules = [_Resolver(arities, environment).resolve_rule(clause) for clause in clauses]
    dependencies = build_dependency_graph(rules)
    for rule in rules:
        _validate_safety(rule)
        for goal in rule.body:
            if goal.negated and isinstance(goal.callee, str) and rule.relation in dependencies[goal.callee]:
                raise goal.location.make_error(
                    f'"{rule.relation}" depends on its own negation, through "{goal.callee}". '
                    "Negate only what does not depend on this rule."
                )
    result = rules[-1].relation
    return [rule for rule in rules if rule.relation == result or rule.relation in dependencies[result]]


def _collect_arities(clauses: Sequence[Clause]) -> dict[str, int]:
    arities = {DOCS: 1}
    for head in (clause.head for clause in clauses):
        if head.name == DOCS:
            raise head.location.make_error(
                '"docs" holds the pages, and no rule can add to it. Choose another name.'
            )
        if arities.setdefault(head.name, len(head.terms)) != len(head.terms):
            raise head.location.make_error(
                f'"{head.name}" has {_format_argument_count(arities[head.name])} in an earlier rule.'
            )
        if len(arities) > MAX_RELATIONS:
            raise head.location.make_error(f"a program may define at most {MAX_RELATIONS} relations.")
    return arities


def _format_argument_count(argument_count: int) -> str:
    return format_count(argument_count, "argument")


def _validate_safety(rule: Rule) -> None:
    """Raise InputError if the head or a goal of `rule` uses a variable that no goal binds."""
    _, bound = order_runnable_goals(rule.body)
    required_variables = get_variables(rule.head).union(*(goal.required_variables for goal in rule.body))
    # Generated variables only forward results, so report a user-written variable first.
    for variable in sorted(
        required_variables - bound, key=lambda candidate: (candidate.name.startswith("#"), candidate.location)
    ):
        name = "_" if variable.is_anonymous else variable.name
        hint = format_suggestion(name, [candidate.name for candidate in bound if "#" not in candidate.name])
        raise variable.location.make_error(
            f'the rule for "{rule.relation}" is unsafe: nothing gives "{name}" a value.'
            + (hint or " Bind it with docs, a relation or an extractor's output, or put text in quotes.")
        )


class _Resolver:
    """Resolves one clause."""

    def __init__(self, arities: Mapping[str, int], environment: Environment) -> None:
        self._arities = arities
        self._environment = environment
        self._goals: list[Goal] = []
        self._variable_counter = count()

    def resolve_rule(self, clause: Clause) -> Rule:
        if len(clause.body) > MAX_GOALS or len(clause.head.terms) > MAX_GOALS:
            raise clause.head.location.make_error(
                f"a rule may have at most {MAX_GOALS} literals and {MAX_GOALS} head terms, "
                f"got {len(clause.body)} and {len(clause.head.terms)}. Split the rule."
            )
        self._reject_keyword_arguments(clause.head)
        for literal in clause.body:
            if isinstance(literal, Atom):
                self._goals.append(self._resolve_atom(literal))
        for literal in clause.body:
            if isinstance(literal, Comparison):
                self._add_comparison(literal)
        head = tuple(map(self._resolve_term, clause.head.terms))
        if len(self._goals) > 4 * MAX_GOALS:
            raise clause.head.location.make_error(
                f"this rule expands to {len(self._goals)} goals with its function calls, "
                f"which exceeds the limit of {4 * MAX_GOALS}. Split the rule."
            )
        return Rule(clause.head.name, head, tuple(self._goals), clause.head.location)

    def _resolve_atom(self, atom: Atom) -> Goal:
        terms = tuple(map(self._resolve_term, atom.terms))
        callee = self._environment.callees.get(atom.name)
        arity = self._arities.get(atom.name)
        # A rule may share its name with the extractor it uses, if their arguments differ in number.
        if arity == len(terms) or (arity is not None and callee is None):
            self._reject_keyword_arguments(atom)
            if arity != len(terms):
                raise atom.location.make_error(
                    f'"{atom.name}" has {_format_argument_count(arity)}, not {len(terms)}.'
                )
            return Goal(atom.name, (), terms, negated=atom.negated, location=atom.location)
        if callee is None:
            raise self._make_unknown_predicate_error(atom)
        if isinstance(callee, Predicate):
            return self._resolve_predicate_call(atom, callee, terms)
        return self._resolve_extractor_call(atom, callee, terms)

    def _make_unknown_predicate_error(self, atom: Atom) -> InputError:
        suggestion = format_suggestion(atom.name, [*self._arities, *self._environment.callees])
        hint = suggestion or " Define it by a rule, or as an @extractor in operators/."
        return atom.location.make_error(f'unknown predicate "{atom.name}".{hint}')

    def _reject_keyword_arguments(self, atom: Atom) -> None:
        if atom.keyword_arguments:
            raise atom.location.make_error(
                f'only extractors take named parameters, and "{atom.name}" is not one.'
            )

    def _resolve_term(self, term: Term | Atom) -> Term:
        """Return `term`, or for a function call, add its goal and return a variable for its result."""
        if not isinstance(term, Atom):
            return term
        callee = self._environment.callees.get(term.name)
        if callee is None and term.name not in self._arities:
            raise self._make_unknown_predicate_error(term)
        if not isinstance(callee, Predicate):
            raise term.location.make_error(
                f'"{term.name}" is not a function. Give it a variable for its result.'
            )
        if len(term.terms) != callee.arity:
            raise term.location.make_error(
                f'"{term.name}" takes {_format_argument_count(callee.arity)}, not {len(term.terms)}.'
            )
        result = Variable(f"#{next(self._variable_counter)}", term.location)
        self._goals.append(
            self._resolve_predicate_call(term, callee, (*map(self._resolve_term, term.terms), result))
        )
        return result

    def _resolve_predicate_call(self, atom: Atom, callee: Predicate, terms: tuple[Term, ...]) -> Goal:
        self._reject_keyword_arguments(atom)
        arity = callee.arity
        if len(terms) < arity or (len(terms) > arity + 1 and not callee.is_generator):
            raise atom.location.make_error(
                f'"{atom.name}" takes {_format_argument_count(arity)}, not {len(terms)}.'
            )
        if callee is functions.contains and isinstance(terms[1], Constant):
            callee = functions.has_text
        _validate_constants(callee, terms[:arity])
        return Goal(callee, terms[:arity], terms[arity:], negated=atom.negated, location=atom.location)

    def _add_comparison(self, comparison: Comparison) -> None:
        symbol, location = comparison.symbol, comparison.location
        left, right = self._resolve_term(comparison.left), self._resolve_term(comparison.right)
        bound = frozenset[Variable]().union(*(goal.bound_variables for goal in self._goals))
        for operand, other_operand in ((left, right), (right, left)):
            if symbol in ("=", "!=") and isinstance(other_operand, Constant) and other_operand.value is None:
                self._goals.append(
                    Goal(functions.IS_NULL, (operand,), (), negated=symbol == "!=", location=location)
                )
                return
            if symbol == "=" and isinstance(operand, Variable) and operand not in bound:
                self._add_assignment(operand, other_operand, location)
                return
        self._goals.append(Goal(functions.COMPARISONS[symbol], (left, right), (), location=location))
        if (
            symbol in ("<", "<=", "=")
            and isinstance(right, Constant)
            and isinstance(right.value, int | float)
        ):
            # `near` is implied by this comparison, and lets a join skip distant spans.
            self._goals += [
                Goal(functions.near, (*goal.inputs, right), (), location=location)
                for goal in self._goals
                if goal.callee is functions.distance and goal.outputs == (left,) and not goal.negated
            ]

    def _add_assignment(self, variable: Variable, value: Term, location: SourceLocation) -> None:
        if isinstance(value, Variable) and value.name.startswith("#"):
            # Bind the call's output to `variable` directly.
            self._goals = [
                replace(goal, outputs=(variable,)) if goal.outputs == (value,) else goal
                for goal in self._goals
            ]
        else:
            self._goals.append(Goal(functions.ASSIGN, (value,), (variable,), location=location))

    def _resolve_extractor_call(
        self, atom: Atom, source: Extractor | ExtractorFactory, terms: tuple[Term, ...]
    ) -> Goal:
        if not terms or isinstance(terms[0], Constant):
            raise atom.location.make_error(
                f'the first argument of "{atom.name}" must be a variable for a page or a span.'
            )
        arguments, outputs = _split_arguments(atom, source.signature, terms[1:])
        variables = {name: term for name, term in arguments.items() if isinstance(term, Variable)}
        with _locate_errors(atom.location):
            constants = {
                name: self._convert_argument(
                    term.value, source.signature.parameters.get(name), dict(atom.keyword_arguments)
                )
                for name, term in arguments.items()
                if isinstance(term, Constant)
            }
            if not variables:
                source, constants = source.bind_arguments(constants), {}
        declared_outputs = source.outputs if isinstance(source, Extractor) else None
        if declared_outputs and len(outputs) > len(declared_outputs):
            raise atom.location.make_error(
                f'"{atom.name}" has only these outputs: {", ".join(declared_outputs)}. Remove the others.'
            )
        blackbox = Blackbox(atom.name, source, constants, tuple(variables))
        return Goal(
            blackbox, (terms[0], *variables.values()), outputs, negated=atom.negated, location=atom.location
        )

    def _convert_argument(
        self, value: Any, parameter: inspect.Parameter | None, keyword_arguments: Mapping[str, Any]
    ) -> Any:
        if parameter is None or not isinstance(value, str):
            return value
        if parameter.name in keyword_arguments:
            value = self._environment.expand(value)
        if "Path" in str(parameter.annotation):
            if "\0" in value:
                raise InputError("a path cannot contain a NUL character.")
            # A `str | Path` argument, such as a model, is a name unless that file exists.
            path = self._environment.directory / value
            return value if parameter.annotation == str | Path and not _path_exists(path) else path
        return value


def _path_exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:
        return False


def _split_arguments(
    atom: Atom, signature: inspect.Signature, terms: Sequence[Term]
) -> tuple[dict[str, Term], tuple[Term, ...]]:
    """Split `terms` into arguments by parameter name, and outputs.

    The outputs start at the first variable that no required parameter consumes.
    """
    parameters = {
        name: parameter
        for name, parameter in signature.parameters.items()
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    }
    arguments: dict[str, Term] = dict(atom.keyword_arguments)
    for name, value in atom.keyword_arguments:
        if name not in parameters:
            hint = (
                format_suggestion(name, parameters)
                or f" Its parameters are: {', '.join(parameters) or 'none'}."
            )
            raise value.location.make_error(f'"{atom.name}" has no parameter "{name}".{hint}')
    remaining_terms = list(terms)
    for name, parameter in parameters.items():
        is_required = parameter.default is parameter.empty
        is_positional = parameter.kind is parameter.POSITIONAL_OR_KEYWORD and name not in arguments
        if is_positional and remaining_terms and (is_required or isinstance(remaining_terms[0], Constant)):
            arguments[name] = remaining_terms.pop(0)
        elif is_required and name not in arguments:
            raise atom.location.make_error(f'"{atom.name}" needs its parameter "{name}".')
    if not remaining_terms:
        example_arguments = ", ".join(
            ["span", *(name for name in arguments if name not in dict(atom.keyword_arguments)), "output"]
        )
        raise atom.location.make_error(
            f'"{atom.name}" needs an output variable: {atom.name}({example_arguments}).'
        )
    return arguments, tuple(remaining_terms)


def _validate_constants(callee: Predicate, inputs: Sequence[Term]) -> None:
    for index, term in enumerate(inputs):
        if not isinstance(term, Constant):
            continue
        if callee.requires_same_page and index < 2:
            raise term.location.make_error(
                f'"{callee.name}" compares two spans, so this must be a variable, got {term.value!r}.'
            )
        if callee.requires_same_page and not isinstance(term.value, int | float):
            raise term.location.make_error(
                f'"{callee.name}" needs a number of characters, got {term.value!r}.'
            )
        if callee is functions.matches and index == 1:
            with _locate_errors(term.location):
                callee("", term.value)


@contextmanager
def _locate_errors(location: SourceLocation) -> Iterator[None]:
    """Re-raise an InputError from the block with the line and column of `location`."""
    try:
        yield
    except InputError as error:
        raise location.make_error(str(error)) from None
