"""Request coalescing: checks of one run that send an identical request share one response.

Checks with the same start request form a group. A response that one member fetches, including those of
later pages and detail pages, is buffered until every other member has read it or has finished.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable, Iterable
from dataclasses import dataclass

from theseus.fetch.messages import Request, Response

MAX_BUFFERED_BYTES = 100_000_000
TREE_OVERHEAD_BYTES, TREE_SIZE_FACTOR = 1_000_000, 10
"""A buffered page retains its parsed tree, estimated at the overhead plus the factor times the body size."""

type SendFunction = Callable[[], Awaitable[Response]]


class RequestCoalescer:
    """The groups of one run. `start_requests` has the start request of every check, including duplicates."""

    def __init__(self, start_requests: Iterable[Request]) -> None:
        self.buffered_bytes = 0
        self._groups = {
            request: _CoalescingGroup(check_count)
            for request, check_count in Counter(start_requests).items()
            if check_count > 1
        }

    def join_group(self, request: Request) -> GroupMember | None:
        """Join the group of checks that start with `request`. Return None if there is no such group."""
        group = self._groups.get(request)
        if group is None:
            return None
        group.unjoined_count -= 1
        if not group.unjoined_count:
            del self._groups[request]
        return GroupMember(self, group, member_id=group.unjoined_count)


@dataclass
class _BufferedResponse:
    future: asyncio.Future[Response | None]
    conditional_headers: Hashable
    pending_members: set[int]
    size: int = 0


class _CoalescingGroup:
    def __init__(self, member_count: int) -> None:
        self.unjoined_count = member_count
        self.unfinished_members = set(range(member_count))
        self.responses: dict[Hashable, _BufferedResponse] = {}


class GroupMember:
    """One check's handle on its group's buffered responses."""

    def __init__(self, coalescer: RequestCoalescer, group: _CoalescingGroup, member_id: int) -> None:
        self._coalescer = coalescer
        self._group = group
        self._member_id = member_id

    async def get_response(
        self, key: Hashable, conditional_headers: Hashable, send: SendFunction
    ) -> Response:
        """Return the group's response for `key`, or else call `send`. A member reads each response once."""
        while (buffered := self._group.responses.get(key)) and self._member_id in buffered.pending_members:
            response = await asyncio.shield(buffered.future)
            self._mark_consumed(key, buffered)
            # A 304 response is valid only for members that sent the same validators.
            if response and (response.status != 304 or buffered.conditional_headers == conditional_headers):
                return response
        other_members = self._group.unfinished_members - {self._member_id}
        if not other_members or self._coalescer.buffered_bytes > MAX_BUFFERED_BYTES:
            return await send()
        future = asyncio.get_running_loop().create_future()
        return await self._send_and_buffer(
            key, _BufferedResponse(future, conditional_headers, other_members), send
        )

    def leave_group(self) -> None:
        """Mark this member as finished, and evict the responses that only it had yet to read."""
        self._group.unfinished_members.discard(self._member_id)
        for key, buffered in list(self._group.responses.items()):
            self._mark_consumed(key, buffered)

    async def _send_and_buffer(
        self, key: Hashable, buffered: _BufferedResponse, send: SendFunction
    ) -> Response:
        self._evict_response(key)
        self._group.responses[key] = buffered
        response = None
        try:
            response = await send()
        finally:
            buffered.future.set_result(response)  # None after a failure, so another member sends the request.
        if self._group.responses.get(key) is buffered:
            buffered.size = TREE_OVERHEAD_BYTES + TREE_SIZE_FACTOR * len(response.body)
            self._coalescer.buffered_bytes += buffered.size
        return response

    def _mark_consumed(self, key: Hashable, buffered: _BufferedResponse) -> None:
        buffered.pending_members.discard(self._member_id)
        if not buffered.pending_members and self._group.responses.get(key) is buffered:
            self._evict_response(key)

    def _evict_response(self, key: Hashable) -> None:
        if buffered := self._group.responses.pop(key, None):
            self._coalescer.buffered_bytes -= buffered.size
