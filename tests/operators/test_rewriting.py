"""A rewritten plan produces the same outputs as the original plan, with less work."""

import random

import pytest

from theseus import Plan, RunError, operator
from theseus.documents import Field
from theseus.operators import (
    Aggregate,
    Extract,
    Fork,
    Iterate,
    Join,
    Project,
    Queue,
    Retrieve,
    Select,
    Sort,
    rewrite,
)

FIELDS = ["k", "a", "b", "c", "other_a"]


def generate_plan(rng):
    plan, ports = Plan(), []

    def add_step(step_operator):
        ports.append(plan.step(f"s{len(plan.steps)}", step_operator))
        return ports[-1]

    def generate_condition():
        predicates = [
            f"{rng.choice(FIELDS)} {rng.choice(['> 0', '< top', 'is null', '== a', '!= 1'])}"
            for _ in range(rng.randint(1, 3))
        ]
        return rng.choice([" and ", " and ", " or "]).join(predicates)

    def generate_relation(depth):
        step_kind = rng.choice(["join", "join", "select", "sort", "stream"]) if depth else "table"
        if step_kind == "table":
            table = plan.input(f"t{len(plan.inputs)}")
            return (
                add_step(Project(table, ["k", *rng.sample("abc", rng.randint(1, 2))]))
                if rng.random() < 0.8
                else table
            )
        rows = generate_relation(depth - 1)
        if step_kind == "join":
            return add_step(
                Join(rows, generate_relation(rng.randrange(depth)), "k", keep_unmatched=rng.random() < 0.3)
            )
        if step_kind == "sort":
            return add_step(Sort(rows, "k", rng.choice([None, 2])))
        return (
            add_step(Select(rows, generate_condition(), {"top": 2}))
            if step_kind == "select"
            else add_step(Queue(add_step(Iterate(rows))))
        )

    plan.output(
        "result",
        add_step(
            Select(
                generate_relation(rng.randint(1, 3)),
                generate_condition(),
                {"top": plan.input("top", default=2)},
            )
        ),
    )
    if rng.random() < 0.3:
        plan.output("side", rng.choice(ports))
    return plan


def generate_rows(rng):
    values = [None, 0, 1, 2, 3] + ["text"] * (rng.random() < 0.1)
    fields = rng.sample("abc", rng.randint(1, 3))
    return [
        {"k": rng.choice([None, 1, 2, 3])}
        | {name: rng.choice(values) for name in fields if rng.random() < 0.9}
        for _ in range(rng.choice([0, 4, 8]))
    ]


async def test_rewrite_preserves_outputs_of_random_plans():
    rewritten_count = 0
    for seed in range(500):
        plan = generate_plan(rng := random.Random(seed))
        rewritten = rewrite(plan)
        rewritten_count += rewritten is not plan
        for _ in range(4 * (rewritten is not plan)):
            inputs = {name: generate_rows(rng) for name in plan.inputs if name != "top"}
            try:
                expected = (await plan.run_async(inputs)).outputs
            except RunError:
                continue
            assert (await rewritten.run_async(inputs)).outputs == expected, f"seed {seed}"
    assert rewritten_count > 75


def test_predicates_are_pushed_to_matching_side_of_join():
    sub_plan = Plan()
    left = sub_plan.step("left", Project(sub_plan.input("rows"), ["k", "a"]))
    joined = sub_plan.step("joined", Join(left, sub_plan.step("right", Project([], ["k", "b"])), "k"))
    sub_plan.output("selected", sub_plan.step("selected", Select(joined, "a > 1 and b > 2 and a < b")))
    plan = Plan()
    plan.step("fork", Fork([], sub_plan))
    steps = rewrite(plan).steps["fork"].operator.plan.steps
    join = steps["joined"].operator
    assert [steps[side.step].operator.tests for side in (join.rows, join.to)] == [("a > 1",), ("b > 2",)]


@operator(inline=True)
def collect_rows(rows, *, into):
    into.extend(rows)


def build_house_search(site, where, *, queue_first=False, build_extra_step=None):
    """Serve six houses, and return a plan that fetches their details and filters them by `where`.

    `build_extra_step` receives the extended, detail and selected ports and returns one more operator.
    """
    site.set_response(
        "/", "".join(f'<li><a href="/house/{house_id}">{house_id}</a></li>' for house_id in range(1, 7))
    )
    for house_id in range(1, 7):
        site.set_response(f"/house/{house_id}", f"<b>{house_id % 2}</b>")
    plan = Plan()
    fields = {"url": "a::attr(href)", "price": Field("a", "int")}
    listing = plan.step("listing", Extract(plan.step("page", Retrieve(site.url("/"))), "li", fields))
    house = plan.step("house", Iterate(listing))
    detail = plan.step("detail", Retrieve(house["url"]))
    extended = plan.step("extended", Extract(detail, fields={"pool": "b"}, extend=house))
    selected = plan.step(
        "selected", Select(plan.step("all", Queue(extended)) if queue_first else extended, where)
    )
    plan.output("selected", selected)
    if build_extra_step:
        plan.output("extra", plan.step("extra", build_extra_step(extended, detail, selected)))
    return plan


def run_and_count_details(site, plan):
    """Run `plan`, and return its outputs and the number of detail pages that it requested."""
    initial_count = sum(len(site.get_requests(f"/house/{house_id}")) for house_id in range(1, 7))
    outputs = plan.run().outputs
    return outputs, sum(
        len(site.get_requests(f"/house/{house_id}")) for house_id in range(1, 7)
    ) - initial_count


@pytest.mark.parametrize("queue_first", [False, True])
def test_details_are_not_fetched_for_rows_filtered_by_listing_fields(site, queue_first):
    plan = build_house_search(site, "price < 4 and pool == '1'", queue_first=queue_first)
    (expected, original_count), (actual, optimized_count) = (
        run_and_count_details(site, plan),
        run_and_count_details(site, rewrite(plan)),
    )
    assert (actual, original_count, optimized_count) == (expected, 6, 3)
    assert [row["price"] for row in actual["selected"]] == [1, 3]


@pytest.mark.parametrize(
    ("where", "build_extra_step"),
    [
        ("price < 4 or pool == '1'", None),
        ("price < 4", lambda extended, detail, selected: collect_rows(extended, into=[])),
        ("price < 4", lambda extended, detail, selected: Extract(detail, fields={"other": "b"})),
        ("price < 4", lambda extended, detail, selected: Queue(detail.error)),
        ("price < 4", lambda extended, detail, selected: Aggregate(selected)),
    ],
    ids=["needs details", "stored", "page reused", "errors read", "empty relations aggregated"],
)
def test_plan_is_unchanged_when_pushdown_is_unsafe(site, where, build_extra_step):
    plan = build_house_search(site, where, build_extra_step=build_extra_step)
    assert rewrite(plan) is plan
