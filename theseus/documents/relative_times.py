"""Find ages: standalone timestamps such as "Posted 3 days ago", which advance while the content stays.

A relative time inside a sentence ("orders placed less than 30 days ago") is content, not an age.
"""

import re
from bisect import bisect
from collections.abc import Container, Sequence
from typing import NamedTuple

lazy from theseus.documents import age_patterns

AGE_MASK = "<age>"
ELEMENT_BOUNDARY = "\x02"
"""Marks where an inline element starts or ends in the line that `find_ages` is given."""

# The full patterns are slow to compile and to run, so they are used only on lines that have a keyword.
_KEYWORD = re.compile(
    r" ago|just now|today|yesterday|last [wmy]|gerade eben|instant|только что|vor |il y a|hace |há "
    r"| fa\b|geleden|sedan|siden|temu|atrás|назад|前|전"
)
_CONTEXT_LENGTH = 100


class Age(NamedTuple):
    text: str
    start: int
    """The offset in the line, not counting element boundaries."""
    minimum_seconds: float
    maximum_seconds: float
    """The exclusive upper bound: "3 days ago" is shown until four days have passed."""


def has_age_keyword(text: str) -> bool:
    return _KEYWORD.search(text.lower()) is not None


def find_ages(line: str, previous_line: str = "") -> list[Age]:
    """Return the ages in `line`. `previous_line` shows whether `line` continues a sentence."""
    pieces = line.split(ELEMENT_BOUNDARY)
    line = "".join(pieces)
    if not has_age_keyword(line):
        return []
    # Adjacent elements read as separate words, as in <b>Engineer</b><time>3 days ago</time>.
    spaced_line, offset = "", 0
    boundaries, space_offsets = {0}, []
    for piece in filter(None, pieces):
        if spaced_line[-1:].isalpha() and piece[0].isalnum():
            space_offsets.append(offset)
            spaced_line, offset = spaced_line + " ", offset + 1
        boundaries |= {offset + len(piece) - len(piece.lstrip()), offset + len(piece.rstrip())}
        spaced_line, offset = spaced_line + piece, offset + len(piece)
    return [
        Age(
            match[0],
            match.start() - bisect(space_offsets, match.start()),
            *age_patterns.measure_age(match[0]),
        )
        for match in age_patterns.RELATIVE_TIME.finditer(spaced_line)
        if _is_standalone(match, previous_line, boundaries)
    ]


def mask_relative_times(text: str) -> str:
    """Replace each age in `text` by `AGE_MASK`."""
    return extract_ages(text)[0]


def extract_ages(text: str) -> tuple[str, list[Age]]:
    """Return `text` with each age replaced by `AGE_MASK`, and those ages."""
    if not has_age_keyword(text) or ELEMENT_BOUNDARY in text:
        return text, []
    masked_lines, all_ages, previous_line = [], [], ""
    for line in text.split("\n"):
        pieces, end = [], 0
        for age in find_ages(line, previous_line):
            pieces.append(line[end : age.start])
            end = age.start + len(age.text)
            all_ages.append(age)
        masked_lines.append(AGE_MASK.join([*pieces, line[end:]]))
        previous_line = line
    return "\n".join(masked_lines), all_ages


def have_advanced(old_ages: Sequence[Age], new_ages: Sequence[Age]) -> bool:
    """Return whether the passage of time alone can turn each of `old_ages` into its match in `new_ages`."""
    return len(old_ages) == len(new_ages) and all(
        new.maximum_seconds > old.minimum_seconds for old, new in zip(old_ages, new_ages, strict=True)
    )


def is_aged_text(old: str, new: str) -> bool:
    """Return whether `old` and `new` differ at most in ages that have advanced."""
    (masked_old, old_ages), (masked_new, new_ages) = extract_ages(old), extract_ages(new)
    return masked_old == masked_new and have_advanced(old_ages, new_ages)


def _is_standalone(match: re.Match[str], previous_line: str, boundaries: Container[int]) -> bool:
    patterns, line, (start, end) = age_patterns, match.string, match.span()
    before, after = line[max(0, start - _CONTEXT_LENGTH) : start], line[end : end + _CONTEXT_LENGTH]
    if patterns.LABEL_BEFORE.search(before):
        return bool(patterns.END_AFTER_LABEL.match(after)) or (end in boundaries and not after[:1].isspace())
    if not before and patterns.OPEN_SENTENCE.search(previous_line[-_CONTEXT_LENGTH:]):
        return False
    if label := patterns.LABEL_AFTER.match(after):
        after, end = after[label.end() :], end + label.end()
    elif patterns.NEEDS_LABEL.search(match[0]):
        return False
    if patterns.SEGMENT_START.search(before) and patterns.SEGMENT_END.match(after):
        return True
    if before.endswith("(") and after == ")":
        return True
    if patterns.OPEN_SENTENCE.search(before) or patterns.DAY_WORD.fullmatch(match[0]):
        return False
    if start in boundaries and end in boundaries:
        return not patterns.SENTENCE_CONTINUATION.match(after) and not patterns.CLAUSE.search(before)
    # As in "Engineer at Acme 3 days ago". Other languages capitalise nouns, or do not have capitals.
    is_after_name = patterns.NAME_BEFORE.search(before) and sum(map(str.islower, before.split())) < 2
    return not after and match[0].endswith(" ago") and bool(is_after_name)
