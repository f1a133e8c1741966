"""Time one agent's checks for each feature at three sizes, through each interface.

python -m benchmarks.sizes [FEATURE...]

The command line is timed as a whole process: the first check, a recheck of identical bytes, and a recheck
with 1% of the items changed. The last is repeated from Python and through the HTTP API, and each must report
exactly the changed items. The final columns give the agent's slowest dashboard page and slowest API query.
"""

import json
import sys
import tempfile
import time
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

from benchmarks.features import FEATURES, generate_items
from benchmarks.harness import THESEUS_EXECUTABLE, measure_best_seconds, print_table, run_process
from benchmarks.serve import ask, serving
from tests.support.site import MockSite
from theseus import Workspace

DASHBOARD_PATHS = (
    "/",
    *(f"/agents/shop{tab}" for tab in ("", "?sort=price", "/changes", "/versions", "/plan", "/edit")),
)
API_PATHS = (
    "/api/events",
    *(f"/api/agents/shop/{resource}" for resource in ("records", "runs", "diff", "plan")),
)


def measure_api_check(connection):
    """Request a check through the API, and return its duration in seconds and its change count."""
    previous_run = json.loads(ask(connection, "/api/agents/shop"))["last_run"]
    start_time = time.perf_counter()
    ask(connection, "/api/agents/shop/check", "POST", 202)
    while (run := json.loads(ask(connection, "/api/agents/shop"))["last_run"]) == previous_run:
        time.sleep(0.02)
    return time.perf_counter() - start_time, run["changed"]


def measure_slowest_path(connection, paths):
    seconds, path = max((measure_best_seconds(partial(ask, connection, path), 2), path) for path in paths)
    return f"{seconds * 1000:,.0f} ({path.rpartition('/')[2] or 'inbox'})"


def measure_feature(feature_name, item_count):
    feature = FEATURES[feature_name]
    with tempfile.TemporaryDirectory() as directory, MockSite() as site:

        def serve_items(is_edited):
            return feature.serve(site, generate_items(item_count, is_edited))

        Path(directory, "agents").mkdir()
        Path(directory, "agents", "shop.yaml").write_text(json.dumps(serve_items(False) | {"every": "24h"}))
        first_run, unchanged_run = (
            run_process(THESEUS_EXECUTABLE, "run", "--json", cwd=directory) for _ in range(2)
        )
        serve_items(True)
        changed_run = run_process(THESEUS_EXECUTABLE, "run", "--json", cwd=directory)
        serve_items(False)
        with Workspace(directory) as workspace:
            start_time, events = time.perf_counter(), workspace.run()
            python_seconds = time.perf_counter() - start_time
        run_process(THESEUS_EXECUTABLE, "index", cwd=directory)
        serve_items(True)
        with serving(Path(directory)) as (_, port):
            connection = HTTPConnection("127.0.0.1", port)
            api_seconds, api_change_count = measure_api_check(connection)
            slowest_paths = [
                measure_slowest_path(connection, paths) for paths in (DASHBOARD_PATHS, API_PATHS)
            ]
    event_counts = [
        *(len(run.output.splitlines()) for run in (first_run, unchanged_run, changed_run)),
        len(events),
        api_change_count,
    ]
    expected_counts = [0, 0, *[1 if feature.is_single_record else max(1, item_count // 100)] * 3]
    if event_counts != expected_counts:
        sys.exit(
            f"{feature_name} with {item_count} items reported {event_counts} events, "
            f"expected {expected_counts}"
        )
    seconds = [run.seconds for run in (first_run, unchanged_run, changed_run)]
    return (
        feature_name,
        item_count,
        *seconds,
        python_seconds,
        api_seconds,
        *slowest_paths,
        max(first_run.peak_mb, changed_run.peak_mb),
    )


def main():
    header = [
        "feature",
        "items",
        "first, s",
        "unchanged, s",
        "1% changed, s",
        "from Python, s",
        "by the API, s",
    ]
    header += ["slowest page, ms", "slowest query, ms", "peak MB"]
    rows = []
    for feature_name in sys.argv[1:] or FEATURES:
        sizes = FEATURES[feature_name].sizes
        measure_feature(feature_name, sizes[0])  # Warm-up, so that the Python timing excludes imports.
        rows += [measure_feature(feature_name, item_count) for item_count in sizes]
    print_table("One agent", header, rows)


if __name__ == "__main__":
    main()
