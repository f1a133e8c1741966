"""The Print operator."""

import json
import sys
from typing import Any

from theseus.dataflow import Input, Plan, Relation, Resource, operator
from theseus.dataflow.tokens import to_json_data


@operator(inline=True)
class Print:
    """Write a token to standard error, a line for each row, and pass it on. `label` starts each line."""

    token: Input[Any]
    label: str = ""

    def fire(self, token: Any, plan: Resource[Plan]) -> Any:
        prefix = f"{self.label}: " if self.label else ""
        rows: Any = token if isinstance(token, list | Relation) else [token]
        sys.stderr.write(
            "".join(
                f"{_escape_control_characters(prefix + _format_data(to_json_data(row, plan.redact)))}\n"
                for row in rows
            )
        )
        return token


def _format_data(data: Any) -> str:
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)


def _escape_control_characters(line: str) -> str:
    """Return `line` with unprintable characters escaped, so that page text cannot control the terminal."""
    return (
        line
        if line.isprintable()
        else "".join(
            character if character.isprintable() else json.dumps(character)[1:-1] for character in line
        )
    )
