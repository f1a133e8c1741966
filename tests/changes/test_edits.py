"""An edit of an agent raises no event, and hides none of the changes that the site made meanwhile."""

import json
import random
import sqlite3

import pytest

from tests.support.agent_harness import LISTING, render_listing

FIELDS = LISTING["fields"]
TERMS = '<html><main id="{id}"><p>Refunds within {days} days.</p><p>Visitors: {count}</p></main></html>'


def render_terms(days, count=1, id="terms"):
    return TERMS.format(days=days, count=count, id=id)


def delete_versions(watch):
    with sqlite3.connect(watch.workspace.store.path) as connection:
        connection.execute("DELETE FROM theseus_versions")
    connection.close()


def write_plan(watch, steps):
    (watch.workspace.root / "plan.yaml").write_text(json.dumps({"steps": steps}))
    watch.path.write_text("plan: ../plan.yaml\nretries: 0\nrobots: false\n")


@pytest.mark.parametrize(
    "overrides",
    [
        {"key": "name"},
        {"key": None},
        {"records": "li:not(:first-child)"},
        {"fields": FIELDS | {"extra": "b"}},
        {"fields": FIELDS | {"price": ".price"}},
        {"fields": {"id": FIELDS["id"], "price": FIELDS["price"]}},
        {"where": "price > 5"},
    ],
)
def test_edit_alone_raises_no_event(watch, site, overrides):
    watch.write_agent_config()
    watch.run_check(render_listing("abc"), etag='"same"')
    watch.write_agent_config(**overrides)
    assert watch.run_check(render_listing("abc") + "<!-- other bytes -->") == []
    assert (watch.run.baselines, len(site.get_requests("/"))) == (0, 2)
    assert [kind for kind, _ in watch.run_check(render_listing("abcd"))] == ["new"]


def test_edited_form_starts_a_new_baseline(watch):
    watch.write_agent_config(form={"q": 1})
    watch.run_check(render_listing("abc"))
    watch.write_agent_config(form={"q": 2})
    assert watch.run_check(render_listing("cde")) == []
    assert "New baseline" in watch.notes
    assert watch.get_stored_ids() == ["c", "d", "e"]


def test_edited_key_reports_the_site_changes_and_keeps_first_seen(watch):
    watch.write_agent_config()
    watch.run_check(render_listing("abc"))
    first_time = watch.workspace.clock.now()
    watch.write_agent_config(key="name")
    events = watch.run_check(render_listing({"a": 10, "b": 8, "d": 10}))
    assert events == [("changed", "Item b"), ("new", "Item d"), ("removed", "Item c")]
    first_seen = {record.key: record.first_seen for record in watch.workspace.store.records.stream("shop")}
    assert first_seen == {"Item a": first_time, "Item b": first_time, "Item d": first_time + 60}


def test_change_in_an_edited_field_is_reported(watch):
    watch.write_agent_config(fields=FIELDS | {"price": ".price"})
    watch.run_check(render_listing({"a": "$10", "b": "$10"}))
    watch.write_agent_config()
    assert watch.run_check(render_listing({"a": "$10", "b": "$7"})) == [("changed", "b")]
    assert (watch.events[0].previous["price"], watch.events[0].record["price"]) == (10, 7)


def test_unchanged_live_page_takes_precedence_over_an_older_version(watch):
    watch.write_agent_config(fields={"id": FIELDS["id"]})
    watch.run_check(render_listing({"a": 1, "b": 1}))
    assert watch.run_check(render_listing({"a": 2, "b": 1})) == []
    watch.write_agent_config()
    assert watch.run_check() == []
    watch.write_agent_config(key="name")
    assert watch.run_check(render_listing({"a": 2, "b": 3})) == [("changed", "Item b")]


