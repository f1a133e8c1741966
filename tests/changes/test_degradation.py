"""When extraction degrades, or another page stands in for the content, the check fails."""

import json

import pytest

from tests.support.agent_harness import LISTING, render_listing, render_row

PRODUCT = {"fields": {"name": "h1", "price": {"select": ".price", "type": "price"}, "stock": ".stock"}}
TERMS = "".join(f"<p>Clause {number} sets out one of the duties of the customer.</p>" for number in range(8))
FAILING, RECOVERED = ("failing", ""), ("recovered", "")


def render_page(body):
    return f"<html><body>{body}</body></html>"


def render_product(price="$10", price_class="price", stock="In stock", extra=""):
    return render_page(
        f'<h1>Lamp</h1><b class="{price_class}">{price}</b><p class="stock">{stock}</p>{extra}'
    )


def test_broken_selector_on_one_product_fails_with_a_repair(watch):
    watch.write_agent_config(PRODUCT, alert_if="price < previous.price")
    watch.run_check(render_product())
    assert [watch.run_check(render_product(price_class="cost")) for _ in range(2)] == [[], [FAILING]]
    assert 'the field "price" had values' in watch.events[0].record["cause"]
    assert "cost" in json.dumps(watch.events[0].record["repair"])
    assert watch.run_check(render_product("$5")) == [RECOVERED, ("changed", "")]


@pytest.mark.parametrize("ids", ["a", "ab", "abcd", "abcdefgh"])
@pytest.mark.parametrize("field_class", ["price", "name"])
def test_broken_selector_fails_at_any_number_of_records(watch, ids, field_class):
    watch.write_agent_config()
    page = render_listing(ids)
    watch.run_check(page)
    broken_page = page.replace(f'class="{field_class}"', 'class="other"')
    events = [watch.run_check(version) for version in (broken_page, broken_page, page)]
    assert events == [[], [FAILING], [RECOVERED]]


def test_broken_selector_of_a_default_key_field_fails(watch):
    watch.write_agent_config(key=None)
    watch.run_check(render_listing("ab"))
    assert (watch.run_check(render_listing("ab").replace('"price"', '"cost"')), watch.run.failed) == ([], 1)


def test_other_fields_are_still_watched_while_one_is_lost(watch):
    watch.write_agent_config(PRODUCT)
    watch.run_check(render_product())
    assert watch.run_check(render_product("", "none", stock="Sold out")) == [("changed", "")]
    assert (watch.events[0].record["stock"], watch.run.failed) == ("Sold out", 1)


def test_withdrawn_badge_on_one_product_is_a_change(watch):
    watch.write_agent_config({"fields": PRODUCT["fields"] | {"badge": "i"}})
    watch.run_check(render_product(extra="<i>On sale</i>"))
    assert (watch.run_check(render_product()), watch.run.failed) == ([("changed", "")], 0)


@pytest.mark.parametrize(("allow_empty", "warns"), [(None, True), (["badge"], False)])
def test_baseline_warns_of_an_empty_field_unless_that_is_allowed(watch, allow_empty, warns):
    watch.write_agent_config({"fields": PRODUCT["fields"] | {"badge": "i"}}, allow_empty=allow_empty)
    watch.run_check(render_product())
    assert ('"badge" is empty' in watch.notes) == warns


def test_price_drop_across_sold_out_alerts(watch):
    watch.write_agent_config(alert_if="price < previous.price")
    events = [watch.run_check(render_listing({"a": price})) for price in ("$10", "Sold out", "$5")]
    assert (events, watch.run.failed) == ([[], [], [("changed", "a")]], 0)


def test_explicit_json_null_is_a_value(watch):
    watch.write_agent_config({"fields": {"name": "$.name", "price": {"select": "$.price", "type": "number"}}})
    for price in (10, None):
        events = watch.run_check(
            json.dumps({"name": "Lamp", "price": price}), content_type="application/json"
        )
    assert (events, watch.run.failed) == ([("changed", "")], 0)


def test_unreadable_key_is_not_a_removal(watch):
    watch.write_agent_config()
    page = render_listing("abc")
    watch.run_check(page)
    broken_page = page.replace('data-id="b"', 'data-sku="b"')
    events = [watch.run_check(version) for version in (broken_page, broken_page, page)]
    assert events == [[], [FAILING], [RECOVERED]]


@pytest.mark.parametrize("link_text", ["Next", "Show older entries"])
def test_lost_next_link_is_not_a_removal(watch, site, link_text):
    watch.write_agent_config(next="a.next")
    site.set_response("/2", render_listing("cd"))
    page = render_listing("ab", "/2").replace("Next", link_text)
    watch.run_check(page)
    broken_page = page.replace('class="next"', 'class="forward"')
    assert [watch.run_check(broken_page) for _ in range(3)] == [[], [FAILING], []]
    assert watch.get_stored_ids() == list("abcd")
    assert watch.run_check(page) == [RECOVERED]


def test_lost_next_link_gets_a_repair(watch, site):
    watch.write_agent_config(next="a.next")
    site.set_response("/2", render_listing("cd"))
    watch.run_check(render_listing("ab", "/2"))
    for _ in range(2):
        watch.run_check(render_listing("ab", "/2").replace('class="next"', 'class="forward"'))
    assert "next" in watch.events[0].record["repair"]


