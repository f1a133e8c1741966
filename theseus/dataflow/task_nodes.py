"""The nodes for async operators, blocking operators and operators that yield a stream."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Generator
from contextlib import aclosing
from time import perf_counter
from typing import Any

from theseus.dataflow.compiler import CompiledStep
from theseus.dataflow.frames import Frame, Tag
from theseus.dataflow.nodes import TRUE, Node, PlanExecutor
from theseus.dataflow.scheduler import CANCEL_RETRY_SECONDS, FIRINGS_PER_TASK, Firing
from theseus.dataflow.threads import ThreadPool
from theseus.dataflow.tokens import Gap, Outcome
from theseus.errors import TheseusError

END_OF_STREAM = object()


class TimeLimitError(TheseusError):
    def __init__(self, seconds: float | None) -> None:
        super().__init__(
            f'no result after {seconds:g} s. To allow more time, increase the step\'s "time_limit".'
        )


class TaskNode(Node):
    """Runs an async operator in a task."""

    def __init__(self, executor: PlanExecutor, compiled_step: CompiledStep) -> None:
        super().__init__(executor, compiled_step)
        assert compiled_step.step is not None
        self.available_slots = compiled_step.step.concurrency or executor.concurrency
        self.time_limit = compiled_step.step.time_limit
        self.running: dict[Firing, None] = {}

    def start_firing(self) -> None:
        self.scheduler.launch_firing(self.begin_firing())

    def begin_firing(self) -> Firing:
        firing = Firing(self, *self.pop_firing())
        self.available_slots -= 1
        self.running[firing] = None
        if self.time_limit:
            self.scheduler.set_deadline(firing, firing.start_time + self.time_limit)
        return firing

    def execute_firing(self, firing: Firing) -> Awaitable[Any]:
        awaitable: Awaitable[Any] = self.call_operator(firing.tag, firing.tokens)
        return awaitable

    def finish_firing(self, firing: Firing, result: Any, error: BaseException | None) -> None:
        tag = firing.tag
        self.available_slots += 1
        del self.running[firing]
        self.scheduler.clear_deadline(firing)
        if not tag.frame.is_stopped:
            self.metrics.record_firing(self.emit_outcome(firing, result, error), firing.start_time)
        self.release_firing(tag.frame)

    def emit_outcome(self, firing: Firing, result: Any, error: BaseException | None) -> int:
        if firing.has_timed_out:
            error = TimeLimitError(self.time_limit)
        if error is None:
            try:
                return self.emit_result(firing.tag, result)
            except TheseusError as raised:
                error = raised
        return self.handle_exception(firing.tag, firing.tokens, error)

    def handle_timeout(self, firing: Firing) -> None:
        firing.has_timed_out = True
        self.cancel_firing(firing)

    def cancel_firing(self, firing: Firing) -> None:
        firing.is_stopped = True
        self.scheduler.set_deadline(firing, perf_counter() + CANCEL_RETRY_SECONDS)
        if firing.task:
            firing.task.cancel()

    def cancel_firings(self, frame: Frame) -> None:
        """Drop the ready firings of `frame` and cancel its running ones."""
        if frame.active_mask & self.step_bit:
            super().cancel_firings(frame)
            for firing in list(self.running):
                if firing.tag.frame is frame and not firing.is_stopped:
                    self.cancel_firing(firing)


class ThreadNode(TaskNode):
    """Runs a blocking operator on a thread. The time limit excludes the wait for a free thread."""

    def execute_firing(self, firing: Firing) -> Awaitable[Any]:
        tag, tokens = firing.tag, firing.tokens
        threads: ThreadPool = tag.frame.resources[ThreadPool]
        arguments = [getter(tokens, tag) for getter in self.compiled_step.arguments]
        fire = self.get_configured_operator(tag, tokens).fire

        def fire_on_thread() -> Any:
            firing.start_time, firing.is_waiting_for_thread = perf_counter(), False
            return fire(*arguments)

        firing.is_waiting_for_thread = True
        return threads.call(fire_on_thread)

    def handle_timeout(self, firing: Firing) -> None:
        now = perf_counter()
        deadline = (now if firing.is_waiting_for_thread else firing.start_time) + (self.time_limit or 0)
        if deadline > now and not firing.is_stopped:
            self.scheduler.set_deadline(firing, deadline)
        else:
            super().handle_timeout(firing)


class StreamCursor:
    """The position in a stream. It gives each item that the operator yields a child tag of `tag`."""

    __slots__ = ("item_count", "items", "node", "tag")

    def __init__(self, node: Node, tag: Tag, items: Any) -> None:
        self.node, self.tag, self.items = node, tag, items
        self.item_count = 0

    def emit_token(self, item: Any, start_time: float) -> None:
        node, tag = self.node, self.tag.create_child(self.item_count)
        self.item_count += 1
        if type(item) is Gap:
            node.record_gaps(tag.frame, tag.path, [item])
        else:
            node.emit_token(tag, TRUE, node.propagate_gaps(tag, item))
            node.metrics.record_firing(TRUE, start_time)

    def handle_exception(self, tokens: Any, error: BaseException) -> int:
        # Record the gap at the next token's path, so that earlier tokens remain complete.
        return self.node.handle_exception(self.tag, tokens, error, (*self.tag.path, self.item_count))


class CursorNode(Node):
    """Runs an inline generator such as Iterate. Each token is one firing, so back-pressure applies."""

    cursor: StreamCursor | None = None

    def start_firing(self) -> None:
        tag, tokens = self.ready[0]
        start_time = perf_counter()
        cursor = self.cursor = self.cursor or StreamCursor(self, tag, None)
        try:
            cursor.items = cursor.items or self.call_operator(tag, tokens)
            item, error = next(cursor.items, END_OF_STREAM), None
        except (Exception, SystemExit) as raised:
            item, error = END_OF_STREAM, raised
        if item is not END_OF_STREAM:
            cursor.emit_token(item, start_time)
            return
        self.pop_firing()
        self.cursor = None
        self.metrics.record_firing(
            cursor.handle_exception(tokens, error) if error else self.emit_result(tag, Outcome.FALSE),
            start_time,
        )
        self.release_firing(tag.frame)

    def cancel_firings(self, frame: Frame) -> None:
        if self.cursor and self.cursor.tag.frame is frame:
            self.cursor = None
        super().cancel_firings(frame)


class StreamNode(TaskNode):
    """Runs an async or blocking generator. The time limit applies to each token."""

    def __init__(self, executor: PlanExecutor, compiled_step: CompiledStep) -> None:
        super().__init__(executor, compiled_step)
        self.cursors: dict[Firing, StreamCursor] = {}

    def finish_firing(self, firing: Firing, result: Any, error: BaseException | None) -> None:
        super().finish_firing(firing, result, error)
        self.cursors.pop(firing, None)

    async def execute_firing(self, firing: Firing) -> StreamCursor:
        assert self.compiled_step.step is not None
        self.cursors[firing] = cursor = StreamCursor(
            self, firing.tag, self.call_operator(firing.tag, firing.tokens)
        )
        if not self.compiled_step.step.declaration.is_async:
            cursor.items = _iterate_on_threads(cursor.items, firing.tag.frame.resources[ThreadPool])
        async with aclosing(cursor.items) as items:
            async for item in items:
                if not firing.is_stopped:
                    cursor.emit_token(item, firing.start_time)
                    await self._wait_for_consumers(firing, cursor.item_count)
                if firing.is_stopped:
                    break
        return cursor

    async def _wait_for_consumers(self, firing: Firing, item_count: int) -> None:
        self.scheduler.clear_deadline(firing)
        await self.scheduler.pause_stream(self)
        if item_count % FIRINGS_PER_TASK == 0:
            await asyncio.sleep(0)  # Yield to the event loop in case the operator never awaits.
        firing.start_time = perf_counter()
        if self.time_limit and not firing.is_stopped:
            self.scheduler.set_deadline(firing, firing.start_time + self.time_limit)

    def emit_outcome(self, firing: Firing, result: Any, error: BaseException | None) -> int:
        if firing.has_timed_out:
            error = TimeLimitError(self.time_limit)
        if error is None:
            return self.emit_result(firing.tag, Outcome.FALSE)
        return (self.cursors.get(firing) or StreamCursor(self, firing.tag, None)).handle_exception(
            firing.tokens, error
        )


async def _iterate_on_threads(items: Generator[Any], threads: ThreadPool) -> AsyncGenerator[Any]:
    try:
        while (item := await threads.call(next, items, END_OF_STREAM)) is not END_OF_STREAM:
            yield item
    finally:
        if not items.gi_running:  # type: ignore[attr-defined]
            await threads.call(items.close)
