"""Helpers for the fields of a record."""

from collections.abc import Mapping

DETAILS_ERROR = "details_error"
"""The field that marks a record whose detail page failed."""


def has_value(fields: Mapping[str, object], name: str) -> bool:
    value = fields.get(name)
    return value is not None and value != "" and value != []
