"""Compare two versions of a watched text by everything that a reader would notice."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

from theseus.changes.text_change import Hunk, NoiseRules, TextChange, TextVersions
from theseus.changes.text_hunks import find_hunks
from theseus.documents import DocumentError
from theseus.documents.text_blocks import TextBlock, build_line_blocks
from theseus.documents.utility_classes import has_renamed_classes
lazy from theseus.changes.noise import classify_hunks


def compare_text(
    old_text: str,
    new_text: str,
    versions: TextVersions | None,
    noise: NoiseRules | None,
    history: dict[str, Any],
    now: float,
) -> TextChange | None:
    """Return how the text has changed, or None if a reader would notice no difference.

    Without both pages in `versions`, only the plain lines are compared. With `noise`, the hunks are
    classified, using and extending `history`.
    """
    old_blocks, new_blocks = _read_versions(old_text, new_text, versions)
    hunks = find_hunks(old_blocks, new_blocks)
    if not hunks:
        return None
    if noise:
        hunks, history = classify_hunks(hunks, old_blocks, new_blocks, noise, history, now)
    suppressed = hunks[0].suppressed if all(hunk.suppressed for hunk in hunks) else None
    return TextChange([_format_hunk(hunk) for hunk in hunks], suppressed, history)


def _read_versions(
    old_text: str, new_text: str, versions: TextVersions | None
) -> tuple[list[TextBlock], list[TextBlock]]:
    if versions and versions.old:
        # One base URL, so that a redirect does not change every relative link.
        read_blocks = partial(
            versions.wrapper.read_blocks,
            url=versions.new.url,
            use_class_names=not has_renamed_classes(versions.old.body, versions.new.body),
        )
        try:
            old, new = read_blocks(versions.old), read_blocks(versions.new)
        except DocumentError:
            pass
        else:
            if _is_source_of(old, old_text) and _is_source_of(new, new_text):
                return old, new
    format = (
        versions.wrapper.resolve_format(versions.new) if versions and not versions.wrapper.filters else ""
    )
    return build_line_blocks(old_text, format), build_line_blocks(new_text, format)


def _is_source_of(blocks: Sequence[TextBlock], text: str) -> bool:
    """Return whether `blocks` have the words of `text`, in any order and apart from ages.

    A stored page can be older than the stored text by any difference that raised no event.
    """
    page_text = "\n".join([block.plain_text for block in blocks if block.plain_text])
    if page_text == text:
        return True
    aged_text = " ".join(block.plain_text for block in blocks if block.ages)
    return not Counter(page_text.split()) - Counter(text.split()) - Counter(aged_text.split()) and (
        (Counter(text.split()) - Counter(page_text.split())).total() <= 2 * len(aged_text.split())
    )


def _format_hunk(hunk: Hunk) -> dict[str, Any]:
    removed, added = _format_blocks(hunk.removed, hunk.added), _format_blocks(hunk.added, hunk.removed)
    if removed == added and hunk.moved_from is None:
        removed, added = (
            "\n".join(block.prefix + block.text for block in blocks) for blocks in (hunk.removed, hunk.added)
        )
    optional = {
        "moved_from": hunk.moved_from,
        "suppressed": hunk.suppressed,
        "rule": hunk.rule if hunk.suppressed else None,
        "muted": hunk.muted or None,
    }
    return {"section": hunk.section, "removed": removed, "added": added} | {
        name: value for name, value in optional.items() if value is not None
    }


def _format_blocks(blocks: Sequence[TextBlock], counterparts: Sequence[TextBlock]) -> str:
    """Return the lines of `blocks`, with only those link targets that are themselves the change."""
    other_links = {link for block in counterparts for link in block.links}
    other_labels, other_urls = {label for label, _ in other_links}, {url for _, url in other_links}
    other_lines = {block.plain_text for block in counterparts}
    lines = []
    for block in blocks:
        line = block.text
        for label, url in block.links:
            is_retargeted = label in other_labels or block.plain_text in other_lines
            is_replaced = bool(other_links) and url not in other_urls
            if (label, url) in other_links or not (is_retargeted or is_replaced):
                line = line.replace(f" <{url}>", "", 1)
        lines.append(line)
    return "\n".join(lines)
