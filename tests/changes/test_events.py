"""Which differences between two checks emit events."""

import pytest

from tests.support.agent_harness import LISTING, render_listing, render_row


def test_checks_after_baseline_emit_new_changed_and_removed_events(watch):
    watch.write_agent_config()
    assert watch.run_check(render_listing("abc")) == []
    assert (watch.run.baselines, watch.get_stored_ids()) == (1, ["a", "b", "c"])
    assert watch.run_check(render_listing({"a": 10, "b": 12, "d": 10})) == [
        ("changed", "b"),
        ("new", "d"),
        ("removed", "c"),
    ]
    changed, new, removed = watch.events
    assert (changed.previous["price"], changed.record["price"]) == (10, 12)
    assert new.previous is None
    assert removed.record == {"id": "c", "name": "Item c", "price": 10}
    assert watch.run_check() == []


def test_row_order_is_ignored(watch):
    watch.write_agent_config()
    watch.run_check(render_listing("abc"))
    assert watch.run_check(render_listing("cab")) == []
    assert len(watch.workspace.versions("shop")) == 1


@pytest.mark.parametrize("key", ["id", None])
def test_relative_timestamps_are_ignored_but_durations_are_compared(watch, key):
    watch.write_agent_config(key=key)
    watch.run_check(render_row("a", name="posted 3 days ago, ships in 3 days"))
    assert watch.run_check(render_row("a", name="posted 4 days ago, ships in 3 days")) == []
    assert "4 days ago" in watch.get_stored_records()[0]["name"]
    assert watch.run_check(render_row("a", name="posted 4 days ago, ships in 9 days")) != []


def test_json_comparison_respects_types_and_ignores_key_order(watch):
    watch.write_agent_config({"records": "$", "key": "id"})
    watch.run_check([{"id": 1, "v": 0, "o": {"a": 1, "b": 2}}])
    assert watch.run_check([{"o": {"b": 2, "a": 1.0}, "v": 0, "id": 1, "absent": None}]) == []
    for value in (False, None, "", 0, [0], [False]):
        assert watch.run_check([{"id": 1, "v": value, "o": {"a": 1, "b": 2}}]) == [("changed", "1")]


def test_change_without_key_emits_new_and_removed_events(watch):
    watch.write_agent_config(key=None)
    watch.run_check(render_listing("ab"))
    assert watch.run_check(render_listing({"a": 10, "b": 11})) == [
        ("new", "b | Item b | 11"),
        ("removed", "b | Item b | 10"),
    ]


def test_unwatched_field_is_stored_but_not_compared(watch):
    watch.write_agent_config(fields=LISTING["fields"] | {"price": {"select": ".price", "watch": False}})
    watch.run_check(render_listing("a"))
    assert watch.run_check(render_listing({"a": 99})) == []
    assert watch.get_stored_records()[0]["price"] == "99"


def test_duplicate_keys_are_kept_and_empty_keys_are_dropped_with_warnings(watch):
    watch.write_agent_config()
    watch.run_check(render_row("a", 1) + render_row("a", 2) + render_row("", 3))
    assert [record["price"] for record in watch.get_stored_records()] == [1, 2]
    assert "1 record with an empty key" in watch.notes
    assert "1 record with a duplicate key" in watch.notes


def test_record_entering_where_is_new_and_leaving_it_is_removed(watch):
    watch.write_agent_config(where="price < 300")
    events = [watch.run_check(render_listing({"a": price})) for price in (289, 279, 319, 330, 295)]
    assert events == [[], [("changed", "a")], [("removed", "a")], [], [("new", "a")]]
    assert (watch.events[0].previous["price"], watch.events[0].record["price"]) == (330, 295)
    assert len(watch.workspace.events("shop", everything=True)) == 4


def test_records_filtered_by_where_are_stored_but_hidden_by_default(watch):
    watch.write_agent_config(where="price < 300")
    watch.run_check(render_listing({"a": 1, "b": 400}))
    assert watch.run_check(render_listing({"a": 1, "c": 500})) == []
    assert watch.get_stored_ids() == ["a"]
    assert len(watch.get_stored_records(everything=True)) == 2


def test_alert_on_and_alert_if_filter_events(watch):
    watch.write_agent_config(alert_on="changed", alert_if="price < previous.price * 0.9")
    watch.run_check(render_listing({"a": 100, "b": 100}))
    assert watch.run_check(render_listing({"a": 95, "b": 80, "c": 1})) == [("changed", "b")]


def test_comparing_text_with_number_fails_check_with_type_hint(watch):
    watch.write_agent_config(where="name < 5")
    watch.run_check(render_listing("a"))
    assert watch.run.failed
    assert "type" in watch.notes


