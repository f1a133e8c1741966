"""Literal credentials in a destination stay out of the store, and are resolved from the agent's file."""

import json

import pytest

from tests.support.cli import run_cli
from theseus.config.destination_references import is_reference, to_stored_key


@pytest.mark.parametrize(
    "key",
    [
        "mailto://me:Pl4nted@example.org",
        "mailto://example.org?user=me&pass=Pl4nted",
        "tgram://1234:Pl4nted/100",
        "pover://Pl4nted@${APP}",
        "ntfy://Pl4nted",
        "https://Pl4nted@example.org/${HOOK}",
        "https://example.org/hooks/Pl4nted",
        "https://example.org/${HOOK}?key=Pl4nted",
        '{"url":"${HOOK}","headers":{"X-Key":"Pl4nted"}}',
        '{"type":"request","url":"${HOOK}","json":{"key":"Pl4nted"}}',
    ],
)
def test_literal_is_replaced_by_distinct_reference(key):
    stored_key = to_stored_key(key)
    assert is_reference(stored_key) and "Pl4nted" not in stored_key
    assert to_stored_key(stored_key) == stored_key != to_stored_key(key.replace("Pl4nted", "Other"))


@pytest.mark.parametrize(
    "key", ["", "${HOOK}", "mailto://me:${PASSWORD}@example.org", "https://example.org/${A}?key=${B}"]
)
def test_destination_without_literals_is_stored_verbatim(key):
    assert to_stored_key(key) == key


@pytest.fixture
def agent_path(tmp_path, site):
    """An agent with one waiting alert for /hook/Pl4nted, which accepts the next attempt."""
    path, hook_url = tmp_path / "a.yaml", site.set_response("/hook/Pl4nted", status=503)
    notify = [{"url": f"{hook_url}?key=Pl4nted", "headers": {"X-Key": "Pl4nted"}}]
    path.write_text(json.dumps({"url": site.url("/a"), "notify": notify}))
    (tmp_path / "b.yaml").write_text(json.dumps({"url": site.set_response("/b", "<p>b</p>")}))
    for text in ("one", "two"):
        site.set_response("/a", f"<p>{text}</p>")
        run_cli("run", cwd=tmp_path)
    site.set_response("/hook/Pl4nted")
    yield path
    assert not any(b"Pl4nted" in file.read_bytes() for file in tmp_path.glob(".theseus/**") if file.is_file())


def list_statuses(site):
    return [request.status for request in site.get_requests("/hook/Pl4nted")]


@pytest.mark.parametrize("edits", [{}, {"select": "p[["}])
def test_run_of_another_agent_resolves_the_reference(tmp_path, site, agent_path, edits):
    agent_path.write_text(json.dumps(json.loads(agent_path.read_text()) | edits))
    assert run_cli("run", "b", cwd=tmp_path).status == 0
    assert list_statuses(site) == [503, 200]


@pytest.mark.parametrize("next_action", ["restore", "discard"])
def test_alerts_of_deleted_file_are_held(tmp_path, site, agent_path, next_action):
    text = agent_path.read_text()
    agent_path.unlink()
    assert [run_cli("run", cwd=tmp_path).status for _ in range(2)] == [1, 0]
    assert "file is missing" in run_cli("status", cwd=tmp_path).out
    if next_action == "restore":
        agent_path.write_text(text)
        assert run_cli("run", cwd=tmp_path).status == 0
        assert list_statuses(site) == [503, 200]
    else:
        assert "Discarded 1 alert" in run_cli("notify", "--discard", cwd=tmp_path).out


def test_destinations_of_plan_steps_are_not_stored(tmp_path, site):
    hook_url = site.set_response("/hook/Pl4nted", status=503)
    steps = {
        "rows": {
            "retrieve": site.set_response("/", "<li>a</li>"),
            "wrapper": {"records": "li", "fields": {"id": "::text"}},
        },
        "tell": {"notify": "$rows", "to": hook_url},
        "act": {"action": "$rows", "url": hook_url, "headers": {"Authorization": "Bearer Pl4nted"}},
    }
    (tmp_path / "plans").mkdir()
    (tmp_path / "plans/p.yaml").write_text(json.dumps({"steps": steps}))
    (tmp_path / "a.yaml").write_text("plan: plans/p.yaml")
    assert run_cli("run", cwd=tmp_path).status == 1
    site.set_response("/hook/Pl4nted")
    assert run_cli("notify", cwd=tmp_path).status == 0
    assert list_statuses(site) == [503, 503, 200, 200]
    assert not any(b"Pl4nted" in file.read_bytes() for file in tmp_path.glob(".theseus/**") if file.is_file())
