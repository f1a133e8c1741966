"""The executor's guarantees: token matching, concurrency, back-pressure, gaps, errors and streaming."""

import asyncio
import gc
import json
import subprocess
import sys
import threading
import weakref
from contextlib import aclosing, asynccontextmanager
from itertools import count, islice

import pytest

from theseus.clock import Clock
from theseus.dataflow import (
    Fork,
    Gap,
    Input,
    Invocation,
    Iterate,
    Latest,
    Loop,
    Null,
    Outcome,
    Plan,
    Queue,
    Relation,
    Resource,
    RunError,
    ThreadPool,
    Wait,
    operator,
    scheduler,
)
from theseus.errors import InputError
from theseus.operators import Compare, Select


@operator(inline=True)
def apply_inline(token, *, function):
    return function(token)


@operator
def apply_on_thread(token, *, function):
    return function(token)


@operator
async def apply_async(token, *, function):
    return await function(token)


@operator
async def yield_rows_async(rows):
    for row in rows:
        yield row


@operator
def yield_rows_blocking(rows):
    yield from rows


async def return_after_yield(token):
    await asyncio.sleep(0)
    return token


async def wait_forever(_):
    await asyncio.Event().wait()


def block_forever(_):
    while True:
        threading.Event().wait(0.001)


def build_row_plan(rows, source=Iterate):
    plan = Plan()
    return plan, plan.step("row", source(rows))


@pytest.fixture(autouse=True)
async def assert_no_leaked_tasks_or_threads():
    threads = set(threading.enumerate())
    yield
    assert asyncio.all_tasks() == {asyncio.current_task()}
    assert set(threading.enumerate()) <= threads


async def test_tags_pair_tokens_that_arrive_in_opposite_orders():
    async def delay_in_reverse_order(row):
        for _ in range(20 - row):
            await asyncio.sleep(0)
        return row

    plan, row = build_row_plan(range(20))
    slow = plan.step("slow", apply_async(row, function=delay_in_reverse_order))
    plan.output("pairs", plan.step("pair", apply_inline([row, slow], function=tuple)))
    assert list((await plan.run_async())["pairs"]) == [(n, n) for n in range(20)]


@pytest.mark.parametrize(
    ("options", "serial", "expected_concurrency"),
    [({}, False, 64), ({"concurrency": 3}, False, 3), ({}, True, 1)],
)
async def test_concurrent_firings_reach_the_concurrency_limit(options, serial, expected_concurrency):
    running, peaks = set(), []

    async def track_concurrency(row):
        running.add(row)
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        peaks.append(len(running))
        running.remove(row)

    plan, row = build_row_plan(range(500))
    plan.step("track", apply_async(row, function=track_concurrency), **options)
    await plan.run_async(serial=serial)
    assert max(peaks) == expected_concurrency


async def test_serial_run_processes_each_token_before_reading_the_next(monkeypatch):
    monkeypatch.setattr(scheduler, "TIME_SLICE_SECONDS", 0)
    order = []
    plan, row = build_row_plan((order.append(n) or n for n in range(3)), yield_rows_async)
    plan.step(
        "last", apply_inline(plan.step("first", apply_inline(row, function=str)), function=order.append)
    )
    await plan.run_async(serial=True)
    assert order == [0, "0", 1, "1", 2, "2"]


async def test_blocking_operators_run_concurrently():
    barrier = threading.Barrier(3)
    plan, row = build_row_plan(range(3))
    plan.output("indexes", plan.step("barrier", apply_on_thread(row, function=lambda _: barrier.wait(30))))
    assert sorted((await plan.run_async())["indexes"]) == [0, 1, 2]


async def test_loop_does_not_wait_for_its_consumers():
    last_page = asyncio.Event()

    async def wait_for_last_page(page):
        if page == 5:
            last_page.set()
        await last_page.wait()

    plan = Plan()
    page = plan.step("page", Loop(1, plan.later("next")))
    plan.step("next", apply_inline(page, function=lambda n: n + 1 if n < 5 else Outcome.FALSE))
    plan.step("detail", apply_async(page, function=wait_for_last_page), time_limit=30)
    assert (await plan.run_async()).complete


class Token:
    pass


