"""Backtest, backfill and export, through the command line and Python."""

import csv
import io
import json
import os
import shutil
import subprocess
from datetime import datetime

import pytest
from warcio import ArchiveIterator

from tests.support.agent_harness import LISTING, render_listing
from tests.support.cli import run_cli
from tests.support.dependencies import get_corpus_directory
from theseus import Workspace
from theseus.errors import InputError
from theseus.store import verify

PRICES = [{"a": 10, "b": 10}, {"a": 8, "b": 10}, {"a": 8, "c": 10}]
EXPECTED = [("changed", "a"), ("new", "c"), ("removed", "b")]
DATES = ["2020-01-01", "2020-01-02", "2020-01-03"]

requires_git = pytest.mark.skipif(shutil.which("git") is None, reason="git is not installed")


def write_snapshots(directory, pages_by_name):
    for name, page in pages_by_name.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(page, encoding="utf-8")
    return directory


def run_git(directory, *arguments, date=DATES[0]):
    identity = ["-c", "user.name=Scraper", "-c", "user.email=scraper@localhost"]
    environment = os.environ | {"GIT_AUTHOR_DATE": f"{date}T00:00:00Z"}
    command = ["git", *identity, "-C", directory, *arguments]
    return subprocess.run(command, env=environment, check=True, capture_output=True, encoding="utf-8").stdout


def commit_files(directory, files, date):
    write_snapshots(directory, files)
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Latest data"]):
        run_git(directory, *arguments, date=date)


def summarize(events):
    return [(event["event"], event["key"]) for event in events]


@pytest.fixture
def snapshots(tmp_path):
    pages = {f"{date}.html": render_listing(prices) for date, prices in zip(DATES, PRICES, strict=True)}
    return write_snapshots(tmp_path / "snapshots", pages)


@pytest.fixture
def shop(watch, other_site):
    watch.write_agent_config(notify=other_site.url("/hook"))
    other_site.set_response("/hook", "")
    return watch


@pytest.fixture
def checked_shop(shop):
    for prices in PRICES:
        shop.run_check(render_listing(prices))
    return shop


def test_backtest_of_a_directory_stores_and_sends_nothing(shop, snapshots, site, other_site, tmp_path):
    result = run_cli("backtest", "shop", snapshots, "--json", cwd=tmp_path)

    assert (result.status, summarize(result.json)) == (0, EXPECTED)
    assert [event["at"][:10] for event in result.json] == [DATES[1], DATES[2], DATES[2]]
    assert "3 snapshots, 3 events" in result.err
    assert (site.get_requests(), other_site.get_requests()) == ([], [])
    assert not (tmp_path / ".theseus").exists()


def test_backtest_runs_the_edited_file_over_stored_versions(checked_shop, tmp_path):
    workspace, stored_events = checked_shop.workspace, checked_shop.workspace.events()
    assert [(event.key, event.at) for event in workspace.backtest("shop")] == [
        (event.key, event.at) for event in stored_events
    ]

    checked_shop.write_agent_config(key="name", alert_on="changed")

    assert summarize(workspace.backtest("shop")) == [("changed", "Item a")]
    assert workspace.events() == stored_events
    draft = shutil.copy(checked_shop.path, tmp_path / "draft.yaml")
    assert "3 snapshots, 1 event, 2 not reported" in run_cli("backtest", draft, "--history-of", "shop").err


def test_backtest_of_stored_versions_confirms_events(shop):
    shop.write_agent_config(confirm=3)
    for prices in (PRICES[0], PRICES[2], PRICES[0], PRICES[1], PRICES[1], PRICES[1]):
        shop.run_check(render_listing(prices))

    assert summarize(shop.workspace.backtest("shop")) == [("changed", "a")]


@pytest.mark.parametrize(
    "names",
    [
        ["9.html", "10.html", "11.html"],
        ["9/page.html", "10/page.html", "11/page.html"],
        ["z-20200101120000.html", "y-20200101130000.html", "x-20200102000000.html"],
        ["1577836800.html", "1577836900.html", "1577837000.html"],
    ],
)
def test_snapshots_are_ordered_by_date_or_number(shop, tmp_path, names):
    pages = dict(zip(names, map(render_listing, PRICES), strict=True))
    source = write_snapshots(tmp_path / "source", dict(reversed(pages.items())) | {"README.md": "Notes"})

    assert summarize(shop.workspace.backtest("shop", source)) == EXPECTED


