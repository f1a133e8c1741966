"""Queries on agents' runs and their metrics."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from theseus.agents.paths import list_agent_files
from theseus.config.yaml_file import YamlFile
from theseus.errors import InputError
from theseus.workspace.context import WorkspaceContext
from theseus.workspace.model import CursorPage, RunSummary, build_cursor_page

RunMetrics = dict[str, Any]


def get_run_page(
    workspace: WorkspaceContext, agent: str, *, before: int | None = None, limit: int
) -> CursorPage[RunSummary]:
    """Return up to `limit` runs of `agent` with ids below `before`, newest first."""
    store = workspace.get_existing_store()
    return build_cursor_page(store.agents.list_runs(agent, limit + 1, before=before) if store else [], limit)


def get_last_run_metrics(workspace: WorkspaceContext, agent: str) -> RunMetrics | None:
    """Return the metrics of the last run of `agent`, or None if it recorded none for its steps."""
    store = workspace.get_existing_store()
    runs = store.agents.list_runs(agent, 1) if store else []
    return runs[0].figures if runs and "steps" in runs[0].figures else None


def get_last_plan_metrics(workspace: WorkspaceContext, plan_path: Path) -> RunMetrics | None:
    """Return the last run's metrics of the first agent that has run the plan file at `plan_path`."""
    agents = _iter_agents_using_plan(workspace.root, plan_path.resolve())
    return next(filter(None, (get_last_run_metrics(workspace, agent) for agent in agents)), None)


def _iter_agents_using_plan(root: Path, plan_path: Path) -> Iterator[str]:
    for agent_path in list_agent_files(root):
        with suppress(InputError):  # An invalid agent file is irrelevant to this plan.
            config = YamlFile.read(agent_path).data
            if (
                isinstance(config, dict)
                and (agent_path.parent / str(config.get("plan"))).resolve() == plan_path
            ):
                yield agent_path.stem
