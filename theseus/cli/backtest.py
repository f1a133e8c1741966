"""`theseus backtest`: show the events that an agent gives for past snapshots."""

from contextlib import closing

import click

from theseus.cli import options
from theseus.cli.history_output import page_option, print_events_by_time, print_summary
from theseus.cli.output import print_json_lines
from theseus.cli.progress import show_progress
from theseus.cli.workspaces import resolve_target, run_async
lazy from theseus.workspace.history import backtest_agent
lazy from theseus.workspace.reader import WorkspaceReader


@click.command
@options.agent
@click.argument(
    "source",
    required=False,
    help="A directory of snapshots, a git repository, or a file in one. Default: the stored versions.",
)
@page_option
@click.option("--history-of", metavar="AGENT", help="Use the stored versions of this agent.")
@click.option("--all", "include_unreported", is_flag=True, help="Include the events that are not reported.")
@options.as_json
@options.db
def command(
    agent: str,
    source: str | None,
    page: str | None,
    history_of: str | None,
    include_unreported: bool,
    as_json: bool,
    db: str | None,
) -> None:
    """Run an agent's file over past snapshots, and print the events. Nothing is stored or sent."""
    root, target = resolve_target(agent)
    with closing(WorkspaceReader(root, db)) as reader, show_progress("Replaying") as progress:
        result = run_async(
            backtest_agent(reader, target, source, page=page, history_of=history_of, progress=progress)
        )
    events = [event for event in result.events if event.reported or include_unreported]
    if as_json:
        print_json_lines(event.to_public_dict() for event in events)
    else:
        print_events_by_time(events)
    print_summary(result, "Nothing was stored or sent.")
