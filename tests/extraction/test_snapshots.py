"""Reuse between successive runs over a directory, and recovery from failures."""

import os
import re
import subprocess
import sys
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, wait
from multiprocessing import get_context
from random import Random
from shutil import copytree
from threading import Lock

import pytest

from tests.extraction.edits import apply_random_edits, generate_text
from tests.extraction.oracle import write_pages
from theseus import InputError, extractor
from theseus.extraction import ExtractorError, extract, load_program, parse_program
from theseus.extraction.process_pool import WorkerLease
from theseus.extraction.workers import LocalWorkers

FILLER = "".join(f"line {number} of the filler\n" for number in range(400))
OPERATORS_SOURCE = """
import os, re, signal
from theseus import extractor

@extractor(scope=4, context=1)
def years(text):
    if "KILL" in text and os.environ.get("MAY_KILL"):
        os.kill(os.getpid(), signal.SIGKILL)
    if "RAISE" in text:
        raise ValueError("invalid text")
    return [match.span() for match in re.finditer(r"\\b19\\d\\d\\b", text)]

@extractor(per="line")
def slow_pid(text):
    sum(range(3000))
    yield (0, 1), os.getpid()
"""


@pytest.fixture
def workspace(tmp_path):
    write_pages(
        tmp_path,
        {"operators/custom.py": OPERATORS_SOURCE, "plans/p.xlog": "r(d, y) :- docs(d), years(d, y)."},
    )
    return tmp_path


def extract_years(workspace, pages, **options):
    directory = write_pages(workspace / "pages", pages)
    result = extract(workspace / "plans" / "p.xlog", directory, **{"workers": 1, "assign": ["UD"]} | options)
    return [row["y"]["text"] for row in result], result.report


def test_only_the_text_near_an_edit_is_read_again(workspace):
    extract_years(workspace, {"a": f"{FILLER} 1901 {FILLER}", "b": "1902", "deleted": "1903"})
    years, report = extract_years(workspace, {"a": f"new {FILLER} 1911 {FILLER}", "b": "1902", "c": "1904"})
    assert years == ["1911", "1902", "1904"]
    assert (report.pages, report.identical) == (3, 1)
    assert report.units[0].read < 1000 and report.reused > 0.95


def test_modes_differ_in_characters_read(workspace):
    characters_read = {}
    for mode in ("none", "page", "whole", "auto"):
        extract_years(workspace, {"a": FILLER, "b": FILLER * 2}, reuse=mode)
        characters_read[mode] = (
            extract_years(workspace, {"a": FILLER, "b": FILLER * 2 + "!"}, reuse=mode)[1].units[0].read
        )
    assert (characters_read["none"], characters_read["page"]) == (3 * len(FILLER) + 1, 2 * len(FILLER) + 1)
    assert characters_read["auto"] == characters_read["whole"] < 1000


def test_none_mode_writes_no_state_and_other_modes_write_it_privately(workspace):
    extract_years(workspace, {"a": "1901"}, reuse="none")
    assert not (workspace / ".theseus").exists()
    extract_years(workspace, {"a": "1901"})
    assert (workspace / ".theseus").stat().st_mode & 0o077 == 0


def test_moved_and_repeated_segments_are_extracted_once(run):
    extracted_texts = []

    @extractor(per="line")
    def slow(text):
        extracted_texts.append(text)
        sum(range(5000))
        yield 0, 1

    program = "r(d, x) :- docs(d), slow(d, x)."
    assert len(run(program, {"a": "one\ntwo\none", "b": "two\nthree"}, slow)) == 5
    run(program, {"a": "four"}, slow)
    assert len(run("other(x) :- docs(d), lines(d, l), slow(l, x).", {"c": "three\nfive\none"}, slow)) == 3
    assert extracted_texts == ["one", "two", "three", "four", "five"]


@pytest.mark.parametrize("mode", ["auto", "page", "whole"])
def test_edited_extractor_helper_or_program_is_run_again(workspace, mode):
    pages = {"a": "1901 2001"}
    assert extract_years(workspace, pages, reuse=mode)[0] == ["1901"]
    edited_module = OPERATORS_SOURCE.replace('r"\\b19', 'CENTURY + r"') + "from _helper import CENTURY"
    (workspace / "operators" / "custom.py").write_text(edited_module, "utf-8")
    for century in ("20", "19"):
        (workspace / "operators" / "_helper.py").write_text(f'CENTURY = "{century}"', "utf-8")
        assert extract_years(workspace, pages, reuse=mode)[0] == [f"{century}01"]
    (workspace / "plans" / "p.xlog").write_text("r(d, y) :- docs(d), years(d, y), y > 1950.", "utf-8")
    assert extract_years(workspace, pages, reuse=mode)[0] == []


def test_closure_values_and_version_change_the_fingerprint(values):
    def make_extractor(size, version=None):
        @extractor(per="line", version=version)
        def head(text):
            yield 0, size + len(mutable_state)

        return head

    program, mutable_state = "r(x) :- docs(d), head(d, x).", []
    size_one, size_two, new_version = make_extractor(1), make_extractor(2), make_extractor(2, version=2)
    assert (values(program, "abcd", size_one), values(program, "abcd", size_two)) == (["a"], ["ab"])
    mutable_state.append(None)
    assert values(program, "abcd", new_version) == ["abc"]


