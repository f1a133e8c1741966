"""A lower bound for the wide benchmark in Python: aiohttp, a hash, parsing on threads, and SQLite."""

import asyncio
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import aiohttp
import uvloop
from selectolax.lexbor import LexborHTMLParser
from xxhash import xxh3_128_digest


def hash_selected_text(body, selector):
    return xxh3_128_digest(LexborHTMLParser(body).css_first(selector).text().encode())


async def main(selector, per_host):
    connection = sqlite3.connect("floor.db")
    connection.execute("CREATE TABLE IF NOT EXISTS pages (url PRIMARY KEY, body, value)")
    stored_hashes = {
        url: (body_hash, text_hash) for url, body_hash, text_hash in connection.execute("SELECT * FROM pages")
    }
    urls, updated_rows = iter(Path("urls.txt").read_text(encoding="utf-8").split()), []
    loop, executor = asyncio.get_running_loop(), ThreadPoolExecutor(2)

    async def check_urls(session):
        for url in urls:
            async with session.get(url) as response:
                body = await response.read()
            body_hash, (old_body_hash, old_text_hash) = (
                xxh3_128_digest(body),
                stored_hashes.get(url, (None, None)),
            )
            if body_hash != old_body_hash:
                text_hash = await loop.run_in_executor(executor, hash_selected_text, body, selector)
                updated_rows.append((url, body_hash, text_hash))
                if old_text_hash not in (None, text_hash):
                    print(url)

    connector = aiohttp.TCPConnector(limit=0, limit_per_host=int(per_host))
    async with aiohttp.ClientSession(connector=connector) as session:
        await asyncio.gather(*(check_urls(session) for _ in range(64)))
    with connection:
        connection.executemany("REPLACE INTO pages VALUES (?, ?, ?)", updated_rows)


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
