"""A Dask client whose futures fail with ClusterError when the cluster is lost."""

import logging
import pickle
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import closing, contextmanager, suppress
from functools import partial
from importlib.metadata import distributions, version
from pathlib import Path
from typing import Any

from theseus.cluster.bundle import FileBundle
from theseus.errors import InputError, MissingExtraError, TheseusError

try:
    from distributed import Client, KilledWorker, get_worker
except ImportError:
    raise MissingExtraError("cluster") from None


CLUSTER_TIMEOUT = 15.0
"""Seconds to wait for the scheduler to respond, and for it to have at least one worker."""

_POLL_INTERVAL = 0.5


class ClusterError(TheseusError):
    """The cluster is unreachable or was lost. The submitted task is not the cause."""


class ClusterClient:
    """A connection to the Dask scheduler at `address`, monitored by a background thread."""

    def __init__(self, address: str) -> None:
        self.address = address
        self.connection_error: ClusterError | None = None
        self._client = _connect_client(address)
        self._executor = self._client.get_executor(pure=False)
        self._pending: set[Future[Any]] = set()
        self._closing = threading.Event()
        self._thread_counts: dict[str, int] = self._client.nthreads()
        threading.Thread(target=self._monitor_cluster, name="theseus-cluster", daemon=True).start()

    @property
    def worker_count(self) -> int:
        return len(self._thread_counts)

    @property
    def slots(self) -> int:
        return sum(self._thread_counts.values())

    def close(self) -> None:
        self._closing.set()
        self._client.close()

    def check_workers(self, function: Callable[..., str | None], *arguments: Any) -> None:
        """Call `function(*arguments)` on every worker. Raises ClusterError if it returns an error message."""
        try:
            results = self._client.run(function, *arguments, on_error="return")
        except OSError:
            raise self._make_lost_error("its scheduler disconnected") from None
        for worker, error in results.items():
            # Ignore an OSError, which means that the worker has just died.
            if error is not None and not isinstance(error, OSError):
                raise ClusterError(f"the worker at {worker} cannot be used: {error}")

    def submit[T](self, bundle: FileBundle, function: Callable[..., T], /, *arguments: Any) -> Future[T]:
        """Call `function(root, *arguments)` on a worker, with `bundle` unpacked at `root`."""
        future: Future[T] = Future()
        self._pending.add(future)
        future.add_done_callback(self._pending.discard)
        if self.connection_error or self._client.status != "running":
            self._mark_lost("its scheduler disconnected")
            return future
        with warnings.catch_warnings():
            # Dask recommends scattering a large argument, but scattered data is lost with its worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            task = self._executor.submit(_run_pickled_call, _PickledCall(bundle, function, arguments))
        task.add_done_callback(partial(self._resolve_future, future))
        future.add_done_callback(lambda _: future.cancelled() and task.cancel())
        return future

    def _resolve_future[T](self, future: Future[T], task: Future[T]) -> None:
        with suppress(InvalidStateError):
            if task.cancelled():
                if not future.cancelled():
                    self._mark_lost("its scheduler disconnected")
            elif isinstance(error := task.exception(), KilledWorker):
                future.set_exception(
                    self._make_lost_error("one task killed several workers, perhaps for lack of memory")
                )
            elif error:
                future.set_exception(error)
            else:
                future.set_result(task.result())

    def _monitor_cluster(self) -> None:
        # Dask has no timeout for tasks that wait for a worker or for an unresponsive scheduler.
        workers_seen_at = time.monotonic()
        while not self.connection_error and not self._closing.wait(_POLL_INTERVAL):
            try:
                thread_counts = self._client.sync(self._client.nthreads, callback_timeout=CLUSTER_TIMEOUT)
            except OSError, RuntimeError, AttributeError:
                return self._mark_lost("its scheduler disconnected")
            if thread_counts:
                self._thread_counts, workers_seen_at = thread_counts, time.monotonic()
            elif time.monotonic() - workers_seen_at > CLUSTER_TIMEOUT:
                return self._mark_lost("it has no workers left")
        return None

    def _mark_lost(self, cause: str) -> None:
        self.connection_error = self.connection_error or self._make_lost_error(cause)
        for future in list(self._pending):
            with suppress(InvalidStateError):
                future.set_exception(self.connection_error)

    def _make_lost_error(self, cause: str) -> ClusterError:
        return ClusterError(f"the cluster at {self.address} was lost: {cause}")


def _connect_client(address: str) -> Any:
    # Dask logs a traceback for each broken connection, which ClusterError already reports.
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = Client(address or "-", timeout=CLUSTER_TIMEOUT, set_as_default=False, name="theseus")
    except (ValueError, TypeError, AssertionError) as error:
        raise InputError(
            f'"{address}" cannot be used as a cluster ({error}). Write it like tcp://host:8786;'
            " tls:// also needs certificates in Dask's configuration."
        ) from None
    except (OSError, RuntimeError) as error:
        raise ClusterError(
            f"the cluster at {address} cannot be reached ({error.__cause__ or error})."
            ' Is "dask scheduler" running there?'
        ) from None
    try:
        client.wait_for_workers(1, timeout=CLUSTER_TIMEOUT)
    except OSError:
        client.close()
        raise ClusterError(
            f"the cluster at {address} has no workers. Start one: dask worker {address}"
        ) from None
    return client


class _PickledCall:
    """An opaque call, which Dask neither scans for futures nor logs. Its arguments may contain secrets."""

    def __init__(self, bundle: FileBundle, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self.pickled = pickle.dumps((bundle, function, arguments), pickle.HIGHEST_PROTOCOL)


def _run_pickled_call(call: _PickledCall) -> Any:
    bundle, function, arguments = pickle.loads(call.pickled)
    return function(bundle.unpack(Path(get_worker().local_directory)), *arguments)


def open_cluster(address: str) -> ClusterClient:
    """Connect to `address`. Raises ClusterError if a worker does not have this release of Theseus."""
    cluster = ClusterClient(address)
    client_version = version("theseus-monitor")

    # A nested function is pickled by value, so it also runs on a worker that cannot import Theseus.
    def check_version() -> str | None:
        worker_versions = [distribution.version for distribution in distributions(name="theseus-monitor")]
        if client_version in worker_versions:
            return None
        return f"install Theseus {client_version} there; it has {next(iter(worker_versions), 'none')}"

    try:
        cluster.check_workers(check_version)
    except BaseException:
        cluster.close()
        raise
    return cluster


class ClusterExecutor:
    """Submits tasks to `cluster`, each with the same `bundle` of workspace files."""

    def __init__(self, cluster: ClusterClient, bundle: FileBundle) -> None:
        self._cluster = cluster
        self._bundle = bundle

    @property
    def slots(self) -> int:
        return self._cluster.slots

    def submit[T](self, function: Callable[..., T], /, *arguments: Any) -> Future[T]:
        return self._cluster.submit(self._bundle, function, *arguments)


@contextmanager
def connect_executor(address: str, root: Path) -> Iterator[ClusterExecutor]:
    """Yield an executor at `address` for tasks that need the operators in `root` but no database."""
    bundle = FileBundle(root.absolute(), [root.absolute() / "operators"])
    with closing(open_cluster(address)) as cluster:
        yield ClusterExecutor(cluster, bundle)
