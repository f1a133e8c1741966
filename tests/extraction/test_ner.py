import pytest

from tests.extraction.oracle import write_pages
from tests.support.dependencies import ROOT, require_extra, skip_missing_dependency
from theseus import InputError
from theseus.extraction import extract, parse_program
from theseus.extraction.ner import DEFAULT_MODEL, _merge_tagged_words, ner

PAGE = "Angela Merkel met Emmanuel Macron in Berlin. It rained.\nMicrosoft has an office in New York."


@pytest.fixture(scope="module")
def model():
    require_extra("transformers", "ner")
    try:
        return ner()
    except InputError as error:
        skip_missing_dependency(str(error))


@pytest.mark.usefixtures("model")
def test_entities_program_reads_only_new_sentences(tmp_path):
    program = parse_program((ROOT / "plans" / "entities.xlog").read_text("utf-8"), root=tmp_path)
    first = extract(program, write_pages(tmp_path / "pages", {"a": PAGE}))
    assert [(row["name"]["text"], row["label"]) for row in first] == [
        ("Angela Merkel", "PER"),
        ("Emmanuel Macron", "PER"),
        ("Berlin", "LOC"),
        ("Microsoft", "ORG"),
        ("New York", "LOC"),
    ]
    pages = write_pages(tmp_path / "pages", {"a": f"😀 Olaf Scholz spoke.\n{PAGE}", "b": PAGE[45:]})
    second = extract(program, pages)
    assert second.report.units[1].read == len("😀 Olaf Scholz spoke.")
    assert list(second) == list(extract(program, pages, reuse="none"))
    assert next(iter(second))["name"] == {"text": "Olaf Scholz", "start": 2, "end": 13}


def test_sentence_longer_than_the_model_window_is_read_completely(model):
    text = "and then " * 280 + "we met Angela Merkel in Berlin"
    [entities] = model([text])
    assert [(text[slice(*span)], label) for span, label, _ in entities] == [
        ("Angela Merkel", "PER"),
        ("Berlin", "LOC"),
    ]


def test_model_loads_from_a_directory(model, values, tmp_path, monkeypatch):
    from huggingface_hub import hf_hub_download

    list(model(["Download the weights."]))
    (tmp_path / "local-model").symlink_to(
        type(tmp_path)(hf_hub_download(DEFAULT_MODEL, "config.json")).parent
    )
    monkeypatch.chdir(tmp_path)
    [(name, score)] = values('r(e, s) :- docs(d), ner(d, "local-model", e, "LOC", s).', "I live in Berlin.")
    assert name == "Berlin" and 0.9 < score <= 1


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ("B-A I-A B-A O I-A I-B", [(0, 2, "A"), (2, 3, "A"), (4, 5, "A"), (5, 6, "B")]),
        ("S-A B-A E-A I-A", [(0, 1, "A"), (1, 3, "A"), (3, 4, "A")]),
        ("PER PER O", [(0, 2, "PER")]),
    ],
)
def test_tagging_schemes_are_merged_into_entities(tags, expected):
    entities = _merge_tagged_words([(index, index + 1, tag, 1.0) for index, tag in enumerate(tags.split())])
    assert [(*span, label) for span, label, _ in entities] == expected
