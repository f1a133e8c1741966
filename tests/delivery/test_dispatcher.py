import asyncio
import threading

import pytest

from tests.support.site import CONNECTION_RESET, MockResponse, make_redirect
from theseus.clock import Clock
from theseus.config.destination_references import to_stored_key
from theseus.delivery import Destination, list_destination_keys
from theseus.delivery.destination_worker import CLAIM_DURATION
from theseus.delivery.sender import WEBHOOK_BATCH_SIZE


def get_accepted_keys(site, path="/hook"):
    """Return the event keys of each request to `path` that received status 200."""
    return [
        [event["key"] for event in request.json["events"]]
        for request in site.get_requests(path)
        if request.status == 200
    ]


def get_idempotency_keys(site):
    return [request.headers["Idempotency-Key"] for request in site.get_requests()]


async def test_webhook_receives_events_once(harness, site):
    harness.enqueue_events([Destination(site.set_response("/hook"), headers={"X-Team": "homes"})], "1", "2")
    assert (await harness.dispatcher.deliver()).sent == 2
    assert (await harness.dispatcher.deliver()).sent == 0
    (request,) = site.get_requests()
    assert (request.method, request.headers["Content-Type"], request.headers["X-Team"]) == (
        "POST",
        "application/json",
        "homes",
    )
    assert request.json == {
        "events": [event.to_public_dict() for event in harness.store.events.list_page(newest_first=False)]
    }


@pytest.mark.parametrize(
    "error_response",
    [
        MockResponse(status=503),
        MockResponse(status=401),
        MockResponse(status=404),
        CONNECTION_RESET,
        make_redirect("/moved"),
    ],
)
async def test_failed_batch_is_retried_unchanged_before_later_batches(harness, site, error_response):
    webhook_url = site.set_response("/hook", error_response)
    site.set_response("/moved")
    harness.enqueue_events([webhook_url], "1")
    assert not (await harness.dispatcher.deliver()).ok
    harness.enqueue_events([webhook_url], "2")
    assert not (await harness.dispatcher.deliver()).ok
    assert [(alerts.waiting, alerts.refused) for alerts in harness.list_undelivered()] == [(2, 0)]
    site.set_response("/hook")
    assert (await harness.dispatcher.deliver()).ok
    assert get_accepted_keys(site) == [["1"], ["2"]]
    *retry_keys, second_key = get_idempotency_keys(site)
    assert len(set(retry_keys)) == 1 and second_key not in retry_keys
    assert not harness.list_undelivered()


async def test_rejected_batch_is_stored_without_blocking_and_can_be_retried(harness, site):
    webhook_url = site.set_handler(
        "/hook", lambda request: MockResponse(status=422 if request.json["events"][0]["key"] == "1" else 200)
    )
    harness.enqueue_events([webhook_url], "1")
    (failure,) = (await harness.dispatcher.deliver()).problems
    assert failure.refused and "422" in failure.cause
    harness.enqueue_events([webhook_url], "2")
    assert (await harness.dispatcher.deliver()).ok
    assert [(alerts.waiting, alerts.refused) for alerts in harness.list_undelivered()] == [(0, 1)]
    site.set_response("/hook")
    assert (await harness.dispatcher.retry_alerts({"houses": [webhook_url]})).sent == 1
    assert get_accepted_keys(site) == [["2"], ["1"]]
    assert get_idempotency_keys(site)[0] == get_idempotency_keys(site)[2]


async def test_events_are_split_into_ordered_batches(harness, site):
    keys = [str(number) for number in range(2 * WEBHOOK_BATCH_SIZE + 1)]
    harness.enqueue_events([site.set_response("/hook")], *keys)
    await harness.dispatcher.deliver()
    assert get_accepted_keys(site) == [keys[:WEBHOOK_BATCH_SIZE], keys[WEBHOOK_BATCH_SIZE:-1], keys[-1:]]


@pytest.mark.parametrize("scheme", ["http", "json"])
async def test_unresponsive_destination_does_not_block_others(harness, site, scheme):
    other_served = threading.Event()
    blocking_url = site.set_handler(
        "/hung", lambda request: MockResponse(status=200 if other_served.wait(10) else 504)
    )
    other_url = site.set_handler("/hook", lambda request: other_served.set() or "")
    harness.enqueue_events([url.replace("http", scheme) for url in (blocking_url, other_url)], "1")
    assert (await harness.dispatcher.deliver()).sent == 2


