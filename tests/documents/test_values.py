import pytest

from tests.documents.pages import read_field_values, read_page
from theseus.documents import Field


def parse_values(texts, field_type, language="", **options):
    page = f'<html lang="{language}">' + "".join(f"<p>{text}</p>" for text in texts)
    return read_field_values(page, "p", Field(".", field_type, **options))


PRICES = {
    "19,99 € -20%": 19.99, "$5 CAD": 5, "118, 99 TL": 118.99, "$119. 95": 119.95, "35€ 99": 35.99,
    "$1,299.00": 1299, "1.299,00 €": 1299, "1 299": 1299, "1\u202f299,50\xa0€": 1299.5, "0.125": 0.125,
    "0,125 €": 0.125, "-$5": -5, "$-5.50": -5.5, "−5,00 €": -5, "($5.00)": -5, "$3.350": 3.35,
    "1.299 €": 1299, "$1,299": 1299, "CHF 1'299.–": 1299, "1.299,-": 1299, "₹1,29,999": 129999,
    "Rs. 499": 499, "Rs.499": 499, "R$ 1.759,99": 1759.99, "$1.2M": 1200000, "£450k": 450000,
    "£1.2m": 1200000, "1 299 Kč": 1299, "19€99": 19.99, "$.99": 0.99, "1.234.567 ₫": 1234567,
    "２，９８０円": 2980, "1.5万円": 15000, "١٢٣٫٥": 123.5, "USD 20": 20, "From $20 a night": 20,
    "Price: 45": 45, "$0": 0, "2 for $10": 10, "Was $20 now $15": 15, "$15 (25% off)": 15,
    "<del>$20</del> $15": 15, "$19<sup>99</sup>": 19.99, "1.299<sup>99</sup> €": 1299.99,
    "<b>$5.00</b><b>$5.00</b>": 5, "Lamp - $50": 50, "499 kr": 499, "100 m² 250.000 €": 250000,
    "Free shipping": None, "Sold out": None, "Only 2 left": None, "Sold out (0 left)": None,
    "$10 – $20": None, "$10-$20": None, "$10-20": None, "10 - 20 €": None, "19 99": None, "25%": None,
    "1.2.3": None, "#DIV/0!": None,
}  # fmt: skip


@pytest.mark.parametrize(("text", "price"), PRICES.items())
def test_price_parsing(text, price):
    [value] = parse_values([text], "price")
    assert (value, type(value)) == (price, type(price))


NUMBERS = {
    "0.125": 0.125, "1,234": 1234, "1,234,567.5": 1234567.5, "12,5": 12.5, "-3": -3, "+3": 3, "45%": 45,
    "5m": 5, "1.2e3": 1200, "120 m2": 120, "1.5K views": 1500, "5 kg": 5, "5KB": 5, "(12)": 12,
    "ID123": 123, "A-4": 4, "3 bd 2 ba": None, "10-20": None, "2024-03-01": None, "n/a": None,
    "9" * 50: None,
}  # fmt: skip


@pytest.mark.parametrize(("text", "number"), NUMBERS.items())
def test_number_parsing(text, number):
    assert parse_values([text], "number") == [number]


def test_an_int_is_never_rounded():
    assert parse_values(["3 beds", "2.0", "2.5"], "int") == [3, 2, None]


def test_ambiguous_number_resolution():
    assert parse_values(["1.299", "1,299"], "number", decimal=",") == [1299, 1.299]
    assert parse_values(["1.299", "12,50"], "number") == [1299, 12.5]
    assert parse_values(["1.299 €", "1.45 €"], "price") == [1.299, 1.45]
    assert parse_values(["1.299", "1,799 €"], "price", "de") == [1299, 1.799]
    assert parse_values(["$24.990"], "price", "es-CL") == [24990]
    assert parse_values(["12.50"], "number", decimal=",") == [None]
    assert "set decimal" in read_page("<p>1.299", records="p", fields={"n": Field(".", "number")}).notes[0]


