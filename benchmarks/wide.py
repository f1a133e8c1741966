"""Recheck thousands of real pages on 20 hosts with Theseus, Scrapy, urlwatch and a bare aiohttp script.

Each tool runs as a separate process with its state on disk. The server sends no ETags. Between runs 2% of
the pages change, and every run must report exactly those pages.
"""

import argparse
import json
import re
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmarks.harness import (
    THESEUS_EXECUTABLE,
    compare_to_maximum,
    compare_to_minimum,
    get_peers_bin_directory,
    print_table,
    run_process,
)
from benchmarks.web import server

SCRIPTS_DIRECTORY = Path(server.__file__).parent
MAX_REQUESTS_PER_HOST = 8
TOOLS = ("theseus", "scrapy", "urlwatch", "floor")


@dataclass(frozen=True)
class BenchmarkJob:
    title: str
    page_count: int = 5000
    is_noisy: bool = False
    selector: str = "#watch"
    file_per_page: bool = False
    tools: tuple[str, ...] = TOOLS
    target_speedup: float | None = None
    """The minimum speedup of Theseus over Scrapy."""


JOBS = {
    "wide": BenchmarkJob("Wide: one selector a page", target_speedup=4),
    "noisy": BenchmarkJob(
        "Noisy: a new token in every page, so each must be parsed", is_noisy=True, target_speedup=2
    ),
    "files": BenchmarkJob(
        "An agent file for each page",
        page_count=2000,
        file_per_page=True,
        tools=("theseus", "scrapy"),
        target_speedup=2,
    ),
    "few": BenchmarkJob("A few agent files", page_count=10, file_per_page=True),
    "text": BenchmarkJob(
        "Whole-page text, noisy",
        is_noisy=True,
        selector="body",
        tools=("theseus", "scrapy", "floor"),
        target_speedup=2,
    ),
    "large": BenchmarkJob("Ten times as wide", page_count=50_000, tools=("theseus",)),
}


def prepare_command(tool, job, urls, directory, peers_venv):
    """Write the config of `tool` for `job` to `directory`, and return the command that runs it."""
    (directory / "urls.txt").write_text("\n".join(urls), encoding="utf-8")
    if tool == "floor":
        return [sys.executable, SCRIPTS_DIRECTORY / "floor.py", job.selector, MAX_REQUESTS_PER_HOST]
    if tool == "scrapy":
        return [
            get_peers_bin_directory(peers_venv) / "python",
            SCRIPTS_DIRECTORY / "spiders.py",
            "wide",
            job.selector,
            MAX_REQUESTS_PER_HOST,
        ]
    if tool == "urlwatch":
        # urlwatch has no per-host limit, but its ten threads rotate through the hosts and stay below ours.
        urlwatch_jobs = (json.dumps({"url": url, "filter": [{"css": job.selector}]}) for url in urls)
        (directory / "urls.yaml").write_text("\n---\n".join(urlwatch_jobs), encoding="utf-8")
        (directory / "config.yaml").write_text("display: {new: false}", encoding="utf-8")
        arguments = ["--urls", "urls.yaml", "--config", "config.yaml"]
        arguments += ["--cache", "cache.db", "--hooks", "hooks.py"]
        return [get_peers_bin_directory(peers_venv) / "urlwatch", *arguments]
    settings = f"per_host: {MAX_REQUESTS_PER_HOST}\n" + (
        "" if job.selector == "body" else f'select: "{job.selector}"\n'
    )
    sources = [f"url: {url}" for url in urls] if job.file_per_page else ["urls_file: ../urls.txt"]
    (directory / "agents").mkdir()
    for number, source in enumerate(sources):
        (directory / "agents" / f"page{number}.yaml").write_text(f"{source}\n{settings}", encoding="utf-8")
    return [THESEUS_EXECUTABLE, "run", "--json"]


def measure_job(job, selected_tools, site, temporary_directory, options):
    """Return the page count and each tool's measurements: the first run, then the rechecks.

    The tools are interleaved in each round, so that background load affects them equally.
    """
    page_count = options.pages or job.page_count
    urls = [site.url(f"/page/{number}", host=number) for number in range(page_count)]
    directories = {
        tool: Path(tempfile.mkdtemp(prefix=tool, dir=temporary_directory)) for tool in selected_tools
    }
    commands = {
        tool: prepare_command(tool, job, urls, directories[tool], options.peers) for tool in selected_tools
    }
    runs = {tool: [] for tool in selected_tools}
    for round_index in range(1 + options.repeat):
        expected_pages = {
            number
            for number in range(page_count)
            if round_index and (number + round_index) % server.CHANGE_EVERY == 0
        }
        for tool in selected_tools:
            site.start_round(round_index, job.is_noisy)
            run = run_process(*commands[tool], cwd=directories[tool])
            reported_pages = set(map(int, re.findall(r"/page/(\d+)", run.output)))
            request_count = site.start_round()["requests"]
            if reported_pages != expected_pages or request_count != page_count:
                sys.exit(
                    f"{tool} reported {len(reported_pages)} changes in {request_count} requests; "
                    f"expected {len(expected_pages)} changes in {page_count} requests"
                )
            runs[tool].append(run)
    return page_count, runs


def print_results(job, page_count, runs):
    """Print the results of `job`, and return its rows for the targets table."""
    recheck_seconds = {
        tool: statistics.median(run.seconds for run in measurements[1:])
        for tool, measurements in runs.items()
    }
    peak_mb = {tool: max(run.peak_mb for run in measurements) for tool, measurements in runs.items()}
    rows = [
        [
            tool,
            first_run.seconds,
            recheck_seconds[tool],
            statistics.median(run.cpu_seconds for run in rechecks),
            peak_mb[tool],
        ]
        + ([recheck_seconds["scrapy"] / recheck_seconds[tool]] if "scrapy" in runs else [])
        for tool, (first_run, *rechecks) in runs.items()
    ]
    header = ["", "first run, s", "recheck, s", "recheck CPU, s", "peak MB", "x Scrapy"]
    print_table(f"{job.title} ({page_count:,} pages)", header, rows)
    targets = []
    if job.target_speedup and {"theseus", "scrapy"} <= runs.keys():
        speedup = recheck_seconds["scrapy"] / recheck_seconds["theseus"]
        targets.append([job.title, *compare_to_minimum(speedup, job.target_speedup, "x")])
    if "theseus" in runs:
        targets.append([f"{job.title}: memory", *compare_to_maximum(peak_mb["theseus"], 200, " MB")])
    return targets


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--job", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--only", nargs="+", choices=TOOLS, default=TOOLS, help="the tools to run")
    parser.add_argument("--pages", type=int, help="override each job's page count")
    parser.add_argument("--repeat", type=int, default=3, help="number of rechecks; the median is reported")
    parser.add_argument(
        "--peers", help="a virtual environment with Scrapy and urlwatch (or set THESEUS_PEERS)"
    )
    options, targets = parser.parse_args(), []
    with server.run_server() as site, tempfile.TemporaryDirectory() as temporary_directory:
        page_kilobytes = site.start_round()["page_bytes"] / 1000
        print(f"Pages average {page_kilobytes:.0f} KB; {MAX_REQUESTS_PER_HOST} requests per host.")
        for job in map(JOBS.get, options.job):
            if selected_tools := [tool for tool in job.tools if tool in options.only]:
                targets += print_results(
                    job, *measure_job(job, selected_tools, site, temporary_directory, options)
                )
    print_table("Targets", ["", "Theseus", "target", ""], targets)


if __name__ == "__main__":
    main()