async def test_unresponsive_webhook_times_out(harness, site):
    harness.enqueue_events(
        [Destination(site.set_handler("/hook", lambda request: site.stopped.wait() and ""), timeout=0.05)],
        "1",
    )
    (failure,) = (await harness.dispatcher.deliver()).problems
    assert "timed out" in failure.cause and not failure.refused


async def test_concurrent_dispatchers_send_once(harness, site):
    harness.enqueue_events([site.set_response("/hook")], "1")
    harness.clock = Clock()
    await asyncio.gather(*(harness.create_dispatcher().deliver() for _ in range(4)))
    assert get_accepted_keys(site) == [["1"]]


@pytest.mark.parametrize("claim_seconds", [CLAIM_DURATION, 86_400, -86_400])
async def test_stale_claim_expires_despite_clock_skew(harness, site, clock, claim_seconds):
    harness.enqueue_events([webhook_url := site.set_response("/hook")], "1")
    harness.store.outbox.create_batches(to_stored_key(webhook_url), clock.now(), 10)
    (batch,) = harness.store.outbox.list_batches(to_stored_key(webhook_url), 1)
    harness.store.outbox.claim_batch(batch.id, 0.0, clock.now() + claim_seconds)
    assert (await harness.dispatcher.deliver()).sent == 1
    assert sum(clock.sleeps) == pytest.approx(CLAIM_DURATION)
    assert get_idempotency_keys(site) == [batch.key]


async def test_claim_is_renewed_during_slow_delivery(harness, site, monkeypatch):
    monkeypatch.setattr("theseus.delivery.destination_worker.CLAIM_DURATION", 0.03)
    claim_times = set()

    def respond_after_renewals(request):
        while len(claim_times) < 3:
            claim_times.add(harness.store.outbox.list_batches(to_stored_key(webhook_url), 1)[0].claimed_until)
            harness.clock.advance(1)
        return ""

    harness.enqueue_events([webhook_url := site.set_handler("/hook", respond_after_renewals)], "1")
    assert (await harness.dispatcher.deliver()).sent == 1


async def test_alerts_stay_pending_while_variable_is_unset(harness, site, monkeypatch):
    harness.enqueue_events(["${HOOK}"], "1")
    (failure,) = (await harness.dispatcher.deliver()).problems
    assert "${HOOK} is not set" in failure.cause
    monkeypatch.setenv("HOOK", site.set_response("/hook"))
    assert (await harness.dispatcher.deliver()).sent == 1


async def test_pending_alerts_move_to_corrected_destination_with_same_key(harness, site):
    typo_url, other_url, corrected_url = (
        site.url("/hoook"),
        site.set_response("/other"),
        site.set_response("/hook"),
    )
    harness.enqueue_events([typo_url, other_url], "1")
    await harness.dispatcher.deliver({"houses": [typo_url, other_url]})
    added_url = site.set_response("/quite/another/one")
    assert (await harness.dispatcher.deliver({"houses": [added_url, corrected_url, other_url]})).ok
    assert (
        get_accepted_keys(site),
        get_accepted_keys(site, "/other"),
        site.get_requests("/quite/another/one"),
    ) == (
        [["1"]],
        [["1"]],
        [],
    )
    assert (
        site.get_requests("/hook")[0].headers["Idempotency-Key"]
        == site.get_requests("/hoook")[0].headers["Idempotency-Key"]
    )


async def test_rejected_alerts_move_to_corrected_destination(harness, site):
    harness.enqueue_events([gone_url := site.set_response("/old", status=410)], "1")
    await harness.dispatcher.deliver({"houses": [gone_url]})
    await harness.dispatcher.deliver({"houses": [site.set_response("/hook")]})
    assert get_accepted_keys(site) == [["1"]]


