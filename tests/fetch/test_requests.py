"""The requests that are sent: URLs, forms, redirects, cookies, validators, retries and TLS."""

from email.utils import formatdate

import pytest

from tests.support.site import CONNECTION_RESET, MockResponse, RawResponse, make_redirect
from theseus.errors import InputError
from theseus.fetch import Access, FetchError, HttpClient, Request, validate_url


async def test_page_has_digest_and_request_has_user_agent(site, fetch_page):
    first, identical, different = [
        await fetch_page(site.set_response("/", body)) for body in ("one", "one", "two")
    ]
    assert (first.body, first.content_type, first.url) == (b"one", "text/html; charset=utf-8", site.url())
    assert first.digest == identical.digest != different.digest
    assert site.requests[0].headers["User-Agent"].startswith("Theseus")


@pytest.mark.parametrize(
    ("input_path", "expected_target"),
    [
        ("/a?u=x%2Fy&t=%7E&s=a+b", "/a?u=x%2Fy&t=%7E&s=a+b"),
        ("/a b/é?q=東#part", "/a%20b/%C3%A9?q=%E6%9D%B1"),
        ("/a\r\nX: y", "/aX:%20y"),
        ("?q=1", "/?q=1"),
    ],
)
async def test_url_is_escaped_exactly_once(site, fetch_page, input_path, expected_target):
    site.set_response("*", "ok")
    await fetch_page(site.origin + input_path)
    assert site.requests[0].target == expected_target


async def test_redirect_preserves_escapes_and_raw_bytes(site, fetch_page):
    site.set_response("*", "ok")
    await fetch_page(site.set_response("/old", make_redirect("new?sig=a%2Fb&n=\xe9")))
    assert site.requests[1].target == "/new?sig=a%2Fb&n=%E9"


async def test_form_and_json_bodies_are_encoded(site, fetch_page):
    url = site.set_response("/", "ok")
    await fetch_page(Request.from_form(url, {"city": "São Paulo", "kind": ["a", "b"]}))
    await fetch_page(Request.from_form(url + "?x=1", {"y": 2}, "GET"))
    await fetch_page(Request.from_json(url, {"a": [1]}))
    form_request, query_request, json_request = site.requests
    assert (form_request.method, form_request.body) == ("POST", b"city=S%C3%A3o+Paulo&kind=a&kind=b")
    assert query_request.target == "/?x=1&y=2"
    assert (json_request.json, json_request.headers["Content-Type"]) == ({"a": [1]}, "application/json")


@pytest.mark.parametrize(("status", "method"), [(301, "GET"), (302, "GET"), (303, "GET"), (307, "POST")])
async def test_redirect_status_determines_method_and_body(site, fetch_page, status, method):
    site.set_response("/new", "ok")
    page = await fetch_page(
        Request.from_form(site.set_response("/old", make_redirect("/new", status)), {"a": 1})
    )
    assert (page.url, site.requests[1].method) == (site.url("/new"), method)
    assert site.requests[1].body == (b"a=1" if method == "POST" else b"")


