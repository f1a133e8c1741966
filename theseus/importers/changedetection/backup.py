"""Read the files of a backup from a zip archive or a directory, without unpacking anything to disk."""

import io
import os
import re
import stat
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

lazy import brotli

from theseus.documents.json import parse_json
from theseus.documents.limits import DocumentError
from theseus.errors import InputError

SETTINGS_FILES = ("changedetection.json", "url-watches.json")
MAX_SETTINGS_BYTES = 200_000_000
MAX_FILE_BYTES = 50_000_000
MAX_EXPANSION_RATIO = 200
"""A backup may unpack to this multiple of its size, or to MAX_SETTINGS_BYTES if that is more."""

_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError, OSError)
_RECREATE_HINT = "Create the backup again."


class BackupMember(NamedTuple):
    size: int
    open: Callable[[], IO[bytes]]


def has_parent_reference(name: str) -> bool:
    return ".." in re.split(r"[/\\]", name)


class Backup:
    """The files of a backup, by path. `size` is its size on disk, which limits how much history is read."""

    def __init__(self, path: Path, members: dict[str, BackupMember], size: int) -> None:
        self.path = path
        self._limit = self._remaining_bytes = max(MAX_SETTINGS_BYTES, size * MAX_EXPANSION_RATIO)
        self._settings_size = 0
        # A backup that was zipped again manually is in a subdirectory of the archive.
        prefixes = [prefix for name in members if (prefix := _get_backup_prefix(name)) is not None]
        if not prefixes:
            raise self.make_error(
                f"this is not a changedetection.io backup: expected {' or '.join(SETTINGS_FILES)}."
            )
        prefix = min(prefixes, key=len)
        self._members = {
            name[len(prefix) :]: member for name, member in members.items() if name.startswith(prefix)
        }

    def __contains__(self, name: str) -> bool:
        return name in self._members

    def list_directories_with(self, file: str) -> list[str]:
        split_names = (name.partition("/") for name in self._members)
        return sorted(directory for directory, _, name in split_names if name == file)

    def make_error(self, problem: str) -> InputError:
        return InputError(problem, file=self.path)

    def read(self, name: str, max_bytes: int = MAX_FILE_BYTES) -> bytes:
        """Return the content of `name`, Brotli-decompressed if it ends in .br, or b"" if it is missing.

        Raises InputError if it exceeds `max_bytes` or is corrupt.
        """
        if name not in self._members:
            return b""
        size, open_member = self._members[name]
        if size <= max_bytes:
            with open_member() as file:
                content = file.read(size)
            content = self._decompress_brotli(name, content, max_bytes) if name.endswith(".br") else content
            size = len(content)
        if size > max_bytes:
            raise self.make_error(f"{name} is larger than the limit of {max_bytes // 1_000_000} MB.")
        return content

    def read_text(self, name: str) -> str:
        return self.read(name).decode("utf-8-sig", "replace")

    def read_json(self, name: str) -> dict[str, Any]:
        if name not in self._members:
            return {}
        self._settings_size += self._members[name].size
        if self._settings_size > MAX_SETTINGS_BYTES:
            raise self.make_error(
                f"the settings are larger than the limit of {MAX_SETTINGS_BYTES // 1_000_000} MB."
            )
        try:
            value = parse_json(self.read(name, MAX_SETTINGS_BYTES).removeprefix(b"\xef\xbb\xbf"))
        except DocumentError as error:
            cause = str(error).replace("the page", "it")
            raise self.make_error(f"{name} is corrupt: {cause} {_RECREATE_HINT}") from None
        if not isinstance(value, dict):
            raise self.make_error(f"{name} is corrupt: expected a JSON object. {_RECREATE_HINT}")
        return value

    def charge_history_bytes(self, size: int) -> None:
        """Count `size` bytes against the limit, because a history index may repeat a snapshot."""
        self._remaining_bytes -= size
        if self._remaining_bytes < 0:
            raise self.make_error(_format_size_error("the history", self._limit))

    def _decompress_brotli(self, name: str, content: bytes, max_bytes: int) -> bytes:
        decompressor = brotli.Decompressor()
        try:
            decompressed: bytes = decompressor.process(content, output_buffer_limit=max_bytes + 1)
            if decompressor.is_finished() or len(decompressed) > max_bytes:
                return decompressed
        except brotli.error:
            pass
        raise self.make_error(f"{name} is corrupt: it cannot be decompressed. {_RECREATE_HINT}")