def test_snapshot_with_several_files_serves_linked_pages(shop, tmp_path):
    shop.write_agent_config(next="a.next")
    first_page = render_listing("a", next="/list/2")
    files = {"1/index.html": first_page, "2/index.html": first_page}
    files |= {"1/list/2.html": render_listing("b"), "2/list/2.html": render_listing("c")}

    events = shop.workspace.backtest("shop", write_snapshots(tmp_path / "source", files))

    assert summarize(events) == [("new", "c"), ("removed", "b")]


def test_backtest_of_a_plan_keeps_its_tables_and_writes_no_external_database(shop, snapshots, site, tmp_path):
    steps = {
        "listed": {"retrieve": site.url("/"), "wrapper": {"records": "li", "fields": LISTING["fields"]}},
        "stored": {"db_retrieve": "items"},
        "new": {"set_difference": "$listed", "minus": "$stored", "key": "id"},
        "save": {"db_insert": "$new", "table": "items"},
        "export": {"db_export": "$new", "table": "items", "file": "external.db"},
        "tell": {"notify": "$new", "to": site.url("/hook")},
    }
    (tmp_path / "plan.yaml").write_text(json.dumps({"steps": steps}))
    shop.path.write_text("plan: ../plan.yaml\n")

    events = shop.workspace.backtest("shop", snapshots)

    assert [event.record["id"] for event in events] == ["a", "b", "c"]
    assert (site.get_requests(), (tmp_path / "external.db").exists()) == ([], False)


@requires_git
def test_git_history_is_read_under_its_own_dates(shop, tmp_path):
    repository = tmp_path / "scraper"
    commit_files(repository, {"README.md": "A scraper", "scrape.py": ""}, "2019-12-31")
    for date, prices in zip(DATES, PRICES, strict=True):
        commit_files(repository, {"data/my page.html": render_listing(prices)}, date)

    events = shop.workspace.backtest("shop", repository)
    assert (summarize(events), events[0].at) == (EXPECTED, "2020-01-02T00:00:00Z")

    commit_files(repository, {"other.json": "[]"}, "2020-01-04")
    with pytest.raises(InputError, match="--page"):
        shop.workspace.backtest("shop", repository)
    assert summarize(shop.workspace.backtest("shop", repository, page="data/my page.html")) == EXPECTED

    run_git(repository, "mv", "data/my page.html", "page.html")
    commit_files(repository, {}, "2020-01-05")
    assert summarize(shop.workspace.backtest("shop", repository / "page.html")) == EXPECTED


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "no stored pages"), (["missing"], "no such file"), (["agents"], "no snapshot here")],
)
def test_backtest_without_snapshots_is_an_input_error(shop, tmp_path, arguments, message):
    result = run_cli("backtest", "shop", *arguments, cwd=tmp_path)
    assert (result.status, message in result.err) == (2, True), result.err


def test_backtest_fails_if_every_check_fails(shop, snapshots, tmp_path):
    shop.write_agent_config(records="li.typo")
    result = run_cli("backtest", "shop", snapshots, cwd=tmp_path)
    assert (result.status, "2020-01-01.html: no records found" in result.err) == (1, True)


@pytest.mark.parametrize("backend", ["sqlite", "postgres"])
def test_backfill_stores_history_that_the_next_check_continues(
    request, shop, snapshots, other_site, tmp_path, backend
):
    db = request.getfixturevalue("postgres_url") if backend == "postgres" else None
    with Workspace(tmp_path, db, clock=shop.workspace.clock) as workspace:
        assert summarize(workspace.backfill("shop", snapshots)) == EXPECTED
        assert workspace.backfill("shop", snapshots) == []

        assert summarize(workspace.events("shop")) == EXPECTED
        assert [version.at for version in workspace.versions("shop")] == [
            datetime.fromisoformat(f"{date}T00:00Z").timestamp() for date in DATES
        ]
        shop.site.set_response("/", render_listing({"a": 8, "c": 9}))
        assert summarize(workspace.run("shop")) == [("changed", "c")]
        assert [summarize(call.json["events"]) for call in other_site.get_requests()] == [[("changed", "c")]]
        assert (workspace.store.events.get_unread_counts(), verify(workspace.store)) == ({"shop": 1}, [])


