"""Running partitions in this process or on workers, with a bounded queue and results in submission order."""

from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from theseus.errors import InputError
from theseus.extraction.partition import Partition
from theseus.extraction.process_pool import WorkerLease, is_worth_using_processes
from theseus.extraction.processes import count_usable_cores
from theseus.extraction.program import Program
from theseus.extraction.workers import (
    LocalWorkers,
    Workers,
    preload_program,
    run_partition,
    serialize_program,
    translate_worker_errors,
)
from theseus.store.segment_cache import SegmentCache

_MAX_QUEUED_PER_WORKER = 3


@dataclass(eq=False)
class _QueueEntry[T]:
    label: T
    partition: Partition
    future: Future[Partition] | None = None
    """Set while the partition is on a worker."""


class PartitionDispatcher[T](ExitStack):
    """Runs partitions, each with a label of type `T`. On exit it stops unfinished work and frees its workers.

    `workers` is a cluster, a number of local processes, or None to start them once that saves time.
    """

    def __init__(self, program: Program, cache: SegmentCache, workers: Workers | int | None) -> None:
        super().__init__()
        self._program = program
        self._cache = cache
        self._queue: deque[_QueueEntry[T]] = deque()
        self._budget_used: Mapping[str, int] = {}
        self._workers: Workers | None = None
        self._startup: tuple[Workers, Future[None]] | None = None
        execution_modes = {extractor.execution_mode for extractor in program.extractors}
        self._can_start_workers = workers is None and execution_modes <= {"anywhere"}
        # Remote extractors stay in this process: they share one budget, and are I/O-bound.
        if "remotely" not in execution_modes and workers is not None and workers != 1:
            self._workers = self._lease_workers(workers) if isinstance(workers, int) else workers
        self.callback(self._cancel_remote_tasks)

    def start_workers_if_worthwhile(self, remaining_seconds: float) -> None:
        """Start local workers if enough work remains. Partitions run in this process until they are ready."""
        if self._can_start_workers and is_worth_using_processes(remaining_seconds):
            self._can_start_workers = False
            # The caller did not request workers, so an extractor that cannot be pickled is not an error.
            with suppress(InputError):
                if (core_count := count_usable_cores()) > 1:
                    serialized_program = serialize_program(self._program)
                    local_workers = self._lease_workers(core_count)
                    self._startup = local_workers, local_workers.submit(preload_program, serialized_program)
        if self._startup and self._startup[1].done():
            (workers, preload), self._startup = self._startup, None
            self._workers = None if preload.exception() else workers

    def submit_partition(self, label: T, partition: Partition) -> None:
        entry = _QueueEntry(label, partition)
        self._queue.append(entry)
        if self._workers and partition.pages:
            self._send_to_worker(entry)
        elif partition.pages:
            partition.budget_used = self._budget_used
            try:
                partition.run(self._program, self._cache.get_segments)
            except KeyboardInterrupt:
                self._cache.add_segments(partition.new_segments)
                raise
            self._handle_result(entry, partition)
            self._budget_used = partition.budget_used

    def iter_finished(self, *, wait_for_all: bool = False) -> Iterator[tuple[T, Partition]]:
        """Yield the finished partitions in submission order, blocking while the queue is over its limit."""
        max_queued = 0 if wait_for_all or not self._workers else _MAX_QUEUED_PER_WORKER * self._workers.slots
        while self._queue:
            if self._queue[0].future is None:
                entry = self._queue.popleft()
                yield entry.label, entry.partition
            elif not self._collect_results(block=len(self._queue) > max_queued):
                return

    def _lease_workers(self, worker_count: int) -> LocalWorkers:
        return LocalWorkers(self._program.root, self.enter_context(WorkerLease(worker_count)))

    def _cancel_remote_tasks(self) -> None:
        # Local tasks end with their lease.
        if not isinstance(self._workers, LocalWorkers):
            for entry in self._queue:
                if entry.future:
                    entry.future.cancel()

    def _collect_results(self, *, block: bool) -> bool:
        """Handle the futures that are done, and return whether there were any."""
        entries_by_future = {entry.future: entry for entry in self._queue if entry.future}
        done, _ = wait(entries_by_future, None if block else 0, FIRST_COMPLETED)
        for future in done:
            with translate_worker_errors(self._program):
                self._handle_result(entries_by_future[future], future.result())
        return bool(done)

    def _handle_result(self, entry: _QueueEntry[T], partition: Partition) -> None:
        entry.partition, entry.future = partition, None
        self._cache.add_segments(partition.new_segments)
        if partition.error:
            raise partition.error
        if partition.missing_hashes:
            partition.supply_segments(self._cache.get_segments(partition.missing_hashes))
            self._send_to_worker(entry)

    def _send_to_worker(self, entry: _QueueEntry[T]) -> None:
        assert self._workers
        reads_cache = entry.partition.plan.cached_units and isinstance(self._workers, LocalWorkers)
        cache_path = self._cache.prepare_shared_path() if reads_cache else None
        with translate_worker_errors(self._program):
            serialized_program = serialize_program(self._program)
            entry.future = self._workers.submit(
                run_partition, serialized_program, entry.partition, cache_path
            )
