"""Resolves command-line arguments to workspaces, and runs their event loop."""

import sys
from collections.abc import Coroutine, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
lazy import resource

from theseus.errors import InputError
lazy from theseus.agents.paths import list_agent_files
lazy from theseus.config.plugins import find_workspace_root
lazy from theseus.dataflow.background_loop import run_loop
lazy from theseus.workspace.reader import WorkspaceReader

Target = str | Path
"""An agent's name, or the path of an agent file or of a directory."""

_MIN_OPEN_FILE_LIMIT = 8192


def get_workspace_root() -> Path:
    """Return the root of the workspace that contains the current directory."""
    return find_workspace_root(Path.cwd())


def resolve_target(argument: str | None) -> tuple[Path, Target]:
    """Return the root of the workspace that `argument` refers to, and its target there.

    If `argument` is None, both are the root of the current workspace.
    """
    current_root = get_workspace_root()
    if argument is None:
        return current_root, current_root
    path = Path(argument).absolute()
    is_agent_file = path.suffix.lower() in (".yaml", ".yml") and path.is_file()
    # An agent's name takes precedence over a directory of the same name, which "name/" selects.
    if is_agent_file or (
        path.is_dir() and argument not in (file.stem for file in list_agent_files(current_root))
    ):
        return find_workspace_root(path), path
    return current_root, argument


def group_by_workspace(arguments: Sequence[str] | None) -> dict[Path, list[Target]]:
    """Return the targets of `arguments` by workspace root. No arguments means the current workspace."""
    targets_by_root: dict[Path, list[Target]] = {}
    for root, target in map(resolve_target, arguments) if arguments else [resolve_target(None)]:
        targets_by_root.setdefault(root, []).append(target)
    return targets_by_root


def get_agent_arguments(targets: Sequence[Target]) -> list[str]:
    """Return `targets` as strings, or an empty list, meaning all agents, if one of them is a directory."""
    return [] if any(map(is_directory, targets)) else list(map(str, targets))


def is_directory(target: Target) -> bool:
    return isinstance(target, Path) and target.is_dir()


def open_current_workspace(db: str | None) -> closing[WorkspaceReader]:
    return closing(WorkspaceReader(get_workspace_root(), db))


@contextmanager
def open_reader(argument: str | None, db: str | None) -> Iterator[tuple[WorkspaceReader, str | None]]:
    """Yield a reader for the workspace of `argument`, and the agent's name, or None for a directory."""
    root, target = resolve_target(argument)
    with closing(WorkspaceReader(root, db)) as reader:
        yield reader, None if is_directory(target) else reader.resolve_agent_name(target)


@contextmanager
def open_agent_reader(argument: str, db: str | None) -> Iterator[tuple[WorkspaceReader, str]]:
    """Like `open_reader`, but raise InputError if `argument` is a directory."""
    with open_reader(argument, db) as (reader, name):
        if name is None:
            raise InputError(f"{argument} is a directory. Specify one of its agents.")
        yield reader, name


def run_async[T](coroutine: Coroutine[Any, Any, T]) -> T:
    """Raise the open file limit if it is low, then run `coroutine` in a new event loop."""
    if sys.platform != "win32":
        # A run over many hosts opens hundreds of sockets, and the default limit on macOS is 256.
        soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 < soft_limit < _MIN_OPEN_FILE_LIMIT:
            is_unlimited = hard_limit == resource.RLIM_INFINITY
            new_limit = _MIN_OPEN_FILE_LIMIT if is_unlimited else min(_MIN_OPEN_FILE_LIMIT, hard_limit)
            resource.setrlimit(resource.RLIMIT_NOFILE, (new_limit, hard_limit))
    return run_loop(coroutine)
