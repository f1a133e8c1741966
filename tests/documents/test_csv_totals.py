"""The rows and values that spreadsheets add to a CSV file."""

import pytest

from tests.documents.pages import read_field_values, read_page_text
from theseus.documents import Field


@pytest.mark.parametrize(
    "body",
    [
        "name,city,sales\nA,X,1.5\nB,Y,2\nTotal,,3.5\n",
        "name,city,sales\nA,X,1.5\nB,Y,2\nGrand total,,3.5\nSource: ledger\n",
        "name;city;sales\nInsgesamt;-;1.003,5\nA;X;1.001,5\nB;Y;2\n",
        "name,sales\nA,1\nB,2\n小計,3\n合計,3\n",
        "name,city,country\nA,X,P\nB,Y,Q\nTotal,2,\n",
    ],
)
def test_total_row_is_not_a_record(body):
    assert read_field_values(body, "csv", "name", "text/csv") == ["A", "B"]


@pytest.mark.parametrize(
    "body", ["name,sales\nA,1\nB,2\nTotal,9\n", "name,city,sales\nA,X,1\nB,Y,2\nTotal,Paris,3\n"]
)
def test_row_that_is_only_named_total_is_a_record(body):
    assert read_field_values(body, "csv", "name", "text/csv") == ["A", "B", "Total"]


def test_text_keeps_the_total_row():
    assert "Total" in read_page_text("name,sales\nA,1\nB,2\nTotal,3\n", "text/csv")


def test_serial_dates_are_converted():
    body = "id,day\n1,45292\n2,45292.75\n3,2024-03-04\n4,2024\n"
    expected = ["2024-01-01", "2024-01-01T18:00:00", "2024-03-04", None]
    assert read_field_values(body, "csv", Field("day", "date"), "text/csv") == expected
