"""Parse product data from JSON-LD, microdata, RDFa and OpenGraph."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from selectolax.lexbor import LexborNode

from theseus.documents.html import HtmlTree
from theseus.documents.json import parse_json
from theseus.documents.limits import DocumentError
from theseus.documents.numbers import Number, find_single_amount
from theseus.documents.visible_text import extract_fragment_text, extract_inline_text, extract_price_text

_PRODUCT_TYPES = re.compile(r"(?i)(?:^|[/:#])(?:(?:individual)?product(?:group|model)?|book|car|vehicle)$")
# Properties whose values describe products other than the page's main product.
_OTHER_PRODUCT_PROPERTIES = frozenset(
    {"isrelatedto", "issimilarto", "isaccessoryorsparepartfor", "itemlistelement", "review"}
)
_IN_STOCK = re.compile("instock|limitedavailability|onlineonly|instoreonly|madetoorder|^available|^true$")
_OUT_OF_STOCK = re.compile(
    "outofstock|soldout|discontinued|preorder|presale|backorder|reserved|unavailable|^oos$|^false$"
)
_CHARGE_TYPES = re.compile("ChargeSpecification$")
_CONDITIONAL_PRICE_PROPERTIES = ("validformembertier", "pricecomponenttype", "billingduration")
_PIECE_UNIT_CODES = (None, "C62", "EA", "H87")
_VARIANT_PROPERTIES = ("size", "color", "material", "pattern")
# Prices in these currencies have no fraction, so a point is a thousands separator.
_INTEGER_CURRENCIES = frozenset({"ARS", "CLP", "COP", "HUF", "IDR", "ISK", "JPY", "KRW", "PYG", "VND"})
_PROPERTY_SELECTOR = ":is([itemprop~='{0}' i], [property='{0}' i], [property$=':{0}' i]:not(head *))"
_SCOPE_SELECTOR = "[itemtype], [typeof]"


@dataclass
class Offer:
    price: Number | None = None
    currency: str | None = None
    in_stock: bool | None = None
    grouped_price: Number | None = None
    """The price if the point in a text such as "1.299" is a thousands separator, against the standard."""
    # These identify the variant.
    urls: list[str] = field(default_factory=list)
    skus: list[str] = field(default_factory=list)
    attributes: dict[str, str] = field(default_factory=dict)


@dataclass
class DeclaredProduct:
    name: str | None
    offers: list[Offer]
    url: str | None = None


def find_declared_products(tree: HtmlTree) -> list[list[DeclaredProduct]]:
    """Return a list of products for each markup format on the page, the most reliable format first."""
    products_by_format = [
        list(_parse_json_ld(tree)),
        list(_parse_microdata(tree)),
        list(_parse_open_graph(tree)),
    ]
    return [products for products in products_by_format if products]


def _parse_offer(price: Any, currency: Any, availability: Any, language: str) -> Offer:
    """Build an offer from raw property values. `price` should have a decimal point but is often localised."""
    text = " ".join(str(price).split()) if isinstance(price, str | int | float) else ""
    currency_code = currency.strip().upper() if isinstance(currency, str) else ""
    currency_code = currency_code if re.fullmatch("[A-Z]{3}", currency_code) else ""
    amount = find_single_amount(text, is_price=True)
    value = grouped_price = None
    if amount is not None:
        amount = amount._replace(currency_symbol=amount.currency_symbol or currency_code)
        is_plain_decimal = re.fullmatch(r"\d+\.\d+", text) and currency_code not in _INTEGER_CURRENCIES
        value = amount.to_number("." if is_plain_decimal or not isinstance(price, str) else None, language)
        if is_plain_decimal and amount.is_ambiguous:
            grouped_price = amount.to_number(",")
    availability_token = re.sub(r"^.*/|[\W_]", "", str(availability).lower())
    in_stock = (
        False
        if _OUT_OF_STOCK.search(availability_token)
        else True
        if _IN_STOCK.search(availability_token)
        else None
    )
    # Shops declare 0 for a missing price.
    return Offer(
        value if value and value > 0 else None,
        currency_code or (amount and amount.currency) or None,
        in_stock,
        grouped_price,
    )


def _parse_json_ld(tree: HtmlTree) -> Iterator[DeclaredProduct]:
    entities: list[dict[str, Any]] = []
    for script in tree.root.css('script[type*="ld+json" i]'):
        # Tolerate blocks that are wrapped in comments or CDATA, or have trailing commas.
        source = script.text()
        source = "[" + re.sub(r",(?=\s*[\]}])", "", source[source.find("{") : source.rfind("}") + 1]) + "]"
        try:
            entities += _iter_objects(parse_json(source.encode()))
        except DocumentError:
            continue
    entities_by_id = {
        entity["@id"]: entity for entity in entities if isinstance(entity.get("@id"), str) and len(entity) > 1
    }
    variants = {id(variant) for entity in entities for variant in _list_variants(entity, entities_by_id)}
    for entity in entities:
        if id(entity) in variants:
            continue
        if _has_type(entity, _PRODUCT_TYPES) or (
            "offers" in entity and not _has_type(entity, re.compile("Offer|Organi|Store"))
        ):
            offers = [
                offer
                for product in (entity, *_list_variants(entity, entities_by_id))
                for offer in _parse_json_ld_offers(product, entities_by_id, tree.language)
            ]
            name, url = entity.get("name"), entity.get("url")
            yield DeclaredProduct(
                extract_fragment_text(name) if isinstance(name, str) else None,
                offers,
                url if isinstance(url, str) else None,
            )


def _list_variants(group: dict[str, Any], entities_by_id: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    return [
        entities_by_id.get(str(variant.get("@id")), variant) if len(variant) == 1 else variant
        for variant in _flatten_objects(group.get("hasvariant"))
    ]


def _iter_objects(value: Any) -> Iterator[dict[str, Any]]:
    """Yield every object in `value`, lower-casing its keys in place and skipping other products."""
    for entity in _flatten_objects(value):
        for key in list(entity):
            entity[key.lower()] = entity.pop(key)
        yield entity
        for key, child in entity.items():
            if key not in _OTHER_PRODUCT_PROPERTIES:
                yield from _iter_objects(child)


def _flatten_objects(value: Any) -> list[dict[str, Any]]:
    if isinstance(value, list):
        return [entity for item in value for entity in _flatten_objects(item)]
    return [value] if isinstance(value, dict) else []


def _has_type(entity: dict[str, Any], type_pattern: re.Pattern[str]) -> bool:
    declared_type = entity.get("@type")
    return any(
        type_pattern.search(str(name))
        for name in (declared_type if isinstance(declared_type, list) else [declared_type])
    )


def _parse_json_ld_offers(
    product: dict[str, Any], entities_by_id: dict[str, dict[str, Any]], language: str
) -> Iterator[Offer]:
    for reference in _flatten_objects(product.get("offers")):
        parent_offer = (
            entities_by_id.get(str(reference.get("@id")), reference) if len(reference) == 1 else reference
        )
        for entry in (*_flatten_objects(parent_offer.get("offers")), parent_offer):
            if entry.get("validformembertier"):
                continue
            specifications = sorted(
                filter(_is_selling_price, _flatten_objects(entry.get("pricespecification"))),
                key=lambda specification: "referencequantity" in specification,
            )
            source = (
                entry if entry.get("price") or entry.get("lowprice") else next(iter(specifications), entry)
            )
            currency = source.get("pricecurrency") or parent_offer.get("pricecurrency")
            availabilities = (entity.get("availability") for entity in (entry, source, parent_offer, product))
            availability = next((value for value in availabilities if value is not None), None)
            offer = _parse_offer(
                source.get("price") or source.get("lowprice"), currency, availability, language
            )
            offer.urls, offer.skus = (
                [str(entity[key]) for entity in (entry, product) if entity.get(key)] for key in ("url", "sku")
            )
            offer.attributes = {
                name: product[name] for name in _VARIANT_PROPERTIES if isinstance(product.get(name), str)
            }
            yield offer


def _is_selling_price(specification: dict[str, Any]) -> bool:
    """Return whether any visitor pays this price for one item, unlike a list, member, bulk or unit price."""
    units = _flatten_objects(specification.get("referencequantity"))
    minimums = _flatten_objects(specification.get("eligiblequantity"))
    return (
        "sale" in str(specification.get("pricetype", "sale")).lower()
        and not any(map(specification.get, _CONDITIONAL_PRICE_PROPERTIES))
        and not _has_type(specification, _CHARGE_TYPES)
        and all(str(minimum.get("minvalue", 1)) in ("0", "1", "1.0") for minimum in minimums)
        # With a valueReference, the quantity is the size of the pack.
        and all("valuereference" in unit or unit.get("unitcode") in _PIECE_UNIT_CODES for unit in units)
    )


def _parse_microdata(tree: HtmlTree) -> Iterator[DeclaredProduct]:
    scopes = {
        scope.mem_id: scope
        for scope in tree.root.css(f":is({_SCOPE_SELECTOR})")
        if _PRODUCT_TYPES.search(_get_scope_type(scope))
    }
    products = {scope_id: DeclaredProduct(None, []) for scope_id in scopes}
    unscoped_product = DeclaredProduct(None, [])
    for node in tree.root.css(_PROPERTY_SELECTOR.format("name")):
        if (owner := _find_enclosing_scope(node, None)) and owner.mem_id in products:
            products[owner.mem_id].name = products[owner.mem_id].name or _get_property_value(node)
    for node in tree.root.css(
        f":is({_PROPERTY_SELECTOR.format('price')}, {_PROPERTY_SELECTOR.format('lowPrice')})"
    )[:500]:
        offer_scope = _find_enclosing_scope(node, None) or tree.root
        if _is_secondary_price_scope(offer_scope):
            continue
        owner = _find_enclosing_scope(node, scopes)
        # A price specification is nested in the offer, which has the other properties.
        is_nested = "specification" in _get_scope_type(offer_scope).lower()
        outer_scope = (is_nested and _find_enclosing_scope(offer_scope, None)) or offer_scope
        currency, availability, url, sku = (
            _find_property(offer_scope, name) or (_find_property(outer_scope, name) if is_nested else None)
            for name in ("priceCurrency", "availability", "url", "sku")
        )
        price = node.attrs.get("content") or extract_price_text(node)
        offer = _parse_offer(price, currency, availability, tree.language)
        offer.urls, offer.skus = [url] if url else [], [sku] if sku else []
        (products[owner.mem_id] if owner else unscoped_product).offers.append(offer)
    for scope_id, product in products.items():
        has_availability = any(offer.in_stock is not None for offer in product.offers)
        if not has_availability and (availability := _find_property(scopes[scope_id], "availability")):
            product.offers.append(_parse_offer(None, None, availability, ""))
        if (scopes[scope_id].attrs.get("itemprop") or "").lower() not in _OTHER_PRODUCT_PROPERTIES:
            yield product
    if unscoped_product.offers:
        yield unscoped_product


def _get_scope_type(scope: LexborNode) -> str:
    return (scope.attrs.get("itemtype") or scope.attrs.get("typeof") or "").strip()


def _find_property(scope: LexborNode, name: str) -> str | None:
    node = scope.css_first(_PROPERTY_SELECTOR.format(name))
    return _get_property_value(node) if node else None


def _is_secondary_price_scope(scope: LexborNode) -> bool:
    """Return whether `scope` is a price specification for which `_is_selling_price` is false."""
    scope_type = _get_scope_type(scope)
    if "specification" not in scope_type.lower():
        return False
    specification: dict[str, Any] = {"@type": scope_type}
    for name in ("pricetype", *_CONDITIONAL_PRICE_PROPERTIES):
        if (value := _find_property(scope, name)) is not None:
            specification[name] = value or name
    for name in ("referencequantity", "eligiblequantity"):
        if quantity := scope.css_first(_PROPERTY_SELECTOR.format(name)):
            values = {
                key: _find_property(quantity, key) for key in ("unitcode", "minvalue", "valuereference")
            }
            specification[name] = {key: value for key, value in values.items() if value is not None}
    return not _is_selling_price(specification)


def _find_enclosing_scope(node: LexborNode, scopes: dict[int, LexborNode] | None) -> LexborNode | None:
    """Return the nearest ancestor of `node` in `scopes`, or the nearest item scope if `scopes` is None."""
    ancestor = node.parent
    while ancestor is not None and ancestor.is_element_node:
        if (
            ancestor.mem_id in scopes
            if scopes is not None
            else any(name in ancestor.attrs for name in ("itemscope", "typeof"))
        ):
            return ancestor
        ancestor = ancestor.parent
    return None


def _get_property_value(node: LexborNode) -> str:
    return " ".join(
        (node.attrs.get("content") or node.attrs.get("href") or "").split()
    ) or extract_inline_text(node)


def get_meta_content(tree: HtmlTree, *names: str) -> str | None:
    """Return the content of the first <meta> property in `names` that the page has, or None."""
    for name in names:
        node = tree.root.css_first(f"meta:is([property='{name}' i], [name='{name}' i])[content]")
        if node and (content := " ".join((node.attrs.get("content") or "").split())):
            return content
    return None


def _parse_open_graph(tree: HtmlTree) -> Iterator[DeclaredProduct]:
    currency = get_meta_content(tree, "product:price:currency", "og:price:currency")
    availability = get_meta_content(tree, "product:availability", "og:availability")
    prices = (
        get_meta_content(tree, "product:sale_price:amount"),
        get_meta_content(tree, "product:price:amount", "og:price:amount", "product:price", "og:price"),
    )
    if any(prices) or "product" in (get_meta_content(tree, "og:type") or "").lower():
        yield DeclaredProduct(
            get_meta_content(tree, "og:title"),
            [_parse_offer(price, currency, availability, tree.language) for price in prices],
        )
