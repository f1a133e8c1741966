"""Sync the index with a directory, reading only added and changed files."""

import os
from collections.abc import Iterator
from pathlib import Path

from xxhash import xxh3_64_intdigest

from theseus.errors import TheseusError
from theseus.index.catalog import DocumentKey
from theseus.index.files.text_extraction import extract_file_text
from theseus.index.matches import DirectoryUpdate, ProgressCallback
from theseus.index.writer import IndexWriter


def update_directory(
    writer: IndexWriter, source: str, directory: Path, progress: ProgressCallback | None = None
) -> DirectoryUpdate:
    """Sync the documents of `source` with `directory`, which may also be a single file.

    Documents are named by their relative path. Unreadable files are reported in the result's `skipped`.
    """
    update = DirectoryUpdate(source)
    stored_labels = writer.get_labels(source)
    files = (
        sorted(_walk_files(os.fspath(directory), "", update))
        if directory.is_dir()
        else [(_escape_name(directory.name), str(directory))]
    )
    for processed_count, (name, path) in enumerate(files):
        if progress:
            progress(processed_count, len(files))
        try:
            stat_result = os.stat(path)  # noqa: PTH116
            label = _compute_label(stat_result)
            if stored_labels.get(name) == label:
                update.unchanged += 1
            else:
                writer.put_document(
                    DocumentKey(source, name), extract_file_text(path), stat_result.st_mtime, label
                )
                update.bytes_read += stat_result.st_size
                update.changed += name in stored_labels
                update.added += name not in stored_labels
            stored_labels.pop(name, None)
        except (TheseusError, OSError) as error:
            update.skipped[name] = _describe_error(error)
        if writer.is_checkpoint_due():
            writer.write_checkpoint()
    for name in stored_labels:
        writer.remove_document(DocumentKey(source, name))
    update.deleted = len(stored_labels)
    return update


def _walk_files(directory: str, prefix: str, update: DirectoryUpdate) -> Iterator[tuple[str, str]]:
    """Yield (name, path) for each file under `directory`, skipping hidden entries such as `.git`."""
    try:
        entries = list(os.scandir(directory))
    except OSError as error:
        update.skipped[prefix or "."] = _describe_error(error)
        return
    for entry in entries:
        if entry.name.startswith("."):
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from _walk_files(entry.path, f"{prefix}{_escape_name(entry.name)}/", update)
        elif os.path.isfile(entry) if entry.is_symlink() else entry.is_file():  # noqa: PTH113
            yield prefix + _escape_name(entry.name), entry.path


def _escape_name(name: str) -> str:
    """Return the file name `name` with undecodable bytes backslash-escaped."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def _compute_label(stat_result: os.stat_result) -> int:
    # The ctime reveals edits by tools that restore the mtime.
    return (
        xxh3_64_intdigest(
            b"%d %d %d" % (stat_result.st_size, stat_result.st_mtime_ns, stat_result.st_ctime_ns)
        )
        >> 1
    )


def _describe_error(error: Exception) -> str:
    return f"{error.strerror}." if isinstance(error, OSError) else str(error)
