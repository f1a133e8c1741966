"""Noise classification in whole checks, where the history passes through the store."""

from tests.support.noise_pages import render_page

CHANGED = [("changed", "")]


def test_flapping_is_learned_across_checks_and_overruled_by_its_rule(watch):
    pages = [
        render_page(f"<p>Did you know? {topic} is explained in our help centre.</p>")
        for topic in ("Tax", "Post")
    ]
    watch.write_agent_config({})
    watch.run_check(pages[0])
    assert [watch.run_check(pages[index % 2]) for index in (1, 2, 3)] == [CHANGED] * 3
    [hunk] = watch.events[0].diff
    assert hunk["muted"] is True
    assert watch.run_check(pages[0]) == []
    watch.write_agent_config({}, always_report="flapping in Terms")
    assert watch.run_check(pages[1]) == CHANGED


def test_suppressed_change_does_not_reappear_in_the_next_alert(watch):
    watch.write_agent_config({})
    watch.run_check(render_page("<p>Fee: 5</p>"))
    assert watch.run_check(render_page("<p>Fee: 5</p>", menu="Store")) == []
    assert watch.run_check(render_page("<p>Fee: 9</p>", menu="Store")) == CHANGED
    assert [hunk["added"] for hunk in watch.events[0].diff] == ["Fee: 9"]
