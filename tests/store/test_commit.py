import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.commits import (
    URL,
    generate_text,
    make_next_commit,
    make_stored_event,
    make_stored_record,
    write_commit,
)
from theseus.store import Store, StoreError
from theseus.store.model import (
    Commit,
    DeliveryRoute,
    PageVersion,
    RunSummary,
    StartUrlState,
    StoredRecord,
    TableWrite,
)


def test_commit_round_trips(store):
    house = StoredRecord(
        key="1",
        fields={"price": 1.5, "z": None, "a": [True]},
        matches_filter=False,
        present=False,
        notes={"retry": 1},
        first_seen=10.0,
        last_changed=20.0,
    )
    commit = write_commit(
        store,
        source={"state": b"\x00\xff", "record_count": 1, "failure_count": 2, "cause": "HTTP 500"},
        parse_results=b"\xffpages",
        upserted_records=[house],
        events=[make_stored_event()],
        state_blobs={"session": b"cookies"},
        segments={b"hash": b"rows"},
    )
    agent_id = commit.agent_id
    assert store.get_start_url_states([agent_id]) == {
        agent_id: {
            URL: StartUrlState(
                URL, run_number=1, state=b"\x00\xff", record_count=1, failure_count=2, cause="HTTP 500"
            )
        }
    }
    assert store.load_records(agent_id, URL) == ({"1": house}, b"\xffpages")
    assert list(store.load_records(agent_id, URL)[0]["1"].fields) == ["price", "z", "a"]
    assert store.load_state_blob(agent_id, URL, "session") == b"cookies"
    assert store.load_segments([b"hash", b"other"]) == {b"hash": b"rows"}
    assert store.events.list_page() == list(commit.events)
    assert commit.events[0].id == 1


def test_commit_preserves_data_that_it_omits(store):
    agent_id = write_commit(
        store,
        parse_results=b"pages",
        upserted_records=[make_stored_record("1")],
        state_blobs={"a": b"1", "b": b""},
    ).agent_id
    write_commit(store, state_blobs={"a": None})
    assert store.load_records(agent_id, URL) == ({"1": make_stored_record("1")}, b"pages")
    assert (store.load_state_blob(agent_id, URL, "a"), store.load_state_blob(agent_id, URL, "b")) == (
        None,
        b"",
    )
    assert store.load_records(agent_id, "https://unknown.example/") == ({}, b"")


@pytest.mark.parametrize("in_one_transaction", [True, False])
def test_only_the_first_of_two_overlapping_commits_is_applied(store, in_one_transaction):
    first, second = (
        make_next_commit(
            store,
            upserted_records=[make_stored_record(key)],
            events=[make_stored_event(key)],
            routes=[DeliveryRoute("mail", 0)],
        )
        for key in "12"
    )
    other = make_next_commit(store, url="https://other.example/")
    batches = [[first, second, other]] if in_one_transaction else [[first], [second, other]]
    assert [applied for batch in batches for applied in store.commit(batch)] == [True, False, True]
    assert list(store.load_records(first.agent_id, URL)[0]) == ["1"]
    assert [event.key for event in store.events.list_page()] == ["1"]
    assert store.outbox.list_backlogs()[0].pending_count == 1


def test_concurrent_stores_apply_each_run_once_and_expose_ids_in_order(location, tmp_path):
    def commit_repeatedly(number):
        applied, cursor, seen_ids = 0, 0, []
        with Store(location, tmp_path) as store:
            for step in range(15):
                commit = make_next_commit(
                    store, url=f"{URL}{step % 2}", events=[make_stored_event(f"{number} {step}")]
                )
                applied += store.commit([commit])[0]
                seen_ids += [event.id for event in store.events.list_page(after=cursor)]
                cursor = max(seen_ids)
        return applied, seen_ids

    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(commit_repeatedly, range(3)))
    with Store(location, tmp_path) as store:
        runs = sum(source.run_number for source in store.get_start_url_states([1])[1].values())
        assert runs == sum(applied for applied, _ in results) == store.events.count()
    assert all(seen_ids == list(range(1, len(seen_ids) + 1)) for _, seen_ids in results)


def test_failed_commit_is_rolled_back(store):
    invalid_commit = make_next_commit(
        store,
        upserted_records=[make_stored_record("1")],
        events=[make_stored_event(record={"price": object()})],
    )
    with pytest.raises(StoreError, match="only JSON values"):
        store.commit([invalid_commit])
    assert store.get_start_url_states([invalid_commit.agent_id]) == {invalid_commit.agent_id: {}}
    assert store.records.count("houses") == 0


@pytest.mark.parametrize("run_number", [0, 1])
def test_values_that_a_database_would_reject_are_stored(store, run_number):
    url = URL + generate_text(1).replace("\n", "")
    keys = [generate_text(2), "nul\0", "half\ud800", "", "'; DROP TABLE x; --", '{"NULL",\\}']
    fields = {"nul": "a\0b", "big": 2**70, "nan": float("nan"), "half": "a\ud800", "text": "\\u0000 日本"}
    if run_number:
        write_commit(store, url=url)
    commit = write_commit(
        store,
        url=url,
        source={"cause": "bad\0\udc80", "record_count": 2**31},
        upserted_records=[StoredRecord(key, fields) for key in [*keys, keys[0]]],
        events=[make_stored_event(key, record=fields, url=url) for key in keys],
        versions=[PageVersion(url + "\0", "text/html\udcff", b"\0")],
    )
    expected = {**fields, "nan": None, "half": "a\ufffd"}
    stored, _ = store.load_records(commit.agent_id, url)
    assert {key: record.fields for key, record in stored.items()} == dict.fromkeys(keys, expected)
    assert [(event.key, event.record) for event in store.events.list_page()] == [
        (key, expected) for key in keys
    ]
    assert [len(store.events.list_page(key=key)) for key in keys] == [1] * len(keys)
    assert len(store.records.list_page("houses", sort="nul")) == len(keys)
    assert store.get_start_url_states([commit.agent_id])[commit.agent_id][url].cause == "bad\ufffd\ufffd"


