"""The scheduler in isolation, with a manually advanced clock and fake checks."""

import asyncio
from itertools import pairwise

import pytest

from theseus.agents.loader import AgentLoader
from theseus.errors import TheseusError
from theseus.service.scheduler import AgentScheduler
from theseus.store.model import RunSummary


class SchedulerHarness:
    def __init__(self, root, clock):
        self.loader, self.clock = AgentLoader(root), clock
        self.scheduler = AgentScheduler(self.check_agents, clock)
        self.start_times, self.batches = {}, []
        self.release_events, self.failing_names, self.error = {}, set(), None

    def create_agent(self, name, settings="every: 1m", url_path=None):
        text = f"url: https://example.org/{url_path or name}\n{settings}"
        return self.loader.parse(text, self.loader.root / f"{name}.yaml")

    async def check_agents(self, agents, on_finished):
        async def check_agent(name):
            self.start_times.setdefault(name, []).append(self.clock.now())
            if self.error:
                raise self.error
            if name in self.release_events:
                await self.release_events[name].wait()
            on_finished(
                RunSummary(name, self.clock.now(), 0, checked=1, failed=int(name in self.failing_names))
            )

        self.batches.append([agent.name for agent in agents])
        await asyncio.gather(*(check_agent(agent.name) for agent in agents))

    async def advance_time(self, seconds, step_seconds=1):
        for _ in range(round(seconds / step_seconds)):
            self.clock.advance(step_seconds)
            self.scheduler.start_due_agents()
            for _ in range(5):
                await asyncio.sleep(0)

    def get_start_intervals(self, name):
        times = self.start_times[name]
        return [round(later - earlier) for earlier, later in pairwise(times)]


@pytest.fixture
def harness(tmp_path, clock):
    return SchedulerHarness(tmp_path, clock)


async def test_new_agent_starts_immediately_and_then_follows_its_interval(harness):
    harness.scheduler.add_agents(
        [harness.create_agent("a"), harness.create_agent("nightly", "cron: '0 3 * * *'\ntimezone: UTC")], {}
    )
    await harness.advance_time(1)
    assert harness.batches == [["a"]]
    await harness.advance_time(300)
    assert set(harness.get_start_intervals("a")[1:]) == {60}
    assert harness.scheduler.get_due_time("nightly") % 86400 == 3 * 3600


async def test_after_downtime_an_agent_catches_up_once(harness):
    agents = [
        harness.create_agent("late", "every: 1h"),
        harness.create_agent("missed", "cron: '@daily'"),
        harness.create_agent("recent", "every: 1h"),
    ]
    now = harness.clock.now()
    harness.scheduler.add_agents(
        agents, {"late": now - 10 * 86400, "missed": now - 10 * 86400, "recent": now - 5}
    )
    await harness.advance_time(600, step_seconds=5)
    assert {name: len(times) for name, times in harness.start_times.items()} == {"late": 1, "missed": 1}


async def test_a_hung_check_never_overlaps_itself_and_delays_no_other(harness):
    harness.release_events["hung"] = asyncio.Event()
    harness.scheduler.add_agents([hung := harness.create_agent("hung"), harness.create_agent("other")], {})
    await harness.advance_time(200)
    harness.scheduler.request_checks([hung])
    harness.scheduler.add_agents([hung], {})
    await harness.advance_time(200)
    assert sorted(harness.batches[0]) == ["hung", "other"]
    assert len(harness.start_times["hung"]) == 1
    assert set(harness.get_start_intervals("other")[1:]) == {60}
    harness.release_events["hung"].set()
    await harness.advance_time(25)
    assert len(harness.start_times["hung"]) == 2


async def test_a_failing_agent_backs_off_until_it_recovers(harness):
    harness.scheduler.add_agents([harness.create_agent("a")], {"a": harness.clock.now()})
    harness.failing_names.add("a")
    await harness.advance_time(1200)
    harness.failing_names.clear()
    await harness.advance_time(500)
    assert harness.get_start_intervals("a")[:7] == [60, 120, 240, 480, 480, 60, 60]


async def test_starts_are_spread_but_agents_with_the_same_url_start_together(harness):
    same_url_agents = [harness.create_agent(name, url_path="same") for name in ("left", "right")]
    harness.scheduler.add_agents(
        [*same_url_agents, *(harness.create_agent(f"a{index}") for index in range(600))], {}
    )
    await harness.advance_time(4, step_seconds=0.2)
    assert len(harness.start_times) == 602
    await harness.advance_time(150, step_seconds=0.2)
    assert max(map(len, harness.batches)) < 70
    assert harness.start_times["left"] == harness.start_times["right"]
    assert harness.scheduler.start_delay_counts.keys() == {0.25}


async def test_batch_that_raised_an_error_is_retried_soon(harness, caplog):
    harness.error = TheseusError("the store is unavailable")
    harness.scheduler.add_agents([harness.create_agent("a", "every: 1d")], {})
    await harness.advance_time(2)
    harness.error = None
    await harness.advance_time(300)
    assert len(harness.start_times["a"]) == 2
    assert "the store is unavailable" in caplog.text


async def test_due_agents_yield_to_requests_for_a_limited_time(harness):
    harness.scheduler.add_agents([harness.create_agent("a")], {})
    for seconds, expected_running in ((0.5, set()), (0.5, {"a"})):
        harness.clock.advance(seconds)
        harness.scheduler.start_due_agents(yield_to_requests=True)
        assert harness.scheduler.running_names == expected_running
    await harness.scheduler.wait_until_idle()


async def test_scheduling_survives_forward_and_backward_clock_jumps(harness):
    harness.clock.time = 1_800_000_000 - 1_800_000_000 % 86400 + 10 * 3600
    agents = [
        harness.create_agent("always"),
        harness.create_agent("by-day", "every: 1m\nactive: 9-17\ntimezone: UTC"),
    ]
    harness.scheduler.add_agents(agents, {})
    await harness.advance_time(1)
    await harness.advance_time(12 * 3600, step_seconds=12 * 3600)
    assert harness.batches[-1] == ["always"]
    harness.clock.advance(-365 * 86400)
    await harness.advance_time(100)
    assert len(harness.start_times["always"]) >= 3
