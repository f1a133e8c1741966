"""Runs the git command on a local repository."""

import os
import shutil
import subprocess
from pathlib import Path

from theseus.errors import InputError

# A partial clone would otherwise download its missing objects.
_OPTIONS = ("-c", "protocol.allow=never", "-c", "core.fsmonitor=false", "--literal-pathspecs")


def start_git(directory: Path, *arguments: str) -> subprocess.Popen[bytes]:
    """Start git in `directory`, with pipes for all three streams."""
    if (executable := shutil.which("git")) is None:
        raise InputError("this needs the git command. Install git.")
    # Inside a git hook, these variables would redirect the command to the hook's repository.
    local_names = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")
    environment = {name: value for name, value in os.environ.items() if name not in local_names}
    return subprocess.Popen(
        [executable, *_OPTIONS, "-C", directory, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=environment,
    )


def finish_git(process: subprocess.Popen[bytes], directory: Path) -> bytes:
    """Wait for `process` and return its output. Raises InputError with its message if it fails."""
    output, error_output = process.communicate()
    if process.returncode:
        message = error_output.decode(errors="replace").strip().removeprefix("fatal: ").partition("\n")[0]
        raise InputError(f"git failed: {message}", file=directory)
    return output


def run_git(directory: Path, *arguments: str) -> bytes:
    return finish_git(start_git(directory, *arguments), directory)
