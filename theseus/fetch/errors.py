"""Fetch errors. Messages contain the host but never the path or query, which may contain secrets."""

from http.client import responses

from theseus.errors import TheseusError


class FetchError(TheseusError):
    """A page could not be fetched."""


class TransientError(FetchError):
    """The connection failed or was interrupted, so a retry may succeed."""


class DeadlineError(FetchError):
    """The response was not complete within the timeout."""


class UnreachableError(DeadlineError):
    """The connection attempt timed out."""


class RedirectLoopError(FetchError):
    """The request exceeded the maximum number of redirects."""


class LoginRedirectError(FetchError):
    """The request was redirected to a login page."""


class ForbiddenError(FetchError):
    """The request was not sent, because the network policy or robots.txt forbids it."""


class StatusError(FetchError):
    """The response has a status without the page. `retry_after` is its Retry-After header in seconds."""

    def __init__(self, host: str, status: int, retry_after: float | None = None) -> None:
        super().__init__(host, status, retry_after)
        self.host = host
        self.status = status
        self.retry_after = retry_after

    def __str__(self) -> str:
        # Use the standard reason phrase, because the server's is untrusted text.
        message = f"{self.host} returned HTTP {self.status} {responses.get(self.status, '')}".rstrip()
        if self.status < 300:
            return f"{message} instead of the page"
        if self.retry_after:
            return f"{message}, and requested a pause of {self.retry_after:.0f} s"
        return message
