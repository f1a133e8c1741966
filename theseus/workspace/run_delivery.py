"""Delivers alerts while a run is in progress, so that a slow check delays no other agent's alerts."""

import asyncio
from collections.abc import Sequence
from typing import Self

from theseus.agents.loader import Agent
from theseus.delivery import DeliveryResult, OutboxDispatcher

DELAY_SECONDS = 0.3
"""The wait after an agent's run, in which the alerts of others that finish join the same delivery."""


class RunDelivery:
    """The deliveries of one run of `agents`. Leaving the context cancels those in progress."""

    def __init__(self, dispatcher: OutboxDispatcher, agents: Sequence[Agent]) -> None:
        self._dispatcher = dispatcher
        self._agents = agents
        self._failed_keys: set[str] = set()
        self._tasks: list[asyncio.Task[DeliveryResult]] = []
        self._timer: asyncio.TimerHandle | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._cancel_timer()
        if unfinished := [task for task in self._tasks if task.cancel()]:
            await asyncio.wait(unfinished)

    def schedule_delivery(self) -> None:
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(DELAY_SECONDS, self._start_delivery)

    async def deliver_remaining(self) -> DeliveryResult:
        """Deliver what is still pending, and return the result of all deliveries of the run."""
        self._start_delivery()
        results = await asyncio.gather(*self._tasks)
        return DeliveryResult(
            sum(result.sent for result in results),
            [failure for result in results for failure in result.problems],
        )

    def _start_delivery(self) -> None:
        self._cancel_timer()
        destinations = None if self._tasks else {agent.name: agent.destinations for agent in self._agents}
        self._tasks.append(
            asyncio.create_task(self._dispatcher.deliver(destinations, failed_keys=self._failed_keys))
        )

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
