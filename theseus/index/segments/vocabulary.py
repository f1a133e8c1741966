"""A segment's distinct strings, whose ids encode its text.

A *word* is a token in its original spelling, and a *form* is a word with its trailing separator; text is a
sequence of forms. Words are sorted by the hash of their term and forms by their word, so a term's forms are a
contiguous range of ids and verifying a token takes one comparison.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from theseus.index.arrays import (
    Array,
    compute_prefix_sums,
    gather_ranges,
    group_equal_strings,
    mark_run_starts,
    narrow_dtype,
)
from theseus.index.language.tokens import normalize_token, normalize_tokens

_WORDS_PER_BUCKET = 3
_BATCH_WORDS = 1 << 16


def hash_term(term: str) -> int:
    return xxh3_64_intdigest(term.encode())


class TermEntry(NamedTuple):
    """A term's id and its half-open range of form ids in one vocabulary."""

    term_id: int
    """The id of the term's first word."""
    first_form: int
    end_form: int


class FormTable(NamedTuple):
    """UTF-8 forms: each one's start in `data`, its size, and the size of its word, in bytes."""

    data: Array
    starts: Array
    sizes: Array
    word_sizes: Array

    def deduplicate(self) -> tuple[FormTable, Array]:
        """Return a compact table of the distinct forms, and each original form's index in it."""
        representatives, form_ids = group_equal_strings(self.data, self.starts, self.sizes)
        sizes = self.sizes[representatives]
        data = gather_ranges(self.data, self.starts[representatives], sizes)
        return FormTable(
            data, compute_prefix_sums(sizes)[:-1], sizes, self.word_sizes[representatives]
        ), form_ids


class CompiledVocabulary(NamedTuple):
    arrays: dict[str, Array]
    form_ids: Array
    """The id assigned to each input form."""
    term_ids: Array
    """The term id of each form, by form id."""
    hashes: Array
    """The term hash of each form, by form id."""


def compile_vocabulary(forms: FormTable) -> CompiledVocabulary:
    """Assign ids to the distinct `forms`, and build the arrays that `Vocabulary` reads."""
    data, starts, sizes, word_sizes = forms
    words, word_ids = group_equal_strings(data, starts, word_sizes)
    separators, separator_ids = group_equal_strings(data, starts + word_sizes, sizes - word_sizes)
    word_batches = np.array_split(words, len(words) // _BATCH_WORDS + 1)
    padded = np.append(data, np.uint8(0))
    hashes = np.concatenate([_hash_words(padded, starts[batch], word_sizes[batch]) for batch in word_batches])
    by_hash = hashes.argsort()
    words, hashes, word_ids = words[by_hash], hashes[by_hash], _invert_permutation(by_hash)[word_ids]
    by_word = word_ids.argsort()
    word_ids, separator_ids = word_ids[by_word], separator_ids[by_word]

    string_sizes = np.concatenate((word_sizes[words], (sizes - word_sizes)[separators]))
    strings = gather_ranges(
        data, np.concatenate((starts[words], (starts + word_sizes)[separators])), string_sizes
    )
    bounds = compute_prefix_sums(string_sizes)
    lengths = string_sizes - np.diff(np.flatnonzero(~is_character_start(strings)).searchsorted(bounds))
    bucket_count = len(words) // _WORDS_PER_BUCKET + 1
    arrays = {
        "strings": strings,
        "string_bounds": narrow_dtype(bounds),
        "buckets": narrow_dtype(
            compute_prefix_sums(
                np.bincount(_get_bucket(hashes, bucket_count).astype(int), minlength=bucket_count)
            )
        ),
        "first_forms": narrow_dtype(compute_prefix_sums(np.bincount(word_ids))),
        "separators": narrow_dtype(separator_ids),
        "separator_lengths": narrow_dtype(lengths[len(words) :]),
        "form_lengths": narrow_dtype(lengths[word_ids] + lengths[len(words) :][separator_ids]),
    }
    first_words = np.maximum.accumulate(np.arange(len(words)) * mark_run_starts(hashes))
    return CompiledVocabulary(arrays, _invert_permutation(by_word), first_words[word_ids], hashes[word_ids])


def is_character_start(utf8: Array) -> Array:
    starts: Array = (utf8 & 0xC0) != 0x80
    return starts


def _hash_words(data: Array, starts: Array, sizes: Array) -> Array:
    lines = gather_ranges(data, starts, sizes + 1)
    lines[compute_prefix_sums(sizes + 1)[1:] - 1] = ord("\n")
    terms = normalize_tokens(lines.tobytes().decode().split("\n")[:-1])
    return np.fromiter(map(hash_term, terms), np.uint64, len(terms))


def _get_bucket(hashes: Any, bucket_count: int) -> Any:
    return (hashes >> 32) * bucket_count >> 32


def _invert_permutation(order: Array) -> Array:
    inverse = np.empty(len(order), np.int32)
    inverse[order] = np.arange(len(order))
    return inverse


class Vocabulary:
    def __init__(self, arrays: dict[str, Array]) -> None:
        self._strings = arrays["strings"]
        self._bounds = arrays["string_bounds"]
        # Indexing a memoryview is several times faster than indexing an array.
        self._buckets, self._string_view, self._bound_view = (
            arrays["buckets"].data,
            self._strings.data,
            self._bounds.data,
        )
        self._first_forms = arrays["first_forms"]
        self._separators = arrays["separators"]
        self._separator_lengths = arrays["separator_lengths"]
        self.form_lengths = arrays["form_lengths"]
        """The length of each form in characters."""

    def find_term(self, term: str) -> TermEntry | None:
        bucket = _get_bucket(hash_term(term), len(self._buckets) - 1)
        strings, bounds = self._string_view, self._bound_view
        words = [
            word
            for word in range(self._buckets[bucket], self._buckets[bucket + 1])
            if normalize_token(str(strings[bounds[word] : bounds[word + 1]], "utf-8")) == term
        ]
        if not words:
            return None
        return TermEntry(words[0], self._first_forms.item(words[0]), self._first_forms.item(words[-1] + 1))

    def get_word_lengths(self, forms: Array) -> Array:
        lengths: Array = self.form_lengths[forms] - self._separator_lengths.take(self._separators[forms])
        return lengths

    def gather_utf8(self, forms: Array) -> tuple[Array, Array]:
        """Return the concatenated UTF-8 bytes of `forms`, and the size of each."""
        string_ids = np.empty(2 * len(forms), np.int64)
        string_ids[::2] = self._form_words[forms]
        string_ids[1::2] = self._separators[forms]
        string_ids[1::2] += len(self._first_forms) - 1
        starts = self._bounds[string_ids].astype(np.int64)
        sizes = self._bounds[string_ids + 1] - starts
        return gather_ranges(self._strings, starts, sizes), sizes[::2] + sizes[1::2]

    @cached_property
    def _form_words(self) -> Array:
        return np.arange(len(self._first_forms) - 1, dtype=np.int32).repeat(np.diff(self._first_forms))
