"""The built-in extractors that need no model: segments, sections, patterns and dictionaries.

After changing the results of one, change its value in `builtin_fingerprints.py`.
"""

import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from re import _parser
from typing import Any

lazy from ahocorasick_rs import AhoCorasick

from theseus.config.regex import compile_pattern
from theseus.config.text_file import read_text
from theseus.documents.patterns import limit_pattern_time
from theseus.errors import InputError
from theseus.extraction.builtin_fingerprints import (
    DICTIONARY_FINGERPRINT,
    PATTERN_FINGERPRINT,
    SECTIONS_FINGERPRINT,
)
from theseus.extraction.extractors import Extractor
from theseus.extraction.fingerprints import compute_fingerprint
from theseus.extraction.locality import SEGMENTATIONS, BoundedLocality, Range

_HEADING = r"^(?:#{1,6}[ \t]+(\S[^\r\n]*)|(\S[^\r\n]*)\r?\n={3,}[ \t\r]*$)"
_WORD_CHARACTER = re.compile(r"\w")


def match_whole_text(text: str) -> list[Range]:
    return [(0, len(text))]


def make_segment_extractor(per: str) -> Extractor:
    return Extractor(
        name=f"{per}s",
        function=match_whole_text,
        fingerprint=compute_fingerprint(per),
        locality=SEGMENTATIONS[per],
        outputs=("span",),
        is_locality_derived=True,
    )


def sections(heading: str | None = None) -> Extractor:
    """Return an extractor for the text from each match of `heading` (default: Markdown's) to the next."""
    if heading is not None:
        _compile_expression(f"(?m){heading}")
    return Extractor(
        name="sections",
        function=partial(_find_sections, heading),
        fingerprint=compute_fingerprint(SECTIONS_FINGERPRINT, heading),
        outputs=("section", "title", "body"),
        span_output_count=3,
        is_locality_derived=True,
    )


def _find_sections(heading: str | None, text: str) -> Iterator[tuple[Range, Range, Range]]:
    with limit_pattern_time(f"(?m){heading or _HEADING}", len(text)) as timed_pattern:
        headings = timed_pattern.find_all(text)
    section_ends = [*(match.start() for match in headings[1:]), len(text)]
    for match, end in zip(headings, section_ends, strict=False):
        title = _trim_range(text, *match.span(match.lastindex or 0))
        yield _trim_range(text, match.start(), end), title, _trim_range(text, match.end(), end)


def _trim_range(text: str, start: int, end: int) -> Range:
    stripped_text = text[start:end].rstrip()
    return start + len(stripped_text) - len(stripped_text.lstrip()), start + len(stripped_text)


def pattern(expression: str) -> Extractor:
    """Return an extractor for the `finditer` matches of `expression`: the whole match, then each group."""
    compiled = _compile_expression(expression)
    names = {index: name for name, index in compiled.groupindex.items()}
    outputs = ("match", *(names.get(index, f"group{index}") for index in range(1, compiled.groups + 1)))
    locality = derive_locality(expression)
    return Extractor(
        name="pattern",
        function=partial(_find_pattern_mentions, expression, False),
        fingerprint=compute_fingerprint(PATTERN_FINGERPRINT, expression),
        locality=locality,
        outputs=outputs,
        span_output_count=len(outputs),
        batch=True,
        find_candidates=partial(_find_pattern_mentions, expression, True) if locality else None,
        is_locality_derived=True,
    )


def _find_pattern_mentions(expression: str, overlapped: bool, texts: Sequence[str]) -> Iterator[list[Any]]:
    """Yield the matches in each of `texts`. Batched, because setting a timeout costs more than one search."""
    compiled = compile_pattern(expression)
    with limit_pattern_time(expression, sum(map(len, texts))) as timed_pattern:
        for text in texts:
            matches = compiled.finditer(text, overlapped=overlapped, timeout=timed_pattern.timeout)
            yield [match.regs if compiled.groups else match.span() for match in matches if match[0]]


def has_match(expression: str, text: str) -> bool:
    with limit_pattern_time(expression, len(text)) as timed_pattern:
        return timed_pattern.search(text) is not None


def _compile_expression(expression: object) -> Any:
    if not isinstance(expression, str):
        raise InputError(f"a pattern must be a quoted string, got {expression!r}.")
    return compile_pattern(expression)


