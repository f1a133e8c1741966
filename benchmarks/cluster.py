"""Scaling: extraction on one and two Dask workers, and the wide job on PostgreSQL and on a cluster."""

import argparse
import shutil
import statistics
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from benchmarks import wide
from benchmarks.harness import (
    THESEUS_EXECUTABLE,
    compare_to_maximum,
    compare_to_minimum,
    print_table,
    run_process,
)
from benchmarks.web import server
from tests.support.cluster import DaskCluster
from tests.support.dependencies import ROOT, get_corpus_directory
from tests.support.postgres import PostgresServer

RECHECK_COUNT = 3


def benchmark_extraction(temporary_directory):
    """Time `theseus extract` with an expensive extractor on one Factbook snapshot, without reuse."""
    for directory in ("operators", "plans"):
        shutil.copytree(ROOT / directory, temporary_directory / directory)
    command = [
        THESEUS_EXECUTABLE,
        "extract",
        "plans/treaties.xlog",
        get_corpus_directory("fast-factbook") / "00",
        "--reuse",
        "none",
        "--json",
    ]
    rows, outputs = [], set()
    for worker_count in (1, 2):
        with DaskCluster(worker_count) as cluster:
            shutil.rmtree(temporary_directory / ".theseus", ignore_errors=True)
            initial_cpu_seconds = [measure_cpu_seconds([worker.pid]) for worker in cluster.workers]
            run = run_process(*command, "--cluster", cluster.address, cwd=temporary_directory)
            worker_cpu_seconds = [
                measure_cpu_seconds([worker.pid]) - cpu
                for worker, cpu in zip(cluster.workers, initial_cpu_seconds, strict=True)
            ]
        rows.append([worker_count, run.seconds, run.cpu_seconds, max(worker_cpu_seconds)])
        outputs.add(run.output)
    assert len(outputs) == 1
    one_worker, two_workers = rows
    print_table(
        "Extraction",
        ["workers", "seconds", "client's CPU, s", "busiest worker's CPU, s"],
        [one_worker, two_workers],
    )
    return [
        ["Extraction, two workers against one", *compare_to_minimum(one_worker[1] / two_workers[1], 1.7, "x")]
    ]


def compute_medians(rows):
    return [statistics.median(column) for column in zip(*rows, strict=True)]


def measure_cpu_seconds(pids):
    """Return the CPU time of the processes in `pids` and their children, running or terminated."""
    while True:
        processes = [
            process for pid in pids for process in (psutil.Process(pid), *psutil.Process(pid).children())
        ]
        with suppress(psutil.NoSuchProcess):
            return sum(sum(process.cpu_times()[:4]) for process in processes)


def benchmark_wide_jobs(temporary_directory):
    """Time the wide jobs on SQLite, PostgreSQL and a cluster. CPU times include the database and Dask."""
    targets = []
    with ExitStack() as stack:
        site, postgres = (
            stack.enter_context(server.run_server()),
            stack.enter_context(PostgresServer(durable=True)),
        )
        cluster = stack.enter_context(DaskCluster(2))
        server_pids = [postgres.pid, cluster.scheduler.pid, *(worker.pid for worker in cluster.workers)]
        for job in (wide.JOBS["wide"], wide.JOBS["noisy"]):
            urls = [site.url(f"/page/{number}", host=number) for number in range(job.page_count)]
            directory = Path(tempfile.mkdtemp(dir=temporary_directory))
            command = wide.prepare_command("theseus", job, urls, directory, None)
            setups = {
                "SQLite": [],
                "PostgreSQL": ["--db", postgres.create_database()],
                "PostgreSQL, two workers": ["--db", postgres.create_database(), "--cluster", cluster.address],
            }
            runs = {name: [] for name in setups}
            for round_index in range(1 + RECHECK_COUNT):
                for name, options in setups.items():
                    site.start_round(round_index, job.is_noisy)
                    initial_cpu_seconds = measure_cpu_seconds(server_pids)
                    run = run_process(*command, *options, cwd=directory)
                    assert len(run.output.splitlines()) == (
                        job.page_count // server.CHANGE_EVERY if round_index else 0
                    )
                    runs[name].append(
                        (
                            run.seconds,
                            run.cpu_seconds + measure_cpu_seconds(server_pids) - initial_cpu_seconds,
                        )
                    )
            rows = {
                name: [first_run[0], *compute_medians(rechecks)]
                for name, (first_run, *rechecks) in runs.items()
            }
            header = ["", "first run, s", "recheck, s", "recheck CPU, s"]
            print_table(
                f"{job.title} ({job.page_count:,} pages)",
                header,
                [[name, *row] for name, row in rows.items()],
            )
            ratio = rows["PostgreSQL"][1] / rows["SQLite"][1]
            targets.append([f"{job.title}: PostgreSQL against SQLite", *compare_to_maximum(ratio, 1.5, "x")])
    return targets


def main():
    jobs = {"extract": benchmark_extraction, "wide": benchmark_wide_jobs}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--job", nargs="+", choices=jobs, default=list(jobs))
    options, targets = parser.parse_args(), []
    for name in options.job:
        with tempfile.TemporaryDirectory() as temporary_directory:
            targets += jobs[name](Path(temporary_directory))
    print_table("Targets", ["", "measured", "target", ""], targets)


if __name__ == "__main__":
    main()
