"""A threaded HTTP server on loopback, usable from sync tests, async tests and subprocesses.

site.set_response("/list", "<ul>...</ul>", etag='"v1"')  # a fixed response; 304 if the ETag matches
site.set_response("/api", {"items": []})                 # dicts and lists are served as JSON
site.set_handler("/find", lambda request: MockResponse(request.form["q"]))
hook = site.set_response("/hook")                        # a webhook sink; every method is accepted
[request.json for request in site.get_requests("/hook")]
"""

import json
import socket
import struct
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.cookies import SimpleCookie
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from urllib.parse import parse_qsl

import pytest


@dataclass
class RecordedRequest:
    """A request that the site received."""

    method: str
    target: str
    """The path and query, as sent."""
    headers: Message
    body: bytes
    status: int | None = None
    """The status code of the response."""

    @property
    def path(self):
        return self.target.partition("?")[0]

    @property
    def query(self):
        return dict(parse_qsl(self.target.partition("?")[2], keep_blank_values=True))

    @property
    def form(self):
        return dict(parse_qsl(self.body.decode(), keep_blank_values=True))

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def cookies(self):
        return {name: morsel.value for name, morsel in SimpleCookie(self.headers.get("Cookie", "")).items()}


@dataclass
class MockResponse:
    body: str | bytes | dict | list = ""
    status: int = 200
    content_type: str | None = None
    """By default UTF-8 HTML for text, JSON for a dict or list, and HTML with no charset for bytes."""
    headers: Mapping[str, str | list[str]] = field(default_factory=dict)
    etag: str | None = None
    truncate_at: int | None = None
    """Send the full Content-Length but only this many bytes of the body, then close the connection."""

    def encode_body(self):
        if isinstance(self.body, bytes):
            return self.body, self.content_type or "text/html"
        if isinstance(self.body, str):
            return self.body.encode(), self.content_type or "text/html; charset=utf-8"
        return json.dumps(self.body).encode(), self.content_type or "application/json"


@dataclass
class RawResponse:
    """Raw response bytes, including the status line and headers. The connection is closed afterwards."""

    chunks: Iterable[bytes]


CONNECTION_RESET = RawResponse(())
"""Reset the connection without sending a response."""


def make_redirect(location, status=302, **headers):
    return MockResponse(status=status, headers={"Location": location, **headers})


class MockSite:
    """Routes match by path and query, then by path alone, then by "*". Other requests get a 404."""

    def __init__(self, host="127.0.0.1", port=0, tls=None):
        self.requests = []
        self.stopped = threading.Event()
        """Set by `close`. A handler that simulates a hang waits for it."""
        self._routes = {}
        self._connections = set()
        self._server = _Server((host, port), _Handler)
        self._server.site = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.host, self.port = self._server.server_address
        self.origin = f"{'https' if tls else 'http'}://{self.host}:{self.port}"
        self._thread = threading.Thread(target=self._accept_connections, name="site", daemon=True)
        self._thread.start()

    def url(self, path="/"):
        return self.origin + path

    def set_response(self, path, body="", **options):
        """Serve a fixed response at `path` and return its URL. `options` are `MockResponse` fields."""
        fixed_response = (
            body if isinstance(body, MockResponse | RawResponse) else MockResponse(body, **options)
        )
        return self.set_handler(path, lambda request: fixed_response)

    def set_handler(self, path, handler):
        """Serve `handler(request)` at `path` and return its URL.

        `handler` returns a `MockResponse`, a `RawResponse` or a body, and may block.
        """
        self._routes[path] = handler
        return self.url(path)

    def remove_route(self, path):
        del self._routes[path]

    def get_requests(self, path=None):
        """Return the requests received so far, or only those for `path`."""
        return [request for request in self.requests if path in (None, request.path, request.target)]

    def close(self):
        if self.stopped.is_set():
            return
        self.stopped.set()
        socket.create_connection((self.host, self.port)).close()  # Wakes the accepting thread.
        self._thread.join()
        self._server.server_close()
        for connection in list(self._connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.close()

    def _accept_connections(self):
        while not self.stopped.is_set():
            self._server.handle_request()

    def _dispatch_request(self, request):
        self.requests.append(request)
        handler = self._routes.get(request.target) or self._routes.get(request.path) or self._routes.get("*")
        response = handler(request) if handler else MockResponse("Not found", 404)
        return response if isinstance(response, MockResponse | RawResponse) else MockResponse(response)


class _Server(ThreadingTCPServer):
    allow_reuse_address = True
    request_queue_size = 256

    def process_request(self, request, client_address):
        threading.Thread(
            target=self.process_request_thread, args=(request, client_address), name="site", daemon=True
        ).start()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        connections = self.server.site._connections
        connections.add(self.connection)
        try:
            with suppress(OSError):  # Some tests disconnect mid-response.
                super().handle()
        finally:
            connections.discard(self.connection)

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = RecordedRequest(self.command, self.path, self.headers, body)
        response = self.server.site._dispatch_request(request)
        if isinstance(response, RawResponse):
            self.send_raw_response(response)
        else:
            self.send_mock_response(request, response)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_HEAD = do_CONNECT = do_GET

    def send_raw_response(self, response):
        self.close_connection = True
        if response is CONNECTION_RESET:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            socket.close(self.connection.detach())
        for chunk in response.chunks:
            self.wfile.write(chunk)

    def send_mock_response(self, request, response):
        body, content_type = response.encode_body()
        is_unchanged = response.etag is not None and response.etag == self.headers.get("If-None-Match")
        request.status = 304 if is_unchanged else response.status
        self.send_response_only(request.status)
        headers = {"Content-Type": content_type, "Content-Length": len(body), "ETag": response.etag}
        for name, values in {**headers, **response.headers}.items():
            for value in values if isinstance(values, list) else [values]:
                if value is not None:
                    self.send_header(name, value)
        self.end_headers()
        if request.status not in (204, 304) and self.command != "HEAD":
            self.wfile.write(body[: response.truncate_at])
        if response.truncate_at is not None:
            self.close_connection = True

    def log_message(self, *args):
        pass


@pytest.fixture
def site():
    with MockSite() as mock_site:
        yield mock_site


@pytest.fixture
def other_site():
    """A second origin: the same address, another port."""
    with MockSite() as mock_site:
        yield mock_site
