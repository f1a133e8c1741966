"""Filters and word diffs."""

import random

import pytest

from tests.documents.pages import read_page_text
from theseus.documents import Filter, diff, diff_words


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ([Filter(keep="(?i)^pear")], "Pear 3\npear 1"),
        ([Filter(drop=r"\d")], "plum\nplum"),
        ([Filter(substitute=r" \d+")], "Pear\napple\nplum\npear\nplum"),
        ([Filter(substitute=r"(\w+) (\d+)", replacement=r"\2 \1"), Filter(keep="^1")], "12 apple\n1 pear"),
        ([Filter(extract=r"\d+")], "3\n12\n1"),
        ([Filter(extract=r"(?P<fruit>\w+) 1", replacement=r"\g<fruit>")], "apple\npear"),
        (["unique", "sort"], "apple 12\npear 1\nPear 3\nplum"),
        (["sort", "reverse", Filter(drop="p[le]")], "Pear 3"),
        ([Filter(keep="In stock")], ""),
    ],
)
def test_filter_output(filters, expected):
    assert (
        read_page_text("Pear 3\r\napple  12\n\nplum\npear 1\nplum", "text/plain", filters=filters) == expected
    )


def test_diff_words_with_context():
    old, new = "one two three four five six\nseven", "one two three 4 and 5 six\nseven"
    assert diff_words(old, new, 1) == [
        ("skipped", " … "),
        ("same", "three "),
        ("removed", "four five"),
        ("added", "4 and 5"),
        ("same", " six"),
        ("skipped", " … "),
    ]
    assert diff_words(old, old, 3) == []
    assert diff_words("価格は百円", "価格は千円")[1:3] == [("removed", "百"), ("added", "千")]


@pytest.mark.parametrize("max_pairs", [1 << 28, 16])
def test_diff_chunks_reconstruct_both_texts(monkeypatch, max_pairs):
    monkeypatch.setattr(diff, "_MAX_PAIRS", max_pairs)
    rng = random.Random(3)
    for _ in range(400):
        old, new = (
            "".join(rng.choices(["a", "b", "cd", " ", " ", "\n", "円"], k=rng.randrange(40))) for _ in "ab"
        )
        chunks = diff_words(old, new)
        assert "".join(part for kind, part in chunks if kind != "added") == old
        assert "".join(part for kind, part in chunks if kind != "removed") == new
        changes = [chunk for chunk in chunks if chunk[0] != "same"]
        assert [chunk for chunk in diff_words(old, new, 1) if chunk[0] in ("added", "removed")] == changes