DATES = {
    "2024-03-04": "2024-03-04", "2024/3/4": "2024-03-04", "20240304": "2024-03-04",
    "March 4, 2024": "2024-03-04", "Posted on Mon, 4th Mar. 2024 by Ann": "2024-03-04",
    "04-Mar-24": "2024-03-04", "4. März 2024": "2024-03-04", "4 de marzo de 2024": "2024-03-04",
    "1er juillet 2024": "2024-07-01", "4 марта 2024 г.": "2024-03-04", "2024年3月4日": "2024-03-04",
    "04.03.2024": "2024-03-04", "23/03/2024": "2024-03-23", "3/23/24": "2024-03-23",
    "3/3/2024": "2024-03-03", "2024-03-04T23:30:00-05:00": "2024-03-05T04:30:00+00:00",
    "2024-03-04T10:00:00.123Z": "2024-03-04T10:00:00+00:00",
    "Mon, 04 Mar 2024 10:00:00 +0530": "2024-03-04T04:30:00+00:00",
    "Mar 4, 2024 12:15 AM EST": "2024-03-04T05:15:00+00:00", "March 4, 2024 at 3pm": "2024-03-04T15:00:00",
    "4 March 2024, 10:00-12:00": "2024-03-04T10:00:00", "1709546400": "2024-03-04T10:00:00+00:00",
    "1709546400000": "2024-03-04T10:00:00+00:00",
    '<time datetime="2024-03-04">Monday</time>': "2024-03-04", "03/04/2024": None, "March 4": None,
    "March 2024": None, "3 days ago": None, "2024-02-30": None, "1 May 2024 to 3 May 2024": None,
}  # fmt: skip


@pytest.mark.parametrize(("text", "date"), DATES.items())
def test_date_parsing(text, date):
    assert parse_values([text], "date") == [date]


def test_ambiguous_date_resolution():
    assert parse_values(["03/04/2024"], "date", order="mdy") == ["2024-03-04"]
    assert parse_values(["24/03/04"], "date", order="ymd") == ["2024-03-04"]
    assert parse_values(["03/04/2024", "23/04/2024"], "date") == ["2024-04-03", "2024-04-23"]
    assert parse_values(["03/04/2024"], "date", "en-GB") == ["2024-04-03"]
    assert "set order" in read_page("<p>03/04/2024", records="p", fields={"d": Field(".", "date")}).notes[0]


def test_boolean_parsing():
    assert parse_values(["Yes", "no", "In stock", "Sold out", "perhaps"], "bool") == [
        True,
        False,
        True,
        False,
        None,
    ]
    assert parse_values(["Remote (EU)", "On site"], "bool", pattern="Remote") == [True, False]


def test_unparsable_value_is_null_with_raw_text_and_warning():
    result = read_page(
        "<p>$5</p><p>Call us</p><p></p><p>Ask</p>", records="p", fields={"price": Field(".", "price")}
    )
    assert result.records[:3] == [{"price": 5}, {"price": None, "price_raw": "Call us"}, {"price": None}]
    assert result.notes == ['price: could not read "Call us" and 1 more as a price']
    assert result.unwatched_fields == ["price_raw"]


def test_types_on_json_values():
    items = [1.299, "1,299.00", True, None, {"a": 1}]
    assert read_field_values(items, "$", Field(".", "price")) == [1.299, 1299, None, None, None]
    assert read_field_values(items, "$", Field(".", "text")) == [
        "1.299",
        "1,299.00",
        "true",
        None,
        '{"a": 1}',
    ]
    assert read_field_values([0, 1, False], "$", Field(".", "bool")) == [False, True, False]


def test_all_matches_of_a_pattern():
    assert parse_values(["sizes 38, 40 and 42"], "int", pattern=r"\d+", all=True) == [[38, 40, 42]]
