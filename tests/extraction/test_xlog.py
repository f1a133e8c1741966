"""The semantics of xlog programs."""

import re

import numpy as np
import pytest

from theseus import extractor
from theseus.extraction import ExtractorError, parse_program, predicate

NUMBERS = r'n(d, x) :- docs(d), pattern(d, "\d[\d,.]*\d|\d", x).' + "\n"
WORDS = r'w(d, x) :- docs(d), pattern(d, "\w+", x).' + "\n"


@extractor(scope=20, context=1, outputs=("word", "kind", "score"))
def tag_words(text):
    for word in re.finditer(r"\b\w{1,20}\b", text):
        yield word.span(), "name" if word[0].istitle() else "other", len(word[0]) / 10


@extractor
def find_words(text, min_length, max_length=99):
    return [word.span() for word in re.finditer(r"\w+", text) if min_length <= len(word[0]) <= max_length]


def test_rows_are_keyed_by_the_head_with_paths_and_character_offsets(run):
    pages = {"b/é.txt": "😀 7\r\n42", "a.txt": "1"}
    assert list(run(NUMBERS, pages)) == [
        {"d": "a.txt", "x": {"text": "1", "start": 0, "end": 1}},
        {"d": "b/é.txt", "x": {"text": "7", "start": 2, "end": 3}},
        {"d": "b/é.txt", "x": {"text": "42", "start": 5, "end": 7}},
    ]


def test_talks_program_from_the_paper(values):
    program = """
        titles(d, title) :- docs(d), pattern(d, "Title: (.*)", _, title).
        abstracts(d, abstract) :- docs(d), pattern(d, "Abstract: .*", abstract).
        talks(title) :- titles(d, title), abstracts(d, abstract),
                        imm_before(title, abstract), approx_match(abstract, "relevance feedback").
    """
    page = "Title: One\nAbstract: On Relevence Feedback.\nTitle: Two\nAbstract: On joins.\nTitle: Three\n"
    assert values(program, page) == ["One"]


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("x > 9", ["10", "1,200", "9.5"]),
        ("x = 1200", ["1,200"]),
        ('x = "10"', ["10"]),
        ("x != 10, x <= 9.5", ["9", "9.5"]),
        ("length(x) == 3", ["9.5"]),
        ('not matches(x, "^9")', ["10", "1,200"]),
        ('contains(x, ",")', ["1,200"]),
        ('x < "abc", number(x) >= 1200', ["1,200"]),
        ('similarity(x, "9.6") > 0.6', ["9.5"]),
    ],
)
def test_conditions(values, condition, expected):
    assert values(f"{NUMBERS} r(x) :- n(d, x), {condition}.", "9 10 1,200 9.5") == expected


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("near(a, b, 1), before(a, b)", [("a", "bb"), ("ccc", "d")]),
        ("distance(a, b) = 3, before(a, b)", [("bb", "ccc")]),
        ("imm_before(a, b)", [("a", "bb"), ("bb", "ccc"), ("ccc", "d")]),
        ("overlaps(a, b), length(a) > 2", [("ccc", "ccc")]),
        ('before(a, b), text(cover(a, b)) = "a bb"', [("a", "bb")]),
        ("not same(a, b), w(d, c), contains(c, a), contains(c, b)", []),
    ],
)
def test_span_conditions(values, condition, expected):
    assert values(f"{WORDS} r(a, b) :- w(d, a), w(d, b), {condition}.", "a bb - ccc d") == expected


def test_function_results(values):
    program = "r(n, t, l) :- docs(d), lines(d, x), n = number(x), lower(x, t), l = n."
    assert values(program, "About $1.5 Million\nnone") == [(1_500_000, "about $1.5 million", 1_500_000)]


def test_union_column_is_named_after_the_head_variable(run):
    program = NUMBERS + 'r(x, kind) :- n(_, x), x < 5, kind = "low". r(x, "high") :- n(_, x), x >= 5.'
    assert [(row["x"]["text"], row["kind"]) for row in run(program, "7 2")] == [("7", "high"), ("2", "low")]


def test_negation_and_facts(values):
    program = WORDS + 'stop("the"). stop("a"). r(x) :- w(d, x), t = lower(x), not stop(t).'
    assert values(program, "The cat a dog") == ["cat", "dog"]
    assert values(NUMBERS + "r(d) :- docs(d), not n(d, _).", {"a": "1", "b": "x", "c": ""}) == ["b", "c"]


def test_negation_sees_all_pages(values):
    program = WORDS + 'old(t) :- w("old", x), t = text(x). r(x) :- w("new", x), t = text(x), not old(t).'
    assert values(program, {"new": "a b c", "old": "c a"}) == ["b"]


def test_recursion_across_pages(values):
    program = """
        link(a, b) :- docs(a), pattern(a, "see (\\w+)", _, name), docs(b), name = b.
        reach(b) :- link("home", b).
        reach(c) :- reach(b), link(b, c).
    """
    pages = {"home": "see x", "x": "see y, see home", "y": "see nowhere", "z": "see x"}
    assert values(program, pages) == ["home", "x", "y"]


