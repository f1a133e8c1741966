"""Undelivered alerts, and test alerts for agents' destinations."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from theseus.agents.config import to_list
from theseus.agents.defaults import WorkspaceDefaults
from theseus.agents.loader import Agent
from theseus.agents.paths import find_agent_file
from theseus.config.yaml_file import YamlFile
from theseus.delivery import (
    Destination,
    UndeliveredAlerts,
    list_destination_keys,
    list_undelivered,
    send_test_alert,
)
from theseus.delivery.destination import decode_endpoint, get_channel_name, to_destination
from theseus.errors import InputError
from theseus.workspace.context import WorkspaceContext


class DestinationTestResult(NamedTuple):
    agent: str
    channel: str
    error: str | None
    """None if the destination accepted the test alert."""


def get_undelivered_by_agent(workspace: WorkspaceContext) -> dict[str, list[UndeliveredAlerts]]:
    """Return the pending and rejected alerts of each agent that has any, with one entry per destination."""
    store = workspace.get_existing_store()
    alerts_by_agent: dict[str, list[UndeliveredAlerts]] = {}
    for alerts in list_undelivered(store) if store else ():
        alerts_by_agent.setdefault(alerts.agent, []).append(alerts)
    return alerts_by_agent


def load_destinations(workspace: WorkspaceContext, agent: str) -> list[str]:
    """Return the destination keys in the file of `agent`, as far as the file exists and can be read."""
    keys = []
    with suppress(InputError):
        path = find_agent_file(workspace.root, agent)
        # `notify` is read on its own, so that an invalid selector or plan does not delay pending alerts.
        with WorkspaceDefaults(workspace.root).apply_to(YamlFile.read(path)) as config:
            keys = list_destination_keys(to_list(config.notify))
        if config.plan:
            keys = workspace.create_loader().load(path).destinations
    return keys


def list_channel_names(agent: Agent) -> list[str]:
    """Return a display name, free of secrets, for each `notify` entry of `agent`."""
    return [get_channel_name(to_destination(entry)) for entry in agent.notify]


async def send_test_alerts(
    workspace: WorkspaceContext, agents: Sequence[Agent]
) -> list[DestinationTestResult]:
    """Send one test alert to each distinct destination of `agents`, concurrently. Nothing is stored.

    A shared destination is tested under the name of its first agent. Actions are skipped, because their
    requests have side effects.
    """
    agent_by_key = {key: agent.name for agent in reversed(agents) for key in agent.destinations}
    targets = [
        (agent, endpoint)
        for key, agent in agent_by_key.items()
        if isinstance(endpoint := decode_endpoint(key), Destination)
    ]
    errors = await asyncio.gather(
        *(
            send_test_alert(destination, agent, workspace.secrets, workspace.clock)
            for agent, destination in targets
        )
    )
    return [
        DestinationTestResult(agent, get_channel_name(destination), error)
        for (agent, destination), error in zip(targets, errors, strict=True)
    ]
