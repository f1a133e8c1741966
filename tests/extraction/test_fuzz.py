"""Any text either raises an error with a location or is a program that matches the oracle."""

import re
from random import Random

from tests.extraction.edits import generate_snapshots
from tests.extraction.oracle import assert_reuse_is_exact, write_pages
from tests.extraction.test_theorem import EXTRACTORS, PROGRAMS
from theseus import InputError
from theseus.extraction import ExtractorError, extract, parse_program

TOKEN_PATTERN = re.compile(r'"[^"]*"|\w+|:-|[<>!]?=|\S')
EDGE_CASE_TOKENS = [
    *[
        "not",
        "_",
        "null",
        "true",
        "-1",
        "0",
        "1.5",
        "9" * 30,
        '""',
        '"\\"',
        '"\0"',
        "%",
        "\ufeff",
        "é",
        "٣",
        "²",
    ],
    *["docs", "r", "text", "cover", "number", "matches", "distance", "dictionary", "find", "llm", "sections"],
    '"(a{9999}){9999}"',
]
FACTS = 'f("a", 1). f("7", 7). g(t, n) :- f(t, n), not f(n, _).\n'
SEED_PROGRAMS = [*PROGRAMS.values(), FACTS + "r(x, n) :- g(t, n), docs(d), pattern(d, t, x), number(x) != n."]

# In these, d and e are pages, x, y and z spans, and t and u plain values.
SOURCE_GOALS = [
    "docs(d), wide(d, x)",
    "docs(d), narrow(d, y)",
    "docs(e), narrow(e, y)",
    "p(d, x, t)",
    "p(e, y, u)",
]
SOURCE_GOALS += ["q(x, y)", "q(y, z)", "p(_, z, t)", 'docs(e), pattern(e, "(a)|[A-Z]", z, y)', "f(t, u)"]
GOALS = [
    *SOURCE_GOALS,
    *[
        "narrow(x, z)",
        "lines(x, y)",
        "per_line(y, z, t)",
        "prefixed(x, t, z, u)",
        "t = text(y)",
        "length(x, u)",
    ],
    *[
        "near(x, y, 3)",
        "contains(x, y)",
        "imm_before(y, z)",
        "distance(x, z) <= 2",
        "z = cover(x, y)",
        "x = y",
    ],
    *["y = t", "t != u", "d < e", "y != null", 'contains(d, "a")', "length(z) > 1", 'p(d, _, "a")', "z = x"],
    *[
        "not p(_, x, _)",
        "not p(_, _, t)",
        "not q(y, y)",
        "not narrow(y, _)",
        "not near(x, y, 9)",
        "not f(t, _)",
    ],
]


def generate_mutated_program(random):
    """Return one of SEED_PROGRAMS with one to three tokens deleted, inserted or replaced."""
    tokens = TOKEN_PATTERN.findall(random.choice(SEED_PROGRAMS))
    other_tokens = [*TOKEN_PATTERN.findall(random.choice(SEED_PROGRAMS)), *random.sample(EDGE_CASE_TOKENS, 4)]
    for _ in range(random.randint(1, 3)):
        index = random.randrange(len(tokens))
        # A replacement of the same token class passes the grammar and reaches the semantic checks.
        similar_tokens = [
            token for token in tokens + other_tokens if token[0].isalnum() == tokens[index][0].isalnum()
        ]
        tokens[index : index + 1] = random.choice(
            [[], [random.choice(other_tokens), tokens[index]], *[[random.choice(similar_tokens)]] * 6]
        )
    return " ".join(tokens)


def generate_composed_program(random):
    """Return random rules that join, negate and recurse within and across pages."""
    text = (
        FACTS
        + "p(d, x, t) :- docs(d), narrow(d, x), t = lower(x).\n"
        + "q(x, y) :- docs(d), wide(d, x), narrow(x, y).\n"
    )
    for is_last in (False, True):
        body = ", ".join(
            [*random.sample(SOURCE_GOALS, random.randint(1, 2)), *random.sample(GOALS, random.randint(0, 3))]
        )
        variables = sorted(set(re.findall(r"\b[dextuyz]\b", body)))
        head = (
            f"r({', '.join(random.sample(variables, random.randint(1, len(variables))))})"
            if is_last
            else "q(x, y)"
        )
        text += f"{head} :- {body}.\n" if is_last or {"x", "y"} <= set(variables) else ""
    return text


def compare_with_oracle(generate_program, seed, round_count, root):
    """Compare `round_count` generated programs with the oracle, and return how many of them ran."""
    random, run_count = Random(seed), 0
    for _ in range(round_count):
        text = generate_program(random)
        try:
            program = parse_program(text, EXTRACTORS, root=root)
        except InputError as error:
            assert error.line and error.column, text
            continue
        snapshots = list(generate_snapshots(random, 2, pages=2, words=5))
        try:
            for pages in snapshots:
                extract(program, write_pages(root / "pages", pages), reuse="none", workers=1)
        except ExtractorError as error:
            assert "(line " in str(error), text
            continue
        assert_reuse_is_exact(text, snapshots, EXTRACTORS, [{"assign": "UD"}, {"reuse": "whole"}])
        run_count += 1
    return run_count


def test_mutated_programs(tmp_path):
    assert compare_with_oracle(generate_mutated_program, 0, 800, tmp_path) > 30


def test_composed_programs(tmp_path):
    assert compare_with_oracle(generate_composed_program, 0, 200, tmp_path) > 50
