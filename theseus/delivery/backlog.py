"""Lists undelivered alerts, and reroutes them when an agent's destinations are edited."""

from collections.abc import Collection, Mapping, Sequence
from operator import eq

from msgspec import Struct

from theseus.config.destination_references import build_reference, to_stored_key
from theseus.delivery.destination import NO_DESTINATION, get_stored_channel_name
from theseus.store.outbox_model import OutboxBacklog

# Imports SQLAlchemy.
lazy from theseus.store import Store

DestinationsByAgent = Mapping[str, Sequence[str]]
"""The keys of the configured destinations, by agent name. This module takes stored keys."""


class UndeliveredAlerts(Struct, frozen=True):
    """A summary, without secrets, of one agent's undelivered alerts for one destination.

    The field names are keys of `status --json` and of the HTTP API.
    """

    agent: str
    channel: str
    waiting: int
    """The number of alerts that are pending."""
    refused: int
    """The number of alerts that the destination rejected permanently."""
    since: float
    due: float | None
    """The time of the next attempt if it is deferred: the digest time, or the end of a backoff."""
    cause: str | None
    """The error of the last attempt. None for a digest that is not due yet."""


def list_undelivered(store: Store) -> list[UndeliveredAlerts]:
    backlogs = store.outbox.list_backlogs()
    errors_by_destination = _find_blocked_destinations(backlogs)
    return [
        UndeliveredAlerts(
            agent=backlog.agent,
            channel=get_stored_channel_name(backlog.destination),
            waiting=backlog.pending_count,
            refused=backlog.rejected_count,
            since=backlog.since,
            due=backlog.retry_at or backlog.due or None,
            cause=backlog.error or errors_by_destination.get(backlog.destination),
        )
        for backlog in backlogs
    ]


def apply_destination_edits(
    store: Store, backlogs: list[OutboxBacklog], destinations_by_agent: DestinationsByAgent
) -> bool:
    """Reroute the `backlogs` whose destination is no longer configured, and return whether there were any.

    Each moves to the most similar newly added destination. If none was added, it moves to NO_DESTINATION:
    the user may have removed a wrong recipient, and the remaining destinations have their own copies.
    """
    backlogs_by_agent: dict[str, list[OutboxBacklog]] = {}
    for backlog in backlogs:
        if backlog.agent in destinations_by_agent:
            backlogs_by_agent.setdefault(backlog.agent, []).append(backlog)
    has_rerouted = False
    for agent, agent_backlogs in backlogs_by_agent.items():
        setting_name = f"destinations of {agent}"
        current_keys = list(destinations_by_agent[agent])
        previous_keys = store.get_setting(setting_name) or []
        added_keys = [key for key in current_keys if key not in previous_keys]
        for backlog in agent_backlogs:
            # A user-defined operator may send to a destination that was never in the agent file.
            stored_key = to_stored_key(backlog.destination)
            was_configured = backlog.kind == "events" or stored_key in (*previous_keys, NO_DESTINATION)
            if was_configured and stored_key not in current_keys:
                replacement_key = _find_replacement(backlog, added_keys)
                if replacement_key != backlog.destination:
                    store.outbox.change_destination(agent, backlog.destination, replacement_key)
                    has_rerouted = True
        if previous_keys != current_keys:
            store.set_setting(setting_name, current_keys)
    return has_rerouted


def requeue_alerts(store: Store, destinations_by_agent: DestinationsByAgent) -> None:
    """Requeue the agents' rejected alerts, and move those at NO_DESTINATION to a configured destination."""
    for backlog in store.outbox.list_backlogs():
        if backlog.agent not in destinations_by_agent:
            continue
        if backlog.destination == NO_DESTINATION:
            replacement_key = _find_replacement(backlog, destinations_by_agent[backlog.agent])
            store.outbox.change_destination(backlog.agent, NO_DESTINATION, replacement_key)
        elif backlog.rejected_count:
            store.outbox.change_destination(backlog.agent, backlog.destination, backlog.destination)


def discard_failed_alerts(store: Store, agents: Collection[str]) -> int:
    """Delete the alerts of `agents` that have failed or whose destination is blocked. Return the count."""
    backlogs = store.outbox.list_backlogs()
    blocked_destinations = _find_blocked_destinations(backlogs)
    return sum(
        store.outbox.discard_items(
            backlog.agent, backlog.destination, failed_only=backlog.destination not in blocked_destinations
        )
        for backlog in backlogs
        if backlog.agent in agents
    )


def _find_blocked_destinations(backlogs: Sequence[OutboxBacklog]) -> dict[str, str | None]:
    """Return the error of each failing or removed destination. One failed batch blocks every agent's."""
    errors = {backlog.destination: backlog.error for backlog in backlogs if backlog.attempts}
    return errors | {NO_DESTINATION: "the destination was removed from the agent file"}


def _find_replacement(backlog: OutboxBacklog, candidate_keys: Sequence[str]) -> str:
    """Return the candidate of the same kind most similar to `backlog.destination`, or NO_DESTINATION."""
    sketch = build_reference(backlog.destination).sketch
    references = {key: build_reference(key) for key in candidate_keys}
    return max(
        (key for key in references if references[key].is_request == (backlog.kind == "request")),
        key=lambda key: sum(map(eq, sketch, references[key].sketch, strict=True)),
        default=NO_DESTINATION,
    )
