"""Warnings for a workspace that has been checked before, but whose history is not where it should be."""

import os
from contextlib import suppress
from pathlib import Path

from theseus.agents.paths import list_agent_files
from theseus.store.paths import STATE_DIRECTORY, get_default_store_path
lazy from theseus.store import Store

_MARKER_SUFFIX = ".created"
_CONSEQUENCE = "Every agent starts from a new baseline, so changes since the last check are not reported."


def describe_lost_file(root: Path, path: Path) -> str | None:
    """Return a warning if the SQLite store at `path` is empty, or is missing although it has existed."""
    try:
        if path.stat().st_size:
            return None
        problem = "has zero length"
    except FileNotFoundError:
        traces = [path.with_name(f"{path.name}-wal"), _get_marker_path(path)]
        if path == get_default_store_path(root).resolve():
            traces.append(path.parent / "index" / "pages")
            # Nothing leaves the state directory empty but the deletion of its store.
            traces += [] if any(path.parent.glob("*")) else [path.parent]
        if not any(map(os.path.lexists, traces)):
            return None
        problem = "is missing"
    except OSError:  # Opening the store reports the cause.
        return None
    return (
        f"the store {path} {problem}, so its history is lost. {_CONSEQUENCE}"
        f' To restore a backup, run "theseus copy-store BACKUP {path} --replace".'
    )


def mark_store_created(path: Path) -> None:
    """Leave a trace of the store at `path`, if that is in a state directory."""
    if path.parent.name == STATE_DIRECTORY and not (marker_path := _get_marker_path(path)).exists():
        with suppress(OSError):
            marker_path.touch(mode=0o600)


def describe_moved_workspace(root: Path, store: Store) -> str | None:
    """Return a warning if the agents in `root` have no history, but those of a vanished directory do."""
    if store.agents.has_rows():
        return None
    for name, agent_names in store.list_other_workspaces().items():
        is_gone = (
            Path(name).is_absolute()
            and not any(Path(name).glob("*.y*ml"))
            and not Path(name, "agents").exists()
        )
        if is_gone and any(path.stem in agent_names for path in list_agent_files(root)):
            return (
                f"the store {store.label} has no history of this workspace, but has one of {name}, which is"
                f" gone. {_CONSEQUENCE} If the workspace was moved, set THESEUS_WORKSPACE={name} to continue"
                " that history."
            )
    return None


def _get_marker_path(path: Path) -> Path:
    return path.with_name(f".{path.name}{_MARKER_SUFFIX}")
