"""An event loop that lets synchronous code call coroutines."""

import asyncio
import atexit
import sys
import threading
from collections.abc import AsyncGenerator, Awaitable, Generator
from concurrent.futures import Future
from typing import Any, Self

if sys.platform == "win32":
    lazy from asyncio import run as run_loop
else:
    lazy from uvloop import run as run_loop

__all__ = ["BackgroundEventLoop", "run_loop"]


class BackgroundEventLoop:
    """A context manager that runs an event loop on a dedicated thread.

    The loop keeps running while the caller is busy, and works if the caller's thread already has a loop, as
    in a notebook. On exit, unfinished tasks are cancelled and awaited.
    """

    def __enter__(self) -> Self:
        started: Future[None] = Future()
        self._thread = threading.Thread(
            target=run_loop, args=[self._run_until_closed(started)], name="theseus-loop", daemon=True
        )
        self._thread.start()
        started.result()
        # A partly consumed stream never exits the context, and daemon threads stop after atexit.
        atexit.register(self.__exit__)
        return self

    def __exit__(self, *_: object) -> None:
        atexit.unregister(self.__exit__)
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._closing.set)
        if self._can_block():
            self._thread.join()

    def _can_block(self) -> bool:
        """Return whether the current thread can block on the loop thread.

        The garbage collector may close a partly consumed stream on any thread, or after the loop has ended.
        """
        return self._thread.is_alive() and threading.current_thread() is not self._thread

    async def _run_until_closed(self, started: Future[None]) -> None:
        self._loop, self._closing = asyncio.get_running_loop(), asyncio.Event()
        started.set_result(None)
        await self._closing.wait()

    def run_coroutine[T](self, awaitable: Awaitable[T]) -> T:
        """Block until `awaitable` completes on the loop, and return its result."""

        async def await_result() -> T:
            return await awaitable

        return asyncio.run_coroutine_threadsafe(await_result(), self._loop).result()

    def iterate_generator[T](self, source: AsyncGenerator[T]) -> Generator[T]:
        """Yield the items of `source`. Closing the returned generator closes `source`."""
        sentinel: Any = object()
        while (item := self.run_coroutine(anext(source, sentinel))) is not sentinel:
            try:
                yield item
            except GeneratorExit:
                if self._can_block():
                    self.run_coroutine(source.aclose())
                raise
