"""Every Python name that the manual of commit 0b335a3 shows. Never change or remove a name here."""

import inspect
import os
import pkgutil
import subprocess
import sys
from annotationlib import Format
from contextlib import asynccontextmanager

import pytest

import theseus.operators
from theseus import (
    AsyncWorkspace,
    Gap,
    Input,
    InputError,
    Otherwise,
    Outcome,
    Plan,
    Record,
    Resource,
    RunError,
    TheseusError,
    Workspace,
    extractor,
    import_agents,
    load_plan,
    operator,
)
from theseus.conditions import Condition
from theseus.demo import DemoSite
from theseus.documents import Document, Field, Wrapper
from theseus.extraction import MATCHERS, Matcher, extract, parse_program, predicate
from theseus.fetch import Access, Fetcher, Request, origins_of
from theseus.index import Query
from theseus.operators import Iterate, Loop, Select
from theseus.store import backup, verify

MODULE_NAMES = {
    "theseus": "AsyncWorkspace Event Gap Input InputError Otherwise Outcome Plan Record Relation Resource "
    "RunError TheseusError Workspace extractor import_agents load_plan operator predicate",
    "theseus.conditions": "Condition ConditionError",
    "theseus.dataflow.drawing": "as_mermaid as_svg as_text timeline_svg timeline_text",
    "theseus.demo": "DemoSite",
    "theseus.documents": "Document Field Wrapper",
    "theseus.extraction": "MATCHERS Matcher extract load_program parse_program predicate",
    "theseus.fetch": "Access Fetcher Request origins_of",
    "theseus.index": "Index Query",
    "theseus.operators": "rewrite",
    "theseus.store": "backup verify",
}

KEYWORD_PARAMETERS = {
    "theseus:Workspace": "db",
    "theseus:AsyncWorkspace": "db",
    "theseus:Workspace.records": "agent everything",
    "theseus:Workspace.events": "agent key kinds since after limit everything",
    "theseus:Workspace.versions": "agent",
    "theseus:Workspace.diff": "agent old new",
    "theseus:Workspace.preview": "agent",
    "theseus:Workspace.find": "query",
    "theseus:Plan.run": "inputs",
    "theseus:Plan.run_async": "inputs",
    "theseus:Plan.stream": "inputs",
    "theseus:Plan.stream_async": "inputs",
    "theseus:load_plan": "path",
    "theseus:import_agents": "workspace",
    "theseus:extractor": "scope context per outputs batch version",
    "theseus.documents:Field": "select type pattern all watch decimal order",
    "theseus.documents:Wrapper": "records fields select ignore next filters encoding format",
    "theseus.extraction:extract": "reuse workers assign matchers",
    "theseus.extraction:load_program": "path extractors",
    "theseus.extraction:parse_program": "text extractors",
    "theseus.fetch:Access": "origins timeout",
    "theseus.operators:rewrite": "plan",
}

# By YAML key: the class name, and the parameters in positional order.
OPERATORS = {
    "select": ("Select", "rows where given"),
    "project": ("Project", "rows fields"),
    "join": ("Join", "rows to key keep_unmatched prefix"),
    "set_difference": ("SetDifference", "rows minus key"),
    "union": ("Union", "relations key"),
    "concat": ("Concat", "relations"),
    "aggregate": ("Aggregate", "rows by compute"),
    "sort": ("Sort", "rows by limit"),
    "iterate": ("Iterate", "rows"),
    "loop": ("Loop", "start again limit"),
    "compare": ("Compare", "token where given"),
    "queue": ("Queue", "stream size"),
    "fork": ("Fork", "token plan inputs provides"),
    "null": ("Null", "branches"),
    "wait": ("Wait", "token until delay"),
    "latest": ("Latest", "stream"),
    "retrieve": ("Retrieve", "request wrapper"),
    "get": ("Get", "url values"),
    "post": ("Post", "url form json method"),
    "link": ("Link", "page select"),
    "extract": ("Extract", "page records fields select ignore filters encoding format extend"),
    "sitemap": ("Sitemap", "url include exclude limit"),
    "crawl": ("Crawl", "start wrapper include exclude depth limit"),
    "xlog": ("Xlog", "page program"),
    "find": ("Find", "query text agent within limit"),
    "db_retrieve": ("DbRetrieve", "table match url file"),
    "db_store": ("DbStore", "rows table key url file"),
    "db_insert": ("DbInsert", "rows table key url file"),
    "db_delete": ("DbDelete", "rows table key url file"),
    "db_export": ("DbExport", "rows table key url file"),
    "changes": (
        "Changes",
        "records key where alert_on alert_if allow_empty confirm unwatched window per_page details",
    ),
    "notify": ("Notify", "rows to title"),
    "action": ("Action", "rows url method headers json form timeout"),
    "print": ("Print", "token label"),
}

