"""Failed, incomplete and truncated checks emit no false events and lose no real ones."""

from string import ascii_lowercase

import pytest

from tests.support.agent_harness import LISTING, render_listing, render_row
from tests.support.members import LOGIN_FORM
from tests.support.site import make_redirect

TWENTY_IDS = ascii_lowercase[:20]
MAINTENANCE_PAGE = "<html><body><h1>Back soon</h1></body></html>"


def test_persistent_failure_emits_one_failing_and_one_recovered_event(watch):
    watch.write_agent_config(alert_on="new", alert_if="price < 0")
    watch.run_check(render_listing("ab"))
    events = [watch.run_check("", status=500) for _ in range(4)]
    assert events == [[], [("failing", "")], [], []]
    assert "500" in watch.workspace.events("shop")[0].record["cause"]
    assert watch.get_stored_ids() == ["a", "b"]
    assert watch.run_check(render_listing("ab")) == [("recovered", "")]


@pytest.mark.parametrize("transient_page", ["", MAINTENANCE_PAGE])
@pytest.mark.parametrize("config", [LISTING, {}, {"select": "ul"}, LISTING | {"allow_empty": True}])
def test_transient_empty_or_maintenance_page_emits_no_events(watch, config, transient_page):
    watch.write_agent_config(config)
    pages = (render_listing(TWENTY_IDS), transient_page, render_listing(TWENTY_IDS))
    assert [watch.run_check(page) for page in pages] == [[], [], []]


@pytest.mark.parametrize(
    "login_path", ["/login", "/users/sign_in", "/wp-login.php", "/entrar?volver=%2Fmine"]
)
def test_redirect_to_login_page_is_reported_as_failure(watch, site, login_path):
    site.set_response(login_path.partition("?")[0], LOGIN_FORM)
    site.set_response("/mine", "Tea")
    watch.write_agent_config({}, url=site.url("/mine"))
    watch.run_check()
    site.set_handler("/mine", lambda request: make_redirect(login_path))
    assert [watch.run_check() for _ in range(3)] == [[], [("failing", "")], []]
    assert "login page, with the inputs again, password" in watch.workspace.events("shop")[0].record["cause"]
    site.set_response("/mine", "Tea")
    assert watch.run_check() == [("recovered", "")]


@pytest.mark.parametrize(
    ("requested_path", "redirect_target", "page"),
    [
        ("/q/1", "/q/1/how-to-login", LOGIN_FORM),
        ("/lamp", "/en/lamp?from=/lamp", LOGIN_FORM),
        ("/login", "/en/login", LOGIN_FORM),
        ("/help", "/help/login", "<p>How to log in"),
    ],
)
def test_other_redirects_are_followed(watch, site, requested_path, redirect_target, page):
    site.set_handler(requested_path, lambda request: make_redirect(redirect_target))
    site.set_response(redirect_target.partition("?")[0], page)
    watch.write_agent_config({}, url=site.url(requested_path))
    watch.run_check()
    assert (watch.run.failed, watch.run.records) == (0, 1)


def test_unmodified_failing_page_still_fails(watch):
    watch.write_agent_config()
    watch.run_check(render_listing("ab"), etag='"1"')
    assert watch.run_check(MAINTENANCE_PAGE, etag='"2"') == []
    assert watch.run_check() == [("failing", "")]
    assert (watch.run_check(), watch.run.failed) == ([], 1)


def test_empty_first_check_fails_but_sets_baseline(watch):
    watch.write_agent_config()
    assert (watch.run_check(render_listing("")), watch.run.failed) == ([], 1)
    assert watch.run_check(render_listing("a")) == [("new", "a")]


def test_http_error_on_first_check_does_not_set_baseline(watch):
    watch.write_agent_config()
    watch.run_check("", status=503)
    assert watch.run_check(render_listing("a")) == []


def test_allow_empty_reports_removal_of_last_record(watch):
    watch.write_agent_config(allow_empty=True)
    watch.run_check(render_listing("a"))
    assert (watch.run_check(render_listing("")), watch.run.failed) == ([("removed", "a")], 0)


def test_field_empty_in_all_records_fails_check(watch):
    watch.write_agent_config()
    watch.run_check(render_listing("abcde"))
    assert watch.run_check(render_listing("abcde").replace('"price"', '"cost"')) == []
    assert 'the field "price" had values' in watch.notes
    assert {record["price"] for record in watch.get_stored_records()} == {10}
    watch.write_agent_config(allow_empty=["price"])
    assert len(watch.run_check()) == 5


def test_sparse_field_may_become_empty(watch):
    watch.write_agent_config(fields=LISTING["fields"] | {"badge": "i"})
    watch.run_check(render_listing("abcdef").replace("</li>", "<i>Sale</i></li>", 1))
    assert watch.run_check(render_listing("abcdef")) == [("changed", "a")]


def test_removals_are_deferred_when_record_count_halves(watch):
    watch.write_agent_config()
    watch.run_check(render_listing(TWENTY_IDS))
    assert watch.run_check(render_listing("abcz")) == [("new", "z")]
    assert "found 4 records after 20" in watch.notes
    assert watch.run_check(render_listing(TWENTY_IDS[:-1] + "z")) == [("removed", "t")]


