"""`theseus try`: a dry run of an agent's first check."""

from pathlib import Path

import click

from theseus.cli import options
from theseus.cli.options import resolve_row_limit
from theseus.cli.output import print_json_lines, print_stderr
from theseus.cli.progress import show_progress
from theseus.cli.report import get_warnings, print_failures, print_records
from theseus.cli.workspaces import resolve_target, run_async
from theseus.formatting import format_count
lazy from theseus.agents.paths import find_agent_file
lazy from theseus.runner.report import AgentRunResult
lazy from theseus.workspace.facade import AsyncWorkspace


@click.command
@options.agent
@click.option(
    "--urls",
    "max_urls",
    type=click.IntRange(0),
    default=20,
    metavar="N",
    help="Read at most this many start URLs; 0 reads all.",
)
@options.limit
@options.as_json
def command(agent: str, max_urls: int, limit: int | None, as_json: bool) -> None:
    """Show the records that an agent would extract now. Nothing is stored and nothing is sent."""
    result, url_count = run_async(_preview_agent(*resolve_target(agent), max_urls or None))
    run, records = result.run, result.found
    if as_json:
        print_json_lines(records[: limit or None])
    elif records:
        print_records(records[: resolve_row_limit(limit)], len(records), max_lines=resolve_row_limit(limit))
    for warning in get_warnings(result):
        print_stderr((warning, "yellow"))
    print_failures(run.agent, result.failures)
    if records or not run.failed:
        requests = format_count(run.figures.get("requests", 0), "request")
        print_stderr(
            (
                f"{format_count(len(records), 'record')}, {requests}, {run.seconds:.1f} s. "
                "Nothing was stored.",
                "dim",
            )
        )
    if run.checked < url_count:
        print_stderr((f"Read {run.checked:,} of {url_count:,} start URLs; --urls 0 reads all.", "dim"))
    raise SystemExit(1 if run.failed else 0)


async def _preview_agent(root: Path, target: str | Path, max_urls: int | None) -> tuple[AgentRunResult, int]:
    async with AsyncWorkspace(root) as workspace:
        agent = workspace.reader.create_loader().load(find_agent_file(root, target))
        with show_progress("Reading"):
            return await workspace.preview(agent, limit=max_urls), len(agent.urls)
