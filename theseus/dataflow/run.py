"""Runs a plan: binds its inputs, creates its resources and collects or streams its outputs."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass
from time import perf_counter
from typing import Any, get_type_hints

from theseus.clock import Clock
from theseus.dataflow.arguments import resolve_settings
from theseus.dataflow.compiler import CompiledPlan, compile_plan, format_output_step_name
from theseus.dataflow.control_nodes import build_executor
from theseus.dataflow.frames import Frame
from theseus.dataflow.metrics import export_metrics
from theseus.dataflow.plan import Plan
from theseus.dataflow.ports import iter_ports, replace_ports
from theseus.dataflow.scheduler import FiringScheduler
from theseus.dataflow.tokens import Gap, Relation, RunError
from theseus.dataflow.type_hints import convert_setting, get_classes, get_resource_type
from theseus.dataflow.validation import validate_input_names
from theseus.errors import InputError, TheseusError, format_suggestion

# `plan` imports the compiler's names from here, which keeps its import cycle to a single edge.
__all__ = [
    "CompiledPlan",
    "Invocation",
    "PlanRun",
    "Result",
    "bind_inputs",
    "compile_plan",
    "run_plan",
    "stream_batches",
]

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Result:
    """The result of a finished run. An output on an untaken branch is None."""

    outputs: dict[str, Any]
    gaps: tuple[Gap, ...]
    """The first handled errors and reached limits of the run, including its sub-plans."""
    figures: dict[str, Any]

    @property
    def complete(self) -> bool:
        return not self.gaps

    def __getitem__(self, output: str) -> Any:
        return self.outputs[output]


@dataclass(frozen=True, slots=True)
class Invocation:
    """The plan and the bound inputs of the current run. Every run supplies it as a resource."""

    plan: Plan
    inputs: Mapping[str, Any]


def bind_inputs(plan: Plan, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Return the value of every input of `plan`, with defaults applied and types converted.

    Raises InputError if an input is unknown, missing or invalid, or makes a step's setting invalid.
    """
    compiled_plan = plan.validate()
    validate_input_names(plan, inputs)
    values = {name: inputs.get(name, plan_input.default) for name, plan_input in plan.inputs.items()}
    for name, value in inputs.items():
        if not isinstance(value, get_classes(plan.inputs[name].type)):
            try:
                values[name] = convert_setting(name, value, plan.inputs[name].type)
            except InputError as error:
                raise InputError(f"input {error.problem}", key_path=("inputs", *error.key_path)) from None
    for compiled_step in compiled_plan.compiled_steps:
        if compiled_step.settings and (step := compiled_step.step):
            settings = {name: getattr(step.operator, name) for name in compiled_step.settings}
            if (sources := {port.step for port in iter_ports(settings)}) <= values.keys():
                try:
                    resolve_settings(
                        step.operator,
                        replace_ports(settings, lambda port: port.select_field(values[port.step])),
                    )
                except TheseusError as error:
                    raise InputError(
                        f'step "{step.name}": {error}', key_path=("inputs", min(sources))
                    ) from None
    return values


