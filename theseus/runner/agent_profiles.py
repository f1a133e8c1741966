"""Keeps an agent's stored history in step with its file: its name, and the secrets that it hides."""

import logging
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from msgspec import Struct, json
from msgspec.structs import replace

from theseus.agents.loader import Agent
from theseus.changes.state import hash_settings
from theseus.config.credentials import find_url_credentials, redact_url_credentials
from theseus.config.secrets import SecretMask
from theseus.store import Store
from theseus.store.paths import delete_page_indexes
lazy from theseus.store.redaction import Redaction, erase_deleted_data, list_start_urls, redact_history
lazy from theseus.store.renaming import rename_agents

log = logging.getLogger("theseus")


class AgentProfile(Struct, frozen=True):
    """What the store remembers about an agent's file. The defaults describe an unknown file."""

    path: str = ""
    """Relative to the workspace."""
    subject_hash: int = 0
    """A hash of the settings that decide what is watched at a start URL."""
    config_hash: int = 0
    mask_hash: int = 0
    """A hash of the names that the history was last redacted with."""


def sync_profiles(store: Store, agents: Sequence[Agent]) -> dict[str, int]:
    """Follow renames and changes of secrets before `agents` are checked. Return their ids by name."""
    profiles = {agent.name: _build_profile(agent) for agent in agents}
    encoded = {name: json.encode(profile).decode() for name, profile in profiles.items()}
    rows = store.agents.get_profiles(profiles)
    edited = [
        agent for agent in agents if agent.name not in rows or rows[agent.name][1] != encoded[agent.name]
    ]
    if not edited:
        return {name: agent_id for name, (agent_id, _) in rows.items()}
    stored_profiles = store.agents.get_profiles(only_checked=True)
    has_changed = False
    if new_names := _detect_renames(store, edited, profiles, stored_profiles):
        rename_agents(store, new_names)
        delete_page_indexes(edited[0].root)
        stored_profiles = store.agents.get_profiles(only_checked=True)
    for agent in edited:
        agent_id, stored = stored_profiles.get(agent.name, (0, ""))
        if agent_id and _decode_profile(stored).mask_hash != profiles[agent.name].mask_hash:
            has_changed |= redact_agent_history(store, agent_id, agent)
    if has_changed:
        delete_page_indexes(edited[0].root)
        erase_deleted_data(store)
    ids = {name: agent_id for name, (agent_id, _) in rows.items()}
    return ids | save_profiles(store, edited)


def resolve_paused_names(store: Store, agents: Sequence[Agent], file_names: Collection[str]) -> set[str]:
    """Return the names that are paused in the store, after following a paused agent's rename to `agents`.

    `file_names` are the names of the agents that are known to have a file.
    """
    paused_names = store.agents.get_paused_names()
    if not agents or not paused_names.difference(file_names):
        return paused_names
    sync_profiles(store, agents)
    return store.agents.get_paused_names()


def save_profiles(store: Store, agents: Sequence[Agent]) -> dict[str, int]:
    return store.agents.set_profiles(
        {agent.name: json.encode(_build_profile(agent)).decode() for agent in agents}
    )


def redact_agent_history(store: Store, agent_id: int, agent: Agent | None) -> bool:
    """Apply the mask of `agent` to its history, and return whether that changed it.

    `agent` is None if it has no valid file. The credentials in its stored start URLs are removed either way.
    """
    stored_urls = list_start_urls(store, agent_id)
    literals = [literal for url in stored_urls for literal in find_url_credentials(url)]
    if agent is None:
        mask, start_urls = SecretMask({}, literals=literals), {}
    else:
        # Any other former literal may be ordinary content, which later checks will not mask.
        mask = agent.mask.with_literals(literal for literal in literals if literal.is_distinctive)
        start_urls = agent.start_urls
    if not (mask or mask.public_names or literals):
        return False
    current_urls = store.get_start_url_states([agent_id])[agent_id]
    keys_by_literal_form = {redact_url_credentials(url): key for key, url in start_urls.items()}
    new_urls = {}
    for url in stored_urls:
        new_url = url if url in start_urls else redact_url_credentials(url)
        if new_url not in start_urls and keys_by_literal_form.get(new_url) not in current_urls:
            # The credential has been moved to a variable.
            new_url = keys_by_literal_form.get(new_url, new_url)
        new_urls[url] = new_url
    return redact_history(store, Redaction(agent_id, mask, new_urls))


