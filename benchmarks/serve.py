"""`theseus serve` with 10,000 agents on a one-minute schedule and a million stored events.

Each agent watches a separate real page, and 2% of the pages change every minute. Meanwhile, one client
requests every dashboard page and API query in a loop.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager
from http.client import HTTPConnection
from itertools import cycle
from pathlib import Path

from benchmarks.harness import (
    THESEUS_EXECUTABLE,
    compare_to_maximum,
    compare_to_minimum,
    print_table,
    run_process,
)
from benchmarks.web import server
from theseus.config.schedule import Schedule
from theseus.store import Store
from theseus.store.model import Commit, StoredEvent

TOKEN = "benchmark"
EVENTS_PER_AGENT = 100
AGENT_SETTINGS = r"""
every: 1m
records: '#watch'
key: item
fields:
  item: {pattern: 'Item (\d+)'}
  price: {pattern: 'costs (.*)', type: price}
"""
HEADER = ("", "measured", "target", "")
PATHS = (
    "/",
    "/?show=unread",
    "/?show=removed",
    "/?tag=group-3",
    "/agents",
    "/agents?q=page99",
    "/agents?only=overdue",
    "/agents?only=unread&offset=500",
    *(
        f"/agents/page49{tab}"
        for tab in ("", "/changes", "/versions", "/runs", "/plan", "/deliveries", "/edit")
    ),
    "/agents/page49/record?key=49",
    "/events/5000",
    "/search?q=item+49+costs+$+%23Find[1]",
    "/feed.atom",
    "/api/summary",
    "/api/agents",
    "/api/events",
    "/api/events?agent=page49&after=0",
    "/api/events?key=49",
    "/api/events?until=2001-01-01T00:00:00Z",
    "/api/agents/page49/records",
    "/api/search?q=item+49+costs+$+%23Find[1]",
    "/api/openapi.json",
    "/metrics",
    "/healthz",
)


def prepare_workspace(root, site, agent_count):
    """Write the agents, take their baselines, and give each a history."""
    (root / "agents").mkdir()
    urls = {f"page{number}": site.url(f"/page/{number}", host=number) for number in range(agent_count)}
    for number, (name, url) in enumerate(urls.items()):
        text = f"url: {url}\ntags: [group-{number % 10}]\n{AGENT_SETTINGS}"
        (root / "agents" / f"{name}.yaml").write_text(text, encoding="utf-8")
    run_process(THESEUS_EXECUTABLE, "run", "--quiet", cwd=root)
    with Store(None, root) as store:
        agent_ids, now = store.register_agents(urls), time.time()
        for first_index in range(0, EVENTS_PER_AGENT, 10):
            start_states, commits = store.get_start_url_states(agent_ids.values()), []
            for name, url in urls.items():
                key = name.removeprefix("page")
                events = [
                    StoredEvent(
                        agent=name,
                        event="changed",
                        key=key,
                        url=url,
                        record={"item": key, "price": index + 1},
                        previous={"item": key, "price": index},
                        at=now - (EVENTS_PER_AGENT - index) * 86400,
                    )
                    for index in range(first_index, first_index + 10)
                ]
                commits.append(
                    Commit(agent_ids[name], start_states[agent_ids[name]][url], now, events=events)
                )
            store.commit(commits)
    run_process(THESEUS_EXECUTABLE, "index", cwd=root)
    return urls


@contextmanager
def start_server(root):
    environment = os.environ | {"THESEUS_TOKEN": TOKEN, "PYTHONDONTWRITEBYTECODE": ""}
    command = [THESEUS_EXECUTABLE, "serve", root, "--port", "0"]
    with (
        (root / "log").open("wb") as log,
        subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=log, text=True) as process,
    ):
        try:
            yield process, int(process.stdout.readline().split(":")[2].partition(".")[0])
        finally:
            process.terminate()


def get_resource_usage(process):
    """Return the resident memory of `process` in megabytes, and its CPU time in seconds."""
    kilobytes, cpu_time = subprocess.check_output(
        ["ps", "-o", "rss=,time=", "-p", str(process.pid)], text=True
    ).split()
    return int(kilobytes) / 1024, sum(
        float(part) * 60**exponent for exponent, part in enumerate(reversed(cpu_time.split(":")))
    )


def send_request(connection, path, method="GET", expected_status=200):
    connection.request(method, path, headers={"Authorization": f"Bearer {TOKEN}"})
    response = connection.getresponse()
    body = response.read()
    assert response.status == expected_status, (path, body[-500:])
    return body


def request_pages(port, seconds, timings):
    connection, deadline = HTTPConnection("127.0.0.1", port), time.monotonic() + seconds
    for path in cycle(PATHS):
        start_time = time.perf_counter()
        send_request(connection, path)
        timings.setdefault(path, []).append((time.perf_counter() - start_time) * 1000)
        if time.monotonic() > deadline:
            return
        time.sleep(0.15)


def compute_start_delays(root, urls, start_time, end_time):
    """Return the sorted start delay of each check scheduled in the period. A missed check has delay inf."""
    schedule, start_delays = Schedule.from_settings("1m"), []
    with Store(None, root) as store:
        for name, url in urls.items():
            start_times = [run.started for run in store.agents.list_runs(name) if not run.failed]
            due_time = schedule.compute_next_due_time(url, start_time - 30)
            while due_time < end_time:
                start_delays.append(
                    min(
                        (started - due_time for started in start_times if started >= due_time - 0.001),
                        default=float("inf"),
                    )
                )
                due_time += 60
    return sorted(start_delays)


def measure_service(root, site, urls, minutes):
    launch_time, timings, samples = time.monotonic(), {}, []
    with start_server(root) as (process, port):
        startup_seconds = time.monotonic() - launch_time
        # Warm up: overdue agents catch up first, and are back on their schedule after this time.
        request_pages(port, 80, {})
        start_time, initial_usage = time.time(), get_resource_usage(process)
        for minute in range(1, minutes + 1):
            site.start_round(minute)
            request_pages(port, 60, timings)
            samples.append(get_resource_usage(process))
        end_time = time.time()
        time.sleep(5)
    start_delays = compute_start_delays(root, urls, start_time, end_time)
    rows = [
        ("Start-up", f"{startup_seconds:.1f} s"),
        (
            f"Started within 2 s, of {len(start_delays):,} scheduled checks",
            *compare_to_minimum(100 * sum(delay <= 2 for delay in start_delays) / len(start_delays), 99, "%"),
        ),
        (
            "Delay: median, 99th percentile",
            f"{statistics.median(start_delays):.2f} s, {start_delays[len(start_delays) * 99 // 100]:.2f} s",
        ),
        ("Memory", *compare_to_maximum(max(megabytes for megabytes, _ in samples), 400, " MB")),
        (
            "Memory, minute by minute",
            " ".join(f"{megabytes:.0f}" for megabytes, _ in (initial_usage, *samples)),
        ),
        ("CPU, of one core", f"{(samples[-1][1] - initial_usage[1]) / (end_time - start_time):.0%}"),
    ]
    print_table(f"{len(urls):,} agents, each every minute, for {minutes} minutes", HEADER, rows)
    rows = [
        (path, statistics.median(latencies), *compare_to_maximum(max(latencies), 200))
        for path, latencies in timings.items()
    ]
    print_table(
        f"Meanwhile, over {len(urls) * EVENTS_PER_AGENT:,} events, ms",
        ("", "median", "slowest", "target", ""),
        rows,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", type=int, default=10_000)
    parser.add_argument("--minutes", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, server.run_server() as site:
        urls = prepare_workspace(Path(directory), site, options.agents)
        measure_service(Path(directory), site, urls, options.minutes)


if __name__ == "__main__":
    main()
