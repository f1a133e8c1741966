"""Listing and decoding the files of a corpus snapshot."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from theseus.errors import InputError, TheseusError
from theseus.extraction.spans import TextDocument
lazy from theseus.documents import Document, extract_visible_text

MAX_PAGE_BYTES = 200 * 2**20

_CONTENT_TYPES = {
    ".htm": "text/html",
    ".html": "text/html",
    ".xhtml": "text/html",
    ".xml": "application/xml",
    ".pdf": "application/pdf",
}


class CorpusFile(NamedTuple):
    name: str
    """The path relative to the corpus directory, with forward slashes."""
    path: str
    size: int

    def read_bytes(self) -> bytes:
        try:
            with open(self.path, "rb", buffering=0) as file:  # noqa: PTH123
                return file.read()
        except OSError as error:
            raise InputError(f"cannot be read: {error.strerror}.", file=self.path) from None


def get_page_sort_key(name: str) -> list[str]:
    return name.split("/")


def iter_files(directory: Path) -> Iterator[CorpusFile]:
    """Yield the files under `directory`, ordered by `get_page_sort_key`.

    Hidden entries and symbolic links to directories are skipped. If `directory` is a file, yield only it.
    """
    if directory.is_file():
        return iter([_make_file(directory.name, str(directory), directory.stat().st_size)])
    return _walk_directory(str(directory), "")


def _walk_directory(directory: str, prefix: str) -> Iterator[CorpusFile]:
    try:
        with os.scandir(directory) as listing:
            entries = [entry for entry in listing if entry.name[0] != "."]
        for entry in sorted(entries, key=lambda entry: entry.name):
            if entry.is_dir(follow_symlinks=False):
                yield from _walk_directory(entry.path, f"{prefix}{entry.name}/")
            elif entry.is_file():
                yield _make_file(prefix + entry.name, entry.path, entry.stat().st_size)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}.", file=error.filename or directory) from None


def _make_file(name: str, path: str, size: int) -> CorpusFile:
    if not name.isascii() and name.encode(errors="replace").decode() != name:
        raise InputError("the file name is not valid UTF-8. Rename the file.", file=ascii(path))
    if size > MAX_PAGE_BYTES:
        message = f"the file has {size:,} bytes, over the limit of {MAX_PAGE_BYTES >> 20} MB. Split it."
        raise InputError(message, file=path)
    return CorpusFile(name, path, size)


def decode_page(name: str, content: bytes | TextDocument) -> TextDocument:
    """Return the visible text of an HTML, XML or PDF file, and any other file decoded as UTF-8.

    The extension of `name` selects the format. Raises `InputError` if `content` cannot be decoded.
    """
    if isinstance(content, TextDocument):
        return content
    if content_type := _CONTENT_TYPES.get(os.path.splitext(name)[1].lower()):  # noqa: PTH122
        try:
            text = extract_visible_text(Document(content, content_type))
        except TheseusError as error:
            raise InputError(str(error), file=name) from None
        return TextDocument(name, text, has_block_lines=content_type != "application/pdf")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise _make_encoding_error(name, error.object.count(b"\n", 0, error.start) + 1) from None
    # UTF-16 without a byte-order mark decodes as UTF-8, but no extractor would match in the result.
    if "\0" in text[:2]:
        raise _make_encoding_error(name, 1)
    return TextDocument(name, text)


def _make_encoding_error(name: str, line: int) -> InputError:
    message = "this file is not UTF-8 text. Convert it to UTF-8, or move it out of the directory."
    return InputError(message, file=name, line=line)
