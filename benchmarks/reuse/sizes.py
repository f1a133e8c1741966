"""Time and peak memory of a whole `theseus extract` process, from one page to ten times the Factbook."""

import shutil

from benchmarks.harness import compare_to_maximum, print_table
from benchmarks.reuse.inputs import TYPICAL_STEP, create_workspace, list_snapshots, run_command

# Expensive enough to enable capture, matching and workers.
PROGRAM = r"""
r(d, topic, x) :- docs(d), entries(d, topic, text), quantities(text, x), length(x) > 10.
"""
SIZES = {"one page": ("au.json", 1), "12 MB": ("*.json", 1), "120 MB": ("*.json", 10)}


def copy_pages(directory, page_glob, copy_count, target):
    """Copy the pages to `target`, each prefixed with its copy index so that no two are identical."""
    shutil.rmtree(target, ignore_errors=True)
    for file in directory.rglob(page_glob):
        for copy_index in range(copy_count):
            page = target / str(copy_index) / file.relative_to(directory)
            page.parent.mkdir(parents=True, exist_ok=True)
            page.write_bytes(b"%d" % copy_index + file.read_bytes())
    return target


def sizes(work_directory, _options):
    rows = []
    for name, size in SIZES.items():
        root = create_workspace(work_directory)
        (root / "plans" / "large.xlog").write_text(PROGRAM, encoding="utf-8")
        directories = list_snapshots()[TYPICAL_STEP]
        runs = [
            run_command(root, "large", copy_pages(directory, *size, root / "pages"))
            for directory in directories
        ]
        runs.append(run_command(root, "large", root / "pages"))
        rows.append([name, *(run.seconds for run in runs), max(run.peak_mb for run in runs)])
    rows[-1] += compare_to_maximum(rows[-1][-1] / rows[-2][-1], 1.2, "x")
    header = ["input", "first run", "next step", "no change", "peak MB", "growth", "target", ""]
    print_table("Seconds, and the largest process", header, rows)
