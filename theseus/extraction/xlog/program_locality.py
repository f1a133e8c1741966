"""Derives the scope and context of a whole program, to treat it as one blackbox as Cyclex does."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, islice
from math import ceil

from theseus.extraction import functions
from theseus.extraction.locality import BoundedLocality
from theseus.extraction.predicates import Predicate
from theseus.extraction.xlog.rules import DOCS, Blackbox, Goal, Rule, build_dependency_graph, get_variables
from theseus.extraction.xlog.syntax import Constant, Term, Variable

MAX_UNFOLDINGS = 32
HULL = "#hull"


def merge_into_blackbox(rules: Sequence[Rule]) -> tuple[list[Rule], BoundedLocality] | None:
    """Return rules whose rows start with the hull of their mentions, and the locality of that hull.

    Returns None if the hull is unbounded: with recursion, a negated relation, an unbounded or non-local
    extractor on the page, or mentions that are joined at any distance.
    """
    dependencies = build_dependency_graph(rules)
    has_negated_relation = any(
        goal.negated and not isinstance(goal.callee, Predicate) for rule in rules for goal in rule.body
    )
    if has_negated_relation or any(relation in sources for relation, sources in dependencies.items()):
        return None
    suffix_counter = count()
    result_rules = [rule for rule in rules if rule.relation == rules[-1].relation]
    unfolded = list(
        islice(
            (
                unfolded_rule
                for rule in result_rules
                for unfolded_rule in _unfold_rule(rule, rules, suffix_counter)
            ),
            MAX_UNFOLDINGS + 1,
        )
    )
    bounded_rules = [result for rule in unfolded if (result := _add_hull(rule))]
    if not bounded_rules or len(bounded_rules) < len(unfolded) or len(unfolded) > MAX_UNFOLDINGS:
        return None
    scope, context = (
        max(getattr(locality, name) for _, locality in bounded_rules) for name in ("scope", "context")
    )
    return [rule for rule, _ in bounded_rules], BoundedLocality(scope, context)


def _unfold_rule(rule: Rule, rules: Sequence[Rule], suffix_counter: Iterator[int]) -> Iterator[Rule]:
    """Yield the variants of `rule` in which each relation is replaced by the body of one of its rules."""
    goal = next((goal for goal in rule.body if isinstance(goal.callee, str) and goal.callee != DOCS), None)
    if goal is None or len(rule.body) > 100:
        yield rule
        return
    for definition in (candidate for candidate in rules if candidate.relation == goal.callee):
        if len(get_variables(definition.head)) < len(definition.head) or len(
            get_variables(goal.outputs)
        ) < len(goal.outputs):
            # Constants and repeated variables would need unification, so `_add_hull` rejects this rule.
            yield rule
            return
        suffix = f"#{next(suffix_counter)}"
        substitution: dict[Term, Term] = {
            variable: Variable(variable.name + suffix)
            for body_goal in definition.body
            for variable in body_goal.variables
        }
        substitution |= dict(zip(definition.head, goal.outputs, strict=True))
        body = [
            replace(
                body_goal,
                inputs=tuple(substitution.get(term, term) for term in body_goal.inputs),
                outputs=tuple(substitution.get(term, term) for term in body_goal.outputs),
            )
            for body_goal in definition.body
        ]
        index = rule.body.index(goal)
        yield from _unfold_rule(
            replace(rule, body=(*rule.body[:index], *body, *rule.body[index + 1 :])), rules, suffix_counter
        )


def _add_hull(rule: Rule) -> tuple[Rule, BoundedLocality] | None:
    """Return `rule` with the hull prepended to its head, and the hull's locality. None if unbounded."""
    page_variables = {goal.outputs[0] for goal in rule.body if goal.callee == DOCS}
    if len(page_variables) != 1 or set(rule.reads) != {DOCS}:
        return None
    roots, root_by_term = list[Goal](), dict[Term, Goal]()
    for goal in rule.body:
        if isinstance(goal.callee, Predicate) and not goal.callee.is_builtin:
            return None
        if isinstance(goal.callee, Blackbox) and goal.inputs[0] in page_variables and len(goal.inputs) == 1:
            roots.append(goal)
        elif goal.callee != DOCS and goal.variables & page_variables:
            return None
    localities = [root_locality for goal in roots if (root_locality := _get_bounded_locality(goal))]
    if not roots or len(localities) < len(roots):
        return None
    for goal in rule.body:
        if isinstance(goal.callee, Blackbox) and (
            root := goal if goal in roots else root_by_term.get(goal.inputs[0])
        ):
            root_by_term.update(dict.fromkeys(goal.outputs, root))
    max_gap = _compute_max_gap(rule, roots, root_by_term)
    if max_gap is None:
        return None
    hull = Variable(HULL)
    cover_goal = Goal(functions.COVER_ALL, tuple(term for goal in roots for term in goal.outputs), (hull,))
    locality = BoundedLocality(
        sum(root_locality.scope for root_locality in localities) + max_gap,
        max(root_locality.context for root_locality in localities),
    )
    return replace(rule, head=(hull, *rule.head), body=(*rule.body, cover_goal)), locality


def _get_bounded_locality(goal: Goal) -> BoundedLocality | None:
    """Return the locality of the extractor that `goal` calls, or None if it cannot bound a hull."""
    extractor = goal.callee.extractor if isinstance(goal.callee, Blackbox) else None
    if extractor is None or extractor.find_candidates or not isinstance(extractor.locality, BoundedLocality):
        return None
    # The hull must cover the whole mention, so the rule has to bind every output.
    binds_all_outputs = (
        len(get_variables(goal.outputs)) == len(extractor.outputs or goal.outputs) == len(goal.outputs)
    )
    return extractor.locality if binds_all_outputs else None


def _compute_max_gap(rule: Rule, roots: Sequence[Goal], root_by_term: dict[Term, Goal]) -> int | None:
    """Return the maximum total distance between the mentions of `roots`, or None if it is unbounded."""
    groups, total = [{root} for root in roots], 0
    for goal in rule.body:
        if goal.negated or not (isinstance(goal.callee, Predicate) and goal.callee.get_max_gap):
            continue
        limits = [term.value for term in goal.inputs[2:] if isinstance(term, Constant)]
        linked_groups = [
            group for group in groups if group & {root_by_term.get(term) for term in goal.inputs[:2]}
        ]
        if len(linked_groups) == 2 and len(limits) == len(goal.inputs) - 2:
            groups = [group for group in groups if group not in linked_groups] + [
                linked_groups[0] | linked_groups[1]
            ]
            total += max(0, ceil(goal.callee.get_max_gap(*limits)))
    return total if len(groups) == 1 else None