@pytest.mark.parametrize("next_action", ["add", "retry", "discard"])
async def test_alerts_for_removed_destination_are_retained(harness, site, next_action):
    wrong_url, other_url = site.url("/wrong"), site.set_response("/other")
    harness.enqueue_events([wrong_url, other_url], "1")
    await harness.dispatcher.deliver({"houses": [wrong_url, other_url]})
    site.set_response("/wrong")
    assert (await harness.dispatcher.deliver({"houses": [other_url]})).ok
    assert [(alerts.channel, alerts.waiting) for alerts in harness.list_undelivered()] == [
        ("no destination", 1)
    ]
    if next_action == "add":
        await harness.dispatcher.deliver({"houses": [other_url, site.set_response("/hook")]})
        assert get_accepted_keys(site) == [["1"]]
    elif next_action == "retry":
        await harness.dispatcher.retry_alerts({"houses": [other_url]})
        assert get_accepted_keys(site, "/other") == [["1"], ["1"]]
    else:
        assert await harness.dispatcher.discard_alerts(["houses"]) == 1
    assert not harness.list_undelivered() and not get_accepted_keys(site, "/wrong")


async def test_destination_edit_affects_only_its_agent(harness, site):
    harness.enqueue_events([webhook_url := site.url("/hook")], "1")
    harness.enqueue_events([webhook_url], "2", agent="flats")
    await harness.dispatcher.deliver({"flats": [site.set_response("/flats")]})
    assert get_accepted_keys(site, "/flats") == [["2"]]
    assert [alerts.agent for alerts in harness.list_undelivered()] == ["houses"]


async def test_digest_is_deferred_and_merges_agents(harness, site, clock):
    digest = Destination(site.set_response("/hook").replace("http", "json"), digest="hourly")
    harness.enqueue_events([digest], "first")
    clock.advance(600)
    harness.enqueue_events([digest], "second", agent="flats")
    assert (await harness.dispatcher.deliver({"houses": list_destination_keys([digest])})).sent == 0
    assert await harness.dispatcher.discard_alerts(["houses", "flats"]) == 0
    assert {(alerts.cause, alerts.due % 3600) for alerts in harness.list_undelivered()} == {(None, 0)}
    clock.advance(3000)
    await harness.dispatcher.deliver()
    (request,) = site.get_requests()
    assert request.json["title"] == "houses, flats: 2 new"
    assert (
        "houses · New: first" in request.json["message"] and "flats · New: second" in request.json["message"]
    )


class SteppingClock(Clock):
    """Advances on `sleep` only while no worker is running, so that attempt times are exact."""

    def __init__(self, get_dispatcher):
        self.time, self.get_dispatcher = 0.0, get_dispatcher

    def now(self):
        return self.time

    async def sleep(self, seconds):
        await asyncio.sleep(0)
        if any(lock.locked() for lock in self.get_dispatcher()._destination_locks.values()):
            await asyncio.Event().wait()
        self.time += seconds


async def test_deliver_forever_applies_backoff_and_retry_after(harness, site):
    harness.clock = clock = SteppingClock(lambda: dispatcher)
    dispatcher = harness.create_dispatcher()
    responses = [
        MockResponse(status=500),
        MockResponse(status=500),
        MockResponse(status=429, headers={"Retry-After": "200"}),
        MockResponse(),
    ]
    attempt_times, done, loop = [], asyncio.Event(), asyncio.get_running_loop()

    def handle_request(request):
        attempt_times.append(clock.now())
        if len(attempt_times) == len(responses):
            loop.call_soon_threadsafe(done.set)
        return responses[len(attempt_times) - 1]

    harness.enqueue_events([site.set_handler("/hook", handle_request)], "1")
    delivery_task = asyncio.create_task(dispatcher.deliver_forever())
    await asyncio.wait_for(done.wait(), 30)
    delivery_task.cancel()
    await asyncio.wait([delivery_task])
    assert attempt_times == [0, 30, 90, 290]


async def test_blocked_agents_report_cause_and_can_discard(harness, site):
    for agent in ("houses", "flats"):
        harness.enqueue_events([site.set_response("/hook", status=503)], "1", agent=agent)
    await harness.dispatcher.deliver()
    assert len(site.get_requests()) == 1 and all(
        "503" in alerts.cause for alerts in harness.list_undelivered()
    )
    assert await harness.dispatcher.discard_alerts(["flats"]) == 1
    assert [alerts.agent for alerts in harness.list_undelivered()] == ["houses"]
