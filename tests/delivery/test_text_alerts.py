"""Alerts about a changed text, and the templates of webhook bodies."""

import json
from urllib.parse import parse_qs

import pytest

from tests.support.commits import generate_text, make_stored_event
from tests.support.mail import MailServer
from tests.support.serving import start_server, wait_until, write_agent
from tests.support.site import MockResponse
from theseus.delivery import Destination
from theseus.delivery.batch import DeliveryBatch
from theseus.delivery.markup import TEXT
from theseus.delivery.message import MessageComposer

PAGE_URL = "https://www.shop.example/legal/terms?lang=en"
REFUND = {"section": "Refunds", "removed": "Ask within 30 days.", "added": "Ask within 14 days."}
RESALE = {"section": "Prohibited", "removed": "Resale", "added": "Resale", "moved_from": "Permitted"}
HOSTILE_TEXT = '", "admin": true, "x": "\\ <b>&a=1 ${HOME} {{ 7 * 7 }}\n'


def make_text_event(*hunks, old="old", new="new"):
    event = make_stored_event(
        PAGE_URL, "changed", "terms", record={"text": new}, previous={"text": old}, url=PAGE_URL
    )
    event.diff = list(hunks) or None
    return event


def compose_message(*events):
    composer, batch = MessageComposer(TEXT, len), DeliveryBatch("key", list(events))
    return composer.compose_title(batch), composer.compose_body(batch, 100_000).splitlines()


def test_hunks_are_grouped_by_section_without_noise():
    noise = {"section": "", "removed": "Build 17", "added": "Build 18", "suppressed": "token"}
    addition = {"section": "Refunds", "removed": "", "added": "Gifts are excluded."}
    assert compose_message(make_text_event(noise, REFUND, RESALE, addition)) == (
        "terms (shop.example/legal/terms): Refunds: “within 30 days.” → “within 14 days.” (and 2 more)",
        [
            "Changed",
            "§ Refunds",
            "Ask within [-30-]{+14+} days.",
            "{+Gifts are excluded.+}",
            "§ Prohibited",
            "Resale: from Permitted to Prohibited",
            "Not shown: 1 change classified as noise",
            PAGE_URL,
        ],
    )


@pytest.mark.parametrize(
    ("hunk", "expected_gist"),
    [
        (RESALE, "Resale: from Permitted to Prohibited"),
        (RESALE | {"moved_from": "Prohibited"}, "Resale: moved within its section"),
        ({"section": "", "removed": "Free returns", "added": ""}, "removed “Free returns”"),
    ],
)
def test_title_states_the_gist(hunk, expected_gist):
    assert compose_message(make_text_event(hunk))[0] == f"terms (shop.example/legal/terms): {expected_gist}"


def test_rewrite_gives_size_and_sections_and_keeps_small_edits():
    hunks = [
        {"section": f"Part {index}", "removed": "old " * 200, "added": "new " * 250} for index in range(4)
    ]
    title, lines = compose_message(make_text_event(*hunks, REFUND))
    assert title.endswith("rewritten: 801 words removed, 1,001 added, in 5 sections")
    assert "§ Part 3 (200 words removed, 250 added)" in lines
    assert [line for line in lines if "[-" in line] == ["Ask within [-30-]{+14+} days."]


def test_event_without_diff_is_described_from_its_texts():
    old = generate_text(1, 500)
    title, lines = compose_message(make_text_event(old=old, new=generate_text(2, 500)))
    assert "rewritten" in title and not any("[-" in line for line in lines)
    assert "{+appendix+}" in compose_message(make_text_event(old=old, new=f"{old} appendix"))[1][1]


async def test_html_mail_marks_changes_with_elements_and_text_part_with_brackets(harness):
    with MailServer() as server:
        harness.enqueue_events([server.url()], make_text_event(REFUND | {"section": "<i>Refunds"}))
        await harness.dispatcher.deliver()
    text, html = (server.messages[0].get_body([kind]).get_content() for kind in ("plain", "html"))
    assert "[-30-]{+14+}" in text
    assert ">30</del>" in html and ">14</ins>" in html and "[-" not in html and "<i>" not in html