def test_mutual_recursion(values):
    program = (
        WORDS + 'even(x) :- w(d, x), x = "a". odd(y) :- even(x), w(d, y), imm_before(x, y).'
        "even(y) :- odd(x), w(d, y), imm_before(x, y)."
    )
    assert values(program, "a b c d e") == ["a", "c", "e"]


def test_a_join_across_pages_still_extracts_page_by_page(run, tmp_path):
    text = "r(d, e, x) :- docs(d), docs(e), find_words(d, 3, x), find_words(e, 3, y), x = y, d < e."
    run(text, {"a": "one two", "b": "two three", "c": "six"}, find_words)
    result = run(text, {"a": "one two", "b": "two three", "c": "one"}, find_words)
    assert [(row["d"], row["e"], row["x"]["text"]) for row in result] == [
        ("a", "b", "two"),
        ("a", "c", "one"),
    ]
    assert [unit.read for unit in result.report.units] == [3]


def test_an_extractor_can_take_its_parameter_from_another_page(values):
    program = (
        'r(d, x) :- docs("list"), docs(l), l = "list", lines(l, term), docs(d), d != l, pattern(d, term, x).'
    )
    assert values(program, {"list": "c.t\ndog", "p": "a cat", "q": "a dog"}) == [("p", "cat"), ("q", "dog")]


def test_rows_are_deduplicated_across_pages(values):
    assert values(WORDS + "r(t) :- w(_, x), t = text(x).", {"a": "x y", "b": "y"}) == ["x", "y"]


@pytest.mark.parametrize(
    "call",
    [
        "find_words(d, 2, 3, x)",
        "find_words(d, 2, x, max_length=3)",
        "find_words(d, x, max_length=3, min_length=2)",
        "size(n), find_words(d, n, 3, x)",
    ],
)
def test_parameters(values, call):
    assert values(f"size(2). r(x) :- docs(d), {call}.", "a bb ccc dddd", find_words) == ["bb", "ccc"]


def test_unit_includes_selections_and_projections(values):
    text = 'r(x) :- docs(d), lines(d, l), tag_words(l, x, "name", s), x != "Bob", near(x, l, 0).'
    lines, unit = parse_program(text, [tag_words]).units
    assert (unit.parents, unit.retained_outputs) == ([lines], (True, True, False))
    assert list(map(str, unit.selections)) == ["=($2, 'name')", "!=($1, 'Bob')"]
    assert values(text, "Ann met Bob\nand Cy", tag_words) == ["Ann", "Cy"]


def test_rules_that_use_one_blackbox_share_a_unit(run):
    text = 'r(x) :- docs(d), tag_words(d, x, "name"). r(x) :- docs(d), tag_words(d, x, _, s), s > 0.3.'
    result = run(text, "Ann met others", tag_words)
    assert [row["x"]["text"] for row in result] == ["Ann", "others"]
    assert [unit.read for unit in result.report.units] == [14]


def test_null_is_a_value_that_joins_with_nothing(values):
    program = 'p(a, b) :- docs(d), pattern(d, "(\\w)(!)?", _, a, b).\n'
    assert values(program, "x! y") == [("x", "!"), ("y", None)]
    assert values(program + "r(a) :- p(a, b), b = null.", "x! y") == ["y"]
    assert values(program + "r(a) :- p(a, b), p(_, b).", "x! y") == ["x"]


def test_user_defined_predicates(values):
    @predicate
    def is_uppercase(span):
        return span.text.isupper()

    @predicate
    def enumerate_letters(span):
        yield from enumerate(span.text)

    program = WORDS + "r(n, c) :- w(_, x), is_uppercase(x), enumerate_letters(x, n, c)."
    assert values(program, "no OK", is_uppercase, enumerate_letters) == [(0, "O"), (1, "K")]


def test_numpy_offsets_and_values(values):
    @extractor
    def yield_numpy_values(text):
        yield tuple(np.array([0, 1])), np.float32(0.5), np.int8(3)

    assert values("r(x, s, n) :- docs(d), yield_numpy_values(d, x, s, n).", "ab", yield_numpy_values) == [
        ("a", 0.5, 3)
    ]


def test_infinite_recursion_stops_at_the_round_limit(values, monkeypatch):
    monkeypatch.setattr("theseus.extraction.xlog.evaluate.MAX_ROUNDS", 50)
    with pytest.raises(ExtractorError, match='"n" still grows after 50 rounds'):
        values("n(0). n(y) :- n(x), increment(x, y).", "", predicate(increment))


def increment(number):
    return number + 1


def test_span_and_text_joins_use_an_index(values):
    calls = []

    @predicate
    def record_call(first, second):
        return calls.append(first) is None

    page = " ".join(f"w{number}" for number in range(300))
    for condition in ("imm_before(a, b)", "distance(a, b) < 2", "a = b"):
        calls.clear()
        assert values(
            f"{WORDS} r(a, b) :- w(d, a), w(d, b), record_call(a, b), {condition}.", page, record_call
        )
        assert len(calls) <= 5 * 300
