"""Encoding of values into forms that both SQLite and PostgreSQL accept."""

import json
import re
from typing import Any

import msgspec
from xxhash import xxh3_64_intdigest

from theseus.store.errors import StoreError

_SURROGATE = re.compile("[\ud800-\udfff]")

decode_json = msgspec.json.decode


def encode_json(value: Any) -> bytes:
    """Encode `value` as JSON, with NUL escaped, NaN as null and lone surrogates as U+FFFD.

    Raises StoreError if `value` has no JSON representation.
    """
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        text = _SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False, default=msgspec.to_builtins))
        return msgspec.json.encode(json.loads(text))
    except TypeError as error:
        raise StoreError(f"only JSON values can be stored: {error}") from None


def sanitize_text(text: str) -> str:
    """Replace NUL and lone surrogates, which a text column rejects, with U+FFFD."""
    return (text if text.isascii() else _SURROGATE.sub("\ufffd", text)).replace("\0", "\ufffd")


def encode_key(text: str) -> bytes:
    """Encode a record key losslessly. A sanitized key would make its record appear new at every check."""
    return text.encode("utf-8", "surrogatepass")


def decode_key(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


def compute_hash_id(agent_id: int, text: str) -> int:
    """Return a signed 64-bit hash of `text` (a URL, key or destination), seeded with `agent_id`."""
    return xxh3_64_intdigest(text.encode("utf-8", "surrogatepass"), agent_id) - (1 << 63)