@pytest.mark.parametrize("source", [Iterate, yield_rows_async, yield_rows_blocking])
async def test_backpressure_bounds_live_tokens(source):
    live_tokens, live_counts = weakref.WeakSet(), []

    def produce_tokens():
        for _ in range(1500):
            live_tokens.add(token := Token())
            live_counts.append(len(live_tokens))
            yield token

    plan, row = build_row_plan(produce_tokens(), source)
    slow = plan.step(
        "slow",
        apply_async(
            plan.step("quick", apply_inline(row, function=lambda token: token)), function=return_after_yield
        ),
        concurrency=1,
    )
    always_false = plan.step("never", apply_inline(slow, function=lambda _: Outcome.FALSE))
    plan.step("untaken", apply_inline(row, function=id), after=always_false)
    gc.disable()
    try:
        metrics = (await plan.run_async()).figures["steps"]
    finally:
        gc.enable()
    assert max(live_counts) < 80
    assert (metrics["slow"]["firings"], metrics["untaken"]["dropped"]) == (1500, 1500)


async def test_infinite_inline_stream_does_not_starve_other_branches():
    done = []

    async def mark_done(_):
        done.append(True)

    plan = Plan()
    plan.step("other", apply_async(None, function=mark_done))
    plan.step("row", Iterate(iter(lambda: bool(done), True)))
    await plan.run_async()
    assert done


@pytest.mark.parametrize(
    ("next_pages", "pages", "complete"),
    [
        ({1: 2, 2: 3, 3: 1}, [1, 2, 3], True),
        ({1: 2, 2: None}, [1, 2], True),
        ({1: 2, 2: 3, 3: 4}, [1, 2, 3], False),
    ],
)
async def test_loop_ends_on_repeated_value_null_or_limit(next_pages, pages, complete):
    plan = Plan()
    page = plan.step("page", Loop(1, plan.later("next")["number"], limit=3))
    plan.step("next", apply_inline(page, function=lambda n: {"number": next_pages[n]}))
    plan.output("pages", page)
    relation = (await plan.run_async())["pages"]
    assert list(relation) == pages
    assert relation.gaps == (() if complete else (Gap("stopped at its limit of 3", limit=True, step="page"),))


async def test_gaps_propagate_only_from_ancestors():
    plan, row = build_row_plan([1, 0, 2])
    inverse = plan.step("inverse", apply_inline(row, function=lambda n: {"n": 1 / n}))
    gathered = plan.step("gathered", Queue(inverse))
    as_list = plan.step("as_list", apply_inline(gathered, function=list))
    plan.output("rows", row)
    plan.output("failures", inverse.error["item"])
    plan.output("selected", plan.step("selected", Select(as_list, "n > 0")))
    result = await plan.run_async()
    assert result["rows"].complete
    assert list(result["failures"]) == [0]
    assert [str(gap) for gap in result["selected"].gaps] == [
        'step "inverse": ZeroDivisionError: division by zero'
    ]
    assert not result.complete


async def test_gaps_propagate_into_sub_plans():
    inner = Plan()
    rows = inner.step("rows", Select(inner.input("input_rows"), "n > 0"))
    inner.output("complete", rows["complete"])
    plan = Plan()
    as_list = plan.step("as_list", apply_inline(plan.input("rows"), function=list))
    plan.output("complete", plan.step("fork", Fork(as_list, inner)))
    for gaps in ([], [Gap("truncated")]):
        assert (await plan.run_async({"rows": Relation([{"n": 1}], gaps)}))["complete"] is (not gaps)


@pytest.mark.parametrize("source", [Iterate, yield_rows_async, yield_rows_blocking])
async def test_stream_records_yielded_gaps_and_exceptions(source):
    def generate_rows():
        yield from [1, Gap("there were more", limit=True), 2]
        raise OSError("gone")

    plan, row = build_row_plan(generate_rows(), source)
    plan.output("rows", row)
    plan.output("failure", row.error["cause"])
    result = await plan.run_async()
    assert list(result["rows"]) == [1, 2]
    assert [gap.cause for gap in result["rows"].gaps] == ["there were more", "OSError: gone"]
    assert result["failure"] == "OSError: gone"


async def test_queue_emits_batches_and_empty_relations():
    plan, row = build_row_plan([[1, 2, 3], [4], [], [5, 6, 7]])
    plan.output(
        "batches", plan.step("batch", apply_inline(plan.step("three", Queue(row, size=3)), function=tuple))
    )
    plan.output(
        "nothing",
        plan.step("nothing", Queue(plan.step("no", apply_inline(row, function=lambda _: Outcome.FALSE)))),
    )
    assert (await plan.run_async()).outputs == {
        "batches": Relation([(1, 2, 3), (4, 5, 6), (7,)]),
        "nothing": Relation(),
    }


