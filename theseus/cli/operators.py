"""`theseus operators`: print the operator reference."""

from pathlib import Path

import click

from theseus.cli.output import print_line
from theseus.errors import InputError
lazy from theseus.config.plugins import find_workspace_root
lazy from theseus.dataflow.declaration import to_snake_case
lazy from theseus.operators.loading import PlanLoader
lazy from theseus.operators.reference import render_operator, render_reference


@click.command
@click.argument("name", required=False, metavar="[NAME]", help="Show only this operator.")
def command(name: str | None) -> None:
    """Describe the operators that a plan can use, including those that the workspace defines."""
    loader = PlanLoader(find_workspace_root(Path.cwd()))
    if name is None:
        print_line(render_reference(loader.workspace_operators).rstrip())
    elif operator_type := loader.find_operator(operator_name := to_snake_case(name)):
        print_line(render_operator(operator_name, operator_type))
    else:
        raise InputError(f'there is no operator "{name}".{loader.suggest_operator(name)}')
