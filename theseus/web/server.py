"""Runs the service and its web application on a TCP port."""

import errno
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from yarl import URL

from theseus.errors import InputError
from theseus.service import Service
from theseus.web.app import create_app
from theseus.workspace.facade import AsyncWorkspace


def create_listener(host: str, port: int) -> socket.socket:
    """Bind a socket. Call this first, so that an accidental second server exits before it runs any check."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise InputError(
                f"port {port} is in use. Stop the process that uses it, or choose another with --port."
            ) from None
        raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}.") from None


def parse_public_origin(text: str) -> URL:
    try:
        url = URL(text)
        if url.scheme in ("http", "https") and url.host and url.path == "/":
            return url.origin()
    except ValueError:
        pass
    raise InputError(
        f'--public-url cannot be "{text}". Give a host without a path, as in https://watch.example.org.'
    )


def get_local_url(listener: socket.socket) -> URL:
    """Return the dashboard's URL for a browser on this machine."""
    host, port = listener.getsockname()[:2]
    return URL.build(scheme="http", host={"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), port=port)


@asynccontextmanager
async def run_server(
    workspace: AsyncWorkspace, listener: socket.socket, token: str, public_url: URL | None = None
) -> AsyncIterator[Service]:
    """Run the service and serve HTTP on `listener` for the duration of the `async with` block."""
    service = Service(workspace, f"{socket.gethostname()}:{listener.getsockname()[1]}")
    await workspace.start()
    workspace.dispatcher.dashboard_url = str(public_url or get_local_url(listener))
    # No access log: URLs can contain tokens.
    runner = web.AppRunner(create_app(service, token, public_url), access_log=None, shutdown_timeout=1)
    async with service.run():
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            yield service
        finally:
            await runner.cleanup()
