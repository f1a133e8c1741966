"""The demo site's HTTP server. It runs on background threads, so sync and async code can both use it."""

import json
import threading
from http.server import BaseHTTPRequestHandler
from importlib.resources import files
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any, Self
from urllib.parse import parse_qsl

from theseus.demo import pages
from theseus.demo.data import DemoData

_PLACEHOLDER_ORIGIN = "https://homes.example"
"""The origin in the bundled agent files, which `write_agents` replaces with the server's."""


class DemoSite:
    """A context manager that serves the demo site on loopback. With `port` 0, a free port is chosen."""

    def __init__(self, port: int = 0) -> None:
        self.data = DemoData()
        self.requests: list[str] = []
        """The request log, with entries such as "POST /search"."""
        self.alerts: list[dict[str, Any]] = []
        """The events that were posted to its webhook, `/hook`."""
        self._lock = threading.Lock()
        self._server = _DemoServer(("127.0.0.1", port), _DemoRequestHandler)
        self._server.site = self
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
        self._thread.join()

    def url(self, path: str = "") -> str:
        return f"http://127.0.0.1:{self._server.server_address[1]}{path}"

    def change(self) -> list[str]:
        """Change the site, and return a description of each change."""
        with self._lock:
            return self.data.apply_next_change()

    def write_agents(self, root: Path) -> None:
        """Write agent files that watch this site into the workspace directory `root`."""
        (root / "agents").mkdir(parents=True, exist_ok=True)
        for agent_file in (files("theseus.demo") / "agents").iterdir():
            text = agent_file.read_text(encoding="utf-8").replace(_PLACEHOLDER_ORIGIN, self.url())
            (root / "agents" / agent_file.name).write_text(text, encoding="utf-8")

    def handle_request(self, method: str, target: str, body: bytes) -> tuple[str, str] | None:
        """Return the content type and body of the response to `target`, or None for a 404."""
        path, _, query = target.partition("?")
        with self._lock:
            self.requests.append(f"{method} {target}")
            if path == "/hook" and method == "POST":
                self.alerts += json.loads(body)["events"]
                return "text/plain", "Thanks"
            if path == "/news.xml":
                return "application/rss+xml", pages.render_feed(self.data, self.url())
            page = self._render_path(path, dict(parse_qsl(body.decode() or query)))
            return None if page is None else ("text/html", page)

    def _render_path(self, path: str, parameters: dict[str, str]) -> str | None:
        match path.split("/")[1:]:
            case [""]:
                return pages.render_home()
            case ["search"]:
                return pages.render_search_results(
                    self.data, parameters.get("city", ""), int(parameters.get("page", 1))
                )
            case ["house", house_id]:
                return next(
                    (pages.render_house(house) for house in self.data.houses if str(house.id) == house_id),
                    None,
                )
            case ["shop", "lamp"]:
                return pages.render_lamp(self.data)
            case ["terms"]:
                return pages.render_terms(self.data)
        return None


class _DemoServer(ThreadingTCPServer):
    site: DemoSite
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 64


class _DemoRequestHandler(BaseHTTPRequestHandler):
    server: _DemoServer

    def do_GET(self) -> None:
        try:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            response = self.server.site.handle_request(self.command, self.path, body)
        except ValueError, LookupError, TypeError:
            return self.send_error(400)
        if response is None:
            return self.send_error(404)
        content_type, text = response
        content = text.encode()
        self.send_response(200)
        self.send_header("Content-Type", f"{content_type}; charset=utf-8")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)
        return None

    do_POST = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        pass
