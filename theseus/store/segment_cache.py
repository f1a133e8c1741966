"""The segment cache of `theseus extract`: encoded mentions by the hash of the extractor and the text.

All programs and runs of a workspace share it. An entry is valid even if the run that produced it fails,
so entries are committed immediately. The cache is derived data in its own SQLite file: a corrupt file
is recreated, and a corrupt entry is a miss.
"""

import sqlite3
from collections.abc import Callable, Collection, Mapping
from itertools import islice
from pathlib import Path

from xxhash import xxh32_digest

from theseus.errors import TheseusError

_CORRUPTION_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_CHECKSUM_BYTES = 4
_IN_MEMORY = Path(":memory:")


class SegmentCache:
    def __init__(self, path: Path | None) -> None:
        """If `path` is None, the cache is in memory and lasts until `close`."""
        self._path = path or _IN_MEMORY
        self._connection: sqlite3.Connection | None = None

    def get_segments(self, hashes: Collection[bytes]) -> dict[bytes, bytes]:
        """Return the encoded mentions for each of `hashes` that has a valid entry."""

        def read_entries(connection: sqlite3.Connection) -> dict[bytes, bytes]:
            segments, hash_iterator = {}, iter(hashes)
            while batch := list(islice(hash_iterator, 500)):
                placeholders = ",".join("?" * len(batch))
                query = f"SELECT hash, CAST(entry AS BLOB) FROM segments WHERE hash IN ({placeholders})"
                for digest, entry in connection.execute(query, batch):
                    if entry and entry == _encode_entry(digest, entry[_CHECKSUM_BYTES:]):
                        segments[digest] = entry[_CHECKSUM_BYTES:]
            return segments

        return self._run_with_recovery(read_entries) if hashes else {}

    def add_segments(self, segments: Mapping[bytes, bytes]) -> None:
        def write_entries(connection: sqlite3.Connection) -> None:
            with connection:
                entries = [(digest, _encode_entry(digest, mentions)) for digest, mentions in segments.items()]
                connection.executemany("REPLACE INTO segments VALUES (?, ?)", entries)

        if segments:
            self._run_with_recovery(write_entries)

    def prepare_shared_path(self) -> Path | None:
        """Create the file for other local processes to read, and return its path (None if in memory)."""
        return None if self._path == _IN_MEMORY else self._run_with_recovery(lambda _: self._path.absolute())

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _run_with_recovery[T](
        self, action: Callable[[sqlite3.Connection], T], *, can_recreate: bool = True
    ) -> T:
        """Call `action`. If the file is corrupt, delete it and retry once."""
        try:
            return action(self._connection or self._connect())
        except sqlite3.DatabaseError as error:
            if not can_recreate or error.sqlite_errorcode & 0xFF not in _CORRUPTION_CODES:
                raise TheseusError(
                    f"{self._path}: {error}. This file is only a cache, and can be deleted."
                ) from None
        self.close()
        for file in self._path.parent.glob(f"{self._path.name}*"):
            file.unlink(missing_ok=True)
        return self._run_with_recovery(action, can_recreate=False)

    def _connect(self) -> sqlite3.Connection:
        self._connection = sqlite3.connect(self._path, timeout=60)
        self._connection.executescript(
            "PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL;"
            "CREATE TABLE IF NOT EXISTS segments (hash BLOB PRIMARY KEY, entry BLOB) WITHOUT ROWID"
        )
        return self._connection


def _encode_entry(digest: bytes, mentions: bytes) -> bytes:
    return xxh32_digest(digest + mentions) + mentions
