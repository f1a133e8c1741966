"""Checks that span several pages: detail pages, pagination, crawls and sitemaps."""

import threading

import pytest

from tests.support.agent_harness import render_listing
from tests.support.site import MockResponse

DETAILS = {"url": "/item/{id}", "fields": {"seller": ".seller"}}


@pytest.fixture
def sellers(site):
    """Serve detail pages from the returned dict, which maps a record id to a seller or a MockResponse."""
    sellers_by_id = {}

    def handle_request(request):
        seller = sellers_by_id.get(request.path.removeprefix("/item/"), "Acme")
        if isinstance(seller, MockResponse):
            return seller
        return MockResponse(f"<p class=seller>{seller}</p>", etag=f'"{seller}"')

    site.set_handler("*", handle_request)
    return sellers_by_id


def pop_fetched_ids(site):
    """Return the sorted ids of the requested detail pages, and clear the request log."""
    ids = sorted(request.path[6:] for request in site.requests if request.path.startswith("/item/"))
    site.requests.clear()
    return ids


def test_details_are_fetched_only_for_new_and_changed_records(watch, site, sellers):
    watch.write_agent_config(details=DETAILS)
    watch.run_check(render_listing("abc"))
    assert pop_fetched_ids(site) == ["a", "b", "c"]
    assert watch.run_check(render_listing({"a": 10, "b": 11, "c": 10, "d": 10})) == [
        ("changed", "b"),
        ("new", "d"),
    ]
    assert pop_fetched_ids(site) == ["b", "d"]
    assert {record["seller"] for record in watch.get_stored_records()} == {"Acme"}
    assert (watch.run_check(), pop_fetched_ids(site)) == ([], [])


def test_details_are_fetched_concurrently(watch, site):
    barrier = threading.Barrier(3, timeout=10)
    site.set_handler("*", lambda request: f"<p class=seller>{barrier.wait()}</p>")
    watch.write_agent_config(details=DETAILS)
    watch.run_check(render_listing("abc"))
    assert sorted(record["seller"] for record in watch.get_stored_records()) == ["0", "1", "2"]


def test_details_are_deferred_until_listing_fields_match_where(watch, site, sellers):
    watch.write_agent_config(details=DETAILS, where="price < 100 and seller != 'Shady'")
    watch.run_check(render_listing({"a": 50, "b": 500}))
    assert pop_fetched_ids(site) == ["a"]
    assert watch.run_check(render_listing({"a": 50, "b": 90})) == [("new", "b")]
    assert watch.events[0].record["seller"] == "Acme"


def test_failed_detail_sets_details_error_and_is_retried_without_event(watch, site, sellers):
    watch.write_agent_config(details=DETAILS)
    watch.run_check(render_listing("a"))
    sellers["b"] = MockResponse(status=500)
    assert watch.run_check(render_listing("ab"), etag='"2"') == [("new", "b")]
    assert "500" in watch.events[0].record["details_error"]
    assert not watch.run.failed
    del sellers["b"]
    assert watch.run_check() == []
    assert watch.get_stored_records()[1] == {"id": "b", "name": "Item b", "price": 10, "seller": "Acme"}


def test_where_keeps_previous_result_until_failed_details_recover(watch, sellers):
    watch.write_agent_config(details=DETAILS, where="seller == 'Acme'")
    watch.run_check(render_listing("ac"))
    sellers["a"] = sellers["b"] = MockResponse(status=500)
    assert watch.run_check(render_listing({"a": 11, "b": 10})) == [("changed", "a")]
    assert (watch.run.failed, watch.get_stored_ids()) == (1, ["a", "c"])
    sellers.clear()
    assert watch.run_check() == [("new", "b"), ("removed", "c")]


def test_details_that_failed_at_baseline_emit_no_events_on_recovery(watch, sellers):
    watch.write_agent_config(details=DETAILS, where="seller == 'Acme'")
    sellers["a"] = MockResponse(status=500)
    watch.run_check(render_listing("a"))
    sellers.clear()
    assert (watch.run_check(), watch.get_stored_ids()) == ([], ["a"])


def test_alert_if_passes_event_when_details_failed(watch, sellers):
    watch.write_agent_config(details=DETAILS, alert_if="seller == 'Acme'")
    watch.run_check(render_listing("a"))
    sellers.update(b=MockResponse(status=500), c="Other")
    assert watch.run_check(render_listing("abc")) == [("new", "b")]


def test_details_every_rechecks_with_conditional_requests(watch, site, sellers, clock):
    watch.write_agent_config(details=DETAILS | {"every": "1h"})
    watch.run_check(render_listing("ab"))
    sellers["a"] = "Zenith"
    assert watch.run_check() == []
    clock.advance(3600)
    assert watch.run_check() == [("changed", "a")]
    assert site.get_requests("/item/b")[-1].status == 304
    assert watch.get_stored_records()[1]["seller"] == "Acme"


