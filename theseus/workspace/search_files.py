"""The indexed directories of a workspace. Their list is stored outside the index, to allow a rebuild."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from theseus.errors import InputError, format_suggestion
from theseus.index import DirectoryUpdate, Index
from theseus.index.matches import ProgressCallback
from theseus.index.writer import IndexWriter
lazy from theseus.index.files.directories import update_directory


class IndexedDirectories:
    """A directory's name is its path, relative to the workspace root if it is inside the workspace."""

    def __init__(self, root: Path, list_path: Path, index: Index) -> None:
        self._root, self._list_path, self._index = root.resolve(), list_path, index

    def list_names(self) -> list[str]:
        """Return the directory names from the list file, or from the index if that is missing or corrupt."""
        with suppress(FileNotFoundError):
            checksum, _, payload = self._list_path.read_bytes().partition(b"\n")
            if checksum == _compute_checksum(payload):
                return list(json.loads(payload))
        return list((self._index.get_metadata() or {}).get("folders", []))

    def prepare_index(self, progress: ProgressCallback | None) -> Index | None:
        """Return the index, rebuilding it if corrupt or unfinished; None if no directory is listed."""
        if not (names := self.list_names()):
            return None
        metadata = self._index.get_metadata()
        # Adding a directory may take minutes; the others stay searchable meanwhile.
        if metadata is None or (metadata["folders"] != names and not self._index.is_being_updated()):
            with self._index.update() as writer:
                self._sync_directories(writer, self.list_names(), [], progress)
        return self._index

    def update_directories(
        self, directories: Sequence[Path], progress: ProgressCallback | None, *, rebuild: bool
    ) -> list[DirectoryUpdate]:
        """Index `directories`, or all listed ones if it is empty. Raises `InputError` for a missing path."""
        for directory in directories:
            if not (directory.is_dir() or directory.is_file()):
                raise InputError("there is no such directory or file.", file=directory)
        if not directories and not self.list_names():
            return []
        with self._index.update() as writer:
            names = self.list_names()
            if rebuild:
                writer.clear()
            requested_names = [self._get_name(directory) for directory in directories] or names
            all_names = {*names, *requested_names}
            # Indexing a directory nested in another would report its matches twice.
            outermost = {
                name: min(
                    (other for other in all_names if self._contains_directory(other, name)),
                    key=self._get_depth,
                )
                for name in all_names
            }
            return self._sync_directories(
                writer, sorted({*outermost.values()}), [outermost[name] for name in requested_names], progress
            )

    def remove_directories(self, directories: Sequence[Path]) -> None:
        """Remove `directories` and purge their text. Raises `InputError` if one is not indexed."""
        names, removed_names = self.list_names(), [self._get_name(directory) for directory in directories]
        for name in removed_names:
            if name not in names:
                raise InputError(f'"{name}" is not an indexed directory.{format_suggestion(name, names)}')
        with self._index.update() as writer:
            writer.request_purge()
            self._sync_directories(
                writer, [name for name in self.list_names() if name not in removed_names], [], None
            )

    def _sync_directories(
        self,
        writer: IndexWriter,
        names: list[str],
        stale_names: Sequence[str],
        progress: ProgressCallback | None,
    ) -> list[DirectoryUpdate]:
        """Make the index contain exactly `names`, reading those in `stale_names` and those that it lacks."""
        temporary_path = self._list_path.with_suffix(".draft")
        payload = json.dumps(names).encode()
        temporary_path.write_bytes(b"%b\n%b" % (_compute_checksum(payload), payload))
        temporary_path.replace(self._list_path)
        writer.retain_sources(names)
        complete_names = [
            name for name in writer.metadata.get("folders", []) if name in names and name not in stale_names
        ]
        writer.metadata["folders"] = complete_names
        updates = [
            update_directory(writer, name, self._root / name, progress)
            for name in names
            if name not in complete_names
        ]
        writer.metadata["folders"] = names
        return updates

    def _get_name(self, directory: Path) -> str:
        path = directory.resolve()
        return (path.relative_to(self._root) if path.is_relative_to(self._root) else path).as_posix()

    def _get_depth(self, name: str) -> int:
        return len((self._root / name).parts)

    def _contains_directory(self, outer: str, inner: str) -> bool:
        """Return whether indexing `outer` includes `inner`, which it does not below a hidden directory."""
        outer_path, path = self._root / outer, self._root / inner
        return path.is_relative_to(outer_path) and not any(
            part[0] == "." for part in path.relative_to(outer_path).parts
        )


def _compute_checksum(data: bytes) -> bytes:
    return xxh3_64_hexdigest(data).encode()
