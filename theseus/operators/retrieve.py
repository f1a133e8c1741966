"""Operators that build requests and fetch pages."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, cast, overload

from theseus.dataflow import Input, Otherwise, Resource, operator
from theseus.documents import Wrapper
from theseus.errors import InputError
from theseus.fetch import Page, Request
from theseus.fetch.urls import validate_url
from theseus.operators.page_source import Listing, PageSource, Unchanged

Method = Literal["GET", "POST", "PUT", "PATCH", "DELETE"]


def build_request(url: str, form: Mapping[str, Any] | None, json: Any, method: str | None) -> Request:
    """Return the request for `url`. With `form` or `json`, `method` defaults to POST."""
    if form is not None and json is not None:
        raise InputError('a request has one body. Keep either "form" or "json".', key_path=("json",))
    if form is not None:
        return Request.from_form(
            url, {name: _format_form_value(value) for name, value in form.items()}, method or "POST"
        )
    if json is not None:
        return Request.from_json(url, json, method or "POST")
    return Request(url, method or "GET")


def _format_form_value(value: Any) -> Any:
    """Format null as an empty string, and a Boolean in lower case, as a form field holds them."""
    if isinstance(value, list | tuple):
        return [_format_form_value(item) for item in value]
    return "" if value is None else str(value).lower() if isinstance(value, bool) else value


def _validate_constant_url(url: object, name: str) -> None:
    # A plan that is only drawn keeps its ${NAME} references.
    if isinstance(url, str) and "${" not in url:
        validate_url(url, at=(name,))


@operator(inline=True, effects=False)
class Post:
    """Build the request that submits `form` or `json` to a URL. Retrieve sends it."""

    url: Input[str]
    form: Input[Mapping[str, Any] | None] = None
    json: Input[Any] = None
    method: Method = "POST"

    def __post_init__(self) -> None:
        _validate_constant_url(self.url, "url")

    def fire(self, url: str, form: Mapping[str, Any] | None, json: Any) -> Request:
        return build_request(url, form, json, self.method)


@operator(effects=False, time_limit=None)
class Retrieve[R]:
    """Get the page of a request or a URL. Any response but the page is an error.

    With a `wrapper`, which has the keys of an agent file (`records`, `fields`, `next` and so on), give
    the page's records instead, and the request for the following page as `next`. In an agent, such a
    page is requested conditionally and is not parsed again while it is unchanged.
    """

    request: Input[Request | str]
    wrapper: Wrapper | None = None

    if TYPE_CHECKING:

        @overload
        def __init__(self: Retrieve[Page], request: Input[Request | str], wrapper: None = None) -> None: ...
        @overload
        def __init__(self: Retrieve[Listing], request: Input[Request | str], wrapper: Wrapper) -> None: ...
        def __init__(self, request: Any, wrapper: Any = None) -> None: ...

    def __post_init__(self) -> None:
        _validate_constant_url(self.request, "request")

    @property
    def result_type(self) -> type:
        return Page if self.wrapper is None else Listing

    async def fire(self, request: Request | str, page_source: Resource[PageSource]) -> R:
        if self.wrapper is None:
            return cast(R, await page_source.fetch_page(request))
        return cast(R, Listing(await page_source.read_page(request, self.wrapper)))


@operator(effects=False, time_limit=None)
class RetrieveIfChanged:
    """Retrieve, but false if the page's records are unchanged and no work is due.

    The agent compiler substitutes it where one page alone decides the result of a check.
    """

    request: Input[Request | str]
    wrapper: Wrapper

    async def fire(
        self, request: Request | str, page_source: Resource[PageSource]
    ) -> Listing | Otherwise[Unchanged]:
        page = await page_source.read_page_if_changed(request, self.wrapper)
        return Otherwise(page) if isinstance(page, Unchanged) else Listing(page)
