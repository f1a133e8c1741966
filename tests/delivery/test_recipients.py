"""Delivery state per recipient, the classification of responses, and clock steps."""

import asyncio
import re
from collections import Counter

import pytest

from tests.support.mail import MailServer
from tests.support.serving import wait_until
from tests.support.site import MockResponse
from theseus.config.secrets import Secrets
from theseus.delivery import Destination, send_test_alert


class SelectiveMailServer(MailServer):
    """Refuses the addresses in `replies`, and records each accepted (mailbox, event key) pair."""

    def __init__(self, **replies):
        super().__init__()
        self.replies, self.deliveries = replies, []

    async def handle_RCPT(self, server, session, envelope, address, options):
        if reply := self.replies.get(address.partition("@")[0]):
            return reply
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        response = await super().handle_DATA(server, session, envelope)
        keys = re.findall(r"New: (\w+)", self.messages[-1].get_body(["plain"]).get_content())
        self.deliveries += [(address.partition("@")[0], key) for address in envelope.rcpt_tos for key in keys]
        return response

    def get_keys(self, mailbox):
        return "".join(key for name, key in self.deliveries if name == mailbox)


@pytest.fixture(autouse=True)
def disable_rate_limit(monkeypatch):
    """Apprise sleeps for seconds between two messages to most services."""
    monkeypatch.setattr("apprise.URLBase.throttle", lambda *arguments, **options: None)


class NtfyServer:
    def __init__(self, site, topics):
        self.site, self.responses = site, {}
        site.set_handler("/", lambda request: self.responses.get(request.json["topic"], {}))
        self.url = f"{site.origin.replace('http', 'ntfy')}/{topics}?mode=private&image=no"

    def get_keys(self, topic):
        messages = [request.json for request in self.site.get_requests() if request.status == 200]
        text = " ".join(message["message"] for message in messages if message["topic"] == topic)
        return "".join(re.findall(r"New: (\w+)", text))


async def deliver_each(harness, destination, keys):
    for key in keys:
        harness.enqueue_events([destination], key)
        result = await harness.create_dispatcher().deliver()
    return result


@pytest.mark.parametrize("query", [",other@example.org", "&cc=other@example.org", "&bcc=other@example.org"])
async def test_unavailable_mailbox_gets_its_alerts_later_and_blocks_no_other(harness, query):
    with SelectiveMailServer(other="452 Mailbox full") as server:
        (failure,) = (await deliver_each(harness, server.url() + query, "123")).problems
        assert (server.get_keys("me"), server.get_keys("other")) == ("123", "")
        assert failure.cause == "other@example.org: SMTP 452 Mailbox full" and not failure.refused
        server.replies.clear()
        assert (await deliver_each(harness, server.url() + query, "4")).ok
    assert (server.get_keys("me"), server.get_keys("other")) == ("1234", "1234")
    assert not harness.list_undelivered()


async def test_corrected_address_gets_only_its_rejected_alerts(harness):
    with SelectiveMailServer(typo="550 No such user") as server:
        assert (await deliver_each(harness, server.url() + "&cc=typo@example.org", "12")).problems[0].refused
        assert [(alerts.waiting, alerts.refused) for alerts in harness.list_undelivered()] == [(0, 2)]
        assert (await harness.dispatcher.deliver({"houses": [server.url() + "&cc=ann@example.org"]})).ok
    assert (server.get_keys("me"), server.get_keys("ann")) == ("12", "12")


async def test_test_alert_reports_a_refused_recipient(tmp_path, clock):
    with SelectiveMailServer(typo="550 No such user") as server:
        destination = Destination(server.url() + "&cc=typo@example.org")
        assert "SMTP 550" in await send_test_alert(destination, "houses", Secrets(tmp_path), clock)


async def test_targets_of_one_url_are_classified_separately(harness, site):
    server = NtfyServer(site, "open/busy/full")
    server.responses = {
        "busy": MockResponse({"code": 42901}, status=429),
        "full": MockResponse({"code": 41303}, status=413),
    }
    await deliver_each(harness, server.url, "123")
    assert server.get_keys("open") == "123"
    server.responses = {}
    await deliver_each(harness, server.url, "4")
    assert [server.get_keys(topic) for topic in ("open", "busy", "full")] == ["1234", "1234", "4"]
    await harness.dispatcher.retry_alerts({"houses": [server.url]})
    assert [server.get_keys(topic) for topic in ("open", "busy", "full")] == ["1234", "1234", "4123"]


async def test_digest_is_not_repeated_to_working_recipient(harness, site, clock):
    server = NtfyServer(site, "open/busy")
    server.responses["busy"] = MockResponse(status=503)
    for key in "123":
        if key == "3":
            server.responses.clear()
        for agent in ("houses", "flats"):
            harness.enqueue_events([Destination(server.url, digest="hourly")], key, agent=agent)
        clock.advance(3600)
        await harness.dispatcher.deliver()
    assert (server.get_keys("open"), server.get_keys("busy")) == ("112233", "112233")


