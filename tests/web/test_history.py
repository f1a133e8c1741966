"""Backtest, backfill and export through the API."""

import asyncio
import subprocess

from tests.support.serving import BEARER
from tests.web.conftest import render_listing


async def test_backtest_runs_unsaved_text_over_stored_versions(shop):
    saved = await shop.get("/api/agents/offers/file")

    result = await shop.post("/api/agents/offers/backtest")
    edited = await shop.post("/api/agents/offers/backtest", text=saved["text"] + "alert_on: removed\n")

    assert [event["event"] for event in result["events"]] == ["changed", "new", "removed"]
    assert ([event["key"] for event in edited["events"]], edited["snapshots"]) == (["Oak chair"], 4)
    assert await shop.get("/api/agents/offers/file") == saved


async def test_backfill_reads_only_inside_the_workspace(shop, tmp_path, tmp_path_factory):
    outside_directory = tmp_path_factory.mktemp("outside")
    for directory in (tmp_path / "past", tmp_path / ".hidden", outside_directory):
        directory.mkdir(exist_ok=True)
        for day in (1, 2):
            (directory / f"2020-01-0{day}.html").write_text(render_listing({"Lamp": day}))
    (tmp_path / "link").symlink_to(outside_directory)
    (outside_directory / "private.html").write_text(render_listing({"Private": 1}))
    (tmp_path / "past" / "2020-01-03.html").symlink_to(outside_directory / "private.html")

    for source in (
        str(outside_directory),
        f"../{outside_directory.name}",
        "link",
        ".hidden",
        "agents/offers.yaml",
    ):
        for action in ("backtest", "backfill"):
            await shop.post(f"/api/agents/offers/{action}", 400, source=source)
    result = await shop.post("/api/agents/offers/backfill", source="past", replace=True)

    assert [(event["key"], event["at"]) for event in result["events"]] == [("Lamp", "2020-01-02T00:00:00Z")]
    assert len((await shop.get("/api/events"))["events"]) == 1


async def test_history_downloads_in_each_format(shop, tmp_path):
    bodies = {}
    for format in ("csv", "warc", "git"):
        async with shop.http.get(f"/api/agents/offers/export?format={format}", headers=BEARER) as response:
            assert response.status == 200
            bodies[format] = await response.read()

    assert b'"changed","Brass lamp"' in bodies["csv"]
    assert bodies["warc"].startswith(b"\x1f\x8b")
    (tmp_path / "offers.bundle").write_bytes(bodies["git"])
    command = ["git", "clone", "-q", "offers.bundle", "clone"]
    await asyncio.to_thread(subprocess.run, command, cwd=tmp_path, check=True)
    assert "Pine desk" in next(tmp_path.glob("clone/*/offers.txt")).read_text()
    await shop.get("/api/agents/offers/export?format=zip", 400)
