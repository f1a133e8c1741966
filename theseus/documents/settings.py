"""Types for the field and filter settings of an agent file."""

from typing import Literal

from msgspec import Struct, field

Format = Literal["html", "xml", "json", "csv", "pdf", "text"]
FieldType = Literal["text", "int", "number", "price", "date", "url", "bool"]
DateOrder = Literal["dmy", "mdy", "ymd"]


class Field(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The selector of a value within its record, and the options for parsing it.

    Without `type`, markup yields text and JSON values keep their type. `decimal` and `order` disambiguate
    numbers and dates.
    """

    select: str = "."
    type: FieldType | None = None
    pattern: str | None = None
    all: bool = False
    watch: bool = True
    decimal: Literal[".", ","] | None = None
    order: DateOrder | None = None


class Filter(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """One transformation of a page's text. Exactly one action must be set."""

    keep: str | None = None
    """Keep the lines that match this regular expression."""
    drop: str | None = None
    substitute: str | None = None
    extract: str | None = None
    replacement: str | None = field(default=None, name="with")
    """The template that `substitute` or `extract` expands for each match."""
    select: str | None = None
    """Keep the source of this selector's matches. Requires `format: text`."""
    ignore: str | tuple[str, ...] = ()
    """Selectors of the elements to remove from the matches of `select`."""
    sort: str | None = None
    """Split at this separator instead of at line breaks, and sort the items."""
    unique: str | None = None
    reverse: str | None = None


NamedFilter = Literal["sort", "unique", "reverse", "trim", "strip_tags", "indent_json"]
FilterEntry = NamedFilter | Filter
