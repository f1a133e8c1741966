"""Decompression with a size limit and detection of truncated streams, both of which aiohttp lacks."""

import zlib

import brotli

from theseus.fetch.errors import FetchError, TransientError

ACCEPT_ENCODING = "gzip, deflate, br"
GZIP_MAGIC = b"\x1f\x8b"
_CHUNK_SIZE = 16_384
_MAX_CODINGS = 3
_TRUNCATED_MESSAGE = "the compressed response body is truncated: the stream was cut short"


def decompress(data: bytes, content_encoding: str, max_size: int) -> bytes:
    """Decode `data` according to the header value `content_encoding`.

    Labels that are not compression formats, such as "UTF-8", are common and ignored. Raises FetchError if
    the stream is corrupt, truncated, in an unsupported format, or expands to more than `max_size` bytes.
    """
    codings = content_encoding.lower().replace(" ", "").split(",")
    if len(codings) > _MAX_CODINGS:
        raise FetchError(f"Content-Encoding lists {len(codings)} codings, and the maximum is {_MAX_CODINGS}")
    try:
        for coding in reversed(codings if data else ()):
            if coding in ("gzip", "x-gzip"):
                data = _decompress_zlib(data, 16 + zlib.MAX_WBITS, max_size)
            elif coding == "deflate":
                has_zlib_header = int.from_bytes(data[:2]) & 0x0F00 == 0x0800
                data = _decompress_zlib(
                    data, zlib.MAX_WBITS if has_zlib_header else -zlib.MAX_WBITS, max_size
                )
            elif coding == "br":
                data = _decompress_brotli(data, max_size)
            elif coding in ("zstd", "compress", "dcb", "dcz"):
                raise FetchError(f"unsupported Content-Encoding {coding}, expected one of {ACCEPT_ENCODING}")
    except zlib.error, brotli.error:
        raise TransientError("the compressed response body is corrupt") from None
    return data


def make_size_error(max_size: int, stage: str = "") -> FetchError:
    """Return the error for a page over `max_size` bytes. `stage` is a suffix such as " after rendering"."""
    size_text = f"{max_size / 1e6:g} MB" if max_size >= 1e6 else f"{max_size:,} bytes"
    return FetchError(
        f"the page is larger than the limit of {size_text}{stage}. If that is expected, increase max_size"
    )


def _decompress_zlib(data: bytes, window_bits: int, max_size: int) -> bytes:
    output_chunks, remaining_bytes, offset = [], max_size, 0
    decompressor = zlib.decompressobj(window_bits)
    # Small chunks keep the running time linear when a gzip file has many members.
    while chunk := data[offset : offset + _CHUNK_SIZE]:
        output_chunks.append(decompressor.decompress(chunk, remaining_bytes + 1))
        remaining_bytes -= len(output_chunks[-1])
        if remaining_bytes < 0:
            raise make_size_error(max_size, " after decompression")
        offset += len(chunk) - len(decompressor.unused_data)
        if decompressor.eof:
            if not data.startswith(GZIP_MAGIC, offset):
                return b"".join(output_chunks)
            decompressor = zlib.decompressobj(window_bits)
    raise TransientError(_TRUNCATED_MESSAGE)


def _decompress_brotli(data: bytes, max_size: int) -> bytes:
    decompressor = brotli.Decompressor()
    output_chunks, remaining_bytes = [], max_size
    while chunk := decompressor.process(data, output_buffer_limit=1 << 20):
        output_chunks.append(chunk)
        remaining_bytes -= len(chunk)
        if remaining_bytes < 0:
            raise make_size_error(max_size, " after decompression")
        if decompressor.is_finished():
            break
        data = b""
    if not decompressor.is_finished():
        raise TransientError(_TRUNCATED_MESSAGE)
    return b"".join(output_chunks)
