import asyncio

import pytest

from tests.support.site import MockResponse
from theseus.fetch import FetchError, Request, RequestCoalescer, Validators


@pytest.fixture
def run_check(fetcher, make_access):
    async def fetch_urls(coalescer, *urls, validators=None, **settings):
        session = fetcher.visit(make_access(**settings), coalescer=coalescer)
        try:
            return [await session.fetch(Request(url), validators) for url in urls]
        finally:
            await session.close()

    return fetch_urls


@pytest.mark.parametrize("is_concurrent", [True, False])
async def test_identical_checks_share_responses_and_pages(site, run_check, is_concurrent):
    urls = site.set_response("/", "one", headers={"Set-Cookie": "s=1"}), site.set_response("/2", "two")
    coalescer = RequestCoalescer([Request(urls[0])] * 3)
    checks = [run_check(coalescer, *urls, agent=name) for name in "abc"]
    pages_a, pages_b, pages_c = (
        await asyncio.gather(*checks) if is_concurrent else [await check for check in checks]
    )
    assert (
        pages_a[0] is pages_b[0] is pages_c[0]
        and pages_a[1] is pages_b[1] is pages_c[1]
        and pages_a[0].is_shared
    )
    assert [request.cookies for request in site.requests] == [{}, {"s": "1"}]
    assert coalescer.buffered_bytes == 0


@pytest.mark.parametrize(
    "settings", [{"headers": {"X-Key": "b"}}, {"cookies": {"user": "b"}}, {"verify": False}]
)
async def test_requests_with_different_settings_are_not_coalesced(site, run_check, settings):
    url = site.set_response("/", "ok")
    coalescer = RequestCoalescer([Request(url)] * 2)
    await asyncio.gather(run_check(coalescer, url), run_check(coalescer, url, **settings))
    assert (len(site.requests), coalescer.buffered_bytes) == (2, 0)


async def test_not_modified_is_shared_only_for_equal_validators(site, run_check):
    url, current_validators = site.set_response("/", "ok", etag='"2"'), Validators('"2"')
    coalescer = RequestCoalescer([Request(url)] * 4)
    pages = await asyncio.gather(
        *(
            run_check(coalescer, url, validators=validators)
            for validators in (current_validators, current_validators, None, Validators('"1"'))
        )
    )
    assert [page.body for (page,) in pages] == [b"", b"", b"ok", b"ok"]
    assert [request.status for request in site.requests] == [304, 200]


async def test_repeated_request_in_one_check_is_sent_again(site, run_check):
    url = site.set_handler("/", lambda request: str(len(site.requests)))
    pages = await run_check(RequestCoalescer([Request(url)] * 2), url, url)
    assert [page.body for page in pages] == [b"1", b"2"]


async def test_retries_are_shared_and_every_check_fails(site, run_check):
    url = site.set_response("/", MockResponse(status=500))
    coalescer = RequestCoalescer([Request(url)] * 3)
    results = await asyncio.gather(*(run_check(coalescer, url) for _ in range(3)), return_exceptions=True)
    assert all(isinstance(result, FetchError) for result in results)
    assert len(site.requests) == 3


async def test_cancelling_one_check_does_not_cancel_others(site, run_check):
    url = site.set_response("/", "ok")
    coalescer = RequestCoalescer([Request(url)] * 2)
    first, second = (asyncio.create_task(run_check(coalescer, url)) for _ in range(2))
    await asyncio.sleep(0)
    first.cancel()
    assert (await second)[0].body == b"ok"


async def test_response_buffer_size_is_bounded(site, run_check, monkeypatch):
    monkeypatch.setattr("theseus.fetch.coalescing.MAX_BUFFERED_BYTES", 2_500_000)
    urls = [site.set_response(f"/{number}", "x" * 1000) for number in range(10)]
    coalescer = RequestCoalescer([Request(urls[0])] * 2)
    await run_check(coalescer, *urls)
    assert coalescer.buffered_bytes < 4_000_000
    assert len(await run_check(coalescer, *urls)) == 10
    assert (len(site.requests), coalescer.buffered_bytes) == (17, 0)
