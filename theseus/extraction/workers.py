"""The interface to local and cluster workers, and the serialization of programs for them."""

import io
import pickle
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor, Future
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol

lazy import cloudpickle

from theseus.errors import InputError
from theseus.extraction import functions
from theseus.extraction.extractors import ExtractorError
from theseus.extraction.load import load_workspace_callees
from theseus.extraction.partition import Partition
from theseus.extraction.process_pool import WorkerLease
from theseus.extraction.program import Program
from theseus.extraction.xlog.resolve import Callee
from theseus.store.segment_cache import SegmentCache


class Workers(Protocol):
    """An executor whose workers need no files of this process except the workspace's `operators/`."""

    @property
    def slots(self) -> int:
        """The number of tasks that can run concurrently."""

    def submit[T](self, function: Callable[..., T], /, *arguments: Any) -> Future[T]:
        """Schedule `function(root, *arguments)`, where `root` is the workspace's path on the worker."""


@dataclass(frozen=True)
class LocalWorkers:
    """`Workers` that run in this machine's process pool."""

    root: Path
    lease: WorkerLease

    @property
    def slots(self) -> int:
        return self.lease.worker_count

    def submit[T](self, function: Callable[..., T], /, *arguments: Any) -> Future[T]:
        return self.lease.submit_call(function, self.root, *arguments)


@contextmanager
def translate_worker_errors(program: Program) -> Iterator[None]:
    """Convert `BrokenExecutor` to an `ExtractorError` that names the extractors of `program`."""
    try:
        yield
    except BrokenExecutor:
        names = ", ".join(dict.fromkeys(f'"{unit.blackbox.name}"' for unit in program.units))
        raise ExtractorError(
            f"a worker process terminated while running {names}. It crashed or ran out of memory."
        ) from None


@lru_cache(maxsize=32)
def serialize_program(program: Program) -> bytes:
    """Pickle `program`. Built-ins and the code in `operators/` are referenced by name, not copied.

    Raises `InputError` if an extractor cannot be pickled.
    """
    names_by_id = {id(value): name for name, value in _iter_named_objects(program.workspace_callees)}

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, value: object) -> str | None:
            return names_by_id.get(id(value))

    buffer = io.BytesIO()
    try:
        Pickler(buffer).dump(Program(program.rules, program.path, program.root))
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(
            f"an extractor cannot be pickled for a worker process ({error}). "
            "Move it to operators/, or set workers to 1."
        ) from None
    return buffer.getvalue()


def run_partition(
    root: Path, serialized_program: bytes, partition: Partition, cache_path: Path | None = None
) -> Partition:
    """Run `partition` on a worker. `cache_path` is the segment cache's file, if the worker can read it."""
    with closing(SegmentCache(cache_path)) as cache:
        program = _deserialize_program(root, serialized_program)
        return partition.run(program, cache.get_segments if cache_path else None)


def call_with_program[T](root: Path, serialized_program: bytes, function: Callable[[Program], T]) -> T:
    """Return `function(program)` on a worker."""
    return function(_deserialize_program(root, serialized_program))


def preload_program(root: Path, serialized_program: bytes) -> None:
    """Load the program and its imports on a worker, ahead of the first partition."""
    _deserialize_program(root, serialized_program)


@lru_cache(maxsize=32)
def _deserialize_program(root: Path, serialized_program: bytes) -> Program:
    objects_by_name = dict(_iter_named_objects(load_workspace_callees(root)))

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, name: str) -> object:
            return objects_by_name[name]

    program: Program = Unpickler(io.BytesIO(serialized_program)).load()
    return program


def _iter_named_objects(workspace_callees: Mapping[str, Callee]) -> Iterator[tuple[str, object]]:
    # The compiler compares built-in predicates by identity, which a copy would not preserve.
    yield from functions.BUILTINS.items()
    for name, callee in workspace_callees.items():
        for attribute in ("function", "find_candidates", "signature"):
            if value := vars(callee).get(attribute):
                yield f"{name}.{attribute}", value
