from urllib.parse import quote

import pytest

from tests.support.serving import start_server, write_agent


def render_listing(prices, css_class="offer"):
    rows = (
        f'<li class="{css_class}"><a href="/item/{quote(title)}">{title}</a> '
        f'<span class="price">${price}</span></li>'
        for title, price in prices.items()
    )
    return f"<html><body><h1>Offers</h1><ul>{''.join(rows)}</ul></body></html>"


@pytest.fixture
def publish_offers(site):
    """A function that serves the given prices at the site's /offers page, and returns its URL."""
    return lambda prices, **options: site.set_response("/offers", render_listing(prices, **options))


@pytest.fixture
async def shop(tmp_path, site, publish_offers):
    """A client for a service whose agent `offers` has seen a price drop, a new offer and a removal."""
    url = publish_offers({"Brass lamp": 90, "Oak chair": 40, "Wool rug": 120})
    fields = "fields:\n  title: a\n  link: a::attr(href)\n  price: {select: .price, type: price}\n"
    text = f"# What the shop sells\nurl: {url}\ntags: [home]\nrecords: li.offer\nkey: title\n"
    write_agent(tmp_path, "offers", f"{text}{fields}retries: 0\n")
    async with start_server(tmp_path) as client:
        await client.wait_for_runs(1)
        for prices in (
            {"Brass lamp": 70, "Oak chair": 40, "Wool rug": 120},
            {"Brass lamp": 70, "Oak chair": 40, "Wool rug": 120, "Pine desk": 1500},
            {"Brass lamp": 70, "Wool rug": 120, "Pine desk": 1500},
        ):
            publish_offers(prices)
            await client.run_checks_now()
        yield client
