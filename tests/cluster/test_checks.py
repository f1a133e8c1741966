"""Checks on a real scheduler, two workers and PostgreSQL, compared with the same checks in one process."""

import asyncio
import json
import os
import threading
from contextlib import ExitStack, closing

import pytest

from tests.support.cli import run_cli
from tests.support.dependencies import require_extra
from tests.support.postgres import PASSWORD, find_free_port
from tests.support.site import MockResponse, MockSite
from theseus.store import Store, verify
from theseus.workspace.facade import AsyncWorkspace

require_extra("distributed", "cluster")

from theseus.cluster import connection, use_cluster  # noqa: E402
from theseus.cluster.batch import StoreReference, check_store_access  # noqa: E402

PAGE_COUNT = 12
SECRET = "planted-header-value"


class Shops:
    """Three hosts whose listings change with `step`. `inject_fault` is called once, partway through a run."""

    def __init__(self, sites):
        self.step, self.inject_fault = 0, None
        self.sites = sites
        self._lock = threading.Lock()
        for site in sites:
            site.set_handler("*", self._serve_page)
        self.urls = [site.url(f"/{number}") for site in sites for number in range(PAGE_COUNT)]

    def _serve_page(self, request):
        number = int(request.path[1:])
        with self._lock:
            if number == PAGE_COUNT - 3 and self.inject_fault:
                inject_fault, self.inject_fault = self.inject_fault, None
                inject_fault()
        if request.headers["X-Key"] != SECRET or (number == 0 and self.step in (1, 2)):
            return MockResponse(status=403)
        return [
            {"id": item, "price": item + self.step * (item == 2)} for item in range(self.step, self.step + 4)
        ]


@pytest.fixture
def shops():
    with ExitStack() as stack:
        yield Shops([stack.enter_context(MockSite()) for _ in range(3)])


def make_workspace(root, shops):
    (root / "agents").mkdir(parents=True)
    (root / ".env").write_text(f"SHOP_KEY={SECRET}\n", encoding="utf-8")
    (root / "theseus.yaml").write_text(
        "defaults: {headers: {X-Key: '${SHOP_KEY}'}, per_host: 1}\n", encoding="utf-8"
    )
    (root / "urls.txt").write_text("\n".join(shops.urls[1:]), encoding="utf-8")
    listing = "records: $[*]\nkey: id\nfields: {id: id, price: price}\n"
    (root / "agents/many.yaml").write_text(f"urls_file: ../urls.txt\n{listing}", encoding="utf-8")
    (root / "agents/one.yaml").write_text(f"url: {shops.urls[0]}\n{listing}", encoding="utf-8")
    return root


def normalize_events(events):
    return sorted(json.dumps({**event, "id": 0, "at": 0}) for event in events)


@pytest.fixture
def compare_runs(tmp_path, shops, cluster, postgres_url):
    """Return a function that checks locally and on the cluster, compares results, and advances `shops`."""
    local_root, cluster_root = (
        make_workspace(tmp_path / "alone", shops),
        make_workspace(tmp_path / "spread", shops),
    )

    def run_step(inject_fault=None):
        expected = run_cli("run", "--json", cwd=local_root)
        shops.inject_fault = inject_fault
        actual = run_cli(
            "run", "--json", "--db", postgres_url, "--cluster", cluster.address, cwd=cluster_root
        )
        assert shops.inject_fault is None
        assert (actual.status, normalize_events(actual.json)) == (
            expected.status,
            normalize_events(expected.json),
        ), actual.err
        with Store(None, local_root) as local_store, Store(postgres_url, cluster_root) as cluster_store:
            stored = [
                normalize_events(event.to_public_dict() for event in store.events.stream())
                for store in (local_store, cluster_store)
            ]
            runs = [store.agents.list_runs("many")[0] for store in (local_store, cluster_store)]
            counts = [
                (run.checked, run.failed, run.records, run.new, run.changed, run.removed) for run in runs
            ]
            assert (stored[0], counts[0], verify(cluster_store)) == (stored[1], counts[1], [])
        assert SECRET not in cluster.log + actual.out + actual.err
        shops.step += 1
        return actual.json, " ".join(runs[1].notes)

    run_step()
    return run_step


