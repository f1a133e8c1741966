"""Asynchronous writes to the store, on one thread that batches small writes into shared transactions."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Self

import janus

from theseus.store.errors import StoreUnavailableError
from theseus.store.model import Commit, RunSummary
lazy from theseus.store.store import Store

_MAX_WRITES_PER_TRANSACTION = 1_000
"""Limits how long other processes wait for the write lock."""

_WriterTask = tuple[Callable[[], Any], asyncio.Future[Any]]


class StoreWriter:
    """An async context manager that runs writes on a thread. Exiting waits for all submitted writes.

    Cancelling a caller does not cancel its write, just as a write may complete right before a crash.
    """

    def __init__(self, store: Store) -> None:
        self.store = store
        self._commits = _WriteBatcher(self, store.commit)
        self._runs = _WriteBatcher(self, self._add_runs)

    async def __aenter__(self) -> Self:
        self._loop = asyncio.get_running_loop()
        # The queue needs no size limit, because each caller awaits its task.
        self._tasks: janus.Queue[_WriterTask] = janus.Queue()
        self._thread = threading.Thread(target=self._process_tasks, name="theseus-store", daemon=True)
        self._thread.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self._commits.wait_until_drained()
            await self._runs.wait_until_drained()
            await self.call(self._tasks.shutdown)
            self._thread.join()
        finally:
            self._tasks.shutdown()
        await self._tasks.aclose()

    async def commit(self, commit: Commit) -> bool:
        """Return True once `commit` is durable, or False if an overlapping check committed first."""
        return await self._commits.add(commit)

    async def add_run(self, run: RunSummary) -> None:
        await self._runs.add(run)

    async def call[*Ts, R](self, function: Callable[[*Ts], R], *args: *Ts) -> R:
        """Call `function(*args)` on the writer thread, and return its result."""
        future: asyncio.Future[R] = self._loop.create_future()
        self._tasks.async_q.put_nowait((partial(function, *args), future))
        return await future

    def _add_runs(self, runs: Sequence[RunSummary]) -> list[None]:
        self.store.add_runs(runs)
        return [None] * len(runs)

    def _process_tasks(self) -> None:
        with suppress(janus.SyncQueueShutDown):
            while True:
                self._run_task(*self._tasks.sync_q.get())

    def _run_task(self, function: Callable[[], Any], future: asyncio.Future[Any]) -> None:
        try:
            result = function()
        except Exception as error:  # Raised in the caller through its future.
            self._loop.call_soon_threadsafe(_resolve_future, future, None, error)
        else:
            self._loop.call_soon_threadsafe(_resolve_future, future, result, None)


class _WriteBatcher[T, R]:
    """Batches the items for one `write` function. Those added during a transaction share the next one."""

    def __init__(self, writer: StoreWriter, write: Callable[[Sequence[T]], Sequence[R]]) -> None:
        self._writer = writer
        self._write = write
        self._pending: list[tuple[T, asyncio.Future[R]]] = []
        self._task: asyncio.Task[None] | None = None

    def add(self, item: T) -> asyncio.Future[R]:
        future: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        self._pending.append((item, future))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._drain())
        return future

    async def wait_until_drained(self) -> None:
        if self._task is not None:
            await self._task

    async def _drain(self) -> None:
        while self._pending:
            batch, self._pending = (
                self._pending[:_MAX_WRITES_PER_TRANSACTION],
                self._pending[_MAX_WRITES_PER_TRANSACTION:],
            )
            await self._write_batch(batch)

    async def _write_batch(self, batch: list[tuple[T, asyncio.Future[R]]]) -> None:
        try:
            results = await self._writer.call(self._write, [item for item, _ in batch])
        except Exception as error:  # Raised in the callers through their futures.
            if len(batch) > 1 and not isinstance(error, StoreUnavailableError):
                # Bisect to isolate the write that fails, so that the others still commit.
                await self._write_batch(batch[: len(batch) // 2])
                await self._write_batch(batch[len(batch) // 2 :])
            else:
                for _, future in batch:
                    _resolve_future(future, None, error)
        else:
            for (_, future), result in zip(batch, results, strict=True):
                _resolve_future(future, result, None)


def _resolve_future(future: asyncio.Future[Any], result: Any, error: Exception | None) -> None:
    if future.done():
        return
    if error is None:
        future.set_result(result)
    else:
        future.set_exception(error)
