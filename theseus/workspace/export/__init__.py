"""Writes an agent's stored history in formats that other tools read."""

from pathlib import Path

from theseus.errors import InputError
from theseus.formatting import write_csv
from theseus.workspace.context import WorkspaceContext
lazy from theseus.workspace.export.repository import write_repository
lazy from theseus.workspace.export.values import list_past_values
lazy from theseus.workspace.export.warc import write_warc

EXPORT_FORMATS = ("git", "warc", "csv")


def export_history(workspace: WorkspaceContext, agent: str, format: str, output: Path) -> int:
    """Write the history of `agent` to `output`. Return the number of commits, page versions or rows."""
    if format not in EXPORT_FORMATS:
        raise InputError(f'"format" must be one of {", ".join(EXPORT_FORMATS)}, got "{format}".')
    store = workspace.get_existing_store()
    if format == "csv":
        rows = list_past_values(workspace, agent)
        with output.open("w", encoding="utf-8-sig", newline="") as file:
            write_csv(rows, file)
        return len(rows)
    if store is None or not (versions := store.versions.list_page(agent, limit=None)):
        raise InputError(f'"{agent}" has no stored pages yet. Check it with "theseus run".')
    if format == "git":
        return write_repository(workspace, agent, versions, output)
    with output.open("wb") as binary_file:
        write_warc(store, versions, binary_file, is_compressed=output.suffix == ".gz")
    return len(versions)
