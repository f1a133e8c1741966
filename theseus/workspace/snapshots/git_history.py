"""Reads the commits of a git repository as snapshots."""

import os
import threading
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from theseus.errors import InputError
from theseus.fetch.errors import FetchError
from theseus.workspace.git import run_git, start_git
from theseus.workspace.snapshots.files import FileSnapshot, SnapshotFile, is_page_file

_REGULAR_FILE_MODES = (b"100644", b"100755")


class _Commit(NamedTuple):
    time: float
    id: str
    blob_ids: dict[str, bytes | None]
    """The blob of each file that the commit changed. None for a deleted one."""


def is_repository(directory: Path) -> bool:
    return (directory / ".git").exists() or (
        (directory / "HEAD").is_file() and (directory / "objects").is_dir()
    )


class GitHistory:
    """The first-parent history of HEAD, limited to the commits that change a page. Close it after use."""

    def __init__(self, directory: Path, page: str | None, *, is_single_file: bool = False) -> None:
        """`page` is a file to include whatever its type. With `is_single_file`, it is the only one."""
        self._commits = list(_read_commits(directory, page, is_single_file=is_single_file))
        if not self._commits:
            subject = f'"{page}"' if is_single_file else "a page"
            raise InputError(f"no commit of this repository has {subject}.", file=directory)
        self.names = {name for commit in self._commits for name in commit.blob_ids}
        self._reader = start_git(directory, "cat-file", "--batch")
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._commits)

    def __iter__(self) -> Iterator[FileSnapshot]:
        files: dict[str, SnapshotFile] = {}
        time = float("-inf")
        for commit in self._commits:
            for name, blob_id in commit.blob_ids.items():
                if blob_id is None:
                    files.pop(name, None)
                else:
                    files[name] = SnapshotFile(name, partial(self._read_blob, blob_id))
            # Commits may share a second, and a rebase or a wrong clock can put their dates out of order.
            time = max(commit.time, time + 0.001)
            yield FileSnapshot(time, commit.id[:10], dict(files))

    def close(self) -> None:
        with self._lock:
            self._reader.communicate()

    def _read_blob(self, blob_id: bytes) -> bytes:
        stdin, stdout = self._reader.stdin, self._reader.stdout
        assert stdin is not None
        assert stdout is not None
        with self._lock:
            stdin.write(blob_id + b"\n")
            stdin.flush()
            header = stdout.readline().split()
            if len(header) != 3:
                raise FetchError(f"the repository lacks the object {blob_id.decode()}. Use a full clone")
            return stdout.read(int(header[2]) + 1)[:-1]


def _read_commits(directory: Path, page: str | None, *, is_single_file: bool) -> Iterator[_Commit]:
    options = ["--first-parent", "--diff-merges=first-parent", "--root", "--raw", "-z", "--no-abbrev"]
    options += ["--no-show-signature", "--format=%at %H"]
    paths = ["--follow", "--", page] if page and is_single_file else ["--no-renames"]
    fields = iter(run_git(directory, "log", *options, *paths).split(b"\0"))
    commits: list[_Commit] = []
    for field in fields:
        if not (parts := field.split()):
            continue
        if not parts[0].startswith(b":"):
            commits.append(_Commit(float(parts[0]), parts[1].decode(), {}))
            continue
        _, mode, _, blob_id, status = parts
        name = os.fsdecode(next(fields))
        if status.startswith((b"R", b"C")):
            next(fields)
        if page and is_single_file:
            name = page  # It may have had another name at the time.
        if name == page or is_page_file(name):
            commits[-1].blob_ids[name] = blob_id if mode in _REGULAR_FILE_MODES else None
    return (commit for commit in reversed(commits) if commit.blob_ids)
