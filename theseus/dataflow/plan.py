"""Plans: graphs of named steps whose edges are enablements."""

import re
from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Callable,
    Coroutine,
    Generator,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import aclosing
from dataclasses import MISSING, dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any, TypedDict, Unpack, overload

from theseus.dataflow.background_loop import BackgroundEventLoop
from theseus.dataflow.declaration import Declaration, Operator, get_declaration
from theseus.dataflow.ports import Port, iter_ports
from theseus.dataflow.tokens import Gap, Otherwise, Outcome, describe_token
from theseus.errors import InputError

# The package's only import cycle: the executor depends on Plan, and Plan's methods call the executor.
lazy from theseus.dataflow.run import CompiledPlan, Result, compile_plan, run_plan, stream_batches

type FiringResult[T] = T | Outcome | Otherwise[Any]

NAME_PATTERN = re.compile(r"[^\W\d][\w-]*")
MAX_STEPS = 1000


class StepOptions(TypedDict, total=False):
    after: Port[Any] | Sequence[Port[Any]]
    concurrency: int | None
    time_limit: float | None


class RunOptions(TypedDict, total=False):
    resources: Mapping[type, object]
    """The values of the operators' `Resource[T]` parameters, by type."""
    serial: bool
    """Run one firing at a time, the baseline against which dataflow execution is measured."""


class StreamOptions(RunOptions, total=False):
    output: str
    """The name of the output to stream. Required if the plan has several."""
    on_gap: Callable[[Gap], object]
    """Called with each gap when the run ends. By default, gaps are logged as warnings."""


@dataclass(frozen=True, slots=True)
class PlanInput:
    type: Any
    default: Any

    @property
    def required(self) -> bool:
        return self.default is MISSING


@dataclass(frozen=True, slots=True)
class Step:
    name: str
    operator: Any
    declaration: Declaration
    after: tuple[Port[Any], ...]
    concurrency: int | None
    time_limit: float | None
    reads: tuple[tuple[str, Port[Any]], ...]
    """Every enablement of the step, with the parameter that it feeds."""


