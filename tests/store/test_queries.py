import random

import pytest

from tests.support.commits import URL, generate_text, make_stored_event, make_stored_record, write_commit
from theseus.store import StoreError
from theseus.store.model import PageVersion, RunSummary, StoredRecord
from theseus.store.query_results import StoreSummary


def get_keys(items):
    return [item.key for item in items]


def test_current_records_are_in_first_seen_order(store):
    hidden = [StoredRecord("dear", {}, matches_filter=False), StoredRecord("scrolled", {}, present=False)]
    write_commit(store, upserted_records=[make_stored_record("b"), *hidden, make_stored_record("a")])
    write_commit(store, upserted_records=[make_stored_record("c"), make_stored_record("b", price=2)])
    page = store.records.list_page("houses")
    assert [(record.url, record.key, record.fields) for record in page[:2]] == [
        (URL, "b", {"price": 2}),
        (URL, "a", {"id": "a"}),
    ]
    assert get_keys(store.records.stream("houses", everything=True)) == ["b", "dear", "scrolled", "a", "c"]
    assert get_keys(store.records.list_page("houses", after=page[0].position, limit=1)) == ["a"]
    assert get_keys(store.records.list_page("houses", offset=1, descending=True)) == ["a", "b"]
    assert get_keys(store.records.list_page("houses", key="a")) == ["a"]
    assert (store.records.count("houses"), store.records.count("houses", everything=True)) == (3, 5)
    assert (store.records.list_page("unknown"), store.records.count("unknown")) == ([], 0)


def test_records_sort_by_any_field_with_nulls_last(store):
    for name in ("price", 'odd "name".[0]', "цена"):
        values = {"a": 10, "b": None, "c": 9.5, "d": 100}
        records = [
            make_stored_record(key, **{name: value}, text=generate_text(0, 700 * (key == "c")))
            for key, value in values.items()
        ]
        write_commit(store, upserted_records=records)
        assert get_keys(store.records.list_page("houses", sort=name)) == list("cadb")
        assert get_keys(store.records.list_page("houses", sort=name, descending=True)) == list("dacb")


def test_event_filters_match_a_linear_scan(store):
    rng = random.Random(3)
    history = []
    for at in range(20):
        agent = rng.choice("ab")
        kinds = rng.choices(["new", "changed", "failing"], k=4)
        events = [make_stored_event(rng.choice("xyz"), kind, agent, at, rng.random() < 0.7) for kind in kinds]
        history += write_commit(store, agent, events=events).events
    options = {
        "agents": ([["a"], ["a", "b"], ["unknown"], []], lambda event, value: event.agent in value),
        "key": (["x", "unknown"], lambda event, value: event.key == value),
        "url": ([URL, "other"], lambda event, value: event.url == value),
        "kinds": ([["new"], ["changed", "failing"]], lambda event, value: event.event in value),
        "since": ([5], lambda event, value: event.at >= value),
        "until": ([15], lambda event, value: event.at < value),
        "after": ([0, 20], lambda event, value: event.id > value),
        "before": ([60], lambda event, value: event.id < value),
    }
    for _ in range(40):
        filters = {name: rng.choice(options[name][0]) for name in rng.sample(list(options), 2)}
        everything = rng.random() < 0.5
        expected = [
            event
            for event in history
            if (everything or event.reported)
            and all(options[name][1](event, value) for name, value in filters.items())
        ]
        assert list(store.events.stream(everything=everything, **filters)) == expected
        assert (
            store.events.list_page(limit=3, newest_first=True, everything=everything, **filters)
            == expected[::-1][:3]
        )
        assert store.events.count(everything=everything, **filters) == len(expected)
    assert (store.events.get(7), store.events.get(999), store.events.get_last_id()) == (history[6], None, 80)


def test_unread_counts(store):
    write_commit(
        store,
        events=[make_stored_event("1"), make_stored_event("quiet", reported=False), make_stored_event("2")],
    )
    write_commit(store, "flats", events=[make_stored_event("3", agent="flats")])
    assert store.events.get_unread_counts() == {"houses": 2, "flats": 1}
    store.events.mark_read("houses", through_id=1)
    assert store.events.get_unread_counts() == {"houses": 1, "flats": 1}
    assert get_keys(store.events.list_page(unread=True)) == ["2", "3"]
    assert store.events.get_read_cursors(["houses"]) == {"houses": 1}
    store.events.mark_read(through_id=10_000)
    write_commit(store, events=[make_stored_event("4")])
    assert (store.events.get_unread_counts(), get_keys(store.events.list_page(unread=True))) == (
        {"houses": 1},
        ["4"],
    )