@pytest.mark.parametrize(
    ("response", "expected_message"),
    [
        (MockResponse(status=404), "HTTP 404 Not Found"),
        (MockResponse(status=302), "HTTP 302"),
        (MockResponse(status=304), "HTTP 304"),
        (make_redirect("/"), "redirects more than 10 times"),
        (make_redirect("mailto:me"), "not a valid http\\(s\\) URL"),
        (make_redirect("http://[bad/"), "not a valid http\\(s\\) URL"),
        (CONNECTION_RESET, "closed the connection"),
        (MockResponse("full body", truncate_at=4), "truncated"),
        (RawResponse([b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n"]), "truncated"),
        (RawResponse([b"SSH-2.0\r\n\r\n"]), "not valid HTTP"),
    ],
)
async def test_error_message_has_cause_and_no_secret(site, fetch_page, response, expected_message):
    site.set_response("/", response)
    with pytest.raises(FetchError, match=expected_message) as exc_info:
        await fetch_page(f"http://me:hunter2@{site.host}:{site.port}/?key=hunter2")
    assert "hunter2" not in str(exc_info.value)
    assert "400" not in str(exc_info.value).replace(str(site.port), "")


async def test_refused_connection_is_reported(site, fetch_page):
    site.close()
    with pytest.raises(FetchError, match=r"could not connect to .*: connection refused"):
        await fetch_page(site.url())


async def test_transient_failures_are_retried_up_to_limit(site, fetch_page, clock):
    responses = [MockResponse(status=503), MockResponse("truncated", truncate_at=2), MockResponse("success")]
    assert (await fetch_page(site.set_handler("/flaky", lambda request: responses.pop(0)))).body == b"success"
    assert clock.sleeps == [0.25, 0.75]
    for status, expected_count in ((500, 3), (404, 1)):
        with pytest.raises(FetchError):
            await fetch_page(site.set_response(f"/{status}", status=status))
        assert len(site.get_requests(f"/{status}")) == expected_count


async def test_large_and_numerous_headers_are_accepted(site, fetch_page):
    headers = {"Content-Security-Policy": "x" * 30_000, "Link": ["<a>"] * 300}
    assert (await fetch_page(site.set_response("/", "ok", headers=headers))).body == b"ok"


async def test_etag_makes_next_request_conditional(site, fetch_page):
    first = await fetch_page(site.set_response("/", "one", etag='"1"'))
    second = await fetch_page(site.url(), first.validators)
    assert second.not_modified and second.validators == first.validators
    assert (await fetch_page(site.set_response("/", "two", etag='"2"'), first.validators)).body == b"two"


async def test_validators_are_sent_only_to_their_url(site, fetch_page):
    site.set_response("/v1", "one", etag='"same"')
    site.set_response("/v2", "two", etag='"same"')
    first = await fetch_page(site.set_response("/latest", make_redirect("/v1")))
    assert (await fetch_page(site.url("/latest"), first.validators)).not_modified
    assert (
        await fetch_page(site.set_response("/latest", make_redirect("/v2")), first.validators)
    ).body == b"two"


async def test_unsafe_validators_are_dropped(site, fetch_page):
    def make_date_headers(age):
        return {"Date": formatdate(1e9, usegmt=True), "Last-Modified": formatdate(1e9 - age, usegmt=True)}

    assert (await fetch_page(site.set_response("/", "x", etag='"\xff"'))).validators is None
    assert (await fetch_page(site.set_response("/", "x", headers=make_date_headers(0)))).validators is None
    await fetch_page(
        site.url(), (await fetch_page(site.set_response("/", "x", headers=make_date_headers(60)))).validators
    )
    assert site.requests[-1].headers["If-Modified-Since"] == make_date_headers(60)["Last-Modified"]


async def test_cookies_are_scoped_to_session_and_sent_unchanged(site, fetcher, make_access, fetch_page):
    site.set_response(
        "/", headers={"Set-Cookie": ["a=x/y=; Path=/", 'b="q r"', "mine=theirs", "far=1; Path=/far"]}
    )
    session = fetcher.visit(make_access(cookies={"mine": "0", "kept": "1"}))
    for _ in range(2):
        await session.fetch(Request(site.url()))
    await fetch_page(site.url())
    assert [request.headers["Cookie"] for request in site.requests] == [
        "mine=0; kept=1",
        'kept=1; a=x/y=; b="q r"; mine=theirs',
        None,
    ]


async def test_tls_is_verified_unless_disabled(https_site, fetch_page, tmp_path):
    url = https_site.set_response("/", "ok")
    for verify in (False, str(tmp_path / "ca.pem")):
        assert (await fetch_page(url, extra_urls=[url], verify=verify)).body == b"ok"
    with pytest.raises(FetchError, match=r"certificate .* is not trusted"):
        await fetch_page(url, extra_urls=[url])


async def test_https_request_to_http_server_suggests_http(site, fetch_page):
    with pytest.raises(FetchError, match="should use http://"):
        await fetch_page(site.set_response("/").replace("http:", "https:"), timeout=2)


async def test_rejected_tunnel_error_mentions_proxy(https_site, other_site, fetch_page):
    other_site.set_response("*", status=407)
    with pytest.raises(FetchError, match="the proxy returned HTTP 407"):
        await fetch_page(https_site.url(), extra_urls=[https_site.url()], proxy=other_site.origin)


async def test_proxy_is_used_only_when_configured(site, other_site, fetch_page, monkeypatch):
    other_site.set_response("*", "through the proxy")
    monkeypatch.setenv("HTTP_PROXY", other_site.origin)
    assert (await fetch_page(site.set_response("/", "direct"))).body == b"direct"
    page = await fetch_page(site.url(), proxy=other_site.origin.replace("//", "//me:pw@"))
    (request,) = other_site.requests
    assert (page.body, request.target) == (b"through the proxy", site.url())
    assert request.headers["Proxy-Authorization"] == "Basic bWU6cHc="


async def test_keep_alive_origin_count_is_limited(site, other_site, fetch_page, monkeypatch):
    monkeypatch.setattr("theseus.fetch.client.MAX_KEEP_ALIVE_ORIGINS", 1)
    for url in [site.set_response("/"), other_site.set_response("/")] * 2:
        await fetch_page(url, extra_urls=[url])
    assert [request.headers["Connection"] for request in site.requests + other_site.requests] == [
        None
    ] * 2 + ["close"] * 2


async def test_http_client_returns_redirect_without_following(site, make_access):
    async with HttpClient() as client:
        request = Request.from_json(site.set_response("/hook", make_redirect("/elsewhere")), {})
        response = await client.send(request, make_access(headers={"Idempotency-Key": "k"}))
    assert response.status == 302
    assert [request.headers["Idempotency-Key"] for request in site.requests] == ["k"]


@pytest.mark.parametrize(
    ("settings", "key_path"),
    [
        ({"headers": {"X-Key": "se\ncret"}}, ("headers", "X-Key")),
        ({"headers": {"X Key": "secret"}}, ("headers", "X Key")),
        ({"headers": {"content-length": "1"}}, ("headers", "content-length")),
        ({"cookies": {"a": "secret; b=2"}}, ("cookies", "a")),
        ({"proxy": "socks5://me:secret@proxy.example"}, ("proxy",)),
        ({"proxy": "secret:8080"}, ("proxy",)),
        ({"verify": "absent.pem"}, ("verify",)),
        ({"timeout": 0}, ("timeout",)),
        ({"per_host": 0}, ("per_host",)),
        ({"delay": float("nan")}, ("delay",)),
    ],
)
def test_invalid_access_settings_raise_input_error(settings, key_path):
    with pytest.raises(InputError) as exc_info:
        Access(**settings)
    assert exc_info.value.key_path == key_path
    assert "cret" not in str(exc_info.value)


@pytest.mark.parametrize(
    "url", ["example.org", "ftp://a.example", "http://", "http://a b/", "http://a:99999"]
)
def test_invalid_url_raises_input_error(url):
    with pytest.raises(InputError, match="Use a URL such as"):
        validate_url(url)


def test_origin_name_is_canonical():
    assert validate_url("HTTPS://me:pw@Bücher.example:443/x").name == "https://xn--bcher-kva.example"
    assert validate_url("http://[::1]:8080").name == "http://[::1]:8080"