def test_backfill_of_older_snapshots_needs_replace(checked_shop, snapshots, tmp_path):
    stored_events = checked_shop.workspace.events()

    result = run_cli("backfill", "shop", snapshots, cwd=tmp_path)
    assert (result.status, "--replace" in result.err) == (2, True)
    assert checked_shop.workspace.events() == stored_events

    assert run_cli("backfill", "shop", snapshots, "--replace", cwd=tmp_path).status == 0
    assert [event.at[:4] for event in checked_shop.workspace.events()] == ["2020"] * 3


def test_backfill_matches_the_expected_steps_of_a_real_listing(watch):
    source = get_corpus_directory("listing-calfire")
    expected = json.loads((source / "expected.json").read_text(encoding="utf-8"))
    fields = expected["fields"] | {"id": expected["key"]}
    watch.write_agent_config({"records": expected["records"], "key": "id", "fields": fields})

    events = watch.workspace.backfill("shop", source)

    assert {(datetime.fromisoformat(event.at), event.event, event.key) for event in events} == {
        (datetime.fromisoformat(step["date"]), kind, key)
        for step in expected["steps"]
        for kind, name in (("new", "added_keys"), ("changed", "changed_keys"), ("removed", "removed_keys"))
        for key in step.get(name, ())
    }
    assert len(events) == 9 + 13 + 10


def test_csv_export_has_every_past_value_and_no_formula(shop, tmp_path):
    for prices in [*PRICES, {"a": 8, "c": 10, "=1+1": 10}]:
        shop.run_check(render_listing(prices))

    rows = list(csv.DictReader(io.StringIO(run_cli("export", "shop", "--format", "csv", cwd=tmp_path).out)))

    assert [(row["event"], row["key"], float(row["record.price"])) for row in rows] == [
        ("baseline", "a", 10),
        ("baseline", "b", 10),
        ("changed", "a", 8),
        ("new", "c", 10),
        ("removed", "b", 10),
        ("new", "'=1+1", 10),
    ]
    assert rows[0]["at"] == rows[1]["at"] < rows[2]["at"]


@pytest.mark.parametrize("name", ["shop.warc", "shop.warc.gz"])
def test_warc_export_has_every_version(checked_shop, site, tmp_path, name):
    assert checked_shop.workspace.export("shop", tmp_path / name, format="warc") == 3

    with (tmp_path / name).open("rb") as file:
        pages = [
            (
                record.rec_headers["WARC-Target-URI"],
                record.rec_headers["WARC-Date"],
                record.content_stream().read(),
            )
            for record in ArchiveIterator(file, check_digests="raise")
            if record.rec_type == "response"
        ]
    assert [(url, body) for url, _, body in pages] == [
        (site.url("/"), render_listing(prices).encode()) for prices in PRICES
    ]
    assert pages[1][1] == checked_shop.workspace.events()[0].at


@requires_git
def test_git_export_has_a_commit_of_readable_text_for_each_check(checked_shop, tmp_path):
    assert run_cli("export", "shop", "--format", "git", cwd=tmp_path).status == 0

    repository = tmp_path / "shop-history"
    times = [int(version.at) for version in checked_shop.workspace.versions("shop")]
    subjects = ["baseline", "1 changed", "1 new, 1 removed"]
    assert run_git(repository, "log", "--reverse", "--format=%at %s").splitlines() == [
        f"{time} shop: {subject}" for time, subject in zip(times, subjects, strict=True)
    ]
    assert [path.read_text() for path in repository.glob("*/index.txt")] == ["Item a 8\nItem c 10\n"]
    assert run_cli("export", "shop", "--format", "git", cwd=tmp_path).status == 2


@pytest.mark.parametrize("format", ["git", "warc", "csv"])
def test_export_without_history_is_an_input_error(shop, tmp_path, format):
    result = run_cli("export", "shop", "--format", format, "-o", "output", cwd=tmp_path)
    assert (result.status, (tmp_path / "output").exists()) == (2, False)
