"""Optional test dependencies. A missing one skips the test, or fails it if THESEUS_TEST_ALL is set."""

import importlib.util
import os
import tarfile
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
ARCHIVE_DIRECTORY = Path(os.environ.get("THESEUS_CORPORA", ROOT.parent / "shared" / "corpora"))
CORPUS_DIRECTORY = Path(tempfile.gettempdir()) / "theseus-corpora"


def skip_missing_dependency(reason):
    if os.environ.get("THESEUS_TEST_ALL"):
        pytest.fail(reason)
    pytest.skip(reason, allow_module_level=True)


def require_extra(module, extra):
    if importlib.util.find_spec(module) is None:
        skip_missing_dependency(f'the "{extra}" extra is not installed')


def get_corpus_directory(name):
    """Return the directory of the corpus `name`, unpacked once per machine. Callers must not modify it."""
    archive = ARCHIVE_DIRECTORY / f"{name}.tar.xz"
    if not archive.exists():
        skip_missing_dependency(
            f"{archive.name} is missing; set THESEUS_CORPORA to the directory that contains it"
        )
    if not (CORPUS_DIRECTORY / name).exists():
        CORPUS_DIRECTORY.mkdir(exist_ok=True)
        with (
            tempfile.TemporaryDirectory(dir=CORPUS_DIRECTORY) as temporary_directory,
            tarfile.open(archive) as tar,
        ):
            tar.extractall(temporary_directory, filter="data")
            # A parallel worker may have finished first.
            if not (CORPUS_DIRECTORY / name).exists():
                Path(temporary_directory, name).rename(CORPUS_DIRECTORY / name)
    return CORPUS_DIRECTORY / name
