"""Agent status, as the command line, the Python API, the HTTP API and the dashboard all report it.

The functions take the agent files as a parameter, because the service has them loaded already. None
issues a query per agent.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from theseus.agents.loader import Agent, AgentLoader
from theseus.agents.paths import list_agent_files
from theseus.delivery import UndeliveredAlerts
from theseus.errors import InputError
from theseus.store.query_results import StoredAgentStatus, StoreSummary
from theseus.workspace.alerts import get_undelivered_by_agent
from theseus.workspace.context import WorkspaceContext
from theseus.workspace.events import get_last_event_id, get_unread_counts
from theseus.workspace.model import RunSummary

AgentState = Literal["ok", "new", "failing", "overdue", "paused", "broken", "deleted"]
AgentFilter = Literal["failing", "overdue", "paused", "unread", "undelivered"]

OVERDUE_GRACE_SECONDS = 300.0
"""An agent is overdue only if it has missed two scheduled checks, the first by more than this."""

MIN_EXTERNAL_INTERVAL = 86400.0
MAX_EXTERNAL_INTERVAL = 7 * 86400.0
"""The bounds of the interval assumed for an agent without `every` or `cron`, which a cron job may run."""


@dataclass(frozen=True, slots=True)
class AgentFileState:
    """The result of loading an agent file."""

    agent: Agent | None
    """The last valid version of the file, if one was loaded."""
    error: InputError | None
    """The error in the current version of the file, if it is invalid."""


AgentFiles = Mapping[str, AgentFileState]


class AgentStatus(Struct, kw_only=True):
    name: str
    state: AgentState
    """`new` has never run, `broken` has an invalid file, and `deleted` has no file."""
    problem: str | None
    """The error in the agent's file, or else the cause of a start URL's failure."""
    urls: int
    """The number of start URLs."""
    failing: int
    """The number of start URLs whose last check failed."""
    records: int
    """The number of current records."""
    last_run: RunSummary | None
    last_event_at: float | None
    is_paused: bool
    unread_count: int
    undelivered_count: int
    suppressed_count: int
    """The number of stored changes that were classified as noise."""


class AgentHealth(AgentStatus, kw_only=True):
    """An agent's status with its undelivered alerts per destination, which require a scan of the outbox."""

    undelivered: list[UndeliveredAlerts]


class WorkspaceSummary(Struct, kw_only=True):
    failing_count: int
    """The number of agents whose state is `failing` or `broken`."""
    paused_count: int
    """The number of agents that are paused in the store, as opposed to in their file."""
    unread_count: int
    undelivered_count: int
    last_event_id: int


def get_agent_health(workspace: WorkspaceContext, names: Collection[str] = ()) -> list[AgentHealth]:
    """Load the files of the agents in `names`, and return their status.

    If `names` is empty, report every agent that has a file or undelivered alerts.
    """
    loader, undelivered = workspace.create_loader(), get_undelivered_by_agent(workspace)
    paths = {path.stem: path for path in list_agent_files(workspace.root)}
    names = names or sorted({*paths, *undelivered})
    files = {name: _load_agent_file(loader, paths[name]) for name in names if name in paths}
    return [
        AgentHealth(**asdict(status), undelivered=undelivered.get(status.name, []))
        for status in get_agent_statuses(workspace, names, files)
    ]


def get_agent_statuses(
    workspace: WorkspaceContext, names: Collection[str], files: AgentFiles
) -> list[AgentStatus]:
    """Return the status of each agent in `names`. An agent that is not in `files` is `deleted`."""
    store = workspace.get_existing_store()
    stored_statuses = store.agents.get_statuses(names) if store else {}
    start_times = {
        name: stored.last_run.started for name, stored in stored_statuses.items() if stored.last_run
    }
    overdue_names = _find_overdue_agents(workspace, files, start_times)
    statuses = []
    for name in names:
        stored = stored_statuses.get(name) or StoredAgentStatus(
            name=name, paused=False, unread=0, last_event_at=None, last_run=None
        )
        file = files.get(name)
        agent, error = (file.agent, file.error) if file else (None, None)
        state = _compute_state(
            file,
            is_paused_in_store=stored.paused,
            is_failing=stored.failing_count > 0,
            has_run=stored.last_run is not None,
            is_overdue=name in overdue_names,
        )
        statuses.append(
            AgentStatus(
                name=name,
                state=state,
                problem=workspace.secrets.redact(str(error)) if error else stored.cause,
                urls=len(agent.start_urls) if agent else stored.start_url_count,
                failing=stored.failing_count,
                records=stored.record_count,
                last_run=stored.last_run,
                last_event_at=stored.last_event_at,
                is_paused=stored.paused or _is_paused_in_file(file),
                unread_count=stored.unread,
                undelivered_count=stored.pending_count + stored.rejected_count,
                suppressed_count=stored.suppressed_count,
            )
        )
    return statuses


