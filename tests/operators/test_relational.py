"""The relational operators match SQLite on random relations that include nulls."""

import random
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from theseus import Gap, InputError, Plan, Relation, RunError
from theseus.operators import (
    Aggregate,
    Compare,
    Concat,
    Join,
    Print,
    Project,
    Select,
    SetDifference,
    Sort,
    Union,
)

COLUMN_VALUES = {
    "k": [None, 1, 1.0, 2, "1a", "a", "B", ""],
    "n": [None, None, -3, 0, 1, 2, 2.5, 7],
    "t": [None, "", "x", "y", "Y", "é"],
}

OPERATORS_BY_QUERY = {
    "SELECT * FROM a WHERE n > 0 AND NOT t = 'x'": lambda a, b: Select(a, "n > 0 and not t == 'x'"),
    "SELECT * FROM a WHERE NOT (n < 2 OR t IS NULL)": lambda a, b: Select(
        a, "not (n < top or t is null)", {"top": 2}
    ),
    "SELECT * FROM a WHERE n NOT IN (1, 2) OR t != 'y'": lambda a, b: Select(
        a, "n not in [1, 2] or t != 'y'"
    ),
    "SELECT t, k FROM a": lambda a, b: Project(a, ["t", "k"]),
    "SELECT n AS m FROM a": lambda a, b: Project(a, {"m": "n"}),
    "SELECT a.*, b.n other_n, b.t other_t FROM a JOIN b USING (k)": lambda a, b: Join(a, b, "k"),
    "SELECT a.*, b.n b_n FROM a JOIN b USING (k, t)": lambda a, b: Join(a, b, ["k", "t"], prefix="b_"),
    "SELECT a.*, b.k other_k, b.n other_n, b.t other_t FROM a JOIN b ON a.k = b.n": lambda a, b: Join(
        a, b, {"k": "n"}
    ),
    "SELECT a.*, b.n other_n, b.t other_t FROM a LEFT JOIN b USING (k)": lambda a, b: Join(
        a, b, "k", keep_unmatched=True
    ),
    "SELECT * FROM a EXCEPT SELECT * FROM b": lambda a, b: SetDifference(a, b),
    "SELECT DISTINCT * FROM a WHERE NOT EXISTS (SELECT 1 FROM b WHERE b.k IS a.k)": lambda a, b: (
        SetDifference(a, b, "k")
    ),
    "SELECT * FROM a UNION SELECT * FROM b": lambda a, b: Union([a, b]),
    "SELECT DISTINCT * FROM a": lambda a, b: Union(a),
    "SELECT * FROM a UNION ALL SELECT * FROM b": lambda a, b: Concat([a, b]),
    "SELECT count(*) count FROM a": lambda a, b: Aggregate(a),
    "SELECT sum(n) s, min(k) low, max(k) high, count(DISTINCT k) kinds FROM a": lambda a, b: Aggregate(
        a, compute={"s": "sum(n)", "low": "min(k)", "high": "MAX( k )", "kinds": "count(distinct k)"}
    ),
    "SELECT k, t, count(*) size, count(n) non_null, avg(n) mean FROM a GROUP BY k, t": lambda a, b: Aggregate(
        a, ["k", "t"], {"size": "count(*)", "non_null": "count(n)", "mean": "avg(n)"}
    ),
    "SELECT * FROM a ORDER BY k NULLS LAST, n DESC NULLS LAST, rowid": lambda a, b: Sort(a, ["k", "-n"]),
    "SELECT * FROM a ORDER BY t DESC NULLS LAST, rowid LIMIT 3": lambda a, b: Sort(a, "-t", limit=3),
}


def run_operator(operator):
    plan = Plan()
    plan.output("rows", plan.step("step", operator))
    return plan.run()["rows"]


def normalize_row(row):
    """Return the non-null items of `row` as a frozenset, so that null and missing fields compare equal."""
    return frozenset((name, value) for name, value in dict(row).items() if value is not None)


