import pickle
import random
import re
import sqlite3
from collections import Counter

import pytest

from theseus.conditions import Condition, ConditionError
from theseus.errors import InputError

HOUSE = {
    "price": 450_000,
    "title": "Sunny Craftsman, 3 beds",
    "tags": ["Pool", "garage"],
    "sold": False,
    "agency": None,
    "listed": "2027-01-02",
    "lot size": 0.25,
    "कीमत": 12,
    "seller": {"name": "O'Neil"},
    "fee": 9.99,
}
PREVIOUS_HOUSE = {"price": 520_000, "lot size": 0.25, "agency": "Acme", "fee": 19.99}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("price < 500000", True),
        ("price = 450_000 AND NOT sold", True),
        ("price <> 450000 || sold", False),
        ("400000 < price <= 450000", True),
        ("price not between 1 and 5 and !sold", True),
        ("price < previous.price * 0.9", True),
        ("(previous.price - price) / previous.price > 0.2", False),
        ("previous.fee - fee >= 10", True),
        ("1 + 2 * 3 == 7 and -7 % 4 == -3 and 7 / 2 == 3.5", True),
        ("price / 0 is null", True),
        ("title contains 'craftsman'", True),
        ("title not contains ['condo', 'SUNNY']", False),
        ("'craftsman' in title", False),
        ("'Craftsman' in title and 'Pool' in tags and 'pool' not in tags", True),
        ("tags contains 'pool'", True),
        ("title starts with “sunny” and title ends with 'BEDS'", True),
        (r"title matches '\d+ beds?$' and tags matches '^gar'", True),
        ("price in (1, 450000) and title not in ['a'] and price in (450000)", True),
        ("agency is null and agency == null and price != None and missing is null", True),
        ("agency != 'Acme'", False),
        ("not (agency == 'Acme')", False),
        ("agency is not previous.agency", True),
        ("agency == 'Acme' or price > 0", True),
        ("listed > 2027-01-01 and listed < '2027-02'", True),
        ("`lot size` == previous.`lot size` and कीमत > 11", True),
        ("seller.name == 'O''Neil' and seller.name.first is null", True),
        ("len(tags) == 2 and words(title) == 4 and lower(trim(' A ')) == 'a' and upper('a') == 'A'", True),
        ("abs(-2) == 2 and round(2.5) == 3 and round(1.005, 2) == 1.01 and max([1, null, 3]) == 3", True),
        ("min(price, 7) == 7 and coalesce(agency, 'none') == 'none'", True),
        ("number('1.5') == 1.5 and text(price) starts with '45'", True),
    ],
)
def test_expression_result(text, expected):
    assert Condition(text)(HOUSE, PREVIOUS_HOUSE) is expected


def test_previous_fields_are_null_without_a_previous_record():
    assert not Condition("price < previous.price")(HOUSE)
    assert Condition("previous.price is null")(HOUSE)


@pytest.mark.parametrize(
    "text",
    [
        "price < 500",
        "price == 499",
        "price != 499",
        "500 > price",
        "price in [499, 500]",
        "price * 2 > 1",
        "price < previous.price",
        "price < '500'",
        "price == true",
        "not price",
        "price is 499",
    ],
)
def test_untyped_field_raises_instead_of_returning_false(text):
    with pytest.raises(ConditionError, match="`type`"):
        Condition(text)({"price": "$499"}, {"price": "$1,200"})


@pytest.mark.parametrize(
    ("text", "column", "hint"),
    [
        ("", 1, "expected a field"),
        ("price <", 8, "found the end"),
        ("price < $500", 9, "plain numbers"),
        ("price < 500,000", 12, "without commas"),
        ("price < 1,500", 10, "without commas"),
        ("price < 500k", 9, "without units"),
        ("price < previous.price - 10%", 29, "multiply by 0.9"),
        ("lot size > 1", 5, "backticks"),
        ("title == 'open", 10, "never closed"),
        ("lowr(title) == 'a'", 1, 'Did you mean "lower"'),
        ("abs(1, 2)", 1, "at most 1"),
        ("title matches '('", 15, "not a valid regular"),
        ("title matches other", 15, "pattern in quotes"),
        ("title matches '((a{999}){999}){999}'", 15, "repeats too many"),
        ("city == 'a' or 'b'", 16, "text literal is not a condition"),
        ("__import__('os').system('x')", 17, "expected an operator"),
        ("1e999 > 1", 1, "too large"),
    ],
)
def test_syntax_error_reports_column_and_hint(text, column, hint):
    with pytest.raises(InputError, match=f"column {column}: .*{hint}"):
        Condition(text)


