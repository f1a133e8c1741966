"""The PageSource of a workspace: it fetches conditionally, and does not parse an unchanged page again."""

from copy import copy

from msgspec import Raw, json
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from theseus.changes.parsed_page import ParsedPage
from theseus.changes.state import PageState
from theseus.documents import Document, ParseResult, Wrapper
from theseus.documents.pagination import LINK_HEADER
from theseus.fetch import FetchSession, Page, Request, Validators
from theseus.fetch.errors import StatusError
from theseus.operators.bounded_calls import BoundedCaller
from theseus.operators.page_source import UNCHANGED, PageSource, Unchanged, compute_page_id, to_request
from theseus.runner.page_health import describe_degradation
from theseus.runner.stored_check import StoredCheck
from theseus.store.model import PageVersion

MAX_BUFFERED_BYTES = 32_000_000
"""Beyond this, page versions are written ahead of the commit."""
MAX_VERSIONS_TO_SEARCH = 50
REVALIDATION_SECONDS = 6 * 3600
"""After only 304 responses for this long, a page is fetched in full in case the server is wrong."""

_decode_result = json.Decoder(ParseResult).decode


class CachingPageSource(PageSource):
    def __init__(self, session: FetchSession, stored: StoredCheck, start_request: Request) -> None:
        configured_urls = stored.agent.compiled.configured_urls
        super().__init__(session, configured_urls or (start_request.url,), stored.shared.threads)
        self.bounded_caller = BoundedCaller(self._threads, stored.agent.compiled.limits, stored.agent.name)
        self.page_states: dict[int, PageState] = {}
        """The pages that this check has read."""
        self.encoded_results: dict[int, Raw] = {}
        self.versions: dict[str, PageVersion] = {}
        """The bodies of the changed pages, by page key."""
        self.parsed_count = 0
        self.has_changed_page = False
        self.is_start_page_absent = False
        self.degraded_pages: list[ParsedPage] = []
        """Pages whose records or next link have become unreadable. They are not cached."""
        self._stored = stored
        self._start_request = start_request
        self._cached_states = stored.page_states if stored.has_current_settings else {}
        self._buffered_bytes = 0
        self._revalidated_ids: set[int] = set()
        if body_hashes := {state.body_hash for state in self._cached_states.values()}:
            session.is_final_page = lambda page: compute_body_hash(page) in body_hashes

    async def fetch_page(self, target: Request | str, validators: Validators | None = None) -> Page:
        try:
            return await super().fetch_page(target, validators)
        except StatusError as error:
            if error.status in (404, 410) and to_request(target).url in self._configured_urls:
                self.is_start_page_absent = True
            raise

    async def read_page_if_changed(self, target: Request | str, wrapper: Wrapper) -> ParsedPage | Unchanged:
        cached = self._cached_states.get(compute_page_id(to_request(target), wrapper))
        if cached is None or not self._stored.is_idle:
            return await self.read_page(target, wrapper)
        page = await self._fetch_conditionally(target, wrapper, cached)
        if page.not_modified or compute_body_hash(page) == cached.body_hash:
            self._mark_unchanged(cached, page)
            return UNCHANGED
        text_hash = await self._compute_text_hash(page, wrapper) if cached.text_hash else 0
        if text_hash and text_hash == cached.text_hash:
            self._mark_unchanged(replace(cached, body_hash=compute_body_hash(page)), page)
            return UNCHANGED
        parsed = await self._parse(target, page, wrapper, keep_document=page.is_shared)
        state = self.page_states[parsed.id]
        if state.content_hash != cached.content_hash:
            return parsed
        # Only the markup changed, so it will probably change again.
        if parsed.result.kind == "text":
            state.text_hash = text_hash or await self._compute_text_hash(page, wrapper)
        return UNCHANGED

    async def parse_page(self, page: Page, wrapper: Wrapper) -> ParsedPage:
        cached = await self._load_cached_page(compute_page_id(page.request, wrapper))
        if cached and compute_body_hash(page) == cached[0].body_hash:
            return self._reuse_page(page.request, page, wrapper, *cached)
        return await super().parse_page(page, wrapper)

    def get_changed_document(self, page: ParsedPage) -> Document | None:
        version = self.versions.get(page.key)
        return None if version is None else Document(version.body, version.content_type, page.url)

    async def load_version(
        self, page: ParsedPage, version_hash: int, until: float | None = None
    ) -> Document | None:
        if version_hash and version_hash == page.version_hash and page.key in self.versions:
            return self.get_changed_document(page)
        return await self._threads.call(self._read_version, page, version_hash, until)

    def _read_version(self, page: ParsedPage, version_hash: int, until: float | None) -> Document | None:
        versions = self._stored.shared.store.versions
        until, limit = (None, MAX_VERSIONS_TO_SEARCH) if version_hash else (until, 1)
        for version in versions.list_page(
            self._stored.agent.name, page.key, until=until, limit=limit, newest_first=True
        ):
            for body in versions.load_bodies([version.id]).values():
                if version_hash in (0, xxh3_64_intdigest(body)):
                    return Document(body, version.content_type, page.url)
        return None

    def take_versions(self) -> list[PageVersion]:
        """Return the buffered page versions, and empty the buffer."""
        versions, self.versions, self._buffered_bytes = list(self.versions.values()), {}, 0
        return versions

    async def _fetch_and_parse(self, target: Request | str, wrapper: Wrapper, *, links: bool) -> ParsedPage:
        cached = await self._load_cached_page(compute_page_id(to_request(target), wrapper))
        page = await self._fetch_conditionally(target, wrapper, cached[0] if cached else None)
        if cached and (page.not_modified or compute_body_hash(page) == cached[0].body_hash):
            return self._reuse_page(target, page, wrapper, *cached)
        parsed = await self._parse(target, page, wrapper, links=links, keep_document=page.is_shared)
        is_link = parsed.number > 1 or (isinstance(target, Request) and not parsed.is_start)
        # A stored body would be Base64, in which the mask cannot find a secret.
        if is_link and page.request.body is None:
            self.page_states[parsed.id].prefetch_request = page.request
        return parsed

    async def _fetch_conditionally(
        self, target: Request | str, wrapper: Wrapper, cached: PageState | None
    ) -> Page:
        # A 304 says nothing about the Link header.
        validators = cached.validators if cached and wrapper.next != LINK_HEADER else None
        page = await self.fetch_page(target, validators)
        if not (cached and cached.verified_at and page.not_modified):
            return page
        # The absolute value also covers a clock that has stepped back.
        if abs(self._stored.start_time - cached.verified_at) < REVALIDATION_SECONDS:
            return page
        self._revalidated_ids.add(cached.id)
        return await self.fetch_page(target)

    def _had_records(self, target: Request | str, wrapper: Wrapper) -> bool:
        state = self._cached_states.get(compute_page_id(to_request(target), wrapper))
        return state is not None and state.record_count > 0

    async def _parse(
        self, target: Request | str, page: Page, wrapper: Wrapper, *, links: bool = False, keep_document: bool
    ) -> ParsedPage:
        parsed = await super()._parse(target, page, wrapper, links=links, keep_document=keep_document)
        self.parsed_count += 1
        old = self._stored.page_states.get(parsed.id)
        if old and (cause := await describe_degradation(parsed, page, old, self)):
            parsed.result = replace(parsed.result, is_complete=False, notes=[cause])
            self.degraded_pages.append(parsed)
        result, encoded = parsed.result, json.encode(parsed.result)
        content_hash = xxh3_64_intdigest(encoded)
        self.encoded_results[parsed.id] = Raw(encoded)
        cached = self._cached_states.get(parsed.id)
        is_changed = cached is None or cached.content_hash != content_hash
        is_distrusted = bool(old and old.distrusts_validators) or (
            is_changed and parsed.id in self._revalidated_ids
        )
        validators = None if is_distrusted or wrapper.next == LINK_HEADER else page.validators
        if cached and not is_changed:
            parsed.version_hash = cached.version_hash
        else:
            self.has_changed_page = True
            parsed.version_hash = await self._buffer_version(parsed.key, page, wrapper)
        self.page_states[parsed.id] = PageState(
            id=parsed.id,
            body_hash=compute_body_hash(page),
            content_hash=content_hash,
            validators=validators,
            has_end_marker=result.has_end_marker,
            encoding=result.encoding,
            record_count=len(result.records),
            tail_hash=parsed.tail_hash,
            request_hash=self._stored.hash_request(page.request),
            version_hash=parsed.version_hash,
            next_url=result.next_url,
            verified_at=self._stored.start_time if validators else 0.0,
            distrusts_validators=is_distrusted,
        )
        return parsed

    async def _load_cached_page(self, page_id: int) -> tuple[PageState, Raw] | None:
        state = self._cached_states.get(page_id)
        if state is None:
            return None
        encoded = (await self._stored.load_previous_state()).comparison.parse_results.get(page_id)
        return None if encoded is None else (state, encoded)

    def _reuse_page(
        self, target: Request | str, page: Page, wrapper: Wrapper, state: PageState, encoded: Raw
    ) -> ParsedPage:
        self._mark_unchanged(state, page)
        self.encoded_results[state.id] = encoded
        parsed = self._build_page(target, page.url, _decode_result(encoded), wrapper)
        parsed.tail_hash, parsed.version_hash = state.tail_hash, state.version_hash
        return parsed

    def _mark_unchanged(self, state: PageState, page: Page) -> None:
        if not (page.not_modified or state.distrusts_validators) and page.validators != state.validators:
            state = replace(state, validators=page.validators)
        if state.validators and (not state.verified_at or state.id in self._revalidated_ids):
            state = replace(state, verified_at=self._stored.start_time)
        self.page_states[state.id] = state

    async def _compute_text_hash(self, page: Page, wrapper: Wrapper) -> int:
        document = page.to_document()
        # The copy's tree is built and freed on the thread.
        return await self.bounded_caller.call(
            lambda: wrapper.compute_text_hash(copy(document)), len(page.body)
        )

    async def _buffer_version(self, key: str, page: Page, wrapper: Wrapper) -> int:
        """Offer `page` to the page history, and return its version hash."""
        stored = self._stored
        body = stored.agent.mask.redact(page.body)
        if key not in self.versions:
            self.versions[key] = PageVersion(key, page.content_type, body, wrapper.encoding)
            self._buffered_bytes += len(body)
        if self._buffered_bytes > MAX_BUFFERED_BYTES and (writer := stored.shared.writer):
            arguments = stored.agent_id, stored.start.url, stored.start_time, self.take_versions()
            await writer.call(writer.store.add_versions, *arguments)
        return xxh3_64_intdigest(body)

    def _get_page_key(self, request: Request) -> str:
        if request == self._start_request:
            return self._stored.start.url
        return self._stored.agent.mask.redact_url(request.url)


def compute_body_hash(page: Page) -> int:
    """The hash includes the URL and the content type, since links and text are interpreted by them."""
    return xxh3_64_intdigest(json.encode((page.digest, page.url, page.content_type)))
