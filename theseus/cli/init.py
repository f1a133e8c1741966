"""`theseus init`: create a workspace."""

from pathlib import Path

import click

from theseus.cli.output import print_line
from theseus.workspace.initialization import initialize_workspace


@click.command
@click.argument("directory", type=Path, default=".", metavar="DIRECTORY", help="Where to create it.")
def command(directory: Path) -> None:
    """Create a workspace with an example agent. Existing files keep their content."""
    for path, action in initialize_workspace(directory).items():
        print_line((f"{action} ", "green" if action == "created" else "yellow"), str(path))
    location = "" if directory == Path() else f", in {directory}"
    print_line(f"\nThe workspace is ready. Next{location}:")
    print_line(("  theseus add URL   ", "bold"), "write an agent for a page")
    print_line(("  theseus try NAME  ", "bold"), "see what it extracts")
    print_line(("  theseus run       ", "bold"), "check every agent, and report what changed")
