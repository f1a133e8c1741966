from collections import defaultdict

import pytest

from tests.support.commits import make_stored_event, write_commit
from theseus.config.secrets import Secrets
from theseus.delivery import OutboxDispatcher, build_routes, list_destination_keys, list_undelivered
from theseus.store import Store, StoreWriter


class DeliveryHarness:
    """A store and a dispatcher, with methods to fill and inspect the outbox."""

    def __init__(self, root, store, writer, clock):
        self.root, self.store, self.writer, self.clock = root, store, writer, clock
        self.destinations_by_agent = defaultdict(list)
        """Stands for the agents' files."""
        self.dispatcher = self.create_dispatcher()

    def create_dispatcher(self):
        return OutboxDispatcher(
            self.store, self.writer, Secrets(self.root), self.clock, self.destinations_by_agent.__getitem__
        )

    def enqueue_events(self, destinations, *events, agent="houses"):
        """Commit `events` for `destinations`. A string stands for a `new` event with that key."""
        events = [
            make_stored_event(event, agent=agent) if isinstance(event, str) else event for event in events
        ]
        self.destinations_by_agent[agent] += list_destination_keys(destinations)
        routes = build_routes(destinations, self.clock.now(), "UTC")
        write_commit(self.store, agent, at=self.clock.now(), events=events, routes=routes)

    def list_undelivered(self):
        return list_undelivered(self.store)


@pytest.fixture
async def harness(tmp_path, clock):
    with Store(None, tmp_path) as store:
        async with StoreWriter(store) as writer:
            yield DeliveryHarness(tmp_path, store, writer, clock)
