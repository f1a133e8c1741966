"""Dispatches to a subcommand, and converts errors to messages and exit statuses."""

import atexit
import gc
import io
import sys
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from keyword import iskeyword

import click

from theseus.cli.output import print_error
from theseus.errors import InputError, TheseusError

# `copy-store` is the function `command` of `theseus.cli.copy_store`.
COMMANDS = {
    "demo": "Watch a bundled local site change, and see the alerts.",
    "init": "Create a workspace with an example agent.",
    "add": "Write an agent for a URL, with suggested selectors.",
    "try": "Show what an agent would extract; store and send nothing.",
    "run": "Check agents once and deliver their alerts.",
    "serve": "Run agents on their schedules, with a dashboard and an API.",
    "records": "Show or export an agent's current records.",
    "events": "Show the history of changes.",
    "diff": "Compare two stored versions of a page.",
    "backtest": "Show the events that an agent gives for past snapshots.",
    "backfill": "Store past snapshots as an agent's history.",
    "export": "Write an agent's history as a git repository, WARC or CSV.",
    "status": "Show failing and overdue agents, and undelivered alerts.",
    "notify": "Test destinations; retry or discard undelivered alerts.",
    "plan": "Draw an agent's or a plan's graph, with the last run's metrics.",
    "operators": "List the operators that plans can use.",
    "extract": "Run an xlog program over a directory, reusing the last run.",
    "index": "Index a directory of files for `find`.",
    "find": "Query every stored page version and indexed file.",
    "import": "Write agents from another monitor's file.",
    "schema": "Print the JSON Schema of agent files, for editors.",
    "rename": "Rename an agent and keep its history.",
    "prune": "Delete old history; current records always remain.",
    "backup": "Write a consistent copy of the store.",
    "copy-store": "Move a workspace's state to another database.",
    "verify": "Check the store's integrity.",
}
_STARTUP_GC_THRESHOLD = 200_000


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command line. The exit status is 0 on success, 1 on failure, and 2 on invalid input."""
    _tune_garbage_collector()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Page text may contain characters that the terminal's encoding cannot represent.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _root_command(arguments, prog_name="theseus")
    except (TheseusError, OSError) as error:
        print_error(str(error))
        sys.exit(2 if isinstance(error, InputError) else 1)


@cache
def _tune_garbage_collector() -> None:
    """Collect less often, and not at exit. Commands allocate many objects but few reference cycles."""

    def freeze_startup_objects(_phase: str, _info: object) -> None:
        # The objects alive at the first collection mostly belong to modules, and are never freed.
        gc.callbacks.remove(freeze_startup_objects)
        gc.freeze()
        # A forked worker inherits this callback, but has set its own threshold.
        if gc.get_threshold()[0] == _STARTUP_GC_THRESHOLD:
            gc.set_threshold(50_000, 20, 20)

    gc.set_threshold(_STARTUP_GC_THRESHOLD)
    gc.callbacks.append(freeze_startup_objects)
    atexit.register(gc.freeze)


class _LazyCommandGroup(click.Group):
    """Imports only the module of the requested subcommand."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            raise click.NoSuchCommand(cmd_name, possibilities=COMMANDS, ctx=ctx)
        module_name = f"{cmd_name}_" if iskeyword(cmd_name) else cmd_name.replace("-", "_")
        command: click.Command = import_module(f"theseus.cli.{module_name}").command
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            # Click would exit with status 1.
            print_error("interrupted.")
            sys.exit(130)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(
    cls=_LazyCommandGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100, "show_default": True},
)
@click.version_option(
    package_name="theseus-monitor", message="%(prog)s %(version)s", help="Show the version."
)
def _root_command() -> None:
    """Watch pages and learn which records are new, changed or gone.

    New here? Start with `theseus demo`.
    """
