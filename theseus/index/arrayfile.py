"""Files of named NumPy arrays: written atomically, checksummed, and read through a memory map."""

import json
import mmap
import os
import struct
from collections.abc import Container, Mapping
from compression import zstd
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from xxhash import xxh3_64

from theseus.errors import TheseusError
from theseus.index.arrays import Array
from theseus.index.language.tokens import TOKENIZER_VERSION

_FORMAT = f"index 1, {TOKENIZER_VERSION}"
_CHECKSUM_BYTES = 8
_READ_CHUNK_BYTES = 1 << 18
_HEADER_LENGTH = struct.Struct("<Q")


class CorruptIndexError(TheseusError):
    """An index file is missing, truncated, modified or in an unsupported format."""


def write_arrays(
    path: Path, metadata: Mapping[str, Any], arrays: Mapping[str, Array], compress: Container[str] = ()
) -> None:
    """Atomically write `arrays` to `path`, followed by a JSON header, its length and a checksum.

    The arrays named in `compress` are compressed, and decompressed each time the file is opened.
    """
    checksum, layout = xxh3_64(), {}
    temporary_path = path.with_suffix(".draft")
    with temporary_path.open("wb") as file:

        def write_bytes(data: bytes | memoryview) -> None:
            checksum.update(data)
            file.write(data)

        for name, array in arrays.items():
            encoding, data = (
                _encode_array(array) if name in compress else ("plain", np.ascontiguousarray(array).data)
            )
            layout[name] = array.dtype.str, encoding, file.tell(), data.nbytes
            write_bytes(data)
            write_bytes(bytes(-file.tell() % 8))
        header = json.dumps({"format": _FORMAT, "facts": metadata, "arrays": layout}).encode()
        write_bytes(header + _HEADER_LENGTH.pack(len(header)))
        file.write(checksum.digest())
        file.flush()
        os.fsync(file.fileno())
    temporary_path.replace(path)


def _encode_array(array: Array) -> tuple[str, memoryview]:
    """Compress `array` and return (encoding, data). Non-decreasing integers are delta-encoded ("rising")."""
    encoding = "rising" if (array[1:] >= array[:-1]).all() and array.dtype.kind != "f" else "compressed"
    if encoding == "rising":
        array = np.diff(array, prepend=array.dtype.type(0))
    # Grouping the bytes by significance improves compression.
    planes = np.ascontiguousarray(array).view(np.uint8).reshape(-1, array.itemsize).T
    return encoding, memoryview(zstd.compress(planes.tobytes(), 1))


def _decode_array(data: memoryview, dtype: str, encoding: str, start: int, size: int) -> Array:
    if encoding == "plain":
        return np.frombuffer(data[start : start + size], dtype)
    planes = np.frombuffer(zstd.decompress(data[start : start + size]), np.uint8)
    array: Array = np.stack(np.split(planes, np.dtype(dtype).itemsize), axis=1).ravel().view(dtype)
    return array.cumsum(dtype=dtype) if encoding == "rising" else array


def _compute_checksum(file: BinaryIO, size: int) -> bytes:
    """Hash the next `size` bytes of `file`. Reading the memory map instead would make it all resident."""
    checksum = xxh3_64()
    for offset in range(0, size, _READ_CHUNK_BYTES):
        checksum.update(file.read(min(_READ_CHUNK_BYTES, size - offset)))
    return checksum.digest()


def _get_file_identity(stat_result: os.stat_result) -> tuple[int, int, int]:
    """Return the inode, size and modification time, which change when a file is replaced or written."""
    return stat_result.st_ino, stat_result.st_size, stat_result.st_mtime_ns


class ArrayFile:
    """An open array file, which stays readable after its path is replaced or deleted.

    The constructor raises `CorruptIndexError` if `path` is missing, corrupt or in another format.
    """

    def __init__(self, path: Path) -> None:
        self.path, self._path_string = path, str(path)
        try:
            with path.open("rb") as file:
                self._identity = _get_file_identity(os.fstat(file.fileno()))
                data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
                checksum = _compute_checksum(file, len(data) - _CHECKSUM_BYTES)
        except FileNotFoundError, ValueError:
            raise CorruptIndexError(f"index file {path} is missing or empty. Rebuild the index.") from None
        if checksum != data[-_CHECKSUM_BYTES:]:
            raise CorruptIndexError(f"index file {path} has an invalid checksum. Rebuild the index.")
        end = len(data) - _CHECKSUM_BYTES - _HEADER_LENGTH.size
        header = json.loads(bytes(data[end - _HEADER_LENGTH.unpack_from(data, end)[0] : end]))
        if header["format"] != _FORMAT:
            raise CorruptIndexError(
                f"index file {path} has format {header['format']!r}, expected {_FORMAT!r}. Rebuild the index."
            )
        self.metadata: dict[str, Any] = header["facts"]
        self.arrays: dict[str, Array] = {
            name: _decode_array(data, *location) for name, location in header["arrays"].items()
        }

    def is_current(self) -> bool:
        """Return whether `path` still refers to the unmodified file that was opened."""
        try:
            return _get_file_identity(os.stat(self._path_string)) == self._identity  # noqa: PTH116  (twice as fast as Path.stat)
        except FileNotFoundError:
            return False