def _build_profile(agent: Agent) -> AgentProfile:
    config, mask = agent.config, agent.mask
    subject = (
        config.records,
        config.select,
        config.key,
        config.plan,
        config.inputs,
        config.form,
        config.json,
    )
    names = sorted(mask.masked_names), sorted(mask.public_names)
    return AgentProfile(
        path=str(agent.path.absolute()).removeprefix(f"{agent.root}{os.sep}"),
        subject_hash=hash_settings(mask.redact(json.encode(subject))),
        # These settings hold passwords, which a hash would allow to be guessed.
        config_hash=hash_settings(
            mask.redact(json.encode(replace(config, notify=[], login=None, proxy=None)))
        ),
        mask_hash=hash_settings(names) if any(names) else 0,
    )


def _decode_profile(text: str) -> AgentProfile:
    return json.decode(text or "{}", type=AgentProfile)


def _detect_renames(
    store: Store,
    agents: Sequence[Agent],
    profiles: Mapping[str, AgentProfile],
    stored_profiles: Mapping[str, tuple[int, str]],
) -> dict[int, str]:
    """Return, by the id of a history that has lost its file, the name of the agent that continues it."""
    ids = [stored_profiles[agent.name][0] for agent in agents if agent.name in stored_profiles]
    states = store.get_start_url_states(ids) if ids else {}
    newcomers = {}
    for agent in agents:
        agent_id, stored = stored_profiles.get(agent.name, (0, ""))
        subject_hash = _decode_profile(stored).subject_hash
        if agent.start_urls.keys().isdisjoint(states.get(agent_id, ())) or (
            subject_hash and subject_hash != profiles[agent.name].subject_hash
        ):
            newcomers[agent.name] = agent
    if not newcomers:
        return {}
    orphans = {
        name: (agent_id, profile)
        for name, (agent_id, text) in stored_profiles.items()
        if (profile := _decode_profile(text))
        and (name in newcomers or (name not in profiles and not _has_file(agents[0], name, profile)))
    }
    states = store.get_start_url_states([agent_id for agent_id, _ in orphans.values()]) if orphans else {}
    names_by_url: dict[str, list[str]] = {}
    for name, (agent_id, _) in orphans.items():
        for url in states[agent_id]:
            names_by_url.setdefault(url, []).append(name)
    candidates = []
    for name, agent in newcomers.items() if orphans else ():
        new = profiles[name]
        for old_name in {old_name for url in agent.start_urls for old_name in names_by_url.get(url, ())}:
            agent_id, old = orphans[old_name]
            is_identical = old.config_hash == new.config_hash
            # An agent with a history of its own gives that up only for an exact match.
            is_similar = old.subject_hash in (0, new.subject_hash) and name not in stored_profiles
            if is_identical or (is_similar and old_name not in newcomers):
                candidates.append((not is_identical, -agent_id, old_name, name))
    new_names: dict[int, str] = {}
    for *_, old_name, name in sorted(candidates):
        agent_id = orphans[old_name][0]
        if agent_id not in new_names and name in newcomers:
            del newcomers[name]
            new_names[agent_id] = name
            log.info('"%s" was renamed to "%s", and keeps its history.', old_name, name)
    return new_names


def _has_file(neighbor: Agent, name: str, profile: AgentProfile) -> bool:
    """Return whether the stored agent `name`, in the workspace of `neighbor`, still has a file."""
    root = neighbor.root
    if profile.path and os.path.lexists(root / profile.path):
        return True
    directories: set[Path] = {root, root / "agents", neighbor.path.parent}
    return any(
        os.path.lexists(directory / f"{name}{suffix}")
        for directory in directories
        for suffix in (".yaml", ".yml")
    )
