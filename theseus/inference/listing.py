"""Format-independent candidates: lists of similar records, and the fields in them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from theseus.documents.json import format_json_value
from theseus.documents.tree import Column

ID_NAME = re.compile(r"(?i:(?:^|[\W_])(?:id|uuid|guid|sku|slug|key|code|ref|isbn))$|[a-z]I[dD]$")
_SAMPLE_SIZE = 60


@dataclass(eq=False)
class FieldCandidate:
    """A potential field shared by the records of a list. `values` are those of the sampled records.

    `get_selector` computes the selector on demand, which is expensive, and returns None if none fits. A
    candidate with `is_minor` is not suggested as a field, but a repair may use it.
    """

    name: str
    values: Column
    get_selector: Callable[[], str | None]
    role: Literal["id", "title", "link", "image", "value"] = "value"
    is_multivalued: bool = False
    is_minor: bool = False
    # True if `name` comes from a CSS class that may not describe the value.
    has_uncertain_name: bool = False
    # True if `name` is a label that the page shows with each value.
    has_label: bool = False
    # True for a value, such as a column under a heading, that is data even if it is constant or mostly empty.
    is_column: bool = False
    # The pattern that extracts `values` from the selected texts.
    pattern: str | None = None
    # The HTML elements whose text gives `values`.
    nodes: Sequence[Any] = ()

    @cached_property
    def first_values(self) -> list[Any]:
        """The first value of each sampled record that has a non-empty one."""
        return [values[0] for values in self.values if values and values[0] not in (None, "")]

    @cached_property
    def distinct_count(self) -> int:
        return len(set(map(format_json_value, self.first_values)))

    @property
    def is_mostly_distinct(self) -> bool:
        return self.distinct_count > len(self.values) * 0.8


@dataclass
class ListCandidate:
    """A potential list of records. Its selector and fields are computed on demand."""

    score: float
    get_selector: Callable[[], str | None]
    find_fields: Callable[[], list[FieldCandidate]]
    # The record elements of an HTML list.
    nodes: Sequence[Any] = ()


def make_selector_getter(selector: str) -> Callable[[], str]:
    return lambda: selector


def sample_items[T](items: Sequence[T]) -> list[T]:
    """Return the first `items`, where new ones usually appear, and an evenly spaced sample of the rest."""
    half = _SAMPLE_SIZE // 2
    return [*items[:half], *items[half :: max(1, len(items) // half)]]
