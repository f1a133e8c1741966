"""The network policy. Addresses are classified without connecting, and all servers are local mocks."""

import pytest

from tests.support.site import make_redirect
from theseus.fetch import Access, FetchError, Request, origins_of, validate_url
from theseus.fetch.network_policy import is_public_address

PRIVATE_ADDRESSES = """
    127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 0.0.0.0 224.0.0.1 255.255.255.255
    192.0.0.100 198.18.0.1 ::1 :: fe80::1 fd00::1 fec0::1 ff0e::1 ::ffff:100.64.0.1 ::ffff:127.0.0.1
    ::127.0.0.1 64:ff9b::7f00:1 64:ff9b:1::1 2002:7f00:1:: 2001::1
"""


def test_private_and_public_addresses_are_classified():
    assert [address for address in PRIVATE_ADDRESSES.split() if is_public_address(address)] == []
    assert all(
        map(
            is_public_address, ["93.184.215.14", "2606:2800::1", "::ffff:93.184.215.14", "64:ff9b::5db8:d70e"]
        )
    )


def test_configured_origin_includes_only_its_https_upgrade():
    access = Access(origins=origins_of(["http://a.example/", "https://b.example/"]))
    assert access.is_configured_origin(validate_url("https://a.example/x"))
    for url in ("http://b.example", "http://a.example:81", "http://www.a.example"):
        assert not access.is_configured_origin(validate_url(url))


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
async def test_links_and_redirects_to_private_addresses_are_rejected(site, other_site, fetch_page, host):
    other_site.set_response("*", "private")
    url = f"http://{host}:{other_site.port}/"
    with pytest.raises(FetchError, match="private address"):
        await fetch_page(site.set_response("/", make_redirect(url)))
    with pytest.raises(FetchError, match="private address"):
        await fetch_page(url, is_followed_link=True)
    assert other_site.requests == []


async def test_connections_and_robots_rules_do_not_bypass_policy_across_agents(other_site, fetch_page):
    url = other_site.set_response("/", "private")
    assert (await fetch_page(url, is_followed_link=True, extra_urls=[url])).body == b"private"
    with pytest.raises(FetchError, match="private address"):
        await fetch_page(url, is_followed_link=True)


@pytest.mark.parametrize("host", ["127.0.0.1", "127.1", "localhost"])
async def test_policy_applies_through_proxy(site, other_site, fetch_page, host):
    other_site.set_response("*", make_redirect(f"http://{host}:{other_site.port}/"))
    with pytest.raises(FetchError, match="private address"):
        await fetch_page(site.url(), proxy=other_site.origin)
    assert len(other_site.requests) == 1


async def test_headers_and_credentials_are_not_sent_to_other_origins(site, other_site, fetch_page):
    site.set_response("/back", "ok")
    site.set_response("/", make_redirect(other_site.set_response("/away", make_redirect(site.url("/back")))))
    url = site.url().replace("//", "//me:p%40ss@")
    page = await fetch_page(
        url, headers={"x-api-key": "k"}, cookies={"c": "1"}, extra_urls=[other_site.url()]
    )

    def get_sensitive_headers(request):
        return [request.headers[name] for name in ("X-Api-Key", "Cookie", "Authorization")]

    assert (
        get_sensitive_headers(site.requests[0])
        == get_sensitive_headers(site.requests[1])
        == ["k", "c=1", "Basic bWU6cEBzcw=="]
    )
    assert get_sensitive_headers(other_site.requests[0]) == [None] * 3
    assert page.url == site.url("/back")


async def test_start_url_credentials_apply_to_same_origin_only(site, other_site, fetcher, make_access):
    session = fetcher.visit(make_access(extra_urls=[other_site.url()], robots=False))
    for url in (
        site.set_response("/").replace("//", "//me:pw@"),
        site.set_response("/detail"),
        other_site.set_response("/"),
    ):
        await session.fetch(Request(url))
    assert [request.headers["Authorization"] for request in site.requests] == ["Basic bWU6cHc="] * 2
    assert other_site.requests[0].headers["Authorization"] is None


async def test_cross_origin_redirect_of_form_is_rejected(site, other_site, fetch_page):
    url = site.set_response("/", make_redirect(other_site.set_response("/"), 307))
    with pytest.raises(FetchError, match="never sent to another origin"):
        await fetch_page(Request.from_form(url, {"token": "t"}), extra_urls=[other_site.url()])
    assert other_site.requests == []


def test_protocol_assignment_addresses_are_private():
    assert not any(is_public_address(f"192.0.0.{number}") for number in range(256))
