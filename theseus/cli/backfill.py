"""`theseus backfill`: store past snapshots as an agent's history."""

from contextlib import closing

import click

from theseus.cli import options
from theseus.cli.history_output import page_option, print_summary
from theseus.cli.output import print_json_lines, print_stderr
from theseus.cli.progress import show_progress
from theseus.cli.workspaces import resolve_target, run_async
from theseus.formatting import format_count
lazy from theseus.workspace.history import backfill_agent
lazy from theseus.workspace.reader import WorkspaceReader


@click.command
@options.agent
@click.argument("source", help="A directory of snapshots, a git repository, or a file in one.")
@page_option
@click.option("--replace", is_flag=True, help="Delete the agent's stored history first.")
@options.as_json
@options.db
def command(agent: str, source: str, page: str | None, replace: bool, as_json: bool, db: str | None) -> None:
    """Store past snapshots as an agent's history, under their own dates. Nothing is sent.

    Only snapshots that are newer than the stored history are added, so the command can be repeated.
    """
    root, target = resolve_target(agent)
    with closing(WorkspaceReader(root, db)) as reader, show_progress("Storing") as progress:
        result = run_async(
            backfill_agent(reader, target, source, page=page, replace=replace, progress=progress)
        )
    if as_json:
        print_json_lines(event.to_public_dict() for event in result.events if event.reported)
    if result.skipped_count:
        count = format_count(result.skipped_count, "snapshot")
        message = (
            f"Skipped {count} from before the end of the stored history. --replace deletes that history."
        )
        print_stderr((message, "yellow"))
    print_summary(result, "Nothing was sent.")
