"""Render an AgentBuilder as an agent file, and verify that the file loads."""

import re
from functools import lru_cache
from pathlib import Path

from msgspec import json

from theseus.agents.config import AgentConfig
from theseus.agents.loader import Agent, AgentLoader
from theseus.errors import InputError
from theseus.fetch import Browser
from theseus.importers.agent_builder import AgentBuilder
from theseus.inference.yaml_writer import format_agent_yaml
lazy from theseus.fetch import Access

IMPORT_MARKER_PATTERN = re.compile(r"^# Imported from \w+ \((\w{12})\)", re.M)
"""Matches the comment by which a later import recognizes the job."""

_REQUIRED_KEYS = {"form", "json", "method", "proxy", "select", "filters", "fields", "records", "format"}
_KEY_ORDER = {key: index for index, key in enumerate(AgentConfig.__struct_fields__)}


def load_agent(builder: AgentBuilder, loader: AgentLoader, path: Path) -> Agent | None:
    """Return the agent that `builder` describes, or None if its `url` is invalid.

    Each key that fails to load is removed from `builder.settings` and gets a note.
    """
    # A new Secrets per job: redacting the secrets of all earlier jobs would take quadratic time.
    loader.secrets = builder.secret_collector.create_secrets()
    while "url" in builder.settings:
        # Whether `browser` loads depends on the machine. Its steps have been validated already.
        fragments = {key: text for key, text in _render_settings(builder).items() if key != "browser"}
        try:
            return loader.parse("".join(fragments.values()), path)
        except InputError as error:
            if error.file != path:
                raise
            key_by_line = [key for key, text in fragments.items() for _ in range(text.count("\n"))]
            key = key_by_line[min(error.line or 1, len(key_by_line)) - 1]
            del builder.settings[key]
            builder.add_note(key, error.problem.removesuffix(".") + ".", is_required=key in _REQUIRED_KEYS)
    return None


def get_browser_error() -> str | None:
    """Return why agents with `browser` cannot load on this machine, or None if they can."""
    try:
        Access(browser=Browser())
    except InputError as error:
        return error.problem
    return None


def render_agent_file(builder: AgentBuilder, format: str, marker: str) -> str:
    comments = [f"Imported from {format} ({marker})."]
    comments += [f"To review: {note.setting}: {note.problem}" for note in dict.fromkeys(builder.notes)]
    return "".join([*(f"# {comment}\n" for comment in comments), *_render_settings(builder).values()])


def _render_settings(builder: AgentBuilder) -> dict[str, str]:
    """Return the YAML of each key of `builder.settings`, in the order of AgentConfig."""
    keys = sorted(builder.settings, key=_KEY_ORDER.__getitem__)
    return {key: _render_setting(json.encode({key: builder.settings[key]})) for key in keys}


@lru_cache(maxsize=4096)
def _render_setting(setting: bytes) -> str:
    """Convert the JSON `setting` to YAML. Cached, because this is slow and jobs share most settings."""
    return format_agent_yaml(json.decode(setting))
