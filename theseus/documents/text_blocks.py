"""The blocks of a watched text: its lines, with everything else that a reader notices about them."""

import re
from collections.abc import Callable, Hashable, Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace
from selectolax.lexbor import LexborNode

from theseus.documents.relative_times import AGE_MASK, ELEMENT_BOUNDARY, Age, find_ages, has_age_keyword

MAX_LIST_DEPTH = 8
"""Items of lists that are nested deeper keep their order."""

_MARKDOWN_HEADING = re.compile(r"#{1,6} (.+)")
_BULLETS = ("- ", "* ", "+ ", "• ", "◦ ", "▪ ")
_JSON_LINE = re.compile(r'(?:([^"\[{].*?): (?=["\[{\d-]|true$|false$|null$))?(\{?)')
_AMOUNT = re.compile(r"\W*(?:[A-Z]{3} ?)?\d[\d\W]*(?:\w+\W*)?|(?i:yes|no|free|n/a)|\W+")
_MAX_VALUE_LENGTH = 40
_CURRENCY_START = re.compile(r"(?:[$€£¥₹] ?\d|\d[\d., ]*[$€£¥₹%])")


class TextBlock(Struct, gc=False):
    """One line of a watched text."""

    text: str
    """The line with annotations: `Fees <url>`, `[struck: old]`, `[hidden: Sold out]`, `[image: A map]`."""
    plain_text: str
    """The line as the record has it. It is empty for a line that has only annotations."""
    section: str = ""
    """The nearest heading."""
    is_heading: bool = False
    node: LexborNode | None = None
    """For HTML, the innermost block element."""
    links: tuple[tuple[str, str], ...] = ()
    """The label and the target of each link."""
    list_path: tuple[tuple[int, int], ...] = ()
    """For each enclosing run of like items whose order has no meaning, its id and the item's id."""
    prefix: str = ""
    """The structural role, such as "# " for a heading. It is compared, but shown only if it is the change."""
    is_item_start: bool = False
    """The line break before this line starts a list item, row or value, so it is not mere white space."""
    masked_text: str = ""
    """`text` with `ages` masked, if it has any."""
    ages: tuple[Age, ...] = ()

    def detect_ages(self, line: str, previous_line: str) -> None:
        """Set `ages` and `masked_text` from `line`, which is the plain text with element boundaries."""
        self.ages = tuple(find_ages(line, previous_line))
        line = line.replace(ELEMENT_BOUNDARY, "")
        pieces, line_end, text_end = [], 0, 0
        for age in self.ages:
            # Annotations shift offsets, so the age is located by its occurrence number.
            start = self.text.find(age.text, text_end)
            for _ in range(line.count(age.text, line_end, age.start)):
                start = self.text.find(age.text, start + 1) if start >= 0 else start
            if start >= 0:
                pieces.append(self.text[text_end:start])
                line_end, text_end = age.start + len(age.text), start + len(age.text)
        self.masked_text = AGE_MASK.join([*pieces, self.text[text_end:]]) if pieces else ""


class ListBuilder:
    """Assigns `list_path` to the blocks of adjacent like items."""

    def __init__(self, blocks: list[TextBlock]) -> None:
        self._blocks = blocks
        self._item_count = 0
        # For each list: the kind, run id, start index, end index and header flag of its last item.
        self._last_items: dict[Hashable, tuple[Hashable, int, int, int, bool]] = {}

    def add_item(self, list_id: Hashable, start: int, end: int, kind: Hashable, is_header: bool) -> None:
        """Register `blocks[start:end]` as an item of `list_id`. Inner items must be added first.

        An item that is only a value, such as "$10", gets its meaning from its position, so it cannot move.
        Nor can a header that items of another kind follow.
        """
        if start == end:
            return
        blocks, text = self._blocks, self._blocks[start].plain_text
        is_header |= end - start == 1 and text.endswith(":")
        self._item_count += 1
        is_single = end - start == 1 and len(text) < _MAX_VALUE_LENGTH and " | " not in blocks[start].text
        is_value = is_single and bool(_AMOUNT.fullmatch(text))
        kind = self._item_count if is_value else (kind, is_header, bool(_CURRENCY_START.match(text)))
        last_kind, run_id, last_start, last_end, was_header = self._last_items.get(list_id) or _NO_ITEM
        if kind != last_kind or start != last_end:
            run_id = self._item_count
            for block in blocks[last_start:last_end] if was_header else ():
                block.list_path = ((-run_id, 0), *block.list_path[1:])
        self._last_items[list_id] = kind, run_id, start, end, is_header
        entry = ((run_id, self._item_count),)
        for block in blocks[start:end]:
            block.list_path = entry + block.list_path


