"""Endpoints that list, compare and search stored page versions."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from theseus.web.api.agents import require_agent
from theseus.web.api.events import parse_iso_time
from theseus.web.routing import Id, IsoTime, Limit, Offset, RequestContext, RouteTable
from theseus.workspace.model import VersionMetadata, format_optional_timestamp, format_timestamp
from theseus.workspace.search import serialize_match
from theseus.workspace.version_diff import diff_versions
from theseus.workspace.versions import get_version_page

routes = RouteTable()

ContextSize = Annotated[int, Meta(ge=0, le=1000)]


class VersionInfo(Struct):
    id: int
    url: str
    at: str
    size: int
    content_type: str

    @classmethod
    def from_metadata(cls, version: VersionMetadata) -> VersionInfo:
        return cls(
            id=version.id,
            url=version.url,
            at=format_timestamp(version.at),
            size=version.size,
            content_type=version.content_type,
        )


class VersionList(Struct):
    versions: list[VersionInfo]
    next: str | None
    """The URL of the next page."""


class DiffInfo(Struct):
    old: VersionInfo
    new: VersionInfo
    pieces: list[tuple[Literal["same", "removed", "added", "skipped"], str]]


class MatchInfo(Struct):
    document: str
    values: list[str]
    start: int
    end: int
    first_seen: str
    last_seen: str
    source: str
    """The agent that stored the page, or the directory that contains the file."""
    gone_by: str | None
    """The time of the first version without the match. Null if the latest version contains it."""
    excerpt: list[tuple[str, Literal["context", "match", "value"]]]


class MatchList(Struct):
    matches: list[MatchInfo]
    total: int
    next: str | None
    """The URL of the next page."""
    unindexed: int
    """The number of new versions that were not searched. It is 0 unless `wait` is false."""


@routes("GET /api/agents/{name}/versions")
def list_versions(
    ctx: RequestContext, name: str, url: str | None = None, before: Id | None = None, limit: Limit = 100
) -> VersionList:
    """List the stored versions of an agent's pages, or of its page at `url`, newest first."""
    require_agent(ctx, name)
    page = get_version_page(ctx.reader, name, url=url, before=before, limit=limit)
    versions = [VersionInfo.from_metadata(version) for version in page.items]
    return VersionList(versions, ctx.build_cursor_link(page.next_cursor))


@routes("GET /api/agents/{name}/diff")
def compare_versions(
    ctx: RequestContext,
    name: str,
    old: Id | None = None,
    new: Id | None = None,
    context: ContextSize | None = None,
) -> DiffInfo:
    """Return a word diff of two versions; by default, the last two of the page that changed last.

    `context` limits the number of unchanged words around each change.
    """
    require_agent(ctx, name)
    diff = diff_versions(ctx.reader, name, old, new, context_words=context)
    return DiffInfo(VersionInfo.from_metadata(diff.old), VersionInfo.from_metadata(diff.new), diff.pieces)


@routes("GET /api/search")
def find_matches(
    ctx: RequestContext,
    q: str,
    agent: str | None = None,
    since: IsoTime | None = None,
    until: IsoTime | None = None,
    context: ContextSize = 10,
    wait: bool = True,
    offset: Offset = 0,
    limit: Limit = 100,
) -> MatchList:
    """Match the search query `q` against every stored version and indexed file.

    New versions are indexed first, unless `wait` is false.
    """
    search, start_time, end_time = ctx.reader.search, parse_iso_time(since), parse_iso_time(until)
    unindexed_count = 0 if wait else search.count_unindexed()
    matches = search.find(
        q, agent=agent, since=start_time, until=end_time, limit=offset + limit, context=context, wait=wait
    )
    return MatchList(
        matches=[
            MatchInfo(
                **serialize_match(match),
                source=match.source,
                gone_by=format_optional_timestamp(match.gone_by),
                excerpt=list(match.excerpt),
            )
            for match in matches[offset:]
        ],
        total=matches.total,
        next=ctx.build_offset_link(offset + limit, matches.total),
        unindexed=unindexed_count,
    )
