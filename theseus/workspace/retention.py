"""The retention policy: each agent's `keep` setting, which is unlimited by default."""

from collections.abc import Iterable

from theseus.agents.loader import Agent
from theseus.store import Store, prune_history
from theseus.store.query_results import PruneResult


def apply_retention(
    store: Store, agents: Iterable[Agent], now: float, *, dry_run: bool = False
) -> PruneResult:
    """Delete the history of `agents` that is older than their `keep` duration at time `now`.

    The call blocks, but checks can commit concurrently.
    """
    cutoffs = {
        agent.name: now - agent.retention_seconds for agent in agents if agent.retention_seconds is not None
    }
    return prune_history(store, cutoffs, dry_run=dry_run)
