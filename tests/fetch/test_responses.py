"""How responses are interpreted: refreshes, statuses without a page, Link headers and lenient parsing."""

import asyncio

import pytest

from tests.support.agent_harness import render_listing
from tests.support.site import MockResponse, make_redirect
from theseus.fetch import FetchError, Request
from theseus.fetch.errors import ForbiddenError, RedirectLoopError, StatusError


def render_refresh(content):
    return f'<meta http-equiv="refresh" content="{content}">'


@pytest.mark.parametrize(
    "response",
    [
        render_refresh("0; url=/current"),
        render_refresh("5;URL='current'"),
        render_refresh("0.5, /current?a=1&amp;region=2"),
        "<META CONTENT=0;url=/current HTTP-EQUIV=REFRESH>",
        '<base href="/current/">' + render_refresh("0; url=../current"),
        f"<noscript>{render_refresh('0;url=/current')}</noscript><script>location.replace('\\/current')</script>",
        MockResponse("Moved", headers={"Refresh": "0; url=/current"}),
    ],
)
async def test_refresh_is_followed(site, fetch_page, response):
    site.set_response("/current", "target")
    page = await fetch_page(site.set_response("/", response))
    assert page.body == b"target"
    assert page.url in (site.url("/current"), site.url("/current?a=1&region=2"))


@pytest.mark.parametrize(
    "body",
    [
        render_refresh("5"),
        render_refresh("0; url=/#top"),
        render_refresh("900; url=/logout"),
        render_refresh("3; url=/setup.exe"),
        render_refresh("0; url=javascript:go()"),
        f"<!-- {render_refresh('0; url=/other')} -->",
        f"<script>write('{render_refresh('0; url=/other')}')</script>",
        f"<noscript>{render_refresh('0; url=/enable-scripts')}</noscript>",
    ],
)
async def test_refresh_that_keeps_the_page_is_not_followed(site, fetch_page, body):
    assert (await fetch_page(site.set_response("/", body))).body == body.encode()
    assert len(site.requests) == 1


async def test_reload_with_a_new_query_returns_the_first_page(site, fetch_page):
    url = site.set_handler("/", lambda request: render_refresh(f"10; url=/?t={len(site.requests)}"))
    assert (await fetch_page(url)).url == url
    assert len(site.requests) == 2


async def test_refresh_obeys_the_redirect_limit_and_network_policy(site, other_site, fetch_page):
    site.set_response("/b", render_refresh("0; url=/a"))
    with pytest.raises(RedirectLoopError):
        await fetch_page(site.set_response("/a", render_refresh("0; url=/b")))
    with pytest.raises(ForbiddenError):
        await fetch_page(site.set_response("/", render_refresh(f"0; url={other_site.url()}")))
    assert not other_site.requests


def test_change_behind_a_refresh_is_reported(watch, site):
    watch.write_agent_config()
    site.set_response("/current", render_listing([1]), etag='"1"')
    watch.run_check(render_refresh("0; url=/current"), etag='"stub"')
    site.set_response("/current", render_listing([1, 2]), etag='"2"')
    assert watch.run_check() == [("new", "2")]


@pytest.mark.parametrize(
    ("status", "headers"), [(202, {}), (204, {}), (205, {}), (206, {"Content-Range": "bytes 0-0/900"})]
)
def test_status_without_the_page_removes_nothing(watch, site, status, headers):
    watch.write_agent_config(next="/more?page={page}")
    site.set_response("/more?page=2", render_listing([3]))
    watch.run_check(render_listing([1, 2]))
    site.set_response("/more?page=2", "", status=status, headers=headers)
    assert watch.run_check() + watch.run_check() == [("failing", "")]
    assert watch.get_stored_ids() == ["1", "2", "3"]


def test_no_content_ends_a_numbered_series(watch, site):
    watch.write_agent_config(next="/more?page={page}")
    site.set_response("/more", "", status=204)
    watch.run_check(render_listing([1, 2, 3]))
    assert watch.run_check(render_listing([1, 2])) == [("removed", "3")]


@pytest.mark.parametrize(
    ("content_range", "headers"),
    [("bytes 0-1/2", {}), ("0-24/90", {}), ("bytes 0-1/9", {"Range": "bytes=0-1"})],
)
async def test_complete_or_requested_range_is_the_page(site, fetch_page, content_range, headers):
    url = site.set_response("/", "[]", status=206, headers={"Content-Range": content_range})
    assert (await fetch_page(url, headers=headers)).body == b"[]"