def test_versions_round_trip_and_duplicates_are_skipped(store):
    bodies = [generate_text(1).encode(), generate_text(1).encode() + b"more", generate_text(1).encode(), b""]
    for at, body in enumerate([bodies[0], *bodies]):
        write_commit(store, at=at, versions=[PageVersion(URL + "2", "text/html", body, "cp1251")])
    store.add_versions(
        store.register_agents(["flats"])["flats"], URL, 9, [PageVersion(URL + "2", "", bodies[0])]
    )
    versions = store.versions.list_page("houses", URL + "2")
    assert [(version.at, version.source_url, version.size, version.encoding) for version in versions] == [
        (at, URL, len(body), "cp1251") for at, body in zip([0, 2, 3, 4], bodies, strict=True)
    ]
    assert store.versions.load_bodies([1, 2, 3, 4, 99]) == dict(enumerate(bodies, 1))
    assert store.versions.list_page("houses", until=2, newest_first=True, limit=1) == [versions[1]]
    assert [version.agent for version in store.versions.list_page(after=3)] == ["houses", "flats"]
    assert store.versions.get_metadata([2, 99]) == {2: versions[1]}


def test_agent_statuses(store):
    write_commit(store, source={"record_count": 3}, events=[make_stored_event(at=50)])
    write_commit(store, url=URL + "2", source={"record_count": 2, "failure_count": 2, "cause": "HTTP 500"})
    store.add_runs(
        [RunSummary("houses", 1, 1), RunSummary("houses", 2, 1, notes=["waits"], figures={"steps": {}})]
    )
    store.agents.set_paused(["flats"], True)
    status = store.agents.get_statuses()
    houses = status["houses"]
    assert (houses.start_url_count, houses.record_count, houses.failing_count, houses.cause) == (
        2,
        5,
        1,
        "HTTP 500",
    )
    assert (houses.unread, houses.last_event_at, houses.paused) == (1, 50, False)
    assert houses.last_run == RunSummary("houses", 2, 1, notes=["waits"], id=2)
    assert (status["flats"].paused, status["flats"].last_run) == (True, None)
    assert store.agents.get_statuses(["houses", "unknown"]) == {"houses": houses}
    assert [source.url for source in store.agents.list_failing_start_urls("houses")] == [URL + "2"]
    assert store.agents.get_summary() == StoreSummary(
        failing={"houses"}, paused={"flats"}, unread=1, undelivered=0
    )
    assert (
        store.agents.get_last_start_times()
        == store.agents.get_last_start_times(["houses", "flats"])
        == {"houses": 2}
    )
    assert (store.agents.list_names(), store.agents.get_paused_names()) == (["flats", "houses"], {"flats"})


def test_leases_partition_keys_and_fail_over(store):
    hosts = [f"host{number}.example" for number in range(200)]

    def renew_and_get_hosts(holder, now):
        assignment = store.leases.renew(holder, now, 15)
        return {key for key in hosts if assignment.owns_key(key)}

    assert renew_and_get_hosts("one", 0) == set(hosts)
    two, one = renew_and_get_hosts("two", 1), renew_and_get_hosts("one", 5)
    assert (one | two, one & two) == (set(hosts), set())
    assert 70 < len(one) < 130
    assert renew_and_get_hosts("one", 15) == one
    assert renew_and_get_hosts("one", 16) == set(hosts)
    assert renew_and_get_hosts("two", 17) == two
    store.leases.release("one")
    assert renew_and_get_hosts("two", 18) == set(hosts)


def test_record_search_matches_values_ignoring_case(store):
    long_text = generate_text(0, 700) + " Straße am SEE"
    records = [
        make_stored_record("a", title='Haus am "See"'),
        make_stored_record("b", tags=["ÜBER see"]),
        make_stored_record("c", text=long_text),
        make_stored_record("d", see=1250),
    ]
    write_commit(store, upserted_records=records)
    for text, expected in {"see": "abc", "über": "b", 'M "s': "a", "125": "d", "%": "", "title": ""}.items():
        matches, total = store.records.search("houses", text)
        assert (get_keys(matches), total) == (list(expected), len(expected))
    matches, total = store.records.search("houses", "SEE", descending=True, offset=1, limit=1)
    assert (get_keys(matches), total) == (["b"], 3)


def test_out_of_range_integer_raises_store_error(store):
    with pytest.raises(StoreError, match="rejected a statement"):
        store.events.list_page(limit=10**30)
