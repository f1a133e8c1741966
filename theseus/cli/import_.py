"""`theseus import`: write agents from another monitor's file."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import click

from theseus.cli import options
from theseus.cli.output import print_json_lines, print_line
from theseus.cli.progress import show_progress
from theseus.cli.workspaces import get_workspace_root
from theseus.formatting import format_count
lazy from theseus.importers import ImportedJob, ImportResult, import_agents
lazy from theseus.importers.agent_builder import ImportNote

_FORMAT_HELP = (
    "urlwatch, webchanges, changedetection, distill, opml or list. Default: detected from the file."
)
_MAX_LISTED_JOBS = 30


@click.command
@click.argument("file", type=Path, help="Jobs, a backup, an export or a list.")
@click.option(
    "--config",
    type=Path,
    metavar="FILE",
    help="urlwatch's or webchanges' settings. Default: next to FILE.",
)
@click.option("--format", metavar="NAME", help=_FORMAT_HELP)
@click.option("--dry-run", is_flag=True, help="Report, and write nothing.")
@options.as_json
@options.db
def command(
    file: Path, config: Path | None, format: str | None, dry_run: bool, as_json: bool, db: str | None
) -> None:
    """Write agents from urlwatch, webchanges, changedetection.io, Distill, OPML or a list of URLs.

    Secrets go to .env, and history to the store. Nothing is overwritten, and settings that cannot be
    converted are listed.
    """
    root = get_workspace_root()
    with show_progress("Importing") as on_progress:
        result = import_agents(
            file, root, config=config, format=format, db=db, dry_run=dry_run, progress=on_progress
        )
    if as_json:
        print_json_lines(_iter_json_rows(result))
        return
    for job in result.jobs:
        if job.notes or len(result.jobs) <= _MAX_LISTED_JOBS:
            _print_job(job, root, dry_run)
    if result.notes:
        print_line(("all jobs", "bold"))
        _print_notes(result.notes)
    _print_summary(result, dry_run)


def _iter_json_rows(result: ImportResult) -> Iterator[dict[str, Any]]:
    for job in result.jobs:
        row = {"job": job.job, "status": job.status, "agent": job.agent, "paused": job.paused}
        yield row | {"snapshots": job.snapshots, "notes": [note._asdict() for note in job.notes]}
    if result.notes:
        row = {"job": None, "status": "general", "agent": None, "paused": False}
        yield row | {"snapshots": 0, "notes": [note._asdict() for note in result.notes]}


def _print_job(job: ImportedJob, root: Path, dry_run: bool) -> None:
    if job.path is None:
        print_line(("skipped ", "red"), job.job)
    elif job.status == "exists":
        print_line(("exists  ", "dim"), str(job.path.relative_to(root)))
    else:
        details = f"  {job.job}" + ", paused" * job.paused
        print_line(
            ("new     " if dry_run else "created ", "green"),
            str(job.path.relative_to(root)),
            (details, "dim"),
        )
    _print_notes(job.notes)


def _print_notes(notes: Iterable[ImportNote]) -> None:
    for setting, message in notes:
        print_line((f"        {setting}: ", "yellow"), message)


def _print_summary(result: ImportResult, dry_run: bool) -> None:
    counts = Counter(job.status for job in result.jobs)
    counts_by_label = {
        "there already": counts["exists"],
        "skipped": counts["skipped"],
        "to review": sum(bool(job.notes and job.path) for job in result.jobs),
        "paused": sum(job.paused for job in result.jobs),
    }
    details = "".join(f", {count:,} {label}" for label, count in counts_by_label.items() if count)
    verb = "Would import" if dry_run else "Imported"
    print_line(
        (f"\n{verb} {format_count(counts['created'], 'agent')} from {result.format}{details}.", "bold")
    )
    if result.config:
        print_line(f"Defaults and reporters are from {result.config}.")
    elif result.format in ("urlwatch", "webchanges"):
        print_line("No configuration was found beside the jobs. Use --config for its defaults and reporters.")
    if result.secrets:
        print_line(
            f"{format_count(len(result.secrets), 'secret')} {'would go' if dry_run else 'went'} to .env."
        )
    if snapshot_count := sum(job.snapshots for job in result.jobs):
        print_line(
            f"{format_count(snapshot_count, 'snapshot')} went to the store, "
            'for "theseus diff" and "theseus find".'
        )
    if counts["created"] and not dry_run:
        print_line("Next: ", ("theseus run", "bold"), " takes the baselines, and reports nothing.")