@pytest.mark.parametrize("last_link", ["", '<a class="disabled" href="/2">Next</a>'])
def test_listing_that_really_shrinks_to_one_page_reports_removals(watch, site, last_link):
    watch.write_agent_config(next="a.next")
    site.set_response("/2", render_listing("c"))
    watch.run_check(render_listing("ab", "/2"))
    if last_link:
        site.set_response("/2", render_listing(""))
    assert watch.run_check(render_listing("ab").replace("</ul>", f"</ul>{last_link}")) == [("removed", "c")]


@pytest.mark.parametrize(
    "stand_in",
    [
        "<h1>Down for maintenance</h1>",
        "<h1>Wartungsarbeiten</h1><p>Wir sind bald wieder da.</p>",
        "<h1>ただいまメンテナンス中です</h1>",
        "<p>Just a moment...</p>",
        "<p>Hold on tight, folks.</p>",
        "<nav>Home | About</nav><h1>Something went wrong</h1>",
    ],
)
def test_stand_in_page_fails_and_recovers_without_record_events(watch, stand_in):
    watch.write_agent_config({})
    page = render_page(f"<nav>Home | About</nav>{TERMS}")
    events = [watch.run_check(version) for version in (page, render_page(stand_in), None, page)]
    assert events == [[], [], [FAILING], [RECOVERED]]


def test_change_made_during_an_outage_is_reported(watch):
    watch.write_agent_config({})
    for body in (TERMS, "Down for maintenance", "Down for maintenance"):
        watch.run_check(render_page(body))
    assert watch.run_check(render_page(TERMS.replace("Clause 3", "Clause 33"))) == [
        RECOVERED,
        ("changed", ""),
    ]


@pytest.mark.parametrize(
    ("old_body", "new_body"),
    [
        ("In stock", "Currently unavailable"),
        (TERMS, f"<p>The shop is down for maintenance on Monday.</p>{TERMS}"),
    ],
)
def test_content_that_resembles_a_stand_in_is_a_change(watch, old_body, new_body):
    watch.write_agent_config({})
    watch.run_check(render_page(old_body))
    assert watch.run_check(render_page(new_body)) == [("changed", "")]


def test_filtered_text_that_becomes_empty_is_a_change(watch):
    watch.write_agent_config({}, filters=[{"keep": "Clause"}])
    watch.run_check(render_page(TERMS))
    assert [watch.run_check(render_page("<p>Other text</p>")) for _ in range(2)] == [[], [("changed", "")]]


def test_replacement_without_error_wording_becomes_the_content_after_a_day(watch, clock):
    watch.write_agent_config({})
    for body in (TERMS, "The festival is over.", "The festival is over."):
        watch.run_check(render_page(body))
    assert "The festival is over." in watch.events[0].record["cause"]
    clock.advance(86_400)
    assert watch.run_check() + watch.run_check() == [RECOVERED, ("changed", "")]


def test_maintenance_page_removes_nothing_under_allow_empty(watch):
    watch.write_agent_config(allow_empty=True)
    pages = [render_listing("a"), render_page("Down for maintenance"), None, render_listing("a")]
    assert [watch.run_check(page) for page in pages] == [[], [], [FAILING], [RECOVERED]]


@pytest.mark.parametrize(("config", "key"), [({}, ""), (LISTING, "a")])
def test_page_that_appears_is_new(watch, config, key):
    watch.write_agent_config(config)
    watch.run_check("Not found", status=404)
    assert [watch.run_check(render_listing("a")) for _ in range(2)] == [[("new", key)], []]


def test_record_repeated_on_the_next_page_is_one_record(watch, site):
    watch.write_agent_config(next="a.next")
    site.set_response("/2", render_listing("c"))
    watch.run_check(render_listing("ab", "/2"))
    site.set_response("/2", render_listing("bc"))
    assert watch.run_check() == []


def test_records_that_share_a_key_get_their_own_details(watch, site):
    watch.write_agent_config(key="name", details={"url": "/item/{id}", "fields": {"seller": "p"}})
    for item_id in "ab":
        site.set_response(f"/item/{item_id}", render_page(f"<p>Seller {item_id}</p>"))
    watch.run_check(render_row("a", name="Engineer"))
    assert watch.run_check(render_row("b", name="Engineer") + render_row("a", name="Engineer")) == [
        ("new", "Engineer")
    ]
    assert watch.events[0].record["seller"] == "Seller b"
    assert (watch.run_check(), len(site.get_requests("/item/a")), len(site.get_requests("/item/b"))) == (
        [],
        1,
        1,
    )


def test_feed_whose_entries_share_one_guid_reports_each_new_entry(watch):
    def render_feed(names):
        items = "".join(
            f"<item><guid>1</guid><link>https://news.example/{name}</link></item>" for name in names
        )
        return f'<rss version="2.0"><channel>{items}</channel></rss>'

    watch.write_agent_config({})
    events = [
        watch.run_check(render_feed(names), content_type="application/rss+xml")
        for names in ("abc", "bcd", "abd")
    ]
    assert events == [[], [("new", "1")], []]


def test_conditions_see_the_real_value_of_a_masked_variable(watch, site, monkeypatch):
    monkeypatch.setenv("CITY", "Pasadena")
    watch.write_agent_config(url=site.url("/") + "?city=${CITY}", where="name contains 'Pasadena'")
    watch.run_check(render_row("a", name="Flat in Pasadena"))
    assert watch.run_check(
        render_row("a", name="Flat in Pasadena") + render_row("b", name="Pasadena loft")
    ) == [("new", "b")]
    assert watch.events[0].record["name"] == "${CITY} loft"
