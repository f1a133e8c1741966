"""The payload of one delivery attempt."""

from collections.abc import Iterable
from typing import Any, Self

from msgspec import Struct

from theseus.store.model import OutboxMessage, StoredEvent


class DeliveryBatch(Struct, frozen=True):
    key: str
    """The idempotency key, which is the same in every attempt."""
    events: list[StoredEvent]
    title: str | None = None
    """The title of a plan's Notify step."""
    dashboard_url: str | None = None

    def get_diff_url(self, event: StoredEvent) -> str | None:
        """Return the URL of the dashboard's page for `event`, or None if there is no such page."""
        return (
            f"{self.dashboard_url.rstrip('/')}/events/{event.id}" if self.dashboard_url and event.id else None
        )

    def list_public_events(self) -> list[dict[str, Any]]:
        """Return the events in the format of a webhook's body."""
        return [
            event.to_public_dict()
            | {"id": event.id or None}
            | ({"diff_url": diff_url} if (diff_url := self.get_diff_url(event)) else {})
            for event in self.events
        ]

    @classmethod
    def from_contents(
        cls, key: str, contents: Iterable[tuple[str, list[StoredEvent] | OutboxMessage]]
    ) -> Self:
        """Merge `contents`, which are (agent, outbox batch content) pairs.

        The rows of an OutboxMessage become `new` events without an id. The title is kept if all share it.
        """
        events: list[StoredEvent] = []
        titles: set[str | None] = set()
        for agent, content in contents:
            if isinstance(content, OutboxMessage):
                payload = content.payload
                events += [
                    StoredEvent(
                        agent=agent,
                        event="new",
                        key="",
                        url=payload["url"],
                        record=row,
                        previous=None,
                        at=payload["at"],
                    )
                    for row in payload["rows"]
                ]
                titles.add(payload.get("title"))
            else:
                events += content
                titles.add(None)
        return cls(key, events, titles.pop() if len(titles) == 1 else None)

    @classmethod
    def create_sample(cls, key: str, agent: str, now: float) -> Self:
        """Return a batch with one example event, for testing a destination."""
        record = {"title": "A test from Theseus", "price": 295, "link": "https://example.org/item"}
        event = StoredEvent(
            agent=agent,
            event="changed",
            key="test",
            url="https://example.org/",
            record=record,
            previous=record | {"price": 319},
            at=now,
        )
        return cls(key, [event], "test message")
