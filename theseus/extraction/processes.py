"""Counting usable cores, and the initialization that runs inside each worker process."""

import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from importlib import import_module
lazy from multiprocessing import current_process

lazy from loky import cpu_count, process_executor

_PARENT_POLL_SECONDS = 0.5


def count_usable_cores() -> int:
    """Return the CPU count, or 0 in a daemon process (such as a Dask worker), which cannot have children."""
    return 0 if current_process().daemon else int(cpu_count())


def initialize_worker(parent_pid: int) -> None:
    # A partition allocates many acyclic rows and frees them together, so frequent collection is wasted.
    gc.set_threshold(500_000)
    # Keep an extractor's output out of the result rows on stdout.
    sys.stdout = sys.stderr
    # Ctrl-C reaches the whole process group. The parent handles it, and kills its workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()


def initialize_forked_worker(parent_pid: int) -> None:
    initialize_worker(parent_pid)
    # loky runs a full collection after the first task, which would copy every inherited memory page.
    gc.freeze()
    # loky replaces a worker whose memory grows. That would fork again, when the parent has threads and
    # the user's open connections. loky has no per-executor option for this limit.
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize


def preload_parsers() -> None:
    """Import the parsers, so that starting a worker does not count against the limits of its first call."""
    import_module("theseus.documents.wrapper")


def call_with_cpu_timer[T](function: Callable[[], T], cpu_seconds: float) -> T:
    """Return `function()`. The kernel ends this process after `cpu_seconds`, even if its parent is gone."""
    if sys.platform == "win32":
        return function()
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
    try:
        return function()
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _exit_with_parent(parent_pid: int) -> None:
    """Exit when the parent is gone: a parent that receives SIGKILL cannot stop its workers."""
    while os.getppid() == parent_pid:
        time.sleep(_PARENT_POLL_SECONDS)
    os._exit(1)
