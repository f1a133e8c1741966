"""The result types of searches and updates. This module must not import NumPy."""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal

from msgspec import Struct, field

ExcerptPart = tuple[str, Literal["context", "match", "value"]]
ProgressCallback = Callable[[int, int], None]
"""Called with the number of files or versions processed, and their total."""


class Match(Struct, gc=False):
    """One match, covering all the consecutive versions of its document that contained it."""

    source: str
    """The agent that stored the page, or the indexed directory that contains the file."""
    document: str
    """The page's URL, or the file's path relative to that directory."""
    values: list[str]
    """The original text captured by each Find."""
    start: int
    """A character offset in the text of the last version that contained the match."""
    end: int
    spans: Sequence[tuple[int, int]]
    """The start and the end of each value."""
    first_seen: float
    """The time of the first version that contained the match, in seconds since the epoch."""
    last_seen: float
    gone_by: float | None
    """The time of the first later version without the match, or None if the match is current."""
    excerpt: Sequence[ExcerptPart] = ()
    """The match and its surrounding text as (text, kind) parts. Empty unless `context` was given."""

    @property
    def current(self) -> bool:
        """Whether the document's latest version contains the match."""
        return self.gone_by is None

    @property
    def text(self) -> str:
        """The original text of the match. Empty unless the search was given a `context`, even 0."""
        return "".join(part for part, kind in self.excerpt if kind != "context")


class Matches(list[Match]):
    """A list of matches, ordered by document and position."""

    def __init__(self, matches: Iterable[Match] = (), total: int = 0) -> None:
        super().__init__(matches)
        self.total = total
        """The number of matches before `limit` was applied."""


class DirectoryUpdate(Struct):
    """The result of indexing one directory, as counts of files."""

    directory: str = field(name="folder")
    added: int = 0
    changed: int = 0
    deleted: int = 0
    unchanged: int = 0
    bytes_read: int = 0
    skipped: dict[str, str] = {}
    """The error message for each file that could not be read."""
