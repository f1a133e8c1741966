"""`theseus export`: write an agent's stored history for other tools."""

from pathlib import Path

import click

from theseus.cli import options
from theseus.cli.output import print_csv, print_stderr
from theseus.cli.workspaces import open_agent_reader
from theseus.formatting import format_count
lazy from theseus.workspace.export.values import list_past_values

_UNITS = {"git": "commit", "warc": "page version", "csv": "row"}
_DEFAULT_SUFFIXES = {"git": "-history", "warc": ".warc.gz"}


@click.command
@options.agent
@click.option(
    "--format",
    type=click.Choice(list(_UNITS)),
    required=True,
    help="A git repository of readable text, a web archive, or every past value of every record.",
)
@click.option(
    "--output",
    "-o",
    type=click.Path(path_type=Path),
    help="Default: AGENT-history for git, AGENT.warc.gz for warc, standard output for csv.",
)
@options.db
def command(agent: str, format: str, output: Path | None, db: str | None) -> None:
    """Write an agent's stored history as a git repository, a WARC file or CSV."""
    with open_agent_reader(agent, db) as (reader, name):
        if output is None and format == "csv":
            print_csv(list_past_values(reader, name))
            return
        output = output or Path(name + _DEFAULT_SUFFIXES[format])
        count = reader.export(name, output, format=format)
    print_stderr(f"Wrote {format_count(count, _UNITS[format])} to {output}.")
