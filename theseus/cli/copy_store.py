"""`theseus copy-store`: copy a workspace's data to another database."""

from collections.abc import Sequence

import click

from theseus.cli import options
from theseus.cli.output import print_line
from theseus.cli.progress import show_progress
from theseus.cli.workspaces import get_workspace_root
from theseus.errors import InputError
from theseus.formatting import format_count
lazy from theseus.workspace.maintenance import copy_workspace_store


@click.command
@click.argument("stores", nargs=-1, required=True, metavar="[SOURCE] TARGET", help="Each a path or a URL.")
@click.option("--replace", is_flag=True, help="Overwrite this workspace's existing data in TARGET.")
@options.db
def command(stores: Sequence[str], replace: bool, db: str | None) -> None:
    """Copy all of this workspace's state to another store, between SQLite and PostgreSQL in any direction.

    SOURCE defaults to the store in use, and is not modified. The copy is atomic.
    """
    *sources, target = [db, *stores] if db else stores
    if len(sources) > 1 or not target:
        raise InputError(
            "name one source and one target, as in: theseus copy-store postgresql://me@host/name"
        )
    with show_progress("Copying") as on_progress:
        report = copy_workspace_store(
            sources[0] if sources else None,
            target,
            default_root=get_workspace_root(),
            replace=replace,
            progress=on_progress,
        )
    print_line(
        f"Copied {format_count(report.agent_count, 'agent')}, {format_count(report.event_count, 'event')} ",
        f"and {format_count(report.version_count, 'page version')} to {report.target_label}.",
    )
    if not sources:
        print_line("To use it, set THESEUS_DB to it. Stop using the old store, or alerts will be sent twice.")