WORKSPACE_METHODS = "run check preview records events versions diff status find index"
EVENT_KEYS = "id agent event key url record previous at"
XLOG_CONDITIONS = [
    "near(a, b, 9)",
    "distance(a, b) = 1",
    "before(a, b)",
    "imm_before(a, b)",
    "contains(a, a)",
    "overlaps(a, a)",
    "same(a, a)",
    'c = cover(a, b), contains(c, "Ada 42")',
    'has_text(a, "Ada")',
    'matches(a, "^A")',
    'approx_match(a, "ada")',
    "similarity(a, a) = 1",
    'text(a) = "Ada"',
    'lower(a) = "ada"',
    "length(a) = 3",
    "number(b) = 42",
    "lines(d, c), contains(c, a)",
    "sentences(d, c), contains(c, a)",
    "paragraphs(d, c), contains(c, a)",
    "sections(d, c, title, body), contains(body, a)",
    'dictionary(d, "terms.txt", c, ignore_case=true)',
    'find(d, "Ada #Find[1]", c, value)',
]
TRUE_CONDITIONS = [
    'lower("A") == "a" and upper("a") == "A" and trim(" a") == "a"',
    'len("ab") == 2 and length("ab") == 2 and words("a b") == 2',
    'added("a", "a") == ""',
    "abs(-1) == 1 and round(1.25, 1) == 1.3 and min(1, 2) == 1 and max(1, 2) == 2",
    'coalesce(null, 1) == 1 and number("1") == 1 and text(1) == "1"',
]


def get_parameter_names(function):
    return list(inspect.signature(function, annotation_format=Format.STRING).parameters)


def assert_attributes(instance, names):
    assert [name for name in names.split() if not hasattr(instance, name)] == []


@pytest.fixture
def demo_workspace(tmp_path):
    """A workspace that has checked the demo site once, after which the site has changed."""
    with DemoSite() as site, Workspace(tmp_path) as workspace:
        site.write_agents(tmp_path)
        workspace.run()
        site.change()
        yield workspace


@pytest.mark.parametrize("module_name", MODULE_NAMES)
def test_module_names(module_name):
    assert_attributes(pkgutil.resolve_name(module_name), MODULE_NAMES[module_name])


@pytest.mark.parametrize("qualified_name", KEYWORD_PARAMETERS)
def test_keyword_parameters(qualified_name):
    parameters = get_parameter_names(pkgutil.resolve_name(qualified_name))
    assert set(KEYWORD_PARAMETERS[qualified_name].split()) <= set(parameters)


@pytest.mark.parametrize("key", OPERATORS)
def test_operator_parameters(key, tmp_path):
    class_name, expected_parameters = OPERATORS[key][0], OPERATORS[key][1].split()
    parameters = get_parameter_names(getattr(theseus.operators, class_name))
    assert parameters[: len(expected_parameters)] == expected_parameters

    # An unknown parameter is reported only after the YAML key has resolved to an operator.
    path = tmp_path / "plan.yaml"
    path.write_text(f"steps:\n  only: {{'{key}': 1, nonexistent: 1}}\n", encoding="utf-8")
    with pytest.raises(InputError, match=f'{key} .*"nonexistent"'):
        load_plan(path)


