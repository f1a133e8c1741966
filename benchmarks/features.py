"""Mock sites for the `sizes` benchmark.

Each feature's `serve(site, rows)` publishes `(id, title, price)` rows on `site` and returns an agent config.
"""

import json
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from tests.support.site import make_redirect

WORDS = ("oak", "lamp", "desk", "chair", "walnut", "brass", "linen", "shelf", "cabinet", "mirror", "woven")
ITEM_COUNTS, PAGE_COUNTS = (100, 10_000, 100_000), (10, 100, 1000)


@dataclass(frozen=True)
class Feature:
    serve: Callable
    sizes: tuple[int, ...] = ITEM_COUNTS
    is_single_record: bool = False


def generate_items(item_count, is_edited):
    """Return `item_count` deterministic rows. If `is_edited`, every hundredth row has a different price."""
    rng = random.Random(item_count)
    return [
        (index, " ".join(rng.choices(WORDS, k=18)), 100 + index % 900 + (is_edited and index % 100 == 7))
        for index in range(item_count)
    ]


def render_html(rows):
    render_row = '<li data-id="{0}"><a href="/item/{0}">{1}</a> <b class="price">${2}.00</b></li>\n'.format
    return f"<!doctype html><html><body><ul>{''.join(render_row(*row) for row in rows)}</ul></body></html>"


def render_scripted_html(rows):
    return (
        f"<!doctype html><body><script>document.write({json.dumps(render_html(rows))})</script></body></html>"
    )


def render_json(rows):
    return json.dumps({"items": [dict(zip(("id", "title", "price"), row, strict=True)) for row in rows]})


def render_csv(rows):
    return "id,title,price\n" + "".join("{},{},{}\n".format(*row) for row in rows)


def render_feed(rows):
    render_item = "<item><guid>{0}</guid><title>{1} for {2}</title><link>/item/{0}</link></item>".format
    entries = "".join(render_item(*row) for row in rows)
    return f'<rss version="2.0"><channel><title>Shop</title>{entries}</channel></rss>'


def render_pdf(rows):
    """Return a PDF with 50 rows per page. It omits the xref table, which PDF parsers rebuild."""
    offsets, pages = range(0, len(rows), 50), []
    for offset in offsets:
        lines = " ".join("({} {} {}) '".format(*row) for row in rows[offset : offset + 50])
        stream = f"BT /F 6 Tf 14 TL 20 780 Td {lines} ET"
        pages.append(
            f"{offset + 3} 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents {offset + 4} 0 R"
            "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>endobj\n"
            f"{offset + 4} 0 obj<</Length {len(stream)}>>stream\n{stream}\nendstream endobj\n"
        )
    kids = " ".join(f"{offset + 3} 0 R" for offset in offsets)
    return (
        "%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n"
        f"2 0 obj<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>endobj\n"
        f"{''.join(pages)}trailer<</Root 1 0 R>>\n%%EOF"
    )


def build_listing_config(records, id, title, link, price):
    fields = {"id": id, "title": title, "link": link, "price": {"select": price, "type": "price"}}
    return {
        "records": records,
        "key": "id",
        "fields": {name: selector for name, selector in fields.items() if selector},
    }


CSS_CONFIG = build_listing_config("li", "::attr(data-id)", "a", "a::attr(href)", ".price")


def serve_single_page(render, config, site, rows):
    content_type = "text/html" if "browser" in config else "text/plain"
    return {"url": site.set_response("/", render(rows).encode(), content_type=content_type), **config}


def serve_item_pages(site, rows):
    render_page = (
        '<html><title>Item {0}</title><h1>Item {0}</h1><p>{1}<p class="price">${2}.00</p></html>'.format
    )
    return [site.set_response(f"/item/{row[0]}", render_page(*row)) for row in rows]


def serve_products(site, rows):
    return {"urls": serve_item_pages(site, rows), "records": "product"}


def serve_details(site, rows):
    serve_item_pages(site, rows)
    return serve_single_page(render_html, CSS_CONFIG, site, rows) | {
        "details": {"url": "link", "fields": {"about": "p"}}
    }


def serve_pagination(site, rows):
    for index, row in enumerate(rows):
        link = f'<a rel="next" href="/list/{index + 1}">Next</a>' if index + 1 < len(rows) else ""
        site.set_response(f"/list/{index}", render_html([row]).replace("</ul>", f"</ul>{link}"))
    return {"url": site.url("/list/0"), **CSS_CONFIG, "next": "a[rel=next]"}


def serve_crawl(site, rows):
    links = "".join(f'<a href="{url}">Item</a>' for url in serve_item_pages(site, rows[:-1]))
    return {"url": site.set_response("/", f"<html><h1>Shop</h1>{links}</html>"), "crawl": True}


def serve_sitemap(site, rows):
    entries = "".join(f"<url><loc>{url}</loc></url>" for url in serve_item_pages(site, rows))
    return {"url": site.set_response("/sitemap.xml", f"<urlset>{entries}</urlset>"), "sitemap": True}


def serve_login(site, rows):
    def require_session(page, request):
        return page if request.cookies.get("session") else make_redirect("/login")

    form = '<form method="post"><input name="user"><input name="password" type="password"></form>'
    login_redirect = make_redirect("/member/0", **{"Set-Cookie": "session=1"})
    url = site.set_handler("/login", lambda request: login_redirect if request.method == "POST" else form)
    urls = [
        site.set_handler(f"/member/{row[0]}", partial(require_session, render_html([row]))) for row in rows
    ]
    return {"urls": urls, "login": {"url": url, "form": {"user": "me", "password": "open sesame"}}}


def make_page_server(render, config):
    return partial(serve_single_page, render, config)


FEATURES = {
    "css": Feature(make_page_server(render_html, CSS_CONFIG)),
    "xpath": Feature(
        make_page_server(render_html, build_listing_config("//li", "./@data-id", "./a", "./a/@href", "./b"))
    ),
    "json": Feature(
        make_page_server(render_json, build_listing_config("$.items", "id", "title", None, "price"))
    ),
    "csv": Feature(make_page_server(render_csv, build_listing_config("csv", "id", "title", None, "price"))),
    "feed": Feature(make_page_server(render_feed, {})),
    "text": Feature(make_page_server(render_html, {}), is_single_record=True),
    "pdf": Feature(make_page_server(render_pdf, {}), (100, 2000, 20_000), is_single_record=True),
    "browser": Feature(
        make_page_server(render_scripted_html, CSS_CONFIG | {"browser": True}), (100, 1000, 10_000)
    ),
    "products": Feature(serve_products, PAGE_COUNTS),
    "details": Feature(serve_details, PAGE_COUNTS),
    "chain": Feature(serve_pagination, PAGE_COUNTS),
    "crawl": Feature(serve_crawl, PAGE_COUNTS),
    "sitemap": Feature(serve_sitemap, PAGE_COUNTS),
    "login": Feature(serve_login, PAGE_COUNTS),
}
