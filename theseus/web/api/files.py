"""Endpoints that read, validate, dry-run, save, repair and delete agent files."""

import asyncio
from pathlib import Path
from typing import Any

from msgspec import Struct
from xxhash import xxh3_64_hexdigest

from theseus.agents.config import to_list
from theseus.agents.loader import Agent
from theseus.config.text_file import read_text
from theseus.errors import TheseusError
from theseus.inference import format_agent_yaml
from theseus.web.api.agents import OkResponse, get_registry_entry, get_runnable_agent
from theseus.web.api.events import get_stored_event
from theseus.web.redaction import hide_secrets, restore_secrets
from theseus.web.routing import ConflictError, Id, NotFoundError, RequestContext, RouteTable
from theseus.workspace.agent_creation import choose_agent_path
from theseus.workspace.agent_editing import (
    build_ignore_settings,
    delete_agent_file,
    is_text_watch,
    parse_agent_text,
    write_agent_file,
)
from theseus.workspace.events import find_proposed_repair, list_noise_rules

routes = RouteTable()

MAX_SAMPLE_RECORDS = 50


class AgentText(Struct):
    name: str
    text: str
    """Literal secrets are replaced by HIDDEN-... placeholders. Saving restores them."""
    revision: str


class ValidationResult(Struct):
    schedule: str
    urls: int


class DryRunResult(Struct):
    records: list[dict[str, Any]]
    """The first 50 records."""
    total: int
    notes: list[str]


class RepairInfo(Struct):
    settings: dict[str, Any]
    """The keys to replace in the agent file."""
    text: str
    """`settings` as YAML."""


@routes("GET /api/agents/{name}/file")
def read_file(ctx: RequestContext, name: str) -> AgentText:
    """Return the text of an agent's file."""
    text = read_text(get_registry_entry(ctx, name).path)
    redacted_text, _ = hide_secrets(text, ctx.state.credentials.get_placeholder)
    return AgentText(name, redacted_text, xxh3_64_hexdigest(text.encode()))


@routes("POST /api/validate")
def validate_agent(ctx: RequestContext, text: str, name: str = "") -> ValidationResult:
    """Validate the text of an agent file without saving it. An error has status 400 and a line number."""
    agent = parse_unsaved_agent(ctx, text, name)
    return ValidationResult(str(agent.schedule), len(agent.start_urls))


@routes("POST /api/try")
async def try_agent(ctx: RequestContext, text: str, name: str = "") -> DryRunResult:
    """Return the records that `text` would extract from its first start URL. Nothing is stored or sent."""
    agent = await asyncio.to_thread(parse_unsaved_agent, ctx, text, name)
    result = await ctx.workspace.preview(agent, limit=1)
    records, failures = result.found, list(result.failures.values())
    if failures and not records:
        raise TheseusError(failures[0])
    return DryRunResult(records[:MAX_SAMPLE_RECORDS], len(records), failures)


@routes("POST /api/agents", status=201)
async def create_agent(ctx: RequestContext, name: str, text: str) -> AgentText:
    """Write a new agent file, and start a check."""
    async with ctx.state.file_lock:
        path = await asyncio.to_thread(choose_agent_path, ctx.workspace.root, name, exact=True)
        return await _save_and_check(ctx, path, text)


@routes("PUT /api/agents/{name}/file")
async def write_file(ctx: RequestContext, name: str, text: str, revision: str | None = None) -> AgentText:
    """Replace an agent's file, and start a check. If `revision` is given and outdated, the status is 409."""
    async with ctx.state.file_lock:
        if revision not in (None, read_file(ctx, name).revision):
            raise ConflictError(
                f'the file of "{name}" was edited elsewhere. Copy your text, then reload this page.'
            )
        return await _save_and_check(ctx, get_registry_entry(ctx, name).path, text)


@routes("DELETE /api/agents/{name}")
async def delete_agent(ctx: RequestContext, name: str) -> OkResponse:
    """Delete an agent's file. Its history remains."""
    path = get_registry_entry(ctx, name).path
    delete_agent_file(path)
    await ctx.service.reload_file(path)
    return OkResponse()


