import random
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support.commits import generate_text, make_stored_event
from theseus.clock import Clock
from theseus.config.secrets import Secrets
from theseus.config.yaml_file import YamlFile
from theseus.delivery import Destination, apprise_sender, describe_event
from theseus.delivery.batch import DeliveryBatch
from theseus.delivery.markup import TEXT
from theseus.delivery.recipients import RecipientTracker

DISCORD_URL = f"discord://{'1' * 18}/{'t' * 64}"
TELEGRAM_URL = "tgram://123456789:abcdefg_hijklmnop/100"
SLACK_URL = "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7/#homes"
SMS_URL = f"twilio://AC{'a' * 32}:{'b' * 32}@15551230000/15551230001"
NTFY_URL = "ntfy://homes"
JSON_URL = "json://127.0.0.1/"
HOUSE = {"id": 7, "title": "12 Oak St", "link": "https://homes.example/7", "price": 295.0, "pool": False}


@pytest.fixture
def capture_message(monkeypatch, tmp_path):
    """A function that returns the (title, body) given to a real Apprise plugin, whose `send` is mocked."""

    def send_events(url, events, **settings):
        destination, calls = Destination(url, **settings), []
        service = apprise_sender.create_service(url, destination)
        monkeypatch.setattr(service, "send", lambda **call: calls.append(call) or True)
        sender = apprise_sender.AppriseSender(destination, Secrets(tmp_path), None, Clock())
        sender._send_blocking(service, DeliveryBatch("key", events), RecipientTracker())
        monkeypatch.undo()
        (call,) = calls
        return call["title"], call["body"]

    return send_events


def make_changed_event(before, **after):
    return make_stored_event("7", "changed", record=before | after, previous=before)


def format_event(event):
    return TEXT.format_description(describe_event(event))


def test_new_event_shows_fields_and_link():
    assert format_event(make_stored_event("7", record=HOUSE | {"note": None})) == (
        "New: 12 Oak St\nid: 7\nprice: 295\npool: false\nhttps://homes.example/7"
    )


def test_changed_event_shows_old_and_new_values():
    assert format_event(make_changed_event(HOUSE, price=279.5, pool=0, agent="Ann")) == (
        "Changed: 12 Oak St\nprice: 295 → 279.5\npool: false → 0\nagent: (none) → Ann\nid: 7\nhttps://homes.example/7"
    )


def test_change_at_end_of_long_list_is_not_truncated():
    towns = [f"Town {number}" for number in range(200)]
    assert "Town 200+}" in format_event(make_changed_event({"towns": towns}, towns=[*towns, "Town 200"]))


def test_long_text_is_diffed_by_word():
    before = (
        "Terms\n"
        + "one two three four five six seven eight nine " * 2
        + "within 30 days of paying\nOld clause\nEnd"
    )
    after = before.replace("30", "14").replace("Old clause\n", "")
    assert format_event(make_changed_event({"text": before}, text=after)).splitlines() == [
        "Changed",
        "… three four five six seven eight nine within [-30-]{+14+} days of paying",
        "[-Old clause-]",
        "https://homes.example/",
    ]


@pytest.mark.parametrize(
    ("record", "expected_link"),
    [
        ({"photo_url": "https://a.example/p.jpg", "page": "https://a.example/1"}, "https://a.example/1"),
        ({"link": "javascript:alert(1)"}, "https://homes.example/list"),
        ({"link": "https://me:secret@a.example/1"}, "https://a.example/1"),
    ],
)
def test_link_is_http_url_without_credentials(record, expected_link):
    assert (
        describe_event(make_stored_event(record=record, url="https://me:hunter22@homes.example/list")).link
        == expected_link
    )