async def test_latest_overwrites_a_persistent_enablement():
    changed, seen = asyncio.Event(), asyncio.Event()

    @operator
    async def emit_rates():
        yield 10
        await seen.wait()
        yield 20
        changed.set()

    @operator
    async def emit_amounts():
        yield 1
        await changed.wait()
        yield 2

    plan = Plan()
    rate = plan.step("rate", Latest(plan.step("rates", emit_rates())))
    pair = apply_inline(
        [plan.step("amount", emit_amounts()), rate], function=lambda pair: seen.set() or tuple(pair)
    )
    plan.output("pairs", plan.step("pair", pair))
    assert list((await plan.run_async())["pairs"]) == [(1, 10), (2, 20)]


async def test_wait_applies_until_and_delay(clock):
    order = []
    plan = Plan()
    first = plan.step(
        "first",
        apply_inline(
            plan.step("slow", apply_async("first", function=return_after_yield)), function=order.append
        ),
    )
    plan.step(
        "second",
        apply_inline(plan.step("held", Wait("second", until=first, delay="1m30s")), function=order.append),
    )
    await plan.run_async(resources={Clock: clock})
    assert (order, clock.sleeps) == (["first", "second"], [90])


async def test_null_passes_one_token_for_each_tag():
    plan, row = build_row_plan(range(4))
    big = plan.step("big", Compare(row, "value > 1"))
    plan.output(
        "either",
        plan.step("either", Null([plan.step("minus", apply_inline(big, function=lambda n: -n)), big.false])),
    )
    plan.output("both", plan.step("both", Null([row, big])))
    result = await plan.run_async()
    assert (list(result["either"]), list(result["both"])) == ([0, 1, -2, -3], [0, 1, 2, 3])


async def test_each_fork_has_its_own_end_of_stream_resource_and_failure():
    @operator(inline=True)
    def divide(row, by: Resource[int]):
        return row // by

    inner = Plan()
    inner.input("token")
    inner.output("all", inner.step("divide", divide(inner.step("row", Iterate(inner.input("rows"))))))
    inner.step("unrelated", apply_async(None, function=return_after_yield))
    plan, row = build_row_plan([1, 0, 2])
    fork = plan.step("fork", Fork(row, inner, {"rows": [4, 8]}, provides=int))
    plan.output("results", plan.step("tuples", apply_inline(fork, function=tuple)))
    plan.output("failed", fork.error["step"])
    result = await plan.run_async()
    assert (list(result["results"]), list(result["failed"])) == ([(4, 8), (2, 4)], ["fork/divide"])
    assert json.loads(json.dumps(result.figures))["steps"]["fork/divide"]["firings"] == 5


async def test_settings_resolve_from_tokens_and_inputs():
    plan, test = build_row_plan(["n > 1", "n > 2"])
    plan.output("selected", plan.step("selected", Select([{"n": 2}, {"n": 3}], test)))
    plan.step("fixed", Select([], plan.input("criteria")))
    assert [row["n"] for row in (await plan.run_async({"criteria": "n < 1"}))["selected"]] == [2, 3, 3]
    with pytest.raises(InputError, match='step "fixed"'):
        await plan.run_async({"criteria": "n <"})


@pytest.mark.parametrize("operator_class", [apply_inline, apply_on_thread])
@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda row: row["x"], "KeyError: 'x'"),
        (lambda _: sys.exit(3), "SystemExit: 3"),
        (lambda _: next(iter(())), "StopIteration"),
    ],
)
async def test_unhandled_exception_fails_the_run_and_cancels_other_firings(operator_class, function, cause):
    plan, row = build_row_plan([{"id": 7}])
    plan.step("hangs", apply_async(row, function=wait_forever))
    plan.step(
        "broken",
        operator_class(plan.step("later", apply_async(row, function=return_after_yield)), function=function),
    )
    with pytest.raises(RunError, match=rf'step "broken" failed on \{{id: 7\}}: .*{cause}') as raised:
        await plan.run_async()
    assert raised.value.figures["steps"]["broken"]["errors"] == 1


def build_hanging_fork():
    inner = Plan()
    inner.step("inner", apply_async(None, function=wait_forever))
    return Fork(None, inner)


