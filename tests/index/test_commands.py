"""`theseus index` and `theseus find`."""

import csv
import io
import os
import shutil
import subprocess
import sys

import pytest

from tests.support.cli import run_cli

MAIL = "From: strom@watson.ibm.com\nSubject: Princeton\n"


@pytest.fixture
def run_in_workspace(tmp_path):
    (tmp_path / "mail" / "old").mkdir(parents=True)
    (tmp_path / "mail" / "old" / "1").write_text(MAIL, "utf-8")
    os.utime(tmp_path / "mail" / "old" / "1", (0, 1_800_000_000))
    (tmp_path / "mail" / "2.html").write_text("<p>From: <b>ann@example.org</b><p>Subject: Yale", "utf-8")
    return lambda *arguments: run_cli(*arguments, cwd=tmp_path)


def find_senders(run_in_workspace, *options):
    return [
        row["values"][0] for row in run_in_workspace("find", "from #Find[1] subject", "--json", *options).json
    ]


def test_json_output_schema(run_in_workspace):
    assert run_in_workspace("index", "mail").out == "mail: 2 added\n"
    assert run_in_workspace("find", "from #Find[1] subject @Princeton <-5,2>", "--json").json == [
        {
            "document": "old/1",
            "values": ["strom@watson.ibm.com"],
            "start": 0,
            "end": 34,
            "first_seen": "2027-01-15T08:00:00Z",
            "last_seen": "2027-01-15T08:00:00Z",
        }
    ]


def test_text_output_shows_context(run_in_workspace):
    run_in_workspace("index", "mail")
    result = run_in_workspace("find", "from", "#Find[1]", "--limit", 1, "--context", 1)
    assert result.out.startswith("2.html  mail\n")
    assert result.out.endswith("  From: [ann@example.org] Subject\n")
    assert result.err == "1 of 2 matches; --limit 0 shows all\n"


def test_control_characters_are_escaped_in_text_output_and_kept_in_csv(run_in_workspace, tmp_path):
    (tmp_path / "mail" / "3.txt").write_text("from @cmd \x1b[31m subject", "utf-8")
    run_in_workspace("index", "mail")
    assert "\x1b" not in run_in_workspace("find", "from #Find[1,3] subject").out
    rows = list(
        csv.DictReader(io.StringIO(run_in_workspace("find", "from #Find:start[1,3] subject", "--csv").out))
    )
    assert [(row["document"], row["start"], row["start_value"]) for row in rows] == [
        ("2.html", "0", "ann@example.org"),
        ("3.txt", "0", "cmd \x1b[31m"),
        ("old/1", "0", "strom@watson.ibm.com"),
    ]


def test_reindexing_reads_only_changed_files(run_in_workspace, tmp_path):
    (tmp_path / "mail" / "same.txt").write_text("stays", "utf-8")
    run_in_workspace("index", "mail")
    (tmp_path / "mail" / "2.html").unlink()
    (tmp_path / "mail" / "old" / "1").write_text(MAIL.replace("strom", "other"), "utf-8")
    os.utime(tmp_path / "mail" / "old" / "1", (0, 1_800_000_000))
    (tmp_path / "mail" / "new.txt").write_text("from me subject", "utf-8")
    [update] = run_in_workspace("index", "--json").json
    assert [update[name] for name in ("added", "changed", "deleted", "unchanged")] == [1, 1, 1, 1]
    assert update["folder"] == "mail"
    assert update["bytes_read"] == len(MAIL) + len("from me subject")
    assert find_senders(run_in_workspace) == ["me", "other@watson.ibm.com"]
    assert run_in_workspace("index", "mail", "--rebuild").out == "mail: 3 added\n"


