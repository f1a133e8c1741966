import random
import shutil

import pytest

from tests.support.commits import URL, generate_text, make_stored_event, make_stored_record, write_commit
from theseus.errors import InputError
from theseus.store import (
    Store,
    StoreError,
    backup,
    blobs,
    copy_store,
    delete_agent_data,
    prune_history,
    reclaim_space,
    schema,
    verify,
)
from theseus.store.model import (
    DeliveryRoute,
    OutboxMessage,
    PageVersion,
    RunSummary,
    StoredRecord,
    TableWrite,
)
from theseus.store.query_results import PruneResult


def commit_texts(store, texts, agent="houses", url=URL, start=0):
    """Commit each of `texts`, one second apart, as an agent that monitors a whole page does."""
    previous = None
    for at, text in enumerate(texts, start):
        fields = {"text": text}
        write_commit(
            store,
            agent,
            url,
            at,
            upserted_records=[StoredRecord("", fields)],
            events=[make_stored_event("", "changed", agent, at, record=fields, previous=previous)],
            versions=[PageVersion(url, "text/plain", text.encode())],
            parse_results=text.encode(),
        )
        previous = fields


def generate_edits(seed, count):
    lines = generate_text(seed).splitlines()
    for step in range(count):
        lines[random.Random(step).randrange(len(lines))] = f"edit {step}"
        yield "\n".join(lines)


def count_blob_bytes(store):
    tables = (schema.blobs, schema.kept)
    return store.database.read(
        lambda tx: sum(len(data) for table in tables for data in tx.fetch_column(tx.select(table, "data")))
    )


def dump_tables(store):
    return store.database.read(
        lambda tx: {
            table.name: sorted(map(repr, tx.fetch_rows(tx.select(table, *list(table.c)[1:]))))
            for table in schema.WORKSPACE_TABLES
        }
    )


def populate_store(store):
    commit_texts(store, generate_edits(1, 3))
    write_commit(
        store,
        "flats",
        upserted_records=[make_stored_record("nul\0")],
        events=[make_stored_event(agent="flats")],
        routes=[DeliveryRoute("mail", 0), DeliveryRoute("digest", 900)],
        messages=[OutboxMessage("message", "mail", {"text": "hello"}, 0)],
        table_writes=[TableWrite("seen", "insert", [{"id": 1}])],
        state_blobs={"session": b"cookies"},
        segments={b"hash": b"rows"},
    )
    store.outbox.create_batches("mail", 100, 10)
    store.add_runs([RunSummary("flats", 1, 2, figures={"steps": {}})])
    store.set_setting("pauses", {"host": 5})


def test_long_history_is_compact_and_chain_cost_is_bounded(store):
    texts = list(generate_edits(1, 40))
    commit_texts(store, texts)
    assert list(store.versions.load_bodies(range(1, 41)).values()) == [text.encode() for text in texts]
    assert [event.record["text"] for event in store.events.stream()] == texts
    assert count_blob_bytes(store) < 3 * len(texts[0])
    costs = store.database.read(lambda tx: tx.fetch_column(tx.select(schema.blobs, "cost")))
    assert max(costs) == blobs.MAX_CHAIN_COST


