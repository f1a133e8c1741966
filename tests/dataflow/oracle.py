"""A random plan generator, and a sequential interpreter that shares no code with the executor."""

import asyncio
import random
import zlib
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from theseus.dataflow import (
    Failure,
    Fork,
    Iterate,
    Loop,
    Null,
    Otherwise,
    Outcome,
    Plan,
    Port,
    Queue,
    Relation,
    Resource,
    operator,
)


def compute_checksum(value):
    """Reduce a token to an integer that depends on its content and the order of its rows."""
    if isinstance(value, Failure):
        return 7
    return (
        zlib.crc32(repr([compute_checksum(row) for row in value]).encode())
        if isinstance(value, list | Relation)
        else value or 0
    )


def compute_result(behavior, salt, values):
    checksum = zlib.crc32(repr((salt, [compute_checksum(value) for value in values])).encode())
    if behavior == "fails" and checksum % 4 == 0:
        raise ValueError("injected failure")
    if behavior == "branches" and checksum % 3 == 0:
        return Otherwise(checksum % 11)
    return [checksum % 11 + row for row in range(checksum % 5)] if behavior == "lists" else checksum % 11


async def yield_randomly(rng):
    for _ in range(rng.choice([0, 0, 1, 2, 9])):
        await asyncio.sleep(0)


@operator(inline=True)
def inline_step(values, *, behavior, salt):
    return compute_result(behavior, salt, values)


@operator
def blocking_step(values, *, behavior, salt):
    return compute_result(behavior, salt, values)


@operator
async def async_step(values, rng: Resource[random.Random], *, behavior, salt):
    await yield_randomly(rng)
    return compute_result(behavior, salt, values)


@operator
async def async_stream(rows, rng: Resource[random.Random]):
    for row in rows:
        await yield_randomly(rng)
        yield row


@operator
def blocking_stream(rows):
    yield from rows


@dataclass
class RandomPlanBuilder:
    """Generates a valid random plan, tracking scopes independently of the compiler."""

    rng: random.Random
    depth: int = 0
    plan: Plan = field(default_factory=Plan)
    scopes: dict[Port[Any], tuple[str, ...]] = field(default_factory=dict)

    def build_plan(self):
        self.scopes[self.plan.input("seed")] = ()
        actions = (
            [self.add_function] * 4 + [self.add_stream] * 2 + [self.add_loop, self.add_queue, self.add_null]
        )
        for _ in range(self.rng.randint(2, 5 if self.depth else 10)):
            self.rng.choice(actions + [self.add_fork] * (self.depth < 2))()
        for index, port in enumerate(
            self.rng.sample(list(self.scopes), 1 if self.depth else min(5, len(self.scopes)))
        ):
            self.plan.output(f"out{index}", port)
        return self.plan

    def add_step(self, configured_operator, scope, **options):
        port = self.plan.step(
            f"s{len(self.plan.steps)}",
            configured_operator,
            concurrency=self.rng.choice([None, 1, 3]),
            **options,
        )
        self.scopes[port] = scope
        return port

    def choose_port(self):
        shallow_ports = [port for port, scope in self.scopes.items() if len(scope) < 3]
        return self.rng.choice(shallow_ports[-4:] if self.rng.random() < 0.6 else shallow_ports)

    def choose_enclosing_ports(self, scope):
        """Return up to two random ports from `scope` or the scopes that enclose it."""
        enclosing_ports = [port for port, other in self.scopes.items() if scope[: len(other)] == other]
        return self.rng.choices(enclosing_ports, k=self.rng.randint(0, 2))

    def add_function(self, port=None, behavior=None):
        port = port or self.choose_port()
        scope = self.scopes[port]
        behavior = behavior or self.rng.choice(["plain", "branches", "fails", "fails"])
        operator_class = self.rng.choice(
            [inline_step, inline_step, async_step, async_step, async_step, blocking_step]
        )
        configured_operator = operator_class(
            [port, *self.choose_enclosing_ports(scope)], behavior=behavior, salt=self.rng.randrange(99)
        )
        result = self.add_step(configured_operator, scope, after=self.choose_enclosing_ports(scope)[:1])
        if behavior == "branches":
            self.scopes[result.false] = scope
        if behavior == "fails" and self.rng.random() < 0.6:
            self.add_error_handler(result, scope)
        return result

    def add_error_handler(self, port, scope):
        self.add_step(inline_step([port.error], behavior="plain", salt=0), scope)

    def add_stream(self):
        rows = self.add_function(behavior="lists")
        operator_class = self.rng.choice([Iterate, Iterate, async_stream, async_stream, blocking_stream])
        port = self.add_step(operator_class(rows), ())
        self.scopes[port], self.scopes[port.false] = (*self.scopes[rows], port.step), self.scopes[rows]

    def add_loop(self):
        start, count = self.add_function(behavior="plain"), len(self.plan.steps)
        again = self.plan.later(f"s{count + 1}")
        port = self.add_step(Loop(start, again, self.rng.randint(1, 6)), (*self.scopes[start], f"s{count}"))
        self.add_function(port)

    def add_queue(self):
        self.add_step(Queue(self.rng.choice(list(self.scopes))), ())

    def add_null(self):
        branch = self.add_function(behavior="branches")
        left = self.add_step(async_step([branch], behavior="plain", salt=1), self.scopes[branch])
        self.add_step(Null([left, branch.false]), self.scopes[branch])

    def add_fork(self):
        token = self.choose_port()
        port = self.add_step(
            Fork(token, RandomPlanBuilder(self.rng, self.depth + 1).build_plan()), self.scopes[token]
        )
        self.scopes[port.false] = self.scopes[token]
        if self.rng.random() < 0.6:
            self.add_error_handler(port, self.scopes[token])


