"""A compiled xlog program."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from theseus.extraction.extractors import Extractor
from theseus.extraction.fingerprints import compute_fingerprint
from theseus.extraction.spans import DocumentSpan, TextDocument
from theseus.extraction.xlog.anchor import find_anchor
from theseus.extraction.xlog.evaluate import Evaluation, Stratum, Tables, evaluate, stratify_rules
from theseus.extraction.xlog.placement import Placement, place_rules
from theseus.extraction.xlog.provenance import OriginAnalysis, Origins
from theseus.extraction.xlog.resolve import Callee
from theseus.extraction.xlog.rules import DOCS, Goal, Rule
from theseus.extraction.xlog.syntax import Term, Variable
from theseus.extraction.xlog.tables import Table
from theseus.extraction.xlog.units import Unit, find_units


@dataclass(frozen=True, eq=False)
class Program:
    """A compiled xlog program. Create one with `load_program` or `parse_program`."""

    rules: Sequence[Rule]
    path: Path
    """The source file. It also identifies the program's reuse state, and need not exist."""
    root: Path
    """The workspace directory, whose `.theseus/` contains the reuse state."""
    workspace_callees: Mapping[str, Callee] = field(default_factory=dict)
    """The extractors and predicates in `operators/`, which each worker process loads itself."""

    @property
    def result_relation(self) -> str:
        return self.rules[-1].relation

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The variable names in the last rule's head. For a constant, an earlier rule's name is used."""
        names: list[str] = []
        heads = [rule.head for rule in reversed(self.rules) if rule.relation == self.result_relation]
        for number, terms in enumerate(zip(*heads, strict=True), 1):
            candidates = [term.name for term in terms if isinstance(term, Variable) and "#" not in term.name]
            names.append(candidates[0] if candidates and candidates[0] not in names else f"column_{number}")
        return tuple(names)

    @cached_property
    def origins(self) -> dict[str, Origins]:
        """The provenance of each result column."""
        return dict(zip(self.columns, OriginAnalysis(self.rules).columns[self.result_relation], strict=True))

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the rules, and of the code and arguments of everything that they call."""
        return compute_fingerprint([_describe_rule(rule) for rule in self.rules])

    def compute_rows_key(self, nonlocal_blackboxes: Iterable[str]) -> str:
        """Return the key of stored rows, which are valid while it is unchanged."""
        return compute_fingerprint(self.fingerprint, sorted(nonlocal_blackboxes))

    @cached_property
    def placement(self) -> Placement:
        return place_rules(self.rules, OriginAnalysis(self.rules))

    @cached_property
    def per_page(self) -> ProgramStage:
        return self._build_stage(self.placement.per_page)

    @cached_property
    def across_pages(self) -> ProgramStage:
        return self._build_stage(self.placement.across_pages)

    @property
    def units(self) -> list[Unit]:
        """The IE units of the per-page stage, in evaluation order. Only these reuse regions."""
        return self.per_page.units

    @cached_property
    def downstream_unit_keys(self) -> frozenset[str]:
        """The keys of the units whose input is mentions instead of the page."""
        return frozenset(unit.key for unit in self.units if not unit.reads_page)

    @cached_property
    def anchor(self) -> Unit | None:
        return find_anchor(self.placement, self.result_relation, self.per_page.units_by_goal)

    @property
    def extractors(self) -> list[Extractor]:
        return [unit.blackbox.extractor for unit in self.units if unit.blackbox.extractor]

    def create_tables(self) -> Tables:
        """Return new tables that contain the relations which do not depend on any page."""
        return defaultdict(Table, self._facts)

    def start_evaluation(self, page: TextDocument) -> tuple[Evaluation, Tables]:
        """Return an evaluation of the per-page rules on `page`, and the tables that it fills."""
        tables = self.create_tables()
        tables[DOCS] = Table([(DocumentSpan(page, 0, len(page.text)),)])
        return evaluate(self.per_page.strata, tables), tables

    @cached_property
    def _facts(self) -> Tables:
        tables: Tables = defaultdict(Table)
        # Facts contain no spans, so the evaluation finishes without an extraction request.
        next(evaluate(self._build_stage(self.placement.fixed).strata, tables), None)
        return tables

    def _build_stage(self, rules: Sequence[Rule]) -> ProgramStage:
        placement = self.placement
        flow = OriginAnalysis([*placement.fixed, *placement.per_page, *placement.across_pages])
        units_by_goal = find_units(rules, flow)
        strata = stratify_rules(rules, units_by_goal)
        pipelines = [pipeline for stratum in strata for pipeline in stratum.first_round]
        goals = [step.goal for pipeline in pipelines for step in pipeline.steps]
        units = dict.fromkeys(units_by_goal[goal] for goal in goals if goal in units_by_goal)
        return ProgramStage(strata, list(units), units_by_goal)


@dataclass(frozen=True)
class ProgramStage:
    """Rules that are evaluated together: on each page, or once across all pages."""

    strata: list[Stratum]
    units: list[Unit]
    units_by_goal: Mapping[Goal, Unit]


def _describe_rule(rule: Rule) -> object:
    body = [(goal.identity, goal.negated, _describe_terms(goal.inputs + goal.outputs)) for goal in rule.body]
    return rule.relation, _describe_terms(rule.head), body


def _describe_terms(terms: Sequence[Term]) -> list[object]:
    return [
        ("_" if term.is_anonymous else term.name,) if isinstance(term, Variable) else term.value
        for term in terms
    ]
