"""Relational algebra on lists of records. Joins and set operators use hashing and preserve row order."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

from theseus.dataflow import Input, Record, Relation, operator
from theseus.errors import InputError, TheseusError
from theseus.operators.rows import (
    FieldNames,
    collect_key_types,
    compute_sort_keys,
    deduplicate,
    find_mixed_columns,
    get_field,
    make_key_function,
    to_field_mapping,
    to_field_names,
    validate_records,
)

MAX_JOIN_ROWS = 1_000_000
"""A Join may give this many rows more than its inputs have together."""


@operator(inline=True, effects=False)
class Project:
    """Keep the listed `fields` of each row. A mapping from new names to old ones also renames them."""

    rows: Input[Relation[Record]]
    fields: FieldNames | Mapping[str, str]

    def __post_init__(self) -> None:
        if not self.fields:
            raise InputError('"fields" is empty. List the fields to keep.', key_path=("fields",))

    def fire(self, rows: Relation[Record]) -> Relation[Record]:
        field_mapping = to_field_mapping(self.fields)
        return Relation(
            [
                {new_name: get_field(row, old_name) for new_name, old_name in field_mapping.items()}
                for row in validate_records(rows, field_mapping.values())
            ]
        )


@operator(inline=True, effects=False)
class Join:
    """Pair each row with the rows of `to` that have the same `key`. A null key matches nothing.

    `key` is a field, a list of fields, or a mapping from fields of these rows to fields of `to`.
    A field of `to` whose name collides gets `prefix` before it. With `keep_unmatched`, a row that has
    no match is kept, with nulls.
    """

    rows: Input[Relation[Record]]
    to: Input[Relation[Record]]
    key: FieldNames | Mapping[str, str]
    keep_unmatched: bool = False
    prefix: str = "other_"

    def __post_init__(self) -> None:
        for name in ("key", "prefix"):
            if not getattr(self, name):
                raise InputError(f'"{name}" must not be empty.', key_path=(name,))

    @cached_property
    def key_fields(self) -> dict[str, str]:
        return to_field_mapping(self.key)

    @cached_property
    def shared_key_fields(self) -> frozenset[str]:
        """The key fields that have the same name on both sides. A joined row contains each once."""
        return frozenset(left for left, right in self.key_fields.items() if left == right)

    def fire(self, rows: Relation[Record], to: Relation[Record]) -> Relation[Record]:
        left_fields, right_fields = list(self.key_fields), list(self.key_fields.values())
        left_rows = validate_records(rows, keys=left_fields)
        mixed_columns = find_mixed_columns(
            collect_key_types(left_rows, left_fields), _get_key_types(to, right_fields)
        )
        index = to.get_derived(
            ("index", mixed_columns, *right_fields), lambda _: _build_index(to, right_fields, mixed_columns)
        )
        unmatched_rows = [to.get_derived("nulls", _make_null_row)] if self.keep_unmatched else []
        get_key = make_key_function(left_fields, mixed_columns)
        matches = [index.get(get_key(row), unmatched_rows) for row in left_rows]
        if (row_count := sum(map(len, matches))) > MAX_JOIN_ROWS + len(rows) + len(to):
            raise TheseusError(
                f"the join would give {row_count:,} rows, and the limit is {MAX_JOIN_ROWS:,} more than "
                'its inputs have. Add a field to "key".'
            )
        return Relation(
            [
                self._merge_rows(row, right_row)
                for row, right_rows in zip(left_rows, matches, strict=True)
                for right_row in right_rows
            ],
            to.list_invalidating_gaps() if self.keep_unmatched else (),
        )

    def _merge_rows(self, row: Record, right_row: Record) -> Record:
        merged = dict(row)
        for name, value in right_row.items():
            if name in row:
                if name in self.shared_key_fields:
                    continue
                while name in row or name in right_row or name in merged:
                    name = self.prefix + name
            merged[name] = value
        return merged


def _get_key_types(relation: Relation[Any], fields: Sequence[str]) -> frozenset[tuple[Any, type]]:
    """Validate `relation` and return the types of its keys, once for all firings that share it."""
    return relation.get_derived(
        ("key types", *fields),
        lambda _: collect_key_types(validate_records(relation, keys=fields) if fields else relation, fields),
    )


def _build_index(
    relation: Relation[Record], fields: Sequence[str], mixed_columns: frozenset[Any]
) -> dict[Any, list[Record]]:
    get_key, index = make_key_function(fields, mixed_columns), dict[Any, list[Record]]()
    for row in relation:
        if None not in [get_field(row, name) for name in fields]:
            index.setdefault(get_key(row), []).append(row)
    return index


def _make_null_row(relation: Relation[Record]) -> Record:
    return dict.fromkeys(chain.from_iterable(relation))


@operator(inline=True, effects=False)
class SetDifference:
    """Keep the rows that are not in `minus`, each once. With `key`, only those fields are compared."""

    rows: Input[Relation[Any]]
    minus: Input[Relation[Any]]
    key: FieldNames = ()

    def fire(self, rows: Relation[Any], minus: Relation[Any]) -> Relation[Any]:
        key = to_field_names(self.key)
        mixed_columns = find_mixed_columns(_get_key_types(minus, key), _get_key_types(rows, key))
        get_key = make_key_function(key, mixed_columns)
        excluded_keys = minus.get_derived(("keys", mixed_columns, *key), lambda _: set(map(get_key, minus)))
        remaining = [row for row in rows if get_key(row) not in excluded_keys]
        return Relation(deduplicate(remaining, make_key_function(())), minus.list_invalidating_gaps())


@operator(inline=True, effects=False)
class Concat:
    """Concatenate the rows of several relations, keeping duplicates."""

    relations: Sequence[Input[Relation[Any]]] | Input[Relation[Any]]

    def fire(self, relations: Sequence[Any]) -> Relation[Any]:
        return _concatenate_relations(relations)


@operator(inline=True, effects=False)
class Union:
    """Combine relations and remove duplicate rows. With `key`, keep the first row of each key."""

    relations: Sequence[Input[Relation[Any]]] | Input[Relation[Any]]
    key: FieldNames = ()

    def fire(self, relations: Sequence[Any]) -> Relation[Any]:
        rows, key = _concatenate_relations(relations), to_field_names(self.key)
        if key:
            validate_records(rows, keys=key)
        inputs = (
            []
            if isinstance(relations, Relation)
            else [part for part in relations if isinstance(part, list | Relation)]
        )
        mixed_columns = find_mixed_columns(*(collect_key_types(part, key) for part in inputs))
        return Relation(deduplicate(rows, make_key_function(key, mixed_columns)), rows.gaps)


def _concatenate_relations(relations: Sequence[Any]) -> Relation[Any]:
    """Return all rows and gaps of `relations`, each item of which is a relation, a list or one row."""
    if isinstance(relations, Relation):
        return Relation(relations.rows, relations.gaps)
    parts = [
        Relation.from_value(part) if isinstance(part, list | Relation) else Relation([part])
        for part in relations
    ]
    return Relation(chain.from_iterable(parts), [gap for part in parts for gap in part.gaps])


@operator(inline=True, effects=False)
class Sort:
    """Order rows `by` one or more fields. With `limit`, keep only the first ones.

    `-price` and `price desc` descend. Numbers come before text, nulls come last in either direction,
    and ties keep their order.
    """

    rows: Input[Relation[Record]]
    by: FieldNames
    limit: int | None = None

    def __post_init__(self) -> None:
        if not self.by:
            raise InputError('"by" is empty. Name the fields to sort by.', key_path=("by",))
        if self.limit is not None and self.limit < 0:
            raise InputError(f'"limit" must be 0 or more, got {self.limit}.', key_path=("limit",))

    @cached_property
    def sort_keys(self) -> list[tuple[str, bool]]:
        """A (field name, is descending) pair for each term of `by`."""
        return [
            (re.sub(r"(?i)^-| (a|de)sc$", "", term), term.startswith("-") or term.lower().endswith(" desc"))
            for term in to_field_names(self.by)
        ]

    def fire(self, rows: Relation[Record]) -> Relation[Record]:
        ordered = list(validate_records(rows, keys=[name for name, _ in self.sort_keys]))
        for name, descending in reversed(self.sort_keys):
            ordered = _sort_by_field(ordered, name, descending=descending)
        return Relation(ordered[: self.limit], () if self.limit is None else rows.list_invalidating_gaps())


def _sort_by_field(rows: list[Record], name: str, *, descending: bool) -> list[Record]:
    values = [get_field(row, name) for row in rows]
    non_null_rows = [row for row, value in zip(rows, values, strict=True) if value is not None]
    null_rows = [row for row, value in zip(rows, values, strict=True) if value is None]
    keys = compute_sort_keys([value for value in values if value is not None])
    indexes = sorted(range(len(keys)), key=keys.__getitem__, reverse=descending)
    return [non_null_rows[index] for index in indexes] + null_rows
