"""Extract the headers and text parts of mail, decoding MIME encodings."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from email import message_from_bytes
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message
from itertools import pairwise

from theseus.documents import Document, DocumentError, extract_visible_text
from theseus.index.files.decoding import decode_text

_MIME_INDICATOR = re.compile(rb"=\?|content-t(?:ype|ransfer-encoding):", re.IGNORECASE)
# The lookbehind follows the literal "From ", so that `re` can use its prefix search.
_MESSAGE_SEPARATOR = re.compile(rb"From (?<=[\r\n]From )\S+ +\w{3},? ")
_MAX_SEPARATOR_BYTES = 1000


def extract_mail_text(blocks: Iterable[bytes]) -> Iterator[str]:
    """Yield the text of each message in `blocks`: one message, or an mbox with `From ` separators."""
    buffer = bytearray()
    for block in blocks:
        # A separator may span two blocks.
        search_start = max(0, len(buffer) - _MAX_SEPARATOR_BYTES)
        buffer += block
        starts = [0, *(match.start() for match in _MESSAGE_SEPARATOR.finditer(buffer, search_start))]
        for start, end in pairwise(starts):
            yield _extract_message_text(bytes(buffer[start:end]))
        del buffer[: starts[-1]]
    yield _extract_message_text(bytes(buffer))


def _extract_message_text(raw_message: bytes) -> str:
    if not _MIME_INDICATOR.search(raw_message):
        return decode_text(raw_message)
    # Trailing spaces added in transit would break the transfer encodings.
    normalized = b"\n".join(map(bytes.rstrip, raw_message.removeprefix(BOM_UTF8).lstrip().splitlines()))
    try:
        return "\n".join(_extract_part_texts(message_from_bytes(normalized), include_headers=True)) + "\n"
    except RecursionError:
        raise DocumentError("the MIME parts of the message are nested too deeply to parse.") from None


def _extract_part_texts(message: Message, *, include_headers: bool = False) -> Iterator[str]:
    if include_headers:
        yield "".join(f"{name}: {_decode_header_value(value)}\n" for name, value in message.raw_items())
    payload = message.get_payload()
    if isinstance(payload, list):
        parts = [part for part in payload if isinstance(part, Message)]
        if message.get_content_subtype() == "alternative":
            parts = [part for part in parts if part.get_content_type() == "text/plain"][:1] or parts[-1:]
        for part in parts:
            yield from _extract_part_texts(part, include_headers=message.get_content_maintype() == "message")
    elif message.get_content_maintype() in ("text", "multipart"):
        body = message.get_payload(decode=True)
        assert isinstance(body, bytes)
        document = Document(body, f"{message.get_content_type()}; charset={message.get_content_charset()}")
        yield extract_visible_text(document) if message.get_content_subtype() == "html" else document.text


def _decode_header_value(value: str) -> str:
    text = decode_text(value.encode(errors="surrogateescape"))
    if "=?" not in text:
        return text
    try:
        return "".join(
            fragment
            if isinstance(fragment, str)
            else fragment.decode(charset or "raw-unicode-escape", "replace")
            for fragment, charset in decode_header(text)
        )
    except HeaderParseError, LookupError, ValueError:
        return text
