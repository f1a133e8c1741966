"""Single HTTP requests on pooled connections, subject to `timeout`, `max_size` and the network policy."""

import asyncio
import os
import time
from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Self

import aiohttp
from aiohttp.client_proto import ResponseHandler
from yarl import URL

from theseus.fetch.access import Access
from theseus.fetch.compression import ACCEPT_ENCODING, decompress, make_size_error
from theseus.fetch.errors import DeadlineError, FetchError, TransientError, UnreachableError
from theseus.fetch.messages import Request, Response
from theseus.fetch.network_policy import (
    PrivateAddressError,
    create_public_socket,
    make_private_address_error,
    require_public_host,
)
from theseus.fetch.resolver import ThreadPoolResolver
from theseus.fetch.response_handler import LenientResponseHandler
from theseus.fetch.tls import load_tls_context
from theseus.fetch.urls import Origin, ParsedUrl

USER_AGENT = "Theseus (web monitor)"
MAX_KEEP_ALIVE_ORIGINS = 128
"""Connections to additional origins are closed after use, so idle ones cannot exhaust file descriptors."""
KEEP_ALIVE_TIMEOUT = 15.0


class HttpClient:
    """Sends requests on pooled connections. It does not follow redirects, retry or store cookies."""

    def __init__(self) -> None:
        # Keyed by `public_only`, so a link never reuses a connection opened for a configured origin.
        self._pools: dict[bool, aiohttp.ClientSession] = {}
        self._last_use_times: dict[str, float] = {}
        self._resolver = ThreadPoolResolver()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.close()

    async def close(self) -> None:
        while self._pools:
            await self._pools.popitem()[1].close()
        await self._resolver.close()

    async def send(self, request: Request, access: Access) -> Response:
        """Send `request` with all the headers of `access`, and return the response whatever its status."""
        target = ParsedUrl.parse(request.url)
        headers = dict(access.configured_headers)
        if target.origin.authorization:
            headers.setdefault("Authorization", target.origin.authorization)
        if request.content_type:
            headers.setdefault("Content-Type", request.content_type)
        return await self.send_prepared(target, request, headers, access)

    async def send_prepared(
        self, target: ParsedUrl, request: Request, headers: Mapping[str, str], access: Access
    ) -> Response:
        """Send the method and body of `request` to `target`, adding only `headers` to the default headers.

        Raises FetchError if no complete response is received.
        """
        public_only = not access.allows_private_address(target.origin)
        if public_only and access.proxy:
            await require_public_host(target.origin, self._resolver)
            public_only = False  # The socket connects only to the proxy, which the user configured.
        if not self._can_keep_alive(target.origin):
            headers = {**headers, "Connection": "close"}
        try:
            response = await (self._pools.get(public_only) or self._create_pool(public_only)).request(
                request.method,
                URL(target.url, encoded=True),
                data=request.body,
                headers=headers,
                allow_redirects=False,
                proxy=access.proxy,
                ssl=load_tls_context(access.verify) if isinstance(access.verify, str) else access.verify,
                timeout=_get_client_timeout(access.timeout),
            )
            try:
                body = await _read_body(response, access.max_size) if 200 <= response.status < 300 else b""
            finally:
                response.release()
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, ValueError) as error:
            raise _translate_error(error, target.origin, access) from None
        return Response(response.status, response.headers, body)

    def _can_keep_alive(self, origin: Origin) -> bool:
        """Record a use of `origin`, and return whether it fits within MAX_KEEP_ALIVE_ORIGINS."""
        use_times, now = self._last_use_times, time.monotonic()
        if use_times.pop(origin.name, None) is None and len(use_times) >= MAX_KEEP_ALIVE_ORIGINS:
            oldest_origin = next(iter(use_times))
            if now - use_times[oldest_origin] < KEEP_ALIVE_TIMEOUT:
                return False
            del use_times[oldest_origin]
        use_times[origin.name] = now
        return True

    def _create_pool(self, public_only: bool) -> aiohttp.ClientSession:
        # HostLimiter limits concurrency. Time queued in the connector would count against the timeout.
        connector = aiohttp.TCPConnector(
            limit=0,
            keepalive_timeout=KEEP_ALIVE_TIMEOUT,
            resolver=self._resolver,
            ttl_dns_cache=60,
            socket_factory=create_public_socket if public_only else None,
        )
        # aiohttp has no public way to choose the protocol class.
        handler_type: type[ResponseHandler] = LenientResponseHandler
        connector._factory = partial(handler_type, loop=asyncio.get_running_loop())
        pool = self._pools[public_only] = aiohttp.ClientSession(
            connector=connector,
            headers={"User-Agent": USER_AGENT, "Accept": "*/*", "Accept-Encoding": ACCEPT_ENCODING},
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            max_line_size=65_536,
            max_field_size=65_536,
            max_headers=1024,
        )
        return pool


