"""Explain each changed block of a hunk as a token, as boilerplate or as flapping; report the rest."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from theseus.changes.noise import tokens
from theseus.changes.noise.flapping import FlappingHistory, Verdict
from theseus.changes.noise.page import PageVersion
from theseus.changes.noise.rules import Suppression, is_overruled
from theseus.changes.text_change import Hunk, NoiseRules
from theseus.documents.text_blocks import TextBlock

_MAX_FLAPPING_BLOCK_COUNT = 12
"""The number of blocks on either side above which a change is not minor."""


def classify_hunks(
    hunks: Sequence[Hunk],
    old_blocks: Sequence[TextBlock],
    new_blocks: Sequence[TextBlock],
    rules: NoiseRules,
    history: dict[str, Any],
    now: float,
) -> tuple[list[Hunk], dict[str, Any]]:
    """Return copies of `hunks` with the noise marked, main content first, and the next `history`.

    `old_blocks` and `new_blocks` are the whole of both versions. No argument is modified.
    """
    flapping = FlappingHistory(history, now)
    old_page, new_page = PageVersion(old_blocks), PageVersion(new_blocks)
    ranked_hunks = []
    for hunk in hunks:
        analysis = _HunkAnalysis(hunk, old_page, new_page)
        analysis.explain_tokens(now)
        analysis.explain_boilerplate()
        verdict = analysis.explain_flapping(flapping)
        is_noise = verdict is not Verdict.REPORT and bool(analysis.suppressions)
        if not is_noise or is_overruled(hunk, analysis.suppressions, rules.always_report):
            ranked_hunks.append((1 if is_noise or analysis.is_peripheral() else 0, replace(hunk)))
        elif verdict is Verdict.REPORT_AND_MUTE:
            ranked_hunks.append((1, replace(hunk, muted=True)))
        else:
            suppression = analysis.suppressions[-1]
            ranked_hunks.append((2, replace(hunk, suppressed=suppression.reason, rule=suppression.rule)))
    ranked_hunks.sort(key=lambda item: item[0])
    return [hunk for _, hunk in ranked_hunks], flapping.to_json()


class _HunkAnalysis:
    """The blocks of one hunk that no rule has explained yet, and the suppressions that explain the others."""

    def __init__(self, hunk: Hunk, old_page: PageVersion, new_page: PageVersion) -> None:
        self._hunk, self._old_page, self._new_page = hunk, old_page, new_page
        self._removed, self._added = list(hunk.removed), list(hunk.added)
        self._added_ids = set(map(id, hunk.added))
        self.suppressions: list[Suppression] = []

    def explain_tokens(self, now: float) -> None:
        if not self._removed or not self._added or self._hunk.moved_from is not None:
            return
        pairs = self._extract_pairs(lambda block: tokens.mask_link_tokens(block.text))
        pairs += self._extract_pairs(
            lambda block: tokens.mask_text_tokens(tokens.mask_link_tokens(block.text)),
            self._new_page.is_incidental,
        )
        pairs += self._extract_pairs(
            lambda block: tokens.mask_timestamps(block.text) if tokens.is_timestamp(block.text) else None,
            lambda block: tokens.shows_current_time(block.text, now) and self._new_page.is_incidental(block),
        )
        self.suppressions += [Suppression("token", block.section) for block, _ in pairs]

    def explain_boilerplate(self) -> None:
        """A block is boilerplate only as judged in its own version, so content that leaves is reported."""
        for page, blocks in ((self._new_page, self._added), (self._old_page, self._removed)):
            content_blocks: list[TextBlock] = []
            for block in blocks:
                if len(content_blocks) > _MAX_FLAPPING_BLOCK_COUNT:
                    return
                if region := page.find_boilerplate_region(block):
                    self.suppressions.append(Suppression("boilerplate", region))
                else:
                    content_blocks.append(block)
            blocks[:] = content_blocks
            # The old version need not be measured for a hunk that is reported in any case.
            if not all(map(self._could_flap, self._added)):
                return

    def explain_flapping(self, history: FlappingHistory) -> Verdict:
        """Return what to do about the remaining blocks: MUTED if none remains."""
        if max(len(self._removed), len(self._added)) > _MAX_FLAPPING_BLOCK_COUNT:
            return Verdict.REPORT
        is_moved_content = self._hunk.moved_from is not None and bool(self._removed or self._added)
        if is_moved_content or not all(map(self._could_flap, self._added)):
            return Verdict.REPORT
        section = next((block.section for block in (*self._added, *self._removed)), "")
        verdicts = {
            history.record_value_change(block.section, template)
            for block, template in self._extract_pairs(self._build_template, self._new_page.is_incidental)
        }
        if self._removed or self._added:
            old_text, new_text = (
                "\n".join(b.text for b in blocks) for blocks in (self._removed, self._added)
            )
            # A figure in the content may return to an earlier value, and is news each time.
            is_figure = tokens.mask_numbers(old_text) == tokens.mask_numbers(new_text)
            if not self._is_minor() or (is_figure and not self.is_peripheral()):
                return Verdict.REPORT
            verdicts.add(history.record_replacement(section, old_text, new_text))
        if verdicts:
            self.suppressions.append(Suppression("flapping", section))
        return min(verdicts, key=lambda verdict: verdict.value, default=Verdict.MUTED)

    def is_peripheral(self) -> bool:
        if self._hunk.added:
            return all(map(self._new_page.is_peripheral, self._hunk.added))
        return all(map(self._old_page.is_peripheral, self._hunk.removed))

    def _could_flap(self, block: TextBlock) -> bool:
        return self._new_page.is_minor(block) or self._build_template(block) is not None

    def _is_minor(self) -> bool:
        return all(map(self._new_page.is_minor, self._added)) and all(
            map(self._old_page.is_minor, self._removed)
        )

    def _build_template(self, block: TextBlock) -> str | None:
        """Return the text of `block` without the values that may be muted, or None if it has none."""
        page = self._new_page if id(block) in self._added_ids else self._old_page
        if page.is_essential(block):
            return None
        if page.is_peripheral(block) or (tokens.is_counter(block.plain_text) and page.has_prose):
            template = tokens.mask_values(tokens.mask_timestamps(block.text))
        elif tokens.is_timestamp(block.plain_text):
            template = tokens.mask_timestamps(block.text)
        elif page.has_prose:
            template = tokens.mask_random_strings(block.text)
        else:
            return None
        return template if template != block.text else None

    def _extract_pairs(
        self,
        get_key: Callable[[TextBlock], str | None],
        is_eligible: Callable[[TextBlock], bool] = lambda block: True,
    ) -> list[tuple[TextBlock, str]]:
        """Remove each eligible added block, and the removed block with its key. Return it with that key.

        Pairs keep their order and differ in text, so a reordering is never explained.
        """
        if not self._removed or not self._added:
            return []
        indexes_by_key = defaultdict(list)
        for index, block in enumerate(self._removed):
            indexes_by_key[get_key(block)].append(index)
        indexes_by_key.pop(None, None)
        pairs, unpaired_blocks, paired_indexes, last_index = [], [], set(), -1
        for block in self._added if indexes_by_key else ():
            key = get_key(block)
            indexes = indexes_by_key.get(key, [])
            position = bisect_right(indexes, last_index)
            is_paired = position < len(indexes) and self._removed[indexes[position]].text != block.text
            if key is not None and is_paired and is_eligible(block):
                pairs.append((block, key))
                paired_indexes.add(last_index := indexes[position])
            else:
                unpaired_blocks.append(block)
        if pairs:
            self._added = unpaired_blocks
            self._removed = [
                block for index, block in enumerate(self._removed) if index not in paired_indexes
            ]
        return pairs
