"""Middleware for every endpoint: authentication, host and origin validation, and error responses."""

import asyncio
import ipaddress
import logging

from aiohttp import web
from aiohttp.typedefs import Handler

from theseus.errors import InputError, TheseusError
from theseus.web.credentials import SESSION_SECONDS, compare_tokens
from theseus.web.rendering import render_error_page, render_login_page
from theseus.web.routing import ConflictError, NotFoundError, make_json_response
from theseus.web.state import APP_STATE
from theseus.workspace.model import StoreError
from theseus.workspace.sessions import is_session_revoked, revoke_session

_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "frame-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_STATUS_BY_ERROR_TYPE = (
    (NotFoundError, 404),
    (ConflictError, 409),
    (InputError, 400),
    (StoreError, 503),
    (TheseusError, 422),
)
_API_PATH_PREFIXES = ("/api/", "/metrics", "/healthz")

log = logging.getLogger("theseus")


async def add_security_headers(request: web.Request, response: web.StreamResponse) -> None:
    if request.path.startswith("/static/"):
        response.headers["Cache-Control"] = "no-cache"
    response.headers["Server"] = "Theseus"
    for name, value in _SECURITY_HEADERS.items():
        response.headers.setdefault(name, value)


@web.middleware
async def handle_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Convert exceptions to JSON or HTML error responses, with secrets redacted."""
    line = None
    try:
        return await handler(request)
    except web.HTTPError as error:
        status, message = error.status, (error.text or "").removeprefix(f"{error.status}: ")
    except TheseusError as error:
        status = next(status for error_type, status in _STATUS_BY_ERROR_TYPE if isinstance(error, error_type))
        message = str(error)
        if isinstance(error, InputError) and error.file is None:
            message, line = error.problem, error.line
    except Exception:
        log.exception("could not handle %s %s", request.method, request.path)
        status, message = 500, "internal server error. The server's log has the details."
    message = (
        request.app[APP_STATE].service.workspace.secrets.redact(message).encode(errors="replace").decode()
    )
    if request.path.startswith(_API_PATH_PREFIXES):
        response = make_json_response(
            {"error": message, "line": line} if line else {"error": message}, status
        )
    else:
        response = (
            render_login_page(request, message)
            if status == 401
            else render_error_page(request, status, message)
        )
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


@web.middleware
async def authorize_request(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Require the access token, a session or a feed token, except for /healthz and the login form."""
    if request.path == "/healthz":
        return await handler(request)
    _validate_host(request)
    is_mutation = request.method not in ("GET", "HEAD")
    if is_mutation:
        _validate_origin(request)
    credentials, query_token = request.app[APP_STATE].credentials, request.query.get("token")
    scheme, _, bearer_token = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer" and credentials.is_access_token(bearer_token.strip()):
        return await handler(request)
    if is_mutation and request.path == "/login":
        form = await request.post()
        return _sign_in(request, str(form.get("token", "")).strip(), str(form.get("next", "/")))
    if query_token is not None and not is_mutation and not request.path.startswith(_API_PATH_PREFIXES):
        if not request.path.endswith("/feed.atom"):
            # The redirect removes the token from the browser's address bar.
            return _sign_in(request, query_token, str(request.rel_url.without_query_params("token")))
        if compare_tokens(query_token, credentials.get_feed_token(request.match_info.get("name"))):
            return await handler(request)
    await _validate_session(request, is_mutation)
    return await handler(request)


def _validate_host(request: web.Request) -> None:
    """Reject host names other than localhost and the public host, which prevents DNS rebinding."""
    public_url = request.app[APP_STATE].public_url
    try:
        host = request.url.raw_host or ""
        if host != "localhost" and not (public_url and host == public_url.raw_host):
            ipaddress.ip_address(host)
    except ValueError:
        raise web.HTTPForbidden(
            text="the Host header is not an IP address, localhost or the host of --public-url. "
            "Start the server with --public-url to allow a host name."
        ) from None


def _validate_origin(request: web.Request) -> None:
    origin, public_url = request.headers.get("Origin"), request.app[APP_STATE].public_url
    if origin not in (None, f"http://{request.host}", f"https://{request.host}", str(public_url)):
        raise web.HTTPForbidden(text="cross-origin requests are rejected. Behind a proxy, set --public-url.")


async def revoke_request_session(request: web.Request) -> None:
    """Make every server of the workspace reject the session cookie of `request`, if it has a valid one."""
    state = request.app[APP_STATE]
    session = request.cookies.get(state.credentials.cookie_name, "")
    if state.credentials.is_valid_session(session, state.service.clock.now()):
        session_id, expires_at = state.credentials.parse_session(session)
        await asyncio.to_thread(revoke_session, state.service.workspace.reader, session_id, expires_at)


async def _validate_session(request: web.Request, is_mutation: bool) -> None:
    state = request.app[APP_STATE]
    session = request.cookies.get(state.credentials.cookie_name, "")
    if not state.credentials.is_valid_session(session, state.service.clock.now()) or await asyncio.to_thread(
        is_session_revoked, state.service.workspace.reader, state.credentials.parse_session(session)[0]
    ):
        is_api_request = request.path.startswith(_API_PATH_PREFIXES)
        raise web.HTTPUnauthorized(
            text='send the header "Authorization: Bearer TOKEN".' if is_api_request else ""
        )
    if is_mutation and not compare_tokens(
        request.headers.get("X-CSRF-Token", ""), state.credentials.get_csrf_token(session)
    ):
        raise web.HTTPForbidden(text="the CSRF token is missing or outdated. Reload the page and try again.")


def _sign_in(request: web.Request, token: str, next_path: str) -> web.Response:
    state = request.app[APP_STATE]
    # Allow only local paths. Browsers treat "//host" and "/\host" as another site.
    if not (next_path.startswith("/") and next_path.isascii() and next_path.isprintable()) or next_path[
        1:2
    ] in ("/", "\\"):
        next_path = "/"
    if not state.credentials.is_access_token(token):
        return render_login_page(request, "The token is incorrect.", next_path)
    response = web.Response(status=303, headers={"Location": next_path})
    response.set_cookie(
        state.credentials.cookie_name,
        state.credentials.create_session(state.service.clock.now()),
        max_age=SESSION_SECONDS,
        httponly=True,
        samesite="Lax",
        secure=state.public_url is not None and state.public_url.scheme == "https",
    )
    return response
