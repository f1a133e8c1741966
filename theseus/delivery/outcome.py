"""The result and error types of delivery."""

from msgspec import Struct

from theseus.errors import TheseusError

PERMANENT_FAILURE_STATUSES = frozenset({400, 406, 410, 413, 414, 415, 422})
"""Other statuses, including 401 and 404, are retried, because a configuration fix can resolve them."""


class DeliveryError(TheseusError):
    """A destination or one of its recipients did not accept a batch. The message contains no secrets."""

    def __init__(
        self,
        cause: str,
        *,
        is_permanent: bool = False,
        retry_after: float | None = None,
        http_status: int | None = None,
    ) -> None:
        super().__init__(cause)
        self.http_status = http_status
        self.is_permanent = is_permanent
        """True if the batch itself was rejected, so that a retry would only block later batches."""
        self.retry_after = retry_after


class DeliveryFailure(Struct, frozen=True):
    channel: str
    cause: str
    refused: bool = False
    """True if the rejection is permanent. Otherwise the alerts remain pending and are retried."""


class DeliveryResult(Struct):
    sent: int = 0
    """The number of alerts delivered, counted once per destination."""
    problems: list[DeliveryFailure] = []

    @property
    def ok(self) -> bool:
        return not self.problems
