"""Validating, writing and deleting agent files."""

import os
import re
import shutil
from pathlib import Path
from typing import Any

from msgspec import to_builtins

from theseus.agents.loader import Agent
from theseus.errors import InputError, TheseusError
from theseus.workspace.context import WorkspaceContext


def parse_agent_text(workspace: WorkspaceContext, text: str, path: Path) -> Agent:
    """Parse `text` as if it were the content of `path`, which need not exist.

    Raises InputError. An error in `text` itself has a line number but no file name.
    """
    try:
        return workspace.create_loader().parse(text, path)
    except InputError as error:
        raise InputError(error.problem, line=error.line) if error.file == path else error from None


def write_agent_file(path: Path, text: str) -> None:
    """Atomically replace the content of `path`, or of its symlink target, keeping the file mode."""
    path = path.resolve()
    temporary_path = path.with_name(f".{path.name}.saving")
    try:
        path.parent.mkdir(exist_ok=True)
        temporary_path.touch()
        if path.exists():
            shutil.copymode(path, temporary_path)
        with temporary_path.open("w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        raise TheseusError(f"{path.name} cannot be written: {error.strerror}.") from None


def delete_agent_file(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise TheseusError(f"{path.name} cannot be deleted: {error.strerror}.") from None


def is_text_watch(agent: Agent) -> bool:
    return not (agent.config.records or agent.config.fields or agent.config.plan)


def build_ignore_settings(agent: Agent, text: str) -> dict[str, Any]:
    """Return the `filters` setting of `agent`, extended to drop every line that contains `text`.

    Each number in `text` matches any number. Raises InputError unless `text` is one line with a letter.
    """
    if "\n" in text.strip() or not re.search(r"[^\W\d]", text):
        raise InputError(
            "the text to ignore must be words within one line. Numbers alone would match too many lines."
        )
    literals = (re.escape(literal).replace("\\ ", " ") for literal in re.split(r"\d+", text.strip()))
    return {"filters": [*to_builtins(agent.config.filters), {"drop": r"\d+".join(literals)}]}