@pytest.mark.parametrize(
    "overrides", [{"filters": [{"drop": "Visitors"}]}, {"select": "p:first-child"}, {"ignore": "p + p"}]
)
@pytest.mark.parametrize("days", [30, 7])
def test_edited_text_watch_reports_only_the_site_change(watch, overrides, days):
    watch.write_agent_config({})
    watch.run_check(render_terms(30))
    watch.write_agent_config({}, **overrides)
    watch.run_check(render_terms(days, count=2))
    texts = [(event.previous["text"], event.record["text"]) for event in watch.events]
    assert texts == ([] if days == 30 else [("Refunds within 30 days.", "Refunds within 7 days.")])
    assert watch.run_check() == []


@pytest.mark.parametrize("failed_check_count", [0, 1])
@pytest.mark.parametrize(
    ("old_markup", "new_markup", "overrides"),
    [
        ("li", "dd", {"records": "dd"}),
        ('"price"', '"cost"', {"fields": FIELDS | {"price": {"select": ".cost", "type": "price"}}}),
        ("data-id", "data-sku", {"fields": FIELDS | {"id": "::attr(data-sku)"}}),
    ],
)
def test_repair_reports_what_changed_during_the_redesign(
    watch, site, old_markup, new_markup, overrides, failed_check_count
):
    watch.write_agent_config()
    watch.run_check(render_listing("abcdef"))
    prices = dict.fromkeys("abcdeg", 10) | {"b": 8}
    site.set_response("/", render_listing(prices).replace(old_markup, new_markup))
    events = [event for _ in range(failed_check_count) for event in watch.run_check()]
    watch.write_agent_config(**overrides)
    events += watch.run_check()
    assert sorted(set(events) - {("changed", "g")}) == [("changed", "b"), ("new", "g"), ("removed", "f")]
    assert (watch.run.failed, watch.run_check()) == (0, [])


def test_repair_of_a_single_product_reports_the_price_drop(watch):
    def write_config(selector):
        fields = {"name": "h1", "price": {"select": selector, "type": "price"}}
        watch.write_agent_config({"fields": fields, "alert_if": "price < previous.price"})

    write_config(".price")
    watch.run_check('<html><h1>Kettle</h1><p class="price">$50</p></html>')
    assert watch.run_check('<html><h1>Kettle</h1><p class="cost">$40</p></html>') == []
    write_config(".cost")
    assert watch.run_check() == [("changed", "")]
    assert (watch.events[0].previous["price"], watch.events[0].record["price"]) == (50, 40)


def test_edited_extraction_program_reports_only_the_site_change(watch):
    watch.write_agent_config({"extract": "within #Find[1] days"})
    watch.run_check("<html><p>Refunds within 30 days, repairs within 6 days or 2 weeks.</p></html>")
    watch.write_agent_config({"extract": "repairs within #Find[1] days"})
    watch.run_check("<html><p>Refunds within 20 days, repairs within 9 days or 2 weeks.</p></html>")
    assert [(event.event, list(event.record.values())[-1]) for event in watch.events] == [
        ("new", "9"),
        ("removed", "6"),
    ]


def test_repair_after_an_inserted_column_compares_with_the_stored_values(watch):
    def render_table(*rows):
        return "<html><table>" + "".join(f"<tr><td>{'<td>'.join(row)}" for row in rows) + "</table></html>"

    watch.write_agent_config(
        {"records": "tr", "key": "id", "fields": {"id": "td", "price": "td:nth-child(2)"}}
    )
    watch.run_check(render_table("a1x", "b2x", "c3x"))
    watch.write_agent_config(
        {"records": "tr", "key": "id", "fields": {"id": "td", "price": "td:nth-child(3)"}}
    )
    assert watch.run_check(render_table("a-1x", "b-2x", "c-4x")) == [("changed", "c")]
    assert watch.events[0].previous["price"] == "3"


