"""Theorem 1: on every snapshot of the three corpora, every mode gives the rows of `none`.

Besides the optimizer's plan, one series of runs assigns random matchers for each snapshot.
The Factbook's expensive programs use a sample of the pages, unless `--all` is passed.
"""

import sys
from random import Random

from benchmarks.harness import print_table
from benchmarks.reuse.inputs import create_workspace, list_snapshots, sample_snapshots
from theseus.extraction import extract, load_program

EXPENSIVE_PROGRAMS = ["treaties", "leaders", "figures"]
PROGRAMS = {
    "slow-ieeevis": ["talks", "chairs"],
    "slow-sigplan": ["awards"],
    "fast-factbook": ["pattern", *EXPENSIVE_PROGRAMS],
}


def count_differences(work_directory, name, directories):
    """Return the number of rows compared, and of runs that differ from `none` or report a violation."""
    program, randomized_program = (
        load_program(create_workspace(work_directory) / "plans" / f"{name}.xlog") for _ in range(2)
    )
    random, row_count, mismatch_count = Random(name), 0, 0
    for directory in directories:
        expected = list(extract(program, directory, reuse="none").iter_json_lines())
        results = [extract(program, directory, reuse=mode) for mode in ("page", "whole", "auto")]
        results.append(
            extract(
                randomized_program,
                directory,
                assign=random.choices(["UD", "ST", "RU"], k=len(randomized_program.units)),
            )
        )
        mismatch_count += sum(
            bool(list(result.iter_json_lines()) != expected or result.report.notes) for result in results
        )
        row_count += len(expected)
    return row_count, mismatch_count


def exact(work_directory, options):
    sample, table = sample_snapshots(work_directory, 1 if options.all else 30), []
    for source, names in PROGRAMS.items():
        for name in names:
            directories = sample if name in EXPENSIVE_PROGRAMS else list_snapshots(source)
            table.append(
                [source, name, len(directories), *count_differences(work_directory, name, directories)]
            )
    print_table("Runs that differ from scratch", ["corpus", "program", "snapshots", "rows", "differ"], table)
    if any(row[-1] for row in table):
        sys.exit("Reuse changed a result.")