def test_more_keys_than_a_statement_can_bind(store):
    keys = [str(number) for number in range(12_000)]
    agent_id = write_commit(store, upserted_records=[make_stored_record(key) for key in keys]).agent_id
    write_commit(store, deleted_keys=keys[1:])
    assert list(store.load_records(agent_id, URL)[0]) == ["0"]
    assert store.load_segments([str(number).encode() for number in range(70_000)]) == {}


def test_random_commits_match_a_dictionary_model(store):
    rng = random.Random(7)
    ids = store.register_agents(["a", "b"])
    sources = [(ids[name], f"{URL}{number}") for name in ids for number in range(2)]
    texts = [generate_text(seed, rng.choice([3, 600])) for seed in range(6)]
    expected = {source: ({}, b"") for source in sources}
    run_numbers = dict.fromkeys(sources, 0)
    for _ in range(30):
        commits = []
        for source in rng.sample(sources, rng.randint(1, 4)):
            keys = rng.sample("abcdef", 4)
            upserted_records = [
                make_stored_record(key, text=rng.choice(texts)) for key in keys[: rng.randint(0, 2)]
            ]
            deleted_keys = keys[2 : rng.randint(2, 4)]
            parse_results = rng.choice([None, rng.choice(texts).encode()])
            pages = [PageVersion(URL, "text/plain", rng.choice(texts).encode())] * rng.randint(0, 1)
            commits.append(
                Commit(
                    source[0],
                    StartUrlState(source[1], run_numbers[source]),
                    at=1,
                    parse_results=parse_results,
                    upserted_records=upserted_records,
                    deleted_keys=deleted_keys,
                    versions=pages,
                )
            )
            records = {key: old for key, old in expected[source][0].items() if key not in deleted_keys}
            expected[source] = (
                records | {new.key: new for new in upserted_records},
                parse_results or expected[source][1],
            )
            run_numbers[source] += 1
        assert all(store.commit(commits))
        actual = {source: store.load_records(*source) for source in sources}
        assert actual == expected
        assert all(list(actual[source][0]) == list(expected[source][0]) for source in sources)


def test_removed_start_url_loses_its_records_but_not_its_history(store):
    other = "https://other.example/"
    agent_id = write_commit(
        store,
        upserted_records=[make_stored_record("1")],
        events=[make_stored_event()],
        state_blobs={"session": b"x"},
    ).agent_id
    write_commit(store, url=other, upserted_records=[make_stored_record("2")])
    write_commit(store, agent="flats", upserted_records=[make_stored_record("3")])
    in_flight = make_next_commit(store, upserted_records=[make_stored_record("4")])
    store.retain_start_urls(agent_id, [other])
    assert store.commit([in_flight]) == [False]
    assert [record.key for name in ("houses", "flats") for record in store.records.stream(name)] == ["2", "3"]
    assert store.load_state_blob(agent_id, URL, "session") is None
    assert store.events.count() == 1


def test_table_writes(store):
    def apply_writes(*changes):
        commit = write_commit(
            store, table_writes=[TableWrite("seen", action, rows) for action, rows in changes]
        )
        return store.read_table(commit.agent_id, "seen")

    rows = [{"id": 1, "a": "x"}, {"id": True}, {"id": [1]}, {"a": "y"}]
    assert apply_writes() == []
    assert apply_writes(("insert", rows[:2]), ("insert", rows[2:])) == rows
    assert apply_writes(("delete", [{}, {"id": 1, "a": "other"}])) == rows
    assert apply_writes(("delete", [{"id": 1.0}, {"id": None}])) == rows[1:3]
    assert apply_writes(("replace", rows[:1]), ("insert", rows[:1])) == [rows[0], rows[0]]
    assert store.read_table(store.register_agents(["flats"])["flats"], "seen") == []
    assert apply_writes(("replace", [])) == []


def test_settings_round_trip(store):
    assert store.get_setting("pauses") is None
    store.set_setting("pauses", {"homes.example": 12.5})
    assert store.get_setting("pauses") == {"homes.example": 12.5}
    store.set_setting("pauses", None)
    assert store.get_setting("pauses") is None


def test_only_the_latest_runs_are_stored(store):
    store.add_runs([RunSummary("houses", number, 0.5) for number in range(130)])
    last = RunSummary(
        "houses",
        started=130,
        seconds=0.5,
        checked=2,
        failed=1,
        records=9,
        new=3,
        changed=4,
        removed=5,
        baselines=6,
        notes=["a note"],
        figures={"steps": {"page": 1}},
    )
    store.add_runs([last, RunSummary("flats", 0, 0)])
    runs = store.agents.list_runs("houses", limit=1_000)
    assert runs[0] == last
    assert [run.id for run in runs] == list(range(131, 31, -1))


def test_event_key_filter_with_many_agents(store):
    store.register_agents([f"agent{number}" for number in range(600)])
    for agent in ("agent7", "agent599"):
        write_commit(store, agent, events=[make_stored_event(key, agent=agent) for key in "ab"])
    assert [event.agent for event in store.events.list_page(key="b")] == ["agent7", "agent599"]
