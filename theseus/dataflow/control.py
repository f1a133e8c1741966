"""The control operators.

Loop, Queue, Fork, Null and Latest change how tokens are tagged or matched, so each has its own node class
in `control_nodes`. Their `fire` methods only select the data.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import field
from functools import cached_property
from typing import Any, Protocol

from theseus.clock import Clock
from theseus.config.durations import MAX_DURATION, parse_duration
from theseus.dataflow.declaration import operator
from theseus.dataflow.plan import Plan
from theseus.dataflow.ports import Input, Port, Resource
from theseus.dataflow.tokens import Relation, describe_token
from theseus.errors import InputError, TheseusError


@operator(inline=True, effects=False)
class Iterate[T]:
    """Emit one token per row, at the rate that its consumers accept. False, once, after the last row."""

    rows: Input[Iterable[T]]

    def fire(self, rows: Iterable[T]) -> Iterator[T]:
        if isinstance(rows, str | bytes | Mapping):
            raise TheseusError(f"expected a relation or a list, but got {describe_token(rows)}")
        yield from rows


@operator(inline=True, effects=False)
class Loop:
    """Emit `start`, then each value that arrives at `again`.

    The loop ends when `again` receives no token, null, or a value that was already emitted. It also ends
    instead of emitting more than `limit` values, and relations gathered from it are then incomplete.
    """

    start: Input[Any]
    again: Port[Any]
    limit: int = 1000

    def __post_init__(self) -> None:
        if self.limit < 1:
            raise InputError(f'"limit" must be at least 1, got {self.limit}.', key_path=("limit",))

    def fire(self, start: Any) -> Any:
        return start


@operator(inline=True, effects=False)
class Queue:
    """Gather a whole stream into one relation, in tag order. An empty stream gives an empty relation.

    A token that is a relation or a list adds its rows. With `size`, emit a stream of batches instead, each
    as soon as it has that many rows.
    """

    stream: Input[Any]
    size: int | None = None

    def __post_init__(self) -> None:
        if self.size is not None and self.size < 1:
            raise InputError(f'"size" must be at least 1, got {self.size}.', key_path=("size",))

    def fire(self, stream: Any) -> Relation[Any]:
        return Relation.from_value(stream) if isinstance(stream, list | Relation) else Relation([stream])


class ResourceProvider(Protocol):
    """The token of a Fork whose `provides` is a sequence of types."""

    def get_resource(self, resource_type: type, /) -> object:
        """Return the instance of `resource_type` for the sub-plan run of this token.

        Called on the event loop before that run starts, once for each provided type that the sub-plan
        uses. An exception becomes the error of the Fork's firing.
        """


@operator(time_limit=None)
class Fork:
    """Run a sub-plan for each token, concurrently, each run with its own end of stream.

    The token is the sub-plan's first input, and `inputs` gives the others. The result is its output, or
    a record of them if it has several; false if its one output was not produced.

    `provides` supplies resources to the sub-plan. With one type, the token itself is the resource of that
    type. With a list of types, `token.get_resource(type)` returns each resource. In both cases `inputs`
    may give all inputs.
    """

    token: Input[Any]
    plan: Plan
    inputs: Input[Mapping[str, Any]] = field(default_factory=dict)
    provides: type | Sequence[type] | None = None

    def __post_init__(self) -> None:
        if not all(isinstance(entry, type) for entry in self.provided_types):
            raise InputError(
                f'"provides" must be a type or a list of types, got {self.provides!r}.',
                key_path=("provides",),
            )

    @property
    def provided_types(self) -> tuple[Any, ...]:
        if self.provides is None:
            return ()
        return tuple(self.provides) if isinstance(self.provides, list | tuple) else (self.provides,)

    def fire(self, token: Any, inputs: Mapping[str, Any]) -> Any:
        return dict(zip(self.plan.inputs, [token], strict=False), **inputs)


@operator(inline=True, effects=False)
class Null:
    """Forward the token of whichever branch arrives first, which merges mutually exclusive branches."""

    branches: Sequence[Port[Any]] | Port[Any]

    def fire(self, branches: Any) -> Any:
        return branches


@operator(effects=False, time_limit=None)
class Wait[T]:
    """Forward `token` after every input in `until` has arrived and `delay`, such as `2s`, has elapsed."""

    token: Port[T]
    until: Input[Any] = None
    delay: str | float | None = None

    def __post_init__(self) -> None:
        self.delay_seconds  # noqa: B018  (evaluating the property validates `delay`)

    @cached_property
    def delay_seconds(self) -> float:
        if isinstance(self.delay, str):
            return parse_duration(self.delay, key_path=("delay",))
        if not 0 <= (seconds := self.delay or 0) <= MAX_DURATION:
            raise InputError(
                f'"delay" must be from 0 seconds to 100 years, got {seconds}.', key_path=("delay",)
            )
        return seconds

    async def fire(self, token: T, clock: Resource[Clock]) -> T:
        if self.delay_seconds:
            await clock.sleep(self.delay_seconds)
        return token


@operator(inline=True, effects=False)
class Latest[T]:
    """Keep a stream's most recent token as a persistent enablement, which steps in any scope can read.

    A firing reads the value that is current when it starts. No consumer fires before the first token.
    """

    stream: Port[T]

    def fire(self, stream: T) -> T:
        return stream
