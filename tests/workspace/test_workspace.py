"""The Python API of Workspace and AsyncWorkspace, including runs of several agents."""

import asyncio
import threading

import pytest

from tests.support.agent_harness import render_listing
from theseus import AsyncWorkspace, InputError, Workspace

RECORDS_CONFIG = "records: li\nkey: id\nfields: {id: '::attr(data-id)'}\nretries: 0\n"


def write_agent(directory, name, url, config_text=RECORDS_CONFIG):
    directory.mkdir(exist_ok=True)
    (directory / f"{name}.yaml").write_text(f"url: {url}\n{config_text}")


def test_run_returns_events_as_mappings_and_records_as_dicts(tmp_path, site):
    write_agent(tmp_path, "shop", site.set_response("/", render_listing("a")))
    with Workspace(tmp_path) as workspace:
        assert workspace.records("shop") == []
        assert not (tmp_path / ".theseus").exists()
        assert workspace.run("shop") == []
        site.set_response("/", render_listing("ab"))
        (event,) = workspace.run(tmp_path / "shop.yaml")
    assert list(event) == ["id", "agent", "event", "key", "url", "record", "previous", "at"]
    assert (event["event"], event.record) == ("new", {"id": "b"})
    with Workspace(tmp_path) as workspace:
        assert workspace.records("shop") == [{"id": "a"}, {"id": "b"}]
        assert workspace.events() == workspace.events("shop", key="b", limit=1) == [event]
        with pytest.raises(InputError, match='Did you mean "shop"'):
            workspace.records("shpo")


def test_events_after_cursor_skips_no_events(tmp_path, site):
    write_agent(tmp_path, "shop", site.set_response("/", render_listing("a")))
    with Workspace(tmp_path) as workspace:
        workspace.run()
        site.set_response("/", render_listing("abcde"))
        events = workspace.run()
        assert workspace.events(after=events[0].id, limit=2) == events[1:3]
        assert workspace.events(limit=2) == events[2:]


async def test_async_workspace_matches_sync_workspace(tmp_path, site):
    write_agent(tmp_path / "agents", "shop", site.set_response("/", render_listing("a")))
    async with AsyncWorkspace(tmp_path) as workspace:
        await workspace.run()
        site.set_response("/", render_listing("b"))
        events = await workspace.run("shop")
        assert [event.event for event in events] == ["new", "removed"]
        assert await workspace.events("shop") == events
        assert await workspace.records("shop") == [{"id": "b"}]
        assert [status.state for status in await workspace.status()] == ["ok"]


def test_close_leaks_no_threads(tmp_path, site):
    write_agent(tmp_path, "shop", site.set_response("/", render_listing("a")))
    with Workspace(tmp_path) as workspace:
        workspace.run()
    assert [thread.name for thread in threading.enumerate() if thread.name.startswith("theseus")] == []


def test_invalid_or_failing_agent_does_not_block_other_agents(tmp_path, site):
    write_agent(tmp_path, "bad", site.url("/"), "recods: li")
    write_agent(tmp_path, "failing", site.url("/absent"))
    write_agent(tmp_path, "good", site.set_response("/", render_listing("a")))
    write_agent(tmp_path, "paused", site.url("/"), "paused: true")
    with Workspace(tmp_path) as workspace:
        with pytest.raises(InputError, match=r"bad\.yaml:2"):
            workspace.run()
        assert site.requests == []
        report = workspace.check()
        assert ([run.failed for run in report.runs], report.exit_status) == ([1, 0], 2)
        assert [status.state for status in workspace.status()] == ["broken", "failing", "ok", "paused"]
        assert workspace.check("paused").runs[0].records == 1


def test_agents_with_same_url_share_one_request_and_store_separate_records(tmp_path, site):
    write_agent(tmp_path, "ids", site.set_response("/", render_listing("a")))
    write_agent(tmp_path, "names", site.url("/"), "select: .name")
    with Workspace(tmp_path) as workspace:
        workspace.run()
        assert (workspace.records("ids"), workspace.records("names")) == ([{"id": "a"}], [{"text": "Item a"}])
    assert len(site.requests) == 1


def test_workspaces_sharing_database_are_isolated(tmp_path, site):
    for name in "ab":
        write_agent(tmp_path / name, "shop", site.set_response(f"/{name}", render_listing(name)))
    for name in "abab":
        with Workspace(tmp_path / name, db=tmp_path / "shared.db") as workspace:
            assert (workspace.run(), workspace.records("shop")) == ([], [{"id": name}])


