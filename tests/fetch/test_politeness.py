"""Host limits, delays, Retry-After and robots.txt."""

import asyncio
import random
import re
import socket
import sys
import threading
from email.utils import formatdate

import pytest

from tests.support.dependencies import get_corpus_directory
from tests.support.site import MockResponse, make_redirect
from theseus.fetch import Fetcher, FetchError, Priority, Request
from theseus.fetch.host_limiter import HostLimiter
from theseus.fetch.robots import RobotsRules


async def run_pending_tasks():
    for _ in range(5):
        await asyncio.sleep(0)


async def test_lowest_per_host_limit_applies(site, fetcher, make_access, fetch_page):
    barrier, lock = threading.Barrier(2, timeout=20), threading.Lock()
    active_requests, concurrency_samples = set(), []

    def handle_request(request):
        with lock:
            active_requests.add(id(request))
            concurrency_samples.append(len(active_requests))
        barrier.wait()
        active_requests.remove(id(request))
        return "ok"

    fetcher.register_limits(make_access(agent="slow", per_host=2))
    url = site.set_handler("/", handle_request)
    await asyncio.gather(*(fetch_page(url, agent="fast", per_host=8) for _ in range(12)))
    assert max(concurrency_samples) == 2


def test_limits_are_recomputed_when_agent_changes(clock):
    limiter = HostLimiter("a.example", clock)
    limiter.set_limits("default", None, 0)
    assert limiter.limit == 4
    limiter.set_limits("fast", 16, 0)
    assert limiter.limit == 16
    limiter.set_limits("slow", 1, 2.0)
    assert (limiter.limit, limiter.delay) == (1, 2.0)
    limiter.set_limits("slow", None, 0)
    assert (limiter.limit, limiter.delay) == (16, 0)


async def test_waiters_acquire_in_priority_order(clock):
    limiter, acquisition_order = HostLimiter("a.example", clock), []
    limiter.set_limits("agent", 1, 0)

    async def use_slot(priority):
        await limiter.acquire(priority)
        acquisition_order.append(priority)
        await run_pending_tasks()
        limiter.release()

    await asyncio.gather(*map(use_slot, [Priority.DETAIL, Priority.DETAIL, Priority.PREFETCH, Priority.PAGE]))
    assert acquisition_order == [Priority.DETAIL, Priority.PAGE, Priority.PREFETCH, Priority.DETAIL]


@pytest.mark.parametrize("seed", range(20))
async def test_cancellation_preserves_slot_count(clock, seed):
    rng, limiter, slot_holders = random.Random(seed), HostLimiter("a.example", clock), []

    async def use_slot():
        await limiter.acquire(rng.choice(list(Priority)))
        slot_holders.append(1)
        try:
            assert len(slot_holders) <= 4
            await asyncio.sleep(0)
        finally:
            slot_holders.pop()
            limiter.release()

    tasks = [asyncio.create_task(use_slot()) for _ in range(60)]
    for step, task in enumerate(rng.sample(tasks, 30)):
        await asyncio.sleep(0)
        if step == seed:
            limiter.fail_waiters("down")
        task.cancel()
    results = await asyncio.gather(*tasks, return_exceptions=True)
    assert not any(isinstance(result, AssertionError) for result in results)
    acquire_tasks = [asyncio.create_task(limiter.acquire(Priority.PAGE)) for _ in range(5)]
    await run_pending_tasks()
    assert [task.cancel() for task in acquire_tasks] == [False] * 4 + [True]


@pytest.mark.skipif(sys.platform != "linux", reason="relies on how Linux treats a full backlog")
async def test_connect_timeout_fails_all_queued_requests(fetcher, make_access):
    with (
        socket.create_server(("127.0.0.1", 0), backlog=0) as listener,
        socket.create_connection(listener.getsockname()),
    ):
        request = Request(f"http://127.0.0.1:{listener.getsockname()[1]}/")
        session = fetcher.visit(make_access(extra_urls=[request.url], timeout=0.2))
        errors = await asyncio.gather(*(session.fetch(request) for _ in range(40)), return_exceptions=True)
    assert all("timed out" in str(error) for error in errors)
    assert session.request_count == 4


async def test_delay_separates_request_starts(site, fetch_page, clock):
    start_time, url = clock.now(), site.set_response("/")
    await asyncio.gather(*(fetch_page(url, delay=2.0) for _ in range(5)))
    assert clock.now() - start_time == 8


async def test_short_retry_after_delays_the_retry(site, fetch_page, clock):
    request_times = []

    def handle_request(request):
        request_times.append(clock.now())
        return "ok" if len(request_times) > 1 else MockResponse(status=429, headers={"Retry-After": "7"})

    assert (await fetch_page(site.set_handler("/", handle_request))).body == b"ok"
    assert request_times[1] - request_times[0] == 7


@pytest.mark.parametrize(
    "headers", [{"Retry-After": "600"}, {"Retry-After": formatdate(1600), "Date": formatdate(1000)}]
)
async def test_long_retry_after_pauses_host_across_runs(
    site, other_site, fetcher, make_access, fetch_page, clock, headers
):
    with pytest.raises(FetchError, match=r"HTTP 429 .* pause of 600 s"):
        await fetch_page(site.set_response("/", status=429, headers=headers))
    await fetch_page(other_site.set_response("/"), extra_urls=[other_site.url()])
    async with Fetcher(clock) as next_fetcher:
        next_fetcher.restore_pauses(fetcher.get_pauses())
        request = Request(site.set_response("/other", "ok"))
        clock.advance(100)
        with pytest.raises(FetchError, match="another 500 s"):
            await next_fetcher.visit(make_access()).fetch(request)
        assert len(site.requests) == 1
        clock.advance(500)
        assert (await next_fetcher.visit(make_access()).fetch(request)).body == b"ok"
        assert next_fetcher.get_pauses() == {}


