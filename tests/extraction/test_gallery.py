"""The gallery's programs extract the expected rows, and Theorem 1 holds on the evolving corpora.

These tests use a sample of the pages. `python -m benchmarks.reuse exact --all` uses all of them.
"""

from shutil import copy, copytree

import pytest

from tests.extraction.oracle import get_row_texts, write_pages
from tests.support.dependencies import ROOT, get_corpus_directory
from theseus.extraction import extract, load_program

PROFILE = """{
  "chief of state": {
    "text": "Presidnt Ada von QUILL (since 2020); Vice President Bo LUND; Prime Minister Cy DE LA MAR"
  },
  "agreements": {
    "text": "Antartic Treaty, law-of-the-sea; 15.97 megatons (2020 est.); Austria 1,801 km"
  }
}"""
CONFERENCE_PROGRAM = """*Session Chair: Ada Quill, Bo van Lund*

**Seeing Things Plainly (J)** *(Best Paper)*
Authors: Cy Mar and Émile Zed

| **Posters Chairs** | |
| Di Oak | *Some University* |
| **Staff** | |
| Ed Elm | |
"""
AWARDS = """## Distinguished Paper Awards
* 2021: [On Proofs and Their Uses](x)
## Papers
* 2020: [An Ordinary Paper Here](y)"""


@pytest.fixture
def gallery(tmp_path):
    for directory in ("operators", "plans"):
        copytree(ROOT / directory, tmp_path / directory)
    return lambda name: load_program(tmp_path / "plans" / f"{name}.xlog")


def get_rows_without_document(result):
    return [get_row_texts(row)[1:] for row in result]


EXAMPLES = {
    "treaties": (1, PROFILE, [("Antartic Treaty", "Antarctic Treaty"), ("law-of-the-sea", "Law of the Sea")]),
    "leaders": (
        3,
        PROFILE.replace("von ", ""),
        [
            ("chief of state", "President", "Ada QUILL"),
            ("chief of state", "Prime Minister", "Cy DE LA MAR"),
            ("chief of state", "Vice President", "Bo LUND"),
        ],
    ),
    "figures": (
        5,
        PROFILE,
        [("agreements", "2020", 15.97, "megatons"), ("agreements", "Austria", 1801, "km")],
    ),
    "talks": (
        2,
        CONFERENCE_PROGRAM,
        [("Seeing Things Plainly (J)", name) for name in ("Cy Mar", "Émile Zed")],
    ),
    "chairs": (
        5,
        CONFERENCE_PROGRAM,
        [("Session Chair", "Ada Quill"), ("Session Chair", "Bo van Lund"), ("Posters Chairs", "Di Oak")],
    ),
    "awards": (4, AWARDS, [("Distinguished Paper Awards", "2021", "On Proofs and Their Uses")]),
    "dates": (2, "From 1999 to 2024, not 12024 or $2000.", [("1999",), ("2024",)]),
}


def test_every_program_has_an_example():
    assert {path.stem for path in (ROOT / "plans").glob("*.xlog")} == {*EXAMPLES, "entities"}


@pytest.mark.parametrize("name", EXAMPLES)
def test_program_extracts_its_example(gallery, tmp_path, name):
    unit_count, page, expected = EXAMPLES[name]
    assert len(gallery(name).units) == unit_count
    assert (
        get_rows_without_document(extract(gallery(name), write_pages(tmp_path / "pages", {"page": page})))
        == expected
    )


@pytest.mark.parametrize(
    ("name", "source", "page_glob", "expected_value"),
    [
        ("treaties", "fast-factbook", "europe/vt.json", "Lateran Treaty"),
        ("leaders", "fast-factbook", "europe/sm.json", "Ambassador"),
        ("figures", "fast-factbook", "europe/vt.json", "Italy"),
        ("talks", "slow-ieeevis", "year/2019/info/pa*", "Claudio T. Silva"),
        ("chairs", "slow-ieeevis", "year/2019/info/committees/conf*", "Petra Isenberg"),
        ("awards", "slow-sigplan", "Conferences/C*.md", "Formalizing the Ring of Witt Vectors"),
    ],
)
def test_every_snapshot_equals_extraction_from_scratch(
    gallery, tmp_path, name, source, page_glob, expected_value
):
    program = gallery(name)
    for snapshot_index, snapshot in enumerate(sorted(get_corpus_directory(source).glob("[0-9]*"))):
        (directory := tmp_path / snapshot.name).mkdir()
        for file in snapshot.glob(page_glob):
            copy(file, directory)
        expected = extract(program, directory, reuse="none", workers=1)
        assign = (
            [
                ["UD", "RU", "ST"][(snapshot_index + unit_index) % 3]
                for unit_index in range(len(program.units))
            ]
            if snapshot_index % 4
            else None
        )
        for result in (
            extract(program, directory, assign=assign, workers=1),
            extract(program, directory, reuse="whole", workers=1),
        ):
            assert (list(result), result.report.notes) == (list(expected), [])
    assert any(expected_value in row for row in get_rows_without_document(expected))