async def test_accepted_post_succeeds_but_has_no_document(site, fetch_page):
    page = await fetch_page(Request.from_json(site.set_response("/", "queued", status=202), {}))
    with pytest.raises(StatusError, match="HTTP 202 Accepted instead of the page"):
        page.to_document()


@pytest.mark.parametrize(
    ("header", "expected_path"),
    [
        ('</a>; rel="prev", </b?ids=1,2>; rel="next last"', "/b?ids=1,2"),
        (["</style.css>; rel=preload", "<?page=2>; REL=Next"], "/?page=2"),
        ('</a>; title="x, </c>; rel=next"; rel=prev', None),
        ('</a>; rel="next-archive"', None),
    ],
)
async def test_link_header_is_parsed(site, fetch_page, header, expected_path):
    page = await fetch_page(site.set_response("/", "[]", headers={"Link": header}))
    assert page.to_document().next_url == (expected_path and site.url(expected_path))


def test_link_header_that_appears_on_an_unchanged_page_is_followed(watch, site):
    watch.write_agent_config({"records": "$[*]", "key": "id", "next": "link-header"})
    site.set_response("/2", [{"id": 2}])
    watch.run_check([{"id": 1}], etag='"same"')
    assert watch.run_check([{"id": 1}], etag='"same"', headers={"Link": "</2>; rel=next"}) == [("new", "2")]


async def test_no_cache_header_disables_validators(site, fetch_page):
    url = site.set_response("/", "page", etag='"constant"')
    validators = (await fetch_page(url)).validators
    assert (await fetch_page(url, validators)).not_modified
    assert (
        await fetch_page(url, validators, headers={"cache-control": "max-age=0, No-Cache"})
    ).body == b"page"


@pytest.mark.parametrize("lengths", [["4", "4"], "4, 4"])
async def test_repeated_content_length_is_accepted(site, fetch_page, lengths):
    url = site.set_response("/", "page", headers={"Content-Length": lengths})
    assert [(await fetch_page(url, retries=0)).body for _ in range(2)] == [b"page", b"page"]


async def test_conflicting_content_lengths_are_rejected(site, fetch_page):
    with pytest.raises(FetchError, match="not valid HTTP"):
        await fetch_page(site.set_response("/", "page", headers={"Content-Length": ["4", "3"]}), retries=0)


@pytest.mark.parametrize(
    "attributes",
    [
        "Domain=",
        "Max-Age=1.5",
        "Max-Age=",
        "\tPath=/",
        "Path=/x; Path=/",
        "Expires=soon",
        "Version=x; Port=1",
    ],
)
async def test_invalid_cookie_attribute_is_ignored(site, fetch_page, attributes):
    site.set_handler("/echo", lambda request: request.headers.get("Cookie", ""))
    url = site.set_response("/", make_redirect("/echo", **{"Set-Cookie": f"s=1;{attributes}"}))
    assert (await fetch_page(url)).body == b"s=1"


@pytest.mark.parametrize("location", ["/login?next=/robots.txt", "/commented"])
def test_robots_txt_without_directives_allows_links_and_the_default_sitemap(watch, site, location):
    site.set_response("/robots.txt", make_redirect(location))
    site.set_response("/login", '<input type="password" name="p">')
    site.set_response("/commented", "# Sitemap: /old.xml\n", content_type="text/plain")
    site.set_response("/sitemap.xml", "<urlset><url><loc>/one</loc></url></urlset>")
    site.set_response("/one", render_listing([1]))
    watch.write_agent_config(sitemap=True, robots=True)
    watch.run_check()
    assert watch.get_stored_ids() == ["1"]


async def test_old_tls_version_is_named(fetch_page):
    async def send_protocol_version_alert(reader, writer):
        await reader.read(4096)
        writer.write(bytes([21, 3, 1, 0, 2, 2, 70]))
        writer.close()

    async with await asyncio.start_server(send_protocol_version_alert, "127.0.0.1", 0) as server:
        url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}/"
        with pytest.raises(FetchError, match="old TLS version"):
            await fetch_page(url, extra_urls=[url])