async def test_repeated_pauses_stop_retries(site, fetch_page):
    url = site.set_response("/", status=429, headers={"Retry-After": "5"})
    results = await asyncio.gather(*(fetch_page(url) for _ in range(100)), return_exceptions=True)
    assert all(isinstance(result, FetchError) for result in results)
    assert len(site.requests) <= 16


@pytest.mark.parametrize("value", ["soon", "-5", "nan", "²", "Mon, 99 Jan 99999999999 00:00:00 GMT"])
async def test_invalid_retry_after_is_ignored(site, fetcher, fetch_page, value):
    with pytest.raises(FetchError, match="429"):
        await fetch_page(site.set_response("/", status=429, headers={"Retry-After": value}))
    assert fetcher.get_pauses() == {}


@pytest.mark.parametrize(
    "robots_text",
    [
        b"User-agent: *\nDisallow: /private",
        b"\xef\xbb\xbfUser-agent: *\r\nDisallow: /private\r\n",
        b"# Stra\xdfe\nUser-agent: *\nDisallow: /private",
        b"User-agent: *\nDisallow: /\n\nUser-agent: theseus\nDisallow: /private",
        b"User-agent: monitor\nDisallow: /\n\nUser-agent: *\nDisallow: /priv*",
    ],
)
async def test_followed_links_obey_robots_txt(site, fetch_page, robots_text):
    site.set_response("/robots.txt", robots_text)
    site.set_response("*", "ok")
    await asyncio.gather(
        *(fetch_page(site.url(f"/open/{index}"), is_followed_link=True) for index in range(5))
    )
    for url in (site.url("/private"), site.set_response("/open/redirect", make_redirect("/private"))):
        with pytest.raises(FetchError, match=r"robots\.txt of .* forbids"):
            await fetch_page(url, is_followed_link=True)
    assert (len(site.get_requests("/robots.txt")), site.get_requests("/private")) == (1, [])
    await fetch_page(site.url("/private"))
    await fetch_page(site.url("/private"), is_followed_link=True, robots=False)


@pytest.mark.parametrize(
    "response",
    [
        MockResponse(status=404),
        MockResponse(status=403),
        MockResponse("<html>"),
        make_redirect("/robots.txt"),
    ],
)
async def test_missing_robots_txt_allows_all_urls(site, fetch_page, response):
    site.set_response("/robots.txt", response)
    assert (await fetch_page(site.set_response("/", "ok"), is_followed_link=True)).body == b"ok"


async def test_robots_txt_server_error_blocks_links(site, fetch_page):
    site.set_response("/robots.txt", status=500)
    with pytest.raises(FetchError, match=r"robots\.txt cannot be read: .* 500"):
        await fetch_page(site.set_response("/", "ok"), is_followed_link=True)
    site.remove_route("/robots.txt")
    assert (await fetch_page(site.url(), is_followed_link=True)).body == b"ok"


async def test_crawl_delay_is_applied_or_rejected_above_maximum(site, fetch_page, clock):
    site.set_response("/robots.txt", "User-agent: *\nCrawl-delay: 3")
    start_time = clock.now()
    for _ in range(3):
        await fetch_page(site.set_response("/"), is_followed_link=True)
    assert clock.now() - start_time == 9
    site.set_response("/robots.txt", "User-agent: *\nCrawl-delay: 86400")
    clock.advance(3600)
    with pytest.raises(FetchError, match="Crawl-delay of 86400 s"):
        await fetch_page(site.url(), is_followed_link=True)


def parse_prefix_rules(robots_text):
    """Return the (prefix, is_allowed) rules for "*", or [] if any is a pattern. An independent oracle."""
    rules, agents, in_rules = [], set(), False
    for line in robots_text.splitlines():
        key, _, value = (part.strip() for part in line.partition("#")[0].partition(":"))
        if key.lower() == "user-agent":
            agents, in_rules = {value} if in_rules else agents | {value}, False
        elif key.lower() in ("allow", "disallow", "crawl-delay"):
            in_rules = True
            if "*" in agents and value and key.lower() != "crawl-delay":
                rules.append((value, key.lower() == "allow"))
    return rules if all(re.fullmatch(r"/[\w/.-]*", path, re.ASCII) for path, _ in rules) else []


def test_corpus_robots_files_match_longest_prefix_oracle():
    checked_count = 0
    for file in (get_corpus_directory("formats") / "robots").iterdir():
        rules, prefix_rules = (
            RobotsRules(file.read_bytes()),
            parse_prefix_rules(file.read_bytes().decode("utf-8-sig", "replace")),
        )
        assert 0 <= rules.crawl_delay < float("inf")
        for path in [*(path + "x" for path, _ in prefix_rules[:20]), "/unlisted"] if prefix_rules else []:
            matching_rules = [
                (len(prefix), allowed) for prefix, allowed in prefix_rules if path.startswith(prefix)
            ]
            assert (
                rules.is_allowed(f"https://site.example{path}") == max(matching_rules, default=(0, True))[1]
            ), file.name
            checked_count += 1
    assert checked_count > 500
