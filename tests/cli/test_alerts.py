"""Alert delivery, tested through `run`, `status` and `notify`."""

import pytest

from tests.support.cli import run_cli
from tests.support.mail import MailServer


class TextWatch:
    def __init__(self, root, site):
        self.root, self.site = root, site

    def __call__(self, *arguments):
        return run_cli(*arguments, cwd=self.root)

    def write_agent(self, *destinations):
        (self.root / "page.yaml").write_text(f"url: {self.site.url('/page')}\nnotify: {list(destinations)}")

    def run_with_texts(self, *texts):
        for text in texts:
            self.site.set_response("/page", f"<p>{text}</p>")
            result = self("run")
        return result


@pytest.fixture
def text_watch(tmp_path, site):
    return TextWatch(tmp_path, site)


def test_pending_alert_appears_in_status_and_is_delivered_by_the_next_run(text_watch):
    server = MailServer()
    text_watch.write_agent(server.url())
    failed_run = text_watch.run_with_texts("open", "shut")
    assert failed_run.status == 1 and "The next run tries again" in failed_run.err
    status = text_watch("status", "--check")
    assert status.status == 1 and "1 alert waiting (mailto://127.0.0.1" in status.out
    with server:
        assert text_watch.run_with_texts("shut").status == 0
    (message,) = server.messages
    assert "open → shut" in message.get_body(["plain"]).get_content()
    assert text_watch("status", "--check").status == 0


def test_corrected_destination_receives_pending_alerts(text_watch, site):
    text_watch.write_agent(site.url("/hoook"))
    text_watch.run_with_texts("open", "shut")
    text_watch.write_agent(site.set_response("/hook"))
    assert text_watch("notify").out == "Delivered 1 alert.\n"
    assert site.get_requests("/hook")[0].json == site.get_requests("/hoook")[0].json


def test_rejected_alerts_are_retried_or_discarded(text_watch, site):
    text_watch.write_agent(site.set_response("/hook", status=400))
    assert text_watch.run_with_texts("open", "shut").status == 1
    assert text_watch.run_with_texts("shut").status == 0
    (undelivered,) = text_watch("status", "--json").json[0]["undelivered"]
    assert undelivered["refused"] == 1 and "400" in undelivered["cause"]
    assert text_watch("notify", "--retry").status == 1 and len(site.get_requests("/hook")) == 2
    assert text_watch("notify", "--discard").out.startswith("Discarded 1 alert.")
    assert text_watch("status", "--json").json[0]["undelivered"] == []


def test_test_alert_is_sent_immediately_to_each_destination_and_not_stored(text_watch, site):
    digest = {
        "url": site.set_response("/digest").replace("http", "json"),
        "digest": "daily",
        "name": "evening",
    }
    text_watch.write_agent(site.set_response("/hook"), digest, site.set_response("/down", status=503))
    result = text_watch("notify", "--test")
    assert result.status == 1 and "evening accepted" in result.out and "503" in result.err
    assert site.get_requests("/hook")[0].json["events"][0]["id"] is None
    assert "price: 319 → 295" in site.get_requests("/digest")[0].json["message"]
    assert not site.get_requests("/page") and not (text_watch.root / ".theseus").exists()


def test_status_lists_failing_and_broken_agents(text_watch):
    text_watch.write_agent()
    (text_watch.root / "typo.yaml").write_text("ulr: https://homes.example")
    text_watch("run")
    result = text_watch("status")
    assert result.status == 0 and "404" in result.out and "typo.yaml:1" in result.out
    assert [agent["state"] for agent in text_watch("status", "--json").json] == ["failing", "broken"]
