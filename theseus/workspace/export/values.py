"""Lists every value that an agent's records have had."""

from typing import Any

from theseus.changes.duplicates import get_public_key
from theseus.errors import InputError
from theseus.workspace.context import WorkspaceContext
from theseus.workspace.model import Fields, format_timestamp

type _RecordId = tuple[str, str]
"""The start URL and the key."""


def list_past_values(workspace: WorkspaceContext, agent: str) -> list[dict[str, Any]]:
    """Return one row for each state of each record of `agent`, oldest first.

    A state that no event introduced is a `baseline` row: the first one, or one after an edit of the agent.
    """
    store = workspace.get_existing_store()
    records = list(store.records.stream(agent, everything=True)) if store else []
    first_seen = {(record.url, get_public_key(record.key)): record.first_seen for record in reversed(records)}
    first_versions = store.versions.list_page(agent, limit=1) if store else []
    entries: list[tuple[float, str, _RecordId, Fields]] = []
    latest_states: dict[_RecordId, list[Fields]] = {}
    kinds = ["new", "changed", "removed"]
    for event in store.events.stream(agents=[agent], kinds=kinds, everything=True) if store else ():
        record_id = event.url, event.key
        is_first = record_id not in latest_states
        states = latest_states.setdefault(record_id, [])
        if event.previous in states:
            states.remove(event.previous)
        elif event.previous is not None:
            start_time = first_seen.get(record_id, event.at)
            if start_time >= event.at and first_versions:
                start_time = first_versions[0].at
            entries.append(
                (min(start_time, event.at) if is_first else event.at, "baseline", record_id, event.previous)
            )
        entries.append((event.at, event.event, record_id, event.record or {}))
        states.append(event.record or {})
    for record in records:
        record_id = record.url, get_public_key(record.key)
        if record.fields not in latest_states.get(record_id, ()):
            entries.append((record.last_changed, "baseline", record_id, record.fields))
    if not entries:
        raise InputError(f'"{agent}" has no stored records yet. Check it with "theseus run".')
    entries.sort(key=lambda entry: entry[0])
    return [
        {"at": format_timestamp(time), "event": kind, "key": key, "url": url}
        | {f"record.{name}": value for name, value in fields.items()}
        for time, kind, (url, key), fields in entries
    ]
