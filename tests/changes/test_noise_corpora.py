"""A seeded slice of the noise benchmarks."""

from collections import Counter
from dataclasses import replace

from benchmarks.noise import count_edit_alerts, list_prose_pages, replay_history, score_alerts
from benchmarks.noise_corpora import list_terms_histories, read_listing_history


def slice_history(history, start, stop):
    return replace(
        history, paths=history.paths[start:stop], expected=[None, *history.expected[start + 1 : stop]]
    )


def test_real_changes_to_terms_alert_and_the_steps_around_them_do_not():
    names = {"kookai", "veepee", "whatsapp", "guruwalk"}
    histories = [
        slice_history(item, 27, 33) for item in list_terms_histories(held_out=False) if item.name in names
    ]
    counts = sum((score_alerts(history, replay_history(history, {})) for history in histories), Counter())
    assert counts == Counter(real=4, caught=4)


def test_edits_to_content_alert_and_most_edits_to_boilerplate_do_not():
    alerts = count_edit_alerts(list_prose_pages("development", 4))
    for agent in ("url alone", "theseus add"):
        assert len(alerts[agent, "with"]) >= 10
        assert all(alerts[agent, "with"])
        assert sum(alerts[agent, "without"]) <= len(alerts[agent, "without"]) / 3


def test_every_record_change_of_a_listing_alerts():
    for name in ("caltrans-sr1", "scotland-covid"):
        history = slice_history(read_listing_history(name), 0, 12)
        counts = score_alerts(history, replay_history(history, {}))
        assert counts["caught"] == counts["real"] == 11
