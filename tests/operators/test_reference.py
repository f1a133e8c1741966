"""The operator reference is generated from the operator declarations."""

from tests.support.cli import run_cli
from tests.support.dependencies import ROOT
from theseus.operators import BUILT_IN
from theseus.operators.reference import GROUPS, render_reference


def test_manual_matches_generated_reference():
    page = (ROOT / "docs" / "operators.md").read_text(encoding="utf-8")
    assert page == render_reference(), "run: theseus operators > docs/operators.md"
    assert sorted(name for group in GROUPS.values() for name in group) == sorted(BUILT_IN)


def test_reference_includes_user_operators(tmp_path):
    (tmp_path / "operators").mkdir()
    source = "from theseus import operator\n@operator\n"
    source += 'def shout(text: str, *, times: int = 2) -> str:\n    "Be loud."'
    (tmp_path / "operators" / "custom.py").write_text(source, encoding="utf-8")
    description = run_cli("operators", "shout", cwd=tmp_path).out
    assert all(
        fragment in description
        for fragment in (
            "Be loud.",
            "| **`text`** | text |  |",
            "| `times` | integer | `2` |",
            "Gives: text.",
        )
    )
    assert description in run_cli("operators", cwd=tmp_path).out
    assert 'Did you mean "shout"' in run_cli("operators", "shot", cwd=tmp_path).err
