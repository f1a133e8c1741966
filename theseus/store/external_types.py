"""Conversion between JSON values and the column types of an external database."""

from collections.abc import Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import msgspec
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB
from sqlalchemy.types import TypeEngine, UserDefinedType

from theseus.store.codec import encode_json, sanitize_text
from theseus.store.errors import StoreError


class _ExactNumeric(UserDefinedType[Any]):
    """A numeric type without SQLAlchemy's conversion, which on SQLite would round through float."""

    cache_ok = True


def infer_column_type(values: Sequence[Any]) -> TypeEngine[Any]:
    """Return the type for a new column that holds `values`.

    Integers get a type that allows fractions, because a price of 5 may later become 4.5.
    """
    value_types = set(map(type, values))
    if value_types == {bool}:
        return sa.Boolean()
    if value_types <= {int, float}:
        return sa.Double().with_variant(sa.Numeric(), "sqlite", "postgresql")
    if value_types & {list, dict}:
        return sa.JSON().with_variant(JSONB(), "postgresql")
    return sa.Text()


def disable_type_conversion(_inspector: object, _table: object, column: dict[str, Any]) -> None:
    """Listener for `column_reflect` that makes numbers and None pass through `column` unchanged."""
    if isinstance(column["type"], sa.Numeric | sa.Float):
        column["type"] = _ExactNumeric()
    elif isinstance(column["type"], sa.JSON):
        column["type"].none_as_null = True


def to_column_value(column: sa.Column[Any], value: Any) -> Any:
    """Convert `value` to the type of `column`. Raises StoreError if it would be rounded or is ambiguous."""
    column_type = column.type
    if value is None:
        return None
    if isinstance(column_type, sa.String):
        return sanitize_text(value) if isinstance(value, str) else encode_json(value).decode()
    if isinstance(column_type, sa.JSON):
        return _sanitize_json(value)
    for sql_type, python_type in _PYTHON_TYPES:
        if isinstance(column_type, sql_type):
            try:
                return msgspec.convert(value, python_type, strict=False)
            except msgspec.ValidationError as error:
                raise StoreError(
                    f'the column "{column.key}" of "{column.table.name}" cannot take this value: {error}.'
                    " Give the field a matching type"
                ) from None
    return value


def _sanitize_json(value: Any) -> Any:
    """Apply `sanitize_text` to every string in `value`, because jsonb rejects NUL."""
    if isinstance(value, dict):
        return {sanitize_text(key): _sanitize_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_sanitize_json, value))
    return sanitize_text(value) if isinstance(value, str) else value


_PYTHON_TYPES: list[tuple[type, Any]] = [
    (sa.Boolean, bool),
    (sa.Integer, int),
    (_ExactNumeric, int | float),
    (sa.DateTime, datetime),
    (sa.Date, date),
    (sa.Time, time),
]


def to_json_value(value: Any) -> Any:
    """Convert a column value to JSON: dates to ISO 8601 text, decimals to numbers, bytes to Base64."""
    if isinstance(value, Decimal):
        return int(value) if value.is_finite() and value == int(value) else float(value)
    return msgspec.to_builtins(value, enc_hook=str)
