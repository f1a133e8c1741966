"""Word-level diff of two texts."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal

from rapidfuzz.distance import Indel

DiffChunk = tuple[Literal["same", "removed", "added", "skipped"], str]

# One token: a line break, a character of a script written without spaces, a word or a run of spaces.
_UNSPACED_SCRIPTS = "\u0e00-\u0e7f\u3000-\u30ff\u3400-\u9fff\uff00-\uffef"
_WORD = re.compile(rf"\n|[{_UNSPACED_SCRIPTS}]|[^\s{_UNSPACED_SCRIPTS}]+|[^\S\n]+")
# Alignment needs one bit per pair of items. Larger inputs are split first, to bound memory.
_MAX_PAIRS = 1 << 28


def diff_words(old: str, new: str, context: int | None = None) -> list[DiffChunk]:
    """Return the differences between `old` and `new` as `(kind, text)` chunks in document order.

    The "same" and "removed" chunks concatenate to `old`; the "same" and "added" chunks to `new`.

    With `context`, that many words are kept on each side of a change, and the remaining unchanged text
    becomes `("skipped", " … ")`. Equal texts then return an empty list.
    """
    chunks: list[DiffChunk] = []
    for is_equal, old_text, new_text in _align_runs(
        old.splitlines(keepends=True), new.splitlines(keepends=True)
    ):
        if is_equal:
            chunks.append(("same", old_text))
        else:
            chunks += _diff_changed_lines(old_text, new_text)
    chunks = _merge_chunks(chunks)
    if context is None:
        return chunks
    return [] if old == new else list(_trim_context(chunks, context))


def _align_runs(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[bool, str, str]]:
    """Yield `(is_equal, old_text, new_text)` for alternating runs of equal and unequal items."""
    item_ids: dict[str, int] = {}
    old_ids, new_ids = ([item_ids.setdefault(item, len(item_ids)) for item in items] for items in (old, new))
    old_end = new_end = 0
    for old_start, new_start, size in [
        *find_matching_blocks(old_ids, new_ids),
        (len(old_ids), len(new_ids), 0),
    ]:
        if old_start > old_end or new_start > new_end:
            yield False, "".join(old[old_end:old_start]), "".join(new[new_end:new_start])
        if size:
            text = "".join(old[old_start : old_start + size])
            yield True, text, text
        old_end, new_end = old_start + size, new_start + size


def find_matching_blocks(
    old: list[int], new: list[int], old_offset: int = 0, new_offset: int = 0
) -> Iterator[tuple[int, int, int]]:
    """Yield `(old_start, new_start, size)` for each matching block, shifted by the two offsets."""
    if len(old) * len(new) <= _MAX_PAIRS:
        for old_index, new_index, size in Indel.editops(old, new).as_matching_blocks():
            if size:
                yield old_offset + old_index, new_offset + new_index, size
        return
    old_index, new_index = _find_split_point(old, new)
    yield from find_matching_blocks(old[:old_index], new[:new_index], old_offset, new_offset)
    yield from find_matching_blocks(
        old[old_index:], new[new_index:], old_offset + old_index, new_offset + new_index
    )


def _find_split_point(old: list[int], new: list[int]) -> tuple[int, int]:
    """Return the indexes of an item near the middle that is unique in both lists, or else the midpoints."""
    old_counts, new_counts = Counter(old), Counter(new)
    middle = len(old) // 2
    for index in range(middle, middle + len(old) // 4):
        if old_counts[old[index]] == 1 == new_counts[old[index]]:
            return index, new.index(old[index])
    return middle, len(new) // 2


def _diff_changed_lines(old: str, new: str) -> Iterator[DiffChunk]:
    runs = list(_align_runs(_WORD.findall(old), _WORD.findall(new)))
    for index, (is_equal, old_text, new_text) in enumerate(runs):
        # Treat a single space between two changes as changed, so a rewritten phrase stays one chunk.
        if is_equal and not (old_text == " " and 0 < index < len(runs) - 1):
            yield "same", old_text
        else:
            yield "removed", old_text
            yield "added", new_text


def _merge_chunks(chunks: list[DiffChunk]) -> list[DiffChunk]:
    """Merge adjacent chunks, placing all removed text of a change before its added text."""
    merged: list[DiffChunk] = []
    buffers: dict[str, list[str]] = {"same": [], "removed": [], "added": []}

    def flush_chunks(*kinds: Literal["same", "removed", "added"]) -> None:
        for kind in kinds:
            if text := "".join(buffers[kind]):
                merged.append((kind, text))
            buffers[kind].clear()

    for kind, text in chunks:
        flush_chunks("removed", "added") if kind == "same" else flush_chunks("same")
        buffers[kind].append(text)
    flush_chunks("same", "removed", "added")
    return merged


def _trim_context(chunks: list[DiffChunk], context: int) -> Iterator[DiffChunk]:
    """Replace unchanged text more than `context` words away from a change by a "skipped" chunk."""
    for index, (kind, text) in enumerate(chunks):
        if kind != "same":
            yield kind, text
            continue
        head_end = _measure_words(text, context) if index else 0
        tail_start = len(text) - (
            _measure_words(text[: -context * 200 - 1 : -1], context) if index < len(chunks) - 1 else 0
        )
        if not text[head_end:tail_start].strip():
            yield kind, text
            continue
        parts: list[DiffChunk] = [("same", text[:head_end]), ("skipped", " … "), ("same", text[tail_start:])]
        yield from (part for part in parts if part[1])


def _measure_words(text: str, word_count: int) -> int:
    """Return the offset in `text` at which its first `word_count` words end."""
    end = 0
    for word in _WORD.finditer(text):
        if not word[0].isspace():
            if word_count == 0:
                break
            word_count, end = word_count - 1, word.end()
    return end
