"""The built-in extractors of xlog."""

import pytest

from theseus.extraction.locality import BoundedLocality
from theseus.extraction.patterns import derive_locality


@pytest.mark.parametrize(
    ("name", "page", "expected"),
    [
        ("lines", " a\r\n\r\nb c\n", [" a", "b c"]),
        ("paragraphs", "\n a\r\nb \r\n \r\nc\n\n\n", ["a\r\nb", "c"]),
        (
            "sentences",
            'Dr. J. Lee paid $3.50, e.g. twice. "Why?" He\nwent on!\nA heading\n今日は。晴れ',
            ["Dr. J. Lee paid $3.50, e.g. twice.", '"Why?"', "He\nwent on!", "A heading", "今日は。", "晴れ"],
        ),
    ],
)
def test_segments(values, name, page, expected):
    assert values(f"r(x) :- docs(d), {name}(d, x).", page) == expected


@pytest.mark.parametrize("name", ["lines", "sentences", "paragraphs", "sections"])
@pytest.mark.parametrize("filler", [" ", ".", "\n", ". ", "a", "# ", "\r"])
def test_repeated_characters_do_not_cause_quadratic_time(run, name, filler):
    # A quadratic algorithm would time out on this input.
    assert len(run(f"r(d) :- docs(d), {name}(d, _).", "# a\nb" + filler * 60_000 + "c", reuse="none")) == 1


def test_sections(values):
    page = "intro\n# One\ntext\n\nTwo\n===\n## Three \nmore\n"
    assert values("r(t, b) :- docs(d), sections(d, _, t, b).", page) == [
        ("One", "text"),
        ("Two", ""),
        ("Three", "more"),
    ]
    assert values('r(s, t) :- docs(d), sections(d, "^(\\w+):$", s, t).', "a:\n1\nb:\n2") == [
        ("a:\n1", "a"),
        ("b:\n2", "b"),
    ]


def test_html_is_its_visible_text_and_each_block_a_paragraph(values):
    pages = {"a.html": "<script>no</script><p>One &amp; <b>two</b></p><p>three</p>", "b.md": "<p>x\ny</p>"}
    assert values("r(p) :- docs(d), paragraphs(d, p).", pages) == ["One & two", "three", "<p>x\ny</p>"]


@pytest.mark.parametrize(
    ("expression", "locality"),
    [
        (r"\d{4}", BoundedLocality(4, 0)),
        (r"\b(?:a|bcd)\b", BoundedLocality(3, 1)),
        (r"x{1,9}$", BoundedLocality(9, 2)),
        (r"(?<=\bprice: )\d(?!\d\d)", BoundedLocality(1, 8)),
        (r"\d+", None),
        (r"a(?=.*b)", None),
        (r"\p{Lu}", None),
    ],
)
def test_scope_and_context_of_a_pattern(expression, locality):
    assert derive_locality(expression) == locality


def test_a_dictionary_finds_the_longest_whole_words(values, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "terms.txt").write_text(
        "\ufeffNew York\r\nNew York City\r\n\r\n York \r\nİzmir\r\n東京\r\nC++", "utf-8"
    )
    page = "New York City, NEW YORK, Yorkshire, İİ İzmir, 新東京都, C++"
    assert values('r(x) :- docs(d), dictionary(d, "terms.txt", x).', page) == [
        "New York City",
        "İzmir",
        "東京",
        "C++",
    ]
    case_insensitive_matches = values(
        'r(x) :- docs(d), dictionary(d, "terms.txt", x, ignore_case=true).', page
    )
    assert case_insensitive_matches == ["New York City", "NEW YORK", "İzmir", "東京", "C++"]
    (tmp_path / "terms.txt").write_text("Yorkshire", "utf-8")
    assert values('r(x) :- docs(d), dictionary(d, "terms.txt", x).', page) == ["Yorkshire"]


def test_a_pattern_query_is_a_predicate(values):
    assert values('r(v) :- docs(d), find(d, "price #Find[1]", _, v).', "The Price: 12 now") == ["12"]
