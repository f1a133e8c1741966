"""Decode plain-text files and streamed files, using the encoding that w3lib detects."""

import codecs
from collections.abc import Iterable, Iterator

from theseus.documents import Document

_DECLARATION_BYTES = 1024


def decode_text(body: bytes) -> str:
    if body.isascii():
        return body.decode()
    return Document(body, encoding=_detect_encoding(body, is_markup=False)).text


def decode_blocks(blocks: Iterable[bytes], *, is_markup: bool) -> Iterator[str]:
    """Decode `blocks` incrementally. Encoding detection is deferred until the first non-ASCII block."""
    decoder, head = None, b""
    for block in blocks:
        if decoder:
            yield decoder.decode(block)
        elif block.isascii():
            head = head or block[:_DECLARATION_BYTES]
            yield block.decode()
        else:
            decoder = codecs.getincrementaldecoder(_detect_encoding(head + block, is_markup=is_markup))(
                "replace"
            )
            yield decoder.decode(block).removeprefix("\ufeff")
    if decoder:
        yield decoder.decode(b"", final=True)


def _detect_encoding(prefix: bytes, *, is_markup: bool) -> str:
    # A <meta> tag quoted in plain text does not declare the file's encoding.
    return Document(prefix if is_markup else prefix.replace(b"<", b" ")).encoding
