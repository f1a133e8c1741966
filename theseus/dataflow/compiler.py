"""Validates a plan and precomputes everything that is the same for each of its runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from theseus.dataflow import arguments
from theseus.dataflow.arguments import ArgumentGetter
from theseus.dataflow.control import Fork, Latest, Loop, Null, Queue, Wait
from theseus.dataflow.graph_analysis import SourcePort, StepPosition, StepRole, Vertex, analyze_graph
from theseus.dataflow.plan import Plan, Step, make_step
from theseus.dataflow.ports import Port
from theseus.dataflow.threads import ThreadPool
from theseus.dataflow.tokens import Gap, Lineage, Outcome, Relation
from theseus.dataflow.validation import validate_references, validate_types
from theseus.errors import InputError

ROLES_BY_OPERATOR: dict[type, StepRole] = {
    Loop: StepRole.LOOP,
    Queue: StepRole.QUEUE,
    Null: StepRole.NULL,
    Latest: StepRole.LATEST,
}
OUTCOME_COUNT = len(Outcome)
MAX_NESTING = 16
MAX_TOTAL_STEPS = 10_000


@dataclass(slots=True)
class CompiledStep:
    """A compiled step, or an input of the plan if `step` is None.

    The token list of a firing holds the `queued` tokens, followed by the `persistent` ones.
    """

    vertex: Vertex
    position: StepPosition
    step: Step | None
    queued: list[int] = field(default_factory=list)
    """The ids of the source ports in the step's own scope."""
    persistent: list[tuple[int, int]] = field(default_factory=list)
    """For each source port in an enclosing scope, its id and the number of scope levels up to it."""
    arguments: list[ArgumentGetter] = field(default_factory=list)
    settings: dict[str, ArgumentGetter] = field(default_factory=dict)
    gaps: tuple[Gap, ...] = ()
    """The gaps of the relations that the step receives as constants."""
    data_ancestors: int = 0
    """The mask of the step and of those whose data reaches it. `after` passes on no provenance."""


@dataclass(slots=True)
class CompiledPlan:
    """A validated plan with its steps in topological order."""

    plan: Plan
    positions: Mapping[str, StepPosition]
    compiled_steps: list[CompiledStep] = field(default_factory=list)
    outputs: dict[str, int] = field(default_factory=dict)
    persistent_ports: set[int] = field(default_factory=set)
    """The ids of the ports whose tokens are stored on their tag."""
    resources: dict[type, str] = field(default_factory=dict)
    """The resource types that a run must supply, each with the name of one step that needs it."""
    nesting_depth: int = 0
    size: int = 0
    """The number of steps, counting each sub-plan once per Fork."""

    def get_port_id(self, port: Port[Any] | SourcePort) -> int:
        return compute_port_id(self.positions[port.step].index, port.outcome)

    def get_scope(self, port: Port[Any] | SourcePort) -> tuple[str, ...]:
        return self.positions[port.step].get_outcome_scope(port.outcome)

    def is_persistent(self, port: Port[Any], consumer_step: str) -> bool:
        """Return whether `port` is in a scope that encloses the scope of `consumer_step`."""
        return len(self.get_scope(port)) < len(self.positions[consumer_step].scope)


def compute_port_id(step_index: int, outcome: int) -> int:
    return step_index * OUTCOME_COUNT + outcome


def format_output_step_name(output: str) -> str:
    """Return the name of the generated step that gathers a stream or selects a field for `output`."""
    return f"{output} (output)"


def compile_plan(plan: Plan) -> CompiledPlan:
    """Compile `plan` and its sub-plans. Raises InputError if one of them is invalid."""
    validate_references(plan)
    steps, outputs = dict(plan.steps), dict(plan.outputs)
    vertices = {name: Vertex(name, StepRole.INPUT) for name in plan.inputs}
    vertices |= {name: _build_vertex(step) for name, step in steps.items()}
    compiled_plan = CompiledPlan(plan, analyze_graph(tuple(vertices.values())), size=len(steps))
    validate_types(plan, compiled_plan.positions)
    for output, port in plan.outputs.items():
        if compiled_plan.get_scope(port) or port.path:
            name = format_output_step_name(output)
            steps[name] = make_step(name, Queue(port) if compiled_plan.get_scope(port) else Null(port))
            vertices[name], outputs[output] = _build_vertex(steps[name]), Port(name)
    compiled_plan.positions = analyze_graph(tuple(vertices.values()))
    compiled_plan.outputs = {name: compiled_plan.get_port_id(port) for name, port in outputs.items()}
    compiled_plan.persistent_ports |= set(compiled_plan.outputs.values())
    data_ancestors = _compute_data_ancestors(steps, compiled_plan.positions)
    for name, position in compiled_plan.positions.items():
        compiled_step = CompiledStep(vertices[name], position, steps.get(name))
        compiled_step.data_ancestors = data_ancestors[name]
        compiled_plan.compiled_steps.append(compiled_step)
        if compiled_step.step:
            _build_getters(compiled_plan, compiled_step, compiled_step.step)
            _collect_requirements(compiled_plan, compiled_step.step)
    return compiled_plan


def _compute_data_ancestors(
    steps: Mapping[str, Step], positions: Mapping[str, StepPosition]
) -> dict[str, int]:
    masks = {name: 1 << position.index for name, position in positions.items()}
    previous_masks = None
    # A feedback edge points against the topological order, so it takes another pass.
    while masks != previous_masks:
        previous_masks = dict(masks)
        for name in positions:
            for parameter, port in steps[name].reads if name in steps else ():
                is_signal = parameter == "after" or (
                    parameter == "until" and isinstance(steps[name].operator, Wait)
                )
                masks[name] |= 0 if is_signal else masks[port.step]
    return masks


