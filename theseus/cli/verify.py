"""`theseus verify`: check the store's integrity."""

import click

from theseus.cli import options
from theseus.cli.output import print_json_lines, print_line
from theseus.cli.workspaces import open_current_workspace
lazy from theseus.workspace.maintenance import verify_store


@click.command
@options.db
@options.as_json
def command(db: str | None, as_json: bool) -> None:
    """Read all of this workspace's stored data, and report any corruption. Nothing is modified."""
    with open_current_workspace(db) as reader:
        store_label, faults = verify_store(reader)
    if as_json:
        print_json_lines({"fault": fault} for fault in faults)
    elif faults:
        print_line((f"The store {store_label} is damaged.", "red"), " Restore a backup.")
        for fault in faults:
            print_line(f"  {fault}")
    else:
        print_line(f"The store {store_label} is ", ("whole", "green"), ".")
    if faults:
        raise SystemExit(1)
