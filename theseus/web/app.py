"""Assembles the web application from its middleware and endpoints."""

from aiohttp import web
from yarl import URL

from theseus.service import Service
from theseus.web import api, middleware, pages
from theseus.web.credentials import Credentials
from theseus.web.rendering import STATIC_DIRECTORY
from theseus.web.state import APP_STATE, AppState

_MAX_REQUEST_BYTES = 16 * 2**20


def create_app(service: Service, token: str, public_url: URL | None = None) -> web.Application:
    """Create the application. `public_url` is the origin that browsers use, if it has a host name."""
    app = web.Application(
        middlewares=[middleware.handle_errors, middleware.authorize_request],
        client_max_size=_MAX_REQUEST_BYTES,
    )
    app[APP_STATE] = AppState(service, Credentials(token), public_url)
    app.on_response_prepare.append(middleware.add_security_headers)
    for endpoint in (*api.ENDPOINTS, *pages.ENDPOINTS):
        # aiohttp's default pattern for a path segment excludes braces, which agent names may contain.
        app.add_routes(
            [web.route(endpoint.method, endpoint.path.replace("}", ":[^/]+}"), endpoint.handle_request)]
        )
    app.router.add_static("/static", STATIC_DIRECTORY)
    return app
