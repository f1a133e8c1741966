"""The demo site's pages."""

import json
from html import escape
from urllib.parse import urlencode

from theseus.demo.data import DemoData, House

PAGE_SIZE = 5

_STYLE = """
body { font: 16px/1.4 system-ui, sans-serif; max-width: 44rem; margin: 1rem auto; padding: 0 1rem; }
a { color: #1d6b4f; text-decoration: none; }
h1 { margin: .5rem 0; font-size: 1.5rem; }
.house { display: flex; gap: .75rem; margin: .5rem 0; padding: .5rem; background: #f3f6f2; }
.house::before { content: ""; width: 1.5rem; background: #8fb8a0;
  clip-path: polygon(50% 0, 100% 45%, 85% 45%, 85% 100%, 15% 100%, 15% 45%, 0 45%); }
.price { margin-left: auto; font-weight: 600; }
"""


def render_home() -> str:
    inputs = '<input name="city" value="Pasadena"> <button>Search</button>'
    return _render_page("Foothill Homes", f'<form method="post" action="/search">{inputs}</form>')


def render_search_results(data: DemoData, city: str, page: int) -> str:
    houses = [house for house in data.houses if house.city.lower() == city.lower()]
    rows = [
        f'<div class="house" data-id="{house.id}"><a href="/house/{house.id}">{escape(house.address)}</a> '
        f'<span class="price">${house.price:,}</span></div>'
        for house in houses[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]
    ]
    if page * PAGE_SIZE < len(houses):
        rows.append(
            f'<a class="next" href="/search?{escape(urlencode({"city": city, "page": page + 1}))}">Next</a>'
        )
    return _render_page(f"Houses in {city}", "\n".join(rows) or "<p>No houses found.</p>")


def render_house(house: House) -> str:
    agency = f'<p>Listed by <span class="agent">{escape(house.agency)}</span></p>'
    return _render_page(
        house.address, f'<p class="asking">${house.price:,} in {escape(house.city)}</p>{agency}'
    )


def render_lamp(data: DemoData) -> str:
    offer = {"price": data.lamp_price, "priceCurrency": "USD", "availability": "https://schema.org/InStock"}
    product = {
        "@context": "https://schema.org",
        "@type": "Product",
        "name": "Brass reading lamp",
        "offers": {"@type": "Offer", **offer},
    }
    markup = f'<script type="application/ld+json">{json.dumps(product)}</script>'
    return _render_page("Brass reading lamp", f"{markup}<p>${data.lamp_price:.2f}. In stock.</p>")


def render_terms(data: DemoData) -> str:
    clauses = (
        "These terms apply to everyone who uses Foothill Homes to look for, list or reserve a house.",
        f"You may cancel a reservation and have your deposit refunded within {data.refund_days} days "
        "of paying it, by writing to the listing agency.",
        "We share your contact details with an agency only when you ask to see one of its houses.",
    )
    return _render_page("Terms of service", "".join(f"<p>{clause}</p>" for clause in clauses))


def render_feed(data: DemoData, origin: str) -> str:
    items = [
        f'<item><guid isPermaLink="false">news-{number}</guid><title>{escape(headline)}</title>'
        f"<link>{origin}/#news-{number}</link></item>"
        for number, headline in enumerate(data.news, 1)
    ]
    metadata = f"<title>Foothill news</title><link>{origin}/</link><description>Local news</description>"
    latest_items = "".join(items[:-11:-1])
    return f'<?xml version="1.0"?><rss version="2.0"><channel>{metadata}{latest_items}</channel></rss>'


def _render_page(title: str, content: str) -> str:
    links = '<a href="/">Houses</a> · <a href="/shop/lamp">Shop</a> · <a href="/terms">Terms</a>'
    return (
        f'<!doctype html><html lang="en"><head><meta charset="utf-8"><title>{escape(title)}</title>'
        f"<style>{_STYLE}</style></head><body><nav>{links}</nav>\n"
        f"<main><h1>{escape(title)}</h1>\n{content}</main></body></html>"
    )
