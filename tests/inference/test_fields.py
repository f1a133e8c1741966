"""The fields, key and coverage of a suggestion."""

import pytest

from tests.inference.sites import CARD, ITEMS, STYLES, render_items, render_page
from theseus.documents import Document
from theseus.inference import suggest_settings

URL = "https://shop.example/list"
CASE = '<li class="case"><h3><a href="{t.href}">{t.title}</a></h3>%s</li>'


def make_document(text, content_type="text/html"):
    return Document(text.encode(), content_type, URL)


def render_cases(details):
    return f"<h1>Cases</h1><ul>{render_items(CASE % details, ITEMS[:8])}</ul>"


def list_changed_fields(page, edited_page):
    """Return the watched fields that differ between the pages, under the best suggestion for `page`."""
    suggestion = suggest_settings(make_document(page))[0]
    assert suggestion.kind == "records"
    wrapper = suggestion.build_wrapper()
    edited_records = wrapper.read(make_document(edited_page)).records
    return [
        name
        for record, edited_record in zip(suggestion.records, edited_records, strict=True)
        for name, spec in wrapper.field_specs.items()
        if spec.watch and record[name] != edited_record[name]
    ]


@pytest.mark.parametrize(
    "details",
    [
        "<span>Open</span>",
        '<span class="badge">Open</span><time>{t.day} Feb 2025</time>',
        "<button>Open</button>",
        '<a href="#">Open</a>',
        "Open",
    ],
)
def test_constant_value_is_watched(details):
    page = render_cases(details)
    assert len(list_changed_fields(page, page.replace("Open", "Approved", 1))) == 1


def test_constant_and_empty_columns_are_watched():
    rows = render_items("<tr><td>Case {t.id}<td>Open<td></tr>", ITEMS[:8])
    page = f"<table><tr><th>Case<th>Decision<th>Remark</tr>{rows}</table>"
    assert list_changed_fields(page, page.replace("Open", "Approved", 1)) == ["decision"]
    assert list_changed_fields(page, page.replace("<td></tr>", "<td>Late</tr>", 1)) == ["other_text"]


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        ("Add to basket", "Sold out", "other_text"),
        ("<button", "<em>Last one</em><button", "other_text"),
        ("£15.00", "£12.00", "price"),
    ],
)
def test_each_edit_of_a_card_changes_one_field(old, new, name):
    page = render_page(render_items(CARD))
    assert list_changed_fields(page, page.replace(old, new, 1)) == [name]


def test_scripts_in_records_are_not_watched():
    page = render_cases("<i>{t.town}</i><script>nonce = 1</script>")
    assert list_changed_fields(page, page.replace("nonce = 1", "nonce = 2")) == []


@pytest.mark.parametrize(
    "pair",
    [
        '<div class="field"><span class="label">{}</span><span class="value">{}</span></div>',
        "<div><b>{}</b> <span>{}</span></div>",
        '<p class="field">{}: {}</p>',
        '<p class="field">{}: <b>{}</b></p>',
        '<p class="field"><b>{}:</b> {}</p>',
        '<dl><dt>{}</dt><dd><span class="value">{}</span></dd></dl>',
        '<span class="field" data-label="{}">{}</span>',
    ],
)
def test_fields_are_named_by_their_labels(pair):
    details = [("Ward", "{t.town}"), ("Decision", "Open"), ("Days left", "{t.day}")]
    page = render_cases("".join(pair.format(*detail) for detail in details))
    record = suggest_settings(make_document(page))[0].records[0]
    assert list(record) == ["title", "ward", "decision", "days_left", "link", "other_text"]
    assert (record["ward"], record["decision"], record["days_left"]) == ("Leeds", "Open", 28)


@pytest.mark.parametrize("placeholder", ["N/A", "n.a.", "-", "NULL"])
def test_numeric_column_with_placeholders_is_typed(placeholder):
    rows = "".join(f"S{index},{index * 7 if index % 3 else placeholder}\n" for index in range(30))
    records = suggest_settings(make_document("station,depth\n" + rows, "text/csv"))[0].records
    assert [record["depth"] for record in records[:3]] == [None, 7, 14]


def test_large_table_keeps_its_key_and_every_column():
    names = [f"measure {letter}" for letter in "abcdefghijklmnopqrstuvwxy"]
    rows = [[f"P{index}", f"Site {index}", "", *["5"] * len(names)] for index in range(6700)]
    rows[4001][0], rows[4001][3] = "P4000", "2.5"
    text = "\n".join(map(",".join, [["permit id", "name", "remark", *names], *rows]))
    best = suggest_settings(make_document(text, "text/csv"))[0]
    assert (best.settings["key"], len(best.settings["fields"]), best.coverage) == ("permit_id", 28, 1)
    assert best.records[4001]["measure_a"] == 2.5


def test_coverage_tells_a_product_from_its_text():
    description = render_items("<p>{t.summary} {t.summary}</p>", ITEMS[:4])
    page = f'<h1>Kettle</h1><p class="price">£45</p><button>Add to basket</button>{description}'
    coverages = {suggestion.kind: suggestion.coverage for suggestion in suggest_settings(make_document(page))}
    assert coverages["product"] < 0.1
    assert coverages["text"] == 1


def test_coverage_of_a_listing_excludes_its_filters():
    [best, *_] = suggest_settings(make_document(STYLES["grid of cards"]))
    assert (best.kind, best.coverage) == ("records", 1)


def test_discounted_price_in_direct_text_is_not_merged_with_an_element():
    regular = CASE % '<span class="price">£{t.price}</span>'
    discounted = CASE % '<div class="offer">£{t.price}<div class="note">Today</div></div>'
    page = f"<h1>Offers</h1><ul>{render_items(regular, ITEMS[:8])}{render_items(discounted, ITEMS[8:])}</ul>"
    assert len(list_changed_fields(page, page.replace(f"£{ITEMS[9].price}<", "£1<"))) == 1
