"""Synthetic pages. The fixture stores hashes of them, so any edit here requires a new fixture."""

import json

CLOSING_TAGS = "</main></body></html>"


def render_page(content, title="Example"):
    head = f"<head><title>{title}</title></head>"
    navigation = '<nav><a href="/">Home</a></nav>'
    return f"<!doctype html><html>{head}<body>{navigation}<main>{content}{CLOSING_TAGS}"


def render_listing(prices, next_url=None):
    """Render a row for each item of `prices`, which maps an id to a price."""
    rows = "".join(
        f'<div class="item" data-id="{item_id}"><a href="/item/{item_id}">Item {item_id}</a> '
        f'<s>$999</s> <span class="price">${price}</span></div>'
        for item_id, price in prices.items()
    )
    return render_page(rows + (f'<a class="next" href="{next_url}">Next</a>' if next_url else ""))


def render_chain(*page_prices):
    """Return listing pages by path, each with a link to the next."""
    paths = ["/", *(f"/?page={number}" for number in range(2, len(page_prices) + 1))]
    return {
        path: render_listing(prices, next_url)
        for path, prices, next_url in zip(paths, page_prices, [*paths[1:], None], strict=True)
    }


def render_details(sellers):
    """Return detail pages by path. `sellers` maps an item id to its seller."""
    return {
        f"/item/{item_id}": render_page(f'<p>Sold by <span class="seller">{seller}</span></p>')
        for item_id, seller in sellers.items()
    }


def render_terms(refund_days):
    return render_page(
        '<h1>Terms</h1><p>Read the <a href="/privacy?version=3">privacy policy</a> first.</p>'
        f"<p>Deposits are refunded within {refund_days} days.</p>"
        "<p>The fee is <del>$20</del> <ins>$15</ins> a month.</p>"
        '<ul><li>No resale</li><li>No scraping</li></ul><img src="/seal.png" alt="Certified">'
        '<p hidden>Draft clause</p><button>Accept</button><p class="advert">Buy now</p>'
    )


def render_article(text, links=()):
    anchors = "".join(f'<li><a href="{link}">Section {link[1:]}</a></li>' for link in links)
    return render_page(f"<p>{text}</p><ul>{anchors}</ul>")


def render_product(price):
    offer = {"@type": "Offer", "price": price, "priceCurrency": "EUR", "availability": "InStock"}
    product = {"@context": "https://schema.org", "@type": "Product", "name": "Kettle", "offers": offer}
    markup = f'<script type="application/ld+json">{json.dumps(product)}</script>'
    return render_page(f"{markup}<h1>Kettle</h1><p><s>€99</s> €{price}</p>", title="Kettle")


def render_feed(entry_ids, titles=None):
    """Render an RSS feed. `titles` overrides the titles of some entries."""
    entries = "".join(
        f'<item><guid isPermaLink="false">{entry_id}</guid>'
        f"<title>{(titles or {}).get(entry_id, f'Entry {entry_id}')}</title>"
        f"<link>http://feed.test/{entry_id}</link><description>Summary of {entry_id}</description>"
        f'<content:encoded><![CDATA[<p>Body of {entry_id}, <a href="/more">more</a></p>]]></content:encoded>'
        f'<enclosure url="http://feed.test/{entry_id}.mp3" type="audio/mpeg" length="1"/></item>'
        for entry_id in entry_ids
    )
    namespace = 'xmlns:content="http://purl.org/rss/1.0/modules/content/"'
    channel = f"<channel><title>News</title>{entries}</channel>"
    return f'<?xml version="1.0"?><rss version="2.0" {namespace}>{channel}</rss>'


def render_sitemap(origin, paths):
    urls = "".join(f"<url><loc>{origin}{path}</loc></url>" for path in paths)
    return f'<?xml version="1.0"?><urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{urls}</urlset>'


def render_history(years):
    """Render a page with a paragraph for each of `years`, after 20 paragraphs without one."""
    filler = (f"<p>Paragraph {number} describes the town and its people.</p>" for number in range(20))
    return render_page(
        "".join([*filler, *(f"<p>A bridge was opened in {year} at last.</p>" for year in years)])
    )


def reserialize_page(page):
    """Return `page` with other bytes and the same content, so that a check has to parse it."""
    if isinstance(page, int):
        return page
    if page.startswith("<!doctype"):
        return page.replace("<body>", "<body><!-- build 2 -->")
    return page + "\n"