class Plan:
    """A dataflow plan. It is built step by step, and becomes immutable once it is validated or run."""

    def __init__(self, name: str = "plan") -> None:
        self.name = name
        self.redact: Callable[[str], str] = str
        """Masks secrets in the plan's error messages and printed output."""
        self._inputs: dict[str, PlanInput] = {}
        self._steps: dict[str, Step] = {}
        self._outputs: dict[str, Port[Any]] = {}

    @property
    def inputs(self) -> Mapping[str, PlanInput]:
        return MappingProxyType(self._inputs)

    @property
    def steps(self) -> Mapping[str, Step]:
        return MappingProxyType(self._steps)

    @property
    def outputs(self) -> Mapping[str, Port[Any]]:
        return MappingProxyType(self._outputs)

    @overload
    def input[T](self, name: str, type: type[T], *, default: T = ...) -> Port[T]: ...
    @overload
    def input(self, name: str, *, default: Any = ...) -> Port[Any]: ...
    def input(self, name: str, type: Any = Any, *, default: Any = MISSING) -> Port[Any]:
        """Declare an input of the plan, and return its port."""
        self._validate_new_name(name, "inputs")
        self._inputs[name] = PlanInput(type, default)
        return Port(name)

    @overload
    def step[T](
        self, name: str, operator: Operator[AsyncIterator[T]], **options: Unpack[StepOptions]
    ) -> Port[T]: ...
    @overload
    def step[T](
        self, name: str, operator: Operator[Iterator[T]], **options: Unpack[StepOptions]
    ) -> Port[T]: ...
    @overload
    def step[T](
        self,
        name: str,
        operator: Operator[Coroutine[Any, Any, FiringResult[T]]],
        **options: Unpack[StepOptions],
    ) -> Port[T]: ...
    @overload
    def step[T](
        self, name: str, operator: Operator[FiringResult[T]], **options: Unpack[StepOptions]
    ) -> Port[T]: ...
    def step(self, name: str, operator: Any, **options: Unpack[StepOptions]) -> Port[Any]:
        """Add a step, and return the port of its true outcome.

        `after` adds enablements without data. `concurrency` and `time_limit` replace the operator's own.
        """
        self._validate_new_name(name, "steps")
        self._steps[name] = make_step(name, operator, **options)
        return Port(name)

    def later(self, name: str) -> Port[Any]:
        """Return the port of a step that will be added later, such as the `again` input of a Loop."""
        return Port(name)

    def output(self, name: str, port: Port[Any]) -> None:
        """Declare a result of the plan. A stream is gathered into a relation, unless the run is streamed."""
        self._require_mutable()
        if name in self._outputs:
            raise InputError(f'there are two outputs named "{name}". Rename one.', key_path=("outputs", name))
        if not isinstance(port, Port):
            raise InputError(
                f'output "{name}" must name a step, got {describe_token(port)}.', key_path=("outputs", name)
            )
        self._outputs[name] = port

    def validate(self) -> CompiledPlan:
        """Return the compiled plan. Raises InputError, with a plan file's `key_path`, if it is invalid."""
        return self._compiled_plan

    @cached_property
    def _compiled_plan(self) -> CompiledPlan:
        return compile_plan(self)

    async def run_async(
        self, inputs: Mapping[str, Any] | None = None, **options: Unpack[RunOptions]
    ) -> Result:
        """Run the plan to completion. Raises RunError if a step fails and no step reads its error port."""
        return await run_plan(self, inputs or {}, **options)

    def run(self, inputs: Mapping[str, Any] | None = None, **options: Unpack[RunOptions]) -> Result:
        """Call `run_async` on a background event loop, and block until it returns."""
        with BackgroundEventLoop() as loop:
            return loop.run_coroutine(self.run_async(inputs, **options))

    async def stream_async(
        self, inputs: Mapping[str, Any] | None = None, **options: Unpack[StreamOptions]
    ) -> AsyncGenerator[Any]:
        """Yield the rows of one output as they are produced.

        A slow consumer applies back-pressure to the run, and closing the generator cancels it.
        """
        async with aclosing(stream_batches(self, inputs or {}, **options)) as source:
            async for batch in source:
                for row in batch:
                    yield row

    def stream(
        self, inputs: Mapping[str, Any] | None = None, **options: Unpack[StreamOptions]
    ) -> Generator[Any]:
        """Iterate over `stream_async` on a background event loop."""
        with BackgroundEventLoop() as loop:
            for batch in loop.iterate_generator(stream_batches(self, inputs or {}, **options)):
                yield from batch

    def _require_mutable(self) -> None:
        if "_compiled_plan" in vars(self):
            raise InputError(f'plan "{self.name}" has been validated or run, so it cannot change.')

    def _validate_new_name(self, name: str, section: str) -> None:
        self._require_mutable()
        if not isinstance(name, str) or not NAME_PATTERN.fullmatch(name):
            message = f'"{name}" cannot be a name. Start with a letter, and use letters, digits, "_" and "-".'
        elif name in self._steps or name in self._inputs:
            message = f'there is already a step or an input named "{name}". Rename one.'
        elif len(self._steps) + len(self._inputs) >= MAX_STEPS:
            message = f"a plan has at most {MAX_STEPS:,} steps and inputs. Move some into a sub-plan."
        else:
            return
        raise InputError(message, key_path=(section, name))


def make_step(name: str, operator: Any, **options: Unpack[StepOptions]) -> Step:
    """Build a step from a configured `operator`. Raises InputError if it or an option is invalid."""
    declaration = None if isinstance(operator, type) else get_declaration(operator)
    if declaration is None:
        raise InputError(
            f'step "{name}" needs a call of an @operator, such as Iterate(rows).', key_path=("steps", name)
        )
    after_option = options.get("after", ())
    after = tuple(after_option) if isinstance(after_option, list | tuple) else (after_option,)
    concurrency = options.get("concurrency", declaration.concurrency)
    time_limit = options.get("time_limit", None if declaration.inline else declaration.time_limit)
    for option, value, is_valid, expected in (
        ("after", after_option, all(isinstance(port, Port) for port in after), "a step or a list of steps"),
        (
            "concurrency",
            concurrency,
            concurrency is None or _is_positive(concurrency, int),
            "a whole number above 0",
        ),
        (
            "time_limit",
            time_limit,
            time_limit is None or _is_positive(time_limit, int, float),
            "a number of seconds above 0",
        ),
    ):
        if not is_valid:
            raise InputError(
                f'step "{name}": "{option}" must be {expected}, got {describe_token(value)}.',
                key_path=("steps", name, option),
            )
    if declaration.inline and time_limit:
        message = f'step "{name}": {declaration.key} runs inline, so "time_limit" cannot apply. Remove it.'
        raise InputError(message, key_path=("steps", name, "time_limit"))
    reads = [(key, port) for key in declaration.parameters for port in iter_ports(getattr(operator, key))]
    reads += [("after", port) for port in after]
    return Step(
        name=name,
        operator=operator,
        declaration=declaration,
        after=after,
        concurrency=concurrency,
        time_limit=time_limit,
        reads=tuple(reads),
    )


def _is_positive(value: Any, *numeric_types: type) -> bool:
    return type(value) in numeric_types and bool(value > 0)
