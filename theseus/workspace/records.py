"""Queries on agents' current records.

`include_filtered` adds the records that fail `where` or have left the agent's window.
"""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from theseus.workspace.context import WorkspaceContext
from theseus.workspace.model import Fields, RecordEntry


class RecordPage(NamedTuple):
    records: list[RecordEntry]
    total_count: int
    """The number of matching records on all pages."""


def iter_records(
    workspace: WorkspaceContext, agent: str, *, include_filtered: bool = False
) -> Iterator[Fields]:
    """Yield the fields of each record of `agent`, in the order in which they were first seen."""
    store = workspace.get_existing_store()
    records = store.records.stream(agent, everything=include_filtered) if store else ()
    return (record.fields for record in records)


def count_records(workspace: WorkspaceContext, agent: str, *, include_filtered: bool = False) -> int:
    store = workspace.get_existing_store()
    return store.records.count(agent, everything=include_filtered) if store else 0


def get_record_page(
    workspace: WorkspaceContext,
    agent: str,
    *,
    search_text: str = "",
    sort_field: str | None = None,
    descending: bool = False,
    include_filtered: bool = False,
    offset: int = 0,
    limit: int,
) -> RecordPage:
    """Return one page of the records of `agent` that contain `search_text` in any value."""
    if (store := workspace.get_existing_store()) is None:
        return RecordPage([], 0)
    options: dict[str, Any] = {
        "everything": include_filtered,
        "sort": sort_field,
        "descending": descending,
        "offset": offset,
        "limit": limit,
    }
    if search_text:
        return RecordPage(*store.records.search(agent, search_text, **options))
    return RecordPage(
        store.records.list_page(agent, **options), store.records.count(agent, everything=include_filtered)
    )


def find_record(
    workspace: WorkspaceContext, agent: str, key: str, start_url: str | None = None
) -> RecordEntry | None:
    """Return the record with `key`, even a filtered one, from `start_url` or from any start URL."""
    store = workspace.get_existing_store()
    records = store.records.list_page(agent, key=key, everything=True) if store else ()
    return next((record for record in records if start_url in (None, record.url)), None)


def get_single_records(workspace: WorkspaceContext, agents: Collection[str]) -> dict[str, RecordEntry]:
    """Return the record of each of `agents`, in one query. Each agent must have at most one record."""
    store = workspace.get_existing_store()
    return store.records.get_single_records(agents) if store else {}
