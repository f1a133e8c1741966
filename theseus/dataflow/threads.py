"""A thread pool that keeps blocking calls off the event loop."""

import asyncio
import ctypes
import os
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, Self

import janus

DEFAULT_CONCURRENCY = 64
"""The default maximum of concurrent firings per step, and the size of a run's default thread pool."""
GRACE_PERIOD_SECONDS = 0.25
"""How long to wait for a cancelled call to return, and then again after interrupting it."""


class ThreadInterrupted(BaseException):
    """Raised inside a thread whose caller was cancelled. `except Exception` does not catch it."""


@dataclass(slots=True, eq=False)
class ThreadTask:
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    future: asyncio.Future[tuple[Any, BaseException | None]]
    thread: threading.Thread | None = None
    is_cancelled: bool = False
    has_returned: bool = False


class ThreadPool:
    """A thread pool that any number of runs can share. ThreadPool start on demand and are joined on exit."""

    def __init__(self, size: int | None = None) -> None:
        self.size = size or min(32, (os.cpu_count() or 1) + 4)
        self._tasks: janus.Queue[ThreadTask] = janus.Queue()
        self._threads: set[threading.Thread] = set()
        self._pending_count = 0
        self._lock = threading.Lock()

    @classmethod
    @asynccontextmanager
    async def for_run(cls) -> AsyncIterator[Self]:
        async with cls(DEFAULT_CONCURRENCY) as threads:
            yield threads

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._tasks.shutdown(immediate=True)
        for thread in self._threads:
            # Every task has returned or was abandoned, so these threads are idle and exit immediately.
            thread.join(GRACE_PERIOD_SECONDS)
        await self._tasks.aclose()

    async def call[*Arguments, R](self, function: Callable[[*Arguments], R], *arguments: *Arguments) -> R:
        """Return `function(*arguments)`, run on a thread. Cancelling the caller interrupts the function."""
        task = ThreadTask(function, arguments, asyncio.get_running_loop().create_future())
        self._tasks.async_q.put_nowait(task)
        self._pending_count += 1
        self._start_thread_if_needed()
        try:
            result: R
            result, error = await task.future
        except asyncio.CancelledError:
            await self._cancel_task(task)
            raise
        finally:
            self._pending_count -= 1
        if error is not None:
            raise error
        return result

    def _start_thread_if_needed(self) -> None:
        if len(self._threads) < min(self._pending_count, self.size):
            thread = threading.Thread(target=self._run_worker, name="theseus-operator", daemon=True)
            self._threads.add(thread)
            thread.start()

    def _run_worker(self) -> None:
        with suppress(janus.SyncQueueShutDown, ThreadInterrupted):
            while self._execute_task(self._tasks.sync_q.get()):
                pass

    def _execute_task(self, task: ThreadTask) -> bool:
        """Execute `task`, and return whether the current thread is still a member of the pool."""
        thread = threading.current_thread()
        with self._lock:
            if task.is_cancelled:
                return True
            task.thread = thread
        outcome: tuple[Any, BaseException | None]
        try:
            outcome = task.function(*task.arguments), None
        except BaseException as error:  # Re-raised in the caller.
            outcome = None, error
        with self._lock:
            task.has_returned = True
            if thread not in self._threads:
                return False
            task.future.get_loop().call_soon_threadsafe(_resolve_future, task, outcome)
        return True

    async def _cancel_task(self, task: ThreadTask) -> None:
        with self._lock:
            task.is_cancelled = True
            thread = task.thread
            if thread is None or task.has_returned:
                return
        try:
            await _wait_until(lambda: task.has_returned)
        finally:
            was_interrupted = self._interrupt_thread(task, thread)
            self._start_thread_if_needed()
        if was_interrupted:
            await _wait_until(lambda: not thread.is_alive())

    def _interrupt_thread(self, task: ThreadTask, thread: threading.Thread) -> bool:
        """Remove `thread` from the pool and raise Interrupted in it. Return False if `task` has returned.

        A thread that is inside a system call receives the exception only after that call returns.
        """
        with self._lock:
            if task.has_returned:
                return False
            self._threads.remove(thread)
            thread_id = ctypes.c_ulong(thread.ident or 0)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread_id, ctypes.py_object(ThreadInterrupted))
            return True


def _resolve_future(task: ThreadTask, outcome: tuple[Any, BaseException | None]) -> None:
    if not task.future.cancelled():
        task.future.set_result(outcome)


async def _wait_until(predicate: Callable[[], bool], poll_count: int = 50) -> None:
    for _ in range(poll_count):
        if predicate():
            return
        await asyncio.sleep(GRACE_PERIOD_SECONDS / poll_count)
