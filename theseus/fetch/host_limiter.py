"""Per-host limits shared by all agents: concurrency, delay between requests and Retry-After pauses."""

import asyncio
from heapq import heappop, heappush
from itertools import count

from theseus.clock import Clock
from theseus.fetch.errors import FetchError
from theseus.fetch.messages import Priority

DEFAULT_PER_HOST = 4
MAX_PAUSE_WAIT = 15.0
"""Requests wait for a pause of up to this many seconds. During a longer one they fail immediately."""
MAX_CONSECUTIVE_PAUSES = 3
"""After this many pauses without a successful response, requests fail during short pauses too."""

_sequence_numbers = count()


class HostLimiter:
    """A priority semaphore for the requests to one host, which also enforces delays and pauses."""

    def __init__(self, name: str, clock: Clock) -> None:
        self.name = name
        self.limit = DEFAULT_PER_HOST
        self.delay = 0.0
        self.paused_until = 0.0
        self.response_count = 0
        self._consecutive_pauses = 0
        self._clock = clock
        self._limits_by_agent: dict[str, int] = {}
        self._delays_by_agent: dict[str, float] = {}
        self._active_count = 0
        self._last_start_time = float("-inf")
        # A heap of (priority, sequence number, future). The result is None for a slot, or an error message.
        self._waiters: list[tuple[int, int, asyncio.Future[str | None]]] = []

    def set_limits(self, agent: str, per_host: int | None, delay: float) -> None:
        """Replace the limits of `agent`. The lowest `per_host` and highest `delay` of all agents apply."""
        if self._limits_by_agent.get(agent) != per_host:
            self._limits_by_agent.pop(agent, None)
            if per_host:
                self._limits_by_agent[agent] = per_host
            self.limit = min(self._limits_by_agent.values(), default=DEFAULT_PER_HOST)
            self._wake_waiters()
        if self._delays_by_agent.get(agent, 0.0) != delay:
            self._delays_by_agent[agent] = delay
            self.delay = max(self._delays_by_agent.values())

    def pause_requests(self, seconds: float) -> None:
        now = self._clock.now()
        # Concurrent requests that are all rejected count as one pause.
        if self.paused_until <= now:
            self._consecutive_pauses += 1
        self.paused_until = max(self.paused_until, now + seconds)

    def should_wait_for_pause(self) -> bool:
        remaining_seconds = self.paused_until - self._clock.now()
        return remaining_seconds <= MAX_PAUSE_WAIT and self._consecutive_pauses < MAX_CONSECUTIVE_PAUSES

    def record_response(self, status: int) -> None:
        self.response_count += 1
        if status < 400:
            self._consecutive_pauses = 0

    def fail_waiters(self, message: str) -> None:
        """Fail every queued request with `message`, so that each does not wait for its own timeout."""
        while self._waiters:
            waiter = self._waiters.pop()[2]
            if not waiter.cancelled():
                waiter.set_result(message)

    async def acquire(self, priority: Priority, crawl_delay: float = 0.0) -> None:
        """Wait for a slot, then for any delay or pause. Unless this raises, the caller must call `release`.

        Raises FetchError if the host is unreachable or its pause is too long to wait for.
        """
        if self._active_count < self.limit:
            self._active_count += 1
        else:
            waiter = asyncio.get_running_loop().create_future()
            heappush(self._waiters, (priority, next(_sequence_numbers), waiter))
            try:
                if error_message := await waiter:
                    raise FetchError(error_message)
            except asyncio.CancelledError:
                if not waiter.cancelled() and waiter.result() is None:
                    self.release()
                raise
        try:
            while (wait_seconds := self._try_start_request(max(self.delay, crawl_delay))) > 0:
                await self._clock.sleep(wait_seconds)
        except BaseException:
            self.release()
            raise

    def release(self) -> None:
        self._active_count -= 1
        self._wake_waiters()

    def _wake_waiters(self) -> None:
        while self._waiters and self._active_count < self.limit:
            waiter = heappop(self._waiters)[2]
            if not waiter.cancelled():
                self._active_count += 1
                waiter.set_result(None)

    def _try_start_request(self, delay: float) -> float:
        """Record the start of a request and return 0, or return the seconds until one may start."""
        now = self._clock.now()
        if (pause_seconds := self.paused_until - now) > 0:
            if not self.should_wait_for_pause():
                raise FetchError(
                    f"{self.name} requested a pause (HTTP 429 or 503 with Retry-After), "
                    f"which lasts another {pause_seconds:.0f} s"
                )
            return pause_seconds
        self._last_start_time = min(self._last_start_time, now)  # The clock may have been set back.
        if (wait_seconds := self._last_start_time + delay - now) > 0:
            return wait_seconds
        self._last_start_time = now
        return 0.0
