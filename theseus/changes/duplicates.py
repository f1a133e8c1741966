"""Records that share a key. All are kept, and they are compared as a multiset."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import count

from theseus.changes.equality import build_key
from theseus.changes.parsed_page import ParsedPage
from theseus.store.model import Fields, StoredRecord

DUPLICATE_SEPARATOR = "\u2063#"
"""Joins a key and an ordinal in the storage key of a duplicate. It starts with an invisible separator."""

_MAX_PAIRS_TO_SCORE = 10_000

type Occurrence = tuple[Fields, ParsedPage | None]


def get_public_key(storage_key: str) -> str:
    """Return the key that events show, which duplicates share."""
    return storage_key.partition(DUPLICATE_SEPARATOR)[0]


def group_duplicate_keys(storage_keys: Iterable[str]) -> dict[str, list[str]]:
    """Return the storage keys that have an ordinal, grouped by their public key."""
    groups: dict[str, list[str]] = {}
    for key in storage_keys:
        if DUPLICATE_SEPARATOR in key:
            groups.setdefault(get_public_key(key), []).append(key)
    return groups


def drop_page_overlap(occurrences: Iterable[Occurrence], ignored: Set[str]) -> Iterator[Occurrence]:
    """Drop the repetitions of a record on other pages, which occur when a listing shifts during a check."""
    page_counts: Counter[object] = Counter()
    kept_counts: Counter[object] = Counter()
    for fields, page in occurrences:
        signature = _compute_signature(fields, ignored)
        page_counts[signature, page] += 1
        if page_counts[signature, page] > kept_counts[signature]:
            kept_counts[signature] += 1
            yield fields, page


def assign_storage_keys(
    key: str,
    observed: Sequence[Fields],
    stored: Sequence[StoredRecord],
    ignored: Set[str],
    *,
    is_window: bool,
) -> list[str]:
    """Return a storage key for each of the `observed` records that share `key`.

    A record takes the key of an equal stored record, or else of the most similar one, or else a new one.
    """
    equal_records: dict[object, list[StoredRecord]] = {}
    for record in reversed(stored):
        equal_records.setdefault(_compute_signature(record.fields, ignored), []).append(record)
    keys: dict[int, str] = {}
    for index, fields in enumerate(observed):
        if candidates := equal_records.get(_compute_signature(fields, ignored)):
            keys[index] = candidates.pop().key
    used_keys = set(keys.values())
    unmatched = {index: fields for index, fields in enumerate(observed) if index not in keys}
    remaining = [record for record in stored if record.key not in used_keys]
    for index, storage_key in _rank_pairs(unmatched, remaining, is_window=is_window):
        if index not in keys and storage_key not in used_keys:
            keys[index] = storage_key
            used_keys.add(storage_key)
    stored_keys = {record.key for record in stored}
    all_keys = (f"{key}{DUPLICATE_SEPARATOR}{number}" if number > 1 else key for number in count(1))
    free_keys = (candidate for candidate in all_keys if candidate not in stored_keys)
    return [keys.get(index) or next(free_keys) for index in range(len(observed))]


def _rank_pairs(
    observed: dict[int, Fields], stored: list[StoredRecord], *, is_window: bool
) -> list[tuple[int, str]]:
    """Return the pairs that may be one edited record, the most similar first."""
    if is_window:
        # Items scroll in and out, so only the same link shows that one is an edit of another.
        key_by_link = {str(link): record.key for record in stored if (link := record.fields.get("link"))}
        links = ((index, str(fields.get("link"))) for index, fields in observed.items())
        return [(index, key_by_link[link]) for index, link in links if link in key_by_link]
    if len(observed) * len(stored) > _MAX_PAIRS_TO_SCORE:
        return list(zip(observed, (record.key for record in stored), strict=False))
    scored = [
        (sum(record.fields.get(name) != value for name, value in fields.items()), index, record.key)
        for index, fields in observed.items()
        for record in stored
    ]
    return [(index, key) for _, index, key in sorted(scored)]


def _compute_signature(fields: Fields, ignored: Set[str]) -> object:
    names = sorted(name for name, value in fields.items() if value is not None and name not in ignored)
    return tuple(names), build_key(fields, names, mask_ages=True)
