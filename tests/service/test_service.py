"""The service with a real store and local sites: reloading, pausing, isolation and retention."""

import threading

from tests.support.serving import AcceleratedClock, start_server, wait_until, write_agent

EXTRACTOR_SOURCE = """
from urllib.request import ProxyHandler, build_opener

from theseus import extractor


@extractor()
def extract_slowly(text):
    build_opener(ProxyHandler({})).open(GATE).close()
    yield 0, 4


@extractor()
def extract_quickly(text):
    yield 0, 4
"""


def write_extractors(root, gate_url):
    """Write two extractors. `extract_slowly` blocks until `gate_url` responds."""
    (root / "operators").mkdir()
    (root / "operators" / "extractors.py").write_text(
        EXTRACTOR_SOURCE.replace("GATE", repr(gate_url)), encoding="utf-8"
    )


async def test_a_scheduled_check_is_delivered_and_indexed(tmp_path, site):
    write_agent(
        tmp_path, "a", f"url: {site.set_response('/', '<p>one</p>')}\nnotify: {site.set_response('/hook')}"
    )
    async with start_server(tmp_path) as client:
        await client.wait_for_runs(1)
        site.set_response("/", "<p>two</p>")
        client.service.clock.offset += 5400
        (alert,) = await wait_until(lambda: site.get_requests("/hook"))
        assert [event["record"] for event in alert.json["events"]] == [{"text": "two"}]
        await wait_until(lambda: any(tmp_path.glob(".theseus/index/*/*.segment")))


async def test_edits_are_reloaded_and_an_invalid_file_keeps_its_last_valid_version(tmp_path, site):
    site.set_response("*", "<p>text</p>")
    async with start_server(tmp_path) as client:
        registry = client.service.registry
        path = write_agent(tmp_path, "a", f"url: {site.url('/first')}")
        await client.wait_for_runs(1)
        write_agent(tmp_path, "a", f"url: {site.url('/second')}\nevery: soon")
        await wait_until(lambda: registry.entries["a"].error)
        assert (await client.get("/api/summary"))["failing"] == 1
        client.service.clock.offset += 5400
        await client.wait_for_runs(2)

        write_agent(tmp_path, "a", f"url: {site.url('/second')}")
        await wait_until(lambda: client.service.totals["edits"] == 3)
        await client.service.renew_lease()  # Waits for the lock, so the scheduler has the edit.
        client.service.clock.offset += 5400
        await client.wait_for_runs(3)
        assert [request.path for request in site.requests] == ["/first", "/first", "/second"]

        duplicate_path = path.with_suffix(".yml")
        duplicate_path.touch()
        assert "same name" in str(await wait_until(lambda: registry.entries["a"].error))
        duplicate_path.unlink()
        await wait_until(lambda: not registry.entries["a"].error)
        path.unlink()
        await wait_until(lambda: "a" not in client.service.scheduler)


async def test_edits_to_shared_and_referenced_files_are_reloaded(tmp_path, site):
    site.set_response("*", "<p>text</p>")
    write_agent(tmp_path, "a", "urls_file: ../pages.txt\nheaders: {X-Key: '${PLANTED_KEY}'}")
    async with start_server(tmp_path) as client:

        async def get_field(key):
            return (await client.get("/api/agents/a"))[key]

        async def has_value(key, expected):
            return await get_field(key) == expected

        async def reports_missing_secret():
            return "PLANTED_KEY" in (await get_field("problem") or "")

        (tmp_path / "pages.txt").write_text(site.url("/1"), encoding="utf-8")
        await wait_until(reports_missing_secret)
        assert await get_field("state") == "broken"
        (tmp_path / ".env").write_text("PLANTED_KEY=sesame", encoding="utf-8")
        await wait_until(lambda: has_value("state", "ok"))
        (tmp_path / "pages.txt").write_text(f"{site.url('/1')}\n{site.url('/2')}", encoding="utf-8")
        await wait_until(lambda: has_value("urls", 2))
        (tmp_path / "theseus.yaml").write_text("defaults: {every: 5m}", encoding="utf-8")
        await wait_until(lambda: has_value("schedule", "every 5m"))


