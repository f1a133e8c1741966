import json

import pytest

from tests.documents.pages import URL, read_page
from tests.inference.sites import CARD, render_items
from tests.support.dependencies import get_corpus_directory

CARDS = f"<div>{render_items(CARD)}</div>"


def read_product(body, head="", url=URL):
    page = (
        f"<title>Kettle | Shop</title>{head}<nav>Free delivery over $50. Cart: $0.00</nav>"
        f"<h1>Kettle</h1>{body}"
    )
    records = read_page(page, url=url, records="product").records
    return records[0] if records else None


def render_json_ld(value):
    return f'<script type="application/ld+json">{json.dumps(value)}</script>'


def make_kettle(offers, **properties):
    return {"@type": "Product", "name": "Kettle", "offers": offers, **properties}


OFFER = {
    "@type": "Offer",
    "price": "1299.50",
    "priceCurrency": "EUR",
    "availability": "https://schema.org/InStock",
}
TOASTER = {"@type": "Product", "name": "Toaster", "offers": {"price": 5}}
MICRODATA = (
    '<div itemscope itemtype="https://schema.org/Product"><span itemprop="name">Kettle</span>'
    '<div itemprop="offers" itemscope itemtype="https://schema.org/Offer">'
    '<span itemprop="price">1.299,50 €</span>'
    '<link itemprop="availability" href="https://schema.org/InStock"></div></div>'
)


@pytest.mark.parametrize(
    "markup",
    [
        render_json_ld(make_kettle(OFFER)),
        render_json_ld([TOASTER, make_kettle([OFFER], isRelatedTo=TOASTER)]),
        render_json_ld({"@graph": [{"@type": "WebPage"}, make_kettle({"@id": "#o"}), OFFER | {"@id": "#o"}]}),
        render_json_ld(
            make_kettle(
                {
                    "@type": "AggregateOffer",
                    "lowPrice": 1299.5,
                    "priceCurrency": "EUR",
                    "availability": "InStock",
                }
            )
        ),
        render_json_ld({"@type": "ProductGroup", "name": "Kettle", "hasVariant": [make_kettle(OFFER)]}),
        render_json_ld(
            make_kettle(
                {
                    "availability": "InStock",
                    "priceSpecification": [{"priceType": "ListPrice", "price": 2000}, OFFER],
                }
            )
        ),
        render_json_ld(make_kettle(OFFER)).replace(">{", ">//<![CDATA[\n{").replace("}}<", "},}//]]><"),
        '<script type="application/ld+json">{broken</script>' + MICRODATA,
        MICRODATA.replace("itemprop", "property").replace("itemscope itemtype", "typeof"),
        '<meta property="product:price:amount" content="1299.50">'
        '<meta property="product:price:currency" content="EUR">'
        '<meta property="product:availability" content="in stock">',
    ],
    ids=range(10),
)
def test_structured_data_formats(markup):
    expected = {"name": "Kettle", "price": 1299.5, "currency": "EUR", "in_stock": True, "inferred": False}
    assert read_product(f'<p class="price">€999.00</p>{markup}') == expected


def test_variant_selection():
    offers = [
        {"price": 10, "url": "/k?variant=111"},
        {"price": 20, "url": "/k?variant=222", "availability": "OutOfStock"},
    ]
    assert read_product("", render_json_ld(make_kettle(offers)))["price"] == 10
    assert read_product('<p class="price">$20</p>', render_json_ld(make_kettle(offers)))["price"] == 20
    requested_variant = read_product("", render_json_ld(make_kettle(offers)), f"{URL}?variant=222")
    assert (requested_variant["price"], requested_variant["in_stock"]) == (20, False)


@pytest.mark.parametrize(
    ("declared_price", "former_price_html"),
    [(0, ""), (3999, ""), (33.33, ""), (50, "<del>$50.00</del>")],
    ids=["zero", "cents", "before tax", "before the discount"],
)
def test_visible_price_overrides_contradicted_structured_data(declared_price, former_price_html):
    record = read_product(
        f'<p class="price">{former_price_html} <b>$39.99</b></p>',
        render_json_ld(make_kettle({"price": declared_price})),
    )
    assert (record["price"], record["inferred"]) == (39.99, True)


