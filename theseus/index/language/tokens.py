"""Tokenization, and normalization of tokens to terms.

A token is a run of letters, marks and digits, joined across one inner `. @ ' + - _`, or across `, : /`
between digits. Currency signs, `%` and ideographs are single-character tokens. `’` is normalized to `'`,
because pages use the former and users type the latter.
"""

import sys
import unicodedata
from collections.abc import Sequence

import numpy as np

from theseus.index.arrays import Array, Ranges

TOKENIZER_VERSION = f"tokens 2, Unicode {unicodedata.unidata_version}"
"""Must change whenever tokenization does, to invalidate indexes and cached results."""

SENTINEL = "\0"
"""The token that delimits each text in the index. `sanitize_text` removes it from the text itself."""

# A joiner's flag shifted right by two is the flag required of both adjacent characters.
_WORD, _DIGIT, _JOINS_WORDS, _JOINS_DIGITS, _STANDALONE, _CLASSIFIED = 1, 2, 4, 8, 64, 128
_IDEOGRAPHS = (
    (0x3006, 0x3007),
    (0x3021, 0x3029),
    (0x3038, 0x303A),
    (0x3400, 0x4DBF),
    (0x4E00, 0x9FFF),
    (0xF900, 0xFAFF),
    (0x17000, 0x18DFF),
    (0x1B170, 0x1B2FF),
    (0x20000, 0x3FFFF),
)


def _classify_code_point(code: int) -> int:
    character = chr(code)
    category = unicodedata.category(character)
    if (
        category == "Sc"
        or character in "%％﹪" + SENTINEL
        or any(first <= code <= last for first, last in _IDEOGRAPHS)
    ):
        return _STANDALONE
    if category[0] in "LMN":
        return _WORD | _DIGIT * (category == "Nd")
    return _JOINS_WORDS * (character in ".@'’+-_") | _JOINS_DIGITS * (character in ",:/")


_ASCII_FLAGS = bytes(map(_classify_code_point, range(128))).ljust(256, b"\0")
# Filled on demand: classifying all of Unicode would take longer than a query.
_FLAGS = np.zeros(sys.maxunicode + 1, np.uint8)


def sanitize_text(text: str) -> str:
    """Return `text` with NULs and lone surrogates replaced, preserving its length."""
    if not text.isascii():
        text = text.encode(errors="replace").decode()
    return text.replace(SENTINEL, "\ufffd")


def to_code_points(text: str) -> Array:
    if text.isascii():
        return np.frombuffer(text.encode(), np.uint8)
    return np.frombuffer(text.encode("utf-32-le"), "<u4")


def tokenize(text: str) -> Ranges:
    """Return the start and end character offsets of the tokens in the sanitized `text`."""
    flags = _classify_characters(f" {text} ")
    inner = flags[1:-1]
    is_word = (flags & _WORD).view(bool)
    is_word[1:-1] |= (flags[:-2] & flags[2:] & (inner >> 2) & (_WORD | _DIGIT)).astype(bool)
    is_standalone = (inner & _STANDALONE).astype(bool)
    starts = ((is_word[1:-1] > is_word[:-2]) | is_standalone).nonzero()[0]
    last_offsets = ((is_word[1:-1] > is_word[2:]) | is_standalone).nonzero()[0]
    return starts, last_offsets + 1


def _classify_characters(text: str) -> Array:
    if text.isascii():
        return np.frombuffer(text.encode().translate(_ASCII_FLAGS), np.uint8)
    codes = to_code_points(text)
    flags: Array = _FLAGS.take(codes)
    if not flags.all():
        unclassified = list(set(codes[flags == 0].tolist()))
        _FLAGS[unclassified] = [_classify_code_point(code) | _CLASSIFIED for code in unclassified]
        flags = _FLAGS.take(codes)
    return flags


def normalize_token(token: str) -> str:
    """Return the term for `token`: NFKC-normalized and case-folded."""
    if token.isascii():
        return token.lower()
    # Case folding can denormalize a string, so it is normalized again.
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", token).casefold()).replace("’", "'")


def slice_text(text: str, starts: Array, ends: Array) -> list[str]:
    return [text[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]


def normalize_tokens(tokens: Sequence[str]) -> list[str]:
    return list(map(normalize_token, tokens))
