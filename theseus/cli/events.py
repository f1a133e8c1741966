"""`theseus events`: show the event history."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any, get_args

import click

from theseus.cli import options
from theseus.cli.event_output import format_local_time, print_events
from theseus.cli.options import TIME_HELP, parse_time_option, resolve_row_limit, validate_output_format
from theseus.cli.output import print_csv, print_json_lines, print_line, print_stderr
from theseus.cli.workspaces import open_reader
from theseus.workspace.model import EventKind, StoredEvent
lazy from theseus.workspace.events import count_events, iter_events
lazy from theseus.workspace.model import EventFilter


@click.command
@click.argument("agent", required=False, metavar="[AGENT|DIRECTORY]", help="Default: all.")
@click.option(
    "--kind",
    "kinds",
    type=click.Choice(get_args(EventKind)),
    multiple=True,
    metavar="KIND",
    help="Only new, changed, removed, failing or recovered.",
)
@click.option("--key", metavar="KEY", help="Only this record's history.")
@click.option("--since", metavar="WHEN", help=TIME_HELP)
@click.option("--until", metavar="WHEN", help="Only events before then.")
@click.option(
    "--after", type=click.IntRange(0, 2**62), metavar="ID", help="Only events after the one with this id."
)
@click.option("--all", "include_unreported", is_flag=True, help="Include the changes that were not reported.")
@click.option("--suppressed", is_flag=True, help="Only the changes that were classified as noise.")
@options.limit
@options.as_json
@options.as_csv
@options.db
def command(
    agent: str | None,
    kinds: Sequence[EventKind],
    key: str | None,
    since: str | None,
    until: str | None,
    after: int | None,
    include_unreported: bool,
    suppressed: bool,
    limit: int | None,
    as_json: bool,
    as_csv: bool,
    db: str | None,
) -> None:
    """Show events, oldest first. --limit keeps the newest ones, or with --after the oldest ones."""
    validate_output_format(as_json, as_csv)
    event_filter: EventFilter = {
        "kinds": kinds or None,
        "key": key,
        "since": parse_time_option(since, "--since"),
        "until": parse_time_option(until, "--until"),
        "after": after,
        "everything": include_unreported,
        "suppressed": suppressed,
    }
    row_limit = limit or None if as_json or as_csv else resolve_row_limit(limit)
    with open_reader(agent, db) as (reader, name):
        event_filter["agents"] = [name] if name else None
        events = iter_events(reader, row_limit, **event_filter)
        if as_json:
            print_json_lines(event.to_public_dict() for event in events)
        elif as_csv:
            print_csv(list(map(_build_csv_row, events)))
        elif not (printed_count := _print_by_check(events)):
            print_stderr("There are no events here. A first check is the baseline, and reports none.")
        elif (
            printed_count == row_limit
            and (total_count := count_events(reader, **event_filter)) > printed_count
        ):
            print_stderr((f"{printed_count:,} of {total_count:,} events; --limit 0 shows all.", "dim"))


def _print_by_check(events: Iterable[StoredEvent]) -> int:
    """Print `events` under one heading per check, and return how many were printed."""
    event_count = 0
    for (agent, check_time), group in groupby(
        events, lambda event: (event.agent, format_local_time(event.at))
    ):
        print_line("\n" if event_count else "", (agent, "bold"), "  ", (check_time, "dim"))
        print_events(check_events := list(group))
        event_count += len(check_events)
    return event_count


def _build_csv_row(event: StoredEvent) -> dict[str, Any]:
    """Flatten `event` into a row, with columns such as "record.price" and "previous.price"."""
    row = event.to_public_dict()
    fields_by_prefix = {prefix: row.pop(prefix) or {} for prefix in ("record", "previous")}
    return row | {
        f"{prefix}.{name}": value
        for prefix, fields in fields_by_prefix.items()
        for name, value in fields.items()
    }
