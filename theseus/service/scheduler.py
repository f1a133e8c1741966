"""Starts each agent when it is due, and never while its previous check is running."""

import asyncio
import heapq
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from theseus.agents.loader import Agent
from theseus.clock import Clock
from theseus.errors import TheseusError
from theseus.workspace.model import RunSummary

TICK_SECONDS = 0.1
"""Agents that become due within one tick start as a batch, which shares its queries and commits."""
MAX_STARTS_PER_TICK = 100
MAX_YIELD_SECONDS = 0.8
"""The maximum delay of a due agent in favour of HTTP requests in progress."""
CATCH_UP_RATE = 200
"""Agents started per second when many are new or have missed a scheduled check."""
RETRY_SECONDS = 30.0
MAX_AGENTS_PER_PHASE = 20
"""Up to this many agents with the same first URL start together, so that they share one request."""
START_DELAY_BUCKETS = (0.25, 0.5, 1.0, 2.0, 5.0, 15.0, 60.0, float("inf"))

CheckFunction = Callable[[Sequence[Agent], Callable[[RunSummary], None]], Awaitable[object]]
"""Checks a batch of agents, and calls the callback with each agent's run when that run ends."""

log = logging.getLogger("theseus")


@dataclass(slots=True)
class _ScheduledAgent:
    agent: Agent
    phase_key: str
    """The string whose hash determines the agent's offset within its interval."""
    due_time: float = 0.0
    consecutive_failures: int = 0


