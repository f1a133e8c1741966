"""Searching the page versions that agents have stored."""

import shutil
from datetime import UTC, datetime

import pytest

from tests.support.commits import write_commit
from theseus import Workspace
from theseus.errors import InputError
from theseus.index import Index
from theseus.store import Store, prune_history
from theseus.store.model import PageVersion
from theseus.workspace import search_pages
from theseus.workspace.search import WorkspaceSearch

URL = "https://shop.example/"
FILLER = "<p>This paragraph is long enough to be reused from the previous version.</p>"


@pytest.fixture
def store(tmp_path):
    with Store(None, tmp_path) as store:
        yield store


@pytest.fixture
def search(tmp_path, store):
    return WorkspaceSearch(tmp_path, lambda: store)


def commit_version(store, timestamp, *rows, agent="shop", url=URL):
    body = FILLER + "".join(f"<p>{row}</p>" for row in rows)
    write_commit(store, agent, url, timestamp, versions=[PageVersion(url, "text/html", body.encode())])


def load_snapshot(root):
    return Index(root / ".theseus" / "index" / "pages").get_snapshot()


def summarize_matches(matches):
    return [(*match.values, match.first_seen, match.last_seen, match.current) for match in matches]


@pytest.mark.parametrize("eager", [False, True])
def test_match_in_consecutive_versions_is_one_result(store, search, monkeypatch, eager):
    monkeypatch.setattr(search_pages, "_BATCH_VERSIONS", 2)
    for timestamp, rows in enumerate(
        [("a 1", "a 2"), ("a 2", "now a 1"), ("a 2",), ("a 1", "a 2"), ("x", "a 1", "a 2")], 1
    ):
        commit_version(store, timestamp, *(row.replace("a ", "costs ") for row in rows))
        if eager:
            search.find("costs")
    assert summarize_matches(search.find("costs #Find[1]")) == [
        ("1", 1, 2, False),
        ("1", 4, 5, True),
        ("2", 1, 5, True),
    ]


def test_agent_time_and_limit_filters(store, search):
    commit_version(store, 10, "costs 1")
    commit_version(store, 20, "costs 2")
    commit_version(store, 30, "costs 3")
    commit_version(store, 15, "costs 4", agent="other")

    def find_values(**filters):
        return "".join(match.values[0] for match in search.find("costs #Find[1]", **filters))

    assert find_values() == "4123"
    assert find_values(agent="shop") == "123"
    assert find_values(since=25) == "423"
    assert find_values(since=datetime.fromtimestamp(1000, UTC)) == "43"
    assert find_values(until=15) == "41"
    assert find_values(agent=["shop"], since=20, until=29) == "2"
    assert (find_values(limit=2), search.find("costs", limit=1).total) == ("41", 2)
    with pytest.raises(InputError, match='Did you mean "shop"'):
        find_values(agent="shpo")


@pytest.mark.parametrize("purge", [False, True])
def test_pruned_versions_are_removed(tmp_path, store, search, purge):
    commit_version(store, 10, "costs secret", "stays put")
    commit_version(store, 20, "costs 2", "stays put")
    assert len(search.find("secret")) == 1
    prune_history(store, {"shop": 1000})
    if purge:
        search.sync_pages()
        assert not any(
            segment.vocabulary.find_term("secret") for segment in load_snapshot(tmp_path).token_store.segments
        )
    assert not search.find("secret")
    assert summarize_matches(search.find("stays #Find[1]")) == [("put", 20, 20, True)]


def test_deleted_index_is_rebuilt_and_synced_index_is_not_rewritten(tmp_path, store, search):
    commit_version(store, 10, "costs 1")
    before = search.find("costs #Find[1]")
    shutil.rmtree(tmp_path / ".theseus" / "index")
    assert search.find("costs #Find[1]") == before != []
    snapshot = load_snapshot(tmp_path)
    search.find("costs")
    assert snapshot.is_current()


def test_store_is_opened_only_if_index_is_stale(tmp_path, store):
    def search_with_new_instance():
        opened = []
        search = WorkspaceSearch(tmp_path, lambda: opened.append(True) or store, is_default_store=True)
        return "".join(match.values[0] for match in search.find("costs #Find[1]", agent="shop")), any(opened)

    commit_version(store, 10, "costs 1")
    assert [search_with_new_instance(), search_with_new_instance()] == [("1", True), ("1", False)]
    commit_version(store, 20, "costs 2")
    assert [search_with_new_instance(), search_with_new_instance()] == [("12", True), ("12", False)]
    prune_history(store, {"shop": 1000})
    assert [search_with_new_instance(), search_with_new_instance()] == [("2", True), ("2", False)]


def test_search_without_wait_omits_unindexed_and_pruned_versions(store, search):
    def search_without_sync():
        return [
            match.values[0] for match in search.find("costs #Find[1]", wait=False)
        ], search.count_unindexed()

    commit_version(store, 10, "costs 1")
    assert search_without_sync() == ([], 1)
    search.sync_pages()
    commit_version(store, 20, "costs 2")
    assert search_without_sync() == (["1"], 1)
    prune_history(store, {"shop": 1000})
    assert search_without_sync() == ([], 1)
    search.sync_pages()
    assert search_without_sync() == (["2"], 0)


def test_restored_store_is_reindexed(tmp_path):
    path = tmp_path / ".theseus" / "store.db"
    with Store(None, tmp_path) as store:
        commit_version(store, 10, "costs 1")
    backup = path.read_bytes()
    for price in "23":
        path.write_bytes(backup)
        with Store(None, tmp_path) as store:
            commit_version(store, 20, f"costs {price}")
            assert [
                match.values
                for match in WorkspaceSearch(tmp_path, lambda: store, is_default_store=True).find(
                    "costs #Find[1]"
                )
            ] == [
                ["1"],
                [price],
            ]


def test_unparsable_versions_are_skipped(store, search):
    commit_version(store, 10, "costs 1")
    write_commit(store, "shop", URL, 20, versions=[PageVersion(URL, "application/json", b'{"cut": ')])
    commit_version(store, 30, "costs 1", "more")
    assert summarize_matches(search.find("costs #Find[1]")) == [("1", 10, 30, True)]


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_workspaces_sharing_a_store_are_isolated(tmp_path, request, kind):
    db = request.getfixturevalue("postgres_url") if kind == "postgres" else tmp_path / "shared.db"
    for name in ("one", "two", "one"):
        (tmp_path / name).mkdir(exist_ok=True)
        with Workspace(tmp_path / name, db) as workspace:
            commit_version(workspace.store, 10, f"I am {name}")
            assert [match.values for match in workspace.find("i am #Find[1]")] == [[name]]


def test_checked_pages_are_searchable_without_explicit_indexing(tmp_path, site, clock):
    (tmp_path / "terms.yaml").write_text(
        f"url: {site.set_response('/terms', '<p>We never sell your data.</p>')}", "utf-8"
    )
    with Workspace(tmp_path, clock=clock) as workspace:
        assert workspace.find("we #Find[1] sell") == []
        workspace.run("terms")
        assert not (tmp_path / ".theseus" / "index").exists()
        first = clock.now()
        clock.advance(3600)
        url = site.set_response("/terms", "<p>We may sell your data.</p>")
        workspace.run("terms")
        matches = workspace.find("we #Find[1] sell")
    assert summarize_matches(matches) == [
        ("never", first, first, False),
        ("may", first + 3600, first + 3600, True),
    ]
    assert [match.gone_by for match in matches] == [first + 3600, None]
    assert {(match.source, match.document) for match in matches} == {("terms", url)}