@pytest.mark.parametrize(
    "text",
    [
        "(" * 5000 + "a" + ")" * 5000,
        "not " * 5000 + "a",
        "-" * 5000 + "1",
        "a" + " + 1" * 5000,
        "(0 < " * 30 + "a" + " < 2)" * 30,
        "a matches '" + "(" * 5000 + ")" * 5000 + "'",
        "9" * 5000,
        "a or " * 30_000 + "a",
    ],
    ids=range(8),
)
def test_size_and_nesting_are_bounded(text):
    with pytest.raises(InputError):
        Condition(text)


def test_conditions_at_the_size_limits_evaluate():
    assert Condition("(" * 40 + "a" + ")" * 40)({"a": 1})
    assert Condition(" or ".join(f"a == {n}" for n in range(3000)))({"a": 2999})


def test_backtracking_pattern_times_out(monkeypatch):
    monkeypatch.setattr("theseus.conditions.patterns.PATTERN_TIMEOUT_SECONDS", 0.01)
    with pytest.raises(ConditionError, match="Simplify the pattern"):
        Condition("a matches '(a|aa)+$'")({"a": "a" * 100 + "b"})


def test_field_names_conjuncts_and_pickling():
    condition = Condition("(a > 1 and `b c` < previous.d) and (e.f or 1 < g < 3) and h between 1 and 2")
    assert condition.fields == {"a", "b c", "e", "g", "h"}
    assert condition.previous_fields == {"d"}
    assert [conjunct.text for conjunct in condition.split_conjuncts()] == [
        "a > 1",
        "`b c` < previous.d",
        "(e.f or 1 < g < 3)",
        "h between 1 and 2",
    ]
    assert {pickle.loads(pickle.dumps(condition))} == {condition}


def generate_numeric_expression(rng, depth):
    if depth == 0 or rng.random() < 0.5:
        return rng.choice(["a", "b", "0", "1", "2", "2.5", "-1"])
    left, right = generate_numeric_expression(rng, depth - 1), generate_numeric_expression(rng, depth - 1)
    templates = ["{} + {}", "({} - {})", "{} * {}", "abs({})", "coalesce({}, {})", "min({}, {})", "length(s)"]
    return rng.choice(templates).format(left, right)


def generate_predicate(rng, depth):
    if depth and rng.random() < 0.7:
        template = rng.choice(["{} and {}", "{} or {}", "not {}", "({})", "not ({} or {})"])
        return template.format(generate_predicate(rng, depth - 1), generate_predicate(rng, depth - 1))
    templates = [f"{{}} {symbol} {{}}" for symbol in ("=", "!=", "<", "<=", ">", ">=", "is", "is not")]
    templates += ["{} is null", "{} in (1, 2)", "{} not in (1, null)", "{} not in ()", "{} in ({}, {})", "{}"]
    templates += ["{} between {} and {}", "s < 'b'", "s = 'a'", "lower(s) in ('a', 'c')"]
    return rng.choice(templates).format(*(generate_numeric_expression(rng, 2) for _ in range(3)))


def test_random_conditions_match_sqlite():
    rng = random.Random(1)
    numbers = [None, 0, 1, 2, 2.5]
    rows = [{"a": a, "b": b, "s": s} for a in numbers for b in numbers for s in (None, "a", "C")]
    database = sqlite3.connect(":memory:")
    database.execute("create table t (a, b, s)")
    database.executemany("insert into t values (:a, :b, :s)", rows)
    for _ in range(400):
        text = generate_predicate(rng, 3)
        condition = Condition(text)
        expected = [
            index for (index,) in database.execute(f"select rowid - 1 from t where {text} order by rowid")
        ]
        assert [index for index, row in enumerate(rows) if condition(row)] == expected, text
        conjuncts = condition.split_conjuncts()
        assert [
            index for index, row in enumerate(rows) if all(conjunct(row) for conjunct in conjuncts)
        ] == expected, text
    database.close()


