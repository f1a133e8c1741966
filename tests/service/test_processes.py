"""`theseus serve` in real subprocesses, which receive signals and are killed."""

import asyncio
import os
import re
import signal
import socket
import sys
from contextlib import AsyncExitStack, asynccontextmanager

import aiohttp

from tests.support.cli import run_cli
from tests.support.dependencies import require_extra
from tests.support.postgres import find_free_port
from tests.support.serving import BEARER, TOKEN, AcceleratedClock, start_server, wait_until, write_agent
from tests.support.site import MockSite
from theseus import Workspace
from theseus.store import ShardAssignment

# A short lease makes failover fast.
LAUNCHER_SOURCE = """
from theseus.cli import main
from theseus.service import service

service.LEASE_SECONDS = 2.0
main()
"""
BLOCKING_EXTRACTOR_SOURCE = """
import time
from pathlib import Path

from theseus import extractor


@extractor()
def never_return(text):
    Path(__file__).with_suffix(".started").touch()
    time.sleep(300)
    yield 0, 4
"""


@asynccontextmanager
async def start_server_process(root, *arguments, token=TOKEN):
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-c", LAUNCHER_SOURCE, "serve", root, *map(str, arguments)),
        stdout=asyncio.subprocess.PIPE,
        env=os.environ | {"THESEUS_TOKEN": token},
    )
    try:
        process.url = re.search(r"http://[\d.]+:\d+", (await process.stdout.readline()).decode())[0]
        yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.communicate()


async def get_json(process, path):
    async with aiohttp.request("GET", process.url + path, headers=BEARER, raise_for_status=True) as response:
        return await response.json()


async def test_sigterm_exits_cleanly_and_the_token_is_printed_once(tmp_path):
    outputs = []
    for _ in range(2):
        async with start_server_process(tmp_path, "--port", 0, token="") as process:
            assert process.url.startswith("http://127.0.0.1:")
            process.send_signal(signal.SIGTERM)
            outputs.append((await process.stdout.read()).decode())
            assert await process.wait() == 0
    token = (tmp_path / ".theseus" / "token").read_text(encoding="utf-8").strip()
    assert [token in text for text in outputs] == [True, False]


async def test_sigterm_does_not_wait_for_an_extractor(tmp_path, site):
    (tmp_path / "operators").mkdir()
    (tmp_path / "operators" / "blocking.py").write_text(BLOCKING_EXTRACTOR_SOURCE, encoding="utf-8")
    write_agent(tmp_path, "a", f"url: {site.set_response('/', '<p>text</p>')}\nextract: never_return")
    async with start_server_process(tmp_path, "--port", 0) as process:
        await wait_until(lambda: (tmp_path / "operators" / "blocking.started").exists())
        process.send_signal(signal.SIGTERM)
        await wait_until(lambda: process.returncode is not None)
        assert process.returncode == 0


async def test_after_a_kill_nothing_is_lost_and_no_baseline_is_repeated(tmp_path, site):
    hook = site.set_handler("/hook", lambda request: site.stopped.wait() and "")
    write_agent(tmp_path, "a", f"url: {site.set_response('/', '<p>one</p>')}\nevery: 1s\nnotify: {hook}")
    port = find_free_port()
    async with start_server_process(tmp_path, "--port", port) as process:
        await wait_until(lambda: Workspace(tmp_path).records("a"))
        site.set_response("/", "<p>two</p>")
        (first_attempt,) = await wait_until(lambda: site.get_requests("/hook"))
        process.kill()
    site.set_response("/", "<p>six</p>")
    site.set_response("/hook")
    # Advance the clock past the expiry of the killed process's claim on its batch.
    async with start_server(tmp_path, AcceleratedClock(3600)):
        await wait_until(lambda: len(site.get_requests("/hook")) == 3)
    retried_request, next_request = site.get_requests("/hook")[1:]
    assert retried_request.headers["Idempotency-Key"] == first_attempt.headers["Idempotency-Key"]
    texts = [
        (event["previous"]["text"], event["record"]["text"])
        for request in (retried_request, next_request)
        for event in request.json["events"]
    ]
    assert texts == [("one", "two"), ("two", "six")]


async def test_two_servers_partition_the_agents_and_fail_over(tmp_path, postgres_url):
    ports = [find_free_port(), find_free_port()]
    holders = tuple(f"{socket.gethostname()}:{port}" for port in ports)
    async with AsyncExitStack() as stack:
        # Agents are sharded by host, so create sites until each server has one.
        sites, owners = [], set()
        while len(owners) < 2:
            sites.append(site := stack.enter_context(MockSite()))
            owners.add(ShardAssignment(holders[0], holders).owns_key(f"{site.host}:{site.port}"))
            write_agent(
                tmp_path, f"a{len(sites)}", f"url: {site.set_response('/', '<p>edit 0</p>')}\nevery: 1s"
            )
        first_server, second_server = [
            await stack.enter_async_context(
                start_server_process(tmp_path, "--port", port, "--db", postgres_url)
            )
            for port in ports
        ]

        async def is_work_partitioned():
            agent_lists = [
                (await get_json(server, "/api/agents"))["agents"] for server in (first_server, second_server)
            ]
            names_by_server = [
                {agent["name"] for agent in agents if agent["next_check"]} for agents in agent_lists
            ]
            all_checked = all(agent["records"] for agent in agent_lists[0])
            return (
                all_checked
                and all(names_by_server)
                and not names_by_server[0] & names_by_server[1]
                and len(names_by_server[0] | names_by_server[1]) == len(sites)
            )

        async def list_event_texts():
            return sorted(
                (event["agent"], event["record"]["text"])
                for event in (await get_json(second_server, "/api/events"))["events"]
            )

        async def edit_sites_and_wait(number):
            async def is_edit_reported():
                return sum(text == f"edit {number}" for _, text in await list_event_texts()) >= len(sites)

            for site in sites:
                site.set_response("/", f"<p>edit {number}</p>")
            await wait_until(is_edit_reported)

        await wait_until(is_work_partitioned)
        await edit_sites_and_wait(1)
        first_server.kill()
        await edit_sites_and_wait(2)
        assert await list_event_texts() == sorted(
            (f"a{index + 1}", f"edit {edit_number}") for index in range(len(sites)) for edit_number in (1, 2)
        )


def test_invalid_arguments_print_a_hint_and_create_no_files(tmp_path, site):
    for arguments, expected_hint in (
        (["--port", str(site.port)], "--port"),
        (["--public-url", "watch.example/path"], "without a path"),
    ):
        result = run_cli("serve", *arguments, cwd=tmp_path)
        assert (result.status, expected_hint in result.err) == (2, True), result.err
    assert list(tmp_path.iterdir()) == []


def test_cluster_with_sqlite_is_rejected(tmp_path):
    require_extra("distributed", "cluster")
    result = run_cli("serve", "--port", "0", "--cluster", f"tcp://127.0.0.1:{find_free_port()}", cwd=tmp_path)
    assert (result.status, "PostgreSQL" in result.err) == (2, True), result.err
    assert not list(tmp_path.iterdir())
