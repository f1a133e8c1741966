"""Fetching through `theseus run`, where runs share only the stored state."""

import json
import random

import pytest

from tests.support.cli import run_cli
from tests.support.members import LoginSite
from tests.support.site import MockResponse

LISTING_CONFIG = {"records": "li", "key": "id", "fields": {"id": "::attr(id)", "text": "."}}


@pytest.fixture
def run_agents(tmp_path):
    def write_and_run(*options, directory="one", **agents):
        (tmp_path / directory).mkdir(exist_ok=True)
        for name, settings in agents.items():
            (tmp_path / directory / f"{name}.yaml").write_text(json.dumps(settings), encoding="utf-8")
        return run_cli(
            "run", "--json", *(f"{name}.yaml" for name in agents), *options, cwd=tmp_path / directory
        )

    return write_and_run


def render_listing(row_ids, next_url=None):
    link = f'<a class="next" href="{next_url}">Next</a>' if next_url else ""
    return "<html>" + "".join(f'<li id="{row_id}">Row {row_id}</li>' for row_id in row_ids) + link + "</html>"


def get_event_keys(result):
    return sorted((event["event"], event["key"]) for event in result.json)


def test_host_pause_persists_across_runs(site, run_agents):
    agent = {"url": site.set_response("/", status=429, headers={"Retry-After": "3600"})}
    assert run_agents(busy=agent).status == 1
    second_result = run_agents(other={"url": site.set_response("/other", "ok")})
    assert second_result.status == 1 and "requested a pause" in second_result.err
    assert len(site.requests) == 1


def test_expired_login_is_renewed_silently_and_rejected_login_emits_failing(
    site, run_agents, monkeypatch, tmp_path
):
    login_site = LoginSite(site)
    monkeypatch.setenv("PASSWORD", login_site.password)
    login = {"url": site.url("/login"), "form": {"user": "me", "password": "${PASSWORD}"}}
    agent = {
        "url": login_site.add_protected_page("/offers", render_listing("ab")),
        "login": login,
        **LISTING_CONFIG,
    }
    assert [run_agents(club=agent).status for _ in range(2)] == [0, 0] and login_site.login_count == 1
    login_site.sessions.clear()
    login_site.add_protected_page("/offers", render_listing("abc"))
    assert get_event_keys(run_agents(club=agent)) == [("new", "c")] and login_site.login_count == 2
    login_site.sessions.clear()
    login_site.password = "changed"
    event_kinds = [[event["event"] for event in run_agents(club=agent).json] for _ in range(3)]
    assert event_kinds == [[], ["failing"], []]
    assert not any(b"correct horse" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


@pytest.mark.parametrize("cursor_in_cookie", [False, True])
def test_prefetching_and_serial_runs_report_same_events(site, run_agents, cursor_in_cookie):
    rng, row_ids = random.Random(7), list(range(24))

    def serve_page(request):
        start = int(request.query.get("from", 0))
        if start and cursor_in_cookie:
            start = int(request.cookies["cursor"])
        next_url = f"/?from={start + 3}" if start + 3 < len(row_ids) else None
        headers = {"Set-Cookie": f"cursor={start + 3}"} if cursor_in_cookie else {}
        return MockResponse(
            render_listing(row_ids[start : start + 3], next_url),
            200 if start < len(row_ids) else 404,
            headers=headers,
        )

    agent = {"url": site.set_handler("/", serve_page), "next": "a.next", **LISTING_CONFIG}
    for run_index in range(6):
        prefetch_result = run_agents(shop=agent)
        serial_result = run_agents("--serial", directory="two", shop=agent)
        assert prefetch_result.status == serial_result.status
        assert get_event_keys(prefetch_result) == get_event_keys(serial_result)
        assert prefetch_result.status == 0 and bool(prefetch_result.json) == (run_index > 0)
        row_ids[:] = [100 + run_index, *(row_id for row_id in row_ids if rng.random() < 0.8)]


def test_agents_in_one_run_share_all_listing_pages(site, run_agents):
    site.set_response("/2", render_listing("cd"))
    agent = {"url": site.set_response("/", render_listing("ab", "/2")), "next": "a.next", **LISTING_CONFIG}
    for _ in range(3):
        site.requests.clear()
        assert run_agents(first=agent, second=agent | {"fields": {"id": "::attr(id)"}}).status == 0
        assert sorted(request.path for request in site.requests) == ["/", "/2", "/robots.txt"]


def test_disallowed_next_page_fails_with_robots_hint(site, run_agents):
    site.set_response("/robots.txt", "User-agent: *\nDisallow: /2")
    agent = {
        "url": site.set_response("/", render_listing("ab", site.set_response("/2", render_listing("cd")))),
        "next": "a.next",
        **LISTING_CONFIG,
    }
    result = run_agents(shop=agent)
    assert result.status == 1 and "robots: false" in result.err and site.get_requests("/2") == []
    assert run_agents(shop=agent | {"robots": False}).status == 0
