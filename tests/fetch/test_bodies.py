"""Compressed, truncated, oversized and infinite response bodies."""

import gzip
import itertools
import random
import tracemalloc
import zlib

import brotli
import pytest

from tests.support.site import RawResponse
from theseus.fetch import FetchError
from theseus.fetch.compression import decompress

BODY = random.Random(1).randbytes(20_000).hex().encode() + b" " * 3_000_000
RESPONSE_HEAD = b"HTTP/1.1 200 OK\r\n\r\n"
CODINGS = [
    pytest.param("gzip", gzip.compress, id="gzip"),
    pytest.param("gzip", lambda data: gzip.compress(data[:99]) + gzip.compress(data[99:]), id="two members"),
    pytest.param("deflate", zlib.compress, id="deflate"),
    pytest.param("deflate", lambda data: zlib.compress(data, wbits=-15), id="raw deflate"),
    pytest.param("br", lambda data: brotli.compress(data, quality=4), id="br"),
    pytest.param("gzip, BR", lambda data: brotli.compress(gzip.compress(data), quality=4), id="stacked"),
]


@pytest.mark.parametrize(("coding", "compress"), CODINGS)
async def test_compressed_body_is_decoded_and_truncation_is_an_error(site, fetch_page, coding, compress):
    compressed, headers = compress(BODY), {"Content-Encoding": coding}
    assert (
        await fetch_page(site.set_response("/", compressed, headers=headers), max_size=len(BODY))
    ).body == BODY
    for length in (len(compressed) // 2, len(compressed) - 1):
        with pytest.raises(FetchError, match="is truncated"):
            await fetch_page(site.set_response("/", compressed[:length], headers=headers), retries=0)


@pytest.mark.parametrize(("coding", "compress"), CODINGS)
def test_decompression_bomb_is_rejected_with_bounded_memory(coding, compress):
    bomb = compress(bytes(20_000_000))
    tracemalloc.start()
    try:
        with pytest.raises(FetchError, match="limit of 1 MB after decompression"):
            decompress(bomb, coding, 1_000_000)
        assert tracemalloc.get_traced_memory()[1] < 6_000_000
    finally:
        tracemalloc.stop()


async def test_incorrect_content_encoding_labels(site, fetch_page):
    assert (
        await fetch_page(site.set_response("/", "plain", headers={"Content-Encoding": "UTF-8"}))
    ).body == b"plain"
    for label, expected_message in (("gzip", "corrupt"), ("zstd", "unsupported Content-Encoding zstd")):
        with pytest.raises(FetchError, match=expected_message):
            await fetch_page(site.set_response("/", "plain text", headers={"Content-Encoding": label}))


async def test_oversized_body_is_rejected_by_content_length(site, fetch_page):
    url = site.set_response("/", RawResponse([b"HTTP/1.1 200 OK\r\nContent-Length: 1073741824\r\n\r\n"]))
    with pytest.raises(FetchError, match=r"limit of 50 MB.*max_size"):
        await fetch_page(url)
    assert len(site.requests) == 1


async def test_infinite_body_is_rejected_at_max_size(site, fetch_page):
    url = site.set_response(
        "/", RawResponse(itertools.chain([RESPONSE_HEAD], itertools.repeat(bytes(65_536))))
    )
    with pytest.raises(FetchError, match="limit of 2 MB"):
        await fetch_page(url, max_size=2_000_000)


async def test_slow_body_times_out_without_retry(site, fetch_page):
    def generate_slow_body():
        yield RESPONSE_HEAD
        while not site.stopped.wait(0.01):
            yield b"."

    with pytest.raises(FetchError, match=r"no complete response within 0\.5 s"):
        await fetch_page(site.set_response("/", RawResponse(generate_slow_body())), timeout=0.5)
    assert len(site.requests) <= 1
