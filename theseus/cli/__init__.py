"""The `theseus` command. Each subcommand is a module in this package, listed in `app.COMMANDS`."""

from theseus.cli.app import main

__all__ = ["main"]
