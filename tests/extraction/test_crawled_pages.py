"""`extract` over the pages of a crawl or a sitemap."""

import pytest

from theseus import Plan
from theseus.dataflow import Queue
from theseus.operators import Crawl
from theseus.operators.xlog import Xlog

TAG_RULE = 'tag(d, t) :- docs(d), pattern(d, "#\\w{1,30}", t).\n'
SHARED_RULES = TAG_RULE + "shared(d, e, a) :- tag(d, a), tag(e, b), a = b, d < e.\n"


def serve_pages(site, *texts):
    urls = [site.url(f"/{number}") for number in range(1, len(texts) + 1)]
    links = "".join(f'<a href="{url}">more</a> ' for url in urls)
    site.set_response("/", f"<html><body>{links}</body></html>")
    locations = "".join(f"<url><loc>{url}</loc></url>" for url in urls)
    site.set_response("/sitemap.xml", f"<urlset>{locations}</urlset>")
    for number, text in enumerate(texts, 1):
        site.set_response(f"/{number}", f"<html><body><p>{text}</p></body></html>")
    return urls


@pytest.mark.parametrize("mode", ["crawl", "sitemap"])
def test_each_page_is_a_document(watch, site, mode):
    first, second = serve_pages(site, "#alpha #beta", "#alpha")
    watch.write_agent_config({mode: True, "extract": TAG_RULE})
    assert watch.run_check() == []
    rows = sorted((row["d"], row["t"]) for row in watch.get_stored_records())
    assert rows == [(first, "#alpha"), (first, "#beta"), (second, "#alpha")]


@pytest.mark.parametrize("mode", ["crawl", "sitemap"])
def test_rules_join_across_pages_and_reuse_unchanged_ones(watch, site, mode):
    first, second = serve_pages(site, "#alpha #beta " + "filler " * 100, "#alpha")
    watch.write_agent_config({mode: True, "extract": SHARED_RULES})
    assert watch.run_check() == []
    assert watch.get_stored_records() == [{"d": first, "e": second, "a": "#alpha"}]
    site.set_response("/2", "<html><body><p>#beta</p></body></html>")
    watch.run_check()
    assert sorted((event.event, event.record["a"]) for event in watch.events) == [
        ("new", "#beta"),
        ("removed", "#alpha"),
    ]
    reuse = watch.run.figures["reuse"]
    assert reuse["reused"] > 0.9 * reuse["characters"]


def test_unreadable_page_removes_no_joined_row(watch, site):
    serve_pages(site, "#alpha", "#alpha")
    watch.write_agent_config({"crawl": True, "extract": SHARED_RULES})
    watch.run_check()
    site.set_response("/2", status=500)
    assert "removed" not in dict(watch.run_check() + watch.run_check())
    assert len(watch.get_stored_records()) == 1


def test_plan_joins_across_gathered_pages(site, tmp_path):
    first, second = serve_pages(site, "#alpha #beta", "#alpha")
    (program := tmp_path / "shared.xlog").write_text(SHARED_RULES)
    plan = Plan()
    pages = plan.step("pages", Queue(plan.step("page", Crawl(site.url("/")))))
    plan.output("rows", plan.step("rows_by_tag", Xlog(pages, program)))
    assert list(plan.run()["rows"]) == [{"d": first, "e": second, "a": "#alpha"}]


def test_where_compares_a_find_with_a_number(watch):
    watch.write_agent_config({"extract": "pays #Find:pay[1] daily", "where": "pay > 150"})
    watch.run_check("<html><body><p>A pays 180 daily.</p><p>B pays 99 daily.</p></body></html>")
    assert watch.get_stored_records() == [{"pay": "180"}]