_NO_ITEM = (None, 0, 0, 0, False)


def build_line_blocks(text: str, format: str = "") -> list[TextBlock]:
    """Return a block for each line of `text`, with the sections and lists that lines of `format` imply."""
    blocks = [TextBlock(line, line) for line in text.split("\n") if line]
    detect_line_ages(blocks)
    if add_structure := _STRUCTURE_READERS.get(format):
        add_structure(blocks)
    return blocks


def detect_line_ages(blocks: Iterable[TextBlock]) -> None:
    previous_line = ""
    for block in blocks:
        if has_age_keyword(block.plain_text):
            block.detect_ages(block.plain_text, previous_line)
        previous_line = block.plain_text


def match_filtered_lines(text: str, blocks: Sequence[TextBlock]) -> list[TextBlock]:
    """Return a block for each line of the filtered `text`, based on its source among `blocks`.

    A line that a filter has rewritten has a source only if the filters kept the number of lines.
    """
    sources = [block for block in blocks if block.plain_text]
    sources_by_line: dict[str, list[TextBlock]] = {}
    for block in reversed(sources):
        sources_by_line.setdefault(block.plain_text, []).append(block)
    lines = build_line_blocks(text)
    for index, line in enumerate(lines):
        if candidates := sources_by_line.get(line.text):
            lines[index] = candidates.pop()
        elif len(lines) == len(sources):
            source = sources[index]
            states = [f" [{state}]" for state in ("hidden", "struck") if f"[{state}: " in source.text]
            lines[index] = replace(source, text=line.text + "".join(states), plain_text=line.text, links=())
            lines[index].detect_ages(line.text, "")
    return lines


def _add_text_structure(blocks: list[TextBlock]) -> None:
    lists, section = ListBuilder(blocks), ""
    for block in blocks:
        if heading := _MARKDOWN_HEADING.fullmatch(block.text):
            section, block.is_heading = heading[1], True
        block.section = section
    for index, block in enumerate(blocks):
        # Indentation is not kept, so the next line may continue this item.
        following = blocks[index + 1].text if index + 1 < len(blocks) else ""
        if block.text.startswith(_BULLETS) and not following[:1].islower():
            lists.add_item(0, index, index + 1, block.text[0], is_header=False)


def _add_json_structure(blocks: list[TextBlock]) -> None:
    """The objects of one array are like items. Other values are identified only by their position."""
    lists = ListBuilder(blocks)
    for index, block in enumerate(blocks):
        path, brace = match.groups("") if (match := _JSON_LINE.match(block.text)) else ("", "")
        block.section, block.is_item_start = path, True
        if brace:
            lists.add_item(path, index, index + 1, "", is_header=False)


def _add_csv_structure(blocks: list[TextBlock]) -> None:
    """The rows are like items. A row with only its first cell filled is the header of a section."""
    lists, section = ListBuilder(blocks), ""
    for index, block in enumerate(blocks):
        first_cell, separator, other_cells = block.text.partition(" |")
        if separator and not other_cells.strip(" |"):
            section, block.is_heading = first_cell, True
        elif index:
            lists.add_item(0, index, index + 1, "", is_header=False)
        block.section, block.is_item_start = section, True


_STRUCTURE_READERS: dict[str, Callable[[list[TextBlock]], None]] = {
    "text": _add_text_structure,
    "pdf": _add_text_structure,
    "json": _add_json_structure,
    "csv": _add_csv_structure,
}
