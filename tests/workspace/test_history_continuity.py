"""An agent's history follows a rename, and its loss or a stopped schedule is reported."""

import shutil
import subprocess
import sys

import pytest

from tests.support.agent_harness import AgentHarness, render_listing, watch  # noqa: F401
from tests.support.cli import run_cli
from theseus import Workspace
from theseus.errors import InputError
from theseus.workspace.status import AgentFileState, find_matching_agents

DAY = 86400


@pytest.fixture(params=["sqlite", "postgres"])
def shop(request, tmp_path, site, clock):
    """An agent with one event in its history, whose page has changed again since."""
    db = request.getfixturevalue("postgres_url") if request.param == "postgres" else None
    with Workspace(tmp_path, db, clock=clock) as workspace:
        harness = AgentHarness(workspace, site)
        harness.write_agent_config()
        harness.run_check(render_listing([1]))
        harness.run_check(render_listing([1, 2]))
        site.set_response("/", render_listing([1, 2, 3]))
        yield harness


def list_keys(events):
    return [(event.agent, event.key) for event in events]


def test_renamed_file_keeps_its_history_and_a_copy_starts_its_own(shop):
    assert shop.workspace.find("Item", agent="shop")
    shop.write_agent_config(title="Edited too")
    shutil.copy(shop.path, shop.path.with_name("copy.yaml"))
    assert shop.workspace.run("copy") == []
    shop.path.rename(shop.path.with_name("store.yml"))
    assert list_keys(shop.workspace.run()) == [("store", "3")]
    assert list_keys(shop.workspace.events()) == [("store", "2"), ("store", "3")]
    assert shop.workspace.list_agent_names() == ["copy", "store"]
    assert shop.workspace.find("Item", agent="store")


def test_different_agent_at_the_url_of_a_deleted_one_starts_its_own_history(shop):
    shop.write_agent_config({"select": "ul"})
    shop.path.rename(shop.path.with_name("text.yaml"))
    assert shop.workspace.run() == shop.workspace.events("text") == []


def test_swapped_files_swap_their_histories(shop):
    other_path, other_text = (
        shop.path.with_name("other.yaml"),
        f"url: {shop.site.set_response('/b', '<p>Open</p>')}",
    )
    other_path.write_text(other_text, encoding="utf-8")
    shop.workspace.run("other")
    shop.site.set_response("/b", "<p>Closed</p>")
    shop.path.replace(other_path)
    shop.path.write_text(other_text, encoding="utf-8")
    assert sorted(list_keys(shop.workspace.run())) == [("other", "3"), ("shop", shop.site.url("/b"))]


def test_rename_moves_the_file_and_the_pending_alerts(shop, other_site):
    shop.write_agent_config(notify=other_site.set_response("/hook"))
    shop.workspace.check(deliver=False)
    db_option = ["--db", shop.workspace.db] if shop.workspace.db else []
    assert run_cli("rename", "shop", "store", *db_option, cwd=shop.workspace.root).status == 0
    assert shop.workspace.list_agent_names() == ["store"]
    assert shop.workspace.run() == []
    [request] = other_site.get_requests()
    assert [(event["agent"], event["key"]) for event in request.json["events"]] == [("store", "3")]


def test_rename_rejects_invalid_names(watch):  # noqa: F811
    watch.write_agent_config()
    shutil.copy(watch.path, watch.path.with_name("other.yaml"))
    for old, new in [
        ("absent", "a"),
        ("shop", "other"),
        ("shop", "shop"),
        ("shop", "../a"),
        ("shop", "theseus"),
    ]:
        with pytest.raises(InputError):
            watch.workspace.rename(old, new)
    assert watch.workspace.list_agent_names() == ["other", "shop"]


@pytest.mark.parametrize("problem", ["has zero length", "is missing"])
def test_lost_store_is_reported_once(watch, caplog, problem):  # noqa: F811
    watch.write_agent_config()
    watch.run_check(render_listing([1]))
    path = watch.workspace.store.path
    watch.workspace.close()
    path.unlink() if problem == "is missing" else path.write_bytes(b"")
    for _ in range(2):
        with Workspace(watch.workspace.root) as workspace:
            workspace.run()
    assert [problem in message for message in caplog.messages] == [True]


def test_moved_workspace_is_reported_under_quiet(tmp_path, site, monkeypatch):
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "page.yaml").write_text(
        f"url: {site.set_response('/', '<p>Open</p>')}", encoding="utf-8"
    )
    arguments = ["run", "--quiet", "--db", str(tmp_path / "store.db")]
    run_cli(*arguments, cwd=tmp_path / "old")
    root = (tmp_path / "old").rename(tmp_path / "new")
    site.set_response("/", "<p>Closed</p>")
    process = subprocess.run(
        [sys.executable, "-m", "theseus", *arguments], cwd=root, capture_output=True, text=True, check=True
    )
    assert f"THESEUS_WORKSPACE={tmp_path / 'old'}" in process.stderr
    monkeypatch.setenv("THESEUS_WORKSPACE", str(tmp_path / "old"))
    assert "Closed" in run_cli(*arguments, cwd=root).out


def test_in_memory_store_is_rejected(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Workspace(".", db=":memory:") as workspace, pytest.raises(InputError, match="in-memory"):
        workspace.events()
    assert list(tmp_path.iterdir()) == []


def test_agent_without_a_schedule_is_overdue_after_twice_its_longest_interval(shop):
    workspace = shop.workspace
    files = {"shop": AgentFileState(workspace.create_loader().load(shop.path), None)}
    for interval_days, ok_days, overdue_days in [(0, 1.9, 2.1), (3, 5.9, 6.1), (30, 13.9, 14.1)]:
        shop.run_check()
        workspace.clock.advance(interval_days * DAY)
        shop.run_check()
        for days, expected_state in [(ok_days, "ok"), (overdue_days, "overdue")]:
            workspace.clock.advance(days * DAY)
            assert workspace.status()[0].state == expected_state
            assert bool(find_matching_agents(workspace, "overdue", files)) == (expected_state == "overdue")
            workspace.clock.advance(-days * DAY)


def test_renamed_file_stays_paused_unless_it_is_named(shop):
    shop.workspace.store.agents.set_paused(["shop"], True)
    shop.path.rename(shop.path.with_name("store.yaml"))
    assert shop.workspace.check().runs == []
    assert list_keys(shop.workspace.run("store")) == [("store", "3")]
