"""Reading user-written text files."""

from pathlib import Path

from theseus.errors import InputError


def read_text(path: Path) -> str:
    """Return the UTF-8 text at `path`, without a byte-order mark and with normalized newlines.

    Raises InputError if the file is unreadable or is not UTF-8.
    """
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError("this file is not UTF-8. Save it again as UTF-8.", file=path, line=line) from None
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}.", file=path) from None