FUZZ_TOKENS = [
    "price",
    "title",
    "tags",
    "seller",
    "agency",
    "sold",
    "previous",
    ".",
    ",",
    "(",
    ")",
    "(",
    ")",
    "[",
    "]",
    "+",
    "-",
    "*",
    "/",
    "%",
    "<",
    "==",
    "!=",
    "and",
    "or",
    "not",
    "in",
    "is",
    "null",
    "true",
    "contains",
    "matches",
    "starts",
    "with",
    "between",
    "min(",
    "max(",
    "round(",
    "len(",
    "text(",
    "number(",
    "coalesce(",
    "0",
    "1",
    "1e308",
    "-1e308",
    ".5",
    "'a'",
    "''",
    "'['",
    "'nan'",
    "'1'",
    "`",
    "'",
    "\\",
    "\x00",
    "é",
    "²",
    "٣",
    "�",
    "2027-01-02",
    "[tags]",
    "[seller,seller]",
]


def generate_fuzzed_texts(seed, count):
    rng = random.Random(seed)
    for _ in range(count):
        text = rng.choice([" ", " ", ""]).join(rng.choices(FUZZ_TOKENS, k=rng.randint(1, 6)))
        yield text + ")" * (text.count("(") - text.count(")"))


def test_fuzzed_text_has_one_truth_value_or_raises_a_located_error():
    outcomes = Counter()
    for text in generate_fuzzed_texts(seed=2, count=10_000):
        try:
            is_true = Condition(text)(HOUSE, PREVIOUS_HOUSE)
        except InputError as error:
            column = int(re.search(r", column (\d+): \S", str(error))[1])
            assert 1 <= column <= len(text) + 1, text
            outcomes["syntax error"] += 1
        except ConditionError as error:
            expression = re.match(r"the condition `(.+?)` \w", str(error))[1]
            assert expression in text
            outcomes["type error"] += 1
        else:
            is_false = Condition(f"not ({text})")(HOUSE, PREVIOUS_HOUSE)
            is_null = Condition(f"(({text}) or false) is null")(HOUSE, PREVIOUS_HOUSE)
            assert sorted([is_true, is_false, is_null]) == [False, False, True], text
            outcomes["true" if is_true else "false" if is_false else "null"] += 1
    assert outcomes["true"] + outcomes["false"] + outcomes["null"] > 300
    assert outcomes.keys() == {"true", "false", "null", "syntax error", "type error"}


@pytest.mark.parametrize("operator_template", ["== {}", "in [{}]", "contains {}", "matches {}", "is {}"])
def test_unicode_forms_and_no_break_spaces_compare_equal(operator_template):
    spellings = ["Caf\u00e9 Nord", "Cafe\u0301 Nord", "Caf\u00e9\u00a0Nord"]
    for spelling in spellings:
        condition = Condition("name " + operator_template.format(f'"{spelling}"'))
        assert [condition({"name": name}) for name in (*spellings, "Cafe Nord")] == [True, True, True, False]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("price < previous.price", True),
        ("abs(price - previous.price) == 5", True),
        ("price between 1 and previous.price", True),
        ("previous.price is null", True),
        ("previous.price == null", True),
        ("coalesce(previous.price, 0) == 0", True),
        ("previous.stock == 1", False),
    ],
)
def test_comparisons_use_the_last_known_value_and_null_tests_do_not(text, expected):
    previous, last_known = {"price": None, "stock": 2}, {"price": 10, "stock": 1}
    assert Condition(text)({"price": 5}, previous, last_known) is expected


def test_plain_numeric_text_compares_as_a_number():
    condition = Condition("pay > 150 and pay * 2 < 2000")
    assert [condition({"pay": pay}) for pay in ("180", "99", "150.5", "1000")] == [True, False, True, False]


@pytest.mark.parametrize("pay", ["$180", "1,200", "$1,200.50", "0180"])
def test_advice_for_formatted_numeric_text_works(pay):
    with pytest.raises(ConditionError, match=r"number\(\)"):
        Condition("pay > 150")({"pay": pay})
    assert Condition("number(pay) > 150")({"pay": pay})


def test_nan_is_null():
    assert Condition("value is null")({"value": float("nan")})
    assert not Condition("value != 1")({"value": float("nan")})


def test_pattern_budget_covers_all_values(monkeypatch):
    monkeypatch.setattr("theseus.conditions.patterns.PATTERN_TIMEOUT_SECONDS", 0.1)
    condition = Condition("text matches '(a|aa)+$'")
    with pytest.raises(ConditionError, match="which is the limit"):
        for _ in range(10_000):
            condition({"text": "a" * 20 + "b"})


def test_text_test_between_long_lists_is_rejected():
    with pytest.raises(ConditionError, match="pairs of texts"):
        Condition("left contains right")({"left": ["a"] * 2000, "right": ["b"] * 2000})