@pytest.mark.parametrize("edit", ["WORD = re.compile('x' * 300 + '|b')", "def spans(text): return [(2, 3)]"])
def test_edited_notebook_global_or_helper_invalidates_results(run, edit):
    namespace = {"re": re, "extractor": extractor}
    exec("@extractor\ndef word(text): return spans(text)", namespace)
    exec("def spans(text): return [match.span() for match in WORD.finditer(text)]", namespace)
    exec("WORD = re.compile('x' * 300 + '|a')", namespace)
    for cell, expected, identical in [("", "a", 0), ("", "a", 1), (edit, "b", 0)]:
        exec(cell, namespace)
        result = run("r(w) :- docs(d), word(d, w).", "a b", namespace["word"])
        assert ([row["w"]["text"] for row in result], result.report.identical) == ([expected], identical)


def test_edited_rule_keeps_the_capture_of_its_units(workspace):
    extract_years(workspace, {"a": f"{FILLER} 1901"})
    (workspace / "plans" / "p.xlog").write_text("r(y, n) :- docs(d), years(d, y), n = number(y).", "utf-8")
    years, report = extract_years(workspace, {"a": f"{FILLER} 1901"})
    assert (years, report.identical, report.units[0].read) == (["1901"], 0, 0)


@extractor(scope=4, context=2)
def after_keyword(text):
    return [match.span(1) for match in re.finditer(r"born[^\n]{0,60}?(\d{4})", text)]


@extractor(scope=4, context=2)
def unless_draft(text):
    return [
        match.span()
        for match in re.finditer(r"19\d\d", text)
        if "draft" not in text[max(0, match.start() - 80) : match.start()]
    ]


@extractor(scope=4, context=0)
def too_long(text):
    return [match.span() for match in re.finditer(r"(?:born|draft|died)[ .]+\d+", text)]


@pytest.mark.parametrize("filler", [FILLER[:300], FILLER * 4], ids=["full audit", "spot check"])
@pytest.mark.parametrize(
    ("nonlocal_extractor", "words"),
    [(after_keyword, "born died"), (unless_draft, "final draft"), (too_long, "born died")],
)
def test_locality_violation_is_detected_and_results_are_correct(run, nonlocal_extractor, words, filler):
    program = f"r(x) :- docs(d), {nonlocal_extractor.name}(d, x)."
    for word in [*words.split(), *words.split()]:
        pages = {"a": f"{filler}{word} {'.' * 40} 1950\n{filler}", "same": "born .......... 1900"}
        result = run(program, pages, nonlocal_extractor, assign=["UD"])
        assert list(result) == list(run(program, pages, nonlocal_extractor, reuse="none"))
    [warning] = result.report.notes
    assert f'scope or context of "{nonlocal_extractor.name}" is wrong' in warning
    assert result.report.units[0].locality == "unbounded"


def test_audit_detects_a_violation_far_from_any_edit(run):
    program = "r(x) :- docs(d), after_keyword(d, x)."
    run(program, f"{FILLER * 4}born .......... 1950\n{FILLER}", after_keyword, assign=["UD"])
    result = run(program, f"edit {FILLER * 4}born .......... 1950\n{FILLER}", after_keyword, assign=["UD"])
    assert len(result) == len(result.report.notes) == 1


@pytest.mark.parametrize(
    ("content", "error", "message"),
    [
        (b"RAISE", ExtractorError, r'"years" \(line 1\) failed on z/bad.txt: ValueError: invalid text'),
        (b"fine\ncaf\xe9", InputError, "z/bad.txt:2: this file is not UTF-8"),
        ("1950".encode("utf-16-le"), InputError, "z/bad.txt:1: this file is not UTF-8"),
    ],
)
def test_failed_run_preserves_the_previous_capture(workspace, content, error, message):
    pages = {"a": FILLER * 4 + "1901", "z/bad.txt": "1902"}
    extract_years(workspace, pages)
    write_pages(workspace / "next", pages | {"a": FILLER * 5})
    (workspace / "next" / "z" / "bad.txt").write_bytes(content)
    with pytest.raises(error, match=message):
        extract(workspace / "plans" / "p.xlog", workspace / "next")
    years, report = extract_years(workspace, pages)
    assert (years, report.identical) == (["1901", "1902"], 2)
    assert not list(workspace.rglob("*.part"))


def test_killed_run_preserves_the_previous_capture(workspace, monkeypatch):
    pages = {"a": FILLER * 4 + "1901", "z": "1902"}
    extract_years(workspace, pages)
    next_pages = {"a": FILLER * 4 + "1911", "z": "KILL 1912"}
    script = "import sys; from theseus.extraction import extract; extract(*sys.argv[1:])"
    arguments = [workspace / "plans" / "p.xlog", write_pages(workspace / "next", next_pages)]
    with monkeypatch.context() as patch:
        patch.setenv("MAY_KILL", "1")
        assert subprocess.run([sys.executable, "-c", script, *arguments]).returncode == -9
    assert extract_years(workspace, pages)[1].identical == 2
    assert extract_years(workspace, next_pages)[0] == ["1911", "1912"]


