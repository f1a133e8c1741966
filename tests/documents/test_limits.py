import pytest

from tests.documents.pages import read_field_values, read_page
from theseus.documents import DocumentError, Field, Filter, limits, patterns


@pytest.mark.parametrize(
    ("body", "content_type"),
    [
        ("<div>" * 1_000_000, "text/html"),
        ("<div>" * 100_000 + "</div>" * 100_000, "text/html"),
        ("<ul><li>" * 500_000, "text/html"),
        ("<span></p>" * 500_000, "text/html"),
        ("[" * 100_000 + "]" * 100_000, "application/json"),
        ('{"a":' * 600 + "1" + "}" * 600, "application/json"),
        ("<a>" * 100_000, "text/xml"),
    ],
    ids=range(7),
)
def test_deep_nesting_is_rejected(body, content_type):
    with pytest.raises(DocumentError, match=r"nests.*limit"):
        read_page(body, content_type)


def test_implicitly_closed_tags_do_not_count_as_nesting():
    assert (
        len(read_field_values("<table>" + "<tr><td><font><b>x</td></tr>" * 20_000, "tr:nth-child(n+2)", "td"))
        == 19_999
    )


def test_exponential_entities_are_not_expanded():
    entities = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 10}">' for n in range(1, 10))
    result = read_page(f'<?xml version="1.0"?><!DOCTYPE a [<!ENTITY e0 "x">{entities}]><a>&e9;</a>')
    assert result.records == [{"text": "&e9;"}]


@pytest.mark.parametrize(
    ("body", "records"),
    [
        ("<p>a" * 4, "p"),
        ([1] * 4, "$"),
        ("a,b\n" + "1,2\n" * 4, "csv"),
        (f"<feed>{'<entry/>' * 4}</feed>", "feed"),
    ],
)
def test_record_count_over_limit_raises(monkeypatch, body, records):
    monkeypatch.setattr(limits, "MAX_RECORDS", 3)
    with pytest.raises(DocumentError, match="more than 3 records"):
        read_page(body, records=records)


BACKTRACKING_PATTERN = "(a|aa)+$"


@pytest.mark.parametrize(
    "settings",
    [
        {"fields": {"v": Field(pattern=BACKTRACKING_PATTERN)}},
        {"filters": [Filter(keep=BACKTRACKING_PATTERN)]},
        {"filters": [Filter(substitute=BACKTRACKING_PATTERN)]},
        {"filters": [Filter(extract=BACKTRACKING_PATTERN)]},
    ],
)
def test_backtracking_pattern_times_out(monkeypatch, settings):
    monkeypatch.setattr(patterns, "PATTERN_TIMEOUT_SECONDS", 0.02)
    with pytest.raises(DocumentError, match="ran for more than"):
        read_page("<p>" + "a" * 80 + "!", **settings)


def test_backtracking_pattern_in_jsonpath_times_out(monkeypatch):
    monkeypatch.setattr(patterns, "PATTERN_TIMEOUT_SECONDS", 0.02)
    assert (
        read_field_values(["ab", "b"], "$[?match(@, 'a.')]", ".")
        == read_field_values(["ab", "b"], "$[?search(@, 'a')]", ".")
        == ["ab"]
    )
    with pytest.raises(DocumentError, match="ran for more than"):
        read_page(["a" * 80 + "!"], records="$[?match(@, '(a|aa)+')]")
