"""Maps the requests of an agent to the files of a snapshot."""

import mimetypes
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from pathlib import PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from theseus.agents.loader import Agent
from theseus.errors import InputError, format_suggestion
from theseus.fetch import Page, Request
from theseus.fetch.errors import FetchError
from theseus.runner.history_run import Snapshot
from theseus.runner.offline_session import build_page, make_not_found_error

SINGLE_PAGE = ""
"""The name of the file in a snapshot that is one file."""

_NON_PAGE_SUFFIXES = frozenset(
    {
        ".cfg",
        ".db",
        ".ini",
        ".ipynb",
        ".js",
        ".key",
        ".lock",
        ".pem",
        ".py",
        ".rb",
        ".sh",
        ".toml",
        ".yaml",
        ".yml",
    }
)
_NON_PAGE_STEMS = frozenset(
    {"changelog", "dockerfile", "licence", "license", "makefile", "readme", "requirements"}
)
_MAX_NAMES_IN_ERROR = 8


class SnapshotFile(NamedTuple):
    name: str
    """Its suffix gives the content type."""
    read_body: Callable[[], bytes]


class FileSnapshot(NamedTuple):
    time: float
    label: str
    files: Mapping[str, SnapshotFile]
    """By path within the snapshot."""


def is_page_file(name: str) -> bool:
    """Return whether the relative path `name` may be a saved page, unlike a script or a hidden file."""
    path = PurePosixPath(name.lower())
    is_hidden = any(part.startswith(".") for part in path.parts)
    return not (is_hidden or path.suffix in _NON_PAGE_SUFFIXES or path.stem in _NON_PAGE_STEMS)


class FileMapper:
    """Finds the file of a URL by its path. A lone file, or `page`, is the start page."""

    def __init__(self, agent: Agent, names: Collection[str], page: str | None) -> None:
        """`names` are the paths of the files in all snapshots."""
        self._names = names
        self._urls_by_start = {
            url: sorted(agent.compiled.configured_urls) or [agent.build_request(url).url]
            for url in agent.urls
        }
        self._start_files = self._map_start_pages(page)

    def _map_start_pages(self, page: str | None) -> dict[str, str]:
        urls = [url for group in self._urls_by_start.values() for url in group]
        if page is not None and page not in self._names:
            raise InputError(f'no snapshot has the file "{page}".{format_suggestion(page, self._names)}')
        if len(urls) == 1 and (page is not None or len(self._names) == 1):
            return {urls[0]: page or next(iter(self._names))}
        if page is not None:
            raise InputError('"page" names the file of one start page, but the agent has several.')
        files = {url: name for url in urls if (name := self._match_path(url) or self._match_file_name(url))}
        if files:
            return files
        if len(urls) > 1:
            raise InputError(
                "no file has the path of a start page. Save each page as HOST/PATH or PATH in each snapshot."
            )
        examples = ", ".join(sorted(self._names)[:_MAX_NAMES_IN_ERROR])
        raise InputError(f"cannot tell which file is the start page. Name it with --page. Files: {examples}.")

    def _match_path(self, url: str) -> str | None:
        parts = urlsplit(url)
        segments = [segment for segment in unquote(parts.path).split("/") if segment]
        query = f"?{unquote(parts.query)}" if parts.query else ""
        for prefix in ([parts.netloc], [parts.hostname or ""], []):
            path = "/".join([*prefix, *segments])
            for candidate in (path + query, f"{path}{query}.html", f"{path}/index.html{query}".lstrip("/")):
                if candidate and candidate in self._names:
                    return candidate
        return None

    def _match_file_name(self, url: str) -> str | None:
        """A scraper usually keeps only the last segment of a start page, in a directory of its choice."""
        file_name = unquote(urlsplit(url).path).rpartition("/")[2]
        names = [name for name in self._names if file_name and name.rpartition("/")[2] == file_name]
        return names[0] if len(names) == 1 else None

    def convert_snapshots(self, snapshots: Iterable[FileSnapshot]) -> Iterator[Snapshot]:
        """Yield those of `snapshots` that have a start page."""
        for time, label, files in snapshots:
            start_urls = [
                start_url
                for start_url, urls in self._urls_by_start.items()
                if any(self._start_files.get(url) in files for url in urls)
            ]
            if start_urls:
                yield Snapshot(time, label, start_urls, partial(self._find_page, files))

    def _find_page(self, files: Mapping[str, SnapshotFile], _start_url: str, request: Request) -> Page:
        name = self._start_files.get(request.url)
        if name is None and (name := self._match_path(request.url)) in self._start_files.values():
            name = None
        if name is not None and (file := files.get(name)):
            return build_page(request, mimetypes.guess_file_type(file.name)[0] or "", file.read_body())
        if len(files) > 1:
            raise make_not_found_error(request)
        # Unlike a 404, this keeps the check incomplete, so the pages that were never saved remove no record.
        raise FetchError("the snapshot has only the start page")
