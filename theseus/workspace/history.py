"""Backtest and backfill: an agent's checks, run over past snapshots."""

import asyncio
import dataclasses
import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from msgspec import structs

from theseus.agents.loader import Agent
from theseus.agents.paths import find_agent_file
from theseus.errors import InputError
from theseus.runner.agent_profiles import save_profiles, sync_profiles
from theseus.runner.history_run import HistoryResult, Snapshot, run_snapshots
from theseus.runner.resources import SharedResources
from theseus.store import Store, StoreWriter
from theseus.store.pruning import delete_agent_data
from theseus.workspace.git import run_git
from theseus.workspace.model import format_timestamp
from theseus.workspace.reader import WorkspaceReader
from theseus.workspace.snapshots.directory import list_directory_snapshots
from theseus.workspace.snapshots.files import FileMapper, is_page_file
from theseus.workspace.snapshots.git_history import GitHistory, is_repository
from theseus.workspace.snapshots.stored import StoredHistory

__all__ = ["HistoryResult", "backfill_agent", "backtest_agent", "resolve_inner_source"]

type PathArgument = str | os.PathLike[str]
type ProgressCallback = Callable[[int, int], None]
"""Takes the number of finished snapshots, and their total."""


class _SnapshotSource(NamedTuple):
    snapshots: Iterable[Snapshot]
    total_count: int


class _ScratchWorkspace:
    """A workspace whose store has been replaced by a temporary one."""

    def __init__(self, workspace: WorkspaceReader, store: Store) -> None:
        self.root, self.clock, self.secrets = workspace.root, workspace.clock, workspace.secrets
        self.store, self.find = store, workspace.find


async def backtest_agent(
    workspace: WorkspaceReader,
    agent: PathArgument | Agent,
    source: PathArgument | None = None,
    *,
    page: str | None = None,
    history_of: str | None = None,
    progress: ProgressCallback | None = None,
) -> HistoryResult:
    """Run `agent` over the snapshots at `source`, or else over stored versions. Nothing is stored or sent.

    `page` names the file of the start page. `history_of` names the agent whose stored versions to use.
    """
    agent = await asyncio.to_thread(_load_agent, workspace, agent)
    if source is not None and history_of is not None:
        raise InputError("give either a source of snapshots or an agent's stored history, not both.")
    if source is None and page is not None:
        raise InputError('"page" names a file in a source of snapshots. Give the source too.')
    with ExitStack() as stack:
        if source is None:
            name = workspace.resolve_agent_name(history_of) if history_of else agent.name
            history = await asyncio.to_thread(StoredHistory, workspace.get_existing_store(), name, agent)
            snapshots = _SnapshotSource(history, len(history))
        else:
            snapshots = await asyncio.to_thread(_open_files, agent, Path(source), page, stack)
        directory = Path(stack.enter_context(TemporaryDirectory(prefix="theseus-backtest-")))
        store = stack.enter_context(await asyncio.to_thread(Store, None, directory))
        return await _run_agent(agent, snapshots, _ScratchWorkspace(workspace, store), progress)


async def backfill_agent(
    workspace: WorkspaceReader,
    agent: PathArgument | Agent,
    source: PathArgument,
    *,
    page: str | None = None,
    replace: bool = False,
    progress: ProgressCallback | None = None,
) -> HistoryResult:
    """Store the snapshots at `source` as the history of `agent`, under their own times. Nothing is sent.

    Snapshots from the time that the stored history covers are skipped. Older ones raise InputError, unless
    `replace` is true, which deletes the stored history first.
    """
    agent = await asyncio.to_thread(_load_agent, workspace, agent)
    with ExitStack() as stack:
        files = await asyncio.to_thread(_open_files, agent, Path(source), page, stack)
        snapshots = await asyncio.to_thread(_select_new_snapshots, workspace, agent, files, replace)
        store = workspace.store
        # No alert depends on the model's judgement of these events, and there may be years of them.
        agent = dataclasses.replace(agent, config=structs.replace(agent.config, language_model=None))
        had_unread = agent.name in await asyncio.to_thread(store.events.get_unread_counts, None)
        result = await _run_agent(agent, _SnapshotSource(snapshots, len(snapshots)), workspace, progress)
        result.skipped_count = files.total_count - len(snapshots)
        if not had_unread and (last_id := max((event.id for event in result.events), default=0)):
            await asyncio.to_thread(store.events.mark_read, agent.name, last_id)
        return result


