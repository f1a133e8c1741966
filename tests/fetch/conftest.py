import ssl

import pytest
import trustme

from tests.support.site import MockSite
from theseus.fetch import Access, Fetcher, Request, origins_of


@pytest.fixture
async def fetcher(clock):
    async with Fetcher(clock) as fetcher:
        yield fetcher


@pytest.fixture
def https_site(tmp_path):
    """An HTTPS server whose CA certificate is written to `tmp_path / "ca.pem"`."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with MockSite(tls=context) as server:
        yield server


@pytest.fixture
def make_access(site):
    """A factory of `Access` objects whose configured origins are those of `site` and `extra_urls`."""
    return lambda extra_urls=(), **settings: Access(origins=origins_of([site.url(), *extra_urls]), **settings)


@pytest.fixture
def fetch_page(fetcher, make_access):
    """A function that fetches one URL or Request in a new session. `settings` go to `make_access`."""

    async def fetch_in_new_session(request, validators=None, is_followed_link=False, **settings):
        session = fetcher.visit(make_access(**settings))
        try:
            request = Request(request) if isinstance(request, str) else request
            return await session.fetch(request, validators, is_followed_link=is_followed_link)
        finally:
            await session.close()

    return fetch_in_new_session
