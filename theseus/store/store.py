"""The Store class: the reads and writes of checks, and the entry point to all other queries."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, Self

from sqlalchemy import select

from theseus.errors import InputError
from theseus.store import agents, blobs, commit, records, schema, tables, versions
from theseus.store.codec import compute_hash_id, decode_json, encode_json
from theseus.store.database import DEFAULT_TIMEOUT, Database, QueryGroup, read_transaction, write_transaction
from theseus.store.events import EventQueries
from theseus.store.leases import LeaseQueries
from theseus.store.location import StoreLocation, get_workspace_name, is_in_state_directory, resolve_location
from theseus.store.model import Commit, Fields, PageVersion, RunSummary, StartUrlState, StoredRecord
from theseus.store.outbox import OutboxQueries
from theseus.store.paths import get_default_store_path
from theseus.store.transaction import Transaction
from theseus.store.workspaces import Tenant


class Store(QueryGroup):
    """One workspace's state, in SQLite or PostgreSQL. Methods are blocking and thread-safe.

    `location` is a path, a URL, or None for `.theseus/store.db` in `workspace`. The schema is migrated if
    needed. A missing store is created, unless `must_exist` is true, which raises InputError instead. `name`
    overrides the workspace's name in a shared store. `timeout` is the number of seconds to wait for the write
    lock or for a lost server.
    """

    def __init__(
        self,
        location: StoreLocation | None,
        workspace: Path,
        *,
        name: str | None = None,
        must_exist: bool = False,
        timeout: float = DEFAULT_TIMEOUT,
    ) -> None:
        resolved = resolve_location(location or get_default_store_path(workspace))
        if must_exist and isinstance(resolved, Path) and not resolved.is_file():
            raise InputError(
                f"there is no store at {resolved}. Run this in a workspace that has been checked"
            )
        self.name = name or get_workspace_name(workspace)
        super().__init__(
            Database(
                resolved, Tenant(self.name, is_in_state_directory(resolved, workspace), must_exist), timeout
            )
        )
        self.label = self.database.backend.label
        """The store's path or URL, without its password."""
        self.path = self.database.backend.path
        """The SQLite file, or None on PostgreSQL."""
        self.agents = agents.AgentQueries(self.database)
        self.records = records.RecordQueries(self.database)
        self.events = EventQueries(self.database)
        self.versions = versions.VersionQueries(self.database)
        self.outbox = OutboxQueries(self.database)
        self.leases = LeaseQueries(self.database)

    @property
    def identity(self) -> str:
        """A random id of this history, by which derived data such as the index recognizes its source."""
        return self.database.identity

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def register_agents(self, names: Collection[str]) -> dict[str, int]:
        """Return the id of each agent in `names`, allocating one on first use."""
        ids = self.database.read(lambda tx: agents.find_agent_ids(tx, names))
        if all(name in ids for name in names):
            return ids
        return self.database.write(lambda tx: agents.register_agents(tx, names))

    @read_transaction
    def get_start_url_states(
        self, tx: Transaction, agent_ids: Collection[int]
    ) -> dict[int, dict[str, StartUrlState]]:
        """Return the committed state of each start URL, by agent id and then by URL."""
        query = tx.select(schema.sources, "agent", "url", "run", "state", "records", "failures", "cause")
        states: dict[int, dict[str, StartUrlState]] = {agent_id: {} for agent_id in agent_ids}
        rows = tx.fetch_rows_in(query, schema.sources.c.agent, states)
        for agent_id, url, run_number, state, record_count, failure_count, cause in rows:
            states[agent_id][url] = StartUrlState(
                url=url,
                run_number=run_number,
                state=state,
                record_count=record_count,
                failure_count=failure_count,
                cause=cause,
            )
        return states

    @read_transaction
    def load_records(self, tx: Transaction, agent_id: int, url: str) -> tuple[dict[str, StoredRecord], bytes]:
        """Return the records of start URL `url` by key, in first-seen order, and its parse results or b""."""
        source_id = compute_hash_id(agent_id, url)
        return records.load_source_records(tx, source_id), _load_state_blob(
            tx, source_id, commit.PARSE_RESULTS_NAME
        ) or b""

    @read_transaction
    def load_state_blob(self, tx: Transaction, agent_id: int, url: str, name: str) -> bytes | None:
        """Return the state blob `name` of start URL `url`, or None if there is none."""
        return _load_state_blob(tx, compute_hash_id(agent_id, url), name)

    @read_transaction
    def load_segments(self, tx: Transaction, hashes: Collection[bytes]) -> dict[bytes, bytes]:
        """Return the cached extraction results by hash, omitting the `hashes` that are not stored."""
        query = tx.select(schema.segments, "digest", "data")
        return tx.fetch_mapping(query, schema.segments.c.digest, hashes)

    @read_transaction
    def read_table(self, tx: Transaction, agent_id: int, name: str) -> list[Fields]:
        """Return the rows of the agent's internal table `name` in insertion order, or [] if it is missing."""
        return tables.read_table(tx, agent_id, name)

    @write_transaction
    def commit(self, tx: Transaction, commits: Sequence[Commit]) -> list[bool]:
        """Write `commits` in one transaction, set their events' ids, and return which were applied.

        A commit is skipped if its start URL has been committed since its check started. An error rolls back
        all of them; `StoreWriter` then isolates the one that caused it.
        """
        return commit.apply_commits(tx, commits)

    @write_transaction
    def add_versions(
        self, tx: Transaction, agent_id: int, source_url: str, at: float, pages: Sequence[PageVersion]
    ) -> None:
        """Store `pages` before their check commits, so that the commit need not hold them in memory."""
        _add_versions(tx, [(agent_id, source_url, at, page) for page in pages])

    @write_transaction
    def import_versions(self, tx: Transaction, pages: Sequence[tuple[int, str, float, PageVersion]]) -> None:
        """Store imported `pages`, given as (agent id, start URL, time, page) tuples, oldest first."""
        _add_versions(tx, pages)

    @write_transaction
    def add_runs(self, tx: Transaction, runs: Sequence[RunSummary]) -> None:
        """Store `runs` and set their ids, which are sequential per agent."""
        agents.add_runs(tx, runs)

    @write_transaction
    def retain_start_urls(self, tx: Transaction, agent_id: int, urls: Collection[str]) -> None:
        """Delete the state and records of the agent's start URLs that are not in `urls`. History is kept."""
        stored_ids = set(tx.fetch_column(tx.select(schema.sources, "id", agent=agent_id)))
        delete_sources(tx, stored_ids - {compute_hash_id(agent_id, url) for url in urls})

    def get_size(self) -> int:
        """Return the size of the database in bytes, including its other workspaces."""
        return self.database.read(lambda tx: tx.backend.get_size(tx.connection))

    @read_transaction
    def get_setting(self, tx: Transaction, name: str) -> Any:
        """Return the JSON value of the workspace setting `name`, or None if it is not set."""
        return decode_json(tx.fetch_scalar(tx.select(schema.settings, "value", name=name)) or "null")

    @write_transaction
    def set_setting(self, tx: Transaction, name: str, value: Any) -> None:
        """Store a small JSON `value` as the workspace setting `name`. None deletes the setting."""
        text = encode_json(value).decode()
        if value is None:
            tx.execute(tx.delete(schema.settings, name=name))
        elif text != tx.fetch_scalar(tx.select(schema.settings, "value", name=name)):
            tx.upsert(schema.settings, [(name, text)])

    @write_transaction
    def update_setting(self, tx: Transaction, name: str, update: Callable[[Any], Any]) -> None:
        """Atomically replace the value of the setting `name`, which may be None, with `update(value)`."""
        value = decode_json(tx.fetch_scalar(tx.select(schema.settings, "value", name=name)) or "null")
        tx.upsert(schema.settings, [(name, encode_json(update(value)).decode())])

    @read_transaction
    def list_other_workspaces(self, tx: Transaction) -> dict[str, set[str]]:
        """Return the agent names of the database's other workspaces, by workspace name."""
        workspaces = schema.workspaces
        query = select(workspaces.c.name, schema.agents.c.name).where(
            schema.agents.c.workspace == workspaces.c.id, workspaces.c.id != tx.workspace
        )
        agent_names: dict[str, set[str]] = {}
        for workspace, agent in tx.connection.execute(query):
            agent_names.setdefault(workspace, set()).add(agent)
        return agent_names


def delete_sources(tx: Transaction, source_ids: Collection[int]) -> None:
    """Delete the start URLs with `source_ids`, and their records and state blobs."""
    for column in (schema.records.c.source, schema.kept.c.source, schema.sources.c.id):
        tx.execute_in(tx.delete(column.table), column, source_ids)


def _add_versions(tx: Transaction, pages: Sequence[tuple[int, str, float, PageVersion]]) -> None:
    blob_buffer = blobs.BlobBuffer()
    versions.add_versions(tx, blob_buffer, pages)
    blob_buffer.flush(tx)


def _load_state_blob(tx: Transaction, source_id: int, name: str) -> bytes | None:
    for base, data in tx.fetch_rows(tx.select(schema.kept, "base", "data", source=source_id, name=name)):
        return blobs.decompress(data, base and blobs.load_blobs(tx, [base])[base])
    return None
