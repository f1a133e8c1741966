"""IE units, the level at which results are reused: a blackbox with its selections and projections."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from theseus.extraction import functions
from theseus.extraction.extractors import Extractor, ExtractorError, Mention
from theseus.extraction.fingerprints import compute_fingerprint
from theseus.extraction.predicates import Predicate
from theseus.extraction.xlog.provenance import PAGE, OriginAnalysis, Origins
from theseus.extraction.xlog.rules import Blackbox, Goal, Rule, get_variables
from theseus.extraction.xlog.syntax import Constant, Variable


class Selection(NamedTuple):
    predicate: Predicate
    arguments: tuple[int | Constant, ...]
    """Output indexes and constants."""
    negated: bool

    def is_satisfied(self, values: Sequence[Any]) -> bool:
        arguments = [
            values[argument] if isinstance(argument, int) else argument.value for argument in self.arguments
        ]
        return (None not in arguments and bool(self.predicate.function(*arguments))) != self.negated

    def __str__(self) -> str:
        formatted_arguments = (
            f"${argument + 1}" if isinstance(argument, int) else repr(argument.value)
            for argument in self.arguments
        )
        return f"{'not ' * self.negated}{self.predicate.name}({', '.join(formatted_arguments)})"


@dataclass(eq=False)
class Unit:
    blackbox: Blackbox
    origins: Origins
    """The origins of its input regions."""
    retained_outputs: tuple[bool, ...]
    """For each output, whether any rule uses it."""
    selections: tuple[Selection, ...]
    line: int
    parents: list[Unit] = field(default_factory=list, repr=False)
    """The units that it extracts from."""

    def __str__(self) -> str:
        return f'"{self.blackbox.name}" (line {self.line})'

    @cached_property
    def key(self) -> str:
        """A digest that is stable across program edits that do not affect this unit."""
        selections = [(selection.predicate.fingerprint, str(selection)) for selection in self.selections]
        return compute_fingerprint(
            self.blackbox.key, sorted(self.origins), self.retained_outputs, selections
        )[:16]

    @property
    def reads_page(self) -> bool:
        return self.origins == PAGE

    def filter_mentions(self, extractor: Extractor, text: str, mentions: list[Mention]) -> list[Mention]:
        """Return `mentions`, which `extractor` found in `text`, after the selections and projections."""
        is_retained, narrowed = self.retained_outputs, []
        for start, end, outputs in mentions:
            output_count = 1 if outputs is None else len(outputs)
            if output_count != len(is_retained) and (
                extractor.outputs is None or output_count < len(is_retained)
            ):
                raise ExtractorError(
                    f"it yields {output_count} outputs where {len(is_retained)} are used. "
                    "Give the rule a variable for each, or name them with @extractor(outputs=...)."
                )
            if self.selections:
                values = [
                    text[start + output[0] : start + output[1]] if isinstance(output, tuple) else output
                    for output in outputs or [(0, end - start)]
                ]
                if not all(selection.is_satisfied(values) for selection in self.selections):
                    continue
            if outputs is not None and (output_count > len(is_retained) or not all(is_retained)):
                outputs = tuple(
                    output if retain else None for output, retain in zip(outputs, is_retained, strict=False)
                )
            narrowed.append((start, end, outputs))
        return narrowed


def find_units(rules: Sequence[Rule], flow: OriginAnalysis) -> dict[Goal, Unit]:
    """Return the unit of each IE goal. Goals with the same blackbox and input origins share a unit."""
    groups: dict[tuple[str, Origins, int], list[tuple[Rule, Goal]]] = {}
    for rule in rules:
        variable_origins = flow.infer_variable_origins(rule)
        for goal in rule.body:
            if isinstance(goal.callee, Blackbox) and isinstance(region := goal.inputs[0], Variable):
                extractor = goal.callee.extractor
                output_count = 0 if extractor and extractor.outputs else len(goal.outputs)
                groups.setdefault((goal.callee.key, variable_origins[region], output_count), []).append(
                    (rule, goal)
                )
    units = {}
    for (_, origins, _), uses in groups.items():
        rule, goal = uses[0]
        assert isinstance(goal.callee, Blackbox)
        selections = _find_selections(rule, goal, goal.callee) if len(uses) == 1 else ()
        unit = Unit(
            blackbox=goal.callee,
            origins=origins,
            retained_outputs=_find_retained_outputs(uses),
            selections=selections,
            line=goal.location.line,
        )
        units.update({goal: unit for _, goal in uses})
    distinct_units = list(dict.fromkeys(units.values()))
    for unit in distinct_units:
        source_keys = {origin.blackbox for origin in unit.origins}
        unit.parents = [
            other for other in distinct_units if other.blackbox.key in source_keys and other is not unit
        ]
    return units


def _find_retained_outputs(uses: Sequence[tuple[Rule, Goal]]) -> tuple[bool, ...]:
    """Return, for each output, whether any of the goals in `uses` needs its value."""
    is_retained = [False] * max(len(goal.outputs) for _, goal in uses)
    for rule, goal in uses:
        occurrences = Counter(
            [*rule.head, *(term for body_goal in rule.body for term in body_goal.inputs + body_goal.outputs)]
        )
        for index, term in enumerate(goal.outputs):
            is_retained[index] |= isinstance(term, Constant) or occurrences[term] > 1
    return tuple(is_retained)


def _find_selections(rule: Rule, goal: Goal, blackbox: Blackbox) -> tuple[Selection, ...]:
    """Return the conditions of `rule` that test only the output text of `goal`. The rule retains them."""
    # A candidate that is dropped early could no longer displace those that it overlaps.
    if goal.negated or blackbox.extractor is None or blackbox.extractor.find_candidates:
        return ()
    selections = [
        Selection(functions.EQUAL, (index, term), False)
        for index, term in enumerate(goal.outputs)
        if isinstance(term, Constant) and term.value is not None
    ]
    for condition in rule.body:
        callee = condition.callee
        if not isinstance(callee, Predicate) or not callee.is_textual:
            continue
        if (
            condition.variables
            and not condition.outputs
            and condition.variables <= get_variables(goal.outputs)
        ):
            arguments = [
                argument if isinstance(argument, Constant) else goal.outputs.index(argument)
                for argument in condition.inputs
            ]
            selections.append(Selection(callee, tuple(arguments), condition.negated))
    return tuple(selections)
