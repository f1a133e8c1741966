"""The optimizer's plan compared with all 256 assignments of DN, UD, ST and RU to a program of four units.

Every plan starts from the same capture and runs in this process, timed in CPU seconds. One that takes
twice as long as the optimizer's is stopped. The fastest plans of the first round are timed again several
times, so that timing noise does not pick the best.
"""

import shutil
import signal
import time
from itertools import product

from benchmarks.harness import compare_to_maximum, print_table
from benchmarks.reuse.inputs import TYPICAL_STEP, create_workspace, restore_reuse_state, sample_snapshots
from theseus.extraction import extract, parse_program

PROGRAM = """
r(d, topic, x) :-
    docs(d), entries(d, topic, text), offices(text, title, _), leader_names(text, x), near(title, x, 1).
r(d, treaty, x) :- docs(d), treaties(d, x, treaty).
"""
FINALIST_COUNT = 8
ROUND_COUNT = 5


class CpuTimeout(BaseException):
    pass


def call_with_cpu_timeout(seconds, function, *arguments):
    """Return `function(*arguments)`, or None if it takes more than `seconds` of CPU time."""

    def raise_timeout(*_):
        raise CpuTimeout

    signal.signal(signal.SIGPROF, raise_timeout)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        return function(*arguments)
    except CpuTimeout:
        return None
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def plans(work_directory, options):
    *earlier, previous, last = sample_snapshots(work_directory, 10 if options.all else 40)[
        : TYPICAL_STEP.stop
    ]
    root = create_workspace(work_directory)
    program = parse_program(PROGRAM, root=root)
    for directory in earlier:
        extract(program, directory, workers=1)
    # Any unit may be given a matcher next, so all of them must have been captured.
    extract(program, previous, workers=1, assign=["UD"] * 4)
    state_backup = shutil.copytree(root / ".theseus", root / "before")

    def time_plan(plan):
        restore_reuse_state(root, state_backup)
        start_time = time.process_time()
        report = extract(program, last, workers=1, assign=plan).report
        return time.process_time() - start_time, tuple(unit.matcher for unit in report.units)

    time_plan(["ST"] * 4)  # Warm up, so that no plan is charged for imports.
    plan_seconds, chosen = time_plan(None)
    timings = [
        call_with_cpu_timeout(2 * plan_seconds, time_plan, plan)
        for plan in product(["DN", "UD", "ST", "RU"], repeat=4)
    ]
    ranking = sorted(filter(None, timings))
    finalists = list(dict.fromkeys([None, chosen, *(plan for _, plan in ranking[:FINALIST_COUNT])]))
    rounds = [[time_plan(plan)[0] for plan in finalists] for _ in range(ROUND_COUNT)]
    seconds = dict(zip(finalists, map(min, zip(*rounds, strict=True)), strict=True))
    best = min(finalists[1:], key=seconds.get)
    target_columns = compare_to_maximum(seconds[chosen] / seconds[best], 1.1, "x")

    def format_row(name, plan_seconds, plan=()):
        return [name, " ".join(plan), plan_seconds, f"{plan_seconds / seconds[best]:.2f}x"]

    print_table(
        "Matchers for " + ", ".join(unit.blackbox.name for unit in program.units),
        ["plan", "matchers", "CPU seconds", "over the best", "target", ""],
        [
            format_row("best", seconds[best], best),
            ["optimizer's", " ".join(chosen), seconds[chosen], *target_columns],
            format_row("with its sample and search", seconds[None]),
            format_row("no matching", *time_plan(["DN"] * 4)),
        ],
    )
