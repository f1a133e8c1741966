"""Queries about agents: ids, run summaries, paused state and status."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple
from sqlalchemy import ColumnElement, Table, case, func, or_

from theseus.store import schema
from theseus.store.blobs import compress, decompress
from theseus.store.codec import decode_json, encode_json
from theseus.store.database import QueryGroup, read_transaction, write_transaction
from theseus.store.model import RunSummary, StartUrlState
from theseus.store.query_results import StoredAgentStatus, StoreSummary
from theseus.store.schema import agents, figures, runs, sources
from theseus.store.transaction import AnyRow, SelectQuery, Transaction

MAX_STORED_RUNS = 100
"""Runs stored per agent. Each new run overwrites the oldest, so a store without changes does not grow."""

MAX_STORED_METRICS = 10
"""Runs per agent whose `RunSummary.figures` are stored."""

_RUN_COLUMNS = RunSummary.__struct_fields__[1 : RunSummary.__struct_fields__.index("notes")]
"""The time and count columns of `runs`, in the order of `RunSummary`'s fields."""


def find_agent_ids(tx: Transaction, names: Collection[str]) -> dict[str, int]:
    """Return the ids by name, omitting the `names` that are not registered."""
    return tx.fetch_mapping(tx.select(agents, "name", "id"), agents.c.name, names)


def get_agent_id(tx: Transaction, name: str) -> int:
    """Return the id of the agent `name`, or 0, which matches no row, if it is not registered."""
    return int(tx.fetch_scalar(tx.select(agents, "id", name=name)) or 0)


def register_agents(tx: Transaction, names: Collection[str]) -> dict[str, int]:
    """Return the ids by name, inserting a row for each of `names` that has none."""
    ids = find_agent_ids(tx, names)
    new_names = [name for name in dict.fromkeys(names) if name not in ids]
    new_ids = tx.insert_with_ids(agents, [astuple(AgentRow(0, name))[1:] for name in new_names])
    return ids | dict(zip(new_names, new_ids, strict=True))


def select_agent_name(tx: Transaction, table: Table) -> ColumnElement[str]:
    """Return a scalar subquery for the agent name of a row of `table`.

    A join would let the query planner choose a slow join order.
    """
    return tx.select(agents, "name", id=table.c.agent).scalar_subquery()


class AgentRow(Struct):
    """A row of the `agents` table. The fields are its columns, in order."""

    id: int
    name: str
    paused: bool = False
    last_run: int = 0
    last_event_at: float | None = None
    read_through: int = 0
    unread: int = 0
    suppressed: int = 0
    profile: str = ""


@contextmanager
def update_agent_rows(tx: Transaction, ids: Collection[int]) -> Iterator[dict[int, AgentRow]]:
    """Yield the mutable rows of the agents with `ids`, by id, and write them back in one statement."""
    stored_rows = (
        tx.fetch_rows_in(tx.select(agents, *AgentRow.__struct_fields__), agents.c.id, ids) if ids else []
    )
    rows = {row[0]: AgentRow(*row) for row in stored_rows}
    yield rows
    tx.upsert(agents, [astuple(row) for row in rows.values()], immutable_columns=("name",))


def add_runs(tx: Transaction, summaries: Sequence[RunSummary]) -> None:
    """Assign each run its `id`, and write it to its slot in the `runs` and `figures` ring buffers."""
    ids = register_agents(tx, [run.agent for run in summaries])
    run_rows, metric_rows = {}, {}
    with update_agent_rows(tx, ids.values()) as rows:
        for run in summaries:
            row = rows[ids[run.agent]]
            row.last_run = run.id = row.last_run + 1
            counts = (getattr(run, name) for name in _RUN_COLUMNS)
            run_rows[row.id, run.id % MAX_STORED_RUNS] = (run.id, *counts, encode_json(run.notes).decode())
            metric_rows[row.id, run.id % MAX_STORED_METRICS] = (run.id, compress(encode_json(run.figures)))
    tx.upsert(runs, [(*slot, *values) for slot, values in run_rows.items()])
    tx.upsert(figures, [(*slot, *values) for slot, values in metric_rows.items()])


def _decode_run(agent: str, row: Sequence[Any]) -> RunSummary:
    run = RunSummary(agent, *row[1:-1])
    run.id, run.notes = row[0], decode_json(row[-1])
    return run


