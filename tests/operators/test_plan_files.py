"""Plan files: syntax, user-defined operators and error reporting."""

import json
import pickle
import random
import subprocess
import sys
import textwrap
from copy import deepcopy

import pytest

from tests.support.dependencies import ROOT
from theseus import InputError, Plan, RunError, load_plan, operator
from theseus.config import plugins
from theseus.config.plugins import UserCode
from theseus.config.yaml_file import YamlFile
from theseus.dataflow.declaration import to_snake_case
from theseus.dataflow.drawing import as_mermaid, as_svg, as_text
from theseus.operators import BUILT_IN, Iterate


@pytest.fixture
def write_file(tmp_path):
    def write_text(text, name="plans/p.yaml"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True, parents=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    return write_text


def get_load_error(path):
    """Return the InputError that loading the plan at `path` raises."""
    with pytest.raises(InputError) as exc_info:
        load_plan(path)
    return exc_info.value


def test_references_resolve_fields_outcomes_and_nested_values(write_file):
    plan = write_file("""
        inputs: {rows: , top: 2}
        steps:
          row:    {iterate: $rows}
          small:  {compare: $row, where: n < top, given: {top: $top}}
          either: {null: [$small.tags.0, $small.false.n, $small.error.step]}
          note:   {concat: [{error: $row.true.error, price: $5, path: $.a, text: $$row}], after: $small}
        outputs: {either: $either, notes: note}
    """)
    result = load_plan(plan).run({"rows": [{"n": 1, "tags": ["a"], "error": "e"}, {"n": 5}, {"n": "x"}]})
    assert list(result["either"]) == ["a", 5, "small"]
    assert list(result["notes"]) == [{"error": "e", "price": "$5", "path": "$.a", "text": "$row"}]


def test_sub_plans_load_inline_or_from_yaml_and_python_files(write_file):
    write_file(
        "inputs: [rows, by]\nsteps:\n  top: {sort: $rows, by: $by, limit: 1}\noutputs: top",
        "plans/parts/top.yaml",
    )
    write_file(
        """
        from theseus import Plan
        from theseus.operators import Aggregate
        plan = Plan()
        plan.output("count", plan.step("count", Aggregate(plan.input("rows")))[0]["count"])
        """,
        "plans/count.py",
    )
    plan = write_file("""
        inputs: [groups]
        steps:
          group: {iterate: $groups}
          top:   {fork: $group, plan: parts/top.yaml, inputs: {by: -n}, concurrency: 2, time_limit: 1m}
          size:  {fork: $group, plan: count.py}
          ends:
            fork: $group
            plan:
              inputs: [rows]
              steps: {all: {concat: $rows}}
              outputs: {first: $all.0.n, last: $all.-1.n}
        outputs: [top, size, ends]
    """)
    result = load_plan(plan).run({"groups": [[{"n": 1}, {"n": 3}], [{"n": 2}]]})
    assert [list(rows) for rows in result.outputs.values()] == [
        [{"n": 3}, {"n": 2}],
        [2, 1],
        [{"first": 1, "last": 3}, {"first": 2, "last": 2}],
    ]


def test_key_order_does_not_affect_plan(write_file):
    original_path = ROOT / "plans" / "new_houses.yaml"
    data = YamlFile.read(original_path).data
    plan = load_plan(write_file(json.dumps(data, sort_keys=True)))
    assert {name: step.operator for name, step in plan.steps.items()} == {
        name: step.operator for name, step in load_plan(original_path).steps.items()
    }


def test_secrets_are_expanded_except_in_stored_settings(write_file):
    write_file("TOKEN=$page&x\nHOOK=https://example.org/hook", ".env")
    steps = load_plan(
        write_file("""
            steps:
              page: {retrieve: "https://example.org/?key=${TOKEN}"}
              send: {notify: [], to: "${HOOK}"}
        """)
    ).steps
    assert steps["page"].operator.request == "https://example.org/?key=%24page%26x"
    assert steps["send"].operator.to == "${HOOK}"


def test_errors_and_print_redact_secrets(write_file, site, capsys):
    write_file("TOKEN=hunter2hunter2", ".env")
    assert "hunter2" not in str(get_load_error(write_file('steps:\n  a: {wait: 1, delay: "${TOKEN}"}')))
    steps = {
        "url": {"print": site.url("/gone?key=${TOKEN}")},
        "page": {"retrieve": "$url"},
        "report": {"print": ["$page.error", "$page.error.item"]},
        "again": {"retrieve": "$url", "after": "$report"},
    }
    with pytest.raises(RunError) as exc_info:
        load_plan(write_file(json.dumps({"steps": steps}))).run()
    output = capsys.readouterr().err + str(exc_info.value)
    assert "hunter2" not in output and output.count("${TOKEN}") >= 4


def test_paths_are_relative_to_plan_file(write_file, tmp_path):
    plan = write_file(
        "inputs: [name]\nsteps:\n  a: {db_export: [{n: 1}], table: t, file: a.db}\n"
        "  b: {db_export: [{n: 1}], table: t, file: $name}"
    )
    load_plan(plan).run({"name": "b.db"})
    assert sorted(path.name for path in tmp_path.glob("plans/*.db")) == ["a.db", "b.db"]


PAGE_STEP = "  page: {retrieve: https://example.org}\n"
ROWS_STEPS = PAGE_STEP + "  rows: {extract: $page, records: li, fields: {url: a}}\n"


@pytest.mark.parametrize(
    ("steps", "line", "expected_message"),
    [
        (
            PAGE_STEP + "  next: {link: $pgae, select: a}",
            3,
            'step "next" reads "$pgae", which no step produces. Did you mean "$page"?',
        ),
        (PAGE_STEP + "  next: {link: page, select: a}", 3, 'Did you mean "$page"?'),
        (PAGE_STEP + "  next: {link: $page}", 3, 'step "next": link needs "select"'),
        (
            PAGE_STEP + "  next:\n    link: $page\n    selct: a",
            5,
            'link has no "selct". Did you mean "select"?',
        ),
        (PAGE_STEP + "  next:\n    link: $page\n    select: 'a[['", 5, 'step "next": '),
        (
            PAGE_STEP + "  next: {lnik: $page, select: a}",
            3,
            'there is no operator "lnik". Did you mean "link"?',
        ),
        (PAGE_STEP + "  next: link", 3, "write an operator and its arguments"),
        (
            PAGE_STEP + "  cheap: {select: $page, where: a < 1}",
            3,
            '"rows" must be a relation, but "$page" is a Page',
        ),
        (
            ROWS_STEPS + "  more: {retrieve: $rows}",
            4,
            '"request" must be a Request or text, but "$rows" is a relation',
        ),
        (
            ROWS_STEPS + "  more: {retrieve: $rows.url}",
            4,
            'a relation has no "url". Iterate over its rows first.',
        ),
        (
            ROWS_STEPS + "  more: {extract: $page, fields: {a: b}, extend: $rows}",
            4,
            "Iterate over its rows first.",
        ),
        (ROWS_STEPS + "  s: {select: $rows, where: 'url == $page'}", 4, "must be a whole value"),
        (ROWS_STEPS + "  s: {sort: $rows, by: url, limit: many}", 4, '"limit" must be a whole number'),
        (
            ROWS_STEPS + "  s: {select: $rows, where: cost < 5}",
            4,
            '"cost", which the rows of "$rows" lack. They have: url.',
        ),
        (
            ROWS_STEPS + "  s: {join: [], to: $rows, key: {url: link}}",
            4,
            '"link", which the rows of "$rows" lack',
        ),
        (ROWS_STEPS + "  row: {iterate: $rows}\n  s: {retrieve: $row.urls}", 5, 'Did you mean "url"?'),
        ("  a: {print: Hello, world}", 2, "put quotes around that value"),
        ("  a: {wait: 1, delay: soon}", 2, "Give a number and a unit"),
        ("  a: {retrieve: https://example.org, wrapper: 3}", 2, '"wrapper" must be'),
        (ROWS_STEPS + "  s: {print: $rows.false}", 4, "extract is never false"),
        (
            ROWS_STEPS + "  s: {print: $rows, concurrency: 0}",
            4,
            '"concurrency" must be a whole number above 0',
        ),
        (ROWS_STEPS + "  s: {print: $rows, after: rows}", 4, '"after" must be a step or a list of steps'),
        (
            "  a: {retrieve: https://example.org, wrapper: {recods: li}}",
            2,
            'unknown key "recods". Did you mean "records"?',
        ),
        ("  a: {retrieve: example.org/page}", 2, "start with http:// or https://"),
        ("  a: {retrieve: '${UNSET_IN_TESTS}'}", 2, "is not set"),
        (
            "  a: {print: $b}\n  b: {print: $a}",
            2,
            'waits for itself (a -> b -> a). A cycle must pass through the "again" of a loop.',
        ),
        (
            "  a: {iterate: [1]}\n  b: {iterate: [2]}\n  c: {print: [$a, $b]}",
            4,
            "Nothing pairs their tokens. Gather one with queue",
        ),
        ("  a: {iterate: [1]}\n  b: {print: 1}\n  c: {null: [$a, $b]}", 4, "Give it branches of one stream."),
        ("  a: {loop: 1, again: $b}\n  b: {iterate: $a}", 2, '"again" must come once for each turn'),
        ("  a: {loop: 1, again: $c}\n  b: {queue: $a}\n  c: {print: $a, after: $b}", 3, "put it in a fork"),
        ("  a: {loop: 1, again: 2}", 2, '"again" must name the step'),
        ("  a: {fork: 1, plan: p.yaml}", 2, "p.yaml contains itself"),
        ("  a: {fork: 1, plan: absent.yaml}", 2, "there is no file"),
        (
            "  a:\n    fork: 1\n    plan:\n      steps:\n        b: {print: $a}",
            6,
            '"$a", which no step produces',
        ),
        (
            "  a: {fork: 1, plan: {inputs: [x, y], steps: {b: {print: $y}}}}",
            2,
            'needs a value for its input "y"',
        ),
        ("  a: {print: 1}\noutputs: [b]", 3, 'output "b" reads "$b", which no step produces'),
        ("  a b: {print: 1}", 2, "cannot be a name"),
        ("  a: {print: 1}\ninputs: [a]", 2, "already a step or an input"),
        ("", 1, 'a plan needs "steps:"'),
    ],
)
def test_invalid_yaml_plan_error_gives_line_and_hint(write_file, steps, line, expected_message):
    error = get_load_error(path := write_file(f"steps:\n{steps}"))
    assert expected_message in error.problem
    assert (error.file, error.line) == (path, line)


def test_exponential_sub_plan_expansion_is_rejected(write_file):
    write_file("steps: {a: {print: 1}}", "plans/0.yaml")
    for depth in range(1, 12):
        path = write_file(
            json.dumps(
                {"steps": {f"s{index}": {"fork": 1, "plan": f"{depth - 1}.yaml"} for index in range(9)}}
            ),
            f"plans/{depth}.yaml",
        )
    assert "limit of 10,000" in get_load_error(path).problem


@pytest.mark.parametrize(
    ("source", "line", "expected_message"),
    [
        ("x = 1", None, 'must set "plan"'),
        ("x = (", 1, "not valid Python"),
        ("\nimport absent_module", 2, "ModuleNotFoundError"),
        ("from theseus.operators import Select\n\nSelect([], 'a <')", 3, ""),
        (
            "from theseus import Plan, operators\nplan = Plan()\n"
            "plan.step('a', operators.Print(plan.later('b')))",
            3,
            "no step produces",
        ),
    ],
)
def test_invalid_python_plan_error_gives_line(write_file, source, line, expected_message):
    path = write_file("", "plans/p.py")
    path.write_text(source, encoding="utf-8")
    error = get_load_error(path)
    assert (error.file, error.line, expected_message in error.problem) == (path, line, True)


USER_OPERATORS_SOURCE = """
    from collections.abc import AsyncIterator
    from theseus import Input, operator
    from _shared import SUFFIX

    @operator
    def shout(text: str, *, times: int = 1) -> str:
        return text.upper() + SUFFIX * times

    @operator
    class SplitWords:
        text: Input[str]
        skip: list[str]

        async def fire(self, text: str) -> AsyncIterator[str]:
            for word in text.split():
                if word not in self.skip:
                    yield word
"""
USER_OPERATORS_PLAN = (
    "steps:\n  word: {split_words: a b c, skip: [b]}\n  loud: {shout: $word, times: 2}\noutputs: loud"
)


def test_user_operators_are_isolated_per_workspace_and_reloaded(write_file):
    for workspace, suffix in (("one", "!"), ("two", "?"), ("one", "...")):
        write_file(USER_OPERATORS_SOURCE, f"{workspace}/operators/words.py")
        write_file(f"SUFFIX = {suffix!r}", f"{workspace}/operators/_shared.py")
        assert list(load_plan(write_file(USER_OPERATORS_PLAN, f"{workspace}/plans/p.yaml")).stream()) == [
            f"A{suffix * 2}",
            f"C{suffix * 2}",
        ]
    assert (
        '"times" must be a whole number'
        in get_load_error(write_file("steps: {a: {shout: x, times: y}}", "one/p.yaml")).problem
    )
    assert (
        '"text" must be text, but it is given 3'
        in get_load_error(write_file("steps: {a: {shout: 3}}", "one/p.yaml")).problem
    )


def test_function_operators_accept_and_return_builtin_types(write_file):
    write_file(
        """
        from theseus import operator
        @operator
        def is_big(n: int) -> bool:
            return n > 1
        @operator
        def numbers(rows: list[dict]) -> list[int]:
            return [row["n"] for row in rows]
        def undecorated(n): ...
        """,
        "operators/custom.py",
    )
    plan = write_file("""
        steps:
          rows:    {sort: [{n: 1}, {n: 3}, {n: 2}], by: n desc}
          numbers: {numbers: $rows}
          number:  {iterate: $numbers}
          big:     {is_big: $number}
          matches: {wait: $number, until: $big}
        outputs: matches
    """)
    assert list(load_plan(plan).run()["matches"]) == [3, 2]
    assert "put @operator above it" in get_load_error(write_file("steps: {a: {undecorated: 1}}")).problem


def test_python_plan_imports_user_operators(write_file):
    write_file(USER_OPERATORS_SOURCE, "operators/words.py")
    write_file("SUFFIX = '!'", "operators/_shared.py")
    source = "from operators.words import shout\nfrom theseus import Plan\nplan = Plan()\n"
    source += "plan.output('o', plan.step('s', shout('a')))"
    assert load_plan(write_file(source, "plans/p.py")).run()["o"] == "A!"


def test_user_operator_overrides_built_in_operator(write_file):
    write_file(
        "from theseus import operator\n@operator\ndef sort(text):\n    return sorted(text)",
        "operators/custom.py",
    )
    assert load_plan(write_file("steps: {a: {sort: ba}}\noutputs: a")).run()["a"] == ["a", "b"]


def test_broken_operator_file_fails_only_plans_that_use_user_operators(write_file):
    broken_path = write_file("import json\n1 / 0", "operators/broken.py")
    assert load_plan(write_file("steps: {a: {print: 1}}")).steps
    error = get_load_error(write_file("steps: {a: {custom: 1}}"))
    assert (error.file, error.line) == (broken_path, 2)


def test_operators_load_from_entry_points(write_file, tmp_path, monkeypatch):
    write_file("from theseus import operator\n@operator\ndef twice(n):\n    return 2 * n", "site/plug.py")
    write_file("Metadata-Version: 2.1\nName: plug\nVersion: 1", "site/plug-1.dist-info/METADATA")
    write_file(
        "[theseus.operators]\ndouble = plug:twice\nmodule = plug",
        "site/plug-1.dist-info/entry_points.txt",
    )
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setattr(plugins, "_load_entry_points", plugins._load_entry_points.__wrapped__)
    assert load_plan(write_file("steps: {a: {double: 1}, b: {twice: $a}}\noutputs: b")).run()["b"] == 4


def test_pickled_user_code_loads_without_source_directory(write_file, tmp_path):
    path, data_path = write_file("ANSWER = 42", "operators/a.py"), write_file("x", "operators/words.txt")
    code = UserCode.from_workspace(tmp_path)
    data_path.write_text("yy", encoding="utf-8")
    assert UserCode.from_workspace(tmp_path).digest != code.digest
    path.unlink()
    script = (
        "import pickle, sys; print(pickle.load(sys.stdin.buffer).find_objects(lambda value: value == 42))"
    )
    process = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps(code), capture_output=True, check=True
    )
    assert process.stdout.strip() == b"{'ANSWER': 42}"


