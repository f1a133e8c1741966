"""The parsed form of a query. All distances are in tokens."""

from collections.abc import Iterable
from typing import NamedTuple

Literals = tuple[tuple[int, str], ...]


class TermSequence(NamedTuple):
    """A fixed number of consecutive tokens, some of which must equal given terms."""

    literals: Literals
    """(offset from the start of the sequence, term) pairs."""
    length: int


class TokenBoundary(NamedTuple):
    """A boundary between two tokens of a match, `offset` tokens after the start of a sequence."""

    sequence: int
    offset: int


class FindCapture(NamedTuple):
    name: str
    start: TokenBoundary
    end: TokenBoundary


class Focus(NamedTuple):
    phrase: TermSequence
    range: tuple[int, int] | None
    """The maximum tokens a match may extend before and after the phrase; None for the whole document."""


class QueryPattern(NamedTuple):
    """Term sequences separated by variable-length Finds."""

    sequences: tuple[TermSequence, ...]
    gaps: tuple[tuple[int, int], ...]
    """The minimum and maximum token count of each variable-length Find."""
    captures: tuple[FindCapture, ...]
    focuses: tuple[Focus, ...]

    def __repr__(self) -> str:
        """Return the stored form of the pattern, which is independent of Python class and field names.

        An agent's state stores a hash of it, so a change would reset the baseline of every agent that
        extracts with a query.
        """
        return (
            f"Pattern(runs={_format_tuple(map(_format_sequence, self.sequences))}, gaps={self.gaps}, "
            f"captures={_format_tuple(map(_format_capture, self.captures))}, "
            f"focuses={_format_tuple(map(_format_focus, self.focuses))})"
        )

    def compute_offsets(self) -> list[tuple[int, int]]:
        """Return the minimum and maximum token distance from the start of a match to each sequence."""
        offsets = [(0, 0)]
        for sequence, (min_tokens, max_tokens) in zip(self.sequences, self.gaps, strict=False):
            offsets.append(
                (offsets[-1][0] + sequence.length + min_tokens, offsets[-1][1] + sequence.length + max_tokens)
            )
        return offsets

    def compute_max_length(self) -> int:
        """Return the maximum number of tokens in a match."""
        return self.compute_offsets()[-1][1] + self.sequences[-1].length


def _format_tuple(items: Iterable[str]) -> str:
    parts = list(items)
    return f"({parts[0]},)" if len(parts) == 1 else f"({', '.join(parts)})"


def _format_sequence(sequence: TermSequence) -> str:
    return f"Run(literals={sequence.literals}, length={sequence.length})"


def _format_capture(capture: FindCapture) -> str:
    start, end = (f"Place(run={index}, offset={offset})" for index, offset in (capture.start, capture.end))
    return f"Capture(name={capture.name!r}, start={start}, end={end})"


def _format_focus(focus: Focus) -> str:
    return f"Focus(phrase={_format_sequence(focus.phrase)}, range={focus.range})"
