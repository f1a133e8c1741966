"""Parsed queries, and matching them against one text without an index."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from theseus.index.language.matching import compute_token_ranges, match_pattern
from theseus.index.language.scanning import TokenizedText
from theseus.index.language.syntax import parse_query


class Hit(NamedTuple):
    """A match in one text, as character offsets."""

    start: int
    end: int
    spans: tuple[tuple[int, int], ...]
    """The start and the end of each Find."""


class Query:
    """A parsed query. The constructor raises `InputError`, with the column, if `text` is invalid."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.pattern = parse_query(text)
        self.names = tuple(capture.name for capture in self.pattern.captures)
        """The name of each Find. Unnamed ones are `value`, or `value1`, `value2` if there are several."""

    def __repr__(self) -> str:
        return f"Query({self.text!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Query) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def build_record(self, fields: dict[str, Any], values: Iterable[str]) -> dict[str, Any]:
        """Return `fields` plus one field per Find, suffixed with `_value` if its name is in `fields`."""
        named_values = zip(self.names, values, strict=True)
        return fields | {f"{name}_value" if name in fields else name: value for name, value in named_values}

    def scan(self, text: str | TokenizedText) -> list[Hit]:
        """Return all matches in `text`, in order."""
        tokens = TokenizedText(text) if isinstance(text, str) else text
        chain = match_pattern(self.pattern, tokens)
        if not len(chain[0]):
            return []
        start_positions, end_positions = compute_token_ranges(self.pattern, chain)
        starts = tokens.starts[start_positions]
        # An empty capture is located at the start of the following token.
        ends = np.maximum(tokens.ends[end_positions - 1], starts)
        return [
            Hit(row_starts[0], row_ends[0], tuple(zip(row_starts[1:], row_ends[1:], strict=True)))
            for row_starts, row_ends in zip(starts.tolist(), ends.tolist(), strict=True)
        ]
