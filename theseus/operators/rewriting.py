"""Predicate pushdown: evaluate a Select's condition ahead of a Join or a detail fetch.

The Select stays in the plan. Each conjunct that upstream rows can already evaluate is copied there, and
drops only rows that the Select would drop, so a rewrite never changes the results.
"""

import dataclasses
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from theseus.conditions import Condition, ConditionError
from theseus.conditions.patterns import PatternTimeoutError
from theseus.dataflow import Fork, Input, Iterate, Latest, Outcome, Plan, Port, Queue, Relation, operator
from theseus.dataflow.plan import Step
from theseus.dataflow.ports import iter_ports
from theseus.operators.field_inference import get_extracted_fields, infer_fields, is_built_in
from theseus.operators.select import Select


@operator(inline=True, effects=False)
class EarlySelect:
    """Drop the rows that fail one of `tests`. A row on which a test cannot be evaluated is kept."""

    rows: Input[Any]
    tests: tuple[str, ...]
    """The conjuncts. The name of this parameter is part of the stored hash of a custom plan."""
    given: Input[Mapping[str, Any]]

    @cached_property
    def conditions(self) -> list[Condition]:
        return [Condition(text) for text in self.tests]

    def fire(self, rows: Any, given: Mapping[str, Any]) -> Any:
        if not isinstance(rows, list | Relation):
            return rows
        try:
            return Relation(
                [row for row in rows if not isinstance(row, dict) or self._may_pass(row | dict(given))]
            )
        except PatternTimeoutError:
            return rows

    def _may_pass(self, row: dict[str, Any]) -> bool:
        try:
            return all(not conjunct.fields <= row.keys() or conjunct(row) for conjunct in self.conditions)
        except PatternTimeoutError:
            raise
        except ConditionError:
            return True


class PushdownTarget(NamedTuple):
    """A step input in front of which an EarlySelect can be inserted."""

    step: str
    parameter: str


def rewrite(plan: Plan) -> Plan:
    """Return a plan with the same results and less work, or `plan` itself if no condition can move."""
    return _rewrite_recursively(plan, {})


def _rewrite_recursively(plan: Plan, cache: dict[Plan, Plan]) -> Plan:
    if plan in cache:
        return cache[plan]
    early_selects: dict[PushdownTarget, list[tuple[Step, list[str]]]] = {}
    subplans: dict[str, Plan] = {}
    for step in plan.steps.values():
        if isinstance(step.operator, Fork):
            if (subplan := _rewrite_recursively(step.operator.plan, cache)) is not step.operator.plan:
                subplans[step.name] = subplan
        elif isinstance(step.operator, Select):
            for target, conjuncts in PredicatePushdown(plan, step).find_targets().items():
                early_selects.setdefault(target, []).append((step, conjuncts))
    cache[plan] = _rebuild_plan(plan, early_selects, subplans) if early_selects or subplans else plan
    return cache[plan]


