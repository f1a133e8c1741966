"""Read the latest page version of a workspace's default SQLite store without importing SQLAlchemy.

That import would add about 0.2 seconds to a `theseus find` whose index is already up to date.
"""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

_LATEST_VERSION_QUERY = """
SELECT workspace.identity, version.id, version.at, version.blob, coalesce(deleted.value, 0)
FROM theseus_workspaces workspace
JOIN theseus_counters last ON last.workspace = workspace.id AND last.name = 'theseus_versions'
JOIN theseus_versions version ON version.workspace = workspace.id AND version.id = last.value
LEFT JOIN theseus_counters deleted ON deleted.workspace = workspace.id AND deleted.name = 'versions deleted'
WHERE workspace.home
"""


class LatestVersion(NamedTuple):
    """The store's identity, its most recently added page version, and its count of deletions."""

    store: str
    id: int
    at: float
    digest: bytes
    deletions: int


def probe_latest_version(path: Path) -> LatestVersion | None:
    """Return the latest version in the database at `path`, or None if it has none or cannot be read.

    Never waits for a lock. After None, the caller opens the store normally, which reports any error.
    """
    try:
        with closing(
            sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", timeout=0, uri=True)
        ) as connection:
            row = connection.execute(_LATEST_VERSION_QUERY).fetchone()
    except sqlite3.Error:
        return None
    return LatestVersion(*row) if row else None
