"""A row of units below the header of a CSV file is not a record."""

import pytest

from theseus.documents import Document, Wrapper


def read_records(first_row):
    text = f"name,weight,price\n{first_row}\nTea,1.5,3\nJam,2,4\nOil,n/a,9\n"
    return Wrapper(records="csv").read(Document(text.encode(), "text/csv")).records


@pytest.mark.parametrize(
    "row",
    [",kg,$", ",-,-", "-,(kg),[EUR]", ",kg,", ",m/s,°C", ",in tonnes,%", ",кг,руб.", ",degrees_north,m2"],
)
def test_units_row_is_not_a_record(row):
    assert [record["name"] for record in read_records(row)] == ["Tea", "Jam", "Oil"]


@pytest.mark.parametrize("row", ["Rye,-,-", "Rye,kg,$", "m,,", ",N/A,TBD", ",1,$5", ",,(3)", ",kg,5"])
def test_first_record_with_missing_values_is_kept(row):
    assert len(read_records(row)) == 4
