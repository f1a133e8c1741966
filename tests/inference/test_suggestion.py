"""Selector suggestion and repair."""

import json

import pytest
from msgspec import convert

from tests.inference.sites import CARD, ITEMS, LISTINGS, STYLES, render_items, render_page
from tests.support.dependencies import get_corpus_directory
from theseus.config.yaml_file import YamlFile
from theseus.documents import Document, Field, Wrapper
from theseus.inference import (
    derive_agent_name,
    format_agent_yaml,
    propose_repair,
    suggest_fields,
    suggest_settings,
)

URL = "https://shop.example/list"


def make_html_document(text):
    return Document(text.encode(), "text/html", URL)


def make_json_document(value, url=URL):
    return Document(json.dumps(value).encode(), "application/json", url)


def build_wrapper(settings):
    """Build a wrapper from `settings` through a YAML round trip, which also tests quoting."""
    saved = YamlFile(format_agent_yaml(settings), "agent.yaml").data
    assert saved == settings
    return Wrapper(
        saved.get("records"), convert(saved.get("fields", {}), dict[str, str | Field]), next=saved.get("next")
    )


@pytest.mark.parametrize("style", STYLES)
def test_common_listing_styles(style):
    document = make_html_document(STYLES[style])
    settings = suggest_settings(document)[0].settings
    result = build_wrapper(settings).read(document)
    assert len(result.records) == len(ITEMS)
    assert result.next_url == f"{URL}?page=2"
    for record, item in zip(result.records, ITEMS, strict=True):
        assert item.title in record.values()
        assert record["link"] == f"https://shop.example{item.href}"
        assert str(item.id) in record[settings["key"]]
        assert "£" not in STYLES[style] or record["price"] == item.price


def test_volatile_fields_are_not_watched():
    assert (
        suggest_settings(make_html_document(STYLES["table"]))[0].settings["fields"]["rank"]["watch"] is False
    )
    assert (
        suggest_settings(make_html_document(STYLES["generated classes"]))[0].settings["fields"]["age"][
            "watch"
        ]
        is False
    )


def test_labels_become_field_names_and_are_excluded_from_values():
    job = (
        '<div class="job"><h3><a href="{t.href}">{t.title}</a></h3><p><b>Based in:</b> {t.town}</p>'
        "<dl><dt>Openings</dt><dd>{t.day}</dd></dl><span>{t.price} applicants</span>"
        "<small>Added {n} days ago</small></div>"
    )
    record = suggest_settings(make_html_document(render_page(render_items(job))))[0].records[0]
    assert (record["based_in"], record["openings"], record["applicants"]) == ("Leeds", 28, 15)
    assert record["age"] == "Added 1 days ago"


def test_menu_without_class_is_ignored():
    links = render_items('<li><a href="/d/{n}">{t.title}</a></li>')
    menu = "".join(f'<li><a href="/{index}">Floor {index}</a><ul>{links}</ul></li>' for index in range(9))
    best = suggest_settings(make_html_document(f"<ul>{menu}</ul>{render_items(CARD, ITEMS[:3])}"))[0]
    assert [record["title"] for record in best.records] == [item.title for item in ITEMS[:3]]


def test_facets_and_forms_are_ignored():
    facets = "".join(
        f'<div class="by"><a href="/f/{index}">Maker {index}</a> <i>({index})</i></div>'
        for index in range(300)
    )
    assert len(
        suggest_settings(
            make_html_document(render_page(f"<div>{facets}</div><div>{render_items(CARD)}</div>"))
        )[0].records
    ) == len(ITEMS)
    form = render_items('<div class="ask"><h3>{t.title}</h3><p class="hint">{t.town} {n}</p><input></div>')
    assert suggest_settings(make_html_document(f"<h1>Survey</h1><form>{form}</form>"))[0].kind == "text"


def test_key_ignores_filler_rows_and_positional_ids():
    row = (
        '<li class="lot" id="ctl00_list_ctl{n:02}_row"><a href="{t.href}">{t.title}</a><b>£{t.price}</b></li>'
    )
    document = make_html_document(render_page(f'<ul><li class="lot">Today</li>{render_items(row)}</ul>'))
    assert suggest_settings(document)[0].settings["key"] == "link"


