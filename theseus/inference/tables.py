"""Distinguish a table's header row from its data rows."""

import re

from selectolax.lexbor import LexborNode

from theseus.documents.visible_text import extract_inline_text

_NUMBER = re.compile(r"\W{0,2}\d[\d.,\s]*\W{0,2}")
_CELL_ROLES = ("cell", "gridcell", "rowheader", "columnheader")
_HEADER_BY_ROLE = ":has(> [role=columnheader])"


def is_row(node: LexborNode) -> bool:
    """Return whether `node` is a <tr> or has the ARIA role "row"."""
    return node.tag == "tr" or node.attrs.get("role") == "row"


def is_cell(node: LexborNode) -> bool:
    return node.tag in ("td", "th") or (node.tag == "div" and node.attrs.get("role") in _CELL_ROLES)


def find_header_row(row: LexborNode) -> LexborNode | None:
    """Return the header of the table containing `row`: a row of <th>, or a header-like first row."""
    table = row.parent.parent if row.parent else None
    if row.tag != "tr":
        return table.css_first(f"[role=row]{_HEADER_BY_ROLE}") if table else None
    first = table and (table.css_first("thead > tr:last-child") or table.css_first("tr"))
    if not (table and first):
        return None
    cells = _get_cells(first)
    if _is_in_section(first, "thead") or (len(cells) > 1 and all(map(_is_bold, cells))):
        return first
    data_rows = [_get_cells(other) for other in table.css("tr")[1:6]]
    return (
        first if _is_numeric_column_header([extract_inline_text(cell) for cell in cells], data_rows) else None
    )


def get_column_headings(row: LexborNode) -> list[str]:
    """Return the heading of each column of `row`, or [] if its table has no header."""
    header = find_header_row(row) if is_row(row) else None
    texts = []
    for cell in _get_cells(header) if header else ():
        span = cell.attrs.get("colspan") or ""
        texts += [extract_inline_text(cell)] * (min(int(span), 50) if span.isdecimal() else 1)
    return texts


def is_data_row(row: LexborNode) -> bool:
    if row.tag != "tr":
        return not row.css_first("[role=columnheader]")
    is_first = row.prev is None or (row.prev.prev is None and not row.prev.is_element_node)
    header = find_header_row(row) if is_first else None
    return (
        _is_in_section(row, "tbody")
        and bool(row.css_first("td"))
        and not (header and header.mem_id == row.mem_id)
    )


def build_data_row_suffix(row: LexborNode) -> str:
    """Return the selector suffix that excludes the header from the rows of the table containing `row`."""
    if row.tag != "tr":
        return f"[role=row]:not({_HEADER_BY_ROLE})"
    header = find_header_row(row)
    looks_like_data = header and header.css_first("td") and not _is_in_section(header, "thead")
    return ":not(:first-child)" if looks_like_data else ":has(td)"


def _get_cells(row: LexborNode) -> list[LexborNode]:
    return [cell for cell in row.iter() if is_cell(cell)]


def _is_in_section(row: LexborNode, section: str) -> bool:
    return row.parent is not None and row.parent.tag == section


def _is_bold(cell: LexborNode) -> bool:
    bold = " ".join(map(extract_inline_text, cell.css("b, strong, h3, h4, h5")))
    return cell.tag == "th" or extract_inline_text(cell) == bold


def _is_numeric_column_header(texts: list[str], data_rows: list[list[LexborNode]]) -> bool:
    """Return whether no item of `texts` is a number and one heads a numeric column of `data_rows`."""
    if len(data_rows) < 2 or any(map(_NUMBER.fullmatch, texts)):
        return False
    return any(
        text[:1].isalpha()
        and all(index < len(row) and _NUMBER.fullmatch(extract_inline_text(row[index])) for row in data_rows)
        for index, text in enumerate(texts)
    )
