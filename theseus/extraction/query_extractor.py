"""A pattern query as an extractor, for xlog's `find` and an agent's `extract`."""

from collections import namedtuple
from dataclasses import dataclass

from theseus.extraction.extractors import Extractor
from theseus.extraction.fingerprints import compute_fingerprint
from theseus.extraction.locality import Range
from theseus.index.arrays import Ranges
from theseus.index.language.query import Query
from theseus.index.language.tokens import TOKENIZER_VERSION, sanitize_text, tokenize

_TOKEN_MARGIN = 2
"""A token boundary depends on this many characters beyond it: a joiner and the character after that."""
_TYPICAL_TOKEN_LENGTH = 16

# The stored form of a parsed query. Its `repr` is hashed into stored keys, so these names must not change.
_StoredPattern = namedtuple("Pattern", "runs gaps captures focuses")  # type: ignore[name-match]
_StoredSequence = namedtuple("Run", "literals length")  # type: ignore[name-match]
_StoredCapture = namedtuple("Capture", "name start end")  # type: ignore[name-match]
_StoredBoundary = namedtuple("Place", "run offset")  # type: ignore[name-match]
_StoredFocus = namedtuple("Focus", "phrase range")  # type: ignore[name-match]


def make_query_extractor(text: str) -> Extractor:
    """Return an extractor for the query `text`. Its outputs are the whole match, then each Find."""
    query = Query(text)
    outputs = ("match", *query.names)
    return Extractor(
        name="find",
        function=_QueryScanner(query),
        fingerprint=_compute_query_fingerprint(query),
        locality=_derive_locality(query),
        outputs=outputs,
        span_output_count=len(outputs),
        is_locality_derived=True,
    )


@dataclass(frozen=True)
class _QueryScanner:
    query: Query

    def __call__(self, text: str) -> list[tuple[Range, ...]]:
        return [((match.start, match.end), *match.spans) for match in self.query.scan(text)]


@dataclass(frozen=True)
class TokenLocality:
    """A `Locality` counted in tokens, because tokens and the gaps between them have no maximum length.

    A match depends on `before` tokens before its first token, and on `after` tokens starting at its first.
    """

    before: int
    after: int

    def get_safe_range(self, text: str, start: int, end: int) -> Range:
        head_starts, _ = _find_stable_tokens(text, start, end, self.before + 1, from_end=False)
        tail_starts, _ = _find_stable_tokens(text, start, end, self.after, from_end=True)
        return (
            int(head_starts[self.before]) if len(head_starts) > self.before else end,
            int(tail_starts[-self.after]) + 1 if len(tail_starts) >= self.after else start,
        )

    def get_windows(self, text: str, start: int, end: int) -> list[Range]:
        earlier_starts, _ = _find_stable_tokens(text, 0, start, self.before + 1, from_end=True)
        _, later_ends = _find_stable_tokens(text, end, len(text), self.after, from_end=False)
        window_start = int(earlier_starts[-self.before - 1]) if len(earlier_starts) > self.before else 0
        window_end = int(later_ends[self.after - 1]) if len(later_ends) >= self.after else len(text)
        return [(window_start, window_end)]


def _compute_query_fingerprint(query: Query) -> str:
    sequences, gaps, captures, focuses = query.pattern
    stored_pattern = _StoredPattern(
        tuple(_StoredSequence(*sequence) for sequence in sequences),
        gaps,
        tuple(
            _StoredCapture(name, _StoredBoundary(*start), _StoredBoundary(*end))
            for name, start, end in captures
        ),
        tuple(_StoredFocus(_StoredSequence(*phrase), focus_range) for phrase, focus_range in focuses),
    )
    return compute_fingerprint(stored_pattern, TOKENIZER_VERSION)


def _derive_locality(query: Query) -> TokenLocality | None:
    """Return None if a focus of `query` has no range, and so may be anywhere in the document."""
    before, after = 0, query.pattern.compute_max_length()
    for phrase, focus_range in query.pattern.focuses:
        if focus_range is None:
            return None
        before = max(before, focus_range[1] + phrase.length)
        after = max(after, focus_range[0] + phrase.length)
    return TokenLocality(before, after)


def _find_stable_tokens(text: str, start: int, end: int, min_count: int, *, from_end: bool) -> Ranges:
    """Return tokens at one end of `text[start:end]` whose boundaries do not depend on the text outside it.

    There are at least `min_count`, unless the range contains fewer.
    """
    length = min_count * _TYPICAL_TOKEN_LENGTH
    while True:
        low, high = (max(start, end - length), end) if from_end else (start, min(end, start + length))
        starts, ends = tokenize(sanitize_text(text[low:high]))
        is_stable = (starts >= _TOKEN_MARGIN) & (ends <= high - low - _TOKEN_MARGIN)
        if is_stable.sum() >= min_count or length >= end - start:
            return starts[is_stable] + low, ends[is_stable] + low
        length *= 4
