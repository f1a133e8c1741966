"""The summary that `theseus run` prints."""

import json

from tests.support.cli import run_cli


def test_plan_that_notifies_does_not_print_nothing_to_report(tmp_path, site):
    site.set_response("*")
    steps = {"held": {"wait": [{"id": 1}], "delay": 0.01}, "tell": {"notify": "$held"}}
    (tmp_path / "plans").mkdir()
    (tmp_path / "plans" / "tell.yaml").write_text(json.dumps({"steps": steps}))
    (tmp_path / "agent.yaml").write_text(json.dumps({"plan": "plans/tell.yaml", "notify": site.url("/hook")}))
    result = run_cli("run", cwd=tmp_path)
    assert "1 message" in result.out and "Delivered 1 alert" in result.out, result.err
    assert "nothing to report" not in result.out
