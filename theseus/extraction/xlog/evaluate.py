"""Semi-naive bottom-up evaluation. It runs no extractor, and requests mentions from its caller."""

from collections import defaultdict
from collections.abc import Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from theseus.extraction.extractors import ExtractorError, Mention
from theseus.extraction.predicates import Predicate
from theseus.extraction.spans import Row, Span, to_plain_value
from theseus.extraction.xlog.rules import Goal, Rule, build_dependency_graph
from theseus.extraction.xlog.steps import Pipeline, PredicateCall, build_pipeline
from theseus.extraction.xlog.tables import Table
from theseus.extraction.xlog.units import Unit

MAX_ROUNDS = 100_000
"""Bounds recursion through a user-defined function, the only source of unlimited new values."""

Tables = defaultdict[str | Unit, Table]


class ExtractionRequest(NamedTuple):
    """A request to apply `unit` to `regions`, each paired with the values of the unit's parameters."""

    unit: Unit
    regions: list[tuple[Span, Row]]


Evaluation = Generator[ExtractionRequest, Sequence[Sequence[Mention]]]
"""Receives the mentions of each requested region, with offsets relative to the region's start."""


@dataclass(frozen=True)
class Stratum:
    """The pipelines of a set of mutually recursive relations."""

    first_round: list[Pipeline]
    later_rounds: list[Pipeline]
    """Each starts with a join on a relation of this stratum, and reads only the previous round's rows."""
    may_diverge: bool


def stratify_rules(rules: Sequence[Rule], units: Mapping[Goal, Unit]) -> list[Stratum]:
    """Group `rules` into strata, ordered so that each follows those that it depends on."""
    dependencies = build_dependency_graph(rules)
    strata: dict[frozenset[str], list[Rule]] = {}
    for rule in rules:
        # Relations that depend on each other have the same closure; a later stratum has a larger one.
        strata.setdefault(frozenset({rule.relation, *dependencies[rule.relation]}), []).append(rule)
    return [_build_stratum(strata[closure], units) for closure in sorted(strata, key=len)]


def _build_stratum(rules: Sequence[Rule], units: Mapping[Goal, Unit]) -> Stratum:
    relations = {rule.relation for rule in rules}
    return Stratum(
        first_round=[build_pipeline(rule, units) for rule in rules],
        later_rounds=[
            build_pipeline(rule, units, goal)
            for rule in rules
            for goal in rule.body
            if goal.callee in relations
        ],
        may_diverge=any(
            goal.outputs and isinstance(goal.callee, Predicate) and not goal.callee.is_builtin
            for rule in rules
            for goal in rule.body
        ),
    )


def evaluate(strata: Iterable[Stratum], tables: Tables) -> Evaluation:
    """Add all derivable rows to `tables`, yielding an ExtractionRequest whenever a unit must run."""
    requested_inputs: defaultdict[Unit, set[Row]] = defaultdict(set)
    for stratum in strata:
        delta_tables: Tables | None = None
        round_count = 0
        while delta_tables is None or any(table.rows for table in delta_tables.values()):
            next_delta_tables: Tables = defaultdict(Table)
            for pipeline in stratum.first_round if delta_tables is None else stratum.later_rounds:
                rows = yield from _run_pipeline(pipeline, tables, delta_tables, requested_inputs)
                next_delta_tables[pipeline.relation].rows += tables[pipeline.relation].add(
                    rows, pipeline.relation.partition("#")[0]
                )
            delta_tables, round_count = next_delta_tables, round_count + 1
            if stratum.may_diverge and round_count > MAX_ROUNDS:
                name = stratum.first_round[0].relation
                raise ExtractorError(
                    f'"{name}" still grows after {MAX_ROUNDS:,} rounds. '
                    "Add a condition that bounds its values."
                )


def _run_pipeline(
    pipeline: Pipeline,
    tables: Tables,
    delta_tables: Tables | None,
    requested_inputs: defaultdict[Unit, set[Row]],
) -> Generator[ExtractionRequest, Sequence[Sequence[Mention]], Iterable[Row]]:
    """Run `pipeline` and return its head rows. With `delta_tables`, its first join reads only those."""
    bindings: Iterable[Row] = [pipeline.constants]
    for step in pipeline.steps:
        if isinstance(step, PredicateCall):
            bindings = step.process_bindings(bindings)
            continue
        if isinstance(unit := step.source, Unit):
            bindings, seen_inputs = list(bindings), requested_inputs[unit]
            distinct_inputs = dict.fromkeys(map(step.inputs, bindings))
            if inputs := [
                input_row
                for input_row in distinct_inputs
                if input_row not in seen_inputs and None not in input_row
            ]:
                seen_inputs.update(inputs)
                mentions = yield ExtractionRequest(unit, _build_regions(unit, inputs))
                _add_mentions(tables[unit].rows, inputs, mentions)
        reads_delta = delta_tables is not None and step is pipeline.steps[0]
        bindings = step.process_bindings(
            bindings, (delta_tables if delta_tables and reads_delta else tables)[step.source]
        )
    return map(pipeline.head, bindings)


def _build_regions(unit: Unit, inputs: Sequence[Row]) -> list[tuple[Span, Row]]:
    if non_spans := [input_row[0] for input_row in inputs if not isinstance(input_row[0], Span)]:
        raise ExtractorError(f"{unit} extracts from a page or a span, but was given {non_spans[0]!r:.40}.")
    return [
        (input_row[0], tuple(map(to_plain_value, input_row[1:])) if len(input_row) > 1 else ())
        for input_row in inputs
    ]


def _add_mentions(rows: list[Row], inputs: Sequence[Row], mentions: Sequence[Sequence[Mention]]) -> None:
    """Append a row to `rows` for each mention, converting its relative offsets to page spans."""
    for input_row, region_mentions in zip(inputs, mentions, strict=True):
        if not region_mentions:
            continue
        page, region_start = input_row[0].page, input_row[0].start
        for start, end, outputs in region_mentions:
            start += region_start
            if outputs is None:
                rows.append((*input_row, Span(page, start, region_start + end)))
            else:
                values = [
                    Span(page, start + output[0], start + output[1]) if type(output) is tuple else output
                    for output in outputs
                ]
                rows.append((*input_row, *values))
