"""`theseus rename`: rename an agent and keep its history."""

import click

from theseus.cli import options
from theseus.cli.output import print_line
from theseus.cli.workspaces import open_agent_reader


@click.command
@click.argument("old")
@click.argument("new")
@options.db
def command(old: str, new: str, db: str | None) -> None:
    """Rename the agent OLD to NEW, and keep its history and pending alerts."""
    with open_agent_reader(old, db) as (reader, name):
        reader.rename(name, new)
    print_line(f'Renamed "{name}" to "{new}".')
