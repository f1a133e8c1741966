"""Secret redaction, with a secret in every setting and servers that echo their requests and then fail."""

import base64
import json
import logging
import re
from html import escape

import pytest

from tests.support.cli import run_cli
from tests.support.dependencies import require_extra, skip_missing_dependency
from tests.support.mail import MailServer, find_free_port
from tests.support.site import CONNECTION_RESET, MockResponse, make_redirect
from theseus.errors import InputError
from theseus.fetch import Browser
from theseus.fetch.browser import find_chromium
from theseus.store import Store

SECRET_LOCATIONS = [
    "path",
    "query",
    "user",
    "urls",
    "urls_file",
    "form",
    "json",
    "header",
    "cookie",
    "proxy",
    "login",
    "next",
    "details",
    "default",
    "hook",
    "hook_header",
    "whole_hook",
    "mail",
    "chat",
    "input",
    "step",
    "to",
    "action",
    "action_header",
    "action_body",
]
# The suffix makes the raw, percent-encoded, JSON-escaped and HTML-escaped forms differ.
SECRETS = {
    location.upper(): f"Pl4nted{location.title().replace('_', '')}" + "-a+b&c" * (index % 2)
    for index, location in enumerate(SECRET_LOCATIONS)
}
SECRETS["PATH_"] = SECRETS.pop("PATH")
SECRETS["USER_"] = SECRETS.pop("USER")
LOGIN_FORM = '<form method="post"><input name="name"><input type="password" name="password"></form>'
RECORD_CONFIG = {
    "records": "li",
    "key": "id",
    "fields": {"id": "::attr(id)", "echo": "p", "link": "a::attr(href)"},
}


def build_workspace_files(site, proxy, mail_server):
    origin = site.origin
    page_url = f"{origin}/page"
    chat_url = origin.replace("http", "json")
    alerts = [
        {"url": f"{origin}/hook/${{HOOK}}", "headers": {"X-Key": "${HOOK_HEADER}"}},
        "${WHOLE_HOOK}",
        mail_server.url("me:${MAIL}@"),
        f"{chat_url}/hook/${{CHAT}}",
    ]
    steps = {
        "rows": {"retrieve": "$address", "wrapper": {"records": "li", "fields": RECORD_CONFIG["fields"]}},
        "more": {
            "retrieve": f"{page_url}?step=${{STEP}}",
            "wrapper": {"records": "li", "fields": {"echo": "p"}},
        },
        "save": {"db_store": "$more", "table": "more"},
        "events": {"changes": "$rows", "key": "id"},
        "tell": {"notify": "$more", "to": f"{origin}/hook/${{TO}}"},
        "act": {
            "action": "$rows",
            "url": f"{origin}/hook/{{id}}?key=${{ACTION}}",
            "headers": {"X-Key": "${ACTION_HEADER}"},
            "json": {"key": "${ACTION_BODY}"},
        },
    }
    agents = {
        "text": {
            "url": f"{origin}/page/${{PATH_}}?key=${{QUERY}}".replace("//", "//me:${USER_}@"),
            "notify": alerts,
        },
        "many": {"urls": [f"{page_url}?u=${{URLS}}"], "urls_file": "urls.txt", **RECORD_CONFIG},
        "form": {"url": page_url, "form": {"key": "${FORM}"}, "cookies": {"c": "${COOKIE}"}, **RECORD_CONFIG},
        "json": {
            "url": page_url,
            "json": {"key": ["${JSON}"]},
            "headers": {"X-Key": "${HEADER}"},
            **RECORD_CONFIG,
        },
        "proxied": {"url": page_url, "proxy": proxy.origin.replace("//", "//me:${PROXY}@"), **RECORD_CONFIG},
        "login": {
            "url": f"{origin}/private",
            "login": {"url": f"{origin}/login", "form": {"name": "me", "password": "${LOGIN}"}},
        },
        "chain": {
            "url": page_url,
            "next": f"{page_url}?page={{page}}&key=${{NEXT}}",
            "max_pages": 2,
            "details": {"url": f"{page_url}/{{id}}?key=${{DETAILS}}", "fields": {"more": "p"}},
            **RECORD_CONFIG,
        },
        "planned": {"plan": "../plans/plan.yaml", "inputs": {"address": f"{page_url}?input=${{INPUT}}"}},
    }
    return {
        **{f"agents/{name}.yaml": json.dumps(agent) for name, agent in agents.items()},
        "agents/urls.txt": f"{page_url}?line=${{URLS_FILE}}",
        "plans/plan.yaml": json.dumps({"inputs": ["address"], "steps": steps}),
        "theseus.yaml": json.dumps({"defaults": {"retries": 0, "headers": {"X-Default": "${DEFAULT}"}}}),
    }


def make_echo_handler(run_number, status=200):
    def handler(request):
        if request.path == "/robots.txt":
            return ""
        if request.path == "/login":
            return (
                make_redirect("/private", **{"Set-Cookie": f"in={run_number}"})
                if request.body
                else LOGIN_FORM
            )
        if request.path == "/private" and not request.cookies:
            return make_redirect("/login")
        basic_credentials = [value[6:] for value in request.headers.values() if value.startswith("Basic ")]
        echoed_values = (
            run_number,
            request.target,
            request.query,
            request.form,
            request.body,
            request.headers.items(),
            *map(base64.b64decode, basic_credentials),
        )
        cells = f'<p>{escape(str(echoed_values))}</p><a href="{escape(request.target)}">x</a>'
        row = f'<li id="{request.query.get("page", 1)}">{cells}</li>'
        return MockResponse(f"<html><body><ul>{row}</ul></body></html>", status)

    return handler


