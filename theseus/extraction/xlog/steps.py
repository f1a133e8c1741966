"""Compiles a rule to a pipeline of joins and predicate calls.

A binding is a tuple of the rule's constants followed by every row joined so far, and a term's slot is its
index in that tuple. Null joins with nothing, and a call with a null argument produces no rows.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from pathlib import Path
from traceback import walk_tb
from typing import Any

from theseus.config.plugins import OPERATORS_DIRECTORY
from theseus.errors import TheseusError
from theseus.extraction import functions
from theseus.extraction.extractors import ExtractorError, normalize_value
from theseus.extraction.locality import Range
from theseus.extraction.predicates import Predicate
from theseus.extraction.spans import Row, Span
from theseus.extraction.xlog.rules import Blackbox, Goal, Rule
from theseus.extraction.xlog.syntax import Constant, Term
from theseus.extraction.xlog.tables import Table
from theseus.extraction.xlog.units import Unit
from theseus.formatting import format_count

Projection = Callable[[Row], Row]

_MAX_SCAN_ROWS = 2
"""Up to this many rows, a scan is faster than building a span index."""


def make_projection(slots: Sequence[int]) -> Projection:
    """Return a function that projects a row onto `slots`, always as a tuple."""
    if len(slots) > 1:
        return itemgetter(*slots)
    return itemgetter(slice(slots[0], slots[0] + 1) if slots else slice(0))


def _make_comparable_key(exact: Projection, comparable: Projection, row: Row) -> Row:
    return (*exact(row), *map(functions.to_comparable, comparable(row)))


@dataclass(frozen=True)
class SlotConstraints:
    """Pairs of slots whose values must be identical, or must compare equal because one is a constant."""

    identical_slots: tuple[tuple[int, int], ...]
    equal_slots: tuple[tuple[int, int], ...]

    def are_satisfied(self, binding: Row) -> bool:
        return all(
            binding[left] is not None and binding[left] == binding[right]
            for left, right in self.identical_slots
        ) and all(functions.EQUAL.function(binding[left], binding[right]) for left, right in self.equal_slots)


@dataclass(frozen=True)
class RangeLookup:
    """A later span condition that restricts a join to the rows near an already bound span."""

    column: int
    get_range: Callable[..., Range]
    arguments: Projection


@dataclass(frozen=True)
class Join:
    goal: Goal
    source: str | Unit
    inputs: Projection
    """For a unit, selects the region and the parameters, which are the first columns of its rows."""
    row_key: Callable[[Row], Hashable]
    binding_key: Callable[[Row], Row]
    constraints: SlotConstraints | None
    range_lookup: RangeLookup | None

    def process_bindings(self, bindings: Iterable[Row], table: Table) -> Iterator[Row]:
        get_rows, get_key = table.get_index(self.row_key).get, self.binding_key
        constraints, range_lookup, negated = self.constraints, self.range_lookup, self.goal.negated
        for binding in bindings:
            rows = get_rows(key := get_key(binding))
            if rows is None or None in key:
                if negated:
                    yield binding
                continue
            if range_lookup and len(rows) > _MAX_SCAN_ROWS:
                rows = _find_rows_in_range(table, rows, range_lookup, binding)
            joined = map(binding.__add__, rows)
            if not negated:
                yield from filter(constraints.are_satisfied, joined) if constraints else joined
            elif constraints and not any(map(constraints.are_satisfied, joined)):
                yield binding


def _find_rows_in_range(table: Table, rows: list[Row], range_lookup: RangeLookup, binding: Row) -> list[Row]:
    span, *extra_arguments = range_lookup.arguments(binding)
    if not isinstance(span, Span) or not all(
        isinstance(argument, int | float) for argument in extra_arguments
    ):
        # The condition itself reports the type error.
        return rows
    return table.find_rows_in_range(
        rows, range_lookup.column, span, *range_lookup.get_range(span, *extra_arguments)
    )


@dataclass(frozen=True)
class PredicateCall:
    goal: Goal
    predicate: Predicate
    inputs: Projection
    constraints: SlotConstraints | None
    is_generator: bool

    def process_bindings(self, bindings: Iterable[Row]) -> Iterator[Row]:
        function, negated = self.predicate.function, self.goal.negated
        is_condition, accepts_null = not (self.goal.outputs or self.is_generator), self.predicate.accepts_null
        for binding in bindings:
            arguments = self.inputs(binding)
            try:
                if None in arguments and not accepts_null:
                    matches = []
                elif is_condition:
                    matches = [binding] if function(*arguments) else []
                else:
                    matches = self._extend_binding(binding, function(*arguments))
            except Exception as error:
                raise self._make_error(error, arguments) from error
            if not negated:
                yield from matches
            elif not matches:
                yield binding

    def _extend_binding(self, binding: Row, result: Any) -> list[Row]:
        """Return `binding` extended with each value of `result` that satisfies the constraints."""
        width, matches = len(self.goal.outputs), []
        for item in result if self.is_generator else [result]:
            if item is None:
                continue
            parts = (item if isinstance(item, tuple) else (item,)) if width else ()
            if len(parts) != width:
                raise ExtractorError(
                    f"it returned {item!r:.60}, but the rule needs {format_count(width, 'value')}."
                )
            values = tuple([part if isinstance(part, Span) else normalize_value(part) for part in parts])
            if self.constraints is None or self.constraints.are_satisfied(binding + values):
                matches.append(binding + values)
        return matches

    def _make_error(self, error: Exception, arguments: Row) -> ExtractorError:
        cause = format_exception_cause(error)
        if self.predicate.requires_same_page and not all(
            isinstance(argument, Span) for argument in arguments[:2]
        ):
            cause = "it compares the offsets of two spans, but got a plain value. For text, use has_text."
        page_names = [argument.page.name for argument in arguments if isinstance(argument, Span)]
        page_suffix = f" on {page_names[0]}" if page_names else ""
        return ExtractorError(
            f'"{self.predicate.name}" (line {self.goal.location.line}) failed{page_suffix}: {cause}'
        )


def format_exception_cause(error: BaseException) -> str:
    """Format `error`, with the innermost traceback line that is in the workspace's operators directory."""
    if isinstance(error, TheseusError):
        return str(error)
    locations = [
        f" ({Path(frame.f_code.co_filename).name}:{line})"
        for frame, line in walk_tb(error.__traceback__)
        if Path(frame.f_code.co_filename).parent.name == OPERATORS_DIRECTORY
    ]
    return f"{type(error).__name__}: {error}{locations[-1] if locations else ''}"


