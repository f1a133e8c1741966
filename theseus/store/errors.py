"""The store's exceptions."""

from theseus.errors import TheseusError


class StoreError(TheseusError):
    """A database operation failed, and its transaction was rolled back."""


class StoreUnavailableError(StoreError):
    """The database is locked, full, corrupt or unreachable. The data being written is not the cause."""


class CorruptDataError(StoreError):
    """Stored data is missing, cannot be decoded, or does not match its digest."""

    def __str__(self) -> str:
        return 'data in the store is corrupt. Run "theseus verify" for details, and restore a backup'
