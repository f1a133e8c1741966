"""A workspace's directory, clock, secrets and store connection: the input of every query."""

import logging
import os
import threading
from pathlib import Path

from theseus.agents.paths import list_agent_files, make_unknown_agent_error
from theseus.clock import Clock
from theseus.config.secrets import Secrets
from theseus.errors import InputError
from theseus.store.paths import get_default_store_path
from theseus.workspace.lost_history import describe_lost_file, describe_moved_workspace, mark_store_created
lazy from theseus.agents.loader import AgentLoader
lazy from theseus.store import Store
lazy from theseus.store.location import resolve_location
lazy from theseus.store.schema import REDACTION_PENDING_SETTING
lazy from theseus.workspace.store_upgrade import redact_migrated_store

log = logging.getLogger("theseus")


class WorkspaceContext:
    """Opens the store on first use. Safe to share between threads."""

    def __init__(
        self,
        root: str | os.PathLike[str] = ".",
        db: str | os.PathLike[str] | None = None,
        *,
        clock: Clock | None = None,
        secrets: Secrets | None = None,
        name: str | None = None,
    ) -> None:
        """Open the workspace in the directory `root`. Raises InputError if it does not exist.

        `db` is the store's path or URL. It defaults to `THESEUS_DB`, then to a file in `root/.theseus/`.
        `name` identifies the workspace in a shared store, and defaults to its path.
        """
        # Unlike Path.resolve, abspath keeps the name of a symlinked directory.
        self.root = Path(os.path.abspath(root))  # noqa: PTH100
        if not self.root.is_dir():
            raise InputError(f'there is no directory {self.root}. Create a workspace with "theseus init".')
        self.db = db or os.environ.get("THESEUS_DB") or None
        self.clock = clock or Clock()
        self.secrets = secrets or Secrets(self.root)
        self._name = name
        self._store: Store | None = None
        self._store_lock = threading.Lock()
        self._last_warning: str | None = None

    @property
    def store(self) -> Store:
        """The workspace's store. It is created if it does not exist."""
        with self._store_lock:
            if self._store is None:
                self._store = self.open_store()
            return self._store

    def open_store(self, *, must_exist: bool = False) -> Store:
        """Return a new connection to the store, which the caller must close. Logs a loss of history."""
        location = resolve_location(self.db or get_default_store_path(self.root))
        if isinstance(location, Path) and not must_exist:
            self._log_warning(describe_lost_file(self.root, location))
        store = Store(self.db, self.root, name=self._name, must_exist=must_exist)
        try:
            if store.path and not must_exist:
                mark_store_created(store.path)
            if self.db and not must_exist:
                self._log_warning(describe_moved_workspace(self.root, store))
            if store.get_setting(REDACTION_PENDING_SETTING):
                redact_migrated_store(store, self.create_loader())
                store.set_setting(REDACTION_PENDING_SETTING, None)
        except BaseException:
            store.close()
            raise
        return store

    def _log_warning(self, message: str | None) -> None:
        if message and message != self._last_warning:
            self._last_warning = message
            log.warning("Warning: %s", message)

    @property
    def has_store(self) -> bool:
        """False if the workspace uses the default store, and that has not been created yet."""
        return bool(self._store or self.db) or get_default_store_path(self.root).exists()

    def get_existing_store(self) -> Store | None:
        """Return the store, or None if it does not exist. Queries use this so that they never create it."""
        if self.has_store:
            return self.store
        self._log_warning(describe_lost_file(self.root, get_default_store_path(self.root).resolve()))
        return None

    def close(self) -> None:
        if self._store:
            self._store.close()
            self._store = None

    def create_loader(self) -> AgentLoader:
        """Return a new agent loader, which reads the workspace's current defaults."""
        return AgentLoader(self.root, self.secrets)

    def list_agent_names(self) -> list[str]:
        """Return the sorted names of the agents that have a file, stored history, or both."""
        names = {path.stem for path in list_agent_files(self.root)}
        if store := self.get_existing_store():
            names.update(store.agents.list_names())
        return sorted(names)

    def resolve_agent_name(self, agent: str | os.PathLike[str]) -> str:
        """Return the name for `agent`, a name or a file path. Raises InputError if there is no such agent."""
        path, valid_names = Path(agent), self.list_agent_names()
        name = path.stem if path.suffix.lower() in (".yaml", ".yml") else str(agent)
        if name not in valid_names:
            raise make_unknown_agent_error(name, self.root, valid_names)
        return name
