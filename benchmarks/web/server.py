"""The benchmarks' HTTP server. It runs in a subprocess and is minimal, since it shares CPUs with the clients.

Each of the hosts 127.0.0.1 to 127.0.0.20 serves:

    /page/N     a real page with a monitored element; 2% of the pages change in each round
    /search     the first page of a form's results, linked to /list/N and /item/N; all delayed
    /control    sets the round and the noise flag, and returns the counters since the previous call
"""

import asyncio
import json
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from http.client import HTTPConnection
from itertools import count
from pathlib import Path

HOSTS = [f"127.0.0.{number}" for number in range(1, 21)]
CHANGE_EVERY = 50
LISTING_PAGE_COUNT = 40
ROWS_PER_PAGE = 5
NEW_ROWS_PER_ROUND = 3
LATENCY_SECONDS = 0.2


class SiteState:
    def __init__(self, corpus_directory):
        # This size range gives an average page of about 55 KB.
        files = [
            file
            for file in sorted(corpus_directory.rglob("*.html"))
            if 31_000 < file.stat().st_size < 150_000
        ]
        self.pages = [file.read_bytes().rpartition(b"</body>") for file in files]
        self.round_index, self.is_noisy, self.tokens = 0, False, count()
        self.request_count, self.peak_concurrency, self.in_flight = 0, 0, Counter()

    def start_round(self, round_index, is_noisy):
        """Set the round and the noise flag, reset the counters, and return their previous values as JSON."""
        sizes = [sum(map(len, page)) for page in self.pages]
        counters = {
            "requests": self.request_count,
            "peak_concurrency": self.peak_concurrency,
            "page_bytes": sum(sizes) // len(sizes),
        }
        self.round_index, self.is_noisy = int(round_index), is_noisy == "1"
        self.request_count = self.peak_concurrency = 0
        return [json.dumps(counters).encode()]

    def render_page(self, number):
        prefix, closing_tag, suffix = self.pages[number % len(self.pages)]
        token = next(self.tokens) if self.is_noisy else 0
        price = 100 + (number + self.round_index) // CHANGE_EVERY
        inserted_html = f'<input type="hidden" value="{token}"><p id="watch">Item {number} costs ${price}</p>'
        return [prefix, inserted_html.encode(), closing_tag, suffix]

    def render_listing(self, page_number):
        """Render listing page `page_number`. Each round prepends new items, which shifts every page."""
        first_id = (
            LISTING_PAGE_COUNT * ROWS_PER_PAGE
            + self.round_index * NEW_ROWS_PER_ROUND
            - (page_number - 1) * ROWS_PER_PAGE
        )
        stop_id = 0 if page_number == LISTING_PAGE_COUNT else first_id - ROWS_PER_PAGE
        rows = "".join(
            f'<div class="house" data-id="{house_id}">'
            f'<a href="/item/{house_id}">House {house_id}</a><b>${house_id},000</b></div>'
            for house_id in range(first_id, stop_id, -1)
        )
        link = (
            f'<a class="next" href="/list/{page_number + 1}">Next</a>'
            if page_number < LISTING_PAGE_COUNT
            else ""
        )
        return [f"<html><body>{rows}{link}</body></html>".encode()]

    def render_delayed_page(self, route, number):
        if route == "item":
            return [f'<html><body><p class="agency">Agency {number}</p></body></html>'.encode()]
        if route == "robots.txt":
            return [b"User-agent: *\nDisallow: /private\n"]
        return self.render_listing(int(number or 1))


class HttpProtocol(asyncio.Protocol):
    def __init__(self, state):
        self.state = state
        self.buffer = b""

    def connection_made(self, transport):
        self.transport = transport
        self.host = transport.get_extra_info("sockname")[0]

    def data_received(self, data):
        self.buffer += data
        head, separator, body = self.buffer.partition(b"\r\n\r\n")
        if not separator or (head.startswith(b"POST") and not body):
            return
        self.buffer, state = b"", self.state
        route, _, argument = head.split(b" ", 2)[1].decode()[1:].partition("/")
        if route == "control":
            self.send_response(state.start_round(*argument.split("/")))
            return
        state.request_count += 1
        if route == "page":
            self.send_response(state.render_page(int(argument)))
            return
        state.in_flight[self.host] += 1
        state.peak_concurrency = max(state.peak_concurrency, state.in_flight[self.host])
        asyncio.get_running_loop().call_later(
            LATENCY_SECONDS, self.send_delayed_response, state.render_delayed_page(route, argument)
        )

    def send_delayed_response(self, chunks):
        self.state.in_flight[self.host] -= 1
        if not self.transport.is_closing():
            self.send_response(chunks)

    def send_response(self, chunks):
        head = b"HTTP/1.1 200 OK\r\nContent-Type: text/html; charset=utf-8\r\nContent-Length: %d\r\n\r\n"
        self.transport.writelines([head % sum(map(len, chunks)), *chunks])


async def serve_hosts(corpus_directory):
    state, port, servers = SiteState(corpus_directory), 0, []
    for host in HOSTS:
        servers.append(
            await asyncio.get_running_loop().create_server(lambda: HttpProtocol(state), host, port)
        )
        port = servers[0].sockets[0].getsockname()[1]
    print(port, flush=True)
    await asyncio.to_thread(sys.stdin.read)  # stdin closes when the parent exits, even if it is killed.


class ServerHandle:
    def __init__(self, port):
        self.port = port

    def url(self, path, host=0):
        return f"http://{HOSTS[host % len(HOSTS)]}:{self.port}{path}"

    def start_round(self, round_index=0, is_noisy=False):
        """Start round `round_index`, and return the server's counters since the previous call."""
        connection = HTTPConnection(HOSTS[0], self.port)
        connection.request("GET", f"/control/{round_index}/{is_noisy:d}")
        return json.load(connection.getresponse())


@contextmanager
def run_server():
    """Run the server in a subprocess, and yield its ServerHandle."""
    from tests.support.dependencies import get_corpus_directory

    command = [sys.executable, __file__, get_corpus_directory("slow-sigplan") / "11"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield ServerHandle(int(process.stdout.readline()))


if __name__ == "__main__":
    import uvloop

    uvloop.run(serve_hosts(Path(sys.argv[1])))
