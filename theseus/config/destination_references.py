"""The form in which the store names a destination, so that it never holds a literal credential.

A *destination key* is an entry of `notify` or an Action's request as written: a URL, or its settings as JSON.
Any part of a URL after the host may be a token, so a key is stored verbatim only if all such parts are
`${NAME}` variables. Any other key is stored as a reference, which the agent's file resolves at delivery.
"""

import re
import zlib
from functools import lru_cache
from hashlib import sha256
from typing import Any

from msgspec import Struct, json

_REFERENCE_PREFIX = '{"type":"reference"'
_VARIABLE = r"\$\{\w+\}"
_ORIGIN = re.compile(r"(?P<scheme>[\w+.-]+)://(?:[^/?#]*@)?(?P<host>[^/?#]*)")
# In most other Apprise URLs, the host position holds a token.
_SCHEMES_WITH_HOST = r"(?i:https?|mailtos?|jsons?|xmls?|forms?)"
_HOST_AND_PORT = rf"(?:\[[\w:]+\]|[\w.${{}}-]+)(?::\d+|:{_VARIABLE})?"
_URL_WITHOUT_LITERALS = re.compile(
    rf"(?:{_SCHEMES_WITH_HOST}://(?:(?:[\w.%+-]+:)?{_VARIABLE}@)?{_HOST_AND_PORT}(?=[/?]|$)|[\w+.-]+://)?"
    rf"(?:{_VARIABLE}|[?&]\w+=|[/:@])*"
)
_HEADER_WITHOUT_LITERALS = re.compile(rf"(?:Bearer |Basic )?{_VARIABLE}")
_PASSWORD = re.compile(r"(://[^/?#:@\s]*:)(\S*?)(?=@)|([?&](?:pass|password|pin)=)([^&\"]*)")
_SKETCH_LENGTH = 32


class DestinationReference(Struct, frozen=True, omit_defaults=True, tag="reference"):
    channel: str
    """The display name of the destination."""
    digest: str
    """Identifies the destination key."""
    sketch: str
    """A MinHash of the destination key, which finds the most similar destination after an edit."""
    is_request: bool = False


@lru_cache(maxsize=4096)
def to_stored_key(key: str) -> str:
    """Return the destination `key` if it holds no literal credential, or else its reference. Idempotent."""
    if key.startswith(_REFERENCE_PREFIX):
        return key
    settings = _decode_settings(key)
    return json.encode(build_reference(key)).decode() if _may_hold_credentials(settings) else key


def is_reference(stored_key: str) -> bool:
    return stored_key.startswith(_REFERENCE_PREFIX)


def build_reference(key: str) -> DestinationReference:
    """Return the reference of `key`, which is a destination key or a stored key."""
    if is_reference(key):
        return json.decode(key, type=DestinationReference)
    settings = _decode_settings(key)
    return DestinationReference(
        channel=settings.get("name") or format_channel_name(settings["url"]),
        digest=hash_without_passwords(key),
        sketch=_compute_sketch(_PASSWORD.sub(r"\1\3", key)),
        is_request=settings.get("type") == "request",
    )


def hash_without_passwords(text: str) -> str:
    """Return a hash of `text` that depends on only 16 bits of each password, too few to confirm a guess."""

    def replace_password(match: re.Match[str]) -> str:
        password = (match[2] or match[4] or "").encode(errors="replace")
        return f"{match[1] or match[3]}{zlib.crc32(password) & 0xFFFF}"

    return sha256(_PASSWORD.sub(replace_password, text).encode(errors="replace")).hexdigest()[:16]


def format_channel_name(url: str) -> str:
    """Return a display name for `url` that omits every part that could be a secret."""
    url = url.strip()
    if not (origin := _ORIGIN.match(url)):
        variable_reference = re.match(_VARIABLE, url)
        return variable_reference[0] if variable_reference else "no destination"
    # A password with an unescaped "/", "?" or "#" would be parsed as the host.
    has_host = re.fullmatch(_SCHEMES_WITH_HOST, origin["scheme"]) and re.fullmatch(
        _HOST_AND_PORT, origin["host"]
    )
    return f"{origin['scheme']}://{origin['host'] if has_host else ''}"


def _decode_settings(key: str) -> dict[str, Any]:
    return json.decode(key, type=dict[str, Any]) if key.startswith('{"') else {"url": key}


def _may_hold_credentials(settings: dict[str, Any]) -> bool:
    return (
        not _URL_WITHOUT_LITERALS.fullmatch(settings["url"].strip())
        or not all(map(_HEADER_WITHOUT_LITERALS.fullmatch, settings.get("headers", {}).values()))
        or any(settings.get(name) for name in ("json", "form", "template"))
    )


def _compute_sketch(text: str) -> str:
    """Return one hexadecimal digit of the least trigram hash in each of _SKETCH_LENGTH buckets."""
    encoded = text.encode(errors="replace")
    hashes = sorted((zlib.crc32(encoded[index : index + 3]) for index in range(len(encoded))), reverse=True)
    minimums = {value % _SKETCH_LENGTH: value // _SKETCH_LENGTH for value in hashes}
    return "".join(f"{minimums.get(bucket, 0) % 16:x}" for bucket in range(_SKETCH_LENGTH))
