"""Extract the text of a file of any supported format and size."""

import codecs
import os
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain

from theseus.documents import Document, DocumentError, extract_visible_text
from theseus.index.files.decoding import decode_blocks, decode_text
lazy from theseus.index.files.mail import extract_mail_text
lazy from theseus.index.files.streaming import stream_html_text, stream_xml_text

MAX_UNSTREAMED_BYTES = 8 << 20
"""Larger files are streamed, since a parse tree takes many times the file's size."""
_BLOCK_BYTES = 1 << 20
_HEAD_BYTES = 4096

_CONTENT_TYPES = {
    **dict.fromkeys([".html", ".htm", ".xhtml", ".shtml"], "text/html"),
    **dict.fromkeys([".xml", ".rss", ".atom", ".rdf", ".opml", ".svg"], "text/xml"),
    **dict.fromkeys([".eml", ".mbox", ".mbx"], "message/rfc822"),
    **dict.fromkeys([".txt", ".text", ".md", ".log", ".csv", ".tsv"], "text/plain"),
    ".json": "application/json",
    ".pdf": "application/pdf",
}
_MAGIC_PREFIX = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*(?:(<!doctype html|<html)|(<\?xml)|(%PDF-)"
    rb"|(From \S+ +\w{3},? |Return-Path: |Received: |Delivered-To: ))",
    re.IGNORECASE,
)
_MAGIC_CONTENT_TYPES = ("text/html", "text/xml", "application/pdf", "message/rfc822")
_MAILDIR_NAME = re.compile(r"[:;!]2,[A-Za-z]*\Z")
_NON_CONTROL_BYTES = bytes(set(range(256)) - {*range(7), *range(14, 27), *range(28, 32)})


def extract_file_text(path: str | os.PathLike[str]) -> Iterator[str]:
    """Yield the text of `path` in chunks. May raise `DocumentError` or `OSError` after yielding some."""
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123  (a Path costs as much as reading a small file)
        head = file.read(_HEAD_BYTES)
        content_type = _detect_content_type(os.fspath(path), head)
        is_large = len(head) == _HEAD_BYTES and os.fstat(file.fileno()).st_size > MAX_UNSTREAMED_BYTES
        blocks = chain([head], iter(partial(file.read, _BLOCK_BYTES), b""))
        if content_type == "message/rfc822":
            yield from extract_mail_text(blocks)
        elif is_large and content_type != "application/pdf":
            yield from _stream_text(content_type, blocks)
        else:
            yield _extract_text(content_type, head + file.read() if len(head) == _HEAD_BYTES else head)


def _detect_content_type(path: str, head: bytes) -> str:
    """Return the content type from `path` or the file's `head`. Raises `DocumentError` if it is binary."""
    content_type = (
        "message/rfc822"
        if _MAILDIR_NAME.search(path)
        else _CONTENT_TYPES.get(path[path.rfind(".") :].lower())
    )
    if content_type is None and (magic := _MAGIC_PREFIX.match(head)):
        content_type = _MAGIC_CONTENT_TYPES[(magic.lastindex or 0) - 1]
    if content_type == "application/pdf":
        return content_type
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "text/plain" if content_type in (None, "message/rfc822") else content_type
    if b"\0" in head and len(head.translate(None, _NON_CONTROL_BYTES)) > 2 + len(head) // 25:
        raise DocumentError(
            "the file is binary, not text. If it is UTF-16, save it as UTF-8; if it is an archive, unpack it."
        )
    return content_type or "text/plain"


def _extract_text(content_type: str, body: bytes) -> str:
    if content_type == "text/plain" or not body.strip():
        return decode_text(body)
    try:
        return extract_visible_text(Document(body, content_type))
    except DocumentError:
        # JSON with comments and JSON Lines are common, and searchable as plain text.
        if content_type == "application/json":
            return decode_text(body)
        raise


def _stream_text(content_type: str, blocks: Iterator[bytes]) -> Iterator[str]:
    extract_visible_text = {"text/html": stream_html_text, "text/xml": stream_xml_text}.get(content_type)
    parts = decode_blocks(blocks, is_markup=extract_visible_text is not None)
    return extract_visible_text(parts) if extract_visible_text else parts
