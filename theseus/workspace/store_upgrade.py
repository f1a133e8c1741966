"""The part of a migration that needs the agents' files, because only they tell which values are secret."""

from contextlib import suppress

from theseus.agents.loader import Agent, AgentLoader
from theseus.agents.paths import list_agent_files
from theseus.errors import InputError
from theseus.runner.agent_profiles import redact_agent_history, save_profiles
from theseus.store import Store
from theseus.store.paths import delete_page_indexes
from theseus.store.redaction import erase_deleted_data


def redact_migrated_store(store: Store, loader: AgentLoader) -> None:
    """Remove the credentials that earlier releases stored. It is safe to repeat after an interruption.

    An agent whose file cannot be loaded now is redacted again before its next check.
    """
    ids = {name: agent_id for name, (agent_id, _) in store.agents.get_profiles(only_checked=True).items()}
    agents: dict[str, Agent] = {}
    for path in list_agent_files(loader.root):
        if path.stem in ids:
            with suppress(InputError):
                agents[path.stem] = loader.load(path)
    changes = [redact_agent_history(store, agent_id, agents.get(name)) for name, agent_id in ids.items()]
    if any(changes):
        delete_page_indexes(loader.root)
    erase_deleted_data(store)
    save_profiles(store, list(agents.values()))
