"""Rendering in a real Chromium, which the tests share because it starts slowly."""

import asyncio
import sys

import pytest
import pytest_asyncio

from tests.support.clock import FakeClock
from tests.support.dependencies import require_extra, skip_missing_dependency
from tests.support.members import LoginSite
from tests.support.site import MockResponse, make_redirect
from theseus.errors import InputError
from theseus.fetch import Access, Browser, Fetcher, FetchError, Login, Priority, Request
from theseus.fetch.browser import find_chromium
from theseus.fetch.config import BrowserStep

require_extra("playwright", "browser")
try:
    find_chromium(Browser())
except InputError:
    skip_missing_dependency("Chromium is not installed")

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def fetcher():
    async with Fetcher(FakeClock()) as fetcher:
        yield fetcher


async def test_scripts_run_and_data_requests_are_awaited(site, fetch_page, tmp_path):
    site.set_response("/data", {"name": "Zoë"})
    site.set_response(
        "/app",
        """<script>fetch('/data').then(r => r.json())
        .then(d => document.body.append(d.name, location.hash))</script>""",
    )
    page = await fetch_page(
        site.set_response("/", make_redirect("/app")) + "#route",
        browser=Browser(screenshot=str(tmp_path / "a/b.png")),
    )
    assert "Zoë#route" in page.body.decode()
    assert page.url == site.url("/app")
    assert "Theseus" in site.requests[0].headers["User-Agent"]
    assert (tmp_path / "a/b.png").read_bytes().startswith(b"\x89PNG")


async def test_steps_run_on_start_page_and_next_steps_on_later_pages(site, fetcher, make_access):
    site.set_response(
        "/", "<form action=/found><input id=q name=q><select name=s><option>a<option>b</select><button>Go"
    )
    site.set_response(
        "/found",
        """<style>p {height: 3000px}</style><p class=row><script>let n = 0;
        onscroll = () => n < 2 && document.body.insertAdjacentHTML('beforeend', `<p>more ${++n}`)</script>""",
    )
    site.set_response("/other", "<button onclick='this.remove()'>closed</button>")
    steps = (
        BrowserStep(click=".banner", optional=True),
        BrowserStep(fill={"#q": "loft", "//select": "b"}),
        BrowserStep(click='button:has-text("Go")'),
        BrowserStep(wait=".row"),
        BrowserStep(scroll=50),
    )
    session = fetcher.visit(make_access(browser=Browser(steps, next_steps=(BrowserStep(click="button"),))))
    page = await session.fetch(Request(site.url()))
    next_page, detail = [
        await session.fetch(Request(site.url("/other")), is_followed_link=True, priority=priority)
        for priority in (Priority.PAGE, Priority.DETAIL)
    ]
    await session.close()
    assert page.url == site.url("/found?q=loft&s=b") and b"more 2" in page.body
    assert b"closed" not in next_page.body and b"closed" in detail.body


async def test_errors_include_cause_but_not_typed_text(site, fetch_page):
    with pytest.raises(FetchError, match="HTTP 404"):
        await fetch_page(site.set_response("/", status=404), browser=Browser((BrowserStep(wait="#never"),)))
    with pytest.raises(FetchError, match="step 1 failed") as exc_info:
        await fetch_page(
            site.set_response("/", "<p>text"), browser=Browser((BrowserStep(fill={"p": "hunter2"}),))
        )
    assert "hunter2" not in str(exc_info.value)
    with pytest.raises(FetchError, match="timed out after 1 s, while"):
        await fetch_page(site.url(), browser=Browser((BrowserStep(wait="#never"),)), timeout=1)
    with pytest.raises(FetchError, match="limit of 10 bytes after rendering"):
        await fetch_page(site.url(), browser=Browser(), max_size=10)


async def test_failed_data_request_fails_the_page(site, fetch_page):
    site.set_response("/data", status=503)
    with pytest.raises(FetchError, match="HTTP 503"):
        await fetch_page(
            site.set_response("/", "<ul>Rows</ul><script>fetch('/data')</script>"),
            browser=Browser(),
            retries=0,
        )
    await fetch_page(site.url(), browser=Browser((BrowserStep(wait="ul"),)))


