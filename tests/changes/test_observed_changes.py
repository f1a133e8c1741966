"""Changes outside the text nodes, and ages in keys, through whole checks with default settings."""

import pytest

ROWS = {"records": "li", "fields": {"name": "b", "status": "i"}}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("<p>Tickets available</p><p hidden>Sold out</p>", "<p hidden>Tickets available</p><p>Sold out</p>"),
        ("<p>Refunds are free</p>", "<p><del>Refunds are free</del></p>"),
        ("<a href=fees-2026.pdf>Fees</a>", "<a href=fees-2027.pdf>Fees</a>"),
        ("<table><td>1</td><td>25</td></table>", "<table><td><b>1</b>25</td></table>"),
    ],
)
def test_change_is_reported_after_noisy_rechecks(watch, old, new):
    render_page = "<html><script>token = {}</script><h1>Concert</h1>{}</html>".format
    watch.write_agent_config({})
    assert [watch.run_check(render_page(token, old)) for token in range(3)] == [[]] * 3
    assert watch.run_check(render_page(3, new)) == [("changed", "")]
    assert watch.run_check(render_page(4, new)) == []


def test_struck_field_changes_a_record_under_its_default_key(watch):
    watch.write_agent_config(ROWS, alert_if="status_struck is not null")
    watch.run_check("<ul><li><b>Lamp</b><i>In stock</i></ul>")
    assert watch.run_check("<ul><li><b>Lamp</b><i><s>In stock</s></i></ul>") == [
        ("changed", "Lamp | In stock")
    ]


def test_default_key_survives_an_advancing_age_and_keeps_titles_distinct(watch):
    row = "<li><b>{}</b><i>Posted {} days ago</i>"

    def render_page(days, title):
        return "<ul>" + row.format("5 Years Ago", days) + row.format(title, days)

    watch.write_agent_config(ROWS)
    watch.run_check(render_page(3, "Ten Years Ago"))
    assert watch.run_check(render_page(4, "Ten Years Ago")) == []
    assert [kind for kind, _ in watch.run_check(render_page(4, "20 Years Ago"))] == ["new", "removed"]
