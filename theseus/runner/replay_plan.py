"""The part of an agent's plan that computes its records, for a run over stored pages."""

from functools import lru_cache
from typing import Any

from theseus.agents.compiled_agent import COMPARISON_OUTPUT, CompiledAgent, find_changes_step
from theseus.dataflow import Fork, Null, Outcome, Plan, Port, Queue
from theseus.dataflow.plan import Step
from theseus.operators.database import DbRetrieve
from theseus.operators.find import Find
from theseus.operators.print import Print


@lru_cache(maxsize=256)
def build_replay_plan(compiled: CompiledAgent) -> Plan | None:
    """Return the Changes step with its ancestors, or None if they cannot be run again without effect."""
    source, steps = compiled.plan, _list_record_steps(compiled.plan)
    if any(_reads_other_data(step) or _has_external_effects(step) for step in steps):
        return None
    plan, names = Plan(source.name), {step.name for step in steps}
    for name, plan_input in source.inputs.items():
        plan.input(name, plan_input.type, default=plan_input.default)
    for step in steps:
        operator: Any = Null([step.operator.token]) if isinstance(step.operator, Print) else step.operator
        plan.step(
            step.name, operator, after=step.after, concurrency=step.concurrency, time_limit=step.time_limit
        )
    # An error that the whole plan handles must not fail this part of it.
    handled_steps = {
        port.step
        for step in source.steps.values()
        for _, port in step.reads
        if step.name not in names and port.step in names and port.outcome is Outcome.ERROR
    }
    for name in sorted(handled_steps):
        plan.step(f"{name}-replay-errors", Queue(Port[Any](name).error))
    if changes := find_changes_step(plan):
        plan.output(COMPARISON_OUTPUT, Port[Any](changes.name)["comparison"])
    return plan


def depends_only_on_pages(compiled: CompiledAgent) -> bool:
    """Return whether the same pages give the same records, as far as the plan's steps declare."""
    return not any(map(_reads_other_data, _list_record_steps(compiled.plan)))


def _list_record_steps(plan: Plan) -> list[Step]:
    changes = find_changes_step(plan)
    names: set[str] = set()
    stack = [changes.name] if changes else []
    while stack:
        if (name := stack.pop()) not in names and name in plan.steps:
            names.add(name)
            stack += [port.step for _, port in plan.steps[name].reads]
    return [step for step in plan.steps.values() if step.name in names]


def _reads_other_data(step: Step) -> bool:
    """Tables and the search index have no past state to replay."""
    operator = step.operator
    if isinstance(operator, Fork):
        return any(map(_reads_other_data, operator.plan.steps.values()))
    return isinstance(operator, DbRetrieve) or (isinstance(operator, Find) and operator.text is None)


def _has_external_effects(step: Step) -> bool:
    """Built-in operators write through the transaction, which a replay discards."""
    operator = step.operator
    if isinstance(operator, Fork):
        inner_steps = operator.plan.steps.values()
        return any(isinstance(inner.operator, Print) or _has_external_effects(inner) for inner in inner_steps)
    if step.declaration.name in ("Xlog", "ExtractRows"):
        program = operator.compiled if step.declaration.name == "Xlog" else operator.program
        return any(extractor.execution_mode == "remotely" for extractor in program.program.extractors)
    return step.declaration.effects and not type(operator).__module__.startswith("theseus.")
