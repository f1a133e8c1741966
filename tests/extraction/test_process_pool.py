import asyncio
import os
import time
from concurrent.futures import BrokenExecutor

import pytest

from theseus.extraction import parse_program, process_pool
from theseus.extraction.process_pool import WorkerLease, run_isolated


@pytest.fixture
def programs(tmp_path, monkeypatch):
    monkeypatch.setattr(process_pool, "count_usable_cores", lambda: 1)
    monkeypatch.setattr(process_pool, "SLOW_TASK_SECONDS", 0.01)
    return [
        parse_program(f"r(x) :- docs(d), {name}(d, x).", root=tmp_path) for name in ("lines", "sentences")
    ]


def assert_process_exits(pid):
    with pytest.raises(ProcessLookupError):
        for _ in range(3000):
            os.kill(pid, 0)
            time.sleep(0.02)


async def test_stuck_program_blocks_no_other_and_is_killed_on_cancellation(programs):
    slow_program, fast_program = programs
    pid = await run_isolated(slow_program, os.getpid)
    stuck_tasks = [asyncio.create_task(run_isolated(slow_program, time.sleep, 600)) for _ in range(8)]
    await asyncio.sleep(0)
    assert await run_isolated(fast_program, os.getpid) != pid
    for task in stuck_tasks:
        task.cancel()
    await asyncio.wait(stuck_tasks)
    await asyncio.to_thread(assert_process_exits, pid)


async def test_crash_fails_only_its_own_task(programs):
    crash, result = await asyncio.gather(
        run_isolated(programs[0], os._exit, 1), run_isolated(programs[1], abs, -2), return_exceptions=True
    )
    assert isinstance(crash, BrokenExecutor) and result == 2


def test_released_worker_is_reused_and_failed_lease_kills_it():
    with WorkerLease(1) as lease:
        pid = lease.submit_call(os.getpid).result()
    with pytest.raises(ZeroDivisionError), WorkerLease(1) as lease:
        assert lease.submit_call(os.getpid).result() == pid
        lease.submit_call(time.sleep, 600)
        raise ZeroDivisionError
    assert_process_exits(pid)


def test_worker_that_died_before_the_lease_is_replaced():
    with WorkerLease(1) as lease:
        assert isinstance(lease.submit_call(os._exit, 1).exception(), BrokenExecutor)
    with WorkerLease(1) as lease:
        assert lease.submit_call(abs, -2).result() == 2