class PredicatePushdown:
    """Follows one Select's input upstream, for as long as no other step consumes the same rows."""

    def __init__(self, plan: Plan, select: Step) -> None:
        self.plan, self.select = plan, select
        self.consumers: dict[str, list[tuple[Step | None, Port[Any]]]] = {}
        """By producer name: each consuming step and the port that it reads. None stands for a plan output."""
        for step in plan.steps.values():
            for _, port in step.reads:
                self.consumers.setdefault(port.step, []).append((step, port))
        for port in plan.outputs.values():
            self.consumers.setdefault(port.step, []).append((None, port))

    def find_targets(self) -> dict[PushdownTarget, list[str]]:
        """Return the conjuncts that can move, grouped by the furthest upstream target of each."""
        select = self.select.operator
        if not is_built_in(select, "Select") or self.has_error_consumer(self.select):
            return {}
        # Only the plan's inputs are guaranteed to be in scope upstream.
        if not isinstance(select.given, dict) or any(
            port.step in self.plan.steps for port in iter_ports(select.given)
        ):
            return {}
        conjuncts_by_target: dict[PushdownTarget, list[str]] = {}
        for conjunct in select.condition.split_conjuncts():
            fields = conjunct.fields - select.given.keys()
            # A field NAME_raw exists only where a value was unreadable, so its join side is unknown.
            if fields and not any(name.endswith("_raw") for name in fields):
                targets = list(
                    self.iter_upstream_targets(select.rows, fields, self.is_only_gathered(self.select))
                )
                if targets:
                    conjuncts_by_target.setdefault(targets[-1], []).append(conjunct.text)
        return conjuncts_by_target

    def iter_upstream_targets(
        self, port: Any, fields: frozenset[str], is_gathered: bool
    ) -> Iterator[PushdownTarget]:
        """Yield the targets upstream of `port` for a conjunct on `fields`, nearest first.

        `is_gathered` means that downstream steps depend only on the rows, not on the number of tokens.
        """
        while (step := self.get_exclusive_producer(port)) is not None:
            source = step.operator
            if is_built_in(source, "Join"):
                if (side := self.choose_join_side(source, fields)) is None:
                    return
                yield PushdownTarget(step.name, side)
                port, is_gathered = getattr(source, side), False
            elif isinstance(source, Queue) and source.size is None:
                port, is_gathered = source.stream, True
            elif isinstance(source, Select) or (is_built_in(source, "Sort") and source.limit is None):
                port = source.rows
            else:
                if is_gathered and (iterate_step := self.find_skippable_iterate(step, fields)):
                    yield PushdownTarget(iterate_step.name, "rows")
                return

    def get_exclusive_producer(self, port: Any) -> Step | None:
        """Return the step that produces `port`, or None if any of its outputs has another consumer."""
        if not isinstance(port, Port) or port != Port(port.step) or len(self.consumers[port.step]) > 1:
            return None
        return self.plan.steps.get(port.step)

    def choose_join_side(self, join: Any, fields: frozenset[str]) -> str | None:
        """Return the input of `join` that `fields` come from, or None if unknown or unsafe to filter."""
        if any(name.startswith(join.prefix) for name in fields):
            return None
        # A joined row keeps every field of its left row, and EarlySelect passes rows that lack one.
        left, right = infer_fields(self.plan, join.rows), infer_fields(self.plan, join.to)
        if left is not None and left.isdisjoint(fields) and not join.keep_unmatched:
            return "to"
        if fields <= (left or set()) or (
            left is None and right is not None and right.isdisjoint(fields - join.shared_key_fields)
        ):
            return "rows"
        return None

    def find_skippable_iterate(self, step: Step, fields: frozenset[str]) -> Step | None:
        """Return the Iterate whose rows `step` extends, if all firings for a row can be skipped."""
        extracted_fields = (
            get_extracted_fields(step.operator) if is_built_in(step.operator, "Extract") else None
        )
        if extracted_fields is None or extracted_fields & fields:
            return None
        row = step.operator.extend
        iterate_step = (
            self.plan.steps.get(row.step) if isinstance(row, Port) and row == Port(row.step) else None
        )
        if iterate_step is None or not isinstance(iterate_step.operator, Iterate):
            return None
        visited, pending = {step.name}, [iterate_step.name]
        while pending:
            for consumer, port in self.consumers.get(pending.pop(), []):
                if consumer is None or port.outcome is Outcome.ERROR or not _is_skippable(consumer):
                    return None
                if consumer.name not in visited:
                    visited.add(consumer.name)
                    pending.append(consumer.name)
        return iterate_step

    def has_error_consumer(self, step: Step) -> bool:
        return any(port.outcome is Outcome.ERROR for _, port in self.consumers.get(step.name, []))

    def is_only_gathered(self, step: Step) -> bool:
        """Return whether the consumers of `step` treat an empty relation and no token alike."""
        return all(
            port == Port(step.name)
            and (
                consumer is None
                or (isinstance(consumer.operator, Queue) and consumer.operator.stream == port)
            )
            for consumer, port in self.consumers.get(step.name, [])
        )


def _is_skippable(step: Step) -> bool:
    """Return whether the firings of `step` for one row have no side effects and affect no other row."""
    return not step.declaration.effects and not isinstance(step.operator, Queue | Latest)


def _rebuild_plan(
    plan: Plan,
    early_selects: Mapping[PushdownTarget, list[tuple[Step, list[str]]]],
    subplans: Mapping[str, Plan],
) -> Plan:
    new_plan = Plan(plan.name)
    new_plan.redact = plan.redact
    for name, plan_input in plan.inputs.items():
        new_plan.input(name, plan_input.type, default=plan_input.default)
    for step in plan.steps.values():
        replacements: dict[str, Any] = {"plan": subplans[step.name]} if step.name in subplans else {}
        for parameter in step.declaration.parameters:
            for select, conjuncts in early_selects.get(PushdownTarget(step.name, parameter), []):
                name = f"{select.name}-early"
                while name in plan.steps or name in plan.inputs or name in new_plan.steps:
                    name += "_"
                rows = replacements.get(parameter, getattr(step.operator, parameter))
                replacements[parameter] = new_plan.step(
                    name, EarlySelect(rows, tuple(conjuncts), select.operator.given)
                )
        new_operator = dataclasses.replace(step.operator, **replacements) if replacements else step.operator
        new_plan.step(
            step.name,
            new_operator,
            after=step.after,
            concurrency=step.concurrency,
            time_limit=step.time_limit,
        )
    for name, port in plan.outputs.items():
        new_plan.output(name, port)
    new_plan.validate()
    return new_plan
