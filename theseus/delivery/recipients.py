"""Tracks which recipients of a destination accept a batch, such as the addresses of a `mailto://` URL."""

from collections.abc import Set

from theseus.delivery.outcome import DeliveryError
from theseus.store.outbox_model import RecipientStates


class RecipientTracker:
    """The outcome of one delivery attempt.

    `previous` is the outcome of the batch's earlier attempts. The recipients in `blocked_ids` have yet to
    accept an earlier batch, so they stay pending.
    """

    def __init__(self, previous: RecipientStates | None = None, blocked_ids: Set[str] = frozenset()) -> None:
        self.destination_error: DeliveryError | None = None
        """A failure that is not specific to a recipient, such as a failed login."""
        self._previous = previous or RecipientStates()
        self._blocked_ids = blocked_ids
        self._accepted_ids: set[str] = set()
        self._deferred_ids: set[str] = set()
        self._errors_by_id: dict[str, DeliveryError] = {}

    @property
    def errors(self) -> list[DeliveryError]:
        return [*filter(None, [self.destination_error]), *self._errors_by_id.values()]

    @property
    def has_new_delivery(self) -> bool:
        """Whether any recipient accepted the batch in this attempt."""
        is_untracked = not (self.errors or self._deferred_ids or self._previous.delivered)
        return bool(self._accepted_ids) or is_untracked

    def begin_recipient(self, recipient_id: str) -> bool:
        """Return whether to send to `recipient_id` now. If it is blocked, record it as pending."""
        previous = self._previous
        known_ids = (previous.delivered, previous.rejected, self._accepted_ids, self._errors_by_id)
        if any(recipient_id in ids for ids in known_ids):
            return False
        if recipient_id in self._blocked_ids:
            self._deferred_ids.add(recipient_id)
            return False
        return True

    def record_success(self, recipient_id: str) -> None:
        self._accepted_ids.add(recipient_id)

    def record_failure(self, recipient_id: str, error: DeliveryError) -> None:
        self._errors_by_id[recipient_id] = error

    def clear_errors(self, http_status: int) -> bool:
        """Forget the errors with `http_status`, to try again. Return whether there were any."""
        error_count = len(self.errors)
        if self.destination_error and self.destination_error.http_status == http_status:
            self.destination_error = None
        self._errors_by_id = {
            recipient_id: error
            for recipient_id, error in self._errors_by_id.items()
            if error.http_status != http_status
        }
        return len(self.errors) < error_count

    def get_states(self) -> RecipientStates:
        """Return the recipients' states after this attempt."""
        previous, errors = self._previous, self._errors_by_id
        delivered = previous.delivered | self._accepted_ids
        rejected = previous.rejected | {
            key: str(error) for key, error in errors.items() if error.is_permanent
        }
        pending = self._deferred_ids | errors.keys()
        if self.destination_error and not self.destination_error.is_permanent:
            pending |= previous.pending
        return RecipientStates(delivered, frozenset(pending - delivered - rejected.keys()), rejected)
