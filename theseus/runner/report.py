"""The results that a run returns to its caller."""

from typing import Any

from msgspec import Struct

from theseus.delivery.outcome import DeliveryResult
from theseus.errors import InputError
from theseus.store.model import Fields, RunSummary, StoredEvent
from theseus.store.public_event import Event

MAX_WARNINGS = 20


class AgentRunResult(Struct):
    """The result of one agent's run, or of a batch of its start URLs."""

    run: RunSummary
    events: list[StoredEvent] = []
    """The events that were reported."""
    failures: dict[str, str] = {}
    """By start URL: why its check failed."""
    found: list[Fields] = []
    """The records that pass `where`: all of them in a dry run, the first few at a baseline."""

    @property
    def message_count(self) -> int:
        """The number of notifications and requests that the steps of a plan added to the outbox."""
        count: int = self.run.figures.get("messages", 0)
        return count

    def add_warning(self, text: str) -> None:
        notes = self.run.notes
        if len(notes) < MAX_WARNINGS and text not in notes:
            notes.append(text)

    def merge(self, part: AgentRunResult) -> None:
        """Add `part`, the result of another batch of the same run."""
        for name in ("checked", "failed", "records", "new", "changed", "removed", "baselines"):
            setattr(self.run, name, getattr(self.run, name) + getattr(part.run, name))
        merge_metrics(self.run.figures, part.run.figures)
        for text in part.run.notes:
            self.add_warning(text)
        self.events += part.events
        self.failures |= part.failures
        self.found += part.found


def merge_metrics(total: dict[str, Any], part: dict[str, Any]) -> None:
    """Add the numbers of `part` to `total` by name, at any depth. Of other values, the first is kept."""
    for name, value in part.items():
        if isinstance(value, dict):
            merge_metrics(total.setdefault(name, {}), value)
        elif type(value) in (int, float):
            total[name] = total.get(name, 0) + value
        else:
            total.setdefault(name, value)


class RunReport(Struct):
    outcomes: list[AgentRunResult] = []
    errors: list[InputError] = []
    """Agent files that could not be loaded. The others ran."""
    delivery: DeliveryResult | None = None

    @property
    def runs(self) -> list[RunSummary]:
        return [outcome.run for outcome in self.outcomes]

    @property
    def events(self) -> list[Event]:
        """Every reported event, in the order in which they were stored."""
        events = (event for outcome in self.outcomes for event in outcome.events)
        return [Event.from_stored(event) for event in sorted(events, key=lambda event: event.id)]

    @property
    def exit_status(self) -> int:
        failed = any(outcome.run.failed for outcome in self.outcomes) or (
            self.delivery and not self.delivery.ok
        )
        return 2 if self.errors else 1 if failed else 0