class OracleRunError(Exception):
    pass


class Oracle:
    """Fires every enabled step until none is left, then closes the first open Queue, and repeats."""

    def __init__(self, plan, seed):
        self.plan = plan
        self.tokens = defaultdict(dict, {Port("seed"): {(): seed}})
        self.fired = set()
        self.incomplete_steps = {"seed"} if isinstance(seed, Relation) and seed.gaps else set()

    def compute_outputs(self):
        for queue in [*(step for step in self.plan.steps.values() if isinstance(step.operator, Queue)), None]:
            while any([self.fire_enabled(step) for step in self.plan.steps.values()]):  # noqa: C419 (must not short-circuit)
                pass
            if queue:
                self.tokens[Port(queue.name)][()] = self.gather_relation(queue.operator.stream)
        return {name: self.get_output(port) for name, port in self.plan.outputs.items()}

    def get_output(self, port):
        return (
            self.gather_relation(port)
            if self.plan.validate().get_scope(port)
            else self.tokens[port].get((), Outcome.FALSE)
        )

    def gather_relation(self, port):
        ordered = [token for _, token in sorted(self.tokens[port].items(), key=lambda pair: pair[0])]
        rows = [
            row for token in ordered for row in (token if isinstance(token, list | Relation) else [token])
        ]
        return Relation(rows, ["gap"] * self.is_incomplete(port))

    def is_incomplete(self, port):
        seen, pending_names = set(), [port.step]
        while pending_names:
            if (name := pending_names.pop()) not in seen:
                seen.add(name)
                pending_names += [
                    source.step for _, source in getattr(self.plan.steps.get(name), "reads", ())
                ]
        return bool(seen & self.incomplete_steps)

    def fire_enabled(self, step):
        """Fire `step` for every tag that enables it, and return whether it fired."""
        fired_count, configured_operator = len(self.fired), step.operator
        ports = [port for key, port in step.reads if key != "again"]
        for port in [] if isinstance(configured_operator, Queue) else ports:
            for tag in list(self.tokens[port]):
                tokens_by_port = {
                    source_port: self.find_tokens(source_port, tag)
                    for source_port in ([port] if isinstance(configured_operator, Null) else ports)
                }
                if all(tokens_by_port.values()) and (step.name, tag) not in self.fired:
                    self.fired.add((step.name, tag))
                    self.fire_step(
                        step, tag, {source_port: values[0] for source_port, values in tokens_by_port.items()}
                    )
        if isinstance(configured_operator, Loop):
            for tag, value in list(self.tokens[configured_operator.again].items()):
                if (step.name, tag) not in self.fired:
                    self.fired.add((step.name, tag))
                    self.emit_iteration(step, tag[:-1], tag[-1][1] + 1, value)
        return len(self.fired) > fired_count

    def find_tokens(self, port, tag):
        """Return the tokens of `port` at `tag` and its prefixes."""
        return [
            self.tokens[port][tag[:length]]
            for length in range(len(tag) + 1)
            if tag[:length] in self.tokens[port]
        ]

    def emit_iteration(self, step, outer, index, value):
        emitted = self.tokens[Port(step.name)]
        if value not in [emitted[(*outer, (step.name, earlier))] for earlier in range(index)]:
            if index < step.operator.limit:
                emitted[(*outer, (step.name, index))] = value
            else:
                self.incomplete_steps.add(step.name)

    def fire_step(self, step, tag, values):
        configured_operator, port = step.operator, Port(step.name)
        if isinstance(configured_operator, Loop):
            return self.emit_iteration(step, tag, 0, values[configured_operator.start])
        if hasattr(configured_operator, "rows"):
            self.tokens[port] |= {
                (*tag, (step.name, index)): row for index, row in enumerate(values[configured_operator.rows])
            }
            result = Outcome.FALSE
        else:
            try:
                result = self.compute_step_result(step, values)
            except (ValueError, OracleRunError) as error:
                if not any(
                    source == port.error for other in self.plan.steps.values() for _, source in other.reads
                ):
                    raise OracleRunError from error
                self.incomplete_steps.add(step.name)
                port, result = port.error, Failure(step.name, None, error)
        if isinstance(result, Otherwise | Outcome):
            port, result = (
                port.false,
                getattr(result, "value", None) if isinstance(result, Otherwise) else None,
            )
        self.tokens[port][tag] = result
        return None

    def compute_step_result(self, step, values):
        configured_operator = step.operator
        if isinstance(configured_operator, Null):
            return next(iter(values.values()))
        if isinstance(configured_operator, Fork):
            inner = Oracle(configured_operator.plan, values[configured_operator.token])
            (output,) = inner.compute_outputs().values()
            if inner.is_incomplete(configured_operator.plan.outputs["out0"]):
                self.incomplete_steps.add(step.name)
            return output
        return compute_result(
            configured_operator.behavior,
            configured_operator.salt,
            [values[port] for port in configured_operator.values],
        )
