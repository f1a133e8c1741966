"""Describes the hunks of a changed text: by section, with moves as moves and a rewrite by its size."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from msgspec import Struct, convert

from theseus.delivery.spans import DescriptionLine, format_diff_lines, shorten_text
from theseus.formatting import format_count
from theseus.store.model import StoredEvent

# Imports RapidFuzz.
lazy from theseus.documents.diff import diff_words

# In a script that is written without spaces, each character counts as a word.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\s\u3040-\u30ff\u3400-\u9fff]+")
_MAX_MARKS = 100
"""A change with more separate deletions and insertions than this is a rewrite."""
_MIN_REWRITE_WORDS = 300
"""So is one that removes at least this many words, and adds at least as many."""
_MAX_SECTION_MARKS = 6
_MAX_SECTION_WORDS = 60
"""Within a rewrite, a section with at most _MAX_SECTION_MARKS marks and this many words is shown in full."""
_MAX_EXCERPT_LINES = 12
_MAX_HEADING_LENGTH = 80
_MAX_GIST_TEXT_LENGTH = 50
_NO_SECTION = "the top of the page"


class Hunk(Struct, frozen=True):
    """An item of `StoredEvent.diff`."""

    section: str = ""
    removed: str = ""
    added: str = ""
    moved_from: str | None = None
    suppressed: str | None = None
    muted: bool = False


class _ChangeSize(Struct, frozen=True):
    mark_count: int
    removed_words: int
    added_words: int

    @property
    def is_rewrite(self) -> bool:
        return self.mark_count > _MAX_MARKS or min(self.removed_words, self.added_words) >= _MIN_REWRITE_WORDS

    def format_words(self) -> str:
        return f"{format_count(self.removed_words, 'word')} removed, {self.added_words:,} added"


def list_hunks(event: StoredEvent) -> list[Hunk]:
    """Return the hunks of a changed text without its noise, or all of them if every one is noise.

    An event that was stored without `diff` has one hunk, of the whole text. A record event has none.
    """
    if event.diff:
        hunks = convert(event.diff, list[Hunk])
        return [hunk for hunk in hunks if not hunk.suppressed] or hunks
    match event.previous, event.record:
        case {"text": str(old)}, {"text": str(new), **other_fields} if not other_fields and old != new:
            return [Hunk(removed=old, added=new)]
    return []


def format_hunk_lines(hunks: Sequence[Hunk], max_length: int) -> Iterator[DescriptionLine]:
    """Yield the description of `hunks`, truncating each passage to `max_length` characters."""
    size, sections = _measure_change(hunks), _group_by_section(hunks)
    if size.is_rewrite:
        yield [(_format_rewrite(size, sections).capitalize(), "plain")]
    for section, section_hunks in sections.items():
        section_size = _measure_change(section_hunks) if size.is_rewrite else None
        heading: DescriptionLine = (
            [(shorten_text(section, _MAX_HEADING_LENGTH), "heading")] if section else []
        )
        if not section and len(sections) > 1:
            heading = [(_NO_SECTION.removeprefix("the ").capitalize(), "heading")]
        if section_size and not _is_small(section_size):
            if heading:
                yield [*heading, (f" ({section_size.format_words()})", "label")]
            yield from _format_excerpt(section_hunks, _MAX_EXCERPT_LINES // len(sections), max_length)
            continue
        if heading:
            yield heading
        for hunk in section_hunks:
            yield from _format_hunk(hunk, max_length)


def format_hunk_gist(hunks: Sequence[Hunk]) -> str:
    """Return one line about the first of `hunks`, or about all of them if they are a rewrite."""
    size = _measure_change(hunks)
    if size.is_rewrite:
        return _format_rewrite(size, _group_by_section(hunks))
    hunk = hunks[0]
    if hunk.moved_from is not None:
        gist, other_count = "".join(text for text, _ in _format_move(hunk, _MAX_GIST_TEXT_LENGTH)), 0
    else:
        gist, other_count = _format_first_edit(hunk)
        gist = f"{shorten_text(hunk.section, _MAX_GIST_TEXT_LENGTH)}: {gist}" if hunk.section else gist
    other_count += len(hunks) - 1
    return f"{gist} (and {other_count:,} more)" if other_count else gist


def _group_by_section(hunks: Sequence[Hunk]) -> dict[str, list[Hunk]]:
    """Group `hunks` in their order, which has the main content first."""
    sections: dict[str, list[Hunk]] = {}
    for hunk in hunks:
        sections.setdefault(hunk.section, []).append(hunk)
    return sections


def _measure_change(hunks: Sequence[Hunk]) -> _ChangeSize:
    marks = [
        (kind, len(_WORD.findall(text)))
        for hunk in hunks
        for kind, text in diff_words(hunk.removed, hunk.added)
        if kind != "same"
    ]
    removed_words = sum(word_count for kind, word_count in marks if kind == "removed")
    return _ChangeSize(len(marks), removed_words, sum(word_count for _, word_count in marks) - removed_words)


def _is_small(size: _ChangeSize) -> bool:
    return (
        size.mark_count <= _MAX_SECTION_MARKS and size.removed_words + size.added_words <= _MAX_SECTION_WORDS
    )


def _format_rewrite(size: _ChangeSize, sections: dict[str, list[Hunk]]) -> str:
    scope = f", in {format_count(len(sections), 'section')}" if any(sections) else ""
    return f"rewritten: {size.format_words()}{scope}"


def _format_excerpt(hunks: Sequence[Hunk], line_count: int, max_length: int) -> Iterator[DescriptionLine]:
    """Yield the first `line_count` new lines of `hunks`, without marks."""
    old_lines = {line for hunk in hunks for line in hunk.removed.split("\n")}
    new_lines = [line for hunk in hunks for line in hunk.added.split("\n") if line and line not in old_lines]
    for line in new_lines[:line_count]:
        yield [("Now: ", "label"), (shorten_text(line, min(max_length, 200)), "plain")]


def _format_hunk(hunk: Hunk, max_length: int) -> Iterator[DescriptionLine]:
    if hunk.moved_from is not None:
        yield _format_move(hunk, max_length)
    else:
        yield from format_diff_lines(hunk.removed, hunk.added, max_length)
    if hunk.muted:
        yield [("This part keeps changing, so it is muted from now on.", "label")]


def _format_move(hunk: Hunk, max_length: int) -> DescriptionLine:
    text = shorten_text(hunk.added, max_length)
    if hunk.moved_from == hunk.section:
        return [(f"{text}: moved within its section", "plain")]
    old, new = (
        shorten_text(name or _NO_SECTION, _MAX_HEADING_LENGTH) for name in (hunk.moved_from, hunk.section)
    )
    return [(f"{text}: from {old} to {new}", "plain")]


def _format_first_edit(hunk: Hunk) -> tuple[str, int]:
    """Return the first edit of `hunk` with a word of context on each side, and the number of its others."""
    chunks = diff_words(hunk.removed, hunk.added, 1)
    runs = [list(run) for is_gap, run in groupby(chunks, lambda chunk: chunk[0] == "skipped") if not is_gap]
    if not runs:
        return "changed", 0
    old, new = (
        shorten_text("".join(text for kind, text in runs[0] if kind != omitted_kind), _MAX_GIST_TEXT_LENGTH)
        for omitted_kind in ("added", "removed")
    )
    edit = f"“{old}” → “{new}”" if old and new else f"added “{new}”" if new else f"removed “{old}”"
    return edit, len(runs) - 1
