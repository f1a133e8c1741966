"""Invalid programs and extractors raise errors that give their location."""

import pytest

from theseus import InputError, extractor
from theseus.extraction import ExtractorError, parse_program


@pytest.mark.parametrize(
    ("text", "location", "expected_message"),
    [
        ("r(x) :- docs(d),\n  line(d, x).", (2, 3), 'unknown predicate "line". Did you mean "lines"?'),
        (
            "r(x, y) :- docs(d), lines(d, x).",
            (1, 6),
            'the rule for "r" is unsafe: nothing gives "y" a value.',
        ),
        ("r(x) :- lines(d, x).", (1, 3), 'nothing gives "x" a value'),
        ("r(d) :- docs(d), not lines(d, x).", (1, 31), 'nothing gives "x" a value'),
        ("r(d) :- docs(d), d = Germany, Germany > e.", (1, 41), 'nothing gives "e" a value'),
        ("r(_) :- docs(d).", (1, 3), 'nothing gives "_" a value'),
        (
            "p(d) :- docs(d), not q(d).\nq(d) :- p(d).",
            (1, 22),
            '"p" depends on its own negation, through "q"',
        ),
        ("r(d) :- docs(d, e).", (1, 9), '"docs" has 1 argument, not 2.'),
        ("r(d) :- docs(d).\nr(d, d) :- docs(d).", (2, 1), '"r" has 1 argument in an earlier rule.'),
        ("docs(1).", (1, 1), "no rule can add to it"),
        ("r(d) :- docs(d)", (1, 16), 'ends before "," or the "." that ends a rule'),
        (
            "r(d) :- docs(d) lines(d, x).",
            (1, 17),
            'expected "," or the "." that ends a rule or a comparison, got \'lines\'',
        ),
        ('r(x) :- docs(d), pattern(d, "a, x).', (1, 29), "Close the quotes"),
        ("# note", (1, 1), 'Comments start with "%"'),
        ("% only a note", (1, 1), "the program has no rules"),
        ('r(x) :- docs(d), pattern(d, "(", x).', (1, 18), "not a valid regular expression"),
        ("r(x) :- docs(d), pattern(d, x).", (1, 18), "pattern(span, expression, output)"),
        ("r(x) :- docs(d), lines(d, x, y).", (1, 18), '"lines" has only these outputs: span'),
        ('r(x) :- docs(d), sections(d, x, headings="a").', (1, 42), 'Did you mean "heading"?'),
        ('r(x) :- docs(d), dictionary(d, "absent.txt", x).', (1, 18), "absent.txt: cannot be read"),
        ('r(x) :- lines("text", x).', (1, 9), "a variable for a page or a span"),
        ("r(d) :- docs(d), near(d, d).", (1, 18), '"near" takes 3 arguments, not 2.'),
        ('r(d) :- docs(d), near(d, d, "far").', (1, 29), "needs a number of characters"),
        ("r(d) :- docs(d), lines(d) > 1.", (1, 18), '"lines" is not a function'),
        (
            'r(x) :- docs(d), llm(d, "a", x, endpoint="${UNSET_HERE}", model="m").',
            (1, 18),
            "UNSET_HERE} is not set",
        ),
        (f"r({'9' * 400}).", (1, 3), "too large"),
        (f"r({'text(' * 5000}1{')' * 5000}).", (1, 24958), "calls nest over 8 deep"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_errors_give_line_and_column(text, location, expected_message, tmp_path):
    with pytest.raises(InputError) as raised:
        parse_program(text, path="p.xlog", root=tmp_path)
    assert expected_message in raised.value.problem
    assert str(raised.value).startswith(f"p.xlog:{location[0]}:{location[1]}: ")


@pytest.mark.parametrize(
    ("item", "expected_message"),
    [
        ((2, 9), r"the span \(2, 9\) in a text of 4 characters"),
        ((3, 1), r"the span \(3, 1\)"),
        ("text", "Yield \\(start, end\\)"),
        (("label", (0, 1)), "where a span"),
        (((0, 1), float("nan")), "no span, text or finite number"),
        (((0, 1), (1, 2)), "yields 2 outputs where 1 are used"),
    ],
)
def test_invalid_extractor_output_is_rejected(run, item, expected_message):
    @extractor
    def yield_item(text):
        yield item

    with pytest.raises(
        ExtractorError, match=f'"yield_item" \\(line 1\\) failed on page.txt: .*{expected_message}'
    ):
        run("r(x) :- docs(d), yield_item(d, x).", "text", yield_item)


@pytest.mark.parametrize(
    "options", [{"scope": 0}, {"context": 3}, {"per": "word"}, {"per": "line", "scope": 4}]
)
def test_invalid_extractor_options_are_rejected(options):
    with pytest.raises(InputError):
        extractor(**options)


def test_plain_value_is_rejected_where_a_span_is_required(run):
    with pytest.raises(ExtractorError, match='"lines" \\(line 1\\) extracts from a page or a span'):
        run("r(x) :- docs(d), t = text(d), lines(t, x).", "text")
    with pytest.raises(ExtractorError, match=r'"contains" \(line 1\) failed on page.txt: .* use has_text'):
        run('r(d) :- docs(d), t = "x", contains(d, t).', "text")
