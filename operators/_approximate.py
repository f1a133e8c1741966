"""Fuzzy search for the terms of a list, tolerating misspellings, case and punctuation."""

import re
from collections.abc import Iterator
from pathlib import Path

from rapidfuzz import fuzz, process

WORD = re.compile(r"\w+")
MIN_SCORE = 90


class TermList:
    """The terms in `terms/NAME.txt`, one on each line, optionally followed by `=` and a canonical name."""

    def __init__(self, name: str) -> None:
        self._terms_by_word_count: dict[int, dict[str, str]] = {}
        content = (Path(__file__).parent / "terms" / f"{name}.txt").read_text(encoding="utf-8")
        for line in content.splitlines():
            term, _, canonical_name = line.partition("=")
            words = WORD.findall(term.lower())
            self._terms_by_word_count.setdefault(len(words), {})[" ".join(words)] = (
                canonical_name or term
            ).strip()
        self._choices = {
            word_count: list(terms)
            for word_count, terms in sorted(self._terms_by_word_count.items(), reverse=True)
        }

    def find_terms(self, text: str, scope: int) -> Iterator[tuple[tuple[int, int], str]]:
        """Yield the span and canonical name of the longest term at each word, up to `scope` characters."""
        spans = [word.span() for word in WORD.finditer(text)]
        words = [text[start:end].lower() for start, end in spans]
        for first_index, (start, _) in enumerate(spans):
            for word_count, choices in self._choices.items():
                last_index = first_index + word_count - 1
                if last_index >= len(spans) or spans[last_index][1] - start > scope:
                    continue
                phrase = " ".join(words[first_index : last_index + 1])
                if best_match := process.extractOne(
                    phrase, choices, scorer=fuzz.ratio, score_cutoff=MIN_SCORE
                ):
                    yield (start, spans[last_index][1]), self._terms_by_word_count[word_count][best_match[0]]
                    break
