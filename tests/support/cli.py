"""Run the `theseus` command inside the test's process."""

import contextlib
import io
import json
from dataclasses import dataclass

from theseus.cli import main


@dataclass
class CliResult:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return [json.loads(line) for line in self.out.splitlines()]


def run_cli(*arguments, cwd="."):
    """Run `theseus` with `arguments` in `cwd`. From an async test, call it through `asyncio.to_thread`."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", newline="", write_through=True) for _ in range(2))
    status = 0
    with contextlib.chdir(cwd), contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as system_exit:
            status = system_exit.code
    return CliResult(status, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())
