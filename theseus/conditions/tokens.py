"""Split a condition into tokens."""

import math
import re
import unicodedata
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from theseus.errors import InputError

MAX_LENGTH = 100_000

_SYMBOL = re.compile(r"==|!=|<>|<=|>=|&&|\|\||[-+*/%<>=!()\[\],.≤≥≠]")
_SYMBOL_ALIASES = {
    "=": "==",
    "<>": "!=",
    "≠": "!=",
    "≤": "<=",
    "≥": ">=",
    "&&": "and",
    "||": "or",
    "!": "not",
}
_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:T[\d:]+Z?)?", re.ASCII)
_NUMBER = re.compile(r"(?:\d+(?:_\d+)*(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_CLOSING_QUOTES = {'"': '"', "'": "'", "`": "`", "“": "”", "‘": "’"}


class ConditionToken(NamedTuple):
    kind: Literal["constant", "word", "name", "symbol", "end"]
    """A "word" may be a keyword; a "name" was written in backticks and is always a field."""
    value: Any
    start: int
    end: int


def make_syntax_error(text: str, offset: int, message: str) -> InputError:
    """Return an InputError with `message`, the column and an excerpt of `text` around `offset`."""
    start, end = max(0, offset - 40), offset + 40
    excerpt = ("…" if start else "") + text[start:end] + ("…" if end < len(text) else "")
    return InputError(f"in the condition {excerpt!r}, column {offset + 1}: {message}")


def tokenize(text: str) -> Iterator[ConditionToken]:
    """Yield the tokens of `text`, then an "end" token. Raises InputError for an invalid token."""
    if len(text) > MAX_LENGTH:
        raise make_syntax_error(
            text, MAX_LENGTH, f"a condition may have at most {MAX_LENGTH:,} characters, got {len(text):,}."
        )
    offset = 0
    while offset < len(text):
        if text[offset].isspace():
            offset += 1
        else:
            token = _scan_token(text, offset)
            offset = token.end
            yield token
    yield ConditionToken("end", None, offset, offset)


def _scan_token(text: str, start: int) -> ConditionToken:
    character = text[start]
    if character in _CLOSING_QUOTES:
        return _scan_quoted(text, start)
    if date := _DATE.match(text, start):
        return ConditionToken("constant", date[0], start, date.end())
    if number := _NUMBER.match(text, start):
        return ConditionToken("constant", _parse_number(text, number), start, number.end())
    if symbol := _SYMBOL.match(text, start):
        return ConditionToken("symbol", _SYMBOL_ALIASES.get(symbol[0], symbol[0]), start, symbol.end())
    if _is_word_character(character):
        end = start + 1
        while end < len(text) and _is_word_character(text[end]):
            end += 1
        return ConditionToken("word", text[start:end], start, end)
    if unicodedata.category(character) == "Sc":
        raise make_syntax_error(text, start, f"write amounts as plain numbers, without {character}.")
    raise make_syntax_error(
        text, start, f"unexpected character {character!r}. Put text in quotes and field names in backticks."
    )


def _is_word_character(character: str) -> bool:
    # Many scripts write vowels as combining marks, which are not alphanumeric.
    return character.isalnum() or character == "_" or unicodedata.category(character).startswith("M")


def _scan_quoted(text: str, start: int) -> ConditionToken:
    """Scan a quoted token. As in SQL, a doubled quote is an escape; backslashes are kept for patterns."""
    quote = _CLOSING_QUOTES[text[start]]
    end = text.find(quote, start + 1)
    while end != -1 and text.startswith(quote, end + 1):
        end = text.find(quote, end + 2)
    if end == -1:
        raise make_syntax_error(text, start, f"this quote is never closed. End it with {quote}.")
    content = text[start + 1 : end].replace(quote * 2, quote)
    return ConditionToken("name" if quote == "`" else "constant", content, start, end + 1)


def _parse_number(text: str, match: re.Match[str]) -> int | float:
    digits, start = match[0], match.start()
    if re.match(r"0\d", digits):
        raise make_syntax_error(
            text, start, f"write numbers without commas or leading zeros, or quote {digits} as text."
        )
    if _is_word_character(text[match.end() : match.end() + 1] or " "):
        raise make_syntax_error(
            text, start, "write numbers without units, and names that start with a digit in backticks."
        )
    if len(digits) > 100 or math.isinf(float(digits)):
        raise make_syntax_error(text, start, f"the number {digits[:30]} is too large.")
    return int(digits) if digits.replace("_", "").isdigit() else float(digits)