def test_sparse_field_is_allowed_to_be_empty():
    badged = CARD.replace("<button", '<span class="status">Reserved</span><button')
    settings = suggest_settings(
        make_html_document(render_page(render_items(badged, ITEMS[:3]) + render_items(CARD, ITEMS[3:])))
    )[0].settings
    assert settings["fields"]["status"] == ".status"
    assert settings["allow_empty"] == ["status", "other_text"]


@pytest.mark.parametrize("name", LISTINGS)
def test_real_listings_and_their_next_versions(name):
    directory = get_corpus_directory(f"listing-{name}")
    expected = json.loads((directory / "expected.json").read_text(encoding="utf-8"))
    documents = [
        Document((directory / f"0{index}" / expected["file"]).read_bytes(), "", URL) for index in range(3)
    ]
    settings = suggest_settings(documents[0])[0].settings
    key = settings.get("key", "id")
    keys = [
        {record[key] for record in build_wrapper(settings).read(document).records} for document in documents
    ]
    assert [len(version_keys) for version_keys in keys] == [step["records"] for step in expected["steps"][:3]]
    assert [len(keys[index] - keys[index - 1]) for index in (1, 2)] == [
        step["added"] for step in expected["steps"][1:3]
    ]


def test_prose_is_watched_as_text():
    terms = render_items(
        "<h2>{n}. {t.title}</h2><p>{t.summary} {t.summary} We may change these terms at any time.</p>"
    )
    best, *others = suggest_settings(make_html_document(render_page(f"<main>{terms}</main>")))
    assert (best.kind, best.settings, best.coverage) == ("text", {}, 1)
    assert {"select": "main"} in [suggestion.settings for suggestion in others]


def test_product_ranks_above_recommendations():
    product_markup = '<p class="price">£450.00</p><button>Add to basket</button><h2>You may also like</h2>'
    best = suggest_settings(make_html_document(render_page(product_markup + render_items(CARD))))[0]
    assert (best.settings, best.records[0]["price"]) == ({"records": "product"}, 450)


def test_json_api():
    items = [
        {"node": {"id": item.id, "name": item.title, "cost": {"amount": item.price}, "updatedAt": item.day}}
        for item in ITEMS
    ]
    facets = [{"label": f"Colour {index}", "count": index} for index in range(40)]
    document = make_json_document(
        {"facets": facets, "data": {"edges": items}, "meta": {"next_cursor": "a/b"}}, f"{URL}?q=oak"
    )
    settings = suggest_settings(document)[0].settings
    result = build_wrapper(settings).read(document)
    assert (settings["records"], settings["key"]) == ("$.data.edges", "id")
    assert result.records[0] == {"id": 4100, "name": "Oak dining table", "cost_amount": 15, "updated_at": 28}
    assert settings["fields"]["updated_at"]["watch"] is False
    assert result.next_url == f"{URL}?q=oak&cursor=a%2Fb"


def test_csv():
    document = Document(
        ("SKU;Unit price;Listed\n" + render_items("A{t.id};{t.price},50;{t.day}.02.2025\n")).encode(),
        "text/csv",
        URL,
    )
    settings = suggest_settings(document)[0].settings
    assert settings["key"] == "sku"
    assert build_wrapper(settings).read(document).records[0] == {
        "sku": "A4100",
        "unit_price": 15.5,
        "listed": "2025-02-28",
    }


def test_xml():
    document = Document(
        ("<stock>" + render_items('<item ref="r{t.id}"><name>{t.title}</name></item>') + "</stock>").encode(),
        "text/xml",
        URL,
    )
    best = suggest_settings(document)[0]
    assert (best.settings["key"], best.records[0]) == ("ref", {"ref": "r4100", "name": "Oak dining table"})


@pytest.mark.parametrize(
    "body", [b"", b"<p>", b"plain words", b"[]", b"{}", b"[1, 2, 3]", b'[[1, "a"], [2, "b"]]', b"<a/>"]
)
def test_any_page_can_be_watched_as_text(body):
    assert "text" in [suggestion.kind for suggestion in suggest_settings(Document(body, "", URL))]


def test_fields_for_given_records_selector():
    suggestion = suggest_fields(make_html_document(STYLES["grid of cards"]), ".product-card")
    assert (suggestion.settings["records"], suggestion.records[1]["town"]) == (".product-card", "York")


