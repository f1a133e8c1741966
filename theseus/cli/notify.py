"""`theseus notify`: test destinations, and deliver, retry or discard undelivered alerts."""

from collections.abc import Sequence
from pathlib import Path

import click

from theseus.cli import options
from theseus.cli.output import print_error, print_line
from theseus.cli.report import print_delivery_failures
from theseus.cli.workspaces import get_agent_arguments, group_by_workspace, run_async
from theseus.errors import InputError
from theseus.formatting import format_count
lazy from theseus.agents.loader import Agent
lazy from theseus.workspace.alerts import send_test_alerts
lazy from theseus.workspace.facade import AsyncWorkspace


@click.command
@options.agents
@click.option("--test", is_flag=True, help="Send a sample alert to each destination.")
@click.option("--retry", is_flag=True, help="Also send the rejected and held alerts again.")
@click.option("--discard", is_flag=True, help="Discard the alerts that could not be delivered.")
@options.db
def command(agents: Sequence[str], test: bool, retry: bool, discard: bool, db: str | None) -> None:
    """Deliver pending alerts without running any check, or test the agents' destinations."""
    if test + retry + discard > 1:
        raise InputError("choose one of --test, --retry and --discard.")

    async def process_workspace(root: Path, targets: list[str | Path]) -> int:
        async with AsyncWorkspace(root, db) as workspace:
            if discard:
                return await _discard_alerts(workspace, get_agent_arguments(targets))
            loaded_agents, errors = workspace.load_agents(*targets)
            for error in errors:
                print_error(str(error))
            exit_status = await (
                _test_destinations(workspace, loaded_agents)
                if test
                else _deliver_alerts(workspace, loaded_agents, retry)
            )
            return 2 if errors else exit_status

    raise SystemExit(
        max(
            run_async(process_workspace(root, targets))
            for root, targets in group_by_workspace(agents).items()
        )
    )


async def _test_destinations(workspace: AsyncWorkspace, agents: list[Agent]) -> int:
    results = await send_test_alerts(workspace.reader, agents)
    if not results:
        raise InputError('there is no destination to test. Add "notify" to an agent.')
    for name, channel, error in results:
        if error:
            print_error(f"{name}: {channel}: {error}")
        else:
            print_line((name, "bold"), f": {channel} ", ("accepted the test message", "green"))
    return 1 if any(result.error for result in results) else 0


async def _deliver_alerts(workspace: AsyncWorkspace, agents: list[Agent], retry: bool) -> int:
    if not workspace.reader.has_store:
        print_line("No alerts are due.")
        return 0
    await workspace.start()
    dispatcher, destinations_by_agent = (
        workspace.dispatcher,
        {agent.name: agent.destinations for agent in agents},
    )
    delivery = await (
        dispatcher.retry_alerts(destinations_by_agent) if retry else dispatcher.deliver(destinations_by_agent)
    )
    if delivery.sent or delivery.ok:
        print_line(
            f"Delivered {format_count(delivery.sent, 'alert')}." if delivery.sent else "No alerts are due."
        )
    print_delivery_failures(delivery)
    return 0 if delivery.ok else 1


async def _discard_alerts(workspace: AsyncWorkspace, agents: list[str]) -> int:
    reader, discarded_count = workspace.reader, 0
    names = [reader.resolve_agent_name(agent) for agent in agents] or reader.list_agent_names()
    if reader.has_store:
        await workspace.start()
        discarded_count = await workspace.dispatcher.discard_alerts(names)
    print_line(
        f"Discarded {format_count(discarded_count, 'alert')}."
        + (' "theseus events" still has them.' if discarded_count else "")
    )
    return 0
