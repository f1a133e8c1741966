"""The settings that decide which differences are events."""

from dataclasses import dataclass
from typing import Literal

from theseus.changes.details import DetailPages
from theseus.conditions import Condition

RecordEvent = Literal["new", "changed", "removed"]
RECORD_EVENTS: tuple[RecordEvent, ...] = ("new", "changed", "removed")

Window = bool | Literal["at_limit"]


@dataclass(frozen=True, kw_only=True)
class ChangeRules:
    """The compiled settings of the `Changes` operator, which documents them."""

    key_fields: tuple[str, ...] = ()
    where: Condition | None = None
    alert_on: frozenset[str] = frozenset(RECORD_EVENTS)
    alert_if: Condition | None = None
    allow_empty: bool | tuple[str, ...] = False
    confirm: int = 1
    unwatched_fields: tuple[str, ...] = ()
    window: Window = False
    per_page: bool = False
    detail_pages: DetailPages | None = None
    noise_filter: bool | None = None
    always_report: tuple[str, ...] = ()
