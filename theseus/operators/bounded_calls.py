"""Runs the work on a page within limits on CPU time and memory.

The work starts on a thread, which costs almost nothing. If a parser expects it to be expensive, or it turns
out to be, it is repeated in a worker process, which is killed at the limit. The function must therefore be
picklable (a closure is) and have no side effects.
"""

import asyncio
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from weakref import WeakKeyDictionary

lazy import psutil

from theseus.dataflow import ThreadPool
from theseus.documents.isolation import IsolationRequired, mark_shared_thread
from theseus.documents.limits import DEFAULT_LIMITS, ResourceLimitError, ResourceLimits
lazy from theseus.dataflow.background_loop import BackgroundEventLoop
lazy from theseus.extraction.process_pool import run_with_limits

THREAD_SECONDS = 1.0
"""The CPU time that a call may use on a thread, plus the same again for each MB of its input."""
MAX_EXCEEDED_CALLS = 3
"""After this many calls of one check have exceeded a limit, its other expensive calls fail at once."""
_POLL_SECONDS = 0.1
_ELAPSED_TO_CPU_RATIO = 20

isolation_callback: ContextVar[Callable[[], None] | None] = ContextVar("isolation_callback", default=None)
"""Called when work moves to a process, so that a scheduler can start other agents meanwhile."""

_failed_sizes: WeakKeyDictionary[ThreadPool, dict[str, int]] = WeakKeyDictionary()
"""By group: the size of an input that exceeded a limit. Similar inputs skip the thread until one succeeds,
since each attempt could leave another thread behind in native code."""


class BoundedCaller:
    """Makes the calls of one check. The checks of one `group`, such as an agent, share a few processes."""

    def __init__(self, threads: ThreadPool, limits: ResourceLimits = DEFAULT_LIMITS, group: str = "") -> None:
        self.limits = limits
        self._threads = threads
        self._group = group
        self._errors: list[ResourceLimitError] = []

    async def call[T](self, function: Callable[[], T], input_size: int) -> T:
        """Return `function()`, which reads `input_size` bytes. Raises ResourceLimitError past a limit."""
        failed_sizes = _failed_sizes.setdefault(self._threads, {})
        if input_size < failed_sizes.get(self._group, math.inf) / 2:
            with suppress(IsolationRequired):
                return await self.call_on_thread(function, input_size)
        try:
            result = await self.call_in_process(function, input_size)
        except ResourceLimitError:
            failed_sizes[self._group] = input_size
            raise
        failed_sizes.pop(self._group, None)
        return result

    async def call_on_thread[T](self, function: Callable[[], T], input_size: int) -> T:
        """Return `function()`, or raise IsolationRequired if it is too expensive for a thread."""
        timeout = asyncio.timeout(None)
        watchdog = _ThreadWatchdog(self.limits, input_size, timeout)
        try:
            async with timeout:
                return await self._threads.call(watchdog.run_function, function)
        except TimeoutError:
            if not timeout.expired():
                raise
            raise IsolationRequired from None
        finally:
            watchdog.stop_polling()

    async def call_in_process[T](self, function: Callable[[], T], input_size: int) -> T:
        if callback := isolation_callback.get():
            callback()

        def raise_if_exhausted() -> None:
            if len(self._errors) >= MAX_EXCEEDED_CALLS:
                raise ResourceLimitError(str(self._errors[0]))

        try:
            return await run_with_limits(
                self._group, function, self.limits, input_size, before_start=raise_if_exhausted
            )
        except ResourceLimitError as error:
            self._errors.append(error)
            raise


def call_bounded[T](function: Callable[[], T], input_size: int, limits: ResourceLimits = DEFAULT_LIMITS) -> T:
    """The blocking form of `BoundedCaller.call`, for code outside a check."""

    async def call_function() -> T:
        async with ThreadPool(1) as threads:
            return await BoundedCaller(threads, limits).call(function, input_size)

    with BackgroundEventLoop() as loop:
        return loop.run_coroutine(call_function())


class _ThreadWatchdog:
    """Expires `timeout` when the call uses too much CPU time, or this process grows too much during it."""

    def __init__(self, limits: ResourceLimits, input_size: int, timeout: asyncio.Timeout) -> None:
        self._limits, self._input_size, self._timeout = limits, input_size, timeout
        self._start: tuple[int | None, float, float] | None = None
        self._initial_memory = 0
        self._loop = asyncio.get_running_loop()
        self._timer = self._loop.call_later(_POLL_SECONDS, self._poll_usage)

    def run_function[T](self, function: Callable[[], T]) -> T:
        has_thread_clock = hasattr(time, "pthread_getcpuclockid")
        clock_id = time.pthread_getcpuclockid(threading.get_ident()) if has_thread_clock else None
        self._start = clock_id, _read_cpu_clock(clock_id), time.monotonic()
        try:
            with mark_shared_thread():
                return function()
        finally:
            self._start = None

    def stop_polling(self) -> None:
        self._timer.cancel()

    def _poll_usage(self) -> None:
        if (start := self._start) and self._is_too_expensive(*start):
            self._timeout.reschedule(self._loop.time())
        else:
            self._timer = self._loop.call_later(_POLL_SECONDS, self._poll_usage)

    def _is_too_expensive(self, clock_id: int | None, start_cpu_time: float, start_time: float) -> bool:
        size = self._input_size
        max_seconds = min(THREAD_SECONDS * (1 + size / 1e6), self._limits.get_cpu_seconds(size))
        memory = psutil.Process().memory_info().rss
        self._initial_memory = self._initial_memory or memory
        return (
            _read_cpu_clock(clock_id) - start_cpu_time > max_seconds
            or memory - self._initial_memory > self._limits.get_memory_bytes(size) / 2
            # A thread that waits for the lock of a shared document uses no CPU time.
            or time.monotonic() - start_time > max_seconds * _ELAPSED_TO_CPU_RATIO
        )


def _read_cpu_clock(clock_id: int | None) -> float:
    return time.process_time() if clock_id is None else time.clock_gettime(clock_id)