def test_events_match_a_single_process_run(compare_runs):
    steps = [compare_runs() for _ in range(3)]
    assert {event["event"] for events, _ in steps for event in events} == {
        *("new", "changed", "removed", "failing", "recovered")
    }
    assert not any("Checked here" in notes for _, notes in steps)


def test_postgresql_restart_loses_and_duplicates_no_event(compare_runs, postgres):
    events, _ = compare_runs(postgres.restart)
    assert len(events) > 2 * PAGE_COUNT


def test_killed_worker_loses_and_duplicates_no_event(compare_runs, cluster):
    # Both workers have a batch, and the first failure of a URL must not count as its second.
    events, notes = compare_runs(lambda: cluster.kill_processes(cluster.workers[0]))
    assert "failing" not in {event["event"] for event in events}
    assert "Checked here" not in notes


def test_killed_scheduler_loses_and_duplicates_no_event(compare_runs, cluster):
    _, notes = compare_runs(lambda: cluster.kill_processes(cluster.scheduler))
    assert "Checked here instead of on the cluster" in notes
    assert "scheduler disconnected" in notes


async def test_per_host_limit_holds_across_workers_and_calls(tmp_path, site, cluster, postgres_url):
    in_flight, concurrency, second_request_arrived = set(), [], threading.Event()

    def serve_page(request):
        in_flight.add(request.path)
        concurrency.append(len(in_flight))
        if len(concurrency) > 1:
            second_request_arrived.set()
        # Long enough for a request that ignores the limit to arrive.
        second_request_arrived.wait(0.3)
        in_flight.remove(request.path)
        return "<p>Open</p>"

    site.set_handler("*", serve_page)
    for name in "abcd":
        limit = "per_host: 1" * (name == "a")
        (tmp_path / f"{name}.yaml").write_text(f"url: {site.url('/' + name)}\n{limit}", encoding="utf-8")
    async with AsyncWorkspace(tmp_path, postgres_url) as workspace, use_cluster(workspace, cluster.address):
        workspace.fetcher.register_limits(workspace.load_agents("a")[0][0].access)
        reports = await asyncio.gather(workspace.check("b", "c"), workspace.check("d"))
    assert [run.baselines for report in reports for run in report.runs] == [1, 1, 1]
    assert concurrency == [1, 1, 1]


async def test_checks_return_to_a_restarted_cluster(tmp_path, site, cluster, postgres_url):
    (tmp_path / "page.yaml").write_text(f"url: {site.set_response('/', 'Open')}\n", encoding="utf-8")

    async def check_ran_locally():
        (run,) = (await workspace.check("page")).runs
        assert (run.checked, run.failed) == (1, 0)
        return any("Checked here" in note for note in run.notes)

    async with AsyncWorkspace(tmp_path, postgres_url) as workspace, use_cluster(workspace, cluster.address):
        cluster.kill_processes(cluster.scheduler)
        assert await check_ran_locally()
        await asyncio.to_thread(cluster.ensure_running)
        async with asyncio.timeout(60):
            while await check_ran_locally():
                pass


OPERATOR_SOURCE = """
import os
from theseus import operator

@operator
def stamp(label: str) -> list[dict]:
    return [{"id": 1, "label": label, "process": os.getpid(), "version": %d}]
"""