def has_stored_state(workspace: WorkspaceContext, name: str) -> bool:
    """Return whether the store has a row for the agent `name`, which outlives the agent's file."""
    store = workspace.get_existing_store()
    # PostgreSQL rejects a NUL character in a query parameter.
    return bool(store and name.isprintable() and store.agents.get_statuses([name]))


def find_matching_agents(
    workspace: WorkspaceContext, agent_filter: AgentFilter, files: AgentFiles
) -> set[str]:
    """Return the names of the agents that match `agent_filter`. `failing` includes broken agents."""
    if agent_filter == "unread":
        return set(get_unread_counts(workspace))
    if agent_filter == "undelivered":
        return set(get_undelivered_by_agent(workspace))
    summary = _get_store_summary(workspace)
    if agent_filter == "paused":
        return summary.paused | {name for name, file in files.items() if _is_paused_in_file(file)}
    if agent_filter == "failing":
        return _find_failing_agents(workspace, files, summary)
    store = workspace.get_existing_store()
    start_times = store.agents.get_last_start_times() if store else {}
    states = _compute_states(workspace, start_times, files, summary, start_times=start_times)
    return {name for name, state in states.items() if state == "overdue"}


def summarize_workspace(workspace: WorkspaceContext, files: AgentFiles) -> WorkspaceSummary:
    summary = _get_store_summary(workspace)
    return WorkspaceSummary(
        failing_count=len(_find_failing_agents(workspace, files, summary)),
        paused_count=len(summary.paused),
        unread_count=summary.unread,
        undelivered_count=summary.undelivered,
        last_event_id=get_last_event_id(workspace),
    )


def _compute_state(
    file: AgentFileState | None,
    *,
    is_paused_in_store: bool,
    is_failing: bool,
    has_run: bool,
    is_overdue: bool,
) -> AgentState:
    """Return the first state that applies. This is the only definition of the states."""
    if file is None:
        return "deleted"
    if file.error or file.agent is None:
        return "broken"
    if is_paused_in_store or file.agent.config.paused:
        return "paused"
    if is_failing:
        return "failing"
    if not has_run:
        return "new"
    return "overdue" if is_overdue else "ok"


def _find_overdue_agents(
    workspace: WorkspaceContext, files: AgentFiles, start_times: Mapping[str, float]
) -> set[str]:
    """Return the names in `start_times` that have missed two checks.

    Without `every` or `cron`, the interval is the longest one between the agent's stored runs.
    """
    now, overdue_names, ages = workspace.clock.now(), set(), {}
    for name, start_time in start_times.items():
        if not ((file := files.get(name)) and (agent := file.agent)):
            continue
        age = now - start_time - OVERDUE_GRACE_SECONDS
        if agent.config.every is not None or agent.config.cron is not None:
            if _has_missed_schedule(agent, start_time, now):
                overdue_names.add(name)
        elif age > 2 * MIN_EXTERNAL_INTERVAL and _has_missed_schedule(agent, start_time, now):
            ages[name] = age
    intervals = workspace.store.agents.get_longest_intervals(ages) if ages else {}
    return overdue_names | {
        name for name, age in ages.items() if age > 2 * min(intervals.get(name, 0.0), MAX_EXTERNAL_INTERVAL)
    }


def _has_missed_schedule(agent: Agent, last_start_time: float, now: float) -> bool:
    due_time = agent.schedule.compute_next_due_time(agent.name, last_start_time)
    if now <= due_time + OVERDUE_GRACE_SECONDS:
        return False
    return now > agent.schedule.compute_next_due_time(agent.name, due_time)


def _find_failing_agents(workspace: WorkspaceContext, files: AgentFiles, summary: StoreSummary) -> set[str]:
    candidates = summary.failing | {name for name, file in files.items() if file.error}
    # Start times only distinguish `new`, `overdue` and `ok`, so they need not be queried.
    states = _compute_states(workspace, candidates, files, summary, start_times={})
    return {name for name, state in states.items() if state in ("failing", "broken")}


def _compute_states(
    workspace: WorkspaceContext,
    names: Iterable[str],
    files: AgentFiles,
    summary: StoreSummary,
    *,
    start_times: Mapping[str, float],
) -> dict[str, AgentState]:
    overdue_names = _find_overdue_agents(workspace, files, start_times)
    return {
        name: _compute_state(
            files.get(name),
            is_paused_in_store=name in summary.paused,
            is_failing=name in summary.failing,
            has_run=name in start_times,
            is_overdue=name in overdue_names,
        )
        for name in names
    }


def _is_paused_in_file(file: AgentFileState | None) -> bool:
    return bool(file and file.agent and file.agent.config.paused)


def _get_store_summary(workspace: WorkspaceContext) -> StoreSummary:
    if store := workspace.get_existing_store():
        return store.agents.get_summary()
    return StoreSummary(failing=set(), paused=set(), unread=0, undelivered=0)


def _load_agent_file(loader: AgentLoader, path: Path) -> AgentFileState:
    try:
        return AgentFileState(loader.load(path), None)
    except InputError as error:
        return AgentFileState(None, error)
