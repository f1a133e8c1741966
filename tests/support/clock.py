"""A virtual clock, so that tests do not wait in real time."""

import asyncio

from theseus.clock import Clock


class FakeClock(Clock):
    """A clock that changes only through `advance` and `sleep`. `sleeps` records each requested duration."""

    def __init__(self, now=1_800_000_000.0):
        self.time = now
        self.sleeps = []

    def now(self):
        return self.time

    def advance(self, seconds):
        self.time += seconds

    async def sleep(self, seconds):
        self.sleeps.append(seconds)
        end = self.time + seconds
        await asyncio.sleep(0)
        self.time = max(self.time, end)