def test_python_api_misuse_raises_input_error():
    plan = Plan()
    with pytest.raises(InputError, match="needs a call of an @operator"):
        plan.step("a", Iterate)
    plan.step("a", Iterate(plan.input("rows", list)))
    for inputs, expected_message in (
        ({}, 'needs a value for its input "rows"'),
        ({"row": []}, 'Did you mean "rows"'),
        ({"rows": 1}, "must be a list"),
    ):
        with pytest.raises(InputError, match=expected_message):
            plan.run(inputs)
    with pytest.raises(InputError, match="cannot change"):
        plan.step("b", Iterate([]))
    with pytest.raises(InputError, match='Add the attribute "page: Input'):

        @operator
        class MissingInput:
            def fire(self, page): ...


EDGE_CASE_VALUES = [
    None,
    True,
    0,
    -1,
    1.5,
    10**30,
    "",
    " ",
    "$",
    "$.",
    "${",
    "\0",
    "é" * 300,
    "a.yaml",
    "../..",
    [],
    {},
    [[]],
    [None],
    {"": None},
]


def mutate_plan(data, rng):
    """Change one value, key or reference of the parsed plan `data` in place, and return `data`."""
    locations, stack = [], [data]
    while stack:
        container = stack.pop()
        for key in list(container) if isinstance(container, dict) else range(len(container)):
            locations.append((container, key))
            if isinstance(container[key], dict | list):
                stack.append(container[key])
    if not locations:
        return data
    (container, key), (source, source_key) = rng.choices(locations, k=2)
    names = (
        [str(name) for _, name in locations]
        + [to_snake_case(name) for name in BUILT_IN]
        + ["after", "time_limit", "plan", "size"]
    )
    reference = f"${rng.choice(names)}{rng.choice(['', '', '.false', '.error', '.url', '.0', '._x'])}"
    value = deepcopy(
        rng.choice(
            [rng.choice(EDGE_CASE_VALUES), source[source_key], reference, [reference], {"a": reference}]
        )
    )
    mutation = rng.choice(["set", "set", "drop", "rename", "add"])
    if mutation == "set" or isinstance(container, list):
        container[key] = value
    elif mutation == "add":
        container[rng.choice(names)] = value
    else:
        old_value = container.pop(key)
        if mutation == "rename":
            container[rng.choice(names)] = old_value
    return data


