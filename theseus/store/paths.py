"""The location of a workspace's state. This module must not import SQLAlchemy."""

from pathlib import Path
lazy import shutil

STATE_DIRECTORY = ".theseus"


def get_default_store_path(workspace: Path) -> Path:
    return workspace / STATE_DIRECTORY / "store.db"


def delete_page_indexes(workspace: Path) -> None:
    """Delete the search indexes of stored pages, which the next search rebuilds."""
    for directory in (workspace / STATE_DIRECTORY / "index").glob("pages*"):
        shutil.rmtree(directory, ignore_errors=True)
