"""Parser for the query language: `from #Find[1] subject @Princeton <-5,2>`."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from theseus.errors import InputError
from theseus.index.language.pattern import FindCapture, Focus, QueryPattern, TermSequence, TokenBoundary
from theseus.index.language.tokens import normalize_tokens, sanitize_text, slice_text, tokenize

MAX_LENGTH = 10_000
MAX_TOKENS = 1_000_000
MAX_FINDS = 100

# `#` and `@` are ordinary text inside a word, as in `C#` and `a@b.org`.
_SYNTAX = re.compile(
    r"""(?=["“#@<]) (?:
        (?P<quote>  (?P<quoted_focus>(?<!\w)@)? ["“] [^"”]* (?P<closed>["”])? )
      | (?P<find>   \#find\b | \#\w+(?::\w*)?\[ )
      | (?P<focus>  (?<!\w)@ [^\s<"“#]* )
      | (?P<range>  <\s*+[-+−]?\d*\s*,[-+−\d\s]*> | <\s*[-−]\d ))""",
    re.VERBOSE | re.IGNORECASE,
)
_FIND = re.compile(r"#find(?::(\w*))?\s*\[\s*([0-9]+)\s*(?:,\s*([0-9]+)\s*)?\]", re.IGNORECASE)
_RANGE_OPENING = re.compile(r"\s*(<)")
_RANGE = re.compile(r"<\s*([-−]?)([0-9]+)\s*,\s*\+?([0-9]+)\s*>")


class _FindElement(NamedTuple):
    name: str | None
    min_tokens: int
    max_tokens: int
    position: int


def parse_query(text: str) -> QueryPattern:
    """Parse `text`. Raises `InputError` with the column of the first syntax error."""
    if len(text) > MAX_LENGTH:
        raise _make_syntax_error(
            text, MAX_LENGTH, f"a query may have at most {MAX_LENGTH:,} characters, got {len(text):,}."
        )
    return _QueryParser(sanitize_text(text)).parse_pattern()


def _make_syntax_error(text: str, position: int, message: str) -> InputError:
    first, last = max(0, position - 40), position + 40
    excerpt = ("…" if first else "") + text[first:last] + ("…" if last < len(text) else "")
    return InputError(f"in the query {excerpt!r}, column {position + 1}: {message}")


class _QueryParser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.focuses: list[Focus] = []
        # Syntax elements start and end with non-token characters, so one pass tokenizes all literals.
        starts, ends = tokenize(text)
        self.starts = starts.tolist()
        self.terms = normalize_tokens(slice_text(text, starts, ends))

    def parse_pattern(self) -> QueryPattern:
        elements = list(self._parse_elements())
        finds = [element for element in elements if isinstance(element, _FindElement)]
        if len(finds) == len(elements):
            message = "a pattern needs at least one word to look for, as in: price #Find[1]"
            raise _make_syntax_error(self.text, finds[0].position if finds else 0, message)
        names = iter(self._assign_names(finds))
        sequences: list[TermSequence] = []
        gaps: list[tuple[int, int]] = []
        captures: list[FindCapture] = []
        literals: list[tuple[int, str]] = []
        length = 0
        for element in elements:
            if isinstance(element, str):
                literals.append((length, element))
                length += 1
                continue
            start = TokenBoundary(len(sequences), length)
            if element.min_tokens == element.max_tokens:
                length += element.min_tokens
            else:
                self._require_literal(literals, element)
                sequences.append(TermSequence(tuple(literals), length))
                gaps.append((element.min_tokens, element.max_tokens))
                literals, length, last_variable_find = [], 0, element
            captures.append(FindCapture(next(names), start, TokenBoundary(len(sequences), length)))
        if gaps:
            self._require_literal(literals, last_variable_find)
        sequences.append(TermSequence(tuple(literals), length))
        return QueryPattern(tuple(sequences), tuple(gaps), tuple(captures), tuple(self.focuses))

    def _parse_elements(self) -> Iterator[str | _FindElement]:
        """Yield the terms and Finds in order, and append the focuses to `self.focuses`."""
        position = 0
        while match := _SYNTAX.search(self.text, position):
            yield from self._get_terms(position, match.start())
            position = match.end()
            if match["quote"] and not match["closed"]:
                raise _make_syntax_error(
                    self.text, match.start(), 'this quote is never closed. End it with ".'
                )
            if match["focus"] or match["quoted_focus"]:
                self._parse_focus(*match.span())
                if opening := _RANGE_OPENING.match(self.text, position):
                    position = self._parse_range(opening.start(1))
            elif match["quote"]:
                yield from self._get_terms(*match.span())
            elif match["range"]:
                position = self._parse_range(match.start())
            else:
                find, position = self._parse_find(match.start())
                yield find
        yield from self._get_terms(position, len(self.text))

    def _get_terms(self, start: int, end: int) -> list[str]:
        return self.terms[bisect_left(self.starts, start) : bisect_left(self.starts, end)]

    def _parse_find(self, start: int) -> tuple[_FindElement, int]:
        match = _FIND.match(self.text, start)
        if not match:
            message = 'write #Find[2], #Find[1,5] or #Find:name[1,5]; or put this in "quotes" if it is text.'
            raise _make_syntax_error(self.text, start, message)
        if match[1] is not None and not match[1].isidentifier():
            raise _make_syntax_error(
                self.text,
                match.start(1),
                f'a Find name starts with a letter, as in #Find:price[1]; got "{match[1]}".',
            )
        min_tokens, max_tokens = self._parse_count(match, 2), self._parse_count(match, 3 if match[3] else 2)
        if max_tokens < min_tokens:
            message = f"put the smaller number first: #Find[{max_tokens},{min_tokens}]."
            raise _make_syntax_error(self.text, match.start(2), message)
        if max_tokens == 0:
            raise _make_syntax_error(
                self.text, match.start(2), "a Find must allow at least one token, got a maximum of 0."
            )
        return _FindElement(match[1], min_tokens, max_tokens, start), match.end()

    def _parse_focus(self, start: int, end: int) -> None:
        phrase = self._get_terms(start, end)
        if not phrase:
            message = 'a focus is @word or @"some words", with no space after the @.'
            raise _make_syntax_error(self.text, start, message)
        self.focuses.append(Focus(TermSequence(tuple(enumerate(phrase)), len(phrase)), None))

    def _parse_range(self, start: int) -> int:
        match = _RANGE.match(self.text, start)
        if not match or (not match[1] and match[2].strip("0")):
            message = "write a range as <-5,2>: five tokens before the focus and two after it."
            raise _make_syntax_error(self.text, start, message)
        if not self.focuses or self.focuses[-1].range is not None:
            raise _make_syntax_error(
                self.text, start, "a range must follow a focus, as in: @Princeton <-5,2>"
            )
        self.focuses[-1] = self.focuses[-1]._replace(
            range=(self._parse_count(match, 2), self._parse_count(match, 3))
        )
        return match.end()

    def _parse_count(self, match: re.Match[str], group: int) -> int:
        # `int` rejects strings of thousands of digits; `float` does not.
        if (count := float(match[group])) > MAX_TOKENS:
            raise _make_syntax_error(
                self.text,
                match.start(group),
                f"a token count may be at most {MAX_TOKENS:,}, got {count:,.0f}.",
            )
        return int(count)

    def _require_literal(self, literals: list[tuple[int, str]], find: _FindElement) -> None:
        if not literals:
            message = (
                "a Find of variable length needs a word on each side, to show where it ends. "
                f"Add one, or fix the length: #Find[{find.max_tokens}]."
            )
            raise _make_syntax_error(self.text, find.position, message)

    def _assign_names(self, finds: list[_FindElement]) -> list[str]:
        if len(finds) > MAX_FINDS:
            message = f"a query may have at most {MAX_FINDS} Finds, got {len(finds)}."
            raise _make_syntax_error(self.text, finds[MAX_FINDS].position, message)
        names: list[str] = []
        for number, find in enumerate(finds, 1):
            name = find.name or (f"value{number}" if len(finds) > 1 else "value")
            if name in names:
                raise _make_syntax_error(
                    self.text, find.position, f'two Finds are named "{name}". Rename one.'
                )
            names.append(name)
        return names
