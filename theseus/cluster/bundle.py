"""Transferring workspace files to workers that do not share the client's file system."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from xxhash import xxh3_128

from theseus.errors import InputError

MAX_BUNDLE_SIZE = 50_000_000


class FileBundle:
    """The contents of the files and directories in `paths`, except hidden ones and those outside `root`.

    Raises InputError if they total more than MAX_BUNDLE_SIZE bytes.
    """

    def __init__(self, root: Path, paths: Iterable[Path]) -> None:
        normalized_paths = {Path(os.path.normpath(path)) for path in paths}
        files = sorted(
            {file for path in normalized_paths if path.is_relative_to(root) for file in _walk_files(path)}
        )
        sizes = {file: file.stat().st_size for file in files}
        if sum(sizes.values()) > MAX_BUNDLE_SIZE:
            raise InputError(
                f"each task would send {sum(sizes.values()) / 10**6:.1f} MB of workspace files"
                f" to the cluster, and the limit is {MAX_BUNDLE_SIZE // 10**6} MB."
                " Move large ones out of operators/ and plans/, to a path that every worker has.",
                file=max(sizes, key=sizes.__getitem__),
            )
        self.files = {file.relative_to(root).as_posix(): file.read_bytes() for file in files}
        digest = xxh3_128()
        for name, content in self.files.items():
            digest.update(b"%a %d %b" % (name, len(content), content))
        self._digest = digest.hexdigest()

    def unpack(self, parent: Path) -> Path:
        """Write the files to a directory under `parent`, unless it exists, and return that directory."""
        root = parent / f"theseus-{self._digest}"
        if not root.exists():
            with TemporaryDirectory(dir=parent) as temporary_directory:
                staging_directory = Path(temporary_directory, "root")
                staging_directory.mkdir()
                for name, content in self.files.items():
                    (staging_directory / name).parent.mkdir(parents=True, exist_ok=True)
                    (staging_directory / name).write_bytes(content)
                # The rename fails if another thread has unpacked the same bundle first.
                with suppress(OSError):
                    staging_directory.rename(root)
        return root


def _walk_files(path: Path) -> Iterator[Path]:
    if path.name.startswith(".") or path.name == "__pycache__":
        return
    # `Path.is_file` raises for a name that is too long, and `extract` may be a query instead of a path.
    if os.path.isfile(path):  # noqa: PTH113
        yield path
    elif os.path.isdir(path):  # noqa: PTH112
        for child in path.iterdir():
            yield from _walk_files(child)
