"""Finds the pages that the last check saw: among the stored versions, or among the live pages."""

import threading
from collections import Counter
from collections.abc import Iterator
from tempfile import SpooledTemporaryFile
from typing import Any

from msgspec.structs import replace

from theseus.documents.document import EXTRACTED_TEXT_CONTENT_TYPE
from theseus.fetch import FetchSession, Page, Request, Validators
from theseus.fetch.errors import FetchError
from theseus.fetch.refresh import find_refresh
from theseus.runner.offline_session import build_page, make_not_found_error
from theseus.runner.page_cache import MAX_BUFFERED_BYTES, compute_body_hash
from theseus.runner.stored_check import StoredCheck


class RecordingSession:
    """Wraps the session of a live check, and keeps its pages for a replay. Large bodies spill to disk."""

    def __init__(self, session: FetchSession) -> None:
        self._session = session
        self._entries: dict[Request, tuple[Page, int, int]] = {}
        self._bodies = SpooledTemporaryFile(MAX_BUFFERED_BYTES)  # noqa: SIM115  (closed by `close`)
        self._lock = threading.Lock()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session, name)

    async def fetch(self, request: Request, validators: Validators | None = None, **options: Any) -> Page:
        page = await self._session.fetch(request, validators, **options)
        with self._lock:
            offset = self._bodies.seek(0, 2)
            self._entries[request] = (
                replace(page, body=b"", parsed=None),
                offset,
                self._bodies.write(page.body),
            )
        return page

    async def close(self) -> None:
        with self._lock:
            self._bodies.close()
        await self._session.close()

    def iter_metadata(self) -> Iterator[Page]:
        """Yield the recorded pages without their bodies."""
        return (page for page, _, _ in list(self._entries.values()))

    def load_page(self, request: Request) -> Page | None:
        if request not in self._entries:
            return None
        page, offset, size = self._entries[request]
        with self._lock:
            self._bodies.seek(offset)
            return replace(page, body=self._bodies.read(size), is_shared=False)


class OldPages:
    """Answers the requests of one replay, and tracks how faithful the answers were.

    With `until`, it serves the versions of that time instead of the pages of the last check.
    """

    def __init__(
        self, stored: StoredCheck, live: RecordingSession, parsed_hashes: set[int], until: float | None = None
    ) -> None:
        """`parsed_hashes` are the request hashes of the live pages that a wrapper has read."""
        self._stored, self._live, self._parsed_hashes, self._until = stored, live, parsed_hashes, until
        self._start_request = stored.agent.build_request(stored.start.url)
        self._body_hashes = {state.body_hash for state in stored.state.pages}
        self._request_hashes = {state.request_hash for state in stored.state.pages} - {0}
        self._live_counts = Counter(self._get_key(page.request) for page in live.iter_metadata())
        self._served_hashes: set[int] = set()
        self._has_served_raw_page = False
        self._has_served_stale_page = False
        self.optional_urls: set[str] = set()
        """URLs whose absence leaves no trace: the links of a crawl, and the end of numbered pages."""
        self.new_requests: set[Request] = set()
        """Requests that the last check did not make, for states that have no request hashes."""

    @property
    def has_old_pages(self) -> bool:
        return bool(self._served_hashes)

    @property
    def is_exact(self) -> bool:
        return not self._has_served_stale_page or len(self._served_hashes) == 1

    @property
    def covers_last_check(self) -> bool:
        """False if the replay missed a page for another reason than that the plan no longer reads it."""
        states = [state for state in self._stored.state.pages if not state.is_detail]
        if self._has_served_raw_page:
            # The live sitemap no longer lists the pages that were removed.
            return len(self._served_hashes) >= len({state.request_hash or state.id for state in states})
        missed_hashes = {state.request_hash for state in states} - self._served_hashes
        return missed_hashes.isdisjoint(self._parsed_hashes)

    def find_page(self, request: Request) -> Page:
        """Return the old page of `request`. Raises FetchError if it is unknown, or did not exist."""
        request_hash, live = self._stored.hash_request(request), self._live.load_page(request)
        if self._request_hashes:
            was_requested = request_hash in self._request_hashes
        else:
            was_requested = request not in self.new_requests
        if live and self._until is None and compute_body_hash(live) in self._body_hashes:
            page: Page | None = live
        else:
            # Detail pages have versions but no state. A version does not tell which form it answered.
            is_link = request.body is None and request != self._start_request
            page = self._load_version(request, live) if was_requested or is_link else None
        if page:
            self._served_hashes.add(request_hash)
            self._has_served_stale_page |= compute_body_hash(page) not in self._body_hashes
            return page
        if live and request_hash not in self._parsed_hashes:
            # No history is kept of a page that no wrapper reads, such as a sitemap.
            self._has_served_raw_page = True
            return live
        if was_requested and (live or self._request_hashes):
            raise FetchError("the page of the last check is not stored")
        if live is None or self._has_served_raw_page or request.url in self.optional_urls:
            raise make_not_found_error(request)
        # Only the new rules lead to this page, so it starts its own baseline.
        return live

    def _load_version(self, request: Request, live: Page | None) -> Page | None:
        stored, key = self._stored, self._get_key(request)
        versions = stored.shared.store.versions
        candidates = versions.list_page(stored.agent.name, key, until=self._until, limit=2, newest_first=True)
        # A large check writes versions ahead of its commit.
        if (
            len(candidates) > 1
            and live
            and (candidates[0].at, candidates[0].digest) == (stored.start_time, live.digest)
        ):
            del candidates[0]
        if not candidates or candidates[0].content_type == EXTRACTED_TEXT_CONTENT_TYPE:
            return None
        version = candidates[0]
        if (body := versions.load_bodies([version.id]).get(version.id)) is None:
            return None
        page = build_page(request, version.content_type, stored.agent.mask.reveal(body))
        if live and page.url != live.url and find_refresh(page, None):
            return live  # An earlier release stored the redirect instead of its target.
        if live:
            # A version has neither the final URL nor the Link header.
            page.url, page.next_url = live.url, live.next_url
        is_ambiguous = self._live_counts[key] > 1 and compute_body_hash(page) not in self._body_hashes
        return None if is_ambiguous else page

    def _get_key(self, request: Request) -> str:
        if request == self._start_request:
            return self._stored.start.url
        return self._stored.agent.mask.redact_url(request.url)