class AgentQueries(QueryGroup):
    @read_transaction
    def list_names(self, tx: Transaction) -> list[str]:
        """Return the sorted names of all agents with stored data, including those whose file was deleted."""
        exists_conditions = (
            tx.select(table, "agent", agent=agents.c.id).exists() for table in (sources, schema.events)
        )
        return sorted(
            tx.fetch_column(
                tx.select(agents, "name").where(
                    or_(agents.c.paused, agents.c.last_run > 0, *exists_conditions)
                )
            )
        )

    @read_transaction
    def has_rows(self, tx: Transaction) -> bool:
        return bool(tx.get_last_id(agents))

    @read_transaction
    def get_profiles(
        self, tx: Transaction, names: Collection[str] | None = None, *, only_checked: bool = False
    ) -> dict[str, tuple[int, str]]:
        """Return the id and the profile of each registered agent in `names`, or of all if that is None.

        A profile is text that is opaque to the store. `only_checked` omits the agents without stored data.
        """
        query = tx.select(agents, "name", "id", "profile")
        if only_checked:
            tables = (sources, schema.events, schema.versions)
            query = query.where(
                or_(*(tx.select(table, "agent", agent=agents.c.id).exists() for table in tables))
            )
        rows = tx.fetch_rows(query) if names is None else tx.fetch_rows_in(query, agents.c.name, names)
        return {name: (agent_id, profile) for name, agent_id, profile in rows}

    @write_transaction
    def set_profiles(self, tx: Transaction, profiles: Mapping[str, str]) -> dict[str, int]:
        """Store `profiles` by agent name, registering the agents if necessary, and return their ids."""
        ids = register_agents(tx, profiles)
        with update_agent_rows(tx, ids.values()) as rows:
            for name, agent_id in ids.items():
                rows[agent_id].profile = profiles[name]
        return ids

    @read_transaction
    def get_longest_intervals(self, tx: Transaction, names: Collection[str]) -> dict[str, float]:
        """Return the longest time between two consecutive stored runs of each of `names` that has two."""
        ids = find_agent_ids(tx, names)
        previous_start = func.lag(runs.c.started).over(partition_by=runs.c.agent, order_by=runs.c.id)
        query = tx.select(runs, "agent", runs.c.started - previous_start)
        intervals: dict[int, float] = {}
        for agent_id, interval in tx.fetch_rows_in(query, runs.c.agent, ids.values()):
            if interval is not None:
                intervals[agent_id] = max(interval, intervals.get(agent_id, 0.0))
        return {name: intervals[agent_id] for name, agent_id in ids.items() if agent_id in intervals}

    @read_transaction
    def get_paused_names(self, tx: Transaction) -> set[str]:
        return set(tx.fetch_column(tx.select(agents, "name", paused=True)))

    @write_transaction
    def set_paused(self, tx: Transaction, names: Collection[str], paused: bool) -> None:
        tx.execute_in(
            tx.update(agents).values(paused=paused), agents.c.id, register_agents(tx, names).values()
        )

    @read_transaction
    def list_runs(
        self, tx: Transaction, agent: str, limit: int = MAX_STORED_RUNS, before: int | None = None
    ) -> list[RunSummary]:
        """Return up to `limit` runs of `agent`, newest first, with ids below `before` if that is set."""
        agent_id = get_agent_id(tx, agent)
        query = tx.select(runs, "id", *_RUN_COLUMNS, "notes", agent=agent_id).order_by(runs.c.id.desc())
        rows = tx.fetch_rows((query if before is None else query.where(runs.c.id < before)).limit(limit))
        runs_by_id = {row[0]: _decode_run(agent, row) for row in rows}
        for run_id, data in tx.fetch_rows_in(
            tx.select(figures, "run", "data", agent=agent_id), figures.c.run, runs_by_id
        ):
            runs_by_id[run_id].figures = decode_json(decompress(data))
        return list(runs_by_id.values())

    @read_transaction
    def get_last_start_times(self, tx: Transaction, names: Collection[str] | None = None) -> dict[str, float]:
        """Return the start time of each agent's last run, omitting agents that have never run.

        `names=None` selects all agents.
        """
        query = _join_last_run(tx, tx.select(agents, "name", runs.c.started)).where(agents.c.last_run > 0)
        rows = tx.fetch_rows(query) if names is None else tx.fetch_rows_in(query, agents.c.name, names)
        return {row[0]: row[1] for row in rows}

    @read_transaction
    def get_summary(self, tx: Transaction) -> StoreSummary:
        failing = tx.select(sources, "agent").where(sources.c.failures > 0)
        return StoreSummary(
            failing=set(tx.fetch_column(tx.select(agents, "name").where(agents.c.id.in_(failing)))),
            paused=set(tx.fetch_column(tx.select(agents, "name", paused=True))),
            unread=int(tx.fetch_scalar(tx.select(agents, func.sum(agents.c.unread))) or 0),
            undelivered=tx.count_rows(schema.outbox),
        )

    @read_transaction
    def list_failing_start_urls(
        self, tx: Transaction, agent: str, limit: int | None = None
    ) -> list[StartUrlState]:
        """Return the start URLs of `agent` whose last check failed, highest `failure_count` first."""
        query = tx.select(
            sources, "url", "run", "state", "records", "failures", "cause", agent=get_agent_id(tx, agent)
        )
        query = query.where(sources.c.failures > 0).order_by(sources.c.failures.desc(), sources.c.url)
        return [StartUrlState(*row) for row in tx.fetch_rows(query.limit(limit))]

    @read_transaction
    def get_statuses(
        self, tx: Transaction, names: Collection[str] | None = None
    ) -> dict[str, StoredAgentStatus]:
        """Return the status of each registered agent in `names`, or of all agents if it is None."""
        ids = None if names is None else find_agent_ids(tx, names).values()

        def fetch_agent_rows(query: SelectQuery, agent_column: ColumnElement[int]) -> Sequence[AnyRow]:
            return tx.fetch_rows(query) if ids is None else tx.fetch_rows_in(query, agent_column, ids)

        statuses = {}
        run_columns = (runs.c[name] for name in ("id", *_RUN_COLUMNS, "notes"))
        query = tx.select(
            agents, "id", "name", "paused", "unread", "suppressed", "last_event_at", *run_columns
        )
        rows = fetch_agent_rows(_join_last_run(tx, query), agents.c.id)
        for agent_id, name, paused, unread, suppressed, last_event_at, *run_row in rows:
            statuses[agent_id] = StoredAgentStatus(
                name=name,
                paused=paused,
                unread=unread,
                suppressed_count=suppressed,
                last_event_at=last_event_at,
                last_run=_decode_run(name, run_row) if run_row[0] else None,
            )
        rows = fetch_agent_rows(_select_start_url_totals(tx), sources.c.agent)
        for agent_id, start_url_count, record_count, failing_count, cause in rows:
            status = statuses[agent_id]
            status.start_url_count, status.record_count = start_url_count, int(record_count)
            status.failing_count, status.cause = failing_count, cause
        rows = fetch_agent_rows(_select_undelivered_counts(tx), schema.routes.c.agent)
        for agent_id, undelivered_count, rejected_count in rows:
            statuses[agent_id].pending_count = undelivered_count - rejected_count
            statuses[agent_id].rejected_count = rejected_count
        return {status.name: status for status in statuses.values()}


def _join_last_run(tx: Transaction, query: SelectQuery) -> SelectQuery:
    return query.outerjoin(
        runs, tx.build_condition(runs, agent=agents.c.id, slot=agents.c.last_run % MAX_STORED_RUNS)
    )


def _select_start_url_totals(tx: Transaction) -> SelectQuery:
    failing = sources.c.failures > 0
    totals = (func.count(), func.sum(sources.c.records), func.count(case((failing, 1))))
    cause = func.min(case((failing, sources.c.cause)))
    return tx.select(sources, "agent", *totals, cause).group_by(sources.c.agent)


def _select_undelivered_counts(tx: Transaction) -> SelectQuery:
    outbox, routes, batches = schema.outbox, schema.routes, schema.batches
    return (
        tx.select(outbox, routes.c.agent, func.count(), func.count(case((batches.c.refused, 1))))
        .join(routes, tx.build_condition(routes, id=outbox.c.route))
        .outerjoin(batches, tx.build_condition(batches, id=outbox.c.batch))
        .group_by(routes.c.agent)
    )
