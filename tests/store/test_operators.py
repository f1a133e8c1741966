"""The Db operators in agents' plans, on internal tables and on external databases."""

import json

import pytest

from tests.support.agent_harness import render_listing
from tests.support.postgres import PASSWORD, find_free_port
from theseus import Plan
from theseus.dataflow import Gap, Relation
from theseus.errors import InputError
from theseus.operators import DbExport, DbInsert, DbRetrieve, DbStore
from theseus.store.external_database import ExternalDatabase

LISTING_STEPS = {
    "page": {"retrieve": "$url"},
    "listed": {"extract": "$page", "records": "li", "fields": {"id": "::attr(data-id)", "price": ".price"}},
}


class TableAgent:
    """An agent whose plan uses the table `seen`. `location` holds the steps' `url` or `file`, if any."""

    def __init__(self, harness, location):
        self.harness, self.location = harness, location

    def write_plan(self, **steps):
        for step in steps.values():
            if next(iter(step)).startswith("db_"):
                step |= self.location
        plan = {"inputs": ["url"], "steps": LISTING_STEPS | steps}
        (self.harness.workspace.root / "plan.yaml").write_text(json.dumps(plan, indent=1), encoding="utf-8")
        self.harness.write_agent_config(
            {}, url=None, plan="../plan.yaml", inputs={"url": self.harness.site.url("/")}
        )

    def check_and_read_rows(self, items):
        self.harness.run_check(render_listing(items))
        return self.read_rows()

    def read_rows(self):
        workspace = self.harness.workspace
        if self.location:
            url = self.location.get("url")
            database = ExternalDatabase(workspace.secrets.expand(url) if url else workspace.root / "mine.db")
            rows = database.read_rows("seen", {}) or []
            database.close()
        else:
            rows = workspace.store.read_table(1, "seen")
        return sorted(f"{row['id']}:{row['price']}" for row in rows)


@pytest.fixture(params=["internal", "file", "url"])
def shop(request, watch, monkeypatch):
    if request.param == "url":
        monkeypatch.setenv("MINE", request.getfixturevalue("postgres_url"))
    return TableAgent(
        watch, {"internal": {}, "file": {"file": "mine.db"}, "url": {"url": "${MINE}"}}[request.param]
    )


def test_only_rows_not_seen_before_are_inserted(shop):
    shop.write_plan(
        stored={"db_retrieve": "seen"},
        new={"set_difference": "$listed", "minus": "$stored", "key": "id"},
        house={"iterate": "$new"},
        save={"db_insert": "$house", "table": "seen"},
    )
    assert shop.check_and_read_rows("ab") == ["a:10", "b:10"]
    assert shop.check_and_read_rows({"b": 5, "c": 7}) == ["a:10", "b:10", "c:7"]


def test_insert_with_key_updates_and_store_replaces(shop):
    shop.write_plan(save={"db_insert": "$listed", "table": "seen", "key": "id"})
    shop.check_and_read_rows("ab")
    assert shop.check_and_read_rows({"b": 5, "c": 7}) == ["a:10", "b:5", "c:7"]
    shop.write_plan(save={"db_store": "$listed", "table": "seen"})
    assert shop.check_and_read_rows("cd") == ["c:10", "d:10"]


def test_matching_rows_are_deleted(shop):
    shop.write_plan(save={"db_store": "$listed", "table": "seen"})
    shop.check_and_read_rows({"a": 1, "b": 2, "c": 1, "d": 3})
    shop.write_plan(
        cheap={"db_retrieve": "seen", "match": {"price": "1"}}, drop={"db_delete": "$cheap", "table": "seen"}
    )
    assert shop.check_and_read_rows("a") == ["b:2", "d:3"]
    shop.write_plan(drop={"db_delete": "$listed", "table": "seen", "key": ["id"]})
    assert shop.check_and_read_rows("b") == ["d:3"]


def test_failed_check_rolls_back_only_internal_tables(shop):
    shop.write_plan(
        save={"db_insert": "$listed", "table": "seen", "key": "id"},
        fail={"retrieve": shop.harness.site.url("/absent"), "after": "$save"},
    )
    shop.check_and_read_rows("a")
    assert shop.check_and_read_rows("a") == (["a:10"] if shop.location else [])
    assert shop.harness.run.failed == 1


def test_preview_writes_nothing(shop):
    shop.write_plan(save={"db_insert": "$listed", "table": "seen"})
    shop.harness.site.set_response("/", render_listing("a"))
    assert shop.harness.workspace.preview("shop").run.failed == 0
    assert shop.read_rows() == []


def test_misspelled_key_fails_the_check(shop):
    shop.write_plan(save={"db_insert": "$listed", "table": "seen", "key": "idd"})
    assert shop.check_and_read_rows("ab") == []
    assert 'no "idd" to serve as its key. It has: id, price' in shop.harness.notes


def test_an_unreachable_database_fails_the_check_without_its_password(watch, postgres, monkeypatch):
    monkeypatch.setenv("PASSWORD", PASSWORD)
    shop = TableAgent(watch, {"url": f"postgresql://me:${{PASSWORD}}@127.0.0.1:{find_free_port()}/x"})
    shop.write_plan(save={"db_export": "$listed", "table": "seen"})
    watch.run_check(render_listing("a"))
    assert 'step "save" failed' in watch.notes
    assert PASSWORD not in watch.notes


@pytest.mark.parametrize(("key", "expected"), [("id", [(1, 1), (2, 9)]), (None, [(1, 1), (2, 2), (2, 9)])])
async def test_an_incomplete_relation_removes_nothing(tmp_path, key, expected):
    plan = Plan()
    saved = plan.step("save", DbStore(plan.input("rows"), "seen", key, file=tmp_path / "mine.db"))
    plan.output("table", plan.step("table", DbRetrieve("seen", file=tmp_path / "mine.db"), after=saved))
    await plan.run_async({"rows": [{"id": 1, "price": 1}, {"id": 2, "price": 2}]})
    for _ in range(2):
        result = await plan.run_async({"rows": Relation([{"id": 2, "price": 9}], [Gap("page 2 failed")])})
    assert [(row["id"], row["price"]) for row in result["table"]] == expected


@pytest.mark.parametrize(
    ("build", "expected_message"),
    [
        (lambda: DbExport([], "seen"), "needs a database"),
        (lambda: DbExport([], "seen", file="seen.csv"), "records --csv"),
        (lambda: DbInsert([], "theseus_events", url="postgresql://host/name"), "belong to the store"),
        (lambda: DbInsert([], "seen", url="sqlite:///mine.db"), "current directory"),
        (lambda: DbInsert([], "seen", url="mine.db"), "not a URL"),
        (lambda: DbRetrieve("seen", url="postgresql://host/name", file="mine.db"), "Keep either"),
        (lambda: DbRetrieve(""), "printable name"),
    ],
)
def test_invalid_parameters_are_rejected_on_construction(build, expected_message):
    with pytest.raises(InputError, match=expected_message):
        build()