@pytest.mark.parametrize("query", OPERATORS_BY_QUERY)
async def test_operator_matches_sqlite(query):
    plan, rng = Plan(), random.Random(query)
    plan.output("rows", plan.step("step", OPERATORS_BY_QUERY[query](plan.input("a"), plan.input("b"))))
    for _ in range(120):
        tables = {
            name: [
                {field: rng.choice(values) for field, values in COLUMN_VALUES.items()}
                for _ in range(rng.choice([0, 1, 6, 25]))
            ]
            for name in "ab"
        }
        with closing(sqlite3.connect(":memory:")) as connection:
            connection.row_factory = sqlite3.Row
            for name, rows in tables.items():
                connection.execute(f"CREATE TABLE {name} (k, n, t)")
                connection.executemany(f"INSERT INTO {name} VALUES (:k, :n, :t)", rows)
            expected = [normalize_row(row) for row in connection.execute(query)]
        actual = [normalize_row(row) for row in (await plan.run_async(tables))["rows"]]
        collection_type = list if "ORDER" in query or "ALL" in query else Counter
        assert collection_type(actual) == collection_type(expected), tables


def test_union_distinguishes_json_types_and_compares_nested_values():
    rows = [{"v": True}, {"v": 1}, {"v": [1, {"a": 2}]}, {"v": [1.0, {"a": 2}]}, {"v": None}, {}]
    assert list(run_operator(Union(rows))) == [rows[0], rows[1], rows[2], rows[4]]


def test_sum_of_prices_has_no_floating_point_error():
    (row,) = run_operator(
        Aggregate([{"p": 0.1}, {"p": 0.2}], compute={"sum": "sum(p)", "all": "list(p)", "one": "first(p)"})
    )
    assert row == {"sum": 0.3, "all": [0.1, 0.2], "one": 0.1}


def test_join_overwrites_no_fields():
    (row,) = run_operator(Join([{"k": 1, "a": 1, "other_a": 2}], [{"k": 1, "a": 3, "other_other_a": 4}], "k"))
    assert sorted(row.values()) == [1, 1, 2, 3, 4]


def test_constant_relation_propagates_gaps():
    incomplete_relation = Relation([{"k": 1}], [Gap("truncated")])
    for operator in (
        Select(incomplete_relation, "k > 0"),
        Join([], incomplete_relation, "k"),
        Concat([[], incomplete_relation]),
        Aggregate(incomplete_relation),
    ):
        assert not run_operator(operator).complete


@pytest.mark.parametrize(
    ("operator", "cause"),
    [
        (Select([{"price": 1}], "prise < 5"), 'no row has a field "prise". Did you mean "price"?'),
        (Join([{"id": 1}], [{"isbn": 1}], "id"), 'no row has a field "id". They have: isbn.'),
        (SetDifference([{"id": 1}], [], "key"), 'no row has a field "key"'),
        (Sort([{"a": [1]}, {"a": [2]}], "a"), "only numbers and text have an order"),
        (Aggregate([{"p": "$5"}], compute={"s": "sum(p)"}), 'cannot add up "$5". Set the field\'s type'),
        (Project([1, 2], "a"), "the rows must be records, but one is 1"),
    ],
)
def test_invalid_rows_fail_step(operator, cause):
    with pytest.raises(RunError) as exc_info:
        run_operator(operator)
    assert cause in str(exc_info.value)


def test_missing_optional_field_is_null():
    assert len(run_operator(Select([{"price": 1}], "price_raw is null and discount is null"))) == 1


@pytest.mark.parametrize(
    ("build_operator", "expected_message"),
    [
        (lambda: Aggregate([], compute={"x": "summ(p)"}), 'Did you mean "sum"'),
        (lambda: Aggregate([], compute={"x": "max"}), "needs a field"),
        (lambda: Aggregate([], "count"), 'also in "by"'),
        (lambda: Select([], "previous.p > 1"), "alert_if"),
        (lambda: Join([], [], []), "must not be empty"),
    ],
)
def test_invalid_settings_are_rejected_at_construction(build_operator, expected_message):
    with pytest.raises(InputError, match=expected_message):
        build_operator()


