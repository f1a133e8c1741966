"""`theseus run`, `try`, `init` and `demo`, and behaviour that all commands share."""

import subprocess
import sys

import pytest

from tests.support.cli import run_cli
from tests.support.dependencies import ROOT
from theseus.cli.app import COMMANDS

RECORD_SETTINGS = "records: li\nkey: id\nfields: {id: '::attr(id)', name: b}\n"


def write_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def render_listing(*names):
    return (
        "<ul>"
        + "".join(f"<li id='{number}'><b>{name}</b></li>" for number, name in enumerate(names))
        + "</ul>"
    )


def test_demo_prints_the_alerts_and_creates_no_files(tmp_path, monkeypatch):
    monkeypatch.setenv("THESEUS_DB", str(tmp_path / "real.db"))
    result = run_cli("demo", cwd=tmp_path)
    assert (result.status, result.err) == (0, "")
    for expected_text in (
        "+ new 190 Linden St",
        "price: 465000 → 439000",
        "[-30-]{+14+}",
        "received 6 alerts",
    ):
        assert expected_text in result.out
    assert not list(tmp_path.iterdir())


def test_first_run_prints_records_and_later_runs_print_events(demo):
    first_run = demo("run", "houses")
    assert first_run.status == 0 and "baseline" in first_run.out and "129 Mesa Rd" in first_run.out
    assert demo("run", "houses", "--quiet").out == ""
    demo.site.change()
    second_run = demo("run", "houses", "--json")
    assert sorted(event["event"] for event in second_run.json) == ["changed", "new", "removed"]
    assert second_run.json == demo.site.alerts == demo("events", "--json").json


def test_agents_are_selected_by_name_file_or_directory_across_workspaces(tmp_path, site):
    agent = f"url: {site.set_response('/', render_listing('a'))}\n{RECORD_SETTINGS}"
    for path in (
        "here/agents/one.yaml",
        "here/agents/skipped.yaml",
        "other/agents/one.yaml",
        "loose/three.yml",
    ):
        write_file(tmp_path / path, agent)
    (tmp_path / "here" / "one").mkdir()
    arguments = ("run", "--json", "one", "../other", "../loose/three.yml")
    assert run_cli(*arguments, cwd=tmp_path / "here").json == []
    site.set_response("/", render_listing("a", "b"))
    assert [event["agent"] for event in run_cli(*arguments, cwd=tmp_path / "here").json] == [
        "one",
        "one",
        "three",
    ]
    assert sorted(path.parent.name for path in tmp_path.glob("*/.theseus")) == ["here", "loose", "other"]
    assert len(run_cli("records", tmp_path / "other/agents/one.yaml", "--json").json) == 2
    assert len(run_cli("records", "one", "--json", cwd=tmp_path / "other" / "agents").json) == 2


def test_invalid_or_failing_agent_sets_the_exit_status_and_others_still_run(tmp_path, site):
    write_file(
        tmp_path / "good.yaml", f"url: {site.set_response('/', render_listing('a'))}\n{RECORD_SETTINGS}"
    )
    write_file(tmp_path / "gone.yaml", f"url: {site.url('/gone')}")
    failed_run = run_cli("run", cwd=tmp_path)
    assert (
        failed_run.status == 1
        and "gone: " in failed_run.err
        and "404" in failed_run.err
        and "good: 1 record" in failed_run.out
    )
    write_file(tmp_path / "bad.yaml", f"url: {site.url('/never')}\nnotify: [mialto://me@example.org]")
    invalid_run = run_cli("run", cwd=tmp_path)
    assert invalid_run.status == 2 and "bad.yaml:2" in invalid_run.err and "good: 1 record" in invalid_run.out
    assert not site.get_requests("/never")


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (["run"], "no agents"),
        (["run", "huoses"], 'no agent "huoses"'),
        (["try", "missing.yaml"], "no agent"),
        (["records", "."], "is a directory"),
        (["records", "x", "--json", "--csv"], "Choose one"),
        (["events", "--since", "yesterday-ish"], "cannot read"),
        (["events", "--kind", "gone"], "gone"),
        (["notify", "--test"], "no destination"),
        (["rnu"], "run"),
    ],
)
def test_bad_usage_prints_an_error_and_creates_no_store(tmp_path, arguments, expected_text):
    result = run_cli(*arguments, cwd=tmp_path)
    assert (result.status, result.out) == (2, "") and expected_text in result.err
    assert not list(tmp_path.iterdir())


