"""A Dask scheduler and workers, run as subprocesses that listen on loopback only."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.dependencies import require_extra
from tests.support.postgres import find_free_port

_LOOPBACK_ONLY = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class DaskCluster:
    """A context manager. With `tls`, `env` must hold Dask's certificate settings."""

    def __init__(self, workers=2, env=None, tls=False):
        require_extra("distributed", "cluster")
        self._worker_count, self._env = workers, {**os.environ, **(env or {})}
        self._protocol, self._port = "tls" if tls else "tcp", find_free_port()
        self.address = f"{self._protocol}://127.0.0.1:{self._port}"
        self.scheduler, self.workers = None, []

    def __enter__(self):
        self._directory = tempfile.TemporaryDirectory(prefix="theseus-dask-")
        self._log_path = Path(self._directory.name, "log")
        try:
            self.ensure_running()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.kill_processes(self.scheduler, *self.workers)
        self._directory.cleanup()

    @property
    def log(self):
        return self._log_path.read_text(encoding="utf-8")

    def ensure_running(self):
        """Start any scheduler or worker that is not running, and wait until all workers have connected."""
        from distributed import Client

        if self.scheduler is None or self.scheduler.poll() is not None:
            self.kill_processes(*self.workers)
            self.scheduler = self._start_process("scheduler", "--port", str(self._port))
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        while len(self.workers) < self._worker_count:
            options = ["--no-nanny", "--nthreads", "1", "--local-directory", self._directory.name]
            self.workers.append(self._start_process("worker", self.address, *options))
        with Client(self.address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(self._worker_count, timeout=60)

    @staticmethod
    def kill_processes(*processes):
        for process in filter(None, processes):
            process.kill()
            process.wait()

    def _start_process(self, *arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--protocol", self._protocol, *_LOOPBACK_ONLY]
        with self._log_path.open("ab") as log:
            return subprocess.Popen(command, cwd=self._directory.name, env=self._env, stdout=log, stderr=log)
