"""Infers the kind of value that each variable and column can hold, and the extractor that produces it."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from theseus.extraction import functions
from theseus.extraction.predicates import Predicate
from theseus.extraction.xlog.rules import DOCS, Blackbox, Goal, Rule
from theseus.extraction.xlog.syntax import Term, Variable


class Origin(NamedTuple):
    """A kind of value, and the key of the blackbox that produces it. Its repr is part of `Unit.key`."""

    kind: Literal["doc", "span", "score", "any"]
    blackbox: str = ""


Origins = frozenset[Origin]
PAGE = frozenset({Origin("doc")})
UNKNOWN_ORIGINS = frozenset({Origin("any")})


def is_page_bound(origins: Origins) -> bool:
    """Return whether every value with these `origins` is a page or a span."""
    return all(origin.kind in ("doc", "span") for origin in origins)


class OriginAnalysis:
    """The origins of every column of every relation."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self.columns = {rule.relation: [Origins()] * len(rule.head) for rule in rules} | {DOCS: [PAGE]}
        rules_by_input: dict[str, list[Rule]] = {}
        for rule in rules:
            for relation in rule.reads:
                rules_by_input.setdefault(relation, []).append(rule)
        worklist = dict.fromkeys(rules)
        while worklist:
            rule = next(iter(worklist))
            del worklist[rule]
            variable_origins, old_columns = self.infer_variable_origins(rule), self.columns[rule.relation]
            new_columns = [
                origins | _get_term_origins(term, variable_origins)
                for origins, term in zip(old_columns, rule.head, strict=True)
            ]
            if new_columns != old_columns:
                self.columns[rule.relation] = new_columns
                worklist.update(dict.fromkeys(rules_by_input.get(rule.relation, ())))

    def infer_variable_origins(self, rule: Rule) -> dict[Variable, Origins]:
        variable_origins: dict[Variable, Origins] = {}
        for goal in rule.body:
            if goal.negated:
                continue
            for term, origins in zip(
                goal.outputs, self._iter_output_origins(goal, variable_origins), strict=False
            ):
                # Every occurrence constrains the variable, so keep the most specific one.
                if isinstance(term, Variable) and not is_page_bound(
                    variable_origins.get(term, UNKNOWN_ORIGINS)
                ):
                    variable_origins[term] = origins
        return variable_origins

    def _iter_output_origins(
        self, goal: Goal, variable_origins: dict[Variable, Origins]
    ) -> Iterator[Origins]:
        callee = goal.callee
        for index in range(len(goal.outputs)):
            if isinstance(callee, str):
                yield self.columns[callee][index]
            elif isinstance(callee, Blackbox):
                yield frozenset({_get_output_origin(callee, index)})
            elif callee is functions.ASSIGN:
                yield _get_term_origins(goal.inputs[0], variable_origins)
            else:
                yield (
                    frozenset({Origin("span")})
                    if callee in (functions.cover, functions.COVER_ALL)
                    else UNKNOWN_ORIGINS
                )


def _get_term_origins(term: Term, variable_origins: dict[Variable, Origins]) -> Origins:
    return variable_origins.get(term, UNKNOWN_ORIGINS) if isinstance(term, Variable) else UNKNOWN_ORIGINS


def _get_output_origin(blackbox: Blackbox, index: int) -> Origin:
    extractor = blackbox.extractor
    if index < (extractor.span_output_count if extractor else 1):
        return Origin("span", blackbox.key)
    is_score = extractor and extractor.outputs and extractor.outputs[index] == "score"
    return Origin("score" if is_score else "any", blackbox.key)


def get_span_inputs(goal: Goal) -> Sequence[Term]:
    """Return the inputs of `goal` that must be spans for it to hold."""
    if isinstance(goal.callee, Blackbox):
        return goal.inputs[:1]
    return goal.inputs[:2] if isinstance(goal.callee, Predicate) and goal.callee.requires_same_page else ()