def test_transient_empty_detail_page_emits_no_events(watch, sellers, clock):
    watch.write_agent_config(details=DETAILS | {"every": "1m"})
    watch.run_check(render_listing("a"))
    sellers["a"] = MockResponse("")
    assert watch.run_check() == []
    sellers.clear()
    assert watch.run_check() == []


def test_selector_mismatch_on_all_detail_pages_fails_check(watch, sellers):
    watch.write_agent_config(details=DETAILS | {"every": "1m"})
    watch.run_check(render_listing("abcde"))
    sellers.update(dict.fromkeys("abcde", MockResponse("<p class=vendor>Acme</p>")))
    assert [watch.run_check(), watch.run_check()] == [[], [("failing", "")]]


def test_adding_details_to_config_emits_no_events(watch, sellers):
    watch.write_agent_config()
    watch.run_check(render_listing("ab"))
    watch.write_agent_config(details=DETAILS)
    assert watch.run_check() == []
    assert watch.get_stored_records()[0]["seller"] == "Acme"


def test_pagination_parses_only_changed_pages(watch, site):
    watch.write_agent_config(next="a.next")
    site.set_response("/2", render_listing("b", next="/3"), etag='"2"')
    site.set_response("/3", render_listing("c"))
    watch.run_check(render_listing("a", next="/2"))
    site.set_response("/3", render_listing("cd"))
    assert (watch.run_check(), watch.run.figures["parsed"]) == ([("new", "d")], 1)
    assert site.get_requests("/2")[-1].status == 304
    assert (watch.run_check(), watch.run.figures.get("parsed")) == ([], None)


def test_cyclic_next_link_terminates(watch, site):
    watch.write_agent_config(next="a.next")
    site.set_response("/2", render_listing("b", next="/"))
    watch.run_check(render_listing("a", next="/2"))
    assert (watch.run.failed, watch.get_stored_ids()) == (0, ["a", "b"])


@pytest.mark.parametrize("out_of_range_response", [[], [{"id": 2}], MockResponse(status=404)])
def test_numbered_pagination_stops_at_empty_repeated_or_missing_page(watch, site, out_of_range_response):
    pages = {"1": [{"id": 1}], "2": [{"id": 2}]}
    site.set_handler("/", lambda request: pages.get(request.query.get("page", "1"), out_of_range_response))
    watch.write_agent_config({"records": "$", "key": "id"}, next="?page={page}")
    watch.run_check()
    assert (watch.run.failed, watch.get_stored_ids()) == (0, [1, 2])
    pages["3"] = [{"id": 3}]
    assert watch.run_check() == [("new", "3")]


def test_cursor_pagination_reads_all_pages(watch, site):
    pages = {None: {"items": [{"id": 1}], "more": "x y"}, "x y": {"items": [{"id": 2}], "more": None}}
    site.set_handler("/", lambda request: pages[request.query.get("after")])
    watch.write_agent_config({"records": "$.items", "key": "id"}, next="?after={$.more}")
    watch.run_check()
    assert watch.get_stored_ids() == [1, 2]


def test_crawl_reports_new_changed_and_removed_pages(watch, site):
    render_page = "<html><body><h1>{}</h1>{}</body></html>".format
    watch.write_agent_config({"select": "h1"}, crawl=True)
    site.set_response("/a", render_page("About us", ""))
    site.set_response("/b", render_page("Prices", ""))
    watch.run_check(render_page("Home", '<a href="/a"></a><a href="/b"></a>'))
    site.set_response("/a", render_page("About them", ""))
    site.set_response("/c", render_page("Jobs", ""))
    assert watch.run_check(render_page("Home", '<a href="/a"></a><a href="/c"></a>')) == [
        ("changed", site.url("/a")),
        ("new", site.url("/c")),
        ("removed", site.url("/b")),
    ]


def test_sitemap_yields_one_record_per_page(watch, site):
    def serve_sitemap(names):
        entries = "".join(
            f"<url><loc>{site.set_response(f'/{name}', f'<h1>{name}</h1>')}</loc></url>" for name in names
        )
        site.set_response("/sitemap.xml", f'<?xml version="1.0"?><urlset>{entries}</urlset>')

    watch.write_agent_config({"fields": {"title": "h1"}}, sitemap=True)
    serve_sitemap("ab")
    watch.run_check()
    serve_sitemap("bc")
    assert watch.run_check() == [("new", site.url("/c")), ("removed", site.url("/a"))]
