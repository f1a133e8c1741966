"""`extract` in an agent, and Xlog in a plan."""

import os
import re
import sqlite3
from contextlib import closing

import pytest

from tests.extraction.oracle import write_pages
from tests.extraction.test_language_models import COMPLETIONS_PATH, respond_with_offers
from tests.support.cli import run_cli
from theseus import Plan
from theseus.operators import Retrieve
from theseus.operators.xlog import Xlog

OPERATORS_SOURCE = """
import os, re
from theseus import extractor

@extractor(scope=4, context=1)
def years(text):
    if "RAISE" in text:
        raise ValueError("invalid text")
    sum(range(20 * len(text)))
    return [match.span() for match in re.finditer(r"\\b\\d{4}\\b", text)]

@extractor(per="line", outputs=("name", "score"))
def find_scored_names(text):
    for match in re.finditer(r"[A-Z]\\w+", text):
        yield match.span(), len(text) / 100

@extractor(outputs=("first", "process"))
def report_pid(text):
    yield (0, 1), os.getpid()

@extractor(scope=4, context=0)
def find_birth_years(text):
    sum(range(200 * len(text)))
    return [match.span(1) for match in re.finditer(r"born[ .]+(\\d{4})", text)]
"""
FILLER = [f"This is paragraph {number} of the filler." for number in range(300)]


def render_page(*paragraphs, next=None):
    link = f'<a class="next" href="{next}"></a>' if next else ""
    return f"<html><body>{''.join(f'<p>{paragraph}</p>' for paragraph in paragraphs)}{link}</body></html>"


@pytest.fixture
def root(tmp_path):
    write_pages(tmp_path / "operators", {"custom.py": OPERATORS_SOURCE})
    write_pages(tmp_path / "plans", {"dates.xlog": "dated(y) :- docs(d), years(d, y)."})
    return tmp_path


@pytest.mark.parametrize(
    ("setting", "field"),
    [
        ("../plans/dates.xlog", "y"),
        ("dates.xlog", "y"),
        ("years", "value"),
        ("in #Find:year[1]", "year"),
        ("r(year) :- docs(d), paragraphs(d, p), years(p, year).", "year"),
    ],
)
def test_new_mentions_raise_events_and_moved_ones_do_not(root, watch, setting, field):
    watch.write_agent_config({}, extract=setting)
    assert watch.run_check(render_page("Born in 1950.", "Wed in 1975.")) == []
    assert watch.run_check(render_page("Preface", "Wed in 1975.", "Born in 1950.", "Again in 1950.")) == []
    assert watch.run_check(render_page("Born in 1950.", "Died in 2020.")) == [
        ("new", "2020"),
        ("removed", "1975"),
    ]
    assert watch.get_stored_records() == [{field: "1950"}, {field: "2020"}]


def test_check_reports_reuse_savings(root, watch, site):
    watch.write_agent_config({}, extract="dates.xlog")
    watch.run_check(render_page(*FILLER, "1950"))
    assert watch.run.figures["reuse"]["reused"] == 0
    assert watch.run_check(render_page(*FILLER, "1950", "1951")) == [("new", "1951")]
    savings = watch.run.figures["reuse"]
    assert savings["reused"] > 0.9 * savings["characters"] > 9000 and savings["seconds_saved"] > 0
    site.set_response("/", render_page(*FILLER, "1950"))
    assert re.search(r"1 removed, \d+% of the text reused", run_cli("run", cwd=root).out)


def test_complete_check_deletes_reuse_state_of_unvisited_pages(root, watch, site):
    def count_stored_states():
        with closing(sqlite3.connect(next(root.glob(".theseus/*.db")))) as connection:
            return connection.execute(
                "SELECT count(*) FROM theseus_kept WHERE name LIKE 'xlog %'"
            ).fetchone()[0]

    watch.write_agent_config({}, extract="in #Find:year[1]", next="a.next")
    for cursor in range(3):
        site.set_response(f"/{cursor}", render_page("Wed in 1975."))
        watch.run_check(render_page("Born in 1950.", next=f"/{cursor}"))
        assert count_stored_states() == 2
    watch.run_check(render_page("Born in 1950.", next="/absent"))
    assert (watch.run.failed, count_stored_states()) == (1, 2)
    for _ in range(2):
        watch.run_check(render_page("Born in 1950.", next="/2"))
        assert (watch.run.failed, count_stored_states()) == (0, 2)
    watch.write_agent_config({})
    watch.run_check()
    assert count_stored_states() == 0


def test_score_is_stored_but_not_compared(root, watch):
    watch.write_agent_config({}, extract="find_scored_names")
    watch.run_check(render_page("Ann", "Ann again"))
    assert watch.get_stored_records() == [{"name": "Ann", "score": 0.03}]
    assert watch.run_check(render_page("Ann is here")) == []


def test_extractor_of_unknown_cost_runs_in_another_process(root, watch):
    watch.write_agent_config({}, extract="report_pid")
    watch.run_check(render_page("text"))
    assert watch.get_stored_records()[0]["process"] != os.getpid()


