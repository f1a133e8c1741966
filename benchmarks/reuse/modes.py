"""Delex against its baselines on the evolving World Factbook."""

import shutil
import time
from collections import defaultdict
from statistics import fmean

from benchmarks.harness import compare_to_maximum, compare_to_minimum, print_table
from benchmarks.reuse.inputs import (
    CHEAP_PROGRAMS,
    TYPICAL_STEP,
    create_workspace,
    list_snapshots,
    restore_reuse_state,
    run_command,
    sample_snapshots,
)
from theseus.extraction import extract, load_program

MODES = ["none", "page", "whole", "auto"]


def time_modes(work_directory, program, modes, options, repeat):
    """Return each mode's mean process time for one snapshot. Runs are interleaved, and must agree."""
    root, times = create_workspace(work_directory), defaultdict(list)
    first, *later_snapshots = list_snapshots() if options.all else list_snapshots()[TYPICAL_STEP]
    for mode in modes:
        if mode != "none":
            run_command(root, program, first, mode)
    for directory in later_snapshots:
        state_backup, runs = shutil.copytree(root / ".theseus", root / directory.name), defaultdict(list)
        for _ in range(repeat):
            restore_reuse_state(root, state_backup)
            for mode in modes:
                runs[mode].append(run_command(root, program, directory, mode))
        assert len({run.output for mode_runs in runs.values() for run in mode_runs}) == 1, (
            f"modes differ on {directory}"
        )
        for mode in modes:
            times[mode].append(min(run.seconds for run in runs[mode]))
    return {mode: fmean(times[mode]) for mode in modes}


def compare_with_targets(work_directory, program, targets, options):
    seconds = time_modes(
        work_directory, program, MODES if options.all else [*targets, "auto"], options, repeat=3
    )
    rows = []
    for mode, mode_seconds in seconds.items():
        ratio = mode_seconds / seconds["auto"]
        rows.append(
            [
                mode,
                mode_seconds,
                *(compare_to_minimum(ratio, targets[mode], "x") if mode in targets else [ratio]),
            ]
        )
    print_table(f"{program}.xlog", ["mode", "seconds", "over auto", "target", ""], rows)


def treaties(work_directory, options):
    compare_with_targets(work_directory, "treaties", {"none": 7, "page": 7}, options)


def leaders(work_directory, options):
    compare_with_targets(work_directory, "leaders", {"whole": 5}, options)


def figures(work_directory, options):
    compare_with_targets(work_directory, "figures", {"whole": 5}, options)


def cheap(work_directory, options):
    rows = []
    for program in ["dates", *CHEAP_PROGRAMS]:
        *baseline_seconds, auto = time_modes(work_directory, program, MODES, options, repeat=9).values()
        rows.append(
            [program, *baseline_seconds, auto, *compare_to_maximum(auto / min(baseline_seconds), 1.1, "x")]
        )
    print_table("Cheap programs, seconds", ["program", *MODES, "auto over the best", "target", ""], rows)


def compute_percent_read(reports):
    """Return the percentage of the last unit's input that its extractor read, including the audit."""
    units = [report.units[-1] for report in reports]
    return 100 * sum(unit.read for unit in units) / sum(unit.characters for unit in units)


def reread(work_directory, _options):
    program = load_program(create_workspace(work_directory) / "plans" / "treaties.xlog")
    reports = [extract(program, directory).report for directory in list_snapshots()]
    row = ["all eleven steps", *compare_to_maximum(compute_percent_read(reports[1:]), 13, "%")]
    print_table("Text that treaties.xlog reads again", ["over", "share", "target", ""], [row])


def learned(work_directory, options):
    """Time NER in this process. Model loading is separate: `serve` loads once, `extract` on every run."""
    directories = sample_snapshots(work_directory, 10 if options.all else 50)
    program = load_program(create_workspace(work_directory) / "plans" / "entities.xlog")
    start_time = time.perf_counter()
    list(program.extractors[-1](["Load the model."]))
    load_seconds = time.perf_counter() - start_time
    runs = [extract(program, directory) for directory in directories]
    # From scratch every snapshot costs about the same, and the last is the smallest.
    scratch_run = extract(program, directories[-1], reuse="none")
    assert list(runs[-1]) == list(scratch_run), "reuse changed the result"
    reports = [run.report for run in runs[1:]]
    auto, none = fmean(report.seconds for report in reports), scratch_run.report.seconds
    print_table(
        f"Sentences, then NER, on {scratch_run.report.pages} pages",
        ["measure", "result", "target", ""],
        [
            ["none, seconds", none],
            ["auto, seconds, mean of eleven steps", auto],
            ["loading the model, seconds", load_seconds],
            ["text read again", f"{compute_percent_read(reports):.1f}%"],
            ["none over auto", *compare_to_minimum(none / auto, 20, "x")],
            ["the same, loading each time", f"{(none + load_seconds) / (auto + load_seconds):.1f}x"],
        ],
    )