def test_workspace_results(demo_workspace):
    assert_attributes(demo_workspace, f"{WORKSPACE_METHODS} store search")

    report = demo_workspace.check("houses", "terms")

    assert_attributes(report, "events outcomes errors delivery")
    assert_attributes(report.outcomes[0], "run failures")
    assert len(demo_workspace.preview("houses").found) == 5
    assert_attributes(demo_workspace.status("houses")[0], "state problem last_run undelivered")
    [event] = demo_workspace.events("houses", kinds=["changed"])
    assert isinstance(event, dict)
    assert set(EVENT_KEYS.split()) <= event.keys()
    assert_attributes(event, EVENT_KEYS)
    old, new = demo_workspace.versions("terms")
    assert demo_workspace.diff("terms", old.id, new.id)


async def test_async_workspace_methods(tmp_path):
    async with AsyncWorkspace(tmp_path) as workspace:
        assert all(
            inspect.iscoroutinefunction(getattr(workspace, name)) for name in WORKSPACE_METHODS.split()
        )


def test_search_results(demo_workspace):
    matches = demo_workspace.find(
        "within #Find[1] days", agent="terms", since=0, until=1e11, limit=1, context=0
    )

    assert matches.total == 1
    assert_attributes(
        matches[0], "document values spans source start end first_seen last_seen gone_by current text excerpt"
    )
    assert "#Find" in demo_workspace.search.propose(["30 days"])[0].query.text
    assert [list(hit.spans) for hit in Query("a #Find[1]").scan("a b")] == [[(2, 3)]]


def test_store_functions(demo_workspace, tmp_path):
    backup(demo_workspace.store, tmp_path / "backup.db")

    assert verify(demo_workspace.store) == []
    assert (tmp_path / "backup.db").exists()


def test_error_attributes(tmp_path):
    (tmp_path / "broken.yaml").write_text("url: http://127.0.0.1/\nnonexistent: 1\n", encoding="utf-8")

    with Workspace(tmp_path) as workspace, pytest.raises(InputError) as raised:
        workspace.run("broken")

    assert (raised.value.file.name, raised.value.line) == ("broken.yaml", 2)
    assert "nonexistent" in raised.value.problem
    assert issubclass(InputError, TheseusError)
    assert issubclass(RunError, TheseusError)


def test_plan_api():
    class Client:
        factor = 2

        @classmethod
        @asynccontextmanager
        async def for_run(cls):
            yield cls()

    @operator(inline=True, effects=False)
    class Scale:
        row: Input[Record]

        def fire(self, row: Record, client: Resource[Client]) -> Record | Otherwise[Record]:
            return {"n": row["n"] * client.factor} if row["n"] else Otherwise(row)

    @operator(concurrency=4, time_limit=30)
    def increment(number: int):
        return number + 1 if number < 2 else Outcome.FALSE

    plan = Plan("example")
    rows = plan.step("rows", Select(plan.input("table"), where=plan.input("where").setting))
    scaled = plan.step("scaled", Scale(plan.step("row", Iterate(rows))), concurrency=1)
    number = plan.step("number", Loop(0, again=plan.later("successor")), after=rows)
    plan.step("successor", increment(number), time_limit=9)
    for name, port in {
        "true": scaled["n"],
        "false": scaled.false,
        "error": scaled.error,
        "loop": number,
    }.items():
        plan.output(name, port)
    inputs = {"table": [{"n": 0}, {"n": 1}, {"n": 5}], "where": "n < 5"}

    for result in plan.run(inputs), plan.run(inputs, resources={Client: Client()}, serial=True):
        assert [list(result[name]) for name in ("true", "false", "error", "loop")] == [
            [2],
            [{"n": 0}],
            [],
            [0, 1, 2],
        ]
        assert_attributes(result, "complete gaps figures")
        assert_attributes(result["true"], "complete gaps")


def test_stream_reports_gaps_and_errors():
    @operator
    def generate_numbers(count: int):
        yield from range(count)
        yield Gap("the rest is missing")

    @operator
    def invert(number: int) -> float:
        return 1 / number

    plan, gaps = Plan(), []
    inverse = plan.step("inverse", invert(plan.step("number", generate_numbers(2))))
    plan.output("inverses", inverse)
    for key in ("step", "item", "cause"):
        plan.output(key, inverse.error[key])

    assert list(plan.stream(output="inverses", on_gap=gaps.append)) == [1.0]
    assert gaps
    result = plan.run()
    assert result["step"][0] == "inverse"
    assert result["item"][0] is not None
    assert "ZeroDivisionError" in result["cause"][0]


