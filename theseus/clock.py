"""A clock object that tests can replace."""

import time
lazy import asyncio


class Clock:
    """The system clock."""

    def now(self) -> float:
        """Return the current time in seconds since the epoch."""
        return time.time()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
