"""Undo the reordering of like items, so that a diff shows only the order that has meaning."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from theseus.documents.text_blocks import TextBlock

_Item = list[TextBlock]


class _Run(NamedTuple):
    """Adjacent items that may be permuted, and the index of their first block."""

    start: int
    items: list[_Item]


def get_block_key(block: TextBlock) -> str:
    """Return the string by which `block` is compared."""
    return block.prefix + (block.masked_text or block.text)


def restore_item_order(old: Sequence[TextBlock], new: Sequence[TextBlock]) -> list[TextBlock]:
    """Return `old` with the items of each run in the order that they have in `new`.

    Items are permuted only within their run, so a wrong match can add a difference but cannot hide one.
    """
    blocks, depth = list(old), 0
    while (old_runs := _find_runs(blocks, depth)) and (new_runs := _find_runs(new, depth)):
        for old_run, new_run in _pair_runs(old_runs, new_runs):
            ordered = [block for item in _order_items(old_run.items, new_run.items) for block in item]
            blocks[old_run.start : old_run.start + len(ordered)] = ordered
        depth += 1
    return blocks


def _find_runs(blocks: Sequence[TextBlock], depth: int) -> list[_Run]:
    runs: list[_Run] = []
    index, previous_run_id = 0, None
    for entry, group in groupby(blocks, lambda block: block.list_path[depth : depth + 1]):
        item, run_id = list(group), entry[0][0] if entry else None
        if entry and run_id == previous_run_id:
            runs[-1].items.append(item)
        elif entry:
            runs.append(_Run(index, [item]))
        index, previous_run_id = index + len(item), run_id
    return runs


def _pair_runs(old_runs: list[_Run], new_runs: list[_Run]) -> Iterator[tuple[_Run, _Run]]:
    """Pair runs that have the same content, in order, and each other run with the one most like it."""
    old_contents, new_contents = (
        [_get_content([block for item in run.items for block in item]) for run in runs]
        for runs in (old_runs, new_runs)
    )
    matches = _match_equal_keys(dict(enumerate(old_contents)), dict(enumerate(new_contents)))
    indexes_by_key: defaultdict[str, list[int]] = defaultdict(list)
    for index in sorted(set(range(len(new_runs))) - set(matches.values())):
        for key in set(new_contents[index]):
            indexes_by_key[key].append(index)
    for index, run in enumerate(old_runs):
        if len(run.items) < 2:
            continue
        if index not in matches:
            # A key that many runs share does not tell them apart.
            votes = Counter(match for key in set(old_contents[index]) for match in indexes_by_key[key][:4])
            if not votes:
                continue
            matches[index] = min(votes, key=lambda match: (-votes[match], abs(match - index)))
        yield run, new_runs[matches[index]]


def _order_items(old_items: list[_Item], new_items: list[_Item]) -> list[_Item]:
    """Return `old_items` in the order of their matches in `new_items`. Others follow their predecessor."""
    old_remaining, new_remaining = dict(enumerate(old_items)), dict(enumerate(new_items))
    positions: dict[int, int] = {}
    for get_key in _ITEM_KEYS:
        old_keys, new_keys = (
            {index: get_key(item) for index, item in items.items()}
            for items in (old_remaining, new_remaining)
        )
        for old_index, new_index in _match_equal_keys(old_keys, new_keys).items():
            positions[old_index] = new_index
            del old_remaining[old_index], new_remaining[new_index]
    for index in old_remaining:
        positions[index] = positions.get(index - 1, -1)
    return [old_items[index] for index in sorted(positions, key=lambda index: (positions[index], index))]


def _match_equal_keys[K: Hashable](old_keys: dict[int, K], new_keys: dict[int, K]) -> dict[int, int]:
    """Map the index of the nth occurrence of each key in `old_keys` to that of the nth in `new_keys`."""
    queues: defaultdict[K, deque[int]] = defaultdict(deque)
    for index, key in new_keys.items():
        queues[key].append(index)
    return {index: queue.popleft() for index, key in old_keys.items() if (queue := queues.get(key))}


def _get_content(blocks: Sequence[TextBlock]) -> tuple[str, ...]:
    return tuple(sorted(map(get_block_key, blocks)))


# From the strictest to the loosest. The last matches an edited item by its first cell or line.
_ITEM_KEYS: tuple[Callable[[_Item], Hashable], ...] = (
    lambda item: "\n".join(map(get_block_key, item)),
    _get_content,
    lambda item: item[0].text.partition(" | ")[0],
)