def test_try_stores_and_sends_nothing(demo):
    result = demo("try", "houses", "--json")
    assert result.status == 0 and len(result.json) == 5 and all(house["agency"] for house in result.json)
    assert "Terms of service" in demo("try", "agents/terms.yaml").out
    assert not (demo.root / ".theseus").exists() and not demo.site.alerts


def test_init_creates_a_valid_workspace_and_overwrites_nothing(tmp_path):
    write_file(tmp_path / "new" / ".gitignore", "*.log")
    assert run_cli("init", "new", cwd=tmp_path).status == 0
    assert (tmp_path / "new" / ".gitignore").read_text().split() == ["*.log", ".env", ".theseus/"]
    assert (tmp_path / "new" / ".env").stat().st_mode & 0o077 == 0
    assert run_cli("status", "--json", cwd=tmp_path / "new").json[0]["state"] == "paused"
    existing_path = write_file(tmp_path / "new" / "agents" / "example.yaml", "url: mine")
    assert (
        "created" not in run_cli("init", cwd=tmp_path / "new").out
        and existing_path.read_text() == "url: mine"
    )


def test_init_does_not_hide_agents_in_the_workspace_root(tmp_path):
    write_file(tmp_path / "houses.yaml", "url: https://homes.example")
    assert run_cli("init", cwd=tmp_path).status == 2 and not (tmp_path / "agents").exists()


def test_control_characters_in_page_text_are_escaped(tmp_path, site):
    unsafe_record = {"id": 1, "name": "\x1b]0;x\x07 \x9b2J [red]a[/red] \u202eb \u2028c"}
    write_file(
        tmp_path / "a.yaml",
        f"url: {site.set_response('/', [unsafe_record])}\n"
        f"records: $[*]\nkey: id\nfields: {{id: id, name: name}}",
    )
    outputs = [run_cli("run", cwd=tmp_path).out]
    site.set_response("/", [unsafe_record | {"name": unsafe_record["name"] * 2}])
    outputs += [
        run_cli(*command, cwd=tmp_path).out
        for command in (["run"], ["events"], ["records", "a"], ["diff", "a"])
    ]
    for text in outputs:
        assert "[red]a[/red]" in text and not set(text) & set("\x1b\x07\x9b\u202e")
    assert run_cli("records", "a", "--json", cwd=tmp_path).json[0]["name"].count("[red]") == 2


def test_simple_run_imports_no_heavy_library(tmp_path, site):
    write_file(
        tmp_path / "a.yaml",
        f"url: {site.set_response('/', render_listing('a'))}\n"
        f"{RECORD_SETTINGS}notify: [{site.set_response('/hook')}]",
    )
    command = [sys.executable, "-X", "importtime", "-m", "theseus", "run"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "aiohttp" in imported
    assert not imported & {"rich", "apprise", "jinja2", "pydantic", "numpy", "lxml", "lark", "alembic"}


def test_closed_pipe_prints_no_error(changed_demo):
    with subprocess.Popen(
        [sys.executable, "-m", "theseus", "events", "--json"],
        cwd=changed_demo.root,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.parametrize("name", COMMANDS)
def test_every_listed_command_loads_and_is_in_the_manual(name):
    assert run_cli(name, "--help").out.startswith(f"Usage: theseus {name}")
    assert f"`{name}" in (ROOT / "docs" / "commands.md").read_text(encoding="utf-8")
