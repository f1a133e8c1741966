import time

import pytest

from tests.support.cli import run_cli
from tests.support.commits import URL, make_stored_event, make_stored_record, write_commit
from tests.support.postgres import PASSWORD, find_free_port
from theseus.store import Store, schema

DAY = 86_400


@pytest.fixture
def root(tmp_path):
    """A workspace of two agents with events from 100, 10 and 0 days ago. "houses" has `keep: 30d`."""
    root = tmp_path / "workspace"
    (root / "agents").mkdir(parents=True)
    (root / "agents/houses.yaml").write_text(f"url: {URL}\nkeep: 30d\n", encoding="utf-8")
    (root / "agents/flats.yaml").write_text(f"url: {URL}\n", encoding="utf-8")
    with Store(None, root) as store:
        for agent in ("houses", "flats"):
            events = [
                make_stored_event(str(days), agent=agent, at=time.time() - days * DAY)
                for days in (100, 10, 0)
            ]
            write_commit(store, agent, upserted_records=[make_stored_record("1")], events=events)
    return root


def list_event_labels(root, location=None):
    with Store(location, root) as store:
        return [f"{event.agent} {event.key}" for event in store.events.list_page()]


def test_prune_applies_each_agents_keep_setting(root):
    assert "Would remove 1 event and" in run_cli("prune", "--dry-run", cwd=root).out
    assert len(list_event_labels(root)) == 6
    assert run_cli("prune", "--json", cwd=root / "agents").json[0]["events"] == 1
    assert list_event_labels(root) == ["houses 10", "houses 0", "flats 100", "flats 10", "flats 0"]
    assert "--older-than 90d" in run_cli("prune", cwd=root).out


def test_prune_older_than_overrides_keep(root):
    assert run_cli("prune", "agents/flats.yaml", "--older-than", "1w", cwd=root).status == 0
    assert list_event_labels(root) == ["houses 100", "houses 10", "houses 0", "flats 0"]


def test_prune_forget_requires_a_deleted_agent(root):
    assert "Delete" in run_cli("prune", "--forget", "flats", cwd=root).err
    (root / "agents/flats.yaml").unlink()
    assert run_cli("prune", "--forget", "flats", cwd=root).status == 0
    with Store(None, root) as store:
        assert (store.agents.list_names(), store.records.count("flats"), store.events.count()) == (
            ["houses"],
            0,
            3,
        )


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("prune --older-than 90", "not a length of time"),
        ("prune huoses --older-than 1d", 'Did you mean "houses"?'),
        ("prune --forget", "names of deleted agents"),
        ("backup agents/flats.yaml", "already exists"),
        ("backup --db absent.db", "no store at"),
        ("copy-store absent.db new.db", "no store at"),
        ("copy-store .theseus/store.db", "same store"),
        ("copy-store a b c", "one source and one target"),
    ],
)
def test_invalid_arguments_change_nothing(root, arguments, expected_message):
    files = sorted(root.rglob("*"))
    result = run_cli(*arguments.split(), cwd=root)
    assert result.status == 2
    assert expected_message in result.err
    assert (len(list_event_labels(root)), sorted(root.rglob("*"))) == (6, files)


def test_backup_and_restore(root, tmp_path):
    expected_labels = list_event_labels(root)
    file = run_cli("backup", tmp_path, "--json", cwd=root).json[0]["file"]
    run_cli("prune", "--older-than", "1d", cwd=root)
    assert "--replace" in run_cli("copy-store", file, ".theseus/store.db", cwd=root).err
    assert run_cli("copy-store", file, ".theseus/store.db", "--replace", cwd=root).status == 0
    assert list_event_labels(root) == expected_labels


def test_copy_store_to_postgresql_and_back(root, postgres_url, monkeypatch):
    copy_result = run_cli("copy-store", postgres_url, cwd=root)
    assert "2 agents, 6 events" in copy_result.out
    assert PASSWORD not in copy_result.out
    monkeypatch.setenv("THESEUS_DB", postgres_url)
    assert run_cli("copy-store", "back.db", cwd=root).status == 0
    assert (
        list_event_labels(root, root / "back.db")
        == list_event_labels(root, postgres_url)
        == list_event_labels(root)
    )
    other_directory_result = run_cli("prune", "--older-than", "1d", cwd=root.parent)
    assert f"THESEUS_WORKSPACE to one of: {root}" in other_directory_result.err


def test_default_store_path_identifies_the_workspace_from_any_directory(root, tmp_path):
    assert run_cli("copy-store", root / ".theseus/store.db", "shared.db", cwd=tmp_path).status == 0
    assert list_event_labels(root, tmp_path / "shared.db") == list_event_labels(root)
    expected_labels = list_event_labels(root)
    (root / ".theseus/store.db").unlink()
    assert run_cli("copy-store", "shared.db", root / ".theseus/store.db", cwd=tmp_path).status == 0
    assert list_event_labels(root) == expected_labels


def test_unreachable_target_error_omits_the_password(root, postgres):
    result = run_cli("copy-store", f"postgresql://me:{PASSWORD}@127.0.0.1:{find_free_port()}/x", cwd=root)
    assert (result.status, "cannot be reached" in result.err, PASSWORD in result.err) == (1, True, False)


def test_verify_reports_a_missing_source(root):
    assert run_cli("verify", cwd=root).status == 0
    with Store(None, root) as store:
        store.database.write(lambda tx: tx.execute(tx.delete(schema.sources)))
    result = run_cli("verify", "--json", cwd=root)
    assert (result.status, result.json) == (1, [{"fault": "records: 2 with a missing source"}])