def test_edited_extractor_starts_a_new_baseline(root, watch):
    watch.write_agent_config({}, extract="years")
    watch.run_check(render_page("1950 and 19"), etag='"same"')
    (root / "operators" / "custom.py").write_text(OPERATORS_SOURCE.replace("d{4}", "d{2}"), "utf-8")
    assert (watch.run_check(), watch.get_stored_records()) == ([], [{"value": "19"}])


def test_extractor_exception_fails_the_check_and_keeps_records(root, watch):
    watch.write_agent_config({}, extract="years")
    watch.run_check(render_page("1950"))
    assert (watch.run_check(render_page("RAISE 1951")), watch.run.failed) == ([], 1)
    assert re.search(r'"years".*ValueError: invalid text', watch.notes)
    assert watch.run_check(render_page("1950 1951")) == [("new", "1951")]


def test_locality_violation_is_detected(root, watch):
    watch.write_agent_config({}, extract="find_birth_years")
    watch.run_check(render_page(*FILLER, "born .......... 1900", "died .......... 1950", *FILLER[::-1]))
    assert watch.run_check(
        render_page(*FILLER, "born .......... 1900", "born .......... 1950", *FILLER[::-1])
    ) == [("new", "1950")]
    assert 'scope or context of "find_birth_years" is wrong' in watch.notes


def test_language_model_budget_is_shared_by_all_pages_of_a_check(watch, site):
    model = {
        "endpoint": site.set_handler(COMPLETIONS_PATH, respond_with_offers),
        "model": "m",
        "fields": ["item", "price"],
        "budget": 3,
    }
    watch.write_agent_config({}, extract=model, key="item", next="a.next")
    site.set_response("/2", render_page("Oil costs 9", "Tea costs 3", "Rye costs 1"))
    watch.run_check(render_page("Tea costs 3", "Jam costs 4", next="/2"))
    assert (len(site.get_requests(COMPLETIONS_PATH)), watch.run.failed) == (3, 1)
    assert "budget of 3 texts is spent" in watch.notes
    watch.run_check()
    assert (len(site.get_requests(COMPLETIONS_PATH)), watch.run.failed, len(watch.get_stored_records())) == (
        4,
        0,
        4,
    )
    assert watch.run_check(render_page("Tea costs 3", "Jam costs 5", next="/2")) == [("changed", "Jam")]
    assert len(site.get_requests(COMPLETIONS_PATH)) == 5


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("yeers", r'shop.yaml:\d+: there is no extractor "yeers". Did you mean "years"'),
        ("pattern", r'shop.yaml:\d+: "pattern" needs its parameter'),
        ("absent.xlog", r'shop.yaml:\d+: there is no program "absent.xlog"'),
        ("bad.xlog", r"bad.xlog:1:3: .* is unsafe"),
        ("r(x) :- docs(d).", r"shop.yaml:\d+: line 1, column 3 of these rules"),
        (
            {"endpoint": "http://localhost/v1", "model": "m", "fields": ["a"], "key": "${UNSET_HERE}"},
            "is not set",
        ),
    ],
)
def test_invalid_setting_is_rejected_before_any_request(root, watch, site, setting, message):
    (root / "plans" / "bad.xlog").write_text("r(x) :- docs(d).", "utf-8")
    watch.write_agent_config({}, extract=setting)
    [error] = watch.workspace.check("shop").errors
    assert re.search(message, str(error)) and not site.get_requests("/")


async def test_xlog_operator_accepts_pages_and_text(root, site):
    plan = Plan("dates")
    fetched = plan.step("page", Retrieve(site.set_response("/", render_page("1950 and 1975"))))
    plan.output("page_rows", plan.step("page_rows", Xlog(fetched, root / "plans" / "dates.xlog")))
    plan.output("text_rows", plan.step("text_rows", Xlog("in 2001", root / "plans" / "dates.xlog")))
    result = await plan.run_async({})
    assert (list(result["page_rows"]), list(result["text_rows"])) == (
        [{"y": "1950"}, {"y": "1975"}],
        [{"y": "2001"}],
    )


def test_refused_paragraph_makes_the_check_incomplete_until_it_is_answered(watch, site):
    refused_words = ["Gin"]

    def respond(request):
        if any(word in request.json["messages"][-1]["content"] for word in refused_words):
            return {"choices": [{"message": {"content": None, "refusal": "No."}}]}
        return respond_with_offers(request)

    model = {
        "endpoint": site.set_handler(COMPLETIONS_PATH, respond),
        "model": "m",
        "fields": ["item", "price"],
    }
    watch.write_agent_config({}, extract=model, key="item")
    watch.run_check(render_page("Tea costs 3", "Jam costs 4"))
    assert watch.run_check(render_page("Tea costs 2", "Jam costs 5 with Gin")) == [("changed", "Tea")]
    assert watch.run.failed and 'refused the text "Jam costs 5 with Gin"' in watch.notes
    assert watch.run_check() == [("failing", "")]
    refused_words.clear()
    assert sorted(watch.run_check()) == [("changed", "Jam"), ("recovered", "")]
    assert len(site.get_requests(COMPLETIONS_PATH)) == 6