def test_workspace_operators_are_sent_to_workers(tmp_path, cluster, postgres_url, monkeypatch):
    monkeypatch.setenv("SHOP_LABEL", "ab")
    for directory in ("agents", "plans", "operators"):
        (tmp_path / directory).mkdir()
    steps = "steps:\n  rows: {stamp: '${SHOP_LABEL}'}\n  changes: {changes: $rows, key: id}\n"
    export = "  saved: {db_export: $rows, table: stamps, file: ../stamps.db}\n"
    for name, plan in {"remote": steps, "local": steps + export}.items():
        (tmp_path / f"plans/{name}.yaml").write_text(plan, encoding="utf-8")
        (tmp_path / f"agents/{name}.yaml").write_text(f"plan: ../plans/{name}.yaml\n", encoding="utf-8")
    for version in (1, 22):
        (tmp_path / "operators/stamps.py").write_text(OPERATOR_SOURCE % version, encoding="utf-8")
        result = run_cli("run", "--db", postgres_url, "--cluster", cluster.address, cwd=tmp_path)
        assert result.status == 0, result.err
        remote, local = (
            run_cli("records", name, "--json", "--db", postgres_url, cwd=tmp_path).json[0]
            for name in ("remote", "local")
        )
        assert (remote["version"], remote["label"]) == (version, "ab")
        assert remote["process"] in [worker.pid for worker in cluster.workers]
    # The plan that exports to a file runs on the client, not in a worker's temporary directory.
    assert (local["process"], (tmp_path / "stamps.db").exists()) == (os.getpid(), True)
    assert "uses files of this machine" in result.out + result.err


def test_invalid_cluster_options_are_rejected_and_change_nothing(
    tmp_path, site, cluster, postgres, postgres_url, monkeypatch
):
    monkeypatch.setattr(connection, "CLUSTER_TIMEOUT", 0.2)
    (tmp_path / "page.yaml").write_text(f"url: {site.set_response('/', 'Open')}\n", encoding="utf-8")
    unused_address = f"127.0.0.1:{find_free_port()}"

    def run_with_options(*options):
        result = run_cli("run", *options, cwd=tmp_path)
        assert "Traceback" not in result.err
        return result.status, result.err

    for options, status, expected_message in [
        (["--cluster", cluster.address], 2, "cannot share a SQLite file"),
        (["--cluster", cluster.address, "--db", "other.db"], 2, "cannot share a SQLite file"),
        (
            ["--cluster", f"tcp://{unused_address}", "--db", postgres_url],
            1,
            f"{unused_address} cannot be reached",
        ),
        (["--cluster", "127.0.0.1", "--db", postgres_url], 2, "like tcp://host:8786"),
    ]:
        assert (actual := run_with_options(*options))[0] == status and expected_message in actual[1], actual
    monkeypatch.undo()
    actual = run_with_options("--cluster", cluster.address, "--db", f"postgresql://me@{unused_address}/x")
    assert actual[0] == 1 and "cannot be reached" in actual[1]
    assert (site.get_requests(), [path.name for path in tmp_path.iterdir()]) == ([], ["page.yaml"])
    assert postgres.execute("SELECT * FROM pg_tables WHERE schemaname = 'public'", postgres_url) == []


def test_worker_with_another_database_is_rejected(tmp_path, cluster, postgres_url):
    # Simulates a localhost URL where each machine runs its own server.
    with Store(postgres_url, tmp_path) as store, closing(connection.open_cluster(cluster.address)) as client:
        client.check_workers(check_store_access, StoreReference(postgres_url, store.name, store.identity))
        with pytest.raises(connection.ClusterError, match=r"worker at tcp://.*another database") as raised:
            client.check_workers(check_store_access, StoreReference(postgres_url, store.name, "other"))
    assert PASSWORD not in str(raised.value) + cluster.log


def test_worker_enforces_the_time_limit(tmp_path, site, cluster, postgres_url):
    site.set_response("/", "<ul>" + "<li>x</li>" * 3000)
    settings = {
        "url": site.url("/"),
        "records": "//li[count(//li[count(//li) > 0]) > 0]",
        "max_cpu_time": 0.2,
    }
    (tmp_path / "slow.yaml").write_text(json.dumps(settings), encoding="utf-8")
    result = run_cli("run", "--db", postgres_url, "--cluster", cluster.address, cwd=tmp_path)
    assert result.status == 1 and "0.2 s of CPU time" in result.err
    assert "Checked here" not in result.out