async def test_pause_persists_across_a_restart_and_resuming_catches_up(tmp_path, site):
    for name in ("paused", "other"):
        write_agent(tmp_path, name, f"url: {site.set_response(f'/{name}', '<p>text</p>')}")
    async with start_server(tmp_path) as client:
        await client.wait_for_runs(2)
        await client.post("/api/agents/paused/pause")
    async with start_server(tmp_path, AcceleratedClock(86400)) as client:
        await client.wait_for_runs(1)
        assert (len(site.get_requests("/paused")), len(site.get_requests("/other"))) == (1, 2)
        assert (await client.get("/api/agents/paused"))["next_check"] is None
        await client.post("/api/actions", action="resume", names=["paused"])
        await client.wait_for_runs(2)
        assert len(site.get_requests("/paused")) == 2


async def test_a_hung_site_and_a_slow_extractor_delay_no_other_agent(tmp_path, site, other_site):
    hung_url = other_site.set_handler("/", lambda request: other_site.stopped.wait() and "late")
    gate = threading.Event()
    site.set_response("*", "<p>text</p>")
    site.set_handler("/gate", lambda request: gate.wait() and "open")
    write_extractors(tmp_path, site.url("/gate"))
    write_agent(tmp_path, "hung", f"url: {hung_url}\nretries: 0")
    for index in range(12):
        write_agent(tmp_path, f"slow-{index}", f"url: {site.url(f'/slow-{index}')}\nextract: extract_slowly")
    write_agent(tmp_path, "quick", f"url: {site.url('/quick')}\nevery: 1m")
    async with start_server(tmp_path) as client:
        try:
            await wait_until(lambda: site.get_requests("/gate") and other_site.requests)
            for run_count in (1, 2, 3):
                await client.wait_for_runs(run_count)
                site.set_response("/quick", f"<p>edit {run_count}</p>")
                client.service.clock.offset += 91
            assert len(await client.service.workspace.events("quick")) >= 2
            assert len(client.service.scheduler.running_names - {"quick"}) == 13
        finally:
            gate.set()
            other_site.close()


async def test_slow_extractor_does_not_block_another_extractor(tmp_path, site):
    site.set_response("*", "<p>text</p>")
    site.set_handler("/gate", lambda request: site.stopped.wait() and "open")
    write_extractors(tmp_path, site.url("/gate"))
    for index in range(6):
        write_agent(tmp_path, f"slow-{index}", f"url: {site.url(f'/slow-{index}')}\nextract: extract_slowly")
    async with start_server(tmp_path) as client:
        await wait_until(lambda: len(site.get_requests("/gate")) >= 1)
        write_agent(tmp_path, "quick", f"url: {site.url('/quick')}\nextract: extract_quickly")
        await client.wait_for_runs(1)
        assert len(await client.service.workspace.records("quick")) == 1
        site.close()


async def test_old_history_is_pruned(tmp_path, site):
    write_agent(tmp_path, "a", f"url: {site.set_response('/', '<p>one</p>')}\nkeep: 7d")
    async with start_server(tmp_path) as client:
        await client.wait_for_runs(1)
        site.set_response("/", "<p>two</p>")
        await client.run_checks_now()
        assert len(await client.service.workspace.events()) == 1
    async with start_server(tmp_path, AcceleratedClock(8 * 86400)) as client:
        await wait_until(lambda: not client.service.workspace.reader.events())
        assert await client.service.workspace.records("a") == [{"text": "two"}]


async def test_healthz_fails_while_scheduling_stalls(tmp_path, monkeypatch):
    async with start_server(tmp_path) as client:

        async def has_health_status(status):
            async with client.http.get("/healthz") as response:
                return response.status == status

        assert await has_health_status(200)
        with monkeypatch.context() as patch:
            patch.setattr(client.service.scheduler, "start_due_agents", lambda **_: 1 / 0)
            client.service.clock.offset += 60
            assert "stalled" in (await client.get("/healthz", 503))["error"]
        await wait_until(lambda: has_health_status(200))


async def test_paused_agent_stays_paused_after_its_file_is_renamed(tmp_path, site):
    for name in ("paused", "other"):
        write_agent(tmp_path, name, f"url: {site.set_response(f'/{name}', '<p>text</p>')}")
    async with start_server(tmp_path) as client:
        await client.wait_for_runs(2)
        await client.post("/api/agents/paused/pause")
    path = next(tmp_path.rglob("paused.yaml"))
    path.rename(path.with_stem("renamed"))
    async with start_server(tmp_path, AcceleratedClock(86400)) as client:
        await client.wait_for_runs(1)
        assert (await client.get("/api/agents/renamed"))["state"] == "paused"
        assert len(site.get_requests("/paused")) == 1