@pytest.mark.parametrize("size", [0, 5, 3_000_000])
def test_a_delta_is_small_at_any_size(size):
    old = random.Random(1).randbytes(size)
    new = old[: size // 2] + b"edit" + old[size // 2 :]
    delta = blobs.compress(new, old)
    assert blobs.decompress(delta, old) == new
    assert len(delta) < 30 + size / 500


def test_prune_keeps_current_records_undelivered_events_and_diff_bases(store):
    texts = list(generate_edits(1, 6))
    commit_texts(store, texts)
    absent_record = StoredRecord("old", {}, present=False)
    undelivered_commit = write_commit(
        store,
        "flats",
        at=0,
        upserted_records=[make_stored_record("1"), absent_record],
        events=[make_stored_event(agent="flats", at=0)],
        routes=[DeliveryRoute("mail", 0)],
    )
    write_commit(
        store,
        "flats",
        at=0,
        events=[make_stored_event("2", agent="flats", at=0)],
        segments={b"hash": b"rows"},
    )
    write_commit(store, "exempt", at=0, events=[make_stored_event(agent="exempt", at=0)])
    tables_before, cutoffs = dump_tables(store), {"houses": 4, "flats": 4}
    assert prune_history(store, cutoffs, dry_run=True) == PruneResult(events=5, versions=3, segments=1)
    assert dump_tables(store) == tables_before

    assert prune_history(store, cutoffs) == PruneResult(events=5, versions=3, segments=1)
    assert verify(store) == []
    assert list(store.versions.load_bodies(range(9)).values()) == [text.encode() for text in texts[3:]]
    assert [
        (event.previous["text"], event.record["text"]) for event in store.events.list_page(agents=["houses"])
    ] == [
        (texts[3], texts[4]),
        (texts[4], texts[5]),
    ]
    assert store.events.list_page(agents=["flats"]) == undelivered_commit.events
    assert store.events.get_unread_counts() == {"houses": 2, "flats": 1, "exempt": 1}
    assert store.load_records(undelivered_commit.agent_id, URL)[0] == {
        "1": make_stored_record("1"),
        "old": absent_record,
    }

    prune_history(store, {"houses": 1e9})
    assert store.load_records(1, URL) == ({"": StoredRecord("", {"text": texts[5]})}, texts[5].encode())
    assert write_commit(store, events=[make_stored_event()]).events[0].id == 10


def test_prune_deletes_blobs_and_reclaim_shrinks_the_file(empty_location, tmp_path):
    with Store(empty_location, tmp_path) as store:
        commit_texts(store, [generate_text(seed, 8_000) for seed in range(20)])
        commit_texts(store, [generate_text(99)], url=URL + "dropped")
        store.retain_start_urls(1, [URL])
        blob_size, size = count_blob_bytes(store), store.get_size()
        assert prune_history(store, {"houses": 1e9}).versions == 20
        reclaim_space(store)
        assert count_blob_bytes(store) < blob_size / 10
        assert (store.path.stat().st_size if store.path else store.get_size()) < size - blob_size * 0.8
        assert verify(store) == []


def test_random_pruning_never_corrupts_remaining_data(store):
    rng = random.Random(5)
    texts = list(generate_edits(2, 5))
    for iteration in range(8):
        commit_texts(store, rng.choices(texts, k=3), rng.choice("ab"), start=3 * iteration)
        bodies_before = store.versions.load_bodies(store.versions.list_ids())
        prune_history(store, {rng.choice("ab"): rng.randrange(3 * iteration + 4)})
        assert store.versions.load_bodies(bodies_before).items() <= bodies_before.items()
        assert verify(store) == []


def test_delete_agent_data_keeps_other_agents_and_undelivered_events(store):
    populate_store(store)
    assert (
        delete_agent_data(store, ["houses"], dry_run=True)
        == delete_agent_data(store, ["houses"])
        == PruneResult(events=3, versions=3)
    )
    assert (store.records.count("houses"), store.versions.list_ids(), store.records.count("flats")) == (
        0,
        [],
        1,
    )
    assert count_blob_bytes(store) < 100
    assert store.versions.get_deletion_count() == 3
    delete_agent_data(store, ["flats"])
    assert (store.events.count(), store.agents.list_runs("flats"), verify(store)) == (1, [], [])


@pytest.mark.parametrize(
    ("build_corruption", "expected_message"),
    [
        (lambda tx: tx.update(schema.blobs).values(data=blobs.compress(b"other")), "missing or corrupt"),
        (lambda tx: tx.delete(schema.blobs, base=None), "missing or corrupt"),
        (lambda tx: tx.delete(schema.events), "outbox: 2 with a missing event"),
        (lambda tx: tx.delete(schema.outbox), "batches: 2 whose size differs"),
        (lambda tx: tx.delete(schema.counters), "ids would be reused"),
        (lambda tx: tx.update(schema.records).values(fields='{"a":'), "records: 2 with unreadable JSON"),
    ],
)
def test_verify_detects_corruption(store, tmp_path, build_corruption, expected_message):
    populate_store(store)
    store.database.write(lambda tx: tx.execute(build_corruption(tx)))
    assert expected_message in verify(store)[0]
    with pytest.raises(StoreError, match="no backup was made"):
        backup(store, tmp_path / "backups" / "today.db")
    assert not (tmp_path / "backups").exists()


def test_copy_store_is_complete_between_any_backends(store, empty_location, tmp_path):
    populate_store(store)
    with Store(empty_location, tmp_path / "target") as target:
        copy_store(store, target)
        assert dump_tables(target) == dump_tables(store)
        assert sum(map(bool, dump_tables(target).values())) == len(schema.WORKSPACE_TABLES) - 1
        assert (
            write_commit(target, events=[make_stored_event()]).events[0].id == store.events.get_last_id() + 1
        )
        with pytest.raises(InputError, match="already has a history"):
            copy_store(store, target)
        with pytest.raises(InputError, match="same store"):
            copy_store(target, target, replace=True)
        assert target.events.count() == 5
        copy_store(store, target, replace=True)
        assert dump_tables(target) == dump_tables(store)


def test_backup_can_be_opened_directly_or_restored_to_any_workspace(store, tmp_path):
    populate_store(store)
    path = tmp_path / "backups" / "today.db"
    backup(store, path)
    assert list(path.parent.iterdir()) == [path]
    with pytest.raises(InputError, match="already exists"):
        backup(store, path)
    (tmp_path / "other/.theseus").mkdir(parents=True)
    shutil.copy(path, tmp_path / "other/.theseus/store.db")
    for restored in (
        Store(path, tmp_path),
        Store(None, tmp_path / "other"),
        Store(path, tmp_path / "x", must_exist=True),
    ):
        with restored:
            assert dump_tables(restored) == dump_tables(store)
