"""Reads an agent's stored page versions as snapshots."""

from collections.abc import Iterator, Mapping
from functools import partial

from theseus.agents.loader import Agent
from theseus.documents.document import EXTRACTED_TEXT_CONTENT_TYPE
from theseus.errors import InputError
from theseus.fetch import Page, Request
from theseus.runner.history_run import Snapshot
from theseus.runner.offline_session import build_page, make_not_found_error
from theseus.store import Store
from theseus.workspace.model import VersionMetadata, format_timestamp


class StoredHistory:
    """One snapshot for each check of the agent `name` that stored a version or an event."""

    def __init__(self, store: Store | None, name: str, agent: Agent) -> None:
        """`agent` is the one that will read the snapshots."""
        versions = store.versions.list_page(name, limit=None) if store else []
        # Text that another monitor extracted would differ from every page.
        pages = [version for version in versions if version.content_type != EXTRACTED_TEXT_CONTENT_TYPE]
        versions = pages or versions
        start_urls = {url: url for url in agent.start_urls}
        if len(agent.urls) == 1 and not any(version.source_url in start_urls for version in versions):
            start_urls = {versions[-1].source_url: agent.urls[0]} if versions else {}
        self._checks: dict[tuple[float, str], list[VersionMetadata]] = {}
        for version in versions:
            if version.source_url in start_urls:
                self._checks.setdefault((version.at, version.source_url), []).append(version)
        if store is None or not self._checks:
            raise InputError(
                f'"{name}" has no stored pages for these start URLs. '
                "Check it first, or name a directory or a git repository of snapshots."
            )
        self._store, self._agent, self._start_urls = store, agent, start_urls
        # A check that confirms an event sees the pages that an earlier one has stored.
        check_keys = list(self._checks)
        for event in store.events.stream(agents=[name], kinds=["new", "changed", "removed"], everything=True):
            if event.url in start_urls:
                self._checks.setdefault((event.at, event.url), [])
        is_chronological = check_keys == sorted(check_keys, key=lambda key: key[0])
        self._order = sorted(self._checks, key=lambda key: key[0]) if is_chronological else check_keys

    def __len__(self) -> int:
        return len(self._order)

    def __iter__(self) -> Iterator[Snapshot]:
        rules = self._agent.compiled.rules
        pages_by_start: dict[str, dict[str, VersionMetadata]] = {}
        for time, source_url in self._order:
            pages, start_url = pages_by_start.setdefault(source_url, {}), self._start_urls[source_url]
            versions = self._checks[time, source_url]
            for version in versions:
                pages[start_url if version.url == source_url else version.url] = version
            if pages:
                label = f"version {versions[0].id}" if versions else format_timestamp(time)
                check_count = 1 if versions or rules is None else max(1, rules.confirm - 1)
                yield Snapshot(time, label, [start_url], partial(self._find_page, dict(pages)), check_count)

    def _find_page(self, pages: Mapping[str, VersionMetadata], start_url: str, request: Request) -> Page:
        agent = self._agent
        is_start = request == agent.build_request(start_url)
        version = pages.get(start_url if is_start else agent.mask.redact_url(request.url))
        body = version and self._store.versions.load_bodies([version.id]).get(version.id)
        if version is None or body is None:
            raise make_not_found_error(request)
        return build_page(request, version.content_type, agent.mask.reveal(body))
