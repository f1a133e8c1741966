"""Recognise the rows of a table that only add up other rows."""

import re
from collections.abc import Sequence

lazy from theseus.documents.numbers import NumberParser

type Row = dict[str, str | None]

_TOTAL_LABEL = re.compile(
    r"(?:grand |sub-?|sous-|overall )?(?:totals?|totale|totaal|totalt|totaux|sum|suma|summa|soma|somme)\b"
    r"|(?:gesamt|zwischen|end)?summe\b|(?:ins)?gesamt|razem|ogółem|celkem|spolu|összesen|yhteensä|i alt\b"
    r"|(?:genel )?toplam|итого|всего|разом|усього|σύνολο|المجموع|الإجمالي|[合総總总小][計计]|[합총소]계"
    r"|.* total:?$",
    re.IGNORECASE,
)


def drop_total_rows(rows: list[Row], language: str) -> list[Row]:
    """Return `rows` without totals and subtotals.

    A label is not enough, because a company may be called Total: the row must also have no other text, and
    one of its numbers must be the sum of its column, or its only number the count of the rows.
    """
    labelled_indexes = [
        index
        for index, row in enumerate(rows)
        if _TOTAL_LABEL.match(next(filter(None, row.values()), "")[:60])
    ]
    # Totals are a minority. This also bounds the work for a file of labels such as "Total assets".
    if not labelled_indexes or len(labelled_indexes) > min(len(rows) / 2, 10_000):
        return rows
    columns = {heading: _parse_column(rows, heading, language) for heading in rows[0]}
    excluded = set(labelled_indexes)
    table_sums = {
        heading: sum(number or 0 for index, number in enumerate(numbers) if index not in excluded)
        for heading, numbers in columns.items()
    }
    total_indexes, start = set(), 0
    for index in labelled_indexes:
        headings = [heading for heading, cell in rows[index].items() if cell][1:]
        numbers = {heading: value for heading in headings if (value := columns[heading][index]) is not None}
        has_text = any(
            heading not in numbers and any(map(str.isalnum, rows[index][heading] or ""))
            for heading in headings
        )
        is_sum = any(
            _is_close(number, table_sums[heading])
            or (index - start > 1 and _is_close(number, sum(filter(None, columns[heading][start:index]))))
            for heading, number in numbers.items()
        )
        is_last = index == len(rows) - 1
        is_count = (
            len(columns) > 2 and is_last and list(numbers.values()) in ([], [len(rows) - len(excluded)])
        )
        if not has_text and (is_sum or is_count):
            total_indexes.add(index)
        start = index + 1
    return [row for index, row in enumerate(rows) if index not in total_indexes]


def _parse_column(rows: Sequence[Row], heading: str, language: str) -> list[float | None]:
    cells = [row[heading] or "" for row in rows]
    parse_number = NumberParser(cells, is_price=False, decimal=None, language=language)
    return [parse_number(cell) if cell else None for cell in cells]


def _is_close(number: float, column_sum: float) -> bool:
    """The tolerance allows for cells that were rounded after they were added."""
    return column_sum != 0 and abs(number - column_sum) <= abs(column_sum) / 1000
