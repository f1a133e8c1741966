"""The nodes for Loop, Queue, Null, Latest and Fork, and the selection of a node class for each step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import itemgetter
from time import perf_counter
from typing import Any

from theseus.dataflow.compiler import CompiledPlan, CompiledStep, compute_port_id
from theseus.dataflow.control import Fork
from theseus.dataflow.frames import Frame, LoopState, Tag, TagPath
from theseus.dataflow.graph_analysis import StepRole
from theseus.dataflow.nodes import FALSE, TRUE, Node, PlanExecutor
from theseus.dataflow.ports import Port
from theseus.dataflow.scheduler import Firing, FiringScheduler
from theseus.dataflow.task_nodes import CursorNode, StreamNode, TaskNode, ThreadNode
from theseus.dataflow.threads import DEFAULT_CONCURRENCY
from theseus.dataflow.tokens import Gap, Outcome, Relation, to_hashable


class FeedbackTokens(tuple[Any, ...]):
    """Marks the token list of a firing that was enabled by `again` and not by `start`."""


class LoopNode(Node):
    def subscribe_inputs(self) -> None:
        super().subscribe_inputs()
        self.again: Port[Any] = self.operator.again
        self.executor.subscribe_to_port(
            self.executor.compiled_plan.get_port_id(self.again), self.accept_feedback
        )

    def accept_feedback(self, tag: Tag, slot: int, token: Any) -> None:
        self.enqueue_firing(tag, FeedbackTokens([token]))

    def start_firing(self) -> None:
        tag, tokens = self.pop_firing()
        start_time = perf_counter()
        outer_tag = tag.parent if type(tokens) is FeedbackTokens else tag
        iteration_tag = outer_tag.create_child(0 if outer_tag is tag else tag.path[-1] + 1)
        try:
            if outer_tag is tag:
                value, iteration_tag.loop_state = (
                    self.call_operator(tag, tokens),
                    LoopState(self.operator.limit),
                )
            else:
                value, iteration_tag.loop_state = self.again.select_field(tokens[0]), tag.loop_state
            outcome = self.emit_iteration(iteration_tag, value)
        except Exception as error:
            outcome = self.handle_exception(outer_tag, tokens, error, iteration_tag.path)
        self.metrics.record_firing(outcome, start_time)
        self.release_firing(tag.frame)

    def emit_iteration(self, iteration_tag: Tag, value: Any) -> int:
        """Emit `value` unless it is None, a repeat or over the limit. Return the outcome."""
        # `loop_key` overrides how repeats are detected: a request is compared by its URL.
        loop_state, key = iteration_tag.loop_state, to_hashable(getattr(value, "loop_key", value))
        if value is None or key in loop_state.seen_keys:
            return FALSE
        if len(loop_state.seen_keys) >= loop_state.limit:
            self.record_gaps(
                iteration_tag.frame,
                iteration_tag.path,
                [Gap(f"stopped at its limit of {loop_state.limit:,}", limit=True)],
            )
            return FALSE
        loop_state.seen_keys.add(key)
        self.emit_token(iteration_tag, TRUE, self.propagate_gaps(iteration_tag, value))
        return TRUE


@dataclass(slots=True)
class QueueBuffer:
    """The rows that a Queue has received and not yet emitted in one frame."""

    chunks: list[tuple[TagPath, Sequence[Any]]] = field(default_factory=list)
    row_count: int = 0
    batch_count: int = 0


class QueueNode(Node):
    """Buffers a stream. An open buffer counts as one pending firing, so no later Queue closes first."""

    def __init__(self, executor: PlanExecutor, compiled_step: CompiledStep) -> None:
        super().__init__(executor, compiled_step)
        self.ancestors = compiled_step.position.ancestors
        self.emits_batches = compiled_step.vertex.role is StepRole.BATCHES
        executor.queues.append(self)

    def open_buffer(self, frame: Frame) -> None:
        frame.queue_buffers[self.index] = QueueBuffer()
        frame.pending_counts[self.index] = 1
        frame.active_mask |= self.step_bit

    def emit_result(self, tag: Tag, result: Any) -> int:
        frame = tag.frame
        buffer: QueueBuffer = frame.queue_buffers[self.index]
        if result.gaps:
            self.record_gaps(frame, tag.path, result.gaps)
        buffer.chunks.append((tag.path, result.rows))
        buffer.row_count += len(result.rows)
        if self.emits_batches and buffer.row_count >= (size := self.operator.size or 1):
            rows = _flatten_in_tag_order(buffer)
            full_batch_rows = len(rows) - len(rows) % size
            for start in range(0, full_batch_rows, size):
                self.emit_relation(frame, buffer, rows[start : start + size])
            buffer.chunks, buffer.row_count = [((), rows[full_batch_rows:])], len(rows) - full_batch_rows
        return TRUE

    def release_firing(self, frame: Frame) -> None:
        if self.index in frame.queue_buffers:
            frame.pending_counts[self.index] -= 1
            if not (frame.active_mask & self.ancestors or frame.is_stopped):
                self.executor.close_if_idle(frame)
        else:
            super().release_firing(frame)

    def close_buffer(self, frame: Frame) -> None:
        if frame.is_stopped:
            return
        buffer: QueueBuffer = frame.queue_buffers.pop(self.index)
        if frame.gaps and (gaps := frame.get_gaps(self.ancestors | self.step_bit)):
            frame.add_gaps(self.index, (), gaps)
        if buffer.row_count or not self.emits_batches:
            self.emit_relation(frame, buffer, _flatten_in_tag_order(buffer))
        frame.pending_counts[self.index] = 0
        frame.active_mask ^= self.step_bit

    def emit_relation(self, frame: Frame, buffer: QueueBuffer, rows: list[Any]) -> None:
        tag = frame.root.create_child(buffer.batch_count) if self.emits_batches else frame.root
        buffer.batch_count += 1
        gaps = frame.get_gaps(self.ancestors | self.step_bit) if frame.gaps else ()
        provenance = frame.get_provenance(self.ancestors & self.compiled_step.data_ancestors)
        frame.add_provenance(self.index, tag.path, provenance)
        self.emit_token(tag, TRUE, Relation(rows, gaps, provenance))

    def cancel_firings(self, frame: Frame) -> None:
        super().cancel_firings(frame)
        if frame.queue_buffers.pop(self.index, None):
            self.release_firing(frame)


def _flatten_in_tag_order(buffer: QueueBuffer) -> list[Any]:
    buffer.chunks.sort(key=itemgetter(0))
    return [row for _, rows in buffer.chunks for row in rows]


class NullNode(Node):
    def subscribe_inputs(self) -> None:
        branches = self.operator.branches
        self.branches: Sequence[Port[Any]] = [branches] if isinstance(branches, Port) else branches
        super().subscribe_inputs()

    def match_token(self, tag: Tag, slot: int, token: Any) -> None:
        if self.index in tag.unmatched_tokens:
            self.metrics.dropped_count += 1
        else:
            tag.unmatched_tokens[self.index] = {}
            self.accept_token(tag, slot, token)

    def accept_token(self, tag: Tag, slot: int, token: Any) -> None:
        self.enqueue_firing(tag, (token, slot))

    def call_operator(self, tag: Tag, tokens: Sequence[Any]) -> Any:
        return self.operator.fire(self.branches[tokens[1]].select_field(tokens[0]))


class LatestNode(Node):
    def emit_result(self, tag: Tag, result: Any) -> int:
        root, port_id = tag.frame.root, compute_port_id(self.index, TRUE)
        result = self.propagate_gaps(tag, result)
        if port_id in root.persistent_tokens:
            root.persistent_tokens[port_id] = result
        else:
            self.emit_token(root, TRUE, result)
        return TRUE


class ForkNode(TaskNode):
    """Runs a sub-plan per token. Each run is a frame on the same scheduler and needs no task."""

    def __init__(self, executor: PlanExecutor, compiled_step: CompiledStep) -> None:
        super().__init__(executor, compiled_step)
        fork: Fork = self.operator
        self.sub_plan = fork.plan.validate()
        # Scale the default concurrency so that each sub-plan run averages four firings per step.
        concurrency = max(executor.concurrency, 4 * self.available_slots)
        self.sub_executor = build_executor(self.sub_plan, self.scheduler, f"{self.name}/", concurrency)
        self.token_is_resource = isinstance(fork.provides, type)
        self.provided_types = [entry for entry in fork.provided_types if entry in self.sub_plan.resources]
        self.output_ancestors = self.output_data_ancestors = 0
        for port_id in self.sub_plan.outputs.values():
            producer = self.sub_executor.get_producer(port_id).compiled_step
            position = producer.position
            self.output_ancestors |= position.ancestors | position.lineage
            self.output_data_ancestors |= producer.data_ancestors

    def start_firing(self) -> None:
        firing = self.begin_firing()
        tag, tokens = firing.tag, firing.tokens
        try:
            token, inputs = (getter(tokens, tag) for getter in self.compiled_step.arguments)
            resources = self.build_resources(tag.frame, token)
        except Exception as error:
            self.finish_firing(firing, None, error)
            return
        firing.sub_frame = Frame(
            len(self.sub_executor.nodes), resources, partial(self.handle_frame_end, firing)
        )
        if tag.frame.gaps and (gaps := tag.frame.get_gaps(self.compiled_step.position.lineage, tag.path)):
            for _, _, node in self.sub_executor.inputs:
                firing.sub_frame.add_gaps(node.index, (), gaps)
        data_lineage = self.compiled_step.position.lineage & self.compiled_step.data_ancestors
        if provenance := tag.frame.get_provenance(data_lineage, tag.path):
            for _, _, node in self.sub_executor.inputs:
                firing.sub_frame.add_provenance(node.index, (), provenance)
        self.sub_executor.open_frame(firing.sub_frame, self.operator.fire(token, inputs))

    def build_resources(self, frame: Frame, token: Any) -> Mapping[type, Any]:
        """Return the resources of the sub-plan run: those of `frame`, overridden by those of `token`."""
        if not self.provided_types:
            return frame.resources
        resources = dict(frame.resources)
        for resource_type in self.provided_types:
            resources[resource_type] = token if self.token_is_resource else token.get_resource(resource_type)
        return resources

    def handle_frame_end(self, firing: Firing, sub_frame: Frame) -> None:
        self.finish_firing(firing, sub_frame, None)
        sub_frame.break_cycles()

    def emit_outcome(self, firing: Firing, result: Any, error: BaseException | None) -> int:
        if error or firing.has_timed_out:
            return super().emit_outcome(firing, None, error)
        sub_frame: Frame = result
        if sub_frame.failure:
            return self.handle_failure(firing.tag, sub_frame.failure)
        if sub_frame.gaps and (gaps := sub_frame.get_gaps(self.output_ancestors)):
            firing.tag.frame.add_gaps(self.index, firing.tag.path, gaps)
        # A sub-run with resources of its own is an independent job, whose pages must not outlive it.
        if not self.operator.provides:
            provenance = sub_frame.get_provenance(self.output_data_ancestors)
            firing.tag.frame.add_provenance(self.index, firing.tag.path, provenance)
        outputs = self.sub_executor.get_outputs(sub_frame)
        if len(self.sub_plan.outputs) == 1:
            return self.emit_result(firing.tag, next(iter(outputs.values()), Outcome.FALSE))
        return self.emit_result(
            firing.tag, {name: outputs.get(name) for name in self.sub_plan.outputs} or None
        )

    def cancel_firing(self, firing: Firing) -> None:
        firing.is_stopped = True
        self.scheduler.clear_deadline(firing)
        self.sub_executor.stop_frame(firing.sub_frame)


CONTROL_NODES: dict[StepRole, type[Node]] = {
    StepRole.INPUT: Node,
    StepRole.LOOP: LoopNode,
    StepRole.QUEUE: QueueNode,
    StepRole.BATCHES: QueueNode,
    StepRole.NULL: NullNode,
    StepRole.LATEST: LatestNode,
}


def _select_node_class(compiled_step: CompiledStep) -> type[Node]:
    step = compiled_step.step
    if step is None or compiled_step.vertex.role in CONTROL_NODES:
        return CONTROL_NODES[compiled_step.vertex.role]
    if type(step.operator) is Fork:
        return ForkNode
    declaration = step.declaration
    if declaration.is_generator:
        return CursorNode if declaration.inline else StreamNode
    return Node if declaration.inline else TaskNode if declaration.is_async else ThreadNode


def build_executor(
    compiled_plan: CompiledPlan,
    scheduler: FiringScheduler,
    prefix: str = "",
    concurrency: int = DEFAULT_CONCURRENCY,
) -> PlanExecutor:
    """Create and connect the nodes of `compiled_plan`. `prefix` is prepended to their names."""
    executor = PlanExecutor(compiled_plan, scheduler, prefix, concurrency)
    executor.nodes += [
        _select_node_class(compiled_step)(executor, compiled_step)
        for compiled_step in compiled_plan.compiled_steps
    ]
    for node in executor.nodes:
        node.subscribe_inputs()
        name = node.compiled_step.vertex.name
        if node.compiled_step.step is None:
            executor.inputs.append((name, compiled_plan.plan.inputs[name].default, node))
        elif not node.compiled_step.queued:
            executor.source_nodes.append(node)
        if node.compiled_step.gaps:
            executor.nodes_with_constant_gaps.append(node)
    return executor
