"""Decides which rules run on one page at a time and which need the results of all pages.

A rule that joins across pages is split, so that its extractors still run per page, with reuse.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from theseus.extraction.predicates import Predicate
from theseus.extraction.xlog.provenance import UNKNOWN_ORIGINS, OriginAnalysis, get_span_inputs, is_page_bound
from theseus.extraction.xlog.rules import (
    DOCS,
    Blackbox,
    Goal,
    Rule,
    build_dependency_graph,
    get_variables,
    order_runnable_goals,
)
from theseus.extraction.xlog.syntax import Constant, Term, Variable


@dataclass(frozen=True)
class Placement:
    fixed: list[Rule]
    """The rules that do not depend on any page."""
    per_page: list[Rule]
    across_pages: list[Rule]
    exports: tuple[str, ...]
    """The relations that each page passes to the cross-page rules. Empty if per-page rows are final."""
    needs_text: bool
    """Whether the cross-page rules read page text outside the exported spans."""


def place_rules(rules: Sequence[Rule], flow: OriginAnalysis) -> Placement:
    """Partition `rules` into fixed, per-page and cross-page rules, splitting cross-page joins."""
    result = rules[-1].relation
    local_relations = {DOCS} | {
        relation for relation, sources in build_dependency_graph(rules).items() if DOCS in sources
    }
    fixed_relations = {rule.relation for rule in rules} - local_relations
    bodies = [
        _RuleBody(rule, flow, local_relations, fixed_relations)
        for rule in rules
        if rule.relation in local_relations
    ]
    while (
        cross_page_relations := {body.rule.relation for body in bodies if not body.is_local()}
        & local_relations
    ):
        local_relations -= cross_page_relations
    per_page, across_pages = [], []
    for index, body in enumerate(bodies):
        if body.rule.relation in local_relations:
            per_page.append(body.rule)
        else:
            *parts, join_rule = body.split_by_page(f"{body.rule.relation}#{index}")
            per_page += parts
            across_pages.append(join_rule)
    local_relations |= {rule.relation for rule in per_page}
    exports = {relation for rule in across_pages for relation in rule.reads} & local_relations
    # Rows without a span can repeat on other pages, so they are exported to be deduplicated.
    if result in local_relations and not any(map(is_page_bound, flow.columns[result])):
        exports.add(result)
    split_flow = OriginAnalysis([*rules, *per_page, *across_pages])
    return Placement(
        fixed=[rule for rule in rules if rule.relation in fixed_relations],
        per_page=per_page,
        across_pages=across_pages,
        exports=tuple(sorted(exports)),
        needs_text=any(_needs_text(rule, split_flow) for rule in across_pages),
    )


def _needs_text(rule: Rule, flow: OriginAnalysis) -> bool:
    origins = flow.infer_variable_origins(rule)
    for goal in rule.body:
        if isinstance(goal.callee, Blackbox):
            return True
        if isinstance(goal.callee, Predicate):
            kinds = {origin.kind for variable in get_variables(goal.inputs) for origin in origins[variable]}
            is_named_predicate = goal.callee.name.isidentifier()
            if (
                goal.callee.reads_page
                or (is_named_predicate and "doc" in kinds)
                or not goal.callee.is_builtin
            ):
                return True
    return False


class _RuleBody:
    """The goals of one rule, grouped by the page that they must hold on."""

    def __init__(
        self, rule: Rule, flow: OriginAnalysis, local_relations: set[str], fixed_relations: set[str]
    ) -> None:
        self.rule = rule
        self._local_relations = local_relations
        self._fixed_relations = fixed_relations
        self._span_variables = {
            variable
            for variable, origins in flow.infer_variable_origins(rule).items()
            if is_page_bound(origins or UNKNOWN_ORIGINS)
        }
        self._span_variables.update(
            *(get_variables(get_span_inputs(goal)) for goal in rule.body if not goal.negated)
        )

    def is_local(self) -> bool:
        groups = self._group_by_page()
        return len(groups) == 1 and all(self._holds_on_page(goal, groups[0][1]) for goal in self.rule.body)

    def split_by_page(self, name: str) -> list[Rule]:
        """Return one rule for each page that the body refers to, followed by the rule that joins them."""
        remaining_goals, parts, part_goals = list(self.rule.body), list[Rule](), list[Goal]()
        groups = self._group_by_page()
        for lookups, spans in groups:
            candidate_goals = [
                goal for goal in remaining_goals if goal in lookups or self._can_run_on_page(goal, spans)
            ]
            goals, bound = order_runnable_goals(candidate_goals)
            remaining_goals = [goal for goal in remaining_goals if goal not in goals]
            required_variables = get_variables(self.rule.head).union(
                *(goal.variables for goal in self.rule.body if goal not in goals)
            )
            head: tuple[Term, ...] = tuple(
                sorted(bound & required_variables, key=lambda variable: variable.name)
            )
            parts.append(
                Rule(f"{name}.{len(parts)}", head or (Constant(True),), tuple(goals), self.rule.location)
            )
            part_goals.append(Goal(parts[-1].relation, (), parts[-1].head, location=self.rule.location))
        return [*parts, replace(self.rule, body=(*part_goals, *remaining_goals))]

    def _group_by_page(self) -> list[tuple[list[Goal], set[Variable]]]:
        """Group the lookups of local relations that must hold on the same page, with their span variables."""
        groups: list[tuple[list[Goal], set[Variable]]] = []
        for goal in self.rule.body:
            if goal.negated:
                continue
            lookups = [goal] if goal.callee in self._local_relations else []
            if isinstance(goal.callee, Blackbox):
                spans = self._span_variables & get_variables((goal.inputs[0], *goal.outputs))
            elif lookups or get_span_inputs(goal):
                spans = self._span_variables & get_variables((*get_span_inputs(goal), *goal.outputs))
            else:
                continue
            for group in [group for group in groups if group[1] & spans]:
                groups.remove(group)
                lookups, spans = group[0] + lookups, group[1] | spans
            groups.append((lookups, spans))
        return [group for group in groups if group[0]]

    def _holds_on_page(self, goal: Goal, spans: set[Variable]) -> bool:
        if not isinstance(goal.callee, str) or goal.callee in self._fixed_relations:
            return True
        return goal.callee in self._local_relations and (not goal.negated or bool(goal.variables & spans))

    def _can_run_on_page(self, goal: Goal, spans: set[Variable]) -> bool:
        """Return whether `goal` can be evaluated on the page that the variables in `spans` belong to."""
        if isinstance(goal.callee, str) and not goal.negated:
            # Join a fixed relation early only if it supplies a parameter of an extractor on this page.
            return goal.callee in self._fixed_relations and any(
                isinstance(other.callee, Blackbox)
                and other.inputs[0] in spans
                and other.required_variables & goal.bound_variables
                for other in self.rule.body
            )
        return self._holds_on_page(goal, spans)
