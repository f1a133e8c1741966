"""In-memory relations, with hash and span indexes that are built on demand."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Iterable

from theseus.errors import TheseusError
from theseus.extraction.spans import Row, Span

MAX_ROWS = 5_000_000


class Table:
    """An append-only set of rows."""

    def __init__(self, rows: Iterable[Row] = ()) -> None:
        self.rows = list(rows)
        self._seen: set[Row] = set()
        self._indexes: dict[Hashable, tuple[int, dict[Hashable, list[Row]]]] = {}
        self._span_indexes: dict[Hashable, _SpanIndex] = {}

    def add(self, rows: Iterable[Row], relation_name: str) -> list[Row]:
        """Add and return the rows that are not yet present. `rows` may lazily read this table.

        Raises TheseusError, naming `relation_name`, if the table exceeds MAX_ROWS.
        """
        seen, new_rows = self._seen, []
        for row in rows:
            if row not in seen:
                seen.add(row)
                new_rows.append(row)
                if len(seen) > MAX_ROWS:
                    raise TheseusError(
                        f'"{relation_name}" has over {MAX_ROWS:,} rows. '
                        "Add a condition, such as near(a, b, 100)."
                    )
        self.rows += new_rows
        return new_rows

    def get_index(self, key: Callable[[Row], Hashable]) -> dict[Hashable, list[Row]]:
        """Return the rows grouped by `key`. Only the rows added since the last call are indexed."""
        indexed_count, index = self._indexes.get(key) or (0, {})
        for row in self.rows[indexed_count:]:
            index.setdefault(key(row), []).append(row)
        self._indexes[key] = len(self.rows), index
        return index

    def find_rows_in_range(self, rows: list[Row], column: int, span: Span, start: int, end: int) -> list[Row]:
        """Return a superset of the `rows` whose span in `column` touches [start, end] on `span.page`.

        `rows` must be a bucket of `get_index`, because the span index is cached by the identity of that
        list.
        """
        span_index = self._span_indexes.get((id(rows), column))
        if span_index is None or span_index.row_count != len(rows):
            span_index = self._span_indexes[id(rows), column] = _SpanIndex(rows, column)
        if span.page not in span_index.pages:
            return []
        starts, sorted_rows, max_length = span_index.pages[span.page]
        return sorted_rows[bisect_left(starts, start - max_length) : bisect_right(starts, end)]


class _SpanIndex:
    """For each page: the sorted span starts, the rows in that order, and the maximum span length."""

    def __init__(self, rows: list[Row], column: int) -> None:
        self.row_count = len(rows)
        rows_by_page: dict[object, list[Row]] = {}
        for row in rows:
            if isinstance(row[column], Span):
                rows_by_page.setdefault(row[column].page, []).append(row)
        self.pages = {}
        for page, page_rows in rows_by_page.items():
            page_rows.sort(key=lambda row: row[column].start)
            max_length = max(row[column].end - row[column].start for row in page_rows)
            self.pages[page] = [row[column].start for row in page_rows], page_rows, max_length
