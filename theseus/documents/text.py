"""Whitespace normalisation and word sets."""

from collections.abc import Iterable


def normalize_whitespace(text: str) -> str:
    """Strip `text` and collapse each run of whitespace, including no-break spaces, to one space."""
    return " ".join(text.split())


def normalize_lines(lines: Iterable[str]) -> str:
    """Join the non-blank `lines` with line breaks, normalising the whitespace of each."""
    # Splitting into words is the costly step. No white space is printable except the ASCII space.
    return "\n".join(
        [
            line if "  " not in line and line.isprintable() else " ".join(line.split())
            for line in filter(None, map(str.strip, lines))
        ]
    )


def make_word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())
