"""Tracks a tab's requests, to determine when its page is idle and whether it loaded completely."""

from contextlib import suppress
from urllib.parse import urlsplit

from playwright.async_api import Error, Page, Request, Response

_LONG_LIVED_RESOURCE_TYPES = ("eventsource", "media", "ping")


class RequestTracker:
    def __init__(self, page: Page) -> None:
        self.request_count = 0
        self.pending_requests: set[Request] = set()
        self.navigation_request: Request | None = None
        """The latest navigation request of the main frame."""
        self.failed_data_requests: dict[str, str] = {}
        """The cause of each failed data request, by URL. The missing data would look like removed records."""
        self._page = page
        self._domain_suffix = ""
        page.on("request", self._handle_request)
        page.on("response", self._handle_response)
        page.on("requestfinished", lambda request: self.pending_requests.discard(request))
        page.on("requestfailed", self._handle_failure)

    @property
    def has_pending_data(self) -> bool:
        return any(map(self._is_data_request, self.pending_requests))

    def _is_data_request(self, request: Request) -> bool:
        """Return whether `request` is an XHR or fetch to the page's domain or one of its subdomains."""
        is_script_request = request.resource_type in ("xhr", "fetch")
        return is_script_request and _get_domain_suffix(request).endswith(self._domain_suffix)

    def _handle_request(self, request: Request) -> None:
        self.request_count += 1
        if request.resource_type not in _LONG_LIVED_RESOURCE_TYPES:
            self.pending_requests.add(request)
        with suppress(Error):  # The first request of a pop-up has no frame yet.
            if request.is_navigation_request() and request.frame == self._page.main_frame:
                self.navigation_request = request
                self.pending_requests = {request}
                self.failed_data_requests = {}
                self._domain_suffix = _get_domain_suffix(request)

    def _handle_response(self, response: Response) -> None:
        self.failed_data_requests.pop(response.url, None)
        if (response.status >= 500 or response.status == 429) and self._is_data_request(response.request):
            self.failed_data_requests[response.url] = f"HTTP {response.status}"

    def _handle_failure(self, request: Request) -> None:
        self.pending_requests.discard(request)
        if request.failure != "net::ERR_ABORTED" and self._is_data_request(request):
            self.failed_data_requests[request.url] = "no response"


def _get_domain_suffix(request: Request) -> str:
    return "." + urlsplit(request.url).netloc.removeprefix("www.")
