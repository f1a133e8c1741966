"""Resources that a Fork's token provides, and resources that a run creates with `for_run`."""

from contextlib import asynccontextmanager

import pytest

from theseus.dataflow import Fork, Iterate, Plan, Resource, operator
from theseus.errors import InputError


class Provider:
    def __init__(self, resources):
        self.resources = resources
        self.requested_types = []

    def get_resource(self, resource_type):
        self.requested_types.append(resource_type)
        return self.resources[resource_type]


@operator(inline=True)
def read_resources(token, number: Resource[int], text: Resource[str]):
    return number, text


def build_inner_plan():
    plan = Plan()
    plan.input("token")
    plan.output("pairs", plan.step("read", read_resources(plan.step("row", Iterate([1, 2])))))
    return plan


def build_fork_plan(tokens, inner_plan, provides):
    plan = Plan()
    fork = plan.step("fork", Fork(plan.step("token", Iterate(tokens)), inner_plan, provides=provides))
    plan.output("pairs", fork)
    plan.output("errors", fork.error["cause"])
    return plan


async def test_token_provides_each_used_resource_once():
    providers = [Provider({int: 1, str: "a"}), Provider({int: 2, str: "b"})]
    result = await build_fork_plan(providers, build_inner_plan(), (int, str, bytes)).run_async()
    assert list(result["pairs"]) == [(1, "a"), (1, "a"), (2, "b"), (2, "b")]
    assert [provider.requested_types for provider in providers] == [[int, str], [int, str]]


async def test_provided_resource_overrides_that_of_the_run_in_nested_forks():
    middle_plan = Plan()
    middle_plan.output(
        "pairs", middle_plan.step("fork", Fork(middle_plan.input("token"), build_inner_plan()))
    )
    plan = build_fork_plan([Provider({int: 1})], middle_plan, [int])
    result = await plan.run_async(resources={int: 0, str: "outer"})
    assert list(result["pairs"]) == [(1, "outer"), (1, "outer")]


async def test_get_resource_exception_fails_only_that_firing():
    providers = [Provider({int: 1}), Provider({int: 2, str: "b"})]
    result = await build_fork_plan(providers, build_inner_plan(), [int, str]).run_async()
    assert list(result["pairs"]) == [(2, "b"), (2, "b")]
    assert list(result["errors"]) == ["KeyError: <class 'str'>"]


@pytest.mark.parametrize("provides", ["int", [int, "str"]])
def test_provides_rejects_values_that_are_not_types(provides):
    with pytest.raises(InputError, match='"provides" must be a type or a list of types, got'):
        Fork(None, build_inner_plan(), provides=provides)


async def test_for_run_dependency_is_shared_within_a_run_and_exits_last():
    events = []

    class Connection:
        @classmethod
        @asynccontextmanager
        async def for_run(cls):
            events.append("connect")
            yield cls()
            events.append("disconnect")

    class Session:
        @classmethod
        @asynccontextmanager
        async def for_run(cls, connection: Resource[Connection]):
            session = cls()
            session.connection = connection
            yield session
            events.append("close session")

    class Cache(Session):
        pass

    @operator(inline=True)
    def get_connections(
        token, session: Resource[Session], cache: Resource[Cache], direct: Resource[Connection]
    ):
        return [session.connection, cache.connection, direct]

    inner_plan = Plan()
    inner_plan.output("connections", inner_plan.step("get", get_connections(inner_plan.input("token"))))
    plan = build_fork_plan([1, 2], inner_plan, None)
    first, second = (await plan.run_async())["pairs"], (await plan.run_async())["pairs"]
    assert (len(first), len(set(first)), len({*first, *second})) == (6, 1, 2)
    assert events == ["connect", "close session", "close session", "disconnect"] * 2


class CyclicResource:
    @classmethod
    @asynccontextmanager
    async def for_run(cls, other: Resource[CyclicResource]):
        yield cls()


async def test_for_run_dependency_cycle_is_rejected():
    @operator(inline=True)
    def use_resource(resource: Resource[CyclicResource]):
        return resource

    plan = Plan()
    plan.step("use", use_resource())
    with pytest.raises(InputError, match=r"\(CyclicResource -> CyclicResource\)"):
        await plan.run_async()
