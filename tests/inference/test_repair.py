"""Repairs of pages with few records, and of the next link."""

import json

import pytest

from tests.inference.sites import ITEMS, render_items, render_page
from theseus.documents import Document, Field, Wrapper
from theseus.inference import propose_repair

URL = "https://shop.example/list"
PRODUCT_WRAPPER = Wrapper(fields={"name": "h1", "price": Field(".price", "price")})
PREVIOUS_PRODUCT = {"name": "Furniture", "price": 10}
ROW_WRAPPER = Wrapper("li.row", {"name": "b", "price": Field(".price", "price")})
ROW = '<li class="row"><b>{t.title}</b> <span class="price">£{t.price}</span></li>'


def make_document(content):
    return Document(render_page(content).encode(), "text/html", URL)


@pytest.mark.parametrize("price", [10, 8])
@pytest.mark.parametrize(
    "markup",
    [
        '<span class="cost">${}</span>',
        '<p class="zork">${}.00</p><p>Ships in 10 days</p>',
        '<p><del>$10</del> <span class="now">${}</span></p>',
        '<p><span class="was">$10</span> <span class="zork">${}</span></p>',
        '<p class="zork">${}</p><p class="shipping">$10</p>',
        '<p class="zork">${}</p><div class="related"><a href="/x">Lamp</a> <i class="cost">$10</i></div>',
    ],
)
@pytest.mark.parametrize("names", [["name", "price"], ["price"]])
def test_renamed_price_of_one_product(markup, price, names):
    wrapper = Wrapper(fields={name: PRODUCT_WRAPPER.fields[name] for name in names})
    repair = propose_repair(wrapper, [PREVIOUS_PRODUCT], make_document(markup.format(price)))
    assert (repair.records[0]["price"], repair.missing) == (price, [])
    # The selector follows the element, not the value.
    later_document = make_document(markup.format(3))
    spec = Field(**repair.settings["fields"]["price"])
    assert Wrapper(fields={"price": spec}).read(later_document).records == [{"price": 3}]


def test_untyped_fields_whose_values_changed():
    wrapper = Wrapper(fields={"name": "h1", "price": ".price", "stock": ".stock"})
    previous = {"name": "Furniture", "price": "$10.00", "stock": "In stock"}
    document = make_document('<p class="zork">$8.50</p><p class="badge">Sold out</p><p>Solid oak</p>')
    repair = propose_repair(wrapper, [previous], document)
    assert repair.records == [{"name": "Furniture", "price": "$8.50", "stock": "Sold out"}]


def test_working_field_is_kept_when_its_previous_value_is_elsewhere():
    document = make_document('<p class="price">$8</p><p class="other">$10</p>')
    assert propose_repair(PRODUCT_WRAPPER, [PREVIOUS_PRODUCT], document) is None


@pytest.mark.parametrize("field_type", ["price", "int"])
def test_no_repair_from_numbers_on_an_error_page(field_type):
    body = b"<h1>503</h1><p>Back in 5 minutes. Free shipping on all orders over $50.</p>"
    wrapper = Wrapper(fields={"value": Field(".value", field_type)})
    assert propose_repair(wrapper, [{"value": 10}], Document(body, "text/html", URL)) is None


def test_renamed_json_member_whose_value_changed():
    body = json.dumps({"name": "Lamp", "weight": 3, "unitPrice": 8}).encode()
    wrapper = Wrapper(fields={"name": "$.name", "price": "$.price"})
    repair = propose_repair(wrapper, [{"name": "Lamp", "price": 10}], Document(body, "", URL))
    assert repair.records == [{"name": "Lamp", "price": 8}]


@pytest.mark.parametrize("record_count", [1, 2, 3, 12])
@pytest.mark.parametrize("renamed_classes", [["price"], ["row"], ["row", "price"]])
@pytest.mark.parametrize("increase", [0, 1])
def test_any_number_of_records(record_count, renamed_classes, increase):
    items = ITEMS[:record_count]
    previous_records = ROW_WRAPPER.read(make_document(f"<ul>{render_items(ROW, items)}</ul>")).records
    rows = render_items(ROW, [item._replace(price=item.price + increase) for item in items])
    for name in renamed_classes:
        rows = rows.replace(f'"{name}"', {"price": '"zork"', "row": '"entry"'}[name])
    repair = propose_repair(ROW_WRAPPER, previous_records, make_document(f"<ul>{rows}</ul>"))
    assert repair.records == [{"name": item.title, "price": item.price + increase} for item in items]


@pytest.mark.parametrize("record_count", [1, 12])
@pytest.mark.parametrize(
    "pager",
    [
        '<a class="forward" href="?page=3">Next</a>',
        '<p><a class="step" href="?page=1">Previous</a> <a class="step" href="?page=3">Next</a></p>',
    ],
)
def test_only_the_next_selector_is_broken(pager, record_count):
    wrapper = Wrapper(ROW_WRAPPER.records, ROW_WRAPPER.fields, next="a.next")
    rows = f"<ul>{render_items(ROW, ITEMS[:record_count])}</ul>"
    previous_records = wrapper.read(make_document(f"<ul>{render_items(ROW)}</ul>")).records
    repair = propose_repair(wrapper, previous_records, make_document(rows + pager))
    assert list(repair.settings) == ["next"]
    assert Wrapper(next=repair.settings["next"]).read(make_document(rows + pager)).next_url == f"{URL}?page=3"
    assert propose_repair(wrapper, previous_records, make_document(rows)) is None