async def test_concurrent_runs_report_change_once(tmp_path, site):
    write_agent(tmp_path, "shop", site.set_response("/", render_listing("a")))
    async with AsyncWorkspace(tmp_path) as first_workspace, AsyncWorkspace(tmp_path) as second_workspace:
        await first_workspace.run()
        barrier = threading.Barrier(2, timeout=10)
        site.set_handler("/", lambda request: barrier.wait() * "" + render_listing("ab"))
        events = await asyncio.gather(first_workspace.run(), second_workspace.run())
        assert sorted(map(len, events)) == [0, 1]
        assert len(await first_workspace.events()) == 1


def test_unresponsive_host_does_not_block_other_hosts(watch, site, other_site):
    release_event = threading.Event()
    other_site.set_handler("*", lambda request: release_event.wait(10) * "text")
    site.set_response("*", "text")
    site.set_handler("/299", lambda request: release_event.set() or "text")
    watch.write_agent_config(
        {}, url=None, urls=[server.url(f"/{index}") for server in (other_site, site) for index in range(300)]
    )
    watch.run_check()
    assert (watch.run.checked, watch.run.failed) == (600, 0)


def test_unchanged_page_does_not_update_start_url_state(watch):
    watch.write_agent_config()
    for _ in range(3):
        watch.run_check(render_listing("a"))
    store = watch.workspace.store
    (start_url_states,) = store.get_start_url_states(store.register_agents(["shop"]).values()).values()
    assert [state.run_number for state in start_url_states.values()] == [1]
    assert "parsed" not in watch.run.figures


def test_retry_after_persists_across_restarts(tmp_path, site, clock):
    write_agent(tmp_path, "shop", site.set_response("/", "", status=429, headers={"Retry-After": "600"}))
    for elapsed_seconds, expected_request_count in ((0, 1), (60, 1), (600, 2)):
        clock.advance(elapsed_seconds)
        with Workspace(tmp_path, clock=clock) as workspace:
            workspace.run()
        assert len(site.requests) == expected_request_count


def test_preview_stores_and_sends_nothing(tmp_path, site):
    write_agent(
        tmp_path,
        "shop",
        site.set_response("/", render_listing("ab")),
        RECORDS_CONFIG + f"notify: {site.set_response('/hook')}",
    )
    with Workspace(tmp_path) as workspace:
        assert workspace.preview("shop").found == [{"id": "a"}, {"id": "b"}]
    assert [path.name for path in tmp_path.iterdir()] == ["shop.yaml"]


def test_agent_that_misses_schedule_is_overdue(watch, clock):
    watch.write_agent_config(every="10m")
    watch.run_check(render_listing("a"))
    assert watch.workspace.status("shop")[0].state == "ok"
    clock.advance(3600)
    assert watch.workspace.status("shop")[0].state == "overdue"


def test_failing_event_after_redesign_suggests_working_selectors(watch):
    watch.write_agent_config()
    prices = {name: 100 + index for index, name in enumerate("abcdef")}
    watch.run_check(render_listing(prices))
    redesigned_page = (
        render_listing(prices).replace("<li", '<article class="card"').replace("</li", "</article")
    )
    assert [watch.run_check(redesigned_page), watch.run_check()] == [[], [("failing", "")]]
    watch.write_agent_config(**watch.events[0].record["repair"])
    assert (watch.run_check(), watch.get_stored_ids()) == ([("recovered", "")], list(prices))


def test_secret_echoed_by_page_is_not_stored_and_links_are_followed(watch, site, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret/t0ken")
    site.set_handler("/", lambda request: render_listing("a", next=f"/2?{request.target.partition('?')[2]}"))
    site.set_handler("/2", lambda request: render_listing([request.query["key"]]))
    watch.write_agent_config(url=site.url("/?key=${TOKEN}"), next="a.next")
    assert [watch.run_check(), watch.run_check()] == [[], []]
    assert (watch.run.failed, watch.get_stored_ids()) == (0, ["${TOKEN}", "a"])
    watch.workspace.close()
    assert not any(b"s3cret" in path.read_bytes() for path in (tmp_path / ".theseus").iterdir())


def test_secret_placeholder_in_page_link_is_not_expanded(watch, site, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret-t0ken")
    site.set_response("/2", render_listing("b"))
    watch.write_agent_config(next="a.next", headers={"X-Key": "${TOKEN}"})
    for _ in range(2):
        watch.run_check(render_listing("a", next="/2?leak=${TOKEN}"))
    assert [request.query["leak"] for request in site.get_requests("/2")] == ["${TOKEN}"] * 2
