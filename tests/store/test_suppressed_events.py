import pytest
from msgspec.structs import replace

from tests.support.cli import run_cli
from tests.support.commits import generate_text, make_stored_event, write_commit
from theseus.store import Store, backup, delete_agent_data, prune_history, reclaim_space, verify


def make_suppressed_event(at=100.0, agent="houses"):
    return replace(make_stored_event(agent=agent, at=at, reported=False), suppressed="token")


@pytest.mark.parametrize("word_count", [1, 2_000])
def test_diff_and_reason_survive_compaction_and_backup(store, tmp_path, word_count):
    diff = [{"section": "Fees\0", "removed": generate_text(1, word_count), "added": ""}]
    events = [
        replace(make_suppressed_event(), diff=diff),
        replace(make_stored_event(), diff=[], summary="Fees rose."),
    ]
    write_commit(store, events=events)
    reclaim_space(store)
    backup(store, tmp_path / "copy.db")
    with Store(tmp_path / "copy.db", tmp_path, must_exist=True) as copy:
        assert (copy.events.list_page(everything=True), verify(copy)) == (events, [])
        assert copy.events.get_suppressed_counts() == {"houses": 1}


def test_suppressed_events_are_listed_and_counted_until_pruned(store):
    filtered_event = make_stored_event(reported=False)
    write_commit(store, events=[make_suppressed_event(), filtered_event, make_suppressed_event(at=300.0)])
    write_commit(store, "jobs", events=[make_stored_event(agent="jobs"), make_suppressed_event(agent="jobs")])
    assert [event.id for event in store.events.list_page(suppressed=True)] == [1, 3, 5]
    assert store.events.count(suppressed=True, agents=["jobs"]) == 1
    assert store.events.get_unread_counts() == {"jobs": 1}
    assert store.agents.get_statuses()["houses"].suppressed_count == 2
    prune_history(store, {"houses": 200.0})
    delete_agent_data(store, ["jobs"])
    assert store.events.get_suppressed_counts() == {"houses": 1}


def test_status_counts_suppressed_changes(tmp_path):
    (tmp_path / "houses.yaml").write_text("url: https://homes.example/", encoding="utf-8")
    with Store(None, tmp_path) as store:
        write_commit(store, events=[make_suppressed_event(), make_suppressed_event()])
    assert "2 changes suppressed" in run_cli("status", cwd=tmp_path).out
    assert run_cli("status", "--json", cwd=tmp_path).json[0]["suppressed"] == 2
