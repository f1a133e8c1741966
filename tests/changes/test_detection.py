"""`detect_changes` as a pure function: no HTTP and no SQL."""

import copy
import random
from collections import Counter

import pytest

from theseus.changes.detection import detect_changes
from theseus.changes.observation import Observation
from theseus.changes.rules import ChangeRules
from theseus.changes.selector_checks import NoRecordsError
from theseus.changes.state import ConfigHashes, PreviousState
from theseus.conditions import Condition
from theseus.config.secrets import SecretMask
from theseus.dataflow import Gap, Relation

RULES = ChangeRules(key_fields=("name",))


def observe(rows, gaps=()):
    return Observation(
        agent="shop",
        url="https://shop.example/",
        time=1.0,
        rows=Relation(rows, gaps),
        config_hashes=ConfigHashes(1),
        mask=SecretMask({}),
    )


def apply_change_set(state, change_set):
    records = state.records | {record.key: record for record in change_set.upserted_records}
    kept = {key: record for key, record in records.items() if key not in change_set.deleted_keys}
    return PreviousState(kept, change_set.state)


def replay_observations(versions, rules=RULES):
    """Return the reported events of each version after the first."""
    state, events = PreviousState(), []
    for rows in versions:
        change_set = detect_changes(state, observe(rows), rules)
        state = apply_change_set(state, change_set)
        events.append([event for event in change_set.events if event.reported])
    return events[1:]


def make_rows(**prices):
    return [{"name": name, "price": price} for name, price in prices.items()]


def test_arguments_are_not_modified_and_the_result_is_repeatable():
    state = apply_change_set(
        PreviousState(), detect_changes(PreviousState(), observe(make_rows(a=1, b=2)), RULES)
    )
    observation = observe(make_rows(a=3, c=4))
    state_before, rows_before = copy.deepcopy(state), copy.deepcopy(observation.rows)
    change_set = detect_changes(state, observation, RULES)
    assert [(event.event, event.key) for event in change_set.events] == [
        ("changed", "a"),
        ("new", "c"),
        ("removed", "b"),
    ]
    assert (state, observation.rows) == (state_before, rows_before)
    assert detect_changes(state, observation, RULES) == change_set


def test_incomplete_observation_removes_nothing():
    state = apply_change_set(
        PreviousState(), detect_changes(PreviousState(), observe(make_rows(a=1, b=2)), RULES)
    )
    change_set = detect_changes(state, observe(make_rows(a=1), [Gap("timeout")]), RULES)
    assert (change_set.events, change_set.incomplete_cause) == ([], "incomplete: timeout")


def test_empty_observation_raises():
    with pytest.raises(NoRecordsError, match="no records found"):
        detect_changes(PreviousState(), observe([]), RULES)


@pytest.mark.parametrize(
    ("condition", "expected_counts"),
    [
        ("price < previous.price", [0, 0, 1]),
        ("previous.price - price >= 5", [0, 0, 1]),
        ("price > previous.price", [0, 0, 0]),
        ("previous.price is null", [0, 0, 1]),
        ("price is null", [1, 0, 0]),
        ("previous.price is not null and price < 7", [0, 0, 0]),
    ],
)
def test_comparisons_use_the_last_known_value_across_nulls(condition, expected_counts):
    rules = ChangeRules(key_fields=("name",), alert_if=Condition(condition))
    versions = [make_rows(a=price, b=1) for price in (10, None, None, 5)]
    assert [len(events) for events in replay_observations(versions, rules)] == expected_counts


def test_records_that_share_a_key_are_compared_as_a_multiset():
    one, two, three = ({"name": "Engineer", "price": price} for price in (1, 2, 3))
    versions = [[one], [two, one], [one, two], [one, two, one], [one, three, one], [three]]
    assert [
        [(event.event, event.key, event.record["price"]) for event in events]
        for events in replay_observations(versions)
    ] == [
        [("new", "Engineer", 2)],
        [],
        [("new", "Engineer", 1)],
        [("changed", "Engineer", 3)],
        [("removed", "Engineer", 1)] * 2,
    ]


@pytest.mark.parametrize("seed", range(20))
def test_events_transform_each_multiset_into_the_next_with_no_redundant_event(seed):
    generator = random.Random(seed)
    versions = [
        [
            {"name": generator.choice("abc"), "price": generator.randrange(4)}
            for _ in range(generator.randint(1, 9))
        ]
        for _ in range(12)
    ]
    multisets = [Counter(tuple(row.values()) for row in rows) for rows in versions]
    for old, new, events in zip(multisets, multisets[1:], replay_observations(versions), strict=False):
        added = Counter(tuple(event.record.values()) for event in events if event.event != "removed")
        removed = Counter(tuple(event.previous.values()) for event in events if event.event != "new")
        assert (added, removed) == (new - old, old - new)
