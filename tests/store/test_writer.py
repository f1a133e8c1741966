import asyncio
import threading

import pytest

from tests.support.commits import URL, make_stored_event
from theseus.store import StoreError, StoreWriter
from theseus.store.model import Commit, RunSummary, StartUrlState


def make_commits(store, count):
    agent_id = store.register_agents(["houses"])["houses"]
    return [
        Commit(agent_id, StartUrlState(f"{URL}{number}"), 1.0, events=[make_stored_event(str(number))])
        for number in range(count)
    ]


async def test_small_checks_share_a_transaction(store, monkeypatch):
    sizes = []
    commit = store.commit
    monkeypatch.setattr(store, "commit", lambda batch: sizes.append(len(batch)) or commit(batch))
    async with StoreWriter(store) as writer:
        assert all(await asyncio.gather(*map(writer.commit, make_commits(store, 1_500))))
        await asyncio.gather(*(writer.add_run(RunSummary(f"agent{number}", 0, 0)) for number in range(3)))
    assert sizes == [1_000, 500]
    assert store.agents.get_statuses()["agent2"].last_run.id == 1


async def test_invalid_commit_does_not_fail_the_others(store):
    batch = make_commits(store, 9)
    batch[4].events[0].record = {"price": object()}
    async with StoreWriter(store) as writer:
        results = await asyncio.gather(*map(writer.commit, batch), return_exceptions=True)
    assert isinstance(results.pop(4), StoreError)
    assert results == [True] * 8
    assert store.events.list_page() == [commit.events[0] for commit in batch[:4] + batch[5:]]


async def test_exit_completes_submitted_writes_and_stops_the_thread(store):
    threads_before = set(threading.enumerate())
    async with StoreWriter(store) as writer:
        tasks = [asyncio.create_task(writer.commit(commit)) for commit in make_commits(store, 3)]
        await asyncio.sleep(0)
        tasks[0].cancel()
    assert store.events.count() == 3
    assert await asyncio.gather(*tasks[1:]) == [True, True]
    assert set(threading.enumerate()) <= threads_before


async def test_call_returns_the_result_or_raises_the_error(store):
    async with StoreWriter(store) as writer:
        assert await writer.call(divmod, 7, 2) == (3, 1)
        with pytest.raises(ZeroDivisionError):
            await writer.call(divmod, 7, 0)
