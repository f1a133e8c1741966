"""Finds the credentials that are written literally in an agent's settings or plan."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec import DecodeError, Struct, json, to_builtins
from msgspec.structs import asdict

from theseus.agents.config import AgentConfig
from theseus.config.credentials import Credential, classify_name, find_credentials, find_url_credentials
from theseus.dataflow import Plan
from theseus.fetch import Request

_REQUEST_SETTINGS = ("form", "json", "headers", "cookies", "proxy", "login", "browser", "inputs")


def find_agent_credentials(config: AgentConfig, plan: Plan) -> Iterator[Credential]:
    """Yield the credentials of every request of an agent, except those in its start URLs."""
    for name in _REQUEST_SETTINGS:
        if setting := getattr(config, name):
            yield from find_credentials(to_builtins(setting), name)
    yield from find_url_credentials(config.next)
    if config.details:
        yield from find_url_credentials(config.details.url)
    if config.plan:
        yield from _find_in_setting(plan, "")
    for setting in (config.extract, config.language_model):
        yield from find_credentials(getattr(setting, "key", None), "api_key")
        yield from find_url_credentials(getattr(setting, "endpoint", ""))
    if isinstance(config.sitemap, Struct):
        yield from _find_in_setting(config.sitemap, "")


def _find_in_setting(value: Any, name: str) -> Iterator[Credential]:
    """Search `value`, the setting `name` of an operator. Other names, such as `key`, refer to fields."""
    if isinstance(value, Plan):
        for input_name, plan_input in value.inputs.items():
            yield from find_credentials(plan_input.default, input_name)
        for step in value.steps.values():
            for parameter in step.declaration.parameters:
                yield from _find_in_setting(getattr(step.operator, parameter), parameter)
    elif isinstance(value, Request):
        yield from find_url_credentials(value.url)
        yield from find_url_credentials("?" + (value.body or b"").decode(errors="replace"))
        with suppress(DecodeError):
            yield from find_credentials(json.decode(value.body or b""))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _find_in_setting(item, name)
    elif isinstance(value, Struct):
        yield from _find_in_setting(asdict(value), name)
    elif name in _REQUEST_SETTINGS or classify_name(name) in ("password", "token"):
        yield from find_credentials(value, name)
    elif isinstance(value, dict) and name != "fields":
        for key, item in value.items():
            yield from _find_in_setting(item, str(key))
    elif isinstance(value, str):
        yield from find_url_credentials(value)