@dataclass(frozen=True)
class Pipeline:
    relation: str
    constants: Row
    steps: tuple[Join | PredicateCall, ...]
    head: Projection


def build_pipeline(rule: Rule, units: Mapping[Goal, Unit], first_goal: Goal | None = None) -> Pipeline:
    """Compile `rule`, ordering conditions as early as possible and linked joins before cross products.

    `first_goal`, if given, becomes the first step.
    """
    terms = [*rule.head, *(term for goal in rule.body for term in goal.inputs + goal.outputs)]
    constants = list(dict.fromkeys(term for term in terms if isinstance(term, Constant)))
    builder = _PipelineBuilder({term: slot for slot, term in enumerate(constants)}, list(rule.body))
    steps: list[Join | PredicateCall] = []
    while builder.pending_goals:
        goal = first_goal if first_goal and not steps else builder.select_next_goal()
        steps.append(builder.build_step(goal, units))
    head = make_projection([builder.slots[term] for term in rule.head])
    return Pipeline(rule.relation, tuple(constant.value for constant in constants), tuple(steps), head)


class _PipelineBuilder:
    def __init__(self, slots: dict[Term, int], pending_goals: list[Goal]) -> None:
        self.slots = slots
        self.pending_goals = pending_goals
        self._width = len(slots)

    def select_next_goal(self) -> Goal:
        bound = self.slots.keys()

        def get_priority(goal: Goal) -> int:
            if isinstance(goal.callee, Predicate):
                # Defer a result that only the head uses until no later goal can drop the row.
                other_variables = (other.variables for other in self.pending_goals if other is not goal)
                return (
                    3
                    if goal.bound_variables - bound
                    and not any(goal.bound_variables & variables for variables in other_variables)
                    else 0
                )
            if goal.negated and isinstance(goal.callee, str):
                return 0
            return 1 if bound & goal.variables or any(self._iter_linking_conditions(goal.outputs)) else 2

        return min(
            (goal for goal in self.pending_goals if goal.required_variables <= bound), key=get_priority
        )

    def build_step(self, goal: Goal, units: Mapping[Goal, Unit]) -> Join | PredicateCall:
        """Remove `goal` from the pending goals, and return the step that evaluates it."""
        self.pending_goals.remove(goal)
        inputs = make_projection([self.slots[term] for term in goal.inputs])
        if isinstance(goal.callee, Predicate):
            constraints = self._bind_terms(goal, goal.outputs, len(goal.outputs), is_keyed=False)
            return PredicateCall(
                goal=goal,
                predicate=goal.callee,
                inputs=inputs,
                constraints=constraints,
                is_generator=goal.callee.is_generator,
            )
        source = units[goal] if isinstance(goal.callee, Blackbox) else goal.callee
        terms = goal.inputs + goal.outputs
        exact, comparable, range_lookup = self._choose_access_path(goal, terms)
        row_key, binding_key = (
            partial(
                _make_comparable_key,
                make_projection([pair[side] for pair in exact]),
                make_projection([pair[side] for pair in comparable]),
            )
            if comparable
            else make_projection([pair[side] for pair in exact])
            for side in (0, 1)
        )
        width = len(goal.inputs) + len(source.retained_outputs) if isinstance(source, Unit) else len(terms)
        return Join(
            goal=goal,
            source=source,
            inputs=inputs,
            row_key=row_key,
            binding_key=binding_key,
            constraints=self._bind_terms(goal, terms, width),
            range_lookup=range_lookup,
        )

    def _choose_access_path(
        self, goal: Goal, terms: Sequence[Term]
    ) -> tuple[list[tuple[int, int]], list[tuple[int, int]], RangeLookup | None]:
        """Return the (column, slot) pairs for exact and for comparable keys, and a range lookup or None."""
        exact, comparable, range_lookup = [], [], None
        for column, term in enumerate(terms):
            if isinstance(term, Constant):
                comparable += [(column, self.slots[term])] if term.value is not None else []
            elif term in self.slots:
                exact.append((column, self.slots[term]))
        for condition, predicate, unbound_term, bound_term in (
            () if goal.negated else self._iter_linking_conditions(terms)
        ):
            if predicate.get_search_range is None:
                comparable.append((terms.index(unbound_term), self.slots[bound_term]))
            elif range_lookup is None:
                arguments = make_projection(
                    [self.slots[term] for term in (bound_term, *condition.inputs[2:])]
                )
                range_lookup = RangeLookup(terms.index(unbound_term), predicate.get_search_range, arguments)
        return exact, comparable, range_lookup

    def _iter_linking_conditions(self, terms: Sequence[Term]) -> Iterator[tuple[Goal, Predicate, Term, Term]]:
        """Yield the pending conditions that link an unbound term in `terms` to a bound term."""
        for goal in self.pending_goals:
            callee = goal.callee
            if goal.negated or goal.outputs or not isinstance(callee, Predicate):
                continue
            if callee.get_search_range or callee is functions.EQUAL:
                first, second, *extra_arguments = goal.inputs
                for unbound_term, bound_term in ((first, second), (second, first)):
                    if (
                        unbound_term in terms
                        and unbound_term not in self.slots
                        and {bound_term, *extra_arguments} <= self.slots.keys()
                    ):
                        yield goal, callee, unbound_term, bound_term

    def _bind_terms(
        self, goal: Goal, terms: Sequence[Term], width: int, *, is_keyed: bool = True
    ) -> SlotConstraints | None:
        """Assign slots to the unbound `terms`, and return the constraints to check on each joined row."""
        slots, identical_slots, equal_slots = dict(self.slots), [], []
        for slot, term in enumerate(terms, self._width):
            if isinstance(term, Constant):
                equal_slots.append((slot, slots[term]))
            elif term not in slots:
                slots[term] = slot
            elif not is_keyed or term not in self.slots:
                identical_slots.append((slot, slots[term]))
        if not goal.negated:
            self.slots, self._width = slots, self._width + width
        return (
            SlotConstraints(tuple(identical_slots), tuple(equal_slots))
            if identical_slots or equal_slots
            else None
        )