async def test_page_requests_cannot_reach_private_address(site, other_site, fetch_page):
    private_url = other_site.set_response("/", "private")
    site.set_response("/bounce", make_redirect(private_url))
    page = f"""<img src={private_url}><img src=/bounce><iframe src={private_url}></iframe><script>
        fetch('{private_url}'); new WebSocket('{private_url.replace("http", "ws")}');
        new Worker(URL.createObjectURL(new Blob(["fetch('{private_url}')"])))</script>"""
    await fetch_page(site.set_response("/", page), browser=Browser())
    for url in (
        site.url("/bounce"),
        site.set_response("/script", f"<script>location = '{private_url}'</script>"),
    ):
        with pytest.raises(FetchError, match="private address"):
            await fetch_page(url, browser=Browser())
    assert other_site.requests == []


async def test_headers_are_sent_only_to_their_origin(site, other_site, fetch_page):
    site.set_response("/bounce", make_redirect(other_site.set_response("/image")))
    url = site.set_response("/", "<img src=/bounce>")
    await fetch_page(
        url, browser=Browser(), headers={"X-Key": "k"}, cookies={"c": "1"}, extra_urls=[other_site.url()]
    )
    assert [
        request.headers["X-Key"] for request in (*site.get_requests("/"), *site.get_requests("/bounce"))
    ] == [
        "k",
        "k",
    ]
    assert site.requests[0].cookies == {"c": "1"}
    assert [request.headers["X-Key"] for request in other_site.requests] == [None]


async def test_cookies_are_isolated_between_agents(site, fetcher, make_access):
    start_request = Request(site.set_response("/", "ok", headers={"Set-Cookie": "seen=1"}))
    first_session, second_session = (fetcher.visit(make_access(browser=Browser())) for _ in range(2))
    for session in (first_session, first_session, second_session):
        await session.fetch(start_request)
    await asyncio.gather(first_session.close(), second_session.close())
    assert [request.cookies for request in site.get_requests("/")] == [{}, {"seen": "1"}, {}]


async def test_login_cookies_are_copied_to_browser(site, fetcher, make_access):
    login_site, login_state = LoginSite(site), None
    request = Request(
        login_site.add_protected_page("/offers", "<script>document.write('for ' + 'members')</script>")
    )
    access = make_access(
        browser=Browser(), login=Login(site.url("/login"), {"user": "me", "password": login_site.password})
    )
    for is_expired in (False, False, True):
        if is_expired:
            login_site.sessions.clear()
        session = fetcher.visit(access, login_state)
        assert b"for members" in (await session.fetch(request)).body
        await session.close()
        login_state = session.login_state
    assert login_site.login_count == 2


async def test_https_is_tunneled_and_verified(https_site, fetch_page):
    url = https_site.set_response("/", "<script>document.write(location.protocol)</script>")
    assert b"https:" in (await fetch_page(url, extra_urls=[url], browser=Browser(), verify=False)).body
    with pytest.raises(FetchError, match="ERR_CERT"):
        await fetch_page(url, extra_urls=[url], browser=Browser())
    with pytest.raises(FetchError, match="private address"):
        await fetch_page(url, browser=Browser(), verify=False)


async def test_browser_uses_configured_proxy(site, other_site, fetch_page):
    other_site.set_response("*", "through the proxy")
    page = await fetch_page(site.url(), browser=Browser(), proxy=other_site.origin.replace("//", "//me:pw@"))
    assert b"through the proxy" in page.body and site.requests == []
    assert other_site.requests[0].headers["Proxy-Authorization"] == "Basic bWU6cHc="


@pytest.mark.parametrize(
    "response",
    [
        MockResponse(b'{"a": 1}', content_type="application/json"),
        MockResponse(b"a,b", content_type="text/csv"),
    ],
)
async def test_non_html_body_is_returned_unchanged(site, fetch_page, response):
    assert (await fetch_page(site.set_response("/", response), browser=Browser())).body == response.body


@pytest.mark.parametrize(
    ("browser", "expected_message"),
    [
        (Browser((BrowserStep(),)), "exactly one"),
        (Browser((BrowserStep(wait="a", click="b"),)), "exactly one"),
        (Browser((BrowserStep(scroll=-1),)), "more than 0"),
        (Browser((BrowserStep(wait="2 fortnights"),)), "2 fortnights"),
        (Browser((BrowserStep(click="a["),)), "not a CSS selector"),
        (Browser(next_steps=(BrowserStep(fill={"//a[": "x"}),)), "not valid XPath"),
        (Browser(executable="/absent/chromium"), "THESEUS_CHROMIUM"),
    ],
)
async def test_invalid_browser_settings_raise_input_error(browser, expected_message):
    with pytest.raises(InputError, match=expected_message):
        Access(browser=browser)


async def test_missing_extra_error_includes_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "playwright", None)
    with pytest.raises(InputError, match=r"pip install .*\[browser\]"):
        Access(browser=Browser())