def test_hidden_binary_and_special_files_do_not_abort_indexing(run_in_workspace, tmp_path):
    directory = tmp_path / "mail"
    (directory / ".env").write_text("from hidden subject", "utf-8")
    (directory / "picture.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(64))
    (directory / os.fsdecode(b"caf\xe9.txt")).write_text("from latin subject", "utf-8")
    (directory / "loop").symlink_to(directory)
    (directory / "dangling").symlink_to(directory / "nowhere")
    os.mkfifo(directory / "pipe")
    result = run_in_workspace("index", "mail")
    assert (result.status, result.out) == (0, "mail: 3 added, 1 skipped\n")
    assert "skipped picture.png: the file is binary, not text" in result.err
    assert find_senders(run_in_workspace) == ["ann@example.org", "latin", "strom@watson.ibm.com"]
    assert "latin" in run_in_workspace("find", "latin").out
    assert run_in_workspace("index", "--json").json[0]["unchanged"] == 3


def test_nested_moved_and_removed_directories(run_in_workspace, tmp_path, tmp_path_factory):
    run_in_workspace("index", "mail/old/1")
    assert run_in_workspace("find", "princeton", "--json").json[0]["document"] == "1"
    run_in_workspace("index", "mail")
    assert run_in_workspace("index", "mail/old").out == "mail: 2 unchanged\n"
    assert len(find_senders(run_in_workspace)) == 2
    copy = shutil.copytree(tmp_path, tmp_path_factory.mktemp("copy") / "workspace")
    shutil.rmtree(copy / ".theseus" / "index")
    assert run_in_workspace("index", "--forget", "mail").status == 0
    assert find_senders(run_in_workspace) == []
    assert not list((tmp_path / ".theseus").rglob("*.segment"))
    shutil.rmtree(tmp_path / "mail")
    assert len(run_cli("find", "subject", "--json", cwd=copy).json) == 2


def test_time_filters(run_in_workspace, tmp_path):
    os.utime(tmp_path / "mail" / "2.html", (0, 1_600_000_000))
    run_in_workspace("index", "mail")
    assert find_senders(run_in_workspace, "--until", "2020-09-13") == ["ann@example.org"]
    assert find_senders(run_in_workspace, "--until", "2020-09-13T12:00Z") == []
    assert len(find_senders(run_in_workspace, "--since", "7d")) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["find", "a #Find[2,1] b"], "column 9"),
        (["find"], "give either a query"),
        (["find", "a", "--since", "01/02/2026"], "--since cannot read"),
        (["find", "a", "--since", "1d", "--until", "2d"], "Swap them"),
        (["find", "a", "--agent", "nobody"], 'no agent named "nobody"'),
        (["find", "--example", "x", "--sample", "nowhere"], "neither a file nor a stored page"),
        (["index", "nowhere"], "no such directory"),
        (["index"], "Name a directory"),
        (["index", "--forget", "mail"], "not an indexed directory"),
    ],
)
def test_invalid_arguments_exit_with_status_2(run_in_workspace, tmp_path, arguments, message):
    result = run_in_workspace(*arguments)
    assert (result.status, result.out) == (2, "")
    assert message in result.err
    assert not (tmp_path / ".theseus").exists()


def test_empty_workspace_prints_hint(run_in_workspace):
    result = run_in_workspace("find", "anything")
    assert (result.status, result.out) == (0, "")
    assert "theseus index DIRECTORY" in result.err


def test_example_option_prints_query_and_its_matches(run_in_workspace):
    run_in_workspace("index", "mail")
    result = run_in_workspace("find", "--example", "ann@example.org")
    assert "Try: theseus find 'From #Find[1] Subject'" in result.err
    assert "[strom@watson.ibm.com]" in result.out
    best = run_in_workspace("find", "-e", "strom@watson.ibm.com", "--sample", "mail/old/1", "--json").json[0]
    assert best == {"query": "From #Find[1] Subject", "in_sample": [["strom@watson.ibm.com"]], "total": 2}


def test_file_search_imports_no_heavy_library(run_in_workspace, tmp_path):
    run_in_workspace("index", "mail")
    script = (
        "import atexit, sys, theseus.cli; atexit.register(lambda: print(*sys.modules)); theseus.cli.main()"
    )
    process = subprocess.run(
        [sys.executable, "-c", script, "find", "yale"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "Yale" in process.stdout
    assert not {"sqlalchemy", "aiohttp", "lxml", "selectolax", "rich", "filelock"} & set(
        process.stdout.split()
    )