@pytest.mark.parametrize(
    ("url", "limit"), [(DISCORD_URL, 2000), (TELEGRAM_URL, 4096), (SMS_URL, 160), (NTFY_URL, 4095)]
)
def test_message_fits_limit_and_counts_omitted_events(capture_message, url, limit):
    rng = random.Random(limit)
    for event_count in (1, 1, 2, 7, 40, 3000):
        words = rng.choice(["<b>&", "*_[", "😀", "語", "word "])
        size = rng.choice([1, 30, 1000])
        notes = generate_text(size, size)
        events = [
            make_changed_event(HOUSE | {"notes": words * size}, notes=notes, price=index)
            for index in range(event_count)
        ]
        title, body = capture_message(url, events)
        encoding, bytes_per_unit = ("utf-8", 1) if url == NTFY_URL else ("utf-16-le", 2)
        assert len(f"{title}\r\n{body}".strip().encode(encoding)) // bytes_per_unit <= limit
        omitted_match = re.search(r"… and ([\d,]+) more(?! changes)", body)
        assert (
            body.count("Changed: 12 Oak St") + int(omitted_match[1].replace(",", "") if omitted_match else 0)
            == event_count
        )
        if url == TELEGRAM_URL:
            ElementTree.fromstring(f"<message>{body}</message>")


def test_failing_event_is_never_omitted(capture_message):
    failing_event = make_stored_event(
        "https://homes.example/", "failing", record={"cause": "no records were found"}
    )
    title, body = capture_message(
        DISCORD_URL, [*(make_stored_event(str(index), record=HOUSE) for index in range(500)), failing_event]
    )
    assert title == "houses: 1 failing, 500 new" and "no records were found" in body


def test_markup_and_mentions_in_page_text_are_escaped(capture_message):
    markup_events = [
        make_stored_event(
            record={"title": "<!channel> @everyone [win](http://x.example) **now** \x1b[2J <a href=x>"}
        )
    ]
    for url in (DISCORD_URL, SLACK_URL, TELEGRAM_URL, JSON_URL):
        title, body = capture_message(url, markup_events)
        assert (
            "@everyone" not in body and "\x1b" not in body and "@everyone" not in title and "<" not in title
        )
    assert r"\[win\](http://x.example) \*\*now\*\*" in capture_message(DISCORD_URL, markup_events)[1]
    assert "&lt;!channel&gt;" in capture_message(SLACK_URL, markup_events)[1]
    assert "&lt;a href=x&gt;" in capture_message(TELEGRAM_URL, markup_events)[1]


def test_template_renders_each_event_and_output_is_escaped(capture_message):
    template = "{{ record.items }}|{{ previous.price }}|{% for c in changes %}{{ c.field }}{% endfor %}"
    events = [
        make_changed_event(HOUSE | {"items": "<i>{{ 7 * 7 }}"}, price=1),
        make_stored_event(record=HOUSE | {"items": None}),
    ]
    title, body = capture_message(
        JSON_URL + "?format=html", events, template=template, title="{{ count }} at {{ agent }}"
    )
    assert (title, body) == ("2 at houses", "&lt;i&gt;{{ 7 * 7 }}|295.0|price<br><br>||")


@pytest.mark.parametrize("template", ["{{ record.rooms }}", "{{ record.title / 2 }}", "{{ '' }}"])
def test_failed_or_empty_template_falls_back_to_builtin_text(capture_message, template):
    assert capture_message(JSON_URL, [make_stored_event(record=HOUSE)], template=template)[1].startswith(
        "New: 12 Oak St"
    )


def test_failing_event_shows_repair_as_yaml():
    repair = {"records": "div#main > .row", "fields": {"price": {"select": "b", "type": "price"}}}
    lines = format_event(
        make_stored_event(kind="failing", record={"cause": "no records", "repair": repair})
    ).splitlines()
    assert (
        lines[:2] == ["Failing", "no records"]
        and YamlFile("\n".join(lines[3:-1]), Path("a.yaml")).data == repair
    )


def test_recovered_event_shows_previous_cause():
    lines = format_event(make_stored_event(kind="recovered", record={"cause": "no records"})).splitlines()
    assert lines[:2] == ["Recovered", "It works again. The problem was: no records"]
