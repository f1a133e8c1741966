"""Time the commands as processes, on one agent with 100,000 records, and the delivery of its alerts.

python -m benchmarks.commands
"""

import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness import (
    THESEUS_EXECUTABLE,
    compare_to_maximum,
    measure_best_seconds,
    print_table,
    run_process,
)
from tests.support.site import MockSite
from theseus import Workspace

RECORD_COUNT = 100_000
AGENT_TEMPLATE = """\
url: {site}/items
records: $[*]
key: id
fields: {{id: id, title: title, link: link, price: price}}
notify: [{site}/hook]
"""


def build_items(price):
    return [
        {
            "id": number,
            "title": f"Item {number}, in good order",
            "link": f"https://shop.example/{number}",
            "price": price,
        }
        for number in range(RECORD_COUNT)
    ]


def main():
    rows = []
    with tempfile.TemporaryDirectory() as root, MockSite() as site:

        def measure_command(name, *arguments, target=None):
            result = run_process(THESEUS_EXECUTABLE, *arguments, cwd=root)
            comparison = (
                compare_to_maximum(result.seconds, target, " s")
                if target
                else (f"{result.seconds:.3g} s", "", "")
            )
            rows.append((name, *comparison, f"{result.cpu_seconds:.3g} s", result.peak_mb))

        Path(root, "items.yaml").write_text(AGENT_TEMPLATE.format(site=site.origin), encoding="utf-8")
        site.set_response("/items", build_items(10))
        site.set_response("/hook")
        measure_command("run: the baseline", "run")
        site.set_response("/items", build_items(9))
        measure_command("run: all changed, all delivered", "run")
        assert sum(len(request.json["events"]) for request in site.get_requests("/hook")) == RECORD_COUNT
        measure_command("--help", "--help", target=0.3)
        for command in (
            "status",
            "records items --json",
            "records items --csv",
            "records items",
            "events --json",
            "events --csv",
            "events -n 50",
        ):
            measure_command(command, *command.split())
        with Workspace(root) as workspace:
            for method in (workspace.records, workspace.events):
                seconds = measure_best_seconds(partial(method, "items"))
                rows.append((f"Workspace.{method.__name__}", f"{seconds:.3g} s"))
    print_table(f"{RECORD_COUNT:,} records", ("theseus", "time", "target", "", "CPU", "peak MB"), rows)


if __name__ == "__main__":
    main()
