"""The capture file of a snapshot: one frame for each page, written and read sequentially in page order.

The last frame is the trailer, and the file ends with its offset. Each frame has a checksum. The file is
derived data: pages whose frames are corrupt or missing are extracted again.
"""

import os
import struct
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

import msgspec
from msgspec import Struct
from xxhash import xxh3_64_intdigest

from theseus.extraction.corpus import get_page_sort_key
from theseus.extraction.fingerprints import FORMAT_VERSION
from theseus.extraction.reuse.statistics import CostStatistics

_FRAME_HEADER = struct.Struct("<QQ")
_TRAILER_OFFSET = struct.Struct("<Q")
_STALE_FILE_SECONDS = 24 * 3600


class CaptureRecord(Struct, array_like=True):
    name: str
    digest: bytes
    rows: bytes
    sizes: dict[str, int]
    capture: bytes


class CaptureTrailer(Struct):
    rows_key: str = ""
    statistics: CostStatistics = msgspec.field(default_factory=CostStatistics, name="history")


class CaptureReader:
    def __init__(self, file: IO[bytes] | None) -> None:
        self._file = file
        self._end = 0
        self.trailer = CaptureTrailer()
        if file and (size := file.seek(0, os.SEEK_END)) >= _TRAILER_OFFSET.size:
            file.seek(size - _TRAILER_OFFSET.size)
            (start,) = _TRAILER_OFFSET.unpack(file.read(_TRAILER_OFFSET.size))
            file.seek(min(start, size))
            if frame := self._read_frame(size):
                self.trailer, self._end = msgspec.msgpack.decode(frame, type=CaptureTrailer), start
            file.seek(0)
        self._next_record = self._read_record()

    def seek_record(self, name: str) -> CaptureRecord | None:
        """Return the record of the page `name`, if any. Successive calls must be in page order."""
        while (
            self._next_record
            and self._next_record.name != name
            and get_page_sort_key(self._next_record.name) < get_page_sort_key(name)
        ):
            self._next_record = self._read_record()
        if self._next_record is None or self._next_record.name != name:
            return None
        record, self._next_record = self._next_record, self._read_record()
        return record

    def _read_record(self) -> CaptureRecord | None:
        frame = self._read_frame(self._end)
        return msgspec.msgpack.decode(frame, type=CaptureRecord) if frame else None

    def _read_frame(self, end: int) -> bytes | None:
        if self._file is None or (available_bytes := end - self._file.tell() - _FRAME_HEADER.size) < 0:
            return None
        size, checksum = _FRAME_HEADER.unpack(self._file.read(_FRAME_HEADER.size))
        frame = self._file.read(size) if size <= available_bytes else None
        return frame if frame and xxh3_64_intdigest(frame, FORMAT_VERSION) == checksum else None


@contextmanager
def read_capture(path: Path | None) -> Iterator[CaptureReader]:
    with ExitStack() as stack:
        yield CaptureReader(stack.enter_context(path.open("rb")) if path and path.is_file() else None)


class CaptureWriter:
    def __init__(self, file: IO[bytes], path: Path) -> None:
        self._file = file
        self._path = path

    def write_frame(self, content: CaptureRecord | CaptureTrailer) -> None:
        frame = msgspec.msgpack.encode(content)
        self._file.write(_FRAME_HEADER.pack(len(frame), xxh3_64_intdigest(frame, FORMAT_VERSION)) + frame)

    def commit(self, trailer: CaptureTrailer) -> None:
        """Append `trailer`, and atomically replace the previous capture file."""
        start = self._file.tell()
        self.write_frame(trailer)
        self._file.write(_TRAILER_OFFSET.pack(start))
        self._file.close()
        Path(self._file.name).replace(self._path)


@contextmanager
def write_capture(path: Path) -> Iterator[CaptureWriter]:
    """Yield a writer for a temporary file. `path` is unchanged unless the writer commits."""
    for temporary_path in path.parent.glob("*.part"):
        # A killed run leaves its temporary file. A concurrent run may delete it first.
        with suppress(FileNotFoundError):
            if temporary_path.stat().st_mtime < time.time() - _STALE_FILE_SECONDS:
                temporary_path.unlink()
    with tempfile.NamedTemporaryFile(dir=path.parent, suffix=".part", delete=False) as file:
        try:
            yield CaptureWriter(file, path)
        finally:
            file.close()
            Path(file.name).unlink(missing_ok=True)
