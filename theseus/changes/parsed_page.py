"""A fetched and parsed page, as it travels in the provenance of a relation."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from theseus.documents import ParseResult, Wrapper
from theseus.fetch import Request


class ParsedPage(Struct, eq=False, kw_only=True):
    """One page, with the result of applying a wrapper to it."""

    id: int
    """Identifies the pair of request and wrapper from one check to the next."""
    request: Request
    url: str
    """The final URL, after redirects."""
    key: str
    """The requested URL as it is stored and shown, without secrets."""
    result: ParseResult
    wrapper: Wrapper | None = None
    """None if the records were computed from the page's text by an extraction program."""
    number: int = 1
    """The position in a chain of `next` links."""
    is_start: bool = True
    """The user configured this URL; no link led to it."""
    tail_hash: int = 0
    """For a page without its end marker: a hash of its last bytes."""
    version_hash: int = 0
    """Identifies the page's body in the page history."""


def list_pages(provenance: Iterable[Any]) -> list[ParsedPage]:
    """Return the distinct pages in `provenance`. A page that a later step derived replaces its original."""
    return list({page.id: page for page in provenance if isinstance(page, ParsedPage)}.values())
