"""`theseus index`: add directories to the search index."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import click
lazy from msgspec import to_builtins

from theseus.cli import options
from theseus.cli.output import print_json_lines, print_line, print_stderr
from theseus.cli.progress import show_progress
from theseus.cli.workspaces import open_current_workspace
from theseus.errors import InputError
lazy from theseus.index import DirectoryUpdate

_MAX_LISTED_SKIPS = 10


@click.command
@click.argument(
    "directories",
    type=Path,
    nargs=-1,
    metavar="[DIRECTORY]...",
    help="Directories or single files. Default: those indexed before.",
)
@click.option("--rebuild", is_flag=True, help="Read everything again.")
@click.option("--forget", is_flag=True, help="Remove these directories from the index.")
@options.db
@options.as_json
def command(directories: Sequence[Path], rebuild: bool, forget: bool, db: str | None, as_json: bool) -> None:
    """Index text, mail, HTML, XML, JSON and PDF files for `theseus find`, in the current workspace.

    A rerun reads only the files that were added or changed. Hidden files are skipped. Pages that
    agents have stored need no indexing: `find` always sees them.
    """
    if forget and (rebuild or not directories):
        raise InputError(
            "--forget requires the directories to remove, and cannot be combined with --rebuild."
        )
    with open_current_workspace(db) as reader, show_progress("Indexing") as on_progress:
        search = reader.search
        if forget:
            search.directories.remove_directories(directories)
            return
        updates = search.index(*directories, progress=on_progress, rebuild=rebuild)
        if not updates and search.is_empty():
            raise InputError("nothing has been indexed here yet. Name a directory: theseus index DIRECTORY")
    if as_json:
        print_json_lines(map(to_builtins, updates))
    elif not updates:
        print_line("The stored pages are indexed.")
    for update in updates:
        if not as_json:
            print_line((update.directory, "bold"), ": ", _format_summary(update))
        for name, cause in islice(update.skipped.items(), _MAX_LISTED_SKIPS):
            print_stderr((f"skipped {name}: ", "yellow"), cause)
        if (omitted_count := len(update.skipped) - _MAX_LISTED_SKIPS) > 0:
            print_stderr((f"skipped {omitted_count:,} more; --json lists them all.", "yellow"))


def _format_summary(update: DirectoryUpdate) -> str:
    counts = {
        "added": update.added,
        "changed": update.changed,
        "deleted": update.deleted,
        "unchanged": update.unchanged,
        "skipped": len(update.skipped),
    }
    return ", ".join(f"{count:,} {label}" for label, count in counts.items() if count) or "no files"
