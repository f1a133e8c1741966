"""An agent's internal tables, which the Db operators of its plan read and write."""

from collections.abc import Iterable, Sequence

from msgspec import json

from theseus.store.codec import decode_json, encode_json
from theseus.store.model import Fields, TableWrite
from theseus.store.schema import table_rows
from theseus.store.transaction import Transaction


def read_table(tx: Transaction, agent_id: int, name: str) -> list[Fields]:
    rows: list[Fields] = decode_json(f"[{','.join(_load_encoded_rows(tx, agent_id, name).values())}]")
    return rows


def apply_table_writes(tx: Transaction, agent_id: int, writes: Sequence[TableWrite]) -> None:
    """Apply `writes` in order. A delete removes the rows that match all fields of one of its rows."""
    for name in dict.fromkeys(write.table for write in writes):
        _apply_writes(tx, agent_id, name, [write for write in writes if write.table == name])


def _apply_writes(tx: Transaction, agent_id: int, name: str, writes: Sequence[TableWrite]) -> None:
    # Iterate in reverse, so that each row is tested once, against all the deletions that follow it.
    delete_patterns, is_replaced = _DeletePatterns(), False
    added_rows: list[str] = []
    for write in reversed(writes):
        rows = decode_json(encode_json(list(write.rows)))
        if write.action == "delete":
            delete_patterns.add(rows)
            continue
        added_rows += [
            encode_json(row).decode() for row in reversed(rows) if not delete_patterns.matches_row(row)
        ]
        if is_replaced := write.action == "replace":
            break
    added_rows.reverse()
    stored_rows = _load_encoded_rows(tx, agent_id, name) if is_replaced or delete_patterns else {}
    deleted_rows = {
        row_id: text
        for row_id, text in stored_rows.items()
        if is_replaced or delete_patterns.matches_row(decode_json(text))
    }
    if list(deleted_rows.values()) == added_rows:
        return
    tx.execute_in(tx.delete(table_rows, agent=agent_id, name=name), table_rows.c.id, deleted_rows)
    rows_with_ids = zip(tx.allocate_ids(table_rows, len(added_rows)), added_rows, strict=True)
    tx.insert(table_rows, [(agent_id, name, row_id, text) for row_id, text in rows_with_ids])


def _load_encoded_rows(tx: Transaction, agent_id: int, name: str) -> dict[int, str]:
    query = tx.select(table_rows, "id", "fields", agent=agent_id, name=name).order_by(table_rows.c.id)
    return {row[0]: row[1] for row in tx.fetch_rows(query)}


class _DeletePatterns:
    def __init__(self) -> None:
        self._keys_by_field_names: dict[tuple[str, ...], set[tuple[object, ...]]] = {}

    def __bool__(self) -> bool:
        return bool(self._keys_by_field_names)

    def add(self, patterns: Iterable[Fields]) -> None:
        for pattern in patterns:
            # Skip an empty pattern, which would match every row.
            if names := tuple(sorted(pattern)):
                self._keys_by_field_names.setdefault(names, set()).add(make_comparison_key(pattern, names))

    def matches_row(self, row: Fields) -> bool:
        return any(
            make_comparison_key(row, names) in values for names, values in self._keys_by_field_names.items()
        )


def make_comparison_key(row: Fields, names: Sequence[str]) -> tuple[object, ...]:
    """Return the values of `row` for `names` as a hashable tuple, in which 1 equals 1.0 but not true."""
    return tuple(
        json.encode(value, order="sorted") if isinstance(value, bool | list | dict) else value
        for value in map(row.get, names)
    )