def _select_new_snapshots(
    workspace: WorkspaceReader, agent: Agent, source: _SnapshotSource, replace: bool
) -> list[Snapshot]:
    store, name, snapshots = workspace.store, agent.name, list(source.snapshots)
    sync_profiles(store, [agent])
    if replace:
        is_paused = name in store.agents.get_paused_names()
        delete_agent_data(store, [name])
        store.agents.set_paused([name], is_paused)
        save_profiles(store, [agent])
        return snapshots
    first_versions = store.versions.list_page(name, limit=1)
    end_times = [version.at for version in store.versions.list_page(name, limit=1, newest_first=True)]
    end_times += [run.started for run in store.agents.list_runs(name, 1) if end_times]
    end_times += [event.at for event in store.events.list_latest([name], 1) if end_times]
    if not end_times:
        return snapshots
    # Events are differences between consecutive checks, so a history grows only at its end.
    if snapshots and snapshots[-1].time < first_versions[0].at:
        raise InputError(
            f'"{name}" has stored history from {format_timestamp(first_versions[0].at)} on, and every '
            "snapshot is older. Use --replace to delete that history first, or backfill a copy of the agent."
        )
    return [snapshot for snapshot in snapshots if snapshot.time > max(end_times)]


async def _run_agent(
    agent: Agent,
    source: _SnapshotSource,
    workspace: WorkspaceReader | _ScratchWorkspace,
    progress: ProgressCallback | None,
) -> HistoryResult:
    def report_progress(finished_count: int) -> None:
        if progress:
            progress(finished_count, source.total_count)

    async with StoreWriter(workspace.store) as writer, SharedResources.open(workspace, writer) as shared:
        return await run_snapshots(agent, source.snapshots, shared, report_progress)


def _load_agent(workspace: WorkspaceReader, agent: PathArgument | Agent) -> Agent:
    if isinstance(agent, Agent):
        return agent
    return workspace.create_loader().load(find_agent_file(workspace.root, Path(agent)))


def _open_files(agent: Agent, source: Path, page: str | None, stack: ExitStack) -> _SnapshotSource:
    """Open a directory of snapshots, a git repository, or one file in a git repository."""
    if source.is_dir() and not is_repository(source):
        files = list_directory_snapshots(source, page)
        mapper = FileMapper(agent, {name for snapshot in files for name in snapshot.files}, page)
        snapshots = list(mapper.convert_snapshots(files))
        return _SnapshotSource(snapshots, len(snapshots))
    if source.is_dir():
        history = GitHistory(source, page)
    elif source.is_file() and (repository := find_repository(source)):
        page = source.resolve().relative_to(repository).as_posix()
        history = GitHistory(repository, page, is_single_file=True)
    else:
        problem = (
            "this file is in no git repository" if source.exists() else "there is no such file or directory"
        )
        raise InputError(
            f"{problem}. Name a directory of snapshots, a git repository, or a file in one.", file=source
        )
    stack.enter_context(closing(history))
    snapshots = list(FileMapper(agent, history.names, page).convert_snapshots(history))
    return _SnapshotSource(snapshots, len(snapshots))


def find_repository(path: Path) -> Path | None:
    """Return the innermost git repository that is or contains `path`."""
    path = path.resolve()
    return next(
        (parent for parent in (path, *path.parents) if parent.is_dir() and is_repository(parent)), None
    )


def resolve_inner_source(root: Path, source: str, page: str | None) -> Path:
    """Return the path of `source` for a remote caller, who may read only pages inside the workspace `root`.

    Raises InputError for any other path, with one message, so that it does not tell which paths exist.
    """
    root = root.resolve()
    path = Path(os.path.realpath(root / source)) if "\0" not in source else root.parent
    is_allowed = path.is_relative_to(root) and path.exists() and (page is None or is_page_file(page))
    is_allowed = is_allowed and is_page_file(path.relative_to(root).as_posix())
    if is_allowed and (path.is_file() or is_repository(path)) and (repository := find_repository(path)):
        # A worktree, or a file in a workspace that is part of a repository, has its history elsewhere.
        is_allowed = repository.is_relative_to(root) and (
            _find_git_directory(repository).is_relative_to(root)
        )
    if not is_allowed:
        raise InputError('"source" must be a directory of snapshots or a git history inside the workspace.')
    return path


def _find_git_directory(repository: Path) -> Path:
    output = run_git(repository, "rev-parse", "--path-format=absolute", "--git-common-dir")
    return Path(os.fsdecode(output.removesuffix(b"\n"))).resolve()
