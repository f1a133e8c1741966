"""Backtest, backfill and export, at the usual size and at ten times that: `python -m benchmarks.history`."""

import argparse
import random

from benchmarks.harness import THESEUS_EXECUTABLE, print_table, run_parts, run_process

AGENT = (
    "url: http://127.0.0.1:9/\nrecords: li\nkey: name\nfields: {name: b, price: {select: i, type: price}}\n"
)
SIZES = {"usual": (100, 200), "10 x snapshots": (1000, 200), "10 x records": (100, 2000)}
"""The numbers of snapshots, and of records in each."""
COMMANDS = {
    "backtest of a directory": ("backtest", "shop", "snapshots", "--json"),
    "backfill": ("backfill", "shop", "snapshots"),
    "backtest of stored versions": ("backtest", "shop", "--json"),
    "export csv": ("export", "shop", "--format", "csv"),
    "export warc": ("export", "shop", "--format", "warc"),
    "export git": ("export", "shop", "--format", "git"),
}


def write_workspace(root, snapshot_count, record_count):
    """Write an agent, and hourly snapshots in each of which one record in a hundred changes its price."""
    generator, prices = random.Random(1), [100] * record_count
    for name in ("agents", "snapshots"):
        (root / name).mkdir(parents=True)
    (root / "agents" / "shop.yaml").write_text(AGENT)
    for index in range(snapshot_count):
        for changed_index in generator.sample(range(record_count), record_count // 100):
            prices[changed_index] += 1
        rows = "".join(
            f"<li><b>Item {number}</b> <i>${price}</i></li>\n" for number, price in enumerate(prices)
        )
        (root / "snapshots" / f"{1_600_000_000 + 3600 * index}.html").write_text(
            f"<html><ul>{rows}</ul></html>"
        )


def commands(directory, _options):
    cells = {name: [] for name in COMMANDS}
    for index, (snapshot_count, record_count) in enumerate(SIZES.values()):
        root = directory / str(index)
        write_workspace(root, snapshot_count, record_count)
        for name, arguments in COMMANDS.items():
            result = run_process(THESEUS_EXECUTABLE, *arguments, cwd=root)
            if name.startswith("backtest"):
                assert len(result.output.splitlines()) == (snapshot_count - 1) * (record_count // 100)
            cells[name].append(f"{result.cpu_seconds:.1f} s, {result.peak_mb:.0f} MB")
    header = ["Command", *(f"{name} ({size[0]:,} x {size[1]:,})" for name, size in SIZES.items())]
    print_table("CPU time and peak memory", header, [[name, *row] for name, row in cells.items()])


if __name__ == "__main__":
    run_parts(argparse.ArgumentParser(description=__doc__), [commands])
