"""Learn from a page's history which minor blocks alternate, or change at nearly every comparison."""

import hashlib
from enum import Enum, auto
from typing import Any

import msgspec

_RETURNS_TO_MUTE = 2
"""A, B, A, B: a block is muted by its second return to a text already seen."""
_CHANGES_TO_MUTE = 3
_MAX_IDLE_SECONDS = 15 * 86_400
"""A block that stays unchanged for longer is forgotten, so a seasonal change is never muted."""
_MAX_BLOCK_COUNT = 50
_MAX_TEXT_COUNT = 12


class Verdict(Enum):
    REPORT = auto()
    REPORT_AND_MUTE = auto()
    MUTED = auto()


class _BlockHistory(msgspec.Struct, array_like=True):
    hashes: list[str]
    """The texts seen in one position, oldest first; or the template of a volatile block."""
    count: int
    changed_at: float
    comparison_number: int


class _StoredHistory(msgspec.Struct):
    comparison_count: int = 0
    alternating: list[_BlockHistory] = []
    volatile: list[_BlockHistory] = []


class FlappingHistory:
    """The history of one record during one comparison at time `now`. `stored` is not modified."""

    def __init__(self, stored: dict[str, Any], now: float) -> None:
        try:
            history = msgspec.convert(stored, _StoredHistory)
        except msgspec.ValidationError:
            history = _StoredHistory()  # Forgetting mutes nothing, so it is safe.
        self._now = now
        self._number = history.comparison_count + 1
        self._alternating = [block for block in history.alternating if self._is_recent(block)]
        self._volatile = [
            block
            for block in history.volatile
            if self._is_recent(block) and self._number - block.comparison_number <= 2
        ]
        self._verdicts: dict[frozenset[str], Verdict] = {}

    def record_replacement(self, section: str, old_text: str, new_text: str) -> Verdict:
        """Record that `new_text` replaced `old_text` under `section`; either may be empty.

        A position is identified by the texts that it has held, since markup and neighbours change too.
        """
        old_hash, new_hash = (_hash_text(section, text) if text else "" for text in (old_text, new_text))
        key = frozenset((old_hash, new_hash))
        if key not in self._verdicts:
            self._verdicts[key] = self._record_hashes(old_hash, new_hash)
        return self._verdicts[key]

    def record_value_change(self, section: str, template: str) -> Verdict:
        """Record that only the values in the block with `template` changed."""
        hashes = [_hash_text(section, template)]
        block = next((block for block in self._volatile if block.hashes == hashes), None)
        if block is None:
            self._volatile.append(block := _BlockHistory(hashes, 0, self._now, 0))
        if block.comparison_number != self._number:
            block.count, block.changed_at, block.comparison_number = block.count + 1, self._now, self._number
        return _get_verdict(block.count, _CHANGES_TO_MUTE)

    def to_json(self) -> dict[str, Any]:
        """Return the history to store, which is empty if there is nothing to remember."""
        if not self._alternating and not self._volatile:
            return {}
        alternating, volatile = (
            sorted(blocks, key=lambda block: (block.comparison_number, block.count))[-_MAX_BLOCK_COUNT:]
            for blocks in (self._alternating, self._volatile)
        )
        stored: dict[str, Any] = msgspec.json.decode(
            msgspec.json.encode(_StoredHistory(self._number, alternating, volatile))
        )
        return stored

    def _record_hashes(self, old_hash: str, new_hash: str) -> Verdict:
        block = next((block for block in self._alternating if (old_hash or new_hash) in block.hashes), None)
        if block is None:
            self._alternating.append(_BlockHistory([old_hash, new_hash], 0, self._now, self._number))
            return Verdict.REPORT
        block.changed_at, block.comparison_number = self._now, self._number
        if unseen_hashes := [item for item in (old_hash, new_hash) if item not in block.hashes]:
            # The change away from a new text is reported too, and announces the muting again.
            block.hashes = [*block.hashes, *unseen_hashes][-_MAX_TEXT_COUNT:]
            block.count = min(block.count, _RETURNS_TO_MUTE - 1)
            return Verdict.REPORT
        block.count += 1
        return _get_verdict(block.count, _RETURNS_TO_MUTE)

    def _is_recent(self, block: _BlockHistory) -> bool:
        return self._now - block.changed_at <= _MAX_IDLE_SECONDS


def _get_verdict(count: int, threshold: int) -> Verdict:
    if count == threshold:
        return Verdict.REPORT_AND_MUTE
    return Verdict.MUTED if count > threshold else Verdict.REPORT


def _hash_text(section: str, text: str) -> str:
    return hashlib.blake2b(f"{section}\n{text}".encode(errors="replace"), digest_size=6).hexdigest()
