"""`theseus demo`: run the bundled agents against a local site."""

import asyncio
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from theseus.cli import options
from theseus.cli.output import StyledSpan, print_json_lines, print_line, print_stderr
from theseus.cli.report import print_errors, print_report
from theseus.cli.serve import DEFAULT_PORT, serve_workspace
from theseus.cli.workspaces import run_async
from theseus.formatting import format_count
lazy from theseus.demo import DemoSite
lazy from theseus.workspace.facade import AsyncWorkspace

_SECONDS_BETWEEN_CHANGES = 7


@click.command
@click.option(
    "--serve", "serve_dashboard", is_flag=True, help="Keep changing the site, and show the dashboard."
)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=DEFAULT_PORT, metavar="N", help="The dashboard's port."
)
@options.as_json
def command(serve_dashboard: bool, port: int, as_json: bool) -> None:
    """Start a local site, check it, change it, check it again, and show the alerts.

    It needs no network, and leaves nothing behind.
    """
    with TemporaryDirectory(prefix="theseus-demo-") as directory, DemoSite() as site:
        root = Path(directory)
        site.write_agents(root)
        # An explicit path, so that THESEUS_DB cannot direct the demo to a real store.
        db = str(root / "demo.db")
        exit_status = run_async(_run_demo(site, root, db, as_json))
        if serve_dashboard:
            _serve_demo(site, root, db, port)
    raise SystemExit(exit_status)


async def _run_demo(site: DemoSite, root: Path, db: str, as_json: bool) -> int:
    print_text = print_stderr if as_json else print_line

    def print_step(number: int, *text: StyledSpan) -> None:
        print_text("\n" * (number > 1), (f"{number}. ", "cyan"), *text, "\n")

    print_step(1, (f"Four agents watch a local site, {site.url()}. This is agents/houses.yaml:", "bold"))
    for line in (root / "agents" / "houses.yaml").read_text(encoding="utf-8").splitlines():
        print_text("    ", line)
    async with AsyncWorkspace(root, db) as workspace:
        print_step(2, ("The first check is the baseline. It shows what it found, and alerts nobody.", "bold"))
        baseline_report = await workspace.check()
        print_report(baseline_report, show_events=not as_json)
        print_step(3, ("The site changes:", "bold"))
        for change in site.change():
            print_text("  - ", change)
        print_step(4, ("The second check reports just what matters.", "bold"))
        change_report = await workspace.check()
        print_report(change_report, show_events=not as_json)
    if as_json:
        print_json_lines(change_report.events)
    for report in (baseline_report, change_report):
        print_errors(report)
    print_text(
        f"\nThe site's webhook received {format_count(len(site.alerts), 'alert')}.",
        " The expensive house and the reordered list caused none.",
    )
    print_text(
        "Now watch a page of your own: ", ("theseus add URL", "bold"), ", then ", ("theseus run", "bold"), "."
    )
    return max(baseline_report.exit_status, change_report.exit_status)


def _serve_demo(site: DemoSite, root: Path, db: str, port: int) -> None:
    async def change_site_periodically() -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_CHANGES)
            site.change()

    print_line("\nTo try the picker, paste this into the dashboard: ", site.url("/search?city=Pasadena"))
    serve_workspace(root, port=port, db=db, background_task=change_site_periodically)
