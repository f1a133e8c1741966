"""`theseus run`: check each agent once."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from pathlib import Path

import click

from theseus.cli import options
from theseus.cli.output import print_error, print_json_lines
from theseus.cli.progress import show_progress
from theseus.cli.report import print_errors, print_report
from theseus.cli.workspaces import group_by_workspace, run_async
from theseus.errors import InputError, TheseusError
lazy from theseus.agents.paths import list_agent_files
lazy from theseus.cluster import use_cluster
lazy from theseus.runner.report import RunReport
lazy from theseus.workspace.facade import AsyncWorkspace


@click.command
@options.agents
@options.as_json
@click.option("--quiet", "-q", is_flag=True, help="Print only events and errors, for cron.")
@click.option("--serial", is_flag=True, help="One firing at a time, for comparison.")
@options.cluster
@options.db
def command(
    agents: Sequence[str], as_json: bool, quiet: bool, serial: bool, cluster: str | None, db: str | None
) -> None:
    """Check agents once, report what is new, changed or removed, and deliver all pending alerts.

    Exit status: 0 on success, 1 if a check or a delivery failed, 2 if a file is invalid, 130 if interrupted.
    """
    exit_status, targets_by_root = 0, group_by_workspace(agents)
    for root, targets in targets_by_root.items():
        try:
            report = run_async(_check_workspace(root, targets, db, cluster, serial))
        except TheseusError as error:
            # The other workspaces have separate stores, so they can still run.
            print_error(str(error))
            exit_status = max(exit_status, 2 if isinstance(error, InputError) else 1)
            continue
        if as_json:
            print_json_lines(report.events)
        print_report(report, show_events=not as_json, verbose=not quiet)
        print_errors(report)
        exit_status = max(exit_status, report.exit_status)
    raise SystemExit(exit_status)


async def _check_workspace(
    root: Path, targets: list[str | Path], db: str | None, cluster: str | None, serial: bool
) -> RunReport:
    async with AsyncWorkspace(root, db) as workspace, AsyncExitStack() as exit_stack:
        if cluster:
            await exit_stack.enter_async_context(use_cluster(workspace, cluster))
        with show_progress("Checking") as on_progress:
            report = await workspace.check(*targets, progress=on_progress, serial=serial)
    if not (report.outcomes or report.errors or list_agent_files(root)):
        message = (
            f'there are no agents in {root}. Write one with "theseus add URL", or start with "theseus init".'
        )
        report.errors.append(InputError(message))
    return report
