"""DNS resolution on a dedicated thread pool.

The event loop's default executor is small, so a few slow lookups would make other requests time out.
"""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor

from aiohttp.abc import AbstractResolver, ResolveResult

MAX_CONCURRENT_LOOKUPS = 64
_NUMERIC_FLAGS = socket.AI_NUMERICHOST | socket.AI_NUMERICSERV


class ThreadPoolResolver(AbstractResolver):
    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(MAX_CONCURRENT_LOOKUPS, "theseus-dns")

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_UNSPEC
    ) -> list[ResolveResult]:
        # An overlong `host` raises gaierror if passed as bytes, but UnicodeError if passed as str.
        address_infos = await asyncio.get_running_loop().run_in_executor(
            self._executor, socket.getaddrinfo, host.encode(), port, family, socket.SOCK_STREAM
        )
        return [
            ResolveResult(
                hostname=host,
                host=str(address[0]),
                port=port,
                family=address_family,
                proto=protocol,
                flags=_NUMERIC_FLAGS,
            )
            for address_family, _, protocol, _, address in address_infos
        ]

    async def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)
