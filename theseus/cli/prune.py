"""`theseus prune`: delete old history."""

from collections.abc import Sequence

import click
lazy from msgspec.structs import asdict

from theseus.cli import options
from theseus.cli.output import format_megabytes, print_json_lines, print_line
from theseus.cli.workspaces import open_current_workspace
from theseus.config.durations import parse_duration
from theseus.errors import InputError
from theseus.formatting import format_count
lazy from theseus.workspace.maintenance import prune_old_history, purge_deleted_agents


@click.command
@click.argument("agents", nargs=-1, metavar="[AGENT]...", help="Default: all.")
@click.option("--older-than", metavar="DURATION", help="Such as 90d. Default: each agent's `keep`.")
@click.option(
    "--forget", is_flag=True, help="Remove all stored data of these agents, whose files are deleted."
)
@click.option("--dry-run", is_flag=True, help="Only report what would be removed.")
@options.db
@options.as_json
def command(
    agents: Sequence[str], older_than: str | None, forget: bool, dry_run: bool, db: str | None, as_json: bool
) -> None:
    """Remove old events and page versions, and reclaim their disk space.

    Current records, each page's latest version and undelivered alerts remain, so no later check is affected.
    """
    if forget and (older_than or not agents):
        raise InputError("--forget takes the names of deleted agents, and no --older-than.")
    with open_current_workspace(db) as reader:
        if forget:
            report = purge_deleted_agents(reader, agents, dry_run=dry_run)
        else:
            max_age_seconds = None if older_than is None else parse_duration(older_than)
            report = prune_old_history(reader, agents, max_age_seconds=max_age_seconds, dry_run=dry_run)
    removed, bytes_before, bytes_after = report
    if as_json:
        print_json_lines([{**asdict(removed), "bytes_before": bytes_before, "bytes_after": bytes_after}])
        return
    counts = f"{format_count(removed.events, 'event')} and {format_count(removed.versions, 'page version')}"
    if dry_run:
        print_line(f"Would remove {counts}.")
    else:
        sizes = f"from {format_megabytes(bytes_before)} to {format_megabytes(bytes_after)}"
        print_line(f"Removed {counts}. The store went {sizes}.")
    if not (forget or older_than or removed.events or removed.versions):
        print_line(('History is kept for ever unless an agent sets "keep". Or use --older-than 90d.', "dim"))
