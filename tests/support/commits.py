"""Builders of commits, records and events, for store tests."""

import random

from theseus.store.model import Commit, StartUrlState, StoredEvent, StoredRecord

URL = "https://homes.example/"


def make_next_commit(store, agent="houses", url=URL, at=100.0, source=None, **commit_fields):
    """Return the next commit for `agent` and `url`. `source` holds extra `StartUrlState` fields."""
    agent_id = store.register_agents([agent])[agent]
    last_state = store.get_start_url_states([agent_id])[agent_id].get(url, StartUrlState(url))
    return Commit(agent_id, StartUrlState(url, last_state.run_number, **(source or {})), at, **commit_fields)


def write_commit(store, *args, **commit_fields):
    commit = make_next_commit(store, *args, **commit_fields)
    assert store.commit([commit]) == [True]
    return commit


def make_stored_record(key, **fields):
    return StoredRecord(key, fields or {"id": key})


def make_stored_event(
    key="1", kind="new", agent="houses", at=100.0, reported=True, record=None, previous=None, url=URL
):
    return StoredEvent(
        agent=agent,
        event=kind,
        key=key,
        url=url,
        record=record or {"id": key},
        previous=previous,
        at=at,
        reported=reported,
    )


def generate_text(seed, words=2_000):
    """Return `words` pseudo-random words, which compress about as well as a real page."""
    rng = random.Random(seed)
    return " ".join(f"{rng.getrandbits(20):x}" + "\n" * (rng.random() < 0.1) for _ in range(words))
