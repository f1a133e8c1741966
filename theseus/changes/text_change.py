"""The input and the output of comparing two versions of a watched text."""

from dataclasses import dataclass, field
from typing import Any

from theseus.documents import Document, Wrapper
lazy from theseus.documents.text_blocks import TextBlock


@dataclass(frozen=True)
class TextVersions:
    """The pages behind the stored text and the observed one, both to be read with `wrapper`."""

    old: Document | None
    """None if that version is no longer stored."""
    new: Document
    wrapper: Wrapper


@dataclass(frozen=True)
class NoiseRules:
    """The settings of noise classification."""

    always_report: tuple[str, ...] = ()


@dataclass
class Hunk:
    """Adjacent blocks of one section that were removed, added, replaced or moved."""

    section: str
    removed: list[TextBlock]
    added: list[TextBlock]
    moved_from: str | None = None
    """For a move, the old section."""
    suppressed: str | None = None
    """The reason, if the hunk is noise."""
    rule: str | None = None
    """Identifies the noise rule that suppressed the hunk."""
    muted: bool = False
    """The hunk is reported, but further changes of its blocks will be suppressed."""


@dataclass(frozen=True)
class TextChange:
    """A difference that a reader would notice."""

    diff: list[dict[str, Any]]
    """The hunks, as an event shows them."""
    suppressed: str | None = None
    """The reason, if every hunk is noise."""
    history: dict[str, Any] = field(default_factory=dict)
    """JSON data that is stored with the record, and passed to the next comparison."""
