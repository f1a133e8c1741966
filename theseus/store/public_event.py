"""The form in which the Python API returns an event."""

from typing import Any

from theseus.store.model import StoredEvent

_OPTIONAL_KEYS = ("diff", "suppressed")


class Event(dict[str, Any]):
    """An event in the format that `--json` prints. Its keys are also readable as attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self and name not in _OPTIONAL_KEYS:
            raise AttributeError(name)
        return self.get(name)

    @classmethod
    def from_stored(cls, stored: StoredEvent) -> Event:
        return cls(stored.to_public_dict())