CONTROL_FLOW_PLAN = """
inputs: {rows: [1], n: 2}
steps:
  row:   {iterate: $rows}
  last:  {latest: $row}
  batch: {queue: $row, size: $n}
  test:  {compare: $row, where: value > 1}
  any:   {null: [$test, $test.false]}
  late:  {wait: $any, until: $last, delay: 1s}
  url:   {get: "https://example.org/{n}", values: {n: $late}}
  sub:
    fork: $batch
    plan: {inputs: [a, b], steps: {u: {union: [$a, $b]}, s: {sort: $u, by: x}}, outputs: s}
    inputs: {b: []}
  sum:   {aggregate: $sub, by: x, compute: {t: sum(y)}}
  few:   {project: $sum, fields: {u: t}}
  act:   {action: $few, url: "https://example.org/{u}", headers: {a: b}}
outputs: {few: $few}
"""


def fuzz_plan_loader(path, seeds):
    """Write one mutated plan per seed to `path` and load it. Return how many plans were valid."""
    seed_plans = [YamlFile.read(plan_path).data for plan_path in sorted((ROOT / "plans").glob("*.yaml"))]
    seed_plans += [YamlFile(CONTROL_FLOW_PLAN, "").data] * 2
    loaded_count = 0
    for seed in seeds:
        rng = random.Random(seed)
        data = deepcopy(rng.choice(seed_plans))
        for _ in range(rng.choice([1, 1, 2, 4])):
            data = mutate_plan(data, rng)
        path.write_text(json.dumps(data, indent=1), encoding="utf-8")
        try:
            plan = load_plan(path)
        except InputError as error:
            assert error.file == path and error.line, (seed, error)
            assert "Error: " not in error.problem, (seed, error)
        else:
            assert as_text(plan) and as_mermaid(plan) and as_svg(plan)
            loaded_count += 1
    return loaded_count


def test_fuzzed_plan_loads_or_raises_error_with_location(write_file):
    assert fuzz_plan_loader(write_file(""), range(400)) > 10


def test_operators_support_type_aliases_and_lazy_imports(write_file):
    write_file("FACTOR = 3", "operators/_factors.py")
    source = """
        lazy from _factors import FACTOR
        from theseus import Input, operator

        type Number = int | float
        type NumberInput = Input[Number]

        @operator
        class Triple:
            value: NumberInput

            def fire(self, value: Number) -> Number:
                return value * FACTOR
    """
    write_file(source, "operators/custom.py")
    plan = load_plan(write_file("inputs: [n]\nsteps: {more: {triple: $n}}\noutputs: [more]"))
    assert plan.run({"n": 2})["more"] == 6
    with pytest.raises(RunError, match="number"):
        plan.run({"n": "two"})
