"""One version of a page, as the noise rules query it."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from theseus.changes.noise.tokens import mask_values
from theseus.documents.main_content import MainContent
from theseus.documents.text_blocks import TextBlock

_MAX_MINOR_LENGTH = 400
_MAX_STATE_LENGTH = 25
"""The length in bytes up to which a text reads as a state or a value, such as "Sold out"."""


class PageVersion:
    """The DOM behind `blocks` is measured on first use. Other formats than HTML have no boilerplate."""

    def __init__(self, blocks: Sequence[TextBlock]) -> None:
        self._blocks = blocks

    @cached_property
    def _content(self) -> MainContent | None:
        node = next((block.node for block in self._blocks if block.node is not None), None)
        while node is not None and node.tag != "body":
            node = node.parent
        return MainContent(node) if node is not None else None

    @cached_property
    def _shape_counts(self) -> Counter[str]:
        return Counter(mask_values(block.plain_text) for block in self._blocks if len(block.plain_text) < 300)

    @property
    def has_prose(self) -> bool:
        """Whether the page is mostly paragraphs, so that one short line is not what it is about."""
        if self._content is None:
            return sum(len(block.plain_text) for block in self._blocks if len(block.plain_text) >= 60) >= 1000
        return self._content.is_prose

    def find_boilerplate_region(self, block: TextBlock) -> str | None:
        if block.node is None or self._content is None:
            return None
        return self._content.find_boilerplate_region(block.node)

    def is_peripheral(self, block: TextBlock) -> bool:
        """Return whether `block` is probably outside the main content, and is no notice, price or status."""
        if block.node is None or self._content is None:
            return False
        return self._content.is_peripheral(block.node) and not self._content.is_essential(block.node)

    def is_essential(self, block: TextBlock) -> bool:
        """Return whether `block` is a notice, a price, a status, or a row or an item of the content."""
        if block.node is None or self._content is None:
            return bool(block.list_path)
        return self._content.is_essential(block.node)

    def is_incidental(self, block: TextBlock) -> bool:
        """Return whether `block` is not the page's subject: a heading, its only text, or a row of a log."""
        if block.is_heading or len(self._blocks) == 1:
            return False
        return self._shape_counts[mask_values(block.plain_text)] < 3

    def is_minor(self, block: TextBlock) -> bool:
        """Return whether `block` is peripheral, or is a picture or a short passage in long prose."""
        if self.is_peripheral(block):
            return True
        content = self._content
        if block.node is None or content is None or not content.is_prose or content.is_essential(block.node):
            return False
        if 0 < len(block.plain_text.encode()) <= _MAX_STATE_LENGTH:
            return False
        return len(block.plain_text) <= min(_MAX_MINOR_LENGTH, content.prose_length // 10)
