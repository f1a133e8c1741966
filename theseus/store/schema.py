"""The table definitions. A change here needs a migration and a new `REVISION`.

Every row belongs to one workspace, and ids are per workspace, so a workspace can be copied
into a shared database with its ids intact. Long text (URLs, keys, destinations) is indexed
by its hash, because PostgreSQL limits an index entry to 2,704 bytes.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    PrimaryKeyConstraint,
    Table,
    Text,
)
from sqlalchemy.types import TypeEngine

REVISION = "0002"
TABLE_PREFIX = "theseus_"

REDACTION_PENDING_SETTING = "redaction pending"
"""Set by a migration until the workspace's credentials have been removed from its history."""

metadata = MetaData()

revision = Table(f"{TABLE_PREFIX}revision", MetaData(), Column("version_num", Text, primary_key=True))
"""Alembic's version table, declared here so that opening a current store need not import Alembic."""

# `home` marks the workspace that owns the store, if the file is in a `.theseus/` directory.
workspaces = Table(
    f"{TABLE_PREFIX}workspaces",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("name", Text, nullable=False, unique=True),
    Column("home", Boolean, nullable=False),
    Column("identity", Text, nullable=False),
)


def _define_table(name: str, /, primary: str, optional: str = "", **columns: type[TypeEngine[Any]]) -> Table:
    """Define a table with a `workspace` column. `primary` and `optional` are space-separated column names."""
    return Table(
        TABLE_PREFIX + name,
        metadata,
        Column("workspace", Integer, nullable=False),
        *(
            Column(column, column_type, nullable=column in optional.split())
            for column, column_type in columns.items()
        ),
        PrimaryKeyConstraint("workspace", *primary.split()),
    )


def _define_index(table: Table, name: str, columns: str) -> None:
    Index(f"{table.name}_{name}", table.c.workspace, *(table.c[column] for column in columns.split()))


counters = _define_table("counters", primary="name", name=Text, value=BigInteger)

settings = _define_table("settings", primary="name", name=Text, value=Text)

leases = _define_table("leases", primary="holder", holder=Text, until=Double)

agents = _define_table(
    "agents",
    primary="id",
    optional="last_event_at",
    id=BigInteger,
    name=Text,
    paused=Boolean,
    last_run=BigInteger,
    last_event_at=Double,
    read_through=BigInteger,
    unread=BigInteger,
    suppressed=BigInteger,
    profile=Text,
)
_define_index(agents, "by_name", "name")

# One row per start URL of an agent.
sources = _define_table(
    "sources",
    primary="id",
    optional="cause",
    id=BigInteger,
    agent=BigInteger,
    url=Text,
    run=BigInteger,
    state=LargeBinary,
    records=BigInteger,
    failures=BigInteger,
    cause=Text,
)
_define_index(sources, "by_agent", "agent")

# When `blob` is set it holds the fields, and `fields` only an excerpt to sort by.
records = _define_table(
    "records",
    primary="source key_hash",
    optional="blob notes",
    source=BigInteger,
    key_hash=BigInteger,
    agent=BigInteger,
    position=BigInteger,
    wanted=Boolean,
    present=Boolean,
    first_seen=Double,
    last_changed=Double,
    key=LargeBinary,
    fields=Text,
    blob=LargeBinary,
    notes=Text,
)
_define_index(records, "by_agent", "agent position wanted present")

# The state blobs of each start URL. `base` is the digest of the blob that `data` is a delta against.
kept = _define_table(
    "kept",
    primary="source name",
    optional="base",
    source=BigInteger,
    name=Text,
    base=LargeBinary,
    data=LargeBinary,
)

events = _define_table(
    "events",
    primary="id",
    optional="record record_blob previous previous_blob diff diff_blob suppressed summary",
    id=BigInteger,
    agent=BigInteger,
    kind=Text,
    at=Double,
    reported=Boolean,
    key_hash=BigInteger,
    key=LargeBinary,
    url=Text,
    record=Text,
    record_blob=LargeBinary,
    previous=Text,
    previous_blob=LargeBinary,
    diff=Text,
    diff_blob=LargeBinary,
    suppressed=Text,
    summary=Text,
)
_define_index(events, "by_id", "id reported kind at agent")
_define_index(events, "by_agent", "agent id reported kind at")
_define_index(events, "by_key", "key_hash id")

versions = _define_table(
    "versions",
    primary="id",
    optional="encoding",
    id=BigInteger,
    agent=BigInteger,
    page=BigInteger,
    at=Double,
    source_url=Text,
    url=Text,
    content_type=Text,
    encoding=Text,
    size=BigInteger,
    blob=LargeBinary,
)
_define_index(versions, "by_agent", "agent id")
_define_index(versions, "by_page", "page id")

blobs = _define_table(
    "blobs",
    primary="digest",
    optional="base",
    digest=LargeBinary,
    base=LargeBinary,
    cost=BigInteger,
    data=LargeBinary,
)

segments = _define_table("segments", primary="digest", digest=LargeBinary, at=Double, data=LargeBinary)

table_rows = _define_table(
    "table_rows", primary="agent name id", agent=BigInteger, name=Text, id=BigInteger, fields=Text
)

# `runs` is a ring buffer per agent, indexed by `slot`. `figures`, the runs' metrics, is a smaller one.
runs = _define_table(
    "runs",
    primary="agent slot",
    agent=BigInteger,
    slot=Integer,
    id=BigInteger,
    started=Double,
    seconds=Double,
    checked=BigInteger,
    failed=BigInteger,
    records=BigInteger,
    new=BigInteger,
    changed=BigInteger,
    removed=BigInteger,
    baselines=BigInteger,
    notes=Text,
)

figures = _define_table(
    "figures", primary="agent slot", agent=BigInteger, slot=Integer, run=BigInteger, data=LargeBinary
)

# A route is one agent's deliveries of one kind to one destination.
routes = _define_table(
    "routes", primary="id", id=BigInteger, agent=BigInteger, address=BigInteger, kind=Text, destination=Text
)
_define_index(routes, "by_address", "address")

# `batch` is 0 until the item is assigned to a batch.
outbox = _define_table(
    "outbox",
    primary="id",
    optional="event payload",
    id=BigInteger,
    route=BigInteger,
    batch=BigInteger,
    at=Double,
    due=Double,
    event=BigInteger,
    payload=Text,
)
_define_index(outbox, "by_batch", "batch route")

batches = _define_table(
    "batches",
    primary="id",
    optional="error recipients",
    id=BigInteger,
    route=BigInteger,
    key=Text,
    size=BigInteger,
    since=Double,
    attempts=BigInteger,
    retry_at=Double,
    claimed_until=Double,
    refused=Boolean,
    error=Text,
    failed_at=Double,
    recipients=Text,
)
_define_index(batches, "by_route", "route")

WORKSPACE_TABLES = [table for table in metadata.tables.values() if table is not workspaces]