@pytest.mark.parametrize(("days", "expected"), [(30, []), (7, [("changed", "")])])
def test_repaired_text_is_compared_with_the_stored_text(watch, days, expected):
    watch.write_agent_config({}, select="#terms")
    watch.run_check(render_terms(30))
    watch.run_check(render_terms(days, id="legal"))
    watch.write_agent_config({}, select="#legal")
    assert watch.run_check() == expected


def test_edit_without_a_stored_page_compares_with_the_stored_records(watch):
    watch.write_agent_config()
    watch.run_check(render_listing("abc"))
    delete_versions(watch)
    watch.write_agent_config(records="ul > li", fields=FIELDS | {"name": "a::attr(href)", "extra": "b"})
    assert watch.run_check(render_listing({"a": 10, "b": 8, "c": 10})) == [("changed", "b")]
    assert 'New baseline for "extra", "name"' in watch.notes


def test_edit_that_shares_nothing_with_the_past_starts_a_new_baseline(watch):
    watch.write_agent_config({})
    watch.run_check(render_terms(30))
    watch.write_agent_config()
    assert watch.run_check(render_listing("ab")) == []
    assert (watch.run.baselines, "New baseline" in watch.notes) == (1, True)


@pytest.mark.parametrize("overrides", [{"records": "ul > li"}, {"fields": FIELDS | {"price": ".price"}}])
def test_pending_events_survive_an_edit(watch, overrides):
    watch.write_agent_config(confirm=2)
    watch.run_check(render_listing("abc"))
    assert watch.run_check(render_listing({"a": 10, "b": 8, "d": 10})) == []
    watch.write_agent_config(confirm=2, **overrides)
    assert watch.run_check() == [("changed", "b"), ("new", "d"), ("removed", "c")]


def test_pending_change_that_reverts_during_an_edit_is_no_event(watch):
    watch.write_agent_config(confirm=2)
    watch.run_check(render_listing("ab"))
    watch.run_check(render_listing({"a": 10, "b": 8}))
    watch.write_agent_config(confirm=2, fields=FIELDS | {"price": ".price"})
    assert [watch.run_check(render_listing("ab")), watch.run_check()] == [[], []]


@pytest.mark.parametrize("overrides", [{"key": "name"}, {"fields": FIELDS | {"extra": "b"}}])
def test_scrolled_out_record_is_not_new_after_an_edit(watch, overrides):
    watch.write_agent_config(max_pages=1)
    watch.run_check(render_listing("ab"))
    watch.run_check(render_listing("bc"))
    watch.write_agent_config(max_pages=1, **overrides)
    assert [watch.run_check(), watch.run_check(render_listing("abc"))] == [[], []]


def test_edited_detail_field_reports_the_site_change(watch, site):
    for name in "ab":
        site.set_response(f"/item/{name}", "<html><p>Smith</p><i>3 rooms</i></html>")
    watch.write_agent_config(details={"url": "/item/{id}", "fields": {"info": "p"}})
    watch.run_check(render_listing("ab"))
    site.set_response("/item/b", "<html><p>Smith</p><i>4 rooms</i></html>")
    watch.write_agent_config(details={"url": "/item/{id}", "fields": {"info": "i"}})
    assert watch.run_check() == [("changed", "b")]
    assert watch.events[0].previous["info"] == "3 rooms"


def test_page_added_to_a_numbered_series_during_an_edit_is_new(watch, site):
    watch.write_agent_config(next="/p{page}")
    site.set_response("/p2", render_listing("b"))
    watch.run_check(render_listing("a"))
    site.set_response("/p3", render_listing("c"))
    watch.write_agent_config(next="/p{page}", records="ul > li")
    assert watch.run_check() == [("new", "c")]


