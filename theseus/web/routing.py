"""Endpoints as typed functions. The signature defines the parsing, the validation and the OpenAPI entry."""

import asyncio
import inspect
import re
from collections.abc import Callable, Iterable
from typing import Annotated, Any

import msgspec
from aiohttp import web
from msgspec import Meta

from theseus.errors import InputError, TheseusError, format_suggestion
from theseus.web.state import APP_STATE

Id = Annotated[int, Meta(ge=0, le=2**62)]
Offset = Annotated[int, Meta(ge=0, le=10**9)]
Limit = Annotated[int, Meta(ge=1, le=1000)]
IsoTime = Annotated[str, Meta(description="An ISO 8601 date or time. The default time zone is UTC.")]


class NotFoundError(TheseusError):
    """The requested resource does not exist (HTTP 404)."""


class ConflictError(TheseusError):
    """The request conflicts with the current state of the resource (HTTP 409)."""


class RequestContext:
    """The first argument of every endpoint: the request, the service and the workspace."""

    def __init__(self, request: web.Request) -> None:
        self.request = request
        self.state = request.app[APP_STATE]
        self.service = self.state.service
        self.workspace = self.service.workspace
        self.reader = self.workspace.reader
        # Captured before any query, so that a response that misses a concurrent check gets an old revision.
        self.activity_counters = self.service.activity_counters

    def build_link(self, **overrides: str | int | None) -> str:
        """Return the request's relative URL with `overrides` applied to its query. None removes a key."""
        query = {**self.request.query, **overrides}
        return str(
            self.request.rel_url.with_query({key: value for key, value in query.items() if value is not None})
        )

    def build_offset_link(self, next_offset: int, total_count: int) -> str | None:
        """Return the URL of the page at `next_offset`, or None if that is past the end."""
        return self.build_link(offset=next_offset) if next_offset < total_count else None

    def build_cursor_link(self, cursor: int | None, parameter: str = "before") -> str | None:
        """Return the URL of the page at `cursor`, or None if `cursor` is None."""
        return None if cursor is None else self.build_link(**{parameter: cursor})

    @property
    def origin(self) -> str:
        return str(self.state.public_url or self.request.url.origin())


class Endpoint:
    """A route. `function` takes a RequestContext and the parameters. If not async, it runs on a thread."""

    def __init__(
        self, method: str, path: str, function: Callable[..., Any], *, status: int, media_type: str
    ) -> None:
        self.method = method
        self.path = path
        self.function = function
        self.status = status
        self.media_type = media_type
        signature = inspect.signature(function)
        self.result_type = signature.return_annotation
        self.path_parameters = re.findall(r"\{(\w+)\}", path)
        self.has_body = method in ("POST", "PUT")
        self.parameters = list(signature.parameters.values())[1:]
        self._arguments_type = define_struct("Arguments", self.parameters)

    async def handle_request(self, request: web.Request) -> web.StreamResponse:
        ctx, arguments = RequestContext(request), await self._parse_arguments(request)
        if inspect.iscoroutinefunction(self.function):
            result = await self.function(ctx, **arguments)
        else:
            with ctx.service.track_request():
                result = await asyncio.to_thread(self.function, ctx, **arguments)
        return result if isinstance(result, web.StreamResponse) else make_json_response(result, self.status)

    async def _parse_arguments(self, request: web.Request) -> dict[str, Any]:
        try:
            if self.has_body:
                raw_values = msgspec.json.decode(await request.read() or b"{}", type=dict)
            else:
                # HTML forms also submit their empty inputs.
                raw_values = {key: value for key, value in request.query.items() if value}
            # Page URLs accumulate parameters from other pages, so only the API is strict.
            if self.path.startswith("/api/"):
                self._reject_unknown_parameters(raw_values)
            arguments = msgspec.convert(
                {**raw_values, **request.match_info}, self._arguments_type, strict=False
            )
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise InputError(f"bad request: {error}. /api/openapi.json describes the parameters.") from None
        return msgspec.structs.asdict(arguments)

    def _reject_unknown_parameters(self, names: Iterable[str]) -> None:
        """Raise InputError for an unknown name, since ignoring a misspelt filter would widen the request."""
        valid_names = self._arguments_type.__struct_fields__
        for name in names:
            if name not in valid_names:
                hint = format_suggestion(name, valid_names) or " /api/openapi.json lists them."
                raise InputError(f'there is no parameter "{name}".{hint}')


class RouteTable(list[Endpoint]):
    def __call__[Function: Callable[..., Any]](
        self, route: str, *, status: int = 200, media_type: str = "application/json"
    ) -> Callable[[Function], Function]:
        """Return a decorator that registers a function for a `route` such as "GET /api/events"."""

        def register_function(function: Function) -> Function:
            method, path = route.split()
            self.append(Endpoint(method, path, function, status=status, media_type=media_type))
            return function

        return register_function


def define_struct(name: str, parameters: Iterable[inspect.Parameter]) -> type[msgspec.Struct]:
    """Create a Struct type with one field for each of `parameters`."""
    fields = [
        (
            parameter.name,
            parameter.annotation,
            msgspec.NODEFAULT if parameter.default is parameter.empty else parameter.default,
        )
        for parameter in parameters
    ]
    return msgspec.defstruct(name, fields, kw_only=True)


def make_json_response(value: Any, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), status=status, content_type="application/json")
