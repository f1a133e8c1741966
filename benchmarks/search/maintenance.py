"""Index size, build time and start-up time, measured on whole processes."""

import json
import shutil
from itertools import product
from statistics import median

from benchmarks.harness import THESEUS_EXECUTABLE, compare_to_maximum, print_table, run_process
from benchmarks.search.corpora import encipher_text, load_texts
from tests.support.dependencies import get_corpus_directory


def measure_size(path):
    return sum(file.stat().st_size for file in path.rglob("*") if file.is_file())


def building(scratch, options):
    directories = {
        "dblp": lambda: get_corpus_directory("dblp"),
        "product pages": lambda: get_corpus_directory("products"),
        "20news": lambda: get_corpus_directory("20news"),
        "dblp, 100 times in one file": lambda: _write_large_xml(scratch),
        "20news, and nine times in other words": lambda: _write_large_text(scratch),
    }
    rows = [[name, *_measure_build(scratch / name, directory())] for name, directory in directories.items()]
    header = [
        "Corpus",
        "MB",
        "Size (<= 1.1x)",
        "Seconds",
        "MB/s (>= 10)",
        "Peak MB",
        "Rerun, s",
        "`find`, s (<= 0.6)",
    ]
    print_table("Indexing files, as whole processes", header, rows)


def _measure_build(workspace, directory):
    workspace.mkdir()
    # Reading the files warms the page cache, which excludes disk time from the measurement.
    size = sum(len(file.read_bytes()) for file in directory.rglob("*") if file.is_file())
    first = run_process(THESEUS_EXECUTABLE, "index", directory, cwd=workspace)
    rerun = run_process(THESEUS_EXECUTABLE, "index", directory, cwd=workspace)
    build_metrics = (first.seconds, size / 1e6 / first.seconds, first.peak_mb, rerun.seconds)
    size_ratio = f"{measure_size(workspace) / size:.2f}x"
    return size / 1e6, size_ratio, *build_metrics, _time_find(workspace, "university of #Find[1]")


def _time_find(workspace, query):
    """Return the median seconds of `theseus find`, limited to the matches shown on a terminal."""
    return median(
        run_process(THESEUS_EXECUTABLE, "find", query, "--limit", 50, cwd=workspace).seconds for _ in range(5)
    )


def _write_large_text(scratch):
    documents, directory = list(load_texts("text").values()), scratch / "news"
    directory.mkdir()
    for shift, start in product(range(10), range(0, len(documents), 10)):
        text = encipher_text("\n".join(documents[start : start + 10]), shift)
        (directory / f"{shift}-{start}.txt").write_text(text, encoding="utf-8")
    return directory


def _write_large_xml(scratch):
    text = (get_corpus_directory("dblp") / "dblp-soc-papers.xml").read_bytes()
    head, rest = text.split(b"<dblp>")
    (scratch / "large").mkdir()
    with (scratch / "large" / "dblp.xml").open("wb") as file:
        file.writelines([head, b"<dblp>", *[rest.split(b"</dblp>")[0]] * 100, b"</dblp>"])
    return scratch / "large"


def history(scratch, options):
    """Run an agent on each fast-factbook snapshot over HTTP, with a search after every check."""
    from tests.support.site import MockSite

    snapshots = sorted(path for path in get_corpus_directory("fast-factbook").iterdir() if path.is_dir())
    raw_bytes = sum(map(measure_size, snapshots))
    workspace = scratch / "factbook"
    workspace.mkdir()
    query = "population #Find[1,3] est"
    with MockSite() as site:
        sync_seconds = []
        for snapshot in snapshots:
            urls = [
                site.set_response(
                    f"/{page.relative_to(snapshot)}", page.read_bytes(), content_type="application/json"
                )
                for page in sorted(snapshot.rglob("*.json"))
            ]
            (workspace / "factbook.yaml").write_text(json.dumps({"urls": urls}), encoding="utf-8")
            run_process(THESEUS_EXECUTABLE, "run", "factbook.yaml", cwd=workspace)
            sync_seconds.append(run_process(THESEUS_EXECUTABLE, "find", query, cwd=workspace).seconds)
    state = workspace / ".theseus"
    rows = [
        ["history and index", *compare_to_maximum(100 * measure_size(state) / raw_bytes, 15, "%")],
        ["index alone, %", 100 * measure_size(state / "index") / raw_bytes],
        ["`theseus find`, seconds", *compare_to_maximum(_time_find(workspace, query), 0.6)],
        [
            "printing every match, seconds",
            median(run_process(THESEUS_EXECUTABLE, "find", query, cwd=workspace).seconds for _ in range(3)),
        ],
        ["the first after a check, seconds", median(sync_seconds)],
    ]
    shutil.rmtree(state / "index")
    rows.append(
        [
            "the first after losing the index",
            run_process(THESEUS_EXECUTABLE, "find", query, cwd=workspace).seconds,
        ]
    )
    print_table(
        f"Twelve snapshots of fast-factbook ({raw_bytes / 1e6:.0f} MB), watched by an agent",
        ["Measure", "Theseus", "Target", ""],
        rows,
    )
