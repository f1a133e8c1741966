"""The gallery plans, in YAML and in Python, run against loopback sites."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.support.dependencies import ROOT
from theseus import Workspace, load_plan
from theseus.demo import DemoSite

parametrize_extensions = pytest.mark.parametrize("extension", ["yaml", "py"])


def write_agent(root, plan_filename, **config):
    (root / "agent.yaml").write_text(
        json.dumps({"plan": str(ROOT / "plans" / plan_filename), **config}), encoding="utf-8"
    )


@pytest.mark.parametrize("name", [path.stem for path in sorted((ROOT / "plans").glob("*.yaml"))])
def test_yaml_and_python_plans_build_same_graph(name):
    def describe_graph(plan):
        steps = [(step.name, step.declaration.key, step.reads) for step in plan.steps.values()]
        return plan.name, list(plan.inputs), steps, dict(plan.outputs)

    assert describe_graph(load_plan(ROOT / "plans" / f"{name}.yaml")) == describe_graph(
        load_plan(ROOT / "plans" / f"{name}.py")
    )


@parametrize_extensions
def test_figure_2_notifies_once_per_matching_house(extension, tmp_path, site):
    with DemoSite() as demo_site, Workspace(tmp_path) as workspace:
        inputs = {"site": demo_site.url("/search"), "city": "Pasadena"}
        write_agent(tmp_path, f"new_houses.{extension}", inputs=inputs, notify=[site.set_response("/hook")])
        assert workspace.check("agent").exit_status == 0
        assert workspace.check("agent").exit_status == 0
        assert len(site.get_requests("/hook")) == 1
        demo_site.requests.clear()
        cheap_house, _expensive_house = demo_site.data.add_house(450_000), demo_site.data.add_house(900_000)
        workspace.run("agent")
        assert [line for line in demo_site.requests if "/house/" in line] == [f"GET /house/{cheap_house.id}"]
    first_body, second_body = (request.body.decode() for request in site.get_requests("/hook"))
    assert (first_body.count('"agency"'), second_body.count('"agency"')) == (5, 1)
    assert cheap_house.address in second_body and cheap_house.agency in second_body


@parametrize_extensions
def test_figure_3_exports_matches_or_prints_message(extension, tmp_path, capsys):
    plan, database_path = load_plan(ROOT / "plans" / f"export_matches.{extension}"), tmp_path / "out.db"
    with DemoSite() as demo_site:
        inputs = {"url": demo_site.url("/search?city=Pasadena"), "database": str(database_path)}
        assert list(plan.run(inputs | {"criteria": "price < 1000"})["matches"]) == []
        assert (capsys.readouterr().err, database_path.exists()) == ("No house matches.\n", False)
        plan.run(inputs)
    with closing(sqlite3.connect(database_path)) as connection:
        assert sorted(connection.execute("SELECT price FROM matches")) == [(389_000,), (465_000,)]
    assert capsys.readouterr().err == ""


@parametrize_extensions
def test_two_shops_joins_sites_and_stops_at_cyclic_next_link(extension, tmp_path, site, other_site):
    def render_books(prices, next_url):
        rows = "".join(
            f'<div class="book" data-isbn="{isbn}"><h2>Book {isbn}</h2><i class="price">${price}</i></div>'
            for isbn, price in prices.items()
        )
        return f'<html><body>{rows}<a rel="next" href="{next_url}">Next</a></body></html>'

    def serve_offers(*offers):
        rows = [{"isbn": isbn, "price": price, "available": available} for isbn, price, available in offers]
        return other_site.set_response("/offers", {"offers": rows})

    site.set_response("/2", render_books({"c": 30}, "/1"))
    inputs = {
        "ours": site.set_response("/1", render_books({"a": 10, "b": 20}, "/2")),
        "theirs": serve_offers(("a", 9, True), ("b", 5, False)),
    }
    write_agent(tmp_path, f"two_shops.{extension}", inputs=inputs)
    with Workspace(tmp_path) as workspace:
        assert workspace.run("agent") == []
        assert [record["isbn"] for record in workspace.records("agent")] == ["a"]
        assert (len(site.get_requests("/1")), len(site.get_requests("/2"))) == (1, 1)
        serve_offers(("a", 11, True), ("c", 29.5, True), ("z", 1, True))
        assert sorted((event.event, event.key) for event in workspace.run("agent")) == [
            ("new", "c"),
            ("removed", "a"),
        ]
