"""Nodes, the run-time form of steps: they match tokens, queue firings and route outcomes.

All runs of a sub-plan share its nodes, so concurrency limits and metrics apply to them together.
"""

import dataclasses
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from time import perf_counter
from typing import Any, Protocol

from theseus.dataflow.arguments import inherit_gaps, inherit_provenance, resolve_settings
from theseus.dataflow.compiler import OUTCOME_COUNT, CompiledPlan, CompiledStep, compute_port_id
from theseus.dataflow.frames import Frame, Tag, TagPath
from theseus.dataflow.metrics import StepMetrics
from theseus.dataflow.scheduler import BACKPRESSURE_THRESHOLD, FiringScheduler
from theseus.dataflow.tokens import Failure, Gap, Otherwise, Outcome, Relation
from theseus.errors import TheseusError

TRUE, FALSE, ERROR = map(int, Outcome)
MAX_GAPS_PER_RUN = 100

TokenCallback = Callable[[Tag, int, Any], None]


class BufferingNode(Protocol):
    """The interface through which the executor signals the start and end of a stream to a Queue."""

    index: int
    ancestors: int

    def open_buffer(self, frame: Frame) -> None: ...

    def close_buffer(self, frame: Frame) -> None: ...


class PlanExecutor:
    """Holds the nodes of one plan, and opens, stops and closes frames on them."""

    def __init__(
        self, compiled_plan: CompiledPlan, scheduler: FiringScheduler, prefix: str, concurrency: int
    ) -> None:
        self.compiled_plan = compiled_plan
        self.scheduler = scheduler
        self.prefix = prefix
        self.concurrency = concurrency
        """The default for steps that do not set `concurrency`."""
        self.nodes: list[Node] = []
        self.inputs: list[tuple[str, Any, Node]] = []
        """The name, default value and node of each plan input."""
        self.source_nodes: list[Node] = []
        """The steps without source ports, which fire when a frame opens."""
        self.nodes_with_constant_gaps: list[Node] = []
        """The steps that have an incomplete relation as a constant."""
        self.queues: list[BufferingNode] = []

    def get_producer(self, port_id: int) -> Node:
        return self.nodes[port_id // OUTCOME_COUNT]

    def subscribe_to_port(self, port_id: int, callback: TokenCallback, slot: int = 0) -> None:
        self.get_producer(port_id).subscribers[port_id % OUTCOME_COUNT].append((callback, slot))

    def open_frame(self, frame: Frame, inputs: Mapping[str, Any]) -> None:
        """Start a run in `frame`: emit `inputs` and enqueue the steps that have no source ports."""
        for queue in self.queues:
            queue.open_buffer(frame)
        for node in self.nodes_with_constant_gaps:
            node.record_gaps(frame, (), node.compiled_step.gaps)
        for name, default, node in self.inputs:
            node.emit_token(frame.root, TRUE, node.propagate_gaps(frame.root, inputs.get(name, default)))
        for node in self.source_nodes:
            node.enqueue_firing(frame.root, ())
        self.close_if_idle(frame)

    def close_if_idle(self, frame: Frame) -> None:
        """Close each Queue whose ancestors are idle, and end `frame` if all of its steps are idle."""
        if frame.queue_buffers:
            for queue in self.queues:
                if not frame.active_mask & queue.ancestors and frame.pending_counts[queue.index] == 1:
                    queue.close_buffer(frame)
        if not frame.active_mask:
            frame.on_end(frame)

    def stop_frame(self, frame: Frame, failure: Failure | None = None) -> None:
        """Drop the ready firings of `frame` and cancel the running ones. It ends when they have finished."""
        if not frame.is_stopped:
            frame.is_stopped, frame.failure = True, failure
            for node in self.nodes:
                node.cancel_firings(frame)

    def get_outputs(self, frame: Frame) -> dict[str, Any]:
        tokens = frame.root.persistent_tokens
        return {
            name: tokens[port_id] for name, port_id in self.compiled_plan.outputs.items() if port_id in tokens
        }


class Node:
    """The node for an inline operator, and the base class of all other nodes."""

    def __init__(self, executor: PlanExecutor, compiled_step: CompiledStep) -> None:
        self.executor = executor
        self.scheduler = executor.scheduler
        self.compiled_step = compiled_step
        self.name = executor.prefix + compiled_step.vertex.name
        self.index = compiled_step.position.index
        self.step_bit = 1 << self.index
        """The node's bit in the step masks of its own plan."""
        self.scheduler_bit = 1 << len(self.scheduler.nodes)
        """The node's bit in the scheduler's mask, which also covers sub-plans."""
        self.scheduler.nodes.append(self)
        self.operator: Any = compiled_step.step and compiled_step.step.operator
        self.is_predicate = bool(compiled_step.step and compiled_step.step.declaration.is_predicate)
        self.settings: dict[str, Any] | None = None
        self.ready: deque[tuple[Tag, Any]] = deque()
        self.available_slots = 1
        """The number of additional firings that may run concurrently."""
        self.subscribers: tuple[list[tuple[TokenCallback, int]], ...] = ([], [], [])
        self.consumer_queues: list[deque[tuple[Tag, Any]]] = []
        """The ready queues of the node's consumers."""
        self.is_persistent_outcome = [
            compute_port_id(self.index, outcome) in executor.compiled_plan.persistent_ports
            for outcome in (TRUE, FALSE, ERROR)
        ]
        self.metrics = StepMetrics()
        # Plan inputs and the generated output steps are not reported.
        if compiled_step.vertex.name in executor.compiled_plan.plan.steps:
            self.scheduler.step_metrics[self.name] = self.metrics

    def subscribe_inputs(self) -> None:
        """Subscribe to the ports that this step reads."""
        queued, persistent = self.compiled_step.queued, self.compiled_step.persistent
        callback = self.match_token if len(queued) > 1 or persistent else self.accept_token
        for slot, port_id in enumerate(queued):
            self.executor.subscribe_to_port(port_id, callback, slot)
            self.executor.get_producer(port_id).consumer_queues.append(self.ready)

    def accept_token(self, tag: Tag, slot: int, token: Any) -> None:
        self.enqueue_firing(tag, (token,))

    def match_token(self, tag: Tag, slot: int, token: Any) -> None:
        """Store `token`, and continue once all queued inputs of the step have arrived for `tag`."""
        self.metrics.dropped_count += 1  # Reverted when the token becomes part of a firing.
        required_count = len(self.compiled_step.queued)
        if required_count == 1:
            self.add_persistent_tokens(tag, [token])
            return
        tokens_by_slot = tag.unmatched_tokens.setdefault(self.index, {})
        tokens_by_slot[slot] = token
        if len(tokens_by_slot) == required_count:
            del tag.unmatched_tokens[self.index]
            self.add_persistent_tokens(tag, [tokens_by_slot[index] for index in range(required_count)])

    def add_persistent_tokens(self, tag: Tag, tokens: list[Any]) -> None:
        """Append the missing persistent tokens and enqueue the firing, or block it until they arrive."""
        queued_count = len(self.compiled_step.queued)
        for port_id, scope_distance in self.compiled_step.persistent[len(tokens) - queued_count :]:
            outer_tag = tag
            for _ in range(scope_distance):
                outer_tag = outer_tag.parent
            if port_id not in outer_tag.persistent_tokens:
                outer_tag.blocked_firings.setdefault(port_id, []).append(
                    (self.add_persistent_tokens, tag, tokens)
                )
                return
            tokens.append(outer_tag.persistent_tokens[port_id])
        self.metrics.dropped_count -= queued_count
        self.enqueue_firing(tag, tokens)

    def enqueue_firing(self, tag: Tag, tokens: Any) -> None:
        frame, ready = tag.frame, self.ready
        ready.append((tag, tokens))
        if len(ready) > self.metrics.max_queue_depth:
            self.metrics.max_queue_depth = len(ready)
        self.scheduler.ready_mask |= self.scheduler_bit
        frame.pending_counts[self.index] += 1
        frame.active_mask |= self.step_bit

    def has_backpressure(self) -> bool:
        """Return whether the ready queue of a consumer has reached BACKPRESSURE_THRESHOLD.

        Feedback edges and unmatched tokens are not counted, so back-pressure cannot deadlock.
        """
        for ready in self.consumer_queues:  # noqa: SIM110 (any() would be three times slower)
            if len(ready) >= BACKPRESSURE_THRESHOLD:
                return True
        return False

    def can_start(self) -> bool:
        return self.available_slots > 0 and not self.has_backpressure()

    def pop_firing(self) -> tuple[Tag, Any]:
        firing = self.ready.popleft()
        if not self.ready:
            self.scheduler.ready_mask ^= self.scheduler_bit
        return firing

    def start_firing(self) -> None:
        tag, tokens = self.pop_firing()
        start_time = perf_counter()
        try:
            outcome = self.emit_result(tag, self.call_operator(tag, tokens))
        except (Exception, SystemExit) as error:
            outcome = self.handle_exception(tag, tokens, error)
        self.metrics.record_firing(outcome, start_time)
        self.release_firing(tag.frame)

    def get_configured_operator(self, tag: Tag, tokens: Sequence[Any]) -> Any:
        """Return the operator with its port-valued settings resolved from `tokens`."""
        step = self.compiled_step.step
        if self.compiled_step.settings and step:
            settings = {name: getter(tokens, tag) for name, getter in self.compiled_step.settings.items()}
            if settings != self.settings:
                self.operator, self.settings = resolve_settings(step.operator, settings), settings
        return self.operator

    def call_operator(self, tag: Tag, tokens: Sequence[Any]) -> Any:
        compiled_step = self.compiled_step
        operator = self.get_configured_operator(tag, tokens) if compiled_step.settings else self.operator
        return operator.fire(*[getter(tokens, tag) for getter in compiled_step.arguments])

    def emit_result(self, tag: Tag, result: Any) -> int:
        """Emit `result`, the return value of `fire`, and return its outcome."""
        result_type, outcome = type(result), TRUE
        if result_type is Outcome:
            if result is Outcome.ERROR:
                raise TheseusError("the operator returned Outcome.ERROR")
            outcome, result = int(result), None
        elif result_type is Otherwise:
            outcome, result = FALSE, self.propagate_gaps(tag, result.value)
        elif result is False and self.is_predicate:
            outcome = FALSE
        elif isinstance(result, Relation):
            result = self.propagate_gaps(tag, result)
        self.emit_token(tag, outcome, result)
        return outcome

    def propagate_gaps(self, tag: Tag, token: Any) -> Any:
        """If `token` is a Relation, record its gaps and add those of the step's lineage.

        This keeps `Relation.complete` correct even if an operator discards the gaps of its input.
        """
        if not isinstance(token, Relation):
            return token
        if token.gaps:
            token = token.with_gaps(self.record_gaps(tag.frame, tag.path, token.gaps))
        lineage = self.compiled_step.position.lineage
        tag.frame.add_provenance(self.index, tag.path, token.provenance)
        return inherit_provenance(
            inherit_gaps(token, tag, lineage), tag, lineage & self.compiled_step.data_ancestors
        )

    def record_gaps(self, frame: Frame, path: TagPath, gaps: Sequence[Gap]) -> tuple[Gap, ...]:
        """Record `gaps` in `frame` and in the run's result. Return them with `step` filled in."""
        attributed_gaps = tuple(gap if gap.step else dataclasses.replace(gap, step=self.name) for gap in gaps)
        frame.add_gaps(self.index, path, attributed_gaps)
        if len(self.scheduler.gaps) < MAX_GAPS_PER_RUN:
            self.scheduler.gaps |= dict.fromkeys(attributed_gaps)
        return attributed_gaps

    def emit_token(self, tag: Tag, outcome: int, token: Any) -> None:
        if self.is_persistent_outcome[outcome]:
            port_id = compute_port_id(self.index, outcome)
            tag.persistent_tokens[port_id] = token
            for resume, inner_tag, tokens in tag.blocked_firings.pop(port_id, ()):
                resume(inner_tag, tokens)
        for callback, slot in self.subscribers[outcome]:
            callback(tag, slot, token)

    def handle_exception(
        self, tag: Tag, tokens: Sequence[Any], error: BaseException, path: TagPath | None = None
    ) -> int:
        failure = Failure(
            self.name, tokens[0] if tokens else None, error, self.executor.compiled_plan.plan.redact
        )
        return self.handle_failure(tag, failure, path)

    def handle_failure(self, tag: Tag, failure: Failure, path: TagPath | None = None) -> int:
        """Emit `failure` and record a gap if the error port has a consumer. Otherwise stop the frame."""
        if self.subscribers[ERROR] or self.is_persistent_outcome[ERROR]:
            self.record_gaps(tag.frame, path or tag.path, [failure.to_gap()])
            self.emit_token(tag, ERROR, failure)
        else:
            self.executor.stop_frame(tag.frame, failure)
        return ERROR

    def release_firing(self, frame: Frame) -> None:
        """Count one firing as finished. Call it after emitting, or `frame` could appear idle too early."""
        remaining_count = frame.pending_counts[self.index] = frame.pending_counts[self.index] - 1
        if not remaining_count:
            frame.active_mask ^= self.step_bit
            self.executor.close_if_idle(frame)

    def cancel_firings(self, frame: Frame) -> None:
        """Drop the ready firings that belong to `frame`."""
        if not (frame.active_mask & self.step_bit and self.ready):
            return
        other_firings = [firing for firing in self.ready if firing[0].frame is not frame]
        dropped_count = len(self.ready) - len(other_firings)
        self.ready.clear()
        self.ready += other_firings
        if not other_firings:
            self.scheduler.ready_mask ^= self.scheduler_bit
        for _ in range(dropped_count):
            self.release_firing(frame)
