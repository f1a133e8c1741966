"""The Sitemap operator, run against a mock site."""

import gzip

import pytest

from theseus.dataflow import Plan, RunError
from theseus.errors import InputError
from theseus.operators.sitemap import Sitemap

NAMESPACES = 'xmlns="http://www.sitemaps.org/schemas/sitemap/0.9" xmlns:image="urn:image"'


def render_urlset(*urls):
    image = "<image:image><image:loc>https://cdn.example/a.png</image:loc></image:image>"
    entries = "".join(f"<url>{image}<loc>\n {url} </loc><lastmod>2026-01-02</lastmod></url>" for url in urls)
    return f'<?xml version="1.0" encoding="UTF-8"?><urlset {NAMESPACES}>{entries}</urlset>'


def render_sitemap_index(*urls):
    entries = "".join(f"<sitemap><loc>{url}</loc></sitemap>" for url in urls)
    return f"<sitemapindex {NAMESPACES}>{entries}</sitemapindex>"


async def run_sitemap(url, **settings):
    plan = Plan("listing")
    plan.output("pages", plan.step("pages", Sitemap(url, **settings)))
    return (await plan.run_async({}))["pages"]


def get_urls(pages):
    return [page["url"] for page in pages]


URL_A, URL_B, URL_C = (f"https://shop.example/{path}" for path in ("blog/a", "item?id=1", "blog/c.html"))


@pytest.mark.parametrize(
    "body",
    [
        render_urlset(URL_A, URL_B, URL_A).encode(),
        b"\xef\xbb\xbf\r\n" + render_urlset(URL_A, URL_B).encode(),
        gzip.compress(render_urlset(URL_A, URL_B).encode()),
        f"\ufeff{URL_A}\r\n\r\n{URL_B}\r\n".encode(),
        f"<rss><channel><item><link>{URL_A}</link></item><item><link>{URL_B}</link></item></channel></rss>".encode(),
    ],
    ids=["xml", "byte-order mark", "gzip", "text", "feed"],
)
async def test_every_sitemap_format_yields_its_urls(site, body):
    pages = await run_sitemap(site.set_response("/map", body))
    assert get_urls(pages) == [URL_A, URL_B] and pages.complete


async def test_sitemaps_are_discovered_from_home_page_through_cyclic_indexes(site):
    site.set_response("/sitemap.xml", render_urlset(URL_C))
    assert list(await run_sitemap(site.url())) == [{"url": URL_C, "lastmod": "2026-01-02"}]
    site.set_response("/robots.txt", f"User-agent: *\r\nDisallow: /cart\r\nSITEMAP: {site.url('/index')}\r\n")
    site.set_response(
        "/index",
        render_sitemap_index(
            site.set_response("/1", render_urlset(URL_A)),
            site.set_response(
                "/inner", render_sitemap_index("/index", site.set_response("/2", render_urlset(URL_B)))
            ),
        ),
    )
    assert get_urls(await run_sitemap(site.origin)) == [URL_A, URL_B]


async def test_include_exclude_and_limit_filter_urls(site):
    url = site.set_response("/map", render_urlset(URL_A, URL_B, URL_C))
    assert get_urls(await run_sitemap(url, include="/blog/", exclude="*.html$")) == [URL_A]
    assert get_urls(await run_sitemap(url, include=("?id=", "/c"))) == [URL_B, URL_C]
    limited_pages = await run_sitemap(url, limit=2)
    assert get_urls(limited_pages) == [URL_A, URL_B] and limited_pages.gaps[0].limit
    with pytest.raises(InputError, match="not a regular expression"):
        Sitemap(url, include=r"/item/\d+")


async def test_failed_child_sitemap_adds_gap(site, other_site):
    truncated_url = site.set_response("/truncated.xml", render_urlset(URL_B, URL_C)[:-20])
    pages = await run_sitemap(
        site.set_response(
            "/index",
            render_sitemap_index(
                site.set_response("/1", render_urlset(URL_A)),
                truncated_url,
                other_site.set_response("/", render_urlset(URL_B)),
            ),
        )
    )
    assert get_urls(pages) == [URL_A] and len(pages.gaps) == 2
    assert "truncated.xml" in pages.gaps[0].cause and other_site.requests == []


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"<html>Not found</html>", "neither a list"),
        (b"", "neither a list"),
        (gzip.compress(render_urlset(URL_A).encode())[:-9], "cut short"),
    ],
    ids=["html", "empty", "truncated gzip"],
)
async def test_invalid_sitemap_raises(site, body, cause):
    with pytest.raises(RunError, match=cause):
        await run_sitemap(site.set_response("/map", body))
