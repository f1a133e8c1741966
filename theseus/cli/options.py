"""Options that several commands share."""

import sys
import time
from contextlib import suppress
from datetime import datetime, timedelta

import click

from theseus.config.durations import parse_duration
from theseus.errors import InputError

TIME_HELP = "A date, a time such as 2026-05-01T14:00, or an age such as 7d."

db = click.option(
    "--db",
    metavar="PATH|URL",
    help="The store. Default: THESEUS_DB, else the workspace's .theseus/ directory.",
)
as_json = click.option(
    "--json", "as_json", is_flag=True, help="Print JSON Lines, and nothing else, on standard output."
)
as_csv = click.option(
    "--csv", "as_csv", is_flag=True, help="Print CSV that is safe to open in a spreadsheet."
)
cluster = click.option("--cluster", metavar="ADDRESS", help="Run on the Dask cluster at this address.")
limit = click.option(
    "--limit",
    "-n",
    type=click.IntRange(0),
    metavar="N",
    help="0 shows all. Default: 50 on a terminal, else all.",
)
agent = click.argument("agent", help="An agent's name or file.")
agents = click.argument(
    "agents", nargs=-1, metavar="[AGENT|FILE|DIRECTORY]...", help="Default: this workspace's agents."
)


def resolve_row_limit(limit: int | None) -> int | None:
    """Return the maximum number of table rows for the --limit value `limit`. None means no limit."""
    return 50 if limit is None and sys.stdout.isatty() else limit or None


def validate_output_format(as_json: bool, as_csv: bool) -> None:
    if as_json and as_csv:
        raise InputError("--json and --csv are mutually exclusive. Choose one.")


def parse_time_option(text: str | None, option: str) -> float | None:
    """Convert `text`, the value of `option`, to seconds since the epoch.

    A time without a zone is local. A date given to --until includes that day.
    """
    if text is None:
        return None
    with suppress(ValueError, OverflowError):
        is_end_of_day = option == "--until" and ":" not in text
        return (datetime.fromisoformat(text) + timedelta(days=1, microseconds=-1) * is_end_of_day).timestamp()
    try:
        return time.time() - parse_duration(text)
    except InputError:
        raise InputError(f'{option} cannot read "{text}". {TIME_HELP}') from None
