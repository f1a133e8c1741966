"""Store imported history as versions of an agent's page.

If the newest snapshot comes with its page, that becomes the agent's baseline.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from theseus.agents.loader import Agent
from theseus.documents.document import EXTRACTED_TEXT_CONTENT_TYPE
from theseus.documents.text import normalize_lines
from theseus.errors import InputError
from theseus.importers.agent_builder import ImportedSnapshot
from theseus.store.model import PageVersion
from theseus.workspace.reader import WorkspaceReader
lazy from theseus.importers.baselines import can_read_page, store_baselines

_MAX_BATCH_BYTES = 32 << 20
_MAX_BATCH_VERSIONS = 5000


class ImportedHistory(NamedTuple):
    get_agent: Callable[[], Agent]
    """Called only if there are snapshots to store."""
    snapshots: Sequence[ImportedSnapshot]


def store_histories(workspace: WorkspaceReader, histories: Mapping[str, ImportedHistory]) -> Counter[str]:
    """Store the snapshots that are newer than each agent's latest version, and return their count by agent.

    A repeated import therefore adds nothing, and completes an interrupted one.
    """
    store, baselines = workspace.store, []
    agent_ids, counts = store.register_agents(histories), Counter[str]()
    batch, batch_bytes, is_store_empty = [], 0, not store.versions.get_last_id()
    for name, (get_agent, snapshots) in histories.items():
        newest = [] if is_store_empty else store.versions.list_page(name, limit=1, newest_first=True)
        if not (
            new_snapshots := [
                snapshot for snapshot in snapshots if not newest or snapshot.timestamp > newest[0].at
            ]
        ):
            continue
        try:
            agent = get_agent()
        except InputError:
            continue  # The agent file has been made invalid. A later import will add its history.
        url, (timestamp, _, page) = agent.urls[0], new_snapshots[-1]
        # After a live check, a newer page would absorb changes that this agent has yet to report.
        if page and not store.agents.list_runs(name, 1) and can_read_page(agent, page):
            baselines.append((agent, timestamp, page))
            new_snapshots.pop()
            counts[name] += 1
        previous_body = store.versions.load_bodies([newest[0].id]).get(newest[0].id) if newest else None
        for timestamp, content_type, body in _iter_changed_bodies(agent, new_snapshots, previous_body):
            batch.append((agent_ids[name], url, timestamp, PageVersion(url, content_type, body)))
            counts[name] += 1
            if (batch_bytes := batch_bytes + len(body)) >= _MAX_BATCH_BYTES or len(
                batch
            ) >= _MAX_BATCH_VERSIONS:
                store.import_versions(batch)
                batch, batch_bytes = [], 0
    store.import_versions(batch)
    if baselines:
        store_baselines(workspace, baselines)
    return counts


def _iter_changed_bodies(
    agent: Agent, snapshots: Sequence[ImportedSnapshot], previous_body: bytes | None
) -> Iterator[tuple[float, str, bytes]]:
    """Yield the time, type and redacted page or text of each snapshot that differs from its predecessor."""
    for timestamp, read, page in snapshots:
        if page:
            content_type, body = page.content_type, agent.mask.redact(page.read())
        else:
            text = agent.mask.redact(read().decode("utf-8-sig", "replace").replace("\0", ""))
            content_type, body = EXTRACTED_TEXT_CONTENT_TYPE, normalize_lines(text.splitlines()).encode()
        if body != previous_body:
            yield timestamp, content_type, (previous_body := body)