@routes("GET /api/agents/{name}/repair")
def get_repair(ctx: RequestContext, name: str) -> RepairInfo:
    """Return the selectors that a failing agent's alert proposed."""
    if repair := find_repair_info(ctx, name):
        return repair
    raise NotFoundError(f'no repair is proposed for "{name}".')


@routes("POST /api/agents/{name}/repair")
async def apply_repair(ctx: RequestContext, name: str) -> AgentText:
    """Write the proposed selectors to the agent's file."""
    repair = await asyncio.to_thread(get_repair, ctx, name)
    if any(agent.config.plan for agent in ctx.service.list_agents([name])):
        raise ConflictError(f'"{name}" runs a plan. Put these selectors in the step that reads the page.')
    return await _update_settings(ctx, name, repair.settings)


@routes("POST /api/agents/{name}/ignore")
async def ignore_text(ctx: RequestContext, name: str, text: str) -> AgentText:
    """Make a text watch drop every line that contains `text`. Each number in `text` matches any number."""
    agent = get_runnable_agent(ctx, name)
    if not is_text_watch(agent):
        raise ConflictError(f'"{name}" watches records. To ignore a field, give it "watch: false".')
    return await _update_settings(ctx, name, build_ignore_settings(agent, text))


@routes("POST /api/events/{id}/always_report")
async def overrule_suppression(ctx: RequestContext, id: Id, rule: str | None = None) -> AgentText:
    """Add the rules that suppressed the hunks of an event, or only `rule`, to its agent's `always_report`."""
    event = await asyncio.to_thread(get_stored_event, ctx, id)
    rules = [candidate for candidate in list_noise_rules(event) if rule in (None, candidate)]
    if not rules:
        raise ConflictError(f"event {id} has no such hunk that was suppressed as noise.")
    existing_rules = to_list(get_runnable_agent(ctx, event.agent).config.always_report)
    return await _update_settings(
        ctx, event.agent, {"always_report": list(dict.fromkeys(existing_rules + rules))}
    )


def find_repair_info(ctx: RequestContext, name: str) -> RepairInfo | None:
    settings = find_proposed_repair(ctx.reader, name)
    return RepairInfo(settings, format_agent_yaml(settings)) if settings else None


def parse_unsaved_agent(ctx: RequestContext, text: str, name: str = "") -> Agent:
    """Parse `text` as the file of the agent `name`, or as a new file if there is no such agent."""
    entries = ctx.service.registry.entries
    if name in entries:
        path = entries[name].path
    else:
        directory = next((entry.path.parent for entry in entries.values()), ctx.workspace.root / "agents")
        path = directory / ".draft.yaml"
    return parse_agent_text(ctx.reader, _restore_file_secrets(ctx, text, path), path)


def _restore_file_secrets(ctx: RequestContext, text: str, path: Path) -> str:
    """Replace the placeholders in `text` with the secrets that the file at `path` currently contains."""
    saved_text = read_text(path) if path.is_file() else ""
    _, secrets_by_placeholder = hide_secrets(saved_text, ctx.state.credentials.get_placeholder)
    return restore_secrets(text, secrets_by_placeholder)


async def _update_settings(ctx: RequestContext, name: str, settings: dict[str, Any]) -> AgentText:
    """Set the keys in `settings` in the file of the agent `name`, preserving its comments and layout."""
    if get_registry_entry(ctx, name).error:
        raise ConflictError(f'the file of "{name}" is invalid. Correct it first.')
    file = read_file(ctx, name)
    return await write_file(ctx, name, format_agent_yaml(settings, base_yaml=file.text), file.revision)


async def _save_and_check(ctx: RequestContext, path: Path, text: str) -> AgentText:
    def validate_and_write() -> None:
        restored_text = _restore_file_secrets(ctx, text, path)
        parse_agent_text(ctx.reader, restored_text, path)
        write_agent_file(path, restored_text)

    await asyncio.to_thread(validate_and_write)
    await ctx.service.reload_file(path)
    ctx.service.scheduler.request_checks(ctx.service.list_agents([path.stem]))
    return read_file(ctx, path.stem)
