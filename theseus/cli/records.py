"""`theseus records`: show or export an agent's current records."""

from itertools import islice

import click

from theseus.cli import options
from theseus.cli.options import resolve_row_limit, validate_output_format
from theseus.cli.output import print_csv, print_json_lines, print_stderr
from theseus.cli.report import print_records
from theseus.cli.workspaces import open_agent_reader
lazy from theseus.workspace.records import count_records, iter_records


@click.command
@options.agent
@click.option(
    "--all", "include_filtered", is_flag=True, help="Include those that `where` or a window excludes."
)
@options.limit
@options.as_json
@options.as_csv
@options.db
def command(
    agent: str, include_filtered: bool, limit: int | None, as_json: bool, as_csv: bool, db: str | None
) -> None:
    """Show an agent's current records, or export them with --json or --csv."""
    validate_output_format(as_json, as_csv)
    with open_agent_reader(agent, db) as (reader, name):
        records = iter_records(reader, name, include_filtered=include_filtered)
        if as_json:
            print_json_lines(islice(records, limit or None))
        elif as_csv:
            print_csv(list(islice(records, limit or None)))
        elif visible_records := list(islice(records, resolve_row_limit(limit))):
            total_count = count_records(reader, name, include_filtered=include_filtered)
            print_records(visible_records, total_count, max_lines=resolve_row_limit(limit))
        else:
            print_stderr(f'{name} has no records. "theseus status" shows whether it has been checked.')
