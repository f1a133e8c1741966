"""Read XML into text blocks."""

from collections.abc import Container, Sequence
from typing import Any

from lxml import etree
from xxhash import xxh3_64

from theseus.documents.selectors import PREFIX_ATTRIBUTE
from theseus.documents.text import normalize_whitespace
from theseus.documents.text_blocks import MAX_LIST_DEPTH, ListBuilder, TextBlock, detect_line_ages


def read_xml_blocks(roots: Sequence[Any], ignored: Container[Any]) -> list[TextBlock]:
    """Return a block for each text, for each element's attributes, and for each empty element.

    Adjacent elements of one name that have children or attributes are like items. Elements that have only
    text are identified by their position.
    """
    blocks: list[TextBlock] = []
    lists = ListBuilder(blocks)

    def add_block(text: str | None, path: Sequence[str], plain_text: str | None = None) -> None:
        if text := normalize_whitespace(text or ""):
            plain_text = text if plain_text is None else normalize_whitespace(plain_text)
            prefix = "/".join(path[-MAX_LIST_DEPTH:]) + ": "
            section = path[-2] if len(path) > 1 else ""
            blocks.append(TextBlock(text, plain_text, section, prefix=prefix, is_item_start=True))

    for root in roots:
        if not etree.iselement(root):
            add_block(str(root), [])
            continue
        path: list[str] = []
        starts: list[int] = []
        walker = etree.iterwalk(root, events=("start", "end"))
        for event, element in walker:
            attributes = [f"{name}={value}" for name, value in element.items() if name != PREFIX_ATTRIBUTE]
            if event == "end":
                start = starts.pop()
                if (len(element) or attributes) and len(starts) < MAX_LIST_DEPTH:
                    lists.add_item(element.getparent(), start, len(blocks), path[-1], is_header=False)
                path.pop()
                add_block(None if element is root else element.tail, path)
                continue
            path.append(str(element.tag))
            starts.append(len(blocks))
            if element in ignored:
                walker.skip_subtree()
            elif attributes or len(element) or (element.text or "").strip():
                add_block(" ".join(sorted(attributes)), path, " ".join(attributes))
                add_block(element.text, path)
            else:
                add_block(f"<{path[-1]}/>", path, "")
    detect_line_ages(blocks)
    return blocks


def hash_xml_names(roots: Sequence[Any], ignored: Container[Any]) -> int:
    """Return a hash of the names and nesting of the elements in `roots`, and of which ones have text."""
    digest = xxh3_64()
    for root in filter(etree.iselement, roots):
        walker = etree.iterwalk(root, events=("start",))
        for _, element in walker:
            if element in ignored:
                walker.skip_subtree()
            else:
                has_text, has_tail = bool((element.text or "").strip()), bool((element.tail or "").strip())
                digest.update(f"{element.tag!s} {len(element)} {has_text:d}{has_tail:d}\0".encode())
    return digest.intdigest() >> 1
