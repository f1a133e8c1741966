"""A loopback HTTP proxy that serves fixed origins such as http://listing.test, and a webhook.

Stored state contains URLs. With a proxy, those URLs stay the same while every test listens on its own port.
The fixture generator uses this module with the released code, so it imports nothing from `tests.support`.
"""

import json
import threading
import zlib
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import NamedTuple
from urllib.parse import urlsplit

SESSION_COOKIE = "session=member-1"
SECRET_TOKEN = "synthetic-token-4711"


class LoggedRequest(NamedTuple):
    method: str
    path: str
    status: int


class WebhookCall(NamedTuple):
    path: str
    idempotency_key: str
    payload: dict


class ProxyServer(ThreadingTCPServer):
    """Serves `pages`, which maps a path and query to a body or to an HTTP error status."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.pages = {}
        self.sends_etags = True
        self.requests = []
        self.webhook_statuses = {}
        """The response status for each webhook path. The default is 200."""
        self.webhook_calls = []
        self._thread = threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        self._thread.join()

    @property
    def environment(self):
        """The variables that the fixture's agent files refer to."""
        port = self.server_address[1]
        return {"PROXY_PORT": str(port), "WEBHOOK_PORT": str(port), "API_TOKEN": SECRET_TOKEN}


class _RequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        # Only a proxied request has an absolute URL as its target.
        if self.path.startswith("/"):
            call = WebhookCall(self.path, self.headers["Idempotency-Key"], json.loads(body))
            self.server.webhook_calls.append(call)
            self.send_content(self.server.webhook_statuses.get(self.path, 200), {}, "")
            return
        path = urlsplit(self.path)._replace(scheme="", netloc="").geturl()
        status, headers, content = self.build_response(path)
        self.server.requests.append(LoggedRequest(self.command, path, status))
        self.send_content(status, headers, content)

    do_POST = do_GET

    def build_response(self, path):
        if path == "/login" and self.command == "POST":
            return 303, {"Location": "/members", "Set-Cookie": SESSION_COOKIE}, ""
        if path == "/members" and SESSION_COOKIE not in self.headers.get("Cookie", ""):
            return 401, {}, ""
        page = self.server.pages.get(path, 404)
        if isinstance(page, int):
            return page, {}, ""
        headers = {"Content-Type": f"{_get_media_type(path)}; charset=utf-8"}
        if self.server.sends_etags:
            headers["ETag"] = f'"{zlib.crc32(page.encode())}"'
            if headers["ETag"] == self.headers.get("If-None-Match"):
                return 304, headers, ""
        return 200, headers, page

    def send_content(self, status, headers, content):
        body = content.encode()
        self.send_response_only(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def _get_media_type(path):
    media_types = {"xml": "application/xml", "json": "application/json", "csv": "text/csv"}
    return media_types.get(urlsplit(path).path.rpartition(".")[2], "text/html")