class AgentScheduler:
    """A priority queue of agents by due time. Call `start_due_agents` every `TICK_SECONDS`."""

    def __init__(self, check_agents: CheckFunction, clock: Clock) -> None:
        self.running_names: set[str] = set()
        self.last_tick_at = clock.now()
        self.start_delay_counts = Counter[float]()
        """A non-cumulative histogram of start delays, keyed by the bounds in `START_DELAY_BUCKETS`."""
        self.start_delay_sum = 0.0
        self._check_agents = check_agents
        self._clock = clock
        self._scheduled: dict[str, _ScheduledAgent] = {}
        # A heap with lazy deletion: an item is stale unless its time equals the agent's `due_time`.
        self._queue: list[tuple[float, str]] = []
        self._requested: dict[str, Agent] = {}
        self._agent_counts_by_url = Counter[str]()
        self._batch_tasks: set[asyncio.Task[None]] = set()

    def __contains__(self, name: str) -> bool:
        return name in self._scheduled

    def __len__(self) -> int:
        return len(self._scheduled)

    def get_due_time(self, name: str) -> float | None:
        """Return the time of the next check of the agent `name`, or None if it is running or unscheduled."""
        entry = self._scheduled.get(name)
        return entry.due_time if entry and name not in self.running_names else None

    def add_agents(self, agents: Sequence[Agent], last_start_times: Mapping[str, float]) -> None:
        """Schedule new or edited `agents`. Any number of missed checks results in one catch-up check."""
        self.remove_agents(agent.name for agent in agents)
        now, spread_seconds = self._clock.now(), len(agents) / CATCH_UP_RATE
        self.request_checks([agent for agent in agents if agent.name in self._requested])
        for agent in agents:
            url, schedule = agent.urls[0], agent.schedule
            self._agent_counts_by_url[url] += 1
            phase_key = url if self._agent_counts_by_url[url] <= MAX_AGENTS_PER_PHASE else agent.name
            entry = self._scheduled[agent.name] = _ScheduledAgent(agent, phase_key)
            # A new agent with a cron expression waits for its first scheduled time.
            last_start = last_start_times.get(agent.name, now if schedule.cron else None)
            due_time = None
            if last_start is not None:
                due_time = schedule.compute_next_due_time(phase_key, min(last_start, now))
            if due_time is None or due_time < now:
                due_time = schedule.compute_catch_up_time(phase_key, now, spread_seconds)
            self._enqueue(entry, due_time)

    def remove_agents(self, names: Iterable[str]) -> None:
        """Stop scheduling the agents in `names`. Their running checks are not cancelled."""
        for name in names:
            if entry := self._scheduled.pop(name, None):
                self._agent_counts_by_url[entry.agent.urls[0]] -= 1

    def request_checks(self, agents: Iterable[Agent]) -> None:
        """Check each of `agents` at the first tick at which it is not running, regardless of its schedule."""
        self._requested.update((agent.name, agent) for agent in agents)

    def is_busy(self, name: str) -> bool:
        """Return whether a check of the agent `name` is running or has been requested."""
        return name in self.running_names or name in self._requested

    def start_due_agents(self, *, yield_to_requests: bool = False) -> None:
        """Start the due and the requested agents as one batch.

        With `yield_to_requests`, due agents are postponed until one is `MAX_YIELD_SECONDS` late.
        """
        now = self._clock.now()
        if now < self.last_tick_at - RETRY_SECONDS:
            log.warning("the clock was set back by %.0f s; rescheduling all agents", self.last_tick_at - now)
            agents = [entry.agent for entry in self._scheduled.values()]
            self.add_agents(agents, dict.fromkeys(self._scheduled, now))
        self.last_tick_at = now
        is_late = bool(self._queue) and self._queue[0][0] < now - MAX_YIELD_SECONDS
        batch = [] if yield_to_requests and not is_late else self._pop_due_agents(now)
        idle_names = [name for name in self._requested if name not in self.running_names]
        for name in idle_names[:MAX_STARTS_PER_TICK]:
            self.running_names.add(name)
            batch.append(self._requested.pop(name))
        if batch:
            task = asyncio.create_task(self._run_batch(batch, now))
            self._batch_tasks.add(task)
            task.add_done_callback(self._batch_tasks.discard)

    async def wait_until_idle(self, timeout: float | None = None) -> None:
        """Wait for the running checks. After `timeout` seconds, cancel the rest, which then store nothing."""
        if self._batch_tasks:
            await asyncio.wait(self._batch_tasks, timeout=timeout)
        if cancelled_tasks := [task for task in self._batch_tasks if task.cancel()]:
            await asyncio.wait(cancelled_tasks)

    def _pop_due_agents(self, now: float) -> list[Agent]:
        batch: list[Agent] = []
        while self._queue and self._queue[0][0] <= now and len(batch) < MAX_STARTS_PER_TICK:
            due_time, name = heapq.heappop(self._queue)
            if self.get_due_time(name) != due_time:
                continue
            entry, delay = self._scheduled[name], now - due_time
            # After a long delay, such as a system suspend, the active hours may have ended.
            if delay > RETRY_SECONDS:
                next_active_time = entry.agent.schedule.compute_catch_up_time(name, now, 0)
                if next_active_time > now:
                    self._enqueue(entry, next_active_time)
                    continue
            self.start_delay_counts[next(bound for bound in START_DELAY_BUCKETS if delay <= bound)] += 1
            self.start_delay_sum += delay
            self.running_names.add(name)
            batch.append(self._requested.pop(name, entry.agent))
        return batch

    async def _run_batch(self, batch: list[Agent], start_time: float) -> None:
        """Check `batch`, and reschedule each agent. An agent that reports no run is retried soon."""
        unfinished_names = {agent.name for agent in batch}

        def reschedule_agent(run: RunSummary) -> None:
            unfinished_names.remove(run.agent)
            if entry := self._mark_idle(run.agent):
                all_urls_failed = 0 < run.checked <= run.failed
                entry.consecutive_failures = entry.consecutive_failures + 1 if all_urls_failed else 0
                schedule, now = entry.agent.schedule, self._clock.now()
                due_time = schedule.compute_next_due_time(
                    entry.phase_key, start_time, entry.consecutive_failures
                )
                if due_time < now:
                    # Skip the times that passed during the check, so that a slow site is not polled nonstop.
                    due_time = schedule.compute_next_due_time(entry.phase_key, now)
                self._enqueue(entry, due_time)

        try:
            await self._check_agents(batch, reschedule_agent)
        except Exception as error:
            is_unexpected = not isinstance(error, TheseusError)
            log.error("could not run %d agents: %s", len(unfinished_names), error, exc_info=is_unexpected)
        for entry in filter(None, map(self._mark_idle, unfinished_names)):
            schedule = entry.agent.schedule
            retry_time = self._clock.now() + min(RETRY_SECONDS, schedule.interval)
            self._enqueue(entry, schedule.compute_catch_up_time(entry.phase_key, retry_time, RETRY_SECONDS))

    def _mark_idle(self, name: str) -> _ScheduledAgent | None:
        """Mark the agent `name` as not running, and return its entry if it is still scheduled."""
        self.running_names.remove(name)
        return self._scheduled.get(name)

    def _enqueue(self, entry: _ScheduledAgent, due_time: float) -> None:
        entry.due_time = due_time
        heapq.heappush(self._queue, (due_time, entry.agent.name))
