"""An in-memory copy of a workspace's agents, reloaded when their files change."""

import logging
import os
import threading
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from theseus.agents.loader import Agent
from theseus.agents.paths import SETTINGS_FILE, list_agent_files
from theseus.errors import InputError
from theseus.workspace.context import WorkspaceContext
from theseus.workspace.status import AgentFileState

log = logging.getLogger("theseus")

_SCANS_PER_RETRY = 10

FileSignature = tuple[int, int, int] | None
"""A file's ctime, size and inode, or None if it cannot be accessed."""


@dataclass(frozen=True, slots=True)
class RegistryEntry(AgentFileState):
    path: Path
    signatures: dict[str, FileSignature]
    """The signatures, at load time, of the agent file and of the files that it references."""

    @property
    def is_modified(self) -> bool:
        return any(_read_signature(path) != signature for path, signature in self.signatures.items())


class AgentRegistry:
    """Loads agent files and detects edits.

    The methods block on file I/O. Public attributes are replaced, never mutated, so any thread may read them.
    """

    def __init__(self, workspace: WorkspaceContext) -> None:
        self.entries: dict[str, RegistryEntry] = {}
        """Keyed by agent name, in case-insensitive order."""
        self.names_by_tag: dict[str, list[str]] = {}
        self._workspace = workspace
        self._loader = workspace.create_loader()
        self._shared_signatures: dict[Path, FileSignature] = {}
        self._duplicate_names: set[str] = set()
        self._directory_listings: list[list[str]] = []
        self._cached_files: tuple[dict[str, Path], set[str]] = {}, set()
        self._scan_count = 0
        self._load_lock = threading.Lock()

    def scan_files(self) -> set[str]:
        """Load added and edited files, drop deleted ones, and return the names of the affected agents."""
        paths, duplicate_names = self._list_files()
        shared_signatures, entries = self._read_shared_signatures(), self.entries
        stale_names = (paths.keys() ^ entries.keys()) | (duplicate_names ^ self._duplicate_names)
        if shared_signatures != self._shared_signatures:
            self._shared_signatures, self._loader = shared_signatures, self._workspace.create_loader()
            stale_names |= entries.keys()
        self._duplicate_names = duplicate_names
        stale_names |= {name for name, entry in entries.items() if entry.is_modified}
        # Retry invalid files periodically: a missing dependency, such as a file or a program, may exist now.
        self._scan_count += 1
        is_retry_due = self._scan_count % _SCANS_PER_RETRY == 0
        retry_names = {name for name, entry in entries.items() if entry.error} if is_retry_due else set()
        self.load_files([paths.get(name) or entries[name].path for name in stale_names | retry_names])
        return stale_names | {
            name
            for name in retry_names - stale_names
            if _get_error_message(self.entries.get(name)) != _get_error_message(entries[name])
        }

    def load_files(self, paths: Iterable[Path]) -> None:
        """Load the agent files at `paths`, and drop the entries of those that no longer exist."""
        with self._load_lock:
            if loaded := {path.stem: self._load_entry(path) for path in paths}:
                merged = sorted((self.entries | loaded).items(), key=lambda item: item[0].casefold())
                self.entries = {name: entry for name, entry in merged if entry}
                self.names_by_tag = _group_names_by_tag(self.entries)

    def _list_files(self) -> tuple[dict[str, Path], set[str]]:
        """Return the path of each agent by name, and the names that more than one file has."""
        root = self._workspace.root
        # Comparing raw directory listings is ten times faster than creating a Path per file.
        listings = [os.listdir(path) for path in (root, root / "agents") if path.is_dir()]  # noqa: PTH208
        if listings != self._directory_listings:
            paths = list_agent_files(root)
            name_counts = Counter(path.stem for path in paths)
            duplicate_names = {name for name, count in name_counts.items() if count > 1}
            self._cached_files = {path.stem: path for path in paths}, duplicate_names
            self._directory_listings = listings
        return self._cached_files

    def _load_entry(self, path: Path) -> RegistryEntry | None:
        # Read the signature first, so that the next scan detects an edit made during the load.
        signatures = {str(path): _read_signature(path)}
        if not os.path.lexists(path):
            return None
        previous = self.entries.get(path.stem)
        agent, error = previous.agent if previous else None, None
        try:
            agent = self._load_agent(path)
        except InputError as load_error:
            # Copy the error, because its traceback would keep the parser's objects alive.
            error = InputError(load_error.problem, file=load_error.file, line=load_error.line)
            if str(error) != _get_error_message(previous):
                log.error("%s%s", error, " Its last valid version keeps running." if agent else "")
        for reference in filter(None, (agent.config.urls_file, agent.config.plan) if agent else ()):
            referenced_path = str(path.parent / reference)
            signatures.setdefault(referenced_path, _read_signature(referenced_path))
        return RegistryEntry(agent=agent, error=error, path=path, signatures=signatures)

    def _load_agent(self, path: Path) -> Agent:
        if path.stem in self._duplicate_names:
            raise InputError(f'another agent file has the same name, "{path.stem}". Rename one.', file=path)
        return self._loader.load(path)

    def _read_shared_signatures(self) -> dict[Path, FileSignature]:
        """Return the signatures of the files that any agent may depend on."""
        root = self._workspace.root
        paths = (root / SETTINGS_FILE, root / ".env", *root.glob("operators/**/*.py"), *root.glob("plans/*"))
        return {path: _read_signature(path) for path in paths if not path.is_dir()}


def _group_names_by_tag(entries: dict[str, RegistryEntry]) -> dict[str, list[str]]:
    names_by_tag: dict[str, list[str]] = {}
    for name, entry in entries.items():
        for tag in set(entry.agent.tags) if entry.agent else ():
            names_by_tag.setdefault(tag, []).append(name)
    return names_by_tag


def _get_error_message(entry: RegistryEntry | None) -> str | None:
    return str(entry.error) if entry and entry.error else None


def _read_signature(path: str | os.PathLike[str]) -> FileSignature:
    try:
        # With 10,000 files per scan, creating Path objects would cost more than the system calls.
        file_stat = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    return file_stat.st_ctime_ns, file_stat.st_size, file_stat.st_ino
