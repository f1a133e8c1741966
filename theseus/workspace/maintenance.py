"""Store maintenance: backup, verification, pruning, and copying to another database.

These operations raise an error if the store does not exist. Creating an empty one would hide a wrong
directory or URL.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from theseus.agents.paths import list_agent_files
from theseus.errors import InputError, format_suggestion
from theseus.store import Store, backup, copy_store, delete_agent_data, prune_history, reclaim_space, verify
from theseus.store.paths import STATE_DIRECTORY
from theseus.store.query_results import PruneResult
from theseus.workspace.context import WorkspaceContext
lazy from theseus.workspace.retention import apply_retention
lazy from theseus.workspace.search import WorkspaceSearch


class VerificationReport(NamedTuple):
    store_label: str
    faults: list[str]


class CopyReport(NamedTuple):
    """What the target store contains after a copy."""

    target_label: str
    agent_count: int
    event_count: int
    version_count: int


class PruneReport(NamedTuple):
    removed: PruneResult
    bytes_before: int
    bytes_after: int


def back_up_store(workspace: WorkspaceContext, path: Path, progress: Callable[[int, int], None]) -> None:
    """Verify the store, and write the data of `workspace` to a new SQLite file at `path`."""
    with _open_existing_store(workspace) as store:
        backup(store, path, progress)


def verify_store(workspace: WorkspaceContext) -> VerificationReport:
    """Read all stored data of `workspace`, and report any corruption. Nothing is modified."""
    with _open_existing_store(workspace) as store:
        return VerificationReport(store.label, verify(store))


def copy_workspace_store(
    source_db: str | None,
    target_db: str,
    *,
    default_root: Path,
    replace: bool,
    progress: Callable[[int, int], None],
) -> CopyReport:
    """Copy one workspace's data from `source_db`, or from the store in use, to `target_db`.

    A store file in a `.theseus/` directory identifies its workspace. If neither store is such a file, the
    workspace is `default_root`. `replace` allows overwriting that workspace's data in the target.
    """
    source_root = _find_owning_workspace(source_db)
    target_root = _find_owning_workspace(target_db) or source_root or default_root
    with (
        _open_existing_store(WorkspaceContext(source_root or target_root, source_db)) as source,
        Store(target_db, target_root) as target,
    ):
        copy_store(source, target, replace=replace, progress=progress)
        return CopyReport(
            target_label=target.label,
            agent_count=len(target.agents.list_names()),
            event_count=target.events.count(everything=True),
            version_count=target.versions.count(),
        )


def prune_old_history(
    workspace: WorkspaceContext, agents: Sequence[str], *, max_age_seconds: float | None, dry_run: bool
) -> PruneReport:
    """Delete old events and page versions of `agents` (names or file paths), or of all agents.

    If `max_age_seconds` is None, each agent's `keep` setting applies.
    """

    def delete_old_rows(store: Store, names: list[str]) -> PruneResult:
        now = workspace.clock.now()
        if max_age_seconds is not None:
            return prune_history(store, dict.fromkeys(names, now - max_age_seconds), dry_run=dry_run)
        loader, selected_names = workspace.create_loader(), set(names)
        paths = [path for path in list_agent_files(workspace.root) if path.stem in selected_names]
        return apply_retention(store, map(loader.load, paths), now, dry_run=dry_run)

    return _delete_and_compact(workspace, agents, delete_old_rows, dry_run=dry_run)


def purge_deleted_agents(workspace: WorkspaceContext, agents: Sequence[str], *, dry_run: bool) -> PruneReport:
    """Delete all stored data of `agents`. Raises InputError if one of them still has a file."""

    def delete_all_rows(store: Store, names: list[str]) -> PruneResult:
        for path in [*list_agent_files(workspace.root), *workspace.root.glob("*.y*ml")]:
            if path.stem in names:
                raise InputError(
                    f'"{path.stem}" is still an agent, and would start from a new baseline. '
                    f"Delete {path} first."
                )
        return delete_agent_data(store, names, dry_run=dry_run)

    return _delete_and_compact(workspace, agents, delete_all_rows, dry_run=dry_run)


def _delete_and_compact(
    workspace: WorkspaceContext,
    agents: Sequence[str],
    delete_rows: Callable[[Store, list[str]], PruneResult],
    *,
    dry_run: bool,
) -> PruneReport:
    """Call `delete_rows`, then reclaim the free space and remove the deleted text from the search index."""
    with _open_existing_store(workspace) as store:
        names, bytes_before = _resolve_stored_names(store, agents), store.get_size()
        removed = delete_rows(store, names)
        if not dry_run:
            reclaim_space(store)
            if (workspace.root / STATE_DIRECTORY / "index").exists():
                WorkspaceSearch(workspace.root, lambda: store).sync_pages()
        return PruneReport(removed, bytes_before, store.get_size())


def _resolve_stored_names(store: Store, agents: Sequence[str]) -> list[str]:
    """Return the names of `agents` (names or file paths), or all names in `store` if `agents` is empty."""
    stored_names = store.agents.list_names()
    names = [agent if agent in stored_names else Path(agent).stem for agent in agents]
    for name in names:
        if name not in stored_names:
            raise InputError(f'the store has no agent "{name}".{format_suggestion(name, stored_names)}')
    return names or stored_names


def _open_existing_store(workspace: WorkspaceContext) -> Store:
    return workspace.open_store(must_exist=True)


def _find_owning_workspace(db: str | None) -> Path | None:
    """Return the root of the workspace whose `.theseus/` directory contains the file `db`, if any."""
    directory = Path(db or ".").absolute().parent
    return directory.parent if directory.name == STATE_DIRECTORY and directory.parent.is_dir() else None
