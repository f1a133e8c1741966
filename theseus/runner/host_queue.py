"""A work queue that limits how many items of one host are in progress."""

import asyncio
from collections import deque
from collections.abc import Iterable

_ITEMS_PER_REQUEST_SLOT = 2
"""While one item's request is in flight, another parses or commits."""
_EXTRA_ITEMS = 4


class HostQueue[T]:
    """Hands out a few items per host, so that a slow host never fills a run with work that only waits."""

    def __init__(self, items: Iterable[tuple[str, T]], per_host: int) -> None:
        self._pending: dict[str, deque[T]] = {}
        for host, item in items:
            self._pending.setdefault(host, deque()).append(item)
        self._remaining_count = sum(map(len, self._pending.values()))
        slot_count = min(_ITEMS_PER_REQUEST_SLOT * per_host + _EXTRA_ITEMS, self._remaining_count)
        self._free_slots = deque(
            host for slot in range(slot_count) for host, queue in self._pending.items() if slot < len(queue)
        )
        self._slot_released = asyncio.Event()

    def __bool__(self) -> bool:
        return self._remaining_count > 0

    async def acquire_item(self) -> tuple[str, T]:
        """Wait for a host with a free slot, and return it with its next item."""
        while True:
            while self._free_slots:
                if queue := self._pending[host := self._free_slots.popleft()]:
                    self._remaining_count -= 1
                    return host, queue.popleft()
            self._slot_released.clear()
            await self._slot_released.wait()

    def release_slot(self, host: str) -> None:
        self._free_slots.append(host)
        self._slot_released.set()
