"""Every interface reports the same agent state, through one query layer."""

import ast
import asyncio
import re
import time

import pytest
from aiohttp.test_utils import TestClient, TestServer
from sqlalchemy import Engine, event

from tests.support.cli import run_cli
from tests.support.clock import FakeClock
from tests.support.dependencies import ROOT
from tests.support.serving import BEARER, TOKEN, start_server, write_agent
from theseus import AsyncWorkspace, Workspace
from theseus.service import Service
from theseus.service.scheduler import AgentScheduler
from theseus.web.app import create_app

EXPECTED_STATES = {
    "deleted": "deleted",
    "failing": "failing",
    "invalid": "broken",
    "new": "new",
    "ok": "ok",
    "overdue": "overdue",
    "paused-by-api": "paused",
    "paused-in-file": "paused",
    "unscheduled": "ok",
}
STORE_ACCESSORS = {"store", "get_existing_store", "writer"}


@pytest.fixture
def stopped_scheduler(monkeypatch):
    """Keep the service from checking agents, which would change their states."""
    monkeypatch.setattr(AgentScheduler, "start_due_agents", lambda self, **options: None)


async def create_agents_in_every_state(root, site):
    """Write the agents in EXPECTED_STATES, and check all except `new` at a time one day ago."""
    url, missing_url = site.set_response("/", "<p>text</p>"), site.url("/missing")
    paths = {
        name: write_agent(root, name, text)
        for name, text in {
            "deleted": f"url: {url}",
            "failing": f"url: {missing_url}\nevery: 1h",
            "invalid": f"url: {url}",
            "ok": f"url: {url}\nevery: 1w",
            "overdue": f"url: {url}\nevery: 1h",
            "paused-by-api": f"url: {url}\nevery: 1h",
            "paused-in-file": f"url: {missing_url}\npaused: true",
            "unscheduled": f"url: {url}",
        }.items()
    }
    clock = FakeClock()
    clock.time = time.time() - 86400
    async with AsyncWorkspace(root, clock=clock) as workspace:
        await workspace.check(*paths)
    paths["deleted"].unlink()
    write_agent(root, "invalid", "ulr: https://example.org")
    write_agent(root, "new", f"url: {url}")


async def test_command_python_api_and_dashboard_report_the_same_state(tmp_path, site, stopped_scheduler):
    await create_agents_in_every_state(tmp_path, site)
    names = list(EXPECTED_STATES)
    async with start_server(tmp_path) as client:
        await client.post("/api/agents/paused-by-api/pause")

        result = await asyncio.to_thread(run_cli, "status", "--json", *names, cwd=tmp_path)
        assert {agent["agent"]: agent["state"] for agent in result.json} == EXPECTED_STATES
        with Workspace(tmp_path) as workspace:
            assert {agent.name: agent.state for agent in workspace.status(*names)} == EXPECTED_STATES
        assert {name: (await client.get(f"/api/agents/{name}"))["state"] for name in names} == EXPECTED_STATES

        states_with_files = {name: state for name, state in EXPECTED_STATES.items() if state != "deleted"}
        agents = (await client.get("/api/agents"))["agents"]
        assert {agent["name"]: agent["state"] for agent in agents} == states_with_files
        sidebar = re.findall(r'class="dot (\w+)"[^>]*></span><a [^>]*>([\w-]+)<', await client.get("/"))
        assert {name: state for state, name in sidebar} == states_with_files
        assert 'class="badge overdue">Overdue<' in await client.get("/agents")
        for name in ("deleted", "failing", "invalid", "overdue", "paused-by-api"):
            assert f'class="badge {EXPECTED_STATES[name]}"' in await client.get(f"/agents/{name}")

        for agent_filter, expected_names in {
            "failing": ["failing", "invalid"],
            "overdue": ["overdue"],
            "paused": ["paused-by-api", "paused-in-file"],
        }.items():
            agents = (await client.get(f"/api/agents?only={agent_filter}"))["agents"]
            assert [agent["name"] for agent in agents] == expected_names
        assert (await client.get("/api/summary"))["failing"] == 2


async def test_query_count_does_not_grow_with_the_number_of_agents(tmp_path, site):
    url = site.set_response("/", "<p>text</p>")

    async def count_queries(agent_count):
        root = tmp_path / str(agent_count)
        for index in range(agent_count):
            write_agent(root, f"agent-{index}", f"url: {url}\nevery: 1h")
        async with AsyncWorkspace(root) as workspace:
            await workspace.check()
            service = Service(workspace, "test")
            service.registry.scan_files()
            # The service is not running, so every statement belongs to a request.
            statements = []

            def record_statement(connection, cursor, statement, *arguments):
                statements.append(statement)

            async with TestClient(TestServer(create_app(service, TOKEN)), headers=BEARER) as client:
                event.listen(Engine, "before_cursor_execute", record_statement)
                try:
                    for path in ("/", "/agents", "/agents?only=overdue", "/api/agents", "/metrics"):
                        assert (await client.get(path)).status == 200
                finally:
                    event.remove(Engine, "before_cursor_execute", record_statement)
        return len(statements)

    assert await count_queries(2) == await count_queries(20) > 0


@pytest.mark.parametrize("package", ["cli", "web"])
def test_interfaces_do_not_use_the_store_directly(package):
    violations = []
    for path in (ROOT / "theseus" / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            imports_store = isinstance(node, ast.ImportFrom) and node.module.startswith("theseus.store")
            if imports_store or (isinstance(node, ast.Attribute) and node.attr in STORE_ACCESSORS):
                violations.append(f"{path.name}:{node.lineno}")
    assert violations == []
