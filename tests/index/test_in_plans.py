"""A query as an xlog predicate, as an agent's `extract`, and as the Find operator."""

from random import Random

import pytest

from tests.extraction.oracle import assert_reuse_is_exact
from tests.index.oracle import edit_randomly, generate_query, generate_random_text
from tests.support.cli import run_cli
from tests.support.commits import generate_text
from theseus import Plan, Workspace
from theseus.agents.loader import AgentLoader
from theseus.errors import InputError
from theseus.extraction.query_extractor import make_query_extractor
from theseus.operators import Find, Retrieve


def extract_mentions(extractor, text, start, end, origin=0):
    """Return the mentions that start in [`start`, `end`), with offsets relative to `origin`."""
    mentions = (spans for spans in extractor(text) if start <= spans[0][0] < end)
    return [
        [(span_start - origin, span_end - origin) for span_start, span_end in spans] for spans in mentions
    ]


def test_token_locality_is_sufficient_for_reuse():
    random, copied_count, rescanned_count = Random(4), 0, 0
    for _ in range(600):
        text = generate_random_text(random, 90)
        extractor = make_query_extractor(str(generate_query(random, text)))
        if (locality := extractor.locality) is None:
            continue
        start, end = random.randint(0, len(text) // 3), random.randint(len(text) // 2, len(text))
        low, high = locality.get_safe_range(text, start, end)
        head = edit_randomly(random, text[:start])[: random.choice([0, 1, 999])] + random.choice(
            ["", "a", "1,", "a."]
        )
        edited_text = (
            head + text[start:end] + random.choice(["", "a", ".a", ",1"]) + edit_randomly(random, text[end:])
        )
        shift = len(head) - start
        expected = extract_mentions(extractor, text, low, high)
        assert extract_mentions(extractor, edited_text, low + shift, high + shift, shift) == expected
        copied_count += len(expected)

        [(first, last)] = locality.get_windows(text, start, end)
        expected = extract_mentions(extractor, text, start, end)
        assert extract_mentions(extractor, text[first:last], start - first, end - first, -first) == expected
        rescanned_count += len(expected)
    assert copied_count > 200 and rescanned_count > 400


@pytest.mark.parametrize("focus", ["", "@today <-9,0>", "@today"])
def test_xlog_find_gives_same_rows_with_reuse(tmp_path, focus):
    program = f'prices(d, p) :- docs(d), find(d, "costs $ #Find[1] {focus}", m, p).'
    (tmp_path / "prices.xlog").write_text(program, "utf-8")
    (tmp_path / "pages").mkdir()
    for prices in (["1", "2"], ["3", "2"], ["3", "2", "4"]):
        text = "".join(
            f"{generate_text(index, 300)}\nIt costs ${price} today.\n" for index, price in enumerate(prices)
        )
        (tmp_path / "pages" / "a.txt").write_text(text, "utf-8")
        rows = run_cli("extract", "prices.xlog", "pages", "--json", cwd=tmp_path).json
        assert [row["p"]["text"] for row in rows] == prices
        assert [text[row["p"]["start"] : row["p"]["end"]] for row in rows] == prices


def test_reused_matches_equal_full_extraction():
    random = Random(6)
    versions = [generate_random_text(random, 1500)]
    for _ in range(4):
        versions.append(edit_randomly(random, versions[-1]) + " b")
    reports = assert_reuse_is_exact(
        'found(d, m, v) :- docs(d), find(d, "a #Find[0,3] b @the <-9,9>", m, v).', versions
    )
    assert all(report.units[0].reused > 0.8 for report in reports[:2])


def test_agent_extracts_with_query(tmp_path, site):
    url = site.set_response("/", "<p>Free shipping over <b>$50</b>.<p>Open daily.")
    (tmp_path / "shop.yaml").write_text(f"url: {url}\nextract: 'shipping over $ #Find:least[1]'", "utf-8")
    with Workspace(tmp_path) as workspace:
        workspace.run("shop")
        assert [record["least"] for record in workspace.records("shop")] == ["50"]
        site.set_response("/", "<p>News!<p>Free shipping over <b>$50</b>.<p>Open daily.")
        assert workspace.run("shop") == []
        site.set_response("/", "<p>News!<p>Free shipping over <b>$75</b>.<p>Open daily.")
        events = {(event["event"], event["record"]["least"]) for event in workspace.run("shop")}
        assert events == {("removed", "50"), ("new", "75")}


def test_query_truncated_by_yaml_comment_is_rejected(tmp_path):
    (tmp_path / "shop.yaml").write_text("url: https://shop.example/\nextract: over #Find[1] euros", "utf-8")
    with pytest.raises(InputError, match=r"shop.yaml:2: .*'over #Find\[1\] euros'"):
        AgentLoader(tmp_path).load(tmp_path / "shop.yaml")


async def test_find_operator_searches_page(site):
    plan = Plan("prices")
    page = plan.step("page", Retrieve(site.set_response("/", "<p>Tea costs <b>$4</b>, cake costs $6.")))
    plan.output("found", plan.step("found", Find("#Find:item[1] costs $ #Find:price[1]", text=page)))
    assert list((await plan.run_async({}))["found"]) == [
        {"match": "Tea costs $4", "item": "Tea", "price": "4"},
        {"match": "cake costs $6", "item": "cake", "price": "6"},
    ]


def test_find_operator_validates_query_on_construction():
    with pytest.raises(InputError, match="column 3"):
        Find("a #Find[1,2]")


def test_find_operator_searches_workspace(tmp_path, clock):
    (tmp_path / "notes.txt").write_text("Tea costs $4.", "utf-8")
    (tmp_path / "agents").mkdir()
    (tmp_path / "agents" / "prices.yaml").write_text("plan: ../prices.yaml", "utf-8")
    query = "#Find:document[1] costs $ #Find:price[1]"
    plan = f"steps:\n  found: {{find: '{query}', within: 7d}}\n  events: {{changes: $found}}"
    (tmp_path / "prices.yaml").write_text(plan, "utf-8")
    with Workspace(tmp_path, clock=clock) as workspace:
        workspace.index(tmp_path / "notes.txt")
        workspace.run("prices")
        [record] = workspace.records("prices")
    assert (record["document"], record["match"], record["price"]) == ("notes.txt", "Tea costs $4", "4")
    assert record["document_value"] == "Tea"
