"""Notify and Action, from a plan file to the HTTP request."""

import json

import pytest

from tests.support.cli import run_cli
from theseus.errors import InputError
from theseus.operators import Action

UNTRUSTED_RECORD = {
    "id": "a/../b?c=d#e",
    "name": 'x"\r\nX-Evil: 1 ${TOKEN} {id}',
    "left": "$",
    "right": "{TOKEN}",
    "price": 5,
}
FIELDS = {name: name for name in UNTRUSTED_RECORD}


@pytest.fixture
def run_plan(tmp_path, site, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret-token")
    site.set_response("/rows", [UNTRUSTED_RECORD, UNTRUSTED_RECORD | {"id": "2"}])
    site.set_response("*")

    def write_and_run(step, notify=()):
        steps = {
            "page": {"retrieve": site.url("/rows")},
            "rows": {"extract": "$page", "records": "$[*]", "fields": FIELDS},
            "known": {"db_retrieve": "rows"},
            "new": {"set_difference": "$rows", "minus": "$known", "key": "id"},
            "save": {"db_insert": "$new", "table": "rows"},
            "step": step,
        }
        (tmp_path / "plans").mkdir(exist_ok=True)
        (tmp_path / "plans" / "plan.yaml").write_text(json.dumps({"steps": steps}))
        (tmp_path / "agent.yaml").write_text(json.dumps({"plan": "plans/plan.yaml", "notify": list(notify)}))
        return run_cli("run", cwd=tmp_path)

    return write_and_run


def test_notify_sends_rows_once_to_agent_destinations(run_plan, site):
    notify = [site.url("/hook"), site.url("/chat").replace("http", "json")]
    for _ in range(2):
        assert run_plan({"notify": "$new", "title": "Fresh"}, notify).status == 0
    (webhook_request,), (chat_request,) = site.get_requests("/hook"), site.get_requests("/chat")
    assert [event["record"]["id"] for event in webhook_request.json["events"]] == [
        UNTRUSTED_RECORD["id"],
        "2",
    ]
    assert chat_request.json["title"] == "agent: Fresh" and "price: 5" in chat_request.json["message"]


def test_notify_to_overrides_destinations_and_correction_reroutes_alerts(run_plan, site):
    site.set_response("/hoook", status=404)
    assert run_plan({"notify": "$new", "to": site.url("/hoook")}, [site.url("/agent")]).status == 1
    assert run_plan({"notify": "$new", "to": site.url("/hook")}, [site.url("/agent")]).status == 0
    assert len(site.get_requests("/hook")) == 1 and not site.get_requests("/agent")


def test_action_escapes_record_values_in_url_headers_and_body(run_plan, site):
    step = {
        "action": "$new",
        "method": "PUT",
        "url": site.url("/leads/{id}?name={name}&token=${TOKEN}"),
        "headers": {"X-Name": "{name}", "Authorization": "Bearer ${TOKEN}"},
        "json": {"price": "{price}", "texts": ["{name}!", "{left}{right}", "{{id}}"]},
    }
    assert run_plan(step).status == 0
    first, second = site.requests[-2:]
    assert (first.method, first.path, second.path) == ("PUT", "/leads/a%2F..%2Fb%3Fc%3Dd%23e", "/leads/2")
    assert first.query == {"name": UNTRUSTED_RECORD["name"], "token": "s3cret-token"}
    assert first.headers["X-Name"] == 'x" X-Evil: 1 ${TOKEN} {id}' and "X-Evil" not in first.headers
    assert first.headers["Authorization"] == "Bearer s3cret-token"
    assert first.json == {"price": 5, "texts": [UNTRUSTED_RECORD["name"] + "!", "${TOKEN}", "{id}"]}
    assert first.headers["Idempotency-Key"] != second.headers["Idempotency-Key"]


def test_action_is_retried_with_same_idempotency_key(run_plan, site):
    step = {"action": "$new", "url": site.set_response("/leads", status=503), "form": {"id": "{id}"}}
    assert run_plan(step).status == 1
    site.set_response("/leads")
    assert run_plan(step).status == 0
    failed, first, second = site.get_requests("/leads")
    assert failed.headers["Idempotency-Key"] == first.headers["Idempotency-Key"]
    assert [first.form, second.form] == [{"id": UNTRUSTED_RECORD["id"]}, {"id": "2"}]


@pytest.mark.parametrize(
    ("step", "status", "expected_message"),
    [
        ({"action": "$new", "url": "SITE/${UNSET}"}, 2, "is not set"),
        ({"notify": "$new", "to": "mialto://me@example.org"}, 2, "mailto"),
        ({"action": "$new", "url": "SITE/{nmae}"}, 1, 'Did you mean "name"'),
    ],
)
def test_invalid_step_sends_no_request(run_plan, site, step, status, expected_message):
    result = run_plan({key: value.replace("SITE", site.origin) for key, value in step.items()})
    assert result.status == status and expected_message in result.err and '"step"' in result.err
    assert {request.path for request in site.get_requests()} <= {"/rows", "/robots.txt"}


@pytest.mark.parametrize(
    "url", ["https://{name}.example/", "https://a.example{name}", "${BASE}{name}", "{name}"]
)
def test_placeholder_in_action_host_is_rejected(url):
    with pytest.raises(InputError, match="must not choose the host"):
        Action([], url)
