"""Variants, conditional prices and availability in product markup."""

import json

import pytest

from tests.documents.pages import read_page

URL = "https://shop.example/coat"
BUTTON = "<button>Add to cart</button>"


def read_product(markup, body="", url=URL, language="en"):
    script = f'<script type="application/ld+json">{json.dumps(markup)}</script>' if markup else ""
    page = f'<html lang="{language}"><title>Coat</title>{script}<h1>Coat</h1>{body}</html>'
    [record] = read_page(page, url=url, records="product").records
    return record["price"], record["in_stock"]


def build_product(availability="InStock", **offer):
    return {"@type": "Product", "name": "Coat", "offers": {"availability": availability, **offer}}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("?size=small&color=green", "?size=large&color=green"),
        ("?size=M", "?size=L"),
        ("/small", "/large"),
        ("#small", "#large"),
    ],
)
def test_url_selects_the_variant(first, second):
    variants = [
        build_product(price=10, url=URL + first),
        build_product("SoldOut", price=12, url=URL + second),
    ]
    group = {"@type": "ProductGroup", "name": "Coat", "hasVariant": variants}
    assert read_product(group, url=URL + second) == (12, False)
    assert read_product(group, url=URL + first) == (10, True)


def test_sold_out_variant_without_a_price_is_out_of_stock():
    variants = [build_product(price=10) | {"size": "S"}, build_product("SoldOut") | {"size": "L"}]
    group = {"@type": "ProductGroup", "name": "Coat", "hasVariant": variants}
    assert read_product(group, url=f"{URL}?size=l") == (10, False)


@pytest.mark.parametrize(
    "condition",
    [
        {"validForMemberTier": {"@id": "#gold"}},
        {"referenceQuantity": {"value": 1, "unitCode": "KGM"}},
        {"eligibleQuantity": {"minValue": 10}},
        {"priceComponentType": "https://schema.org/Installment"},
        {"@type": "DeliveryChargeSpecification"},
    ],
)
def test_conditional_price_is_skipped(condition):
    specifications = [{"price": 5, **condition}, {"price": 40}]
    assert read_product(build_product(priceSpecification=specifications)) == (40, True)


@pytest.mark.parametrize(
    ("price", "currency", "body", "language", "expected"),
    [
        ("1.859", "EUR", "", "en", 1.859),
        ("1.859", "EUR", '<p class="price">1,859 €</p>', "de", 1.859),
        ("1.859", "EUR", '<p class="price">1.859 €</p>', "de", 1859),
        ("1.859", "EUR", '<p class="price">1.859,00 €</p>', "en", 1859),
        ("12.500", "KWD", "", "en", 12.5),
        ("12.500", "CLP", "", "es", 12500),
    ],
)
def test_point_is_decimal_unless_the_page_groups_with_it(price, currency, body, language, expected):
    assert (
        read_product(build_product(price=price, priceCurrency=currency), body, language=language)[0]
        == expected
    )


def test_microdata_specification_takes_the_availability_of_its_offer():
    scope = 'itemprop="priceSpecification" itemscope itemtype="https://schema.org/UnitPriceSpecification"'
    body = f"""<div itemscope itemtype="https://schema.org/Product"><div itemprop="offers" itemscope>
    <link itemprop="availability" href="https://schema.org/Reserved">
    <p {scope}><meta itemprop="price" content="30"><link itemprop="validForMemberTier" href="#gold"></p>
    <p {scope}><meta itemprop="price" content="40"></p></div></div>"""
    assert read_product(None, body + BUTTON) == (40, False)


@pytest.mark.parametrize(
    ("styles", "container_class", "expected"),
    [
        ("<style>.badge { display: none }</style>", "price", True),
        ("<style>.badge { display: none } .gone .badge { display: block }</style>", "price gone", False),
        ('<link rel="stylesheet" href="/theme.css">', "price", True),
        ('<link rel="stylesheet" href="/theme.css">', "price price--sold-out", False),
        ("", "price", False),
    ],
)
def test_sold_out_badge_counts_only_if_displayed(styles, container_class, expected):
    body = f'{styles}<p class="{container_class}"><b>$40.00</b> <span class="badge">Sold out</span></p>'
    assert read_product(None, body + BUTTON) == (40, expected)
