"""Diff two lists of text blocks into hunks."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from theseus.changes.text_change import Hunk
from theseus.changes.text_order import get_block_key, restore_item_order
from theseus.documents.diff import find_matching_blocks
from theseus.documents.relative_times import have_advanced
from theseus.documents.text_blocks import TextBlock

# The old and the new blocks between two unchanged ones.
_Edit = tuple[list[TextBlock], list[TextBlock]]


def find_hunks(old: Sequence[TextBlock], new: Sequence[TextBlock]) -> list[Hunk]:
    """Return the differences between `old` and `new` in document order.

    White space, advancing ages and the order of like items are not differences.
    """
    old, new = restore_item_order(old, new), list(new)
    edits = [edit for edit in _find_edits(old, new) if not _is_whitespace_edit(*edit)]
    sources = _find_move_sources(edits)
    moved_ids = set(map(id, sources.values()))
    hunks: list[Hunk] = []
    for removed, added in edits:
        hunks += _split_by_section(
            [block for block in removed if id(block) not in moved_ids],
            [block for block in added if id(block) not in sources],
        )
        moved = (block for block in added if id(block) in sources)
        for (old_section, section), group in groupby(
            moved, lambda block: (sources[id(block)].section, block.section)
        ):
            blocks = list(group)
            hunks.append(Hunk(section, [sources[id(block)] for block in blocks], blocks, old_section))
    return hunks


def _find_edits(old: list[TextBlock], new: list[TextBlock]) -> Iterator[_Edit]:
    ids: dict[str, int] = {}
    old_ids, new_ids = (
        [ids.setdefault(get_block_key(block), len(ids)) for block in blocks] for blocks in (old, new)
    )
    old_end = new_end = 0
    for old_index, new_index in _align_sections(old, new, old_ids, new_ids):
        old_ages = old[old_index].ages
        if old_ages and not have_advanced(old_ages, new[new_index].ages):
            continue
        if old_index > old_end or new_index > new_end:
            yield old[old_end:old_index], new[new_end:new_index]
        old_end, new_end = old_index + 1, new_index + 1
    if old_end < len(old) or new_end < len(new):
        yield old[old_end:], new[new_end:]


def _align_sections(
    old: list[TextBlock], new: list[TextBlock], old_ids: list[int], new_ids: list[int]
) -> Iterator[tuple[int, int]]:
    """Yield the index pairs of equal blocks. Headings are aligned first, so items move and headings stay."""
    old_counts, new_counts = Counter(old_ids), Counter(new_ids)
    old_headings, new_headings = (
        [
            index
            for index, block in enumerate(blocks)
            if block.is_heading and old_counts[ids[index]] == 1 == new_counts[ids[index]]
        ]
        for blocks, ids in ((old, old_ids), (new, new_ids))
    )
    heading_pairs = _align_ids(
        [old_ids[index] for index in old_headings], [new_ids[index] for index in new_headings]
    )
    anchors = [(old_headings[old_index], new_headings[new_index]) for old_index, new_index in heading_pairs]
    for (old_start, new_start), (old_end, new_end) in pairwise([(0, 0), *anchors, (len(old), len(new))]):
        for old_index, new_index in _align_ids(old_ids[old_start:old_end], new_ids[new_start:new_end]):
            yield old_start + old_index, new_start + new_index


def _align_ids(old: list[int], new: list[int]) -> list[tuple[int, int]]:
    """Return the index pairs of a longest common subsequence, preferring one that shifts no index."""
    unshifted = [
        (index, index) for index, pair in enumerate(zip(old, new, strict=False)) if pair[0] == pair[1]
    ]
    if len(unshifted) == min(len(old), len(new)):
        return unshifted
    pairs = [
        (old_start + offset, new_start + offset)
        for old_start, new_start, size in find_matching_blocks(old, new)
        for offset in range(size)
    ]
    return unshifted if len(unshifted) >= len(pairs) else pairs


def _is_whitespace_edit(removed: list[TextBlock], added: list[TextBlock]) -> bool:
    """Return whether the blocks have the same words and annotations, and differ only in line breaks."""
    old_words, new_words = (
        [word for block in blocks for word in block.plain_text.split()] for blocks in (removed, added)
    )
    return old_words == new_words and _join_annotated(removed) == _join_annotated(added)


def _join_annotated(blocks: list[TextBlock]) -> str:
    pieces, prefix = [], ""
    for index, block in enumerate(blocks):
        if block.prefix != prefix or (index and block.is_item_start):
            pieces.append("\0" + (prefix := block.prefix))
        pieces.append(block.text.replace(" ", ""))
    return "".join(pieces).replace("][hidden:", "").replace("][struck:", "")


def _find_move_sources(edits: list[_Edit]) -> dict[int, TextBlock]:
    """Map the `id` of each added block that was removed elsewhere to the removed block.

    Blocks that replace each other one to one, as swapped prices do, read better as replacements.
    """
    removed_by_text: defaultdict[str, deque[tuple[TextBlock, bool]]] = defaultdict(deque)
    for removed, added in edits:
        for block in removed:
            removed_by_text[block.prefix + block.text].append((block, len(removed) == len(added)))
    sources: dict[int, TextBlock] = {}
    for removed, added in edits:
        # A rewritten passage shares short lines, such as "Read more", with any other one.
        has_new_text = any(block.prefix + block.text not in removed_by_text for block in added)
        for block in added:
            queue = removed_by_text.get(block.prefix + block.text)
            if queue and not (queue[0][1] and len(removed) == len(added)):
                is_ambiguous = has_new_text and len(queue) > 1
                sources |= {} if is_ambiguous else {id(block): queue.popleft()[0]}
    return sources


def _split_by_section(removed: list[TextBlock], added: list[TextBlock]) -> Iterator[Hunk]:
    """Yield a hunk for each section of an edit. The nth removed section is paired with the nth added one."""
    old_groups, new_groups = (
        [list(group) for _, group in groupby(blocks, lambda block: block.section)]
        for blocks in (removed, added)
    )
    for index in range(max(len(old_groups), len(new_groups))):
        old_group, new_group = (
            groups[index] if index < len(groups) else [] for groups in (old_groups, new_groups)
        )
        yield Hunk((new_group or old_group)[0].section, old_group, new_group)
