"""Decide each mutation as a check with `noise_filter: false` does, shortcuts included."""

import random
from itertools import chain, zip_longest
from typing import NamedTuple

from benchmarks.mutations.oracle import generate_mutations
from tests.support.dependencies import get_corpus_directory
from theseus.changes.text_change import TextVersions
from theseus.changes.text_comparison import compare_text
from theseus.documents import Document, Wrapper

LISTING_CORPORA = tuple(
    f"listing-{name}" for name in ("lwg-issues", "scotland-covid", "caltrans-sr1", "rustsec-index")
)


class Outcome(NamedTuple):
    kind: str
    is_noticeable: bool
    is_reported: bool
    diff: list


def list_pages(corpora, seed, max_bytes):
    """Return the HTML files of `corpora` in seeded order, alternating between them.

    The two smallest pages of a corpus are included even if they exceed `max_bytes`. A listing gives only two.
    """
    rng, groups = random.Random(seed), []
    for name in corpora:
        pages = sorted((path.stat().st_size, path) for path in get_corpus_directory(name).rglob("*.html"))
        paths = [path for index, (size, path) in enumerate(pages) if size <= max_bytes or index < 2]
        rng.shuffle(paths)
        groups.append(paths[:2] if name in LISTING_CORPORA else paths)
    return list(filter(None, chain.from_iterable(zip_longest(*groups))))


def evaluate_page(tab, path, seed, edit_count):
    """Yield the outcome of each of up to `edit_count` edits of the page at `path`."""
    body, mutations = generate_mutations(tab, path.read_text("utf-8", "replace"), seed, edit_count)
    wrapper, old = Wrapper(), _make_document(body)
    old_result, old_hash = wrapper.read(old), wrapper.compute_text_hash(_make_document(body))
    for kind, is_noticeable, edited_body in mutations:
        new, change = _make_document(edited_body), None
        is_shortcut = old_hash and wrapper.compute_text_hash(_make_document(edited_body)) == old_hash
        if not is_shortcut and (new_result := wrapper.read(new)) != old_result:
            texts = (result.records[0]["text"] for result in (old_result, new_result))
            change = compare_text(*texts, TextVersions(old, new, wrapper), None, {}, 0)
        yield Outcome(kind, is_noticeable, change is not None, change.diff if change else [])


def _make_document(body):
    return Document(body, "text/html; charset=utf-8", "https://site.example/page")
