"""The store alone: commits, size, and queries over a year of history with a million events.

python -m benchmarks.store [--postgres] [commits] [size] [history]
"""

import argparse
import asyncio
import random
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import msgspec

from benchmarks.harness import compare_to_maximum, measure_best_seconds, print_table
from tests.support.dependencies import get_corpus_directory
from tests.support.postgres import PostgresServer
from theseus.documents import Document, extract_visible_text
from theseus.store import Store, StoreWriter, backup, prune_history, reclaim_space, verify
from theseus.store.model import Commit, PageVersion, RunSummary, StartUrlState, StoredEvent, StoredRecord

DAY = 86_400
HEADER = ("", "measured", "target", "")


def format_measurement(store, *arguments):
    """Return the table cells for a measurement. The target is shown only for SQLite, which it applies to."""
    return compare_to_maximum(*arguments)[: 3 if store.path else 1]


def make_url(number):
    return f"https://host{number % 20}.example/pages/{number}"


def make_house(number, price=0):
    return {
        "id": str(number),
        "title": f"House {number}",
        "link": make_url(number),
        "price": number * 7 % 9973 + price,
    }


def measure_commit_milliseconds(store, commits):
    """Return the milliseconds to write `commits` through a StoreWriter, from 200 concurrent tasks."""

    async def write_all():
        remaining = iter(commits)
        async with StoreWriter(store) as writer:

            async def write_remaining():
                for commit in remaining:
                    assert await writer.commit(commit)

            await asyncio.gather(*(write_remaining() for _ in range(200)))

    return 1000 * measure_best_seconds(lambda: asyncio.run(write_all()), repeat=1)


def benchmark_commits(store):
    wide_id, large_id = store.register_agents(["wide", "large"]).values()
    pages = [path.read_bytes()[:55_000] for path in sorted(get_corpus_directory("products").glob("*.html"))]

    def make_first_commit(number):
        page = PageVersion(make_url(number), "text/html", b"%d%b" % (number, pages[number % len(pages)]))
        record = StoredRecord("", {"text": f"Price {number}"})
        return Commit(
            wide_id,
            StartUrlState(page.url, state=bytes(60)),
            at=1,
            parse_results=b"{}" * 40,
            upserted_records=[record],
            versions=[page],
        )

    def make_listing_commits(run_number, price):
        records = [StoredRecord(str(number), make_house(number, price)) for number in range(100_000)]
        events = [
            StoredEvent(
                "large", "changed", record.key, url="u", record=record.fields, previous=record.fields, at=1
            )
            for record in records
            if run_number
        ]
        return [Commit(large_id, StartUrlState("u", run_number), 1, upserted_records=records, events=events)]

    states = [Commit(wide_id, StartUrlState(make_url(number), 1, bytes(61)), 2) for number in range(5_000)]
    rows = [
        (
            "first check of 5,000 pages of 55 KB",
            measure_commit_milliseconds(store, [make_first_commit(number) for number in range(5_000)]),
        ),
        (
            "5,000 commits of state alone",
            *format_measurement(store, measure_commit_milliseconds(store, states), 100),
        ),
        ("read 5,000 sources", 1000 * measure_best_seconds(lambda: store.get_start_url_states([wide_id]))),
        ("first check of 100,000 records", measure_commit_milliseconds(store, make_listing_commits(0, 0))),
        ("all 100,000 change, with events", measure_commit_milliseconds(store, make_listing_commits(1, 1))),
        ("read them for a check", 1000 * measure_best_seconds(lambda: store.load_records(large_id, "u"))),
        ("export them", 1000 * measure_best_seconds(lambda: list(store.records.stream("large")))),
        (
            "sort them, one page",
            1000 * measure_best_seconds(lambda: store.records.list_page("large", sort="price", limit=50)),
        ),
        (
            "search them, one page",
            1000 * measure_best_seconds(lambda: store.records.search("large", "house 123")),
        ),
    ]
    print_table("Commits, ms", HEADER, rows)


def benchmark_size(store):
    """Measure the store's size after twelve Factbook snapshots, with each page monitored as text."""
    agent_id = store.register_agents(["factbook"])["factbook"]
    raw_size, last_by_url = 0, {}
    for at, snapshot in enumerate(
        sorted(path for path in get_corpus_directory("fast-factbook").iterdir() if path.is_dir())
    ):
        batch = []
        for path in sorted(snapshot.rglob("*.json")):
            url, body = f"https://factbook.example/{path.relative_to(snapshot)}", path.read_bytes()
            raw_size += len(body)
            fields = {"text": extract_visible_text(Document(body, "application/json", url))}
            run_number, previous = last_by_url.get(url, (0, None))
            if fields != previous:
                last_by_url[url] = run_number + 1, fields
                commit = Commit(
                    agent_id,
                    StartUrlState(url, run_number),
                    at=at,
                    parse_results=msgspec.json.encode([fields]),
                    upserted_records=[StoredRecord(url, fields)],
                )
                commit.events = (
                    [
                        StoredEvent(
                            "factbook", "changed", key=url, url=url, record=fields, previous=previous, at=at
                        )
                    ]
                    if run_number
                    else []
                )
                commit.versions = [PageVersion(url, "application/json", body)]
                batch.append(commit)
        store.commit(batch)
    print_table(
        "Size",
        HEADER,
        [
            (
                f"store, of {raw_size / 1e6:.0f} MB raw",
                *format_measurement(store, 100 * store.get_size() / raw_size, 7, "%"),
            )
        ],
    )


