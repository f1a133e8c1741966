"""Renaming an agent together with its history."""

import re
from pathlib import Path

from theseus.agents.paths import SETTINGS_FILE, list_agent_files
from theseus.errors import InputError, TheseusError
from theseus.store.paths import delete_page_indexes
from theseus.workspace.context import WorkspaceContext
lazy from theseus.store.renaming import rename_agents

_NAME_PATTERN = re.compile(r"\w(?:[\w .-]{0,98}[\w-])?")


def rename_agent(workspace: WorkspaceContext, old: str, new: str) -> list[Path]:
    """Rename the file and the history of the agent `old` to `new`. Return the paths that were affected.

    If the file has been renamed already, only the history is. Raises InputError if `old` does not exist, or
    if `new` is invalid or in use.
    """
    old, new = workspace.resolve_agent_name(old), re.sub(r"(?i)\.ya?ml$", "", new)
    if not _NAME_PATTERN.fullmatch(new) or new.lower() == Path(SETTINGS_FILE).stem:
        raise InputError(f'"{new}" cannot name an agent. Use letters, digits, "-" and "_".')
    paths = {path.stem: path for path in list_agent_files(workspace.root)}
    if old == new or (old in paths and new.casefold() in {name.casefold() for name in paths.keys() - {old}}):
        raise InputError(f'there is already an agent "{new}". Choose another name.')
    store = workspace.get_existing_store()
    if store and new in store.agents.list_names():
        is_only_baseline = new in paths and not store.events.count(agents=[new], everything=True)
        if not is_only_baseline:
            raise InputError(
                f'"{new}" has a history of its own. Choose another name, or delete its file and run'
                f' "theseus prune --forget {new}".'
            )
    agent_id = store.agents.get_profiles([old]).get(old, (0, ""))[0] if store else 0
    affected_paths = []
    # The file goes first: if the process dies in between, the next check detects the rename.
    if path := paths.get(old):
        try:
            affected_paths = [path, path.rename(path.with_name(new + path.suffix))]
        except OSError as error:
            raise TheseusError(f"{path.name} cannot be renamed: {error.strerror}.") from None
    if store and agent_id:
        rename_agents(store, {agent_id: new})
        delete_page_indexes(workspace.root)
    return affected_paths