@lru_cache(maxsize=64)
def _get_client_timeout(seconds: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(total=seconds, sock_connect=seconds / 2)


async def _read_body(response: aiohttp.ClientResponse, max_size: int) -> bytes:
    if (response.content_length or 0) > max_size and response.method != "HEAD":
        raise make_size_error(max_size)
    body: bytes | bytearray = await response.content.readany()
    if not response.content.at_eof():
        body = bytearray(body)
        while len(body) <= max_size and (chunk := await response.content.readany()):
            body += chunk
    if len(body) > max_size:
        raise make_size_error(max_size)
    encoding = response.headers.get("Content-Encoding")
    return decompress(bytes(body), encoding, max_size) if encoding else bytes(body)


def _describe_tls_failure(error: OSError) -> str:
    """Return the end of the message for a failed handshake, from OpenSSL's reason code in `error`."""
    match getattr(error, "reason", None):
        case "UNSUPPORTED_PROTOCOL" | "TLSV1_ALERT_PROTOCOL_VERSION" | "WRONG_SSL_VERSION":
            return ": the server supports only an old TLS version, and TLS 1.2 or later is required"
        case "WRONG_VERSION_NUMBER" | "RECORD_LAYER_FAILURE" | "PACKET_LENGTH_TOO_LONG" | None:
            return ". Check whether the URL should use http://"
        case reason:
            return f": {str(reason).lower().replace('_', ' ')}"


def _translate_error(error: Exception, origin: Origin, access: Access) -> FetchError:
    """Convert an aiohttp `error` to a FetchError.

    aiohttp's messages can contain the query string, be empty, or report a status that was never sent.
    """
    host = origin.host
    peer = "the proxy" if access.proxy else host
    match error:
        case aiohttp.ConnectionTimeoutError():
            return UnreachableError(f"timed out connecting to {peer}")
        case TimeoutError():
            return DeadlineError(f"{host} timed out: no complete response within {access.timeout:g} s")
        case aiohttp.ClientConnectorCertificateError(certificate_error=cause):
            reason = getattr(cause, "verify_message", "hostname mismatch").rstrip(".")
            return FetchError(f"the TLS certificate of {host} is not trusted: {reason}")
        case aiohttp.ClientSSLError(os_error=cause):
            return FetchError(f"the TLS handshake with {host} failed{_describe_tls_failure(cause)}")
        case aiohttp.ClientHttpProxyError(status=status):
            return FetchError(f"the proxy returned HTTP {status} for a tunnel to {host}")
        case aiohttp.ClientConnectorError(os_error=PrivateAddressError()):
            return make_private_address_error(origin)
        case aiohttp.ClientConnectorDNSError():
            return TransientError(f"the DNS lookup of {peer} failed")
        case aiohttp.ClientConnectorError(errno=errno):
            reason = f": {os.strerror(errno).lower()}" if errno else ""
            return TransientError(f"could not connect to {peer}{reason}")
        case aiohttp.ClientPayloadError() | aiohttp.http.HttpProcessingError():
            return TransientError(f"the response body from {host} is truncated")
        case aiohttp.ClientResponseError():
            return TransientError(f"the response from {host} is not valid HTTP")
        case ValueError():
            return FetchError(f"cannot build a request to {host}: the URL or a header is invalid")
        case _:
            return TransientError(f"{host} closed the connection before the response was complete")