def _build_vertex(step: Step) -> Vertex:
    role = ROLES_BY_OPERATOR.get(
        type(step.operator), StepRole.STREAM if step.declaration.is_generator else StepRole.PLAIN
    )
    if role is StepRole.QUEUE and step.operator.size is not None:
        role = StepRole.BATCHES
    feedback, sources = None, []
    for parameter_name, port in step.reads:
        if role is StepRole.LOOP and parameter_name == "again":
            feedback = SourcePort(port.step, port.outcome)
        else:
            sources.append(SourcePort(port.step, port.outcome))
    # Each branch of a Null is a separate enablement, even if two branches read the same port.
    return Vertex(
        step.name, role, tuple(sources if role is StepRole.NULL else dict.fromkeys(sources)), feedback
    )


def _assign_token_slots(compiled_plan: CompiledPlan, compiled_step: CompiledStep) -> dict[SourcePort, int]:
    """Classify a step's source ports as queued or persistent, and return each one's token index."""
    depth, slots = len(compiled_step.position.scope), {}
    for slot, source in enumerate(
        sorted(compiled_step.vertex.sources, key=lambda source: -len(compiled_plan.get_scope(source)))
    ):
        slots[source], port_id = slot, compiled_plan.get_port_id(source)
        if scope_distance := depth - len(compiled_plan.get_scope(source)):
            compiled_step.persistent.append((port_id, scope_distance))
            compiled_plan.persistent_ports.add(port_id)
        else:
            compiled_step.queued.append(port_id)
    return slots


def _build_getters(compiled_plan: CompiledPlan, compiled_step: CompiledStep, step: Step) -> None:
    """Build the getters for the arguments of `fire` and for the settings that contain ports."""
    slots = _assign_token_slots(compiled_plan, compiled_step)
    getters: dict[Port[Any], ArgumentGetter] = {}
    lineages: dict[str, int] = {}
    for parameter_name, port in step.reads:
        lineages[parameter_name] = (
            lineages.get(parameter_name, 0) | compiled_plan.positions[port.step].lineage
        )
        producer = compiled_plan.plan.steps.get(port.step)
        if producer and isinstance(producer.operator, Latest) and port.outcome is Outcome.TRUE:
            getters[port] = arguments.make_latest_getter(port, compiled_plan.get_port_id(port))
            compiled_plan.persistent_ports.add(compiled_plan.get_port_id(port))
        else:
            getters[port] = arguments.make_token_getter(
                port, slots.get(SourcePort(port.step, port.outcome), 0)
            )
    for name, resource in step.declaration.arguments.items():
        if resource is Plan:
            getter = arguments.make_constant_getter(compiled_plan.plan)
        elif resource is Lineage:
            getter = arguments.make_lineage_getter(compiled_step.position.lineage)
        elif resource:
            getter = arguments.make_resource_getter(resource)
        else:
            value, parameter = getattr(step.operator, name), step.declaration.parameters[name]
            getter = (
                arguments.make_nested_getter(value, getters)
                if name in lineages
                else arguments.make_constant_getter(value)
            )
            compiled_step.gaps += value.gaps if isinstance(value, Relation) else ()
            if value is not parameter.default:
                getter = arguments.add_type_check(
                    getter, parameter, lineages.get(name, 0), compiled_step.data_ancestors
                )
        compiled_step.arguments.append(getter)
    for name in lineages:
        if name != "after" and not step.declaration.parameters[name].is_input:
            compiled_step.settings[name] = arguments.make_nested_getter(getattr(step.operator, name), getters)


def _collect_requirements(compiled_plan: CompiledPlan, step: Step) -> None:
    """Add the resources that `step` needs, and the size and depth of its sub-plan, to `compiled_plan`."""
    declaration, operator = step.declaration, step.operator
    required_resources = {
        resource: step.name
        for resource in declaration.arguments.values()
        if resource and resource not in (Plan, Lineage)
    }
    if isinstance(operator, Fork):
        sub_plan = _compile_sub_plan(step)
        compiled_plan.nesting_depth = max(compiled_plan.nesting_depth, sub_plan.nesting_depth + 1)
        compiled_plan.size += sub_plan.size
        if compiled_plan.size > MAX_TOTAL_STEPS:
            message = (
                f"this plan has at least {compiled_plan.size:,} steps including its sub-plans, "
                f"which exceeds the limit of {MAX_TOTAL_STEPS:,}."
            )
            raise InputError(message, key_path=("steps", step.name))
        required_resources = {
            resource_type: f"{step.name}/{name}"
            for resource_type, name in sub_plan.resources.items()
            if resource_type not in operator.provided_types
        }
    elif not (declaration.is_async or declaration.inline):
        required_resources[ThreadPool] = step.name
    compiled_plan.resources = required_resources | compiled_plan.resources


def _compile_sub_plan(step: Step) -> CompiledPlan:
    try:
        sub_plan: CompiledPlan = step.operator.plan.validate()
    except InputError as error:
        error.key_path = ("steps", step.name, "plan", *error.key_path)
        raise
    if sub_plan.nesting_depth >= MAX_NESTING:
        message = f'step "{step.name}": sub-plans nest deeper than the limit of {MAX_NESTING}.'
        raise InputError(message, key_path=("steps", step.name))
    return sub_plan
