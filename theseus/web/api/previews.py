"""Endpoints for the selector picker: fetching a page, suggesting settings, and trying them on it."""

import asyncio
import secrets
from typing import Any

from msgspec import Struct

from theseus.inference import Suggestion, derive_agent_name, format_agent_yaml
from theseus.web.api.files import MAX_SAMPLE_RECORDS, DryRunResult, parse_unsaved_agent
from theseus.web.routing import NotFoundError, RequestContext, RouteTable
from theseus.web.state import PagePreview
from theseus.workspace.agent_creation import (
    choose_agent_path,
    preview_extraction,
    suggest_agent_settings,
    suggest_record_fields,
)

routes = RouteTable()

MAX_CACHED_PREVIEWS = 4
_MAX_SOURCE_LENGTH = 50_000


class SuggestionInfo(Struct):
    """One suggested way to monitor a page."""

    kind: str
    settings: dict[str, Any]
    """Keys of an agent file."""
    records: int
    """The number of records that `settings` extracts."""
    coverage: float
    """The fraction of the page's main content that `settings` watches."""
    notes: list[str]

    @classmethod
    def from_suggestion(cls, suggestion: Suggestion) -> SuggestionInfo:
        return cls(
            suggestion.kind,
            suggestion.settings,
            len(suggestion.records),
            suggestion.coverage,
            suggestion.notes,
        )


class PreviewInfo(Struct):
    id: str
    url: str
    name: str
    """An unused agent name, derived from the URL."""
    format: str
    source: str | None
    """The first 50,000 characters of the page. Null for HTML and PDF."""
    suggestions: list[SuggestionInfo]
    """Best first."""


class PreviewResult(DryRunResult):
    text: str
    """The agent file for the submitted settings."""
    coverage: float
    """The fraction of the page's main content that they watch."""


@routes("POST /api/previews", status=201)
async def create_preview(ctx: RequestContext, url: str, browser: bool = False) -> PreviewInfo:
    """Fetch a page, and suggest its records, key, fields and next link. The last four previews are cached."""
    url = url.strip() if "://" in url else f"https://{url.strip()}"
    text = format_agent_yaml({"url": url, "retries": 0} | ({"browser": True} if browser else {}))
    agent = await asyncio.to_thread(parse_unsaved_agent, ctx, text)
    document, suggestions = await suggest_agent_settings(agent, ctx.workspace.fetcher)
    previews, preview_id = ctx.state.previews, secrets.token_hex(8)
    previews[preview_id] = PagePreview(document, agent)
    for expired_id in list(previews)[:-MAX_CACHED_PREVIEWS]:
        del previews[expired_id]
    path = await asyncio.to_thread(choose_agent_path, ctx.workspace.root, derive_agent_name(url))
    return PreviewInfo(
        id=preview_id,
        url=url,
        name=path.stem,
        format=document.format,
        source=None if document.format in ("html", "pdf") else document.text[:_MAX_SOURCE_LENGTH],
        suggestions=[SuggestionInfo.from_suggestion(suggestion) for suggestion in suggestions],
    )


@routes("POST /api/previews/{id}/fields")
async def suggest_preview_fields(ctx: RequestContext, id: str, records: str) -> SuggestionInfo:
    """Suggest the key, fields and next link for the record selector `records`."""
    preview = get_preview(ctx, id)
    return SuggestionInfo.from_suggestion(
        await suggest_record_fields(preview.agent, ctx.workspace.fetcher, preview.document, records)
    )


@routes("POST /api/previews/{id}/records")
def extract_from_preview(ctx: RequestContext, id: str, settings: dict[str, Any]) -> PreviewResult:
    """Apply `settings`, the keys of an agent file, to the previewed page, and return them as YAML."""
    document, text = get_preview(ctx, id).document, format_agent_yaml(settings)
    records, warnings, coverage = preview_extraction(parse_unsaved_agent(ctx, text), document)
    return PreviewResult(records[:MAX_SAMPLE_RECORDS], len(records), warnings, text, coverage)


def get_preview(ctx: RequestContext, preview_id: str) -> PagePreview:
    if preview := ctx.state.previews.get(preview_id):
        return preview
    raise NotFoundError("this preview has expired. Load the page again.")