def test_unmodified_page_confirms_pending_removals_without_parsing(watch, site):
    watch.write_agent_config()
    watch.run_check(render_listing(TWENTY_IDS))
    assert watch.run_check(render_listing("abc"), etag='"short"') == []
    assert len(watch.run_check()) == 17
    assert site.requests[-1].status == 304
    assert "parsed" not in watch.run.figures


def test_text_change_is_deferred_when_length_halves(watch):
    watch.write_agent_config({})
    watch.run_check(render_listing(TWENTY_IDS))
    assert [watch.run_check(render_listing("ab")) for _ in range(3)] == [[], [("changed", "")], []]


@pytest.mark.parametrize("config", [LISTING, LISTING | {"key": None}, {}])
def test_bodies_truncated_at_different_offsets_emit_no_events(watch, config):
    watch.write_agent_config(config)
    full_page = render_listing(dict.fromkeys("abcdefgh", 1234))
    truncated_pages = [full_page[: full_page.rindex("34")], full_page[: full_page.index('<li data-id="g"')]]
    assert [watch.run_check(page) for page in (full_page, *truncated_pages, full_page)] == [[]] * 4


def test_repeated_truncation_emits_only_failing_event(watch):
    watch.write_agent_config()
    full_page = render_listing("abcdefgh")
    watch.run_check(full_page)
    events = [watch.run_check(full_page[: 300 + 7 * check_index]) for check_index in range(5)]
    assert events == [[], [], [], [("failing", "")], []]
    assert watch.run_check(full_page) == [("recovered", "")]


def test_maintenance_page_does_not_yield_record_with_empty_fields(watch):
    watch.write_agent_config({"fields": {"price": ".price"}})
    pages = (render_listing("a"), MAINTENANCE_PAGE, render_listing("a"))
    assert [watch.run_check(page) for page in pages] == [[], [], []]


def test_page_repeatedly_missing_closing_tag_is_accepted(watch):
    watch.write_agent_config()
    watch.run_check(render_listing("abc"))
    assert watch.run_check(render_row("z") + render_row("a") + render_row("b")) == [("new", "z")]
    assert watch.run_check() == [("removed", "c")]
    assert watch.run_check(render_row("z") + render_row("a")) == [("removed", "b")]


def test_invalid_byte_that_changes_detected_encoding_emits_no_events(watch):
    watch.write_agent_config()
    page = f"<html><body>{render_row('a', name='Café crème')}</body></html>".encode()
    watch.run_check(page)
    assert watch.run_check(page.replace(b"<body>", b"<body>\xff")) == []
    assert watch.run_check(page) == []


def test_incomplete_check_reports_additions_and_changes_but_no_removals(watch, site):
    watch.write_agent_config(next="a.next")
    site.set_response("/2", render_listing("cd"))
    watch.run_check(render_listing("ab", next="/2"))
    site.set_response("/2", "", status=500)
    assert watch.run_check(render_listing({"a": 11, "z": 10}, next="/2")) == [("changed", "a"), ("new", "z")]
    assert watch.run.failed
    assert watch.run_check() == [("failing", "")]
    site.set_response("/2", render_listing("cd"))
    assert watch.run_check() == [("recovered", ""), ("removed", "b")]


def test_transient_empty_page_in_pagination_removes_no_records(watch, site):
    watch.write_agent_config(next="a.next")
    site.set_response("/2", render_listing("d"))
    watch.run_check(render_listing("abc", next="/2"))
    site.set_response("/2", MAINTENANCE_PAGE)
    assert watch.run_check() == []
    site.set_response("/2", render_listing("d"))
    assert watch.run_check() == []


@pytest.mark.parametrize("next_url", ["/2", "/2?token=new"])
def test_truncation_of_different_pages_emits_no_record_events(watch, site, next_url):
    watch.write_agent_config(next="a.next")
    first_page, second_page = render_listing("abc", next="/2"), render_listing("defg")
    site.set_response("/2", second_page)
    watch.run_check(first_page)
    events = watch.run_check(first_page[:150]) + watch.run_check(first_page[:200])
    for length in (150, 250):
        site.set_response("/2", second_page[:length])
        events += watch.run_check(render_listing("abc", next=next_url))
    site.set_response("/2", second_page)
    assert events + watch.run_check() == [("failing", ""), ("recovered", "")]


def test_pages_missing_from_baseline_emit_no_events(watch, site):
    watch.write_agent_config(next="a.next")
    watch.run_check(render_listing("ab", next="/2"))
    assert watch.run.failed
    site.set_response("/2", render_listing("cd"))
    assert watch.run_check(render_listing("zab", next="/2")) == [("new", "z")]
    assert watch.get_stored_ids() == list("abcdz")


def test_start_urls_are_checked_independently(watch, site):
    urls = [site.set_response(f"/{name}", render_listing(name)) for name in "abc"]
    watch.write_agent_config(url=None, urls=urls[:2])
    watch.run_check()
    site.set_response("/a", "", status=500)
    site.set_response("/b", render_listing("bx"))
    assert watch.run_check() == [("new", "x")]
    assert (watch.run.failed, watch.get_stored_ids()) == (1, ["a", "b", "x"])
    watch.write_agent_config(url=None, urls=urls[1:])
    assert (watch.run_check(), watch.get_stored_ids()) == ([], ["b", "c", "x"])
