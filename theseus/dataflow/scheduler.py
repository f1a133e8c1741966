"""Selects the next firing and owns the tasks that run firings. Use it only on the event loop's thread."""

import asyncio
from collections.abc import Awaitable, Callable, Sized
from math import inf
from time import perf_counter
from typing import Any, Protocol

from theseus.dataflow.frames import Frame, Tag
from theseus.dataflow.metrics import StepMetrics
from theseus.dataflow.tokens import Gap

BACKPRESSURE_THRESHOLD = 32
"""The length of a step's ready queue at which its producers stop firing."""
TIME_SLICE_SECONDS = 0.005
"""The time after which inline firings yield to the event loop."""
FIRINGS_PER_TASK = 64
CANCEL_RETRY_SECONDS = 5.0
"""The interval at which a firing that ignores cancellation is cancelled again."""


class SchedulableNode(Protocol):
    """The interface through which the scheduler starts the firings of a step."""

    scheduler_bit: int

    @property
    def ready(self) -> Sized: ...

    def can_start(self) -> bool: ...

    def has_backpressure(self) -> bool: ...

    def start_firing(self) -> None: ...


class FiringHandler(Protocol):
    """The interface through which the scheduler runs and completes a `Firing`."""

    def execute_firing(self, firing: Firing) -> Awaitable[Any]: ...

    def finish_firing(self, firing: Firing, result: Any, error: BaseException | None) -> None: ...

    def handle_timeout(self, firing: Firing) -> None: ...


class Firing:
    """The state of a firing that completes asynchronously."""

    __slots__ = (
        "deadline",
        "has_timed_out",
        "is_stopped",
        "is_waiting_for_thread",
        "node",
        "start_time",
        "sub_frame",
        "tag",
        "task",
        "tokens",
    )
    sub_frame: Frame
    """Set only for a Fork: the frame of its sub-plan run."""

    def __init__(self, node: FiringHandler, tag: Tag, tokens: Any) -> None:
        self.node = node
        self.tag = tag
        self.tokens = tokens
        self.start_time = perf_counter()
        self.deadline = inf
        self.task: asyncio.Task[Any] | None = None
        self.is_stopped = self.has_timed_out = self.is_waiting_for_thread = False


class FiringScheduler:
    """Schedules the firings of one run, including its sub-plans."""

    def __init__(self, serial: bool) -> None:
        self.serial = serial
        self.nodes: list[SchedulableNode] = []
        """The nodes of the plan and its sub-plans, producers first."""
        self.ready_mask = 0
        """The bit mask of the nodes that have ready firings."""
        self.gaps: dict[Gap, None] = {}
        self.step_metrics: dict[str, StepMetrics] = {}
        self._running_count = 0
        self._timed_firings: set[Firing] = set()
        self._paused_streams: dict[asyncio.Future[None], SchedulableNode] = {}
        self._loop = asyncio.get_running_loop()
        self._task_group = asyncio.TaskGroup()
        self._wake_event = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._timer_deadline = inf
        self._has_idle_task = False
        self._next_firing: Firing | None = None

    async def run_until_idle(self, frame: Frame, on_cancel: Callable[[Frame], None]) -> None:
        """Start firings until none is ready or running in `frame`. No task outlives this call.

        If the caller is cancelled, call `on_cancel(frame)` and wait for the running firings before
        re-raising.
        """
        cancellation = None
        try:
            async with self._task_group:
                self.start_ready_firings()
                while frame.active_mask:
                    try:
                        await (asyncio.sleep(0) if self._wake_event.is_set() else self._wake_event.wait())
                    except asyncio.CancelledError as error:
                        if cancellation:
                            raise
                        cancellation = error
                        on_cancel(frame)
                    self._wake_event.clear()
                    if not self.serial:
                        self._start_round_robin()
                    self.start_ready_firings()
        finally:
            if self._timer:
                self._timer.cancel()
        if cancellation:
            raise cancellation

    def _start_round_robin(self) -> None:
        """Start one firing per node, since consumer-first order could starve an unrelated branch."""
        self._resume_streams()
        for node in self.nodes:
            if node.ready and node.can_start():
                node.start_firing()

    def wake_up(self, _: object = None) -> None:
        self._wake_event.set()

    def start_ready_firings(self) -> None:
        """Start firings for up to one time slice, consumers first to keep few tokens in memory."""
        nodes, serial = self.nodes, self.serial
        candidates, slice_end = self.ready_mask, perf_counter() + TIME_SLICE_SECONDS
        while candidates and not (serial and self._running_count):
            node = nodes[candidates.bit_length() - 1]
            if node.can_start():
                node.start_firing()
                if perf_counter() > slice_end:
                    self._wake_event.set()
                    return
                candidates = self.ready_mask
            else:
                candidates ^= node.scheduler_bit
        if self._paused_streams:
            self._resume_streams()

    def launch_firing(self, firing: Firing) -> None:
        self._running_count += 1
        if self._has_idle_task:
            self._has_idle_task, self._next_firing = False, firing
        else:
            self._task_group.create_task(self._run_firings(firing), name="theseus-firing")

    async def _run_firings(self, first_firing: Firing) -> None:
        """Run `first_firing` and then firings that it enabled, since a task costs more than a firing."""
        task = asyncio.current_task()
        assert task is not None
        self._next_firing = first_firing
        del first_firing
        for remaining in reversed(range(FIRINGS_PER_TASK)):
            firing, self._next_firing = self._next_firing, None
            if firing is None:
                return
            firing.task = task
            result, error = None, None
            try:
                if not firing.is_stopped:
                    result = await firing.node.execute_firing(firing)
            except (Exception, SystemExit, asyncio.CancelledError) as raised:
                error = raised
            self._running_count -= 1
            firing.node.finish_firing(firing, result, error)
            self._has_idle_task = remaining > 0 and not task.cancelling()
            self.start_ready_firings()
            self._has_idle_task = False

    async def pause_stream(self, node: SchedulableNode) -> None:
        """Suspend a stream of `node` between two tokens until it has no back-pressure."""
        waiter = self._loop.create_future()
        self._paused_streams[waiter] = node
        self._running_count -= 1
        try:
            self.start_ready_firings()
            await waiter
        finally:
            if self._paused_streams.pop(waiter, None):
                self._running_count += 1

    def _resume_streams(self) -> None:
        for waiter, node in list(self._paused_streams.items()):
            if not (waiter.done() or node.has_backpressure() or (self.serial and self._running_count)):
                del self._paused_streams[waiter]
                self._running_count += 1
                waiter.set_result(None)

    def set_deadline(self, firing: Firing, deadline: float) -> None:
        """Set the timeout of `firing`. All share one timer: one each would double a cheap firing's cost."""
        firing.deadline = deadline
        self._timed_firings.add(firing)
        if deadline < self._timer_deadline:
            if self._timer:
                self._timer.cancel()
            self._timer_deadline = deadline
            self._timer = self._loop.call_later(max(0, deadline - perf_counter()), self._handle_timeouts)

    def clear_deadline(self, firing: Firing) -> None:
        self._timed_firings.discard(firing)

    def _handle_timeouts(self) -> None:
        self._timer_deadline, now = inf, perf_counter()
        for firing in list(self._timed_firings):
            if firing not in self._timed_firings:
                continue
            if firing.deadline > now:
                self.set_deadline(firing, firing.deadline)
            else:
                firing.node.handle_timeout(firing)
        self._wake_event.set()
