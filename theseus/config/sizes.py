"""Parsing of byte counts such as "200MB"."""

import re

from theseus.errors import InputError

_SIZE_PATTERN = re.compile(r"(\d+(?:\.\d+)?) ?([kmg]?)b", re.IGNORECASE)


def parse_size(size: str | int, key: str) -> int:
    """Return the bytes in `size`, the value of the setting `key`. Raises InputError if it is malformed."""
    if isinstance(size, int):
        return size
    if not (match := _SIZE_PATTERN.fullmatch(size.strip())):
        raise InputError(f'"{size}" is not a size. Write it like 500KB or 200MB.', key_path=(key,))
    return int(float(match[1]) * 1000 ** " kmg".index(match[2].lower() or " "))
