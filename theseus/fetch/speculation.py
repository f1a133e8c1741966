"""Speculative pagination: prefetches the pages that the previous check's Next links led to.

A prefetch has no side effects. Its cookies are stored and its errors raised only when the check sends the
identical request, including headers and cookies. Otherwise its response is discarded.
"""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any

from theseus.fetch.errors import FetchError
from theseus.fetch.messages import PreparedRequest, Request, Response, Validators

PrefetchChain = Sequence[tuple[Request, Validators | None]]
"""The requests of the previous check's pagination in order, each with the validators to send."""


@dataclass
class Prefetch:
    request: Request
    validators: Validators | None
    prepared: PreparedRequest | None = None
    """Set after the robots.txt check has passed."""
    task: asyncio.Task[Response | None] | None = None

    @property
    def is_sent(self) -> bool:
        return self.prepared is not None and self.prepared.is_sent


class Prefetcher:
    """A sliding window of prefetches over `chain`, just ahead of the page that the check has reached."""

    def __init__(
        self, chain: PrefetchChain, send: Callable[[Prefetch], Coroutine[Any, Any, Response]]
    ) -> None:
        self._chain = [
            Prefetch(request, validators)
            for request, validators in dict(chain).items()
            if request.method == "GET"
        ]
        self._indexes = {prefetch.request: index for index, prefetch in enumerate(self._chain)}
        self._send = send
        self._window: dict[Request, Prefetch] = {}
        self._next_index = 0
        self._tasks: set[asyncio.Task[Response | None]] = set()
        self._sent_count = 0
        self._used_count = 0
        self._is_stopped = False

    @property
    def has_missed(self) -> bool:
        """Whether more than half of the sent prefetches were unused."""
        return self._sent_count > 2 * self._used_count

    def advance_window(self, completed_request: Request, window_size: int) -> None:
        """Discard the prefetches up to `completed_request`, and start up to `window_size` after it."""
        index = self._indexes.get(completed_request, -1)
        if index < 0 and self._next_index:
            return  # The check has diverged from the previous chain, but may rejoin it.
        for request in [request for request in self._window if self._indexes[request] <= index]:
            _discard_prefetch(self._window.pop(request))
        self._next_index = max(self._next_index, index + 1)
        while (
            not self._is_stopped and len(self._window) < window_size and self._next_index < len(self._chain)
        ):
            prefetch = self._chain[self._next_index]
            self._next_index += 1
            self._window[prefetch.request] = prefetch
            prefetch.task = asyncio.create_task(self._run_prefetch(prefetch))
            self._tasks.add(prefetch.task)
            prefetch.task.add_done_callback(self._tasks.discard)

    async def take_response(self, prepared: PreparedRequest) -> Response | None:
        """Return the prefetched response to a request identical to `prepared`, or None if none is usable."""
        prefetch = self._window.pop(prepared.request, None)
        if prefetch is None or prefetch.task is None:
            return None
        if prefetch.prepared is None or prefetch.prepared.headers == prepared.headers:
            response, prefetch.task = await prefetch.task, None
            has_same_headers = prefetch.prepared is not None and prefetch.prepared.headers == prepared.headers
            if response and has_same_headers and _is_usable_response(response):
                self._used_count += 1
                return response
        if prefetch.prepared and prefetch.prepared.headers.get("Cookie") != prepared.headers.get("Cookie"):
            self._stop_prefetching()
        _discard_prefetch(prefetch)
        return None

    async def close(self) -> None:
        self._stop_prefetching()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _run_prefetch(self, prefetch: Prefetch) -> Response | None:
        try:
            response = await self._send(prefetch)
        except FetchError:
            return None
        finally:
            self._sent_count += prefetch.is_sent
        if response.status in (429, 503):
            self._is_stopped = True
            for other in list(self._window.values()):
                if not other.is_sent and other is not prefetch:
                    _discard_prefetch(self._window.pop(other.request))
        return response

    def _stop_prefetching(self) -> None:
        self._is_stopped = True
        while self._window:
            _discard_prefetch(self._window.popitem()[1])


def _discard_prefetch(prefetch: Prefetch) -> None:
    # A sent request keeps its slot until the response arrives, because the host is still processing it.
    if prefetch.task and not prefetch.is_sent:
        prefetch.task.cancel()
    prefetch.task = None


def _is_usable_response(response: Response) -> bool:
    # An error or a redirect may be caused by requesting the page out of order, so the request is repeated.
    requests_pause = response.status in (429, 503) and "Retry-After" in response.headers
    return 200 <= response.status < 300 or response.status == 304 or requests_pause
