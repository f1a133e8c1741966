"""The interface that the parse trees of all formats implement."""

from collections.abc import Sequence
from typing import Any, Protocol

from theseus.documents.settings import Field

Record = dict[str, Any]
# For each record, the values that one selector matched in it.
Column = list[list[Any]]


class DocumentTree(Protocol):
    @property
    def root(self) -> Any:
        """The node that represents the entire page."""

    @property
    def base_url(self) -> str:
        """The URL against which relative links are resolved."""

    @property
    def language(self) -> str:
        """The page's language tag in lower case, or an empty string."""

    def find_nodes(self, selector: str) -> list[Any]:
        """Return the nodes that the records `selector` matches."""

    def select_columns(
        self, records: list[Any], fields: Sequence[Field], warnings: list[str]
    ) -> list[Column]:
        """Return a column of raw values for each of `fields`, appending any warning to `warnings`.

        Unless `needs_all_matches(field)`, a column may hold only the first match in each record.
        """

    def extract_text(self, select: str | None = None, ignore: Sequence[str] = ()) -> str:
        """Return the visible text matching `select` but not `ignore`, one line per block."""


def needs_all_matches(field: Field) -> bool:
    return field.all or field.pattern is not None
