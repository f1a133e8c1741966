import logging

import pytest

from tests.support.commits import make_stored_event
from tests.support.mail import MailServer
from tests.support.site import MockResponse, make_redirect

HOUSE = {"title": "12 Oak <title> & Co", "link": "https://homes.example/1?a=1&b=2", "price": 295}
PRICE_DROP = make_stored_event("1", "changed", record=HOUSE, previous=HOUSE | {"price": 319})


def make_apprise_url(site, *response, query="", **options):
    return site.set_response("/hook", *response, **options).replace("http", "json") + query


async def test_mail_is_retried_until_server_is_up(harness):
    server = MailServer()
    harness.enqueue_events([server.url()], PRICE_DROP)
    (failure,) = (await harness.dispatcher.deliver()).problems
    assert "Connection refused" in failure.cause and not failure.refused
    with server:
        assert (await harness.dispatcher.deliver()).sent == 1
        assert (await harness.dispatcher.deliver()).sent == 0
    (message,) = server.messages
    assert message["Subject"] == "houses: 1 changed: 12 Oak <title> & Co: price 319 → 295"
    assert message["Idempotency-Key"]
    text, html = (message.get_body([kind]).get_content() for kind in ("plain", "html"))
    assert "Changed: 12 Oak <title> & Co" in text and "price: 319 → 295" in text and HOUSE["link"] in text
    assert "&lt;title&gt;" in html and "<title>" not in html


@pytest.mark.parametrize(
    ("smtp_response", "is_permanent"), [("451 Try later", False), ("554 Rejected as spam", True)]
)
async def test_smtp_status_determines_whether_failure_is_permanent(harness, smtp_response, is_permanent):
    with MailServer() as server:
        server.smtp_response = smtp_response
        harness.enqueue_events([server.url()], PRICE_DROP)
        (failure,) = (await harness.dispatcher.deliver()).problems
    assert failure.refused is is_permanent and smtp_response[4:] in failure.cause


@pytest.mark.filterwarnings("ignore:Session.login_data")
async def test_mail_password_supports_special_characters_and_correction(harness, monkeypatch):
    with MailServer(password="p@ss/w#rd?&%41") as server:
        monkeypatch.setenv("MAIL_PASSWORD", "incorrect")
        harness.enqueue_events([server.url("me:${MAIL_PASSWORD}@")], PRICE_DROP)
        (failure,) = (await harness.dispatcher.deliver()).problems
        assert "535" in failure.cause and not failure.refused
        monkeypatch.setenv("MAIL_PASSWORD", server.password)
        assert (await harness.dispatcher.deliver()).sent == 1


@pytest.mark.parametrize("query", ["", "?optional=yes"])
async def test_redirect_is_delivery_failure(harness, site, query):
    site.set_response("/elsewhere")
    harness.enqueue_events([make_apprise_url(site, make_redirect("/elsewhere"), query=query)], PRICE_DROP)
    assert not (await harness.dispatcher.deliver()).ok
    assert not site.get_requests("/elsewhere")


async def test_rejected_markup_is_resent_as_plain_text(harness, site):
    url = site.set_handler(
        "/hook", lambda request: MockResponse(status=400 if "<b>" in request.json["message"] else 200)
    )
    harness.enqueue_events([url.replace("http", "json") + "?format=html"], PRICE_DROP)
    assert (await harness.dispatcher.deliver()).ok
    assert [request.status for request in site.get_requests()] == [400, 200]


async def test_length_limit_applies_per_channel(harness, site):
    long_events = [
        make_stored_event(str(number), record={"title": f"House {number}", "notes": "word " * 400})
        for number in range(400)
    ]
    harness.enqueue_events([make_apprise_url(site), site.set_response("/webhook")], *long_events)
    assert (await harness.dispatcher.deliver()).sent == 800
    assert [event["record"] for event in site.get_requests("/webhook")[0].json["events"]] == [
        event.record for event in long_events
    ]
    assert " more (see `theseus events`)" in site.get_requests("/hook")[0].json["message"]


async def test_url_token_is_absent_from_logs_and_errors(harness, site, caplog):
    caplog.set_level(logging.DEBUG)
    url = site.set_response("/s3cret-token", "s3cret-token is wrong", status=500).replace(
        "http://", "json://me:hunter22@"
    )
    harness.enqueue_events([url], PRICE_DROP)
    result = await harness.dispatcher.deliver()
    assert "500" in result.problems[0].cause
    for secret in ("s3cret-token", "hunter22"):
        assert secret not in f"{caplog.text} {result} {harness.list_undelivered()}"


@pytest.mark.parametrize(
    ("plugin", "url", "body_key", "limit"),
    [
        ("discord.NotifyDiscord", f"discord://{'1' * 18}/{'t' * 64}", "content", 2000),
        ("telegram.NotifyTelegram", "tgram://123456789:abcdefg_hijklmnop/100", "text", 4096),
    ],
)
async def test_chat_message_fits_limit_and_statuses_are_classified(
    harness, site, monkeypatch, plugin, url, body_key, limit
):
    monkeypatch.setattr(f"apprise.plugins.{plugin}.notify_url", site.url("/api"))
    site.set_response("*", {"description": "Unauthorized"}, status=401)
    harness.enqueue_events([url], *[make_stored_event(str(number), record=HOUSE) for number in range(200)])
    assert not (await harness.dispatcher.deliver()).problems[0].refused
    site.set_response("*", {"description": "Bad Request"}, status=400)
    assert (await harness.dispatcher.deliver()).problems[0].refused
    site.set_response("*", {"ok": True})
    assert (await harness.dispatcher.retry_alerts({"houses": [url]})).sent == 200
    assert limit * 0.8 < len(site.requests[-1].json[body_key]) <= limit
