"""Reads a directory in which each file, or each subdirectory, is one snapshot."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from theseus.errors import InputError
from theseus.workspace.snapshots.files import SINGLE_PAGE, FileSnapshot, SnapshotFile, is_page_file

_DATE_IN_NAME = re.compile(
    r"(?<!\d)((?:19|20)\d\d)[-_.]?(\d\d)[-_.]?(\d\d)"
    r"(?:[T_ -]?(\d\d)[-:_.]?(\d\d)(?:[-:_.]?(\d\d))?(?:\.\d+)?([+-]\d\d:?\d\d)?)?(?!\d)"
)
_EPOCH_IN_NAME = re.compile(r"(?<!\d)(1\d{9})(?:\d{3})?(?!\d)")
_MANIFEST_NAME = "manifest.json"


class _ManifestEntry(msgspec.Struct):
    snapshot: str
    date: str


def list_directory_snapshots(directory: Path, page: str | None) -> list[FileSnapshot]:
    """Return the snapshots in `directory`, oldest first. `page` is a file to include whatever its type."""
    root = directory.resolve()
    entries = sorted((path for path in root.iterdir() if not path.name.startswith(".")), key=_get_sort_key)
    subdirectories = [path for path in entries if path.is_dir() and re.search(r"\d", path.name)]
    files = [path for path in entries if _is_readable_file(path, root) and is_page_file(path.name)]
    files = [path for path in files if path.name != _MANIFEST_NAME]
    if subdirectories and len(subdirectories) >= len(files):
        contents = {path: _list_files(path, root, page) for path in subdirectories}
    else:
        # Beside numbered or dated files, any other is a note or an index.
        files = [path for path in files if re.search(r"\d", path.stem)] or files
        contents = {path: {SINGLE_PAGE: SnapshotFile(path.name, path.read_bytes)} for path in files}
    contents = {path: files for path, files in contents.items() if files}
    if not contents:
        raise InputError(
            "there is no snapshot here. Save each as a file, or as a numbered or dated directory.",
            file=directory,
        )
    times = _find_times(list(contents), _read_manifest(root))
    snapshots = [
        FileSnapshot(time, path.name, contents[path]) for time, path in zip(times, contents, strict=True)
    ]
    return sorted(snapshots, key=lambda snapshot: snapshot.time)


def _list_files(directory: Path, root: Path, page: str | None) -> dict[str, SnapshotFile]:
    paths = {path.relative_to(directory).as_posix(): path for path in directory.rglob("*")}
    return {
        name: SnapshotFile(name, path.read_bytes)
        for name, path in paths.items()
        if (name == page or is_page_file(name)) and _is_readable_file(path, root)
    }


def _is_readable_file(path: Path, root: Path) -> bool:
    """A symbolic link may not lead out of the source."""
    return path.is_file() and path.resolve().is_relative_to(root)


def _get_sort_key(path: Path) -> list[tuple[str, int]]:
    """Order the numbers in a name by value, so that 9 precedes 10."""
    return [(text, int(digits or -1)) for text, digits in re.findall(r"([^0-9]*)([0-9]*)", path.name)]


def _find_times(paths: list[Path], manifest: dict[str, float]) -> list[float]:
    times = [manifest.get(path.name) or manifest.get(path.stem) or _parse_time(path.name) for path in paths]
    if None not in times:
        return [time for time in times if time is not None]
    # Copying resets modification times, so the names give the order, and no time may follow its successor.
    modified_times = [_get_modified_time(path) for path in paths]
    for index in reversed(range(len(paths) - 1)):
        modified_times[index] = min(modified_times[index], modified_times[index + 1] - 1)
    return modified_times


def _get_modified_time(path: Path) -> float:
    files = [file for file in path.rglob("*") if file.is_file()] if path.is_dir() else [path]
    return max(file.stat().st_mtime for file in files)


def _parse_time(name: str) -> float | None:
    """Return the time in a file name. Without an offset it is UTC."""
    for match in _DATE_IN_NAME.finditer(name):
        year, month, day, hour, minute, second = (group or "00" for group in match.groups()[:6])
        with suppress(ValueError):
            return _parse_iso_time(f"{year}-{month}-{day}T{hour}:{minute}:{second}{match[7] or ''}")
    return float(epoch[1]) if (epoch := _EPOCH_IN_NAME.search(name)) else None


def _parse_iso_time(text: str) -> float:
    time = datetime.fromisoformat(text)
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def _read_manifest(root: Path) -> dict[str, float]:
    """Return the times that a JSON file lists as objects with "snapshot" and "date", by snapshot name."""
    for path in sorted(root.glob("*.json")):
        if re.search(r"\d", path.stem) or not _is_readable_file(path, root):
            continue
        try:
            data = msgspec.json.decode(path.read_bytes())
        except msgspec.DecodeError:
            continue
        for value in data.values() if isinstance(data, dict) else [data]:
            with suppress(ValueError, msgspec.ValidationError):
                if entries := msgspec.convert(value, list[_ManifestEntry]):
                    return {entry.snapshot: _parse_iso_time(entry.date) for entry in entries}
    return {}
