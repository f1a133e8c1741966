"""A workspace written by commit 0b335a3 keeps working: no false event, and no lost change or state."""

import json
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tests.compatibility.pages import reserialize_page
from tests.compatibility.proxy_server import SECRET_TOKEN, ProxyServer
from tests.compatibility.scenarios import SCENARIOS, SHARED_FILES, WORKSPACE_NAME
from tests.compatibility.snapshot import read_matches, read_snapshot
from tests.support.clock import FakeClock
from theseus import Workspace
from theseus.store import verify

FIXTURE_DIRECTORY = Path(__file__).with_name("fixtures")


@pytest.fixture
def server(monkeypatch):
    with ProxyServer() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def root(request, tmp_path, monkeypatch):
    """The directory of a restored fixture workspace. `THESEUS_DB` names its store on PostgreSQL."""
    with tarfile.open(FIXTURE_DIRECTORY / f"0b335a3-{request.param}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    if request.param == "postgres":
        database_url = request.getfixturevalue("postgres_url")
        import psycopg

        with psycopg.connect(database_url) as connection:
            connection.execute((tmp_path / "dump.sql").read_text(encoding="utf-8"))
        monkeypatch.setenv("THESEUS_DB", database_url)
        monkeypatch.setenv("THESEUS_WORKSPACE", WORKSPACE_NAME)
    return tmp_path


@pytest.fixture
def workspace(root, server):
    with Workspace(root) as workspace:
        yield workspace


@pytest.fixture
def release_snapshot(root):
    """What the release read from the fixture workspace."""
    return json.loads((root / "snapshot.json").read_text(encoding="utf-8"))


def summarize_event(event):
    """Return `event` in the form that `Scenario` uses. A text is reduced to the lines that differ."""
    if event.event != "changed":
        return event.event, event.key
    differences = {}
    for name in event.previous.keys() | event.record.keys():
        old, new = event.previous.get(name), event.record.get(name)
        if old != new:
            differences[name] = (
                (subtract_lines(old, new), subtract_lines(new, old)) if name == "text" else (old, new)
            )
    return event.event, event.key, differences


def subtract_lines(text, other_text):
    return [line for line in text.splitlines() if line not in other_text.splitlines()]


def assert_check(workspace, name, expected_events, *, is_failing=False):
    """Check the agent `name`, assert that it reports exactly `expected_events`, and return its run."""
    report = workspace.check(name)
    assert report.errors == []
    [outcome] = report.outcomes
    assert bool(outcome.failures) == is_failing, outcome.failures
    assert outcome.run.baselines == 0, outcome.run.notes
    assert sorted(map(summarize_event, report.events)) == sorted(expected_events)
    return outcome.run


def get_webhook_payloads(server, path):
    return [call.payload for call in server.webhook_calls if call.path == path]


def test_fixture_matches_the_scenarios(root):
    agent_files = {f"agents/{name}.yaml": f"{scenario.config}\n" for name, scenario in SCENARIOS.items()}
    for name, text in (SHARED_FILES | agent_files).items():
        assert (root / name).read_text(encoding="utf-8") == text, "Run generate_fixture.py."


def test_stored_history_is_intact(root, server, release_snapshot):
    # At the present time, every agent would be overdue.
    clock = FakeClock(max(agent["last_run_started"] for agent in release_snapshot["agents"].values()))
    with Workspace(root, clock=clock) as workspace:
        snapshot = read_snapshot(workspace)
        assert verify(workspace.store) == []

    assert snapshot["agents"] == release_snapshot["agents"]
    assert snapshot["matches"] == release_snapshot["matches"]


@pytest.mark.parametrize("name", SCENARIOS)
@pytest.mark.parametrize("is_reserialized", [False, True], ids=["same-bytes", "same-content"])
def test_unchanged_site_reports_only_pending_events(
    workspace, server, release_snapshot, name, is_reserialized
):
    scenario = SCENARIOS[name]
    server.pages = scenario.history[-1]
    if is_reserialized:
        server.pages = {path: reserialize_page(page) for path, page in server.pages.items()}

    assert_check(workspace, name, scenario.pending_events, is_failing=scenario.is_failing)
    assert_check(workspace, name, [], is_failing=scenario.is_failing)

    if not scenario.pending_events:
        stored = release_snapshot["agents"][name]
        assert workspace.events(name, everything=True) == stored["all_events"]
        for key, everything in (("records", False), ("all_records", True)):
            records = workspace.records(name, everything=everything)
            # More fields may be observed now.
            assert [old | new for old, new in zip(stored[key], records, strict=True)] == records
            assert [new | old for old, new in zip(stored[key], records, strict=True)] == records
    if not scenario.pending_events and scenario.is_edit_visible_later:
        # The state that these checks wrote must still detect a later change.
        server.pages = scenario.history[-1] | scenario.edited_pages
        assert_check(workspace, name, scenario.edit_events)


@pytest.mark.parametrize("name", SCENARIOS)
def test_change_during_the_upgrade_is_reported_once(workspace, server, name):
    scenario = SCENARIOS[name]
    server.pages = scenario.history[-1] | scenario.edited_pages

    assert_check(workspace, name, scenario.edit_events)
    assert_check(workspace, name, [])


@pytest.mark.parametrize(
    ("name", "page_count"),
    [("listing", 1), ("text", 1), ("feed", 1), ("chain", 3), ("secret", 2), ("xlog", 1), ("plan-wrapper", 1)],
)
def test_pages_are_fetched_in_full_only_once(workspace, server, name, page_count):
    server.pages = SCENARIOS[name].history[-1]

    for _ in range(2):
        assert_check(workspace, name, [])

    statuses = [request.status for request in server.requests if request.path != "/robots.txt"]
    assert statuses == [200] * page_count + [304] * page_count


@pytest.mark.parametrize("name", ["listing", "text", "feed", "chain", "details", "crawl", "plan-chain"])
def test_identical_pages_are_parsed_only_once(workspace, server, name):
    server.sends_etags = False
    server.pages = SCENARIOS[name].history[-1]
    assert assert_check(workspace, name, []).figures["parsed"] > 0
    assert assert_check(workspace, name, []).figures.get("parsed", 0) == 0

    server.pages = server.pages | SCENARIOS[name].edited_pages
    assert assert_check(workspace, name, SCENARIOS[name].edit_events).figures["parsed"] > 0


def test_details_of_unchanged_records_are_not_fetched(workspace, server):
    scenario = SCENARIOS["details"]
    server.pages = scenario.history[-1] | scenario.edited_pages

    assert_check(workspace, "details", scenario.edit_events)

    assert {request.path for request in server.requests} - {"/robots.txt"} == {"/", "/item/2", "/item/3"}


def test_login_session_is_reused(workspace, server):
    server.pages = SCENARIOS["login"].history[-1]

    assert_check(workspace, "login", [])

    assert [request.path for request in server.requests] == ["/members"]


def test_extraction_reuses_stored_results(workspace, server):
    scenario = SCENARIOS["extractor"]
    server.pages = scenario.edited_pages

    reuse = assert_check(workspace, "extractor", scenario.edit_events).figures["reuse"]

    assert reuse["reused"] > reuse["characters"] / 2


def test_secret_stays_masked(workspace, server):
    scenario = SCENARIOS["secret"]
    server.pages = scenario.history[-1] | scenario.edited_pages

    assert_check(workspace, "secret", scenario.edit_events)

    assert [record["id"] for record in workspace.records("secret")] == ["${API_TOKEN}", "2"]
    assert SECRET_TOKEN not in json.dumps([read_snapshot(workspace), server.webhook_calls])


def test_plan_tables_keep_their_rows(workspace, server):
    server.pages = SCENARIOS["plan-tables"].edited_pages

    assert_check(workspace, "plan-tables", [])

    [payload] = get_webhook_payloads(server, "/events")
    assert [event["record"] for event in payload["events"]] == [{"id": "3"}]


def test_pending_alerts_are_delivered_once_with_their_idempotency_keys(workspace, server, release_snapshot):
    server.pages = SCENARIOS["listing"].history[-1]

    for _ in range(2):
        assert_check(workspace, "listing", [])

    calls = {call.path: call for call in server.webhook_calls}
    retried_paths = ["/unavailable/action", "/unavailable/events", "/unavailable/message"]
    assert sorted(call.path for call in server.webhook_calls) == ["/digest", *retried_paths]
    for path in retried_paths:
        assert calls[path].idempotency_key == release_snapshot["idempotency_keys"][path]
    assert calls["/digest"].payload == {"events": release_snapshot["agents"]["digest"]["events"]}
    assert calls["/unavailable/events"].payload == {
        "events": release_snapshot["agents"]["undelivered"]["events"]
    }
    assert calls["/unavailable/action"].payload == {"item": "1"}
    assert [event["record"] for event in calls["/unavailable/message"].payload["events"]] == [{"id": "1"}]
    assert [status.name for status in workspace.status() if status.undelivered] == ["rejected"]


def test_rejected_alerts_can_be_retried(root, server, release_snapshot):
    command = [sys.executable, "-m", "theseus", "notify", "--retry", root / "agents" / "rejected.yaml"]
    process = subprocess.run(command, capture_output=True, encoding="utf-8")

    assert process.returncode == 0, process.stderr
    expected_events = release_snapshot["agents"]["rejected"]["events"]
    assert get_webhook_payloads(server, "/rejecting") == [{"events": expected_events}]


def test_event_ids_keep_increasing(workspace, server):
    last_id = max(event.id for event in workspace.events(everything=True))
    server.pages = SCENARIOS["text"].edited_pages

    events = workspace.run("text")

    assert len(events) == 1
    assert workspace.events(after=last_id) == events


def test_index_takes_in_new_versions(workspace, server, root):
    # Matches in a file come from the index alone, so this fails if the index is discarded and rebuilt.
    (root / "documents" / "policy.txt").unlink()
    server.pages = SCENARIOS["text"].edited_pages
    assert_check(workspace, "text", SCENARIOS["text"].edit_events)

    matches = read_matches(workspace)

    assert [
        (values, gone_by is None) for source, _, values, _, _, gone_by in matches if source == "text"
    ] == [
        (["60"], False),
        (["30"], False),
        (["14"], True),
    ]
    assert [match[1:3] for match in matches if match[0] == "documents"] == [["policy.txt", ["90"]]]