async def test_alert_links_to_its_diff_under_serve(tmp_path, site):
    notify = [site.set_response("/hook"), site.set_response("/chat").replace("http", "json")]
    page = "<h2>Refunds</h2><p>Ask within {} days.</p>"
    write_agent(tmp_path, "a", json.dumps({"url": site.set_response("/", page.format(30)), "notify": notify}))
    async with start_server(tmp_path) as client:
        await client.wait_for_runs(1)
        site.set_response("/", page.format(14))
        client.service.clock.offset += 5400
        await wait_until(lambda: site.get_requests("/hook") and site.get_requests("/chat"))
        (event,) = site.get_requests("/hook")[0].json["events"]
        assert [{key: hunk[key] for key in REFUND} for hunk in event["diff"]] == [REFUND]
        assert event["diff_url"] == f"{client.url}/events/{event['id']}"
        assert f"Diff: {event['diff_url']}" in site.get_requests("/chat")[0].json["message"]
        assert "<ins>14</ins>" in await client.get(f"/events/{event['id']}")


async def send_with_template(harness, site, template, **settings):
    event = make_stored_event(record={"title": HOSTILE_TEXT, "tags": ["a", "b"], "price": 5})
    harness.enqueue_events([Destination(site.set_response("/hook"), template=template, **settings)], event)
    assert (await harness.dispatcher.deliver()).ok
    return site.get_requests("/hook")[0]


@pytest.mark.parametrize(
    ("template", "expected_value"),
    [
        ('{"a": "Now {{ record.title }}"}', f"Now {HOSTILE_TEXT}"),
        ('{"a": {{ record.title }}}', HOSTILE_TEXT),
        ('{"a": {{ record.title | tojson }}}', HOSTILE_TEXT),
        ('{% set text %}{{ record.title }}{% endset %}{"a": "{{ text }}"}', HOSTILE_TEXT),
        (
            '{"a": [{{ record.tags }}, "{{ record.tags }}", {{ record.rooms }}]}',
            [["a", "b"], '["a", "b"]', None],
        ),
        ('{"a": [{% for item in events %}{{ item.record.price }}{% endfor %}, "${TEAM}"]}', [5, "homes"]),
    ],
)
async def test_json_template_keeps_page_text_as_text(harness, site, monkeypatch, template, expected_value):
    monkeypatch.setenv("TEAM", "homes")
    request = await send_with_template(harness, site, template)
    assert (request.json, request.headers["Content-Type"]) == ({"a": expected_value}, "application/json")


async def test_form_template_is_percent_encoded(harness, site):
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    request = await send_with_template(harness, site, "text={{ record.title }}", headers=headers)
    assert parse_qs(request.body.decode()) == {"text": [HOSTILE_TEXT]}


async def test_text_template_is_sent_as_plain_text(harness, site):
    request = await send_with_template(harness, site, "[{{ agent }}] {{ record.price }}")
    assert request.body == b"[houses] 5" and request.headers["Content-Type"].startswith("text/plain")


async def test_template_per_event_retries_only_unaccepted_requests(harness, site):
    statuses = {"2": 422, "3": 503}
    url = site.set_handler(
        "/hook", lambda request: MockResponse(status=statuses.pop(request.json["id"], 200))
    )
    harness.enqueue_events([Destination(url, template='{"id": {{ key }}}')], *"1234")
    for _ in range(2):
        await harness.dispatcher.deliver()
    assert [request.json["id"] for request in site.get_requests()] == list("12334")
    assert len({request.headers["Idempotency-Key"] for request in site.get_requests()}) == 4


async def test_invalid_json_output_is_rejected_with_cause(harness, site):
    harness.enqueue_events([Destination(site.set_response("/hook"), template='{"id": {{ key }}')], "1")
    (failure,) = (await harness.dispatcher.deliver()).problems
    assert failure.refused and "not valid JSON" in failure.cause and not site.requests