def test_sitemap_changes_during_an_edit_are_reported(watch, site):
    def publish(*names):
        site.set_response("/map.txt", "".join(site.url(f"/{name}") + "\n" for name in names))

    for name in "abc":
        site.set_response(f"/{name}", render_terms(30))
    publish("a", "b")
    watch.write_agent_config({}, url=site.url("/map.txt"), sitemap=True)
    watch.run_check()
    publish("a", "c")
    watch.write_agent_config({}, url=site.url("/map.txt"), sitemap=True, ignore="p + p")
    assert watch.run_check() == [("new", site.url("/c")), ("removed", site.url("/b"))]


def test_repaired_next_link_hides_no_removal(watch, site):
    watch.write_agent_config(next="a.next")
    site.set_response("/2", render_listing("cd"))
    watch.run_check(render_listing("ab", next="/2"))
    site.set_response("/2", render_listing("c"))
    watch.write_agent_config(next="a.more")
    assert watch.run_check(render_listing("ab", next="/2").replace('"next"', '"more"')) == [("removed", "d")]


def test_secret_in_a_stored_page_has_its_real_value_in_a_replay(watch, site, monkeypatch):
    monkeypatch.setenv("CITY", "Pasadena")
    url = site.url("/") + "?city=${CITY}"
    site.set_response("/", render_listing({"Pasadena": 10, "Austin": 10}))
    watch.write_agent_config(url=url)
    watch.run_check()
    watch.write_agent_config(url=url, records="li[data-id^=Pasa]")
    assert [kind for kind, _ in watch.run_check(render_listing({"Pasadena": 8, "Austin": 8}))] == ["changed"]


def test_edited_plan_reports_the_site_change_and_replays_no_effect(watch, site, other_site, capsys):
    def write_steps(limit):
        steps = {
            "page": {"retrieve": site.url("/")},
            "rows": {"extract": "$page", "records": "li", "fields": FIELDS},
            "shown": {"print": "$rows", "label": "seen"},
            "saved": {"db_insert": "$shown", "table": "log", "file": "log.db"},
            "cheap": {"select": "$saved", "where": f"price < {limit}"},
            "changes": {"changes": "$cheap", "key": "id"},
        }
        write_plan(watch, steps)

    write_steps(20)
    watch.run_check(render_listing({"a": 5, "b": 15, "c": 25, "d": 35}))
    write_steps(30)
    assert watch.run_check(render_listing({"a": 4, "b": 15, "c": 25, "d": 29})) == [
        ("changed", "a"),
        ("new", "d"),
    ]
    with sqlite3.connect(watch.workspace.root / "log.db") as connection:
        assert connection.execute("SELECT count(*) FROM log").fetchone() == (8,)
    connection.close()
    assert (capsys.readouterr().err.count("seen"), len(site.get_requests("/"))) == (8, 2)


def test_source_added_to_a_plan_starts_its_own_baseline(watch, site):
    wrapper = {"records": "li", "fields": FIELDS}
    steps = {"first": {"retrieve": site.url("/"), "wrapper": wrapper}}
    write_plan(watch, steps | {"changes": {"changes": "$first", "key": "id"}})
    watch.run_check(render_listing("ab"))
    site.set_response("/other", render_listing("xy"))
    steps |= {
        "second": {"retrieve": site.url("/other"), "wrapper": wrapper},
        "all": {"concat": ["$first", "$second"]},
    }
    write_plan(watch, steps | {"changes": {"changes": "$all", "key": "id"}})
    assert watch.run_check(render_listing("abc")) == [("new", "c")]