@pytest.mark.parametrize(
    "hanging_operator",
    [
        apply_async(1, function=wait_forever),
        apply_on_thread(1, function=block_forever),
        yield_rows_blocking(map(block_forever, [1])),
        build_hanging_fork(),
    ],
)
async def test_time_limit_fails_a_hanging_operator(hanging_operator):
    plan = Plan()
    plan.step("stuck", hanging_operator, time_limit=0.02)
    with pytest.raises(RunError, match=r'step "stuck" failed: no result after 0.02 s'):
        await plan.run_async()


async def test_waiting_for_a_thread_does_not_count_against_the_time_limit():
    release_event = threading.Event()
    plan = Plan()
    plan.output("done", plan.step("queued", apply_on_thread(-1, function=abs), time_limit=0.5))
    async with ThreadPool(1) as threads:
        asyncio.get_running_loop().call_later(0.6, release_event.set)
        _, result = await asyncio.gather(
            threads.call(release_event.wait), plan.run_async(resources={ThreadPool: threads})
        )
    assert result["done"] == 1


def test_partly_consumed_stream_does_not_block_process_exit():
    script = """
from theseus.dataflow import Iterate, Plan
plan = Plan()
plan.output("rows", plan.step("row", Iterate(range(10**9))))
rows = plan.stream()
print(next(rows))
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60, check=True)
    assert (process.stdout.strip(), process.stderr) == (b"0", b"")


async def test_a_shared_pool_replaces_a_thread_that_was_interrupted():
    async with ThreadPool(1) as threads:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(threads.call(block_forever, None), 0.02)
        assert await threads.call(abs, -1) == 1


async def test_cancelling_a_run_lets_its_operators_clean_up():
    started, cleaned_rows = asyncio.Event(), []

    async def hang_then_clean_up(row):
        try:
            started.set()
            await wait_forever(row)
        finally:
            await asyncio.sleep(0)
            cleaned_rows.append(row)

    plan, row = build_row_plan(range(3))
    plan.step("clean_up", apply_async(row, function=hang_then_clean_up))
    run = asyncio.create_task(plan.run_async())
    await started.wait()
    run.cancel()
    with pytest.raises(asyncio.CancelledError):
        await run
    assert sorted(cleaned_rows) == [0, 1, 2]


async def test_for_run_creates_a_missing_resource():
    lifecycle = []

    class Session:
        @classmethod
        @asynccontextmanager
        async def for_run(cls, invocation: Resource[Invocation]):
            lifecycle.append(f"open for {invocation.plan.name}")
            yield cls()
            lifecycle.append("closed")

    @operator(inline=True)
    class UseSession:
        token: Input[int]

        def fire(self, *, session: Resource[Session], token: int):
            lifecycle.append(token)

    plan, row = build_row_plan([1, 2])
    plan.step("use", UseSession(row))
    await plan.run_async()
    assert lifecycle == ["open for plan", 1, 2, "closed"]


async def test_stream_applies_backpressure_and_closing_cancels_the_run():
    counter = count()
    plan, row = build_row_plan(counter)
    plan.output("rows", plan.step("later", apply_async(row, function=return_after_yield), concurrency=1))
    async with aclosing(plan.stream_async()) as rows:
        assert [await anext(rows) for _ in range(200)] == list(range(200))
        for _ in range(500):
            await asyncio.sleep(0)
    assert next(counter) < 400


async def test_synchronous_run_and_stream_work_inside_an_event_loop(caplog):
    plan = Plan()
    number = plan.step("number", Loop(0, plan.later("next"), limit=5))
    plan.output("numbers", plan.step("next", apply_on_thread(number, function=lambda n: n + 1)))
    assert list(plan.run()["numbers"]) == list(plan.stream()) == [1, 2, 3, 4, 5]
    assert 'may have missed rows: step "number": stopped at its limit of 5' in caplog.text
    assert list(islice(plan.stream(), 2)) == [1, 2]


async def test_a_stream_raises_when_its_run_fails():
    plan, row = build_row_plan([1, 0])
    plan.output("inverse", plan.step("inverse", apply_inline(row, function=lambda n: 1 / n)))
    with pytest.raises(RunError, match='step "inverse" failed on 0'):
        list(plan.stream())
    plan, row = build_row_plan([1])
    plan.output("field", row["absent"])
    with pytest.raises(RunError, match='reads "absent" of 1'):
        list(plan.stream())
