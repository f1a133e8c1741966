"""Query by example."""

from random import Random

import pytest

from tests.index.oracle import generate_random_text, tokenize_reference
from theseus.errors import InputError
from theseus.workspace.search import WorkspaceSearch

CARS = [("Kia Rio", "31.50", "7:44"), ("Ford Focus ST", "48.00", "2:10"), ("Tesla", "99.90", "11:05")]
LISTING = "".join(
    f"Model: {name}\nSeats 5, doors {index + 3}\nRent $ {rent} per day, "
    f"deposit $ {index + 2}00\nRiverside {distance} miles\n"
    for index, (name, rent, distance) in enumerate(CARS)
)


@pytest.fixture
def search(tmp_path):
    return WorkspaceSearch(tmp_path, lambda: None)


@pytest.mark.parametrize(
    ("examples", "columns"),
    [
        (["7:44"], [2]),
        (["48.00"], [1]),
        (["kia rio"], [0]),
        (["Tesla", "Ford Focus ST"], [0]),
        (["31.50", "99.90"], [1]),
        (["Kia Rio", "31.50"], [0, 1]),
        (["2:10", "48.00", "Ford Focus ST"], [0, 1, 2]),
    ],
)
def test_best_query_matches_all_rows(search, examples, columns):
    best = search.propose(examples, LISTING)[0]
    value_indexes = [number for number, name in enumerate(best.query.names) if not name.startswith("between")]
    assert [[row[number] for number in value_indexes] for row in best.in_sample] == [
        [car[column] for column in columns] for car in CARS
    ]


def test_indexed_documents_identify_template_words(search, tmp_path):
    (tmp_path / "pages").mkdir()
    authors = ["Ada Lovelace", "Grace Brewster Hopper", "Hypatia", "Emmy Noether"]
    for number, author in enumerate(authors):
        text = f"Essay {number} {'abcd'[number] * 5}\nWritten by {author}\nPublished {1900 + number}, by hand"
        (tmp_path / "pages" / f"{number}.txt").write_text(text, "utf-8")
    search.index(tmp_path / "pages")
    best = search.propose(["Ada Lovelace"])[0]
    assert [match.values[0] for match in search.find(best.query)] == authors
    assert best.total == 4


def test_name_after_value_is_not_used_as_literal(search, tmp_path):
    (tmp_path / "mail").mkdir()
    for number in range(40):
        name = "Mike" if number < 3 else f"Other{'abcdefghij'[number % 10]}"
        text = f"From: user{number}@example.org ({name})\nsome words, number {number}"
        (tmp_path / "mail" / f"{number}.txt").write_text(text, "utf-8")
    search.index(tmp_path / "mail")
    assert search.propose(["user1@example.org"])[0].query.text == "From #Find[1]"


def test_labelled_occurrence_is_preferred(search):
    sample = (
        "".join(f"{letter} Oslo {letter * 2} {letter * 3} {letter * 4} " for letter in "abcdefghij")
        + "\nCapital: Oslo\nCapital: Bern\n"
    )
    assert search.propose(["Oslo"], sample)[0].in_sample == [["Oslo"], ["Bern"]]


@pytest.mark.parametrize(
    ("examples", "sample", "message"),
    [
        (["31"], LISTING, 'did you mean "31.50"'),
        (["Opel"], LISTING, "not in the text"),
        (["--"], LISTING, "1 to 200 tokens, got 0"),
        ([], LISTING, "1 to 20 example values, got 0"),
        (["only"], "only", "no single query"),
        (["x", "y"], "a x b " + "filler " * 99 + "c y d", "one at a time"),
        (["x"], None, "Name a sample"),
    ],
    ids=range(7),
)
def test_invalid_examples_are_rejected(search, examples, sample, message):
    with pytest.raises(InputError, match=message):
        search.propose(examples, sample)


def test_example_near_end_of_long_sample(search):
    sample = "".join(f"Code: {number} ok\n" for number in range(500))
    assert len(search.propose(["480"], sample)[0].in_sample) >= 498


def test_random_samples_give_matching_queries_or_input_error(search):
    random, proposal_count = Random(5), 0
    for _ in range(40):
        sample = generate_random_text(random, 25)
        spans = tokenize_reference(sample).spans
        starts = random.choices(range(len(spans) - 1), k=random.randint(1, 3))
        values = [sample[spans[index][0] : spans[index + random.randint(0, 1)][1]] for index in starts]
        try:
            proposals = search.propose(values, sample)
        except InputError as error:
            assert "no single query" in str(error)
            continue
        proposal_count += 1
        for proposal in proposals:
            captured_terms = [tokenize_reference(value).terms for row in proposal.in_sample for value in row]
            assert all(tokenize_reference(value).terms in captured_terms for value in values)
    assert proposal_count > 20
