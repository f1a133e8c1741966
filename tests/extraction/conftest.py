import pytest

from tests.extraction.oracle import get_row_texts, write_pages
from theseus.extraction import extract, parse_program


@pytest.fixture
def run(tmp_path):
    """Run xlog `source` over `pages` (one text, or texts by name), reusing this test's earlier runs."""

    def run_program(source, pages, *extractors, **options):
        directory = write_pages(tmp_path / "pages", pages if isinstance(pages, dict) else {"page.txt": pages})
        return extract(
            parse_program(source, extractors, root=tmp_path), directory, **{"workers": 1} | options
        )

    return run_program


@pytest.fixture
def values(run):
    """Like `run`, but return each row as a tuple with spans as text, or as its value if it has one column."""

    def extract_values(*arguments, **options):
        rows = map(get_row_texts, run(*arguments, **options))
        return [row[0] if len(row) == 1 else row for row in rows]

    return extract_values
