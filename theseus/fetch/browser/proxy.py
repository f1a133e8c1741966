"""A loopback HTTP proxy that applies the network policy to every connection of the browser.

Request interception inside the browser would miss redirects, workers and WebSockets, and would check
the hostname instead of the IP address that is connected to.
"""

import asyncio
import ssl
from contextlib import suppress
from typing import NamedTuple

from theseus.fetch.access import Access
from theseus.fetch.errors import FetchError, TransientError
from theseus.fetch.network_policy import is_public_address, make_private_address_error, require_public_host
from theseus.fetch.resolver import ThreadPoolResolver
from theseus.fetch.urls import Origin, ParsedUrl, validate_url


class StreamPair(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter


class PolicyProxy:
    """Forwards the connections that `access` allows.

    If `access` is None it rejects all of them, which blocks Chromium's background traffic.
    """

    def __init__(self, access: Access | None) -> None:
        self.errors_by_host: dict[str, FetchError] = {}
        """The error of each host whose latest connection attempt failed."""
        self._access = access
        self._resolver = ThreadPoolResolver()
        self._server: asyncio.Server | None = None
        self._connection_tasks: set[asyncio.Task[None]] = set()

    async def start_server(self) -> str:
        """Start listening, and return the URL of the proxy."""
        self._server = await asyncio.start_server(self._accept_connection, "127.0.0.1", 0, limit=1 << 20)
        return f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"

    async def close(self) -> None:
        if self._server:
            self._server.close()
        for task in self._connection_tasks:
            task.cancel()
        await asyncio.gather(*self._connection_tasks, return_exceptions=True)
        await self._resolver.close()

    def _accept_connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._access is None:
            writer.close()
            return
        task = asyncio.create_task(self._handle_connection(StreamPair(reader, writer), self._access))
        self._connection_tasks.add(task)
        task.add_done_callback(self._connection_tasks.discard)
        task.add_done_callback(lambda _: writer.close())

    async def _handle_connection(self, browser: StreamPair, access: Access) -> None:
        with suppress(OSError, EOFError, ValueError, asyncio.LimitOverrunError, FetchError):
            request_line, *headers = await _read_header_lines(browser.reader)
            method, request_target, version = request_line.split(" ")
            is_tunnel = method == "CONNECT"
            scheme = "http://" if request_target.endswith(":80") else "https://"
            target = ParsedUrl.parse(scheme + request_target if is_tunnel else request_target)
            upstream = await self._connect_upstream(target.origin, access)
            try:
                if access.proxy and (credentials := validate_url(access.proxy).authorization):
                    headers.append(f"Proxy-Authorization: {credentials}")
                if is_tunnel and not access.proxy:
                    browser.writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
                else:
                    path = request_target if access.proxy else "/" + request_target.split("/", 3)[-1]
                    lines = [f"{method} {path} {version}", *headers]
                    upstream.writer.write(_encode_header_lines(lines, close_connection=not is_tunnel))
                await _relay_streams(browser, upstream, is_tunnel)
            finally:
                upstream.writer.close()

    async def _connect_upstream(self, origin: Origin, access: Access) -> StreamPair:
        """Connect to `origin`, or to `access.proxy` if set, and record a failure in `errors_by_host`."""
        self.errors_by_host.pop(origin.host, None)
        try:
            if access.proxy is None:
                return await self._open_connection(
                    origin, public_only=not access.allows_private_address(origin)
                )
            if not access.allows_private_address(origin):
                await require_public_host(origin, self._resolver)
            proxy_origin = validate_url(access.proxy)
            upstream = await self._open_connection(proxy_origin, public_only=False)
            if proxy_origin.name.startswith("https:"):
                await upstream.writer.start_tls(
                    ssl.create_default_context(), server_hostname=proxy_origin.hostname
                )
            return upstream
        except FetchError as error:
            self.errors_by_host[origin.host] = error
            raise

    async def _open_connection(self, origin: Origin, public_only: bool) -> StreamPair:
        try:
            addresses = [result["host"] for result in await self._resolver.resolve(origin.hostname)]
        except OSError:
            raise TransientError(f"the DNS lookup of {origin.host} failed") from None
        if public_only:
            addresses = list(filter(is_public_address, addresses))
        if not addresses:
            raise make_private_address_error(origin)
        for address in addresses:
            with suppress(OSError):
                return StreamPair(*await asyncio.open_connection(address, origin.port))
        raise TransientError(f"could not connect to {origin.host}")


async def _relay_streams(browser: StreamPair, upstream: StreamPair, is_tunnel: bool) -> None:
    upload_task = asyncio.create_task(_copy_stream(browser.reader, upstream.writer))
    try:
        if not is_tunnel:
            response_lines = await _read_header_lines(upstream.reader)
            browser.writer.write(_encode_header_lines(response_lines, close_connection=True))
        await _copy_stream(upstream.reader, browser.writer)
    finally:
        upload_task.cancel()
        await asyncio.gather(upload_task, return_exceptions=True)


async def _copy_stream(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while chunk := await reader.read(65_536):
            writer.write(chunk)
            await writer.drain()
    finally:
        writer.close()


async def _read_header_lines(reader: asyncio.StreamReader) -> list[str]:
    return (await reader.readuntil(b"\r\n\r\n"))[:-4].decode("latin-1").split("\r\n")


def _encode_header_lines(lines: list[str], close_connection: bool) -> bytes:
    """Encode an HTTP start line and headers.

    `close_connection` disables keep-alive, since the browser would reuse the connection for another host.
    """
    if close_connection:
        lines = [line for line in lines if not line.lower().startswith(("connection:", "proxy-connection:"))]
        lines.append("Connection: close")
    return "\r\n".join([*lines, "", ""]).encode("latin-1")
