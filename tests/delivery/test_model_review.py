"""`alert_when` and `summary`, with a mock of an OpenAI-compatible server."""

import json

import pytest

from tests.support.agent_harness import LISTING, render_listing
from tests.support.site import MockResponse
from theseus.delivery import describe_event

CONDITION = "the refund terms get worse"
COMPLETIONS = "/v1/chat/completions"


def render_terms(days):
    return f"<h2>Delivery</h2><p>We ship by post.</p><h2>Refunds</h2><p>Ask within {days} days.</p>"


def make_completion(answer):
    content = answer if isinstance(answer, str) else json.dumps(answer)
    return {"choices": [{"message": {"content": content}}]}


@pytest.fixture
def configure(watch, site, monkeypatch):
    """A function that writes the agent and theseus.yaml, and returns the harness."""

    def write_files(handler, base=None, model=None, **keys):
        monkeypatch.setenv("MODEL_KEY", "Pl4ntedKey")
        settings = {"endpoint": site.url("/v1"), "model": "small", "key": "${MODEL_KEY}", **(model or {})}
        (watch.workspace.root / "theseus.yaml").write_text(json.dumps({"language_model": settings}))
        site.set_handler(COMPLETIONS, handler)
        watch.write_agent_config(base or {}, notify=site.set_response("/hook"), **keys)
        return watch

    return write_files


def list_alerts(site):
    return [event for request in site.get_requests("/hook") for event in request.json["events"]]


def test_rejected_change_is_stored_and_only_its_hunk_is_sent(configure, site):
    agent = configure(lambda request: make_completion({"verdict": "no"}), alert_when=CONDITION)
    assert [agent.run_check(render_terms(days)) for days in (30, 60)] == [[], []]
    (event,) = agent.workspace.store.events.list_page(everything=True)
    assert (event.reported, event.suppressed, list_alerts(site)) == (False, "alert_when", [])
    (request,) = site.get_requests(COMPLETIONS)
    system_text, user_text = (message["content"] for message in request.json["messages"])
    assert CONDITION in system_text and "60 days" not in system_text and "by post" not in user_text
    assert json.loads(user_text)["changes"][0]["new"] == "Ask within 60 days."
    assert request.headers["Authorization"] == "Bearer Pl4ntedKey"


def test_summary_heads_the_alert_and_answers_are_cached(configure, site):
    answer = {"verdict": "yes", "summary": "The refund period changed."}
    agent = configure(
        lambda request: make_completion(answer), alert_when=CONDITION, summary=True, noise_filter=False
    )
    for days in (30, 14, 30, 14):
        agent.run_check(render_terms(days))
    assert [event["summary"] for event in list_alerts(site)] == [answer["summary"]] * 3
    assert len(site.get_requests(COMPLETIONS)) == 2
    assert describe_event(agent.workspace.store.events.list_page()[0]).lines[0] == [
        ("Summary: ", "label"),
        (answer["summary"], "plain"),
    ]


@pytest.mark.parametrize(
    ("response", "expected_note"),
    [
        (make_completion({"verdict": "unsure"}), ""),
        (make_completion({"verdict": "yes, no or unsure"}), "is not yes, no or unsure"),
        (make_completion({"answer": "no"}), 'no string "verdict"'),
        (MockResponse("Pl4ntedKey is wrong", status=401), "HTTP 401"),
        (None, "no response"),
    ],
)
def test_alert_is_sent_unless_the_model_answers_no(configure, site, response, expected_note):
    agent = configure(
        lambda request: response or (site.stopped.wait() and ""),
        model=None if response else {"timeout": 0.1},
        alert_when=CONDITION,
    )
    assert [len(agent.run_check(render_terms(days))) for days in (30, 14)] == [0, 1]
    assert len(list_alerts(site)) == 1
    assert expected_note in agent.notes and "Pl4ntedKey" not in agent.notes


def test_change_that_the_model_saw_only_partly_is_sent(configure, site, monkeypatch):
    monkeypatch.setattr("theseus.delivery.model_review.MAX_INPUT_LENGTH", 50)
    agent = configure(lambda request: make_completion({"verdict": "no"}), alert_when=CONDITION)
    assert [len(agent.run_check(render_terms(days))) for days in (30, 14)] == [0, 1]


def judge_record(request):
    return make_completion({"verdict": "yes" if "Item 2" in request.json["messages"][1]["content"] else "no"})


def test_records_are_judged_separately_within_the_budget(configure):
    agent = configure(judge_record, LISTING, model={"budget": 2}, alert_when="it is the second item")
    agent.run_check(render_listing([1]))
    assert agent.run_check(render_listing([1, 2, 3, 4])) == [("new", "2"), ("new", "4")]
    assert "budget" in agent.notes


def test_events_of_a_custom_plan_are_judged(configure, site):
    agent = configure(judge_record, url=None, plan="../plan.yaml", alert_when="it is the second item")
    steps = {
        "rows": {"retrieve": site.url("/"), "wrapper": {"records": "li", "fields": LISTING["fields"]}},
        "events": {"changes": "$rows", "key": "id"},
    }
    (agent.workspace.root / "plan.yaml").write_text(json.dumps({"steps": steps}))
    agent.run_check(render_listing([1]))
    assert agent.run_check(render_listing([1, 2, 3])) == [("new", "2")]


def test_missing_model_is_an_error_in_the_agent_file(watch):
    watch.write_agent_config({}, summary=True)
    (error,) = watch.workspace.check("shop").errors
    assert "shop.yaml" in str(error) and '"language_model' in str(error)
