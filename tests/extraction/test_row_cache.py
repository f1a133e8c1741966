"""The row cache: the result rows of an anchor's unchanged mentions are reused."""

from random import Random

import pytest

from tests.extraction.edits import generate_snapshots
from tests.extraction.oracle import assert_reuse_is_exact
from tests.extraction.test_theorem import EXTRACTORS
from theseus import extractor, predicate
from theseus.extraction import extract, parse_program
from theseus.extraction.xlog import evaluate


@extractor
def empty_ends(text):
    yield from {(0, 0), (len(text), len(text))}


@extractor(per="line")
def halves(text):
    yield from {(0, len(text) // 2), (len(text) // 2, len(text))}


@extractor(scope=1, context=3)
def word_starts(text):
    for start in range(len(text)):
        if text[start].isalpha() and not text[start - 1 : start].isalpha():
            yield (start, start + 1), text[max(0, start - 3) : start]


@predicate
def is_early(span):
    return span.start < 40


CALLEES = [*EXTRACTORS, empty_ends, halves, word_starts, is_early]
LINES = "docs(d), lines(d, l)"
ANCHORED = {
    "joined inside": f"r(d, a, b) :- {LINES}, narrow(l, a), point(l, b), near(a, b, 9).",
    "overlapping mentions": "r(a, b) :- docs(d), wide(d, a), narrow(a, b).",
    "empty spans at boundaries": "r(d, e, n) :- docs(d), halves(d, h), empty_ends(h, e), n = length(h).",
    "values of the anchor": "r(x, n) :- docs(d), per_sentence(d, s, n), narrow(s, x).",
    "values from the context": "r(e, word) :- docs(d), word_starts(d, x, word), empty_ends(x, e).",
    "through a relation": f"m(d, l, a) :- {LINES}, narrow(l, a). "
    "r(d, c) :- m(d, l, a), point(l, b), before(a, b), c = cover(a, b).",
    "facts": f"size(1, 'one'). size(2, 'two'). r(x, w) :- {LINES}, narrow(l, x), n = length(x), size(n, w).",
    "negation inside": f"r(l) :- {LINES}, not point(l, _).",
    "recursion": f"r(l) :- {LINES}. r(y) :- r(x), narrow(x, y).",
    "no span": f"r(d, n) :- {LINES}, narrow(l, x), n = length(x).",
    "few spans": f"r(d, x) :- {LINES}, narrow(l, x). r(d, 1) :- {LINES}, point(l, _), length(l) > 60.",
}
UNANCHORED = {
    "two mentions": f"r(a, m) :- {LINES}, lines(d, m), before(l, m), narrow(l, a).",
    "two rows": f"m(a) :- {LINES}, narrow(l, a). r(a, b) :- m(a), m(b), near(a, b, 5).",
    "a second page-level unit": f"r(a, b) :- {LINES}, narrow(l, a), point(d, b), near(a, b, 5).",
    "the page's text": f"r(a) :- {LINES}, narrow(l, a), has_text(d, '77').",
    "offsets": f"r(a) :- {LINES}, narrow(l, a), is_early(a).",
    "a negated relation": f"m(d) :- {LINES}, point(l, _). r(d, l) :- {LINES}, not m(d).",
    "a rule without the anchor": f"r(d, a) :- {LINES}, narrow(l, a). r(d, d) :- docs(d).",
}


@pytest.mark.parametrize("name", ANCHORED | UNANCHORED)
def test_rows_equal_naive_evaluation(name):
    text, random = (ANCHORED | UNANCHORED)[name], Random(name)
    assert (parse_program(text, CALLEES).anchor is not None) == (name in ANCHORED)
    option_sets = [{"assign": "UD"}, {"assign": "RU"}, {"reuse": "auto"}]
    assert_reuse_is_exact(text, generate_snapshots(random, 8, pages=2), CALLEES, option_sets)


def test_only_changed_mentions_reach_the_rules_until_a_rule_is_edited(tmp_path, monkeypatch):
    input_counts, add_mentions = [], evaluate._add_mentions

    def count_and_add_mentions(rows, inputs, mentions):
        input_counts.append(len(inputs))
        add_mentions(rows, inputs, mentions)

    monkeypatch.setattr(evaluate, "_add_mentions", count_and_add_mentions)
    (directory := tmp_path / "pages").mkdir()

    def run_program(min_length, first_item, assign=("DN", "UD")):
        lines = [f"item {number} costs ${number}" for number in range(first_item, 50)]
        (directory / "a.txt").write_text("\n".join(lines), encoding="utf-8")
        rule = f"r(l, p) :- {LINES}, pattern(l, '\\$\\d{{1,3}}', p), length(l) > {min_length}."
        program = parse_program(rule, root=tmp_path)
        result = extract(program, directory, assign=assign, workers=1)
        region_count = input_counts[-1]
        assert list(result) == list(extract(program, directory, reuse="none"))
        return region_count, result.report.units[1]

    assert run_program(0, 12)[0] == 38
    region_count, unit = run_program(0, 10)
    assert (region_count, unit.characters) == (2, 40 * len("item 10 costs $10"))
    assert unit.reused >= 38 / 40
    assert run_program(1, 11)[0] == 39
    assert run_program(1, 9, assign=("UD", "DN"))[0] == 41
