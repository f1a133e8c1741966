"""Choose a product's name, price and availability from structured data and visible text."""

from dataclasses import replace

from rapidfuzz.fuzz import token_set_ratio

from theseus.documents.html import HtmlTree
from theseus.documents.numbers import NumberParser
from theseus.documents.products.keywords import NON_PRODUCT_HEADING
from theseus.documents.products.layout import ProductLayout
from theseus.documents.products.structured_data import (
    DeclaredProduct,
    Offer,
    find_declared_products,
    get_meta_content,
)
from theseus.documents.products.variants import find_requested_offers
from theseus.documents.products.visible_prices import VisiblePrice, find_visible_prices
from theseus.documents.tree import Record
from theseus.documents.visible_text import extract_inline_text

# Minimum scores for a visible price to be used without structured data, and to override it.
_MIN_SCORE = 4.0
_MIN_OVERRIDE_SCORE = 7.0


def extract_product(tree: HtmlTree, url: str) -> Record | None:
    """Return the product record of a page, or None if it is not a product page."""
    page_names = [
        name for name in (get_meta_content(tree, "og:title"), _extract_first_text(tree, "title")) if name
    ]
    names_and_heading = [*page_names, _extract_first_text(tree, "h1")]
    main_products = [
        product
        for products in find_declared_products(tree)
        for product in _select_main_products(products, names_and_heading)
    ]
    declared_names = [product.name for product in main_products if product.name]
    offers = [offer for product in main_products for offer in product.offers]
    # Style sheets are slow to apply, so they are read only if a value must come from the visible text.
    is_fully_declared = any(offer.price is not None and offer.in_stock is not None for offer in offers)
    layout = ProductLayout(tree, [*page_names, *declared_names], reads_style_sheets=not is_fully_declared)
    visible_prices = find_visible_prices(tree, layout)
    offers = [_resolve_decimal_point(offer, visible_prices, tree.language) for offer in offers]
    offer = _select_offer(offers, visible_prices, url)
    in_stock = _resolve_availability(offer, offers, layout)
    best_price = max(
        (price for price in visible_prices if not price.is_former),
        key=lambda price: price.score,
        default=None,
    )
    inferred = (
        best_price
        if best_price and _should_use_visible_price(best_price, offer, visible_prices, in_stock)
        else None
    )
    if not (
        main_products or (_is_product_page(layout) and (inferred or (layout.title and in_stock is not None)))
    ):
        return None
    price = inferred.value if inferred else offer.price if offer else None
    # Prefer structured data, which has a currency code where the page may display only "$".
    currencies = [candidate.currency for candidate in (offer, *offers) if candidate and candidate.currency]
    currencies += [
        candidate.currency
        for candidate in (inferred, *visible_prices)
        if candidate and candidate.value == price
    ]
    return {
        "name": next(
            filter(None, (*declared_names, layout.title and extract_inline_text(layout.title), *page_names)),
            None,
        ),
        "price": price,
        "currency": next(filter(None, currencies), None) if price else None,
        "in_stock": in_stock,
        "inferred": inferred is not None,
    }


def _is_product_page(layout: ProductLayout) -> bool:
    """Return false for a shop's home, login and error pages, which also display featured products' prices."""
    if layout.title is None:
        return layout.buy_button_index is not None
    return not NON_PRODUCT_HEADING.fullmatch(extract_inline_text(layout.title))


def _extract_first_text(tree: HtmlTree, selector: str) -> str:
    node = tree.root.css_first(selector)
    return extract_inline_text(node) if node else ""


def _resolve_availability(
    selected_offer: Offer | None, offers: list[Offer], layout: ProductLayout
) -> bool | None:
    """Return the availability of `selected_offer`, or else of any offer, or else from the visible text."""
    if selected_offer and selected_offer.in_stock is not None:
        return selected_offer.in_stock
    availabilities = [offer.in_stock for offer in offers if offer.in_stock is not None]
    return any(availabilities) if availabilities else layout.infer_availability()


def _select_main_products(products: list[DeclaredProduct], page_names: list[str]) -> list[DeclaredProduct]:
    """Return the `products` whose name best matches `page_names`. The others are recommendations."""
    if len(products) == 1:
        return products

    def score_similarity(product: DeclaredProduct) -> float:
        if not product.name:
            return 60 if len(product.offers) == 1 else 0
        return max((token_set_ratio(product.name.lower(), name.lower()) for name in page_names), default=0)

    scores = [score_similarity(product) for product in products]
    best_score = max(scores)
    main_products = [
        product for product, score in zip(products, scores, strict=True) if score == best_score >= 60
    ]
    if any(product.offers for product in main_products):
        return main_products
    return main_products + [product for product in products if not product.name and len(product.offers) == 1]


def _select_offer(offers: list[Offer], visible_prices: list[VisiblePrice], url: str) -> Offer | None:
    """Return the offer that `url` requests, else the one with the best visible price, else the first."""
    priced_offers = [offer for offer in offers if offer.price is not None]
    requested_offers = find_requested_offers(offers, url)
    scores: dict[float | None, float] = {}
    for price in visible_prices:
        scores[price.value] = max(price.score, scores.get(price.value, 0))
    candidates = [offer for offer in requested_offers if offer.price is not None]
    offer = max(candidates or priced_offers, key=lambda offer: scores.get(offer.price, 0), default=None)
    if offer and not candidates and len(requested_offers) == 1 and requested_offers[0].in_stock is False:
        # A variant that is sold out often has no price.
        return replace(offer, in_stock=False)
    return offer


def _resolve_decimal_point(offer: Offer, visible_prices: list[VisiblePrice], language: str) -> Offer:
    """Return `offer` with its `grouped_price` as the price, if that is what the page displays."""
    matches = [price for price in visible_prices if price.value == offer.grouped_price]
    if not matches or any(price.value == offer.price for price in visible_prices):
        return offer
    groups_with_point = NumberParser((), is_price=False, decimal=None, language=language)("1.000") == 1000
    is_displayed = groups_with_point or not all(price.has_ambiguous_point for price in matches)
    return replace(offer, price=offer.grouped_price) if is_displayed else offer


def _should_use_visible_price(
    best_price: VisiblePrice, offer: Offer | None, visible_prices: list[VisiblePrice], in_stock: bool | None
) -> bool:
    """Return whether to use `best_price` instead of the price of `offer`, or instead of no price."""
    if offer is None:
        # A sold-out product often has no price, so the best visible price may be another product's.
        return best_price.score >= (_MIN_OVERRIDE_SCORE if in_stock is False else _MIN_SCORE)
    # Keep the declared price unless the page shows that it is in cents, or before a discount or tax.
    equal_prices = [price for price in visible_prices if price.value == offer.price]
    if not equal_prices:
        return best_price.score >= _MIN_SCORE and _is_cents_or_net_price(best_price.value, offer.price or 0)
    is_superseded = all(price.is_former or price.score <= best_price.score - 5 for price in equal_prices)
    return (
        best_price.score >= _MIN_OVERRIDE_SCORE
        and is_superseded
        and 0.2 < best_price.value / (offer.price or 1) < 1.3
    )


def _is_cents_or_net_price(visible_price: float, declared_price: float) -> bool:
    """Return whether `declared_price` is `visible_price` in cents, or a non-round price before tax."""
    is_non_round = round(declared_price * 100) % 10 not in (0, 5, 9)
    matches_tax_rate = any(
        abs(declared_price * (1 + half_percents / 200) - visible_price) < 0.011
        for half_percents in range(6, 55)
    )
    return declared_price == round(visible_price * 100) or (is_non_round and matches_tax_rate)
