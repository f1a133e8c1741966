"""Names that exceed PostgreSQL's identifier limit, which it would truncate without an error."""

from typing import Any

import sqlalchemy as sa
from xxhash import xxh32_hexdigest

_MAX_IDENTIFIER_BYTES = 63


def to_identifier(name: str, dialect: sa.Dialect) -> str:
    """Return `name`, or a prefix of it with a hash if it is too long for `dialect`."""
    encoded = name.encode()
    if dialect.name != "postgresql" or len(encoded) <= _MAX_IDENTIFIER_BYTES:
        return name
    suffix = f"_{xxh32_hexdigest(encoded)}"
    return encoded[: _MAX_IDENTIFIER_BYTES - len(suffix)].decode(errors="ignore") + suffix


def create_column(field: str, column_type: Any, dialect: sa.Dialect) -> sa.Column[Any]:
    """Return a column whose key is `field`. If its name had to be shortened, its comment holds `field`."""
    name = to_identifier(field, dialect)
    return sa.Column(name, column_type, key=field, comment=None if name == field else field)


def restore_field_name(inspector: sa.Inspector, _table: object, column: dict[str, Any]) -> None:
    """Listener for `column_reflect` that sets the key of a column that `create_column` shortened."""
    if (comment := column.get("comment")) and to_identifier(comment, inspector.dialect) == column["name"]:
        column["key"] = comment
