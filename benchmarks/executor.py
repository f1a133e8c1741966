"""Benchmarks the executor: firing rate, Iterate's scaling, memory under back-pressure, and pipelining.

Run as `python -m benchmarks.executor`. Rates use CPU time, so other processes have little effect.
"""

import asyncio
import sys
import time

from benchmarks.harness import compare_to_maximum, compare_to_minimum, print_table, run_process
from theseus.dataflow import Fork, Iterate, Loop, Null, Outcome, Plan, Queue, operator
from theseus.dataflow.background_loop import run_loop
from theseus.operators import Aggregate, Join, Select, SetDifference, Sort


@operator(inline=True)
def add(first: int, second: int = 1) -> int:
    return first + second


@operator
async def add_async(number: int) -> int:
    return number + 1


@operator
def add_blocking(number: int) -> int:
    return number + 1


@operator
async def yield_to_loop(token):
    await asyncio.sleep(0)
    return token


@operator
async def simulate_request(token):
    await asyncio.sleep(0.01)
    return token


def build_row_plan():
    plan = Plan()
    return plan, plan.step("row", Iterate(plan.input("rows")))


def build_chain_plan(operator_class):
    plan, port = build_row_plan()
    for number in range(4):
        port = plan.step(f"step{number}", operator_class(port))
    return plan


def build_diamond_plan():
    plan, row = build_row_plan()
    left, right = plan.step("left", add(row)), plan.step("right", add(row, plan.input("step", default=2)))
    plan.output("sums", plan.step("sum", add(left, right)))
    return plan


def build_agent_plan():
    check = Plan()
    pages = check.step("pages", Queue(check.step("page", add_async(check.input("url")))))
    check.step("tell", add_async(check.step("changes", add_async(0), after=pages)))
    plan, url = build_row_plan()
    fork = plan.step("check", Fork(url, check))
    plan.step("commit", add_async(url), after=plan.step("ending", Null([fork, fork.error])))
    return plan


def measure_cpu_time(plan, inputs, repeat=3):
    """Return the minimum CPU time of `repeat` runs, and the firing count of one run."""
    times = []
    for _ in range(repeat):
        start_time = time.process_time()
        result = run_loop(plan.run_async(inputs))
        times.append(time.process_time() - start_time)
    return min(times), sum(step["firings"] for step in result.figures["steps"].values())


def measure_firing_rate(plan, row_count):
    seconds, firing_count = measure_cpu_time(plan, {"rows": range(row_count)})
    return firing_count / seconds


def measure_iterate_scaling(small_size, large_size):
    """Return the time per row for `large_size` rows divided by that for `small_size` rows."""
    plan, row = build_row_plan()
    plan.output("rows", row)
    tables = ([{"id": number} for number in range(size)] for size in (small_size, large_size))
    small_seconds, large_seconds = (
        measure_cpu_time(plan, {"rows": rows}, repeat=2)[0] / len(rows) for rows in tables
    )
    return large_seconds / small_seconds


def run_slow_consumer(row_count):
    plan, row = build_row_plan()
    plan.step("slow", yield_to_loop(row), concurrency=1)
    plan.run({"rows": (bytes(10_000) + b"x" for _ in range(row_count))})


def measure_peak_mb(row_count):
    return run_process(sys.executable, "-m", "benchmarks.executor", row_count).peak_mb


def measure_pipelining_speedup():
    """Return the speedup over a serial run for the graph of the paper's Figure 2.

    The plan fetches a chain of 20 pages with 5 detail pages each, and each request takes 10 ms.
    """

    @operator(inline=True)
    def get_next_page(page):
        return page + 1 if page < 20 else Outcome.FALSE

    plan = Plan()
    page = plan.step("page", simulate_request(plan.step("request", Loop(1, plan.later("next")))))
    plan.step("next", get_next_page(page))
    plan.step("detail", simulate_request(plan.step("house", Iterate(range(5)), after=page)))
    return plan.run(serial=True).figures["seconds"] / plan.run().figures["seconds"]


def measure_relational_operators(row_count=200_000):
    inputs = {name: [{"id": n, name: n * 7919 % 1000} for n in range(row_count)] for name in ("a", "b")}
    for name, build_operator in {
        "Select": lambda a, b: Select(a, "a < 500"),
        "Join": lambda a, b: Join(a, b, "id"),
        "SetDifference": lambda a, b: SetDifference(a, b, "id"),
        "Aggregate": lambda a, b: Aggregate(a, "a", {"total": "sum(id)"}),
        "Sort": lambda a, b: Sort(a, "a"),
    }.items():
        plan = Plan()
        plan.step("step", build_operator(plan.input("a"), plan.input("b")))
        yield f"{name}, rows a second", row_count / measure_cpu_time(plan, inputs, repeat=2)[0]


def main():
    small_peak_mb, large_peak_mb = measure_peak_mb(10_000), measure_peak_mb(300_000)
    rows = [
        (
            "Firings a second, inline chain",
            *compare_to_minimum(measure_firing_rate(build_chain_plan(add), 50_000), 100_000),
        ),
        (
            "Firings a second, matched and persistent inputs",
            *compare_to_minimum(measure_firing_rate(build_diamond_plan(), 50_000), 100_000),
        ),
        (
            "Firings a second, async chain",
            *compare_to_minimum(measure_firing_rate(build_chain_plan(add_async), 50_000), 100_000),
        ),
        (
            "Firings a second, blocking chain (threads)",
            measure_firing_rate(build_chain_plan(add_blocking), 3_000),
        ),
        (
            "Iterate: time a row at 1,000,000 over at 100,000",
            *compare_to_maximum(measure_iterate_scaling(100_000, 1_000_000), 1.5, "x"),
        ),
        ("Fast into slow: peak MB at 10,000 tokens of 10 KB", small_peak_mb),
        ("Fast into slow: peak MB at 300,000", *compare_to_maximum(large_peak_mb, round(small_peak_mb + 5))),
        (
            "Fork of a four-step plan, µs a token",
            *compare_to_maximum(measure_cpu_time(build_agent_plan(), {"rows": range(20_000)})[0] * 50, 50),
        ),
        ("Figure 2's shape: serial over dataflow", f"{measure_pipelining_speedup():.1f}x"),
        *measure_relational_operators(),
    ]
    print_table("Executor", ("Measure", "Figure", "Target", ""), rows)


if __name__ == "__main__":
    run_slow_consumer(int(sys.argv[1])) if sys.argv[1:] else main()
