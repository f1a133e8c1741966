"""A seeded slice of the mutation benchmark, in which Chromium decides what a reader would notice."""

import pytest

from tests.support.dependencies import require_extra, skip_missing_dependency

require_extra("playwright", "browser")

from benchmarks.mutations.evaluation import evaluate_page, list_pages  # noqa: E402
from benchmarks.mutations.oracle import open_offline_tab  # noqa: E402
from theseus.errors import InputError  # noqa: E402
from theseus.fetch import Browser  # noqa: E402
from theseus.fetch.browser import find_chromium  # noqa: E402


@pytest.fixture
def tab():
    try:
        chromium = find_chromium(Browser())
    except InputError:
        skip_missing_dependency("Chromium is not installed")
    with open_offline_tab(chromium) as offline_tab:
        yield offline_tab


def test_exactly_the_noticeable_edits_are_reported(tab):
    paths = list_pages(("wcxb-dev", "listing-scotland-covid"), seed=2, max_bytes=40_000)[:4]
    outcomes = [outcome for seed, path in enumerate(paths) for outcome in evaluate_page(tab, path, seed, 30)]
    assert [outcome for outcome in outcomes if outcome.is_reported != outcome.is_noticeable] == []
    assert len(outcomes) >= 80 and len({outcome.kind for outcome in outcomes}) >= 14
