"""A check fails at its limits on CPU time and memory, and delays no other agent."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import threading

import pytest

from theseus.dataflow import ThreadPool
from theseus.documents.isolation import require_isolation
from theseus.documents.limits import ResourceLimitError, ResourceLimits
from theseus.operators.bounded_calls import MAX_EXCEEDED_CALLS, BoundedCaller, call_bounded
from theseus.workspace.facade import AsyncWorkspace

CUBIC_XPATH = "//li[count(//li[count(//li) > 0]) > 0]"
LONG_LIST = "<html><body><ul>" + "<li>x</li>" * 3000 + "</ul></body></html>"


def write_agent(root, name, **keys):
    (root / "agents").mkdir(exist_ok=True)
    (root / "agents" / f"{name}.yaml").write_text(json.dumps(keys))


@pytest.mark.parametrize(
    ("page", "keys", "message"),
    [
        (LONG_LIST, {"records": CUBIC_XPATH}, "0.2 s of CPU time"),
        ("<div>" * 500, {"records": "p div div div div"}, "0.2 s of CPU time"),
        ([{"a": 1}] * 2000, {"records": "$[?count($..*[?count($..*) > 0]) > 0]"}, "0.2 s of CPU time"),
        (
            "<html>" + "<div>" * 2000 + "word " * 100_000,
            {"records": "div", "max_cpu_time": 60, "max_memory": "20MB"},
            "20 MB, which is the memory limit",
        ),
    ],
    ids=["xpath", "css", "jsonpath", "memory"],
)
def test_check_fails_and_names_the_limit(watch, page, keys, message):
    watch.write_agent_config({"max_cpu_time": 0.2, **keys})
    watch.run_check(page)
    (cause,) = watch.report.outcomes[0].failures.values()
    assert message in cause


def test_isolated_work_returns_its_result_or_error():
    def get_worker_pid():
        require_isolation()
        return os.getpid()

    assert call_bounded(os.getpid, 0) == os.getpid() != call_bounded(get_worker_pid, 0)
    with pytest.raises(ZeroDivisionError):
        call_bounded(lambda: get_worker_pid() / 0, 0)


async def test_check_stops_starting_workers_after_repeated_failures():
    def allocate_too_much():
        raise MemoryError

    async with ThreadPool() as threads:
        caller = BoundedCaller(threads, ResourceLimits(memory_bytes=10**6))
        for function in [allocate_too_much] * MAX_EXCEEDED_CALLS + [int]:
            with pytest.raises(ResourceLimitError, match="memory limit"):
                await caller.call_in_process(function, 0)
        assert await caller.call(int, 0) == 0


async def test_alert_is_delivered_while_another_agent_is_still_being_checked(tmp_path, site):
    loop, delivered = asyncio.get_running_loop(), asyncio.Event()
    site.set_handler("/hook", lambda _: loop.call_soon_threadsafe(delivered.set) and "")
    site.set_response("/slow", LONG_LIST)
    site.set_response("/healthy", "<html><body>old</body></html>")
    write_agent(tmp_path, "slow", url=site.url("/slow"), records=CUBIC_XPATH, max_cpu_time="1h")
    write_agent(tmp_path, "healthy", url=site.url("/healthy"), notify=site.url("/hook"))
    async with AsyncWorkspace(tmp_path) as workspace:
        await workspace.check("healthy")
        site.set_response("/healthy", "<html><body>new</body></html>")
        run = asyncio.create_task(workspace.check())
        await delivered.wait()
        assert not run.done()
        run.cancel()
        await asyncio.wait([run])


@pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")
def test_interrupt_exits_with_status_130(tmp_path, site):
    requested = threading.Event()
    site.set_handler("/slow", lambda _: requested.set() or LONG_LIST)
    write_agent(tmp_path, "slow", url=site.url("/slow"), records=CUBIC_XPATH, max_cpu_time="1h")
    command = [sys.executable, "-m", "theseus", "run"]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        # A test run in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert requested.wait(60)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) == 130


def test_check_returns_the_same_events_as_the_history(watch):
    watch.write_agent_config({})
    watch.run_check("<html><body>old</body></html>")
    watch.run_check("<html><body>new</body></html>")
    assert watch.events == watch.workspace.events("shop")
    assert isinstance(watch.events[0].at, str)


async def test_input_that_exceeded_a_limit_skips_the_thread_until_it_succeeds():
    def allocate_too_much():
        require_isolation()
        raise MemoryError

    async with ThreadPool() as threads:
        with pytest.raises(ResourceLimitError):
            await BoundedCaller(threads, group="shop").call(allocate_too_much, 1000)
        pids = [await BoundedCaller(threads, group="shop").call(os.getpid, size) for size in (10, 1000, 1000)]
    assert [pid == os.getpid() for pid in pids] == [True, False, True]