def test_corrupt_reuse_state_does_not_change_results(workspace):
    random, text = Random(1), generate_text(Random(0), 400)
    for _ in range(40):
        text = apply_random_edits(random, text)
        pages = {"a": text, "b": "1950 " * 50, "c": text[::-1]}
        expected = [year for page in pages.values() for year in re.findall(r"\b19\d\d\b", page)]
        for file in workspace.glob(".theseus/extraction/*"):
            content = bytearray(file.read_bytes())
            offset = random.choice(
                [0, len(content) - 3, random.randrange(len(content)), random.randrange(len(content))]
            )
            content[offset : random.choice([offset + 1, offset + 1, offset + 500, len(content)])] = (
                random.randbytes(1)
            )
            file.write_bytes(content)
        assert extract_years(workspace, pages)[0] == expected


class IsolatedWorkers:
    """Workers whose root has a copy of `operators/`, but neither the pages nor the reuse state."""

    slots = 2

    def __init__(self, pool, root):
        self.submit = lambda function, *arguments: pool.submit(function, root, *arguments)


def test_workers_need_no_shared_files_and_use_the_segment_cache(workspace, tmp_path_factory):
    remote = tmp_path_factory.mktemp("remote")
    copytree(workspace / "operators", remote / "operators")
    text = "r(d, y, pid) :- docs(d), lines(d, l), years(l, y), slow_pid(l, _, pid)."
    program = parse_program(text, root=workspace)
    pages = {f"{index}.txt": f"{FILLER * 2}{1900 + index} alone\n" for index in range(6)}
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        first = list(
            extract(program, write_pages(workspace / "pages", pages), workers=IsolatedWorkers(pool, remote))
        )
        moved = {f"moved-{name}": text for name, text in pages.items()}
        second = extract(
            program, write_pages(workspace / "pages", moved), workers=IsolatedWorkers(pool, remote)
        )
    assert [row["y"]["text"] for row in first] == [str(1900 + index) for index in range(6)]
    assert [row["pid"] for row in second] == [row["pid"] for row in first]
    assert second.report.units[-1].read == 0


def test_local_workers_run_closures_report_errors_and_recover_from_a_crash(workspace):
    @extractor
    def crashing(text):
        if "CRASH" in text:
            os._exit(1)
        yield (0, 1), os.getpid()

    program = parse_program("r(pid) :- docs(d), crashing(d, _, pid).", [crashing], root=workspace)
    with pytest.raises(ExtractorError, match='a worker process terminated while running "crashing"'):
        extract(program, write_pages(workspace / "pages", {"a": "CRASH"}), workers=2)
    [row] = extract(program, write_pages(workspace / "pages", {"a": "fine"}), workers=2)
    assert row["pid"] != os.getpid()
    with (
        pytest.raises(ExtractorError, match="failed on a: ValueError: invalid text"),
        WorkerLease(2) as lease,
    ):
        extract_years(workspace, {"a": "RAISE"}, workers=LocalWorkers(workspace, lease))


@pytest.mark.parametrize("is_picklable", [True, False])
def test_long_run_moves_to_workers_if_the_program_is_picklable(run, monkeypatch, is_picklable):
    monkeypatch.setattr("theseus.extraction.process_pool.MIN_SECONDS_TO_SPAWN", -1)
    monkeypatch.setattr("theseus.extraction.dispatch.count_usable_cores", lambda: 2)
    submit = LocalWorkers.submit
    # Wait for each task, so that the workers are ready before the last page.
    monkeypatch.setattr(LocalWorkers, "submit", lambda *arguments: wait([submit(*arguments)]).done.pop())
    lock = None if is_picklable else Lock()

    @extractor
    def report_pid(text):
        yield (0, 1), os.getpid(), bool(lock)

    [row] = run("r(pid) :- docs(d), report_pid(d, _, pid, _).", "text", report_pid, workers=None)
    assert (row["pid"] != os.getpid()) == is_picklable


def test_memory_does_not_grow_with_the_corpus(workspace, monkeypatch):
    monkeypatch.setattr("theseus.extraction.snapshot._MAX_BUFFERED_BYTES", 20_000)
    monkeypatch.setattr("theseus.extraction.planner._PARTITION_BYTES", (20_000, 20_000))
    program, peaks = load_program(workspace / "plans" / "p.xlog"), []
    for count in (10, 10, 100):
        pages = {
            f"{index // 10}/{index}": f"{len(peaks)} {index} {FILLER}{'1950 ' * 100}"
            for index in range(count)
        }
        directory = write_pages(workspace / "pages", pages)
        tracemalloc.start()
        assert len(extract(program, directory, workers=1, assign=["UD"])) == 100 * count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]
