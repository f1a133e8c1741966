"""`theseus serve`: run the scheduler, the dashboard and the API."""

import gc
import logging
import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path
lazy import asyncio

import click

from theseus.cli import options
from theseus.cli.output import escape_controls, print_line
from theseus.cli.workspaces import run_async
from theseus.formatting import format_count
lazy from theseus.cluster import use_cluster
lazy from theseus.config.plugins import find_workspace_root
lazy from theseus.web.credentials import load_token
lazy from theseus.web.server import create_listener, get_local_url, parse_public_origin, run_server
lazy from theseus.workspace.facade import AsyncWorkspace

DEFAULT_PORT = 8787
LOOPBACK_ADDRESS = "127.0.0.1"


@click.command
@click.argument(
    "directory",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=".",
    help="The workspace.",
)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=DEFAULT_PORT, metavar="N", help="0 selects a free port."
)
@click.option("--host", default=LOOPBACK_ADDRESS, metavar="ADDRESS", help="The address to listen on.")
@click.option("--public-url", metavar="URL", help="The external URL, if it has a host name or a proxy.")
@options.cluster
@options.db
def command(
    directory: Path, port: int, host: str, public_url: str | None, cluster: str | None, db: str | None
) -> None:
    """Run a workspace's agents on their schedules, with a dashboard and an API.

    The token is THESEUS_TOKEN. If that is unset, one is generated, shown once and saved in .theseus/token.
    """
    serve_workspace(
        find_workspace_root(directory), host=host, port=port, public_url=public_url, cluster=cluster, db=db
    )


def serve_workspace(
    root: Path,
    *,
    host: str = LOOPBACK_ADDRESS,
    port: int = DEFAULT_PORT,
    public_url: str | None = None,
    cluster: str | None = None,
    db: str | None = None,
    background_task: Callable[[], Awaitable[None]] | None = None,
) -> None:
    """Serve the workspace at `root` until SIGTERM or SIGINT, running `background_task` meanwhile."""

    async def serve_until_stopped() -> None:
        stop_event, loop = asyncio.Event(), asyncio.get_running_loop()
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(signal_number, lambda *_: loop.call_soon_threadsafe(stop_event.set))
        async with AsyncExitStack() as stack:
            listener = stack.enter_context(create_listener(host, port))
            workspace = await stack.enter_async_context(AsyncWorkspace(root, db))
            _configure_logging(workspace.secrets.redact)
            if cluster:
                await stack.enter_async_context(use_cluster(workspace, cluster))
            await workspace.start()
            token, is_new_token = load_token(workspace.root)
            service = await stack.enter_async_context(run_server(workspace, listener, token, public_origin))
            _print_banner(
                len(service.registry.entries),
                str(public_origin or get_local_url(listener)),
                token if is_new_token else None,
            )
            _tune_interpreter()
            if background_task:
                stack.callback(asyncio.ensure_future(background_task()).cancel)
            await stop_event.wait()

    public_origin = parse_public_origin(public_url) if public_url else None
    run_async(serve_until_stopped())


def _tune_interpreter() -> None:
    """Configure garbage collection and thread switching for low latency in a long-running process."""
    # Freezing the loaded agents keeps frequent collections short.
    gc.collect()
    gc.freeze()
    gc.set_threshold(10_000, 5, 5)
    # A request's thread releases the GIL at every row that it reads, and waits this long to reacquire it.
    sys.setswitchinterval(0.0005)


def _print_banner(agent_count: int, url: str, new_token: str | None) -> None:
    print_line(f"Serving {format_count(agent_count, 'agent')} at ", (url, "bold"), ". Ctrl-C stops.")
    if new_token:
        print_line("Sign in with ", (f"{url}/?token={new_token}", "cyan"))
        print_line(("This token is shown only now. It is kept in the workspace's .theseus/token.", "dim"))


def _configure_logging(redact: Callable[[str], str]) -> None:
    class RedactingFormatter(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            return escape_controls(redact(super().format(record)))

    handler = logging.StreamHandler()
    handler.setFormatter(RedactingFormatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logger = logging.getLogger("theseus")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    # aiohttp logs a malformed request verbatim, including any token.
    logging.getLogger("aiohttp.server").disabled = True
