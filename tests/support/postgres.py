"""A temporary PostgreSQL server on a loopback port. The `postgres_url` fixture is an empty database."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.dependencies import require_extra, skip_missing_dependency

PASSWORD = "planted-database-password"

_NON_DURABLE_SETTINGS = "-c fsync=off -c full_page_writes=off -c shared_buffers=32MB"


def _find_bin_directory():
    """Return the directory of the server binaries, which Debian does not put on the PATH."""
    debian_paths = sorted(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3])
    )
    initdb = debian_paths[-1] if debian_paths else shutil.which("initdb")
    if initdb is None:
        skip_missing_dependency("PostgreSQL's server is not installed")
    return Path(initdb).parent


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class PostgresServer:
    """A context manager. With `durable`, the server keeps its default fsync settings, for benchmarks."""

    def __init__(self, durable=False):
        require_extra("psycopg", "postgres")
        self._bin_directory = _find_bin_directory()
        self._settings = "" if durable else _NON_DURABLE_SETTINGS
        # The server refuses to run as root.
        self._user = "nobody" if os.name == "posix" and os.geteuid() == 0 else None
        self._counter = itertools.count(1)
        self.port = find_free_port()

    def __enter__(self):
        self._directory = Path(tempfile.mkdtemp(prefix="theseus-postgres-"))
        (self._directory / "password").write_text(PASSWORD, encoding="utf-8")
        if self._user:
            shutil.chown(self._directory, self._user)
            shutil.chown(self._directory / "password", self._user)
        options = "-D data -U theseus --pwfile=password --auth=password -E UTF8 --locale=C --no-sync"
        self._run_program("initdb", *options.split())
        self.start()
        return self

    def __exit__(self, *_):
        if (self._directory / "data" / "postmaster.pid").exists():
            self.stop("immediate")
        shutil.rmtree(self._directory)

    @property
    def pid(self):
        return int((self._directory / "data" / "postmaster.pid").read_text(encoding="utf-8").split()[0])

    def start(self):
        server_options = f"-h 127.0.0.1 -p {self.port} -c unix_socket_directories= {self._settings}"
        self._run_program("pg_ctl", "-D", "data", "-l", "log", "-o", server_options, "--wait", "start")

    def stop(self, mode="fast"):
        self._run_program("pg_ctl", "-D", "data", "-m", mode, "--wait", "stop")

    def restart(self, mode="fast"):
        self.stop(mode)
        self.start()

    def url(self, database="postgres"):
        return f"postgresql://theseus:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def create_database(self):
        name = f"test{next(self._counter)}"
        self.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def execute(self, statement, url=None):
        import psycopg

        with psycopg.connect(url or self.url(), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def _run_program(self, program, *arguments):
        command = [self._bin_directory / program, *arguments]
        process = subprocess.run(
            command, cwd=self._directory, user=self._user, capture_output=True, text=True
        )
        assert process.returncode == 0, process.stdout + process.stderr


@pytest.fixture(scope="session")
def postgres():
    """One server for all tests in this process. A test that stops it must restart it."""
    with PostgresServer() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    return postgres.create_database()
