"""An agent's plan and hashes, which all its checks share."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from theseus.changes.rules import ChangeRules
from theseus.changes.state import ConfigHashes
from theseus.dataflow import Fork, Plan, Port
from theseus.dataflow.declaration import find_unresolved_settings
from theseus.dataflow.plan import Step
from theseus.documents import Wrapper
from theseus.documents.limits import DEFAULT_LIMITS, ResourceLimits
from theseus.fetch import Request
from theseus.operators.changes import Changes
from theseus.operators.retrieve import Retrieve, RetrieveIfChanged

COMPARISON_OUTPUT = "changes.comparison"
"""The output that carries the result of the Changes step to the commit."""


@dataclass(frozen=True, eq=False, kw_only=True)
class CompiledAgent:
    plan: Plan
    """As `theseus plan` draws it."""
    config_hashes: ConfigHashes
    settings_hash: int
    """A hash of every setting whose edit makes an unchanged page worth parsing again."""
    inputs: Mapping[str, object] = field(default_factory=dict)
    configured_urls: frozenset[str] = frozenset()
    """The URLs among the plan's constants and `inputs`."""
    user_step_names: frozenset[str] = frozenset()
    """The steps whose names the user chose, which error messages cite."""
    limits: ResourceLimits = DEFAULT_LIMITS
    follows_links: bool = True
    changes_overrides: Mapping[str, Any] = field(default_factory=dict)
    """Settings of the Changes step that the agent file replaces."""
    wrapper: Wrapper | None = None
    """How the start page is read, for previews and diffs."""
    field_names: tuple[str, ...] | None = None
    """The fields of the records, if the settings determine them."""

    def bind_start_request(self, request: Request) -> dict[str, object]:
        """Return the plan's inputs for one check. An input that `inputs` lacks receives `request`."""
        return {name: self.inputs.get(name, request) for name in self.plan.inputs}

    @cached_property
    def rules(self) -> ChangeRules | None:
        """The settings of the Changes step, if there is one and they are constants."""
        step = find_changes_step(self.plan)
        return None if step is None or find_unresolved_settings(step.operator) else step.operator.rules

    @cached_property
    def has_blocking_steps(self) -> bool:
        return _has_blocking_steps(self.plan)

    @cached_property
    def ends_if_unchanged(self) -> bool:
        """One page alone decides the result, so a check ends as soon as that page proves unchanged."""
        return find_deciding_step(self.plan) is not None

    @cached_property
    def check_plan(self) -> Plan:
        """`plan` as a check runs it: with COMPARISON_OUTPUT, and ending early where that is safe."""
        plan, deciding_step = Plan(self.plan.name), find_deciding_step(self.plan)
        plan.redact = self.plan.redact
        for name, plan_input in self.plan.inputs.items():
            plan.input(name, plan_input.type, default=plan_input.default)
        for step in self.plan.steps.values():
            operator: Any = step.operator
            if step is deciding_step:
                operator = RetrieveIfChanged(operator.request, operator.wrapper)
            elif isinstance(operator, Changes) and self.changes_overrides:
                operator = replace(operator, **self.changes_overrides)
            plan.step(
                step.name,
                operator,
                after=step.after,
                concurrency=step.concurrency,
                time_limit=step.time_limit,
            )
        for name, port in self.plan.outputs.items():
            plan.output(name, port)
        if changes_step := find_changes_step(self.plan):
            plan.output(COMPARISON_OUTPUT, Port[Any](changes_step.name)["comparison"])
        return plan


def find_changes_step(plan: Plan) -> Step | None:
    return next((step for step in plan.steps.values() if isinstance(step.operator, Changes)), None)


def find_deciding_step(plan: Plan) -> Step | None:
    """Return the Retrieve step whose page alone decides the result of `plan`, if there is one.

    It reads a fixed request, its records reach Changes directly or through an extraction program, and no
    other step has an effect.
    """
    changes = find_changes_step(plan)
    if changes is None or find_unresolved_settings(changes.operator):
        return None
    if any(step.declaration.effects for step in plan.steps.values() if step is not changes):
        return None
    step = _get_producer(plan, changes.operator.records)
    if step and step.declaration.name == "ExtractRows":
        step = _get_producer(plan, step.operator.listing)
    if step is None or type(step.operator) is not Retrieve or not isinstance(step.operator.wrapper, Wrapper):
        return None
    return step if all(port.step in plan.inputs for _, port in step.reads) else None


def _get_producer(plan: Plan, port: object) -> Step | None:
    """Return the step whose whole true result `port` is."""
    return plan.steps.get(port.step) if isinstance(port, Port) and port == Port(port.step) else None


def _has_blocking_steps(plan: Plan) -> bool:
    return any(
        _has_blocking_steps(step.operator.plan)
        if isinstance(step.operator, Fork)
        else not (step.declaration.inline or step.declaration.is_async)
        for step in plan.steps.values()
    )