def test_plan_file_keys(tmp_path):
    path = tmp_path / "plan.yaml"
    path.write_text(
        "inputs: [rows, limit: 1]\n"
        "steps:\n"
        "  first: {sort: $rows, by: n}\n"
        "  second: {select: $rows, where: n > limit, given: {limit: $limit},"
        " after: $first, concurrency: 1}\n"
        "  third: {wait: $second, time_limit: 9}\n"
        "outputs: [second]\n",
        encoding="utf-8",
    )
    assert list(load_plan(path).run({"rows": [{"n": 1}, {"n": 2}]})["second"]) == [{"n": 2}]


def test_operator_entry_point_group(tmp_path, monkeypatch):
    distribution = tmp_path / "example_plugin-1.0.dist-info"
    distribution.mkdir()
    (distribution / "METADATA").write_text("Name: example-plugin\nVersion: 1.0\n", encoding="utf-8")
    (distribution / "entry_points.txt").write_text(
        "[theseus.operators]\nall = example_plugin\n", encoding="utf-8"
    )
    source = (
        "from theseus import operator\n@operator\ndef shout(text: str) -> str:\n    return text.upper()\n"
    )
    (tmp_path / "example_plugin.py").write_text(source, encoding="utf-8")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)

    # Entry points are cached per process.
    subprocess.run([sys.executable, "-m", "theseus", "operators", "shout"], check=True, capture_output=True)


async def test_fetch_api():
    with DemoSite() as site:
        url = site.url("/terms")
        async with Fetcher() as fetcher:
            session = fetcher.visit(Access(origins=origins_of([url]), timeout=10))
            page = await session.fetch(Request(url))
            second_page = await session.fetch(Request(url), page.validators)
            await session.close()

    assert b"Terms" in page.body
    assert second_page.not_modified is False


def test_document_api():
    document = Document(b"<li>On request", "text/html", "https://shop.example/")

    result = Wrapper(records="li", fields={"price": Field(type="price")}).read(document)

    assert result.records == [{"price": None, "price_raw": "On request"}]
    assert len(result.notes) == 1


@pytest.mark.parametrize("text", TRUE_CONDITIONS)
def test_condition_functions(text):
    assert Condition(text)({}) is True


def test_extraction_api(tmp_path):
    @extractor(scope=3, context=1, outputs=("name",), version=2)
    def names(text):
        if (start := text.find("Ada")) >= 0:
            yield start, start + 3

    @predicate
    def is_first(span):
        return (span.text, span.start, span.end) == ("Ada", 0, 3)

    (tmp_path / "page.txt").write_text("Ada 42", encoding="utf-8")
    program = parse_program("person(d, n) :- docs(d), names(d, n), is_first(n).", [names, is_first])
    matchers = [*MATCHERS, Matcher("custom", lambda old, new: [])]

    result = extract(program, tmp_path, reuse="none", workers=1, matchers=matchers)

    assert list(result) == [{"d": "page.txt", "n": {"text": "Ada", "start": 0, "end": 3}}]
    assert_attributes(result.report.units[0], "locality reused")


@pytest.mark.parametrize("condition", XLOG_CONDITIONS)
def test_xlog_built_ins(condition, tmp_path):
    (tmp_path / "pages").mkdir()
    (tmp_path / "pages" / "page.txt").write_text("# People\n\nAda 42\n", encoding="utf-8")
    (tmp_path / "terms.txt").write_text("ada\n", encoding="utf-8")
    program = tmp_path / "program.xlog"
    rule = f'result(a) :- docs(d), pattern(d, "Ada", a), pattern(d, "42", b), {condition}.'
    program.write_text(rule, encoding="utf-8")

    assert [row["a"]["text"] for row in extract(program, tmp_path / "pages", reuse="none")] == ["Ada"]


def test_import_results(tmp_path):
    (tmp_path / "urls.yaml").write_text(
        "name: News\nurl: https://example.org/\nmax_tries: 3\n", encoding="utf-8"
    )

    [job] = import_agents(tmp_path / "urls.yaml", workspace=tmp_path).jobs

    assert (job.agent, job.status, job.path.name) == ("news", "created", "news.yaml")
    assert [note.setting for note in job.notes] == ["max_tries"]
