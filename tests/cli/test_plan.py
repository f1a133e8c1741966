"""`theseus plan`."""

import json
import re
from xml.etree import ElementTree

import pytest

from tests.support.agent_harness import render_listing
from tests.support.cli import run_cli
from tests.support.dependencies import ROOT

FIGURE_2 = ROOT / "plans" / "new_houses.yaml"
NUMBERS_PLAN = """
inputs: [rows, top: 2]
steps:
  row: {iterate: $rows}
  end:
    fork: $row
    plan:
      inputs: [n, top]
      steps: {small: {compare: $n, where: value < top, given: {top: $top}}}
      outputs: small
    inputs: {top: $top}
outputs: [end]
"""


@pytest.fixture
def numbers_plan(tmp_path):
    (tmp_path / "numbers.yaml").write_text(NUMBERS_PLAN, encoding="utf-8")
    return tmp_path / "numbers.yaml"


def get_svg_text(markup):
    root = ElementTree.fromstring(markup)
    assert not any("style" in element.attrib or "id" in element.attrib for element in root.iter())
    return " ".join(root.itertext())


def test_each_format_distinguishes_persistent_from_queued_enablements(tmp_path):
    assert re.search(r"\| new +set_difference +\$cheap, \[\$stored\]", run_cli("plan", FIGURE_2).out)
    mermaid = run_cli("plan", FIGURE_2, "--format", "mermaid").out
    assert (mermaid.count("-.->"), mermaid.count("-->|again|")) == (2, 1)
    assert run_cli("plan", FIGURE_2, "-o", tmp_path / "plan.svg").status == 0
    markup = (tmp_path / "plan.svg").read_text(encoding="utf-8")
    assert "set_difference" in get_svg_text(markup)
    assert markup.count("stroke-dasharray") == 2 + 1, "two edges and the legend"


def test_agent_is_drawn_with_the_metrics_of_its_last_run(watch, site):
    site.set_response("/2", render_listing([2]))
    watch.write_agent_config(next="a.next")
    assert "firings" not in run_cli("plan", watch.path).out
    assert "a timeline needs a run" in run_cli("plan", watch.path, "--timeline").err
    watch.run_check(render_listing([1], next="/2"))
    assert re.search(
        r"\| page +retrieve +\$request +2 ", run_cli("plan", "shop", cwd=watch.workspace.root).out
    )
    assert "2×" in get_svg_text(run_cli("plan", watch.path, "-f", "svg").out)
    assert re.search(r"page +\|.{60}\| 2×", run_cli("plan", watch.path, "--timeline").out)
    assert "page: true after" in get_svg_text(run_cli("plan", watch.path, "--timeline", "-f", "svg").out)


def test_plan_file_shows_the_metrics_of_the_agent_that_ran_it(watch, numbers_plan):
    watch.path.write_text(
        json.dumps({"plan": "../numbers.yaml", "inputs": {"rows": [1, 2, 3]}}), encoding="utf-8"
    )
    watch.run_check()
    assert re.search(r"\| end/small +compare +\$n, \$top +3 +2 ", run_cli("plan", numbers_plan).out)


def test_plan_file_runs_standalone(numbers_plan):
    assert run_cli("plan", numbers_plan, "--json", "-i", "rows=[0, 1, 5]").json == [0, 1]
    result = run_cli(
        "plan", numbers_plan, "--run", "--serial", "-i", "rows=[0, 1, 5]", "-i", "top=9", "-f", "mermaid"
    )
    assert re.search(r'subgraph n\d+ \["end · fork · 3×', result.out)
    assert not (numbers_plan.parent / ".theseus").exists()


def test_failed_run_is_drawn_and_its_error_redacts_secrets(tmp_path, site, monkeypatch):
    path = tmp_path / "secret.yaml"
    path.write_text(
        f'steps:\n  page: {{retrieve: "{site.url("/gone")}?key=${{PLAN_KEY}}"}}\noutputs: page',
        encoding="utf-8",
    )
    assert run_cli("plan", path).status == 0, "drawing needs no secrets"
    monkeypatch.setenv("PLAN_KEY", "hunter2hunter2")
    for option in ("--json", "--run"):
        result = run_cli("plan", path, option)
        assert (result.status, 'step "page" failed' in result.err) == (1, True)
        assert "hunter2" not in result.out + result.err
    assert re.search(r"page +retrieve +1 +1 ", result.out)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["absent.yaml"], "there is no agent"),
        (["plans/absent.yaml"], "there is no file"),
        (["."], "is a directory"),
        (["numbers.yaml", "--run"], 'needs a value for its input "rows"'),
        (["numbers.yaml", "--run", "-i", "rows"], "rows=VALUE"),
        (["numbers.yaml", "-i", "rows=[]"], "Add --run"),
        (["numbers.yaml", "-o", "absent/plan.svg"], "cannot write"),
    ],
)
def test_bad_usage_exits_with_status_2(numbers_plan, arguments, expected_message):
    result = run_cli("plan", *arguments, cwd=numbers_plan.parent)
    assert (result.status, expected_message in result.err) == (2, True), result.err
