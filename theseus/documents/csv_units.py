"""Recognise the row below a table's header that gives the units of its columns."""

import re

from theseus.documents.csv_totals import Row

_SAMPLE_ROW_COUNT = 50
_MAX_UNIT_LENGTH = 30
_PLACEHOLDER = re.compile(r"[-\u2013\u2014]+|[(\[]-?[)\]]")
_UNIT = re.compile(
    r"[(\[].+[)\]]|.*[%‰°$€£¥₹²³µμ].*|(?:in |per )?(?:"
    r"[kMGTcdmnu]?(?:g|m[23]?|s|[lL]|t|Hz|V|A|Wh?|J|N|Pa|i?B|bar|mol)|hPa|K|C|F|ha|rpm|pp[mb]|psi|dB"
    r"|USD|EUR|GBP|JPY|CNY|CHF|CAD|AUD|INR|UTC|GMT|(?i:"
    r"kwh|[kmg]b|hz|v|w|h|d|min|sec|mph|ft|in|mi|oz|pcs|pct|percent|count|number|deg\w*|[ymd]{2,4}\W[ymd\W]+"
    r"|(?:lb|hr|second|minute|hour|day|week|month|year|meter|metre|tonne|unit|thousand|million)s?"
    r"|stück|anzahl|prozent|шт\.?|руб\.?|кг|км|円|元|人|個|个|원))(?:[/ ]\w+(?:-\d)?)?"
)
_NUMBER_START = re.compile(r"\W{0,3}\d")


def drop_units_row(rows: list[Row]) -> list[Row]:
    """Return `rows` without the first one, if that holds nothing but the units of numeric columns.

    A record has a name or a number in some cell, so a first record with missing values is kept.
    """
    if len(rows) < 2:
        return rows
    labels = {heading: cell for heading, cell in rows[0].items() if cell and not _PLACEHOLDER.fullmatch(cell)}
    sample = rows[1 : _SAMPLE_ROW_COUNT + 1]
    if not all(
        len(label) <= _MAX_UNIT_LENGTH and not _NUMBER_START.match(label) and _is_numeric(sample, heading)
        for heading, label in labels.items()
    ):
        return rows
    unit_count = sum(_UNIT.fullmatch(label) is not None for label in labels.values())
    return rows[1:] if 2 * unit_count > len(labels) or not labels else rows


def _is_numeric(rows: list[Row], heading: str) -> bool:
    cells = [cell for row in rows if (cell := row[heading])]
    return 2 * sum(_NUMBER_START.match(cell) is not None for cell in cells) > len(cells)
