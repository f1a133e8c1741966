"""The process pool for all local extraction and for expensive parsing, built on loky.

Workers are leased exclusively: a snapshot run leases one for each core, and an agent's page leases one.
A crash or a cancellation therefore terminates only the workers of that lease. Released workers serve
the next lease of the same size, and exit when they have been idle for `IDLE_TIMEOUT` seconds.
"""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self
from weakref import WeakKeyDictionary
lazy import asyncio
lazy from multiprocessing import current_process, get_context

lazy import psutil
lazy from loky import ProcessPoolExecutor

from theseus.documents.limits import DocumentError, ResourceLimits
from theseus.extraction.processes import (
    call_with_cpu_timer,
    count_usable_cores,
    initialize_forked_worker,
    initialize_worker,
    preload_parsers,
)
lazy from theseus.extraction.program import Program

IDLE_TIMEOUT = 30
MIN_SECONDS_TO_SPAWN = 0.6
"""Seconds of remaining work below which starting workers costs more than it saves."""
MIN_SECONDS_IF_FORKED = 0.25
"""The same threshold inside `prefork_workers`."""
SLOW_TASK_SECONDS = 1.0
"""Seconds after which a task of `run_isolated` no longer counts against the number of cores."""
MAX_PROCESSES_PER_CORE = 4
_POLL_SECONDS = 0.02
_CPU_TIMER_MARGIN_SECONDS = 30


class _ProcessPool:
    """The idle loky executors, by worker count. Each list operation is atomic, so it needs no lock."""

    def __init__(self) -> None:
        self._idle_executors = defaultdict[int, list[Any]](list)
        self.has_forked_workers = False

    def acquire_executor(self, worker_count: int) -> Any:
        try:
            return self._idle_executors[worker_count].pop()
        except IndexError:
            return self.create_executor(worker_count)

    def create_executor(self, worker_count: int) -> Any:
        return ProcessPoolExecutor(
            worker_count, timeout=IDLE_TIMEOUT, initializer=initialize_worker, initargs=(os.getpid(),)
        )

    def release_executor(self, worker_count: int, executor: Any) -> None:
        self._idle_executors[worker_count].append(executor)

    def shut_down_if_idle(self, worker_count: int, executor: Any, *, kill_workers: bool) -> None:
        with suppress(ValueError):
            self._idle_executors[worker_count].remove(executor)
            executor.shutdown(kill_workers=kill_workers)


_pool = _ProcessPool()


class WorkerLease:
    """A context manager for the exclusive use of `worker_count` workers, which start on first use.

    On a normal exit the workers return to the pool. On an exception they are killed.
    """

    def __init__(self, worker_count: int) -> None:
        self.worker_count = worker_count
        self._executor = _pool.acquire_executor(worker_count)
        self._has_submitted = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is None:
            _pool.release_executor(self.worker_count, self._executor)
        else:
            self._executor.shutdown(wait=False, kill_workers=True)

    def submit_call[T](self, function: Callable[..., T], /, *arguments: Any) -> Future[T]:
        """Schedule `function(*arguments)`. Raises `BrokenExecutor` if a worker died during this lease."""
        is_first_call, self._has_submitted = not self._has_submitted, True
        try:
            future: Future[T] = self._executor.submit(function, *arguments)
        except BrokenExecutor:
            if not is_first_call:
                raise
            # A worker died before this lease began, so the caller's code did not cause it.
            self._executor = _pool.create_executor(self.worker_count)
            future = self._executor.submit(function, *arguments)
        return future

    def measure_usage(self) -> dict[int, tuple[float, int]]:
        """Return the CPU seconds and resident bytes of each worker, by process id."""
        usage = {}
        # loky has no public accessor for its processes.
        for pid in list(self._executor._processes):
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                usage[pid] = sum(process.cpu_times()[:2]), process.memory_info().rss
        return usage


def is_worth_using_processes(remaining_seconds: float) -> bool:
    return remaining_seconds > (MIN_SECONDS_IF_FORKED if _pool.has_forked_workers else MIN_SECONDS_TO_SPAWN)


@contextmanager
def prefork_workers(worker_count: int | None) -> Iterator[None]:
    """Fill the pool with forks of this process, which skip interpreter startup and imports.

    `worker_count` defaults to the number of cores. Enter this before any user code runs, or the forks
    would share the files and connections that it opens. Does nothing where forking is unsafe: outside
    Linux, or if this process has another thread.
    """
    thread_count = len(list(Path("/proc/self/task").glob("*")))
    worker_count = (worker_count or count_usable_cores()) if thread_count == 1 else 0
    if worker_count < 2:
        yield
        return
    executor = ProcessPoolExecutor(
        worker_count,
        context=get_context("fork"),
        initializer=initialize_forked_worker,
        initargs=(os.getpid(),),
    )
    # The first task forks all workers, before loky starts its threads.
    executor.submit(int)
    _pool.release_executor(worker_count, executor)
    _pool.has_forked_workers, has_failed = True, True
    try:
        yield
        has_failed = False
    finally:
        _pool.has_forked_workers = False
        _pool.shut_down_if_idle(worker_count, executor, kill_workers=has_failed)