@pytest.mark.parametrize(
    "body",
    [
        "<p>$39.99</p>",
        '<span class="price">39.99</span>',
        "<p><s>$59.99</s> $39.99</p><p>You save $20.00</p>",
        '<div><span class="price-old">$59.99</span><span class="price-new">$39.99</span></div>',
        "<table><tr><td>RRP:</td><td>£59.99</td></tr><tr><td>Price:</td><td>£39.99</td></tr></table>",
        '<div class="price"><span>$</span><span>39</span><sup>99</sup></div>',
        '<div class="price"><span>39</span><span>,</span><span>99</span><span>€</span></div>',
        "<p>4 payments of $10.00</p><p>Shipping: $4.99</p><p>$39.99</p><p>($2.00 / kg)</p>",
        '<p class="price" style="display: none">$5.00</p><p class="price">$39.99</p>',
        "<p>UVP 59,99 €</p><p>39,99 € inkl. MwSt.</p>"
        "<p>zzgl. Versand 4,99 €</p><button>In den Warenkorb</button>",
    ],
)
def test_visible_price_is_inferred(body):
    record = read_product(body + CARDS)
    assert (record["price"], record["inferred"]) == (39.99, True)


@pytest.mark.parametrize(
    "body",
    [
        f"<p>Currently unavailable.</p>{CARDS}",
        '<p>Sold out</p><h2>You may also like</h2><p class="price">$12.00</p>',
        "<p>Call for a price. Free shipping on orders over $35.</p><button>Add to cart</button>",
    ],
)
def test_price_is_null_without_a_plausible_candidate(body):
    assert read_product(body)["price"] is None


def test_availability_without_structured_data():
    assert read_product("<p>$5</p><button>Add to cart</button>")["in_stock"] is True
    assert (
        read_product("<p>$5</p><p>Out of stock</p><button disabled>Add to cart</button>")["in_stock"] is False
    )
    assert read_product("<p>$5</p>")["in_stock"] is None


@pytest.mark.parametrize("heading", ["<h1>Customer login</h1>", "<h1>404 - Page not found</h1>", ""])
def test_non_product_page_with_featured_price_has_no_record(heading):
    page = f'<title>Shop</title>{heading}<div><b class="price">$55.00</b></div>'
    assert read_page(page, records="product").records == []


@pytest.mark.parametrize(
    "button",
    ["<button>Add to cart</button>", '<input type="image" alt="Add to cart">', '<a class="addToCart"></a>'],
)
def test_grid_column_next_to_gallery_is_not_a_card(button):
    gallery = '<div class="col"><a href="/zoom"><img src="a.jpg"></a></div>'
    box = f'<div class="col"><a href="/pay"><img src="b.png"></a><b class="price">$20.00</b>{button}</div>'
    record = read_product(f"<div>{gallery}{box}</div>")
    assert (record["price"], record["in_stock"]) == (20, True)


def test_maintenance_page_has_no_record():
    assert read_product("<p>We will be back in 10 minutes.</p>") is None


def test_user_fields_extend_or_override_product_fields():
    page = f"<h1>Kettle</h1><b>K-7</b>{render_json_ld(make_kettle(OFFER))}"
    [record] = read_page(page, records="product", fields={"sku": "b", "name": "b"}).records
    assert (record["sku"], record["name"], record["price"]) == ("K-7", "K-7", 1299.5)


def test_schema_org_example():
    [record] = read_page(
        (get_corpus_directory("formats") / "extruct/schema.org/product.html").read_bytes(), records="product"
    ).records
    assert record == {
        "name": "Executive Anvil",
        "price": 119.99,
        "currency": "USD",
        "in_stock": True,
        "inferred": False,
    }