def populate_year(store):
    """Store 365 days of history: 10,000 agents and a million events, half of them from one agent."""
    rng = random.Random(1)
    names = [f"agent{number}" for number in range(10_000)]
    ids, runs = store.register_agents(names), dict.fromkeys(names, 0)
    for day in range(365):
        batch = []
        for name in [names[0], *(rng.sample(names[1:], 137) if day else names[1:])]:
            numbers = [rng.randrange(10_000) for _ in range(1_370 if name == names[0] else 10 * bool(day))]
            events = [
                StoredEvent(
                    name,
                    "changed",
                    key=str(number),
                    url="u",
                    record=make_house(number, 1),
                    previous=make_house(number),
                    at=day * DAY,
                    reported=number % 10 > 0,
                )
                for number in numbers
            ]
            source = StartUrlState("u", runs[name], record_count=10, failure_count=int(name.endswith("00")))
            page = PageVersion("u", "text/html", f"{name} {day}".encode())
            batch.append(Commit(ids[name], source, day * DAY, events=events, versions=[page]))
            runs[name] += 1
        store.commit(batch)
    store.add_runs([RunSummary(name, 365 * DAY, 0.1) for name in names])
    return names


def benchmark_history(store, directory):
    names = populate_year(store)
    events = store.events

    def make_newest_query(**filters):
        return lambda: events.list_page(newest_first=True, limit=50, **filters)

    queries = {
        "newest events": make_newest_query(),
        "of the busiest agent": make_newest_query(agents=names[:1]),
        "of a quiet agent": make_newest_query(agents=names[5:6]),
        "of 100 agents": make_newest_query(agents=names[5:105]),
        "of one record": make_newest_query(agents=names[:1], key="77"),
        "of a kind that never occurs": make_newest_query(kinds=["failing"]),
        "of that kind and the busiest agent": make_newest_query(agents=names[:1], kinds=["failing"]),
        "of the first week": make_newest_query(until=7 * DAY),
        "from the last day on": lambda: events.list_page(since=364 * DAY),
        "after a cursor": lambda: events.list_page(after=500_000),
        "unread": make_newest_query(unread=True),
        "unread counts": events.get_unread_counts,
        "summary": store.agents.get_summary,
        "status of 50 agents": lambda: store.agents.get_statuses(names[:50]),
        "status of all": store.agents.get_statuses,
        "newest versions of a page": lambda: store.versions.list_page(names[0], "u", newest_first=True),
        "undelivered": store.outbox.list_backlogs,
    }
    rows = [
        (name, *compare_to_maximum(1000 * measure_best_seconds(query), 100))
        for name, query in queries.items()
    ]
    rows.append(("mark all read", *compare_to_maximum(1000 * measure_best_seconds(events.mark_read, 1), 100)))
    rows.append(
        (
            "unread, when there are none",
            *compare_to_maximum(1000 * measure_best_seconds(make_newest_query(unread=True)), 100),
        )
    )
    print_table("Queries over 10,000 agents and a million events, ms", HEADER, rows)
    jobs = {
        "export all events": lambda: sum(1 for _ in events.stream(everything=True)),
        "verify": lambda: verify(store),
        "backup": lambda: backup(store, directory / "backup.db"),
        "prune half a year": lambda: (
            prune_history(store, dict.fromkeys(names, 182 * DAY)),
            reclaim_space(store),
        ),
    }
    rows = [(name, measure_best_seconds(job, 1), store.get_size() / 1e6) for name, job in jobs.items()]
    print_table("Whole-store jobs", ("", "seconds", "MB after"), rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["commits", "size", "history"])
    parser.add_argument("--postgres", action="store_true")
    options = parser.parse_args()
    with ExitStack() as stack:
        server = stack.enter_context(PostgresServer(durable=True)) if options.postgres else None
        for part in options.parts:
            with (
                tempfile.TemporaryDirectory() as name,
                Store(server and server.create_database(), Path(name)) as store,
            ):
                benchmarks = {
                    "commits": benchmark_commits,
                    "size": benchmark_size,
                    "history": partial(benchmark_history, directory=Path(name)),
                }
                benchmarks[part](store)


if __name__ == "__main__":
    main()