@pytest.mark.parametrize(
    ("token", "where", "is_match"),
    [
        ({"n": 1}, "n > 0", True),
        ([{"n": 0}, {"n": 2}], "n > 1", True),
        ([], "n > 1", False),
        (3, "value > 3", False),
    ],
)
def test_compare_emits_token_on_exactly_one_branch(token, where, is_match):
    plan = Plan()
    comparison = plan.step("test", Compare(plan.input("token"), where))
    plan.output("yes", comparison)
    plan.output("no", comparison.false)
    assert list(plan.run({"token": token}).outputs.values()) == ([token, None] if is_match else [None, token])


def test_print_escapes_control_characters_and_writes_to_stderr(capsys):
    rows = [{"title": "é\x9b"}, "a\x1b[2J\nb"]
    assert run_operator(Print(rows, label="seen")) == rows
    assert capsys.readouterr() == ("", 'seen: {"title": "é\\u009b"}\nseen: a\\u001b[2J\\nb\n')


def test_text_keys_match_the_number_keys_of_another_relation():
    texts, numbers = [{"sku": "1"}, {"sku": "2.50"}, {"sku": "x"}], [{"sku": 1}, {"sku": 2.5}]
    assert list(run_operator(Join(texts, numbers, "sku"))) == texts[:2]
    assert list(run_operator(Join(numbers, texts, "sku"))) == numbers
    for key in ("sku", ()):
        assert list(run_operator(SetDifference(texts, numbers, key))) == texts[2:]
        assert list(run_operator(Union([texts, numbers], key))) == texts
    assert list(run_operator(Join([{"sku": "01"}], [{"sku": "1"}], "sku"))) == []


def test_every_operator_follows_dotted_paths():
    events = [
        {"record": {"city": city, "price": price}, "previous": None}
        for city, price in [("Oslo", 5), ("Rome", 2), ("Oslo", 3)]
    ]
    rome = [{"city": "Rome", "record": {"city": "Rome"}}]
    projection = Project(events[:1], {"price": "record.price", "old": "previous.price"})
    assert list(run_operator(projection)) == [{"price": 5, "old": None}]
    assert list(run_operator(Sort(events, "-record.price"))) == [events[0], events[2], events[1]]
    assert list(run_operator(Union(events, "record.city"))) == events[:2]
    assert list(run_operator(SetDifference(events, rome, "record.city"))) == [events[0], events[2]]
    assert len(run_operator(Join(events, rome, {"record.city": "city"}))) == 1
    plan = Plan()
    totals = plan.step("totals", Aggregate(events, "record.city", {"total": "sum(record.price)"}))
    plan.output("rows", plan.step("oslo", Select(totals, "record.city == 'Oslo'")))
    assert list(plan.run()["rows"]) == [{"record.city": "Oslo", "total": 8}]


@pytest.mark.parametrize(
    ("operator", "message"),
    [
        (Project([{"price": 5}], {"double": "price * 2"}), "not an expression"),
        (Aggregate([{"price": 5}], compute={"total": "sum(price * 2)"}), "not an expression"),
        (Project([{"record": {"price": 5}}], ["record.prise"]), 'Did you mean "record.price"'),
        (Join([{"k": 1}] * 1100, [{"k": 1}] * 1100, "k"), "the limit is 1,000,000"),
    ],
)
def test_operator_fails_instead_of_returning_wrong_rows(operator, message):
    with pytest.raises(RunError, match=message):
        run_operator(operator)


def test_nan_is_null():
    nan = float("nan")
    rows = [{"v": value} for value in (3, nan, 1, 2, float("nan"), 0)]
    assert [row["v"] for row in run_operator(Sort(rows, "v", limit=4))] == [0, 1, 2, 3]
    compute = {"total": "sum(v)", "high": "max(v)", "size": "count(v)"}
    assert list(run_operator(Aggregate(rows, compute=compute))) == [{"total": 6, "high": 3, "size": 4}]
    assert len(run_operator(Aggregate(rows, "v"))) == len(run_operator(Union(rows))) == 5
    assert list(run_operator(Join([{"v": nan}], [{"v": nan}], "v"))) == []


def test_numeric_text_is_ordered_by_value():
    rows = [{"price": price} for price in ("$999", "$1,200", "$20")]
    assert [row["price"] for row in run_operator(Sort(rows, "price"))] == ["$20", "$999", "$1,200"]
    assert list(run_operator(Aggregate(rows, compute={"high": "max(price)"}))) == [{"high": "$1,200"}]
