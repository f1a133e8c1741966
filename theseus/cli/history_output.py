"""What `backtest` and `backfill` share: an option, and the report of their result."""

from itertools import groupby

import click

from theseus.cli.event_output import format_local_time, print_events
from theseus.cli.output import print_line, print_stderr
from theseus.formatting import format_count
lazy from theseus.runner.history_run import HistoryResult
lazy from theseus.workspace.model import StoredEvent

_MAX_PRINTED_FAILURES = 5

page_option = click.option(
    "--page", metavar="PATH", help="The file of the start page, if a snapshot has several files."
)


def print_events_by_time(events: list[StoredEvent]) -> None:
    for index, (time, group) in enumerate(groupby(events, lambda event: event.at)):
        print_line("\n" if index else "", (format_local_time(time), "bold"))
        print_events(list(group))


def print_summary(result: HistoryResult, outcome: str) -> None:
    """Print the warnings and totals of `result`, then `outcome`. Exit with 1 if every check failed."""
    for note in result.notes:
        print_stderr((note, "yellow"))
    for failure in result.failures[:_MAX_PRINTED_FAILURES]:
        print_stderr((f"{failure.label}: ", "red"), failure.cause)
    reported_count = sum(event.reported for event in result.events)
    parts = [format_count(result.snapshot_count, "snapshot"), format_count(reported_count, "event")]
    if unreported_count := len(result.events) - reported_count:
        parts.append(f"{unreported_count:,} not reported")
    if result.failures:
        parts.append(format_count(len(result.failures), "failed check"))
    print_stderr((f"{', '.join(parts)}. {outcome}", "dim"))
    if result.failures and len(result.failures) == result.check_count:
        raise SystemExit(1)