class PlanRun:
    def __init__(
        self,
        plan: Plan,
        inputs: Mapping[str, Any],
        resources: Mapping[type, object] | None = None,
        serial: bool = False,
    ) -> None:
        self.inputs = bind_inputs(plan, inputs)
        self.resources: dict[type, Any] = {Invocation: Invocation(plan, self.inputs), **(resources or {})}
        self.tracks_provenance = True
        self.scheduler = FiringScheduler(serial)
        self.executor = build_executor(plan.validate(), self.scheduler)

    async def execute(self) -> Result:
        """Create the missing resources and run the plan. Raises RunError for an unhandled failure."""
        executor, scheduler = self.executor, self.scheduler
        async with AsyncExitStack() as exit_stack:
            for resource_type, step in executor.compiled_plan.resources.items():
                if resource_type not in self.resources:
                    await self._get_or_create_resource(resource_type, step, exit_stack)
            frame, start_time = Frame(len(executor.nodes), self.resources, scheduler.wake_up), perf_counter()
            if not self.tracks_provenance:
                frame.provenance = None
            executor.open_frame(frame, self.inputs)
            await scheduler.run_until_idle(frame, on_cancel=executor.stop_frame)
            metrics = export_metrics(scheduler.step_metrics.items(), start_time, perf_counter())
            if frame.failure:
                raise RunError(frame.failure, metrics) from frame.failure.error
            outputs = dict.fromkeys(executor.compiled_plan.outputs) | executor.get_outputs(frame)
            frame.break_cycles()
            return Result(outputs, tuple(scheduler.gaps), metrics)

    async def _get_or_create_resource(
        self, resource_type: type, step: str, exit_stack: AsyncExitStack, dependents: tuple[type, ...] = ()
    ) -> Any:
        """Return the run's instance of `resource_type`, entering its `for_run` on first use.

        The `Resource[T]` parameters of `for_run` are resolved the same way. `dependents` lists the types
        that are waiting for this one, to detect cycles.
        """
        if resource_type in self.resources:
            return self.resources[resource_type]
        if resource_type is Clock:
            return self.resources.setdefault(Clock, Clock())
        if resource_type in dependents:
            cycle = " -> ".join(
                entry.__name__ for entry in (*dependents[dependents.index(resource_type) :], resource_type)
            )
            raise InputError(
                f'step "{step}" needs resources whose "for_run" methods depend on each other ({cycle}). '
                'Remove one dependency, or pass one of them in "resources".'
            )
        for_run = getattr(resource_type, "for_run", None)
        if for_run is None:
            raise InputError(
                f'step "{step}" needs a {resource_type.__name__}. '
                f"Run with resources={{{resource_type.__name__}: ...}}."
            )
        hints = get_type_hints(for_run, include_extras=True)
        dependencies = {
            name: dependency for name, hint in hints.items() if (dependency := get_resource_type(hint))
        }
        arguments = {
            name: await self._get_or_create_resource(
                dependency, step, exit_stack, (*dependents, resource_type)
            )
            for name, dependency in dependencies.items()
        }
        self.resources[resource_type] = await exit_stack.enter_async_context(for_run(**arguments))
        return self.resources[resource_type]


async def run_plan(plan: Plan, inputs: Mapping[str, Any], **options: Any) -> Result:
    return await PlanRun(plan, inputs, **options).execute()


class OutputStreamReader:
    """Consumes the firings of an output's Queue, so that a slow caller applies back-pressure."""

    def __init__(self, run: PlanRun, step: str) -> None:
        self.node = node = next(node for node in run.executor.nodes if node.name == step)
        self.rows_available = asyncio.Event()
        node.available_slots = 0
        run.tracks_provenance = False  # A stream must not retain every page that it has read.
        run.executor.subscribe_to_port(node.compiled_step.queued[0], self.signal_rows)

    def signal_rows(self, *_: object) -> None:
        self.rows_available.set()

    def pop_rows(self) -> list[Any]:
        node, rows = self.node, list[Any]()
        while node.ready:
            tag, tokens = node.pop_firing()
            try:
                rows += node.call_operator(tag, tokens)
            except TheseusError as error:
                node.handle_exception(tag, tokens, error)
            node.release_firing(tag.frame)
        self.rows_available.clear()
        node.scheduler.wake_up()
        return rows


async def stream_batches(
    plan: Plan,
    inputs: Mapping[str, Any],
    output: str | None = None,
    on_gap: Callable[[Gap], object] | None = None,
    **options: Any,
) -> AsyncGenerator[list[Any]]:
    """Yield lists of the rows of `output` as they are produced, and report the gaps at the end."""
    output = _resolve_output_name(plan, output)
    run = PlanRun(plan, inputs, **options)
    reader = (
        OutputStreamReader(run, format_output_step_name(output))
        if plan.validate().get_scope(plan.outputs[output])
        else None
    )
    task = asyncio.create_task(run.execute(), name="theseus-run")
    try:
        if reader:
            task.add_done_callback(reader.signal_rows)
            while not task.done():
                await reader.rows_available.wait()
                yield reader.pop_rows()
        result = await task
    finally:
        if task.cancel():
            await asyncio.wait([task])
        if not task.cancelled():
            task.exception()  # Discard the exception if the consumer stopped early.
    for gap in result.gaps:
        if on_gap:
            on_gap(gap)
        else:
            log.warning('plan "%s" may have missed rows: %s', plan.name, gap)
    if (value := result[output]) is not None:
        yield list(value) if isinstance(value, list | Relation) else [value]


def _resolve_output_name(plan: Plan, output: str | None) -> str:
    if output is None and len(plan.outputs) == 1:
        return next(iter(plan.outputs))
    if output is None or output not in plan.outputs:
        hint = (
            format_suggestion(output or "", plan.outputs)
            or f" Its outputs are: {', '.join(plan.outputs) or 'none'}."
        )
        raise InputError(
            f'"output" must name the output of plan "{plan.name}" to stream, got {output!r}.{hint}'
        )
    return output
