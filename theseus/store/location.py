"""Resolving a store's path or URL, and the name of a workspace within a store."""

import os
from pathlib import Path

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from theseus.errors import InputError
from theseus.store.codec import sanitize_text
from theseus.store.paths import STATE_DIRECTORY

_INVALID_URL_MESSAGE = (
    "the database URL cannot be parsed. Write it like postgresql://user:password@host:5432/name,"
    " with %40 for an @ in the password"
)
_IN_MEMORY_MESSAGE = "an in-memory database cannot be a store. Give a file path, like sqlite:///store.db"

StoreLocation = str | os.PathLike[str]


def parse_database_url(text: str) -> URL:
    """Parse a SQLAlchemy URL. Raises InputError without quoting `text`, which may contain a password."""
    try:
        url = make_url(text.strip())
    except ArgumentError, ValueError:
        url = None
    # After an unescaped @, the rest of a password would be parsed as the host and shown in messages.
    if url is None or "@" in (url.host or "") or (url.host and "@" in (url.database or "")):
        raise InputError(_INVALID_URL_MESSAGE)
    return url.set(drivername="postgresql") if url.drivername == "postgres" else url


def redact_database_url(url: URL) -> str:
    # A password may also be given in the query.
    return url.set(query={}).render_as_string(hide_password=True)


def resolve_location(location: StoreLocation) -> Path | URL:
    """Return the absolute SQLite path or the PostgreSQL URL for `location`. Raises InputError for others."""
    text = os.fspath(location)
    if text.strip() == ":memory:" or text.startswith("file::memory:"):
        raise InputError(_IN_MEMORY_MESSAGE)
    if "://" not in text:
        if "password=" in text or text.startswith(("postgres:", "postgresql:")):
            raise InputError(_INVALID_URL_MESSAGE)
        return Path(text).expanduser().resolve()
    url = parse_database_url(text)
    if url.get_backend_name() == "postgresql":
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite":
        raise InputError(
            f'unsupported database "{url.drivername}" for a store. Give a file path or a postgresql:// URL'
        )
    if url.database in (None, "", ":memory:"):
        raise InputError(_IN_MEMORY_MESSAGE)
    return Path(url.database or "").expanduser().resolve()


def get_workspace_name(workspace: Path) -> str:
    """Return the name of `workspace` in a store: `THESEUS_WORKSPACE` if set, otherwise its absolute path."""
    return sanitize_text(os.environ.get("THESEUS_WORKSPACE") or str(workspace.resolve()))


def is_in_state_directory(location: Path | URL, workspace: Path) -> bool:
    """Return whether `location` is in the `.theseus/` directory of `workspace`, and so moves with it."""
    return isinstance(location, Path) and location.parent == (workspace / STATE_DIRECTORY).resolve()
