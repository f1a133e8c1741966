"""The name of a suppression, and the entries of `always_report` that overrule it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from theseus.changes.text_change import Hunk
from theseus.documents.text import normalize_whitespace

type Reason = Literal["boilerplate", "token", "flapping"]
_MAX_LOCATION_LENGTH = 60


@dataclass(frozen=True)
class Suppression:
    reason: Reason
    location: str
    """The name of a boilerplate region, or the heading of a section, which may be empty."""

    @property
    def rule(self) -> str:
        """The entry of `always_report` that overrules this suppression and the later ones like it."""
        location = normalize_whitespace(self.location[:_MAX_LOCATION_LENGTH])
        return f"{self.reason} in {location or 'untitled section'}"


def is_overruled(hunk: Hunk, suppressions: Iterable[Suppression], always_report: Sequence[str]) -> bool:
    """Return whether an entry of `always_report` names one of `suppressions`, or occurs in `hunk`."""
    if not always_report:
        return False
    names = {
        _normalize_phrase(name)
        for suppression in suppressions
        for name in (suppression.reason, suppression.location, suppression.rule)
    }
    texts = [hunk.section, hunk.moved_from or ""]
    for blocks in (hunk.removed, hunk.added):
        texts += (" ".join(block.plain_text for block in blocks), " ".join(block.text for block in blocks))
        texts += {block.section for block in blocks}
    searched_text = "\n".join(map(_normalize_phrase, texts))
    entries = filter(None, map(_normalize_phrase, always_report))
    return any(entry in names or entry in searched_text for entry in entries)


def _normalize_phrase(phrase: str) -> str:
    return normalize_whitespace(phrase).casefold()
