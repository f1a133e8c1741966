"""A check must get the same pages with and without prefetching."""

import asyncio
import random
import threading

import pytest

from tests.support.site import CONNECTION_RESET, MockResponse, make_redirect
from theseus.fetch import FetchError, Request


async def follow_chain(fetcher, access, start_url, prefetch_chain=()):
    """Follow pages of the form "text|next path". Return the results, the prefetch chain and the session."""
    session, results, chain = fetcher.visit(access, prefetch_chain=prefetch_chain), [], []
    request = Request(start_url)
    try:
        while True:
            page = await session.fetch(request, is_followed_link=bool(results))
            results.append((page.url, page.body))
            if not (path := page.body.decode().partition("|")[2]):
                break
            request = Request(start_url + path)
            chain.append((request, None))
    except FetchError as error:
        results.append(str(error))
    await session.close()
    return results, chain, session


def publish_chain(site, names):
    for name, next_name in zip(["", *names], [*names, ""], strict=True):
        site.set_response(f"/{name}", f"page {name}|{next_name}")


async def test_prefetched_pages_are_requested_concurrently_and_once(site, fetcher, make_access):
    names = [str(number) for number in range(12)]
    publish_chain(site, names)
    expected, chain, _ = await follow_chain(fetcher, make_access(), site.url())
    barrier = threading.Barrier(4, timeout=20)
    for name, next_name in zip(names, [*names[1:], ""], strict=True):
        site.set_handler(
            f"/{name}", lambda request, body=f"page {name}|{next_name}": (barrier.wait(), body)[1]
        )
    actual, _, session = await follow_chain(fetcher, make_access(), site.url(), chain)
    assert actual == expected
    assert (session.request_count, session.has_prefetch_missed) == (13, False)


@pytest.mark.parametrize("seed", range(25))
async def test_prefetching_matches_serial_result_when_pages_change(site, fetcher, make_access, seed):
    rng = random.Random(seed)
    old_names = [str(number) for number in range(rng.randint(1, 15))]
    new_names = [name for name in old_names if rng.random() < 0.8]
    for extra in range(rng.randint(0, 3)):
        new_names.insert(rng.randint(0, len(new_names)), f"new{extra}")
    if rng.random() < 0.2:
        rng.shuffle(new_names)
    publish_chain(site, new_names)
    stale_responses = [
        MockResponse(status=404),
        MockResponse(status=500),
        MockResponse(status=429, headers={"Retry-After": "3600"}),
        MockResponse("stale|0", headers={"Set-Cookie": "stale=1"}),
        make_redirect("/redirected"),
        CONNECTION_RESET,
    ]
    for name in sorted(set(old_names) - set(new_names)):
        site.set_response(f"/{name}", rng.choice(stale_responses))
    if new_names and rng.random() < 0.3:
        site.set_response(f"/{rng.choice(new_names)}", status=404)
    agent_access = make_access(per_host=rng.randint(2, 6))
    actual, *_ = await follow_chain(
        fetcher, agent_access, site.url(), [(Request(site.url(f"/{name}")), None) for name in old_names]
    )
    assert actual == (await follow_chain(fetcher, agent_access, site.url()))[0]
    assert not any(request.cookies or request.path == "/redirected" for request in site.requests)
    assert len(asyncio.all_tasks()) == 1


async def test_changing_cookie_disables_prefetching_without_changing_result(site, fetcher, make_access):
    def serve_page(request):
        number, cursor = int(request.path[1:] or 0), request.cookies.get("cursor")
        body = f"rows after {cursor}|{number + 1 if number < 20 else ''}"
        return MockResponse(body, headers={"Set-Cookie": f"cursor={number}"})

    site.set_handler("*", serve_page)
    site.set_response("/robots.txt")
    expected, chain, first_session = await follow_chain(fetcher, make_access(), site.url())
    actual, _, second_session = await follow_chain(fetcher, make_access(), site.url(), chain)
    assert actual == expected
    assert first_session.has_prefetch_missed and second_session.has_prefetch_missed
    assert second_session.request_count <= first_session.request_count + 9


async def test_error_for_out_of_order_prefetch_is_retried(site, fetcher, make_access):
    publish_chain(site, ["1", "2"])
    early_request = threading.Event()
    site.set_handler("/1", lambda request: (early_request.wait(20), "page 1|2")[1])
    site.set_handler(
        "/2",
        lambda request: (
            "page 2|" if early_request.is_set() else early_request.set() or MockResponse(status=403)
        ),
    )
    chain = [(Request(site.url(path)), None) for path in ("/1", "/2")]
    results, *_ = await follow_chain(fetcher, make_access(), site.url(), chain)
    assert results[-1] == (site.url("/2"), b"page 2|")


async def test_stale_chain_costs_one_window_and_counts_as_miss(site, fetcher, make_access):
    publish_chain(site, ["a", "b", "c"])
    *_, session = await follow_chain(
        fetcher, make_access(), site.url(), [(Request(site.url(f"/{name}")), None) for name in range(99)]
    )
    assert session.has_prefetch_missed and session.request_count <= 4 + 8


@pytest.mark.parametrize("rule", ["Disallow: /old", "Crawl-delay: 1"])
async def test_prefetches_obey_robots_txt(site, fetcher, make_access, rule):
    publish_chain(site, ["a"])
    site.set_response("/robots.txt", f"User-agent: *\n{rule}")
    await follow_chain(fetcher, make_access(), site.url(), [(Request(site.url("/old")), None)])
    assert site.get_requests("/old") == []


async def test_prefetches_are_conditional(site, fetcher, make_access, fetch_page):
    request = Request(site.set_response("/1", "one", etag='"1"'))
    validators = (await fetch_page(request)).validators
    session = fetcher.visit(make_access(), prefetch_chain=[(request, validators)])
    await session.fetch(Request(site.set_response("/")))
    assert (await session.fetch(request, validators, is_followed_link=True)).not_modified
    assert [request.status for request in site.get_requests("/1")] == [200, 304]