def test_long_lists_and_lists_of_mappings_use_block_style():
    urls = [f"{URL}/{number}" for number in range(3)]
    text = format_agent_yaml(
        {"urls": urls, "key": ["a", "b"], "filters": [{"drop": "x"}]}, base_yaml="# Mine\nkey: a\n"
    )
    lines = ["# Mine", "key: [a, b]", "urls:", *(f"  - {url}" for url in urls), "filters:", "  - drop: x"]
    assert text.splitlines() == lines


def test_agent_name_is_derived_from_url():
    assert derive_agent_name("https://www.shop.example/garden/benches.html?page=2") == "shop-benches"
    assert derive_agent_name("http://127.0.0.1:8000/") == "page"


OLD_WRAPPER = Wrapper(
    ".product-card",
    {"name": ".card-title", "url": "a::attr(href)", "cost": Field(".price", "price"), "place": ".town"},
    next="li.next a",
)
PREVIOUS_RECORDS = OLD_WRAPPER.read(make_html_document(STYLES["grid of cards"])).records


@pytest.mark.parametrize("style", ["table", "two rows per record"])
def test_repair_after_a_redesign(style):
    proposal = propose_repair(OLD_WRAPPER, PREVIOUS_RECORDS[:8], make_html_document(STYLES[style]))
    result = build_wrapper(proposal.settings).read(make_html_document(STYLES[style]))
    assert result.records == proposal.records == PREVIOUS_RECORDS
    assert result.next_url == f"{URL}?page=2"


def test_repair_finds_an_id_in_the_link():
    old_wrapper = Wrapper(".product-card", {"id": "::attr(data-id)", "name": ".card-title"})
    previous_records = old_wrapper.read(make_html_document(STYLES["grid of cards"])).records
    assert (
        propose_repair(old_wrapper, previous_records, make_html_document(STYLES["table"])).records
        == previous_records
    )


def test_repair_reports_missing_fields():
    assert propose_repair(
        OLD_WRAPPER, PREVIOUS_RECORDS, make_html_document(STYLES["sections of lists"])
    ).missing == ["cost"]


def test_repair_of_one_field_preserves_others():
    proposal = propose_repair(
        OLD_WRAPPER,
        PREVIOUS_RECORDS,
        make_html_document(STYLES["grid of cards"].replace('"price"', '"amount"')),
    )
    assert proposal.settings == {
        "fields": {
            "name": ".card-title",
            "url": "a::attr(href)",
            "cost": {"select": ".amount", "type": "price"},
            "place": ".town",
        }
    }


@pytest.mark.parametrize("text", [render_page("<p>Back soon.</p>"), STYLES["grid of cards"]])
def test_no_repair_for_error_page_or_working_wrapper(text):
    assert propose_repair(OLD_WRAPPER, PREVIOUS_RECORDS, make_html_document(text)) is None


def test_repair_of_json():
    old_wrapper = Wrapper("$.items", {"id": "id", "name": "title"})
    previous_records = [{"id": item.id, "name": item.title} for item in ITEMS]
    proposal = propose_repair(
        old_wrapper,
        previous_records,
        make_json_document(
            {"page": {"hits": [{"ref": item.id, "info": {"label": item.title}} for item in ITEMS]}}
        ),
    )
    assert proposal.settings == {"records": "$.page.hits", "fields": {"id": "ref", "name": "info.label"}}


def test_repair_of_a_single_record():
    old_wrapper = Wrapper(fields={"price": Field("#cost", "price")})
    proposal = propose_repair(
        old_wrapper,
        [{"price": 450}],
        make_html_document(render_page('<div><b class="amount">£450</b> <i>£20</i></div>')),
    )
    assert (proposal.settings["fields"]["price"]["select"], proposal.records) == (
        "b.amount",
        [{"price": 450}],
    )


def test_repair_of_a_text_watch():
    terms = render_items("<p>{t.summary}</p>")
    previous_records = (
        Wrapper(select="#terms")
        .read(make_html_document(render_page(f'<div id="terms">{terms}</div>')))
        .records
    )
    proposal = propose_repair(
        Wrapper(select="#terms"),
        previous_records,
        make_html_document(render_page(f'<section class="legal">{terms}<p>New.</p></section>')),
    )
    assert proposal.settings == {"select": "section.legal"}