def test_random_edits_report_what_the_new_rules_would_have(watch):
    """The oracle is a second agent that has had the new rules from the start."""
    generator = random.Random(5)
    field_choices = [FIELDS, FIELDS | {"price": ".price"}, FIELDS | {"link": "a::attr(href)"}]

    def choose_rules():
        return {
            "fields": generator.choice(field_choices),
            "key": generator.choice(["id", "name", None]),
            "records": generator.choice(["li", "li:not([data-id=a])", "li:not([data-id=b])"]),
            "where": generator.choice([None, "id != 'c'"]),
        }

    def choose_page():
        return render_listing({name: generator.choice([1, 1, 2]) for name in generator.sample("abcdefg", 5)})

    for index in range(25):
        old_page, new_page, old_rules, new_rules = (
            choose_page(),
            choose_page(),
            choose_rules(),
            choose_rules(),
        )
        results = []
        for name, first_rules in (("edited", old_rules), ("oracle", new_rules)):
            watch.path = watch.path.with_name(f"{name}{index}.yaml")
            for rules, page in ((first_rules, old_page), (new_rules, new_page)):
                watch.write_agent_config(**rules)
                watch.site.set_response("/", page)
                watch.workspace.clock.advance(60)
                events = watch.workspace.run(watch.path.stem)
            results.append(
                sorted(
                    (event.event, event.key, repr(event.previous and sorted(event.previous.items())))
                    for event in events
                )
            )
        assert results[0] == results[1], (old_rules, new_rules)


def test_edited_field_is_ignored_while_other_fields_are_compared(watch):
    watch.write_agent_config()
    watch.run_check(render_listing("ab"))
    watch.write_agent_config(fields=FIELDS | {"name": "a::attr(href)", "extra": "b"})
    assert watch.run_check(render_listing({"a": 10, "b": 11, "c": 10})) == [("changed", "b"), ("new", "c")]
    assert '"extra", "name"' in watch.notes
    assert watch.get_stored_records()[0]["extra"] == "10"


def test_edited_field_is_ignored_in_records_fetched_later(watch, site):
    watch.write_agent_config(next="a.next")
    site.set_response("/2", render_listing("b"))
    watch.run_check(render_listing("a", next="/2"))
    watch.write_agent_config(next="a.next", fields=FIELDS | {"name": "a::attr(href)"})
    site.remove_route("/2")
    assert watch.run_check() == []
    site.set_response("/2", render_listing("b"))
    assert watch.run_check() == []


def test_edited_where_reports_only_page_changes(watch):
    watch.write_agent_config(where="price < 10")
    watch.run_check(render_listing({"a": 5, "b": 15, "c": 25}))
    watch.write_agent_config(where="price > 10 and price < 20")
    assert watch.run_check(render_listing({"a": 5, "b": 15, "c": 18})) == [("new", "c")]
    assert watch.get_stored_ids() == ["b", "c"]


def test_where_applies_to_field_typed_in_same_edit(watch):
    watch.write_agent_config(fields=FIELDS | {"price": ".price"})
    watch.run_check(render_listing({"a": 5, "b": 15}))
    watch.write_agent_config(where="price < 10")
    assert (watch.run_check(), watch.get_stored_ids()) == ([], ["a"])


def test_editing_pagination_emits_no_events_for_added_or_dropped_pages(watch, site):
    watch.write_agent_config()
    site.set_response("/2", render_listing("cd"))
    watch.run_check(render_listing("ab", next="/2"))
    watch.write_agent_config(next="a.next")
    assert watch.run_check(render_listing("zab", next="/2")) == [("new", "z")]
    watch.write_agent_config()
    assert (watch.run_check(), watch.get_stored_ids()) == ([], ["a", "b", "z"])


def test_reverting_invalid_selector_preserves_baseline(watch):
    watch.write_agent_config()
    watch.run_check(render_listing("ab"))
    watch.write_agent_config(records="li.typo")
    assert (watch.run_check(), watch.run.failed, watch.get_stored_ids()) == ([], 1, ["a", "b"])
    watch.write_agent_config()
    assert watch.run_check(render_listing("abc")) == [("new", "c")]


def test_editing_schedule_or_alerts_preserves_baseline(watch):
    watch.write_agent_config()
    watch.run_check(render_listing("a"))
    watch.write_agent_config(every="5m", alert_on=["new"], title="Shop", headers={"X-Test": "1"})
    assert (watch.run_check(render_listing("ab")), watch.notes) == ([("new", "b")], "")
