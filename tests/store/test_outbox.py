from tests.support.commits import generate_text, make_stored_event, write_commit
from theseus.store.model import DeliveryRoute, OutboxMessage
from theseus.store.outbox_model import OutboxBacklog

MAIL = "mailto://me:${PASSWORD}@example.org"
IMMEDIATE_ROUTES = [DeliveryRoute(MAIL, 0)]


def enqueue_events(store, keys, agent="houses", routes=IMMEDIATE_ROUTES, at=100.0):
    return write_commit(
        store, agent, at=at, events=[make_stored_event(key, agent=agent) for key in keys], routes=routes
    ).events


def test_only_reported_events_are_queued_for_each_destination(store):
    assert store.outbox.list_backlogs() == []
    long_destination = generate_text(1)
    write_commit(
        store,
        events=[make_stored_event("1"), make_stored_event("2", reported=False)],
        routes=[DeliveryRoute(MAIL, 0), DeliveryRoute(long_destination, 500)],
    )
    assert store.outbox.list_backlogs() == [
        OutboxBacklog("houses", long_destination, "events", since=100, pending_count=1, due=500),
        OutboxBacklog("houses", MAIL, "events", since=100, pending_count=1, due=0),
    ]


def test_batches_group_due_events_by_agent_and_hold_one_message(store):
    houses = enqueue_events(store, "abc")
    flats = enqueue_events(store, "d", "flats")
    messages = [OutboxMessage("request", MAIL, {"body": number}, 0) for number in range(2)]
    write_commit(store, messages=messages)
    enqueue_events(store, "e", routes=[DeliveryRoute(MAIL, 201), DeliveryRoute("other", 0)])
    store.outbox.create_batches(MAIL, 200, size=2)
    batches = store.outbox.list_batches(MAIL, 10)
    assert [store.outbox.get_batch_contents(batch.id) for batch in batches] == [
        houses[:2],
        houses[2:],
        flats,
        *messages,
    ]
    assert [(batch.agent, batch.kind, batch.size) for batch in batches[1:4]] == [
        ("houses", "events", 1),
        ("flats", "events", 1),
        ("houses", "request", 1),
    ]
    assert len({batch.key for batch in batches}) == 5
    store.outbox.create_batches(MAIL, 200, size=100)
    assert store.outbox.list_batches(MAIL, 10) == batches
    assert store.outbox.list_batches("other", 10) == []


def test_only_one_claim_succeeds_and_delivered_batch_is_deleted(store):
    enqueue_events(store, "a")
    store.outbox.create_batches(MAIL, 200, 10)
    (batch,) = store.outbox.list_batches(MAIL, 10)
    until = 1_800_000_000.123456
    assert [store.outbox.claim_batch(batch.id, 0.0, until) for _ in range(2)] == [True, False]
    assert store.outbox.claim_batch(batch.id, until, until + 1)
    store.outbox.mark_delivered([batch.id])
    assert (store.outbox.list_backlogs(), store.outbox.get_batch_contents(batch.id)) == ([], [])
    enqueue_events(store, "b")
    store.outbox.create_batches(MAIL, 200, 10)
    assert store.outbox.list_batches(MAIL, 10)[0].id > batch.id


def test_postponed_and_rejected_batches_are_listed_and_can_change_destination(store):
    enqueue_events(store, "abc")
    store.outbox.create_batches(MAIL, 200, 2)
    first, second = store.outbox.list_batches(MAIL, 10)
    enqueue_events(store, "d", at=150)
    store.outbox.reject_batch(first.id, "HTTP 400")
    store.outbox.postpone_batch(second.id, 270, 30, "timed out\0")
    assert store.outbox.list_backlogs() == [
        OutboxBacklog(
            "houses",
            MAIL,
            "events",
            since=100,
            pending_count=2,
            rejected_count=2,
            due=0,
            retry_at=300,
            attempts=1,
            error="timed out\ufffd",
        )
    ]
    assert [batch.id for batch in store.outbox.list_batches(MAIL, 10)] == [second.id]
    status = store.agents.get_statuses()["houses"]
    assert (status.pending_count, status.rejected_count) == (2, 2)

    store.outbox.change_destination("houses", MAIL, "fixed")
    assert store.outbox.list_backlogs() == [
        OutboxBacklog(
            "houses",
            "fixed",
            "events",
            since=100,
            pending_count=4,
            rejected_count=0,
            due=0,
            retry_at=0,
            attempts=0,
            error=None,
        )
    ]
    assert [batch.key for batch in store.outbox.list_batches("fixed", 10)] == [first.key, second.key]


def test_discard_affects_only_one_agent(store):
    enqueue_events(store, "abc")
    enqueue_events(store, "d", "flats")
    store.outbox.create_batches(MAIL, 200, 2)
    enqueue_events(store, "e")
    store.outbox.reject_batch(store.outbox.list_batches(MAIL, 1)[0].id, "no")
    assert store.outbox.discard_items("houses", MAIL, failed_only=True) == 2
    assert store.outbox.discard_items("houses", MAIL, failed_only=False) == 2
    assert [backlog.agent for backlog in store.outbox.list_backlogs()] == ["flats"]
    assert store.events.count() == 5
