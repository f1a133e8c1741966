"""`theseus schema`: the JSON Schema of agent files."""

import json

import click

from theseus.cli.output import print_line
lazy from theseus.web.api.openapi import build_agent_schema


@click.command
def command() -> None:
    """Print the JSON Schema of agent files, with which an editor can complete and check them.

    Save it with `theseus schema > agent.schema.json`, and begin an agent file with the line
    `# yaml-language-server: $schema=../agent.schema.json`.
    """
    print_line(json.dumps(build_agent_schema(), indent=2))
