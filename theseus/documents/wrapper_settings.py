"""The settings of a wrapper and the values derived from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from theseus.documents.jsonpath import is_jsonpath
from theseus.documents.settings import Field, FilterEntry, Format

_BUILT_IN_FIELDS = {
    "feed": (
        "id", "title", "link", "summary", "author", "published", "updated",
        "content", "categories", "enclosures", "links", "extensions",
    ),
    "product": ("name", "price", "currency", "in_stock", "inferred"),
}  # fmt: skip


@dataclass(frozen=True)
class WrapperSettings:
    """Unvalidated settings of a `Wrapper`. The field names are hashed into its stored `fingerprint`."""

    records: str | None = None
    fields: Mapping[str, str | Field] = field(default_factory=dict, hash=False)
    select: str | None = None
    ignore: Sequence[str] = ()
    next: str | None = None
    filters: Sequence[FilterEntry] = ()
    encoding: str | None = None
    format: Format | None = None

    @cached_property
    def field_specs(self) -> Mapping[str, Field]:
        """`fields`, with each selector string expanded to a `Field`."""
        return {
            name: Field(spec) if isinstance(spec, str) else spec for name, spec in (self.fields or {}).items()
        }

    @cached_property
    def expected_format(self) -> Format | None:
        """The format that the settings imply, or None."""
        if self.format or self.records in ("csv", "product"):
            return self.format or ("csv" if self.records == "csv" else "html")
        return "json" if any(map(is_jsonpath, self._page_selectors)) else None

    @property
    def field_names(self) -> tuple[str, ...] | None:
        """The field names of the records, or None if they depend on the page."""
        names = dict.fromkeys((*_BUILT_IN_FIELDS.get(self.records or "", ()), *self.field_specs))
        return tuple(names) or (("text",) if self._has_text_settings else None)

    @property
    def _has_text_settings(self) -> bool:
        return bool(self.select or self.ignore or self.filters)

    @cached_property
    def _page_selectors(self) -> list[str]:
        """The selectors that are evaluated on the page rather than on a record."""
        field_selectors = [spec.select for spec in self.field_specs.values() if spec.select != "."]
        return (
            [self.records] if self.records else [*filter(None, [self.select]), *self.ignore, *field_selectors]
        )
