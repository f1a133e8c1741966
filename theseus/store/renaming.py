"""Moving an agent's history to another name. Rows refer to an agent by id, so only its name changes."""

from collections.abc import Mapping
from itertools import count

from theseus.store import schema
from theseus.store.agents import find_agent_ids, get_agent_id
from theseus.store.store import Store
from theseus.store.transaction import Transaction

_SETTING_PREFIXES = ("destinations of ",)
"""The settings whose name ends with an agent's name."""


def rename_agents(store: Store, new_names: Mapping[int, str]) -> None:
    """Give the agents with the ids in `new_names` those names, in one transaction.

    An agent that has one of the names already keeps its history as `NAME~1`.
    """
    store.database.write(lambda tx: _rename_agents(tx, new_names))


def _rename_agents(tx: Transaction, new_names: Mapping[int, str]) -> None:
    agents, settings = schema.agents, schema.settings
    names = dict(new_names)
    for name, agent_id in find_agent_ids(tx, new_names.values()).items():
        candidates = (f"{name}~{number}" for number in count(1))
        names.setdefault(agent_id, next(name for name in candidates if not get_agent_id(tx, name)))
    old_names = tx.fetch_mapping(tx.select(agents, "id", "name"), agents.c.id, names)
    for agent_id, name in names.items():
        tx.execute(tx.update(agents, id=agent_id).values(name=name))
    setting_names = {
        prefix + old_names[agent_id]: prefix + name
        for agent_id, name in names.items()
        for prefix in _SETTING_PREFIXES
    }
    values = tx.fetch_mapping(tx.select(settings, "name", "value"), settings.c.name, setting_names)
    tx.execute_in(tx.delete(settings), settings.c.name, setting_names)
    tx.upsert(settings, [(setting_names[name], value) for name, value in values.items()])
