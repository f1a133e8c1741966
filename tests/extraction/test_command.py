import subprocess
import sys

import pytest

from tests.extraction.oracle import write_pages
from tests.support.cli import run_cli

FILES = {
    "operators/custom.py": """
import re
from theseus import extractor

@extractor(scope=4, context=1)
def years(text):
    print("debug output")
    assert "RAISE" not in text, "invalid text"
    return [match.span() for match in re.finditer(r"\\b\\d{4}\\b", text)]
""",
    "plans/dates.xlog": "\ufeff% As Windows saves it\r\n"
    "dated(d, y) :- docs(d), paragraphs(d, p), years(p, y).\r\n",
    "one/sub/a.txt": "é 1999\r\n\r\n2001",
    "one/.hidden": "1000",
    "two/sub/a.txt": "é 1999\r\n\r\n2001",
    "two/b.txt": "\x1b[31m 2024\u2028",
}


@pytest.fixture
def command(tmp_path):
    write_pages(tmp_path, FILES)
    return lambda *arguments: run_cli("extract", *arguments, cwd=tmp_path)


@pytest.mark.parametrize("mode", ["auto", "none", "page", "whole"])
def test_json_output_contains_only_rows(command, mode):
    result = command("plans/dates.xlog", "one", "--json", "--explain", "--reuse", mode)
    assert (result.status, result.json) == (
        0,
        [
            {"d": "sub/a.txt", "y": {"text": "1999", "start": 2, "end": 6}},
            {"d": "sub/a.txt", "y": {"text": "2001", "start": 10, "end": 14}},
        ],
    )
    assert "matcher" in result.err


def test_explain_shows_units_matchers_times_and_reuse(command):
    command("plans/dates.xlog", "one")
    result = command("plans/dates.xlog", "two", "--explain")
    lines = [" ".join(line.split()) for line in result.out.splitlines()]
    assert lines[:4] == ["d y", "b.txt 2024", "sub/a.txt 1999", "sub/a.txt 2001"]
    assert lines[5] == "unit line input locality matcher estimated s actual s read reused"
    assert lines[6].startswith("paragraphs 2 page per paragraph") and lines[7].startswith(
        "years 2 paragraphs scope 4"
    )
    assert "3 rows from 2 pages (1 unchanged)" in result.err


def test_long_table_is_streamed_as_tsv(command, monkeypatch):
    monkeypatch.setattr("theseus.cli.extract.MAX_ALIGNED_ROWS", 1)
    assert command("plans/dates.xlog", "one").out == "d\ty\nsub/a.txt\t1999\nsub/a.txt\t2001\n"


@pytest.mark.parametrize(
    ("files", "arguments", "status", "message"),
    [
        ({}, ["absent.xlog", "one"], 2, "absent.xlog: cannot be read"),
        ({}, ["plans/dates.xlog", "absent"], 2, "absent: cannot be read"),
        (
            {"p.xlog": "r(y) :- docs(d), yeers(d, y)."},
            ["p.xlog", "one"],
            2,
            'p.xlog:1:18: unknown predicate "yeers"',
        ),
        ({"operators/bad.py": "1/0"}, ["plans/dates.xlog", "one"], 2, "bad.py:1: ZeroDivisionError"),
        (
            {"one/z": "RAISE"},
            ["plans/dates.xlog", "one"],
            1,
            '"years" (line 2) failed on z: AssertionError: invalid text (custom.py:8)',
        ),
        ({".theseus": "a file"}, ["plans/dates.xlog", "one"], 1, ".theseus cannot be written"),
    ],
)
def test_failures_print_no_rows(command, tmp_path, files, arguments, status, message):
    write_pages(tmp_path, FILES | files)
    result = command(*arguments, "--json")
    assert (result.status, result.out) == (status, "")
    assert message in result.err


FORK_OPERATORS_SOURCE = """
import os, signal
from theseus import extractor

@extractor(per="line")
def report_pid(text):
    if text == "CRASH":
        os._exit(1)
    if text == "KILL" and str(os.getppid()) == os.environ["COMMAND"]:
        os.kill(os.getppid(), signal.SIGKILL)
    yield (0, 1), os.getpid()
"""
FORK_SCRIPT = """
import os
from theseus.cli import extract, main
extract.PREFORK_MIN_BYTES, os.environ["COMMAND"] = 0, str(os.getpid())
main(["extract", "p.xlog", "pages", "--json", "--workers", "2"])
"""


def test_forked_workers_share_the_cache_and_exit_with_the_command(tmp_path):
    rule = "r(pid) :- docs(d), report_pid(d, _, pid)."
    write_pages(tmp_path, {"operators/custom.py": FORK_OPERATORS_SOURCE, "p.xlog": rule})

    def run_script(pages):
        write_pages(tmp_path / "pages", pages)
        # This returns only when every process that holds the pipes has exited.
        return subprocess.run(
            [sys.executable, "-c", FORK_SCRIPT], cwd=tmp_path, capture_output=True, timeout=120
        )

    first = run_script({"a": "a line"})
    assert (first.returncode, first.stderr, first.stdout.count(b"pid")) == (0, b"", 1)
    crashed = run_script({"a": "CRASH"})
    assert (
        crashed.returncode == 1
        and b'a worker process terminated while running "report_pid"' in crashed.stderr
    )
    assert run_script({"a": "KILL"}).returncode == -9
    assert run_script({"moved": "a line"}).stdout == first.stdout


def test_importing_the_decorator_loads_no_heavy_library():
    script = "import sys; from theseus import extractor; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split()
    assert "theseus.extraction.extractors" in modules
    assert not {"lark", "numpy", "regex", "msgspec", "aiohttp", "sqlite3"} & set(modules)