class _ConcurrencyLimits:
    """The semaphores that limit the `run_isolated` and `run_with_limits` calls of one event loop."""

    def __init__(self, core_count: int) -> None:
        self.all_tasks = asyncio.Semaphore(MAX_PROCESSES_PER_CORE * core_count)
        self.recent_tasks = asyncio.Semaphore(core_count)
        self.tasks_by_group = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(core_count))


_limits_by_loop: WeakKeyDictionary[asyncio.AbstractEventLoop, _ConcurrencyLimits] = WeakKeyDictionary()


def _get_concurrency_limits() -> _ConcurrencyLimits:
    loop = asyncio.get_running_loop()
    if (limits := _limits_by_loop.get(loop)) is None:
        limits = _limits_by_loop[loop] = _ConcurrencyLimits(count_usable_cores())
    return limits


async def run_isolated[T](program: Program, function: Callable[..., T], *arguments: Any) -> T:
    """Call `function(*arguments)` in a worker that runs nothing else. Cancelling kills that worker.

    `program` gets at most one worker for each core, so a slow program cannot starve the others.
    """
    limits = _get_concurrency_limits()
    async with limits.tasks_by_group[program.fingerprint], limits.all_tasks:
        with ExitStack() as stack:
            async with limits.recent_tasks:
                lease = stack.enter_context(WorkerLease(1))
                future = asyncio.wrap_future(await asyncio.to_thread(lease.submit_call, function, *arguments))
                await asyncio.wait([future], timeout=SLOW_TASK_SECONDS)
            return await future


class _Preempted(Exception):
    """A slow call found no free slot, so its worker is killed and the call is repeated later."""


async def run_with_limits[T](
    group: str,
    function: Callable[[], T],
    limits: ResourceLimits,
    input_size: int,
    *,
    before_start: Callable[[], None],
) -> T:
    """Return `function()`, run in a worker. Kills the worker and raises ResourceLimitError past `limits`.

    A call first runs for `SLOW_TASK_SECONDS` in a slot for new calls, so it never waits for a slow one.
    `before_start` is called when `group` has a free slot, and may raise.
    """
    # A daemon process, such as a Dask worker, is denied children lest they outlive it. These exit with it.
    current_process().daemon = False
    slots = _get_concurrency_limits()
    async with slots.tasks_by_group[group]:
        before_start()
        try:
            with suppress(_Preempted), ExitStack() as stack:
                async with slots.recent_tasks:
                    call = _MonitoredCall(stack.enter_context(WorkerLease(1)), function, limits, input_size)
                    await call.start()
                    is_done = await call.wait_until_done(SLOW_TASK_SECONDS)
                if not is_done:
                    if slots.all_tasks.locked():
                        raise _Preempted
                    async with slots.all_tasks:
                        await call.wait_until_done()
                stack.close()
                return call.get_result()
            async with slots.all_tasks:
                with WorkerLease(1) as lease:
                    call = _MonitoredCall(lease, function, limits, input_size)
                    await call.start()
                    await call.wait_until_done()
            return call.get_result()
        except MemoryError:
            raise limits.make_memory_error(input_size) from None
        except BrokenExecutor:
            raise DocumentError("the process that read the page crashed or ran out of memory.") from None


class _MonitoredCall[T]:
    """A call in the worker of `lease`, whose usage this process polls. That works on every platform."""

    def __init__(
        self, lease: WorkerLease, function: Callable[[], T], limits: ResourceLimits, input_size: int
    ) -> None:
        self._lease, self._function, self._limits, self._input_size = lease, function, limits, input_size
        self._max_seconds = limits.get_cpu_seconds(input_size)
        self._used_seconds = 0.0

    async def start(self) -> None:
        await asyncio.wrap_future(await asyncio.to_thread(self._lease.submit_call, preload_parsers))
        self._initial_usage = self._lease.measure_usage()
        timer_seconds = self._max_seconds + _CPU_TIMER_MARGIN_SECONDS
        self._future: asyncio.Future[T] = asyncio.wrap_future(
            self._lease.submit_call(call_with_cpu_timer, self._function, timer_seconds)
        )
        # Killing the worker sets an exception that nobody reads, which asyncio would log.
        self._future.add_done_callback(lambda future: future.cancelled() or future.exception())

    async def wait_until_done(self, cpu_seconds: float = math.inf) -> bool:
        """Return whether the call ended within `cpu_seconds`. Raises ResourceLimitError past a limit."""
        while self._used_seconds <= cpu_seconds:
            await asyncio.wait([self._future], timeout=_POLL_SECONDS)
            if self._future.done():
                return True
            for pid, (seconds, memory) in self._lease.measure_usage().items():
                initial_seconds, initial_memory = self._initial_usage.get(pid, (0, 0))
                self._used_seconds = seconds - initial_seconds
                if memory - initial_memory > self._limits.get_memory_bytes(self._input_size):
                    raise self._limits.make_memory_error(self._input_size)
                if self._used_seconds > self._max_seconds:
                    raise self._limits.make_time_error(self._input_size)
        return False

    def get_result(self) -> T:
        return self._future.result()
