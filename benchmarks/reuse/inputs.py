"""The programs and the snapshots that the parts run on."""

import shutil
import tempfile
from pathlib import Path

from benchmarks.harness import THESEUS_EXECUTABLE, run_process
from tests.support.dependencies import ROOT, get_corpus_directory

CHEAP_PROGRAMS = {
    "pattern": r'r(d, x) :- docs(d), pattern(d, "\$[\d,.]{1,20} [mb]illion", x).',
    "dictionary": 'r(d, x) :- docs(d), dictionary(d, "../operators/terms/countries.txt", x).',
    "lines": r'r(d, x) :- docs(d), lines(d, l), pattern(l, "\$[\d,.]{1,20}", x).',
    "years": "r(d, y) :- docs(d), years(d, y).",
}
TYPICAL_STEP = slice(4, 6)
"""The two Factbook snapshots whose share of changed bytes (5.9%) is closest to the mean (5.0%)."""


def create_workspace(work_directory):
    """Copy the gallery to a new workspace, so that benchmarks share no reuse state."""
    root = Path(tempfile.mkdtemp(dir=work_directory))
    for directory in ("operators", "plans"):
        shutil.copytree(ROOT / directory, root / directory)
    for name, rule in CHEAP_PROGRAMS.items():
        (root / "plans" / f"{name}.xlog").write_text(rule, encoding="utf-8")
    return root


def list_snapshots(name="fast-factbook"):
    return sorted(get_corpus_directory(name).glob("[0-9]*"))


def sample_snapshots(work_directory, step):
    """Copy one page in `step` from each Factbook snapshot, and return the new directories."""
    directories = list_snapshots()
    names = sorted(file.relative_to(directories[0]) for file in directories[0].rglob("*.json"))[
        step // 2 :: step
    ]
    for directory in directories:
        (work_directory / directory.name).mkdir()
        for name in names:
            shutil.copy(directory / name, work_directory / directory.name / "-".join(name.parts))
    return [work_directory / directory.name for directory in directories]


def run_command(root, program, directory, mode="auto"):
    command = ["extract", f"plans/{program}.xlog", directory, "--json", "--reuse", mode]
    return run_process(THESEUS_EXECUTABLE, *command, cwd=root)


def restore_reuse_state(root, backup_directory):
    """Replace the reuse state of the workspace `root` with a copy of `backup_directory`."""
    shutil.rmtree(root / ".theseus")
    shutil.copytree(backup_directory, root / ".theseus")
