"""Creating an agent for a page: fetching the page, trying settings on it, and choosing a file name."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from msgspec import structs

from theseus.agents.loader import Agent
from theseus.agents.paths import SETTINGS_FILE, list_agent_files
from theseus.documents import Document
from theseus.documents.wrapper import ParseResult, Wrapper
from theseus.errors import InputError
from theseus.fetch import Access, Fetcher, FetchSession, Page, Request
from theseus.fetch.errors import FetchError, ForbiddenError, StatusError
from theseus.operators.bounded_calls import call_bounded
from theseus.workspace.model import Fields
lazy from theseus.inference import Suggestion, suggest_fields, suggest_settings
lazy from theseus.inference.coverage import CoverageMeter
lazy from theseus.inference.second_page import check_second_page, find_second_page_url, remove_next_link


class ExtractionPreview(NamedTuple):
    records: list[Fields]
    warnings: list[str]
    # The fraction of the page's main content that is watched.
    coverage: float


async def suggest_agent_settings(agent: Agent, fetcher: Fetcher) -> tuple[Document, list[Suggestion]]:
    """Return the first page of `agent` and the ways to watch it, best first.

    If a suggestion has a next link, the second page is fetched to check it.
    """
    async with _open_session(agent, fetcher) as session:
        document = _build_document(agent, await session.fetch(agent.build_request(agent.urls[0])))
        suggestions = await _call_bounded(partial(suggest_settings, document), document)
        return document, await _check_next_link(suggestions, document, agent, session)


async def suggest_record_fields(
    agent: Agent, fetcher: Fetcher, document: Document, records: str
) -> Suggestion:
    """Suggest the key, fields and next link for the selector `records` in the first page of `agent`."""
    suggestion = await _call_bounded(partial(suggest_fields, document, records), document)
    async with _open_session(agent, fetcher) as session:
        return (await _check_next_link([suggestion], document, agent, session))[0]


@asynccontextmanager
async def _open_session(agent: Agent, fetcher: Fetcher) -> AsyncIterator[FetchSession]:
    fetcher.register_limits(agent.access)
    session = fetcher.visit(agent.access)
    try:
        yield session
    finally:
        await session.close()


def _build_document(agent: Agent, page: Page) -> Document:
    document = page.to_document()
    return Document(
        agent.mask.redact(document.body),
        document.content_type,
        agent.mask.redact_url(document.url),
        agent.config.encoding,
        document.next_url,
    )


async def _call_bounded[T](function: Callable[[], T], *documents: Document) -> T:
    return await asyncio.to_thread(call_bounded, function, sum(len(document.body) for document in documents))


async def _check_next_link(
    suggestions: list[Suggestion], document: Document, agent: Agent, session: FetchSession
) -> list[Suggestion]:
    url = await _call_bounded(partial(find_second_page_url, suggestions, document), document)
    # A URL in which a secret has been redacted cannot be requested.
    if url is None or "${" in unquote(url):
        return suggestions
    try:
        page = await session.fetch(Request(url), is_followed_link=True)
        second_page = _build_document(agent, page)
    except FetchError as error:
        reason = f"the next page could not be read ({agent.mask.redact(str(error)).rstrip('.')})"
        # After any other failure the link is kept: without it, the later pages would go unwatched.
        is_permanent = isinstance(error, ForbiddenError) or (
            isinstance(error, StatusError) and error.status in (404, 410)
        )
        return [
            suggestion
            if "next" not in suggestion.settings
            else remove_next_link(suggestion, reason)
            if is_permanent
            else structs.replace(suggestion, notes=[f"The next link is unchecked: {reason}."])
            for suggestion in suggestions
        ]
    return await _call_bounded(
        partial(check_second_page, suggestions, document, second_page, url), document, second_page
    )


async def fetch_page_asset(url: str, access: Access, fetcher: Fetcher) -> Page:
    """Fetch a style sheet or image without a browser, under the network policy for followed links."""
    session = fetcher.visit(replace(access, browser=None))
    try:
        return await session.fetch(Request(url), is_followed_link=True)
    finally:
        await session.close()


def preview_extraction(agent: Agent, document: Document) -> ExtractionPreview:
    """Apply the selectors and `where` condition of `agent` to `document`. Warns about duplicate keys."""
    wrapper, rules = agent.compiled.wrapper, agent.compiled.rules
    if wrapper is None or rules is None:
        return ExtractionPreview([], [], 0)
    result, coverage = call_bounded(partial(_read_with_coverage, wrapper, document), len(document.body))
    records, warnings = result.records, list(result.notes)
    keys = {repr([record.get(field) for field in rules.key_fields]) for record in records}
    if rules.key_fields and len(keys) < len(records):
        warnings.append(
            f"Only {len(keys)} of the {len(records)} records have a distinct key. "
            "Records that share a key are all kept, and compared as a group."
        )
    condition = rules.where
    # A condition on a field that comes from a detail page cannot be evaluated here.
    if condition and condition.fields <= set(wrapper.field_names or condition.fields):
        records = list(filter(condition, records))
        warnings.append(f"{len(result.records) - len(records)} more do not pass the condition.")
    return ExtractionPreview(records, warnings, coverage)


def _read_with_coverage(wrapper: Wrapper, document: Document) -> tuple[ParseResult, float]:
    result = wrapper.read(document)
    is_list = result.kind == "records" and wrapper.records and document.format == "html"
    with document.lock:
        nodes = document.html.find_nodes(wrapper.records or "") if is_list else []
        return result, CoverageMeter(document, nodes).measure_coverage(wrapper)


def choose_agent_path(root: Path, name: str, *, exact: bool = False) -> Path:
    """Return the path for a new agent file, adding a numeric suffix if `name` is in use.

    Raises InputError if `name` is invalid, or if it is in use and `exact` is true.
    """
    if not re.fullmatch(r"\w[\w .-]{0,99}", name):
        raise InputError(f'"{name}" is not a valid agent name. Use letters, digits and dashes.')
    paths = list_agent_files(root)
    used_names = {path.stem.casefold() for path in paths} | {Path(SETTINGS_FILE).stem}
    if exact and name.casefold() in used_names:
        raise InputError(f'the name "{name}" is taken. Choose another.')
    candidates = (f"{name}-{suffix}" if suffix > 1 else name for suffix in count(1))
    unused_name = next(candidate for candidate in candidates if candidate.casefold() not in used_names)
    # Creating agents/ would hide any agent files in the workspace root.
    return (paths[0].parent if paths else root / "agents") / f"{unused_name}.yaml"
