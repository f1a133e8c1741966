"""`theseus backup`: write a consistent copy of the store."""

from datetime import UTC, datetime
from pathlib import Path

import click

from theseus.cli import options
from theseus.cli.output import format_megabytes, print_json_lines, print_line
from theseus.cli.progress import show_progress
from theseus.cli.workspaces import open_current_workspace
lazy from theseus.workspace.maintenance import back_up_store


@click.command
@click.argument(
    "target",
    type=Path,
    default=".",
    metavar="[FILE|DIRECTORY]",
    help="A new file, or a directory for a file named after the current time.",
)
@options.db
@options.as_json
def command(target: Path, db: str | None, as_json: bool) -> None:
    """Verify the store, and write this workspace's data to one SQLite file.

    Checks can run during the backup. To restore, run: theseus copy-store FILE .theseus/store.db --replace
    """
    path = target / f"theseus-{datetime.now(UTC):%Y%m%d-%H%M%S}.db" if target.is_dir() else target
    with open_current_workspace(db) as reader, show_progress("Copying") as on_progress:
        back_up_store(reader, path, on_progress)
    size = path.stat().st_size
    if as_json:
        print_json_lines([{"file": str(path), "bytes": size}])
    else:
        print_line("Wrote ", (str(path), "bold"), f" ({format_megabytes(size)}).")
