"""`theseus extract`: run an xlog program over the files of a directory."""

import sys
from contextlib import ExitStack, redirect_stdout
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import get_args

import click
lazy from msgspec import Raw

from theseus.cli import options
from theseus.cli.output import print_json_lines, print_line, print_stderr
from theseus.cli.progress import show_progress
from theseus.cli.tables import print_table

# Not lazy: workers are forked before these are used, and each would have to import them.
from theseus.extraction.corpus import iter_files
from theseus.extraction.load import load_program
from theseus.extraction.planner import ReuseMode
from theseus.extraction.process_pool import prefork_workers
from theseus.extraction.report import Extraction, ExtractionReport
from theseus.extraction.snapshot import extract
from theseus.formatting import format_count
lazy from theseus.cluster import connect_executor

PREFORK_MIN_BYTES = 2_000_000
"""The corpus size above which worker processes speed up even cheap extractors."""
MAX_TERMINAL_ROWS = 200
MAX_ALIGNED_ROWS = 10_000
"""Aligning columns buffers all rows, so a larger result is piped as tab-separated values."""


@click.command
@click.argument("program", type=Path, metavar="PROGRAM.xlog", help="The rules to run.")
@click.argument("directory", type=Path, help="The files to read. Each is identified by its relative path.")
@click.option(
    "--reuse",
    type=click.Choice(get_args(ReuseMode)),
    default="auto",
    help="auto: all reuse that saves time. none: nothing. page: identical pages. "
    "whole: regions, with the program as one extractor.",
)
@click.option("--explain", is_flag=True, help="Show each unit's matcher, time and share reused.")
@click.option(
    "--workers",
    type=click.IntRange(1, 256),
    metavar="N",
    help="The number of worker processes. Default: all cores, if that saves time.",
)
@options.as_json
@options.cluster
def command(
    program: Path,
    directory: Path,
    reuse: ReuseMode,
    explain: bool,
    workers: int | None,
    as_json: bool,
    cluster: str | None,
) -> None:
    """Run an xlog program over a directory, extracting only what changed since its last run."""
    # Keep an extractor's output out of the result rows on stdout.
    with redirect_stdout(sys.stderr), ExitStack() as stack:
        if not cluster and any(
            size > PREFORK_MIN_BYTES for size in accumulate(file.size for file in iter_files(directory))
        ):
            stack.enter_context(prefork_workers(workers))
        compiled_program, cluster_workers = load_program(program), None
        if cluster:
            cluster_workers = stack.enter_context(connect_executor(cluster, compiled_program.root))
        report_progress = stack.enter_context(show_progress("Extracting"))
        result = extract(
            compiled_program,
            directory,
            reuse=reuse,
            workers=cluster_workers or workers,
            progress=report_progress,
        )
    if as_json:
        print_json_lines(map(Raw, result.iter_json_lines()))
    else:
        _print_rows(result)
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        if explain:
            _print_unit_table(result.report)
    for warning in result.report.notes:
        print_stderr(("warning: ", "yellow"), warning)
    if explain or not as_json:
        print_stderr((_format_summary(result), "dim"))


def _print_rows(result: Extraction) -> None:
    rows = ([value["text"] if isinstance(value, dict) else value for value in row.values()] for row in result)
    if len(result) > MAX_ALIGNED_ROWS and not sys.stdout.isatty():
        for row in chain([list(result.columns)], rows):
            print_line("\t".join("" if value is None else " ".join(str(value).split()) for value in row))
        return
    max_rows = MAX_TERMINAL_ROWS if sys.stdout.isatty() else MAX_ALIGNED_ROWS
    if len(result):
        print_table(result.columns, islice(rows, max_rows))
    if len(result) > max_rows:
        print_stderr(
            f"... and {len(result) - max_rows:,} more. To print all rows, add --json or pipe the output."
        )


def _print_unit_table(report: ExtractionReport) -> None:
    print_line()
    print_table(
        ["unit", "line", "input", "locality", "matcher", "estimated s", "actual s", "read", "reused"],
        [
            [
                " ".join([unit.name, *(f"[{selection}]" for selection in unit.selections)]),
                unit.line,
                unit.input,
                unit.locality,
                unit.matcher + " + cache" * unit.cached,
                None if unit.estimated_seconds is None else round(unit.estimated_seconds, 3),
                round(unit.seconds, 3),
                unit.read,
                f"{unit.reused:.1%}",
            ]
            for unit in report.units
        ],
    )


def _format_summary(result: Extraction) -> str:
    report = result.report
    return (
        f"{format_count(len(result), 'row')} from {format_count(report.pages, 'page')} "
        f"({report.identical:,} unchanged) in {report.seconds:.2f} s; {report.reused:.1%} of the text reused."
    )