def render_feed(*ids):
    items = "".join(f"<item><guid>{id}</guid><title>Post {id}</title></item>" for id in ids)
    return f'<?xml version="1.0"?><rss version="2.0"><channel><title>News</title>{items}</channel></rss>'


def test_feed_entry_that_drops_out_and_returns_emits_no_events(watch):
    watch.write_agent_config({})
    watch.run_check(render_feed("a", "b"))
    assert watch.run_check(render_feed("c", "a")) == [("new", "c")]
    assert watch.get_stored_ids() == ["a", "c"]
    assert watch.run_check(render_feed("a", "b")) == []


def test_feed_replaced_by_html_fails_check(watch):
    watch.write_agent_config({})
    watch.run_check(render_feed("a"))
    assert watch.run_check("<html><body>Back soon</body></html>") == []
    assert watch.run.failed
    assert watch.run_check(render_feed("a", "b")) == [("new", "b")]


def test_max_pages_suppresses_removals_only_when_limit_is_reached(watch, site):
    watch.write_agent_config(next="a.next", max_pages=1)
    watch.run_check(render_listing("ab", next="/2"))
    assert watch.run_check(render_listing("ca", next="/2")) == [("new", "c")]
    assert not watch.run.failed
    assert watch.run_check(render_listing("ab", next="/2")) == []
    assert watch.run_check(render_listing("a")) == [("removed", "b")]
    assert site.get_requests("/2") == []


def test_confirm_ignores_transient_changes_and_reports_persistent_ones(watch):
    watch.write_agent_config(confirm=2)
    watch.run_check(render_listing({"a": 1, "b": 1}))
    assert watch.run_check(render_listing({"a": 2, "c": 1})) == []
    assert watch.run_check(render_listing({"a": 1, "b": 1})) == []
    assert watch.run_check(render_listing({"a": 2, "c": 1}), etag='"v"') == []
    assert watch.run_check() == [("changed", "a"), ("new", "c"), ("removed", "b")]
    assert watch.run_check() == []


def test_fields_without_records_yield_one_record_per_page(watch):
    watch.write_agent_config(
        {"fields": {"price": {"select": ".price", "type": "price"}}}, alert_if="price < previous.price"
    )
    watch.run_check(render_row("a", 10))
    assert watch.run_check(render_row("a", 9)) == [("changed", "")]


def render_cards(*products):
    return "<html><body><ul>{}</ul></body></html>".format(
        "".join(f"<li><h2>{title}</h2><p>{price}</p></li>" for title, price in products)
    )


def test_text_agent_ignores_reordered_rows_but_reports_swapped_values(watch):
    watch.write_agent_config({})
    watch.run_check(render_cards(("Lamp", "$10"), ("Desk", "$20")))
    assert watch.run_check(render_cards(("Desk", "$20"), ("Lamp", "$10"))) == []
    assert watch.run_check(render_cards(("Desk", "$10"), ("Lamp", "$20"))) == [("changed", "")]


def test_text_agent_applies_select_and_ignore_and_produces_word_diff(watch):
    watch.write_agent_config({"select": "main", "ignore": ".ad"})
    render_page = "<nav>{}</nav><main><p>Refunds within {} days.</p><p class=ad>{}</p></main>".format
    watch.run_check(render_page(1, 30, 1))
    assert watch.run_check(render_page(2, 30, 2)) == []
    assert watch.run_check(render_page(3, 14, 3)) == [("changed", "")]
    segments = watch.workspace.diff("shop").pieces
    assert [segment for segment in segments if segment[0] != "same"] == [("removed", "30"), ("added", "14")]


def test_markup_that_only_moves_line_breaks_is_ignored(watch):
    watch.write_agent_config({})
    watch.run_check("<table><tr><td>Shetland<td>27</table>")
    assert watch.run_check("<table><tr><td><p>Shetland</p><td><p>27</p></table>") == []
    assert watch.run_check("<table><tr><td><p>Shetland</p><td><p>28</p></table>") == [("changed", "")]


def test_text_agent_detects_changes_despite_volatile_markup(watch):
    def render_page(token, content="Open <b>daily</b>", closing_tag="</html>"):
        noise = (
            f'<script>n = {token}</script><input type=hidden value={token}><p class="ad">Offer {token}</p>'
        )
        return f"<html><title>{token}</title><body>{noise}<p>{content}</p></body>{closing_tag}"

    watch.write_agent_config({}, ignore=".ad")
    assert [watch.run_check(render_page(token)) for token in range(3)] == [[]] * 3
    assert "parsed" not in watch.run.figures
    assert watch.run_check(render_page(3, "Open <b>weekly</b>")) == [("changed", "")]
    assert [watch.run_check(render_page(token, "Open <b>weekly</b>")) for token in (4, 5)] == [[]] * 2
    assert watch.run_check(render_page(6, "Open <noscript>weekly</noscript> soon")) == [("changed", "")]