def redirect_to_ftp(request):
    return make_redirect(f"ftp:{request.target}")


def iter_stored_bytes(root):
    """Yield the store's raw files, then its decompressed page bodies and records."""
    yield from (path.read_bytes() for path in (root / ".theseus").rglob("*") if path.is_file())
    with Store(None, root) as store:
        yield from store.versions.load_bodies(store.versions.list_ids()).values()
        for agent_id, start_urls in store.get_start_url_states(
            store.register_agents(store.agents.list_names()).values()
        ).items():
            yield from (repr(store.load_records(agent_id, url)).encode() for url in start_urls)


@pytest.mark.filterwarnings("ignore:Session.login_data")
def test_secrets_are_absent_from_logs_events_errors_exports_and_store(tmp_path, site, other_site, caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.CRITICAL, "mail.log")  # The mock mail server's logger.
    caplog.handler.setLevel(logging.DEBUG)
    secrets = SECRETS | {"WHOLE_HOOK": site.url("/hook/Pl4ntedWholeHook")}
    outputs = []

    def run_and_record(*command):
        result = run_cli(*command, cwd=tmp_path)
        outputs.append(f"{command}: {result.out} {result.err}")
        return result

    with MailServer(password=secrets["MAIL"]) as mail_server:
        for name, text in build_workspace_files(site, other_site, mail_server).items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        (tmp_path / ".env").write_text("".join(f"{name}='{value}'\n" for name, value in secrets.items()))
        agents = [path.stem for path in (tmp_path / "agents").glob("*.yaml")]
        for run_index, handler in enumerate(
            [
                make_echo_handler(1),
                make_echo_handler(2),
                make_echo_handler(3, 500),
                lambda request: CONNECTION_RESET,
                redirect_to_ftp,
            ]
        ):
            for server in (site, other_site):
                server.set_handler("*", handler)
            mail_server.smtp_response = "250 OK" if run_index < 2 else f"451 {secrets['MAIL']} is wrong"
            result = run_and_record("run", *["--json"] * (run_index % 2))
            assert result.status == (0 if run_index < 2 else 1), result.err
            if run_index in (1, 2):
                run_and_record("notify", "--test")
                for agent in agents:
                    run_and_record("try", agent)
    for agent in agents:
        for command in (["records", "--csv"], ["diff", "--whole"], ["diff", "--list"], ["plan"]):
            run_and_record(*command, agent)
    for command in (
        ["events", "--all"],
        ["events", "--json"],
        ["status"],
        ["status", "--json"],
        ["find", "key", "--json"],
    ):
        assert run_and_record(*command).out

    requests = [*site.requests, *other_site.requests]
    sent_text = str(
        [
            (request.query, request.target, request.form, request.body, request.headers.items())
            for request in requests
        ]
    )
    assert {name for name, value in SECRETS.items() if value.split("-")[0] not in sent_text} <= {
        "USER_",
        "PROXY",
        "MAIL",
    }
    alerts = [
        request.body.decode()
        for request in requests
        if request.path.startswith("/hook") and b'"key":"Pl4' not in request.body
    ]
    mails = [message.get_body(["html"]).get_content() for message in mail_server.messages]
    texts = [
        *outputs,
        caplog.text,
        *alerts,
        *mails,
        *(data.decode("latin-1") for data in iter_stored_bytes(tmp_path)),
    ]
    basic_credentials = [
        base64.b64encode(f"me:{secrets[name]}".encode()).decode() for name in ("USER_", "PROXY")
    ]
    leaks = {
        text[:40] + " … " + match
        for text in texts
        for match in re.findall(
            "|".join([r".{0,30}Pl4nted\w+", *map(re.escape, basic_credentials)]), text, re.IGNORECASE
        )
    }
    assert not leaks, "\n".join(sorted(leaks))


def test_text_typed_by_browser_is_absent_from_output_and_store(tmp_path, site, monkeypatch):
    require_extra("playwright", "browser")
    try:
        find_chromium(Browser())
    except InputError:
        skip_missing_dependency("Chromium is not installed")
    monkeypatch.setenv("TYPED", "Pl4nted<Typed>")
    url = site.set_response(
        "/", '<input oninput="out.textContent = this.value"><p id="out"></p><select><option>a</select>'
    )
    # The <select> has no matching option, so its step fails only when the timeout expires.
    for name, selector, timeout in (("echoing", "input", 30), ("failing_step", "select", 3)):
        agent = {
            "url": url,
            "timeout": timeout,
            "retries": 0,
            "browser": {"steps": [{"fill": {selector: "${TYPED}"}}]},
        }
        (tmp_path / f"{name}.yaml").write_text(json.dumps(agent))
    result = run_cli("run", cwd=tmp_path)
    assert "${TYPED}" in result.out and "failing_step" in result.err
    assert not any(b"Pl4nted" in data for data in (f"{result}".encode(), *iter_stored_bytes(tmp_path)))


def test_database_password_is_absent_from_errors(tmp_path):
    (tmp_path / "a.yaml").write_text("url: https://homes.example")
    result = run_cli(
        "status", "--db", f"postgresql://me:Pl4nted@127.0.0.1:{find_free_port()}/x", cwd=tmp_path
    )
    assert result.status and "Pl4nted" not in result.out + result.err