@contextmanager
def open_backup(path: Path) -> Iterator[Backup]:
    """Open the backup at `path`. Raises InputError if any archive member is corrupt, even an unused one."""
    if path.is_dir():
        members = dict(_iter_directory_members(path))
        yield Backup(path, members, sum(member.size for member in members.values()))
        return
    with _translate_zip_errors(path):
        archive = zipfile.ZipFile(path)
    with archive:
        size = path.stat().st_size
        _validate_archive(path, archive, max(MAX_SETTINGS_BYTES, size * MAX_EXPANSION_RATIO))
        members = {
            info.filename.replace("\\", "/"): BackupMember(info.file_size, partial(archive.open, info))
            for info in archive.infolist()
        }
        yield Backup(path, members, size)


def _validate_archive(path: Path, archive: zipfile.ZipFile, limit: int) -> None:
    for info in archive.infolist():
        name = info.filename
        if (
            has_parent_reference(name)
            or re.match(r"[/\\]|\w:", name)
            or stat.S_ISLNK(info.external_attr >> 16)
        ):
            raise InputError(_format_path_escape_error(name), file=path)
        if info.flag_bits & 1:
            raise InputError("the archive is encrypted. Unpack it, and import the directory.", file=path)
        # For the other methods, zipfile cannot bound what one read expands to.
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError(
                f"{name} uses the unsupported compression method {info.compress_type}. "
                "Unpack the archive, and import the directory.",
                file=path,
            )
    if sum(info.file_size for info in archive.infolist()) > limit:
        raise InputError(_format_size_error("the archive", limit), file=path)
    with _translate_zip_errors(path):
        if sum(info.compress_size for info in archive.infolist()) > path.stat().st_size:
            raise zipfile.BadZipFile("its files overlap")
        if corrupt_name := archive.testzip():
            raise zipfile.BadZipFile(f"{corrupt_name} does not match its checksum")


@contextmanager
def _translate_zip_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except _ZIP_ERRORS as error:
        raise InputError(
            f"the archive is truncated or corrupt ({error}). {_RECREATE_HINT}", file=path
        ) from None


def _iter_directory_members(root: Path) -> Iterator[tuple[str, BackupMember]]:
    """Yield the files in `root` and in its direct subdirectories. A backup has no deeper levels."""
    resolved_root = root.resolve()
    directories = [("", str(root))]
    for prefix, directory in directories:
        with os.scandir(directory) as entries:
            for entry in entries:
                name = prefix + entry.name
                if entry.is_symlink() and not Path(os.path.realpath(entry)).is_relative_to(resolved_root):
                    raise InputError(_format_path_escape_error(name), file=root)
                if entry.is_file():
                    yield name, BackupMember(entry.stat().st_size, partial(io.FileIO, entry.path))
                elif entry.is_dir() and not prefix and entry.name != "lost+found":
                    directories.append((f"{name}/", entry.path))


def _get_backup_prefix(name: str) -> str | None:
    """Return the backup's root directory if the member `name` is a settings or watch file, or else None."""
    *directories, file = name.split("/")
    if file in SETTINGS_FILES or (file == "watch.json" and directories and directories.pop()):
        return "".join(f"{directory}/" for directory in directories)
    return None


def _format_path_escape_error(name: str) -> str:
    return f'"{name}" points outside the backup directory. Nothing was imported.'


def _format_size_error(subject: str, limit: int) -> str:
    return f"{subject} unpacks to more than {limit // 1_000_000:,} MB, the limit for a backup of this size."
