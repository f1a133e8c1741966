"""Reuse state and fingerprints from the previous release stay valid.

The files in `released_state/` and the expected digests were produced by commit 0b335a3.
"""

from pathlib import Path
from shutil import copytree

import msgspec
import pytest

from tests.extraction.oracle import write_pages
from theseus.extraction import extract, parse_program
from theseus.extraction.incremental_page import IncrementalPage, combine_page_rows
from theseus.extraction.spans import TextDocument

STATE_DIRECTORY = Path(__file__).with_name("released_state")
PAGE_TEXT = "".join(f"item {number} costs ${number}\n" for number in range(40))


@pytest.fixture
def program(tmp_path):
    source = r'r(d, p) :- docs(d), lines(d, l), pattern(l, "\$\d{1,3}", p).'
    return parse_program(source, path=tmp_path / "prices.xlog", root=tmp_path)


@pytest.mark.parametrize(
    ("body", "fingerprint", "unit_keys"),
    [
        (
            r'sections(d, _, _, b), pattern(b, "\d{1,3}", x), length(x) > 1',
            "9b87ec58f7c2d321276cf7a814a79c49",
            ["35e14d27c0bb2858", "5ba9f7575906fc91"],
        ),
        (
            'sentences(d, s), dictionary(s, "terms.txt", x), not has_text(x, "j")',
            "3d3ae4266e1cec8b2bf24a84096efbed",
            ["4b2b252f0d3e8cc0", "b70a203f6e1e33cb"],
        ),
        (
            """find(d, 'from #Find:a[1,2] subject #Find[1] @"a b" <-5,2>', _, x)""",
            "5b70b2f87819f8eaeb0ea1866e343d37",
            ["68c394167ba6457c"],
        ),
        (
            'llm(d, "item", x, endpoint="http://localhost/v1", model="m")',
            "8a4df6498273c71c7c12e750b9ea2e4f",
            ["7f13b77e6f8c6019"],
        ),
    ],
)
def test_builtin_fingerprints_are_unchanged(tmp_path, body, fingerprint, unit_keys):
    write_pages(tmp_path, {"terms.txt": "tea\njam"})
    program = parse_program(f"r(x) :- docs(d), {body}.", path=tmp_path / "p.xlog", root=tmp_path)
    assert (program.fingerprint, [unit.key for unit in program.units]) == (fingerprint, unit_keys)


def test_released_capture_file_is_reused(program, tmp_path):
    copytree(STATE_DIRECTORY, tmp_path / ".theseus" / "extraction")
    directory = write_pages(tmp_path / "pages", {"a": PAGE_TEXT, "b": f"new $99\n{PAGE_TEXT}"})
    result = extract(program, directory, workers=1, assign=["UD", "UD"])
    assert list(result) == list(extract(program, directory, reuse="none"))
    assert (result.report.identical, result.report.units[1].read) == (1, len("new $99"))


def test_released_page_state_loses_no_field(program):
    stored_state = (STATE_DIRECTORY / "page_state.msgpack").read_bytes()
    page = IncrementalPage(program, TextDocument("a", PAGE_TEXT), stored_state)
    assert page.is_up_to_date and len(combine_page_rows(program, [page.get_encoded_rows()])) == 40
    assert msgspec.msgpack.decode(page.serialize_state()) == msgspec.msgpack.decode(stored_state)
