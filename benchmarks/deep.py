"""Check a form, 40 paginated pages and 200 detail pages at 200 ms per request, with Theseus and Scrapy.

The recheck finds three new houses, which shift the rows of every page. "serial" runs the same plan with one
firing at a time, which is the baseline in the Theseus paper.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import (
    THESEUS_EXECUTABLE,
    compare_to_minimum,
    get_peers_bin_directory,
    print_table,
    run_process,
)
from benchmarks.web import server

SCRIPTS_DIRECTORY = Path(server.__file__).parent
MAX_REQUESTS_PER_HOST = 8
TOOLS = ("theseus", "scrapy", "serial")
HOUSE_COUNT = server.LISTING_PAGE_COUNT * server.ROWS_PER_PAGE
AGENT_TEMPLATE = """\
url: {url}
form: {{city: Pasadena}}
records: div.house
key: id
fields:
  id: ::attr(data-id)
  link: a::attr(href)
  price: {{select: b, type: price}}
next: a.next
details:
  url: link
  fields: {{agency: .agency}}
per_host: {per_host}
"""


def prepare_command(tool, url, directory, peers_venv):
    """Write the config of `tool` to `directory`, and return the command that runs it."""
    if tool == "scrapy":
        return [
            get_peers_bin_directory(peers_venv) / "python",
            SCRIPTS_DIRECTORY / "spiders.py",
            "deep",
            url,
            MAX_REQUESTS_PER_HOST,
        ]
    (directory / "houses.yaml").write_text(
        AGENT_TEMPLATE.format(url=url, per_host=MAX_REQUESTS_PER_HOST), encoding="utf-8"
    )
    return [THESEUS_EXECUTABLE, "run", "houses.yaml", "--json", *(["--serial"] if tool == "serial" else [])]


def measure_check(tool, command, directory, site, round_index):
    """Run `command` once, and return its duration in seconds and its request count.

    Exits if it reports the wrong houses, exceeds the per-host limit, or skips pages in round 0.
    """
    site.start_round(round_index)
    run = run_process(*command, cwd=directory)
    counters = site.start_round()
    reported_agencies = {json.loads(line)["record"]["agency"] for line in run.output.splitlines()}
    expected_agencies = {
        f"Agency {HOUSE_COUNT + 1 + number}" for number in range(round_index * server.NEW_ROWS_PER_ROUND)
    }
    if (
        reported_agencies != expected_agencies
        or counters["peak_concurrency"] > MAX_REQUESTS_PER_HOST
        or (round_index == 0 and counters["requests"] < server.LISTING_PAGE_COUNT + HOUSE_COUNT)
    ):
        sys.exit(
            f"{tool} reported {sorted(reported_agencies)}, expected {sorted(expected_agencies)}; "
            f"server counters: {counters}"
        )
    return run.seconds, counters["requests"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TOOLS, default=TOOLS, help="the tools to run")
    parser.add_argument("--peers", help="a virtual environment with Scrapy (or set THESEUS_PEERS)")
    options, results = parser.parse_args(), {}
    with server.run_server() as site:
        for tool in options.only:
            with tempfile.TemporaryDirectory() as directory:
                command = prepare_command(tool, site.url("/search"), Path(directory), options.peers)
                results[tool] = [
                    measure_check(tool, command, directory, site, round_index) for round_index in (0, 1)
                ]
    rows = [[tool, *first_check, *recheck] for tool, (first_check, recheck) in results.items()]
    print_table(
        f"Deep, {MAX_REQUESTS_PER_HOST} requests per host",
        ["", "first check, s", "requests", "recheck, s", "requests"],
        rows,
    )
    if {"theseus", "scrapy"} <= results.keys():
        first_speedup, recheck_speedup = (
            scrapy_result[0] / theseus_result[0]
            for scrapy_result, theseus_result in zip(results["scrapy"], results["theseus"], strict=True)
        )
        targets = [
            ["First check", *compare_to_minimum(first_speedup, 1, "x")],
            ["Recheck", *compare_to_minimum(recheck_speedup, 3, "x")],
        ]
        print_table("Targets", ["", "x Scrapy", "target", ""], targets)


if __name__ == "__main__":
    main()
