"""A service on a loopback port, in the test's event loop, with an adjustable clock."""

import asyncio
import inspect
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass

import aiohttp

from theseus.clock import Clock
from theseus.service import Service
from theseus.web.server import create_listener, get_local_url, run_server
from theseus.workspace.facade import AsyncWorkspace

TOKEN = "planted-access-token"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


class AcceleratedClock(Clock):
    """Real time plus `offset`. Sleeps are 20 times shorter, so tests do not wait for background tasks."""

    def __init__(self, offset=0.0):
        self.offset = offset

    def now(self):
        return time.time() + self.offset

    async def sleep(self, seconds):
        await asyncio.sleep(seconds / 20)


async def wait_until(condition):
    """Poll `condition`, which may be async, and return its first true value. Times out after 60 s."""
    async with asyncio.timeout(60):
        while True:
            value = condition()
            if value := await value if inspect.isawaitable(value) else value:
                return value
            await asyncio.sleep(0.01)


def write_agent(root, name, text):
    path = root / "agents" / f"{name}.yaml"
    path.parent.mkdir(parents=True, exist_ok=True)
    # Write atomically, because the service may read the file at any time.
    temporary_path = path.with_name(".writing")
    temporary_path.write_text(text, encoding="utf-8")
    return temporary_path.replace(path)


@dataclass
class ServiceClient:
    service: Service
    url: str
    http: aiohttp.ClientSession
    """A session without credentials or cookies."""

    async def request_api(self, method, path, status=None, **body):
        async with self.http.request(method, path, json=body or None, headers=BEARER) as response:
            assert response.status == status if status else response.ok, await response.text()
            return await (response.json() if response.content_type == "application/json" else response.text())

    async def get(self, path, status=None):
        return await self.request_api("GET", path, status)

    async def post(self, path, status=None, **body):
        return await self.request_api("POST", path, status, **body)

    async def wait_for_runs(self, runs):
        """Wait until the service has completed `runs` runs since it started."""
        await wait_until(lambda: self.service.totals["runs"] >= runs)

    async def run_checks_now(self, *names):
        """Check the agents in `names`, or all agents, and wait until the checks finish."""
        scheduler, agents = self.service.scheduler, self.service.list_agents(names or None)
        scheduler.request_checks(agents)
        await wait_until(lambda: not any(scheduler.is_busy(agent.name) for agent in agents))


@asynccontextmanager
async def start_server(root, clock=None, db=None, public_url=None):
    with create_listener("127.0.0.1", 0) as listener:
        url = str(get_local_url(listener))
        async with (
            AsyncWorkspace(root, db, clock=clock or AcceleratedClock()) as workspace,
            run_server(workspace, listener, TOKEN, public_url) as service,
            aiohttp.ClientSession(url, cookie_jar=aiohttp.DummyCookieJar()) as http,
        ):
            yield ServiceClient(service, url, http)
