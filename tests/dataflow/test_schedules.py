"""A run gives the same outputs as a sequential interpreter, in any order of firings."""

import asyncio
import random

import pytest

from tests.dataflow.oracle import Oracle, OracleRunError, RandomPlanBuilder, compute_checksum
from theseus.dataflow import Outcome, Queue, RunError, ThreadPool, nodes, scheduler


def summarize_outputs(plan, outputs):
    def is_gathered(port):
        step = plan.steps.get(port.step)
        return plan.validate().get_scope(port) or (step and isinstance(step.operator, Queue))

    return {
        name: (
            compute_checksum(None if value is Outcome.FALSE else value),
            is_gathered(plan.outputs[name]) and value.complete,
        )
        for name, value in outputs.items()
    }


@pytest.mark.parametrize("batch", range(4))
async def test_random_plans_match_oracle_under_random_schedules(batch, monkeypatch):
    observed_statuses = set()
    async with ThreadPool() as threads:
        for seed in range(batch * 100, batch * 100 + 100):
            rng = random.Random(seed)
            plan = RandomPlanBuilder(rng).build_plan()
            try:
                expected = summarize_outputs(plan, Oracle(plan, seed).compute_outputs())
            except OracleRunError:
                expected = "failed"
            for serial in (False, False, True):
                monkeypatch.setattr(nodes, "BACKPRESSURE_THRESHOLD", rng.choice([1, 2, 32]))
                monkeypatch.setattr(scheduler, "TIME_SLICE_SECONDS", rng.choice([0, 1]))
                resources = {random.Random: rng, ThreadPool: threads}
                try:
                    async with asyncio.timeout(60):
                        result = await plan.run_async({"seed": seed}, resources=resources, serial=serial)
                    actual = summarize_outputs(plan, result.outputs)
                    observed_statuses.add(result.complete)
                except RunError as error:
                    assert error.failure.cause == "ValueError: injected failure"
                    actual = "failed"
                    observed_statuses.add(actual)
                assert actual == expected, f"seed {seed}"
                assert asyncio.all_tasks() == {asyncio.current_task()}
    assert observed_statuses == {True, False, "failed"}
