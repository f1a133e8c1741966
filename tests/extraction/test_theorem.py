"""Theorem 1: every kind of reuse gives the same rows as extraction from scratch."""

import re
from itertools import product
from random import Random

import pytest
from xxhash import xxh32_intdigest

from tests.extraction.edits import apply_random_edits, generate_snapshots, generate_text
from tests.extraction.oracle import assert_reuse_is_exact
from theseus import extractor
from theseus.extraction import MATCHERS, Matcher, parse_program
from theseus.extraction.cyclex import merge_into_single_blackbox
from theseus.extraction.locality import SEGMENTATIONS
from theseus.extraction.reuse.regions import match_regions


def make_window_extractor(name, scope, context, period):
    """Return an extractor that depends on every character of its window, to expose off-by-one errors."""

    def find_mentions(text):
        for start in range(len(text)):
            window = text[max(0, start - context) : start + scope + context]
            digest = xxh32_intdigest(f"{min(start, context)}{window}".encode())
            if digest % period == 0:
                yield start, min(len(text), start + 1 + digest // period % scope)

    find_mentions.__name__ = name
    return extractor(scope=scope, context=context)(find_mentions)


def make_segment_extractor(per):
    def find_mentions(text):
        yield (0, len(text)), xxh32_intdigest(text.encode()) % 100

    find_mentions.__name__ = f"per_{per}"
    return extractor(per=per)(find_mentions)


@extractor
def after_colon(text):
    yield text.find(":") + 1, len(text)


@extractor(scope=6, context=1)
def prefixed(text, prefix):
    for match in re.finditer(rf"\b(?=({re.escape(prefix[:1])}\w{{0,4}})\b)", text):
        yield match.span(1), len(match[1])


EXTRACTORS = [
    make_window_extractor("wide", 40, 3, 25),
    make_window_extractor("narrow", 5, 2, 6),
    make_window_extractor("point", 1, 0, 19),
    *map(make_segment_extractor, SEGMENTATIONS),
    after_colon,
    prefixed,
]

PROGRAMS = {
    "one": "r(d, x) :- docs(d), narrow(d, x).",
    "no context": "r(x) :- docs(d), point(d, x).",
    "stacked": "r(d, a, b) :- docs(d), wide(d, a), narrow(a, b).",
    "under an unbounded unit": "r(d, b, c) :- docs(d), after_colon(d, a), narrow(a, b), point(b, c).",
    "segments": "r(a, n) :- docs(d), per_line(d, a, n).\nr(a, n) :- docs(d), per_sentence(d, a, n).\n"
    "r(a, n) :- docs(d), per_paragraph(d, a, n), n < 50.",
    "in segments": "r(s, x) :- docs(d), paragraphs(d, p), sentences(p, s), narrow(s, x).",
    "in sections": "r(t, x, n) :- docs(d), sections(d, _, t, b), per_line(b, x, n).",
    "joined": "r(d, a, b) :- docs(d), narrow(d, a), point(d, b), near(a, b, 4), length(a) > 1.",
    "parameters": 'r(x, n) :- docs(d), pattern(d, "[AB]", p), lines(d, l), '
    "contains(l, p), prefixed(l, p, x, n).",
    "patterns": r'r(x) :- docs(d), pattern(d, "aa|a ?b", x). '
    r'r(x) :- docs(d), pattern(d, "(?<=\d )\w{1,3}$|\b\S\S", x).',
    "negation": "r(l) :- docs(d), lines(d, l), not point(l, _).",
    "recursion": "r(x) :- docs(d), wide(d, x). r(y) :- r(x), narrow(x, y).",
    "across pages": "w(d, x) :- docs(d), narrow(d, x). r(d, e, x) :- w(d, x), w(e, y), x = y, d < e.",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_every_mode_and_matcher_equals_naive_evaluation(name):
    random = Random(name)
    unit_count = len(parse_program(PROGRAMS[name], EXTRACTORS).units)
    random_assignments = [
        {"assign": random.choices(["DN", "UD", "ST", "RU"], k=unit_count)} for _ in range(2)
    ]
    option_sets = [
        {"assign": "UD"},
        {"assign": "ST"},
        *random_assignments,
        *({"reuse": mode} for mode in ("auto", "none", "page", "whole")),
    ]
    assert_reuse_is_exact(PROGRAMS[name], generate_snapshots(random, 6, pages=2), EXTRACTORS, option_sets)


def test_all_assignments_to_three_units_agree():
    program = "r(a, b, c) :- docs(d), wide(d, a), narrow(a, b), pattern(d, '[0-9]{2}', c), near(b, c, 2)."
    option_sets = [{"assign": list(names)} for names in product(["DN", "UD", "ST", "RU"], repeat=3)]
    text = generate_text(Random(1), 200)
    reports = assert_reuse_is_exact(
        program, [text, apply_random_edits(Random(2), text)], EXTRACTORS, option_sets
    )
    characters_read = {
        tuple(options["assign"]): report.units[2].read
        for options, report in zip(option_sets, reports, strict=True)
    }
    # The third unit reads the page, and recycles what the first one matched there.
    assert (
        characters_read["UD", "DN", "RU"]
        == characters_read["DN", "DN", "UD"]
        < characters_read["DN", "DN", "RU"]
        == characters_read["DN", "DN", "DN"]
    )


@pytest.mark.parametrize(("name", "scope"), [("stacked", 40), ("joined", 5 + 4 + 1)])
def test_whole_mode_reuses_regions_by_the_derived_scope(name, scope):
    merged_program = merge_into_single_blackbox(parse_program(PROGRAMS[name], EXTRACTORS))
    assert merged_program.extractors[0].locality.scope == scope
    option_sets = [{"reuse": "whole", "assign": [matcher]} for matcher in ("UD", "ST")]
    reports = assert_reuse_is_exact(
        PROGRAMS[name], generate_snapshots(Random(2), 4, 1, 300), EXTRACTORS, option_sets
    )
    assert all(report.reused > 0.2 for report in reports)


def test_whole_mode_derives_the_scope_through_intermediate_rules():
    program = "a(d, x) :- docs(d), narrow(d, x). a(d, x) :- docs(d), wide(d, x).\n"
    program += "r(d, y) :- a(d, x), point(d, y), distance(x, y) < 3."
    assert merge_into_single_blackbox(parse_program(program, EXTRACTORS)).extractors[0].locality.scope == 44
    assert_reuse_is_exact(
        program, generate_snapshots(Random(3), 4, 1, 200), EXTRACTORS, [{"reuse": "whole", "assign": ["ST"]}]
    )


@pytest.mark.parametrize(
    "name", ["under an unbounded unit", "negation", "recursion", "patterns", "across pages"]
)
def test_unbounded_program_is_not_merged(name):
    program = parse_program(PROGRAMS[name], EXTRACTORS)
    assert merge_into_single_blackbox(program) is (program if len(program.units) == 1 else None)


def test_paper_example_5_text_outside_old_regions_is_not_copied(values):
    @extractor(scope=8, context=1)
    def location(text):
        return [match.span() for match in re.finditer(r"\b(Midwest|Wisc|Illinois)\b", text)]

    program = "r(x) :- docs(d), after_colon(d, rest), location(rest, x)."
    before = "Midwest DB Courses: CS764 (Wisc), CS511 (Illinois)"
    after = "Midwest DB Courses This Year CS764 (Wisc), CS511 (Illinois)"
    for assign in product(["DN", "UD", "ST", "RU"], repeat=2):
        assert values(program, before, after_colon, location, assign=assign) == ["Wisc", "Illinois"]
        assert values(program, after, after_colon, location, assign=assign) == ["Midwest", "Wisc", "Illinois"]


def test_one_character_shifts_every_later_match_of_a_pattern():
    letters = "a" * 400
    reports = assert_reuse_is_exact(
        'r(x) :- docs(d), pattern(d, "aa", x).', [f"b{letters}b", f"ba{letters}b", f"b{letters}b"]
    )
    assert reports[1].reused > 0.9


@pytest.mark.parametrize(
    "expression",
    [
        *[
            r"\bab?\b",
            r"^.",
            r"(?m)^\S|\S$",
            r".$",
            r".\Z",
            r"(?s)..(?=.{3}b)",
            r"(?<!a {2}).\B",
            r"(\w)\s?\1",
        ],
        *[
            r"(?<=(?<=a).)\w",
            r"\w(?!\s(?=\d\d))",
            r"(?i)İS|οδοσ",
            r"a(?=(.{2}))",
            r"(a)?(?(1)b|\d)",
            r"a|ab|b ",
        ],
        *[r"\w+", r"a*", r"|a", r"\p{Lu}\w", r"[[:alpha:]|]{3}", r"(?:cat){e<=1}", r"(?<=a.*)7", r"\Ga|b"],
    ],
)
def test_locality_derived_from_a_pattern_is_safe(expression):
    random = Random(expression)
    assert_reuse_is_exact(
        f'r(x) :- docs(d), pattern(d, "{expression}", x).',
        generate_snapshots(random, 4, pages=4, words=80),
        option_sets=[{"assign": "ST"}],
    )


@pytest.mark.parametrize("per", SEGMENTATIONS)
def test_splitting_at_a_boundary_changes_no_segment(per):
    random, segments = Random(per), SEGMENTATIONS[per]
    for _ in range(300):
        text = generate_text(random, 30)
        for boundary in filter(
            None, (segments.boundary_pattern.match(text, start) for start in range(len(text)))
        ):
            parts = [
                *segments.get_windows(text, 0, boundary.end()),
                *segments.get_windows(text, boundary.end(), len(text)),
            ]
            assert parts == segments.get_windows(text, 0, len(text))


@pytest.mark.parametrize(("name", "searches"), [("UD", 0), ("ST", 0), ("ST", 5), ("ST", 10_000)])
def test_matches_are_equal_text_and_cover_the_unchanged_text(monkeypatch, name, searches):
    monkeypatch.setattr("theseus.extraction.reuse.matchers._SEARCHES_PER_SORT", searches)
    monkeypatch.setattr("theseus.extraction.reuse.matchers._IMPORT_COST_CHARACTERS", 0)
    [matcher] = [candidate for candidate in MATCHERS if candidate.name == name]
    random, covered_count, total_count = Random(4), 0, 0
    for _ in range(150):
        old = generate_text(random, random.choice([0, 3, 300]))
        new = apply_random_edits(random, old)
        regions = [
            [sorted(random.choices(range(len(text) + 1), k=2)) for _ in range(3)] for text in (old, new)
        ]
        page_matches = matcher.match(old, new)
        for old_start, new_start, length in [
            *page_matches,
            *match_regions(matcher, old, regions[0], new, regions[1]),
        ]:
            matched_text = new[new_start : new_start + length]
            assert length > 0 and old_start >= 0 and new_start >= 0
            assert len(matched_text) == length and old[old_start : old_start + length] == matched_text
        covered_count += len(
            {offset for _, start, length in page_matches for offset in range(start, start + length)}
        )
        total_count += len(new)
    assert covered_count > 0.9 * total_count


def test_custom_matcher_is_used():
    def match_common_prefix(old, new):
        return [
            (
                0,
                0,
                next(
                    (index for index, pair in enumerate(zip(old, new, strict=False)) if len(set(pair)) > 1), 0
                ),
            )
        ]

    text = generate_text(Random(5), 2000)
    options = {"matchers": [Matcher("prefix", match_common_prefix)], "assign": ["prefix"]}
    [report] = assert_reuse_is_exact(PROGRAMS["one"], [text + "old", text + "new"], EXTRACTORS, [options])
    assert report.units[0].matcher == "prefix" and report.reused > 0.9