def derive_locality(expression: str) -> BoundedLocality | None:
    """Return the scope and context of `expression`, or None if either is unbounded or unknown."""
    # `regex` supports POSIX character classes, which the `re` parser would misread as literals.
    if "[:" in expression:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            parsed = _parser.parse(expression)
    except re.error, ValueError, OverflowError, RecursionError:
        return None
    min_length, scope = parsed.getwidth()
    context = _compute_context(parsed)
    # After an empty match `finditer` tries the same start again, which candidates cannot express.
    if min_length == 0 or scope + context >= _parser.MAXREPEAT - 1 or parsed.state.flags & re.VERBOSE:
        return None
    return BoundedLocality(scope, context)


def _compute_context(node: Any, *, in_lookaround: bool = False) -> int:
    """Return the maximum distance outside its match at which the parsed pattern `node` reads the text."""
    if not isinstance(node, _parser.SubPattern):
        children = node if isinstance(node, list | tuple) else ()
        return max((_compute_context(child, in_lookaround=in_lookaround) for child in children), default=0)
    context = 0
    for operation, operand in node:
        if operation in (_parser.ASSERT, _parser.ASSERT_NOT):
            distance = operand[1].getwidth()[1] + _compute_context(operand[1], in_lookaround=True)
        elif operation is _parser.AT:
            # `$` also matches before a trailing newline, so it reads one character further.
            distance = 2 if operand is _parser.AT_END else 1
        elif operation is _parser.LITERAL and operand == ord("{"):
            # For `regex` this may begin a fuzzy match.
            distance = _parser.MAXREPEAT
        elif operation is _parser.SUBPATTERN and operand[0] and in_lookaround:
            # A group in a lookaround extends the mention beyond the match.
            distance = _parser.MAXREPEAT
        else:
            distance = _compute_context(operand, in_lookaround=in_lookaround)
        context = max(context, distance)
    return context


def dictionary(terms: Path | Iterable[str], *, ignore_case: bool = False) -> Extractor:
    """Return an extractor for whole-word occurrences of `terms`, preferring the longest of overlapping ones.

    `terms` is an iterable, or the path of a file with one term on each line.
    """
    lines = read_text(Path(terms)).splitlines() if isinstance(terms, Path | str) else terms
    distinct_terms = {term.strip() for term in lines} - {""}
    words = tuple(sorted({_fold_case(term) if ignore_case else term for term in distinct_terms}))
    if not words:
        raise InputError("this dictionary has no terms. Write one term on each line.")
    finder = _TermFinder(words, bool(ignore_case))
    return Extractor(
        name="dictionary",
        function=finder.find_terms,
        fingerprint=compute_fingerprint(DICTIONARY_FINGERPRINT, words, ignore_case),
        locality=BoundedLocality(scope=max(map(len, words)), context=1),
        outputs=("span",),
        find_candidates=finder.find_candidates,
        is_locality_derived=True,
    )


class _TermFinder:
    def __init__(self, words: tuple[str, ...], ignore_case: bool) -> None:
        self._words = words
        self._ignore_case = ignore_case
        self._automaton: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _TermFinder, (self._words, self._ignore_case)

    def find_candidates(self, text: str) -> list[Range]:
        """Return the longest whole-word term at each start offset in `text`."""
        if self._automaton is None:
            self._automaton = AhoCorasick(self._words)
        search_text = _fold_case(text) if self._ignore_case else text
        ends = {}
        # Matches are ordered by end offset, so the last one at a start is the longest.
        for _, start, end in self._automaton.find_matches_as_indexes(search_text, overlapping=True):
            if not _is_inside_word(text, start) and not _is_inside_word(text, end):
                ends[start] = end
        return sorted(ends.items())

    def find_terms(self, text: str) -> list[Range]:
        return remove_overlaps(self.find_candidates(text))


def remove_overlaps(candidates: list[Any]) -> list[Any]:
    """Return the leftmost non-overlapping `candidates`, as `finditer` would. They must be sorted by start."""
    selected, previous_end = [], 0
    for candidate in candidates:
        if candidate[0] >= previous_end:
            selected.append(candidate)
            previous_end = candidate[1]
    return selected


def _is_inside_word(text: str, offset: int) -> bool:
    return (
        0 < offset < len(text) and _is_word_character(text[offset - 1]) and _is_word_character(text[offset])
    )


@cache
def _is_word_character(character: str) -> bool:
    # Chinese, Japanese and Thai are written without spaces, so a term may start anywhere.
    is_unspaced_script = "\u0e00" <= character <= "\u0eff" or "\u3040" <= character <= "\u9fff"
    return not is_unspaced_script and bool(_WORD_CHARACTER.match(character))


def _fold_case(text: str) -> str:
    """Lowercase `text` character by character. `str.lower` expands İ, and maps Σ depending on context."""
    return text.replace("İ", "i").lower().replace("ς", "σ")
