"""`theseus status`: show the agents' states and their undelivered alerts."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any

import click

from theseus.cli import options
from theseus.cli.event_output import format_local_time
from theseus.cli.output import TextStyle, print_json_lines, print_line
from theseus.cli.tables import print_table
from theseus.cli.workspaces import get_agent_arguments, group_by_workspace
from theseus.formatting import format_count
lazy from theseus.delivery import UndeliveredAlerts
lazy from theseus.workspace.model import format_optional_timestamp
lazy from theseus.workspace.reader import WorkspaceReader
lazy from theseus.workspace.status import AgentHealth

_STATE_STYLES: dict[str, TextStyle] = {"ok": "green", "failing": "red", "broken": "red", "overdue": "yellow"}
_UNHEALTHY_STATES = ("failing", "broken", "overdue")


@click.command
@options.agents
@click.option("--check", is_flag=True, help="Exit with 1 if anything needs attention.")
@options.as_json
@options.db
def command(agents: Sequence[str], check: bool, as_json: bool, db: str | None) -> None:
    """Show each agent's state, the causes of failures, and the pending and rejected alerts."""

    statuses: list[AgentHealth] = []
    for root, targets in group_by_workspace(agents).items():
        with closing(WorkspaceReader(root, db)) as reader:
            statuses += reader.status(*get_agent_arguments(targets))
            now = reader.clock.now()
    if as_json:
        print_json_lines(map(_serialize_status, statuses))
    elif statuses:
        _print_statuses(statuses, now)
    else:
        print_line(
            'There are no agents here. Write one with "theseus add URL", or start with "theseus init".'
        )
    if check and any(
        status.state in _UNHEALTHY_STATES or any(alerts.cause for alerts in status.undelivered)
        for status in statuses
    ):
        raise SystemExit(1)


def _print_statuses(agents: Sequence[AgentHealth], now: float) -> None:
    # List unhealthy agents last, so that they stay on the screen after a long table.
    agents = sorted(agents, key=lambda agent: agent.state in _UNHEALTHY_STATES)
    rows = [
        (
            agent.name,
            (agent.state, _STATE_STYLES.get(agent.state, "dim")),
            agent.records,
            _format_age(agent.last_run.started if agent.last_run else None, now),
            _format_age(agent.last_event_at, now),
            sum(alerts.waiting + alerts.refused for alerts in agent.undelivered) or None,
        )
        for agent in agents
    ]
    print_table(("agent", "state", "records", "checked", "last event", "undelivered"), rows)
    messages = [(agent.name, message) for agent in agents for message in _list_messages(agent, now)]
    if messages:
        print_line()
    for name, message in messages:
        print_line((name, "bold"), ": ", message)
    if any(alerts.cause for agent in agents for alerts in agent.undelivered):
        print_line(('"theseus notify --retry" sends undelivered alerts again; --discard drops them.', "dim"))


def _list_messages(agent: AgentHealth, now: float) -> list[str]:
    messages = []
    if agent.problem:
        prefix = (
            f"{agent.failing:,} of {agent.urls:,} URLs fail, as in: "
            if agent.urls > 1 and agent.failing
            else ""
        )
        messages.append(agent.problem if agent.state == "broken" else prefix + agent.problem)
    if agent.state == "overdue":
        messages.append('it has missed its scheduled checks. Is "theseus serve", or your cron job, running?')
    if agent.suppressed_count:
        count = format_count(agent.suppressed_count, "change")
        messages.append(f'{count} suppressed as noise. "theseus events {agent.name} --all" shows them.')
    return messages + [_format_undelivered(alerts, now) for alerts in agent.undelivered]


def _format_undelivered(alerts: UndeliveredAlerts, now: float) -> str:
    counts_by_label = {"waiting": alerts.waiting, "refused": alerts.refused}
    counts = " and ".join(
        f"{format_count(count, 'alert')} {label}" for label, count in counts_by_label.items() if count
    )
    if alerts.cause:
        return f"{counts} ({alerts.channel}, oldest {_format_age(alerts.since, now)}): {alerts.cause}"
    return f"{counts} ({alerts.channel})" + (
        f" for the digest at {format_local_time(alerts.due)[:-3]}" if alerts.due else ""
    )


def _format_age(timestamp: float | None, now: float) -> str:
    if timestamp is None:
        return "never"
    for unit_seconds, unit in ((86400, "day"), (3600, "hour"), (60, "minute")):
        if now - timestamp >= unit_seconds:
            return f"{format_count(int((now - timestamp) // unit_seconds), unit)} ago"
    return "just now"


def _serialize_status(agent: AgentHealth) -> dict[str, Any]:
    return {
        "agent": agent.name,
        "state": agent.state,
        "problem": agent.problem,
        "urls": agent.urls,
        "failing": agent.failing,
        "records": agent.records,
        "suppressed": agent.suppressed_count,
        "last_check": format_optional_timestamp(agent.last_run.started if agent.last_run else None),
        "last_event": format_optional_timestamp(agent.last_event_at),
        "undelivered": [
            {
                "channel": alerts.channel,
                "waiting": alerts.waiting,
                "refused": alerts.refused,
                "since": format_optional_timestamp(alerts.since),
                "due": format_optional_timestamp(alerts.due),
                "cause": alerts.cause,
            }
            for alerts in agent.undelivered
        ],
    }