async def test_discard_keeps_the_digest_of_working_recipients(harness, site, clock):
    server = NtfyServer(site, "open/busy")
    server.responses["busy"] = MockResponse(status=503)
    harness.enqueue_events([digest := Destination(server.url, digest="hourly")], "1")
    clock.advance(3600)
    await deliver_each(harness, digest, "2")
    assert await harness.dispatcher.discard_alerts(["houses"]) == 1
    clock.advance(3600)
    await harness.dispatcher.deliver()
    assert server.get_keys("open") == "12"


@pytest.fixture
async def serving(harness, monkeypatch):
    """Run `deliver_forever` with a clock that only the test advances."""
    monkeypatch.setattr(harness.clock, "sleep", lambda seconds: asyncio.sleep(0.01))
    task = asyncio.create_task(harness.dispatcher.deliver_forever())
    yield
    task.cancel()
    await asyncio.wait([task])


async def test_backoff_of_one_recipient_delays_no_other(harness, site, clock, serving):
    server = NtfyServer(site, "open/busy")
    server.responses["busy"] = MockResponse(status=429, headers={"Retry-After": "1800"})
    for keys in ("1", "12", "123"):
        harness.enqueue_events([server.url], keys[-1])
        await wait_until(lambda keys=keys: clock.advance(1) or server.get_keys("open") == keys)
    assert [request.status for request in site.get_requests()].count(429) == 1
    server.responses.clear()
    await wait_until(lambda: clock.advance(60) or not harness.list_undelivered())
    assert (server.get_keys("open"), server.get_keys("busy")) == ("123", "123")


async def test_retry_is_due_after_clock_steps_back(harness, site, clock, serving):
    harness.enqueue_events([site.set_response("/hook", status=503)], "1")
    await wait_until(lambda: any(alerts.cause for alerts in harness.list_undelivered()))
    site.set_response("/hook")
    clock.advance(-86_400)
    await wait_until(lambda: clock.advance(1) or not harness.list_undelivered())
    assert [request.status for request in site.get_requests()] == [503, 200]


@pytest.mark.parametrize(("step_seconds", "expected_count"), [(-86_400, 1), (-10, 0)])
async def test_digest_is_due_after_clock_steps_back(harness, site, clock, step_seconds, expected_count):
    harness.enqueue_events([Destination(site.set_response("/hook"), digest="daily")], "1")
    clock.advance(step_seconds)
    assert (await harness.dispatcher.deliver()).sent == expected_count


SLACK = ("slack.NotifySlack.api_url", "/{}", "slack://xoxb-1234-1234-abc124/#homes")
TELEGRAM = ("telegram.NotifyTelegram.notify_url", "/", "tgram://123456789:abcdefg_hijklmnop/100")


@pytest.mark.parametrize(
    ("service", "response", "expected_delay"),
    [
        (SLACK, MockResponse({"ok": False, "error": "msg_too_long"}), None),
        (SLACK, MockResponse({"ok": False, "error": "invalid_auth"}), 30),
        (TELEGRAM, MockResponse({"parameters": {"retry_after": 900}}, status=429), 900),
        (TELEGRAM, MockResponse({"description": "error=413"}, status=503), 30),
    ],
)
async def test_service_error_is_classified_from_response(
    harness, site, clock, monkeypatch, service, response, expected_delay
):
    attribute, path, url = service
    monkeypatch.setattr(f"apprise.plugins.{attribute}", site.origin + path)
    site.set_handler("*", lambda request: response)
    await deliver_each(harness, url, "1")
    (alerts,) = harness.list_undelivered()
    assert site.requests and alerts.refused == (expected_delay is None)
    assert (alerts.due and alerts.due - clock.now()) == expected_delay


@pytest.mark.parametrize("status", [503, 413])
@pytest.mark.parametrize(
    ("attribute", "path", "url"),
    [
        (*SLACK[:2], "slack://xoxb-1234-1234-abc124/#7777777/#8888888/#9999999"),
        (*TELEGRAM[:2], "tgram://123456789:abcdefg_hijklmnop/7777777/8888888/9999999"),
        (None, None, "mmost://HOST/token?channel=7777777,8888888,9999999"),
        (None, None, "ncloud://me:pass@HOST/7777777/8888888/9999999"),
        (None, None, "signal://HOST/15551230000/15557777777/15558888888/15559999999"),
    ],
)
async def test_failing_target_is_isolated_in_each_service(
    harness, site, monkeypatch, attribute, path, url, status
):
    def get_target(request):
        return re.search(r"(7|8|9)\1{6}", f"{request.path} {request.body}")[1]

    if attribute:
        monkeypatch.setattr(f"apprise.plugins.{attribute}", site.origin + path)
    url = url.replace("HOST", site.origin.removeprefix("http://"))
    site.set_handler(
        "*", lambda request: MockResponse(status=status) if get_target(request) == "8" else {"ok": True}
    )
    await deliver_each(harness, url, "ab")
    site.set_handler("*", lambda request: {"ok": True})
    await deliver_each(harness, url, "c")
    counts = Counter(get_target(request) for request in site.get_requests() if request.status == 200)
    assert counts == {"7": 3, "8": 3 if status == 503 else 1, "9": 3}
