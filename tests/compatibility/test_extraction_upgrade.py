"""An upgrade raises no event because more of a page is observed, and misses none that happened meanwhile."""

import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.compatibility.extraction_scenarios import EXTRACTION_SCENARIOS
from tests.compatibility.pages import reserialize_page
from tests.compatibility.proxy_server import ProxyServer
from theseus import Workspace

NAMES_AND_STORAGE = [
    (name, has_versions)
    for name, scenario in EXTRACTION_SCENARIOS.items()
    for has_versions in (True, False)
    if has_versions or not scenario.needs_stored_page
]


@pytest.fixture
def server(monkeypatch):
    with ProxyServer() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def workspace(tmp_path, server, has_versions):
    with tarfile.open(Path(__file__).with_name("fixtures") / "0b335a3-extraction.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    if not has_versions:
        with closing(sqlite3.connect(tmp_path / ".theseus" / "store.db")) as connection, connection:
            connection.execute("DELETE FROM theseus_versions")
    with Workspace(tmp_path) as workspace:
        yield workspace


def run_check(workspace, server, name, pages):
    server.pages = pages
    [outcome] = workspace.check(name).outcomes
    assert (outcome.failures, outcome.run.baselines) == ({}, 0)
    return [(event.event, event.key) for event in outcome.events]


@pytest.mark.parametrize(("name", "has_versions"), NAMES_AND_STORAGE)
def test_unchanged_content_raises_no_event(workspace, server, name):
    scenario = EXTRACTION_SCENARIOS[name]
    pages = {path: reserialize_page(page) for path, page in scenario.history[-1].items()}

    assert run_check(workspace, server, name, pages) == []
    if scenario.subtle_pages:
        assert run_check(workspace, server, name, scenario.subtle_pages) == scenario.subtle_events


@pytest.mark.parametrize(("name", "has_versions"), NAMES_AND_STORAGE)
def test_change_during_the_upgrade_is_reported_once(workspace, server, name):
    scenario = EXTRACTION_SCENARIOS[name]

    assert run_check(workspace, server, name, scenario.edited_pages) == scenario.edit_events
    assert run_check(workspace, server, name, scenario.edited_pages) == []


@pytest.mark.parametrize("has_versions", [True])
@pytest.mark.parametrize("name", [name for name, item in EXTRACTION_SCENARIOS.items() if item.subtle_pages])
def test_change_that_the_release_could_not_see_is_reported(workspace, server, name):
    scenario = EXTRACTION_SCENARIOS[name]

    assert run_check(workspace, server, name, scenario.subtle_pages) == scenario.subtle_events
