"""The Crawl operator, run against a mock site."""

import asyncio
import random

import pytest

from tests.support.site import make_redirect
from theseus import Workspace
from theseus.dataflow import Plan, Queue, RunError
from theseus.documents import Wrapper
from theseus.operators.crawl import Crawl
from theseus.operators.sitemap import Sitemap

TITLE_WRAPPER = Wrapper(fields={"title": "h1"})


def serve_link_graph(site, links):
    for path, targets in links.items():
        site.set_response(
            path, f"<h1>{path}</h1>" + "".join(f'<a href="{target}">link</a>' for target in targets)
        )


async def run_crawl(start_url, use_sitemap=False, **settings):
    """Crawl from `start`, and return the page titles in order and the relation's gaps."""
    plan = Plan("crawl")
    pages = plan.step(
        "page",
        Crawl(plan.step("map", Sitemap(start_url)) if use_sitemap else start_url, TITLE_WRAPPER, **settings),
    )
    plan.output("records", plan.step("records", Queue(pages)))
    records = (await plan.run_async({}))["records"]
    return [record["title"] for record in records], records.gaps


@pytest.mark.parametrize("seed", range(10))
async def test_crawl_matches_naive_breadth_first_search(site, seed):
    rng, paths = random.Random(seed), [f"/{index}" for index in range(40)]
    links = {path: rng.sample(paths, rng.randint(1, 5)) for path in paths}
    depth, limit = rng.randint(0, 5), rng.randint(5, 40)
    distances = {"/0": 0}
    for path in (visit_order := ["/0"]):
        unvisited = [link for link in links[path] if link not in distances and distances[path] < depth]
        distances |= dict.fromkeys(unvisited, distances[path] + 1)
        visit_order += unvisited
    serve_link_graph(site, links)
    titles, gaps = await run_crawl(site.url("/0"), depth=depth, limit=limit)
    assert titles == visit_order[:limit]
    assert [gap.limit for gap in gaps] == [True] * (len(visit_order) > limit)
    assert len(site.requests) <= len(titles) + 1
    assert len(asyncio.all_tasks()) == 1


async def test_crawl_visits_only_allowed_same_origin_pages(site, other_site):
    external_url = other_site.set_response("/", "<h1>external</h1>")
    links = [
        "/a",
        "/a#part",
        "/alias",
        "/gone",
        "/cart",
        "/a?sort=1",
        "/photo.JPG",
        "/user/log-out",
        "/out",
        "mailto:me",
        external_url,
    ]
    serve_link_graph(site, {"/": links, "/a": ["/", "http://[bad/"], "/cart": []})
    site.set_response("/alias", make_redirect("/a"))
    site.set_response("/out", make_redirect(external_url))
    site.set_response("/robots.txt", "User-agent: *\nDisallow: /cart")
    assert await run_crawl(site.url(), exclude="?sort=") == (["/", "/a"], ())
    assert site.get_requests("/user/log-out") == []
    assert not (
        other_site.requests
        or site.get_requests("/cart")
        or site.get_requests("/photo.JPG")
        or site.get_requests("/a?sort=1")
    )


async def test_failed_page_adds_gap_and_failed_start_url_raises(site):
    serve_link_graph(site, {"/": ["/broken", "/a"], "/a": []})
    site.set_response("/broken", status=403)
    titles, (gap,) = await run_crawl(site.url())
    assert titles == ["/", "/a"] and "/broken" in gap.cause and not gap.limit
    with pytest.raises(RunError, match="404"):
        await run_crawl(site.url("/absent"))


async def test_crawl_reads_pages_listed_in_sitemap(site):
    serve_link_graph(site, {"/a": ["/unlisted"], "/b": [], "/unlisted": []})
    site.set_response("/sitemap.xml", "\n".join(map(site.url, ["/a", "/stale", "/b"])))
    assert await run_crawl(site.url(), use_sitemap=True, depth=0) == (["/a", "/b"], ())


def test_watched_page_that_robots_txt_now_forbids_is_not_removed(tmp_path, site, clock):
    def run_check():
        # A new workspace object has no cached robots.txt.
        with Workspace(tmp_path, clock=clock) as workspace:
            report = workspace.check()
        return [event.event for event in report.events], report.runs[0].failed

    serve_link_graph(site, {"/": ["/a", "/b"], "/a": [], "/b": []})
    (tmp_path / "site.yaml").write_text(f"url: {site.url('/')}\ncrawl: true")
    assert run_check() == ([], 0)
    site.set_response("/robots.txt", "User-agent: *\nDisallow: /a")
    assert [run_check() for _ in range(3)] == [([], 1), (["failing"], 1), ([], 1)]
    (tmp_path / "site.yaml").write_text(f"url: {site.url('/')}\ncrawl: {{exclude: /a}}")
    assert run_check() == (["recovered"], 0)
