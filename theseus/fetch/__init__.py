"""HTTP and browser fetching, with host limits, robots.txt and a network policy.

async with Fetcher() as fetcher:
    session = fetcher.visit(Access(origins=origins_of([url])))
    page = await session.fetch(Request(url))
    await session.close()
"""

from theseus.fetch.access import Access
from theseus.fetch.coalescing import RequestCoalescer
from theseus.fetch.config import Browser, Login
from theseus.fetch.errors import FetchError
from theseus.fetch.messages import Page, Priority, Request, Response, Validators
from theseus.fetch.urls import origins_of, validate_url

# These import aiohttp.
lazy from theseus.fetch.client import HttpClient
lazy from theseus.fetch.fetcher import Fetcher
lazy from theseus.fetch.session import FetchSession

__all__ = [
    "Access",
    "Browser",
    "FetchError",
    "FetchSession",
    "Fetcher",
    "HttpClient",
    "Login",
    "Page",
    "Priority",
    "Request",
    "RequestCoalescer",
    "Response",
    "Validators",
    "origins_of",
    "validate_url",
]
